# The fields of a module that hold addresses, in a form from which a later link can fill them in again.

from typemerge._base.native.buffers cimport Vector, extend, load16, load32, u8, u32
from typemerge._placement._layout cimport ImageLayout
from typemerge._placement._sections cimport Placement, clue_at
from typemerge._placement.relocate cimport AddressField, section_offset
from typemerge._placement.relocations cimport ADDRESS32, ADDRESS64, SECTION_NUMBER, SECTION_OFFSET

cdef enum:
    # Beside the relocations' effects: an offset and then its section's number, which is how symbols give an address.
    OFFSET_AND_SECTION = 15


cdef struct SavedField:
    u32 at
    u32 clue  # Times 16, plus the effect.
    u32 addend  # What the field holds beyond its `address_part`.


cdef inline u32 address_part(ImageLayout image, u32 effect, u32 rva) noexcept nogil:
    """What a clue's address, which must be in a section, adds to a field."""
    if effect == SECTION_NUMBER:
        return image.section_at(rva)
    if effect == SECTION_OFFSET or effect == OFFSET_AND_SECTION:
        return section_offset(image, image.section_at(rva), rva)
    return rva + <u32>image.base if effect == ADDRESS32 or effect == ADDRESS64 else rva


cdef inline int save_field(
    Vector* saved, Placement placement, const AddressField* field, const u8* data
) except -1 nogil:
    """The field's offset counts from `data`, which is relocated."""
    cdef const u8* value = data + field.at
    cdef u32 effect = field.clue & 15, clue = field.clue >> 4
    cdef u32 addend = load16(value) if effect == SECTION_NUMBER else load32(value)
    cdef SavedField* last = <SavedField*>(saved.data + saved.size) - 1 if saved.size else NULL
    addend -= address_part(placement.image, effect, clue_at(placement, clue).rva)
    if effect == SECTION_NUMBER and not addend and last and last.at + 4 == field.at:
        if last.clue == clue << 4 | SECTION_OFFSET:
            last.clue = clue << 4 | OFFSET_AND_SECTION
            return 0
    (<SavedField*>extend(saved, sizeof(SavedField)))[0] = SavedField(field.at, field.clue, addend)
    return 0
