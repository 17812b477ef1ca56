# A hash table whose keys are `name_key` hashes. A `KeyTable` of all zeros is empty.

from typemerge._base.native.buffers cimport out_of_memory, prefetch, table_alloc, table_free, u32, u64


cdef struct KeySlot:
    u64 key  # 0 marks a free slot.
    u32 section
    u32 value


cdef struct KeyTable:
    KeySlot* slots
    size_t capacity
    size_t count


cdef inline KeySlot* slot_of(const KeyTable* table, u64 key) noexcept nogil:
    """The key's slot, or the free one that it would take. `reserve_keys` must have been called."""
    cdef size_t at = key & (table.capacity - 1)
    while table.slots[at].key and table.slots[at].key != key:
        at = (at + 1) & (table.capacity - 1)
    return &table.slots[at]


cdef inline void prefetch_key(const KeyTable* table, u64 key) noexcept nogil:
    prefetch(&table.slots[key & (table.capacity - 1)])


cdef inline bint add_key(KeyTable* table, u64 key, u32 section, u32 value) noexcept nogil:
    """Return whether it is new. The first value of a key stays."""
    cdef KeySlot* slot = slot_of(table, key)
    if slot.key:
        return False
    slot[0], table.count = KeySlot(key, section, value), table.count + 1
    return True


cdef inline int reserve_keys(KeyTable* table, size_t more) except -1 nogil:
    cdef KeyTable grown = KeyTable(NULL, max(table.capacity, <size_t>64), table.count)
    cdef size_t at
    while grown.capacity < 2 * (table.count + more):
        grown.capacity *= 2
    if grown.capacity > table.capacity:
        grown.slots = <KeySlot*>table_alloc(grown.capacity * sizeof(KeySlot))
        if grown.slots == NULL:
            out_of_memory()
        for at in range(table.capacity):
            if table.slots[at].key:
                slot_of(&grown, table.slots[at].key)[0] = table.slots[at]
        release_keys(table)
        table[0] = grown
    return 0


cdef inline void release_keys(KeyTable* table) noexcept nogil:
    table_free(table.slots, table.capacity * sizeof(KeySlot))
    table[0] = KeyTable(NULL, 0, 0)
