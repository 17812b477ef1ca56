/* Everything in the kernels that depends on the compiler or the operating system. */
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
#define prefetch(p) __builtin_prefetch(p)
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
static inline uint32_t load_acquire(const uint32_t *p) {
    uint32_t v = *(const volatile uint32_t *)p;
    order_memory();
    return v;
}
static inline void store_release(uint32_t *p, uint32_t v) {
    order_memory();
    *(volatile uint32_t *)p = v;
}
#else
#error "typemerge needs gcc, clang or MSVC"
#endif

/* Zeroed memory for a hash table. Probes are random, so huge pages save a TLB miss on each. */
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
#include <sys/mman.h>
static inline void *table_alloc(size_t size) {
    void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (p == MAP_FAILED) return NULL;
    madvise(p, size, MADV_HUGEPAGE);
    return p;
}
static inline void table_free(void *p, size_t size) { if (p) munmap(p, size); }
#else
static inline void *table_alloc(size_t size) { return calloc(size, 1); }
static inline void table_free(void *p, size_t size) { (void)size; free(p); }
#endif

#endif
