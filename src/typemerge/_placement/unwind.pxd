# Follows an object's unwind table (.pdata) to its entries in the image, and from those to the unwind data (.xdata).
#
# MinGW ties both to their function by name alone, as in .xdata$f, and lld makes two oddities of that. It links the data
# twice if a label is in it: the map shows one copy, and the entry leads to the other. And from a stripped library it
# links the data without the entry, so that only the map's groups show where it is.

from typemerge._base.native.buffers cimport Bytes, extend, load32, u32
from typemerge._placement._sections cimport (
    INFERRED, OPEN, PLACED, REFERENCED, UNWIND_ENTRY, Clue, Placement, SectionPlace, UnwindRun, clue_at,
)
from typemerge._placement.references cimport Reference, target_of
from typemerge._placement.relocations cimport RVA32
from typemerge.coff._object cimport Relocations, Symbol


cdef inline int follow_unwind_table(Placement placement, size_t index) except -1 nogil:
    """An entry starts with its function's address, and ends with that of its unwind data."""
    cdef Bytes data
    cdef Relocations relocations
    cdef Symbol symbol
    cdef const SectionPlace* function = NULL
    cdef u32 size = placement.image.exception_size, start, offset, entry = 0, clue = 0, previous = 0
    cdef size_t at, run = 0  # The end of the open run among the object's, or 0.
    placement.coff.section_data(index, &data)
    placement.coff.relocations(index, &relocations)
    for at in range(relocations.count if size else 0):
        start = relocations.entries[at].VirtualAddress
        if <size_t>start + 4 > data.size or start % size not in (0, size - 4):
            continue
        placement.coff.symbol(relocations.entries[at].SymbolTableIndex, &symbol)
        if start % size:
            if entry and symbol.SectionNumber > 0:
                offset = entry + size - 4 - clue_at(placement, clue).rva
                follow_to_data(placement, clue, Reference(offset, 0 - load32(data.data + start), 0, RVA32), &symbol)
            elif function and symbol.SectionNumber > 0 and placement.places[symbol.SectionNumber - 1].fate == OPEN:
                placement.place_group(symbol.SectionNumber - 1)
            continue
        entry, function = 0, NULL
        if symbol.SectionNumber > 0 and placement.places[symbol.SectionNumber - 1].fate == PLACED:
            function, offset = &placement.places[symbol.SectionNumber - 1], symbol.Value + load32(data.data + start)
            entry = placement.image.unwind_entry(function.rva + offset, placement.last_unwind_entry + size)
        if not entry:
            continue
        # COMDATs move one by one, so each starts a run of its own.
        if not (run and entry == placement.last_unwind_entry + size
                and (previous == function.clue or not placement.is_comdat(symbol.SectionNumber - 1))):
            clue = placement.add_clue(UNWIND_ENTRY, function.clue, entry, Reference(offset, 0, 0, 0))
            (<UnwindRun*>extend(&placement.unwind_runs, sizeof(UnwindRun)))[0] = UnwindRun(<u32>index, clue, 0)
            run = placement.unwind_runs.size
        elif previous != function.clue:  # In another link these two may not be neighbours.
            (<Clue*>placement.clues.data)[clue].kind = INFERRED
        (<UnwindRun*>(placement.unwind_runs.data + run) - 1).size += size
        placement.last_unwind_entry, previous = entry, function.clue
    return placement.follow_pending()


cdef inline int follow_to_data(
    Placement placement, u32 clue, Reference reference, const Symbol* symbol
) except -1 nogil:
    cdef size_t index = symbol.SectionNumber - 1
    cdef const SectionPlace* place = &placement.places[index]
    cdef u32 rva
    if place.fate == OPEN:
        placement.follow(clue, reference, symbol)
    elif place.fate == PLACED and placement.is_comdat(index) and not place.parent:
        reference.bias -= symbol.Value
        rva = target_of(placement.image, clue_at(placement, clue).rva, &reference)
        if rva != place.rva and placement.fits(index, rva, True):
            placement.places[index].copy = placement.add_clue(REFERENCED, clue, rva, reference) + 1
    return 0
