"""Gives the symbols of a .debug$S section merged indices, and changes nothing else: relocations must still fit.

Whatever might hold an index that cannot be found or translated raises `Unsafe`. Nothing is guessed or dropped.
"""

cimport cython
from libc.string cimport memcmp, memcpy

from typemerge._base.native.buffers cimport Bytes, borrow, fault, load32, start_of, store32, u8, u32, uninitialized
from typemerge.codeview._kinds cimport CV_SIGNATURE_C13, FIRST_INDEX, Subsection
from typemerge.codeview.indices cimport (
    CUT_SHORT, DROPPED, ITEM, MOST_FIELDS, UNKNOWN_KIND, Space, checked_size, entry_at, is_record_of, make_space,
    record_kind,
)
from typemerge.codeview.subsections cimport SubsectionSpan, next_subsection, skip_inlinee, subsections_from
from typemerge.codeview.symbols cimport symbol_fields

from typemerge._base.errors import Malformed


cdef struct Copy:  # Of one section.
    u8* data
    size_t size
    size_t offset
    bint changed


class Unsafe(Malformed):
    """The section may be valid, but cannot be renumbered."""


cdef int unsafe(size_t offset, const char* cause, u32 value) except -1 with gil:
    raise Unsafe(offset, cause.decode("ascii").format(value))


def count_dropped(entries):
    """How many records a run of map entries leaves out."""
    held = []
    cdef Bytes given = borrow(entries, held)
    cdef size_t number, count = 0
    with nogil:
        for number in range(given.size // 4):
            count += load32(given.data + 4 * number) == DROPPED
    return count


@cython.final
cdef class Renumberer:
    cdef list held
    cdef Space spaces[2]  # For TYPE and for ITEM.
    cdef u32 fields[MOST_FIELDS]

    def __cinit__(self, index_map):
        self.held = []
        self.spaces[0] = make_space(index_map.types.borrowed, index_map.types.own, self.held)
        self.spaces[1] = make_space(index_map.items.borrowed, index_map.items.own, self.held)

    def sections(self, data, list sections):
        """Map the number of each section that changes to its new contents.

        `sections` lists (name, number, offset in `data`, size). Faults carry offsets in `data`.
        """
        held = []
        cdef Bytes whole = borrow(data, held)
        cdef size_t count = len(sections), which = 0, offset, size, total = 0
        store = uninitialized(count * sizeof(Copy))
        cdef Copy* copies = <Copy*>start_of(store)
        contents = []
        for which, (_, number, offset, size) in enumerate(sections):
            total += size
            if offset > whole.size or size > whole.size - offset or total > whole.size:
                fault(offset, "section {} overlaps others or runs past the end of the file", number)
            contents.append(uninitialized(size))
            copies[which].data, copies[which].size = start_of(contents[-1]), size
            copies[which].offset, copies[which].changed = offset, False
        try:
            with nogil:
                for which in range(count):
                    self.fill(&copies[which], whole.data + copies[which].offset)
        except Malformed as error:
            error.offset += copies[which].offset
            raise
        return {sections[which][1]: contents[which] for which in range(count) if copies[which].changed}

    cdef int fill(self, Copy* copy, const u8* original) except -1 nogil:
        if copy.size:
            memcpy(copy.data, original, copy.size)
            self.section(copy.data, copy.size)
            copy.changed = memcmp(copy.data, original, copy.size) != 0
        return 0

    cdef int section(self, u8* data, size_t size) except -1 nogil:
        cdef Bytes section = Bytes(data, size)
        cdef SubsectionSpan span = subsections_from(4)
        if section.size < 4:
            fault(0, "the signature of .debug$S is cut short")
        if load32(section.data) != CV_SIGNATURE_C13:
            unsafe(0, "the symbols have signature {:#x}, not 0x4", load32(section.data))
        while next_subsection(section, &span):
            if span.kind == <u32>Subsection.DEBUG_S_SYMBOLS:
                self.symbols(data, &span)
            elif span.kind == <u32>Subsection.DEBUG_S_INLINEELINES:
                self.inlinees(data, &span)
            elif span.end > span.start and not holds_no_indices(span.kind):
                unsafe(span.start - 8, "a subsection of kind {:#x} may hold type indices", span.kind)
        return 0

    cdef int symbols(self, u8* data, const SubsectionSpan* span) except -1 nogil:
        cdef Bytes records = Bytes(data, span.end)
        cdef u32* fields = self.fields
        cdef size_t at = span.start, size
        cdef int count, which
        cdef u32 kind
        while at < records.size:
            size = checked_size(records, at)
            kind = record_kind(records.data + at)
            count = symbol_fields(records.data + at, size, fields)
            if count == UNKNOWN_KIND:
                unsafe(at, "symbol kind {:#06x} is unknown", kind)
            if count == CUT_SHORT:
                fault(at, "the fields of this symbol of kind {:#06x} do not fit its length", kind)
            for which in range(count):
                self.index(data, at + (fields[which] >> 1), fields[which] & ITEM)
            at += size
        return 0

    cdef int inlinees(self, u8* data, const SubsectionSpan* lines) except -1 nogil:
        cdef Bytes section = Bytes(data, lines.end)
        cdef size_t at = lines.start + 4, end
        if at <= lines.end and load32(section.data + lines.start) > 1:
            unsafe(lines.start, "inlinee lines of signature {:#x} are unknown", load32(section.data + lines.start))
        while at < lines.end:
            end = skip_inlinee(section, lines, at)
            self.index(data, at, ITEM)
            at = end
        return 0

    cdef inline int index(self, u8* section, size_t at, u32 stream) except -1 nogil:
        cdef u32 index = load32(section + at), entry
        if index < FIRST_INDEX:
            return 0
        if index - FIRST_INDEX >= self.spaces[stream].count:
            unsafe(at, "index {:#x} is past the last record", index)
        entry = entry_at(&self.spaces[stream], index - FIRST_INDEX)
        if not is_record_of(entry, stream):
            unsafe(at, "index {:#x} names a record of the wrong kind", index)
        store32(section + at, entry >> 1)
        return 0


cdef inline bint holds_no_indices(u32 kind) noexcept nogil:
    """With bit 31 set, no linker looks inside."""
    return kind >> 31 or <Subsection>kind in (
        Subsection.DEBUG_S_LINES, Subsection.DEBUG_S_STRINGTABLE, Subsection.DEBUG_S_FILECHKSMS,
        Subsection.DEBUG_S_FRAMEDATA, Subsection.DEBUG_S_COFF_SYMBOL_RVA,
    )
