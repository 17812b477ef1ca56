# A map from 64-bit keys to entries: a log of the keys in the order of their arrival, and a hash index into the log.
#
# Any number of threads may `find` while one thread at a time runs `add`. That needs no lock: all that a tag leads to is
# written once, before the tag is, and the log never moves.

from typemerge._base.native.buffers cimport (
    load32, load64, load_acquire, lowest_bit, out_of_memory, prefetch, store32, store64, store_release, table_alloc,
    table_free, u8, u32, u64,
)

cdef enum:
    LOGGED_SIZE = 12  # A key and its entry.
    CHUNK_BITS = 19
    MOST_CHUNKS = 0x1FFF  # So that an ordinal fits a u32.
    GROUP = 8  # Slots whose tags are read as one word.
    MOST_LOAD = 6  # Keys in a group, on average.
    LOOKAHEAD = 16  # How many keys ahead a group is fetched from memory.


cdef struct Log:
    u64 count
    u8* chunks[MOST_CHUNKS]


# The tags stand apart from the ordinals. They are all that the search for a new key reads, and may stay in the cache.
cdef struct Index:
    u64* tags  # A byte of the key for each slot in use, and 0 for the others. A full group overflows into the next.
    u32* ordinals
    int bits  # Of a group's number.
    u64 multiplier


cdef inline u8* logged(const Log* log, size_t ordinal) noexcept nogil:
    return log.chunks[ordinal >> CHUNK_BITS] + LOGGED_SIZE * (ordinal & ((1 << CHUNK_BITS) - 1))


cdef inline u64 key_at(const Log* log, size_t ordinal) noexcept nogil:
    return load64(logged(log, ordinal))


cdef inline u32 entry_of(const Log* log, size_t ordinal) noexcept nogil:
    return load32(logged(log, ordinal) + 8)


cdef inline size_t run_from(const Log* log, size_t ordinal) noexcept nogil:
    """How many keys lie side by side in memory, from this one on."""
    return min(<size_t>load_acquire(&log.count), ((ordinal >> CHUNK_BITS) + 1) << CHUNK_BITS) - ordinal


cdef inline void release_log(Log* log) noexcept nogil:
    cdef size_t chunk
    for chunk in range((log.count + (1 << CHUNK_BITS) - 1) >> CHUNK_BITS):
        table_free(log.chunks[chunk], LOGGED_SIZE << CHUNK_BITS)


cdef inline size_t index_size(int bits) noexcept nogil:
    return <size_t>GROUP * (sizeof(u8) + sizeof(u32)) << bits


cdef inline size_t home(const Index* index, u64 key) noexcept nogil:
    return (key * index.multiplier) >> (64 - index.bits)


cdef inline size_t next_group(const Index* index, size_t group) noexcept nogil:
    return (group + 1) & ((<size_t>1 << index.bits) - 1)


cdef inline u64 tag_of(u64 key) noexcept nogil:
    """Never 1 either, which `zero_bytes` could take for an empty slot's."""
    return max(key & 0xFF, <u64>2)


cdef inline u64 zero_bytes(u64 word) noexcept nogil:
    """The top bit of each byte that is 0, and perhaps of a 1 that follows it."""
    return (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL


cdef inline bint is_full(u64 tags) noexcept nogil:
    return tags >> 8 * (GROUP - 1) != 0


cdef inline Py_ssize_t find(const Log* log, const Index* index, u64 key) noexcept nogil:
    """The ordinal of `key`, or -1."""
    cdef size_t group = home(index, key), ordinal
    cdef u64 tags, candidates
    while True:
        tags = load_acquire(index.tags + group)
        candidates = zero_bytes(tags ^ (tag_of(key) * 0x0101010101010101ULL))
        while candidates:
            ordinal = index.ordinals[GROUP * group + lowest_bit(candidates) // 8]
            if key_at(log, ordinal) == key:
                return ordinal
            candidates &= candidates - 1
        if not is_full(tags):
            return -1
        group = next_group(index, group)


cdef inline void prepare(const Index* index, u64 key) noexcept nogil:
    prefetch(index.tags + home(index, key))
    prefetch(index.ordinals + GROUP * home(index, key))


cdef inline void place(const Index* index, u64 key, size_t ordinal) noexcept nogil:
    cdef size_t group = home(index, key), slot
    while is_full(index.tags[group]):
        group = next_group(index, group)
    slot = lowest_bit(zero_bytes(index.tags[group])) // 8
    index.ordinals[GROUP * group + slot] = <u32>ordinal
    store_release(index.tags + group, index.tags[group] | tag_of(key) << 8 * slot)


cdef inline int add(Log* log, const Index* index, u64 key, u32 entry) except -1 nogil:
    """The key must be new, and the index must have room."""
    cdef size_t ordinal = log.count, chunk = ordinal >> CHUNK_BITS
    if ordinal == chunk << CHUNK_BITS:
        if chunk == MOST_CHUNKS:
            out_of_memory()
        log.chunks[chunk] = <u8*>table_alloc(LOGGED_SIZE << CHUNK_BITS)
        if log.chunks[chunk] == NULL:
            out_of_memory()
    store64(logged(log, ordinal), key)
    store32(logged(log, ordinal) + 8, entry)
    store_release(&log.count, ordinal + 1)
    place(index, key, ordinal)
    return 0


cdef inline void place_all(const Log* log, const Index* index) noexcept nogil:
    cdef size_t ordinal
    for ordinal in range(log.count):
        if ordinal + LOOKAHEAD < log.count:
            prepare(index, key_at(log, ordinal + LOOKAHEAD))
        place(index, key_at(log, ordinal), ordinal)
