# Double-double arithmetic (Dekker): a number is the unevaluated sum high + low of two doubles,
# which carries about 32 significant digits.
#
# A DoubleDouble holds one number in each SIMD lane. A scalar is the same number in every lane.
# Every rounding must happen as written, so the C compiler runs with -ffp-contract=off.

cdef struct DoubleDouble:
    vec high
    vec low

# Relative error of a short chain of operations: about 80 times the unit roundoff, 2**-106.
cdef double DOUBLE_DOUBLE_ROUNDOFF = 1e-30


cdef inline DoubleDouble dd_from_parts(vec high, vec low) noexcept nogil:
    cdef DoubleDouble result
    result.high = high
    result.low = low
    return result


cdef inline DoubleDouble dd_from_vector(vec high) noexcept nogil:
    return dd_from_parts(high, simd_zero())


cdef inline DoubleDouble dd_from_double(double value) noexcept nogil:
    return dd_from_vector(simd_broadcast(value))


cdef inline DoubleDouble dd_zero() noexcept nogil:
    return dd_from_double(0)


cdef inline double dd_to_double(DoubleDouble a) noexcept nogil:
    """Return the high part of the first lane."""
    return simd_get_first(a.high)


cdef inline DoubleDouble dd_negate(DoubleDouble a) noexcept nogil:
    return dd_from_parts(-a.high, -a.low)


cdef inline DoubleDouble dd_two_sum(vec a, vec b) noexcept nogil:
    """Return a + b exactly (Knuth's 2Sum)."""
    cdef vec rounded = a + b
    cdef vec b_part = rounded - a
    return dd_from_parts(rounded, (a - (rounded - b_part)) + (b - b_part))


cdef inline DoubleDouble dd_renormalize(DoubleDouble a) noexcept nogil:
    """Make the high part the rounded value of the number (Fast2Sum)."""
    cdef vec high = a.high + a.low
    return dd_from_parts(high, a.low - (high - a.high))


cdef inline DoubleDouble dd_add_unnormalized(DoubleDouble a, DoubleDouble b) noexcept nogil:
    """Return a + b without dd_renormalize, which a short chain needs only at its end."""
    cdef DoubleDouble result = dd_two_sum(a.high, b.high)
    return dd_from_parts(result.high, a.low + (result.low + b.low))


cdef inline DoubleDouble dd_multiply_unnormalized(DoubleDouble a, DoubleDouble b) noexcept nogil:
    """Return a * b without dd_renormalize."""
    cdef vec high = a.high * b.high
    cdef vec error = simd_product_error(a.high, b.high, high)
    return dd_from_parts(high, simd_fma(a.low, b.high, simd_fma(a.high, b.low, error)))


cdef inline DoubleDouble dd_add(DoubleDouble a, DoubleDouble b) noexcept nogil:
    return dd_renormalize(dd_add_unnormalized(a, b))


cdef inline DoubleDouble dd_subtract(DoubleDouble a, DoubleDouble b) noexcept nogil:
    return dd_add(a, dd_negate(b))


cdef inline DoubleDouble dd_multiply(DoubleDouble a, DoubleDouble b) noexcept nogil:
    return dd_renormalize(dd_multiply_unnormalized(a, b))


cdef inline DoubleDouble dd_multiply_add(
    DoubleDouble a, DoubleDouble b, DoubleDouble c
) noexcept nogil:
    """Return a * b + c."""
    return dd_add(c, dd_multiply_unnormalized(a, b))


cdef inline DoubleDouble dd_divide(DoubleDouble a, DoubleDouble b) noexcept nogil:
    """Return a / b: the float64 quotient, corrected by its remainder."""
    cdef vec quotient = a.high / b.high
    cdef DoubleDouble remainder = dd_multiply_add(dd_from_vector(-quotient), b, a)
    return dd_renormalize(dd_from_parts(quotient, remainder.high / b.high))


cdef inline DoubleDouble dd_sqrt(DoubleDouble a) noexcept nogil:
    """Return the square root, by one Newton step from float64. NaN where `a` is negative."""
    cdef DoubleDouble estimate = dd_from_vector(simd_sqrt(a.high))
    cdef DoubleDouble remainder = dd_multiply_add(dd_negate(estimate), estimate, a)
    cdef vec correction = remainder.high / (estimate.high + estimate.high)
    correction = simd_select_positive(a.high, correction, simd_zero())
    return dd_renormalize(dd_from_parts(estimate.high, correction))


cdef inline DoubleDouble dd_hypot(DoubleDouble a, DoubleDouble b) noexcept nogil:
    """Return sqrt(a² + b²). The squares are not guarded against overflow."""
    return dd_sqrt(dd_multiply_add(a, a, dd_multiply(b, b)))


cdef inline DoubleDouble dd_add_pairwise(DoubleDouble a, DoubleDouble b, int stage) noexcept nogil:
    """The double-double counterpart of simd_add_pairwise. The result is not renormalized."""
    return dd_add_unnormalized(
        dd_from_parts(
            simd_shuffle_even(a.high, b.high, stage), simd_shuffle_even(a.low, b.low, stage)
        ),
        dd_from_parts(
            simd_shuffle_odd(a.high, b.high, stage), simd_shuffle_odd(a.low, b.low, stage)
        ),
    )


cdef inline DoubleDouble dd_reduce_add(DoubleDouble a) noexcept nogil:
    """Return the sum of the lanes, in every lane."""
    cdef int stage
    for stage in range(count_shuffle_stages()):
        a = dd_add_pairwise(a, a, stage)
    return dd_two_sum(a.high, a.low)
