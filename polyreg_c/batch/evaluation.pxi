# Evaluation of the polynomials of a batch, where each value names the fit that it belongs to.


cdef inline LaneStatistics load_lane_normalization(
    const double[:, :] sums, Py_ssize_t start, Py_ssize_t stop, bint shift
) noexcept nogil:
    """Repeat the solver's normalization of the columns of `sums` from `start`, up to `stop`."""
    cdef const char* addresses[MAX_LANE_COUNT]
    cdef LaneStatistics statistics
    cdef int lane
    for lane in range(LANE_COUNT):
        addresses[lane] = <const char*>&sums[0, min(start + lane, stop - 1)]
    statistics.minimum = simd_gather_double(addresses, MINIMUM * sums.strides[0])
    statistics.maximum = simd_gather_double(addresses, MAXIMUM * sums.strides[0])
    set_lane_normalization(&statistics, shift)
    return statistics


def compute_batch_normalization(const double[:, :] sums, *, bint shift):
    """Return the normalization that the batch solver gave to the columns with these column sums.

    Both arrays have the rows of core/layout.pxi.
    """
    cdef Py_ssize_t count = sums.shape[1]
    check_equal("compute_batch_normalization", "len(sums)", sums.shape[0], COLUMN_SUMS_ROW_COUNT)
    result = empty((NORMALIZATION_ROW_COUNT, count))
    cdef double[:, ::1] normalization = result
    cdef LaneStatistics statistics
    cdef Py_ssize_t vector, i
    for vector in range(count_vectors(count)):
        i = vector * LANE_COUNT
        statistics = load_lane_normalization(sums, i, count, shift)
        store_lane_normalization(&normalization[0, i], count, &statistics, count - i)
    return result


