# A stable merge sort. Unlike qsort it compares keys inline, is quick on runs that are in order, and stays within
# its array when the comparison is not transitive, which the PDB's order of names is not.

from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from typemerge._base.native.buffers cimport out_of_memory, u8, u64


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


cdef inline int sort(Keyed* items, size_t count, TieBreak tie_break) except -1 nogil:
    cdef Keyed* spare = <Keyed*>malloc((count // 2 + 1) * sizeof(Keyed))
    cdef size_t start = 0, end
    if spare == NULL:
        out_of_memory()
    # Ties are broken last, one run at a time, while the items that they look at are in the cache.
    merge_sort(items, count, spare, NULL)
    for end in range(1, count + 1 if tie_break else 1):
        if end == count or items[end].key != items[start].key:
            merge_sort(items + start, end - start, spare, tie_break)
            start = end
    free(spare)
    return 0
