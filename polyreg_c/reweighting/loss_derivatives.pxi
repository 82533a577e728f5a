# One pass of iteratively reweighted least squares: the predictions, the loss, its gradient Φᵀ(w ψ)
# and the moments of its Hessian, all from one load of each tile.
#
# For a robust loss the Hessian's row weight is w ((1 - damping) max(ψ', 0) + damping ψ / r).
# Damping 0 gives Newton's method. Damping 1 gives the classical reweighting, whose quadratic lies
# above the loss, so that its step never increases the objective.

from libc.math cimport log1p

# The sums over the rows that a pass returns, each weighted by w.
cpdef enum:
    LOSS_VALUE_SUM = 0
    SQUARED_DERIVATIVE_SUM = 1  # this and the next two are computed only for robust losses
    CURVATURE_SUM = 2
    SQUARED_CURVATURE_SUM = 3

cdef enum:
    REWEIGHTING_SUM_COUNT = 4


cdef inline LossTerms evaluate_robust_loss(Loss loss, vec residual) noexcept nogil:
    """Evaluate the bisquare or the Huber loss."""
    if loss.kind == BISQUARE_LOSS_KIND:
        return evaluate_bisquare_loss(residual, loss.threshold)
    cdef vec excess = simd_abs(residual) - simd_broadcast(loss.max_derivative)
    cdef LossTerms terms
    terms.value = compute_clipped_value(loss, residual)
    terms.derivative = compute_clipped_derivative(loss, residual)
    terms.curvature = simd_select_positive(excess, simd_zero(), simd_broadcast(1))
    return terms


cdef inline vec compute_secant_slope(vec derivative, vec residual) noexcept nogil:
    """Return ψ(r) / r, the classical weight of a robust loss, with its limit 1 at r = 0."""
    return simd_select_positive(simd_abs(residual), derivative / residual, simd_broadcast(1))


cdef int check_single_polynomial(
    str kernel, Table table, const double[:, ::1] normalization, TermTree tree,
    const double[:, :, ::1] coefficients,
) except -1:
    """Check that there is one target, and one row of coefficients on the terms of `tree`."""
    check_tree(kernel, table, normalization, tree)
    check_equal(kernel, "table.target_count", table.target_count, 1)
    check_equal(kernel, "coefficients.shape[1]", coefficients.shape[1], 1)
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], tree.column_count)
    return 0


cdef inline Span evaluate_tile_residuals(
    TermTree tree, Tile tile, Span coefficients
) noexcept nogil:
    """Compute the residuals of the first target into the first workspace row, and return it."""
    cdef Span residuals = get_row(tile.workspace, 0)
    evaluate_horner(tree, tile, coefficients)
    compute_residuals(tile, get_row(tile.values, tile.table.input_count), residuals, residuals)
    return residuals


cdef inline vec load_predictions(Tile tile, Py_ssize_t i) noexcept nogil:
    """Load results of evaluate_horner, with 0 in rows of weight 0, where they may overflow."""
    cdef DoubleDouble values = span_load_full(get_row(tile.workspace, 0), i)
    cdef vec weight = simd_load(tile.weights.high + i)
    return simd_select_positive(weight, values.high + values.low, simd_zero())


cdef inline vec load_class_indicators(Tile tile, Py_ssize_t target, Py_ssize_t i) noexcept nogil:
    """Convert a vector of one target from ±1 to 1 or 0."""
    cdef vec signs = simd_load(get_row(tile.values, tile.table.input_count + target).high + i)
    return simd_select_positive(signs, simd_broadcast(1), simd_zero())


cdef void reweight_robust_rows(
    TermTree tree, Tile tile, Span coefficients, Loss loss, double damping,
    double* hessian_weights, double* sums,
) noexcept nogil:
    """Compute w ψ into the first workspace row, and the weights of the Hessian."""
    cdef Span residuals = evaluate_tile_residuals(tree, tile, coefficients)
    cdef vec partial_sums[REWEIGHTING_SUM_COUNT]
    cdef vec weight, residual, derivative, curvature, secant_slope
    cdef LossTerms terms
    cdef Py_ssize_t vector, i
    for i in range(REWEIGHTING_SUM_COUNT):
        partial_sums[i] = simd_zero()
    for vector in range(count_vectors(tile.padded_row_count)):
        i = vector * LANE_COUNT
        weight = simd_load(tile.weights.high + i)
        residual = simd_load(residuals.high + i)
        terms = evaluate_robust_loss(loss, residual)
        derivative = weight * terms.derivative
        curvature = weight * terms.curvature
        partial_sums[<int>LOSS_VALUE_SUM] += weight * terms.value
        partial_sums[<int>SQUARED_DERIVATIVE_SUM] += derivative * terms.derivative
        partial_sums[<int>CURVATURE_SUM] += curvature
        partial_sums[<int>SQUARED_CURVATURE_SUM] += curvature * terms.curvature
        secant_slope = weight * compute_secant_slope(terms.derivative, residual)
        curvature = simd_max(curvature, simd_zero()) * simd_broadcast(1 - damping)
        simd_store(hessian_weights + i, simd_fma(secant_slope, simd_broadcast(damping), curvature))
        span_store_full(residuals, i, dd_from_vector(derivative))
    for i in range(REWEIGHTING_SUM_COUNT):
        sums[i] += simd_sum_lanes(partial_sums[i])


