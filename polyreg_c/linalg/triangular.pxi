# Operations on an upper triangular factor U: substitution, Givens updates, condition estimation.
#
# A zero on the diagonal marks a dropped column. Its row is zero, and its unknown is set to 0.

cdef enum:
    INVERSE_ITERATION_COUNT = 2  # enough for the order of magnitude of a condition number


cdef inline DoubleDouble divide_by_pivot(
    DoubleDouble value, Span factor_row, Py_ssize_t j
) noexcept nogil:
    """Return value / U[j, j] given row j of U, or 0 if column j was dropped."""
    if factor_row.high[j] == 0:
        return dd_zero()
    if factor_row.low_offset:
        return dd_divide(value, span_get(factor_row, j))
    return dd_from_vector(value.high / simd_broadcast(factor_row.high[j]))


cdef void substitute_forward(Matrix factor, Span x, Py_ssize_t order) noexcept nogil:
    """x = U⁻ᵀ x"""
    cdef Py_ssize_t j
    cdef DoubleDouble solved
    cdef Span factor_row
    for j in range(order):
        factor_row = get_row(factor, j)
        solved = divide_by_pivot(span_get(x, j), factor_row, j)
        span_set(x, j, solved)
        if dd_to_double(solved) == 0:
            continue
        span_axpy(
            span_slice(x, j + 1), dd_negate(solved), span_slice(factor_row, j + 1), order - j - 1
        )


cdef void substitute_backward(Matrix factor, Span x, Py_ssize_t order) noexcept nogil:
    """x = U⁻¹ x"""
    while order and x.high[order - 1] == 0:  # trailing zeros stay zero
        order -= 1
    cdef Py_ssize_t j
    cdef DoubleDouble remainder
    cdef Span factor_row
    for j in range(order - 1, -1, -1):
        factor_row = get_row(factor, j)
        if factor_row.high[j] == 0:
            span_set(x, j, dd_zero())
            continue
        remainder = span_dot(span_slice(factor_row, j + 1), span_slice(x, j + 1), order - j - 1)
        if x.low_offset:
            remainder = dd_subtract(span_get(x, j), remainder)
        else:
            remainder.high = simd_broadcast(x.high[j]) - remainder.high
        span_set(x, j, divide_by_pivot(remainder, factor_row, j))


cdef void apply_givens_update(
    Matrix factor, Span new_row, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width
) noexcept nogil:
    """Eliminate elements start..stop of `new_row` by Givens rotations with those rows of U."""
    cdef Py_ssize_t j, vector, i
    cdef DoubleDouble a, b, radius, cosine, sine, rotated
    cdef Span factor_row
    for j in range(start, stop):
        if new_row.high[j] == 0:
            continue
        factor_row = get_row(factor, j)
        a = span_get(factor_row, j)
        b = span_get(new_row, j)
        radius = dd_hypot(a, b)
        cosine = dd_divide(a, radius)
        sine = dd_divide(b, radius)
        for vector in range(count_vectors(width - j)):
            i = j + vector * LANE_COUNT
            a = span_load(factor_row, i, width)
            b = span_load(new_row, i, width)
            if factor.low_offset:
                rotated = dd_multiply_add(cosine, a, dd_multiply_unnormalized(sine, b))
                span_store(factor_row, i, width, rotated)
                rotated = dd_multiply_add(cosine, b, dd_negate(dd_multiply_unnormalized(sine, a)))
                span_store(new_row, i, width, rotated)
            else:
                rotated.high = simd_fma(cosine.high, a.high, sine.high * b.high)
                simd_store_partial(factor_row.high + i, rotated.high, width - i)
                rotated.high = simd_fma(cosine.high, b.high, -sine.high * a.high)
                simd_store_partial(new_row.high + i, rotated.high, width - i)


