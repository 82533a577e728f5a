# Weighted sums, minima and maxima of each column over all rows, and the checks of a normalization
# that follow from them. core/layout.pxi describes the array.

cdef enum:
    # Normalized values v must satisfy 2**-250 <= max |v|**degree <= 2**250. A moment is then within
    # 2**±500, and its product with the total weight and a low part stays in the normal range.
    MAX_TERM_EXPONENT = 250

    # A center that is k standard deviations from the mean costs a factor 1 + k² of relative
    # accuracy in the variance. With k = 8 that is 65, under two digits.
    MAX_CENTER_OFFSET_SQUARED = 64

    # A range of a few units in the last place can be the rounding of a constant, computed in
    # two or three operations.
    NEAR_CONSTANT_ULPS = 4

    FLOAT64_MANTISSA_BITS = 52
    FLOAT64_EXPONENT_BIAS = 1023

# Within these limits, the total weight (2**±333) times a moment (2**±500) cannot overflow.
cdef double MIN_TOTAL_WEIGHT = 1e-100
cdef double MAX_TOTAL_WEIGHT = 1e100


cdef object allocate_column_sums(Table table):
    """Return the column sums of no rows."""
    cdef Py_ssize_t width = table.column_count + WEIGHT_COLUMN_COUNT
    result = zeros((COLUMN_SUMS_ROW_COUNT, width))
    cdef double* column_sums = get_array_data(result)
    cdef Py_ssize_t column
    for column in range(table.column_count):
        column_sums[MINIMUM * width + column] = INFINITY
        column_sums[MAXIMUM * width + column] = -INFINITY
    column_sums[MINIMUM * width + width + TOTAL_WEIGHT_COLUMN] = INFINITY
    return result


cdef inline void store_range(
    double[:, ::1] column_sums, Py_ssize_t column, vec minimum, vec maximum
) noexcept nogil:
    """Store the least lane of `minimum` and the greatest lane of `maximum`."""
    cdef int stage
    for stage in range(count_shuffle_stages()):
        minimum = simd_min(
            simd_shuffle_even(minimum, minimum, stage), simd_shuffle_odd(minimum, minimum, stage)
        )
        maximum = simd_max(
            simd_shuffle_even(maximum, maximum, stage), simd_shuffle_odd(maximum, maximum, stage)
        )
    column_sums[MINIMUM, column] = simd_get_first(minimum)
    column_sums[MAXIMUM, column] = simd_get_first(maximum)


cdef inline void accumulate_column(
    Tile tile, const double[:, ::1] normalization, double[:, ::1] column_sums, Py_ssize_t column,
    bint is_weighted,
) noexcept nogil:
    """Add one column of the tile to `column_sums`. `is_weighted` is a constant at each call."""
    cdef const double* values = get_row(tile.values, column).high
    cdef vec center = simd_broadcast(normalization[CENTER, column])
    cdef vec scale = simd_broadcast(normalization[SCALE, column])
    cdef vec minimum = simd_broadcast(column_sums[MINIMUM, column])
    cdef vec maximum = simd_broadcast(column_sums[MAXIMUM, column])
    cdef vec sums = simd_zero()
    cdef vec squares = simd_zero()
    cdef vec value, weight, centered
    cdef Py_ssize_t vector
    for vector in range(count_vectors(tile.padded_row_count)):
        value = simd_load(values + vector * LANE_COUNT)
        weight = simd_load(tile.weights.high + vector * LANE_COUNT)
        centered = (value - center) * scale
        sums = sums + weight * centered
        squares = squares + weight * centered * centered
        if is_weighted:
            minimum = simd_min(
                simd_select_positive(weight, value, simd_broadcast(INFINITY)), minimum
            )
            maximum = simd_max(
                simd_select_positive(weight, value, simd_broadcast(-INFINITY)), maximum
            )
        else:
            minimum = simd_min(value, minimum)
            maximum = simd_max(value, maximum)
    column_sums[WEIGHTED_SUM, column] += simd_sum_lanes(sums)
    column_sums[WEIGHTED_SQUARES, column] += simd_sum_lanes(squares)
    store_range(column_sums, column, minimum, maximum)


