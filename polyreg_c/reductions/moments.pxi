# The Gram matrix from moments Σ w φᵢ φⱼ, in one pass and without the design matrix.
#
# A plan lists left terms and right terms. Each panel of PANEL_WIDTH left terms is multiplied by a
# prefix of the right terms, so the products form a staircase. For a full polynomial, many Gram
# entries are the same moment, and the staircase holds each distinct moment about once. For other
# term sets it is the triangle of all pairs.


cdef inline void add_lane_sums(double* out, vec a, vec b, vec c, vec d) noexcept nogil:
    """Add the sums across the lanes of a, b, c and d to out[0..3]."""
    cdef vec sums
    if LANE_COUNT == 1:
        simd_store(out, simd_load(out) + a)
        simd_store(out + 1, simd_load(out + 1) + b)
        simd_store(out + 2, simd_load(out + 2) + c)
        simd_store(out + 3, simd_load(out + 3) + d)
    elif LANE_COUNT == 2:
        simd_store(out, simd_load(out) + simd_add_pairwise(a, b, 0))
        simd_store(out + 2, simd_load(out + 2) + simd_add_pairwise(c, d, 0))
    else:
        sums = simd_add_pairwise(simd_add_pairwise(a, b, 0), simd_add_pairwise(c, d, 0), 1)
        if LANE_COUNT == 8:
            sums = simd_add_pairwise(sums, sums, 2)
        simd_store_partial(out, simd_load_partial(out, PANEL_WIDTH) + sums, PANEL_WIDTH)


cdef inline void accumulate_moment_block(
    Matrix terms, const int32_t* left_terms, const int32_t* right_terms, int left_count,
    int right_count, Py_ssize_t length, double* out,
) noexcept nogil:
    """The float64 micro-kernel: add left_count x right_count dot products to `out`.

    Both counts are constants at each call, so that all sums stay in registers.
    """
    cdef vec sums[MAX_MICROKERNEL_WIDTH][PANEL_WIDTH]
    cdef vec right_values[MAX_MICROKERNEL_WIDTH]
    cdef const double* left_rows[PANEL_WIDTH]
    cdef const double* right_rows[MAX_MICROKERNEL_WIDTH]
    cdef vec left_value
    cdef Py_ssize_t vector
    cdef int i, j
    for i in range(PANEL_WIDTH):
        left_rows[i] = get_row(terms, left_terms[i]).high
    for j in range(right_count):
        right_rows[j] = get_row(terms, right_terms[j]).high
        for i in range(PANEL_WIDTH):
            sums[j][i] = simd_zero()
    for vector in range(count_vectors(length)):
        for j in range(right_count):
            right_values[j] = simd_load(right_rows[j] + vector * LANE_COUNT)
        for i in range(left_count):
            left_value = simd_load(left_rows[i] + vector * LANE_COUNT)
            for j in range(right_count):
                sums[j][i] = simd_fma(left_value, right_values[j], sums[j][i])
    for j in range(right_count):
        add_lane_sums(out + PANEL_WIDTH * j, sums[j][0], sums[j][1], sums[j][2], sums[j][3])


cdef inline void accumulate_single_column(
    const double** left_rows, const double* right_row, Py_ssize_t length, double* out
) noexcept nogil:
    """Add PANEL_WIDTH dot products with one row. Two sums for each hide the FMA's latency."""
    cdef vec sums[2][PANEL_WIDTH]
    cdef Py_ssize_t start = 0
    cdef int i, k
    for i in range(PANEL_WIDTH):
        sums[0][i] = simd_zero()
        sums[1][i] = simd_zero()
    while start + LANE_COUNT < length:
        for k in range(2):
            for i in range(PANEL_WIDTH):
                sums[k][i] = simd_fma(
                    simd_load(left_rows[i] + start), simd_load(right_row + start), sums[k][i]
                )
            start += LANE_COUNT
    for i in range(PANEL_WIDTH):
        if start < length:
            sums[0][i] = simd_fma(
                simd_load(left_rows[i] + start), simd_load(right_row + start), sums[0][i]
            )
        sums[0][i] = sums[0][i] + sums[1][i]
    add_lane_sums(out, sums[0][0], sums[0][1], sums[0][2], sums[0][3])


