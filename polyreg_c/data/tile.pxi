# The loader that all kernels over rows share: a cache-sized tile of rows at a time.
#
# A tile is transposed: row j of `values` holds column j of the table, so that kernels vectorize
# across the table's rows. The loop of a kernel is
#
#     while tile.load_next_rows():
#         tile.normalize(normalization)
#         ...


@cython.final
cdef class Tile:
    """An iterator over rows start..stop of a table, with the memory for one tile."""

    cdef Table table
    cdef ScratchBuffer buffer
    cdef Matrix values  # the inputs, then the targets
    cdef Span weights  # ones if the table has no weights; zeros in the padding
    cdef Matrix low_parts  # of `values` as loaded; `high` is NULL if the table has none
    cdef Matrix workspace  # further rows, for the kernel's own use
    cdef Py_ssize_t capacity  # the maximum of row_count
    cdef Py_ssize_t start, stop  # the table's row at which this tile starts, and the last one stops
    cdef Py_ssize_t row_count
    cdef Py_ssize_t padded_row_count  # rounded up to a multiple of LANE_COUNT
    cdef double operation_count  # for check_signals_periodically
    cdef bint is_finite  # cleared by record_nonfinite

    cdef inline bint load_next_rows(self) noexcept nogil:
        """Load the next rows, not normalized. Return False if there are none."""
        cdef Py_ssize_t i
        self.start += self.row_count
        self.row_count = min(self.capacity, self.stop - self.start)
        if self.row_count <= 0:
            return False
        self.padded_row_count = count_vectors(self.row_count) * LANE_COUNT
        self.table.read_rows(
            self.start, self.row_count, self.values.high, self.values.stride, prefetch_next=True
        )
        if self.low_parts.high != NULL:
            self.table.low_parts.read_rows(
                self.start, self.row_count, self.low_parts.high, self.low_parts.stride,
                prefetch_next=True,
            )
        for i in range(self.row_count, self.padded_row_count):
            self.weights.high[i] = 0
        return True

    cdef void normalize(self, const double[:, ::1] normalization) noexcept nogil:
        """Replace each value x by (x - origin) * scale, exactly in a double-double tile."""
        cdef Py_ssize_t vector_count = count_vectors(self.padded_row_count)
        cdef Py_ssize_t column, vector, i
        cdef vec nonfinite_accumulator = simd_zero()
        cdef vec negated_origin, scale, normalized
        cdef DoubleDouble difference
        cdef Span values
        for column in range(self.table.column_count):
            values = get_row(self.values, column)
            negated_origin = simd_broadcast(-normalization[ORIGIN, column])
            scale = simd_broadcast(normalization[SCALE, column])
            for vector in range(vector_count):
                i = vector * LANE_COUNT
                difference = dd_two_sum(simd_load(values.high + i), negated_origin)
                normalized = difference.high * scale
                nonfinite_accumulator = accumulate_nonfinite(nonfinite_accumulator, normalized)
                simd_store(values.high + i, normalized)
                if values.low_offset:
                    simd_store(values.high + values.low_offset + i, difference.low * scale)
        self.record_nonfinite(nonfinite_accumulator)
        if self.low_parts.high != NULL:
            self.add_low_parts(normalization)

    cdef void add_low_parts(self, const double[:, ::1] normalization) noexcept nogil:
        """Add the scaled low parts to the normalized values, which now have room for them."""
        cdef Py_ssize_t column, vector, i
        cdef vec scale
        cdef DoubleDouble total
        cdef Span values
        cdef const double* low_parts
        for column in range(self.table.column_count):
            values = get_row(self.values, column)
            low_parts = get_row(self.low_parts, column).high
            scale = simd_broadcast(normalization[SCALE, column])
            for vector in range(count_vectors(self.padded_row_count)):
                i = vector * LANE_COUNT
                total = dd_two_sum(simd_load(values.high + i), simd_load(low_parts + i) * scale)
                simd_store(values.high + i, total.high)
                if values.low_offset:
                    total.low = total.low + simd_load(values.high + values.low_offset + i)
                    simd_store(values.high + values.low_offset + i, total.low)

    cdef inline void record_nonfinite(self, vec nonfinite_accumulator) noexcept nogil:
        """Clear is_finite if accumulate_nonfinite has seen a NaN or an infinity."""
        if simd_sum_lanes(nonfinite_accumulator) != 0:
            self.is_finite = False

    cdef inline void compute_sqrt_weights(self, Span out) noexcept nogil:
        """out = sqrt(w), the row scaling that gives weighted sums. A negative weight gives NaN."""
        cdef Py_ssize_t length = self.padded_row_count
        cdef Py_ssize_t vector, i
        if not self.table.is_weighted:
            span_copy(out, self.weights, length)
            return
        for vector in range(count_vectors(length)):
            i = vector * LANE_COUNT
            if out.low_offset:
                span_store(out, i, length, dd_sqrt(span_load(self.weights, i, length)))
            else:
                simd_store(out.high + i, simd_sqrt(simd_load(self.weights.high + i)))


