# Blocked Cholesky factorization without pivoting, which drops linearly dependent columns.
#
# The augmented Gram matrix [[ΦᵀΦ, ΦᵀY], [0, ‖y‖²]] has the factor [[U, QᵀY], [0, ‖residual‖]],
# where Φ = QU. The ratio U[j, j] / ‖φⱼ‖ is the sine of the angle between column j and the span of
# the earlier columns. Blocks of rows update the trailing matrix (right-looking); within a block,
# a panel is updated just before it is factorized (left-looking).


cdef inline void subtract_earlier_rows(
    Matrix factor, Py_ssize_t first_row, Py_ssize_t row, Py_ssize_t width
) noexcept nogil:
    """Update one row by the finished rows from `first_row` up to it."""
    cdef Span finished
    cdef Py_ssize_t i
    for i in range(first_row, row):
        finished = span_slice(get_row(factor, i), row)
        if finished.high[0] != 0:
            span_axpy(
                span_slice(get_row(factor, row), row), dd_negate(span_get(finished, 0)), finished,
                width - row,
            )


cdef Py_ssize_t factorize_columns(
    SymmetricUpdate update, const double* norms, RankTest rank_test
) except -1 nogil:
    """Factorize the matrix of `update` in place, up to the first undecided column.

    Return the number of finished columns. `rank_test` may be None.
    """
    cdef Matrix factor = update.out
    cdef Py_ssize_t width = update.width
    cdef Py_ssize_t j, panel_start
    cdef Span pivot_row
    cdef DoubleDouble inverse_pivot
    cdef double squared_pivot
    cdef RankDecision decision
    update.clear()
    for j in range(update.order):
        panel_start = j - j % PANEL_WIDTH
        if j > panel_start:
            subtract_earlier_rows(factor, panel_start, j, width)
        elif update.packed.row_count + PANEL_WIDTH > UPDATE_BLOCK_ROWS:
            update.flush(j)
        else:
            update.update_rows(j, j + PANEL_WIDTH)
        pivot_row = get_row(factor, j)
        # Roundoff can make the square negative. For a rank test, its size is still a measure.
        squared_pivot = pivot_row.high[j]
        squared_pivot = max(squared_pivot, 0.0) if rank_test is None else fabs(squared_pivot)
        decision = classify_pivot(rank_test, factor, norms, j, sqrt(squared_pivot))
        if decision == UNDECIDED_COLUMN:
            return j
        if decision == DROP_COLUMN:
            span_fill(pivot_row, dd_zero(), width)
        else:
            span_fill(pivot_row, dd_zero(), j)
            inverse_pivot = dd_divide(dd_from_double(1), dd_sqrt(span_get(pivot_row, j)))
            span_scale(span_slice(pivot_row, j), inverse_pivot, width - j)
            if panel_start + PANEL_WIDTH < update.order:
                update.append_row(pivot_row)
    return update.order


cdef void compute_residual_norms(
    Matrix factor, Py_ssize_t column_count, Py_ssize_t term_count, Py_ssize_t width
) noexcept nogil:
    """Replace each ‖y‖² by sqrt(‖y‖² - ‖Qᵀy‖²), and clear the rows of the unused terms."""
    cdef Span residual_norms = get_row(factor, term_count)
    cdef DoubleDouble remainder, projection
    cdef Py_ssize_t vector, i, j
    for vector in range(count_vectors(width - term_count)):
        j = term_count + vector * LANE_COUNT
        remainder = span_load(residual_norms, j, width)
        for i in range(column_count):
            projection = span_load(get_row(factor, i), j, width)
            remainder = dd_multiply_add(projection, dd_negate(projection), remainder)
        remainder.low = simd_select_positive(remainder.high, remainder.low, simd_zero())
        remainder.high = simd_select_positive(remainder.high, remainder.high, simd_zero())
        span_store(residual_norms, j, width, dd_sqrt(remainder))
    for i in range(column_count, term_count):
        span_fill(get_row(factor, i), dd_zero(), width)


