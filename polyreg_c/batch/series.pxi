# One fit for each series along the last axis of N-D arrays, which are read in place.
#
# A tile holds consecutive series side by side, with a row for each sample, so that a lane group is
# LANE_COUNT adjacent columns of it.

cdef enum:
    SERIES_TILE_BYTES = 131_072  # of one array; in the second-level cache
    MAX_SERIES_PER_TILE = 256
    # Memory is read fastest in runs of several cache lines, which long series get up to a limit.
    MIN_SERIES_PER_TILE = 32
    MAX_SERIES_TILE_BYTES = 4_000_000
    MAX_ARRAY_DIMENSIONS = 64  # NumPy's limit


cdef inline bint has_constant_step(
    const Py_ssize_t* values, Py_ssize_t count, Py_ssize_t step
) noexcept nogil:
    """Return whether each of `count` values exceeds the one before it by `step`."""
    cdef Py_ssize_t mismatch = 0
    cdef Py_ssize_t i
    for i in range(1, count):
        mismatch |= values[i] - values[i - 1] - step
    return mismatch == 0


@cython.final
cdef class SeriesReader:
    """Loads tiles from an array of shape (*batch shape, samples), taking the series in C order."""

    cdef StridedArray layout  # a column for each sample; `row_stride` is set for each tile
    cdef Py_ssize_t dimension_count  # of the batch shape
    cdef Py_ssize_t shape[MAX_ARRAY_DIMENSIONS]
    cdef Py_ssize_t strides[MAX_ARRAY_DIMENSIONS]
    cdef bint is_shared  # whether all series are the same one
    cdef ScratchBuffer buffer
    cdef double* tile
    cdef Py_ssize_t tile_stride

    def __cinit__(self, array, Py_ssize_t capacity, bint allow_sharing):
        cdef Py_ssize_t axis
        self.dimension_count = array.ndim - 1
        check_in_range("fit_series", "array.ndim", array.ndim, 2, MAX_ARRAY_DIMENSIONS)
        self.layout = describe_array("fit_series", array[(0,) * self.dimension_count], 0)
        self.layout.column_count = self.layout.row_count
        self.layout.column_stride = self.layout.row_stride
        self.is_shared = allow_sharing
        for axis in range(self.dimension_count):
            self.shape[axis] = array.shape[axis]
            self.strides[axis] = array.strides[axis]
            self.is_shared = self.is_shared and self.strides[axis] == 0
        self.tile_stride = LANE_COUNT if self.is_shared else pad_stride(capacity)
        self.buffer = allocate_scratch(self.layout.column_count * self.tile_stride)
        self.tile = self.buffer.data
        if self.is_shared:
            self.read(0, 1, Prefetcher())  # the padding copies it to every lane

    cdef void compute_offsets(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t* offsets
    ) noexcept nogil:
        """Fill `offsets` with the byte offsets of `count` series from number `start`."""
        cdef Py_ssize_t last = self.dimension_count - 1
        cdef Py_ssize_t done_count = 0
        cdef Py_ssize_t remainder, offset, run_length, axis, i
        while done_count < count:
            remainder = start + done_count
            run_length = min(self.shape[last] - remainder % self.shape[last], count - done_count)
            offset = 0
            for axis in range(last, -1, -1):
                offset += remainder % self.shape[axis] * self.strides[axis]
                remainder //= self.shape[axis]
            for i in range(run_length):
                offsets[done_count + i] = offset + i * self.strides[last]
            done_count += run_length

    cdef void read(self, Py_ssize_t start, Py_ssize_t count, Prefetcher prefetcher) noexcept nogil:
        """Load `count` series from number `start`. Give `prefetcher` those that follow them."""
        cdef Py_ssize_t offsets[MAX_SERIES_PER_TILE]
        cdef StridedArray layout = self.layout
        cdef Py_ssize_t series_bytes = layout.column_count * layout.item_size
        cdef Py_ssize_t series_stride = self.strides[self.dimension_count - 1]
        cdef Py_ssize_t i
        self.compute_offsets(start, count, offsets)
        if count > 1 and has_constant_step(offsets, count, step=layout.item_size):
            layout.data += offsets[0]
            layout.row_stride = layout.item_size
            read_contiguous_columns(
                layout, 0, count, self.tile, self.tile_stride, prefetch_next=False
            )
            for i in range(layout.column_count):
                prefetcher.add_run(
                    layout.data + i * layout.column_stride + count * layout.item_size,
                    count * layout.item_size,
                )
        else:
            if layout.column_stride == layout.item_size and series_stride == series_bytes:
                prefetcher.add_run(
                    layout.data + offsets[count - 1] + series_bytes, count * series_bytes
                )
            layout.row_stride = 1  # makes an index of byte offsets select the series
            read_strided_rows(layout, offsets, 0, count, count, self.tile, self.tile_stride)

    cdef inline LaneColumn get_lane_group(self, Py_ssize_t first_series) noexcept nogil:
        """Return the lane group that starts at a column of the tile."""
        return LaneColumn(self.tile + (0 if self.is_shared else first_series), self.tile_stride)