def prepare_batch_evaluation(
    const double[:, :, :] input_sums, const double[:, :] target_sums,
    const double[:, :] coefficients, Py_ssize_t constant_index, bint shift_inputs,
    bint shift_target, double[:, :, ::1] normalization, double[:, ::1] out, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Convert the results of fits start..stop to the arrays of evaluate_batch.

    `normalization` receives ORIGIN and SCALE, and `out` the coefficients that give y itself.
    """
    cdef str kernel = "prepare_batch_evaluation"
    cdef Py_ssize_t fit_count = out.shape[1]
    cdef Py_ssize_t input_count = normalization.shape[1]
    check_equal(kernel, "input_sums.shape[0]", input_sums.shape[0], COLUMN_SUMS_ROW_COUNT)
    check_equal(kernel, "input_sums.shape[1]", input_sums.shape[1], input_count)
    check_equal(kernel, "input_sums.shape[2]", input_sums.shape[2], fit_count)
    check_equal(kernel, "target_sums.shape[0]", target_sums.shape[0], COLUMN_SUMS_ROW_COUNT)
    check_equal(kernel, "target_sums.shape[1]", target_sums.shape[1], fit_count)
    check_equal(kernel, "coefficients.shape[0]", coefficients.shape[0], out.shape[0])
    check_equal(kernel, "coefficients.shape[1]", coefficients.shape[1], fit_count)
    check_equal(kernel, "normalization.shape[0]", normalization.shape[0], SCALE + 1)
    check_equal(kernel, "normalization.shape[2]", normalization.shape[2], fit_count)
    check_in_range(kernel, "stop", stop, 0, fit_count)
    check_in_range(kernel, "start", start, 0, stop)
    cdef const char* addresses[MAX_LANE_COUNT]
    cdef const double[:, :] sums
    cdef LaneStatistics statistics
    cdef Py_ssize_t vector, lane, i, j
    cdef vec values
    for j in range(input_count):
        sums = input_sums[:, j, :]
        with nogil:
            for vector in range(count_vectors(stop - start)):
                i = start + vector * LANE_COUNT
                statistics = load_lane_normalization(sums, i, stop, shift_inputs)
                simd_store_partial(&normalization[ORIGIN, j, i], statistics.origin, stop - i)
                simd_store_partial(&normalization[SCALE, j, i], statistics.scale, stop - i)
    with nogil:
        for vector in range(count_vectors(stop - start)):
            i = start + vector * LANE_COUNT
            statistics = load_lane_normalization(target_sums, i, stop, shift_target)
            for lane in range(LANE_COUNT):
                addresses[lane] = <const char*>&coefficients[0, min(i + lane, stop - 1)]
            for j in range(out.shape[0]):
                values = simd_gather_double(addresses, j * coefficients.strides[0])
                values = values / statistics.scale
                if j == constant_index:
                    values = values + statistics.origin
                simd_store_partial(&out[j, i], values, stop - i)


cdef int check_fit_indices(
    str kernel, const Py_ssize_t[::1] fit_indices, Py_ssize_t fit_count
) except -1:
    cdef Py_ssize_t i
    cdef bint are_in_range = True
    with nogil:
        for i in range(fit_indices.shape[0]):
            are_in_range &= <size_t>fit_indices[i] < <size_t>fit_count
    return check_argument(are_in_range, kernel, "each of fit_indices must be the index of a fit")


cdef inline void select_fits(
    const Py_ssize_t[::1] fit_indices, Py_ssize_t start, const double* row, const char** addresses
) noexcept nogil:
    """Point each lane at its fit's element of `row`. Lanes past the end repeat the last fit."""
    cdef int lane
    for lane in range(LANE_COUNT):
        addresses[lane] = <const char*>(
            row + fit_indices[min(start + lane, fit_indices.shape[0] - 1)]
        )


cdef inline DoubleDouble evaluate_lane_polynomial_double_double(
    TermTree tree, const DoubleDouble* coefficients, const DoubleDouble* inputs, DoubleDouble* stack
) noexcept nogil:
    """The double-double counterpart of evaluate_lane_polynomial."""
    cdef DoubleDouble value, partial_sum
    cdef TermNode node
    cdef Py_ssize_t i
    stack[0] = coefficients[tree.nodes[0].slot]
    for i in range(tree.node_count - 1, 0, -1):
        node = tree.nodes[i]
        value = coefficients[node.slot] if tree.is_leaf(i) else stack[node.depth]
        partial_sum = (
            coefficients[node.parent_slot] if node.is_last_child else stack[node.depth - 1]
        )
        stack[node.depth - 1] = dd_multiply_add(value, inputs[node.input_index], partial_sum)
    return stack[0]


cdef inline vec load_fit_values(
    const double* row, const Py_ssize_t* fit_indices, bint are_consecutive
) noexcept nogil:
    """Return the element of `row` for the fit of each lane."""
    cdef const char* addresses[MAX_LANE_COUNT]
    cdef int lane
    if are_consecutive:
        return simd_load(row + fit_indices[0])
    for lane in range(LANE_COUNT):
        addresses[lane] = <const char*>(row + fit_indices[lane])
    return simd_gather_double(addresses, 0)


cdef inline void evaluate_univariate_batch(
    const double* normalization, const double* coefficients, Py_ssize_t fit_count,
    Py_ssize_t degree, const Py_ssize_t* fit_indices, bint are_consecutive, const double* inputs,
    Py_ssize_t vector_count, double* out,
) noexcept nogil:
    """evaluate_batch for whole vectors in float64, where row k of `coefficients` is for x**k.

    `are_consecutive` describes `fit_indices`, and is a constant at each call.
    """
    cdef vec point, value
    cdef Py_ssize_t _, power
    for _ in range(vector_count):
        point = simd_load(inputs)
        point -= load_fit_values(normalization + ORIGIN * fit_count, fit_indices, are_consecutive)
        point *= load_fit_values(normalization + SCALE * fit_count, fit_indices, are_consecutive)
        value = load_fit_values(coefficients + degree * fit_count, fit_indices, are_consecutive)
        for power in range(degree - 1, -1, -1):
            value = simd_fma(
                value, point,
                load_fit_values(coefficients + power * fit_count, fit_indices, are_consecutive),
            )
        simd_store(out, accumulate_nonfinite(value, point))
        fit_indices += LANE_COUNT
        inputs += LANE_COUNT
        out += LANE_COUNT


cdef bint has_increasing_powers(TermTree tree) noexcept:
    """Return whether the terms are 1, x, x**2, ... in that order."""
    cdef bint result = tree.input_count <= 1 and tree.node_count == tree.column_count
    cdef Py_ssize_t i
    for i in range(tree.node_count):
        result &= tree.nodes[i].slot == i
    return result


def evaluate_batch(
    TermTree tree not None, const double[:, :, ::1] normalization,
    const double[:, :, ::1] coefficients, const Py_ssize_t[::1] fit_indices,
    const double[:, :, ::1] inputs, double[::1] out,
):
    """Set out[i] to the polynomial of fit fit_indices[i] at inputs[:, :, i].

    `normalization` has shape (rows of core/layout.pxi, inputs, fits), `coefficients` has shape
    (planes, terms, fits), and `inputs` has shape (planes, inputs, values). The precision is that of
    `coefficients`.
    """
    cdef str kernel = "evaluate_batch"
    cdef Py_ssize_t count = out.shape[0]
    cdef Py_ssize_t fit_count = coefficients.shape[2]
    cdef Py_ssize_t input_count = inputs.shape[1]
    check_at_least(kernel, "inputs.shape[1]", input_count, tree.input_count)
    check_at_least(kernel, "normalization.shape[0]", normalization.shape[0], SCALE + 1)
    check_equal(kernel, "normalization.shape[1]", normalization.shape[1], input_count)
    check_equal(kernel, "normalization.shape[2]", normalization.shape[2], fit_count)
    check_equal(kernel, "coefficients.shape[1]", coefficients.shape[1], tree.column_count)
    check_equal(kernel, "fit_indices.shape[0]", fit_indices.shape[0], count)
    check_equal(kernel, "inputs.shape[2]", inputs.shape[2], count)
    check_fit_indices(kernel, fit_indices, fit_count)
    cdef bint use_double_double = coefficients.shape[0] == 2
    cdef LaneArena arena = LaneArena()
    cdef vec* lane_coefficients = arena.allocate(tree.node_count)
    cdef vec* lane_inputs = arena.allocate(input_count)
    cdef DoubleDouble* precise_coefficients = <DoubleDouble*>arena.allocate(2 * tree.node_count)
    cdef DoubleDouble* precise_inputs = <DoubleDouble*>arena.allocate(2 * input_count)
    cdef vec* stack = arena.allocate(2 * (tree.depth + 1))
    cdef const char* addresses[MAX_LANE_COUNT]
    cdef Py_ssize_t row_bytes = 8 * fit_count
    cdef Py_ssize_t vector, i, j
    cdef DoubleDouble difference
    cdef vec scale, value
    for j in range(tree.node_count):
        lane_coefficients[j] = simd_zero()
        precise_coefficients[j] = dd_zero()
    cdef Py_ssize_t univariate_count = 0  # of the vectors that evaluate_univariate_batch takes
    if input_count == inputs.shape[0] == coefficients.shape[0] == 1 and has_increasing_powers(tree):
        univariate_count = count // LANE_COUNT
    with nogil:
        if univariate_count and has_constant_step(&fit_indices[0], count, step=1):
            evaluate_univariate_batch(
                &normalization[0, 0, 0], &coefficients[0, 0, 0], fit_count, tree.depth,
                &fit_indices[0], True, &inputs[0, 0, 0], univariate_count, &out[0],
            )
        elif univariate_count:
            evaluate_univariate_batch(
                &normalization[0, 0, 0], &coefficients[0, 0, 0], fit_count, tree.depth,
                &fit_indices[0], False, &inputs[0, 0, 0], univariate_count, &out[0],
            )
        for vector in range(univariate_count, count_vectors(count)):
            i = vector * LANE_COUNT
            select_fits(fit_indices, i, &normalization[0, 0, 0], addresses)
            for j in range(input_count):
                difference = dd_two_sum(
                    simd_load_partial(&inputs[0, j, i], count - i),
                    -simd_gather_double(addresses, (ORIGIN * input_count + j) * row_bytes),
                )
                if inputs.shape[0] == 2:
                    difference = dd_two_sum(
                        difference.high,
                        difference.low + simd_load_partial(&inputs[1, j, i], count - i),
                    )
                scale = simd_gather_double(addresses, (SCALE * input_count + j) * row_bytes)
                lane_inputs[j] = difference.high * scale
                if use_double_double:
                    precise_inputs[j] = dd_from_parts(lane_inputs[j], difference.low * scale)
            select_fits(fit_indices, i, &coefficients[0, 0, 0], addresses)
            for j in range(tree.column_count):
                lane_coefficients[j] = simd_gather_double(addresses, j * row_bytes)
                if use_double_double:
                    precise_coefficients[j] = dd_from_parts(
                        lane_coefficients[j],
                        simd_gather_double(addresses, (tree.column_count + j) * row_bytes),
                    )
            if use_double_double:
                value = evaluate_lane_polynomial_double_double(
                    tree, precise_coefficients, precise_inputs, <DoubleDouble*>stack
                ).high
            else:
                value = evaluate_lane_polynomial(tree, lane_coefficients, lane_inputs, 1, stack)
            for j in range(input_count):  # a missing input gives NaN, even if no term has it
                value = accumulate_nonfinite(value, lane_inputs[j])
            simd_store_partial(&out[i], value, count - i)
