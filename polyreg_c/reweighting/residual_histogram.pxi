# The weighted median of the absolute residuals, by radix selection in constant memory.
#
# Non-negative float64 numbers have the order of their bit patterns. A pass divides an interval of
# patterns into equal bins, with one more bin on each side, and records each bin's weight and
# extreme values. The median's bin is the interval of the next pass.

cpdef enum:
    BIN_WEIGHT = 0
    BIN_MINIMUM = 1
    BIN_MAXIMUM = 2

cdef enum:
    BIN_FIELD_COUNT = 3
    OUTER_BIN_COUNT = 2

# A cumulative weight within this fraction of the total from one half is a tie, so that rounding
# the weights does not decide it. Sums of integer weights are exact, and differ by more up to 1e11.
cdef double MEDIAN_TIE_TOLERANCE = 1e-12


cdef inline int64_t get_float_bits(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(double))
    return bits


def compute_residual_histogram(
    Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] coefficients, Loss loss, double lower, double upper,
    Py_ssize_t bin_count, Py_ssize_t start, Py_ssize_t stop,
):
    """Return the histogram of |r| from `lower` to `upper`, and Σ w loss(r) for a robust loss.

    The histogram has shape (bin_count + 2, 3). The sum is not finite if a residual is not.
    """
    cdef str kernel = "compute_residual_histogram"
    check_single_polynomial(kernel, table, normalization, tree, coefficients)
    check_at_least(kernel, "bin_count", bin_count, 2)
    check_argument(0 <= lower <= upper, kernel, "0 <= lower <= upper must hold")
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=tree.depth + 1,
        use_double_double=coefficients.shape[0] == 2, min_rows=MIN_TILE_ROWS_FOR_HORNER,
        cache_bytes=L1_TILE_BYTES,
    )
    histogram = empty((bin_count + OUTER_BIN_COUNT, BIN_FIELD_COUNT))
    cdef double[:, ::1] bins = histogram
    cdef Span polynomial = get_row(as_matrix(coefficients), 0)
    cdef int64_t lower_bits = get_float_bits(fabs(lower))
    cdef int shift = 0
    while (get_float_bits(fabs(upper)) - lower_bits) >> shift >= bin_count:
        shift += 1
    cdef const double* weights = tile.weights.high
    cdef const double* residuals
    cdef double* fields
    cdef double magnitude
    cdef vec loss_sum = simd_zero()
    cdef vec loss_value
    cdef int64_t index
    cdef Py_ssize_t vector, i
    with nogil:
        for i in range(bins.shape[0]):
            bins[i, <int>BIN_WEIGHT] = 0
            bins[i, <int>BIN_MINIMUM] = INFINITY
            bins[i, <int>BIN_MAXIMUM] = 0
        while tile.load_next_rows():
            tile.normalize(normalization)
            residuals = evaluate_tile_residuals(tree, tile, polynomial).high
            for vector in range(count_vectors(tile.padded_row_count)):
                i = vector * LANE_COUNT
                loss_value = evaluate_robust_loss(loss, simd_load(residuals + i)).value
                loss_sum = simd_fma(simd_load(weights + i), loss_value, loss_sum)
            for i in range(tile.row_count):
                if weights[i] > 0:
                    magnitude = fabs(residuals[i])
                    index = (get_float_bits(magnitude) - lower_bits) >> shift
                    fields = &bins[min(max(index, <int64_t>-1), <int64_t>bin_count) + 1, 0]
                    fields[<int>BIN_WEIGHT] += weights[i]
                    fields[<int>BIN_MINIMUM] = min(magnitude, fields[<int>BIN_MINIMUM])
                    fields[<int>BIN_MAXIMUM] = max(magnitude, fields[<int>BIN_MAXIMUM])
    return histogram, simd_sum_lanes(loss_sum)


def bracket_median(const double[:, ::1] histogram):
    """Return an interval that contains the median. Its ends are equal if the median is known.

    If exactly half the weight is at or below a value, the median is the mean of that value and
    the next one, as it is for an even number of rows.
    """
    check_equal("bracket_median", "histogram.shape[1]", histogram.shape[1], BIN_FIELD_COUNT)
    check_at_least("bracket_median", "histogram.shape[0]", histogram.shape[0], 1)
    cdef Py_ssize_t last = histogram.shape[0] - 1
    cdef Py_ssize_t index
    cdef double total_weight = 0
    for index in range(last + 1):
        total_weight += histogram[index, <int>BIN_WEIGHT]
    cdef double tolerance = MEDIAN_TIE_TOLERANCE * total_weight
    cdef double excess = histogram[0, <int>BIN_WEIGHT] - total_weight / 2
    index = 0
    while index < last and excess < -tolerance:
        index += 1
        excess += histogram[index, <int>BIN_WEIGHT]
    cdef double maximum = histogram[index, <int>BIN_MAXIMUM]
    if excess > tolerance or index == last:
        return histogram[index, <int>BIN_MINIMUM], maximum
    index += 1
    while index < last and histogram[index, <int>BIN_WEIGHT] == 0:
        index += 1
    cdef double median = maximum / 2 + histogram[index, <int>BIN_MINIMUM] / 2
    return median, median
