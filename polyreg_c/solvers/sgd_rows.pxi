# The rows that stochastic gradient descent steps on: expanded, optionally whitened, standardized,
# and transposed so that the terms of one row are contiguous.
#
# Whitening replaces the terms φ by L⁻¹φ, where L Lᵀ is their mean Gram matrix, by blocked forward
# substitution that is vectorized across the rows of a tile. The `whitening` array holds L below
# its diagonal, and the reciprocal pivots on it; a reciprocal of 0 drops a term.

cdef enum:
    # 4 x 2 sums hide the latency of a multiply-add, and need 6 loads for 8 of them.
    WHITENING_TERM_BLOCK_SIZE = 4
    WHITENING_VECTOR_BLOCK_SIZE = 2


cdef inline void whiten_block(
    Matrix terms, Matrix lower, Py_ssize_t first_term, Py_ssize_t first_row, int term_count,
    int vector_count,
) noexcept nogil:
    """Whiten `term_count` terms of `vector_count` vectors of rows. Earlier terms must be done."""
    cdef vec sums[WHITENING_TERM_BLOCK_SIZE][WHITENING_VECTOR_BLOCK_SIZE]
    cdef vec solved[WHITENING_VECTOR_BLOCK_SIZE]
    cdef vec multiplier, value
    cdef const double* factor_row
    cdef double* address
    cdef Py_ssize_t k
    cdef int term, vector, earlier
    for term in range(term_count):
        for vector in range(vector_count):
            sums[term][vector] = simd_zero()
    for k in range(first_term):
        for vector in range(vector_count):
            solved[vector] = simd_load(get_row(terms, k).high + first_row + vector * LANE_COUNT)
        for term in range(term_count):
            multiplier = simd_broadcast(get_row(lower, first_term + term).high[k])
            for vector in range(vector_count):
                sums[term][vector] = simd_fma(multiplier, solved[vector], sums[term][vector])
    for term in range(term_count):
        factor_row = get_row(lower, first_term + term).high + first_term
        for vector in range(vector_count):
            address = get_row(terms, first_term + term).high + first_row + vector * LANE_COUNT
            value = sums[term][vector]
            for earlier in range(term):
                value = simd_fma(simd_broadcast(factor_row[earlier]), sums[earlier][vector], value)
            sums[term][vector] = (simd_load(address) - value) * simd_broadcast(factor_row[term])
            simd_store(address, sums[term][vector])


cdef inline void whiten_terms(
    Tile tile, Matrix lower, Py_ssize_t first_term, int term_count
) noexcept nogil:
    """Whiten `term_count` terms of every row of a tile."""
    cdef Py_ssize_t row = 0
    while row + WHITENING_VECTOR_BLOCK_SIZE * LANE_COUNT <= tile.padded_row_count:
        whiten_block(
            tile.workspace, lower, first_term, row, term_count, WHITENING_VECTOR_BLOCK_SIZE
        )
        row += WHITENING_VECTOR_BLOCK_SIZE * LANE_COUNT
    while row < tile.padded_row_count:
        whiten_block(tile.workspace, lower, first_term, row, term_count, 1)
        row += LANE_COUNT


cdef void whiten_tile(Tile tile, Matrix lower, Py_ssize_t term_count) noexcept nogil:
    """Replace the terms φ of an expanded tile by L⁻¹φ."""
    cdef Py_ssize_t term = 0
    while term + WHITENING_TERM_BLOCK_SIZE <= term_count:
        whiten_terms(tile, lower, term, WHITENING_TERM_BLOCK_SIZE)
        term += WHITENING_TERM_BLOCK_SIZE
    while term < term_count:
        whiten_terms(tile, lower, term, 1)
        term += 1


