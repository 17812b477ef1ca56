/* BLAKE3's compression function on eight unrelated blocks at once, one in each lane of the vector registers.
   Ask `vector_instructions` first. ghash/blake3_batch.pxd keeps the lanes filled. */
#ifndef TYPEMERGE_BLAKE3_LANES_H
#define TYPEMERGE_BLAKE3_LANES_H

#include <stdlib.h>

#include "processor.h"

enum { BLAKE3_LANES = 8 };

typedef struct {
    uint32_t chain[8][BLAKE3_LANES]; /* By word and then by lane. Replaced by the result. */
    uint32_t fresh[BLAKE3_LANES];    /* All ones where the chaining value is to be the IV, and otherwise zero. */
    uint32_t counter[BLAKE3_LANES], size[BLAKE3_LANES], flags[BLAKE3_LANES];
    const uint8_t *block[BLAKE3_LANES]; /* 64 bytes each, also in a lane that is idle. */
} Lanes;

/* These are macros because MinGW's gcc misaligns a 32-byte vector that is passed to a function. */
#if defined(FOR_X64)
typedef __m256i Words;
#define WORDS_LOAD(p) _mm256_loadu_si256((const __m256i *)(p))
#define WORDS_STORE(p, x) _mm256_storeu_si256((__m256i *)(p), x)
#define WORDS_ALL(value) _mm256_set1_epi32((int)(value))
#define WORDS_ADD(x, y) _mm256_add_epi32(x, y)
#define WORDS_XOR(x, y) _mm256_xor_si256(x, y)
#define WORDS_CHOOSE(mask, x, y) _mm256_or_si256(_mm256_and_si256(mask, x), _mm256_andnot_si256(mask, y))
#define WORDS_ROTATE(x, bits) _mm256_or_si256(_mm256_srli_epi32(x, bits), _mm256_slli_epi32(x, 32 - bits))
#define WORDS_SHUFFLE(x, high, low) _mm256_shuffle_epi8(x, _mm256_set_epi64x(high, low, high, low))
#define WORDS_ROTATE_16(x) WORDS_SHUFFLE(x, 0x0D0C0F0E09080B0A, 0x0504070601000302)
#define WORDS_ROTATE_8(x) WORDS_SHUFFLE(x, 0x0C0F0E0D080B0A09, 0x0407060500030201)
/* Each half of a register is transposed on its own, so the upper one gets the lane that is four further on. */
#define WORDS_ROW(block, at) _mm256_inserti128_si256( \
    _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)((block)[0] + (at)))), \
    _mm_loadu_si128((const __m128i *)((block)[4] + (at))), 1)
#define WORDS_ZIP_LOW(x, y) _mm256_unpacklo_epi32(x, y)
#define WORDS_ZIP_HIGH(x, y) _mm256_unpackhi_epi32(x, y)
#elif defined(FOR_ARM64)
typedef uint32x4_t Words;
#define WORDS_LOAD(p) vld1q_u32(p)
#define WORDS_STORE(p, x) vst1q_u32(p, x)
#define WORDS_ALL(value) vdupq_n_u32(value)
#define WORDS_ADD(x, y) vaddq_u32(x, y)
#define WORDS_XOR(x, y) veorq_u32(x, y)
#define WORDS_CHOOSE(mask, x, y) vbslq_u32(mask, x, y)
#define WORDS_ROTATE(x, bits) vsriq_n_u32(vshlq_n_u32(x, 32 - bits), x, bits)
#define WORDS_ROTATE_16(x) vreinterpretq_u32_u16(vrev32q_u16(vreinterpretq_u16_u32(x)))
#define WORDS_ROTATE_8(x) WORDS_ROTATE(x, 8)
#define WORDS_ROW(block, at) vreinterpretq_u32_u8(vld1q_u8((block)[0] + (at)))
#define WORDS_ZIP_LOW(x, y) vzip1q_u32(x, y)
#define WORDS_ZIP_HIGH(x, y) vzip2q_u32(x, y)
#endif

#if defined(FOR_X64) || defined(FOR_ARM64)
static const uint32_t BLAKE3_IV[8] = {
    0x6A09E667u, 0xBB67AE85u, 0x3C6EF372u, 0xA54FF53Au, 0x510E527Fu, 0x9B05688Cu, 0x1F83D9ABu, 0x5BE0CD19u,
};
/* The order in which each round takes the block's words: the specification's permutation, applied again and again. */
static const uint8_t BLAKE3_ORDER[7][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8},
    {3, 4, 10, 12, 13, 2, 7, 14, 6, 5, 9, 0, 11, 15, 8, 1},
    {10, 7, 12, 9, 14, 3, 13, 15, 4, 0, 11, 2, 5, 8, 1, 6},
    {12, 13, 9, 11, 15, 10, 14, 8, 7, 2, 5, 3, 0, 1, 6, 4},
    {9, 14, 11, 5, 8, 12, 15, 1, 13, 3, 0, 10, 2, 6, 4, 7},
    {11, 15, 5, 0, 1, 9, 8, 6, 14, 10, 2, 12, 3, 4, 7, 13},
};

