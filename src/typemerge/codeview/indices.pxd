# Type indices, and the maps from an input's own indices to merged ones.

from typemerge._base.native.buffers cimport Bytes, allocate, borrow, fault, load16, load32, u8, u32
from typemerge.codeview._kinds cimport NOT_TRANSLATED

cdef enum:
    # A record of 65,537 bytes holds fewer indices than this.
    MOST_FIELDS = 0x4000
    # Results of the functions that list a record's index fields.
    UNKNOWN_KIND = -1
    CUT_SHORT = -2
    # An index field is its offset in the record times 2, plus ITEM if it names an id (IPI) and not a type (TPI).
    TYPE = 0
    ITEM = 1


cdef inline u32* room_for_fields(list held) except NULL:
    """For the list of any record's index fields. At 64 KiB it is too large for a thread's stack."""
    return <u32*>allocate(4 * MOST_FIELDS, held)


cdef inline u32 field(size_t offset, u32 stream) noexcept nogil:
    return <u32>offset << 1 | stream


cdef inline int field_array(size_t start, size_t count, u32 stream, size_t size, u32* fields) noexcept nogil:
    cdef size_t position
    if start > size or count > (size - start) // 4:
        return CUT_SHORT
    for position in range(count):
        fields[position] = field(start + 4 * position, stream)
    return <int>count


cdef inline int counted_fields(const u8* record, size_t size, size_t at, u32 stream, u32* fields) noexcept nogil:
    """A u32 count at offset `at`, and then that many indices."""
    return CUT_SHORT if size < at + 4 else field_array(at + 4, load32(record + at), stream, size, fields)


cdef inline size_t record_size(const u8* record) noexcept nogil:
    return <size_t>load16(record) + 2


cdef inline u32 record_kind(const u8* record) noexcept nogil:
    return load16(record + 2)


cdef inline size_t checked_size(Bytes records, size_t at) except 0 nogil:
    """The size of the type or symbol record at `at`, which is known to lie within `records` afterwards."""
    cdef size_t left = records.size - at
    cdef size_t size = record_size(records.data + at) if left >= 2 else 4
    if size < 4:
        fault(at, "record length {} is below 2", size - 2)
    if size > left:
        fault(at, "the record is cut short: it needs {} bytes and {} are left", size, left)
    return size


# A map has one u32 entry per record: the merged index times 2, plus ITEM for an id. Until the record is numbered the
# index is UNNUMBERED. A record that is left out has DROPPED, which reads as NOT_TRANSLATED.
cdef enum:
    UNNUMBERED = 0x20000000
    DROPPED = NOT_TRANSLATED << 1


# The first entries are borrowed from a precompiled header's object. They are shared and not copied, since there may
# be a million of them and thousands of users.
cdef struct Space:
    const u32* borrowed
    const u32* own
    size_t split
    size_t count


cdef inline Space make_space(object borrowed, object own, list held) except *:
    cdef Bytes low = borrow(borrowed, held), high = borrow(own, held)
    return Space(<const u32*>low.data, <const u32*>high.data, low.size // 4, (low.size + high.size) // 4)


cdef inline u32 entry_at(const Space* space, size_t position) noexcept nogil:
    return space.borrowed[position] if position < space.split else space.own[position - space.split]


cdef inline bint is_record_of(u32 entry, u32 stream) noexcept nogil:
    return entry != DROPPED and entry & ITEM == stream
