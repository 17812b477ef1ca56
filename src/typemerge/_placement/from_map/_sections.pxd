cimport cython

from typemerge._base.native.buffers cimport Vector, u8, u32, u64
from typemerge._placement.from_map._index cimport Entry, MapIndex, OwnerStatics
from typemerge._placement.references cimport Reference
from typemerge.coff._layout cimport ImageLayout
from typemerge.coff._object cimport ObjectFile, Symbol

# How far the search for one section has come.
cdef enum Progress:
    OPEN  # Not found so far.
    FOUND
    LOST  # A COMDAT whose public symbol is another object's.
    ABSENT  # A COMDAT whose public symbol is not in the map.
    NOT_LOADED  # Debug info, directives, and tables that the linker builds anew.
    UNWIND_TABLE  # .pdata, whose entries the linker sorts in among those of all other objects.


cdef struct SectionPlace:
    u32 rva
    u32 parent  # The number of the section that it is associated with, or 0.
    u32 leader  # The index of the first symbol that names it, plus 1.
    u32 derivation  # The number of the `Derivation` of its address.
    u32 copy  # Likewise for its second copy, plus 1, or 0; see `_search.pyx`.
    u8 progress
    u8 referenced  # By placed code, which shows that the linker kept it.
    u8 checked  # Its static symbols have taken their entries of the map.
    u8 shows_order  # Only this object can own it, so its address shows when the linker loaded the object.


cdef enum DerivationKind:
    IN_MAP  # The address of the symbol `key`, plus `reference.bias`.
    STATIC_IN_MAP  # Likewise, with a key that leaves out the owner, whose number differs from map to map.
    REFERENCED  # Where `reference` of the section that derivation `key` placed leads.
    UNWIND_ENTRY  # The address of the unwind entry for the function at derivation `key`'s address plus `reference.at`.
    GROUP_IN_MAP  # The address of the only group with the name `key`, which has the size `reference.at`.
    NO_GROUP_IN_MAP  # There is no such group, and so no address.
    INFERRED  # Found by weighing several candidates, which a later link cannot repeat without the object.


# How one address was found. With an object's derivations, a later link can find its addresses without reading it.
cdef packed struct Derivation:
    u64 key
    u32 rva
    u32 kind
    Reference reference


# Consecutive entries of the image's unwind table that came from one section.
cdef struct UnwindRun:
    u32 section
    u32 derivation
    u32 size


@cython.final
cdef class Sections:
    cdef ObjectFile coff
    cdef ImageLayout image
    cdef MapIndex map
    cdef u32 owner
    cdef OwnerStatics shared
    cdef Vector storage, publics, statics, others, pending, scratch, derivations, unwind_runs
    cdef Vector expectations  # Scratch space for `_namesakes.pyx`.
    cdef Vector looked_up  # A byte for each symbol: whether the map was searched for it as a reference's target.
    cdef Vector keys  # A u64 for each symbol: its `key_of`, or 0 until that is needed.
    cdef SectionPlace* places
    cdef size_t placed_code  # How many sections of code are placed.
    cdef u32 last_unwind_entry
    cdef readonly list unlisted

    cdef u64 key_of(self, const Symbol* symbol) except? 0 nogil
    cdef Entry* entry_for(self, const Symbol* symbol) except? NULL nogil
    cdef int is_wrapped(self, const Symbol* symbol) except -1 nogil
    cdef int is_thread_local(self, const Symbol* symbol) except -1 nogil
    cdef bint names_open_section(self, const Symbol* symbol) noexcept nogil
    cdef bint is_comdat(self, size_t index) noexcept nogil
    cdef bint is_code(self, size_t index) noexcept nogil
    cdef bint is_live(self, size_t index) noexcept nogil
    cdef bint fits(self, size_t index, u32 rva, bint opcodes) except -1 nogil


cdef inline const Derivation* derivation_at(Sections obj, u32 number) noexcept nogil:
    return <const Derivation*>obj.derivations.data + number
