# A stable sort: by the digits of the keys, and then each run of equal keys by merging. Unlike qsort it stays within its
# array when the comparison is not transitive, which the PDB's order of names is not.

from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport free_block, grow_block, lowest_bit, out_of_memory, prefetch, u8, u64


cdef enum:
    DIGIT_BITS = 11
    AHEAD = 16  # How many items ahead of a run of ties are fetched from memory.


cdef struct Keyed:
    u64 key
    const u8* item

# Decides between two items with equal keys: whether the first goes after the second.
ctypedef bint (*TieBreak)(const u8* first, const u8* second) noexcept nogil


cdef inline bint goes_after(const Keyed* first, const Keyed* second, TieBreak tie_break) noexcept nogil:
    if first.key != second.key:
        return first.key > second.key
    return tie_break != NULL and tie_break(first.item, second.item)


cdef inline void merge_sort(Keyed* items, size_t count, Keyed* spare, TieBreak tie_break) noexcept nogil:
    cdef size_t half = count // 2, left = 0, right = half, out = 0
    if count < 2:
        return
    merge_sort(items, half, spare, tie_break)
    merge_sort(items + half, count - half, spare, tie_break)
    if not goes_after(&items[half - 1], &items[half], tie_break):
        return
    memcpy(spare, items, half * sizeof(Keyed))
    while left < half:
        if right < count and goes_after(&spare[left], &items[right], tie_break):
            items[out] = items[right]
            right += 1
        else:
            items[out] = spare[left]
            left += 1
        out += 1


cdef inline void radix_sort(Keyed* items, size_t count, Keyed* spare) noexcept nogil:
    """One pass for each group of bits in which the keys differ, from the lowest. `spare` has room for all items."""
    cdef size_t starts[1 << DIGIT_BITS]
    cdef size_t at, total, mask = (1 << DIGIT_BITS) - 1, shift = 0
    cdef Keyed* source = items
    cdef u64 varying = 0
    cdef bint in_order = True
    for at in range(1, count):
        varying |= items[at].key ^ items[0].key
        in_order &= items[at - 1].key <= items[at].key
    while not in_order and shift < 64 and varying >> shift:
        shift += lowest_bit(varying >> shift)
        memset(starts, 0, sizeof(starts))
        for at in range(count):
            starts[source[at].key >> shift & mask] += 1
        total = 0
        for at in range(mask + 1):
            starts[at], total = total, total + starts[at]
        for at in range(count):
            spare[starts[source[at].key >> shift & mask]] = source[at]
            starts[source[at].key >> shift & mask] += 1
        source, spare, shift = spare, source, shift + DIGIT_BITS
    if source != items:
        memcpy(items, source, count * sizeof(Keyed))


cdef inline int sort(Keyed* items, size_t count, TieBreak tie_break) except -1 nogil:
    cdef Keyed* spare = <Keyed*>grow_block(NULL, 0, (count + 1) * sizeof(Keyed))
    cdef size_t start = 0, end
    if spare == NULL:
        out_of_memory()
    # Ties are broken last, one run at a time, while the items that they look at are in the cache.
    radix_sort(items, count, spare)
    for end in range(1, count + 1 if tie_break else 1):
        if end + AHEAD < count and items[end + AHEAD].key == items[end + AHEAD - 1].key:
            prefetch(items[end + AHEAD].item)
            prefetch(items[end + AHEAD - 1].item)
        if end == count or items[end].key != items[start].key:
            merge_sort(items + start, end - start, spare, tie_break)
            start = end
    free_block(spare)
    return 0
