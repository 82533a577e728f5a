# One step of stochastic gradient descent on Σ w loss(y, cᵀφ) + Σ (l1 |c| + l2 (c - center)² / 2).
#
# A step is c += η w ψ φ, where ψ is the derivative of losses.pxi. An explicit step takes ψ at the
# current coefficients; an implicit step takes it at the new ones, and so cannot overshoot. The L1
# penalty is Tsuruoka's cumulative penalty, and the average is Polyak-Ruppert averaging with
# polynomial decay. core/layout.pxi describes the state array.

cdef struct Schedule:
    # The rate at step t = 1, 2, ... is initial_rate * (1 + (t - 1) / decay_delay) ** -decay_power.
    double initial_rate
    double decay_delay
    double decay_power
    bint is_implicit
    double weight_scale  # multiplies every row weight
    double row_split_threshold  # a row is visited ceil(w ‖φ‖² / threshold) times; 0 to disable
    Py_ssize_t batch_size
    double max_batch_trace  # an implicit batch step with a larger batch_trace is scaled down
    double average_start  # the first step that enters the average
    Py_ssize_t average_interval  # only one of this many consecutive iterates enters it
    double average_power  # step t has a weight of about t ** average_power in the average

cdef struct Progress:
    double step_count
    double averaged_step_count
    double cumulative_step_size  # for the cumulative L1 penalty

cdef struct Epoch:
    Matrix state  # an aligned copy: vectors that straddle cache lines are slow
    Loss loss
    Schedule schedule
    Progress progress
    bint has_l1
    bint has_l2
    bint damp_penalty
    double rate
    double loss_sum
    double batch_trace  # the sum of the fractions of its own residual that each row removes
    Py_ssize_t batch_size
    Py_ssize_t batch_row_count
    Py_ssize_t remaining_row_count
    Py_ssize_t steps_until_average

cdef enum:
    SGD_BATCH_GRADIENT = SGD_STATE_ROW_COUNT  # one more row, in the kernel's copy of the state
    SGD_WORKING_ROW_COUNT = SGD_STATE_ROW_COUNT + 1
    MAX_VISIT_COUNT = 1_000_000_000  # fits in int32
    IMPLICIT_RATE_INTERVAL = 8  # an implicit step tolerates a rate that is this many rows old


cdef inline double compute_decayed_rate(Schedule schedule, double step_count) noexcept nogil:
    cdef double time = 1 + step_count / schedule.decay_delay
    if schedule.decay_power == 0.25:  # the default power_t: two roots cost much less than pow
        return schedule.initial_rate / sqrt(sqrt(time))
    if schedule.is_implicit and schedule.decay_power == 1:
        return schedule.initial_rate / time
    return schedule.initial_rate * pow(time, -schedule.decay_power)


cdef inline void apply_l2_penalty(Matrix state, double step_size, bint is_implicit) noexcept nogil:
    """Shrink the weights by a proximal step if `is_implicit`, and else by a gradient step."""
    cdef double* weights = get_row(state, SGD_WEIGHTS).high
    cdef const double* l2 = get_row(state, SGD_L2).high
    cdef const double* center = get_row(state, SGD_L2_CENTER).high
    cdef Py_ssize_t j
    for j in range(state.stride):
        if is_implicit:
            weights[j] = (weights[j] + step_size * l2[j] * center[j]) / (1 + step_size * l2[j])
        else:
            weights[j] = weights[j] * max(1 - step_size * l2[j], 0.0)


cdef inline void apply_l1_penalty(Matrix state, double cumulative_step_size) noexcept nogil:
    """Apply the part of the cumulative penalty that each weight has not received, clipping at 0."""
    cdef double* weights = get_row(state, SGD_WEIGHTS).high
    cdef double* applied = get_row(state, SGD_APPLIED_L1).high
    cdef const double* l1 = get_row(state, SGD_L1).high
    cdef double old, if_positive, if_negative
    cdef Py_ssize_t j
    for j in range(state.stride):
        old = weights[j]
        if_positive = max(old - (cumulative_step_size * l1[j] + applied[j]), 0.0)
        if_negative = min(old + (cumulative_step_size * l1[j] - applied[j]), 0.0)
        weights[j] = if_positive if old > 0 else if_negative if old < 0 else old
        applied[j] += weights[j] - old


cdef inline void update_average(
    Matrix state, double average_power, Progress* progress
) noexcept nogil:
    """Add the current weights to their running average."""
    cdef const double* weights = get_row(state, SGD_WEIGHTS).high
    cdef double* average = get_row(state, SGD_AVERAGE).high
    cdef Py_ssize_t j
    progress.averaged_step_count += 1
    cdef double fraction = (1 + average_power) / (progress.averaged_step_count + average_power)
    for j in range(state.stride):
        average[j] += fraction * (weights[j] - average[j])


cdef inline double split_row_weight(
    double weight, double squared_norm, double threshold, int32_t* visit_count
) noexcept nogil:
    """Return the weight of one visit to a row. If `visit_count` is given, only record the count."""
    cdef double count
    if not (threshold > 0 and weight * squared_norm > threshold):
        return weight
    count = ceil(min(weight * squared_norm / threshold, <double>MAX_VISIT_COUNT))
    if visit_count == NULL:
        return weight / count
    visit_count[0] = <int32_t>count
    return weight


