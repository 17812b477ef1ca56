"""The evidence by which `namesakes.py` shares a map's symbols out. Each function weighs one object."""

from bisect import bisect

from libc.string cimport memcmp

from typemerge._base.native.buffers cimport Bytes, Vector, append, load32, u8, u32, u64
from typemerge._base.native.xxh64 cimport xxh64, xxh64_merge
from typemerge._placement.from_map._index cimport Entry, Listed
from typemerge._placement.from_map._sections cimport FOUND, OPEN, Sections
from typemerge._placement.references cimport Pages, Reference, forget_pages, read_reference, target_of
from typemerge.coff.relocations cimport SECTION_OFFSET
from typemerge.coff._object cimport IMAGE_SYM_CLASS_EXTERNAL, Relocations, Symbol

cdef u32 NO_CODE = 0xFFFFFFFFU

cdef enum:
    MOST_HASHED = 512  # Bytes of a target.


cdef enum Known:
    ADDRESS  # The reference must lead to `value`,
    OWN_OFFSET  # or that far into the section itself,
    CONTENT  # or to where section `value` fits.


cdef struct Expectation:
    Reference reference
    Known known
    u32 value


def survey(Sections obj, int claims):
    """Weigh the object's public symbols, taking none, and return the fields of a `_Survey`.

    `claims` is added to the count of rivals for each symbol that the object could define.
    """
    cdef Symbol symbol
    cdef Entry* entry
    cdef size_t at, index
    cdef u32 plain = NO_CODE, own = NO_CODE
    cdef bint alone = False, possible = False, ruled_out = False
    for at in range(0, obj.publics.size, 4):
        obj.coff.symbol(load32(obj.publics.data + at), &symbol)
        entry, index = obj.entry_for(&symbol), symbol.SectionNumber - 1
        if could_define(obj, &symbol, entry):
            entry.claims += claims
            possible, alone = True, alone or entry.claims == 1
            if entry.claims == 1 and is_plain_code(obj, index):
                if not obj.is_comdat(index):
                    plain = min(plain, entry.rva)
                if not (obj.is_comdat(index) and obj.map.is_folded(entry)):
                    own = min(own, entry.rva)
        elif not obj.is_comdat(index) and obj.coff.headers[index].SizeOfRawData:
            ruled_out = ruled_out or entry != NULL or not obj.is_wrapped(&symbol)
    addresses = [None if address == NO_CODE else address for address in (plain, own)]
    return *addresses, alone, possible, ruled_out, obj.publics.size > 0


def give_up_shared_code(Sections obj):
    """Keep every object from taking a function that this one and a rival both hold. Returns whether there is any."""
    cdef Symbol symbol
    cdef Entry* entry
    cdef size_t at
    cdef bint found = False
    for at in range(0, obj.publics.size, 4):
        obj.coff.symbol(load32(obj.publics.data + at), &symbol)
        entry = obj.entry_for(&symbol)
        if obj.is_comdat(symbol.SectionNumber - 1) and obj.is_code(symbol.SectionNumber - 1):
            if could_define(obj, &symbol, entry) and entry.claims > 1:
                entry.taken = found = True
    return found


cdef inline int could_define(Sections obj, const Symbol* symbol, const Entry* entry) except -1:
    if entry == NULL or entry.owner != obj.owner or entry.taken:
        return False
    return obj.fits(symbol.SectionNumber - 1, entry.rva - symbol.Value, False)


