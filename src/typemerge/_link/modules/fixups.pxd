# A module is built with no addresses. Each field that needs one has a `Fixup`, which says whose and in what form.

from typemerge._base.native.buffers cimport u32, u64
from typemerge._placement._table cimport (
    DISCARDED, PLACED, UNKNOWN, PublicSymbol, SectionState, SectionTable, find_public, state_of,
)
from typemerge.coff.relocations cimport ADDRESS64, SECTION_NUMBER

cdef enum:
    # A fixup's form is a relocation's `Effect`, or one of these.
    TYPE_OF_FUNCTION = 13  # The type of the function whose id is the addend. It has no target.
    OFFSET_AND_SECTION = 14  # An offset and then its section's number, which is how symbols give an address.
    MODULE_NUMBER = 15  # That of the module itself, from 1. It has no target.
    FORM_MASK = 15
    IS_EXTERNAL = 16  # The target is an index in the module's externals. Otherwise it is a section's index.
    TARGET_SHIFT = 5
    UNASKED = 0xFF  # Only global variables name the external. `apply_fixups` drops those if it has no address.


cdef struct Fixup:
    u32 at  # In its part of the module.
    u32 kind  # The target, shifted, with `IS_EXTERNAL` and the form.
    u32 addend


# A symbol that the linker looks up by name, so that another object's definition may be the one that counts.
cdef struct External:
    u64 key
    u32 section  # The number of the section in which this object defines it, or 0.
    u32 value
    u32 is_exclusive  # That section is no COMDAT, so only /force:multiple lets another definition win.
    u32 state  # What `state_of_external` gave when the module was built, or `UNASKED`.


cdef inline size_t width_of_form(u32 form) noexcept nogil:
    return 2 if form in (SECTION_NUMBER, MODULE_NUMBER) else 6 if form == OFFSET_AND_SECTION else (
        8 if form == ADDRESS64 else 4
    )


cdef inline SectionState state_of_external(SectionTable table, const External* external) noexcept nogil:
    cdef PublicSymbol public_symbol
    cdef SectionState own = state_of(table, external.section - 1) if external.section else DISCARDED
    if own == PLACED or find_public(table, external.key, &public_symbol):
        return PLACED
    return UNKNOWN if own == UNKNOWN else DISCARDED
