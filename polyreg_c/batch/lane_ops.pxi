# Passes over the rows of a lane group, each of which serves LANE_COUNT fits at once.
#
# A row that a fit omits has weight 0 in that lane. A flag is a vector of 1 (true) and 0 (false).

from libc.float cimport DBL_MAX

cdef enum:
    # A product of this many mantissas in [1, 2) cannot overflow.
    MAX_MANTISSA_FACTOR_COUNT = 512

# The statistics of one input or the target, as in core/layout.pxi.
cdef struct LaneStatistics:
    vec minimum
    vec maximum
    vec center
    vec origin
    vec scale
    vec weighted_sum
    vec weighted_squares


@cython.final
cdef class LaneArena:
    """Owns the scratch arrays of a batch kernel."""

    cdef list buffers

    def __cinit__(self):
        self.buffers = []

    cdef vec* allocate(self, Py_ssize_t vector_count) except NULL:
        """Return uninitialized memory for `vector_count` vectors."""
        cdef ScratchBuffer buffer = allocate_scratch(vector_count * LANE_COUNT)
        self.buffers.append(buffer)
        return <vec*>buffer.data

    cdef void* allocate_bytes(self, Py_ssize_t byte_count) except NULL:
        return self.allocate(byte_count // sizeof(vec) + 1)


cdef inline vec lanes_load(LaneColumn column, Py_ssize_t row) noexcept nogil:
    return simd_load(column.data + row * column.stride)


cdef inline void lanes_store(double* address, vec values) noexcept nogil:
    """Store at an aligned address. Unlike simd_store, this cannot alias a pointer or a size."""
    (<vec*>address)[0] = values


cdef inline vec lanes_keep(vec test, vec values) noexcept nogil:
    """Return `values` where test > 0, and 0 elsewhere."""
    return simd_select_positive(test, values, simd_zero())


cdef inline vec lanes_are_greater(vec a, vec b) noexcept nogil:
    """Return the flag a > b, which is false where either is NaN."""
    return lanes_keep(a - b, simd_broadcast(1))


cdef inline bint lanes_have_any(vec flag) noexcept nogil:
    return simd_sum_lanes(flag) > 0


cdef inline bint lanes_have_infinity(vec values) noexcept nogil:
    """Return whether some value is +infinity."""
    return lanes_have_any(lanes_are_greater(values, simd_broadcast(DBL_MAX)))


cdef inline vec lanes_floor_to_power_of_two(vec values) noexcept nogil:
    """Clear the mantissas of non-negative values. A subnormal value becomes 0."""
    cdef uint64_t bits[MAX_LANE_COUNT]
    cdef int lane
    simd_store(bits, values)
    for lane in range(LANE_COUNT):
        bits[lane] &= 0x7FF0000000000000ULL
    return simd_load(bits)


cdef inline void set_lane_normalization(LaneStatistics* statistics, bint shift) noexcept nogil:
    """Set the center, and the origin and power-of-two scale that map the range into [-1, 1]."""
    cdef vec half = simd_broadcast(0.5)
    statistics.center = half * statistics.minimum + half * statistics.maximum
    statistics.origin = statistics.center if shift else simd_zero()
    cdef vec magnitude = simd_max(
        statistics.maximum - statistics.origin, statistics.origin - statistics.minimum
    )
    statistics.scale = simd_select_positive(
        magnitude, half / lanes_floor_to_power_of_two(magnitude), simd_broadcast(1)
    )


cdef inline vec omit_missing_rows(
    LaneColumn column, LaneColumn weights, Py_ssize_t row_count, vec* out
) noexcept nogil:
    """Copy `weights` to `out`, with 0 where a value or a weight is NaN.

    Return the largest magnitude among the values, which shows whether one is infinite.
    """
    cdef vec largest = simd_zero()
    cdef vec values
    cdef Py_ssize_t row
    for row in range(row_count):
        values = lanes_load(column, row)
        largest = simd_max(simd_abs(values), largest)
        out[row] = simd_max(lanes_load(weights, row) + (values - values), simd_zero())
    return largest


cdef inline vec find_invalid_weights(LaneColumn weights, Py_ssize_t row_count) noexcept nogil:
    """Return a vector that is positive where a weight is negative or infinite."""
    cdef vec smallest = simd_zero()
    cdef vec largest = simd_zero()
    cdef Py_ssize_t row
    for row in range(row_count):
        smallest = simd_min(lanes_load(weights, row), smallest)
        largest = simd_max(lanes_load(weights, row), largest)
    return lanes_are_greater(largest, simd_broadcast(DBL_MAX)) - smallest


cdef inline vec sum_log_weights(const vec* weights, Py_ssize_t row_count) noexcept nogil:
    """Return Σ log w over the positive weights: add the exponents and multiply the mantissas."""
    cdef uint64_t bits[MAX_LANE_COUNT]
    cdef int64_t exponent_sums[MAX_LANE_COUNT]
    cdef double sums[MAX_LANE_COUNT]
    cdef double products[MAX_LANE_COUNT]
    cdef vec one = simd_broadcast(1)
    cdef vec product
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t row
    cdef int lane
    for lane in range(LANE_COUNT):
        sums[lane] = 0
    while start < row_count:
        product = one
        for lane in range(LANE_COUNT):
            exponent_sums[lane] = 0
        for row in range(start, min(start + MAX_MANTISSA_FACTOR_COUNT, row_count)):
            simd_store(bits, simd_select_positive(weights[row], weights[row], one))
            for lane in range(LANE_COUNT):
                exponent_sums[lane] += <int64_t>(bits[lane] >> 52) - 1023
                bits[lane] = (bits[lane] & 0x000FFFFFFFFFFFFFULL) | 0x3FF0000000000000ULL
            product = product * simd_load(bits)
        simd_store(products, product)
        for lane in range(LANE_COUNT):
            sums[lane] += log(products[lane]) + exponent_sums[lane] * log(2.0)
        start += MAX_MANTISSA_FACTOR_COUNT
    return simd_load(sums)


cdef inline vec find_min_above(
    LaneColumn column, const vec* weights, Py_ssize_t row_count, vec bound
) noexcept nogil:
    """Return the smallest value above `bound` in a row of positive weight, or infinity."""
    cdef vec result = simd_broadcast(INFINITY)
    cdef vec values
    cdef Py_ssize_t row
    for row in range(row_count):
        values = lanes_load(column, row)
        result = simd_select_positive(
            lanes_keep(weights[row], values - bound), simd_min(values, result), result
        )
    return result


cdef inline void find_lane_range(
    LaneColumn column, const vec* weights, Py_ssize_t row_count, LaneStatistics* statistics
) noexcept nogil:
    """Set the minimum and maximum over the rows of positive weight."""
    cdef vec minimum = simd_broadcast(INFINITY)
    cdef vec maximum = simd_broadcast(-INFINITY)
    cdef vec values
    cdef Py_ssize_t row
    for row in range(row_count):
        values = simd_select_positive(weights[row], lanes_load(column, row), simd_broadcast(NAN))
        minimum = simd_min(values, minimum)
        maximum = simd_max(values, maximum)
    statistics.minimum = minimum
    statistics.maximum = maximum


cdef inline bint find_unweighted_range(
    LaneColumn column, const LaneColumn* mask, Py_ssize_t row_count, LaneStatistics* statistics
) noexcept nogil:
    """Set the range of the values that are not NaN, in rows where `mask` is finite or NULL.

    Return whether all values of `column` are finite. A sum that overflows counts as not finite.
    """
    cdef vec total = simd_zero()
    cdef vec minimum[2]  # a pair of each halves the chains of dependent operations
    cdef vec maximum[2]
    cdef vec values[2]
    cdef vec mask_values
    cdef Py_ssize_t rows[2]
    cdef Py_ssize_t pair
    cdef int k
    for k in range(2):
        minimum[k] = simd_broadcast(INFINITY)
        maximum[k] = simd_broadcast(-INFINITY)
    for pair in range((row_count + 1) // 2):
        rows[0] = pair
        rows[1] = row_count - 1 - pair
        for k in range(2):
            values[k] = lanes_load(column, rows[k])
        total = total + (values[0] + values[1])
        for k in range(2):
            if mask != NULL:
                mask_values = lanes_load(mask[0], rows[k])
                values[k] = values[k] - (mask_values - mask_values)
            minimum[k] = simd_min(values[k], minimum[k])
            maximum[k] = simd_max(values[k], maximum[k])
    statistics.minimum = simd_min(minimum[0], minimum[1])
    statistics.maximum = simd_max(maximum[0], maximum[1])
    return isfinite(simd_sum_lanes(total))


cdef inline void normalize_lane_column(
    LaneColumn column, const LaneColumn* low_parts, const vec* weights, Py_ssize_t row_count,
    bint shift, LaneStatistics* statistics, vec* out, vec* weighted_out,
) noexcept nogil:
    """Complete `statistics`, whose range is set, and fill `out` with the normalized values.

    `weighted_out` receives those times the weights; it and `low_parts` may be NULL. Both outputs
    are 0 in rows of weight 0, and are padded with zeros to a multiple of ACCUMULATOR_COUNT rows.
    """
    cdef vec weighted_sum = simd_zero()
    cdef vec weighted_squares = simd_zero()
    cdef vec values, centered, weighted
    cdef Py_ssize_t row
    set_lane_normalization(statistics, shift)
    cdef vec center = statistics.center
    cdef vec scale = statistics.scale
    for row in range(row_count):
        values = lanes_load(column, row)
        centered = values - center
        if low_parts != NULL:
            centered = centered + lanes_load(low_parts[0], row)
        centered = lanes_keep(weights[row], centered * scale)
        weighted = weights[row] * centered
        weighted_sum = weighted_sum + weighted
        weighted_squares = weighted_squares + weighted * centered
        if not shift:
            centered = lanes_keep(weights[row], values * scale)
            weighted = weights[row] * centered
        out[row] = centered
        if weighted_out != NULL:
            weighted_out[row] = weighted
    statistics.weighted_sum = weighted_sum
    statistics.weighted_squares = weighted_squares
    pad_lane_rows(out, row_count)
    if weighted_out != NULL:
        pad_lane_rows(weighted_out, row_count)


cdef inline void pad_lane_rows(vec* values, Py_ssize_t row_count) noexcept nogil:
    """Append the zeros that sum_lane_terms may read."""
    cdef int k
    for k in range(ACCUMULATOR_COUNT - 1):
        values[row_count + k] = simd_zero()