cdef double reweight_logistic_rows(
    TermTree tree, Tile tile, Span coefficients, double* hessian_weights
) noexcept nogil:
    """Compute w ψ into the first workspace row, and the weights of the Hessian. Return Σ w loss."""
    cdef Span derivatives = get_row(tile.workspace, 0)
    cdef vec loss_sum = simd_zero()
    cdef vec weight
    cdef LossTerms terms
    cdef Py_ssize_t vector, i
    evaluate_horner(tree, tile, coefficients)
    for vector in range(count_vectors(tile.padded_row_count)):
        i = vector * LANE_COUNT
        weight = simd_load(tile.weights.high + i)
        terms = evaluate_logistic_loss(load_class_indicators(tile, 0, i), load_predictions(tile, i))
        loss_sum = simd_fma(weight, terms.value, loss_sum)
        simd_store(hessian_weights + i, weight * terms.curvature)
        span_store_full(derivatives, i, dd_from_vector(weight * terms.derivative))
    return simd_sum_lanes(loss_sum)


cdef inline void subtract_max_logit(
    Matrix logits, Py_ssize_t class_count, Py_ssize_t i
) noexcept nogil:
    """Shift the logits of the rows in one vector, which starts at `i`, to a maximum of 0."""
    cdef vec max_logit = simd_load(logits.high + i)
    cdef Py_ssize_t k
    cdef double* values
    for k in range(1, class_count):
        max_logit = simd_max(max_logit, simd_load(get_row(logits, k).high + i))
    for k in range(class_count):
        values = get_row(logits, k).high + i
        simd_store(values, simd_load(values) - max_logit)


cdef inline vec convert_logits_to_odds(
    Matrix logits, Py_ssize_t class_count, Py_ssize_t i, bint overwrite
) noexcept nogil:
    """Return Σ exp(logit) - 1 without cancellation, for logits whose maximum is 0.

    With `overwrite`, each logit is replaced by its exponential.
    """
    cdef vec minor_total = simd_zero()
    cdef vec tie_count = simd_broadcast(-1)
    cdef vec logit, odds
    cdef Py_ssize_t k
    for k in range(class_count):
        logit = simd_load(get_row(logits, k).high + i)
        odds = simd_exp_nonpositive(logit)
        minor_total += simd_select_positive(-logit, odds, simd_zero())
        tie_count += simd_select_positive(-logit, simd_zero(), odds)
        if overwrite:
            simd_store(get_row(logits, k).high + i, odds)
    return tie_count + minor_total


cdef double compute_softmax(
    TermTree tree, Tile tile, Matrix coefficients, Matrix probabilities, double* error_probabilities
) noexcept nogil:
    """Compute each class's probability, and the sum of those of the wrong classes.

    Returns Σ w loss. The logit of class 0 is 0, and those of the others are the polynomials.
    """
    cdef Py_ssize_t class_count = tile.table.target_count
    cdef Py_ssize_t vector_count = count_vectors(tile.padded_row_count)
    cdef double logarithms[MAX_LANE_COUNT]
    cdef vec loss_sum = simd_zero()
    cdef vec true_logit, minor_total, inverse_total, probability, error_probability
    cdef Py_ssize_t k, vector, i, lane
    span_fill(get_row(probabilities, 0), dd_zero(), tile.padded_row_count)
    for k in range(1, class_count):
        evaluate_horner(tree, tile, get_row(coefficients, k - 1))
        for vector in range(vector_count):
            i = vector * LANE_COUNT
            simd_store(get_row(probabilities, k).high + i, load_predictions(tile, i))
    for vector in range(vector_count):
        i = vector * LANE_COUNT
        subtract_max_logit(probabilities, class_count, i)
        true_logit = simd_zero()
        for k in range(class_count):
            true_logit += load_class_indicators(tile, k, i) * simd_load(
                get_row(probabilities, k).high + i
            )
        minor_total = convert_logits_to_odds(probabilities, class_count, i, True)
        inverse_total = simd_broadcast(1) / (simd_broadcast(1) + minor_total)
        error_probability = simd_zero()
        for k in range(class_count):
            probability = simd_load(get_row(probabilities, k).high + i) * inverse_total
            simd_store(get_row(probabilities, k).high + i, probability)
            error_probability += simd_select_positive(
                load_class_indicators(tile, k, i), simd_zero(), probability
            )
        simd_store(error_probabilities + i, error_probability)
        simd_store(logarithms, minor_total)
        for lane in range(LANE_COUNT):
            logarithms[lane] = log1p(logarithms[lane])
        loss_sum += simd_load(tile.weights.high + i) * (simd_load(logarithms) - true_logit)
    return simd_sum_lanes(loss_sum)


