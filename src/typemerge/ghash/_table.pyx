"""The table from digests to merged indices. Its size follows the unique records, not the input.

Any number of threads may `look_up` while one thread at a time runs `number`. That needs no lock: a slot is written
once, its key before its entry, and a reader that misses a record just added leaves it for `number` to find. Growing
builds new slots, and readers keep the old ones alive until they are done.
"""

cimport cython
from libc.string cimport memcpy

from typemerge._base.native cimport (
    Bytes, append, borrow, extend, load64, load_acquire, out_of_memory, prefetch, store_release, table_alloc,
    table_free, u8, u32, u64, uninitialized,
)
from typemerge._base.record_set cimport RecordSet, keep_last, release_record_set
from typemerge.codeview._types cimport TypeRecords
from typemerge.codeview.indices cimport DROPPED, FIRST_INDEX, ITEM, MOST_FIELDS, TYPE, checked_size

cdef enum:
    LOOKAHEAD = 16  # How many records ahead a slot is fetched from memory.


cdef packed struct Slot:
    u64 key
    u32 entry  # 0 if the slot is free, so that no digest is special.


cdef struct Probing:
    Slot* slots
    size_t mask
    int shift
    u64 multiplier


cdef struct Keys:
    const u8* digests
    size_t width
    u64 salt


cdef inline u64 key_of(const Keys* keys, size_t number, u32 entry) noexcept nogil:
    cdef u64 key = 0
    if keys.width >= 8:
        key = load64(keys.digests + keys.width * number)
    else:
        memcpy(&key, keys.digests + keys.width * number, keys.width)
    # Whatever the digests claim, a type is never taken for an id.
    return key ^ keys.salt ^ ((entry & ITEM) * 0x9E3779B97F4A7C15ULL)


cdef inline size_t home(const Probing* table, u64 key) noexcept nogil:
    return <size_t>((key * table.multiplier) >> table.shift)


cdef inline u32* entry_in(Slot* slot) noexcept nogil:
    return <u32*>(<u8*>slot + sizeof(u64))


cdef inline u32 probe(const Probing* table, u64 key, Slot** found) noexcept nogil:
    """Return the entry for `key`, or 0 and the free slot where it belongs."""
    cdef size_t at = home(table, key)
    cdef u32 entry = load_acquire(entry_in(&table.slots[at]))
    while entry and table.slots[at].key != key:
        at = (at + 1) & table.mask
        entry = load_acquire(entry_in(&table.slots[at]))
    found[0] = &table.slots[at]
    return entry


cdef Keys keys_for(TypeRecords records, object digests, size_t width, u64 salt) except *:
    cdef Bytes given = borrow(digests)
    if given.size != width * records.count:
        raise ValueError("one digest is needed for each record")
    return Keys(given.data, width, salt)


@cython.final
cdef class Slots:
    cdef Probing table

    def __cinit__(self, int bits, u64 multiplier):
        self.table = Probing(<Slot*>table_alloc(sizeof(Slot) << bits), (<size_t>1 << bits) - 1, 64 - bits, multiplier)
        if self.table.slots == NULL:
            out_of_memory()

    def __dealloc__(self):
        table_free(self.table.slots, sizeof(Slot) * (self.table.mask + 1))


