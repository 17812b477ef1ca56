# Sets of offsets, at a bit each.

from typemerge._base.native.buffers cimport Bytes, borrow, u8


cdef inline Bytes new_marks(size_t limit, list held) except *:
    """An empty set for offsets below `limit`, which lives as long as `held`."""
    return borrow(bytearray(limit // 8 + 1), held)


cdef inline void mark(Bytes marks, size_t offset) noexcept nogil:
    (<u8*>marks.data)[offset // 8] |= <u8>(1 << offset % 8)


cdef inline bint is_marked(Bytes marks, size_t offset) noexcept nogil:
    """Any offset may be asked for."""
    return offset // 8 < marks.size and marks.data[offset // 8] >> offset % 8 & 1
