"""Remembers hashed records, so that one that comes again is compared and not hashed.

Objects that share a header list its types in one order. So when a digest turns out to be known, the records behind it
are held against those that followed it before, many at a time. A record takes over a digest only if its bytes and the
digests of all that it names are the same, which is the hash function's whole input: a memo never changes a result.
Such a record need not be parsed either, since no index's value bears on where a record's indices are.
"""

cimport cython
from libc.string cimport memcmp, memcpy

from typemerge._base.native.buffers cimport load32, load64, out_of_memory, prefetch, store32, table_alloc, table_free
from typemerge.codeview._types cimport position_in, refers_back

cdef enum:
    WIDTH = 8
    # The room that goes with each record. When any part is full, the memo starts afresh.
    RECORD_BYTES = 64
    REFERENCES = 2
    LEAST_ROOM = 1 << 13  # Enough for the longest record.
    INPUTS = 3  # The room is for the largest input, and for this many of the average one.
    # A large program's common headers fill more than that, so up to this size it is also for a share of all so far.
    AMPLE_BYTES = 8 << 20
    SHARE = 4
    PLACE_BITS = 19  # Of a record's number in the memo. They limit a memo to 58 MiB.
    LARGEST_INPUT = RECORD_BYTES << PLACE_BITS
    # Learning costs about half as much as hashing. If it did not pay in two trials in a row, some inputs go without,
    # and more after each further one. One trial is no evidence: every new group of headers has to be learned first.
    TRIAL = 8
    LONGEST_REST = 56
    # New records come in runs, and each look-up misses the cache. After this many in a row, only a sample is looked up.
    PATIENCE = 4
    SAMPLE = 16
    # The records compared at once double while they match, which bounds the work that a mismatch wastes.
    FIRST_WINDOW = 8
    LAST_WINDOW = 64
    AHEAD = 256  # Bytes.


cdef inline size_t block_size(size_t room) noexcept nogil:
    return room * (REFERENCES * sizeof(Reference) + WIDTH + sizeof(Start) + sizeof(u32) + RECORD_BYTES) + sizeof(Start)


cdef inline u32 tag_of(u64 digest) noexcept nogil:
    return <u32>(digest >> 32) >> PLACE_BITS << PLACE_BITS


cdef inline u64 digest_at(const Hashing* run, size_t position) noexcept nogil:
    if position < run.space.split:
        return load64(run.borrowed + WIDTH * position)
    return load64(run.digests + WIDTH * (position - run.space.split))


