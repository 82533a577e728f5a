# Leave-one-out influence measures of each row, and groups of rows with equal inputs.
#
# With weight w, residual r and leverage h, the deleted residual is d = r / (1 - h). For an error
# variance σ² on ν degrees of freedom, the estimate without the row is (ν σ² - w r d) / (ν - 1).

# Odd multipliers with well-mixed bits: 2**64 divided by the golden ratio, and the fraction of √3.
cdef uint64_t FIRST_HASH_MULTIPLIER = 0x9E3779B97F4A7C15ULL
cdef uint64_t SECOND_HASH_MULTIPLIER = 0xBB67AE8584CAA73BULL

cdef enum:
    # The rows of the result of compute_influence.
    INFLUENCE_RESIDUAL_SQUARES = 0
    INFLUENCE_PRESS = 1
    INFLUENCE_ROW_COUNT = 2
    INFLUENCE_SUM_COUNT = 3
    FINGERPRINT_WORD_COUNT = 2
    HASH_PREFETCH_DISTANCE = 16  # rows
    HASH_PROBE_OPERATION_COUNT = 50  # a cache miss, in multiply-adds


cdef void compute_fingerprints(Tile tile, uint64_t* out) noexcept nogil:
    """Hash each row's normalized inputs to 128 bits, by two multiply-xorshift chains.

    Each step is a bijection, so rows that differ in one input never collide.
    """
    cdef Py_ssize_t row, column
    cdef uint64_t first, second, bits
    cdef double value
    for row in range(tile.row_count):
        first = 0
        second = 0
        for column in range(tile.table.input_count):
            value = get_row(tile.values, column).high[row] + 0.0  # turns -0.0 into 0.0
            memcpy(&bits, &value, sizeof(double))
            first = (first ^ bits) * FIRST_HASH_MULTIPLIER
            first ^= first >> 32
            second = (second + ((bits << 32) | (bits >> 32))) * SECOND_HASH_MULTIPLIER
            second ^= second >> 29
        out[FINGERPRINT_WORD_COUNT * row] = first
        out[FINGERPRINT_WORD_COUNT * row + 1] = second


cdef int check_influence_output(str name, double[:, ::1] output, Table table) except -1:
    """Check that `output` has a value for each target and row."""
    cdef bint is_valid = (
        output.shape[0] == table.target_count and output.shape[1] == table.row_count
    )
    return check_argument(
        is_valid, "compute_influence", f"{name} must have shape (target_count, row_count)"
    )


