# The symmetric rank-k update C -= AᵀA on the upper triangle (BLAS's syrk), in either precision.
#
# As in BLIS, a block of the rows of A is first packed into strips, each as wide as the
# micro-kernel, so that the micro-kernel reads consecutive memory. A row of a double-double strip
# has its high parts and then its low parts.

# Estimates in nanoseconds. Below the last, starting a thread would cost a quarter of the gain.
cdef double FLOAT64_PRODUCT_COST = 0.05
cdef double DOUBLE_DOUBLE_PRODUCT_COST = 0.2
cdef double MIN_PARALLEL_UPDATE_COST = 800_000

cdef struct PackedRows:
    double* strips
    # In double-double, the norm of each column over each run of BIASED_RUN_LENGTH rows. By the
    # Cauchy-Schwarz inequality, the product of two is the bound that accumulate_biased_run needs.
    Matrix run_norms
    Py_ssize_t row_count


cdef inline Py_ssize_t get_strip_width(bint is_double_double) noexcept nogil:
    return LANE_COUNT if is_double_double else MICROKERNEL_WIDTH * LANE_COUNT


cdef inline Py_ssize_t get_strip_stride(bint is_double_double) noexcept nogil:
    """Return the distance between two rows of a strip."""
    return (1 + is_double_double) * get_strip_width(is_double_double)


cdef inline double* get_packed_column(
    PackedRows packed, Py_ssize_t column, bint is_double_double
) noexcept nogil:
    """Return the address of a column's element in the first packed row."""
    cdef size_t width = get_strip_width(is_double_double)
    # One more row keeps the strips in different cache sets.
    cdef Py_ssize_t strip_size = (UPDATE_BLOCK_ROWS + 1) * get_strip_stride(is_double_double)
    return packed.strips + <size_t>column // width * strip_size + <size_t>column % width


cdef inline void subtract_strip_float64(
    Matrix out, PackedRows packed, PanelOperands operands, Py_ssize_t row_count,
    Py_ssize_t column_count,
) noexcept nogil:
    """The float64 micro-kernel. It updates the first `row_count` x `column_count` of `out`."""
    cdef vec sums[PANEL_WIDTH][MAX_MICROKERNEL_WIDTH]
    cdef vec right_values[MAX_MICROKERNEL_WIDTH]
    cdef vec multiplier
    cdef double* address
    cdef Py_ssize_t k, length
    cdef int i, vector
    for i in range(PANEL_WIDTH):
        for vector in range(MICROKERNEL_WIDTH):
            sums[i][vector] = simd_zero()
    for k in range(packed.row_count):
        for vector in range(MICROKERNEL_WIDTH):
            right_values[vector] = simd_load(
                operands.right + k * operands.step + vector * LANE_COUNT
            )
        for i in range(PANEL_WIDTH):
            multiplier = simd_broadcast(operands.left[i][k * operands.step])
            for vector in range(MICROKERNEL_WIDTH):
                sums[i][vector] = simd_fma(multiplier, right_values[vector], sums[i][vector])
    for i in range(PANEL_WIDTH):
        for vector in range(MICROKERNEL_WIDTH):
            length = column_count - vector * LANE_COUNT
            if i < row_count and length > 0:
                address = get_row(out, i).high + vector * LANE_COUNT
                simd_store_partial(
                    address, simd_load_partial(address, length) - sums[i][vector], length
                )


cdef inline void subtract_strip_double_double(
    Matrix out, PackedRows packed, PanelOperands operands, Py_ssize_t row_count,
    Py_ssize_t column_count, Py_ssize_t first_row, Py_ssize_t first_column,
) noexcept nogil:
    """The double-double micro-kernel. `out` starts at C[first_row, first_column]."""
    cdef DoubleDouble sums[PANEL_WIDTH]
    cdef vec bounds[PANEL_WIDTH]
    cdef DoubleDouble updated
    cdef const double* norms = packed.run_norms.high
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t stop
    cdef int i
    for i in range(PANEL_WIDTH):
        sums[i] = dd_zero()
    while start < packed.row_count:
        stop = min(start + BIASED_RUN_LENGTH, packed.row_count)
        for i in range(PANEL_WIDTH):
            bounds[i] = simd_broadcast(norms[first_row + i]) * simd_load(norms + first_column)
        accumulate_biased_run(sums, bounds, operands, start, stop, broadcast_left=True)
        norms += packed.run_norms.stride
        start = stop
    for i in range(PANEL_WIDTH):
        if i < row_count:
            updated = span_load(get_row(out, i), 0, column_count)
            updated = dd_add_unnormalized(updated, dd_negate(sums[i]))
            span_store(get_row(out, i), 0, column_count, dd_two_sum(updated.high, updated.low))


