# Leave-one-out errors of ridge for many alphas, in one pass over the rows.
#
# By the Sherman-Morrison formula, the residual of a row in the fit without it is r / (1 - h), where
# h = w φᵀ(G + αP)⁻¹φ is its leverage. The caller factors (G + αP)⁻¹ = Tᵀ diag(g) T, with the same T
# for each alpha, so that h = w Σ g (Tφ)². Each of the three steps is a matrix product on a tile.


cdef inline void multiply_tile_block(
    Matrix out, Matrix weights, Matrix source, Py_ssize_t first_row, Py_ssize_t row_count,
    Py_ssize_t inner_count, Py_ssize_t offset, int vector_count,
) noexcept nogil:
    """The float64 micro-kernel of multiply_tile: PANEL_WIDTH rows by `vector_count` vectors.

    `vector_count` is a constant at each call. Rows past `row_count` repeat the last one.
    """
    cdef vec sums[PANEL_WIDTH][MAX_MICROKERNEL_WIDTH]
    cdef vec operands[MAX_MICROKERNEL_WIDTH]
    cdef const double* weight_rows[PANEL_WIDTH]
    cdef vec multiplier
    cdef double* address
    cdef Py_ssize_t k
    cdef int i, vector
    for i in range(PANEL_WIDTH):
        weight_rows[i] = get_row(weights, min(first_row + i, row_count - 1)).high
        for vector in range(vector_count):
            sums[i][vector] = simd_zero()
    for k in range(inner_count):
        address = get_row(source, k).high + offset
        for vector in range(vector_count):
            operands[vector] = simd_load(address + vector * LANE_COUNT)
        for i in range(PANEL_WIDTH):
            multiplier = simd_broadcast(weight_rows[i][k])
            for vector in range(vector_count):
                sums[i][vector] = simd_fma(multiplier, operands[vector], sums[i][vector])
    for i in range(PANEL_WIDTH):
        address = get_row(out, min(first_row + i, row_count - 1)).high + offset
        for vector in range(vector_count):
            simd_store(address + vector * LANE_COUNT, sums[i][vector])


cdef void multiply_tile(
    Matrix out, Matrix weights, Matrix source, Py_ssize_t row_count, Py_ssize_t inner_count,
    Py_ssize_t length,
) noexcept nogil:
    """out[i] = Σ weights[i, k] * source[k], in the precision of `out`.

    i runs over `row_count` rows and k over `inner_count`. `length` is a multiple of LANE_COUNT.
    """
    cdef Py_ssize_t panel_count = (row_count + PANEL_WIDTH - 1) // PANEL_WIDTH
    cdef Py_ssize_t offset = 0
    cdef Py_ssize_t i, k, panel
    if out.low_offset:
        for i in range(row_count):
            span_fill(get_row(out, i), dd_zero(), length)
            for k in range(inner_count):
                if get_row(weights, i).high[k] != 0:
                    span_axpy(
                        get_row(out, i), matrix_get(weights, i, k), get_row(source, k), length
                    )
        return
    while offset + MICROKERNEL_WIDTH * LANE_COUNT <= length:
        for panel in range(panel_count):
            multiply_tile_block(
                out, weights, source, panel * PANEL_WIDTH, row_count, inner_count, offset,
                MICROKERNEL_WIDTH,
            )
        offset += MICROKERNEL_WIDTH * LANE_COUNT
    while offset < length:
        for panel in range(panel_count):
            multiply_tile_block(
                out, weights, source, panel * PANEL_WIDTH, row_count, inner_count, offset, 1
            )
        offset += LANE_COUNT


cdef inline Matrix get_workspace_rows(
    Tile tile, Py_ssize_t first_row, bint use_double_double
) noexcept nogil:
    """Return the tile's workspace from `first_row` on, in the given precision."""
    cdef Matrix rows = tile.workspace
    rows.high = get_row(rows, first_row).high
    if not use_double_double:
        rows.low_offset = 0
    return rows


cdef void convert_to_error_factors(
    Tile tile, Matrix forms, const double[::1] min_complements, int32_t* unresolved_counts
) noexcept nogil:
    """Replace each form φᵀ(G + αP)⁻¹φ by the float64 factor sqrt(w) / (1 - h).

    The alphas are ascending, so 1 - h is too. The factor is 0 for the leading alphas at which
    1 - h is not above `min_complements`, and they are counted in `unresolved_counts`.
    """
    cdef Py_ssize_t length = tile.padded_row_count
    cdef Py_ssize_t alpha_count = min_complements.shape[0]
    cdef Py_ssize_t alpha, vector, i
    cdef DoubleDouble complement
    cdef vec weights, margin
    cdef Span row
    for alpha in range(alpha_count):
        row = get_row(forms, alpha)
        for vector in range(count_vectors(length)):
            i = vector * LANE_COUNT
            weights = simd_load(tile.weights.high + i)
            complement = dd_multiply_add(
                dd_from_vector(-weights), span_load_full(row, i), dd_from_double(1)
            )
            margin = complement.high - simd_broadcast(min_complements[alpha])
            simd_store(
                row.high + i,
                simd_select_positive(margin, simd_sqrt(weights) / complement.high, simd_zero()),
            )
    for i in range(tile.row_count):
        unresolved_counts[i] = 0
        if tile.weights.high[i] > 0:
            for alpha in range(alpha_count):
                if get_row(forms, alpha).high[i] == 0:
                    unresolved_counts[i] = alpha + 1
            for alpha in range(unresolved_counts[i]):
                get_row(forms, alpha).high[i] = 0


