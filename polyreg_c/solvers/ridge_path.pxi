# Ridge for many alphas on one float64 Gram matrix: a Cholesky factorization of G + αP for each.
#
# Unlike an eigendecomposition, Cholesky is insensitive to the scales of the columns, and it is
# faster for the few dozen alphas of a search.


cdef double solve_and_bound_error(
    Matrix factor, Py_ssize_t column_count, Py_ssize_t term_count, Py_ssize_t target_column,
    const double* norms, Span coefficients,
) noexcept nogil:
    """Solve U c = Qᵀy for one target. Return (‖y‖ + Σ |c| ‖φ‖) / ‖residual‖."""
    cdef double cancellation_bound = norms[target_column]
    cdef Py_ssize_t j
    for j in range(column_count):
        coefficients.high[j] = get_row(factor, j).high[target_column]
    substitute_backward(factor, coefficients, column_count)
    for j in range(column_count):
        cancellation_bound += fabs(coefficients.high[j]) * norms[j]
    if cancellation_bound == 0:
        return 0
    if not isfinite(cancellation_bound):
        return INFINITY
    return cancellation_bound / get_row(factor, term_count).high[target_column]


def solve_ridge_alphas(
    const double[:, ::1] gram, const double[:, ::1] penalty, Py_ssize_t column_count,
    const double[::1] alphas,
):
    """Solve on the first `column_count` columns of the augmented matrix gram + alpha * penalty.

    Return the coefficients, of shape (2, alphas, targets, terms), and for each alpha a bound on the
    error of the fitted values relative to the residual norm: infinite if a column is not resolved.
    """
    cdef str kernel = "solve_ridge_alphas"
    cdef Py_ssize_t term_count = gram.shape[0] - 1
    cdef Py_ssize_t width = gram.shape[1]
    cdef Py_ssize_t target_count = width - term_count
    check_in_range(kernel, "column_count", column_count, 0, term_count)
    check_at_least(kernel, "gram.shape[1]", width, term_count + 1)
    check_equal(kernel, "penalty.shape[0]", penalty.shape[0], term_count + 1)
    check_equal(kernel, "penalty.shape[1]", penalty.shape[1], width)
    coefficient_array = zeros((2, alphas.shape[0], target_count, term_count))
    error_array = empty(alphas.shape[0])
    cdef Matrix solutions = as_matrix(
        coefficient_array[:1].reshape(1, alphas.shape[0] * target_count, term_count)
    )
    cdef double[::1] errors = error_array
    cdef Py_ssize_t element_count = (term_count + 1) * width
    cdef ScratchBuffer buffer = allocate_scratch(element_count + width + column_count)
    cdef double* cursor = buffer.data
    cdef Matrix factor = make_matrix(take_scratch(&cursor, element_count), 0, width)
    cdef SymmetricUpdate update = SymmetricUpdate.create(factor, column_count, width)
    cdef double* norms = take_scratch(&cursor, width)
    cdef Span iterate = make_span(take_scratch(&cursor, column_count), 0)
    cdef Span penalty_elements = make_span(<double*>&penalty[0, 0], 0)
    cdef Py_ssize_t i, target
    cdef double condition_number, amplification
    cdef double operation_count = 0
    with nogil:
        for i in range(alphas.shape[0]):
            check_signals_periodically(&operation_count, element_count * (column_count + 1.0))
            memcpy(factor.high, &gram[0, 0], sizeof(double) * element_count)
            span_axpy(
                make_span(factor.high, 0), dd_from_double(alphas[i]), penalty_elements,
                element_count,
            )
            errors[i] = INFINITY
            compute_column_norms(factor, term_count, width, False, norms)
            if factorize_columns(update, norms, None) < column_count:
                continue
            compute_residual_norms(factor, column_count, term_count, width)
            condition_number = estimate_inverse_norm(factor, norms, iterate, column_count)
            amplification = 0
            for target in range(target_count):
                amplification = max(
                    amplification,
                    solve_and_bound_error(
                        factor, column_count, term_count, term_count + target, norms,
                        get_row(solutions, i * target_count + target),
                    ),
                )
            errors[i] = DBL_EPSILON * sqrt(condition_number) * amplification
    return coefficient_array, error_array
