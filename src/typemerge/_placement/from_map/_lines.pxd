cimport cython

from typemerge._base.native.buffers cimport Bytes, Vector, u16, u32, u64
from typemerge.coff._layout cimport ImageLayout


# The line of a symbol.
cdef struct Line:
    Bytes name
    u64 hash
    u32 rva
    u32 owner  # Its position in `MapPart.owners`.
    u16 section
    bint function


# A line from the head of the map: where the sections of one name are.
cdef struct Group:
    u64 key  # The hash of that name.
    u32 rva
    u32 size


@cython.final
cdef class MapPart:
    cdef list held
    cdef Bytes text
    cdef ImageLayout image
    cdef readonly bint statics, has_thunks
    cdef bint marks_functions
    cdef Vector lines, groups
    cdef Vector runs  # The owner, as `Bytes`, of each run of lines that have the same one.
    cdef list owners  # The same for Python.
