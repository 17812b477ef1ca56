"""An index of a map's symbols and groups.

Names are indexed by a 64-bit hash and not kept. `_search` compares each section that it places with the image's bytes.
`look_up` and `table_from_saved` trust the hash.
"""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memset

from typemerge._base.native.buffers cimport (
    Bytes, extend, out_of_memory, prefetch, release, start_of, table_alloc, table_free, uninitialized,
)
from typemerge._placement._table cimport PublicSymbol, name_key
from typemerge._placement.from_map._lines cimport Group, Line, MapPart

cdef enum:
    AHEAD = 8  # How many lines ahead their slots are fetched from memory.


cdef struct Owner:
    u32 last_entry
    u64 fingerprint  # A sum over the hashes of its symbols' names.


cdef inline u64 absolute_key(u64 name_hash) noexcept nogil:
    """Symbols that are in no section have keys of their own, so that nothing is ever placed by one."""
    return ~name_hash


cdef inline u64 group_key(u64 name_hash) noexcept nogil:
    """Groups have keys of their own, since lld's map also lists some section names as symbols."""
    return name_hash + 0xC2B2AE3D27D4EB4FULL


@cython.final
cdef class MapIndex(PublicSymbols):
    """All of a map's symbols, by the hash of their names and by owner."""

    def __cinit__(self):
        make_room(self, 0)

    def __dealloc__(self):
        release(&self.storage)
        release(&self.owners)
        table_free(self.slots, 4 * self.capacity)

    def add(self, MapPart part, number_of):
        """`number_of` gives each "lib:object" of the map a small number."""
        cdef const Line* lines = <const Line*>part.lines.data
        cdef const Group* groups = <const Group*>part.groups.data
        cdef size_t count = part.lines.size // sizeof(Line), group_count = part.groups.size // sizeof(Group), at
        storage = uninitialized(4 * len(part.owners))
        cdef u32* numbers = <u32*>start_of(storage)
        cdef Owner* owner
        cdef Entry* entry
        cdef u32 number
        cdef u64 key
        for at, name in enumerate(part.owners):
            numbers[at] = number_of(name)
            while self.owners.size // sizeof(Owner) <= numbers[at]:
                memset(extend(&self.owners, sizeof(Owner)), 0, sizeof(Owner))
        with nogil:
            make_room(self, group_count + count)
            for at in range(group_count):
                if at + AHEAD < group_count:
                    self.prefetch_slot(group_key(groups[at + AHEAD].key))
                insert(self, group_key(groups[at].key), groups[at].rva).group_size = groups[at].size
            for at in range(count):
                if at + AHEAD < count and not part.statics:
                    self.prefetch_slot(lines[at + AHEAD].hash)
                number = numbers[lines[at].owner]
                owner = <Owner*>self.owners.data + number
                key = static_key(lines[at].hash, number) if part.statics else lines[at].hash
                entry = insert(self, key, lines[at].rva)
                entry.owner, entry.next_of_owner, entry.is_static = number, owner.last_entry, part.statics
                owner.last_entry = <u32>self.count
                owner.fingerprint += lines[at].hash + part.statics

    def add_absolute(self, bytes name, u16 section, u32 value):
        make_room(self, 1)
        insert(self, absolute_key(name_key(Bytes(name, len(name)))), value).absolute_section = section

    def unexplained(self, u32 owner):
        """The address of a public symbol that the map gives to `owner` and that no object has taken, or None."""
        cdef const Entry* entry = last_of(self, owner)
        left = set()
        while entry:
            if not (entry.taken or entry.is_static):
                left.add(entry.rva)
            entry = next_of_owner(self.entries, entry)
        entry = last_of(self, owner) if left else NULL
        while entry:  # A second name for a symbol that was taken is an alias.
            if entry.taken:
                left.discard(entry.rva)
            entry = next_of_owner(self.entries, entry)
        return min(left, default=None)

    def addresses(self, u32 owner):
        cdef const Entry* entry = last_of(self, owner)
        found = []
        while entry:
            found.append(entry.rva)
            entry = next_of_owner(self.entries, entry)
        return found

    cdef bint look_up(self, u64 key, PublicSymbol* out) noexcept nogil:
        cdef const Entry* entry = self.find(key)
        cdef bint is_absolute = entry == NULL
        if is_absolute:
            entry = self.find(absolute_key(key))
        if entry:
            out[0] = PublicSymbol(entry.rva, entry.absolute_section, is_absolute)
        return entry != NULL

    cdef u64 fingerprint(self, u32 owner) noexcept nogil:
        """Equal in two maps if they give the owner the same symbols, at whatever addresses."""
        return (<const Owner*>self.owners.data)[owner].fingerprint if last_of(self, owner) else 0

    cdef u32 group_at(self, u64 key, u32 size) noexcept nogil:
        """The address of the only group with this name, if it has this size; or 0."""
        cdef const Entry* entry = self.find(group_key(key))
        return entry.rva if entry and not entry.next_namesake and entry.group_size == size else 0

    cdef bint is_folded(self, const Entry* entry) noexcept nogil:
        """Whether the symbol before or after this one in the map has the same address. The map is sorted by address."""
        return (entry[-1].rva == entry.rva and not entry[-1].group_size
                or entry < self.entries + self.count and entry[1].rva == entry.rva)

    cdef Entry* find(self, u64 key) noexcept nogil:
        """The last entry with this key, or NULL."""
        cdef u32 number = slot_for(self, key)[0]
        return &self.entries[number] if number else NULL

    cdef void prefetch_slot(self, u64 key) noexcept nogil:
        """Start to fetch the key's slot from memory."""
        prefetch(&self.slots[key & (self.capacity - 1)])

    cdef void prefetch_entry(self, u64 key) noexcept nogil:
        """A while after `prefetch_slot`, start to fetch the entry that the slot leads to."""
        prefetch(&self.entries[self.slots[key & (self.capacity - 1)]])


