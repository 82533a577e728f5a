# Tukey's bisquare loss and the logistic loss, on vectors, and the elementary functions they need.
#
# A "derivative" is ψ, minus the derivative of the loss with respect to the prediction. The
# "curvature" is the second derivative.

cdef struct LossTerms:
    vec value
    vec derivative
    vec curvature

cdef enum:
    EXP_SERIES_PAIR_COUNT = 7  # (ln(2) / 2)**14 / 14! is 4e-18
    ATANH_SERIES_PAIR_COUNT = 8  # (1 / 3)**32 / 33 is 2e-17
    MIN_EXP_ARGUMENT = -708  # the exponential of this is still a normal number


cdef inline vec simd_exp_nonpositive(vec x) noexcept nogil:
    """Return exp(x) for x <= 0, as 2**k exp(r) with |r| <= ln(2) / 2. It underflows to 0."""
    # Cody and Waite's split of ln(2): the high part has 32 bits, so its product with k is exact.
    cdef vec ln2_high = simd_broadcast(6.93147180369123816490e-01)
    cdef vec ln2_low = simd_broadcast(1.90821492927058770002e-10)
    cdef vec inverse_ln2 = simd_broadcast(1.4426950408889634)
    # Adding 2**52 rounds to an integer, and leaves the biased exponent in the lowest bits.
    cdef vec rounding_offset = simd_broadcast(4503599627370496.0 + <double>FLOAT64_EXPONENT_BIAS)
    cdef vec lower_limit = simd_broadcast(MIN_EXP_ARGUMENT)
    cdef vec limited = simd_max(lower_limit, x)
    cdef vec rounded = simd_fma(limited, inverse_ln2, rounding_offset)
    cdef vec negated_exponent = rounding_offset - rounded
    cdef vec remainder = simd_fma(negated_exponent, ln2_high, limited)
    remainder = simd_fma(negated_exponent, ln2_low, remainder)

    # The Taylor series, as two independent Horner recurrences for its even and odd powers.
    cdef double inverse_factorial = 1
    cdef int order, index, lane
    for order in range(1, 2 * EXP_SERIES_PAIR_COUNT + 1):
        inverse_factorial /= order
    cdef vec square = remainder * remainder
    cdef vec even_series = simd_zero()
    cdef vec odd_series = simd_zero()
    for index in range(EXP_SERIES_PAIR_COUNT, 1, -1):
        inverse_factorial *= 2 * index
        odd_series = simd_fma(odd_series, square, simd_broadcast(inverse_factorial))
        inverse_factorial *= 2 * index - 1
        even_series = simd_fma(even_series, square, simd_broadcast(inverse_factorial))
    cdef vec series = simd_fma(odd_series, remainder, even_series)
    series = simd_fma(series, square, remainder) + simd_broadcast(1)

    cdef uint64_t bits[MAX_LANE_COUNT]
    simd_store(bits, rounded)
    for lane in range(LANE_COUNT):
        bits[lane] <<= FLOAT64_MANTISSA_BITS
    return simd_select_positive(lower_limit - x, simd_zero(), series * simd_load(bits))


cdef inline vec simd_log1p_fraction(vec x) noexcept nogil:
    """Return log(1 + x) for 0 <= x <= 1, as the Taylor series of 2 atanh(x / (2 + x))."""
    cdef vec ratio = x / (simd_broadcast(2) + x)
    cdef vec square = ratio * ratio
    cdef vec fourth_power = square * square
    cdef vec even_series = simd_zero()
    cdef vec odd_series = simd_zero()
    cdef int index
    for index in range(ATANH_SERIES_PAIR_COUNT - 1, -1, -1):
        even_series = simd_fma(even_series, fourth_power, simd_broadcast(2.0 / (4 * index + 1)))
        odd_series = simd_fma(odd_series, fourth_power, simd_broadcast(2.0 / (4 * index + 3)))
    return simd_fma(odd_series, square, even_series) * ratio


cdef inline LossTerms evaluate_logistic_loss(vec y, vec logit) noexcept nogil:
    """The loss -y log(p) - (1 - y) log(1 - p) with p = 1 / (1 + exp(-logit)), for 0 <= y <= 1.

    Both p and 1 - p keep their relative accuracy when they are tiny.
    """
    cdef vec one = simd_broadcast(1)
    cdef vec magnitude = simd_abs(logit)
    cdef vec odds = simd_exp_nonpositive(-magnitude)
    cdef vec major_probability = one / (one + odds)
    cdef vec minor_probability = odds * major_probability
    cdef vec major_fraction = simd_select_positive(logit, y, one - y)
    cdef vec minor_fraction = simd_select_positive(logit, one - y, y)
    cdef vec excess = major_fraction * minor_probability - minor_fraction * major_probability
    cdef LossTerms terms
    terms.value = simd_fma(minor_fraction, magnitude, simd_log1p_fraction(odds))
    terms.derivative = simd_select_positive(logit, excess, -excess)
    terms.curvature = major_probability * minor_probability
    return terms


cdef inline vec compute_logistic_value(vec y, vec logit) noexcept nogil:
    return evaluate_logistic_loss(y, logit).value


cdef inline vec compute_logistic_derivative(vec y, vec logit) noexcept nogil:
    return evaluate_logistic_loss(y, logit).derivative


cdef inline LossTerms evaluate_bisquare_loss(vec residual, double threshold) noexcept nogil:
    """The loss t² (1 - (1 - (r / t)²)³) / 6 within the threshold t, and t² / 6 beyond it.

    The value and the derivative are NaN if the residual is not finite.
    """
    cdef vec one = simd_broadcast(1)
    cdef vec three = simd_broadcast(3)
    cdef vec clipped = simd_min(simd_broadcast(threshold), simd_abs(residual))
    clipped = accumulate_nonfinite(clipped, residual)
    cdef vec ratio = clipped / simd_broadcast(threshold)
    cdef vec square = ratio * ratio
    cdef vec complement = one - square
    cdef LossTerms terms
    terms.value = clipped * clipped * (three - square * (three - square)) * simd_broadcast(1.0 / 6)
    terms.derivative = residual * (complement * complement)
    terms.curvature = complement * (one - simd_broadcast(5) * square)
    return terms


cdef inline vec compute_bisquare_value(vec residual, double threshold) noexcept nogil:
    return evaluate_bisquare_loss(residual, threshold).value


cdef inline vec compute_bisquare_derivative(vec residual, double threshold) noexcept nogil:
    return evaluate_bisquare_loss(residual, threshold).derivative
