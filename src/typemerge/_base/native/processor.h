/* Which of the optional instructions this compiler can emit, and whether this processor has them.

   The package is built for any processor of its architecture. A function that uses more is marked with WITH_SHA or
   WITH_VECTORS, and may be called only if `sha_instructions` or `vector_instructions` returns a name. */
#ifndef TYPEMERGE_PROCESSOR_H
#define TYPEMERGE_PROCESSOR_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) || defined(__clang__)
#define COMPILED_FOR(features) __attribute__((target(features)))
#else
#define COMPILED_FOR(features) /* MSVC emits any instruction that is asked for. */
#endif

/* Before version 19, clang-cl declares only the intrinsics that the whole file is compiled for. */
#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC) && \
    !(defined(_MSC_VER) && defined(__clang__) && __clang_major__ < 19)
#define FOR_X64
#define WITH_SHA COMPILED_FOR("sha,sse4.1")
#define WITH_VECTORS COMPILED_FOR("avx2")
#include <immintrin.h>

typedef struct { uint32_t eax, ebx, ecx, edx; } CpuidLeaf;
enum { CPUID1_ECX_SSE41 = 1 << 19, CPUID1_ECX_OSXSAVE = 1 << 27, CPUID7_EBX_AVX2 = 1 << 5, CPUID7_EBX_SHA = 1 << 29 };
enum { XCR0_XMM_AND_YMM = 6 };

#if defined(_MSC_VER)
#include <intrin.h>
static inline CpuidLeaf cpuid_leaf(int number) {
    int r[4];
    CpuidLeaf leaf;
    __cpuidex(r, number, 0);
    leaf.eax = r[0], leaf.ebx = r[1], leaf.ecx = r[2], leaf.edx = r[3];
    return leaf;
}
COMPILED_FOR("xsave") static inline uint32_t saved_registers(void) { return (uint32_t)_xgetbv(0); }
#else
static inline CpuidLeaf cpuid_leaf(int number) {
    CpuidLeaf leaf;
    __asm__("cpuid" : "=a"(leaf.eax), "=b"(leaf.ebx), "=c"(leaf.ecx), "=d"(leaf.edx) : "a"(number), "c"(0));
    return leaf;
}
static inline uint32_t saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static inline uint32_t extended_features(void) { return cpuid_leaf(0).eax >= 7 ? cpuid_leaf(7).ebx : 0; }
static inline const char *sha_instructions(void) {
    return (extended_features() & CPUID7_EBX_SHA) && (cpuid_leaf(1).ecx & CPUID1_ECX_SSE41) ? "SHA-NI" : NULL;
}
/* The operating system must also save the wide registers when it switches threads. */
static inline const char *vector_instructions(void) {
    if (!(extended_features() & CPUID7_EBX_AVX2) || !(cpuid_leaf(1).ecx & CPUID1_ECX_OSXSAVE)) return NULL;
    return (saved_registers() & XCR0_XMM_AND_YMM) == XCR0_XMM_AND_YMM ? "AVX2" : NULL;
}

/* Before version 16, clang does the same on ARM64. */
#elif (defined(__aarch64__) || defined(_M_ARM64)) && \
    !(defined(__clang__) && __clang_major__ < 16 && !defined(__ARM_FEATURE_CRYPTO))
#define FOR_ARM64
#if defined(__ARM_FEATURE_CRYPTO)
#define WITH_SHA
#elif defined(__clang__)
#define WITH_SHA COMPILED_FOR("sha2")
#else
#define WITH_SHA COMPILED_FOR("+crypto")
#endif
#define WITH_VECTORS
#include <arm_neon.h>

#if defined(__APPLE__)
static inline int has_sha1(void) { return 1; }
#elif defined(_WIN32)
/* Declared here because <windows.h> defines many of the names that the formats use. */
__declspec(dllimport) int __stdcall IsProcessorFeaturePresent(unsigned long feature);
static inline int has_sha1(void) { return IsProcessorFeaturePresent(30 /* PF_ARM_V8_CRYPTO_INSTRUCTIONS_AVAILABLE */); }
#elif defined(__linux__)
#include <sys/auxv.h>
static inline int has_sha1(void) { return (getauxval(AT_HWCAP) & HWCAP_SHA1) != 0; }
#else
static inline int has_sha1(void) { return 0; }
#endif
static inline const char *sha_instructions(void) { return has_sha1() ? "ARMv8 SHA" : NULL; }
static inline const char *vector_instructions(void) { return "NEON"; }

#else
static inline const char *sha_instructions(void) { return NULL; }
static inline const char *vector_instructions(void) { return NULL; }
#endif

#endif
