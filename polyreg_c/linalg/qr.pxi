# Householder QR in double-double, updated one tile of rows at a time (sequential TSQR).
#
# The factor has the layout that `factorize` produces. QR does not square the condition number, so
# it solves problems for which even a double-double Gram matrix is too inaccurate.

# A column of the tile with a smaller squared norm counts as zero: the low part of such a number
# (2**-106 of it) is subnormal, and the reflector's scale factor could overflow.
cdef double MIN_REFLECTOR_SQUARED_NORM = 1e-280


cdef int apply_householder_update(
    Matrix factor, Py_ssize_t term_count, Py_ssize_t width, Matrix columns,
    Py_ssize_t skipped_count, Py_ssize_t row_count, double* operation_count,
) except -1 nogil:
    """Update the factor with `row_count` more rows, which are overwritten.

    `columns` holds those rows transposed: the terms, `skipped_count` unused rows, and the targets.
    """
    cdef Py_ssize_t j, k
    cdef DoubleDouble squared_norm, pivot, norm, head, negated_tau, multiplier
    cdef Span factor_row, tail, other
    for j in range(term_count):
        factor_row = get_row(factor, j)
        tail = get_row(columns, j)
        squared_norm = span_dot(tail, tail, row_count)
        pivot = span_get(factor_row, j)
        if dd_to_double(squared_norm) < MIN_REFLECTOR_SQUARED_NORM:
            continue
        norm = dd_sqrt(dd_multiply_add(pivot, pivot, squared_norm))
        if dd_to_double(pivot) < 0:
            norm = dd_negate(norm)
        # The reflection is I - tau v vᵀ, with v = (head, tail) and tau = 1 / (norm * head).
        head = dd_add(pivot, norm)
        negated_tau = dd_divide(dd_from_double(-1), dd_multiply(norm, head))
        span_set(factor_row, j, dd_negate(norm))
        for k in range(j + 1, width):
            other = get_row(columns, k if k < term_count else k + skipped_count)
            multiplier = dd_multiply_add(
                head, span_get(factor_row, k), span_dot(tail, other, row_count)
            )
            multiplier = dd_multiply(negated_tau, multiplier)
            span_set(factor_row, k, dd_multiply_add(multiplier, head, span_get(factor_row, k)))
            span_axpy(other, multiplier, tail, row_count)
        check_signals_periodically(operation_count, 2 * row_count * (width - j))
    # What remains of each target is orthogonal to the terms, and adds to its residual norm.
    factor_row = get_row(factor, term_count)
    for k in range(term_count, width):
        other = get_row(columns, k + skipped_count)
        norm = span_get(factor_row, k)
        squared_norm = dd_multiply_add(norm, norm, span_dot(other, other, row_count))
        span_set(factor_row, k, dd_sqrt(squared_norm))
    return 0


def compute_qr_factor(
    Table table, const double[:, ::1] normalization, TermTree tree, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Return the augmented triangular factor of the weighted rows start..stop."""
    cdef str kernel = "compute_qr_factor"
    check_tree(kernel, table, normalization, tree)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.node_count + table.target_count,
        use_double_double=True, min_rows=MIN_TILE_ROWS_FOR_REDUCTION, cache_bytes=L2_TILE_BYTES,
    )
    cdef Py_ssize_t term_count = tree.column_count
    cdef Py_ssize_t width = term_count + table.target_count
    result = zeros((2, term_count + 1, width))
    cdef Matrix factor = as_matrix(result)
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            tree.expand(tile, True)
            apply_householder_update(
                factor, term_count, width, tile.workspace, tree.node_count - term_count,
                tile.padded_row_count, &tile.operation_count,
            )
    return result


def update_qr_factor(double[:, :, ::1] factor, const double[:, :, ::1] rows):
    """Update a double-double factor with more rows, in place.

    Leading zero columns of a block of rows, as in another triangular factor, are skipped.
    """
    cdef str kernel = "update_qr_factor"
    cdef Py_ssize_t term_count = factor.shape[1] - 1
    cdef Py_ssize_t width = factor.shape[2]
    check_equal(kernel, "factor.shape[0]", factor.shape[0], 2)
    check_at_least(kernel, "factor.shape[2]", width, term_count)
    check_equal(kernel, "rows.shape[2]", rows.shape[2], width)
    cdef Matrix upper = as_matrix(factor)
    cdef Matrix source = as_matrix(rows)
    cdef Matrix columns
    columns.stride = pad_stride(QR_ROW_BLOCK_SIZE)
    columns.low_offset = columns.stride * width
    cdef ScratchBuffer buffer = allocate_scratch(2 * columns.low_offset)
    columns.high = buffer.data
    cdef Py_ssize_t first_row = 0
    cdef Py_ssize_t row_count, i, j
    cdef double operation_count = 0
    with nogil:
        while first_row < rows.shape[1]:
            row_count = min(<Py_ssize_t>QR_ROW_BLOCK_SIZE, rows.shape[1] - first_row)
            for i in range(row_count):
                for j in range(width):
                    matrix_set(columns, j, i, matrix_get(source, first_row + i, j))
            apply_householder_update(
                upper, term_count, width, columns, 0, row_count, &operation_count
            )
            first_row += row_count
