# SHA-1, from FIPS 180-4.

from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport load32, rotl32, store32, swap32, u8, u32, u64

cdef extern from "sha1_blocks.h" nogil:
    const char* sha_instructions()
    void sha1_blocks_native(u32* state, const u8* data, size_t count)

cdef enum:
    SHA1_SIZE = 20


cdef inline u32 sha1_word(u32* w, int t) noexcept nogil:
    if t >= 16:
        w[t & 15] = rotl32(w[(t - 3) & 15] ^ w[(t - 8) & 15] ^ w[(t - 14) & 15] ^ w[t & 15], 1)
    return w[t & 15]


cdef inline void sha1_block(u32* state, const u8* block) noexcept nogil:
    cdef u32 w[16]
    cdef u32 a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], mixed
    cdef int t
    for t in range(16):
        w[t] = swap32(load32(block + 4 * t))
    for t in range(20):
        mixed = (d ^ (b & (c ^ d))) + 0x5A827999U + sha1_word(w, t)
        a, b, c, d, e = rotl32(a, 5) + mixed + e, a, rotl32(b, 30), c, d
    for t in range(20, 40):
        mixed = (b ^ c ^ d) + 0x6ED9EBA1U + sha1_word(w, t)
        a, b, c, d, e = rotl32(a, 5) + mixed + e, a, rotl32(b, 30), c, d
    for t in range(40, 60):
        mixed = ((b & c) | (d & (b | c))) + 0x8F1BBCDCU + sha1_word(w, t)
        a, b, c, d, e = rotl32(a, 5) + mixed + e, a, rotl32(b, 30), c, d
    for t in range(60, 80):
        mixed = (b ^ c ^ d) + 0xCA62C1D6U + sha1_word(w, t)
        a, b, c, d, e = rotl32(a, 5) + mixed + e, a, rotl32(b, 30), c, d
    state[0] += a
    state[1] += b
    state[2] += c
    state[3] += d
    state[4] += e


cdef inline void sha1_blocks(u32* state, const u8* data, size_t count, bint native) noexcept nogil:
    cdef size_t block
    if not native:
        for block in range(count):
            sha1_block(state, data + 64 * block)
    elif count:
        sha1_blocks_native(state, data, count)


cdef inline void sha1(const u8* data, size_t size, u8* digest, bint native) noexcept nogil:
    """`native` needs the processor's SHA instructions."""
    cdef u32 state[5]
    cdef u8 tail[128]
    cdef size_t left = size % 64, at
    cdef size_t tail_size = 64 if left < 56 else 128
    state[0], state[1], state[2], state[3], state[4] = 0x67452301U, 0xEFCDAB89U, 0x98BADCFEU, 0x10325476U, 0xC3D2E1F0U
    sha1_blocks(state, data, size // 64, native)
    memset(tail, 0, 64)  # In halves, because gcc clears more than that with a slow string instruction.
    memset(tail + tail_size - 64, 0, 64)
    memcpy(tail, data + size - left, left)
    tail[left] = 0x80
    store32(tail + tail_size - 8, swap32(<u32>(<u64>size >> 29)))
    store32(tail + tail_size - 4, swap32(<u32>(size << 3)))
    sha1_blocks(state, tail, tail_size // 64, native)
    for at in range(5):
        store32(digest + 4 * at, swap32(state[at]))