def compute_influence(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] coefficients, const double[::1] error_variances, double dof,
    double parameter_count, double leverage_tolerance, double[::1] leverage,
    double[:, ::1] residuals, double[:, ::1] studentized_residuals, double[:, ::1] cooks_distances,
    double[:, ::1] sandwich_weights, uint64_t[:, ::1] fingerprints, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Fill rows start..stop of the outputs, whose 2-D float arrays have a row for each target.

    `leverage` holds ‖U⁻ᵀφ‖² on entry, and h on return. `error_variances` and `sandwich_weights`,
    which is (w d)², are for the normalized targets. `dof` is infinite if the variance is known.
    A row with 1 - h ≤ `leverage_tolerance` has d = NaN.

    Returns Σ w r², Σ w d² and the number of positive weights, of shape (1, 3, targets). The first
    is NaN if a value is not finite, or a weight is negative.
    """
    cdef str kernel = "compute_influence"
    cdef Py_ssize_t target_count = table.target_count
    check_tree(kernel, table, normalization, tree)
    check_equal(kernel, "coefficients.shape[1]", coefficients.shape[1], target_count)
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], tree.column_count)
    check_equal(kernel, "error_variances.shape[0]", error_variances.shape[0], target_count)
    check_equal(kernel, "leverage.shape[0]", leverage.shape[0], table.row_count)
    check_influence_output("residuals", residuals, table)
    check_influence_output("studentized_residuals", studentized_residuals, table)
    check_influence_output("cooks_distances", cooks_distances, table)
    check_influence_output("sandwich_weights", sandwich_weights, table)
    check_equal(kernel, "fingerprints.shape[0]", fingerprints.shape[0], table.row_count)
    check_equal(kernel, "fingerprints.shape[1]", fingerprints.shape[1], FINGERPRINT_WORD_COUNT)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.depth + 1,
        use_double_double=coefficients.shape[0] == 2, min_rows=MIN_TILE_ROWS_FOR_HORNER,
        cache_bytes=L1_STREAMING_TILE_BYTES,
    )
    result = zeros((1, INFLUENCE_SUM_COUNT, target_count))
    cdef double[:, :, ::1] sums = result
    cdef Matrix polynomials = as_matrix(coefficients)
    cdef Span predictions = get_row(tile.workspace, 0)
    cdef Span targets
    cdef DoubleDouble difference
    cdef vec zero = simd_zero()
    cdef vec one = simd_broadcast(1)
    cdef vec weight, sqrt_weight, hat, residual, deleted, deleted_squares, deleted_variance
    cdef vec residual_total, press_total, row_total, unscale, cook_scale, base_variance
    # The variance without a row is base_variance - variance_slope * w r d.
    cdef vec variance_slope = simd_broadcast(1 / (dof - 1) if dof > 1 else NAN)
    cdef Py_ssize_t target, column, vector, i, row, count
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            compute_fingerprints(tile, &fingerprints[tile.start, 0])
            for row in range(tile.row_count):
                # The variance of a row of weight 0 may have overflowed.
                if tile.weights.high[row] == 0:
                    leverage[tile.start + row] = 0
                leverage[tile.start + row] *= tile.weights.high[row]
            for target in range(target_count):
                column = table.input_count + target
                targets = get_row(tile.values, column)
                evaluate_horner(tree, tile, get_row(polynomials, target))
                unscale = simd_broadcast(1 / normalization[SCALE, column])
                cook_scale = simd_broadcast(1 / (parameter_count * error_variances[target]))
                base_variance = simd_broadcast(error_variances[target]) * (one + variance_slope)
                residual_total = zero
                press_total = zero
                row_total = zero
                for vector in range(count_vectors(tile.row_count)):
                    i = vector * LANE_COUNT
                    row = tile.start + i
                    count = tile.row_count - i
                    weight = simd_load(tile.weights.high + i)
                    sqrt_weight = simd_sqrt(weight) if table.is_weighted else weight
                    hat = simd_load_partial(&leverage[row], count)
                    difference = dd_subtract(
                        span_load_full(targets, i), span_load_full(predictions, i)
                    )
                    simd_store_partial(&residuals[target, row], difference.high * unscale, count)
                    # From here on, `residual` and `deleted` include the factor sqrt(w).
                    residual = sqrt_weight * simd_select_positive(weight, difference.high, zero)
                    deleted = residual / simd_select_positive(
                        one - hat - simd_broadcast(leverage_tolerance), one - hat,
                        simd_broadcast(NAN),
                    )
                    deleted_squares = deleted * deleted
                    deleted_variance = base_variance - variance_slope * residual * deleted
                    # Roundoff can make it negative where the other rows are fitted exactly.
                    deleted_variance = simd_select_positive(
                        -deleted_variance, zero, deleted_variance
                    )
                    simd_store_partial(
                        &studentized_residuals[target, row],
                        residual / simd_sqrt(deleted_variance * (one - hat)), count,
                    )
                    simd_store_partial(
                        &cooks_distances[target, row], deleted_squares * hat * cook_scale, count
                    )
                    simd_store_partial(
                        &sandwich_weights[target, row], deleted_squares * weight, count
                    )
                    residual_total = simd_fma(residual, residual, residual_total)
                    press_total = press_total + deleted_squares
                    row_total = row_total + simd_select_positive(weight, one, zero)
                sums[0, INFLUENCE_RESIDUAL_SQUARES, target] += simd_sum_lanes(residual_total)
                sums[0, INFLUENCE_PRESS, target] += simd_sum_lanes(press_total)
                sums[0, INFLUENCE_ROW_COUNT, target] += simd_sum_lanes(row_total)
    if not tile.is_finite:
        result[0, INFLUENCE_RESIDUAL_SQUARES] = NAN
    return result


def group_equal_rows(const uint64_t[:, ::1] fingerprints):
    """Number the distinct fingerprints in order of appearance.

    Returns each row's group and the number of groups. The hash table uses linear probing, and is
    at most half full.
    """
    check_equal(
        "group_equal_rows", "fingerprints.shape[1]", fingerprints.shape[1], FINGERPRINT_WORD_COUNT
    )
    cdef Py_ssize_t row_count = fingerprints.shape[0]
    cdef int slot_bit_count = 1
    while (<Py_ssize_t>1 << slot_bit_count) < 2 * row_count:
        slot_bit_count += 1
    # The high bits of a multiplicative hash are the best mixed.
    cdef int shift = 64 - slot_bit_count
    cdef Py_ssize_t slot_mask = (<Py_ssize_t>1 << slot_bit_count) - 1
    cdef Py_ssize_t[::1] slots = zeros(slot_mask + 1, "intp")  # 1 + a group's first row; 0 if free
    result = empty(row_count, "intp")
    cdef Py_ssize_t[::1] groups = result
    cdef Py_ssize_t group_count = 0
    cdef Py_ssize_t row, slot, first_row
    cdef double operation_count = 0
    with nogil:
        for row in range(row_count):
            if row + HASH_PREFETCH_DISTANCE < row_count:
                prefetch(&slots[fingerprints[row + HASH_PREFETCH_DISTANCE, 1] >> shift])
            slot = fingerprints[row, 1] >> shift
            first_row = slots[slot] - 1
            while first_row >= 0 and not (
                fingerprints[first_row, 0] == fingerprints[row, 0]
                and fingerprints[first_row, 1] == fingerprints[row, 1]
            ):
                slot = (slot + 1) & slot_mask
                first_row = slots[slot] - 1
            if first_row >= 0:
                groups[row] = groups[first_row]
            else:
                slots[slot] = row + 1
                groups[row] = group_count
                group_count += 1
            check_signals_periodically(&operation_count, HASH_PROBE_OPERATION_COUNT)
    return result, group_count