@cython.final
cdef class DigestTable:
    cdef Slots slots
    cdef size_t used
    cdef u32 next_index[2]
    cdef RecordSet kept[2]
    cdef readonly bint exact
    cdef readonly bint by_content
    cdef readonly u64 collisions

    def __cinit__(self, u64 seed, bint exact):
        """`seed` only decides where keys are stored. A random one keeps crafted digests from piling up."""
        self.slots = Slots(10, seed | 1)
        self.next_index[<int>TYPE] = self.next_index[<int>ITEM] = FIRST_INDEX
        self.exact = self.by_content = exact

    def __dealloc__(self):
        release_record_set(&self.kept[<int>TYPE])
        release_record_set(&self.kept[<int>ITEM])

    def compare_contents(self, types, items):
        """From now on, settle each miss by the record's bytes. The arguments are the merged records so far."""
        cdef Bytes streams[2]
        cdef size_t at, size
        cdef int stream
        streams[0], streams[1] = borrow(types), borrow(items)
        with nogil:
            for stream in range(2):
                at = 0
                while at < streams[stream].size:
                    size = checked_size(streams[stream], at)
                    append(&self.kept[stream].arena, streams[stream].data + at, size)
                    keep_last(&self.kept[stream], size)
                    at += size
                self.next_index[stream] = FIRST_INDEX + self.kept[stream].count
        self.by_content = True

    def look_up(self, TypeRecords records, digests, size_t width, u64 salt):
        """Fill in the map for the records that are known, and return the numbers of the others."""
        cdef Keys keys = keys_for(records, digests, width, salt)
        cdef Slots slots = self.slots
        cdef Probing table = slots.table
        cdef size_t number, missed = 0, count = records.count
        cdef u32* entries = records.space.own
        cdef Slot* slot
        cdef u32 entry
        misses = uninitialized(4 * count)
        cdef u32* out = <u32*>borrow(misses).data
        with nogil:
            for number in range(count):
                if number + LOOKAHEAD < count:
                    slot = &table.slots[home(&table, key_of(&keys, number + LOOKAHEAD, entries[number + LOOKAHEAD]))]
                    prefetch(slot)
                    prefetch(slot + 2)
                if entries[number] == DROPPED:
                    continue
                entry = 0 if self.exact else probe(&table, key_of(&keys, number, entries[number]), &slot)
                if entry:
                    entries[number] = entry
                else:
                    out[missed] = <u32>number
                    missed += 1
        del misses[4 * missed:]
        return misses

    def number(self, TypeRecords records, digests, size_t width, u64 salt, misses):
        """Complete the map. Return, for types and for ids, the numbers of the new records and their total size."""
        cdef Keys keys = keys_for(records, digests, width, salt)
        cdef Bytes missed = borrow(misses)
        cdef u32* new[2]
        cdef size_t counts[2]
        cdef size_t sizes[2]
        self.make_room(missed.size // 4)
        types, items = uninitialized(missed.size), uninitialized(missed.size)
        new[0], new[1] = <u32*>borrow(types).data, <u32*>borrow(items).data
        counts[0] = counts[1] = sizes[0] = sizes[1] = 0
        with nogil:
            self.insert(records, &keys, <const u32*>missed.data, missed.size // 4, new, counts, sizes)
        del types[4 * counts[0]:], items[4 * counts[1]:]
        return (types, sizes[0]), (items, sizes[1])

    cdef int insert(
        self, TypeRecords records, const Keys* keys, const u32* misses, size_t count, u32** new, size_t* counts,
        size_t* sizes,
    ) except -1 nogil:
        cdef u32 fields[MOST_FIELDS]
        cdef Probing table = self.slots.table
        cdef u32* entries = records.space.own
        cdef size_t at, number, size
        cdef u32 stream, known, index
        cdef u64 key
        cdef Slot* slot
        for at in range(count):
            if at + LOOKAHEAD < count:
                number = misses[at + LOOKAHEAD]
                slot = &table.slots[home(&table, key_of(keys, number, entries[number]))]
                prefetch(slot)
                prefetch(slot + 2)
            number = misses[at]
            stream = entries[number] & ITEM
            key = key_of(keys, number, stream)
            known = probe(&table, key, &slot)
            if known and not self.exact:
                entries[number] = known
                continue
            size = records.offsets[number + 1] - records.offsets[number]
            index = self.next_index[stream]
            if self.by_content:
                records.remap(number, extend(&self.kept[stream].arena, size), fields)
                index = FIRST_INDEX - 1 + keep_last(&self.kept[stream], size)
            if index == self.next_index[stream]:
                self.next_index[stream] += 1
                new[stream][counts[stream]] = <u32>number
                counts[stream] += 1
                sizes[stream] += size
            entries[number] = index << 1 | stream
            if not known:
                slot.key = key
                store_release(entry_in(slot), entries[number])
                self.used += 1
            elif known != entries[number]:
                self.collisions += 1
        return 0

    cdef int make_room(self, size_t more) except -1:
        cdef Probing old = self.slots.table
        cdef int bits = 64 - old.shift
        cdef size_t at
        cdef Slot* slot
        while <u64>(self.used + more) * 10 > <u64>7 << bits:
            bits += 1
        if bits == 64 - old.shift:
            return 0
        cdef Slots grown = Slots(bits, old.multiplier)
        with nogil:
            # Homes come from the top bits, so this writes the new slots nearly in order.
            for at in range(old.mask + 1):
                if old.slots[at].entry:
                    probe(&grown.table, old.slots[at].key, &slot)
                    slot[0] = old.slots[at]
        self.slots = grown
        return 0
