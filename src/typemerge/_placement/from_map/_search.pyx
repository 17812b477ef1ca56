"""Finds where the linker put an object's sections.

The evidence, strongest first:

1. A public symbol that the map gives to this object: its address less its value is its section's.
2. A relocation in a placed section: what the linker wrote there leads to the section that it names.
3. A placed function's entry in the image's unwind table, which leads to its unwind data.
4. A static symbol that the map lists for this object, at only one address that fits. Where several objects share a name
   in the map, `namesakes.py` weighs those symbols instead.
5. A group in the map that has the section's name and size, and so holds nothing else. That serves stripped libraries.

No address is accepted unless the image holds the section's bytes there, outside its relocations.

MinGW ties unwind entries (.pdata) and unwind data (.xdata) to their function by name alone, as in .xdata$f, and lld
makes two oddities of that. It links the data twice if a label is in it: the map shows one copy, and the entry leads to
the other. And from a stripped library it links the data without the entry, so only the map's groups show where it is.
"""

from libc.stdint cimport SIZE_MAX
from libc.string cimport memset

from typemerge._base.native.buffers cimport Bytes, Vector, append32, extend, load32, u32, u64
from typemerge._placement._table cimport name_key
from typemerge._placement.from_map._index cimport Entry, next_namesake, static_key
from typemerge._placement.from_map._sections cimport (
    ABSENT, FOUND, GROUP_IN_MAP, INFERRED, IN_MAP, LOST, NO_GROUP_IN_MAP, OPEN, REFERENCED, STATIC_IN_MAP, UNWIND_ENTRY,
    UNWIND_TABLE, Derivation, DerivationKind, SectionPlace, Sections, UnwindRun, derivation_at,
)
from typemerge._placement.references cimport Pages, Reference, forget_pages, read_reference, target_of
from typemerge.coff._object cimport IMAGE_SYM_CLASS_EXTERNAL, Relocation, Relocations, Symbol
from typemerge.coff.relocations cimport RVA32, SECTION_OFFSET

from typemerge._base.text import decode

cdef enum:
    MOST_LABELS_TRIED = 64  # Thousands of objects may share a base name, and all their labels.
    AHEAD = 8  # Symbols.


class Mismatch(Exception):
    """A symbol shows that the object is from another build than the image."""


def place(Sections obj not None):
    """Place what can be placed, and take those entries of the map."""
    cdef size_t at
    with nogil:
        for at in range(0, obj.publics.size, 4):
            prefetch_map_entries(obj, &obj.publics, at)
            place_public(obj, load32(obj.publics.data + at))
        complete(obj)


def place_at(Sections obj not None, list sections):
    """Place these (section, address), and all that follows from each."""
    cdef size_t index
    for index, rva in sections:
        if index >= obj.coff.section_count:
            raise IndexError(index)
        if obj.places[index].progress == OPEN:
            set_address(obj, index, derive(obj, INFERRED, 0, rva, offset_by(0)))
            follow_pending(obj)
    complete(obj)


cdef int prefetch_map_entries(Sections obj, const Vector* numbers, size_t at) except -1 nogil:
    """While going through a list of symbols, have the map's entries of those ahead fetched from memory."""
    cdef Symbol symbol
    if at + 8 * AHEAD < numbers.size:
        obj.coff.symbol(load32(numbers.data + at + 8 * AHEAD), &symbol)
        obj.map.prefetch_slot(obj.key_of(&symbol))
    if at + 4 * AHEAD < numbers.size:
        obj.map.prefetch_entry((<const u64*>obj.keys.data)[load32(numbers.data + at + 4 * AHEAD)])
    return 0


cdef int place_public(Sections obj, u32 number) except -1 nogil:
    cdef Symbol symbol
    obj.coff.symbol(number, &symbol)
    cdef size_t index = symbol.SectionNumber - 1, size = obj.coff.headers[index].SizeOfRawData
    cdef SectionPlace* place = &obj.places[index]
    cdef Entry* entry = obj.entry_for(&symbol)
    cdef bint comdat = obj.is_comdat(index), leads = comdat and place.leader == number + 1 and not place.parent
    cdef u32 rva
    if entry and entry.owner == obj.owner and not entry.taken and (leads or place.progress in (OPEN, FOUND)):
        rva = entry.rva - symbol.Value
        if place.rva == rva if place.progress == FOUND else obj.fits(index, rva, False):
            entry.taken = True
            if place.progress != FOUND:
                set_address(obj, index, derive(obj, IN_MAP, entry.key, rva, offset_by(0 - symbol.Value)))
                place.shows_order = entry.claims <= 1 and not (comdat and obj.map.is_folded(entry))
            return 0
        if not (comdat and obj.shared is not None):
            disagree(obj, &symbol, "is not in the image where the map puts it")
    elif entry == NULL and not comdat and size and symbol.Value <= size and not obj.is_wrapped(&symbol):
        note_unlisted(obj, &symbol, 0)
    if leads and place.progress != FOUND:
        place.progress = LOST if entry else ABSENT
    return 0


