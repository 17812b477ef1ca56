cimport cython

from typemerge._base.native.buffers cimport Bytes, u8, u32, u64
from typemerge.codeview.indices cimport MOST_FIELDS


# The records that the indices of one stream name. Those of the first `elsewhere` indices cannot be seen.
cdef struct Run:
    u64 elsewhere
    size_t count
    const u8* data
    const u32* offsets
    const u32* entries


@cython.final
cdef class Targets:
    cdef readonly tuple records
    cdef readonly bytearray named
    cdef u32* named_entries  # The bytes of `named`.
    cdef Run runs[2]  # By TYPE and ITEM.
    cdef bytes text
    cdef Bytes strings  # The bytes of `text`. Any offset below their size starts a terminated string.
    cdef bint linked
    cdef u32 fields[MOST_FIELDS]  # For the record that is being checked.

    cdef int check(self, u32 index, u32 stream, place, const char* rule, size_t offset, bint by_symbol) except -1 nogil
