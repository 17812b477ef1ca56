# XXH3 with 64 bits, seed 0 and the default secret, from its specification.

from typemerge._base.native.buffers cimport folded_product, load32, load64, rotl64, swap32, u8, u32, u64
from typemerge._base.native.xxh64 cimport XXH_PRIME1, XXH_PRIME2, XXH_PRIME3, XXH_PRIME4, XXH_PRIME5, xxh64_avalanche

cdef extern from *:
    """
    static const unsigned char XXH3_SECRET[] = {
        0xB8, 0xFE, 0x6C, 0x39, 0x23, 0xA4, 0x4B, 0xBE, 0x7C, 0x01, 0x81, 0x2C, 0xF7, 0x21, 0xAD, 0x1C,
        0xDE, 0xD4, 0x6D, 0xE9, 0x83, 0x90, 0x97, 0xDB, 0x72, 0x40, 0xA4, 0xA4, 0xB7, 0xB3, 0x67, 0x1F,
        0xCB, 0x79, 0xE6, 0x4E, 0xCC, 0xC0, 0xE5, 0x78, 0x82, 0x5A, 0xD0, 0x7D, 0xCC, 0xFF, 0x72, 0x21,
        0xB8, 0x08, 0x46, 0x74, 0xF7, 0x43, 0x24, 0x8E, 0xE0, 0x35, 0x90, 0xE6, 0x81, 0x3A, 0x26, 0x4C,
        0x3C, 0x28, 0x52, 0xBB, 0x91, 0xC3, 0x00, 0xCB, 0x88, 0xD0, 0x65, 0x8B, 0x1B, 0x53, 0x2E, 0xA3,
        0x71, 0x64, 0x48, 0x97, 0xA2, 0x0D, 0xF9, 0x4E, 0x38, 0x19, 0xEF, 0x46, 0xA9, 0xDE, 0xAC, 0xD8,
        0xA8, 0xFA, 0x76, 0x3F, 0xE3, 0x9C, 0x34, 0x3F, 0xF9, 0xDC, 0xBB, 0xC7, 0xC7, 0x0B, 0x4F, 0x1D,
        0x8A, 0x51, 0xE0, 0x4B, 0xCD, 0xB4, 0x59, 0x31, 0xC8, 0x9F, 0x7E, 0xC9, 0xD9, 0x78, 0x73, 0x64,
        0xEA, 0xC5, 0xAC, 0x83, 0x34, 0xD3, 0xEB, 0xC3, 0xC5, 0x81, 0xA0, 0xFF, 0xFA, 0x13, 0x63, 0xEB,
        0x17, 0x0D, 0xDD, 0x51, 0xB7, 0xF0, 0xDA, 0x49, 0xD3, 0x16, 0x55, 0x26, 0x29, 0xD4, 0x68, 0x9E,
        0x2B, 0x16, 0xBE, 0x58, 0x7D, 0x47, 0xA1, 0xFC, 0x8F, 0xF8, 0xB8, 0xD1, 0x7A, 0xD0, 0x31, 0xCE,
        0x45, 0xCB, 0x3A, 0x8F, 0x95, 0x16, 0x04, 0x28, 0xAF, 0xD7, 0xFB, 0xCA, 0xBB, 0x4B, 0x40, 0x7E,
    };
    """
    const u8* XXH3_SECRET

cdef enum:
    XXH3_SECRET_SIZE = 192
    XXH3_STRIPE = 64
    XXH3_STRIPES_IN_BLOCK = 16


cdef inline u64 swap64(u64 value) noexcept nogil:
    return <u64>swap32(<u32>value) << 32 | swap32(<u32>(value >> 32))


cdef inline u64 xxh3_avalanche(u64 value) noexcept nogil:
    value = (value ^ (value >> 37)) * 0x165667919E3779F9ULL
    return value ^ (value >> 32)


cdef inline u64 secret_pair(size_t at) noexcept nogil:
    return load64(XXH3_SECRET + at) ^ load64(XXH3_SECRET + at + 8)


