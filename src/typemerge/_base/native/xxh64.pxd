# XXH64 with seed 0, from its specification. Inline, because most inputs are a few dozen bytes.

from typemerge._base.native.buffers cimport load32, load64, rotl64, u8, u64

cdef extern from *:
    """
    #define XXH_PRIME1 0x9E3779B185EBCA87ULL
    #define XXH_PRIME2 0xC2B2AE3D27D4EB4FULL
    #define XXH_PRIME3 0x165667B19E3779F9ULL
    #define XXH_PRIME4 0x85EBCA77C2B2AE63ULL
    #define XXH_PRIME5 0x27D4EB2F165667C5ULL
    """
    const u64 XXH_PRIME1, XXH_PRIME2, XXH_PRIME3, XXH_PRIME4, XXH_PRIME5


cdef inline u64 xxh64_round(u64 accumulator, u64 lane) noexcept nogil:
    return rotl64(accumulator + lane * XXH_PRIME2, 31) * XXH_PRIME1


cdef inline u64 xxh64_merge(u64 total, u64 accumulator) noexcept nogil:
    return (total ^ xxh64_round(0, accumulator)) * XXH_PRIME1 + XXH_PRIME4


cdef inline u64 xxh64_avalanche(u64 total) noexcept nogil:
    total = (total ^ (total >> 33)) * XXH_PRIME2
    total = (total ^ (total >> 29)) * XXH_PRIME3
    return total ^ (total >> 32)


cdef inline u64 xxh64(const u8* data, size_t size) noexcept nogil:
    cdef size_t left = size
    cdef u64 total = XXH_PRIME5
    cdef u64 a, b, c, d
    if left >= 32:
        a, b, c, d = XXH_PRIME1 + XXH_PRIME2, XXH_PRIME2, 0, 0 - XXH_PRIME1
        while left >= 32:
            a = xxh64_round(a, load64(data))
            b = xxh64_round(b, load64(data + 8))
            c = xxh64_round(c, load64(data + 16))
            d = xxh64_round(d, load64(data + 24))
            data += 32
            left -= 32
        total = rotl64(a, 1) + rotl64(b, 7) + rotl64(c, 12) + rotl64(d, 18)
        total = xxh64_merge(xxh64_merge(xxh64_merge(xxh64_merge(total, a), b), c), d)
    total += size
    while left >= 8:
        total = rotl64(total ^ xxh64_round(0, load64(data)), 27) * XXH_PRIME1 + XXH_PRIME4
        data += 8
        left -= 8
    if left >= 4:
        total = rotl64(total ^ (load32(data) * XXH_PRIME1), 23) * XXH_PRIME2 + XXH_PRIME3
        data += 4
        left -= 4
    while left:
        total = rotl64(total ^ (data[0] * XXH_PRIME5), 11) * XXH_PRIME1
        data += 1
        left -= 1
    return xxh64_avalanche(total)
