# The transfer of results from the solver to the caller's arrays.
#
# The solver stores into a small tile, which has the rows that BatchPlan lists and a column for each
# fit. Copying whole rows of it writes memory in long runs, and to arrays of any layout.

cdef enum:
    RESULT_TILE_FITS = 128
    RESULT_TILE_STRIDE = RESULT_TILE_FITS + CACHE_LINE_DOUBLES
    MIN_NONTEMPORAL_RESULT_COUNT = 500_000  # values of the whole batch

# Where one row of the tile goes: the value of fit k is out[k * out_stride].
cdef struct ResultDestination:
    Py_ssize_t row
    double* out
    Py_ssize_t out_stride


cdef inline void store_result(double* out, Py_ssize_t row, vec values) noexcept nogil:
    """Store one row of the results of the lane group whose columns of the tile start at `out`."""
    lanes_store(out + row * RESULT_TILE_STRIDE, values)


cdef inline void store_column_sums(
    double* out, Py_ssize_t first_row, Py_ssize_t row_step, const LaneStatistics* statistics
) noexcept nogil:
    """Store the rows of a column_sums array (core/layout.pxi), as store_result does."""
    store_result(out, first_row + WEIGHTED_SUM * row_step, statistics.weighted_sum)
    store_result(out, first_row + WEIGHTED_SQUARES * row_step, statistics.weighted_squares)
    store_result(out, first_row + MINIMUM * row_step, statistics.minimum)
    store_result(out, first_row + MAXIMUM * row_step, statistics.maximum)


cdef inline void store_lane_normalization(
    double* out, Py_ssize_t stride, const LaneStatistics* statistics, Py_ssize_t count
) noexcept nogil:
    """Store up to `count` columns of a normalization array (core/layout.pxi)."""
    simd_store_partial(out + ORIGIN * stride, statistics.origin, count)
    simd_store_partial(out + SCALE * stride, statistics.scale, count)
    simd_store_partial(out + CENTER * stride, statistics.center, count)
    simd_store_partial(out + SPREAD * stride, statistics.maximum - statistics.center, count)
    simd_store_partial(out + ROUNDING_ERROR * stride, simd_broadcast(INPUT_ROUNDOFF), count)


cdef double compute_radical_inverse(size_t index) noexcept:
    """Return an element of the van der Corput sequence 0, 1/2, 1/4, 3/4, 1/8, ..."""
    cdef double result = 0
    cdef double digit_value = 0.5
    while index and digit_value > DBL_EPSILON:
        result += digit_value * (index % 2)
        digit_value /= 2
        index //= 2
    return result