cdef inline Epoch begin_epoch(
    const double[:, ::1] state, double* memory, Loss loss, Schedule schedule, Progress progress,
    Py_ssize_t row_count,
) noexcept nogil:
    """Copy `state` to `memory`, which has SGD_WORKING_ROW_COUNT rows, for `row_count` steps."""
    cdef Py_ssize_t width = state.shape[1]
    cdef Py_ssize_t j
    cdef Epoch epoch
    memset(&epoch, 0, sizeof(Epoch))
    epoch.state = Matrix(memory, 0, width)
    memcpy(memory, &state[0, 0], sizeof(double) * SGD_STATE_ROW_COUNT * width)
    span_fill(get_row(epoch.state, SGD_BATCH_GRADIENT), dd_zero(), width)
    for j in range(width):
        epoch.has_l1 = epoch.has_l1 or state[SGD_L1, j] > 0
        epoch.has_l2 = epoch.has_l2 or state[SGD_L2, j] > 0
    epoch.damp_penalty = (
        (epoch.has_l1 or epoch.has_l2) and schedule.is_implicit and loss.max_derivative == INFINITY
    )
    epoch.loss = loss
    epoch.schedule = schedule
    epoch.progress = progress
    epoch.rate = compute_decayed_rate(schedule, progress.step_count)
    epoch.remaining_row_count = row_count
    epoch.steps_until_average = 1
    return epoch


cdef inline tuple finish_epoch(Epoch epoch, double[:, ::1] state):
    """Copy the rows that steps change back to `state`. Return the progress and Σ w loss."""
    memcpy(&state[0, 0], epoch.state.high, sizeof(double) * SGD_TERM_OFFSET * state.shape[1])
    return epoch.progress, epoch.loss_sum


cdef inline void apply_step(
    Epoch* epoch, Span direction, double multiplier, double penalty_step_size
) noexcept nogil:
    """weights += multiplier * direction, with the penalties and the average."""
    cdef Matrix state = epoch.state
    if epoch.has_l2 and not epoch.schedule.is_implicit:
        apply_l2_penalty(state, penalty_step_size, is_implicit=False)
    if multiplier != 0:
        span_axpy(get_row(state, SGD_WEIGHTS), dd_from_double(multiplier), direction, state.stride)
    if epoch.has_l2 and epoch.schedule.is_implicit:
        apply_l2_penalty(state, penalty_step_size, is_implicit=True)
    if epoch.has_l1:
        epoch.progress.cumulative_step_size += penalty_step_size
        apply_l1_penalty(state, epoch.progress.cumulative_step_size)
    epoch.progress.step_count += 1
    epoch.steps_until_average -= 1
    if epoch.steps_until_average == 0:
        epoch.steps_until_average = epoch.schedule.average_interval
        if epoch.progress.step_count >= epoch.schedule.average_start:
            update_average(state, epoch.schedule.average_power, &epoch.progress)


cdef inline void process_row(
    Epoch* epoch, Span terms, double target, double weight, double squared_norm,
    int32_t* visit_count,
) noexcept nogil:
    """Add one row to the current batch, and take a step if that completes the batch."""
    cdef Py_ssize_t width = epoch.state.stride
    cdef Span batch_gradient = get_row(epoch.state, SGD_BATCH_GRADIENT)
    cdef double multiplier = 0
    cdef double step_size, damping, prediction, derivative, penalty_step_size
    if epoch.batch_row_count == 0:
        epoch.batch_size = min(epoch.schedule.batch_size, epoch.remaining_row_count)
        if epoch.schedule.decay_power != 0 and (
            not epoch.schedule.is_implicit
            or epoch.batch_size > 1
            or epoch.remaining_row_count % IMPLICIT_RATE_INTERVAL == 0
        ):
            epoch.rate = compute_decayed_rate(epoch.schedule, epoch.progress.step_count)
    epoch.remaining_row_count -= 1
    weight = epoch.schedule.weight_scale * split_row_weight(
        weight, squared_norm, epoch.schedule.row_split_threshold, visit_count
    )

    if weight > 0:
        step_size = epoch.rate * weight
        if epoch.batch_size > 1:
            step_size /= epoch.batch_size
        damping = step_size * squared_norm if epoch.schedule.is_implicit else 0.0
        prediction = simd_get_first(
            simd_dot(get_row(epoch.state, SGD_WEIGHTS).high, terms.high, width)
        )
        derivative = compute_implicit_derivative(epoch.loss, target, prediction, damping)
        epoch.loss_sum += weight * compute_row_loss(epoch.loss, target, prediction)
        if epoch.batch_size > 1 and derivative != 0:
            epoch.batch_trace += damping * derivative / (target - prediction)
        multiplier = derivative * step_size

    penalty_step_size = epoch.rate
    if epoch.batch_size > 1:
        if multiplier != 0:
            span_axpy(batch_gradient, dd_from_double(multiplier), terms, width)
        epoch.batch_row_count += 1
        if epoch.batch_row_count < epoch.batch_size:
            return
        terms = batch_gradient
        multiplier = 1 / max(epoch.batch_trace / epoch.schedule.max_batch_trace, 1.0)
        penalty_step_size *= multiplier
    elif epoch.damp_penalty:
        # Damp the penalty as much as the row's step, to keep the same optimum.
        penalty_step_size *= weight / (1 + epoch.rate * weight * squared_norm)
    apply_step(epoch, terms, multiplier, penalty_step_size)
    if epoch.batch_size > 1:
        span_fill(batch_gradient, dd_zero(), width)
        epoch.batch_row_count = 0
        epoch.batch_trace = 0
