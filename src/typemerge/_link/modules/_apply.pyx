"""Gives a module its addresses. The module may come from the last link's files, so all of it is checked."""

from libc.string cimport memcpy

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, append32, borrow, borrow_writable, contents, fault, load32, new_vector, store16, store32,
    store64, u8, u16, u32, u64,
)
from typemerge._link.modules.fixups cimport (
    FORM_MASK, IS_EXTERNAL, MODULE_NUMBER, OFFSET_AND_SECTION, TARGET_SHIFT, TYPE_OF_FUNCTION, UNASKED, External, Fixup,
    state_of_external, width_of_form,
)
from typemerge._placement._table cimport PLACED, PublicSymbol, SectionTable, address_of, find_public, state_of
from typemerge.codeview._kinds cimport FIRST_INDEX
from typemerge.codeview.indices cimport checked_size
from typemerge.codeview.leaves cimport skip_name
from typemerge.codeview.symbols cimport NAMED_NAME, NAMED_OFFSET, symbol_name
from typemerge.coff._layout cimport ImageLayout
from typemerge.coff.relocations cimport ADDRESS32, ADDRESS64, SECTION_NUMBER, SECTION_OFFSET

cdef enum:
    GLOBALS = 1  # Its position among the `Parts`.


cdef struct Target:
    u32 value  # Its address, unless it is absolute.
    u32 section  # In the image. 0 if it has no address.
    bint is_absolute
    bint is_displaced  # The object defines the symbol outside a COMDAT, and the linker chose another definition.


