cimport cython

from typemerge._base.native.buffers cimport Bytes, u32
from typemerge._base.native.key_table cimport KeyTable


@cython.final
cdef class SourceFiles:
    cdef KeyTable known
    cdef object add

    cdef u32 offset_of(self, Bytes name) except? 0
