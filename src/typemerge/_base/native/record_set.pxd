# A set of CodeView records (u16 length, then that many bytes) that compares their bytes and trusts no hash.
#
# The records lie end to end in `arena`, in the order in which they were kept. To add one, build it at the end of the
# arena and call `keep_last`, which takes it off again if an equal one is there.

from libc.string cimport memcmp

from typemerge._base.native.buffers cimport (
    Vector, extend, folded_product, load16, load64, out_of_memory, prefetch, release, table_alloc, table_free, u8, u32,
    u64,
)
from typemerge._base.native.xxh64 cimport XXH_PRIME1, XXH_PRIME2, xxh64


cdef struct RecordSlot:
    u32 hash
    u32 number  # Counted from 1; 0 marks a free slot.


cdef struct RecordSet:
    Vector arena
    Vector starts  # A size_t per record.
    RecordSlot* slots
    size_t capacity
    u32 count


cdef inline int grow_record_set(RecordSet* records) except -1 nogil:
    cdef size_t capacity = max(2 * records.capacity, <size_t>1024)
    cdef RecordSlot* slots = <RecordSlot*>table_alloc(capacity * sizeof(RecordSlot))
    cdef size_t old, at
    if slots == NULL:
        out_of_memory()
    for old in range(records.capacity):
        if records.slots[old].number:
            at = records.slots[old].hash & (capacity - 1)
            while slots[at].number:
                at = (at + 1) & (capacity - 1)
            slots[at] = records.slots[old]
    table_free(records.slots, records.capacity * sizeof(RecordSlot))
    records.slots = slots
    records.capacity = capacity
    return 0


cdef inline u32 record_hash(const u8* record, size_t size) noexcept nogil:
    """Records are short, and equal hashes are checked, so a quick mix of 16 bytes at a time serves."""
    cdef u64 hash = XXH_PRIME1
    cdef size_t at = 0
    if size < 16:
        return <u32>xxh64(record, size)
    while at < size:
        at = min(at, size - 16)
        hash, at = folded_product(hash ^ load64(record + at), XXH_PRIME2 ^ load64(record + at + 8)) + hash, at + 16
    return <u32>(hash >> 32 ^ hash)


cdef inline void prefetch_record(const RecordSet* records, u32 hash) noexcept nogil:
    """Start to fetch its slot from memory."""
    if records.capacity:
        prefetch(&records.slots[hash & (records.capacity - 1)])


cdef inline u32 keep_last(RecordSet* records, size_t size) except 0 nogil:
    """Return the number, from 1, of the kept record that equals the arena's last `size` bytes."""
    return keep_hashed(records, size, record_hash(records.arena.data + records.arena.size - size, size))


cdef inline u32 keep_hashed(RecordSet* records, size_t size, u32 hash) except 0 nogil:
    cdef size_t start = records.arena.size - size
    cdef const u8* record = records.arena.data + start
    cdef const u8* kept
    cdef size_t at
    if <u64>records.count * 10 >= <u64>records.capacity * 7:
        grow_record_set(records)
    at = hash & (records.capacity - 1)
    while records.slots[at].number:
        if records.slots[at].hash == hash:
            kept = records.arena.data + (<size_t*>records.starts.data)[records.slots[at].number - 1]
            if load16(kept) == load16(record) and memcmp(kept, record, size) == 0:
                records.arena.size = start
                return records.slots[at].number
        at = (at + 1) & (records.capacity - 1)
    (<size_t*>extend(&records.starts, sizeof(size_t)))[0] = start
    records.count += 1
    records.slots[at] = RecordSlot(hash, records.count)
    return records.count


cdef inline int keep_numbered(RecordSet* records, size_t size) except -1 nogil:
    """As `keep_last`, but a record that is there already takes the next number all the same."""
    cdef u32 count = records.count
    keep_last(records, size)
    if records.count == count:
        (<size_t*>extend(&records.starts, sizeof(size_t)))[0] = 0  # No slot leads to it.
        records.count += 1
    return 0


cdef inline void release_record_set(RecordSet* records) noexcept nogil:
    release(&records.arena)
    release(&records.starts)
    table_free(records.slots, records.capacity * sizeof(RecordSlot))
    records.slots = NULL
    records.capacity = records.count = 0
