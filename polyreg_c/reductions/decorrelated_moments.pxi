# Float64 moments of decorrelated inputs, without the outlying rows. _gram/decorrelation.py has the
# method.


cdef inline void decorrelate_tile(
    Tile tile, Matrix transform, const double* inverse_variances, double* margins
) noexcept nogil:
    """Replace the normalized inputs x by z = L⁻¹(x - center), where L is unit lower triangular.

    `transform` has the center on its diagonal, and L below. A row's margin is
    1 - Σ z² * inverse_variances.
    """
    cdef Py_ssize_t length = tile.padded_row_count
    cdef Py_ssize_t i, j, row
    cdef Span column
    cdef double center
    span_fill(make_span(margins, 0), dd_from_double(1), length)
    for i in range(tile.table.input_count):
        column = get_row(tile.values, i)
        for j in range(i):
            span_axpy(
                column, dd_negate(matrix_get(transform, i, j)), get_row(tile.values, j), length
            )
        center = get_row(transform, i).high[i]
        for row in range(length):
            column.high[row] -= center
            margins[row] -= column.high[row] * column.high[row] * inverse_variances[i]


cdef inline void omit_row(Tile tile, Py_ssize_t row) noexcept nogil:
    """Make a row contribute nothing to any sum, whatever its values were."""
    cdef Py_ssize_t column
    for column in range(tile.table.column_count):
        get_row(tile.values, column).high[row] = 0
    tile.weights.high[row] = 0


def sum_decorrelated_moments(
    MomentPlan plan, Table table, const double[:, ::1] normalization,
    const double[:, ::1] transform, const double[::1] inverse_variances, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Return the moments of the rows with a positive margin, and the indices of the other rows."""
    cdef str kernel = "sum_decorrelated_moments"
    cdef Py_ssize_t input_count = table.input_count
    check_tree(kernel, table, normalization, plan.tree)
    check_equal(kernel, "table.target_count", table.target_count, plan.target_count)
    check_equal(kernel, "transform.shape[0]", transform.shape[0], input_count)
    check_equal(kernel, "transform.shape[1]", transform.shape[1], input_count)
    check_equal(kernel, "inverse_variances.shape[0]", inverse_variances.shape[0], input_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=plan.tree.node_count + plan.target_count,
        use_double_double=False, min_rows=MIN_TILE_ROWS_FOR_REDUCTION, cache_bytes=L2_TILE_BYTES,
    )
    moment_array = zeros((1, 1, plan.moment_count))
    outlier_array = empty(stop - start, "intp")
    cdef Span moments = get_row(as_matrix(moment_array), 0)
    cdef Py_ssize_t[::1] outlier_rows = outlier_array
    cdef Matrix transform_matrix = make_matrix(<double*>&transform[0, 0], 0, input_count)
    cdef double margins[MAX_TILE_ROWS]
    cdef Py_ssize_t outlier_count = 0
    cdef Py_ssize_t row
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            decorrelate_tile(tile, transform_matrix, &inverse_variances[0], margins)
            for row in range(tile.padded_row_count):
                if not margins[row] > 0:
                    omit_row(tile, row)
                    if row < tile.row_count:
                        outlier_rows[outlier_count] = tile.start + row
                        outlier_count += 1
            plan.tree.expand(tile, True)
            plan.accumulate_moments(tile, moments)
            span_fill(tile.weights, dd_from_double(1), tile.capacity)  # for an unweighted table
    return moment_array, outlier_array[:outlier_count]