cdef void apply_series_mask(
    SeriesReader values, SeriesReader mask, Py_ssize_t series_count
) noexcept nogil:
    """Replace the masked values of a tile by NaN."""
    cdef Py_ssize_t sample, vector
    cdef double* address
    cdef vec is_masked
    for sample in range(values.layout.column_count):
        for vector in range(count_vectors(series_count)):
            address = values.tile + sample * values.tile_stride + vector * LANE_COUNT
            is_masked = lanes_load(mask.get_lane_group(vector * LANE_COUNT), sample)
            simd_store(
                address, simd_select_positive(is_masked, simd_broadcast(NAN), simd_load(address))
            )


cdef Py_ssize_t choose_series_per_tile(Py_ssize_t row_count) noexcept:
    cdef Py_ssize_t capacity = MAX_SERIES_PER_TILE
    while capacity > MIN_SERIES_PER_TILE and 8 * capacity * row_count > SERIES_TILE_BYTES:
        capacity //= 2
    while capacity > MAX_LANE_COUNT and 8 * capacity * row_count > MAX_SERIES_TILE_BYTES:
        capacity //= 2
    return capacity


cdef int fit_series_tile(
    LaneSolver solver, void** readers, SeriesReader mask, Py_ssize_t start, Py_ssize_t count
) except -1 nogil:
    """Read, fit and write `count` series from `start`. Return False if a value is invalid.

    `readers` has the SeriesReader of each column that BatchPlan lists. `mask` may be None.
    """
    cdef Py_ssize_t row_count = (<SeriesReader>readers[0]).layout.column_count
    cdef Py_ssize_t written_count = 0
    cdef Py_ssize_t column, lane_group, offset, solved_count
    solver.prefetcher.clear()
    for column in range(solver.plan.column_count):
        if not (<SeriesReader>readers[column]).is_shared:
            (<SeriesReader>readers[column]).read(start, count, solver.prefetcher)
    if mask is not None:
        mask.read(start, count, solver.prefetcher)
        apply_series_mask(<SeriesReader>readers[solver.plan.input_count], mask, count)
    solver.prefetcher.schedule(count_vectors(count))
    for lane_group in range(count_vectors(count)):
        offset = lane_group * LANE_COUNT
        for column in range(solver.plan.column_count):
            solver.group.columns[column] = (<SeriesReader>readers[column]).get_lane_group(offset)
        if not solver.fit_lane_group(row_count, offset - written_count):
            return False
        solved_count = min(offset + LANE_COUNT, count)
        if solved_count == count or solved_count - written_count == RESULT_TILE_FITS:
            solver.writer.write_tile(start + written_count, solved_count - written_count, NULL)
            written_count = solved_count
    return True


def fit_series(
    list arrays not None, target_mask, ResultWriter writer not None, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Fit series start..stop. Return False if a value is infinite or a weight is negative.

    `arrays` has the columns that BatchPlan lists, all of one shape (*batch shape, samples), and
    `target_mask` is None or marks the missing targets. If the inputs and weights are broadcast to
    all series, the series without a missing target share one factorization.
    """
    cdef str kernel = "fit_series"
    cdef BatchPlan plan = writer.plan
    cdef Py_ssize_t target_column = plan.input_count
    check_equal(kernel, "len(arrays)", len(arrays), plan.column_count)
    target = arrays[target_column]
    for array in arrays if target_mask is None else [*arrays, target_mask]:
        check_argument(array.shape == target.shape, kernel, "the arrays must have one shape")
    check_at_least(kernel, "target.size", target.size, 1)
    cdef Py_ssize_t row_count = target.shape[target.ndim - 1]
    writer.check_range(kernel, target.size // row_count, start, stop)

    cdef Py_ssize_t capacity = choose_series_per_tile(row_count)
    cdef list reader_list = [
        SeriesReader(array, capacity, allow_sharing=index != target_column)
        for index, array in enumerate(arrays)
    ]
    cdef SeriesReader mask = None
    if target_mask is not None:
        mask = SeriesReader(target_mask, capacity, allow_sharing=False)
    cdef LaneSolver solver = LaneSolver(writer, row_count)
    cdef LaneGroup group = solver.group
    # Borrowed references, which can be used without the GIL.
    cdef void** readers = <void**>solver.arena.allocate_bytes(plan.column_count * sizeof(void*))
    cdef bint is_design_shared = True
    cdef Py_ssize_t column
    cdef SeriesReader reader
    for column in range(plan.column_count):
        reader = reader_list[column]
        readers[column] = <void*>reader
        group.columns[column] = reader.get_lane_group(0)
        if column != target_column and column != plan.first_low_column + target_column:
            is_design_shared = is_design_shared and reader.is_shared
    if is_design_shared:
        group.shared_design = LaneDesign(plan, row_count)

    cdef bint is_valid = True
    with nogil:
        if is_design_shared:
            is_valid = group.shared_design.build_shared(
                group.columns, group.get_weights(), row_count
            )
        while is_valid and start < stop:
            is_valid = fit_series_tile(solver, readers, mask, start, min(capacity, stop - start))
            start += capacity
        simd_store_fence()
    return is_valid
