# Unkeyed BLAKE3 with a 32-byte digest, from its specification.

from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport rotl32, u8, u32, u64

cdef enum:
    BLAKE3_SIZE = 32
    BLAKE3_BLOCK = 64
    BLAKE3_CHUNK = 1024
    CHUNK_START = 1
    CHUNK_END = 2
    PARENT = 4
    ROOT = 8


cdef inline void blake3_iv(u32* words) noexcept nogil:
    words[0], words[1], words[2], words[3] = 0x6A09E667U, 0xBB67AE85U, 0x3C6EF372U, 0xA54FF53AU
    words[4], words[5], words[6], words[7] = 0x510E527FU, 0x9B05688CU, 0x1F83D9ABU, 0x5BE0CD19U


cdef inline void blake3_mix(u32* v, int a, int b, int c, int d, u32 x, u32 y) noexcept nogil:
    v[a] += v[b] + x
    v[d] = rotl32(v[d] ^ v[a], 16)
    v[c] += v[d]
    v[b] = rotl32(v[b] ^ v[c], 20)
    v[a] += v[b] + y
    v[d] = rotl32(v[d] ^ v[a], 24)
    v[c] += v[d]
    v[b] = rotl32(v[b] ^ v[c], 25)


cdef inline void blake3_compress(u32* chain, const u32* block, u64 counter, u32 size, u32 flags) noexcept nogil:
    cdef u32 v[16]
    cdef u32 m[16]
    cdef int _, word
    memcpy(m, block, sizeof(m))
    memcpy(v, chain, BLAKE3_SIZE)
    blake3_iv(v + 8)
    v[12], v[13], v[14], v[15] = <u32>counter, <u32>(counter >> 32), size, flags
    for _ in range(7):
        blake3_mix(v, 0, 4, 8, 12, m[0], m[1])
        blake3_mix(v, 1, 5, 9, 13, m[2], m[3])
        blake3_mix(v, 2, 6, 10, 14, m[4], m[5])
        blake3_mix(v, 3, 7, 11, 15, m[6], m[7])
        blake3_mix(v, 0, 5, 10, 15, m[8], m[9])
        blake3_mix(v, 1, 6, 11, 12, m[10], m[11])
        blake3_mix(v, 2, 7, 8, 13, m[12], m[13])
        blake3_mix(v, 3, 4, 9, 14, m[14], m[15])
        m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8], m[9], m[10], m[11], m[12], m[13], m[14], m[15] = (
            m[2], m[6], m[3], m[10], m[7], m[0], m[4], m[13], m[1], m[11], m[12], m[5], m[9], m[14], m[15], m[8]
        )
    for word in range(8):
        chain[word] = v[word] ^ v[word + 8]


cdef inline void blake3_tree(const u8* data, size_t size, u64 chunk, u32 root, u32* chain) noexcept nogil:
    """The chaining value of the subtree whose first chunk has the number `chunk`."""
    cdef u32 block[16]
    cdef size_t left = BLAKE3_CHUNK
    cdef u32 flags = CHUNK_START
    blake3_iv(chain)
    if size > BLAKE3_CHUNK:
        while 2 * left < size:
            left *= 2
        blake3_tree(data, left, chunk, 0, block)
        blake3_tree(data + left, size - left, chunk + left // BLAKE3_CHUNK, 0, block + 8)
        blake3_compress(chain, block, 0, BLAKE3_BLOCK, PARENT | root)
        return
    while size > BLAKE3_BLOCK:
        memcpy(block, data, BLAKE3_BLOCK)
        blake3_compress(chain, block, chunk, BLAKE3_BLOCK, flags)
        data, size, flags = data + BLAKE3_BLOCK, size - BLAKE3_BLOCK, 0
    memset(block, 0, BLAKE3_BLOCK)
    memcpy(block, data, size)
    blake3_compress(chain, block, chunk, <u32>size, flags | CHUNK_END | root)


cdef inline void blake3(const u8* data, size_t size, u8* digest) noexcept nogil:
    cdef u32 chain[8]
    blake3_tree(data, size, 0, ROOT, chain)
    memcpy(digest, chain, BLAKE3_SIZE)
