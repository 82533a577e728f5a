# The Fisher-Yates shuffle, on the SplitMix64 generator (Steele, Lea and Flood).

cdef enum:
    SHUFFLE_SIGNAL_CHECK_STEPS = 65536


cdef inline double draw_uniform(uint64_t* state) noexcept nogil:
    """Advance a SplitMix64 state, and return a uniform number in [0, 1) with 53 random bits."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    bits = bits ^ bits >> 31
    return <int64_t>(bits >> 11) * 2.0 ** -53


def shuffle_indices(Py_ssize_t[::1] indices, uint64_t seed):
    """Permute `indices` uniformly at random, in place."""
    cdef Py_ssize_t i, j, swapped
    cdef double operation_count = 0
    with nogil:
        for i in range(indices.shape[0] - 1, 0, -1):
            j = min(<Py_ssize_t>(draw_uniform(&seed) * (i + 1)), i)
            swapped = indices[i]
            indices[i] = indices[j]
            indices[j] = swapped
            if i % SHUFFLE_SIGNAL_CHECK_STEPS == 0:
                check_signals_periodically(&operation_count, 1e7)
