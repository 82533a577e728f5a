# Level-1 BLAS operations, each in float64 and in double-double arithmetic.
#
# A Span is a contiguous vector, and a Matrix a row-major matrix, in either precision. Algorithms
# that are built from these operations are written once and serve both precisions.

cdef struct Span:
    double* high
    Py_ssize_t low_offset  # from a high part to its low part, in elements; 0 for float64

cdef struct Matrix:
    double* high
    Py_ssize_t low_offset
    Py_ssize_t stride  # from one row to the next, in elements


cdef inline Matrix as_matrix(const double[:, :, ::1] array) noexcept nogil:
    """View an array of shape (planes, rows, columns) as a Matrix."""
    cdef Matrix matrix
    cdef bint is_empty = array.shape[0] * array.shape[1] * array.shape[2] == 0
    matrix.high = NULL if is_empty else <double*>&array[0, 0, 0]
    matrix.low_offset = array.strides[0] // 8 if array.shape[0] == 2 else 0
    matrix.stride = array.strides[1] // 8
    return matrix


cdef inline Matrix make_matrix(
    double* high, Py_ssize_t low_offset, Py_ssize_t stride
) noexcept nogil:
    cdef Matrix matrix
    matrix.high = high
    matrix.low_offset = low_offset
    matrix.stride = stride
    return matrix


cdef inline Span make_span(double* high, Py_ssize_t low_offset) noexcept nogil:
    cdef Span span
    span.high = high
    span.low_offset = low_offset
    return span


cdef inline Span get_row(Matrix matrix, Py_ssize_t row) noexcept nogil:
    return make_span(matrix.high + row * matrix.stride, matrix.low_offset)


cdef inline Span span_slice(Span span, Py_ssize_t start) noexcept nogil:
    """Return span[start:]."""
    return make_span(span.high + start, span.low_offset)


cdef inline DoubleDouble span_get(Span span, Py_ssize_t index) noexcept nogil:
    """Return one element, in every lane."""
    return dd_from_parts(
        simd_broadcast(span.high[index]),
        simd_broadcast(span.high[index + span.low_offset] if span.low_offset else 0.0),
    )


cdef inline void span_set(Span span, Py_ssize_t index, DoubleDouble value) noexcept nogil:
    """Set one element to the first lane of `value`."""
    span.high[index] = simd_get_first(value.high)
    if span.low_offset:
        span.high[index + span.low_offset] = simd_get_first(value.low)


cdef inline void span_increment(Span span, Py_ssize_t index, DoubleDouble value) noexcept nogil:
    """span[index] += value"""
    span_set(span, index, dd_add(span_get(span, index), value))


