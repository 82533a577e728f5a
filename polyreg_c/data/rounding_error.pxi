# Detection of columns with less than float64 precision: float32 values, and decimals as printed.
#
# The values decide, and not only the dtype, because such columns are often converted to float64
# before they get here. The estimate is used only to decide the rank (linalg/rank_test.pxi).

cdef enum:
    ROUNDING_SAMPLE_SIZE = 24  # the chance that all end in a zero digit is negligible
    MAX_DECIMAL_PLACES = 22  # 10**22 is the largest power of ten that is exact in float64

# The relative error of a float32 value that was computed from others in a few operations.
cdef double FLOAT32_ROUNDING_ERROR = 2 * FLT_EPSILON
# With more significant digits than these, a value is a short decimal by chance.
cdef double MAX_FLOAT64_DECIMAL_SIGNIFICAND = 1e15
cdef double MAX_FLOAT32_DECIMAL_SIGNIFICAND = 1e6


cdef inline double find_decimal_multiplier(double magnitude, bint is_float32) noexcept nogil:
    """Return the least power of ten that makes `magnitude` an integer, or 0 if there is none."""
    cdef double limit = (
        MAX_FLOAT32_DECIMAL_SIGNIFICAND if is_float32 else MAX_FLOAT64_DECIMAL_SIGNIFICAND
    )
    cdef double multiplier = 1
    cdef double decimal
    cdef int _
    for _ in range(MAX_DECIMAL_PLACES + 1):
        if not magnitude * multiplier < limit:
            break
        decimal = rint(magnitude * multiplier) / multiplier
        if (<float>decimal if is_float32 else decimal) == magnitude:
            return multiplier
        multiplier *= 10
    return 0


cdef double estimate_decimal_error(
    const double* values, Py_ssize_t length, Py_ssize_t step, bint is_float32
) noexcept nogil:
    """Return half the last printed digit, relative to the values; 0 for integers or full digits."""
    cdef double max_multiplier = 1
    cdef double max_significand = 0
    cdef double max_magnitude = 0
    cdef double squares = 0
    cdef double magnitude, multiplier, error
    cdef Py_ssize_t count = length // step
    cdef Py_ssize_t i
    for i in range(count):
        magnitude = fabs(values[i * step])
        multiplier = find_decimal_multiplier(magnitude, is_float32)
        if multiplier == 0:
            return 0
        max_multiplier = max(max_multiplier, multiplier)
        max_significand = max(max_significand, magnitude * multiplier)
        max_magnitude = max(max_magnitude, magnitude)
        squares += magnitude * magnitude
    if max_multiplier == 1:
        return 0
    error = 0.5 / (max_multiplier * sqrt(squares / count))
    # If large values have fewer decimal places than small ones, the significant digits are fixed.
    if 2 * max_significand < max_magnitude * max_multiplier:
        return max(error, 1 / max_significand)
    return error


cdef double estimate_rounding_error(
    const double* values, Py_ssize_t length, bint is_float32
) noexcept nogil:
    """Return the relative error of a sample of a column."""
    cdef Py_ssize_t step = max(length // ROUNDING_SAMPLE_SIZE, 1)
    cdef bint is_representable = True
    cdef bint has_fraction = False
    cdef bint is_constant = True
    cdef Py_ssize_t i
    for i in range(length // step):
        is_representable = is_representable and <float>values[i * step] == values[i * step]
        has_fraction = has_fraction or rint(values[i * step]) != values[i * step]
        is_constant = is_constant and values[i * step] == values[0]
    if is_constant:  # its rounding would add no noise
        return INPUT_ROUNDOFF
    # Integers that happen to fit float32, such as counts or whole days in seconds, are exact.
    if is_float32 or (is_representable and has_fraction):
        return max(estimate_decimal_error(values, length, step, True), FLOAT32_ROUNDING_ERROR)
    return max(estimate_decimal_error(values, length, step, False), INPUT_ROUNDOFF)


cdef inline bint has_low_parts(Table table, Py_ssize_t column) noexcept nogil:
    """Return whether a column holds exact dates or integers. The others have broadcast zeros."""
    cdef const StridedArray* array
    if table.low_parts is None:
        return False
    array = table.low_parts.arrays
    while column >= array.column_count:
        column -= array.column_count
        array += 1
    return array.row_stride != 0
