# The declarations of include/simd.h, and the operations across lanes that are built from them.

cdef extern from "simd.h" nogil:
    # Declared as a double, so that Cython emits the arithmetic operators for it.
    ctypedef double vec
    enum:
        LANE_COUNT
        MICROKERNEL_WIDTH
    void prefetch(const void* address)
    void prefetch_to_second_level(const void* address)
    double read_double(const char* address)
    double read_float(const char* address)
    vec simd_broadcast(double value)
    double simd_get_first(vec a)
    vec simd_load(const void* address)
    void simd_store(void* address, vec a)
    void simd_store_nontemporal(double* address, vec a)
    void simd_store_fence()
    vec simd_load_partial(const double* address, Py_ssize_t count)
    void simd_store_partial(double* address, vec a, Py_ssize_t count)
    vec simd_gather_double(const char** rows, Py_ssize_t offset)
    vec simd_gather_float(const char** rows, Py_ssize_t offset)
    vec simd_sqrt(vec a)
    vec simd_abs(vec a)
    vec simd_select_positive(vec test, vec a, vec b)
    vec simd_select_nan(vec test, vec a, vec b)
    vec simd_shuffle_even(vec a, vec b, int stage)
    vec simd_shuffle_odd(vec a, vec b, int stage)
    vec simd_min(vec a, vec b)
    vec simd_max(vec a, vec b)
    vec simd_fma(vec a, vec b, vec c)
    vec simd_product_error(vec a, vec b, vec product)

# Upper bounds over all CPU levels. Cython needs them as constants, for the sizes of arrays.
cpdef enum:
    MAX_LANE_COUNT = 8

cdef enum:
    MAX_MICROKERNEL_WIDTH = 6


cdef inline vec simd_zero() noexcept nogil:
    return simd_broadcast(0)


cdef inline Py_ssize_t count_vectors(Py_ssize_t length) noexcept nogil:
    """Return the number of vectors that hold `length` values."""
    return <size_t>(length + LANE_COUNT - 1) // LANE_COUNT


cdef inline int count_shuffle_stages() noexcept nogil:
    """Return log2(LANE_COUNT), the number of stages of a transpose or a reduction."""
    return (LANE_COUNT > 1) + (LANE_COUNT > 2) + (LANE_COUNT > 4)


cdef inline vec simd_add_pairwise(vec a, vec b, int stage) noexcept nogil:
    """Add adjacent runs of 2**stage lanes. The sums from `a` and `b` alternate in the result."""
    return simd_shuffle_even(a, b, stage) + simd_shuffle_odd(a, b, stage)


cdef inline vec simd_reduce_add(vec a) noexcept nogil:
    """Return the sum of the lanes, in every lane."""
    cdef int stage
    for stage in range(count_shuffle_stages()):
        a = simd_add_pairwise(a, a, stage)
    return a


cdef inline double simd_sum_lanes(vec a) noexcept nogil:
    """Return the sum of the lanes, as a scalar."""
    return simd_get_first(simd_reduce_add(a))


cdef inline void simd_transpose(vec* block) noexcept nogil:
    """Transpose a square block of LANE_COUNT vectors in place."""
    cdef vec shuffled[MAX_LANE_COUNT]
    cdef int stage, i
    for stage in range(count_shuffle_stages()):
        for i in range(LANE_COUNT // 2):
            shuffled[i] = simd_shuffle_even(block[2 * i], block[2 * i + 1], stage)
            shuffled[i + LANE_COUNT // 2] = simd_shuffle_odd(block[2 * i], block[2 * i + 1], stage)
        for i in range(LANE_COUNT):
            block[i] = shuffled[i]
