/* SHA-1's compression function in the processor's own instructions, which do four of its 80 rounds at a time.
   Ask `sha_instructions` first. ghash/sha1.pxd has the portable function and the padding. */
#ifndef TYPEMERGE_SHA1_BLOCKS_H
#define TYPEMERGE_SHA1_BLOCKS_H

#include <stdlib.h>

#include "processor.h"

/* w0 to w3 hold the last 16 words of the message schedule. `next` replaces the oldest four, and is empty for as long
   as the block's own words last. `stage` counts twenty rounds, and must be a literal. */
#define SHA1_STEP(next, stage, oldest, second, third, newest) next(oldest, second, third, newest) SHA1_ROUNDS(stage, oldest)
#define SHA1_GIVEN(oldest, second, third, newest)
#define SHA1_16_ROUNDS(next, stage0, stage1, stage2, stage3) \
    SHA1_STEP(next, stage0, w0, w1, w2, w3) SHA1_STEP(next, stage1, w1, w2, w3, w0) \
    SHA1_STEP(next, stage2, w2, w3, w0, w1) SHA1_STEP(next, stage3, w3, w0, w1, w2)
#define SHA1_80_ROUNDS \
    SHA1_16_ROUNDS(SHA1_GIVEN, 0, 0, 0, 0) SHA1_16_ROUNDS(SHA1_EXPAND, 0, 1, 1, 1) \
    SHA1_16_ROUNDS(SHA1_EXPAND, 1, 1, 2, 2) SHA1_16_ROUNDS(SHA1_EXPAND, 2, 2, 2, 3) \
    SHA1_16_ROUNDS(SHA1_EXPAND, 3, 3, 3, 3)

#if defined(FOR_X64)
/* The instructions want the first word in the highest lane. Four rounds on, E is the old A rotated left by 30, and
   `sha1nexte` works it out from `earlier`. */
#define SHA1_LOAD(at) _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)(data + at)), reversed)
#define SHA1_EXPAND(oldest, second, third, newest) \
    oldest = _mm_sha1msg2_epu32(_mm_xor_si128(_mm_sha1msg1_epu32(oldest, second), third), newest);
#define SHA1_ROUNDS(stage, words) \
    with_e = _mm_sha1nexte_epu32(earlier, words), earlier = abcd, abcd = _mm_sha1rnds4_epu32(abcd, with_e, stage);

WITH_SHA static void sha1_blocks_native(uint32_t *state, const uint8_t *data, size_t count) {
    const __m128i reversed = _mm_set_epi64x(0x0001020304050607, 0x08090A0B0C0D0E0F);
    __m128i abcd = _mm_shuffle_epi32(_mm_loadu_si128((const __m128i *)state), 0x1B);
    __m128i e = _mm_set_epi32((int)state[4], 0, 0, 0);
    for (; count; count--, data += 64) {
        __m128i w0 = SHA1_LOAD(0), w1 = SHA1_LOAD(16), w2 = SHA1_LOAD(32), w3 = SHA1_LOAD(48);
        __m128i before = abcd, earlier = _mm_or_si128(_mm_slli_epi32(e, 2), _mm_srli_epi32(e, 30)), with_e;
        SHA1_80_ROUNDS
        e = _mm_sha1nexte_epu32(earlier, e);
        abcd = _mm_add_epi32(abcd, before);
    }
    _mm_storeu_si128((__m128i *)state, _mm_shuffle_epi32(abcd, 0x1B));
    state[4] = (uint32_t)_mm_extract_epi32(e, 3);
}

#elif defined(FOR_ARM64)
#define SHA1_LOAD(at) vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(data + at)))
#define SHA1_EXPAND(oldest, second, third, newest) oldest = vsha1su1q_u32(vsha1su0q_u32(oldest, second, third), newest);
#define SHA1_STAGE_0(words) vsha1cq_u32(abcd, e, vaddq_u32(words, vdupq_n_u32(0x5A827999u)))
#define SHA1_STAGE_1(words) vsha1pq_u32(abcd, e, vaddq_u32(words, vdupq_n_u32(0x6ED9EBA1u)))
#define SHA1_STAGE_2(words) vsha1mq_u32(abcd, e, vaddq_u32(words, vdupq_n_u32(0x8F1BBCDCu)))
#define SHA1_STAGE_3(words) vsha1pq_u32(abcd, e, vaddq_u32(words, vdupq_n_u32(0xCA62C1D6u)))
#define SHA1_ROUNDS(stage, words) a = vgetq_lane_u32(abcd, 0), abcd = SHA1_STAGE_##stage(words), e = vsha1h_u32(a);

WITH_SHA static void sha1_blocks_native(uint32_t *state, const uint8_t *data, size_t count) {
    for (; count; count--, data += 64) {
        uint32x4_t w0 = SHA1_LOAD(0), w1 = SHA1_LOAD(16), w2 = SHA1_LOAD(32), w3 = SHA1_LOAD(48);
        uint32x4_t abcd = vld1q_u32(state);
        uint32_t a, e = state[4];
        SHA1_80_ROUNDS
        vst1q_u32(state, vaddq_u32(abcd, vld1q_u32(state)));
        state[4] += e;
    }
}

#else
static void sha1_blocks_native(uint32_t *state, const uint8_t *data, size_t count) {
    (void)state, (void)data, (void)count;
    abort();
}
#endif

#endif
