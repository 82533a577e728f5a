# Expansion of inputs into monomials, at one multiplication for each term.
#
# The monomials form a prefix tree whose root is the constant: each is its parent times one input.

cdef struct TermNode:
    int32_t slot  # the term's column; column_count or more if it is needed only as a parent
    int32_t parent_slot
    int32_t input_index  # the input that multiplies the parent
    int32_t depth  # the term's degree
    int32_t is_last_child

cdef enum:
    TERM_NODE_FIELD_COUNT = 5


@cython.final
cdef class TermTree:
    """The terms in depth-first order. `nodes` has a row for each, with the fields of TermNode."""

    cdef const int32_t[:, ::1] node_array  # keeps `nodes` alive
    cdef const TermNode* nodes
    cdef readonly Py_ssize_t node_count, column_count
    cdef Py_ssize_t input_count, depth

    def __cinit__(self, const int32_t[:, ::1] nodes, Py_ssize_t column_count):
        cdef Py_ssize_t i
        check_equal("TermTree", "nodes.shape[1]", nodes.shape[1], TERM_NODE_FIELD_COUNT)
        check_in_range("TermTree", "column_count", column_count, 1, nodes.shape[0])
        self.node_array = nodes
        self.nodes = <const TermNode*>&nodes[0, 0]
        self.node_count = nodes.shape[0]
        self.column_count = column_count
        for i in range(1, self.node_count):
            self.input_count = max(self.input_count, self.nodes[i].input_index + 1)
            self.depth = max(self.depth, self.nodes[i].depth)

    cdef inline bint is_leaf(self, Py_ssize_t i) noexcept nogil:
        return i + 1 == self.node_count or self.nodes[i + 1].depth <= self.nodes[i].depth

    cdef void expand(self, Tile tile, bint apply_weights) noexcept nogil:
        """Fill the workspace row of each slot with its term, for a normalized tile.

        With `apply_weights`, the targets follow from row node_count, and every row is multiplied
        by sqrt(w).
        """
        cdef Matrix terms = tile.workspace
        cdef Matrix values = tile.values
        cdef Span constant = get_row(terms, self.nodes[0].slot)
        cdef Py_ssize_t length = tile.padded_row_count
        cdef Py_ssize_t target
        if apply_weights:
            tile.compute_sqrt_weights(constant)
            for target in range(tile.table.target_count):
                span_multiply(
                    get_row(terms, self.node_count + target),
                    constant,
                    get_row(values, tile.table.input_count + target),
                    length,
                )
        else:
            span_fill(constant, dd_from_double(1), length)
        if terms.low_offset == 0 and length == SHORT_TILE_ROWS:
            # With these two as compile-time constants, a short tile costs half as much.
            terms.low_offset = 0
            self.multiply_parents(terms, values, SHORT_TILE_ROWS)
        else:
            self.multiply_parents(terms, values, length)

    cdef inline void multiply_parents(
        self, Matrix terms, Matrix inputs, Py_ssize_t length
    ) noexcept nogil:
        """Compute every term but the constant as its parent times its input."""
        cdef const TermNode* nodes = self.nodes
        cdef TermNode node
        cdef Py_ssize_t i
        for i in range(1, self.node_count):
            node = nodes[i]
            span_multiply(
                get_row(terms, node.slot),
                get_row(terms, node.parent_slot),
                get_row(inputs, node.input_index),
                length,
            )


cdef int check_tree(
    str kernel, Table table, const double[:, ::1] normalization, TermTree tree
) except -1:
    """Check that the table has every input of the tree, and a normalization for each column."""
    check_normalization(kernel, table, normalization)
    check_at_least(kernel, "table.input_count", table.input_count, tree.input_count)
    return 0


def expand_terms(
    Table table, const double[:, ::1] normalization, TermTree tree, out, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write the first out.shape[1] terms to `out`. Return False if an input is not finite."""
    cdef str kernel = "expand_terms"
    check_tree(kernel, table, normalization, tree)
    cdef StridedArray output = describe_output(kernel, out, table.row_count)
    check_in_range(kernel, "out.shape[1]", output.column_count, 0, tree.column_count)
    # Contiguous columns are written fastest in long runs, and rows from the first-level cache.
    cdef Py_ssize_t min_rows = SHORT_TILE_ROWS
    if output.row_stride == output.item_size:
        min_rows = MIN_TILE_ROWS_FOR_COLUMN_OUTPUT
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.node_count, use_double_double=False,
        min_rows=min_rows, cache_bytes=L1_TILE_BYTES,
    )
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            tree.expand(tile, False)
            write_tile(
                output, tile.start, tile.row_count, tile.workspace.high, tile.workspace.stride
            )
    return tile.is_finite