@cython.final
cdef class ResultWriter:
    """Writes the results of one call of a batch kernel.

    `outputs` maps some keys of `plan.result_rows` to arrays of shape (rows, `fit_count`).
    `chunk_index` numbers the calls that write to them.

    The first `shared_fit_count` fits of the call all have the shared design, and their rows from
    `plan.first_design_row` on are not written. `first_fit_results` has every row of the first.
    """

    cdef BatchPlan plan
    cdef LaneArena arena
    cdef list arrays  # keeps the destinations alive
    cdef ResultDestination* destinations  # in the order of the rows
    cdef Py_ssize_t destination_count, design_destination_count, fit_count
    cdef double start_fraction
    cdef bint bypass_cache
    cdef double* tile
    cdef bint has_own_design  # set by the solver at the first fit without the shared design
    cdef readonly Py_ssize_t shared_fit_count, unsolved_count
    cdef readonly object first_fit_results
    cdef double* first_fit_data

    def __cinit__(
        self, BatchPlan plan not None, dict outputs not None, *, Py_ssize_t fit_count,
        size_t chunk_index,
    ):
        cdef str kernel = "ResultWriter"
        check_at_least(kernel, "fit_count", fit_count, 1)
        self.plan = plan
        self.fit_count = fit_count
        self.arena = LaneArena()
        self.arrays = []
        self.tile = <double*>self.arena.allocate_bytes(
            plan.result_row_count * RESULT_TILE_STRIDE * sizeof(double)
        )
        self.destinations = <ResultDestination*>self.arena.allocate_bytes(
            plan.result_row_count * sizeof(ResultDestination)
        )
        self.first_fit_results = zeros((plan.result_row_count, 1))
        self.first_fit_data = get_array_data(self.first_fit_results)
        for name, rows in plan.result_rows.items():
            if name in outputs:
                self.add_destinations(outputs[name], rows.start, rows.stop)
        check_equal(kernel, "the number of known outputs", len(self.arrays), len(outputs))
        self.bypass_cache = self.destination_count * fit_count >= MIN_NONTEMPORAL_RESULT_COUNT
        # Threads that reach a new huge page together would each clear it. So chunks that run at
        # the same time start to write a tile at distant rows.
        self.start_fraction = compute_radical_inverse(chunk_index)

    cdef int add_destinations(
        self, double[:, :] array, Py_ssize_t start_row, Py_ssize_t stop_row
    ) except -1:
        """Send rows start_row..stop_row of the tile to `array`."""
        cdef Py_ssize_t row
        check_equal("ResultWriter", "an output's shape[0]", array.shape[0], stop_row - start_row)
        check_equal("ResultWriter", "an output's shape[1]", array.shape[1], self.fit_count)
        self.arrays.append(array)
        for row in range(start_row, stop_row):
            self.destinations[self.destination_count] = ResultDestination(
                row=row,
                out=&array[row - start_row, 0],
                out_stride=array.strides[1] // <Py_ssize_t>sizeof(double),
            )
            self.destination_count += 1
            self.design_destination_count += row >= self.plan.first_design_row
        return 0

    cdef int check_range(
        self, str kernel, Py_ssize_t fit_count, Py_ssize_t start, Py_ssize_t stop
    ) except -1:
        """Check that the outputs have `fit_count` fits, among them start..stop."""
        check_equal(kernel, "the writer's fit_count", self.fit_count, fit_count)
        check_in_range(kernel, "stop", stop, 0, fit_count)
        return check_in_range(kernel, "start", start, 0, stop)

    cdef inline double* get_tile_row(self, Py_ssize_t row) noexcept nogil:
        return self.tile + row * RESULT_TILE_STRIDE

    cdef void write_tile(
        self, Py_ssize_t start, Py_ssize_t count, const Py_ssize_t* offsets
    ) noexcept nogil:
        """Write `count` columns. Column i is fit start + offsets[i], or start + i if NULL.

        Other threads see the values after simd_store_fence().
        """
        cdef const double* ranks = self.get_tile_row(self.plan.rank_row)
        cdef Py_ssize_t destination_count = self.destination_count
        cdef Py_ssize_t unsolved_count = 0
        cdef Py_ssize_t i
        for i in range(count):
            unsolved_count += ranks[i] == BATCH_UNSOLVED
        self.unsolved_count += unsolved_count
        if not self.has_own_design:
            if self.shared_fit_count == 0:
                for i in range(self.plan.result_row_count):
                    self.first_fit_data[i] = self.get_tile_row(i)[0]
            self.shared_fit_count += count
            destination_count -= self.design_destination_count
        cdef Py_ssize_t index = <Py_ssize_t>(self.start_fraction * destination_count)
        for i in range(destination_count):
            self.write_row(self.destinations[index], start, count, offsets)
            index = index + 1 if index + 1 < destination_count else 0

    cdef inline void write_row(
        self, ResultDestination destination, Py_ssize_t start, Py_ssize_t count,
        const Py_ssize_t* offsets,
    ) noexcept nogil:
        cdef double reordered[RESULT_TILE_FITS]
        cdef const double* values = self.get_tile_row(destination.row)
        cdef double* out = destination.out + start * destination.out_stride
        cdef Py_ssize_t i
        if offsets != NULL:
            for i in range(count):
                reordered[offsets[i]] = values[i]
            values = reordered
        if destination.out_stride != 1:
            for i in range(count):
                out[i * destination.out_stride] = values[i]
        elif self.bypass_cache:
            if <uintptr_t>out % CACHE_LINE_BYTES:  # the next tile ends with ordinary stores
                prefetch_to_second_level(out + 2 * count)
            copy_nontemporal(out, values, count)
        else:
            memcpy(out, values, count * sizeof(double))