cdef int complete(Sections obj) except -1 nogil:
    """Place all that follows from the public symbols. Before those are done, a relocation could lead into a
    section that turns out to be lost."""
    cdef size_t at, placed_code = obj.placed_code - 1
    cdef Symbol symbol
    cdef Entry* entry
    follow_pending(obj)
    place_statics(obj, False)
    for at in range(obj.coff.section_count):
        if obj.places[at].progress == OPEN and obj.is_code(at) and not obj.is_comdat(at) and obj.shared is None:
            place_group(obj, at)
    while placed_code != obj.placed_code:  # Unwind data can lead to handlers, which have unwind data too.
        placed_code, obj.unwind_runs.size = obj.placed_code, 0
        for at in range(obj.coff.section_count):
            if obj.places[at].progress == UNWIND_TABLE and (not obj.places[at].parent or obj.is_live(at)):
                follow_unwind_table(obj, at)
        place_statics(obj, True)
    for at in range(0, obj.statics.size, 4):
        check_static(obj, load32(obj.statics.data + at))
    for at in range(obj.coff.section_count):
        obj.places[at].checked = obj.places[at].progress == FOUND
    # lld lists these among the public symbols too: .bf and .ef, or a variable in a section of DWARF.
    for at in range(0, obj.others.size, 4):
        obj.coff.symbol(load32(obj.others.data + at), &symbol)
        entry = obj.entry_for(&symbol)
        while entry and not (entry.owner == obj.owner and entry.taken):
            if entry.owner == obj.owner:  # Another thread may be at work on another owner's entry.
                entry.taken = True
            entry = next_namesake(obj.map.entries, entry)
    return 0


cdef int place_statics(Sections obj, bint associated) except -1 nogil:
    cdef Symbol symbol
    cdef Entry* entry
    cdef size_t at, index
    cdef u32 derivation = 0
    for at in range(0, obj.statics.size if obj.shared is None else 0, 4):
        if not associated:
            prefetch_map_entries(obj, &obj.statics, at)
        obj.coff.symbol(load32(obj.statics.data + at), &symbol)
        index = symbol.SectionNumber - 1
        if (obj.places[index].parent != 0) != associated or not obj.names_open_section(&symbol):
            continue
        entry = obj.entry_for(&symbol)
        if find_static(obj, &symbol, SIZE_MAX, &derivation):
            set_address(obj, index, derivation)
            follow_pending(obj)
        elif entry and not entry.next_namesake and not associated:
            disagree(obj, &symbol, "is not in the image where the map puts it")
    return 0


cdef int place_group(Sections obj, size_t index) except -1 nogil:
    """For a section that the linker must have kept."""
    cdef Bytes name
    cdef u32 size = obj.coff.headers[index].SizeOfRawData
    obj.coff.read_section_name(index, obj.coff.file.size, &name)
    cdef u64 key = name_key(name)
    cdef u32 rva = obj.map.group_at(key, size) if size else 0
    if rva and obj.fits(index, rva, True):
        set_address(obj, index, derive(obj, GROUP_IN_MAP, key, rva, Reference(size, 0, 0, 0)))
    elif size:
        derive(obj, NO_GROUP_IN_MAP, key, 0, Reference(size, 0, 0, 0))
    return follow_pending(obj)


cdef int check_static(Sections obj, size_t index) except -1 nogil:
    """Take the symbol's entry. Data with no bytes to compare can only be checked this way."""
    cdef Symbol symbol
    obj.coff.symbol(index, &symbol)
    cdef const SectionPlace* place = &obj.places[symbol.SectionNumber - 1]
    cdef u32 rva = place.rva + symbol.Value
    cdef Entry* entry = obj.entry_for(&symbol) if place.progress == FOUND and not place.checked else NULL
    cdef bint listed = False
    cdef Bytes name
    if entry == NULL:
        return 0
    if obj.shared is not None:
        listed = obj.shared.take(entry.key, rva)
    while entry and not listed and obj.shared is None:
        listed = entry.rva == rva
        entry.taken |= listed
        entry = next_namesake(obj.map.entries, entry)
    if listed:
        return 0
    obj.coff.symbol_name(&symbol, &name)
    # link.exe lists only some of the labels that compilers number.
    if name.size and name.data[0] not in b"$." and not is_second_copy(obj, &symbol):
        disagree(obj, &symbol, "is elsewhere in the map")
    return 0


