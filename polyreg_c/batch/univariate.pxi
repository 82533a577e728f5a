# The passes of lane_ops.pxi and lane_terms.pxi, fused for the shapes that are `is_univariate`.
# With few terms each separate pass is bound by latency, and fusing them halves the time.

cdef enum:
    MAX_UNIVARIATE_MOMENT_COUNT = 2 * MAX_UNIVARIATE_DEGREE + 1
    # Past this degree, the design's and the target's sums together overflow 16 registers.
    MAX_FUSED_DEGREE = 2
    END_ROW_COUNT = 4  # that find_sorted_range reads at each end

# Where the weights of a lane group come from. The first two save work, and change no result.
cdef enum Weighting:
    UNIT_WEIGHTS  # every row has weight 1
    TARGET_MASK  # a row has weight 1, or 0 if its target is NaN
    STORED_WEIGHTS

# What sum_lane_powers computes, with u the normalized input and v the normalized target.
cdef enum PowerSumKind:
    DESIGN_SUMS = 1  # u, its statistics, the weights, and Σ w uᵏ up to k = 2 * degree
    TARGET_SUMS = 2  # the statistics of v, and Σ w v uᵏ up to k = degree
    DESIGN_AND_TARGET_SUMS = 3
    RESIDUAL_SUMS = 4  # the statistics and the sums of TARGET_SUMS, for v less a polynomial of u

# The input or the target in sum_lane_powers.
cdef struct PowerSumColumn:
    LaneColumn values
    LaneStatistics* statistics  # has the center and the scale, and receives the sums
    vec* sums

cdef struct PowerSumArguments:
    PowerSumColumn inputs
    PowerSumColumn targets
    vec* normalized_inputs
    vec* weights
    const vec* coefficients  # of the polynomial, for RESIDUAL_SUMS
    Py_ssize_t row_count


cdef bint is_first_lane_sorted(LaneColumn column, Py_ssize_t row_count) noexcept nogil:
    """Return whether the values in the first lane never decrease."""
    cdef Py_ssize_t row
    for row in range(1, row_count):
        if column.data[row * column.stride] < column.data[(row - 1) * column.stride]:
            return False
    return True


cdef inline bint find_sorted_range(
    LaneColumn inputs, LaneColumn targets, Py_ssize_t row_count, LaneStatistics* statistics
) noexcept nogil:
    """Set the range of increasing `inputs` over the rows with a target, from a few at each end.

    Return False if some lane has no target among those.
    """
    cdef vec minimum = simd_broadcast(INFINITY)
    cdef vec maximum = simd_broadcast(-INFINITY)
    cdef Py_ssize_t i, last
    if row_count < END_ROW_COUNT:
        return False
    for i in range(END_ROW_COUNT):
        last = row_count - 1 - i
        minimum = simd_min(
            accumulate_nonfinite(lanes_load(inputs, i), lanes_load(targets, i)), minimum
        )
        maximum = simd_max(
            accumulate_nonfinite(lanes_load(inputs, last), lanes_load(targets, last)), maximum
        )
    statistics.minimum = minimum
    statistics.maximum = maximum
    return isfinite(simd_sum_lanes(maximum - minimum))


cdef inline bint scan_univariate_rows(
    const LaneColumn* columns, LaneColumn weights, Py_ssize_t row_count, bint check_inputs,
    LaneStatistics* input_statistics, LaneStatistics* target_statistics, vec* out,
) noexcept nogil:
    """Apply omit_missing_rows and find_lane_range to the input and the target.

    Unless `check_inputs`, `weights` must be 0 already where an input is missing. Return False if a
    value is infinite.
    """
    cdef LaneColumn inputs = columns[0]
    cdef LaneColumn targets = columns[1]
    cdef vec nan = simd_broadcast(NAN)
    cdef vec largest = simd_zero()
    cdef vec min_input = simd_broadcast(INFINITY)
    cdef vec max_input = simd_broadcast(-INFINITY)
    cdef vec min_target = min_input
    cdef vec max_target = max_input
    cdef vec x, y, weight
    cdef Py_ssize_t row
    for row in range(row_count):
        x = lanes_load(inputs, row)
        y = lanes_load(targets, row)
        weight = accumulate_nonfinite(lanes_load(weights, row), y)
        largest = simd_max(simd_abs(y), largest)
        if check_inputs:
            weight = accumulate_nonfinite(weight, x)
            largest = simd_max(simd_abs(x), largest)
        out[row] = simd_max(weight, simd_zero())
        x = simd_select_positive(weight, x, nan)
        y = simd_select_positive(weight, y, nan)
        min_input = simd_min(x, min_input)
        max_input = simd_max(x, max_input)
        min_target = simd_min(y, min_target)
        max_target = simd_max(y, max_target)
    input_statistics.minimum = min_input
    input_statistics.maximum = max_input
    target_statistics.minimum = min_target
    target_statistics.maximum = max_target
    return not lanes_have_infinity(largest)


cdef inline vec keep_valid_rows(
    Weighting weighting, vec weight, vec raw_target, vec values
) noexcept nogil:
    """Return `values`, with 0 in the lanes that omit the row."""
    if weighting == UNIT_WEIGHTS:
        return values
    if weighting == TARGET_MASK:
        return simd_select_nan(raw_target, simd_zero(), values)
    return lanes_keep(weight, values)


