from typemerge._base.native.buffers cimport Bytes, u8, u32
from typemerge.codeview._kinds cimport FIRST_INDEX, Leaf
from typemerge.codeview.indices cimport DROPPED, ITEM, UNNUMBERED, Space, entry_at, is_record_of, record_kind
from typemerge.codeview.leaves cimport half_used_byte, joins_strings, stream_of

cdef enum:
    AHEAD = 4096  # How many bytes ahead records are fetched from memory.


cdef class TypeRecords:
    cdef readonly object data
    cdef readonly object borrowed
    cdef readonly bytearray entries
    cdef readonly size_t count
    cdef readonly bint separate_items
    cdef readonly bint padded
    cdef readonly Py_ssize_t end_precomp
    cdef readonly Py_ssize_t clang_shape
    cdef readonly bint msvc_shape
    cdef readonly bint names_pdb_strings
    cdef list held
    cdef size_t first_joined, last_joined  # The records between which all strings in parts are.
    cdef Bytes records
    cdef bytearray offset_table
    cdef u32* offsets  # The bytes of `offset_table`. One more than there are records.
    cdef Space space
    cdef u32* own_entries  # The bytes of `entries`, which `space` only reads.
    cdef size_t item_base

    cdef Py_ssize_t scan(self, size_t at, size_t room) except -1 nogil
    cdef int remap(self, size_t number, u8* out, u32* fields) except -1 nogil


cdef inline void note_record(TypeRecords run, size_t number, size_t at, size_t size) noexcept nogil:
    """The scan's work for one record."""
    cdef const u8* record = run.records.data + at
    cdef u32 kind = record_kind(record)
    run.offsets[number], run.own_entries[number] = <u32>at, <u32>UNNUMBERED << 1 | stream_of(kind)
    if size & 3:
        run.padded = False
    if kind <= <u32>Leaf.LF_ENDPRECOMP:
        if kind == <u32>Leaf.LF_ENDPRECOMP:
            run.own_entries[number], run.end_precomp = DROPPED, number
        elif kind == <u32>Leaf.LF_VTSHAPE and half_used_byte(record, size):
            if record[half_used_byte(record, size)]:
                run.msvc_shape = True
            else:
                run.clang_shape = number
    elif kind == <u32>Leaf.LF_UDT_MOD_SRC_LINE:
        run.names_pdb_strings = True
    elif joins_strings(record, size):
        run.first_joined, run.last_joined = min(run.first_joined, number), number


cdef inline const u8* record_at(TypeRecords run, size_t number) noexcept nogil:
    return run.records.data + run.offsets[number]


cdef inline size_t position_in(size_t item_base, u32 index, u32 field) noexcept nogil:
    """Where in the space the record is that `field` names with `index`."""
    return <size_t>(index - FIRST_INDEX) + item_base * (field & ITEM)


cdef inline bint refers_back(const Space* space, size_t number, size_t position, u32 field) noexcept nogil:
    """Whether record `number` refers backwards, to a record that is kept and is of the stream that the field wants."""
    return position < space.split + number and is_record_of(entry_at(space, position), field & ITEM)
