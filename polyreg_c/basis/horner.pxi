# Evaluation of polynomials by the multivariate Horner scheme, over the term tree.
#
# The value of a node is its coefficient + Σ input(child) * value(child), and the polynomial is the
# value of the root. The traversal is in reverse depth-first order, in which a node follows its
# children and a last child comes first. The current partial sums of a block of rows stay in
# registers; those of shallower depths wait in a stack with one row for each depth.


cdef inline DoubleDouble get_coefficient(
    TermTree tree, Span coefficients, Py_ssize_t slot
) noexcept nogil:
    """Return the coefficient of a slot: 0 for a term that is only a parent."""
    return span_get(coefficients, slot) if slot < tree.column_count else dd_zero()


cdef inline DoubleDouble apply_horner_step(
    DoubleDouble partial_sum, DoubleDouble factor, DoubleDouble value, bint use_double_double
) noexcept nogil:
    """Return partial_sum + factor * value. `use_double_double` is a constant at each call."""
    if use_double_double:
        return dd_add_unnormalized(partial_sum, dd_multiply_unnormalized(factor, value))
    return dd_from_vector(simd_fma(factor.high, value.high, partial_sum.high))


cdef inline void evaluate_horner_block(
    TermTree tree, Matrix inputs, Matrix stack, Span coefficients, Py_ssize_t start,
    int vector_count, bint use_double_double,
) noexcept nogil:
    """Evaluate `vector_count` vectors from `start` into row 0 of `stack`.

    The last two arguments are constants at each call.
    """
    cdef DoubleDouble sums[HORNER_BLOCK_VECTORS]
    cdef DoubleDouble coefficient, partial_sum
    cdef const TermNode* nodes = tree.nodes
    cdef TermNode node
    cdef Span factor, row
    cdef Py_ssize_t depth = 0  # of the node whose value `sums` accumulates
    cdef Py_ssize_t i
    cdef int k
    for k in range(vector_count):
        sums[k] = span_get(coefficients, 0)  # the result if the constant is the only term
    for i in range(tree.node_count - 1, 0, -1):
        node = nodes[i]
        factor = span_slice(get_row(inputs, node.input_index), start)
        if depth == node.depth:  # `sums` is this node's value
            row = span_slice(get_row(stack, node.depth - 1), start)
            coefficient = get_coefficient(tree, coefficients, node.parent_slot)
            if node.is_last_child:
                for k in range(vector_count):
                    sums[k] = apply_horner_step(
                        coefficient, span_load_full(factor, k * LANE_COUNT), sums[k],
                        use_double_double,
                    )
            else:
                for k in range(vector_count):
                    partial_sum = span_load_full(row, k * LANE_COUNT)
                    sums[k] = apply_horner_step(
                        partial_sum, span_load_full(factor, k * LANE_COUNT), sums[k],
                        use_double_double,
                    )
        else:  # a leaf
            if node.is_last_child:
                row = span_slice(get_row(stack, depth), start)
                coefficient = get_coefficient(tree, coefficients, node.parent_slot)
                for k in range(vector_count):
                    span_store_full(row, k * LANE_COUNT, sums[k])
                    sums[k] = coefficient
            coefficient = span_get(coefficients, node.slot)
            for k in range(vector_count):
                sums[k] = apply_horner_step(
                    sums[k], span_load_full(factor, k * LANE_COUNT), coefficient, use_double_double
                )
        depth = node.depth - 1
    for k in range(vector_count):
        span_store_full(get_row(stack, 0), start + k * LANE_COUNT, sums[k])