def externals_fit(externals, SectionTable table not None):
    """Whether each external is still in the image, or still absent. If not, the module must be built again."""
    held = []
    cdef Bytes given = borrow(externals, held)
    cdef External external
    cdef size_t at
    for at in range(given.size // sizeof(External)):
        memcpy(&external, given.data + at * sizeof(External), sizeof(External))
        if external.state not in (UNASKED, state_of_external(table, &external)):
            return False
    return True


def apply_fixups(parts, externals, SectionTable table not None, ImageLayout image not None, u16 module, function_types):
    """Fill in each part's fields, in place. `module` counts from 0. `function_types` has a u32 for each id.

    Returns the global records without the variables that are not in the image, and whether a field leads to another
    object's duplicate of what this object defines outside a COMDAT.
    """
    held = []
    cdef Bytes named = borrow(externals, held), types = borrow(function_types, held)
    cdef Bytes data[4]
    cdef Bytes fixups[4]
    cdef size_t part, at, position
    cdef Fixup fixup
    cdef Target target = Target(0, 0, False, False)
    cdef u32 last = 0xFFFFFFFFU
    cdef bint is_displaced = False
    cdef Vector* missing = new_vector(held)
    for part in range(4):
        data[part] = Bytes(borrow_writable(parts[part].data, held), len(parts[part].data))
        fixups[part] = borrow(parts[part].fixups, held)
    with nogil:
        for part in range(4):
            for at in range(fixups[part].size // sizeof(Fixup)):
                memcpy(&fixup, fixups[part].data + at * sizeof(Fixup), sizeof(Fixup))
                if <u64>fixup.at + width_of_form(fixup.kind & FORM_MASK) > data[part].size:
                    fault(fixup.at, "an address is outside its record")
                if fixup.kind & FORM_MASK == MODULE_NUMBER:
                    store16(<u8*>data[part].data + fixup.at, module + 1)
                    continue
                if fixup.kind & FORM_MASK == TYPE_OF_FUNCTION:
                    position = fixup.addend - <size_t>FIRST_INDEX
                    if position < types.size // 4:
                        memcpy(<u8*>data[part].data + fixup.at, types.data + 4 * position, 4)
                    continue
                if fixup.kind // IS_EXTERNAL != last:  # A function's variables all count from its address.
                    last = fixup.kind // IS_EXTERNAL
                    find_target(fixup.kind, named, table, image, &target)
                    is_displaced |= target.is_displaced
                if target.section or target.is_absolute:
                    fill(<u8*>data[part].data + fixup.at, fixup.kind & FORM_MASK, fixup.addend, &target, image)
                elif part == GLOBALS:
                    append32(missing, fixup.at)
                else:
                    fault(fixup.at, "a symbol's section is not in the image")
    return without_records(data[<int>GLOBALS], missing) if missing.size else parts[GLOBALS].data, is_displaced


cdef bytes without_records(Bytes records, const Vector* offsets):
    """Leave out each record that holds one of these rising offsets."""
    held = []
    cdef Vector* kept = new_vector(held)
    cdef size_t at = 0, number = 0, first, size
    with nogil:
        while at < records.size:
            size, first = checked_size(records, at), number
            while number < offsets.size and load32(offsets.data + number) < at + size:
                number += 4
            if number == first:
                append(kept, records.data + at, size)
            at += size
    return contents(kept)


cdef int find_target(u32 kind, Bytes externals, SectionTable table, ImageLayout image, Target* out) except -1 nogil:
    cdef size_t index = kind >> TARGET_SHIFT
    cdef External external = External(0, <u32>index + 1, 0, False, 0)
    cdef PublicSymbol chosen
    if kind & IS_EXTERNAL:
        if index >= externals.size // sizeof(External):
            fault(0, "external {} does not exist", index)
        memcpy(&external, externals.data + index * sizeof(External), sizeof(External))
    cdef bint has_own = external.section and state_of(table, external.section - 1) == PLACED
    cdef u32 start = address_of(table, external.section - 1) if has_own else 0
    if kind & IS_EXTERNAL and find_public(table, external.key, &chosen):
        if chosen.is_absolute and not has_own:
            out[0] = Target(chosen.value, chosen.absolute_section, True, False)
            return 0
        if not (chosen.is_absolute or has_own and chosen.value == start + external.value):
            out[0] = Target(chosen.value, image.section_at(chosen.value), False, external.is_exclusive)
            return 0
    # A symbol at its section's very end belongs to that section still.
    out[0] = Target(start + external.value, image.section_at(start) if has_own else 0, False, False)
    return 0


cdef inline void fill(u8* field, u32 form, u32 addend, const Target* target, ImageLayout image) noexcept nogil:
    cdef u32 value = target.value + addend
    if form == SECTION_NUMBER:
        store16(field, <u16>(target.section + addend))
    elif form in (SECTION_OFFSET, OFFSET_AND_SECTION):
        store32(field, value if target.is_absolute else image.section_offset(target.section, value))
        if form == OFFSET_AND_SECTION:
            store16(field + 4, <u16>target.section)
    elif target.is_absolute:
        pass
    elif form == ADDRESS64:
        store64(field, image.base + value)
    else:
        store32(field, value + (<u32>image.base if form == ADDRESS32 else 0))


def check_globals(data, fixups=b""):
    """The tables of globals trust their records to be padded and to have a name, which no fixup may change."""
    held = []
    cdef Bytes records = borrow(data, held), given = borrow(fixups, held)
    cdef size_t at = 0, next_fixup = 0, size, name
    cdef Fixup fixup
    with nogil:
        while at < records.size:
            size = checked_size(records, at)
            name = symbol_name(records.data + at, size)
            if size % 4 or not name or skip_name(records.data + at, name, size) > size:
                fault(at, "a global symbol has no name")
            while next_fixup + sizeof(Fixup) <= given.size:
                memcpy(&fixup, given.data + next_fixup, sizeof(Fixup))
                if fixup.at >= at + size:
                    break
                if not at + NAMED_OFFSET <= fixup.at <= at + NAMED_NAME - width_of_form(fixup.kind & FORM_MASK):
                    fault(at, "a global symbol has a fixup outside its address")
                next_fixup += sizeof(Fixup)
            at += size
