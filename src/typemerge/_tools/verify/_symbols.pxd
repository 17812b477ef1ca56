from typemerge._base.native.buffers cimport u8
from typemerge._tools.verify._types cimport Targets


cdef int check_symbol(Targets targets, const u8* record, place, size_t at) except -1 nogil