cdef int accumulate_multinomial_derivatives(
    TermTree tree, MomentPlan plan, Tile tile, Matrix coefficients, Matrix row_values,
    double* sums, Matrix gradient, Matrix moments,
) except -1 nogil:
    """Add a tile's part of the multinomial logistic loss. `row_values` has classes + 1 rows."""
    cdef Py_ssize_t class_count = tile.table.target_count
    cdef Py_ssize_t length = tile.padded_row_count
    cdef Span spare = get_row(row_values, class_count)
    cdef Py_ssize_t pair = 0
    cdef Py_ssize_t k, other, vector, i
    cdef vec derivative
    sums[<int>LOSS_VALUE_SUM] += compute_softmax(tree, tile, coefficients, row_values, spare.high)
    for k in range(1, class_count):
        for vector in range(count_vectors(length)):
            i = vector * LANE_COUNT
            derivative = simd_load(tile.weights.high + i) * simd_select_positive(
                load_class_indicators(tile, k, i),
                simd_load(spare.high + i),
                -simd_load(get_row(row_values, k).high + i),
            )
            span_store_full(get_row(tile.workspace, 0), i, dd_from_vector(derivative))
        accumulate_term_products(tree, tile, get_row(gradient, k - 1))
    for k in range(1, class_count if plan is not None else 0):
        for other in range(k):
            span_multiply(spare, get_row(row_values, k), get_row(row_values, other), length)
            span_multiply(spare, spare, tile.weights, length)
            accumulate_weighted_moments(plan, tile, spare.high, get_row(moments, pair))
            pair += 1
    return 0


def sum_loss_derivatives(
    Table table, const double[:, ::1] normalization, TermTree tree, MomentPlan plan,
    const double[:, :, ::1] coefficients, Loss loss, double damping, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Return the sums named above, minus the gradient, and the moments for factorize_hessian.

    The shapes are (1, 1, 4), that of `coefficients`, and (planes, pairs, moments). There are no
    moments if `plan` is None. For the logistic loss the targets are ±1: one column for two classes,
    and otherwise a column for each class, with a row of `coefficients` for each but the first.
    """
    cdef str kernel = "sum_loss_derivatives"
    cdef Py_ssize_t plane_count = coefficients.shape[0]
    cdef Py_ssize_t block_count = coefficients.shape[1]
    cdef bint is_multinomial = loss.kind == LOGISTIC_LOSS_KIND and table.target_count > 1
    cdef Py_ssize_t term_rows = tree.depth + 2
    check_tree(kernel, table, normalization, tree)
    check_equal(kernel, "table.target_count", table.target_count, block_count + is_multinomial)
    check_argument(is_multinomial or block_count == 1, kernel, "the loss takes one target")
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], tree.column_count)
    if plan is not None:
        check_tree(kernel, table, normalization, plan.tree)
        check_equal(kernel, "plan.target_count", plan.target_count, 0)
        term_rows = max(term_rows, plan.tree.node_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=term_rows + table.target_count + is_multinomial,
        use_double_double=plane_count == 2, min_rows=MIN_TILE_ROWS_FOR_REDUCTION,
        cache_bytes=L1_TILE_BYTES if plan is None else L2_TILE_BYTES,
    )
    sum_array = zeros((1, 1, REWEIGHTING_SUM_COUNT))
    gradient_array = zeros((plane_count, block_count, tree.column_count))
    cdef Py_ssize_t pair_count = block_count * (block_count + 1) // 2
    moment_array = zeros((plane_count, pair_count, 0 if plan is None else plan.moment_count))
    cdef double* sums = as_matrix(sum_array).high
    cdef Matrix gradient = as_matrix(gradient_array)
    cdef Matrix moments = as_matrix(moment_array)
    cdef Matrix polynomials = as_matrix(coefficients)
    cdef Matrix row_values = tile.workspace
    row_values.high = get_row(tile.workspace, term_rows).high
    row_values.low_offset = 0
    with nogil:
        while tile.load_next_rows():
            tile.normalize(normalization)
            if is_multinomial:
                accumulate_multinomial_derivatives(
                    tree, plan, tile, polynomials, row_values, sums, gradient, moments
                )
                continue
            if loss.kind == LOGISTIC_LOSS_KIND:
                sums[<int>LOSS_VALUE_SUM] += reweight_logistic_rows(
                    tree, tile, get_row(polynomials, 0), row_values.high
                )
            else:
                reweight_robust_rows(
                    tree, tile, get_row(polynomials, 0), loss, damping, row_values.high, sums
                )
            accumulate_term_products(tree, tile, get_row(gradient, 0))
            if plan is not None:
                accumulate_weighted_moments(plan, tile, row_values.high, get_row(moments, 0))
    return sum_array, gradient_array, moment_array