cdef int drop_dependent_columns(
    Matrix factor, Py_ssize_t column_count, Py_ssize_t term_count, Py_ssize_t width,
    const double* norms, RankTest rank_test,
) except -1 nogil:
    """Remove from a triangular factor its dependent columns, and all from `column_count` on.

    The row of a dropped column is rotated into the later rows, and what remains of it is added to
    the residual norms. Return False at an undecided column.
    """
    cdef Span residual_norms = get_row(factor, term_count)
    cdef Span pivot_row
    cdef DoubleDouble norm
    cdef Py_ssize_t j, target_column
    cdef double operation_count = 0
    cdef RankDecision decision
    for j in range(term_count):
        pivot_row = get_row(factor, j)
        decision = DROP_COLUMN
        if j < column_count:
            decision = classify_pivot(rank_test, factor, norms, j, fabs(pivot_row.high[j]))
        if decision == UNDECIDED_COLUMN:
            return False
        if decision == DROP_COLUMN:
            apply_givens_update(factor, pivot_row, j + 1, term_count, width)
            for target_column in range(term_count, width):
                norm = dd_hypot(
                    span_get(pivot_row, target_column), span_get(residual_norms, target_column)
                )
                span_set(residual_norms, target_column, norm)
            span_fill(pivot_row, dd_zero(), width)
            check_signals_periodically(&operation_count, (width - j) * (width - j))
    return True


cdef void compute_column_norms(
    Matrix matrix, Py_ssize_t term_count, Py_ssize_t width, bint is_triangular, double* norms
) noexcept nogil:
    """Fill `norms` with ‖φ‖ and ‖y‖, from an augmented Gram matrix or its triangular factor."""
    cdef const double* row_values
    cdef Py_ssize_t i, j
    if is_triangular:
        for j in range(width):
            norms[j] = 0
        for i in range(term_count + 1):
            row_values = get_row(matrix, i).high
            for j in range(i, width):
                norms[j] += row_values[j] * row_values[j]
    else:
        for j in range(width):
            norms[j] = get_row(matrix, min(j, term_count)).high[j]
    for j in range(width):
        norms[j] = sqrt(max(norms[j], 0.0)) if isfinite(norms[j]) else INFINITY


def factorize(
    double[:, :, ::1] matrix, Py_ssize_t column_count, bint is_triangular, double[::1] norms,
    RankTest rank_test=None, executor=None,
):
    """Factorize the first `column_count` columns of an augmented Gram matrix, in place.

    If `is_triangular`, `matrix` is a factor already, and only its rank is decided. `norms` is
    filled with the norm of each column. Without a `rank_test`, only zero columns are dropped. A
    large matrix is updated on the threads of `executor`, if there is one.

    Return the rank and an estimate of the condition number of the scaled Gram matrix. If a
    column is undecided, they are 0 and infinity.
    """
    cdef Py_ssize_t term_count = matrix.shape[1] - 1
    cdef Py_ssize_t width = matrix.shape[2]
    check_in_range("factorize", "column_count", column_count, 0, term_count)
    check_at_least("factorize", "matrix.shape[2]", width, term_count)
    check_equal("factorize", "norms.shape[0]", norms.shape[0], width)
    cdef Matrix factor = as_matrix(matrix)
    cdef ScratchBuffer buffer = allocate_scratch(2 * column_count)
    cdef Span iterate = make_span(buffer.data, column_count if factor.low_offset else 0)
    cdef double* column_norms = &norms[0] if width else NULL
    cdef double condition_number = INFINITY
    cdef Py_ssize_t rank = 0
    cdef Py_ssize_t j
    cdef bint is_decided
    if rank_test is not None:
        rank_test.check_shape(term_count)
    cdef SymmetricUpdate update = SymmetricUpdate.create(factor, column_count, width)
    update.use_threads(executor, matrix.base)
    with nogil:
        compute_column_norms(factor, term_count, width, is_triangular, column_norms)
        if is_triangular:
            is_decided = drop_dependent_columns(
                factor, column_count, term_count, width, column_norms, rank_test
            )
        else:
            is_decided = factorize_columns(update, column_norms, rank_test) == column_count
            compute_residual_norms(factor, column_count, term_count, width)
        if is_decided:
            condition_number = estimate_inverse_norm(factor, column_norms, iterate, column_count)
            for j in range(column_count):
                rank += get_row(factor, j).high[j] != 0
    return rank, condition_number
