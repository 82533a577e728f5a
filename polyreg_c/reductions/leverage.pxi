# The quadratic form φᵀ(UᵀU)⁻¹φ = ‖U⁻ᵀφ‖² of each row: its leverage, or the variance of its
# prediction in units of σ². Forward substitution is vectorized across the rows of a tile.
#
# It is left-looking: a block of columns is first updated by all the columns before it, in a
# register-blocked matrix product, and then solved column by column.

cdef enum:
    # With ACCUMULATOR_COUNT vectors of rows, 12 accumulators: enough to hide the latency of two
    # multiply-add units, and few enough for the 16 registers of AVX2.
    LEVERAGE_BLOCK_COLUMNS = 3


cdef inline Py_ssize_t update_term_block(
    Matrix terms, Matrix factor, Py_ssize_t block_start, Py_ssize_t length
) noexcept nogil:
    """terms[j] -= Σ U[k, j] * terms[k], over k < block_start, for each j of a block, in float64.

    Only whole groups of ACCUMULATOR_COUNT vectors are updated. Returns the number of their rows.
    """
    cdef vec sums[LEVERAGE_BLOCK_COLUMNS][ACCUMULATOR_COUNT]
    cdef vec solved
    cdef double* block = get_row(terms, block_start).high
    cdef const double* multipliers
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t k, column, vector
    while i + ACCUMULATOR_COUNT * LANE_COUNT <= length:
        # The sums are negated, so that the products need no negation.
        for column in range(LEVERAGE_BLOCK_COLUMNS):
            for vector in range(ACCUMULATOR_COUNT):
                sums[column][vector] = -simd_load(
                    block + column * terms.stride + i + vector * LANE_COUNT
                )
        for k in range(block_start):
            multipliers = get_row(factor, k).high + block_start
            for vector in range(ACCUMULATOR_COUNT):
                solved = simd_load(get_row(terms, k).high + i + vector * LANE_COUNT)
                for column in range(LEVERAGE_BLOCK_COLUMNS):
                    sums[column][vector] = simd_fma(
                        simd_broadcast(multipliers[column]), solved, sums[column][vector]
                    )
        for column in range(LEVERAGE_BLOCK_COLUMNS):
            for vector in range(ACCUMULATOR_COUNT):
                simd_store(
                    block + column * terms.stride + i + vector * LANE_COUNT, -sums[column][vector]
                )
        i += ACCUMULATOR_COUNT * LANE_COUNT
    return i


cdef void solve_tile_terms(
    Matrix terms, Matrix factor, Py_ssize_t column_count, Py_ssize_t length
) noexcept nogil:
    """Replace the first `column_count` terms φ of each of `length` rows by U⁻ᵀφ."""
    cdef Py_ssize_t block_start = 0
    cdef Py_ssize_t updated_row_count = 0
    cdef Py_ssize_t j, k, first_row
    cdef Span term
    for j in range(column_count):
        if j % LEVERAGE_BLOCK_COLUMNS == 0:
            block_start = j
            updated_row_count = 0
            if not terms.low_offset and 0 < j <= column_count - LEVERAGE_BLOCK_COLUMNS:
                updated_row_count = update_term_block(terms, factor, block_start, length)
        term = get_row(terms, j)
        for k in range(block_start if updated_row_count == length else 0, j):
            first_row = updated_row_count if k < block_start else 0
            span_axpy(
                span_slice(term, first_row),
                dd_negate(matrix_get(factor, k, j)),
                span_slice(get_row(terms, k), first_row),
                length - first_row,
            )
        span_scale(term, divide_by_pivot(dd_from_double(1), get_row(factor, j), j), length)


def compute_leverage(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] factor, Py_ssize_t column_count, double[::1] out, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write ‖U⁻ᵀφ‖² to out[start:stop], where φ is the first `column_count` terms of a row."""
    cdef str kernel = "compute_leverage"
    check_tree(kernel, table, normalization, tree)
    check_in_range(
        kernel, "column_count", column_count, 0,
        min(tree.column_count, factor.shape[1], factor.shape[2]),
    )
    check_equal(kernel, "out.shape[0]", out.shape[0], table.row_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.node_count + 1,
        use_double_double=factor.shape[0] == 2, min_rows=MIN_TILE_ROWS, cache_bytes=L1_TILE_BYTES,
    )
    cdef Matrix upper = as_matrix(factor)
    cdef Matrix terms = tile.workspace
    cdef double* squared_norms = get_row(terms, tree.node_count).high
    cdef Py_ssize_t i, j, length
    cdef Span term
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            tree.expand(tile, False)
            length = tile.padded_row_count
            memset(squared_norms, 0, sizeof(double) * length)
            solve_tile_terms(terms, upper, column_count, length)
            for j in range(column_count):
                term = get_row(terms, j)
                for i in range(length):
                    squared_norms[i] += term.high[i] * term.high[i]
            memcpy(&out[tile.start], squared_norms, sizeof(double) * tile.row_count)