def open_statics(Sections obj, dict candidates, dict by_targets):
    """Describe each section that is still open and that a static symbol of the map could place.

    Sections that look alike, with all that is known of where their relocations lead, have one signature. For a new
    signature, `candidates` gets the (entry, start of the section) of each symbol in the map that fits it.
    `by_targets` is for `fitting`, and starts empty as `candidates` does.
    Returns (signature, section, is live, is associated, bounds) for each. The bounds of code are the addresses of the
    nearest placed code before and after it in the object.
    """
    cdef Vector* expectations = &obj.expectations
    cdef Symbol symbol
    cdef size_t at, index, first
    cdef u64 key
    rarest = {}  # For each section, its symbol that the map lists least often.
    for at in range(0, obj.statics.size, 4):
        obj.coff.symbol(load32(obj.statics.data + at), &symbol)
        if obj.names_open_section(&symbol):
            key, index = obj.key_of(&symbol), symbol.SectionNumber - 1
            first = obj.shared.first_at(key, 0)
            listed = obj.shared.first_at(key, 0xFFFFFFFFU) - first
            if listed and listed < rarest.get(index, (listed + 1,))[0]:
                rarest[index] = listed, symbol.Value, first
    placed = [at for at in range(obj.coff.section_count) if obj.places[at].shows_order and is_plain_code(obj, at)]
    addresses = [0, *[obj.places[at].rva for at in placed], NO_CODE]
    found = []
    for index, (_, value, first) in rarest.items():
        signature = xxh64_merge(list_expectations(obj, index, expectations), obj.shared.listed[first].key + <u32>value)
        if signature not in candidates:
            candidates[signature] = fitting(obj, index, value, first, expectations, by_targets)
        if candidates[signature]:
            at = bisect(placed, index)
            bounds = (addresses[at], addresses[at + 1]) if is_plain_code(obj, index) else None
            found.append((signature, index, obj.is_live(index), obj.places[index].parent != 0, bounds))
    return found


cdef bint is_plain_code(Sections obj, size_t index) except -1:
    """Whether it is in the main group of code. MinGW names a COMDAT .text$NAME, and lld drops that suffix."""
    cdef Bytes name
    if not obj.is_code(index):
        return False
    obj.coff.section_name(index, &name)
    if name.size < 5 or memcmp(name.data, b".text", 5):
        return False
    return name.size == 5 or name.data[5] == c"$" and (name.size > 8 or name.data[6:name.size] == b"mn")


cdef u64 list_expectations(Sections obj, size_t index, Vector* expectations) except? 0:
    """List what is known of the targets of the section's relocations, and return a hash of that and of its bytes."""
    cdef Bytes data, other
    cdef Relocations relocations
    cdef Symbol symbol
    cdef Pages pages
    cdef Expectation expected
    cdef const Entry* entry
    cdef size_t at, target
    obj.coff.section_data(index, &data)
    obj.coff.relocations(index, &relocations)
    cdef u64 hash = xxh64(data.data, data.size) + obj.coff.headers[index].SizeOfRawData
    expectations.size = 0
    forget_pages(&pages)
    for at in range(relocations.count):
        hash = xxh64_merge(hash, <u64>relocations.entries[at].VirtualAddress << 16 | relocations.entries[at].Type)
        if not read_reference(obj.image.machine, data, &relocations.entries[at], &pages, &expected.reference):
            continue
        obj.coff.symbol(relocations.entries[at].SymbolTableIndex, &symbol)
        target, expected.known = symbol.SectionNumber - 1, ADDRESS
        if expected.reference.effect == SECTION_OFFSET and not obj.is_thread_local(&symbol):
            continue
        if symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL:
            entry = obj.entry_for(&symbol)
            if entry == NULL or obj.is_wrapped(&symbol):
                continue
            expected.value = entry.rva
        elif symbol.SectionNumber <= 0:
            continue
        elif obj.places[target].progress == FOUND:
            expected.value = obj.places[target].rva + symbol.Value
        elif target == index:
            expected.known, expected.value = OWN_OFFSET, symbol.Value
        elif obj.places[target].progress == OPEN:
            expected.known, expected.value = CONTENT, <u32>target
            expected.reference.bias -= symbol.Value
            obj.coff.section_data(target, &other)
            hash = xxh64_merge(hash, xxh64(other.data, other.size) + obj.coff.headers[target].SizeOfRawData)
        else:
            continue
        hash = xxh64_merge(hash, expected.reference.bias if expected.known == CONTENT else expected.value)
        append(expectations, &expected, sizeof(Expectation))
    return hash