cdef inline DoubleDouble matrix_get(
    Matrix matrix, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    return span_get(get_row(matrix, row), column)


cdef inline void matrix_set(
    Matrix matrix, Py_ssize_t row, Py_ssize_t column, DoubleDouble value
) noexcept nogil:
    span_set(get_row(matrix, row), column, value)


cdef inline DoubleDouble span_load(Span span, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
    """Load one vector from index `start` of a span of `length` elements, padded with zeros."""
    if span.low_offset:
        return dd_from_parts(
            simd_load_partial(span.high + start, length - start),
            simd_load_partial(span.high + span.low_offset + start, length - start),
        )
    return dd_from_vector(simd_load_partial(span.high + start, length - start))


cdef inline void span_store(
    Span span, Py_ssize_t start, Py_ssize_t length, DoubleDouble values
) noexcept nogil:
    """Store one vector at index `start` of a span of `length` elements."""
    simd_store_partial(span.high + start, values.high, length - start)
    if span.low_offset:
        simd_store_partial(span.high + span.low_offset + start, values.low, length - start)


cdef inline DoubleDouble span_load_full(Span span, Py_ssize_t start) noexcept nogil:
    """Load one vector that lies wholly within the span."""
    return span_load(span, start, start + LANE_COUNT)


cdef inline void span_store_full(Span span, Py_ssize_t start, DoubleDouble values) noexcept nogil:
    """Store one vector that lies wholly within the span."""
    span_store(span, start, start + LANE_COUNT, values)


cdef inline void span_fill(Span span, DoubleDouble value, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t vector
    for vector in range(count_vectors(length)):
        span_store(span, vector * LANE_COUNT, length, value)


cdef inline void span_copy(Span out, Span source, Py_ssize_t length) noexcept nogil:
    """out = source. The two may overlap if `out` starts first."""
    cdef Py_ssize_t vector, i
    for vector in range(count_vectors(length)):
        i = vector * LANE_COUNT
        span_store(out, i, length, span_load(source, i, length))


cdef inline vec simd_dot(const double* a, const double* b, Py_ssize_t length) noexcept nogil:
    """Return the float64 dot product, in every lane."""
    cdef vec sums[ACCUMULATOR_COUNT]
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t k
    for k in range(ACCUMULATOR_COUNT):
        sums[k] = simd_zero()
    while i + ACCUMULATOR_COUNT * LANE_COUNT <= length:
        for k in range(ACCUMULATOR_COUNT):
            sums[k] = simd_fma(
                simd_load(a + i + k * LANE_COUNT), simd_load(b + i + k * LANE_COUNT), sums[k]
            )
        i += ACCUMULATOR_COUNT * LANE_COUNT
    while i < length:
        sums[0] = simd_fma(
            simd_load_partial(a + i, length - i), simd_load_partial(b + i, length - i), sums[0]
        )
        i += LANE_COUNT
    return simd_reduce_add((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline DoubleDouble span_dot(Span a, Span b, Py_ssize_t length) noexcept nogil:
    """Return the dot product, in double-double if either span is."""
    cdef DoubleDouble total = dd_zero()
    cdef DoubleDouble second_total = dd_zero()
    cdef DoubleDouble product
    cdef Py_ssize_t i = 0
    if not (a.low_offset or b.low_offset):
        return dd_from_vector(simd_dot(a.high, b.high, length))
    if a.low_offset and b.low_offset:  # two sums hide the latency of the addition
        while i + 2 * LANE_COUNT <= length:
            product = dd_multiply_unnormalized(span_load_full(a, i), span_load_full(b, i))
            total = dd_add_unnormalized(total, product)
            i += LANE_COUNT
            product = dd_multiply_unnormalized(span_load_full(a, i), span_load_full(b, i))
            second_total = dd_add_unnormalized(second_total, product)
            i += LANE_COUNT
        total = dd_add_unnormalized(total, second_total)
    while i < length:
        product = dd_multiply_unnormalized(span_load(a, i, length), span_load(b, i, length))
        total = dd_add_unnormalized(total, product)
        i += LANE_COUNT
    return dd_reduce_add(total)


cdef inline void span_axpy(Span y, DoubleDouble factor, Span x, Py_ssize_t length) noexcept nogil:
    """y += factor * x"""
    cdef Py_ssize_t vector, i, remainder
    cdef DoubleDouble result
    if y.low_offset:
        i = 0
        while x.low_offset and i + LANE_COUNT <= length:
            result = dd_multiply_add(factor, span_load_full(x, i), span_load_full(y, i))
            span_store_full(y, i, result)
            i += LANE_COUNT
        while i < length:
            result = dd_multiply_add(factor, span_load(x, i, length), span_load(y, i, length))
            span_store(y, i, length, result)
            i += LANE_COUNT
        return
    for vector in range(length // LANE_COUNT):
        i = vector * LANE_COUNT
        simd_store(y.high + i, simd_fma(factor.high, simd_load(x.high + i), simd_load(y.high + i)))
    remainder = length % LANE_COUNT
    if remainder:
        i = length - remainder
        result.high = simd_fma(
            factor.high,
            simd_load_partial(x.high + i, remainder),
            simd_load_partial(y.high + i, remainder),
        )
        simd_store_partial(y.high + i, result.high, remainder)


cdef inline void span_scale(Span y, DoubleDouble factor, Py_ssize_t length) noexcept nogil:
    """y *= factor"""
    cdef Py_ssize_t vector, i
    cdef vec product
    for vector in range(count_vectors(length)):
        i = vector * LANE_COUNT
        if y.low_offset:
            span_store(y, i, length, dd_multiply(factor, span_load(y, i, length)))
        else:
            product = factor.high * simd_load_partial(y.high + i, length - i)
            simd_store_partial(y.high + i, product, length - i)


cdef inline void span_multiply(Span out, Span a, Span b, Py_ssize_t length) noexcept nogil:
    """out = a * b, element by element. `length` must be a multiple of LANE_COUNT."""
    cdef Py_ssize_t vector, i
    cdef DoubleDouble product
    if out.low_offset:
        for vector in range(count_vectors(length)):
            i = vector * LANE_COUNT
            product = dd_multiply_unnormalized(span_load_full(a, i), span_load_full(b, i))
            span_store_full(out, i, product)
    else:
        for vector in range(count_vectors(length)):
            i = vector * LANE_COUNT
            simd_store(out.high + i, simd_load(a.high + i) * simd_load(b.high + i))


cdef inline void span_add_product(Span out, Span a, Span b, Py_ssize_t length) noexcept nogil:
    """out += a * b, element by element. `length` is a multiple of LANE_COUNT."""
    cdef Py_ssize_t vector, i
    cdef DoubleDouble total
    for vector in range(count_vectors(length)):
        i = vector * LANE_COUNT
        if out.low_offset:
            total = dd_multiply_add(
                span_load_full(a, i), span_load_full(b, i), span_load_full(out, i)
            )
            span_store_full(out, i, total)
        else:
            simd_store(
                out.high + i,
                simd_fma(simd_load(a.high + i), simd_load(b.high + i), simd_load(out.high + i)),
            )
