"""Checks the long flat tables: contributions, and the relocations of debug sections."""

from typemerge._base.native.buffers cimport Bytes, borrow, u32, u64
from typemerge._tools.verify._findings cimport ERROR, WARNING, flag, flag_as
from typemerge.coff._object cimport ObjectFile, Relocations
from typemerge.pdb._addresses cimport Contribution


def check_contributions(data, size_t width, size_t module_count, bint may_overlap, place):
    held = []
    cdef Bytes entries = borrow(data, held)
    cdef u64 start, previous_start = 0, previous_end = 0
    cdef const Contribution* entry
    cdef size_t number
    with nogil:
        for number in range(entries.size // width):
            entry = <const Contribution*>(entries.data + number * width)
            start = <u64>entry.section << 40 | entry.offset
            if start < previous_start:
                flag(place, "contribution-order", number * width,
                     "the contribution at {:04x}:{:08x} is below the one before it", start >> 40, <u32>start)
            elif start < previous_end:
                flag_as(WARNING if may_overlap else ERROR, place, "contribution-order", number * width,
                        "the contribution at {:04x}:{:08x} starts inside the one before it", start >> 40, <u32>start)
            if entry.module >= module_count:
                flag(place, "module-numbers", number * width, "the contribution is from module {}, and there are {}",
                     entry.module, module_count)
            previous_start, previous_end = start, start + entry.size


def check_relocations(ObjectFile coff not None, size_t number, size_t size, place):
    cdef Relocations relocations
    cdef size_t which
    cdef u32 offset
    if not 1 <= number <= coff.section_count:
        raise IndexError(number)
    coff.relocations(number - 1, &relocations)
    for which in range(relocations.count):
        offset = relocations.entries[which].VirtualAddress - coff.headers[number - 1].VirtualAddress
        if <u64>offset + 2 > size:  # The narrowest is a section number.
            flag(place, "file-format", offset, "a relocation lies outside the section")
        elif relocations.entries[which].SymbolTableIndex >= coff.symbol_count:
            flag(place, "file-format", offset, "a relocation names symbol {}, and there are {}",
                 relocations.entries[which].SymbolTableIndex, coff.symbol_count)
    return relocations.count
