"""A run of type records, cut into records, with the map that will take their indices to merged ones.

Records are *regular* if they are padded, of known kinds, and refer only to earlier records of the right stream.
Compilers write nothing else, and the hot loops accept nothing else; `_normalize` makes other records regular.
"""

from cpython.bytearray cimport PyByteArray_Resize
from libc.string cimport memcpy

from typemerge._base.native.buffers cimport (
    borrow, fault, load16, load32, prefetch, start_of, store16, store32, uninitialized,
)
from typemerge.codeview._kinds cimport NOT_TRANSLATED
from typemerge.codeview.indices cimport checked_size, make_space, room_for_fields
from typemerge.codeview.leaves cimport type_fields

cdef enum:
    USUAL_SIZE = 32  # Below the average record's, so that the tables seldom have to grow.


cdef class TypeRecords:
    def __init__(self, data, borrowed=b"", bint separate_items=False):
        """`borrowed` is the map of the records that these continue: a precompiled header's, or else, with
        `separate_items`, that of the TPI whose IPI this is."""
        cdef size_t room, at = 0
        self.data, self.borrowed, self.separate_items = data, borrowed, separate_items
        self.held, self.offset_table = [], bytearray()
        self.records = borrow(data, self.held)
        if self.records.size > 0x7FFFFFFF:
            fault(0, "{:,} bytes of type records are more than the limit of 2 GiB", self.records.size)
        self.entries, self.padded, self.end_precomp, self.clang_shape = bytearray(), True, -1, -1
        self.first_joined = self.records.size + 1
        self.space = make_space(borrowed, b"", self.held)
        self.item_base = self.space.split if separate_items else 0
        room = self.records.size // USUAL_SIZE + 1
        while True:
            PyByteArray_Resize(self.offset_table, 4 * (room + 1))
            PyByteArray_Resize(self.entries, 4 * room)
            self.offsets, self.own_entries = <u32*>start_of(self.offset_table), <u32*>start_of(self.entries)
            with nogil:
                at = self.scan(at, room)
            if at == self.records.size:
                break
            room *= 2
        PyByteArray_Resize(self.entries, 4 * self.count)
        self.own_entries = <u32*>start_of(self.entries)
        self.space = make_space(borrowed, self.entries, self.held)

    cdef Py_ssize_t scan(self, size_t at, size_t room) except -1 nogil:
        """Go on from offset `at` until there are `room` records, and return the offset reached."""
        cdef Bytes records = self.records
        cdef size_t count = self.count, fetched = at, size
        while at < records.size and count < room:
            # Each length leads to the next, so the processor cannot run ahead by itself.
            prefetch(records.data + fetched)
            prefetch(records.data + fetched + 64)
            fetched = min(fetched + 128, at + AHEAD)
            size = checked_size(records, at)
            note_record(self, count, at, size)
            count, at = count + 1, at + size
        self.offsets[count], self.count = <u32>at, count
        return at

    def offset(self, size_t number):
        if number > self.count:
            raise IndexError(number)
        return self.offsets[number]

    def all_offsets(self):
        return self.offset_table[:4 * (self.count + 1)]

    def record(self, size_t number):
        return self.records.data[self.offset(number):self.offset(number + 1)]

    def kinds(self):
        """A u16 for each record."""
        result = uninitialized(2 * self.count)
        cdef u8* out = start_of(result)
        cdef size_t number
        for number in range(self.count):
            store16(out + 2 * number, record_kind(self.records.data + self.offsets[number]))
        return result

    def check_strings(self, borrowed_kinds):
        """A long LF_STRING_ID goes on from an earlier LF_SUBSTR_LIST, which holds earlier strings. Microsoft's library
        follows these links without a check. `borrowed_kinds` is `kinds()` of the records that these continue."""
        if self.first_joined > self.last_joined:
            return
        held = []
        cdef Bytes earlier = borrow(borrowed_kinds, held)
        cdef u32* fields = room_for_fields(held)
        cdef size_t number, at, size, position, split = self.space.split
        cdef u32 index, found
        cdef int which
        cdef bint string
        for number in range(self.first_joined, self.last_joined + 1):
            at, size = self.offsets[number], self.offsets[number + 1] - self.offsets[number]
            if not joins_strings(self.records.data + at, size):
                continue
            string = <Leaf>record_kind(self.records.data + at) == Leaf.LF_STRING_ID
            for which in range(type_fields(self.records.data + at, size, fields)):
                index, found = load32(self.records.data + at + (fields[which] >> 1)), 0
                position = position_in(self.item_base, index, fields[which])
                if index >= FIRST_INDEX and split <= position < split + number:
                    found = record_kind(self.records.data + self.offsets[position - split])
                elif index >= FIRST_INDEX and position < min(split, earlier.size // 2):
                    found = load16(earlier.data + 2 * position)
                if <Leaf>found != (Leaf.LF_SUBSTR_LIST if string else Leaf.LF_STRING_ID):
                    fault(at, "LF_STRING_ID goes on from {:#x}, which is no earlier LF_SUBSTR_LIST" if string
                          else "LF_SUBSTR_LIST holds {:#x}, which is no earlier LF_STRING_ID", index)

    def are_regular(self, numbers):
        """Check the records that `numbers`, a buffer of u32, lists."""
        held = []
        cdef Bytes chosen = borrow(numbers, held)
        cdef u32* fields = room_for_fields(held)
        cdef size_t at, number, position
        cdef const u8* record
        cdef int count, which
        cdef u32 index
        cdef bint regular = self.padded
        with nogil:
            for at in range(0, chosen.size, 4):
                number = load32(chosen.data + at)
                record = self.records.data + self.offsets[number]
                count = type_fields(record, self.offsets[number + 1] - self.offsets[number], fields)
                regular &= count >= 0
                for which in range(count):
                    index = load32(record + (fields[which] >> 1))
                    if index >= FIRST_INDEX:
                        position = position_in(self.item_base, index, fields[which])
                        regular &= refers_back(&self.space, number, position, fields[which])
        return regular

    def remapped(self, numbers, size_t size):
        """The listed regular records, which take `size` bytes, with merged indices."""
        held = []
        cdef Bytes chosen = borrow(numbers, held)
        cdef u32* fields = room_for_fields(held)
        cdef size_t at, number
        result = uninitialized(size)
        cdef u8* out = start_of(result)
        with nogil:
            for at in range(0, chosen.size, 4):
                number = load32(chosen.data + at)
                self.remap(number, out, fields)
                out += self.offsets[number + 1] - self.offsets[number]
        return result

    cdef int remap(self, size_t number, u8* out, u32* fields) except -1 nogil:
        cdef const u8* record = self.records.data + self.offsets[number]
        cdef size_t size = self.offsets[number + 1] - self.offsets[number], position
        cdef int which
        cdef u32 index
        memcpy(out, record, size)
        for which in range(type_fields(record, size, fields)):
            index = load32(record + (fields[which] >> 1))
            if index >= FIRST_INDEX:
                position = position_in(self.item_base, index, fields[which])
                # Regular records pass this test, unless another process writes to the mapped file.
                index = entry_at(&self.space, position) >> 1 if position < self.space.count else NOT_TRANSLATED
                store32(out + (fields[which] >> 1), index)
        return 0