cdef list fitting(Sections obj, size_t index, u32 value, size_t first, const Vector* expectations, dict by_targets):
    """A thousand test files may each have an initializer of one name, which differ only in the string that they pass.
    So the symbols of a name are sorted once by what their references lead to, and only those that agree are tried."""
    cdef const Listed* listed = obj.shared.listed
    cdef const Expectation* expected = <const Expectation*>expectations.data
    cdef size_t count = expectations.size // sizeof(Expectation), at
    cdef u64 shape = listed[first].key + value
    for at in range(count):
        shape = xxh64_merge(shape, <u64>expected[at].reference.at << 32 | expected[at].reference.bias)
        shape = xxh64_merge(shape, expected[at].reference.page_distance << 16 | expected[at].reference.effect << 8)
        shape = xxh64_merge(shape, plain_content(obj, &expected[at]).size << 2 | expected[at].known)
    if shape not in by_targets:
        by_targets[shape], at = {}, first
        while at < obj.shared.count and listed[at].key == listed[first].key:
            by_targets[shape].setdefault(hash_targets(obj, listed[at].rva - value, expectations), []).append(at)
            at += 1
    cdef u32 tried = 0
    cdef bint fits = False
    found = []
    for at in by_targets[shape].get(hash_targets(obj, 0, expectations), ()):
        if not obj.map.entries[listed[at].entry].taken:
            if listed[at].rva != tried:
                tried, fits = listed[at].rva, could_be_at(obj, index, listed[at].rva - value, expectations)
            if fits:
                found.append((listed[at].entry, listed[at].rva - value))
    return found


cdef Bytes plain_content(Sections obj, const Expectation* expected) except *:
    """The bytes of the expected target, if no relocation changes them."""
    cdef Bytes data = Bytes(NULL, 0)
    if expected.known == CONTENT and not obj.coff.headers[expected.value].NumberOfRelocations:
        obj.coff.section_data(expected.value, &data)
    return data


cdef u64 hash_targets(Sections obj, u32 start, const Vector* expectations) except? 0:
    """Of what the references lead to if the section is at `start`. With 0, of what they should lead to."""
    cdef const Expectation* expected = <const Expectation*>expectations.data
    cdef u8 loaded[MOST_HASHED]
    cdef u64 hash = 0
    cdef Bytes data
    cdef u32 target
    cdef size_t at, size
    for at in range(expectations.size // sizeof(Expectation)):
        target = target_of(obj.image, start, &expected[at].reference) if start else expected[at].value
        data = plain_content(obj, &expected[at])
        size = min(data.size, <size_t>MOST_HASHED)
        if expected[at].known == ADDRESS:
            hash = xxh64_merge(hash, target)
        elif size and (not start or obj.image.read(target, size, loaded)):
            hash = xxh64_merge(hash, xxh64(<const u8*>loaded if start else data.data, size))
    return hash


cdef bint could_be_at(Sections obj, size_t index, u32 start, const Vector* expectations) except -1:
    """The cheapest tests come first, as nearly all candidates fail one."""
    cdef const Expectation* expected = <const Expectation*>expectations.data
    cdef u32 target
    cdef size_t at
    if not starts_alike(obj, index, start):
        return False
    for at in range(expectations.size // sizeof(Expectation)):
        target = target_of(obj.image, start, &expected[at].reference)
        if expected[at].known == CONTENT:
            if not (starts_alike(obj, expected[at].value, target) and obj.fits(expected[at].value, target, True)):
                return False
        elif target != expected[at].value + (start if expected[at].known == OWN_OFFSET else 0):
            return False
    return obj.fits(index, start, True)


cdef inline bint starts_alike(Sections obj, size_t index, u32 start) except -1:
    """False if the bytes before the section's first relocation differ."""
    cdef Bytes data
    cdef Relocations relocations
    obj.coff.section_data(index, &data)
    obj.coff.relocations(index, &relocations)
    cdef size_t size = data.size, at
    for at in range(min(relocations.count, <size_t>64)):
        size = min(size, <size_t>relocations.entries[at].VirtualAddress)
    cdef const u8* stored = obj.image.stored(start, size) if relocations.count <= 64 else NULL
    return stored == NULL or memcmp(stored, data.data, size) == 0
