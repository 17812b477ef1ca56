"""The tables that debuggers search by address: section contributions, frame data and FPO."""

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, borrow, borrow_writable, contents, extend, load32, release, store32, u8, u64,
)
from typemerge._base.native.sorting cimport Keyed, sort

cdef Contribution nothing = Contribution(0xFFFF, 0, 0, 0xFFFFFFFFU, 0, 0xFFFF, 0, 0, 0)
NO_CONTRIBUTION = (<const char*>&nothing)[:sizeof(Contribution)]
CONTRIBUTION_SIZE = sizeof(Contribution)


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
                items[at] = Keyed(<u64>entry.section << 32 | entry.offset if contributions else load32(item), item)
            sort(items, count, NULL)
            for at in range(count):
                if items[at].key >= end:
                    append(&result, items[at].item, entry_size)
                    end = items[at].key + (<const Contribution*>items[at].item).size if contributions else 0
        return contents(&result)
    finally:
        release(&order)
        release(&result)
