"""Gives a saved module the addresses of a new image, without its object. What is saved is input, and is checked."""

from libc.string cimport memcpy

from typemerge._base.native.buffers cimport (
    Bytes, Vector, borrow, borrow_writable, contents, fault, load32, release, start_of, store16, store32, store64, u8,
    u16, u32, u64, uninitialized,
)
from typemerge._link.modules.fields cimport OFFSET_AND_SECTION, SavedField, address_part
from typemerge._link.modules.references cimport add_reference_to
from typemerge._placement._layout cimport ImageLayout
from typemerge._placement._map cimport Entry, MapIndex, static_key
from typemerge._placement._sections cimport (
    GROUP_IN_MAP, IN_MAP, NOT_IN_MAP, REFERENCED, STATIC_IN_MAP, UNWIND_ENTRY, Clue,
)
from typemerge._placement.references cimport Reference, target_of
from typemerge._placement.relocations cimport ADDRESS64, SECTION_NUMBER
from typemerge.codeview.indices cimport checked_size
from typemerge.pdb._addresses cimport Contribution

cdef enum:
    AHEAD = 8  # How many clues ahead the map's index is fetched from memory.


def find_addresses(data, ImageLayout image not None, MapIndex map not None, u32 owner):
    """Follow an object's clues in this image. Returns a u32 address for each, or None if one no longer holds."""
    held = []
    cdef Bytes given = borrow(data, held)
    cdef size_t count = given.size // sizeof(Clue)
    result = uninitialized(4 * count)
    cdef u32* addresses = <u32*>start_of(result)
    cdef bint found
    with nogil:
        found = follow_clues(<const Clue*>given.data, count, image, map, owner, addresses)
    return result if found else None


cdef bint follow_clues(
    const Clue* clues, size_t count, ImageLayout image, MapIndex map, u32 owner, u32* out
) except -1 nogil:
    cdef const Entry* entry
    cdef Clue clue
    cdef Reference reference
    cdef size_t at
    cdef u32 unwind_entry = 0
    for at in range(count):
        clue, out[at] = clues[at], 0
        reference = clue.reference
        if at + AHEAD < count:
            map.expect(clues[at + AHEAD].key)
        if clue.kind == STATIC_IN_MAP:
            clue.kind, clue.key = IN_MAP, static_key(clue.key, owner)
        if clue.kind == IN_MAP or clue.kind == NOT_IN_MAP:
            entry = map.find(clue.key)
            if (entry != NULL) != (clue.kind == IN_MAP):
                return False
            if entry == NULL:
                continue
            out[at] = entry.rva + reference.bias
        elif clue.kind == REFERENCED and clue.key < at:
            out[at] = target_of(image, out[clue.key], &reference)
        elif clue.kind == UNWIND_ENTRY and clue.key < at:
            unwind_entry = image.unwind_entry(out[clue.key] + reference.at, unwind_entry + image.exception_size)
            out[at] = unwind_entry
        elif clue.kind == GROUP_IN_MAP:
            out[at] = map.group_at(clue.key, reference.at)
        if not out[at] or not image.section_at(out[at]):
            return False
    return True


cdef inline u32 address_of(Bytes addresses, u32 clue, ImageLayout image) except 0 nogil:
    cdef u32 rva = load32(addresses.data + 4 * <size_t>clue) if clue < addresses.size // 4 else 0
    if not rva or not image.section_at(rva):
        fault(0, "clue {} gives no address", clue)
    return rva


def fill_fields(data, fields, addresses, ImageLayout image not None):
    """Write the new addresses into the writable `data`."""
    held = []
    cdef Bytes listed = borrow(fields, held), found = borrow(addresses, held)
    cdef size_t size = borrow(data, held).size, at, width
    cdef u8* out = borrow_writable(data, held)
    cdef SavedField field
    cdef u32 effect, rva
    with nogil:
        for at in range(listed.size // sizeof(SavedField)):
            memcpy(&field, listed.data + at * sizeof(SavedField), sizeof(SavedField))
            effect, rva = field.clue & 15, address_of(found, field.clue >> 4, image)
            width = 2 if effect == SECTION_NUMBER else 6 if effect == OFFSET_AND_SECTION else 4
            if <u64>field.at + (8 if effect == ADDRESS64 else width) > size:
                fault(field.at, "an address field is outside its record")
            if effect == SECTION_NUMBER:
                store16(out + field.at, <u16>(address_part(image, effect, rva) + field.addend))
            elif effect == ADDRESS64:
                store64(out + field.at, image.base + rva + <u64><long long><int>field.addend)
            else:
                store32(out + field.at, address_part(image, effect, rva) + field.addend)
            if effect == OFFSET_AND_SECTION:
                store16(out + field.at + 4, <u16>image.section_at(rva))


def moved_contributions(data, clues, addresses, ImageLayout image not None, u16 module):
    """`clues` has the number of each contribution's clue."""
    held = []
    cdef Bytes numbers = borrow(clues, held), found = borrow(addresses, held)
    result = bytearray(data)
    cdef Contribution* entries = <Contribution*>start_of(result)
    cdef size_t count = numbers.size // 4, at
    cdef u32 rva
    if <size_t>len(result) != count * sizeof(Contribution):
        fault(0, "the contributions do not match their clues")
    with nogil:
        for at in range(count):
            rva = address_of(found, load32(numbers.data + 4 * at), image)
            entries[at].section, entries[at].module = <u16>image.section_at(rva), module
            entries[at].offset = rva - image.sections[entries[at].section - 1].rva
    return bytes(result)


def references_to(symbols, u16 module):
    """The global references to a module's procedures. `symbols` start with the signature; `module` counts from 1."""
    held = []
    cdef Bytes records = borrow(symbols, held)
    cdef Vector references = Vector(NULL, 0, 0)
    cdef size_t at = 4, size
    try:
        with nogil:
            while at < records.size:
                size = checked_size(records, at)
                add_reference_to(&references, records.data + at, size, at, module)
                at += size
        return contents(&references)
    finally:
        release(&references)
