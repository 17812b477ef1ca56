# Sets of offsets, at a bit each, and the test for an offset in a string table.

from libc.string cimport memset

from typemerge._base.native.buffers cimport Bytes, Vector, extend, u8


cdef inline int clear_marks(Vector* marks, size_t limit) except -1 nogil:
    """Make an empty set for offsets below `limit`."""
    marks.size = 0
    memset(extend(marks, limit // 8 + 1), 0, limit // 8 + 1)
    return 0


cdef inline void mark(Vector* marks, size_t offset) noexcept nogil:
    marks.data[offset // 8] |= <u8>(1 << offset % 8)


cdef inline bint is_marked(const Vector* marks, size_t offset) noexcept nogil:
    """Any offset may be asked for."""
    return offset // 8 < marks.size and marks.data[offset // 8] >> offset % 8 & 1


cdef inline Bytes terminated(Bytes strings) noexcept nogil:
    """Cut off what follows the last NUL, so that any offset below the size starts a terminated string."""
    while strings.size and strings.data[strings.size - 1]:
        strings.size -= 1
    return strings
