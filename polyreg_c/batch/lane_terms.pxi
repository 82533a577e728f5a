# Sums of terms over the rows of a lane group, and evaluation of its polynomials.

cdef enum:
    # The term tree is traversed for this many rows at a time, so that a row of products for each
    # depth stays in the first-level cache.
    LANE_BLOCK_ROWS = 64


cdef inline vec sum_lane_products(
    const vec* a, const vec* b, Py_ssize_t row_count, vec* products
) noexcept nogil:
    """Return Σ a b, and store the products unless that is NULL. `b` may be NULL for ones."""
    cdef vec sums[ACCUMULATOR_COUNT]
    cdef vec product
    cdef Py_ssize_t row = 0
    cdef int k
    for k in range(ACCUMULATOR_COUNT):
        sums[k] = simd_zero()
    while row < row_count:
        for k in range(ACCUMULATOR_COUNT):
            product = a[row + k] if b == NULL else a[row + k] * b[row + k]
            sums[k] = sums[k] + product
            if products != NULL:
                products[row + k] = product
        row += ACCUMULATOR_COUNT
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void sum_lane_terms(
    TermTree tree, const vec* inputs, Py_ssize_t input_stride, const vec* multipliers,
    Py_ssize_t row_count, vec* stack, vec* out,
) noexcept nogil:
    """out[slot] = Σ multiplier * term over the rows, for every node of `tree`, depth first.

    Input j starts at inputs[j * input_stride]. `stack` is scratch for LANE_BLOCK_ROWS vectors at
    each depth of the tree.
    """
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t i, block_size
    cdef const vec* parent
    cdef const vec* factor
    cdef vec* products
    cdef vec total
    cdef TermNode node
    for i in range(tree.node_count):
        out[i] = simd_zero()
    while start < row_count:
        block_size = min(<Py_ssize_t>LANE_BLOCK_ROWS, row_count - start)
        total = sum_lane_products(multipliers + start, NULL, block_size, NULL)
        out[tree.nodes[0].slot] = out[tree.nodes[0].slot] + total
        for i in range(1, tree.node_count):
            node = tree.nodes[i]
            products = stack + node.depth * LANE_BLOCK_ROWS
            parent = multipliers + start
            if node.depth > 1:
                parent = products - LANE_BLOCK_ROWS
            factor = inputs + node.input_index * input_stride + start
            if tree.is_leaf(i):
                total = sum_lane_products(parent, factor, block_size, NULL)
            else:
                total = sum_lane_products(parent, factor, block_size, products)
            out[node.slot] = out[node.slot] + total
        start += LANE_BLOCK_ROWS


cdef inline vec evaluate_lane_polynomial(
    TermTree tree, const vec* coefficients, const vec* inputs, Py_ssize_t input_stride, vec* stack
) noexcept nogil:
    """Evaluate each lane's polynomial at one row, by the Horner scheme of basis/horner.pxi.

    `coefficients` has a vector for every node's slot, and `stack` one for each depth.
    """
    cdef const TermNode* nodes = tree.nodes
    cdef Py_ssize_t last = tree.node_count - 1
    cdef vec value = coefficients[nodes[last].slot]
    cdef vec partial_sum
    cdef TermNode node
    cdef Py_ssize_t i
    if tree.input_count <= 1:
        for i in range(last - 1, -1, -1):
            value = simd_fma(value, inputs[0], coefficients[nodes[i].slot])
        return value
    for i in range(last, 0, -1):
        node = nodes[i]
        value = coefficients[node.slot] if tree.is_leaf(i) else stack[node.depth]
        partial_sum = (
            coefficients[node.parent_slot] if node.is_last_child else stack[node.depth - 1]
        )
        stack[node.depth - 1] = simd_fma(
            value, inputs[node.input_index * input_stride], partial_sum
        )
    return stack[0]


cdef void subtract_lane_polynomial(
    TermTree tree, const vec* coefficients, const vec* inputs, Py_ssize_t input_stride,
    Py_ssize_t row_count, vec* stack, vec* values,
) noexcept nogil:
    """Subtract each lane's polynomial from `values`, in every row."""
    cdef const TermNode* nodes = tree.nodes
    cdef Py_ssize_t last = tree.node_count - 1
    cdef vec sums[ACCUMULATOR_COUNT]
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t i, k
    # With one input, several rows at a time hide the latency of Horner's rule.
    while tree.input_count == 1 and row + ACCUMULATOR_COUNT <= row_count:
        for k in range(ACCUMULATOR_COUNT):
            sums[k] = coefficients[nodes[last].slot]
        for i in range(last - 1, -1, -1):
            for k in range(ACCUMULATOR_COUNT):
                sums[k] = simd_fma(sums[k], inputs[row + k], coefficients[nodes[i].slot])
        for k in range(ACCUMULATOR_COUNT):
            values[row + k] = values[row + k] - sums[k]
        row += ACCUMULATOR_COUNT
    while row < row_count:
        values[row] = values[row] - evaluate_lane_polynomial(
            tree, coefficients, inputs + row, input_stride, stack
        )
        row += 1
