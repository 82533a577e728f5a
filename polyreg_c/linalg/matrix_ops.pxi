# Elementary operations on dense matrices, in float64 or double-double.

cdef enum:
    ADD_SIGNAL_CHECK_COLUMNS = 4096  # add_in_place counts its work in runs of this many columns


def add_in_place(
    double[:, :, ::1] total, const double[:, :, ::1] addend,
    const double[::1] column_factors=None,
):
    """total += addend * column_factors, where the factors default to 1."""
    cdef str kernel = "add_in_place"
    cdef Py_ssize_t length = total.shape[2]
    check_equal(kernel, "addend.shape[1]", addend.shape[1], total.shape[1])
    check_equal(kernel, "addend.shape[2]", addend.shape[2], length)
    cdef Span factors = make_span(NULL, 0)
    if column_factors is not None:
        check_equal(kernel, "column_factors.shape[0]", column_factors.shape[0], length)
        if length:
            factors.high = <double*>&column_factors[0]
    cdef Matrix totals = as_matrix(total)
    cdef Matrix addends = as_matrix(addend)
    cdef Span out
    cdef DoubleDouble term
    cdef Py_ssize_t row, vector, i
    cdef double operation_count = 0
    cdef double run_cost = 10 * min(length, <Py_ssize_t>ADD_SIGNAL_CHECK_COLUMNS)
    with nogil:
        for row in range(total.shape[1]):
            out = get_row(totals, row)
            for vector in range(count_vectors(length)):
                i = vector * LANE_COUNT
                if i % ADD_SIGNAL_CHECK_COLUMNS == 0:
                    check_signals_periodically(&operation_count, run_cost)
                term = span_load(get_row(addends, row), i, length)
                if factors.high != NULL:
                    term = dd_multiply_unnormalized(term, span_load(factors, i, length))
                span_store(out, i, length, dd_add(span_load(out, i, length), term))


def multiply_by_transpose(const double[:, :, ::1] left, const double[:, :, ::1] right):
    """Return left @ right.T, in double-double if either argument is."""
    cdef Py_ssize_t length = left.shape[2]
    check_equal("multiply_by_transpose", "right.shape[2]", right.shape[2], length)
    result = empty((max(left.shape[0], right.shape[0]), left.shape[1], right.shape[1]))
    cdef Matrix out = as_matrix(result)
    cdef Matrix left_rows = as_matrix(left)
    cdef Matrix right_rows = as_matrix(right)
    cdef DoubleDouble product
    cdef Py_ssize_t i, j
    cdef double operation_count = 0
    with nogil:
        for i in range(left.shape[1]):
            for j in range(right.shape[1]):
                product = span_dot(get_row(left_rows, i), get_row(right_rows, j), length)
                matrix_set(out, i, j, product)
            check_signals_periodically(&operation_count, right.shape[1] * length)
    return result


def transpose_in_place(double[:, :, ::1] matrix, Py_ssize_t order):
    """Transpose the leading order x order block of each plane, a block of rows at a time."""
    check_in_range("transpose_in_place", "order", order, 0, min(matrix.shape[1], matrix.shape[2]))
    cdef Py_ssize_t plane, block, first_row, i, j
    cdef double upper_value
    cdef double operation_count = 0
    with nogil:
        for plane in range(matrix.shape[0]):
            for block in range((order + TRANSPOSE_BLOCK_SIZE - 1) // TRANSPOSE_BLOCK_SIZE):
                first_row = block * TRANSPOSE_BLOCK_SIZE
                for j in range(first_row, order):
                    for i in range(first_row, min(first_row + TRANSPOSE_BLOCK_SIZE, j)):
                        upper_value = matrix[plane, i, j]
                        matrix[plane, i, j] = matrix[plane, j, i]
                        matrix[plane, j, i] = upper_value
                check_signals_periodically(&operation_count, 1000 * order)


def transpose_planes(const double[:, :, :] array):
    """Return a C-ordered copy in which each plane is transposed, a block of rows at a time."""
    cdef Py_ssize_t row_count = array.shape[1]
    cdef Py_ssize_t column_count = array.shape[2]
    result = empty((array.shape[0], column_count, row_count))
    cdef double* out = get_array_data(result)
    cdef Py_ssize_t plane, block, first_row, i, j
    cdef double operation_count = 0
    with nogil:
        for plane in range(array.shape[0]):
            for block in range((row_count + TRANSPOSE_BLOCK_SIZE - 1) // TRANSPOSE_BLOCK_SIZE):
                first_row = block * TRANSPOSE_BLOCK_SIZE
                for j in range(column_count):
                    for i in range(first_row, min(first_row + TRANSPOSE_BLOCK_SIZE, row_count)):
                        out[j * row_count + i] = array[plane, i, j]
                check_signals_periodically(&operation_count, 1000 * column_count)
            out += row_count * column_count
    return result


def center_gram(double[:, :, ::1] gram, Py_ssize_t constant_column):
    """Subtract the mean of each term and target from an augmented Gram matrix, in place.

    This is the Schur complement G[i, j] - s[i] s[j] / s[constant_column], where s is the row of the
    constant term. That row and column become 0.
    """
    cdef Py_ssize_t term_count = gram.shape[1] - 1
    cdef Py_ssize_t width = gram.shape[2]
    check_in_range("center_gram", "constant_column", constant_column, 0, term_count - 1)
    check_at_least("center_gram", "gram.shape[2]", width, term_count)
    cdef Matrix matrix = as_matrix(gram)
    cdef Span sums = get_row(matrix, constant_column)
    cdef Span squared_norms = get_row(matrix, term_count)
    cdef DoubleDouble negated_mean, centered
    cdef Py_ssize_t i
    with nogil:
        for i in range(width):
            negated_mean = dd_negate(dd_divide(span_get(sums, i), span_get(sums, constant_column)))
            if i >= term_count:
                centered = dd_multiply_add(
                    negated_mean, span_get(sums, i), span_get(squared_norms, i)
                )
                span_set(squared_norms, i, centered)
            elif i != constant_column:
                span_axpy(get_row(matrix, i), negated_mean, sums, width)
                matrix_set(matrix, i, constant_column, dd_zero())
        span_fill(sums, dd_zero(), width)