cdef void accumulate_panel_float64(
    Matrix terms, const int32_t* left_terms, const int32_t* right_terms, Py_ssize_t right_count,
    Py_ssize_t full_count, Py_ssize_t length, double* out,
) noexcept nogil:
    """Add the dot products of one panel of left terms with `right_count` right terms to `out`.

    Past the first `full_count` right terms, only the first half of the panel is needed.
    """
    cdef const double* left_rows[PANEL_WIDTH]
    cdef Py_ssize_t half_block_count = (right_count - max(full_count, 0)) // HALF_PANEL_RIGHT_COUNT
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t _
    cdef int i
    for _ in range(half_block_count):
        right_count -= HALF_PANEL_RIGHT_COUNT
        accumulate_moment_block(
            terms, left_terms, right_terms + right_count, PANEL_WIDTH // 2, HALF_PANEL_RIGHT_COUNT,
            length, out + PANEL_WIDTH * right_count,
        )
    # Two blocks of two are faster than a block of three and a single column.
    while j + MICROKERNEL_WIDTH <= right_count and right_count - j != 4:
        accumulate_moment_block(
            terms, left_terms, right_terms + j, PANEL_WIDTH, MICROKERNEL_WIDTH, length,
            out + PANEL_WIDTH * j,
        )
        j += MICROKERNEL_WIDTH
    if MICROKERNEL_WIDTH > 4 and j + 4 <= right_count:
        accumulate_moment_block(
            terms, left_terms, right_terms + j, PANEL_WIDTH, 4, length, out + PANEL_WIDTH * j
        )
        j += 4
    while j + 2 <= right_count:
        accumulate_moment_block(
            terms, left_terms, right_terms + j, PANEL_WIDTH, 2, length, out + PANEL_WIDTH * j
        )
        j += 2
    if j < right_count:
        for i in range(PANEL_WIDTH):
            left_rows[i] = get_row(terms, left_terms[i]).high
        accumulate_single_column(
            left_rows, get_row(terms, right_terms[j]).high, length, out + PANEL_WIDTH * j
        )


cdef inline void add_lane_sums_double_double(Span out, const DoubleDouble* sums) noexcept nogil:
    """Add the sums across the lanes of sums[0..3] to out[0..3]."""
    cdef DoubleDouble totals
    cdef int i
    if LANE_COUNT < PANEL_WIDTH:
        for i in range(PANEL_WIDTH):
            span_increment(out, i, dd_reduce_add(sums[i]))
        return
    totals = dd_add_pairwise(
        dd_add_pairwise(sums[0], sums[1], 0), dd_add_pairwise(sums[2], sums[3], 0), 1
    )
    if LANE_COUNT == 8:
        totals = dd_add_pairwise(totals, totals, 2)
    totals = dd_add_unnormalized(span_load(out, 0, PANEL_WIDTH), totals)
    span_store(out, 0, PANEL_WIDTH, dd_two_sum(totals.high, totals.low))


cdef void accumulate_panel_double_double(
    Matrix terms, const int32_t* left_terms, const int32_t* right_terms, Py_ssize_t right_count,
    Py_ssize_t length, Span out,
) noexcept nogil:
    """The double-double counterpart of accumulate_panel_float64."""
    cdef DoubleDouble sums[PANEL_WIDTH]
    cdef const double* left_rows[PANEL_WIDTH]
    cdef Py_ssize_t i, j
    for i in range(PANEL_WIDTH):
        left_rows[i] = get_row(terms, left_terms[i]).high
    for j in range(right_count):
        compute_panel_dot_products(sums, left_rows, get_row(terms, right_terms[j]), length)
        add_lane_sums_double_double(span_slice(out, PANEL_WIDTH * j), sums)


