/* The SIMD vector type that every kernel is written on.
 *
 * `vec` holds LANE_COUNT doubles: the GCC/Clang vector extension, or one plain double with other
 * compilers. A "lane function" f(lane, argument) is a macro that gives the value of one lane. */
#ifndef POLYREG_SIMD_H
#define POLYREG_SIMD_H

#include <math.h>
#include <stddef.h>
#include <string.h>

#if defined(__GNUC__) || defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define prefetch(address) __builtin_prefetch(address)
#define prefetch_to_second_level(address) __builtin_prefetch(address, 0, 2)
/* Kernels pass block sizes as constants; only inlining turns their arrays into registers. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#if defined(__x86_64__)
#define IS_X86 1
#include <immintrin.h>
#endif

/* A block of 4 x MICROKERNEL_WIDTH accumulators and its operands fill the register file. */
#if defined(__AVX512F__)
enum { LANE_COUNT = 8, MICROKERNEL_WIDTH = 6 };
#define FOR_EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#elif defined(__AVX2__)
enum { LANE_COUNT = 4, MICROKERNEL_WIDTH = 3 };
#define FOR_EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#elif defined(__aarch64__)
enum { LANE_COUNT = 2, MICROKERNEL_WIDTH = 6 };
#define FOR_EACH_LANE(f, x) f(0, x), f(1, x)
#else
enum { LANE_COUNT = 2, MICROKERNEL_WIDTH = 2 };
#define FOR_EACH_LANE(f, x) f(0, x), f(1, x)
#endif

typedef double vec __attribute__((vector_size(8 * LANE_COUNT)));
typedef long long lane_mask __attribute__((vector_size(8 * LANE_COUNT)));
#define GET_LANE(vector, lane) (vector)[lane]
#define MAKE_VECTOR(f, x) ((vec){FOR_EACH_LANE(f, x)})
#if defined(__clang__)
#define SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, FOR_EACH_LANE(f, x))
#else
#define SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (lane_mask){FOR_EACH_LANE(f, x)})
#endif
#define SELECT(test, a, b) \
    ((vec)(((lane_mask)(test) & (lane_mask)(a)) | (~(lane_mask)(test) & (lane_mask)(b))))

#else /* no vector extension */
#define INLINE static __forceinline
#define prefetch(address) ((void)0)
#define prefetch_to_second_level(address) ((void)0)
enum { LANE_COUNT = 1, MICROKERNEL_WIDTH = 2 };
typedef double vec;
#define GET_LANE(vector, lane) (vector)
#define MAKE_VECTOR(f, x) (f(0, x))
#define SHUFFLE(a, b, f, x) (a)
#define SELECT(test, a, b) ((test) ? (a) : (b))
#endif

/* The tests that SELECT takes. With only SSE2, GCC 12 crashes on some uses of the operators. */
#if defined(IS_X86) && !defined(__AVX2__)
#define IS_GREATER(a, b) _mm_cmpgt_pd(a, b)
#define IS_EQUAL(a, b) _mm_cmpeq_pd(a, b)
#else
#define IS_GREATER(a, b) ((a) > (b))
#define IS_EQUAL(a, b) ((a) == (b))
#endif

/* Lane functions. */
#define LANE_CONSTANT(lane, x) x
#define LANE_SQRT(lane, a) sqrt(GET_LANE(a, lane))
#define LANE_ABS(lane, a) fabs(GET_LANE(a, lane))
#define LANE_FMA(lane, a) fma(GET_LANE(a, lane), GET_LANE(b, lane), GET_LANE(c, lane))
#define LANE_EVEN_INDEX(lane, run) (lane & run ? LANE_COUNT + lane - run : lane)
#define LANE_ODD_INDEX(lane, run) (LANE_EVEN_INDEX(lane, run) + run % LANE_COUNT)
#define LANE_GATHER(lane, read) read(rows[lane] + offset)

/* Unaligned scalar reads. */
INLINE double read_double(const char *address) {
    double value;
    memcpy(&value, address, sizeof value);
    return value;
}
INLINE double read_float(const char *address) {
    float value;
    memcpy(&value, address, sizeof value);
    return value;
}

INLINE vec simd_broadcast(double value) { return MAKE_VECTOR(LANE_CONSTANT, value); }
INLINE double simd_get_first(vec a) { return GET_LANE(a, 0); }
INLINE vec simd_load(const void *address) {
    vec a;
    memcpy(&a, address, sizeof a);
    return a;
}
INLINE void simd_store(void *address, vec a) { memcpy(address, &a, sizeof a); }
INLINE vec simd_sqrt(vec a) { return MAKE_VECTOR(LANE_SQRT, a); }

/* Lane i is the value at byte `offset` of rows[i]. */
INLINE vec simd_gather_double(const char **rows, ptrdiff_t offset) {
    return MAKE_VECTOR(LANE_GATHER, read_double);
}
INLINE vec simd_gather_float(const char **rows, ptrdiff_t offset) {
    return MAKE_VECTOR(LANE_GATHER, read_float);
}

INLINE vec simd_abs(vec a) { return MAKE_VECTOR(LANE_ABS, a); }

