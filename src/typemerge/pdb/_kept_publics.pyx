"""Picks the public symbols out of a PDB's symbol records, and repairs the tables that lead to them."""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from typemerge._base.native.buffers cimport (
    Bytes, Vector, borrow, borrow_writable, by_key, contents, count_up_to, extend, fault, load32, release, start_of,
    store32, store64, u8, u32, u64, uninitialized,
)
from typemerge.codeview._kinds cimport Sym
from typemerge.codeview.indices cimport checked_size, record_kind
from typemerge.codeview.symbols cimport NAMED_NAME
from typemerge.pdb._gsi cimport HASH_ENTRY_SIZE, address_of


@cython.final
cdef class KeptPublics:
    """Picks the records that the publics' hash table lists, from one piece of their stream at a time."""

    cdef bytearray listed  # A bit for every fourth byte of the stream.
    cdef Vector moves  # A u64 for each record taken: its old offset in the upper half, and its new one.
    cdef Vector addresses  # Another: its section in the upper half, and its offset there.
    cdef size_t next  # The end of the last record taken.
    cdef readonly size_t end  # No listed record starts here or later.
    cdef readonly size_t size  # Of the records taken.

    def __cinit__(self, hash_entries, size_t stream_size):
        held = []
        cdef Bytes entries = borrow(hash_entries, held)
        cdef size_t at, offset
        self.listed = bytearray(stream_size // 32 + 1)
        for at in range(entries.size // HASH_ENTRY_SIZE):
            offset = <u32>(load32(entries.data + at * HASH_ENTRY_SIZE) - 1)
            if offset >= stream_size or offset % 4:
                fault(at * HASH_ENTRY_SIZE, "no symbol record starts at {:#x}", offset)
            self.listed[offset // 32] |= 1U << (offset // 4 % 8)
            self.end = max(self.end, offset + 4)

    def __dealloc__(self):
        release(&self.moves)
        release(&self.addresses)

    def take(self, size_t base, size_t size, data):
        """Those that start in the first `size` bytes of `data`, which starts at `base` and goes on to their ends."""
        held = []
        cdef Bytes records = borrow(data, held)
        cdef const u8* listed = start_of(self.listed)
        cdef const u8* record
        cdef size_t at, length, before = self.size
        kept = uninitialized(records.size)
        for at in range(base, min(base + min(size, records.size), self.end), 4):
            if listed[at // 32] >> (at // 4 % 8) & 1:
                record, length = records.data + at - base, checked_size(records, at - base)
                if at < self.next or length % 4 or length <= NAMED_NAME or <Sym>record_kind(record) != Sym.S_PUB32:
                    fault(at - base, "a public symbol is listed here, and no S_PUB32 starts")
                store64(extend(&self.moves, sizeof(u64)), <u64>at << 32 | self.size)
                store64(extend(&self.addresses, sizeof(u64)), address_of(record))
                memcpy(start_of(kept) + self.size - before, record, length)
                self.next, self.size = at + length, self.size + length
        return kept[:self.size - before]

    def sorted_addresses(self):
        if self.addresses.size:
            qsort(self.addresses.data, self.addresses.size // sizeof(u64), sizeof(u64), by_key)
        return contents(&self.addresses)

    def move_offsets(self, table, size_t entry_size, u32 bias):
        """Make a writable table lead to the records taken. Each entry starts with an offset plus `bias`."""
        held = []
        cdef size_t size = borrow(table, held).size, at, count
        cdef u8* entries = borrow_writable(table, held)
        cdef const u64* moves = <const u64*>self.moves.data
        cdef u32 offset
        if self.next == self.size:  # The publics came first, as in our files and lld's, and none has moved.
            return
        for at in range(size // entry_size):
            offset = load32(entries + at * entry_size) - bias
            count = count_up_to(&self.moves, sizeof(u64), <u64>offset << 32 | 0xFFFFFFFFU)
            if not count or moves[count - 1] >> 32 != offset:
                fault(at * entry_size, "the address map leads to {:#x}, and the hash table does not", offset)
            store32(entries + at * entry_size, <u32>moves[count - 1] + bias)
