# The loss functions, for arrays and for the solvers alike.
#
# A clipped loss is defined by its derivative with respect to the residual r = y - prediction:
#
#     ψ(r) = clip(r / inverse_curvature, min_derivative, max_derivative)
#
# Squared error has inverse_curvature 1 and no limits, Huber adds limits, and absolute and quantile
# error have inverse_curvature 0. The value is ψ (r - inverse_curvature ψ / 2). The other kinds are
# in smooth_losses.pxi. The scalar functions below serve the sequential steps of SGD.

cpdef enum:
    CLIPPED_LOSS_KIND = 0
    BISQUARE_LOSS_KIND = 1
    LOGISTIC_LOSS_KIND = 2

cdef struct Loss:
    int kind
    double inverse_curvature
    double min_derivative
    double max_derivative
    double threshold  # of the bisquare loss


cdef inline double compute_implicit_derivative(
    Loss loss, double y, double prediction, double damping
) noexcept nogil:
    """Return ψ at the end of the step η ψ φ, for damping = η ‖φ‖²: the implicit (proximal) step."""
    cdef double residual = y - prediction
    cdef double unclipped = 0
    if residual != 0:
        unclipped = residual * (1 / (loss.inverse_curvature + damping))
    return max(min(unclipped, loss.max_derivative), loss.min_derivative)


cdef inline double compute_row_loss(Loss loss, double y, double prediction) noexcept nogil:
    """Return the value of a clipped loss for one row."""
    cdef double derivative = compute_implicit_derivative(loss, y, prediction, 0)
    return derivative * ((y - prediction) - 0.5 * loss.inverse_curvature * derivative)


cdef inline vec compute_clipped_derivative(Loss loss, vec residual) noexcept nogil:
    """Return ψ for a vector of residuals."""
    cdef vec lower = simd_broadcast(loss.min_derivative)
    cdef vec upper = simd_broadcast(loss.max_derivative)
    if loss.inverse_curvature == 0:
        lower = simd_select_positive(-residual, lower, simd_zero())
        return simd_select_positive(residual, upper, lower)
    return simd_max(simd_min(residual * simd_broadcast(1 / loss.inverse_curvature), upper), lower)


cdef inline vec compute_clipped_value(Loss loss, vec residual) noexcept nogil:
    """Return the loss for a vector of residuals."""
    cdef vec derivative = compute_clipped_derivative(loss, residual)
    return derivative * (residual - simd_broadcast(0.5 * loss.inverse_curvature) * derivative)


cdef inline vec compute_loss_value(Loss loss, vec y, vec prediction, double scale) noexcept nogil:
    """Return any kind of loss, with the residual of a regression loss multiplied by `scale`."""
    if loss.kind == LOGISTIC_LOSS_KIND:
        return compute_logistic_value(y, prediction)
    cdef vec residual = (y - prediction) * simd_broadcast(scale)
    if loss.kind == BISQUARE_LOSS_KIND:
        return compute_bisquare_value(residual, loss.threshold)
    return compute_clipped_value(loss, residual)


cdef inline vec compute_loss_derivative(Loss loss, vec y, vec prediction) noexcept nogil:
    """Return ψ, which is minus the derivative of the loss with respect to the prediction."""
    if loss.kind == LOGISTIC_LOSS_KIND:
        return compute_logistic_derivative(y, prediction)
    if loss.kind == BISQUARE_LOSS_KIND:
        return compute_bisquare_derivative(y - prediction, loss.threshold)
    return compute_clipped_derivative(loss, y - prediction)


cdef inline vec apply_row_weight(vec weight, vec values) noexcept nogil:
    """Return weight * values, which is 0 for a weight of 0 even if a value has overflowed."""
    return weight * simd_select_positive(weight, values, simd_zero())


