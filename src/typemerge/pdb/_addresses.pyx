"""The tables that debuggers search by address: section contributions, frame data and FPO."""

from libc.string cimport memcpy, memmove

from typemerge._base.native.buffers cimport (
    Bytes, Vector, borrow, borrow_writable, extend, load32, new_vector, start_of, u8, u64, uninitialized,
)
from typemerge._base.native.sorting cimport Keyed, sort

cdef Contribution nothing = Contribution(0xFFFF, 0, 0, 0xFFFFFFFFU, 0, 0xFFFF, 0, 0, 0)
NO_CONTRIBUTION = (<const char*>&nothing)[:sizeof(Contribution)]
CONTRIBUTION_SIZE = sizeof(Contribution)


def pack_contribution(u16 section, u32 offset, u32 size, u32 flags, u16 module):
    cdef Contribution entry = Contribution(section, 0, offset, size, flags, module, 0, 0, 0)
    return (<const char*>&entry)[:sizeof(Contribution)]


def contribution_at(data, u16 section, u32 offset):
    """The one among the sorted contributions that holds this address, or None."""
    held = []
    cdef Bytes given = borrow(data, held)
    cdef const Contribution* entries = <const Contribution*>given.data
    cdef size_t after = first_from(entries, given.size // sizeof(Contribution), (<u64>section << 32 | offset) + 1)
    if after and entries[after - 1].section == section and offset - entries[after - 1].offset < entries[after - 1].size:
        return entries[after - 1]
    return None


def insert_contributions(bytearray table not None, more):
    """Merge a second sorted table, which is much the smaller and overlaps nothing, into the first."""
    held = []
    cdef Bytes few = borrow(more, held)
    cdef const Contribution* new = <const Contribution*>few.data
    cdef size_t count = len(table) // sizeof(Contribution), at, start
    table += more
    cdef Contribution* entries = <Contribution*>borrow_writable(table, held)
    with nogil:
        for at in reversed(range(few.size // sizeof(Contribution))):
            start = first_from(entries, count, address_of(&new[at]))
            memmove(entries + start + at + 1, entries + start, (count - start) * sizeof(Contribution))
            entries[start + at], count = new[at], start


cdef inline u64 address_of(const Contribution* entry) noexcept nogil:
    return <u64>entry.section << 32 | entry.offset


cdef size_t first_from(const Contribution* entries, size_t count, u64 address) noexcept nogil:
    cdef size_t low = 0, middle
    while low < count:
        middle = (low + count) // 2
        low, count = (middle + 1, count) if address_of(&entries[middle]) < address else (low, middle)
    return low


def sort_by_address(table, size_t entry_size=sizeof(Contribution)):
    """Sort contributions, or frames, whose entries are of other sizes and start with their address.

    Folded functions and merged strings overlap, and a search needs one owner for each byte: the first keeps it.
    """
    held = []
    cdef Bytes data = borrow(table, held)
    cdef bint contributions = entry_size == sizeof(Contribution)
    cdef Vector* order = new_vector(held)
    cdef size_t count = data.size // entry_size, at, size = 0
    cdef const u8* item
    cdef Keyed* items
    cdef u64 end = 0
    result = uninitialized(data.size)
    cdef u8* out = start_of(result)
    with nogil:
        items = <Keyed*>extend(order, count * sizeof(Keyed))
        for at in range(count):
            item = data.data + at * entry_size
            items[at] = Keyed(address_of(<const Contribution*>item) if contributions else load32(item), item)
        sort(items, count, NULL)
        for at in range(count):
            if items[at].key >= end:
                memcpy(out + size, items[at].item, entry_size)
                size += entry_size
                end = items[at].key + (<const Contribution*>items[at].item).size if contributions else 0
    del result[size:]
    return result
