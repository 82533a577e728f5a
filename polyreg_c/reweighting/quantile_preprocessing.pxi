# The pass over all rows in Portnoy and Koenker's preprocessing for quantile regression.
#
# A row whose residual keeps its sign contributes a linear function to the pinball loss. Such rows
# are replaced by the sum b of their w ψ φ, where ψ is τ above the fit and τ - 1 below it.

# The states of a row. The other two are the signs 1 and -1 of a removed row's residual.
cpdef enum:
    WORKING_ROW = 0
    UNCLASSIFIED_ROW = 2

# The sums that follow b in the result.
cpdef enum:
    SIGN_VIOLATION_COLUMN = -2  # Σ w |r| over removed rows whose residual changed its sign
    PINBALL_LOSS_COLUMN = -1  # of all rows, with the residuals clipped

cdef enum:
    PREPROCESSING_SUM_COUNT = 2


def classify_quantile_rows(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] coefficients, double quantile, double residual_bound,
    const double[::1] band_widths, double band_factor, int8_t[::1] states, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Update `states`, and return b and the two sums as an array of shape (planes, 1, terms + 2).

    A row joins the working set if |r| <= band_factor * band_width, or if its sign has changed.
    """
    cdef str kernel = "classify_quantile_rows"
    check_single_polynomial(kernel, table, normalization, tree, coefficients)
    check_equal(kernel, "band_widths.shape[0]", band_widths.shape[0], table.row_count)
    check_equal(kernel, "states.shape[0]", states.shape[0], table.row_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.depth + 2,
        use_double_double=coefficients.shape[0] == 2, min_rows=MIN_TILE_ROWS_FOR_REDUCTION,
        cache_bytes=L1_TILE_BYTES,
    )
    cdef Py_ssize_t width = tree.column_count + PREPROCESSING_SUM_COUNT
    result = zeros((coefficients.shape[0], 1, width))
    cdef Span sums = get_row(as_matrix(result), 0)
    cdef Span polynomial = get_row(as_matrix(coefficients), 0)
    cdef double signs[MAX_TILE_ROWS]
    cdef vec zero = simd_zero()
    cdef vec one = simd_broadcast(1)
    cdef vec violation_sum = zero
    cdef vec loss_sum = zero
    cdef vec weight, residual, magnitude, old_sign, sign, derivative, band, is_removed
    cdef Span residuals
    cdef int8_t* tile_states
    cdef Py_ssize_t vector, i
    with nogil:
        memset(signs, 0, sizeof(signs))
        while tile.load_next_rows():
            tile.normalize(normalization)
            residuals = evaluate_tile_residuals(tree, tile, polynomial)
            tile_states = &states[tile.start]
            for i in range(tile.row_count):
                signs[i] = tile_states[i]
            for vector in range(count_vectors(tile.padded_row_count)):
                i = vector * LANE_COUNT
                weight = simd_load(tile.weights.high + i)
                residual = simd_load(residuals.high + i)
                magnitude = simd_abs(residual)
                sign = simd_select_positive(residual, one, -one)
                derivative = weight * simd_select_positive(
                    residual, simd_broadcast(quantile), simd_broadcast(quantile - 1)
                )
                loss_sum += derivative * sign * simd_min(magnitude, simd_broadcast(residual_bound))
                old_sign = simd_load(signs + i)
                old_sign = simd_select_positive(old_sign - one, sign, old_sign)  # if unclassified
                violation_sum += weight * simd_max(-old_sign * residual, zero)
                band = simd_load_partial(&band_widths[tile.start + i], tile.row_count - i)
                is_removed = simd_min(
                    old_sign * sign, magnitude - simd_broadcast(band_factor) * band
                )
                # Rows of weight 0 never join the working set.
                is_removed = simd_select_positive(weight, is_removed, one)
                simd_store(signs + i, simd_select_positive(is_removed, sign, zero))
                derivative = simd_select_positive(is_removed, derivative, zero)
                span_store_full(residuals, i, dd_from_vector(derivative))
            for i in range(tile.row_count):
                tile_states[i] = <int8_t>signs[i]
            accumulate_term_products(tree, tile, sums)
        sums.high[width + SIGN_VIOLATION_COLUMN] = simd_sum_lanes(violation_sum)
        sums.high[width + PINBALL_LOSS_COLUMN] = simd_sum_lanes(loss_sum)
    return result
