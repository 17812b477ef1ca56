"""Hashes records in the pass that cuts them apart, for digests that no other program has to agree with.

As in `_digests`, a digest stands for a record's bytes and for the digests of the records that it names. The stored
formats hash one message spliced from both, and splicing costs more than hashing. Here they are mixed where they lie.
A relink's state holds these digests, so its version must change whenever one of them would.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_Resize
from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport (
    Bytes, borrow, folded_product, load32, load64, prefetch, start_of, store32, sweep, u8, u32, u64, uninitialized,
)
from typemerge._base.native.xxh64 cimport XXH_PRIME1, XXH_PRIME2, XXH_PRIME3, XXH_PRIME4, XXH_PRIME5, xxh64_avalanche
from typemerge.codeview._kinds cimport FIRST_INDEX, Leaf
from typemerge.codeview._types cimport AHEAD, TypeRecords, note_record
from typemerge.codeview.indices cimport DROPPED, ITEM, MOST_FIELDS, TYPE, UNNUMBERED, checked_size, record_kind
from typemerge.codeview.leaves cimport MEMBER_TYPE, pointer_names_two, type_fields, vtable_offset_size

cdef extern from *:
    """
    #define IS_TYPE (1ULL << 63)
    """
    const u64 IS_TYPE  # Set in a type's digest and clear in an id's. A record that is left out has the digest 0.

cdef enum:
    BLOCK = 32  # Bytes that are mixed at once.
    PAGE = 4096

# The digests of the built-in types go before those of the records, so that one load serves either kind of index.
cdef u64 BUILT_IN[FIRST_INDEX]
cdef u32 built_in
for built_in in range(<u32>FIRST_INDEX):
    BUILT_IN[built_in] = xxh64_avalanche(XXH_PRIME5 + built_in) | IS_TYPE


# What the record that is being hashed may name.
cdef struct Earlier:
    u64* digests
    size_t count  # Of `digests`.
    size_t direct  # Below this, an index is its own place in `digests`. Borrowed records shift the others.
    const u8* borrowed
    size_t split
    size_t item_base
    u64 regular  # Keeps IS_TYPE for as long as the records are regular.


cdef inline u64 named(const Earlier* earlier, size_t index) noexcept nogil:
    if index < earlier.direct:
        return earlier.digests[index]
    if index - FIRST_INDEX < earlier.split:
        return load64(earlier.borrowed + 8 * (index - FIRST_INDEX))
    return earlier.digests[index - earlier.split] if index - earlier.split < earlier.count else 0


cdef inline u64 named_type(Earlier* earlier, const u8* field) noexcept nogil:
    cdef u64 digest = named(earlier, load32(field))
    earlier.regular &= digest
    return digest


cdef inline u64 named_item(Earlier* earlier, const u8* field) noexcept nogil:
    cdef size_t index = load32(field)
    if index < FIRST_INDEX:
        return BUILT_IN[index]
    cdef u64 digest = named(earlier, index + earlier.item_base)
    earlier.regular &= ~digest if digest else 0
    return digest


cdef inline u64 mix(u64 digest, u64 value) noexcept nogil:
    """The sum keeps what was mixed so far even if `value` makes the product 0."""
    return folded_product(digest ^ XXH_PRIME1, value ^ XXH_PRIME2) + digest


cdef inline u64 hash_small(Earlier* earlier, const u8* record, size_t size) noexcept nogil:
    """Hash the kinds that are most records of any C++ program without listing their fields. Others get 0."""
    cdef Leaf kind = <Leaf>record_kind(record)
    cdef u64 digest = load32(record)
    cdef size_t at = 4
    if kind == Leaf.LF_MFUNCTION and size == 28:
        digest = mix(named_type(earlier, record + 4), named_type(earlier, record + 8))
        digest ^= load32(record + 16) | <u64>load32(record + 24) << 32
        digest = mix(digest, mix(named_type(earlier, record + 12), named_type(earlier, record + 20)))
    elif size == 12 and (kind == Leaf.LF_MODIFIER or kind == Leaf.LF_POINTER and not pointer_names_two(record)):
        digest = mix(digest | <u64>load32(record + 8) << 32, named_type(earlier, record + 4))
    elif kind == Leaf.LF_ARGLIST and size >= 8 and size == 8 + 4 * <u64>load32(record + 4):
        for at in range(8, size, 4):
            digest = mix(digest, named_type(earlier, record + at))
    elif kind == Leaf.LF_METHODLIST and size > 4:
        while at + 8 <= size:
            digest = mix(digest ^ <u64>load32(record + at) << 32, named_type(earlier, record + at + MEMBER_TYPE))
            at += 8
            if vtable_offset_size(record + at - 8):
                digest, at = mix(digest, load32(record + min(at, size - 4))), at + 4
        if at != size:
            return 0
    else:
        return 0
    return digest | IS_TYPE


cdef inline u64 hash_any(Earlier* earlier, const u8* record, size_t size, u32* fields, u8* copy) noexcept nogil:
    cdef int count = type_fields(record, size, fields), which
    cdef u64 digest = XXH_PRIME3, other = XXH_PRIME4
    cdef size_t at
    if count < 0:
        earlier.regular = 0
    memset(<u8*>memcpy(copy, record, size) + size, 0, BLOCK)
    for which in range(count):
        at = fields[which] >> 1
        store32(copy + at, 0)
        other += mix(at, named_item(earlier, record + at) if fields[which] & ITEM else named_type(earlier, record + at))
    at = 0
    while at < size:
        digest = mix(digest ^ load64(copy + at), load64(copy + at + 8))
        other = mix(other ^ load64(copy + at + 16), load64(copy + at + 24))
        at += BLOCK
    return mix(digest, other)


@cython.final
cdef class HashingRecords(TypeRecords):
    cdef readonly object digests
    cdef bytearray values, field_list, copy
    cdef const u8* borrowed_digests
    cdef u64 regular

    def __init__(self, data, borrowed=b"", bint separate_items=False, borrowed_digests=b""):
        held = []
        cdef Bytes given = borrow(borrowed_digests, held)
        if given.size != 2 * borrow(borrowed, held).size:
            raise ValueError("one digest is needed for each borrowed record")
        self.borrowed_digests, self.regular = given.data, IS_TYPE
        self.values = bytearray()
        self.field_list, self.copy = uninitialized(4 * MOST_FIELDS), uninitialized(4 * MOST_FIELDS + 2 * BLOCK)
        TypeRecords.__init__(self, data, borrowed, separate_items)
        self.field_list = self.copy = None
        if self.regular and self.padded:
            self.digests = memoryview(self.values)[sizeof(BUILT_IN):sizeof(BUILT_IN) + 8 * self.count]

    cdef Py_ssize_t scan(self, size_t at, size_t room) except -1 nogil:
        cdef Bytes records = self.records
        cdef Earlier earlier = Earlier(
            NULL, 0, 0, self.borrowed_digests, self.space.split, self.item_base, self.regular
        )
        cdef size_t count = self.count, page, size
        cdef u32* fields
        cdef u8* copy
        cdef u64 digest
        with gil:
            PyByteArray_Resize(self.values, 8 * (FIRST_INDEX + room))
            earlier.digests = <u64*>memcpy(start_of(self.values), BUILT_IN, sizeof(BUILT_IN))
            fields, copy = <u32*>start_of(self.field_list), start_of(self.copy)
        # A prefetch from a page that is not mapped yet fetches nothing, and is slow.
        for page in range((records.size - at + PAGE - 1) // PAGE):
            sweep(records.data + at + PAGE * page, 1)
        while at < records.size and count < room:
            prefetch(records.data + at + AHEAD)
            size = checked_size(records, at)
            earlier.count = FIRST_INDEX + count
            earlier.direct = FIRST_INDEX if earlier.split else earlier.count
            digest = hash_small(&earlier, records.data + at, size)
            if digest:
                self.offsets[count], self.own_entries[count] = <u32>at, <u32>UNNUMBERED << 1 | TYPE
            else:
                note_record(self, count, at, size)
                if self.own_entries[count] != DROPPED:
                    digest = hash_any(&earlier, records.data + at, size, fields, copy)
                    digest = digest & ~IS_TYPE if self.own_entries[count] & ITEM else digest | IS_TYPE
            earlier.digests[earlier.count] = digest
            count, at = count + 1, at + size
        self.offsets[count], self.count, self.regular = <u32>at, count, earlier.regular
        return at
