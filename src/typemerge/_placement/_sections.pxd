cimport cython

from typemerge._base.native.buffers cimport Vector, u32
from typemerge._placement._layout cimport ImageLayout
from typemerge._placement._map cimport Entry, MapIndex
from typemerge.coff._object cimport ObjectFile, Symbol


cdef enum Fate:
    OPEN  # Not found so far.
    PLACED
    LOST  # A COMDAT whose public symbol is another object's, or is not in the image.
    NOT_LOADED  # Debug info, directives, and tables that the linker builds anew.


cdef struct SectionPlace:
    u32 rva
    u32 parent  # The number of the section that it is associated with, or 0.
    u32 leader  # The index of the first symbol that names it, plus 1.
    Fate fate
    bint referenced  # By a placed section, which shows that the linker kept it.
    bint checked  # Its static symbols have taken their entries of the map.


@cython.final
cdef class Placement:
    cdef ObjectFile coff
    cdef ImageLayout image
    cdef MapIndex map
    cdef u32 owner
    cdef bint shared
    cdef Vector storage, publics, statics, pending, scratch
    cdef SectionPlace* places
    cdef readonly object mismatch
    cdef readonly bint displaced

    cdef int read_symbols(self) except -1 nogil
    cdef Entry* entry_for(self, const Symbol* symbol) except? NULL nogil
    cdef bint is_comdat(self, size_t index) noexcept nogil
    cdef bint is_live(self, size_t index) noexcept nogil
    cdef int fits(self, size_t index, u32 rva) except -1 nogil
    cdef int disagree(self, const Symbol* symbol, const char* cause) except -1 with gil
    cdef int place_publics(self) except -1 nogil
    cdef int place_statics(self, bint associated) except -1 nogil
    cdef int complete(self) except -1 nogil
    cdef int check_static(self, size_t index) except -1 nogil
    cdef int settle(self, size_t index, u32 rva) except -1 nogil
    cdef int follow_pending(self) except -1 nogil
    cdef int follow_relocations(self, size_t index, u32 start, bint trial) except -1 nogil
    cdef int is_thread_local(self, const Symbol* symbol) except -1 nogil
    cdef int is_label(self, const Symbol* symbol) except -1 nogil
    cdef int is_at(self, const Symbol* symbol, u32 rva) except -1 nogil
    cdef bint names_open_section(self, u32 number, const Symbol* symbol) noexcept nogil
