"""The table from digests to merged indices. Its size follows the unique records, not the input.

Any number of threads may `look_up` while one thread at a time runs `number`. That needs no lock: a slot is written
once, before its tag is, and a reader that misses a record just added leaves it for `number` to find. Growing
builds new buckets, and readers keep the old ones alive until they are done.
"""

cimport cython
from libc.string cimport memcpy

from typemerge._base.native cimport (
    Bytes, append, borrow, extend, load64, load_acquire, lowest_bit, out_of_memory, prefetch, store_release,
    table_alloc, table_free, u8, u32, u64, uninitialized,
)
from typemerge._base.record_set cimport RecordSet, keep_last, release_record_set
from typemerge.codeview._kinds cimport FIRST_INDEX
from typemerge.codeview._types cimport TypeRecords
from typemerge.codeview.indices cimport DROPPED, ITEM, MOST_FIELDS, TYPE, checked_size

cdef enum:
    LOOKAHEAD = 64  # How many records ahead a bucket is fetched from memory.
    SLOTS = 5
    # A slot's tag is 5 bits of its key and a bit that says that it is in use, so that no digest is special.
    TAG_BITS = 6
    TAG_USED = 0x20
    EVERY_TAG = 0x01041041  # A 1 in each of the five.
    FULL = TAG_USED << TAG_BITS * (SLOTS - 1)
    MOST_LOAD = 4  # Records per bucket, on average.


# One cache line, so that a look-up is nearly always one miss. A full bucket overflows into the next.
cdef struct Bucket:
    u64 keys[SLOTS]
    u32 entries[SLOTS]
    u32 tags


cdef struct Probing:
    Bucket* buckets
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
    return key ^ keys.salt ^ (0 - <u64>(entry & ITEM)) & 0x9E3779B97F4A7C15ULL


cdef inline Bucket* home(const Probing* table, u64 key) noexcept nogil:
    return table.buckets + <size_t>((key * table.multiplier) >> table.shift)


cdef inline Bucket* after(const Probing* table, const Bucket* bucket) noexcept nogil:
    return table.buckets + ((bucket - table.buckets + 1) & table.mask)


cdef inline u32 tag_of(u64 key) noexcept nogil:
    return <u32>key & (TAG_USED - 1) | TAG_USED


cdef inline u32 find(const Probing* table, const Bucket* bucket, u64 key) noexcept nogil:
    """The entry for `key`, or 0. One subtraction compares all the tags, which spares a branch for each slot."""
    cdef u32 tags, differing, candidates
    cdef size_t slot
    while True:
        tags = load_acquire(&bucket.tags)
        differing = tags ^ (tag_of(key) * EVERY_TAG)
        candidates = (differing - EVERY_TAG) & ~differing & (TAG_USED * EVERY_TAG)
        while candidates:
            slot = <u32>lowest_bit(candidates) // TAG_BITS
            if bucket.keys[slot] == key:
                return bucket.entries[slot]
            candidates &= candidates - 1
        if not tags & FULL:
            return 0
        bucket = after(table, bucket)


cdef inline void add(const Probing* table, u64 key, u32 entry) noexcept nogil:
    cdef Bucket* bucket = home(table, key)
    while bucket.tags & FULL:
        bucket = after(table, bucket)
    cdef u32 slot = <u32>lowest_bit(~bucket.tags & (TAG_USED * EVERY_TAG)) // TAG_BITS
    bucket.keys[slot], bucket.entries[slot] = key, entry
    store_release(&bucket.tags, bucket.tags | tag_of(key) << TAG_BITS * slot)


cdef size_t find_all(Probing table, Keys keys, u32* entries, size_t count, u32* misses) noexcept nogil:
    """Works in batches: first it asks for every bucket, and then it reads them."""
    cdef u64 batch[LOOKAHEAD]
    cdef const Bucket* homes[LOOKAHEAD]
    cdef size_t start = 0, size, at, missed = 0
    cdef u32 entry
    while start < count:
        size = min(count - start, <size_t>LOOKAHEAD)
        for at in range(size):
            batch[at] = key_of(&keys, start + at, entries[start + at])
            homes[at] = home(&table, batch[at])
            prefetch(homes[at])
        for at in range(size):
            if entries[start + at] != DROPPED:
                entry = find(&table, homes[at], batch[at])
                if entry:
                    entries[start + at] = entry
                else:
                    misses[missed] = <u32>(start + at)
                    missed += 1
        start += size
    return missed


cdef Keys keys_for(TypeRecords records, object digests, size_t width, u64 salt) except *:
    cdef Bytes given = borrow(digests)
    if given.size != width * records.count:
        raise ValueError("one digest is needed for each record")
    return Keys(given.data, width, salt)


@cython.final
cdef class Buckets:
    cdef Probing table

    def __cinit__(self, int bits, u64 multiplier):
        self.table = Probing(NULL, (<size_t>1 << bits) - 1, 64 - bits, multiplier)
        self.table.buckets = <Bucket*>table_alloc(sizeof(Bucket) << bits)
        if self.table.buckets == NULL:
            out_of_memory()

    def __dealloc__(self):
        table_free(self.table.buckets, sizeof(Bucket) * (self.table.mask + 1))


@cython.final
cdef class DigestTable:
    cdef Buckets buckets
    cdef size_t used
    cdef u32 next_index[2]
    cdef RecordSet kept[2]
    cdef readonly bint exact
    cdef readonly bint by_content
    cdef readonly u64 collisions

    def __cinit__(self, u64 seed, bint exact):
        """`seed` only decides where keys are stored. A random one keeps crafted digests from piling up."""
        self.buckets = Buckets(8, seed | 1)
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
        # An exact merge believes no digest, so it looks in an empty table.
        cdef Buckets buckets = Buckets(1, 1) if self.exact else self.buckets
        cdef size_t missed
        misses = uninitialized(4 * records.count)
        cdef u32* out = <u32*>borrow(misses).data
        with nogil:
            missed = find_all(buckets.table, keys, records.space.own, records.count, out)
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
        cdef Probing table = self.buckets.table
        cdef u32* entries = records.space.own
        cdef size_t at, number, size
        cdef u32 stream, known, index
        cdef u64 key
        for at in range(count):
            if at + LOOKAHEAD < count:
                number = misses[at + LOOKAHEAD]
                prefetch(home(&table, key_of(keys, number, entries[number])))
            number = misses[at]
            stream = entries[number] & ITEM
            key = key_of(keys, number, stream)
            known = find(&table, home(&table, key), key)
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
                add(&table, key, entries[number])
                self.used += 1
            elif known != entries[number]:
                self.collisions += 1
        return 0

    cdef int make_room(self, size_t more) except -1:
        cdef Probing old = self.buckets.table
        cdef int bits = 64 - old.shift
        cdef size_t at, slot
        while self.used + more > <u64>MOST_LOAD << bits:
            bits += 1
        if bits == 64 - old.shift:
            return 0
        cdef Buckets grown = Buckets(bits, old.multiplier)
        with nogil:
            # Homes come from the top bits, so this writes the new buckets nearly in order.
            for at in range(old.mask + 1):
                for slot in range(<size_t>SLOTS):
                    if old.buckets[at].entries[slot]:
                        add(&grown.table, old.buckets[at].keys[slot], old.buckets[at].entries[slot])
        self.buckets = grown
        return 0
