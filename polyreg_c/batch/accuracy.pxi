# The conditions under which a batch fit is accurate in float64. design.pxi defines G and κ.

# G has a relative roundoff of about ε √n. Up to κ ε √n = 1e-5, one step of iterative refinement
# reduces the error of the coefficients to 1e-10, and the standard errors keep five digits.
cdef const double MAX_BATCH_FACTOR_ERROR = 1e-5

# After refinement, the prediction for a row of weight w is in error by ε sqrt(κ min(κ, mean / w))
# times the residuals, where mean is the mean weight. This limit on the radicand makes it 1e-10.
cdef const double MAX_BATCH_ERROR_GROWTH = 1e11

# An input whose range is within this many units in the last place may be a rounded constant.
cdef const double MIN_BATCH_RANGE_ULPS = 16

# A variance about the midrange loses the digits of mean square / variance; this keeps nine.
cdef const double MIN_BATCH_RELATIVE_VARIANCE = 1e-7

# The scale of a term or the target, and the total weight, stay within this factor of 1, so that
# no product of them overflows.
cdef const double MAX_BATCH_SCALE = 1e100


cdef inline vec lanes_are_moderate(vec scale) noexcept nogil:
    """Return the flag 1 / MAX_BATCH_SCALE < scale < MAX_BATCH_SCALE."""
    return lanes_keep(
        simd_broadcast(MAX_BATCH_SCALE) - scale,
        lanes_are_greater(scale, simd_broadcast(1 / MAX_BATCH_SCALE)),
    )


cdef inline vec compute_lane_scatter(
    const LaneStatistics* statistics, vec inverse_total_weight
) noexcept nogil:
    """Return Σ w (u - mean)² of the normalized values u."""
    cdef vec mean = statistics.weighted_sum * inverse_total_weight
    return statistics.weighted_squares - mean * statistics.weighted_sum


cdef inline vec lanes_have_accurate_scatter(
    const LaneStatistics* statistics, vec scatter
) noexcept nogil:
    cdef vec threshold = simd_broadcast(MIN_BATCH_RELATIVE_VARIANCE) * statistics.weighted_squares
    return simd_broadcast(1) - lanes_are_greater(threshold, scatter)
