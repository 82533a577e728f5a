# The loss of a polynomial on a table, and its decrease from another polynomial.
#
# With derivatives ψ₀ and ψ₁ at the predictions p₀ and p₁, and κ the inverse curvature,
#
#     loss(y, p₀) - loss(y, p₁) = (ψ₀ - ψ₁) (y - p₀ - κ (ψ₀ + ψ₁) / 2) + ψ₁ (p₁ - p₀).
#
# The first term vanishes for an outlier, so the decrease stays accurate however large outliers are.

cdef enum:
    LOSS_SUM = 0
    LOSS_DECREASE_SUM = 1
    COMPARISON_SUM_COUNT = 2


cdef inline void evaluate_rounded(
    TermTree tree, Tile tile, Span coefficients, double* out
) noexcept nogil:
    """Write a polynomial's float64 values to `out`."""
    cdef DoubleDouble value
    cdef Py_ssize_t vector
    evaluate_horner(tree, tile, coefficients)
    for vector in range(count_vectors(tile.padded_row_count)):
        value = span_load_full(get_row(tile.workspace, 0), vector * LANE_COUNT)
        simd_store(out + vector * LANE_COUNT, value.high + value.low)


def compare_losses(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] coefficients, Loss loss, double[::1] residuals, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Compare the first and the last row of `coefficients`, which may be the same row.

    Return a 1 x 1 x 2 array: Σ w loss of the last, and Σ w (loss of the first - loss of the last).
    The normalized residuals of the last are written to `residuals`, unless that is None.
    """
    cdef str kernel = "compare_losses"
    check_tree(kernel, table, normalization, tree)
    check_equal(kernel, "table.target_count", table.target_count, 1)
    check_in_range(kernel, "coefficients.shape[1]", coefficients.shape[1], 1, 2)
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], tree.column_count)
    if residuals is not None:
        check_equal(kernel, "residuals.shape[0]", residuals.shape[0], table.row_count)
    cdef Matrix polynomials = as_matrix(coefficients)
    cdef Py_ssize_t stack_depth = tree.depth + 1
    cdef Py_ssize_t last = coefficients.shape[1] - 1
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=stack_depth + 2,
        use_double_double=polynomials.low_offset != 0, min_rows=MIN_TILE_ROWS_FOR_HORNER,
        cache_bytes=L1_STREAMING_TILE_BYTES,
    )
    result = zeros((1, 1, COMPARISON_SUM_COUNT))
    cdef double* totals = as_matrix(result).high
    cdef const double* targets = get_row(tile.values, table.input_count).high
    cdef double* old_values = get_row(tile.workspace, stack_depth).high
    cdef double* new_values = get_row(tile.workspace, stack_depth + last).high
    cdef vec half_inverse_curvature = simd_broadcast(0.5 * loss.inverse_curvature)
    cdef vec sums[COMPARISON_SUM_COUNT]
    cdef vec summands[COMPARISON_SUM_COUNT]
    cdef vec weight, old_residual, new_residual, old_derivative, new_derivative, step
    cdef Py_ssize_t vector, i, k
    for k in range(COMPARISON_SUM_COUNT):
        sums[k] = simd_zero()
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            evaluate_rounded(tree, tile, get_row(polynomials, 0), old_values)
            if last:
                evaluate_rounded(tree, tile, get_row(polynomials, last), new_values)
            for vector in range(count_vectors(tile.padded_row_count)):
                i = vector * LANE_COUNT
                old_residual = simd_load(targets + i) - simd_load(old_values + i)
                new_residual = simd_load(targets + i) - simd_load(new_values + i)
                step = simd_load(new_values + i) - simd_load(old_values + i)
                old_derivative = compute_clipped_derivative(loss, old_residual)
                new_derivative = compute_clipped_derivative(loss, new_residual)
                summands[LOSS_SUM] = compute_clipped_value(loss, new_residual)
                summands[LOSS_DECREASE_SUM] = new_derivative * step + (
                    (old_derivative - new_derivative)
                    * (old_residual - half_inverse_curvature * (old_derivative + new_derivative))
                )
                weight = simd_load(tile.weights.high + i)
                for k in range(COMPARISON_SUM_COUNT):
                    sums[k] = sums[k] + apply_row_weight(weight, summands[k])
            if residuals is not None:
                for i in range(tile.row_count):
                    residuals[tile.start + i] = targets[i] - new_values[i]
        for k in range(COMPARISON_SUM_COUNT):
            totals[k] = simd_sum_lanes(sums[k])
    return result