cdef inline u64 xxh3_small(const u8* data, size_t size) noexcept nogil:
    cdef u64 low, high
    if size > 8:
        low, high = secret_pair(24) ^ load64(data), secret_pair(40) ^ load64(data + size - 8)
        return xxh3_avalanche(size + swap64(low) + high + folded_product(low, high))
    if size >= 4:
        low = secret_pair(8) ^ (load32(data + size - 4) | <u64>load32(data) << 32)
        low = (low ^ rotl64(low, 49) ^ rotl64(low, 24)) * 0x9FB21C651E98DF25ULL
        low = (low ^ ((low >> 35) + size)) * 0x9FB21C651E98DF25ULL
        return low ^ (low >> 28)
    if size:
        low = data[size - 1] | size << 8 | <u32>data[0] << 16 | <u32>data[size >> 1] << 24
        return xxh64_avalanche(low ^ load32(XXH3_SECRET) ^ load32(XXH3_SECRET + 4))
    return xxh64_avalanche(secret_pair(56))


cdef inline u64 xxh3_mix(const u8* data, size_t secret) noexcept nogil:
    cdef const u8* key = XXH3_SECRET + secret
    return folded_product(load64(data) ^ load64(key), load64(data + 8) ^ load64(key + 8))


cdef inline u64 xxh3_medium(const u8* data, size_t size) noexcept nogil:
    cdef u64 total = size * XXH_PRIME1
    cdef size_t piece
    if size <= 128:
        for piece in range((size + 31) // 32):
            total += xxh3_mix(data + 16 * piece, 32 * piece) + xxh3_mix(data + size - 16 * piece - 16, 32 * piece + 16)
        return xxh3_avalanche(total)
    for piece in range(8):
        total += xxh3_mix(data + 16 * piece, 16 * piece)
    total = xxh3_avalanche(total)
    for piece in range(8, size // 16):
        total += xxh3_mix(data + 16 * piece, 16 * (piece - 8) + 3)
    return xxh3_avalanche(total + xxh3_mix(data + size - 16, 119))


cdef inline void xxh3_accumulate(u64* sums, const u8* stripe, size_t secret) noexcept nogil:
    cdef size_t pair
    cdef u64 even, odd, keyed_even, keyed_odd
    for pair in range(4):
        even, odd = load64(stripe + 16 * pair), load64(stripe + 16 * pair + 8)
        keyed_even = even ^ load64(XXH3_SECRET + secret + 16 * pair)
        keyed_odd = odd ^ load64(XXH3_SECRET + secret + 16 * pair + 8)
        sums[2 * pair] += odd + <u32>keyed_even * (keyed_even >> 32)
        sums[2 * pair + 1] += even + <u32>keyed_odd * (keyed_odd >> 32)


cdef inline u64 xxh3_large(const u8* data, size_t size) noexcept nogil:
    cdef u64 sums[8]
    cdef u64 total = size * XXH_PRIME1, key
    cdef size_t stripe, word
    sums[0], sums[1], sums[2], sums[3] = 0xC2B2AE3DU, XXH_PRIME1, XXH_PRIME2, XXH_PRIME3
    sums[4], sums[5], sums[6], sums[7] = XXH_PRIME4, 0x85EBCA77U, XXH_PRIME5, 0x9E3779B1U
    for stripe in range((size - 1) // XXH3_STRIPE):
        xxh3_accumulate(sums, data + XXH3_STRIPE * stripe, 8 * (stripe % XXH3_STRIPES_IN_BLOCK))
        if (stripe + 1) % XXH3_STRIPES_IN_BLOCK == 0:
            for word in range(8):
                key = load64(XXH3_SECRET + XXH3_SECRET_SIZE - XXH3_STRIPE + 8 * word)
                sums[word] = (sums[word] ^ (sums[word] >> 47) ^ key) * 0x9E3779B1U
    xxh3_accumulate(sums, data + size - XXH3_STRIPE, XXH3_SECRET_SIZE - XXH3_STRIPE - 7)
    for word in range(4):
        total += xxh3_mix(<const u8*>(sums + 2 * word), 11 + 16 * word)
    return xxh3_avalanche(total)


cdef inline u64 xxh3(const u8* data, size_t size) noexcept nogil:
    return xxh3_small(data, size) if size <= 16 else xxh3_medium(data, size) if size <= 240 else xxh3_large(data, size)