cdef inline void subtract_panel_product(
    Matrix out, PackedRows packed, Py_ssize_t first_row, Py_ssize_t row_count,
    Py_ssize_t column_start, Py_ssize_t column_stop, bint is_double_double,
) noexcept nogil:
    """Update `row_count` <= PANEL_WIDTH rows of C, in each strip that has one of the columns.

    `is_double_double` is a constant at each call.
    """
    cdef Py_ssize_t strip_width = get_strip_width(is_double_double)
    cdef Py_ssize_t column = column_start - column_start % strip_width
    cdef Matrix block = out
    cdef PanelOperands operands
    cdef int i
    operands.step = get_strip_stride(is_double_double)
    operands.low_offset = strip_width
    for i in range(PANEL_WIDTH):
        operands.left[i] = get_packed_column(packed, first_row + i, is_double_double)
    while column < column_stop:
        operands.right = get_packed_column(packed, column, is_double_double)
        block.high = get_row(out, first_row).high + column
        if is_double_double:
            subtract_strip_double_double(
                block, packed, operands, row_count, column_stop - column, first_row, column
            )
        else:
            subtract_strip_float64(block, packed, operands, row_count, column_stop - column)
        column += strip_width


@cython.final
cdef class SymmetricUpdate:
    """Collects up to UPDATE_BLOCK_ROWS rows of A, and subtracts their products from C.

    C is the first `order` rows of `out`. Elements just below its diagonal are overwritten too.
    After `use_threads`, a large update is divided into ranges of rows, so its result does not
    depend on how those are scheduled.
    """

    cdef object owner  # keeps `out` alive for threads that outlast an interrupted call
    cdef object executor
    cdef ScratchBuffer buffer
    cdef Matrix out
    cdef PackedRows packed
    cdef Py_ssize_t order, width, padded_width
    cdef Py_ssize_t support_start, support_stop  # the packed rows are 0 outside these columns
    cdef Py_ssize_t first_task_row
    cdef double operation_count

    @staticmethod
    cdef SymmetricUpdate create(Matrix out, Py_ssize_t order, Py_ssize_t width):
        cdef SymmetricUpdate update = SymmetricUpdate.__new__(SymmetricUpdate)
        cdef Py_ssize_t plane_count = 2 if out.low_offset else 1
        cdef Py_ssize_t strip_width = get_strip_width(out.low_offset != 0)
        cdef Py_ssize_t padded_width = ((width + PANEL_WIDTH) // strip_width + 1) * strip_width
        cdef Py_ssize_t norm_count = UPDATE_BLOCK_ROWS // BIASED_RUN_LENGTH * padded_width
        cdef Py_ssize_t value_count = plane_count * (UPDATE_BLOCK_ROWS + 1) * padded_width
        update.out = out
        update.order = order
        update.width = width
        update.padded_width = padded_width
        update.buffer = allocate_scratch(value_count + norm_count)
        update.packed.strips = update.buffer.data
        update.packed.run_norms = make_matrix(update.buffer.data + value_count, 0, padded_width)
        update.clear()
        return update

    cdef void use_threads(self, executor, owner) noexcept:
        """`owner` is the array of `out`. `executor` may be None."""
        self.executor = executor
        self.owner = owner

    cdef inline void clear(self) noexcept nogil:
        self.packed.row_count = 0
        self.support_start = self.width
        self.support_stop = 0

    cdef void append_row(self, Span row) noexcept nogil:
        """Pack a row of A, unless it is zero."""
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t stop = self.width
        while start < stop and row.high[start] == 0:
            start += 1
        while start < stop and row.high[stop - 1] == 0:
            stop -= 1
        if start == stop:
            return
        self.support_start = min(self.support_start, start)
        self.support_stop = max(self.support_stop, stop)
        if self.out.low_offset:
            self.pack_row(row, is_double_double=True)
        else:
            self.pack_row(row, is_double_double=False)
        self.packed.row_count += 1

    cdef inline void pack_row(self, Span row, bint is_double_double) noexcept nogil:
        cdef PackedRows packed = self.packed
        cdef Py_ssize_t row_offset = packed.row_count * get_strip_stride(is_double_double)
        cdef double* norms = get_row(packed.run_norms, packed.row_count // BIASED_RUN_LENGTH).high
        cdef bint starts_run = packed.row_count % BIASED_RUN_LENGTH == 0
        cdef DoubleDouble values
        cdef double* address
        cdef vec norm
        cdef Py_ssize_t vector, column
        for vector in range(count_vectors(self.padded_width)):
            column = vector * LANE_COUNT
            values = span_load(row, column, self.width) if column < self.width else dd_zero()
            address = get_packed_column(packed, column, is_double_double) + row_offset
            simd_store(address, values.high)
            if is_double_double:
                simd_store(address + LANE_COUNT, values.low)
                norm = simd_zero() if starts_run else simd_load(norms + column)
                simd_store(
                    norms + column, simd_sqrt(simd_fma(values.high, values.high, norm * norm))
                )

    cdef int update_rows(self, Py_ssize_t row_start, Py_ssize_t row_stop) except -1 nogil:
        """Update these rows of C, by one block of columns at a time, which stays in the cache."""
        cdef bint is_double_double = self.out.low_offset != 0
        cdef Py_ssize_t block_size = UPDATE_BLOCK_COLUMNS // (1 + is_double_double)
        cdef Py_ssize_t column_start = row_start - row_start % block_size
        cdef Py_ssize_t column_stop, first_column, row, row_count
        cdef double operation_count = 0
        row_stop = min(row_stop, self.order)
        while column_start < self.support_stop:
            column_stop = min(column_start + block_size, self.support_stop)
            row = row_start
            while row < min(row_stop, column_stop):
                row_count = min(<Py_ssize_t>PANEL_WIDTH, row_stop - row)
                first_column = max(row, column_start)
                if is_double_double:
                    subtract_panel_product(
                        self.out, self.packed, row, row_count, first_column, column_stop, True
                    )
                else:
                    subtract_panel_product(
                        self.out, self.packed, row, row_count, first_column, column_stop, False
                    )
                check_signals_periodically(
                    &operation_count, block_size * self.packed.row_count * PANEL_WIDTH
                )
                row += PANEL_WIDTH
            column_start = column_stop
        return 0

    def run_task(self, Py_ssize_t task_index):
        cdef Py_ssize_t start = self.first_task_row + task_index * UPDATE_TASK_ROWS
        with nogil:
            self.update_rows(start, start + UPDATE_TASK_ROWS)
        return task_index

    cdef int flush(self, Py_ssize_t row_start) except -1 nogil:
        """Update the rows of C from `row_start` on, and discard the packed rows."""
        row_start = max(row_start, self.support_start)
        cdef Py_ssize_t row_count = max(min(self.order, self.support_stop) - row_start, 0)
        cdef double cost = 0.5 * self.packed.row_count * row_count * row_count * (
            DOUBLE_DOUBLE_PRODUCT_COST if self.out.low_offset else FLOAT64_PRODUCT_COST
        )
        check_signals_periodically(&self.operation_count, cost / FLOAT64_PRODUCT_COST)
        if self.executor is None or cost < MIN_PARALLEL_UPDATE_COST:
            self.update_rows(row_start, self.order)
        else:
            self.first_task_row = row_start
            block_if_finalized()
            with gil:
                self.executor.map_reduce(
                    self.run_task,
                    task_count=(row_count + UPDATE_TASK_ROWS - 1) // UPDATE_TASK_ROWS,
                    total_cost=cost,
                    combine=max,
                )
        self.clear()
        return 0


def compute_augmented_gram(const double[:, :, ::1] matrix, Py_ssize_t term_count, executor=None):
    """Return [[ΦᵀΦ, ΦᵀY], [0, ‖y‖²]] for `matrix` = [Φ, Y], where Φ has `term_count` columns."""
    cdef Py_ssize_t width = matrix.shape[2]
    check_in_range("compute_augmented_gram", "term_count", term_count, 0, width)
    result = zeros((matrix.shape[0], term_count + 1, width))
    cdef Matrix gram = as_matrix(result)
    cdef Matrix source = as_matrix(matrix)
    cdef SymmetricUpdate update = SymmetricUpdate.create(gram, term_count, width)
    update.use_threads(executor, result)
    cdef Py_ssize_t i, j
    cdef DoubleDouble value
    with nogil:
        for i in range(matrix.shape[1]):
            for j in range(term_count, width):
                value = matrix_get(source, i, j)
                span_increment(get_row(gram, term_count), j, dd_multiply(value, value))
            update.append_row(get_row(source, i))
            if update.packed.row_count == UPDATE_BLOCK_ROWS:
                update.flush(0)
        update.flush(0)
        for i in range(term_count):
            for j in range(i, width):
                value = dd_negate(matrix_get(gram, i, j))
                matrix_set(gram, i, j, value)
                if j < term_count:
                    matrix_set(gram, j, i, value)
    return result