cdef double estimate_inverse_norm(
    Matrix factor, const double* norms, Span x, Py_ssize_t order
) noexcept nogil:
    """Estimate ‖(UᵀU)⁻¹‖ with columns scaled to norm 1, by inverse iteration. `x` is scratch."""
    cdef Py_ssize_t _, j
    cdef double estimate = 1
    cdef double squared_norm, uniform
    # The start vector is uniform in (-1, 1), from Knuth's MMIX linear congruential generator.
    cdef uint64_t random_state = 1
    for j in range(order):
        random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL
        uniform = (<int64_t>random_state) / 9.3e18
        span_set(x, j, dd_from_double(uniform / norms[j] if norms[j] else 0.0))
    for _ in range(INVERSE_ITERATION_COUNT):
        for j in range(order):
            span_set(x, j, dd_from_double(x.high[j] * norms[j] * norms[j] / estimate))
        substitute_forward(factor, x, order)
        substitute_backward(factor, x, order)
        squared_norm = 0
        for j in range(order):
            squared_norm += x.high[j] * norms[j] * x.high[j] * norms[j]
        estimate = sqrt(squared_norm)
        if estimate == 0:  # every column was dropped
            return 1
    return estimate if isfinite(estimate) else INFINITY


def solve_triangular(
    const double[:, :, ::1] factor, double[:, :, ::1] vectors, Py_ssize_t column_count,
    bint normal_equations,
):
    """Replace the first `column_count` elements x of each row of `vectors` by U⁻¹ x.

    With `normal_equations`, replace them by (UᵀU)⁻¹ x.
    """
    check_in_range(
        "solve_triangular", "column_count", column_count, 0,
        min(factor.shape[1], factor.shape[2], vectors.shape[2]),
    )
    cdef Matrix upper = as_matrix(factor)
    cdef Matrix rows = as_matrix(vectors)
    cdef Py_ssize_t i
    cdef double operation_count = 0
    with nogil:
        for i in range(vectors.shape[1]):
            if normal_equations:
                substitute_forward(upper, get_row(rows, i), column_count)
            substitute_backward(upper, get_row(rows, i), column_count)
            check_signals_periodically(&operation_count, column_count * column_count)


cdef double solve_targets(
    Matrix factor, Py_ssize_t column_count, Py_ssize_t term_count, Py_ssize_t target_count,
    const double* norms, Matrix solutions,
) noexcept nogil:
    """The body of solve_from_factor. `solutions` must hold zeros."""
    cdef Span coefficients
    cdef Py_ssize_t target, j
    cdef double cancellation_bound
    cdef double max_cancellation = 0
    if not factor.low_offset:
        solutions.low_offset = 0
    for target in range(target_count):
        coefficients = get_row(solutions, target)
        for j in range(column_count):
            span_set(coefficients, j, matrix_get(factor, j, term_count + target))
        substitute_backward(factor, coefficients, column_count)
        cancellation_bound = 0
        for j in range(column_count):
            cancellation_bound += fabs(coefficients.high[j]) * norms[j]
        if cancellation_bound > max_cancellation * norms[term_count + target]:
            max_cancellation = cancellation_bound / norms[term_count + target]
    return max_cancellation


def solve_from_factor(
    const double[:, :, ::1] factor, Py_ssize_t column_count, const double[::1] norms
):
    """Solve U c = Qᵀy on the first `column_count` columns of an augmented factor, for each target.

    Return the coefficients (two planes, a row for each target), and the maximum over the targets
    of Σ |c| ‖φ‖ / ‖y‖: the factor by which evaluating the polynomial amplifies roundoff.
    """
    cdef Py_ssize_t term_count = factor.shape[1] - 1
    cdef Py_ssize_t target_count = factor.shape[2] - term_count
    check_in_range("solve_from_factor", "column_count", column_count, 0, term_count)
    check_equal("solve_from_factor", "norms.shape[0]", norms.shape[0], factor.shape[2])
    result = zeros((2, target_count, term_count))
    cdef Matrix solutions = as_matrix(result)
    cdef double max_cancellation
    with nogil:
        max_cancellation = solve_targets(
            as_matrix(factor), column_count, term_count, target_count, &norms[0], solutions
        )
    return result, max_cancellation