@cython.final
cdef class MomentPlan:
    """Which products to sum, and the index of each Gram entry among them.

    `left_terms` and `right_terms` are workspace rows of TermTree.expand. With W = PANEL_WIDTH, the
    product of left term i and right term j is moment panel_offsets[i // W] + W * j + i % W. The
    squared norms of the targets come last. `moment_indices` has the shape of [ΦᵀΦ, ΦᵀY].
    `full_counts` has the number of right terms that the second half of each panel needs.
    """

    cdef TermTree tree
    cdef const int32_t[::1] left_terms, right_terms
    cdef const Py_ssize_t[::1] panel_offsets, full_counts
    cdef const int32_t[:, ::1] moment_indices
    cdef Py_ssize_t panel_count, target_count
    cdef readonly Py_ssize_t moment_count

    def __cinit__(
        self, TermTree tree, left_terms, right_terms, panel_offsets, full_counts, moment_indices
    ):
        cdef str kernel = "MomentPlan"
        self.tree = tree
        self.left_terms = left_terms
        self.right_terms = right_terms
        self.panel_offsets = panel_offsets
        self.full_counts = full_counts
        self.moment_indices = moment_indices
        self.panel_count = self.panel_offsets.shape[0] - 1
        self.target_count = self.moment_indices.shape[1] - tree.column_count
        check_equal(
            kernel, "left_terms.shape[0]", self.left_terms.shape[0], PANEL_WIDTH * self.panel_count
        )
        check_equal(
            kernel, "moment_indices.shape[0]", self.moment_indices.shape[0], tree.column_count
        )
        check_equal(kernel, "full_counts.shape[0]", self.full_counts.shape[0], self.panel_count)
        self.moment_count = self.panel_offsets[self.panel_count] + self.target_count

    cdef int accumulate_moments(self, Tile tile, Span moments) except -1 nogil:
        """Add the products of a tile that was expanded with weights to `moments`."""
        cdef Py_ssize_t length = tile.padded_row_count
        cdef Py_ssize_t plane_count = 2 if moments.low_offset else 1
        cdef Py_ssize_t block_size = MOMENT_BLOCK_MULTIPLE * (
            <Py_ssize_t>MOMENT_BLOCK_ELEMENTS // MOMENT_BLOCK_MULTIPLE // tile.capacity
            // plane_count
        )
        cdef double cost_per_product = 4.0 if moments.low_offset else 0.25
        cdef Py_ssize_t block, first_right, panel, panel_size, right_count, offset, target
        cdef Span targets
        for block in range((self.right_terms.shape[0] + block_size - 1) // block_size):
            first_right = block * block_size
            for panel in range(self.panel_count):
                panel_size = self.panel_offsets[panel + 1] - self.panel_offsets[panel]
                right_count = min(panel_size // PANEL_WIDTH - first_right, block_size)
                if right_count <= 0:
                    continue
                offset = self.panel_offsets[panel] + PANEL_WIDTH * first_right
                if moments.low_offset:
                    accumulate_panel_double_double(
                        tile.workspace, &self.left_terms[PANEL_WIDTH * panel],
                        &self.right_terms[first_right], right_count, length,
                        span_slice(moments, offset),
                    )
                else:
                    accumulate_panel_float64(
                        tile.workspace, &self.left_terms[PANEL_WIDTH * panel],
                        &self.right_terms[first_right], right_count,
                        self.full_counts[panel] - first_right, length, moments.high + offset,
                    )
                check_signals_periodically(
                    &tile.operation_count, right_count * length * cost_per_product
                )
        offset = self.panel_offsets[self.panel_count]
        for target in range(self.target_count):
            targets = get_row(tile.workspace, self.tree.node_count + target)
            span_increment(moments, offset + target, span_dot(targets, targets, length))
        return 0

    cdef int sum_rows(
        self, Table table, const double[:, ::1] normalization, Py_ssize_t start, Py_ssize_t stop,
        Span moments, double[:, ::1] column_sums,
    ) except -1:
        """Add rows start..stop to `moments`, in its precision, and to `column_sums`."""
        cdef str kernel = "MomentPlan.sum_moments"
        check_tree(kernel, table, normalization, self.tree)
        check_equal(kernel, "table.target_count", table.target_count, self.target_count)
        check_equal(
            kernel, "normalization.shape[0]", normalization.shape[0], NORMALIZATION_ROW_COUNT
        )
        cdef Tile tile = open_tile(
            kernel, table, start, stop, workspace_rows=self.tree.node_count + self.target_count,
            use_double_double=moments.low_offset != 0, min_rows=MIN_TILE_ROWS_FOR_REDUCTION,
            cache_bytes=L2_TILE_BYTES,
        )
        with nogil:
            while tile.load_next_rows():
                accumulate_and_normalize(tile, normalization, column_sums)
                self.tree.expand(tile, True)
                self.accumulate_moments(tile, moments)
        return 0

    def sum_moments(
        self, Table table, const double[:, ::1] normalization, bint use_double_double,
        Py_ssize_t start, Py_ssize_t stop,
    ):
        """Return the moments, of shape (planes, 1, moment_count), and the column sums."""
        moments = zeros((1 + use_double_double, 1, self.moment_count))
        column_sums = allocate_column_sums(table)
        self.sum_rows(
            table, normalization, start, stop, get_row(as_matrix(moments), 0), column_sums
        )
        return moments, column_sums

    cdef int fill_gram(self, Span moments, Matrix gram) except -1 nogil:
        """The body of assemble_gram, in the precision of `gram`."""
        cdef Py_ssize_t term_count = self.tree.column_count
        cdef Py_ssize_t norm_offset = self.panel_offsets[self.panel_count]
        cdef Py_ssize_t plane, i, j
        cdef const double* values
        cdef const int32_t* indices
        cdef double* row
        cdef double* last_row
        cdef double operation_count = 0
        for plane in range(2 if gram.low_offset else 1):
            values = moments.high + plane * moments.low_offset
            last_row = get_row(gram, term_count).high + plane * gram.low_offset
            for i in range(term_count):
                row = get_row(gram, i).high + plane * gram.low_offset
                indices = &self.moment_indices[i, 0]
                for j in range(term_count + self.target_count):
                    row[j] = values[indices[j]]
                last_row[i] = 0
                check_signals_periodically(&operation_count, 20 * term_count)
            for j in range(self.target_count):
                last_row[term_count + j] = values[norm_offset + j]
        return 0

    def assemble_gram(self, const double[:, :, ::1] moments, bint use_double_double):
        """Return the augmented Gram matrix [[ΦᵀΦ, ΦᵀY], [0, ‖y‖² of each target]]."""
        cdef str kernel = "MomentPlan.assemble_gram"
        cdef Py_ssize_t plane_count = 1 + use_double_double
        cdef Py_ssize_t term_count = self.tree.column_count
        cdef Py_ssize_t width = term_count + self.target_count
        check_at_least(kernel, "moments.shape[0]", moments.shape[0], plane_count)
        check_equal(kernel, "moments.shape[2]", moments.shape[2], self.moment_count)
        result = empty((plane_count, term_count + 1, width))
        cdef Matrix gram = as_matrix(result)
        with nogil:
            self.fill_gram(get_row(as_matrix(moments), 0), gram)
        return result


def fill_moment_indices(
    const int32_t[:, ::1] terms, const Py_ssize_t[:, ::1] rank_table,
    const Py_ssize_t[::1] left_offsets, int32_t[:, ::1] moment_indices,
):
    """Find the product of each pair of terms in the staircase of a full polynomial.

    A row of `terms` is `degree` sorted factors, where 0 is the constant and j is input j - 1. Merge
    two rows and split the result in the middle: the lower half is a left term, and the upper half
    a right term. The colexicographic rank of a half is Σ rank_table[position, factor]; right terms
    are ranked with the factors reversed. left_offsets[rank] is a left term's first moment.
    """
    cdef Py_ssize_t degree = terms.shape[1]
    cdef Py_ssize_t max_factor = rank_table.shape[1] - 1
    cdef Py_ssize_t i, j, i_cursor, j_cursor, position, left_rank, right_rank, factor
    cdef int32_t moment_index
    cdef double operation_count = 0
    with nogil:
        for i in range(terms.shape[0]):
            for j in range(i + 1):
                i_cursor = 0
                j_cursor = 0
                left_rank = 0
                right_rank = 0
                for position in range(2 * degree):
                    if j_cursor == degree or (
                        i_cursor < degree and terms[i, i_cursor] <= terms[j, j_cursor]
                    ):
                        factor = terms[i, i_cursor]
                        i_cursor += 1
                    else:
                        factor = terms[j, j_cursor]
                        j_cursor += 1
                    if position < degree:
                        left_rank += rank_table[position, factor]
                    else:
                        right_rank += rank_table[2 * degree - 1 - position, max_factor - factor]
                moment_index = left_offsets[left_rank] + PANEL_WIDTH * right_rank
                moment_indices[i, j] = moment_index
                moment_indices[j, i] = moment_index
            check_signals_periodically(&operation_count, (40 + 10 * degree) * i)