@cython.final
cdef class DigestMemo:
    """For one hash function with digests of 8 bytes, and for one thread at a time."""

    def __dealloc__(self):
        table_free(self.references, block_size(self.room))

    cdef bint admit(self, size_t size) except -1:
        """Get ready for an input of this size, or return False to pass it by."""
        cdef size_t room = max(self.room, <size_t>LEAST_ROOM), place
        cdef u64 wanted
        if self.tried == TRIAL:
            if 2 * self.recalled < self.hashed:
                self.resting, self.next_rest = self.next_rest, min(2 * self.next_rest + TRIAL, <size_t>LONGEST_REST)
            else:
                self.next_rest = 0
            self.tried = self.recalled = self.hashed = 0
        if self.resting or size > LARGEST_INPUT:
            self.resting -= self.resting > 0
            return False
        self.tried += 1
        self.inputs, self.input_bytes = self.inputs + 1, self.input_bytes + size
        wanted = max(size, INPUTS * self.input_bytes // self.inputs, min(self.input_bytes // SHARE, <u64>AMPLE_BYTES))
        while room < 1 << PLACE_BITS and room * RECORD_BYTES < wanted:
            room *= 2
        if room > self.room:
            table_free(self.references, block_size(self.room))
            self.room = self.count = self.indexed = 0
            self.references = <Reference*>table_alloc(block_size(room))
            if self.references == NULL:
                out_of_memory()
            self.digests = <u64*>(self.references + REFERENCES * room)
            self.starts = <Start*>(self.digests + room)
            self.slots = <u32*>(self.starts + room + 1)
            self.records, self.room = <u8*>(self.slots + room), room
        for place in range(self.indexed, self.count):
            self.slots[self.digests[place] & (room - 1)] = tag_of(self.digests[place]) | <u32>place
        self.indexed, self.unknown = self.count, 0
        return True

    cdef size_t follow(self, const Hashing* run, size_t number, const u32* fields, int count) noexcept nogil:
        """Note a record that was just hashed, and return how many of the next have been given their digests."""
        cdef u64 digest = load64(run.digests + WIDTH * number)
        cdef size_t place = self.count, done = 0, window = FIRST_WINDOW, found
        self.hashed += 1
        if self.unknown < PATIENCE or self.unknown % SAMPLE == 0:
            # A slot holds a record's number below the top bits of its digest. If those bits are another digest's,
            # they survive the XOR, and the number is too large to be a record's.
            place = self.slots[digest & (self.room - 1)] ^ tag_of(digest)
        if place >= self.count or self.digests[place] != digest:
            self.unknown += 1
            self.learn(run, number, fields, count)
            return 0
        self.unknown = 0
        while True:
            found = self.recall(run, number + 1 + done, place + 1 + done, window)
            done += found
            if found < window:
                self.recalled += done
                return done
            window = min(2 * window, <size_t>LAST_WINDOW)

    cdef void learn(self, const Hashing* run, size_t number, const u32* fields, int count) noexcept nogil:
        """Add a record, to an emptied memo if it does not fit."""
        cdef size_t size = run.offsets[number + 1] - run.offsets[number], position
        cdef Start start = self.starts[self.count]
        cdef int which
        if (self.count == self.room or start.offset + size > RECORD_BYTES * self.room
                or start.reference + count > REFERENCES * self.room):
            self.count, self.indexed, start = 0, 0, Start(0, 0)
        cdef const u8* record = <u8*>memcpy(self.records + start.offset, run.data + run.offsets[number], size)
        for which in range(count):
            position = position_in(run.item_base, load32(record + (fields[which] >> 1)), fields[which])
            if position < run.space.split + number:  # Any other index is below FIRST_INDEX, and counts as bytes.
                self.references[start.reference] = Reference(
                    digest_at(run, position), (start.offset << 1) + fields[which], <u32>self.count
                )
                start.reference += 1
        self.digests[self.count] = load64(run.digests + WIDTH * number)
        self.count += 1
        self.starts[self.count] = Start(start.offset + <u32>size, start.reference)

    cdef size_t recall(self, const Hashing* given, size_t number, size_t place, size_t most) noexcept nogil:
        """How many records from `number` on, up to `most`, equal the memo's from `place` on."""
        cdef Hashing run = given[0]  # A copy, since the compiler must assume that every store changes the original.
        cdef const Start* starts = self.starts + place
        cdef const u32* offsets = run.offsets + number
        cdef u8* known = self.records
        cdef u32 shift = offsets[0] - starts[0].offset, index
        cdef size_t alike = 0, position, at
        most = min(most, run.count - number, self.count - place)
        while alike < most and offsets[alike + 1] - starts[alike + 1].offset == shift:
            prefetch(run.data + offsets[alike] + AHEAD)
            prefetch(known + starts[alike].offset + AHEAD)
            prefetch(<u8*>(self.references + starts[alike].reference) + AHEAD)
            prefetch(<u8*>(run.space.own + number + alike) + AHEAD)
            alike += 1
        # Copy the memo's digests before checking the references, because a reference may name a record of this same
        # run. The caller hashes the records from the first mismatch on, which overwrites their digests.
        memcpy(run.digests + WIDTH * number, self.digests + place, WIDTH * alike)
        cdef const Reference* reference = self.references + starts[0].reference
        cdef const Reference* end = self.references + starts[alike].reference
        while reference < end:
            at = reference.field >> 1
            index = load32(run.data + <u32>(at + shift))
            position = position_in(run.item_base, index, reference.field)
            if not (refers_back(&run.space, number + reference.owner - place, position, reference.field)
                    and digest_at(&run, position) == reference.digest):
                alike = reference.owner - place
                break
            store32(known + at, index)  # With the input's indices in the memo's copy, memcmp can check the rest.
            reference += 1
        if memcmp(run.data + offsets[0], known + starts[0].offset, offsets[alike] - offsets[0]):
            for at in range(alike):
                if memcmp(run.data + offsets[at], known + starts[at].offset, offsets[at + 1] - offsets[at]):
                    return at
        return alike