cdef inline void sum_powers_of_degree(
    PowerSumArguments arguments, PowerSumKind kind, Weighting weighting, int degree
) noexcept nogil:
    """sum_lane_powers, where `kind`, `weighting` and `degree` are constants at each call."""
    cdef PowerSumColumn inputs = arguments.inputs
    cdef PowerSumColumn targets = arguments.targets
    cdef vec moments[MAX_UNIVARIATE_MOMENT_COUNT]
    cdef vec products[MAX_UNIVARIATE_DEGREE + 1]
    cdef vec powers[MAX_UNIVARIATE_DEGREE + 1]
    # A scale is a power of two, so x * scale + offset rounds only once, as x - center does.
    cdef vec input_scale = inputs.statistics.scale
    cdef vec input_offset = -inputs.statistics.center * input_scale
    cdef vec target_scale = targets.statistics.scale
    cdef vec target_offset = -targets.statistics.center * target_scale
    cdef vec target_squares = simd_zero()
    # Unless the weights are stored, u = v = 0 omits a row from all sums but the first moment.
    cdef vec weight = simd_broadcast(1)
    cdef vec raw_target, target, prediction, weighted_target, weighted_power
    cdef Py_ssize_t row
    cdef int k
    for k in range(2 * degree + 1):
        moments[k] = simd_zero()
    for k in range(degree + 1):
        products[k] = simd_zero()
    for row in range(arguments.row_count):
        raw_target = lanes_load(targets.values, row)
        if weighting == STORED_WEIGHTS:
            weight = arguments.weights[row]

        if kind & DESIGN_SUMS:
            powers[1] = simd_fma(lanes_load(inputs.values, row), input_scale, input_offset)
            powers[1] = keep_valid_rows(weighting, weight, raw_target, powers[1])
            arguments.normalized_inputs[row] = powers[1]
            if weighting == STORED_WEIGHTS:
                moments[0] = moments[0] + weight
            else:
                arguments.weights[row] = keep_valid_rows(weighting, weight, raw_target, weight)
                moments[0] = moments[0] + arguments.weights[row]
        else:
            powers[1] = arguments.normalized_inputs[row]
        for k in range(2, degree + 1):
            powers[k] = powers[k - 1] * powers[1]

        target = simd_fma(raw_target, target_scale, target_offset)
        if kind == RESIDUAL_SUMS:
            prediction = arguments.coefficients[degree]
            for k in range(degree - 1, -1, -1):
                prediction = simd_fma(prediction, powers[1], arguments.coefficients[k])
            target = target - prediction
        target = keep_valid_rows(weighting, weight, raw_target, target)

        weighted_target = weight * target
        weighted_power = weight * powers[degree]
        target_squares = simd_fma(weighted_target, target, target_squares)
        products[0] = products[0] + weighted_target
        for k in range(1, degree + 1):
            products[k] = simd_fma(weighted_target, powers[k], products[k])
            moments[degree + k] = simd_fma(weighted_power, powers[k], moments[degree + k])
            if weighting == STORED_WEIGHTS:
                moments[k] = simd_fma(weight, powers[k], moments[k])
            else:
                moments[k] = moments[k] + powers[k]
    # The compiler drops the sums that are not stored.
    if kind != DESIGN_SUMS:
        for k in range(degree + 1):
            targets.sums[k] = products[k]
        targets.statistics.weighted_sum = products[0]
        targets.statistics.weighted_squares = target_squares
    if kind & DESIGN_SUMS:
        for k in range(2 * degree + 1):
            inputs.sums[k] = moments[k]
        inputs.statistics.weighted_sum = moments[1]
        inputs.statistics.weighted_squares = moments[2]


cdef inline void dispatch_degree(
    PowerSumArguments arguments, PowerSumKind kind, Weighting weighting, Py_ssize_t degree
) noexcept nogil:
    if degree == 1:
        sum_powers_of_degree(arguments, kind, weighting, 1)
    elif degree == MAX_FUSED_DEGREE or kind == DESIGN_AND_TARGET_SUMS:
        sum_powers_of_degree(arguments, kind, weighting, MAX_FUSED_DEGREE)
    elif degree == 3:
        sum_powers_of_degree(arguments, kind, weighting, 3)
    elif degree == 4:
        sum_powers_of_degree(arguments, kind, weighting, 4)
    elif degree == 5:
        sum_powers_of_degree(arguments, kind, weighting, 5)
    elif degree == 6:
        sum_powers_of_degree(arguments, kind, weighting, 6)
    elif degree == 7:
        sum_powers_of_degree(arguments, kind, weighting, 7)
    else:
        sum_powers_of_degree(arguments, kind, weighting, MAX_UNIVARIATE_DEGREE)


cdef inline void dispatch_weighting(
    PowerSumArguments arguments, PowerSumKind kind, Weighting weighting, Py_ssize_t degree
) noexcept nogil:
    if weighting == UNIT_WEIGHTS:
        dispatch_degree(arguments, kind, UNIT_WEIGHTS, degree)
    elif weighting == TARGET_MASK and kind & DESIGN_SUMS:
        dispatch_degree(arguments, kind, TARGET_MASK, degree)
    else:  # the design's pass has stored the mask
        dispatch_degree(arguments, kind, STORED_WEIGHTS, degree)


cdef void sum_lane_powers(
    const PowerSumArguments* arguments, PowerSumKind kind, Weighting weighting, Py_ssize_t degree
) noexcept nogil:
    """Make the pass over the rows that `kind` names.

    This must not be inlined: in a function with very many loops, GCC keeps the sums in memory.
    """
    if kind == DESIGN_AND_TARGET_SUMS and degree <= MAX_FUSED_DEGREE:
        dispatch_weighting(arguments[0], DESIGN_AND_TARGET_SUMS, weighting, degree)
        return
    if kind & DESIGN_SUMS:
        dispatch_weighting(arguments[0], DESIGN_SUMS, weighting, degree)
    if kind & TARGET_SUMS:
        dispatch_weighting(arguments[0], TARGET_SUMS, weighting, degree)
    if kind == RESIDUAL_SUMS:
        dispatch_weighting(arguments[0], RESIDUAL_SUMS, weighting, degree)