cdef int is_second_copy(Sections obj, const Symbol* symbol) except -1 nogil:
    """Whether this is the label of unwind data that was placed at its other copy; the top of this file says why."""
    cdef size_t index = symbol.SectionNumber - 1
    cdef const SectionPlace* place = &obj.places[index]
    cdef u32 derivation = 0
    if not obj.is_comdat(index) or obj.is_code(index) or place.parent or place.leader != symbol.number + 1:
        return False
    if find_static(obj, symbol, MOST_LABELS_TRIED, &derivation):
        obj.places[index].copy = derivation + 1
    return True


cdef int find_static(Sections obj, const Symbol* symbol, size_t most, u32* derivation) except -1 nogil:
    """Whether its section fits at just one of the map's symbols of its name, of which there may be `most`."""
    cdef const Entry* entry = obj.entry_for(symbol)
    cdef size_t listed = 0, fitting = 0
    cdef u32 rva = 0
    while entry and listed < most:
        listed += 1
        if not entry.taken and obj.fits(symbol.SectionNumber - 1, entry.rva - symbol.Value, False):
            rva, fitting = entry.rva - symbol.Value, fitting + 1
        entry = next_namesake(obj.map.entries, entry)
    if entry or fitting != 1:
        return False
    cdef u64 key = static_key(obj.key_of(symbol), obj.owner)
    derivation[0] = derive(obj, STATIC_IN_MAP if listed == 1 else INFERRED, key, rva, offset_by(0 - symbol.Value))
    return True


