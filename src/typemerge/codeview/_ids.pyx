"""Passes over the records of a PDB's TPI or IPI."""

from libc.string cimport memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append32, borrow, borrow_writable, contents, fault, load32, new_vector, store16, store32, u8, u32,
)
from typemerge.codeview._kinds cimport NOT_TRANSLATED, Leaf
from typemerge.codeview.indices cimport checked_size, record_kind
from typemerge.codeview.leaves cimport FUNCTION_TYPE, SOURCE_FILE, SOURCE_MODULE, is_function_id


def move_source_lines(data, bytes strings, add_string):
    """Make the LF_UDT_MOD_SRC_LINE records in the writable `data` fit another PDB.

    Their file names move from `strings` to the table that `add_string` adds to. The modules that they name
    are not carried over, so all get the first; that also lets equal records from two PDBs merge.
    """
    held = []
    cdef Bytes records = borrow(data, held)
    cdef u8* writable = borrow_writable(data, held)
    cdef size_t at = 0, size
    cdef u8* record
    cdef u32 offset
    cdef dict moved = {}
    while at < records.size:
        size = checked_size(records, at)
        record = writable + at
        if record_kind(record) == <u32>Leaf.LF_UDT_MOD_SRC_LINE:
            if size < SOURCE_MODULE + 2:
                fault(at, "LF_UDT_MOD_SRC_LINE is cut short")
            offset = load32(record + SOURCE_FILE)
            if offset not in moved:
                end = strings.find(b"\0", offset)
                # If a name could start anywhere, one long string would yield the square of its size in names.
                if end < 0 or offset and strings[offset - 1]:
                    fault(at, "LF_UDT_MOD_SRC_LINE names offset {:#x}, where /names has no file name", offset)
                moved[offset] = add_string(strings[offset:end] or b"<unknown>")
            store32(record + SOURCE_FILE, moved[offset])
            store16(record + SOURCE_MODULE, 1)
        at += size


def function_types(data):
    """A u32 for each record: the type of the function that it stands for, or NOT_TRANSLATED."""
    held = []
    cdef Bytes records = borrow(data, held)
    cdef Vector* types = new_vector(held)
    cdef size_t at = 0, size
    cdef bint function
    with nogil:
        while at < records.size:
            size = checked_size(records, at)
            function = is_function_id(records.data + at) and size >= FUNCTION_TYPE + 4
            append32(types, load32(records.data + at + FUNCTION_TYPE) if function else <u32>NOT_TRANSLATED)
            at += size
    return contents(types)


def blank_records(data, dead, bint items):
    """Empty each record of the writable `data` whose byte in `dead` is set. It keeps its index and its length.

    It becomes a list of no arguments, or among ids of no strings, which nothing finds by name.
    """
    held = []
    cdef Bytes records = borrow(data, held), flags = borrow(dead, held)
    cdef u8* writable = borrow_writable(data, held)
    cdef size_t at = 0, number = 0, size
    with nogil:
        while at < records.size and number < flags.size:
            size = checked_size(records, at)
            if flags.data[number] and size >= 8:  # A shorter one has no room for a count, nor for anything stale.
                store16(writable + at + 2, Leaf.LF_SUBSTR_LIST if items else Leaf.LF_ARGLIST)
                memset(writable + at + 4, 0, size - 4)
            at, number = at + size, number + 1
