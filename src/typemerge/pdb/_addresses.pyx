"""The tables that debuggers search by address: section contributions, frame data and FPO."""

from libc.string cimport memcpy

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, borrow, borrow_writable, contents, extend, load32, release, start_of, store32, u8, u16, u32,
    u64, uninitialized,
)
from typemerge._base.native.sorting cimport Keyed, sort

cdef enum:
    CODE = 0x20  # Among a contribution's flags.

cdef Contribution nothing = Contribution(0xFFFF, 0, 0, 0xFFFFFFFFU, 0, 0xFFFF, 0, 0, 0)
NO_CONTRIBUTION = (<const char*>&nothing)[:sizeof(Contribution)]
CONTRIBUTION_SIZE = sizeof(Contribution)


def pack_contribution(u16 section, u32 offset, u32 size, u32 flags, u16 module, u32 crc=0):
    cdef Contribution entry = Contribution(section, 0, offset, size, flags, module, 0, crc, 0)
    return (<const char*>&entry)[:sizeof(Contribution)]


def address_of_first(data):
    """The section and offset of the first contribution of code, or else of any; past all others if there is none."""
    held = []
    cdef Bytes given = borrow(data, held)
    cdef const Contribution* entries = <const Contribution*>given.data
    cdef size_t count = given.size // sizeof(Contribution), at = 0
    while at < count and not entries[at].flags & CODE:
        at += 1
    cdef const Contribution* entry = &entries[at] if at < count else entries if count else &nothing
    return entry.section, entry.offset


def flags_at(data, u16 section, u32 offset):
    """The flags of the one among the sorted contributions that starts here, or None."""
    held = []
    cdef Bytes given = borrow(data, held)
    cdef const Contribution* entries = <const Contribution*>given.data
    cdef size_t count = given.size // sizeof(Contribution), at = first_from(entries, count, <u64>section << 32 | offset)
    return entries[at].flags if at < count and (entries[at].section, entries[at].offset) == (section, offset) else None


def insert_contributions(data, more):
    """Merge two sorted tables that do not overlap, of which the second is much the smaller."""
    held = []
    cdef Bytes many = borrow(data, held), few = borrow(more, held)
    cdef const Contribution* entries = <const Contribution*>many.data
    cdef const Contribution* new = <const Contribution*>few.data
    cdef size_t count = many.size // sizeof(Contribution), copied = 0, at, end
    result = uninitialized(many.size + few.size)
    cdef Contribution* out = <Contribution*>start_of(result)
    with nogil:
        for at in range(few.size // sizeof(Contribution)):
            end = max(copied, first_from(entries, count, address_of(&new[at])))
            memcpy(out + copied + at, entries + copied, (end - copied) * sizeof(Contribution))
            out[end + at], copied = new[at], end
        at = few.size // sizeof(Contribution)
        memcpy(out + copied + at, entries + copied, (count - copied) * sizeof(Contribution))
    return result


cdef inline u64 address_of(const Contribution* entry) noexcept nogil:
    return <u64>entry.section << 32 | entry.offset


cdef size_t first_from(const Contribution* entries, size_t count, u64 address) noexcept nogil:
    cdef size_t low = 0, middle
    while low < count:
        middle = (low + count) // 2
        low, count = (middle + 1, count) if address_of(&entries[middle]) < address else (low, middle)
    return low


def sort_contributions(data):
    """Folded functions and merged strings overlap, and a search needs one owner for each byte: the first keeps it."""
    held = []
    return sort_entries(borrow(data, held), sizeof(Contribution), True)


def sort_frames(data, size_t entry_size):
    """Sort entries that start with their address."""
    held = []
    return sort_entries(borrow(data, held), entry_size, False)


def move_frame_programs(data, dict strings, add_string):
    """Make the frame data refer to the table that `add_string` adds to. `strings` has the old one's, by offset."""
    held = []
    cdef Bytes frames = borrow(data, held)
    cdef u8* writable = borrow_writable(data, held)
    cdef size_t at
    for at in range(FRAME_PROGRAM, frames.size, FRAME_DATA_SIZE):
        store32(writable + at, add_string(strings[load32(writable + at)]))


cdef bytes sort_entries(Bytes data, size_t entry_size, bint contributions):
    cdef Vector order = Vector(NULL, 0, 0), result = order
    cdef size_t count = data.size // entry_size, at
    cdef const Contribution* entry
    cdef const u8* item
    cdef Keyed* items
    cdef u64 end = 0
    try:
        with nogil:
            items = <Keyed*>extend(&order, count * sizeof(Keyed))
            for at in range(count):
                item = data.data + at * entry_size
                entry = <const Contribution*>item
                items[at] = Keyed(address_of(entry) if contributions else load32(item), item)
            sort(items, count, NULL)
            for at in range(count):
                if items[at].key >= end:
                    append(&result, items[at].item, entry_size)
                    end = items[at].key + (<const Contribution*>items[at].item).size if contributions else 0
        return contents(&result)
    finally:
        release(&order)
        release(&result)