cdef void accumulate_low_parts(
    Tile tile, const double[:, ::1] normalization, double[:, ::1] column_sums
) noexcept nogil:
    """Correct the sums of u for the low parts l: (u + l)² = u² + l (2 u + l)."""
    cdef Py_ssize_t column, vector, i
    cdef vec center, scale, centered, low_part, weighted_low_part, sums, squares
    for column in range(tile.table.column_count):
        center = simd_broadcast(normalization[CENTER, column])
        scale = simd_broadcast(normalization[SCALE, column])
        sums = simd_zero()
        squares = simd_zero()
        for vector in range(count_vectors(tile.padded_row_count)):
            i = vector * LANE_COUNT
            centered = (simd_load(get_row(tile.values, column).high + i) - center) * scale
            low_part = simd_load(get_row(tile.low_parts, column).high + i) * scale
            weighted_low_part = simd_load(tile.weights.high + i) * low_part
            sums = sums + weighted_low_part
            squares = squares + weighted_low_part * (centered + centered + low_part)
        column_sums[WEIGHTED_SUM, column] += simd_sum_lanes(sums)
        column_sums[WEIGHTED_SQUARES, column] += simd_sum_lanes(squares)


cdef void accumulate_weights(Tile tile, double[:, ::1] column_sums) noexcept nogil:
    """Add the tile's weights to the weight columns of `column_sums`.

    Σ log w takes one logarithm for each tile: add the exponents and multiply the mantissas.
    """
    cdef double mantissas[MAX_TILE_ROWS]
    cdef const double* weights = tile.weights.high
    cdef Py_ssize_t total_column = column_sums.shape[1] + TOTAL_WEIGHT_COLUMN
    cdef Py_ssize_t log_column = column_sums.shape[1] + LOG_WEIGHT_COLUMN
    cdef int64_t mantissa_mask = (<int64_t>1 << FLOAT64_MANTISSA_BITS) - 1
    cdef int64_t bits_of_one = <int64_t>FLOAT64_EXPONENT_BIAS << FLOAT64_MANTISSA_BITS
    cdef int64_t exponent_sum = 0
    cdef int64_t positive_count = 0
    cdef int64_t negative_count = 0
    cdef int64_t bits
    cdef vec product = simd_broadcast(1)
    cdef vec total = simd_zero()
    cdef vec minimum = simd_broadcast(column_sums[MINIMUM, total_column])
    cdef vec maximum = simd_broadcast(column_sums[MAXIMUM, total_column])
    cdef vec values
    cdef Py_ssize_t i, vector
    cdef int stage
    cdef double weight
    for i in range(tile.padded_row_count):
        weight = weights[i] if weights[i] > 0 else 1.0
        positive_count += weights[i] > 0
        negative_count += weights[i] < 0
        memcpy(&bits, &weight, 8)
        exponent_sum += (bits >> FLOAT64_MANTISSA_BITS) - FLOAT64_EXPONENT_BIAS
        bits = (bits & mantissa_mask) | bits_of_one
        memcpy(mantissas + i, &bits, 8)
    for vector in range(count_vectors(tile.padded_row_count)):
        product = product * simd_load(mantissas + vector * LANE_COUNT)
        values = simd_load(weights + vector * LANE_COUNT)
        total = total + values
        minimum = simd_min(simd_select_positive(values, values, simd_broadcast(INFINITY)), minimum)
        maximum = simd_max(values, maximum)
    store_range(column_sums, total_column, minimum, maximum)
    for stage in range(count_shuffle_stages()):
        product = (
            simd_shuffle_even(product, product, stage) * simd_shuffle_odd(product, product, stage)
        )
    column_sums[WEIGHTED_SUM, log_column] += log(simd_get_first(product)) + exponent_sum * log(2.0)
    column_sums[WEIGHTED_SUM, total_column] += (
        -INFINITY if negative_count else simd_sum_lanes(total)
    )
    column_sums[WEIGHTED_SQUARES, total_column] += positive_count