/* a where test > 0, and b elsewhere (also where test is NaN). */
INLINE vec simd_select_positive(vec test, vec a, vec b) {
    return SELECT(IS_GREATER(test, simd_broadcast(0)), a, b);
}

/* a where test is NaN, and b elsewhere. */
INLINE vec simd_select_nan(vec test, vec a, vec b) { return SELECT(IS_EQUAL(test, test), b, a); }

/* The even, or the odd, runs of 2^stage lanes, from a and b in turn: one stage of a transpose or
 * of a pairwise reduction. Each is one fast instruction, which a general shuffle is not on AVX2. */
#define SHUFFLE_FOR_STAGE(f) \
    (stage == 0 ? SHUFFLE(a, b, f, 1) : stage == 1 ? SHUFFLE(a, b, f, 2) : SHUFFLE(a, b, f, 4))
INLINE vec simd_shuffle_even(vec a, vec b, int stage) { return SHUFFLE_FOR_STAGE(LANE_EVEN_INDEX); }
INLINE vec simd_shuffle_odd(vec a, vec b, int stage) { return SHUFFLE_FOR_STAGE(LANE_ODD_INDEX); }

#if defined(IS_X86) && defined(__AVX512F__)
#define INTRINSIC(operation) _mm512_##operation##_pd
#define MASKED_LOAD(address, count) _mm512_maskz_loadu_pd((1u << count) - 1, address)
#define MASKED_STORE(address, a, count) _mm512_mask_storeu_pd(address, (1u << count) - 1, a)
#elif defined(IS_X86) && defined(__AVX2__)
#define INTRINSIC(operation) _mm256_##operation##_pd
#define PREFIX_MASK(count) \
    _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), _mm256_setr_epi64x(0, 1, 2, 3))
#define MASKED_LOAD(address, count) _mm256_maskload_pd(address, PREFIX_MASK(count))
/* AMD's masked store is microcoded, and cannot be forwarded to a load. */
INLINE void store_prefix(double *address, vec a, ptrdiff_t count) {
    address[0] = a[0];
    if (count > 1)
        address[1] = a[1];
    if (count > 2)
        address[2] = a[2];
}
#define MASKED_STORE(address, a, count) store_prefix(address, a, count)
#else /* at most two lanes, so a partial vector is one value */
#define LANE_FIRST_ONLY(lane, address) (lane ? 0.0 : *address)
#define MASKED_LOAD(address, count) MAKE_VECTOR(LANE_FIRST_ONLY, address)
#define MASKED_STORE(address, a, count) (*address = simd_get_first(a))
#endif

/* Load or store min(count, LANE_COUNT) values, count >= 1. The other lanes load as 0. */
INLINE vec simd_load_partial(const double *address, ptrdiff_t count) {
    return count >= LANE_COUNT ? simd_load(address) : (vec)MASKED_LOAD(address, count);
}
INLINE void simd_store_partial(double *address, vec a, ptrdiff_t count) {
    if (count >= LANE_COUNT)
        simd_store(address, a);
    else
        MASKED_STORE(address, a, count);
}

/* Non-temporal store of an aligned vector. Other threads see it after simd_store_fence(). */
#ifdef INTRINSIC
#define simd_store_nontemporal(address, a) INTRINSIC(stream)(address, a)
#define simd_store_fence() _mm_sfence()
#else
#define simd_store_nontemporal(address, a) simd_store(address, a)
#define simd_store_fence() ((void)0)
#endif

/* simd_min and simd_max return b where either argument is NaN.
 * simd_fma is a * b + c, fused where the CPU has the instruction. */
#ifdef INTRINSIC
INLINE vec simd_min(vec a, vec b) { return INTRINSIC(min)(a, b); }
INLINE vec simd_max(vec a, vec b) { return INTRINSIC(max)(a, b); }
INLINE vec simd_fma(vec a, vec b, vec c) { return INTRINSIC(fmadd)(a, b, c); }
#else
INLINE vec simd_min(vec a, vec b) { return SELECT(IS_GREATER(b, a), a, b); }
INLINE vec simd_max(vec a, vec b) { return SELECT(IS_GREATER(a, b), a, b); }
#ifdef __aarch64__
INLINE vec simd_fma(vec a, vec b, vec c) { return MAKE_VECTOR(LANE_FMA, a); }
#else
INLINE vec simd_fma(vec a, vec b, vec c) { return a * b + c; }
#endif
#endif

/* Exactly a * b - product, where product is the rounded a * b. */
#if defined(INTRINSIC) || defined(__aarch64__)
INLINE vec simd_product_error(vec a, vec b, vec product) { return simd_fma(a, b, -product); }
#else
/* Veltkamp's split by 2^27 + 1, for Dekker's product. */
INLINE vec simd_split_high(vec a) {
    vec scaled = a * 134217729.0;
    return scaled - (scaled - a);
}
INLINE vec simd_product_error(vec a, vec b, vec product) {
    vec a_high = simd_split_high(a);
    vec a_low = a - a_high;
    vec b_high = simd_split_high(b);
    vec b_low = b - b_high;
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low;
}
#endif

#endif
