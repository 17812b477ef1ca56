"""Makes irregular type records regular, so that one fast path serves every input.

The copy is padded, and sorted by a depth-first walk so that each record follows those that it names. Records of
unknown kinds are left out, since their indices cannot be found. A reference that cannot be kept (to such a record,
round a cycle, or to the wrong stream) becomes NOT_TRANSLATED.
"""

cimport cython
from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, align4, append32, borrow, contents, extend, fault, load32, release, start_of, store16, store32, u8,
    u16, u32, uninitialized,
)
from typemerge.codeview._kinds cimport FIRST_INDEX, NOT_TRANSLATED
from typemerge.codeview._types cimport TypeRecords, position_in
from typemerge.codeview.indices cimport CUT_SHORT, DROPPED, ITEM, MOST_FIELDS, UNKNOWN_KIND, entry_at, record_kind
from typemerge.codeview.leaves cimport LF_PAD0, type_fields

# The state of a record: one of these, or its number in the copy plus FIRST_PLACE.
cdef enum:
    UNSEEN = 0
    OPEN = 1  # Waiting for the records that it names.
    LEFT_OUT = 2
    FIRST_PLACE = 3


@cython.final
cdef class Normalized:
    cdef readonly TypeRecords records
    cdef readonly Py_ssize_t first_cycle
    cdef readonly Py_ssize_t first_wrong_stream
    cdef readonly Py_ssize_t first_unknown
    cdef readonly u32 unknown_kind
    cdef TypeRecords source
    cdef Vector states, stack, copy
    cdef u32* state
    cdef u32 placed
    cdef u32 fields[MOST_FIELDS]

    def __cinit__(self, TypeRecords source):
        cdef size_t number
        self.source = source
        self.first_cycle = self.first_wrong_stream = self.first_unknown = -1
        self.state = <u32*>memset(extend(&self.states, 4 * source.count), UNSEEN, 4 * source.count)
        with nogil:
            for number in range(source.count):
                self.walk_from(number)
        self.records = TypeRecords(contents(&self.copy), source.borrowed, source.separate_items)
        release(&self.copy)

    def __dealloc__(self):
        release(&self.states)
        release(&self.stack)
        release(&self.copy)

    def in_source_order(self, values, bytes missing):
        """Rearrange `values`, one for each record of the copy, to one for each record of the source."""
        held = []
        cdef Bytes given = borrow(values, held)
        cdef size_t width = len(missing), number
        if given.size != width * self.placed:
            raise ValueError("one value is needed for each record")
        result = uninitialized(width * self.source.count)
        cdef u8* out = start_of(result)
        cdef const u8* filler = missing
        for number in range(self.source.count):
            if self.state[number] == LEFT_OUT:
                memcpy(out + width * number, filler, width)
            else:
                memcpy(out + width * number, given.data + width * (self.state[number] - FIRST_PLACE), width)
        return result

    cdef int walk_from(self, size_t number) except -1 nogil:
        cdef u32* fields = self.fields
        append32(&self.stack, <u32>number)
        while self.stack.size:
            number = load32(self.stack.data + self.stack.size - 4)
            if self.state[number] == UNSEEN:
                self.open(number, fields)
                continue
            if self.state[number] == OPEN:
                self.place(number, fields)
            self.stack.size -= 4
        return 0

    cdef int open(self, size_t number, u32* fields) except -1 nogil:
        """Check the record, and push those that it names so that the first is on top."""
        cdef size_t offset = self.source.offsets[number], split = self.source.space.split, position, limit
        cdef const u8* record = self.source.records.data + offset
        cdef int count = type_fields(record, self.source.offsets[number + 1] - offset, fields), which
        cdef u32 index
        if count == CUT_SHORT:
            fault(offset, "the fields of this record of kind {:#06x} do not fit its length", record_kind(record))
        self.state[number] = LEFT_OUT if count == UNKNOWN_KIND else OPEN
        if count == UNKNOWN_KIND and self.first_unknown < 0 and self.source.space.own[number] != DROPPED:
            self.first_unknown, self.unknown_kind = offset, fields[0]
        for which in reversed(range(count)):
            index = load32(record + (fields[which] >> 1))
            if index < FIRST_INDEX:
                continue
            position = position_in(self.source.item_base, index, fields[which])
            limit = split if self.source.separate_items and not fields[which] & ITEM else self.source.space.count
            if position >= limit:
                fault(offset, "index {:#x} is past the last record", index)
            if position >= split and self.state[position - split] == UNSEEN:
                append32(&self.stack, <u32>(position - split))
        return 0

    cdef int place(self, size_t number, u32* fields) except -1 nogil:
        cdef size_t offset = self.source.offsets[number]
        cdef size_t size = self.source.offsets[number + 1] - offset, padded = align4(size), at
        cdef u8* out
        cdef int which
        if padded - 2 > 0xFFFF:
            fault(offset, "the record is too long to be padded")
        out = <u8*>memcpy(extend(&self.copy, padded), self.source.records.data + offset, size)
        for which in range(type_fields(out, size, fields)):
            at = fields[which] >> 1
            if load32(out + at) >= FIRST_INDEX:
                store32(out + at, self.renumbered(load32(out + at), fields[which], offset))
        for at in range(size, padded):
            out[at] = <u8>(LF_PAD0 + padded - at)
        store16(out, <u16>(padded - 2))
        self.state[number] = FIRST_PLACE + self.placed
        self.placed += 1
        return 0

    cdef u32 renumbered(self, u32 index, u32 field, size_t offset) noexcept nogil:
        cdef size_t position = position_in(self.source.item_base, index, field), split = self.source.space.split
        cdef u32 entry = entry_at(&self.source.space, position)
        cdef u32 state = self.state[position - split] if position >= split else FIRST_PLACE
        if entry == DROPPED or state == LEFT_OUT:
            return NOT_TRANSLATED
        if (entry ^ field) & ITEM:
            if self.first_wrong_stream < 0:
                self.first_wrong_stream = offset
            return NOT_TRANSLATED
        if state == OPEN:
            if self.first_cycle < 0:
                self.first_cycle = offset
            return NOT_TRANSLATED
        return index if position < split else index - <u32>(position - split) + state - FIRST_PLACE
