# The gradient of a polynomial by reverse-mode differentiation of the Horner scheme.
#
# Let m(node) be a node's monomial and h(node) its Horner value. Then
#
#     ∂p/∂xᵢ = Σ m(parent) h(node), over the nodes whose input is i,
#
# so one depth-first traversal gives every partial derivative, at O(1) for each term.


cdef void accumulate_gradient(
    TermTree tree, Matrix inputs, Span coefficients, Matrix monomials, Matrix values,
    Matrix gradient, int32_t* open_inputs, Py_ssize_t length,
) noexcept nogil:
    """Add the partial derivatives to the rows of `gradient`.

    `monomials`, `values` and `open_inputs` are stacks with one entry for each depth.
    """
    cdef Py_ssize_t depth = 0  # of the deepest node whose children are not finished
    cdef Py_ssize_t i, parent_depth
    cdef TermNode node
    cdef DoubleDouble coefficient
    cdef Span factor
    span_fill(get_row(monomials, 0), dd_from_double(1), length)
    for i in range(1, tree.node_count + 1):
        parent_depth = tree.nodes[i].depth - 1 if i < tree.node_count else 0
        while depth > parent_depth:
            span_add_product(
                get_row(gradient, open_inputs[depth]), get_row(monomials, depth - 1),
                get_row(values, depth), length,
            )
            if depth > 1:
                span_add_product(
                    get_row(values, depth - 1), get_row(inputs, open_inputs[depth]),
                    get_row(values, depth), length,
                )
            depth -= 1
        if i == tree.node_count:
            break
        node = tree.nodes[i]
        coefficient = get_coefficient(tree, coefficients, node.slot)
        factor = get_row(inputs, node.input_index)
        if tree.is_leaf(i):
            span_axpy(
                get_row(gradient, node.input_index), coefficient, get_row(monomials, depth), length
            )
            if depth > 0:
                span_axpy(get_row(values, depth), coefficient, factor, length)
        else:
            depth += 1
            open_inputs[depth] = node.input_index
            span_multiply(get_row(monomials, depth), get_row(monomials, depth - 1), factor, length)
            span_fill(get_row(values, depth), coefficient, length)


def evaluate_gradient(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] coefficients, out, Py_ssize_t start, Py_ssize_t stop,
):
    """Write the derivatives by the unnormalized inputs, in the precision of `coefficients`.

    `out` has a column for each polynomial and input, the inputs varying fastest. Return False if an
    input or a result is not finite.
    """
    cdef str kernel = "evaluate_gradient"
    cdef Py_ssize_t input_count = table.input_count
    check_tree(kernel, table, normalization, tree)
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], tree.column_count)
    cdef StridedArray output = describe_output(kernel, out, table.row_count)
    check_equal(kernel, "out.shape[1]", output.column_count, coefficients.shape[1] * input_count)
    cdef Matrix polynomials = as_matrix(coefficients)
    cdef Py_ssize_t stack_depth = tree.depth + 1
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=2 * stack_depth + input_count,
        use_double_double=polynomials.low_offset != 0, min_rows=SHORT_TILE_ROWS,
        cache_bytes=L2_TILE_BYTES // 4,
    )
    cdef ScratchBuffer open_inputs = allocate_scratch(stack_depth)
    cdef Matrix values = tile.workspace
    cdef Matrix gradient = tile.workspace
    values.high = get_row(tile.workspace, stack_depth).high
    gradient.high = get_row(tile.workspace, 2 * stack_depth).high
    cdef StridedArray output_block = output
    output_block.column_count = input_count
    cdef Py_ssize_t polynomial, column, vector, length
    cdef vec nonfinite_accumulator = simd_zero()
    cdef vec derivative
    cdef double* row
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            length = tile.padded_row_count
            for polynomial in range(coefficients.shape[1]):
                for column in range(input_count):
                    span_fill(get_row(gradient, column), dd_zero(), length)
                accumulate_gradient(
                    tree, tile.values, get_row(polynomials, polynomial), tile.workspace, values,
                    gradient, <int32_t*>open_inputs.data, length,
                )
                for column in range(input_count):
                    row = get_row(gradient, column).high
                    for vector in range(count_vectors(length)):
                        derivative = simd_load(row + vector * LANE_COUNT)
                        derivative = derivative * simd_broadcast(normalization[SCALE, column])
                        nonfinite_accumulator = accumulate_nonfinite(
                            nonfinite_accumulator, derivative
                        )
                        simd_store(row + vector * LANE_COUNT, derivative)
                output_block.data = output.data + polynomial * input_count * output.column_stride
                write_tile(output_block, tile.start, tile.row_count, gradient.high, gradient.stride)
        tile.record_nonfinite(nonfinite_accumulator)
    return tile.is_finite
