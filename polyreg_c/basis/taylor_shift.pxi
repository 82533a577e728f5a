# The Taylor shift: a change of origin for polynomials, by repeated synthetic division.
#
# With d = (new_origin - old_origin) * scale for one input, a step adds d times the coefficient of
# a term to that of the term with one factor of the input fewer. The steps multiply to a matrix T
# that converts coefficients. Sums over terms, such as a Gram matrix, convert by T⁻ᵀ.

# Columns of the `steps` array.
cdef enum:
    STEP_LOWER_TERM = 0
    STEP_UPPER_TERM = 1
    STEP_INPUT = 2


cdef int shift_term_rows(
    Matrix matrix, Py_ssize_t length, const int32_t[:, ::1] steps, const double* old_origin,
    const double* new_origin, const double* scales, bint transposed,
) except -1 nogil:
    """The body of apply_taylor_shift, for rows of `length` values."""
    cdef Py_ssize_t step_count = steps.shape[0]
    cdef Py_ssize_t i, step, input_index
    cdef Span lower, upper
    cdef DoubleDouble distance
    cdef double operation_count = 0
    for i in range(step_count):
        step = step_count - 1 - i if transposed else i
        input_index = steps[step, STEP_INPUT]
        if old_origin[input_index] == new_origin[input_index]:
            continue
        distance = dd_two_sum(
            simd_broadcast(new_origin[input_index]), simd_broadcast(-old_origin[input_index])
        )
        distance = dd_multiply(distance, dd_from_double(scales[input_index]))
        lower = get_row(matrix, steps[step, STEP_LOWER_TERM])
        upper = get_row(matrix, steps[step, STEP_UPPER_TERM])
        if transposed:
            span_axpy(upper, dd_negate(distance), lower, length)
        else:
            span_axpy(lower, distance, upper, length)
        check_signals_periodically(&operation_count, 10 * length)
    return 0


def apply_taylor_shift(
    double[:, :, ::1] values, const int32_t[:, ::1] steps, const double[::1] old_origin,
    const double[::1] new_origin, const double[::1] scales, bint transposed,
):
    """Multiply `values`, which has a row for each term, by T or (if `transposed`) T⁻ᵀ, in place."""
    cdef str kernel = "apply_taylor_shift"
    cdef Py_ssize_t step_count = steps.shape[0]
    cdef Py_ssize_t input_count = old_origin.shape[0]
    cdef Py_ssize_t step, term
    check_equal(kernel, "new_origin.shape[0]", new_origin.shape[0], input_count)
    check_equal(kernel, "scales.shape[0]", scales.shape[0], input_count)
    for step in range(step_count):
        term = max(steps[step, STEP_LOWER_TERM], steps[step, STEP_UPPER_TERM])
        check_in_range(kernel, "a term in steps", term, 0, values.shape[1] - 1)
        check_in_range(kernel, "an input in steps", steps[step, STEP_INPUT], 0, input_count - 1)
    with nogil:
        shift_term_rows(
            as_matrix(values), values.shape[2], steps, &old_origin[0], &new_origin[0], &scales[0],
            transposed,
        )
