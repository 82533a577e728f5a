# Conversion of coefficients from normalized targets and inputs to the user's units.


cdef void denormalize_target(
    Span coefficients, Py_ssize_t column_count, Py_ssize_t constant_index, double origin,
    double scale,
) noexcept nogil:
    """Convert coefficients that give (y - origin) * scale to ones that give y, in place."""
    cdef Py_ssize_t j
    span_increment(coefficients, constant_index, dd_from_double(origin * scale))
    for j in range(column_count):
        coefficients.high[j] /= scale
        coefficients.high[coefficients.low_offset + j] /= scale


cdef void unscale_terms(
    const double* coefficients, const int32_t[:, ::1] factor_table, const double* input_scale,
    double* out,
) noexcept nogil:
    """Multiply each coefficient by the scales of its factors, without intermediate overflow."""
    cdef Py_ssize_t j, position
    cdef int exponent
    for j in range(factor_table.shape[0]):
        exponent = 0
        for position in range(factor_table.shape[1]):
            if factor_table[j, position] >= 0:
                exponent += ilogb(input_scale[factor_table[j, position]])
        out[j] = ldexp(coefficients[j], exponent) + 0.0  # the addition removes -0.0


def denormalize_targets(
    double[:, :, ::1] coefficients, const double[:, ::1] normalization, Py_ssize_t constant_index
):
    """Convert double-double coefficients, a row for each target, to give y itself, in place."""
    cdef str kernel = "denormalize_targets"
    cdef Py_ssize_t target_count = coefficients.shape[1]
    cdef Py_ssize_t input_count = normalization.shape[1] - target_count
    cdef Py_ssize_t target
    check_equal(kernel, "coefficients.shape[0]", coefficients.shape[0], 2)
    check_in_range(kernel, "constant_index", constant_index, 0, coefficients.shape[2] - 1)
    check_at_least(kernel, "normalization.shape[0]", normalization.shape[0], SCALE + 1)
    check_at_least(kernel, "normalization.shape[1]", normalization.shape[1], target_count)
    with nogil:
        for target in range(target_count):
            denormalize_target(
                get_row(as_matrix(coefficients), target), coefficients.shape[2], constant_index,
                normalization[ORIGIN, input_count + target],
                normalization[SCALE, input_count + target],
            )


def unscale_coefficients(
    const double[:, ::1] coefficients, const int32_t[:, ::1] factor_table,
    const double[::1] input_scale,
):
    """Return the coefficients of the terms of x - origin, from those of (x - origin) * scale.

    `factor_table` has the input indices of each term (in range, which is not checked), or -1.
    """
    cdef str kernel = "unscale_coefficients"
    check_equal(kernel, "coefficients.shape[1]", coefficients.shape[1], factor_table.shape[0])
    result = empty((coefficients.shape[0], coefficients.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(coefficients.shape[0]):
            unscale_terms(&coefficients[row, 0], factor_table, &input_scale[0], &out[row, 0])
    return result