#define BLAKE3_MIX(a, b, c, d, pair) \
    a = WORDS_ADD(WORDS_ADD(a, m[order[2 * pair]]), b), d = WORDS_XOR(d, a), d = WORDS_ROTATE_16(d); \
    c = WORDS_ADD(c, d), b = WORDS_XOR(b, c), b = WORDS_ROTATE(b, 12); \
    a = WORDS_ADD(WORDS_ADD(a, m[order[2 * pair + 1]]), b), d = WORDS_XOR(d, a), d = WORDS_ROTATE_8(d); \
    c = WORDS_ADD(c, d), b = WORDS_XOR(b, c), b = WORDS_ROTATE(b, 7);
#define BLAKE3_CHAIN(word) WORDS_CHOOSE(fresh, WORDS_ALL(BLAKE3_IV[word]), WORDS_LOAD(lanes->chain[word] + first))
#define BLAKE3_RESULT(word, x, y) WORDS_STORE(lanes->chain[word] + first, WORDS_XOR(x, y))

WITH_VECTORS static void blake3_compress_lanes(Lanes *lanes) {
    size_t first, word, round;
    for (first = 0; first < BLAKE3_LANES; first += sizeof(Words) / 4) {
        const uint8_t *const *block = lanes->block + first;
        Words m[16], fresh = WORDS_LOAD(lanes->fresh + first);
        Words a0 = BLAKE3_CHAIN(0), a1 = BLAKE3_CHAIN(1), a2 = BLAKE3_CHAIN(2), a3 = BLAKE3_CHAIN(3);
        Words b0 = BLAKE3_CHAIN(4), b1 = BLAKE3_CHAIN(5), b2 = BLAKE3_CHAIN(6), b3 = BLAKE3_CHAIN(7);
        Words c0 = WORDS_ALL(BLAKE3_IV[0]), c1 = WORDS_ALL(BLAKE3_IV[1]);
        Words c2 = WORDS_ALL(BLAKE3_IV[2]), c3 = WORDS_ALL(BLAKE3_IV[3]);
        Words d0 = WORDS_LOAD(lanes->counter + first), d1 = WORDS_ALL(0);
        Words d2 = WORDS_LOAD(lanes->size + first), d3 = WORDS_LOAD(lanes->flags + first);
        /* From four words of one block in each register, to one word of every block. */
        for (word = 0; word < 16; word += 4) {
            Words row0 = WORDS_ROW(block, 4 * word), row1 = WORDS_ROW(block + 1, 4 * word);
            Words row2 = WORDS_ROW(block + 2, 4 * word), row3 = WORDS_ROW(block + 3, 4 * word);
            Words even = WORDS_ZIP_LOW(row0, row2), odd = WORDS_ZIP_LOW(row1, row3);
            m[word] = WORDS_ZIP_LOW(even, odd), m[word + 1] = WORDS_ZIP_HIGH(even, odd);
            even = WORDS_ZIP_HIGH(row0, row2), odd = WORDS_ZIP_HIGH(row1, row3);
            m[word + 2] = WORDS_ZIP_LOW(even, odd), m[word + 3] = WORDS_ZIP_HIGH(even, odd);
        }
        for (round = 0; round < 7; round++) {
            const uint8_t *order = BLAKE3_ORDER[round];
            BLAKE3_MIX(a0, b0, c0, d0, 0) BLAKE3_MIX(a1, b1, c1, d1, 1)
            BLAKE3_MIX(a2, b2, c2, d2, 2) BLAKE3_MIX(a3, b3, c3, d3, 3)
            BLAKE3_MIX(a0, b1, c2, d3, 4) BLAKE3_MIX(a1, b2, c3, d0, 5)
            BLAKE3_MIX(a2, b3, c0, d1, 6) BLAKE3_MIX(a3, b0, c1, d2, 7)
        }
        BLAKE3_RESULT(0, a0, c0), BLAKE3_RESULT(1, a1, c1), BLAKE3_RESULT(2, a2, c2), BLAKE3_RESULT(3, a3, c3);
        BLAKE3_RESULT(4, b0, d0), BLAKE3_RESULT(5, b1, d1), BLAKE3_RESULT(6, b2, d2), BLAKE3_RESULT(7, b3, d3);
    }
}
#else
static void blake3_compress_lanes(Lanes *lanes) {
    (void)lanes;
    abort();
}
#endif

#endif
