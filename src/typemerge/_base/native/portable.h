/* What the kernels need that depends on the compiler or the operating system. The hashers' special instructions are
   in headers of their own, since those take long to compile. */
#ifndef TYPEMERGE_PORTABLE_H
#define TYPEMERGE_PORTABLE_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "typemerge needs a little-endian host"
#endif

/* Sections start at any file offset, so no load may assume alignment. */
static inline uint16_t load16(const uint8_t *p) { uint16_t v; memcpy(&v, p, 2); return v; }
static inline uint32_t load32(const uint8_t *p) { uint32_t v; memcpy(&v, p, 4); return v; }
static inline uint64_t load64(const uint8_t *p) { uint64_t v; memcpy(&v, p, 8); return v; }
static inline void store16(uint8_t *p, uint16_t v) { memcpy(p, &v, 2); }
static inline void store32(uint8_t *p, uint32_t v) { memcpy(p, &v, 4); }
static inline void store64(uint8_t *p, uint64_t v) { memcpy(p, &v, 8); }

static inline uint32_t rotl32(uint32_t v, int n) { return (v << n) | (v >> (32 - n)); }
static inline uint64_t rotl64(uint64_t v, int n) { return (v << n) | (v >> (64 - n)); }
static inline uint32_t swap32(uint32_t v) {
    return (v << 24) | ((v & 0xFF00) << 8) | ((v >> 8) & 0xFF00) | (v >> 24);
}

#if defined(__GNUC__) || defined(__clang__)
/* Without the empty asm, gcc takes a function that only prefetches to have no effect, and drops the calls. */
#define prefetch(p) do { __builtin_prefetch(p); __asm__ volatile(""); } while (0)
#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#elif defined(_MSC_VER)
#include <intrin.h>
#if defined(_M_ARM64) || defined(_M_ARM64EC)
#define prefetch(p) __prefetch(p)
#define order_memory() __dmb(_ARM64_BARRIER_ISH)
#else
#define prefetch(p) _mm_prefetch((const char *)(p), _MM_HINT_T0)
#define order_memory() _ReadWriteBarrier() /* x86 keeps the order itself; only the compiler must be told. */
#endif
static inline uint64_t load_acquire(const uint64_t *p) {
    uint64_t v = *(const volatile uint64_t *)p;
    order_memory();
    return v;
}
static inline void store_release(uint64_t *p, uint64_t v) {
    order_memory();
    *(volatile uint64_t *)p = v;
}
#else
#error "typemerge needs gcc, clang or MSVC"
#endif

/* Brings memory into the cache. Unlike a prefetch, a load also maps the pages of a file. */
static inline void sweep(const uint8_t *data, size_t size) {
    for (size_t at = 0; at < size; at += 64) (void)((const volatile uint8_t *)data)[at];
}

static inline size_t lowest_bit(uint64_t bits) {
#if defined(__GNUC__) || defined(__clang__)
    return (size_t)__builtin_ctzll(bits);
#else
    unsigned long position;
    if (_BitScanForward(&position, (uint32_t)bits)) return position;
    _BitScanForward(&position, (uint32_t)(bits >> 32));
    return 32 + position;
#endif
}

/* The two halves of a 128-bit product, XORed. */
static inline uint64_t folded_product(uint64_t left, uint64_t right) {
#if defined(__SIZEOF_INT128__)
    return left * right ^ (uint64_t)((unsigned __int128)left * right >> 64);
#elif defined(_M_X64) || defined(_M_ARM64)
    return left * right ^ __umulh(left, right);
#else
    uint64_t low = (uint32_t)left, high = left >> 32;
    uint64_t middle = high * (uint32_t)right + (low * (uint32_t)right >> 32);
    uint64_t other = low * (right >> 32) + (uint32_t)middle;
    return left * right ^ (high * (right >> 32) + (middle >> 32) + (other >> 32));
#endif
}

/* The offset of the first NUL in data[at..size), or `size`. Names are short, so a call to memchr costs more than
   the search. Reads stay within data[0..size). */
#if defined(__SSE2__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#include <emmintrin.h>
static inline uint32_t nul_bits(const uint8_t *p) {
    return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)p), _mm_setzero_si128()));
}
static inline size_t find_nul(const uint8_t *data, size_t at, size_t size) {
    while (size >= 32 && at < size) {
        size_t start = at < size - 32 ? at : size - 32;
        uint32_t bits = (nul_bits(data + start) | nul_bits(data + start + 16) << 16) >> (at - start);
        if (bits) return at + lowest_bit(bits);
        at = start + 32;
    }
    while (at < size && data[at]) at++;
    return at < size ? at : size;
}
#else
static inline size_t find_nul(const uint8_t *data, size_t at, size_t size) {
    const uint8_t *end = at < size ? (const uint8_t *)memchr(data + at, 0, size - at) : NULL;
    return end ? (size_t)(end - data) : size;
}
#endif