cdef inline void evaluate_horner_blocks(
    TermTree tree, Matrix inputs, Matrix stack, Span coefficients, Py_ssize_t length,
    int vector_count, bint use_double_double,
) noexcept nogil:
    """Evaluate in blocks of `vector_count` vectors, and the remainder one vector at a time."""
    cdef Py_ssize_t start = 0
    while start + vector_count * LANE_COUNT <= length:
        evaluate_horner_block(
            tree, inputs, stack, coefficients, start, vector_count, use_double_double
        )
        start += vector_count * LANE_COUNT
    while start < length:
        evaluate_horner_block(tree, inputs, stack, coefficients, start, 1, use_double_double)
        start += LANE_COUNT


cdef void evaluate_horner(TermTree tree, Tile tile, Span coefficients) noexcept nogil:
    """Evaluate a polynomial on a normalized tile, into the first of tree.depth + 1 workspace rows.

    In a double-double tile, the result is not renormalized.
    """
    cdef Matrix inputs = tile.values
    cdef Matrix stack = tile.workspace
    cdef Py_ssize_t length = tile.padded_row_count
    # The assignments tell the compiler the precision, so that each branch is specialized.
    if stack.low_offset:
        inputs.low_offset = stack.low_offset
        evaluate_horner_blocks(
            tree, inputs, stack, coefficients, length, HORNER_BLOCK_VECTORS // 2, True
        )
    else:
        inputs.low_offset = 0
        stack.low_offset = 0
        coefficients.low_offset = 0
        evaluate_horner_blocks(
            tree, inputs, stack, coefficients, length, HORNER_BLOCK_VECTORS, False
        )


@cython.final
cdef class HornerEvaluator:
    """Polynomials that are ready to evaluate, one for each row of `coefficients`. Thread-safe."""

    cdef TermTree tree
    cdef const double[:, ::1] normalization
    cdef const double[:, :, ::1] coefficients

    def __cinit__(self, TermTree tree, normalization, coefficients):
        self.tree = tree
        self.normalization = normalization
        self.coefficients = coefficients
        check_equal(
            "HornerEvaluator", "coefficients.shape[2]", self.coefficients.shape[2],
            tree.column_count,
        )

    def evaluate(self, Table table, out, Py_ssize_t start, Py_ssize_t stop):
        """Write rows start..stop of `out`. Return False if an input or a result is not finite."""
        cdef str kernel = "HornerEvaluator.evaluate"
        check_tree(kernel, table, self.normalization, self.tree)
        cdef StridedArray output = describe_output(kernel, out, table.row_count)
        check_equal(kernel, "out.shape[1]", output.column_count, self.coefficients.shape[1])
        cdef Matrix coefficients = as_matrix(self.coefficients)
        cdef Py_ssize_t stack_depth = self.tree.depth + 1
        cdef Tile tile = open_tile(
            kernel, table, start, stop, workspace_rows=stack_depth + output.column_count,
            use_double_double=coefficients.low_offset != 0, min_rows=MIN_TILE_ROWS_FOR_HORNER,
            cache_bytes=L1_STREAMING_TILE_BYTES,
        )
        cdef Span values = get_row(tile.workspace, 0)
        cdef double* results = get_row(tile.workspace, stack_depth).high
        cdef double* result_row
        cdef Py_ssize_t polynomial, vector
        cdef DoubleDouble value
        cdef vec rounded
        cdef vec nonfinite_accumulator = simd_zero()
        with nogil:
            while tile.load_next_rows():
                tile.normalize(self.normalization)
                for polynomial in range(output.column_count):
                    evaluate_horner(self.tree, tile, get_row(coefficients, polynomial))
                    result_row = results + polynomial * tile.workspace.stride
                    for vector in range(count_vectors(tile.padded_row_count)):
                        value = span_load_full(values, vector * LANE_COUNT)
                        rounded = value.high + value.low
                        nonfinite_accumulator = accumulate_nonfinite(nonfinite_accumulator, rounded)
                        simd_store(result_row + vector * LANE_COUNT, rounded)
                write_tile(output, tile.start, tile.row_count, results, tile.workspace.stride)
            tile.record_nonfinite(nonfinite_accumulator)
        return tile.is_finite
