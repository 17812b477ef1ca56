cimport cython

from typemerge._base.native.buffers cimport Vector, u8, u16, u32, u64
from typemerge._placement._table cimport PublicSymbols


# A symbol or a group of the map.
cdef struct Entry:
    u64 key
    u32 rva
    u32 owner
    u32 next_namesake  # Entries are numbered from 1, and 0 ends a list.
    u32 next_of_owner
    u32 claims  # How many objects of one name could be the one that defined it.
    u32 group_size  # 0 for a symbol.
    u8 taken
    u8 is_static
    u16 absolute_section  # Only under an `absolute_key`: the section that the PDB gives it. `rva` is then its value.


@cython.final
cdef class MapIndex(PublicSymbols):
    cdef Vector storage
    cdef Entry* entries
    cdef size_t count
    cdef u32* slots
    cdef size_t capacity
    cdef Vector owners

    cdef u64 fingerprint(self, u32 owner) noexcept nogil
    cdef u32 group_at(self, u64 key, u32 size) noexcept nogil
    cdef Entry* find(self, u64 key) noexcept nogil
    cdef void prefetch_slot(self, u64 key) noexcept nogil
    cdef void prefetch_entry(self, u64 key) noexcept nogil
    cdef bint is_folded(self, const Entry* entry) noexcept nogil


cdef struct Listed:
    u64 key
    u32 rva
    u32 entry
    u32 used  # In the first of several equal ones: how many of them were taken.


@cython.final
cdef class OwnerStatics:
    cdef MapIndex map
    cdef Vector storage
    cdef Listed* listed
    cdef size_t count

    cdef size_t first_at(self, u64 key, u32 rva) noexcept nogil
    cdef bint take(self, u64 key, u32 rva) noexcept nogil


cdef inline Entry* next_namesake(Entry* entries, const Entry* entry) noexcept nogil:
    """The entry of the same name at the next lower address, or NULL."""
    return &entries[entry.next_namesake] if entry.next_namesake else NULL


cdef inline u64 static_key(u64 name_hash, u32 owner) noexcept nogil:
    """A static symbol's key mixes its owner into the hash of its name. Applied to that key, this returns the hash."""
    return name_hash ^ (<u64>(owner + 1) * 0x9E3779B97F4A7C15ULL)
