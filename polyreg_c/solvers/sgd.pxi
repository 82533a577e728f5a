# Epochs of stochastic gradient descent: on a table, whose rows are expanded one tile at a time, or
# on a cache of rows that were expanded once.
#
# An epoch updates `state` in place. It returns the new progress, and Σ w loss with each row's loss
# taken before its step. If `visit_counts` is given, it receives the count of each row above
# row_split_threshold. Otherwise the epoch must repeat such a row that many times, and each copy
# gets a fraction of the weight.

# The values that follow the terms in a row of the cache.
cdef enum:
    CACHED_TARGET = 0
    CACHED_WEIGHT = 1
    CACHED_SQUARED_NORM = 2
    CACHE_PREFETCH_DISTANCE_ROWS = 4


cdef int check_epoch_arguments(
    str kernel, Schedule schedule, const int32_t[::1] visit_counts, Py_ssize_t row_count
) except -1:
    check_at_least(kernel, "schedule.batch_size", schedule.batch_size, 1)
    check_at_least(kernel, "schedule.average_interval", schedule.average_interval, 1)
    if visit_counts is not None:
        check_equal(kernel, "visit_counts.shape[0]", visit_counts.shape[0], row_count)
    return 0


def run_sgd_epoch(
    Table table, const double[:, ::1] normalization, TermTree tree, double[:, ::1] state,
    const double[:, ::1] whitening, Loss loss, Schedule schedule, Progress progress,
    int32_t[::1] visit_counts,
):
    """Make one pass over the table. `whitening` and `visit_counts` may be None."""
    cdef str kernel = "run_sgd_epoch"
    check_epoch_arguments(kernel, schedule, visit_counts, table.row_count)
    cdef Tile tile = open_sgd_tile(kernel, table, normalization, tree, state, whitening)
    cdef Py_ssize_t width = state.shape[1]
    cdef ScratchBuffer buffer = allocate_scratch((SGD_WORKING_ROW_COUNT + tile.capacity) * width)
    cdef Matrix rows = Matrix(buffer.data + SGD_WORKING_ROW_COUNT * width, 0, width)
    memset(rows.high, 0, sizeof(double) * tile.capacity * width)
    cdef Epoch epoch = begin_epoch(state, buffer.data, loss, schedule, progress, table.row_count)
    cdef const double* targets = get_row(tile.values, table.input_count).high
    cdef const double* weights = tile.weights.high
    cdef const double* squared_norms = tile.values.high
    cdef bint count_visits = visit_counts is not None
    cdef Py_ssize_t i
    with nogil:
        while isfinite(epoch.loss_sum):
            if not load_sgd_rows(tile, normalization, tree, state, whitening, rows):
                break
            for i in range(tile.row_count):
                process_row(
                    &epoch, get_row(rows, i), targets[i], weights[i], squared_norms[i],
                    &visit_counts[tile.start + i] if count_visits else NULL,
                )
    return finish_epoch(epoch, state)


@cython.final
cdef class SGDRowCache:
    """Every row of a table, expanded and whitened once, so that a step costs O(terms)."""

    cdef ScratchBuffer buffer
    cdef Matrix rows
    cdef Py_ssize_t row_count
    cdef Py_ssize_t width

    def __cinit__(
        self, Table table, const double[:, ::1] normalization, TermTree tree,
        const double[:, ::1] state, const double[:, ::1] whitening,
    ):
        cdef Tile tile = open_sgd_tile("SGDRowCache", table, normalization, tree, state, whitening)
        self.row_count = table.row_count
        self.width = state.shape[1]
        cdef Py_ssize_t stride = self.width + CACHE_LINE_DOUBLES
        cdef Py_ssize_t length = count_vectors(self.row_count) * LANE_COUNT * stride
        self.buffer = allocate_scratch(length)
        self.rows = Matrix(self.buffer.data, 0, stride)
        cdef Matrix tile_rows = self.rows
        cdef double* extras
        cdef Py_ssize_t i
        with nogil:
            memset(self.rows.high, 0, sizeof(double) * length)
            while load_sgd_rows(tile, normalization, tree, state, whitening, tile_rows):
                for i in range(tile.row_count):
                    extras = get_row(tile_rows, i).high + self.width
                    extras[CACHED_TARGET] = get_row(tile.values, table.input_count).high[i]
                    extras[CACHED_WEIGHT] = tile.weights.high[i]
                    extras[CACHED_SQUARED_NORM] = tile.values.high[i]
                tile_rows.high += tile.row_count * stride

    def run_epoch(
        self, const Py_ssize_t[::1] order, double[:, ::1] state, Loss loss, Schedule schedule,
        Progress progress, int32_t[::1] visit_counts,
    ):
        """Visit the rows whose indices are in `order`. `visit_counts` may be None."""
        cdef str kernel = "SGDRowCache.run_epoch"
        cdef Py_ssize_t count = order.shape[0]
        cdef Py_ssize_t width = self.width
        cdef Py_ssize_t i
        check_epoch_arguments(kernel, schedule, visit_counts, count)
        check_sgd_state(kernel, state, width)
        check_equal(kernel, "state.shape[1]", state.shape[1], width)
        for i in range(count):
            if not 0 <= order[i] < self.row_count:
                check_in_range(kernel, "order[i]", order[i], 0, self.row_count - 1)
        cdef ScratchBuffer buffer = allocate_scratch(SGD_WORKING_ROW_COUNT * width)
        cdef Epoch epoch = begin_epoch(state, buffer.data, loss, schedule, progress, count)
        cdef Matrix rows = self.rows
        cdef bint count_visits = visit_counts is not None
        cdef Span terms, upcoming
        with nogil:
            for i in range(count):
                upcoming = get_row(rows, order[min(i + CACHE_PREFETCH_DISTANCE_ROWS, count - 1)])
                prefetch(upcoming.high)
                prefetch(upcoming.high + width)
                terms = get_row(rows, order[i])
                process_row(
                    &epoch, terms, terms.high[width + CACHED_TARGET],
                    terms.high[width + CACHED_WEIGHT], terms.high[width + CACHED_SQUARED_NORM],
                    &visit_counts[i] if count_visits else NULL,
                )
        return finish_epoch(epoch, state)
