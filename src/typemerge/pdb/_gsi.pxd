from libc.string cimport memcpy

from typemerge._base.native cimport Vector, align4, extend, store16, store32, u8, u16, u32

cdef enum:
    # S_PUB32 and the references to procedures have one shape: two u32, a u16, and the name.
    NAMED_FIRST = 4
    NAMED_OFFSET = 8
    NAMED_NUMBER = 12  # A public's section, or a reference's module.
    NAMED_NAME = 14
    LONGEST_RECORD = 0xFF00


cdef inline int add_named_record(
    Vector* records, u16 kind, u32 first, u32 offset, u16 number, const u8* name, size_t size
) except -1 nogil:
    """Return whether the name had to be cut."""
    cdef size_t kept = min(size, <size_t>(LONGEST_RECORD - NAMED_NAME - 1)), padded = align4(NAMED_NAME + kept + 1)
    cdef u8* record = extend(records, padded)
    store32(record + padded - 4, 0)
    store16(record, <u16>(padded - 2))
    store16(record + 2, kind)
    store32(record + NAMED_FIRST, first)
    store32(record + NAMED_OFFSET, offset)
    store16(record + NAMED_NUMBER, number)
    memcpy(record + NAMED_NAME, name, kept)
    return kept < size
