"""Finds the source files that modules list, and all else that refers to /names."""

from typemerge._base.native.buffers cimport Bytes, borrow, fault, load32, start_of, store32, u8, u32
from typemerge.codeview._kinds cimport Leaf, Subsection, Sym
from typemerge.codeview.indices cimport checked_size, record_kind
from typemerge.codeview.leaves cimport SOURCE_FILE
from typemerge.codeview.subsections cimport (
    CHECKSUM_HEADER, CHECKSUM_SIZE, SubsectionSpan, checksum_fits, next_subsection, skip_checksum, subsections_from,
)
from typemerge.codeview.symbols cimport string_field
from typemerge.pdb._addresses cimport FRAME_DATA_SIZE, FRAME_PROGRAM


def file_checksums(data):
    """For each file, the offset of its name in /names, the kind of its checksum, and the checksum."""
    held = []
    cdef Bytes section = borrow(data, held)
    cdef SubsectionSpan span = subsections_from(0)
    cdef size_t at
    cdef const char* checksum
    found = []
    while next_subsection(section, &span):
        at = span.start
        while span.kind == Subsection.DEBUG_S_FILECHKSMS and at < span.end:
            if not checksum_fits(section.data, at, span.end):
                fault(at, "a file's checksum is cut short")
            checksum = <const char*>section.data + at + CHECKSUM_HEADER
            found.append((load32(section.data + at), section.data[at + CHECKSUM_SIZE + 1],
                          checksum[:section.data[at + CHECKSUM_SIZE]]))
            at = skip_checksum(section.data, at)
    return found


def add_names_of_subsections(set offsets not None, data):
    held = []
    cdef Bytes section = borrow(data, held)
    cdef SubsectionSpan span = subsections_from(0)
    cdef size_t at
    while next_subsection(section, &span):
        at = span.start
        while span.kind == Subsection.DEBUG_S_FILECHKSMS and at + CHECKSUM_HEADER <= span.end:
            offsets.add(load32(section.data + at))
            at = skip_checksum(section.data, at)
        # An entry is a module's name, a count, and so many indices.
        while span.kind == Subsection.DEBUG_S_CROSSSCOPEIMPORTS and at + 8 <= span.end:
            offsets.add(load32(section.data + at))
            at += 8 + 4 * <size_t>load32(section.data + at + 4)
        # The entries follow an address.
        while span.kind == Subsection.DEBUG_S_FRAMEDATA and at + 4 + FRAME_DATA_SIZE <= span.end:
            offsets.add(load32(section.data + at + 4 + FRAME_PROGRAM))
            at += FRAME_DATA_SIZE


def add_names_of_records(set offsets not None, size_t stop, data):
    """Of the symbols or ids that start before `stop`. Return where the last of them ends."""
    held = []
    cdef Bytes records = borrow(data, held)
    cdef size_t at = 0, size, field
    cdef u32 kind
    while at < min(stop, records.size):
        size, kind = checked_size(records, at), record_kind(records.data + at)
        field = <size_t>SOURCE_FILE if kind == <u32>Leaf.LF_UDT_MOD_SRC_LINE else string_field(<Sym>kind)
        if field and field + 4 <= size:
            offsets.add(load32(records.data + at + field))
        at += size
    return at


def gather_strings(bytes offsets not None, bytes strings not None):
    """`offsets` has a u32 for each use of one of the `strings`. Returns their new offsets, and the new table."""
    cdef bytearray moved = bytearray(offsets), gathered = bytearray(1), new_by_old = bytearray(4 * len(strings))
    cdef u8* known = start_of(new_by_old)
    cdef size_t at, old
    for at in range(0, <size_t>len(offsets) // 4 * 4, 4):
        old = load32(start_of(moved) + at)
        if old >= <size_t>len(strings):
            raise IndexError(old)
        if not load32(known + 4 * old):
            store32(known + 4 * old, <u32>len(gathered))
            gathered += <bytes>(<const char*>strings + old) + b"\0"
        store32(start_of(moved) + at, load32(known + 4 * old))
    return moved, gathered
