# Applies the relocations of a placed object's debug sections, as the linker would have.

from libc.string cimport memset

from typemerge._base.native.buffers cimport Vector, extend, fault, load16, load32, store16, store32, u8, u32
from typemerge._placement._map cimport Entry
from typemerge.coff._object cimport (
    IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_WEAK_EXTERNAL, Relocation, Relocations, Symbol,
)
from typemerge._placement._sections cimport OPEN, PLACED, Placement
from typemerge._placement.relocations cimport (
    ADDRESS32, NOTHING, RVA32, SECTION_NUMBER, SECTION_OFFSET, Effect, effect_of, width_of,
)

# What `relocate` marks at each byte of a field that it could not fill.
cdef enum:
    DISCARDED = 1  # The target is not in the image.
    UNLOCATED = 2  # It is, but nothing says where.


cdef inline int resolve(Placement placement, size_t index, u32* rva) except -1 nogil:
    """Find a symbol's address and return 0, or return DISCARDED or UNLOCATED."""
    cdef Symbol symbol, default
    cdef Entry* entry
    placement.coff.symbol(index, &symbol)
    default = symbol
    # Debug info describes this object's definition, even where a strong one replaced it.
    if symbol.StorageClass == IMAGE_SYM_CLASS_WEAK_EXTERNAL and symbol.NumberOfAuxSymbols:
        placement.coff.symbol(load32(symbol.entry + placement.coff.symbol_size), &default)
    if symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL and symbol.SectionNumber > 0:
        # Under /force:multiple a name can stand for another object's definition, here as in the code.
        entry = NULL if placement.is_comdat(symbol.SectionNumber - 1) else placement.entry_for(&symbol)
        if entry and entry.rva != placement.places[symbol.SectionNumber - 1].rva + symbol.Value:
            placement.displaced, rva[0] = True, entry.rva
            return 0
    if default.SectionNumber > 0 and placement.places[default.SectionNumber - 1].fate == PLACED:
        rva[0] = placement.places[default.SectionNumber - 1].rva + default.Value
        return 0
    if symbol.StorageClass in (IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_WEAK_EXTERNAL):
        entry = placement.entry_for(&symbol)
        if entry:
            rva[0] = entry.rva
            return 0
    elif symbol.SectionNumber > 0 and placement.coff.headers[symbol.SectionNumber - 1].SizeOfRawData:
        if placement.places[symbol.SectionNumber - 1].fate == OPEN and placement.is_live(symbol.SectionNumber - 1):
            return UNLOCATED
    return DISCARDED


cdef inline int relocate(Placement placement, size_t index, u8* data, Vector* unfilled) except -1 nogil:
    """Apply a debug section's relocations to `data`, its copy. `unfilled` stays empty if all can be applied."""
    cdef Relocations relocations
    cdef const Relocation* relocation
    cdef size_t size = placement.coff.headers[index].SizeOfRawData, at, start
    cdef u32 rva = 0, section = 0, last = 0
    cdef int missing = 0
    cdef Effect effect
    placement.coff.relocations(index, &relocations)
    unfilled.size = 0
    for at in range(relocations.count):
        relocation = &relocations.entries[at]
        effect, start = effect_of(placement.image.machine, relocation.Type), relocation.VirtualAddress
        if effect == NOTHING:
            continue
        if start >= size or width_of(effect) > size - start:
            fault(placement.coff.offset_of(relocation), "a relocation is outside section {}", index + 1)
        if last != relocation.SymbolTableIndex + 1 or not last:
            missing, last = resolve(placement, relocation.SymbolTableIndex, &rva), relocation.SymbolTableIndex + 1
            section = 0 if missing else placement.image.section_at(rva)
        if not section:
            if not unfilled.size:
                memset(extend(unfilled, size), 0, size)
            unfilled.data[start] = missing or DISCARDED
        elif effect == SECTION_NUMBER:
            store16(data + start, load16(data + start) + section)
        elif effect == SECTION_OFFSET and placement.image.merged_tls.start <= rva < placement.image.merged_tls.end:
            store32(data + start, load32(data + start) + rva - placement.image.merged_tls.start)
        elif effect == SECTION_OFFSET:
            store32(data + start, load32(data + start) + rva - placement.image.sections[section - 1].rva)
        elif effect in (RVA32, ADDRESS32):
            store32(data + start, load32(data + start) + rva + <u32>placement.image.base * (effect == ADDRESS32))
        else:
            fault(placement.coff.offset_of(relocation), "relocation type {:#x} in debug info", relocation.Type)
    return 0
