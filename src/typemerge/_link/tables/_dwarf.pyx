"""Reads of an object's DWARF sections what `dwarf.py` needs to find them in the image."""

from libc.string cimport memcmp

from typemerge._base.native.buffers cimport Bytes, load32
from typemerge._placement.relocations cimport ADDRESS32, ADDRESS64, SECTION_OFFSET, effect_of
from typemerge.coff._object cimport IMAGE_SCN_LNK_COMDAT, ObjectFile, Relocations, SectionHeader, Symbol
from typemerge.pdb._hashes cimport crc32


def dwarf_sections(ObjectFile coff):
    """The fields of a `_Section` for each, by its number."""
    cdef Bytes name, data
    cdef Relocations relocations
    cdef Symbol symbol
    cdef const SectionHeader* target
    cdef size_t index, at, start, head, bias
    found = {}
    for index in range(coff.section_count):
        coff.section_name(index, &name)
        coff.section_data(index, &data)
        if name.size < 7 or memcmp(name.data, b".debug_", 7) or not data.size:
            continue
        coff.relocations(index, &relocations)
        head, address_at, references = data.size, None, {}
        for at in reversed(range(relocations.count)):  # So that the first of each kind is kept.
            start = relocations.entries[at].VirtualAddress
            head, effect = min(head, start), effect_of(coff.machine, relocations.entries[at].Type)
            coff.symbol(relocations.entries[at].SymbolTableIndex, &symbol)
            if symbol.SectionNumber <= 0 or start + 4 > data.size:
                continue
            target, bias = &coff.headers[symbol.SectionNumber - 1], symbol.Value + load32(data.data + start)
            if effect == SECTION_OFFSET:
                references[symbol.SectionNumber] = start, bias
            elif effect in (ADDRESS32, ADDRESS64) and bias < target.SizeOfRawData:
                if not target.Characteristics & IMAGE_SCN_LNK_COMDAT:  # That may be another object's in the image.
                    address_at = start
        found[index + 1] = (
            name.data[:name.size], data.size, coff.headers[index].Characteristics, crc32(data.data, data.size),
            data.data[:head], address_at, references,
        )
    return found
