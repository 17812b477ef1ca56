"""Shares a map's symbols out among objects that it calls by one name. Each function weighs one of those objects."""

from typemerge._base.native.buffers cimport load32, u32, u64
from typemerge._placement._map cimport Entry, next_namesake
from typemerge.coff._object cimport Symbol
from typemerge._placement._sections cimport OPEN, Placement


def survey(Placement placement, bint claim):
    """Weigh the object against others of its name, taking nothing. With `claim`, count it as their rival.

    Returns the lowest address of a public symbol that no rival could have defined, or None; whether it could have
    defined one that is not yet taken; and whether one that it must have defined is missing or taken.
    """
    cdef Symbol symbol
    cdef Entry* entry
    cdef size_t at, index
    cdef u64 lowest = 1ULL << 32
    cdef bint free, possible = False, ruled_out = False
    for at in range(0, placement.publics.size, 4):
        placement.coff.symbol(load32(placement.publics.data + at), &symbol)
        entry, index = placement.entry_for(&symbol), symbol.SectionNumber - 1
        free = entry != NULL and entry.owner == placement.owner and not entry.taken
        if free and placement.fits(index, entry.rva - symbol.Value):
            entry.claims += claim
            possible = True
            if entry.claims == 1:
                lowest = min(lowest, <u64>entry.rva)
        elif not placement.is_comdat(index) and placement.coff.headers[index].SizeOfRawData:
            ruled_out = True
    return None if lowest >> 32 else lowest, possible, ruled_out


def claim_leftovers(Placement placement, bint reset):
    """Count the object as a rival for each static symbol that none of its name took, and that could be its own.

    Returns whether there are any. With `reset`, their counts start anew instead.
    """
    cdef Symbol symbol
    cdef Entry* entry
    cdef size_t at
    cdef bint found = False, free
    for at in range(0, placement.statics.size, 4):
        entry = leftovers_for(placement, at, &symbol)
        while entry:
            free = not entry.taken and could_be(placement, &symbol, entry)
            entry.claims, found = 0 if reset else entry.claims + free, found or free
            entry = next_namesake(placement.map.entries, entry)
    return found


def take_leftovers(Placement placement, bint unplaced, bint in_order):
    """Take those that have no rival, and return whether there were any.

    `in_order` also takes the lowest of as many copies as there are rivals, as the linker then kept every one's.
    `unplaced` is for a member that only this can show to be in the image.
    """
    cdef Symbol symbol
    cdef Entry* entry
    cdef Entry* lowest
    cdef size_t at, copies
    found = []  # All are chosen first, on what was known when they were claimed.
    for at in range(0, placement.statics.size, 4):
        entry, lowest, copies = leftovers_for(placement, at, &symbol), NULL, 0
        while entry:
            if entry.claims and could_be(placement, &symbol, entry):
                lowest, copies = lowest if entry.taken else entry, copies + 1
            entry = next_namesake(placement.map.entries, entry)
        if lowest and lowest.claims <= copies and (in_order or copies == 1):
            found.append((symbol.SectionNumber - 1, lowest.rva - symbol.Value))
    for at, rva in found:
        if placement.places[at].fate == OPEN:
            placement.settle(at, rva)
            placement.follow_pending()
    if found and unplaced:
        placement.place_publics()
    if found:
        placement.complete()
    return bool(found)


cdef Entry* leftovers_for(Placement placement, size_t at, Symbol* symbol) except? NULL nogil:
    """Read the static symbol at `at` of the list, and find its entries if it could still place a section."""
    cdef u32 number = load32(placement.statics.data + at)
    placement.coff.symbol(number, symbol)
    return placement.entry_for(symbol) if placement.names_open_section(number, symbol) else NULL


cdef int could_be(Placement placement, const Symbol* symbol, const Entry* entry) except -1 nogil:
    cdef u32 start = entry.rva - symbol.Value
    cdef size_t index = symbol.SectionNumber - 1
    return placement.fits(index, start) and placement.follow_relocations(index, start, True)
