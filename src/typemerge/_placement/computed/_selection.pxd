cimport cython

from typemerge._base.native.buffers cimport Vector, u32
from typemerge._base.native.key_table cimport KeyTable
from typemerge.coff._object cimport ObjectFile


# Whose rules apply.
cpdef enum Flavor:
    LLD
    LLD_MINGW
    LINK_EXE


cdef struct SectionFacts:
    u32 parent  # The number of the section that it is associated with, or 0.
    u32 position  # Among the kept sections, plus 1. The summary fills it in.
    u32 next  # In a chain of numbers that leads from a section through all that are associated with it.
    bint has_leader
    bint by_size  # Of its copies, the largest is kept.
    bint is_kept
    bint is_unreached  # It is a static COMDAT to which no kept section is known to refer.
    bint is_twice  # lld has linked it twice; see `follow_mingw_functions`.


@cython.final
cdef class Comdats:
    cdef KeyTable keys


@cython.final
cdef class Selection:
    cdef ObjectFile coff
    cdef Flavor flavor
    cdef bint removes  # As under /opt:ref.
    cdef Vector storage
    cdef SectionFacts* sections
    cdef Vector leaders  # A `Leader` for each COMDAT and common symbol, in the order of the symbol table.
    cdef Vector dependents  # The index of each COMDAT section, in the order of the section-definition symbols.
    cdef Vector externals  # The indices of the symbols that the object offers to others.
    cdef Vector contests, lost, unvisited
    cdef Vector order  # What the linker appends: a section's index, or a common symbol's with `COMMON_SYMBOL` added.

    cdef int read_symbols(self) except -1 nogil
    cdef int put_in_order(self) except -1 nogil
    cdef size_t root_of(self, size_t index) noexcept nogil
    cdef int keep_referenced_statics(self) except -1 nogil
    cdef int follow_mingw_functions(self) except -1 nogil


cdef enum:
    COMMON_SYMBOL = 1 << 30
