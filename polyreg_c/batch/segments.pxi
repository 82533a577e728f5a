# One fit for each segment of a table's rows: a group, or a rolling window.
#
# Segments may overlap, but each is centered and summed by itself. Sums are never updated from one
# window to the next, which would accumulate roundoff without bound.

cdef enum:
    LENGTH_BUCKET_COUNT = 64


@cython.final
cdef class SegmentReader:
    """Loads the segments of a lane group into the columns of a LaneSolver."""

    cdef Table table
    cdef LaneSolver solver
    cdef Py_ssize_t stride  # of one column of one segment in `staging`
    cdef double* staging  # (columns, lanes, rows), as the table is read
    cdef vec* transposed  # (columns, rows, lanes)
    cdef bint is_prefetching

    def __cinit__(self, Table table, LaneSolver solver, Py_ssize_t max_row_count):
        self.table = table
        self.solver = solver
        self.stride = pad_stride(max_row_count + 2 * LANE_COUNT)
        self.staging = <double*>solver.arena.allocate(table.column_count * self.stride)
        self.transposed = solver.arena.allocate(table.column_count * self.stride)

    cdef void schedule_prefetch(
        self, const Py_ssize_t* row_starts, const Py_ssize_t* row_stops, Py_ssize_t count
    ) noexcept nogil:
        """Have `count` segments prefetched while one tile of others is solved."""
        cdef const StridedArray* array
        cdef Py_ssize_t segment = 0
        cdef Py_ssize_t start, stop, i
        self.solver.prefetcher.clear()
        while segment < count and self.table.index == NULL:
            start = row_starts[segment]
            stop = start
            while segment < count and start <= row_starts[segment] <= stop:  # merge adjacent ones
                stop = max(stop, row_stops[segment])
                segment += 1
            for i in range(self.table.array_count):
                array = self.table.arrays + i
                if array.row_stride <= CACHE_LINE_BYTES:
                    self.solver.prefetcher.add_run(
                        array.data + start * array.row_stride, (stop - start) * array.row_stride
                    )
        self.is_prefetching = self.solver.prefetcher.schedule(RESULT_TILE_FITS // LANE_COUNT)

    cdef Py_ssize_t read(self, const Py_ssize_t* starts, const Py_ssize_t* lengths) noexcept nogil:
        """Load a segment into each lane. Return the greatest length."""
        cdef Py_ssize_t row_count = 0
        cdef bint is_sliding = True
        cdef int lane
        for lane in range(LANE_COUNT):
            row_count = max(row_count, lengths[lane])
            is_sliding &= starts[lane] == starts[0] + lane and lengths[lane] == lengths[0] > 0
        if is_sliding:
            self.read_sliding(starts[0], row_count)
        else:
            self.read_separate(starts, lengths, row_count)
        return row_count

    cdef inline void read_sliding(self, Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
        """Load segments of equal length that start at consecutive rows.

        Row i of all lanes is then the unaligned vector at row i, so nothing is transposed.
        """
        cdef Py_ssize_t column
        self.table.read_rows(
            start, row_count + LANE_COUNT - 1, self.staging, self.stride, prefetch_next=False
        )
        for column in range(self.table.column_count):
            self.solver.group.columns[column] = LaneColumn(self.staging + column * self.stride, 1)

    cdef inline void read_separate(
        self, const Py_ssize_t* starts, const Py_ssize_t* lengths, Py_ssize_t row_count
    ) noexcept nogil:
        """Load any segments, padded to `row_count` rows with rows whose target is missing."""
        cdef Py_ssize_t stride = self.stride
        cdef vec block[MAX_LANE_COUNT]
        cdef double* source
        cdef vec* out
        cdef vec padding
        cdef Py_ssize_t lane, column, vector, row
        for lane in range(LANE_COUNT):
            if lengths[lane]:
                self.table.read_rows(
                    starts[lane], lengths[lane], self.staging + lane * stride, LANE_COUNT * stride,
                    prefetch_next=not self.is_prefetching,
                )
        for column in range(self.table.column_count):
            source = self.staging + column * LANE_COUNT * stride
            padding = simd_broadcast(NAN if column == self.solver.plan.input_count else 0)
            for lane in range(LANE_COUNT):
                row = lengths[lane]
                while row < row_count:
                    simd_store(source + lane * stride + row, padding)
                    row += LANE_COUNT
            out = self.transposed + column * stride
            for vector in range(count_vectors(row_count)):
                row = vector * LANE_COUNT
                for lane in range(LANE_COUNT):
                    block[lane] = simd_load(source + lane * stride + row)
                simd_transpose(block)
                for lane in range(LANE_COUNT):
                    out[row + lane] = block[lane]
            self.solver.group.columns[column] = LaneColumn(<const double*>out, LANE_COUNT)


cdef bint order_by_length(
    const Py_ssize_t* lengths, Py_ssize_t count, Py_ssize_t* order
) noexcept nogil:
    """Fill `order` with indices that nearly sort `lengths`, by a stable counting sort of buckets.

    A lane group costs as much as its longest segment. If all lengths are equal, only return False.
    """
    cdef Py_ssize_t cursors[LENGTH_BUCKET_COUNT + 1]
    cdef Py_ssize_t min_length = lengths[0]
    cdef Py_ssize_t max_length = lengths[0]
    cdef int shift = 0
    cdef Py_ssize_t i, bucket
    for i in range(count):
        min_length = min(min_length, lengths[i])
        max_length = max(max_length, lengths[i])
    if min_length == max_length:
        return False
    while (max_length - min_length) >> shift >= LENGTH_BUCKET_COUNT:
        shift += 1
    memset(cursors, 0, sizeof(cursors))
    for i in range(count):
        cursors[((lengths[i] - min_length) >> shift) + 1] += 1
    for bucket in range(1, LENGTH_BUCKET_COUNT):
        cursors[bucket] += cursors[bucket - 1]
    for i in range(count):
        bucket = (lengths[i] - min_length) >> shift
        order[cursors[bucket]] = i
        cursors[bucket] += 1
    return True


cdef int fit_segment_tile(
    SegmentReader reader, const Py_ssize_t* row_starts, const Py_ssize_t* row_stops,
    Py_ssize_t max_row_count, Py_ssize_t start, Py_ssize_t count,
) except -1 nogil:
    """Fit and write up to RESULT_TILE_FITS segments from `start`. Return False if invalid."""
    cdef Py_ssize_t lengths[RESULT_TILE_FITS]
    cdef Py_ssize_t order[RESULT_TILE_FITS]
    cdef Py_ssize_t lane_starts[MAX_LANE_COUNT]
    cdef Py_ssize_t lane_lengths[MAX_LANE_COUNT]
    cdef double* ranks = reader.solver.writer.get_tile_row(reader.solver.plan.rank_row)
    cdef Py_ssize_t i, lane_group, lane, row_count
    row_starts += start
    row_stops += start
    for i in range(count):
        lengths[i] = row_stops[i] - row_starts[i]
        if lengths[i] > max_row_count:
            lengths[i] = 0
        order[i] = i
    # Rows that an index selects are prefetched in its order, which matters more than the padding.
    cdef bint is_reordered = reader.table.index == NULL and order_by_length(lengths, count, order)
    for lane_group in range(count_vectors(count)):
        for lane in range(LANE_COUNT):
            i = lane_group * LANE_COUNT + lane
            lane_starts[lane] = row_starts[order[i]] if i < count else 0
            lane_lengths[lane] = lengths[order[i]] if i < count else 0
        row_count = reader.read(lane_starts, lane_lengths)
        if not reader.solver.fit_lane_group(row_count, lane_group * LANE_COUNT):
            return False
    for i in range(count):
        if row_stops[order[i]] - row_starts[order[i]] > max_row_count:
            ranks[i] = BATCH_UNSOLVED
    reader.solver.writer.write_tile(start, count, &order[0] if is_reordered else NULL)
    return True


def fit_segments(
    Table table not None, const Py_ssize_t[::1] row_starts, const Py_ssize_t[::1] row_stops,
    Py_ssize_t max_row_count, ResultWriter writer not None, Py_ssize_t start, Py_ssize_t stop,
):
    """Fit segments start..stop. Return False if a value is infinite or a weight is negative.

    Segment k is rows row_starts[k]..row_stops[k] of `table`, whose inputs are the columns that
    BatchPlan lists. A segment of more than `max_row_count` rows is left unsolved, and is not read.
    """
    cdef str kernel = "fit_segments"
    check_equal(kernel, "table.input_count", table.input_count, writer.plan.column_count)
    check_argument(
        not (table.target_count or table.is_weighted), kernel, "table must have only inputs"
    )
    check_equal(kernel, "row_stops.shape[0]", row_stops.shape[0], row_starts.shape[0])
    writer.check_range(kernel, row_starts.shape[0], start, stop)
    cdef Py_ssize_t capacity = 0
    cdef Py_ssize_t fit, length, next_start
    cdef bint is_valid = True
    with nogil:
        for fit in range(start, stop):
            length = row_stops[fit] - row_starts[fit]
            is_valid &= 0 <= row_starts[fit] <= row_stops[fit] <= table.row_count
            capacity = max(capacity, length if length <= max_row_count else 0)
    check_argument(is_valid, kernel, "each segment must be a range of the table's rows")
    cdef SegmentReader reader = SegmentReader(table, LaneSolver(writer, capacity), capacity)
    with nogil:
        while is_valid and start < stop:
            next_start = min(start + RESULT_TILE_FITS, stop)
            reader.schedule_prefetch(
                &row_starts[0] + next_start, &row_stops[0] + next_start,
                min(<Py_ssize_t>RESULT_TILE_FITS, stop - next_start),
            )
            is_valid = fit_segment_tile(
                reader, &row_starts[0], &row_stops[0], max_row_count, start, next_start - start
            )
            start = next_start
        simd_store_fence()
    return is_valid
