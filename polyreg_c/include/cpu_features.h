/* Detection of the instruction sets that the CPU and the operating system support. */
#ifndef POLYREG_CPU_FEATURES_H
#define POLYREG_CPU_FEATURES_H

enum { CPU_LEVEL_BASELINE, CPU_LEVEL_AVX2, CPU_LEVEL_AVX512 };

#if (defined(__GNUC__) || defined(__clang__)) && defined(__x86_64__)
#include <cpuid.h>

static inline int has_all_bits(unsigned value, unsigned mask) { return (value & mask) == mask; }

/* The AVX2 level needs AVX2 and FMA; the AVX-512 level also needs AVX-512 F, DQ and VL.
 * XCR0 says which registers the operating system saves on a context switch. */
static inline int detect_cpu_level(void) {
    const unsigned leaf_1_fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28;
    const unsigned leaf_7_avx2 = 1u << 5;
    const unsigned leaf_7_avx512_f_dq_vl = 1u << 16 | 1u << 17 | 1u << 31;
    const unsigned xcr0_xmm_ymm = 0x06;
    const unsigned xcr0_opmask_zmm = 0xe0;
    unsigned eax, ebx, ecx, edx, xcr0;

    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all_bits(ecx, leaf_1_fma_osxsave_avx))
        return CPU_LEVEL_BASELINE;
    __asm__("xgetbv" : "=a"(xcr0), "=d"(edx) : "c"(0));
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx))
        return CPU_LEVEL_BASELINE;
    if (!has_all_bits(xcr0, xcr0_xmm_ymm) || !has_all_bits(ebx, leaf_7_avx2))
        return CPU_LEVEL_BASELINE;
    if (!has_all_bits(xcr0, xcr0_opmask_zmm) || !has_all_bits(ebx, leaf_7_avx512_f_dq_vl))
        return CPU_LEVEL_AVX2;
    return CPU_LEVEL_AVX512;
}
#else
static inline int detect_cpu_level(void) { return CPU_LEVEL_BASELINE; }
#endif

#endif