cdef double sum_scaled_squares(
    Span targets, Span fitted, const double* factors, Py_ssize_t length
) noexcept nogil:
    """Return Σ (factor * (target - fitted))², without the rows whose factor is not positive."""
    cdef vec total = simd_zero()
    cdef vec factor, error
    cdef Py_ssize_t vector, i
    for vector in range(count_vectors(length)):
        i = vector * LANE_COUNT
        factor = simd_load(factors + i)
        if fitted.low_offset:
            error = dd_subtract(span_load_full(targets, i), span_load_full(fitted, i)).high
        else:
            error = simd_load(targets.high + i) - simd_load(fitted.high + i)
        error = simd_select_positive(factor, factor * error, simd_zero())
        total = simd_fma(error, error, total)
    return simd_sum_lanes(total)


def sum_leave_one_out_errors(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] transform, const double[:, :, ::1] gains,
    const double[:, :, ::1] coefficients, const double[::1] min_complements,
    int32_t[::1] unresolved_counts, Py_ssize_t start, Py_ssize_t stop,
):
    """Return Σ w (r / (1 - h))² over rows start..stop, with shape (1, alphas, targets).

    `transform` is T, and `gains` has a row g for each alpha, in ascending order of alpha. Row
    target * alphas + alpha of `coefficients` is the fit to all rows. The leverages have the
    precision of `transform`, and the residuals that of `coefficients`. A row is omitted from the
    sums of the first unresolved_counts[row] alphas, where 1 - h is not above `min_complements`.
    """
    cdef str kernel = "sum_leave_one_out_errors"
    cdef Py_ssize_t alpha_count = min_complements.shape[0]
    cdef Py_ssize_t rank = transform.shape[1]
    check_tree(kernel, table, normalization, tree)
    check_in_range(kernel, "transform.shape[2]", transform.shape[2], 0, tree.column_count)
    check_equal(kernel, "gains.shape[1]", gains.shape[1], alpha_count)
    check_equal(kernel, "gains.shape[2]", gains.shape[2], rank)
    check_equal(
        kernel, "coefficients.shape[1]", coefficients.shape[1], alpha_count * table.target_count
    )
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], tree.column_count)
    check_equal(kernel, "unresolved_counts.shape[0]", unresolved_counts.shape[0], table.row_count)
    cdef bint has_exact_leverage = transform.shape[0] == 2
    cdef bint has_exact_residuals = coefficients.shape[0] == 2
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.node_count + rank + 2 * alpha_count,
        use_double_double=has_exact_leverage or has_exact_residuals,
        min_rows=MIN_TILE_ROWS_FOR_HORNER, cache_bytes=L2_TILE_BYTES,
    )
    cdef Matrix terms = tile.workspace
    cdef Matrix projections = get_workspace_rows(tile, tree.node_count, has_exact_leverage)
    cdef Matrix factors = get_workspace_rows(tile, tree.node_count + rank, has_exact_leverage)
    cdef Matrix fitted = get_workspace_rows(
        tile, tree.node_count + rank + alpha_count, has_exact_residuals
    )
    cdef Matrix target_coefficients = as_matrix(coefficients)
    result = zeros((1, alpha_count, table.target_count))
    cdef double[:, :, ::1] sums = result
    cdef Py_ssize_t alpha, target, k, length
    cdef Span projection
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            tree.expand(tile, False)
            length = tile.padded_row_count
            multiply_tile(
                projections, as_matrix(transform), terms, rank, transform.shape[2], length
            )
            for k in range(rank):
                projection = get_row(projections, k)
                span_multiply(projection, projection, projection, length)
            multiply_tile(factors, as_matrix(gains), projections, alpha_count, rank, length)
            convert_to_error_factors(
                tile, factors, min_complements, &unresolved_counts[tile.start]
            )
            for target in range(table.target_count):
                target_coefficients.high = get_row(
                    as_matrix(coefficients), target * alpha_count
                ).high
                multiply_tile(
                    fitted, target_coefficients, terms, alpha_count, tree.column_count, length
                )
                for alpha in range(alpha_count):
                    sums[0, alpha, target] += sum_scaled_squares(
                        get_row(tile.values, table.input_count + target), get_row(fitted, alpha),
                        get_row(factors, alpha).high, length,
                    )
            check_signals_periodically(
                &tile.operation_count,
                <double>length * tree.column_count * (rank + coefficients.shape[1]),
            )
    return result