cdef void standardize_and_transpose(
    Tile tile, Matrix state, Matrix rows, Py_ssize_t term_count
) noexcept nogil:
    """Copy the standardized terms of an expanded tile to `rows`. ‖φ‖² replaces the first input."""
    cdef double* squared_norms = tile.values.high
    cdef Py_ssize_t row_count = tile.padded_row_count
    cdef const double* sources[MAX_LANE_COUNT]
    cdef vec offsets[MAX_LANE_COUNT]
    cdef vec scales[MAX_LANE_COUNT]
    cdef vec block[MAX_LANE_COUNT]
    cdef vec squares
    cdef double* out
    cdef Py_ssize_t term_vector, row_vector, row, lane, term
    memset(squared_norms, 0, sizeof(double) * row_count)
    for term_vector in range(count_vectors(term_count)):
        for lane in range(LANE_COUNT):
            term = term_vector * LANE_COUNT + lane  # in the padding, its scale is 0
            sources[lane] = get_row(tile.workspace, min(term, term_count - 1)).high
            offsets[lane] = simd_broadcast(get_row(state, SGD_TERM_OFFSET).high[term])
            scales[lane] = simd_broadcast(get_row(state, SGD_TERM_SCALE).high[term])
        out = rows.high + term_vector * LANE_COUNT
        for row_vector in range(count_vectors(row_count)):
            row = row_vector * LANE_COUNT
            for lane in range(LANE_COUNT):
                block[lane] = (simd_load(sources[lane] + row) - offsets[lane]) * scales[lane]
            squares = block[0] * block[0]
            for lane in range(1, LANE_COUNT):
                squares = simd_fma(block[lane], block[lane], squares)
            simd_store(squared_norms + row, simd_load(squared_norms + row) + squares)
            simd_transpose(block)
            for lane in range(LANE_COUNT):
                simd_store(out + lane * rows.stride, block[lane])
            out += LANE_COUNT * rows.stride


cdef int check_sgd_state(str kernel, const double[:, ::1] state, Py_ssize_t term_count) except -1:
    """Check that `state` has the layout of core/layout.pxi for `term_count` terms."""
    check_equal(kernel, "state.shape[0]", state.shape[0], SGD_STATE_ROW_COUNT)
    check_at_least(kernel, "state.shape[1]", state.shape[1], term_count)
    check_equal(kernel, "state.shape[1] % MAX_LANE_COUNT", state.shape[1] % MAX_LANE_COUNT, 0)
    return 0


cdef Tile open_sgd_tile(
    str kernel, Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, ::1] state, const double[:, ::1] whitening,
):
    """Check the arguments of load_sgd_rows, and return a tile over the whole table."""
    check_tree(kernel, table, normalization, tree)
    check_equal(kernel, "table.target_count", table.target_count, 1)
    check_sgd_state(kernel, state, tree.column_count)
    if whitening is not None:
        check_equal(kernel, "whitening.shape[0]", whitening.shape[0], tree.column_count)
        check_equal(kernel, "whitening.shape[1]", whitening.shape[1], tree.column_count)
    return open_tile(
        kernel, table, 0, table.row_count, workspace_rows=tree.node_count,
        use_double_double=False, min_rows=SHORT_TILE_ROWS, cache_bytes=SGD_TILE_BYTES,
    )


cdef inline int load_sgd_rows(
    Tile tile, const double[:, ::1] normalization, TermTree tree, const double[:, ::1] state,
    const double[:, ::1] whitening, Matrix rows,
) except -1 nogil:
    """Prepare the tile's next rows as standardize_and_transpose does. Return whether any remain."""
    cdef Py_ssize_t term_count = tree.column_count
    cdef double row_operation_count = 8 * (term_count + 32)  # the step included
    if not tile.load_next_rows():
        return False
    tile.normalize(normalization)
    tree.expand(tile, False)
    if whitening is not None:
        whiten_tile(tile, Matrix(<double*>&whitening[0, 0], 0, term_count), term_count)
        row_operation_count += term_count * term_count / 2
    standardize_and_transpose(
        tile, Matrix(<double*>&state[0, 0], 0, state.shape[1]), rows, term_count
    )
    check_signals_periodically(&tile.operation_count, tile.row_count * row_operation_count)
    return True
