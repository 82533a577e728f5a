# Double-double dot products by biased accumulation, in half of the usual operations.
#
# Given a bound B ≥ Σ |a b|, the high part of the sum starts from a bias above 2 B. It then always
# exceeds the next product, so its change d is computed exactly (the condition of Fast2Sum). One
# fused multiply-add gives a b - d, which is the error of both the product and the addition. The
# errors are relative to B, as in ordinary double-double summation.

cdef enum:
    # The roundoff of the low part grows with the length of a run. Up to this length it stays
    # below the double-double epsilon times B.
    BIASED_RUN_LENGTH = 16

cdef double BIAS_TO_BOUND_RATIO = 2.125  # the excess over 2 covers the roundoff of B

# PANEL_WIDTH left operands and one right operand. Element k of each is `k * step` from its start.
cdef struct PanelOperands:
    const double* left[PANEL_WIDTH]
    const double* right
    Py_ssize_t low_offset
    Py_ssize_t step


cdef inline vec load_operand(const double* address, bint is_broadcast) noexcept nogil:
    return simd_broadcast(address[0]) if is_broadcast else simd_load(address)


cdef inline void accumulate_biased_run(
    DoubleDouble* sums, const vec* bounds, PanelOperands operands, Py_ssize_t start,
    Py_ssize_t stop, bint broadcast_left,
) noexcept nogil:
    """Add Σ left[i][k] * right[k] over k in start..stop to sums[i], without renormalizing.

    An element of `right` is a vector. So is one of `left`, or a scalar if `broadcast_left`, which
    is a constant at each call.
    """
    cdef vec biases[PANEL_WIDTH]
    cdef vec highs[PANEL_WIDTH]
    cdef vec lows[PANEL_WIDTH]
    cdef vec left_high, left_low, right_high, right_low, new_high, error
    cdef const double* left
    cdef Py_ssize_t k
    cdef int i
    for i in range(PANEL_WIDTH):
        biases[i] = bounds[i] * simd_broadcast(BIAS_TO_BOUND_RATIO)
        highs[i] = biases[i]
        lows[i] = simd_zero()
    for k in range(start, stop):
        right_high = simd_load(operands.right + k * operands.step)
        right_low = simd_load(operands.right + k * operands.step + operands.low_offset)
        for i in range(PANEL_WIDTH):
            left = operands.left[i] + k * operands.step
            left_high = load_operand(left, broadcast_left)
            left_low = load_operand(left + operands.low_offset, broadcast_left)
            new_high = simd_fma(left_high, right_high, highs[i])
            error = simd_product_error(left_high, right_high, new_high - highs[i])
            error = simd_fma(left_high, right_low, error)
            error = simd_fma(left_low, right_high, error)
            highs[i] = new_high
            lows[i] = lows[i] + error
    for i in range(PANEL_WIDTH):
        sums[i] = dd_add_unnormalized(sums[i], dd_from_parts(highs[i] - biases[i], lows[i]))


cdef inline void compute_panel_dot_products(
    DoubleDouble* sums, const double** left, Span right, Py_ssize_t length
) noexcept nogil:
    """Set sums[i] to the dot product of left[i] and `right` in each lane, for i < PANEL_WIDTH.

    All operands have the `low_offset` of `right`. The sums are not renormalized.
    """
    cdef PanelOperands operands
    cdef vec bounds[PANEL_WIDTH]
    cdef vec right_magnitude
    cdef Py_ssize_t vector_count = count_vectors(length)
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t stop, k
    cdef int i
    operands.right = right.high
    operands.low_offset = right.low_offset
    operands.step = LANE_COUNT
    for i in range(PANEL_WIDTH):
        operands.left[i] = left[i]
        sums[i] = dd_zero()
    while start < vector_count:
        stop = min(start + BIASED_RUN_LENGTH, vector_count)
        for i in range(PANEL_WIDTH):
            bounds[i] = simd_zero()
        for k in range(start, stop):
            right_magnitude = simd_abs(simd_load(right.high + k * LANE_COUNT))
            for i in range(PANEL_WIDTH):
                bounds[i] = simd_fma(
                    simd_abs(simd_load(left[i] + k * LANE_COUNT)), right_magnitude, bounds[i]
                )
        accumulate_biased_run(sums, bounds, operands, start, stop, broadcast_left=False)
        start = stop