cdef Entry* last_of(MapIndex map, u32 owner) noexcept nogil:
    if owner >= map.owners.size // sizeof(Owner):
        return NULL
    cdef u32 number = (<Owner*>map.owners.data)[owner].last_entry
    return &map.entries[number] if number else NULL


cdef u32* slot_for(MapIndex map, u64 key) noexcept nogil:
    cdef size_t at = <size_t>key & (map.capacity - 1)
    while map.slots[at] and map.entries[map.slots[at]].key != key:
        at = (at + 1) & (map.capacity - 1)
    return &map.slots[at]


cdef int make_room(MapIndex map, size_t more) except -1 nogil:
    cdef size_t capacity = max(map.capacity, <size_t>1024), number
    cdef u32* slots
    map.storage.size = 0
    map.entries = <Entry*>extend(&map.storage, (1 + map.count + more) * sizeof(Entry))
    memset(map.entries, 0, sizeof(Entry))
    while capacity < 2 * (map.count + more):
        capacity *= 4
    if capacity > map.capacity:
        slots = <u32*>table_alloc(4 * capacity)
        if slots == NULL:
            out_of_memory()
        table_free(map.slots, 4 * map.capacity)
        map.slots, map.capacity = slots, capacity
        for number in range(1, map.count + 1):
            slot_for(map, map.entries[number].key)[0] = <u32>number
    return 0


cdef inline Entry* insert(MapIndex map, u64 key, u32 rva) noexcept nogil:
    """There must be room for it."""
    cdef u32* slot = slot_for(map, key)
    map.count += 1
    map.entries[map.count] = Entry(key, rva, 0, slot[0], 0, 0, 0, False, False, 0)
    slot[0] = <u32>map.count
    return &map.entries[map.count]


cdef inline Entry* next_of_owner(Entry* entries, const Entry* entry) noexcept nogil:
    return &entries[entry.next_of_owner] if entry.next_of_owner else NULL


cdef int by_key_and_address(const void* first, const void* second) noexcept nogil:
    cdef const Listed* a = <const Listed*>first
    cdef const Listed* b = <const Listed*>second
    if a.key != b.key:
        return 1 if a.key > b.key else -1
    return (a.rva > b.rva) - (a.rva < b.rva) or (a.entry > b.entry) - (a.entry < b.entry)


@cython.final
cdef class OwnerStatics:
    """One owner's static symbols, sorted by name and address.

    Thousands of objects may share an owner, and each may have a static symbol of the same name.
    """

    def __cinit__(self, MapIndex map not None, u32 owner):
        cdef const Entry* entry = last_of(map, owner)
        self.map = map
        extend(&self.storage, 0)
        while entry:
            if entry.is_static:
                (<Listed*>extend(&self.storage, sizeof(Listed)))[0] = Listed(
                    entry.key, entry.rva, <u32>(entry - map.entries), 0
                )
            entry = next_of_owner(map.entries, entry)
        self.listed, self.count = <Listed*>self.storage.data, self.storage.size // sizeof(Listed)
        qsort(self.listed, self.count, sizeof(Listed), by_key_and_address)

    def __dealloc__(self):
        release(&self.storage)

    cdef size_t first_at(self, u64 key, u32 rva) noexcept nogil:
        """The position of the first that is not below this key and address."""
        cdef size_t low = 0, high = self.count, middle
        while low < high:
            middle = (low + high) // 2
            if self.listed[middle].key < key or self.listed[middle].key == key and self.listed[middle].rva < rva:
                low = middle + 1
            else:
                high = middle
        return low

    cdef bint take(self, u64 key, u32 rva) noexcept nogil:
        """Whether the symbol is listed there. Folded functions have an entry each, of which this takes one."""
        cdef size_t first = self.first_at(key, rva), at
        if first == self.count or self.listed[first].key != key or self.listed[first].rva != rva:
            return False
        at = first + self.listed[first].used
        if at < self.count and self.listed[at].key == key and self.listed[at].rva == rva:
            self.map.entries[self.listed[at].entry].taken = True
            self.listed[first].used += 1
        return True
