# What robust and logistic models report for each row: its weight, and its class probabilities.


def fill_robust_weights(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] coefficients, Loss loss, out, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write ψ(r) / r, or 1 where r is 0. Return False if a residual is not finite."""
    cdef str kernel = "fill_robust_weights"
    check_single_polynomial(kernel, table, normalization, tree, coefficients)
    cdef StridedArray output = describe_output(kernel, out, table.row_count)
    check_equal(kernel, "out.shape[1]", output.column_count, 1)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.depth + 1,
        use_double_double=coefficients.shape[0] == 2, min_rows=MIN_TILE_ROWS_FOR_HORNER,
        cache_bytes=L1_STREAMING_TILE_BYTES,
    )
    cdef Span polynomial = get_row(as_matrix(coefficients), 0)
    cdef vec nonfinite_accumulator = simd_zero()
    cdef vec residual, derivative
    cdef double* values
    cdef Py_ssize_t vector
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            values = evaluate_tile_residuals(tree, tile, polynomial).high
            for vector in range(count_vectors(tile.padded_row_count)):
                residual = simd_load(values + vector * LANE_COUNT)
                nonfinite_accumulator = accumulate_nonfinite(nonfinite_accumulator, residual)
                derivative = evaluate_robust_loss(loss, residual).derivative
                simd_store(values + vector * LANE_COUNT, compute_secant_slope(derivative, residual))
            write_tile(output, tile.start, tile.row_count, values, tile.workspace.stride)
        tile.record_nonfinite(nonfinite_accumulator)
    return tile.is_finite


def fill_class_probabilities(
    Table table, bint take_logarithm, out, Py_ssize_t start, Py_ssize_t stop
):
    """Write the softmax of each row of logits, or its logarithm. Return True.

    A table of one column holds the logit of the second of two classes, and the first has logit 0.
    """
    cdef str kernel = "fill_class_probabilities"
    cdef StridedArray output = describe_output(kernel, out, table.row_count)
    cdef Py_ssize_t class_count = max(table.column_count, 2)
    check_equal(kernel, "out.shape[1]", output.column_count, class_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=class_count, use_double_double=False,
        min_rows=MIN_TILE_ROWS, cache_bytes=L1_STREAMING_TILE_BYTES,
    )
    cdef Py_ssize_t first_class = class_count - table.column_count
    cdef Matrix results = tile.workspace
    cdef double logarithms[MAX_LANE_COUNT]
    cdef vec minor_total
    cdef Py_ssize_t k, vector, i, lane
    cdef double* values
    with nogil:
        while tile.load_next_rows():
            span_fill(get_row(results, 0), dd_zero(), tile.padded_row_count)
            for k in range(table.column_count):
                span_copy(
                    get_row(results, first_class + k), get_row(tile.values, k),
                    tile.padded_row_count,
                )
            for vector in range(count_vectors(tile.padded_row_count)):
                i = vector * LANE_COUNT
                subtract_max_logit(results, class_count, i)
                minor_total = convert_logits_to_odds(results, class_count, i, not take_logarithm)
                if take_logarithm:
                    simd_store(logarithms, minor_total)
                    for lane in range(LANE_COUNT):
                        logarithms[lane] = log1p(logarithms[lane])
                for k in range(class_count):
                    values = get_row(results, k).high + i
                    if take_logarithm:
                        simd_store(values, simd_load(values) - simd_load(logarithms))
                    else:
                        simd_store(values, simd_load(values) / (simd_broadcast(1) + minor_total))
            write_tile(output, tile.start, tile.row_count, results.high, results.stride)
    return True