/* CRC-32 by carry-less multiplication, from 0 and not inverted, of 16 bytes or more. Ask `has_clmul` first. */
#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
#include <tmmintrin.h>
#include <wmmintrin.h>
#if defined(_MSC_VER)
#include <intrin.h>
static inline int cpu_features(void) { int registers[4]; __cpuid(registers, 1); return registers[2]; }
#else
#include <cpuid.h>
static inline int cpu_features(void) { unsigned a, b, c = 0, d; __get_cpuid(1, &a, &b, &c, &d); return (int)c; }
#endif
static inline int has_clmul(void) { return (cpu_features() & 0x202) == 0x202; /* PCLMULQDQ and SSSE3. */ }
#if defined(__GNUC__) || defined(__clang__)
__attribute__((target("pclmul,ssse3")))
#endif
static inline uint32_t crc32_clmul(const uint8_t *data, size_t size) {
    /* Powers of x modulo the polynomial, bit-reversed: those that move a value on by 128 bits, and by 64. */
    const __m128i by128 = _mm_set_epi64x(0x0CCAA009E, 0x1751997D0), by64 = _mm_set_epi64x(0, 0x163CD6124);
    const __m128i barrett = _mm_set_epi64x(0x1F7011641, 0x1DB710641), low32 = _mm_set_epi32(0, 0, 0, -1);
    /* Leading zeros do not change this CRC, so the odd bytes are made the end of a first block. */
    size_t at = (size - 1) % 16 + 1;
    const __m128i rising = _mm_set_epi64x(0x0F0E0D0C0B0A0908, 0x0706050403020100);
    __m128i order = _mm_add_epi8(rising, _mm_set1_epi8((char)(at - 16)));
    __m128i sum = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)data), order), quotient;
    for (; at < size; at += 16) {
        sum = _mm_xor_si128(_mm_clmulepi64_si128(sum, by128, 0x00), _mm_clmulepi64_si128(sum, by128, 0x11));
        sum = _mm_xor_si128(sum, _mm_loadu_si128((const __m128i *)(data + at)));
    }
    sum = _mm_xor_si128(_mm_clmulepi64_si128(sum, by128, 0x10), _mm_srli_si128(sum, 8));
    sum = _mm_xor_si128(_mm_clmulepi64_si128(_mm_and_si128(sum, low32), by64, 0x00), _mm_srli_si128(sum, 4));
    quotient = _mm_and_si128(_mm_clmulepi64_si128(_mm_and_si128(sum, low32), barrett, 0x10), low32);
    sum = _mm_xor_si128(sum, _mm_clmulepi64_si128(quotient, barrett, 0x00));
    return (uint32_t)_mm_cvtsi128_si32(_mm_srli_si128(sum, 4));
}
#else
static inline int has_clmul(void) { return 0; }
static inline uint32_t crc32_clmul(const uint8_t *data, size_t size) { (void)data, (void)size; abort(); }
#endif

#ifdef __GLIBC__
#include <malloc.h>
static inline void trim_heap(void) { malloc_trim(0); }
#else
static inline void trim_heap(void) {}
#endif

/* `grow_block` is realloc. Only `free_block` may free what it returns. */
#if defined(_WIN32)
/* The process's heap has one lock, and the blocks that Python keeps cut it into ever more pieces. So each kernel has a
   heap of its own, whose handle precedes each block. If two threads both make one, that does no harm. */
typedef void *HANDLE; /* windows.h would take long to compile, and has macros with the names of COFF's fields. */
__declspec(dllimport) HANDLE __stdcall HeapCreate(unsigned long options, size_t initial, size_t most);
__declspec(dllimport) void *__stdcall HeapAlloc(HANDLE heap, unsigned long flags, size_t size);
__declspec(dllimport) int __stdcall HeapFree(HANDLE heap, unsigned long flags, void *block);
static inline void free_block(void *p) { if (p) HeapFree(((HANDLE *)p)[-2], 0, (HANDLE *)p - 2); }
static inline void *grow_block(void *p, size_t old_size, size_t size) {
    static HANDLE volatile shared;
    HANDLE heap = shared ? shared : (shared = HeapCreate(0, 0, 0));
    HANDLE *grown = heap ? (HANDLE *)HeapAlloc(heap, 0, size + 2 * sizeof(HANDLE)) : NULL;
    if (!grown) return NULL;
    grown[0] = heap;
    if (p) memcpy(grown + 2, p, old_size);
    free_block(p);
    return grown + 2;
}
#else
#if defined(__linux__)
#include <malloc.h>
#include <sys/mman.h>
#endif
static inline void free_block(void *p) { free(p); }
static inline void *grow_block(void *p, size_t old_size, size_t size) {
    uint8_t *block = (uint8_t *)realloc(p, size);
    (void)old_size;
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
    /* Huge pages save a page fault for every 4 KiB. The advice covers the block's whole mapping, since realloc cannot
       move one that has been split. */
    size_t before = (uintptr_t)block % 4096;
    if (block && size >= 4 << 20) madvise(block - before, before + malloc_usable_size(block), MADV_HUGEPAGE);
#endif
    return block;
}
#endif

/* Zeroed memory for a hash table. Probes are random, so huge pages save a TLB miss on each. */
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
static inline void *table_alloc(size_t size) {
    void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (p == MAP_FAILED) return NULL;
    madvise(p, size, MADV_HUGEPAGE);
    return p;
}
static inline void table_free(void *p, size_t size) { if (p) munmap(p, size); }
#else
/* Aligned to a cache line by hand. The byte before the table says how far it is from the block's start. */
static inline void *table_alloc(size_t size) {
    uint8_t *block = (uint8_t *)calloc(size + 64, 1);
    size_t skipped = 64 - (uintptr_t)block % 64;
    if (!block) return NULL;
    block[skipped - 1] = (uint8_t)skipped;
    return block + skipped;
}
static inline void table_free(void *p, size_t size) {
    (void)size;
    if (p) free((uint8_t *)p - ((uint8_t *)p)[-1]);
}
#endif

#endif