cdef inline void accumulate_unit_weights(Tile tile, double[:, ::1] column_sums) noexcept nogil:
    """The counterpart of accumulate_weights for a table without weights."""
    cdef Py_ssize_t total_column = column_sums.shape[1] + TOTAL_WEIGHT_COLUMN
    column_sums[WEIGHTED_SUM, total_column] += tile.row_count
    column_sums[WEIGHTED_SQUARES, total_column] += tile.row_count
    column_sums[MINIMUM, total_column] = 1
    column_sums[MAXIMUM, total_column] = 1


cdef void accumulate_column_sums(
    Tile tile, const double[:, ::1] normalization, double[:, ::1] column_sums
) noexcept nogil:
    """Add a tile that is not yet normalized to `column_sums`."""
    cdef Py_ssize_t column
    if tile.low_parts.high != NULL:
        accumulate_low_parts(tile, normalization, column_sums)
    if tile.table.is_weighted:
        accumulate_weights(tile, column_sums)
        for column in range(tile.table.column_count):
            accumulate_column(tile, normalization, column_sums, column, is_weighted=True)
    else:
        accumulate_unit_weights(tile, column_sums)
        for column in range(tile.table.column_count):
            accumulate_column(tile, normalization, column_sums, column, is_weighted=False)


cdef void accumulate_and_normalize_column(
    Tile tile, const double[:, ::1] normalization, double[:, ::1] column_sums, Py_ssize_t column
) noexcept nogil:
    """Fuse accumulate_column and Tile.normalize, for unit weights and pairs of full vectors."""
    cdef double* values = get_row(tile.values, column).high
    cdef vec center = simd_broadcast(normalization[CENTER, column])
    cdef vec scale = simd_broadcast(normalization[SCALE, column])
    cdef vec minimum = simd_broadcast(column_sums[MINIMUM, column])
    cdef vec maximum = simd_broadcast(column_sums[MAXIMUM, column])
    cdef bint is_shifted = normalization[ORIGIN, column] == normalization[CENTER, column]
    cdef vec origin = simd_broadcast(normalization[ORIGIN, column])
    cdef vec sums[2]
    cdef vec squares[2]
    cdef vec value, centered
    cdef Py_ssize_t pair, i
    cdef int k
    for k in range(2):
        sums[k] = simd_zero()
        squares[k] = simd_zero()
    for pair in range(tile.row_count // (2 * LANE_COUNT)):
        for k in range(2):
            i = (2 * pair + k) * LANE_COUNT
            value = simd_load(values + i)
            minimum = simd_min(value, minimum)
            maximum = simd_max(value, maximum)
            centered = (value - center) * scale
            sums[k] = sums[k] + centered
            squares[k] = simd_fma(centered, centered, squares[k])
            simd_store(values + i, centered if is_shifted else (value - origin) * scale)
    column_sums[WEIGHTED_SUM, column] += simd_sum_lanes(sums[0] + sums[1])
    column_sums[WEIGHTED_SQUARES, column] += simd_sum_lanes(squares[0] + squares[1])
    store_range(column_sums, column, minimum, maximum)


cdef void accumulate_and_normalize(
    Tile tile, const double[:, ::1] normalization, double[:, ::1] column_sums
) noexcept nogil:
    """Add a tile to `column_sums`, where a value that is not finite shows, and normalize it."""
    cdef Py_ssize_t column
    if (
        tile.table.is_weighted
        or tile.values.low_offset
        or tile.low_parts.high != NULL
        or tile.row_count % (2 * LANE_COUNT)
    ):
        accumulate_column_sums(tile, normalization, column_sums)
        tile.normalize(normalization)
        return
    accumulate_unit_weights(tile, column_sums)
    for column in range(tile.table.column_count):
        accumulate_and_normalize_column(tile, normalization, column_sums, column)


def compute_column_sums(
    Table table, const double[:, ::1] normalization, Py_ssize_t start, Py_ssize_t stop
):
    """Return the column sums of rows start..stop."""
    cdef str kernel = "compute_column_sums"
    check_equal(kernel, "normalization.shape[0]", normalization.shape[0], NORMALIZATION_ROW_COUNT)
    check_equal(kernel, "normalization.shape[1]", normalization.shape[1], table.column_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=0, use_double_double=False,
        min_rows=MIN_TILE_ROWS, cache_bytes=L2_TILE_BYTES,
    )
    result = allocate_column_sums(table)
    cdef double[:, ::1] column_sums = result
    with nogil:
        while tile.load_next_rows():
            accumulate_column_sums(tile, normalization, column_sums)
    return result


cpdef bint is_normalization_adequate(
    const double[:, ::1] normalization, const double[:, ::1] column_sums, int degree
) except -1:
    """Return whether sums of terms up to `degree` are accurate under `normalization`.

    Every center must be within 8 standard deviations of its column's mean, and the powers up to
    2 * degree of the normalized values must be far from overflow and underflow.
    """
    cdef str kernel = "is_normalization_adequate"
    cdef Py_ssize_t column_count = normalization.shape[1]
    cdef Py_ssize_t sums_width = column_count + WEIGHT_COLUMN_COUNT
    check_equal(kernel, "normalization.shape[0]", normalization.shape[0], NORMALIZATION_ROW_COUNT)
    check_equal(kernel, "column_sums.shape[0]", column_sums.shape[0], COLUMN_SUMS_ROW_COUNT)
    check_equal(kernel, "column_sums.shape[1]", column_sums.shape[1], sums_width)
    cdef double total_weight = column_sums[WEIGHTED_SUM, sums_width + TOTAL_WEIGHT_COLUMN]
    cdef double max_magnitude = ldexp(1, <int>MAX_TERM_EXPONENT // max(degree, 1))
    cdef double max_offset_squared = <double>MAX_CENTER_OFFSET_SQUARED
    cdef double minimum, maximum, origin, center, spacing, mean, squares, magnitude
    cdef Py_ssize_t column
    if not MIN_TOTAL_WEIGHT < total_weight < MAX_TOTAL_WEIGHT:
        return False
    for column in range(column_count):
        mean = column_sums[WEIGHTED_SUM, column] / total_weight
        squares = column_sums[WEIGHTED_SQUARES, column]
        if not isfinite(squares):
            return False
        # mean² <= k² * variance, with variance = squares / total_weight - mean². Values with low
        # parts may vary by less than the spacing of float64, and then no center is any closer.
        center = fabs(normalization[CENTER, column])
        spacing = (nextafter(center, INFINITY) - center) * normalization[SCALE, column]
        if not (
            fabs(mean) <= 0.5 * spacing or
            (max_offset_squared + 1) * mean * mean <= max_offset_squared * squares / total_weight
        ):
            return False
        minimum = column_sums[MINIMUM, column]
        maximum = column_sums[MAXIMUM, column]
        origin = normalization[ORIGIN, column]
        magnitude = max(maximum - origin, origin - minimum) * normalization[SCALE, column]
        if not (minimum == maximum == origin or 1 / max_magnitude <= magnitude <= max_magnitude):
            return False
    return True


cpdef bint has_near_constant_column(const double[:, ::1] column_sums) except -1:
    """Return whether some input or target varies, but only by roundoff."""
    check_equal(
        "has_near_constant_column", "column_sums.shape[0]", column_sums.shape[0],
        COLUMN_SUMS_ROW_COUNT,
    )
    cdef Py_ssize_t column
    cdef double maximum, value_range
    for column in range(column_sums.shape[1] - WEIGHT_COLUMN_COUNT):
        maximum = column_sums[MAXIMUM, column]
        value_range = maximum - column_sums[MINIMUM, column]
        if 0 < value_range <= <double>NEAR_CONSTANT_ULPS * DBL_EPSILON * fabs(maximum):
            return True
    return False
