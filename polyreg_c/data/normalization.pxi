# A robust normalization of each column, from the median and the median absolute deviation of a
# stratified sample of the rows. core/layout.pxi describes the array.

cdef enum:
    # The sample for the medians has MIN_SAMPLE_SIZE rows, and one more for each ROWS_PER_SAMPLE.
    MIN_SAMPLE_SIZE = 15
    ROWS_PER_SAMPLE = 64
    MAX_SAMPLE_SIZE = 255
    SAMPLE_OFFSET_PRIME = 7919  # varies the offset within a stratum, as data may be periodic

    MAX_SCALE_EXPONENT = 1000  # keeps the scale of a subnormal column finite (below 2**1023)


cdef double select_median(double* values, Py_ssize_t length) noexcept nogil:
    """Return the upper median and reorder `values`: quickselect with a branchless partition."""
    cdef Py_ssize_t low = 0
    cdef Py_ssize_t high = length
    cdef Py_ssize_t middle = length // 2
    cdef Py_ssize_t i, smaller_stop, equal_count
    cdef double pivot, value
    while True:
        pivot = values[middle]
        smaller_stop = low
        equal_count = 0
        for i in range(low, high):
            value = values[i]
            values[i] = values[smaller_stop]
            values[smaller_stop] = value
            smaller_stop += value < pivot
            equal_count += value == pivot
        if middle < smaller_stop:
            high = smaller_stop
        elif middle < smaller_stop + equal_count or equal_count == 0:  # 0 if the pivot is NaN
            return pivot
        else:
            # Move the values that equal the pivot to the front, and continue after them.
            low = smaller_stop
            for i in range(smaller_stop, high):
                value = values[i]
                values[i] = values[low]
                values[low] = value
                low += value == pivot


cdef inline double compute_power_of_two_scale(double magnitude) noexcept nogil:
    """Return the power of two that brings `magnitude` into [1/2, 1), or 1 if there is none."""
    cdef int exponent = 0
    if isfinite(magnitude):
        frexp(magnitude, &exponent)
    return ldexp(1, -max(exponent, -MAX_SCALE_EXPONENT))


cdef Py_ssize_t sample_rows(Table table, Py_ssize_t* rows) noexcept nogil:
    """Fill `rows` with a stratified sample of the rows of positive weight. Return its size."""
    cdef Py_ssize_t stratum_count = min(
        table.row_count,
        MIN_SAMPLE_SIZE + table.row_count // ROWS_PER_SAMPLE,
        <Py_ssize_t>MAX_SAMPLE_SIZE,
    )
    cdef const StridedArray* weights = table.arrays + table.array_count - 1
    cdef Py_ssize_t sample_size = 0
    cdef Py_ssize_t stratum, first_row, stratum_size, attempt, row
    for stratum in range(stratum_count):
        first_row = stratum * table.row_count // stratum_count
        stratum_size = (stratum + 1) * table.row_count // stratum_count - first_row
        for attempt in range(stratum_size):
            row = first_row + (attempt + stratum * stratum * SAMPLE_OFFSET_PRIME) % stratum_size
            if not table.is_weighted or table.read_value(weights, row, 0) > 0:
                rows[sample_size] = row
                sample_size += 1
                break
    return sample_size


cdef inline double select_median_deviation(
    double* values, Py_ssize_t length, double center
) noexcept nogil:
    """Return the median of the non-zero |value - center|, or 0. Overwrites `values`."""
    cdef Py_ssize_t nonzero_count = 0
    cdef Py_ssize_t i
    for i in range(length):
        values[nonzero_count] = fabs(values[i] - center)
        nonzero_count += values[nonzero_count] > 0
    return select_median(values, nonzero_count) if nonzero_count else 0


cdef void fill_normalization(
    Table table, bint shift_inputs, bint shift_targets, double[:, ::1] normalization
) noexcept nogil:
    """The body of estimate_normalization. `normalization` must hold zeros."""
    cdef Py_ssize_t rows[MAX_SAMPLE_SIZE]
    cdef double sample[MAX_SAMPLE_SIZE]
    cdef Py_ssize_t column = 0
    cdef Py_ssize_t sample_size, array_index, array_column, i
    cdef double center, spread
    cdef const StridedArray* array
    sample_size = sample_rows(table, rows)
    for array_index in range(table.array_count - table.is_weighted):
        array = table.arrays + array_index
        for array_column in range(array.column_count):
            for i in range(sample_size):
                sample[i] = table.read_value(array, rows[i], array_column)
            if has_low_parts(table, column):
                normalization[ROUNDING_ERROR, column] = 0
            elif column >= table.input_count:  # a target takes no part in rank decisions
                normalization[ROUNDING_ERROR, column] = INPUT_ROUNDOFF
            else:
                normalization[ROUNDING_ERROR, column] = estimate_rounding_error(
                    sample, sample_size, array.kind == c"f" and array.item_size == 4
                )
            center = select_median(sample, sample_size) if sample_size else 0
            spread = select_median_deviation(sample, sample_size, center)
            normalization[CENTER, column] = center
            normalization[SPREAD, column] = spread
            if shift_inputs if column < table.input_count else shift_targets:
                normalization[ORIGIN, column] = center
            normalization[SCALE, column] = compute_power_of_two_scale(
                fabs(center - normalization[ORIGIN, column]) + spread
            )
            column += 1


def estimate_normalization(Table table, bint shift_inputs, bint shift_targets):
    """Return a normalization from the medians of a sample of the rows.

    The origin of a column is its center if `shift_inputs` or `shift_targets` applies, and else 0.
    """
    result = zeros((NORMALIZATION_ROW_COUNT, table.column_count))
    cdef double[:, ::1] normalization = result
    with nogil:
        fill_normalization(table, shift_inputs, shift_targets, normalization)
    return result