cdef inline vec accumulate_nonfinite(vec accumulator, vec values) noexcept nogil:
    """Add values - values, which is 0 for finite values and NaN for others, without a branch."""
    return accumulator + (values - values)


cdef inline Py_ssize_t pad_stride(Py_ssize_t length) noexcept nogil:
    """Round up to an odd number of cache lines, which spreads rows over all cache sets."""
    cdef Py_ssize_t line_count = (length + CACHE_LINE_DOUBLES - 1) // CACHE_LINE_DOUBLES
    return (line_count | 1) * CACHE_LINE_DOUBLES


cdef Tile open_tile(
    str kernel, Table table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t workspace_rows,
    bint use_double_double, Py_ssize_t min_rows, Py_ssize_t cache_bytes,
):
    """Allocate a tile that fits in `cache_bytes`, if it can with at least `min_rows` rows."""
    check_in_range(kernel, "stop", stop, 0, table.row_count)
    check_in_range(kernel, "start", start, 0, stop)
    cdef Tile tile = Tile.__new__(Tile)
    cdef Py_ssize_t values_per_row = table.column_count + 1 + workspace_rows
    cdef Py_ssize_t bytes_per_row = 8 * values_per_row * (1 + use_double_double)
    cdef Py_ssize_t capacity = MAX_TILE_ROWS
    while capacity > min_rows and bytes_per_row * capacity > cache_bytes:
        capacity //= 2
    while capacity > MAX_LANE_COUNT and values_per_row * capacity > MAX_TILE_ELEMENTS:
        capacity //= 2
    tile.capacity = min(capacity, count_vectors(stop - start) * LANE_COUNT)
    tile.values.stride = pad_stride(tile.capacity)
    cdef Py_ssize_t plane_length = values_per_row * tile.values.stride
    tile.values.low_offset = plane_length if use_double_double else 0
    cdef Py_ssize_t length = plane_length + tile.values.low_offset
    cdef Py_ssize_t low_part_rows = 0 if table.low_parts is None else table.column_count
    tile.buffer = allocate_scratch(length + low_part_rows * tile.values.stride)
    tile.values.high = tile.buffer.data
    if low_part_rows:
        tile.low_parts.high = tile.buffer.data + length
        tile.low_parts.stride = tile.values.stride
    tile.weights = make_span(get_row(tile.values, table.column_count).high, 0)
    span_fill(tile.weights, dd_from_double(1), tile.capacity)
    tile.workspace = tile.values
    tile.workspace.high = get_row(tile.values, table.column_count + 1).high
    tile.table = table
    tile.start = start
    tile.stop = stop
    tile.is_finite = True
    return tile


cdef int check_normalization(str kernel, Table table, const double[:, ::1] normalization) except -1:
    """Check that `normalization` has an origin and a scale for each column of the table."""
    check_at_least(kernel, "normalization.shape[0]", normalization.shape[0], SCALE + 1)
    check_at_least(kernel, "normalization.shape[1]", normalization.shape[1], table.column_count)
    return 0
