"""Sets of merged records, such as those that an input uses. A record that no input uses any more is dead.

A set is a list of runs, each two u32: an index map's entry, and how many consecutive records start with it. Objects
that share a header use its types in one order, so runs are few.
"""

cimport cython
from libc.string cimport memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, append32, borrow, borrow_writable, contents, fault, load32, new_vector, u8, u32,
)
from typemerge._base.native.record_set cimport RecordSet, keep_last, release_record_set
from typemerge.codeview._kinds cimport FIRST_INDEX
from typemerge.codeview.indices cimport ITEM, checked_size, record_size


cdef struct Runs:
    Vector* done
    u32 first[2]  # The open run of types, and that of ids.
    u32 count[2]


cdef inline int close_run(Runs* runs, u32 stream) except -1 nogil:
    if runs.count[stream]:
        append32(runs.done, runs.first[stream])
        append32(runs.done, runs.count[stream])
    return 0


cdef inline int add_entry(Runs* runs, u32 entry) except -1 nogil:
    cdef u32 stream = entry & ITEM
    if entry != runs.first[stream] + 2 * runs.count[stream]:
        close_run(runs, stream)
        runs.first[stream], runs.count[stream] = entry, 0
    runs.count[stream] += 1
    return 0


cdef bytes finish(Runs* runs):
    close_run(runs, 0)
    close_run(runs, 1)
    return contents(runs.done)


def runs_of(entries):
    held = []
    cdef Bytes given = borrow(entries, held)
    cdef Runs runs = Runs(new_vector(held), [0, 0], [0, 0])
    cdef size_t at
    with nogil:
        for at in range(given.size // 4):
            if load32(given.data + 4 * at) >> 1 >= FIRST_INDEX:
                add_entry(&runs, load32(given.data + 4 * at))
    return finish(&runs)


def mark_used(used, types, items):
    """Set the byte of each record in the runs, in the writable `types` and `items`."""
    held = []
    cdef Bytes runs = borrow(used, held)
    cdef u8* marks[2]
    cdef size_t sizes[2]
    cdef size_t at, first, count
    cdef u32 entry
    marks[0], marks[1] = borrow_writable(types, held), borrow_writable(items, held)
    sizes[0], sizes[1] = len(types), len(items)
    with nogil:
        for at in range(runs.size // 8):
            entry, count = load32(runs.data + 8 * at), load32(runs.data + 8 * at + 4)
            first = <u32>((entry >> 1) - FIRST_INDEX)
            if first + count > sizes[entry & ITEM]:
                fault(8 * at, "a run names record {:#x}, which does not exist", first + count + FIRST_INDEX - 1)
            memset(marks[entry & ITEM] + first, 1, count)


@cython.final
cdef class TypedefPool:
    """The typedefs and constants of all modules, each once, and numbered as if they were types."""

    cdef RecordSet records

    def __dealloc__(self):
        release_record_set(&self.records)

    def __len__(self):
        return self.records.count

    def add(self, data):
        """Return the runs of these records."""
        held = []
        cdef Bytes given = borrow(data, held)
        cdef Runs runs = Runs(new_vector(held), [0, 0], [0, 0])
        cdef size_t at = 0, size
        with nogil:
            while at < given.size:
                size = checked_size(given, at)
                append(&self.records.arena, given.data + at, size)
                add_entry(&runs, (FIRST_INDEX - 1 + keep_last(&self.records, size)) << 1)
                at += size
        return finish(&runs)

    def all(self):
        return contents(&self.records.arena)

    def marked(self, marks):
        """The records whose bytes in `marks` are set."""
        held = []
        cdef Bytes given = borrow(marks, held)
        cdef Vector* kept = new_vector(held)
        cdef const u8* record = self.records.arena.data
        cdef size_t number
        with nogil:
            for number in range(min(given.size, <size_t>self.records.count)):
                if given.data[number]:
                    append(kept, record, record_size(record))
                record += record_size(record)
        return contents(kept)