cdef u32 derive(Sections obj, DerivationKind kind, u64 key, u32 rva, Reference reference) except? 0 nogil:
    """Note how an address was found, and return the note's number."""
    cdef Derivation* new = <Derivation*>memset(extend(&obj.derivations, sizeof(Derivation)), 0, sizeof(Derivation))
    new.key, new.rva, new.kind, new.reference = key, rva, kind, reference
    return <u32>(obj.derivations.size // sizeof(Derivation) - 1)


cdef inline Reference offset_by(u32 bias) noexcept nogil:
    return Reference(0, bias, 0, 0)


cdef int set_address(Sections obj, size_t index, u32 derivation) except -1 nogil:
    cdef SectionPlace* place = &obj.places[index]
    place.rva, place.derivation, place.progress = derivation_at(obj, derivation).rva, derivation, FOUND
    obj.placed_code += obj.is_code(index)
    return append32(&obj.pending, <u32>index)


cdef int follow_pending(Sections obj) except -1 nogil:
    while obj.pending.size:
        obj.pending.size -= 4
        follow_relocations(obj, load32(obj.pending.data + obj.pending.size))
    return 0


cdef int follow_relocations(Sections obj, size_t index) except -1 nogil:
    """Place what this placed section refers to."""
    cdef Bytes data
    cdef Relocations relocations
    cdef const Relocation* relocation
    cdef Symbol symbol
    cdef Pages pages
    cdef Reference reference
    cdef SectionPlace* target
    cdef size_t at
    cdef u32 number
    forget_pages(&pages)
    obj.coff.section_data(index, &data)
    obj.coff.relocations(index, &relocations)
    for at in range(relocations.count if data.size else 0):
        relocation = &relocations.entries[at]
        number = relocation.SymbolTableIndex
        if number < obj.looked_up.size and obj.looked_up.data[number]:
            continue
        obj.coff.symbol(number, &symbol)
        target = &obj.places[symbol.SectionNumber - 1] if symbol.SectionNumber > 0 else NULL
        if symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL:
            if not (target.progress == ABSENT if target else symbol.SectionNumber == 0):
                obj.looked_up.data[number] = True
            elif read_reference(obj.image.machine, data, relocation, &pages, &reference):
                check_listed(obj, &symbol, target_of(obj.image, obj.places[index].rva, &reference))
            continue
        if not target or target.progress != OPEN or target.parent and not obj.is_live(symbol.SectionNumber - 1):
            continue
        # MinGW's unwind data names every function, and keeps none alive.
        target.referenced |= obj.is_code(index)
        if not read_reference(obj.image.machine, data, relocation, &pages, &reference):
            continue
        if reference.effect == SECTION_OFFSET and not (obj.shared is not None and obj.is_thread_local(&symbol)):
            continue
        if follow(obj, obj.places[index].derivation, reference, &symbol):
            continue
        # A COMDAT may be another object's copy, and a call may go through a thunk.
        if not (obj.is_comdat(symbol.SectionNumber - 1) or obj.is_code(symbol.SectionNumber - 1)):
            disagree(obj, &symbol, "is not in the image where the code refers to it")
    return 0


cdef int follow(Sections obj, u32 derivation, Reference reference, const Symbol* symbol) except -1 nogil:
    """Place the symbol's section where the reference leads, and return whether it fits there."""
    reference.bias -= symbol.Value
    cdef u32 rva = target_of(obj.image, derivation_at(obj, derivation).rva, &reference)
    if not obj.fits(symbol.SectionNumber - 1, rva, True):
        return False
    set_address(obj, symbol.SectionNumber - 1, derive(obj, REFERENCED, derivation, rva, reference))
    return True


cdef int follow_unwind_table(Sections obj, size_t index) except -1 nogil:
    """An entry starts with its function's address, and ends with that of its unwind data."""
    cdef Bytes data
    cdef Relocations relocations
    cdef Symbol symbol
    cdef const SectionPlace* function = NULL
    cdef u32 size = obj.image.exception_size, start, offset, entry = 0, derivation = 0, previous = 0
    cdef size_t at, run = 0  # Where the current `UnwindRun` ends in `obj.unwind_runs`, or 0 before the first.
    obj.coff.section_data(index, &data)
    obj.coff.relocations(index, &relocations)
    for at in range(relocations.count if size else 0):
        start = relocations.entries[at].VirtualAddress
        if <size_t>start + 4 > data.size or start % size not in (0, <u32>(size - 4)):
            continue
        obj.coff.symbol(relocations.entries[at].SymbolTableIndex, &symbol)
        if start % size:
            if entry and symbol.SectionNumber > 0:
                offset = entry + size - 4 - derivation_at(obj, derivation).rva
                follow_to_data(obj, derivation, Reference(offset, 0 - load32(data.data + start), 0, RVA32), &symbol)
            elif function and symbol.SectionNumber > 0 and obj.places[symbol.SectionNumber - 1].progress == OPEN:
                place_group(obj, symbol.SectionNumber - 1)
            continue
        entry, function = 0, NULL
        if symbol.SectionNumber > 0 and obj.places[symbol.SectionNumber - 1].progress == FOUND:
            function, offset = &obj.places[symbol.SectionNumber - 1], symbol.Value + load32(data.data + start)
            entry = obj.image.unwind_entry(function.rva + offset, obj.last_unwind_entry + size)
        if not entry:
            continue
        # COMDATs move one by one, so each starts a run of its own.
        if not (run and entry == obj.last_unwind_entry + size
                and (previous == function.derivation or not obj.is_comdat(symbol.SectionNumber - 1))):
            derivation = derive(obj, UNWIND_ENTRY, function.derivation, entry, Reference(offset, 0, 0, 0))
            (<UnwindRun*>extend(&obj.unwind_runs, sizeof(UnwindRun)))[0] = UnwindRun(<u32>index, derivation, 0)
            run = obj.unwind_runs.size
        elif previous != function.derivation:  # In another link these two may not be neighbours.
            (<Derivation*>obj.derivations.data)[derivation].kind = INFERRED
        (<UnwindRun*>(obj.unwind_runs.data + run) - 1).size += size
        obj.last_unwind_entry, previous = entry, function.derivation
    return follow_pending(obj)


cdef int follow_to_data(Sections obj, u32 derivation, Reference reference, const Symbol* symbol) except -1 nogil:
    cdef size_t index = symbol.SectionNumber - 1
    cdef const SectionPlace* place = &obj.places[index]
    cdef u32 rva
    if place.progress == OPEN:
        follow(obj, derivation, reference, symbol)
    elif place.progress == FOUND and obj.is_comdat(index) and not place.parent:
        reference.bias -= symbol.Value
        rva = target_of(obj.image, derivation_at(obj, derivation).rva, &reference)
        if rva != place.rva and obj.fits(index, rva, True):
            obj.places[index].copy = derive(obj, REFERENCED, derivation, rva, reference) + 1
    return 0


cdef int check_listed(Sections obj, const Symbol* symbol, u32 rva) except -1 nogil:
    """Note code that is referred to and that the map lacks. If nothing else explains it, the map is damaged."""
    cdef u32 section = obj.image.section_at(rva)
    obj.looked_up.data[symbol.number] = True
    if section and (symbol.SectionNumber or obj.image.sections[section - 1].executable) and not obj.entry_for(symbol):
        note_unlisted(obj, symbol, rva)
    return 0


cdef int note_unlisted(Sections obj, const Symbol* symbol, u32 rva) except -1 with gil:
    obj.unlisted.append((obj.coff.name_of(symbol), rva))
    return 0


cdef int disagree(Sections obj, const Symbol* symbol, const char* cause) except -1 with gil:
    raise Mismatch(f"'{decode(obj.coff.name_of(symbol))}' {decode(cause)}")
