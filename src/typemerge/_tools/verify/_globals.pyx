"""Checks the tables that span the modules: the hash tables of globals and publics, and the contributions."""

cimport cython
from libc.string cimport memcmp

from typemerge._base.native.buffers cimport Bytes, borrow, load16, load32, prefetch, u8, u32, u64
from typemerge._tools.verify._findings cimport ERROR, WARNING, flag, flag_as
from typemerge._tools.verify._marks cimport is_marked, mark, new_marks
from typemerge._tools.verify._symbols cimport check_symbol
from typemerge._tools.verify._types cimport Targets
from typemerge.codeview._kinds cimport Sym
from typemerge.codeview.indices cimport checked_size, record_kind, record_size
from typemerge.codeview.leaves cimport skip_name
from typemerge.codeview.symbols cimport symbol_name
from typemerge.pdb._addresses cimport Contribution
from typemerge.pdb._gsi cimport BUCKETS, HASH_ENTRY_SIZE, NAMED_NAME, NAMED_NUMBER, NAMED_OFFSET, address_of, lower
from typemerge.pdb._hashes cimport hash_v1


cdef inline Bytes name_of(const u8* record) noexcept nogil:
    """NULL data if the kind has no name that we know of, or if it is cut short."""
    cdef size_t size = record_size(record), start = symbol_name(record, size)
    cdef size_t end = skip_name(record, start, size)
    return Bytes(<u8*>record + start, end - 1 - start) if start and end <= size else Bytes(NULL, 0)


cdef bint precedes(Bytes first, Bytes second) noexcept nogil:
    """Shorter names come first. Letter case is ignored only if both names are ASCII."""
    cdef u8 bits = 0
    cdef size_t at
    if first.size != second.size:
        return first.size < second.size
    for at in range(first.size):
        bits |= first.data[at] | second.data[at]
    if bits & 0x80:
        return memcmp(first.data, second.data, first.size) < 0
    for at in range(first.size):
        if lower(first.data[at]) != lower(second.data[at]):
            return lower(first.data[at]) < lower(second.data[at])
    return False


@cython.final
cdef class GlobalRecords:
    """Only the records that a table lists are judged: an incremental link leaves stale ones behind."""

    cdef list held
    cdef Bytes records
    cdef object place
    cdef Targets targets
    cdef Bytes starts, listed  # Marks.
    cdef list references  # For each module, the offsets of the references to its procedures.

    def __cinit__(self, data, place, Targets targets not None, size_t module_count):
        cdef size_t at = 0
        self.held, self.place, self.targets = [], place, targets
        self.records, self.references = borrow(data, self.held), [[] for _ in range(module_count)]
        self.starts = new_marks(self.records.size, self.held)
        with nogil:
            while at < self.records.size:
                mark(self.starts, at)
                at += checked_size(self.records, at)

    def check_entries(self, data, list buckets, place):
        held = []
        cdef Bytes entries = borrow(data, held)
        cdef size_t first, end
        self.listed = new_marks(self.records.size, held)
        for bucket, first, end in buckets:
            self.check_bucket(entries, bucket, first, min(end, entries.size // HASH_ENTRY_SIZE), place)

    cdef int check_bucket(self, Bytes entries, u32 bucket, size_t first, size_t end, place) except -1:
        cdef Bytes name, previous = Bytes(NULL, 0)
        cdef size_t number, at, ahead
        cdef u32 offset, home
        for number in range(first, end):
            at = number * HASH_ENTRY_SIZE
            ahead = at + 8 * HASH_ENTRY_SIZE
            if ahead < entries.size:
                prefetch(self.records.data + min(<size_t>load32(entries.data + ahead), self.records.size))
            offset = load32(entries.data + at) - 1
            if not is_marked(self.starts, offset):
                flag(place, "symbol-entries", at, "no symbol record starts at {:#x}", offset)
                continue
            if is_marked(self.listed, offset):
                flag(place, "symbol-entries", at, "the record at {:#x} is listed twice", offset)
                continue
            mark(self.listed, offset)
            check_symbol(self.targets, self.records.data + offset, self.place, offset)
            name = name_of(self.records.data + offset)
            if name.data == NULL:
                continue
            home = hash_v1(name.data, name.size) % BUCKETS
            if home != bucket:
                flag(place, "symbol-order", at, "the entry is in bucket {}, and belongs in {}", bucket, home)
            elif previous.data and precedes(name, previous):
                flag(place, "symbol-order", at, "the entry's name sorts before that of the entry before it")
            previous = name
            if <Sym>record_kind(self.records.data + offset) in (Sym.S_PROCREF, Sym.S_LPROCREF):
                self.add_reference(offset)
        return 0

    cdef int add_reference(self, u32 offset) except -1:
        cdef Py_ssize_t module = load16(self.records.data + offset + NAMED_NUMBER)
        if not 1 <= module <= len(self.references):
            return flag(self.place, "procedure-references", offset, "there is no module {}, counting from 1", module)
        self.references[module - 1].append(offset)
        return 0

    def check_references(self, size_t module, data, procedures):
        held = []
        cdef Bytes symbols = borrow(data, held), starts = borrow(procedures, held), wanted, found
        cdef u32 offset, target
        for offset in reversed(self.references[module]):
            target = load32(self.records.data + offset + NAMED_OFFSET)
            if target >= symbols.size or not is_marked(starts, target):
                flag(self.place, "procedure-references", offset,
                     "no procedure starts at {:#x} of module {}, counting from 1", target, module + 1)
                continue
            wanted, found = name_of(self.records.data + offset), name_of(symbols.data + target)
            if found.data and (found.size != wanted.size or memcmp(found.data, wanted.data, found.size)):
                flag(self.place, "procedure-references", offset,
                     "the procedure at {:#x} of module {}, counting from 1, has another name", target, module + 1)

    def check_address_map(self, data, place):
        held = []
        cdef Bytes offsets = borrow(data, held)
        cdef const u8* record
        cdef u64 address, previous = 0
        cdef size_t at
        cdef u32 offset
        with nogil:
            for at in range(0, offsets.size - offsets.size % 4, 4):
                offset = load32(offsets.data + at)
                record = self.records.data + offset if is_marked(self.starts, offset) else NULL
                if record == NULL or <Sym>record_kind(record) != Sym.S_PUB32 or record_size(record) < NAMED_NAME:
                    flag(place, "address-map", at, "no S_PUB32 starts at {:#x}", offset)
                    continue
                address = address_of(record)
                if address < previous:
                    flag(place, "address-map", at, "address {:04x}:{:08x} is below the one before it", address >> 32,
                         <u32>address)
                previous = address


def check_contributions(data, size_t width, size_t module_count, bint may_overlap, place):
    held = []
    cdef Bytes entries = borrow(data, held)
    cdef u64 start, previous_start = 0, previous_end = 0
    cdef const Contribution* entry
    cdef size_t number
    with nogil:
        for number in range(entries.size // width):
            entry = <const Contribution*>(entries.data + number * width)
            start = <u64>entry.section << 40 | entry.offset
            if start < previous_start:
                flag(place, "contribution-order", number * width,
                     "the contribution at {:04x}:{:08x} is below the one before it", start >> 40, <u32>start)
            elif start < previous_end:
                flag_as(WARNING if may_overlap else ERROR, place, "contribution-order", number * width,
                        "the contribution at {:04x}:{:08x} starts inside the one before it", start >> 40, <u32>start)
            if entry.module >= module_count:
                flag(place, "module-numbers", number * width, "the contribution is from module {}, and there are {}",
                     entry.module, module_count)
            previous_start, previous_end = start, start + entry.size
