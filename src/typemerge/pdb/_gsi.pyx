"""The records of the globals or of the publics, and the tables by which a debugger finds them."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.string cimport memcmp, memset, strcmp, strlen

from typemerge._base.native.buffers cimport Bytes, append, append32, borrow, contents, release, u64
from typemerge._base.native.record_set cimport RecordSet, announce, keep_hashed, release_record_set
from typemerge._base.native.sorting cimport Keyed, sort
from typemerge.codeview._kinds cimport Sym
from typemerge.codeview.indices cimport record_kind, record_size
from typemerge.codeview.symbols cimport symbol_name
from typemerge.pdb._hashes cimport hash_v1

cdef enum:
    BATCH = 32  # Records whose slots are fetched from memory together.


cdef inline const char* name_of(const u8* record) noexcept nogil:
    return <const char*>record + symbol_name(record, record_size(record))


cdef inline bint is_reference(const u8* record) noexcept nogil:
    """Each names another place in a module, so no two are equal."""
    return <Sym>record_kind(record) in (Sym.S_PROCREF, Sym.S_LPROCREF)


cdef inline bint is_local(const u8* record) noexcept nogil:
    return <Sym>record_kind(record) in (Sym.S_LPROCREF, Sym.S_LDATA32, Sym.S_LTHREAD32)


cdef bint after_in_bucket(const u8* first, const u8* second) noexcept nogil:
    """For names of one length. Case is folded only if both are ASCII; of equal names the global goes first."""
    cdef const u8* a = <const u8*>name_of(first)
    cdef const u8* b = <const u8*>name_of(second)
    cdef size_t size = strlen(<const char*>a), at
    cdef int order = memcmp(a, b, size)
    cdef u8 seen = 0
    for at in range(size if order else 0):
        seen |= a[at] | b[at]
    if order and seen < 0x80:
        at = 0
        while at < size and lower(a[at]) == lower(b[at]):
            at += 1
        order = lower(a[at]) - lower(b[at])
    return order > 0 if order else is_local(first) and not is_local(second)


cdef bint after_at_address(const u8* first, const u8* second) noexcept nogil:
    return strcmp(name_of(first), name_of(second)) > 0


@cython.final
cdef class SymbolRecords:
    """Its bytes are the records. They come from this package's own kernels, and so are not checked again."""

    cdef RecordSet records
    cdef readonly size_t count
    cdef size_t views

    def __dealloc__(self):
        release_record_set(&self.records)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.records.arena.data, self.records.arena.size, 1, flags)
        self.views += 1

    def __releasebuffer__(self, Py_buffer* view):
        self.views -= 1

    cdef int check_unshared(self) except -1:
        """Adding records can move all of them, which would leave a view dangling."""
        if self.views:
            raise BufferError("the records cannot grow while a view of them exists")
        return 0

    def add_globals(self, data):
        """Every object repeats the typedefs and constants of its headers, so equal records are kept once."""
        held = []
        cdef Bytes given = borrow(data, held)
        cdef const u8* batch[BATCH]
        cdef u32 hashes[BATCH]
        cdef size_t at = 0, count, which, size, before
        self.check_unshared()
        with nogil:
            while at < given.size:
                count = 0
                while count < BATCH and at < given.size:
                    batch[count], size = given.data + at, record_size(given.data + at)
                    hashes[count] = 0 if is_reference(batch[count]) else announce(&self.records, batch[count], size)
                    count, at = count + 1, at + size
                for which in range(count):
                    size, before = record_size(batch[which]), self.records.arena.size
                    append(&self.records.arena, batch[which], size)
                    if not is_reference(batch[which]):
                        keep_hashed(&self.records, size, hashes[which])
                    self.count += self.records.arena.size > before

    def add_publics(self, data, size_t count):
        """Append `count` records. No two public symbols have one name, so none is compared."""
        held = []
        cdef Bytes given = borrow(data, held)
        self.check_unshared()
        with nogil:
            append(&self.records.arena, given.data, given.size)
        self.count += count

    def hash_table(self, u32 base):
        """The entries and the bucket data, for records that start at offset `base` of their stream."""
        cdef Vector order = Vector(NULL, 0, 0), entries = order, buckets = order
        cdef Keyed* items
        cdef size_t at, bucket
        try:
            with nogil:
                items = self.sorted(&order, False)
                if self.count:
                    memset(extend(&buckets, BITMAP_SIZE), 0, BITMAP_SIZE)
                for at in range(self.count):
                    append32(&entries, base + <u32>(items[at].item - self.records.arena.data) + 1)
                    append32(&entries, 1)  # The reference count.
                    bucket = items[at].key >> 32
                    if not at or bucket != items[at - 1].key >> 32:
                        buckets.data[bucket // 8] |= 1 << bucket % 8
                        append32(&buckets, <u32>at * ENTRY_IN_MEMORY)
            return contents(&entries), contents(&buckets)
        finally:
            release(&order)
            release(&entries)
            release(&buckets)

    def address_map(self):
        """The offsets of the publics by address, for records that start their stream."""
        cdef Vector order = Vector(NULL, 0, 0), offsets = order
        cdef Keyed* items
        cdef size_t at
        try:
            with nogil:
                items = self.sorted(&order, True)
                for at in range(self.count):
                    append32(&offsets, <u32>(items[at].item - self.records.arena.data))
            return contents(&offsets)
        finally:
            release(&order)
            release(&offsets)

    cdef Keyed* sorted(self, Vector* storage, bint by_address) except NULL nogil:
        cdef Keyed* items = <Keyed*>extend(storage, self.count * sizeof(Keyed))
        cdef const u8* record = self.records.arena.data
        cdef size_t at, size
        for at in range(self.count):
            if by_address:
                items[at] = Keyed(address_of(record), record)
            else:
                size = strlen(name_of(record))
                items[at] = Keyed(<u64>(hash_v1(<const u8*>name_of(record), size) % BUCKETS) << 32 | size, record)
            record += record_size(record)
        sort(items, self.count, &after_at_address if by_address else &after_in_bucket)
        return items