def sum_losses(
    Table table, Loss loss, const double[::1] residual_scales, Py_ssize_t start, Py_ssize_t stop
):
    """Return Σ w loss(residual * scale) for each target, and then Σ w, as a 1 x 1 x n array.

    The inputs of `table` are the predictions. `residual_scales` may be None. A value that is not
    finite makes a sum NaN or infinite, and a negative weight makes Σ w minus infinity.
    """
    cdef str kernel = "sum_losses"
    check_equal(kernel, "table.input_count", table.input_count, table.target_count)
    if residual_scales is not None:
        check_equal(kernel, "residual_scales.shape[0]", residual_scales.shape[0], table.input_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=0, use_double_double=False,
        min_rows=MIN_TILE_ROWS, cache_bytes=L2_TILE_BYTES,
    )
    result = zeros((1, 1, table.target_count + 1))
    cdef double* sums = as_matrix(result).high
    cdef const double* weights = tile.weights.high
    cdef const double* targets
    cdef double* values  # the predictions, and then their losses
    cdef Py_ssize_t target, vector, i
    cdef double scale
    cdef vec weight, total_weight, y, prediction, value
    cdef vec min_weight = simd_zero()
    with nogil:
        while tile.load_next_rows():
            for target in range(table.target_count):
                values = get_row(tile.values, target).high
                targets = get_row(tile.values, table.input_count + target).high
                scale = 1 if residual_scales is None else residual_scales[target]
                for vector in range(count_vectors(tile.padded_row_count)):
                    i = vector * LANE_COUNT
                    y = simd_load(targets + i)
                    prediction = simd_load(values + i)
                    value = compute_loss_value(loss, y, prediction, scale)
                    # In a row of weight 0, the loss may overflow, but the data must be finite.
                    value = simd_select_positive(simd_load(weights + i), value, simd_zero())
                    value = accumulate_nonfinite(accumulate_nonfinite(value, y), prediction)
                    simd_store(values + i, value)
                sums[target] += simd_get_first(simd_dot(values, weights, tile.padded_row_count))
            total_weight = simd_zero()
            for vector in range(count_vectors(tile.padded_row_count)):
                weight = simd_load(weights + vector * LANE_COUNT)
                total_weight = total_weight + weight
                min_weight = simd_min(weight, min_weight)
            sums[table.target_count] += simd_sum_lanes(total_weight)
        if simd_sum_lanes(min_weight) < 0:
            sums[table.target_count] = -INFINITY
    return result


def compute_loss_gradient(
    Table table, Loss loss, double factor, out, Py_ssize_t start, Py_ssize_t stop
):
    """Write factor * w * ∂loss/∂prediction to `out`. Return False if a value is not finite.

    The inputs of `table` are the predictions.
    """
    cdef str kernel = "compute_loss_gradient"
    cdef StridedArray output = describe_output(kernel, out, table.row_count)
    check_equal(kernel, "table.input_count", table.input_count, table.target_count)
    check_equal(kernel, "out.shape[1]", output.column_count, table.target_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=0, use_double_double=False,
        min_rows=MIN_TILE_ROWS, cache_bytes=L2_TILE_BYTES,
    )
    cdef const double* weights = tile.weights.high
    cdef const double* targets
    cdef double* values  # the predictions, and then their gradients
    cdef Py_ssize_t target, vector, i
    cdef vec y, prediction, weight, gradient
    cdef vec nonfinite_accumulator = simd_zero()
    with nogil:
        while tile.load_next_rows():
            for target in range(table.target_count):
                values = get_row(tile.values, target).high
                targets = get_row(tile.values, table.input_count + target).high
                for vector in range(count_vectors(tile.padded_row_count)):
                    i = vector * LANE_COUNT
                    y = simd_load(targets + i)
                    prediction = simd_load(values + i)
                    weight = simd_broadcast(factor) * simd_load(weights + i)
                    gradient = simd_zero() - apply_row_weight(  # never -0.0
                        weight, compute_loss_derivative(loss, y, prediction)
                    )
                    simd_store(values + i, gradient)
                    nonfinite_accumulator = accumulate_nonfinite(
                        accumulate_nonfinite(nonfinite_accumulator, y),
                        accumulate_nonfinite(gradient, prediction),
                    )
            write_tile(output, tile.start, tile.row_count, tile.values.high, tile.values.stride)
        tile.record_nonfinite(nonfinite_accumulator)
    return tile.is_finite
