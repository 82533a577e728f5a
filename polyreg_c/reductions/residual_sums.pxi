# Products Φᵀv of the design matrix with one vector, by the transpose of the Horner scheme.
#
# A depth-first traversal of the term tree keeps v * φ for one term of each depth, so memory does
# not grow with the number of terms.


cdef inline bint starts_leaf_panel(TermTree tree, Py_ssize_t first) noexcept nogil:
    """Return whether PANEL_WIDTH nodes from `first` are sibling leaves in consecutive columns."""
    cdef Py_ssize_t i
    if first + PANEL_WIDTH > tree.node_count:
        return False
    for i in range(1, PANEL_WIDTH):
        if (
            tree.nodes[first + i].depth != tree.nodes[first].depth
            or tree.nodes[first + i].slot != tree.nodes[first].slot + i
        ):
            return False
    return tree.is_leaf(first + PANEL_WIDTH - 1)


cdef void accumulate_leaf_panel(
    const TermNode* nodes, Matrix inputs, Span parent, Py_ssize_t length, Span sums
) noexcept nogil:
    """Add the products of one parent with the inputs of PANEL_WIDTH leaves to their sums."""
    cdef const double* factors[PANEL_WIDTH]
    cdef DoubleDouble products[PANEL_WIDTH]
    cdef int i
    for i in range(PANEL_WIDTH):
        factors[i] = get_row(inputs, nodes[i].input_index).high
    if sums.low_offset:
        compute_panel_dot_products(products, factors, parent, length)
        add_lane_sums_double_double(span_slice(sums, nodes[0].slot), products)
    else:
        accumulate_single_column(factors, parent.high, length, sums.high + nodes[0].slot)


cdef void accumulate_term_products(TermTree tree, Tile tile, Span sums) noexcept nogil:
    """sums += Φᵀv, where v is the first of tree.depth + 2 workspace rows. v is preserved."""
    cdef Matrix stack = tile.workspace
    cdef Matrix inputs = tile.values
    cdef Py_ssize_t length = tile.padded_row_count
    cdef Span ones = get_row(stack, 1)
    cdef Span parent, factor
    cdef TermNode node
    cdef Py_ssize_t i = 1
    cdef bint can_use_panels = (sums.low_offset != 0) == (stack.low_offset != 0)
    span_fill(ones, dd_from_double(1), length)
    span_increment(sums, tree.nodes[0].slot, span_dot(get_row(stack, 0), ones, length))
    while i < tree.node_count:
        node = tree.nodes[i]
        parent = get_row(stack, node.depth - 1)
        if can_use_panels and starts_leaf_panel(tree, i):
            accumulate_leaf_panel(tree.nodes + i, inputs, parent, length, sums)
            i += PANEL_WIDTH
            continue
        factor = get_row(inputs, node.input_index)
        if node.slot < tree.column_count:
            span_increment(sums, node.slot, span_dot(parent, factor, length))
        if not tree.is_leaf(i):
            span_multiply(get_row(stack, node.depth), parent, factor, length)
        i += 1


cdef inline void compute_residuals(
    Tile tile, Span targets, Span predictions, Span residuals
) noexcept nogil:
    """residuals = targets - predictions, or 0 in a row of weight 0 (whose terms may overflow)."""
    cdef Py_ssize_t length = tile.padded_row_count
    cdef Py_ssize_t vector, i
    cdef DoubleDouble residual
    cdef vec weight
    for vector in range(count_vectors(length)):
        i = vector * LANE_COUNT
        residual = dd_add_unnormalized(
            span_load(targets, i, length), dd_negate(span_load(predictions, i, length))
        )
        residual = dd_two_sum(residual.high, residual.low)
        weight = simd_load(tile.weights.high + i)
        residual.high = simd_select_positive(weight, residual.high, simd_zero())
        residual.low = simd_select_positive(weight, residual.low, simd_zero())
        span_store(residuals, i, length, residual)


def compute_residual_products(
    Table table, const double[:, ::1] normalization, TermTree model_tree,
    const double[:, :, ::1] coefficients, TermTree tree, Py_ssize_t start, Py_ssize_t stop,
):
    """Return, for each row of `coefficients`, ΦᵀWr for the terms of `tree` and then rᵀWr.

    r is a target minus the polynomial on the terms of `model_tree`. Row i of `coefficients` belongs
    to target i % target_count. The precision is that of `coefficients`.
    """
    cdef str kernel = "compute_residual_products"
    check_tree(kernel, table, normalization, model_tree)
    check_tree(kernel, table, normalization, tree)
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], model_tree.column_count)
    check_at_least(kernel, "table.target_count", table.target_count, 1)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=max(model_tree.depth, tree.depth) + 2,
        use_double_double=coefficients.shape[0] == 2, min_rows=MIN_TILE_ROWS_FOR_REDUCTION,
        cache_bytes=L1_TILE_BYTES,
    )
    result = zeros((coefficients.shape[0], coefficients.shape[1], tree.column_count + 1))
    cdef Matrix products = as_matrix(result)
    cdef Matrix polynomials = as_matrix(coefficients)
    cdef Span predictions = get_row(tile.workspace, 0)
    cdef Span weighted_residuals = predictions  # overwrites them
    cdef Span residuals = get_row(tile.workspace, 1)
    cdef Span targets, out
    cdef Py_ssize_t polynomial, length
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            length = tile.padded_row_count
            for polynomial in range(coefficients.shape[1]):
                targets = get_row(tile.values, table.input_count + polynomial % table.target_count)
                out = get_row(products, polynomial)
                evaluate_horner(model_tree, tile, get_row(polynomials, polynomial))
                compute_residuals(tile, targets, predictions, residuals)
                span_multiply(weighted_residuals, residuals, tile.weights, length)
                span_increment(
                    out, tree.column_count, span_dot(weighted_residuals, residuals, length)
                )
                accumulate_term_products(tree, tile, out)
    return result


def compute_term_sums(
    Table table, const double[:, ::1] normalization, TermTree tree, bint use_double_double,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Return Σ w φ (row 0) and Σ w φ² (row 1) for every term φ."""
    cdef str kernel = "compute_term_sums"
    check_tree(kernel, table, normalization, tree)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.depth + 2,
        use_double_double=use_double_double, min_rows=MIN_TILE_ROWS_FOR_REDUCTION,
        cache_bytes=L1_TILE_BYTES,
    )
    result = zeros((1 + use_double_double, 2, tree.column_count))
    cdef Matrix sums = as_matrix(result)
    cdef Span inputs
    cdef Py_ssize_t column
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            span_copy(get_row(tile.workspace, 0), tile.weights, tile.padded_row_count)
            accumulate_term_products(tree, tile, get_row(sums, 0))
            # The square of a monomial is that monomial of the squared inputs.
            for column in range(table.input_count):
                inputs = get_row(tile.values, column)
                span_multiply(inputs, inputs, inputs, tile.padded_row_count)
            accumulate_term_products(tree, tile, get_row(sums, 1))
    return result
