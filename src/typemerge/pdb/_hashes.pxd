from typemerge._base.native.buffers cimport load16, load32, u8, u32


cdef inline u32 hash_v1(const u8* name, size_t size) noexcept nogil:
    """Microsoft's LHashPbCb, which ignores letter case."""
    cdef u32 hash = 0
    cdef size_t word
    for word in range(size // 4):
        hash ^= load32(name + 4 * word)
    if size & 2:
        hash ^= load16(name + (size & ~(<size_t>3)))
    if size & 1:
        hash ^= name[size - 1]
    hash |= 0x20202020U
    hash ^= hash >> 11
    return hash ^ (hash >> 16)


cdef u32 crc32(const u8* data, size_t size) noexcept nogil
cdef u32 type_hash(const u8* record, size_t size) noexcept nogil
