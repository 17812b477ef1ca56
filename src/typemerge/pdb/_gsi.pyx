"""The records of the globals or of the publics, and the tables by which a debugger finds them."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.string cimport memcmp, memset, strcmp, strlen

from typemerge._base.native.buffers cimport (
    Bytes, append, append32, borrow, contents, load64, new_vector, prefetch, release,
)
from typemerge._base.native.record_set cimport RecordSet, keep_hashed, prefetch_record, record_hash, release_record_set
from typemerge._base.native.sorting cimport Keyed, sort
from typemerge.codeview._kinds cimport Sym
from typemerge.codeview.indices cimport record_kind, record_size
from typemerge.codeview.symbols cimport symbol_name
from typemerge.pdb._hashes cimport hash_v1

cdef enum:
    AHEAD = 16  # How many records ahead memory is fetched.


cdef struct Listed:
    u32 offset
    u32 key  # Its `rank_of`. In `HashedSymbols`, a record that may be repeated has the hash of its bytes instead.


cdef inline const char* name_of(const u8* record) noexcept nogil:
    return <const char*>record + symbol_name(record, record_size(record))


cdef inline u32 rank_of(const u8* record) noexcept nogil:
    """Its bucket and the length of its name, by which a hash table is sorted."""
    cdef size_t size = strlen(name_of(record))
    return hash_v1(<const u8*>name_of(record), size) % BUCKETS << 16 | <u16>size


cdef inline bint is_unique(const u8* record) noexcept nogil:
    """Each reference names another place in a module, and no two public symbols have one name."""
    return <Sym>record_kind(record) in (Sym.S_PROCREF, Sym.S_LPROCREF, Sym.S_PUB32)


cdef inline bint is_local(const u8* record) noexcept nogil:
    return <Sym>record_kind(record) in (Sym.S_LPROCREF, Sym.S_LDATA32, Sym.S_LTHREAD32)


cdef bint after_in_bucket(const u8* first, const u8* second) noexcept nogil:
    """For names of one length. Case is folded only if both are ASCII; of equal names the global goes first."""
    cdef const u8* a = <const u8*>name_of(first)
    cdef const u8* b = <const u8*>name_of(second)
    cdef size_t size = strlen(<const char*>a), at = 0, differs
    cdef u64 seen = 0
    while at + 8 <= size and load64(a + at) == load64(b + at):  # Names in C++ share long beginnings.
        seen, at = seen | load64(a + at), at + 8
    cdef int order = memcmp(a + at, b + at, size - at)
    differs = at
    while order and at + 8 <= size:
        seen, at = seen | load64(a + at) | load64(b + at), at + 8
    while order and at < size:
        seen, at = seen | a[at] | b[at], at + 1
    if order and not seen & 0x8080808080808080ULL:
        at = differs
        while at < size and lower(a[at]) == lower(b[at]):
            at += 1
        order = lower(a[at]) - lower(b[at])
    return order > 0 if order else is_local(first) and not is_local(second)


cdef bint after_at_address(const u8* first, const u8* second) noexcept nogil:
    return strcmp(name_of(first), name_of(second)) > 0


@cython.final
cdef class HashedSymbols:
    """Records that any thread has made ready for `SymbolRecords.add`. They come from this package's own kernels, and
    so are not checked again."""

    cdef list held
    cdef Bytes data
    cdef Vector listed

    def __cinit__(self, data):
        cdef size_t at = 0, size
        cdef const u8* record
        self.held = []
        self.data = borrow(data, self.held)
        with nogil:
            while at < self.data.size:
                record, size = self.data.data + at, record_size(self.data.data + at)
                (<Listed*>extend(&self.listed, sizeof(Listed)))[0] = Listed(
                    <u32>at, rank_of(record) if is_unique(record) else record_hash(record, size)
                )
                at += size

    def __dealloc__(self):
        release(&self.listed)


@cython.final
cdef class SymbolRecords:
    """Its bytes are the records."""

    cdef RecordSet records
    cdef Vector listed
    cdef size_t views

    def __dealloc__(self):
        release_record_set(&self.records)
        release(&self.listed)

    def __len__(self):
        return self.listed.size // sizeof(Listed)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.records.arena.data, self.records.arena.size, 1, flags)
        self.views += 1

    def __releasebuffer__(self, Py_buffer* view):
        self.views -= 1

    def add(self, HashedSymbols symbols not None):
        """Every object repeats the typedefs and constants of its headers, so equal records are kept once."""
        cdef const Listed* given = <const Listed*>symbols.listed.data
        cdef size_t count = symbols.listed.size // sizeof(Listed), at, size, start
        cdef const u8* record
        cdef u32 key
        if self.views:  # Adding records can move all of them, which would leave a view dangling.
            raise BufferError("the records cannot grow while a view of them exists")
        with nogil:
            for at in range(count):
                if at + AHEAD < count and not is_unique(symbols.data.data + given[at + AHEAD].offset):
                    prefetch_record(&self.records, given[at + AHEAD].key)
                record, key, start = symbols.data.data + given[at].offset, given[at].key, self.records.arena.size
                size = record_size(record)
                append(&self.records.arena, record, size)
                if not is_unique(record):
                    keep_hashed(&self.records, size, key)
                    if self.records.arena.size == start:
                        continue
                    key = rank_of(record)
                (<Listed*>extend(&self.listed, sizeof(Listed)))[0] = Listed(<u32>start, key)

    def hash_entries(self, u32 base, size_t share=0, size_t shares=1):
        """The entries of one of several equal shares of the buckets. The records start at `base` of their stream."""
        held = []
        cdef Vector* order = new_vector(held)
        cdef Vector* entries = new_vector(held)
        cdef const Listed* listed = <const Listed*>self.listed.data
        cdef size_t at, first = share * BUCKETS // shares, end = (share + 1) * BUCKETS // shares
        with nogil:
            for at in range(self.listed.size // sizeof(Listed)):
                if first <= <size_t>(listed[at].key >> 16) < end:
                    (<Keyed*>extend(order, sizeof(Keyed)))[0] = Keyed(
                        listed[at].key, self.records.arena.data + listed[at].offset
                    )
            sort(<Keyed*>order.data, order.size // sizeof(Keyed), &after_in_bucket)
            for at in range(order.size // sizeof(Keyed)):
                append32(entries, base + <u32>((<Keyed*>order.data)[at].item - self.records.arena.data) + 1)
                append32(entries, 1)  # The reference count.
        return contents(entries)

    def buckets(self):
        """Which buckets are in use, and where the entries of each of those start."""
        cdef const Listed* listed = <const Listed*>self.listed.data
        held = []
        cdef Vector* result = new_vector(held)
        cdef u32 counts[<int>BUCKETS]
        cdef size_t at, start = 0
        memset(counts, 0, sizeof(counts))
        for at in range(<size_t>len(self)):
            counts[listed[at].key >> 16] += 1
        if self.listed.size:
            memset(extend(result, BITMAP_SIZE), 0, BITMAP_SIZE)
        for at in range(<size_t>BUCKETS):
            if counts[at]:
                result.data[at // 8] |= 1 << at % 8
                append32(result, <u32>start * ENTRY_IN_MEMORY)
                start += counts[at]
        return contents(result)

    def address_map(self):
        """The offsets of the publics by address, for records that start their stream."""
        held = []
        cdef Vector* order = new_vector(held)
        cdef Vector* offsets = new_vector(held)
        cdef const Listed* listed = <const Listed*>self.listed.data
        cdef const u8* records = self.records.arena.data
        cdef size_t count = len(self), at
        cdef Keyed* items
        with nogil:
            items = <Keyed*>extend(order, count * sizeof(Keyed))
            for at in range(count):
                prefetch(records + listed[min(at + AHEAD, count - 1)].offset)
                items[at] = Keyed(address_of(records + listed[at].offset), records + listed[at].offset)
            sort(items, count, &after_at_address)
            for at in range(count):
                append32(offsets, <u32>(items[at].item - records))
        return contents(offsets)


def public_record(bytes name, u16 section, u32 offset, bint is_function=False):
    held = []
    cdef Vector* record = new_vector(held)
    add_named_record(record, Sym.S_PUB32, 2 * is_function, offset, section, name, len(name))
    return contents(record)
