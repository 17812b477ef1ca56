"""The tables that debuggers search by address: section contributions, frame data and FPO."""

from libc.string cimport memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, borrow, contents, extend, load32, release, store32, u8, u16, u64,
)
from typemerge._base.native.sorting cimport Keyed, sort
from typemerge._placement._sections cimport PLACED, Placement
from typemerge.pdb._hashes cimport crc32

cdef Contribution nothing = Contribution(0xFFFF, 0, 0, 0xFFFFFFFFU, 0, 0xFFFF, 0, 0, 0)
NO_CONTRIBUTION = (<const char*>&nothing)[:sizeof(Contribution)]
CONTRIBUTION_SIZE = sizeof(Contribution)


def contributions_of(Placement placement, u16 module):
    """An entry for each placed section that is not empty. `module` counts from 0."""
    cdef Vector entries = Vector(NULL, 0, 0)
    cdef Contribution* entry
    cdef size_t index
    cdef Bytes data
    try:
        with nogil:
            for index in range(placement.coff.section_count):
                if placement.places[index].fate != PLACED or not placement.coff.headers[index].SizeOfRawData:
                    continue
                entry = <Contribution*>memset(extend(&entries, sizeof(Contribution)), 0, sizeof(Contribution))
                entry.section = <u16>placement.image.section_at(placement.places[index].rva)
                entry.offset = placement.places[index].rva - placement.image.sections[entry.section - 1].rva
                entry.size = placement.coff.headers[index].SizeOfRawData
                entry.flags = placement.coff.headers[index].Characteristics
                entry.module = module
                placement.coff.section_data(index, &data)
                entry.data_crc = crc32(data.data, data.size)
        return contents(&entries)
    finally:
        release(&entries)


def sort_contributions(data):
    """Folded functions and merged strings overlap, and a search needs one owner for each byte: the first keeps it."""
    return sort_entries(borrow(data), sizeof(Contribution), True)


def sort_frames(data, size_t entry_size):
    """Sort entries that start with their address."""
    return sort_entries(borrow(data), entry_size, False)


def move_frame_programs(data, dict strings, names):
    """Make the writable frame data refer to the string table `names`. `strings` has the old one's, by offset."""
    cdef Bytes frames = borrow(data)
    cdef size_t at
    for at in range(FRAME_PROGRAM, frames.size, FRAME_DATA_SIZE):
        store32(frames.data + at, names[strings[load32(frames.data + at)]])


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
