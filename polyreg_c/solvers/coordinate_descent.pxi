# Lasso and elastic net on a Gram matrix H: minimize ½ cᵀHc - bᵀc + Σ (l1 |c| + ½ l2 c²).
#
# Cyclic coordinate descent with covariance updates finds the terms that should enter. It converges
# slowly on collinear terms, so each iteration ends with an active-set step: an exact solve on the
# non-zero terms, from a Cholesky factor that is updated as terms enter and leave. Every step lowers
# the objective, and the Karush-Kuhn-Tucker (KKT) conditions are checked on every term.
#
# In double-double, most of the time would go to steps that only decide which terms are active.
# Those are rounded: they use the high parts alone. As the factor is still updated in double-double,
# a step has a relative error of epsilon / sine, not epsilon / sine². The last step is always exact.

cdef enum:
    # Nearly every alpha takes fewer iterations than this. After them, a solution whose error
    # estimates exceed their limits is abandoned.
    TYPICAL_MAX_ITERATIONS = 25
    MAX_ROUNDED_ITERATIONS = 300  # later iterations are exact, which guarantees convergence
    MAX_SWEEPS_PER_ITERATION = 50
    NO_TERM = -1

# Rounded steps keep six digits if the smallest squared sine of the active columns is above this.
cdef double MIN_SQUARED_SINE_FOR_ROUNDED_STEPS = 1e-20

# On collinear terms, most of the terms that violate their condition would leave again at once, and
# each costs a double-double triangular solve. Only those enter whose violation is at least this
# fraction of the largest.
cdef double MIN_ENTERING_VIOLATION_FRACTION = 0.5

# A warm start whose gradient error is this many times the limit is not iterated on.
cdef double MAX_WARM_START_ERROR_RATIO = 100


@cython.final
cdef class CoordinateDescentSolver:
    """The state of one target's fit, which warm-starts each alpha from the one before.

    `gram` is an augmented Gram matrix, whose roundoff is relative to `norms`.
    """

    cdef const double[:, :, ::1] gram_array
    cdef const double[::1] norms
    cdef ScratchBuffer vector_buffer
    cdef ActiveSet active
    cdef Matrix gram
    cdef Py_ssize_t term_count, target_column
    cdef bint positive
    cdef double tol
    cdef double max_gradient_error, max_coefficient_error

    # One element for each term.
    cdef Span target_correlation  # b
    cdef Span residual_correlation  # b - Hc
    cdef Span coefficients
    cdef double* l1
    cdef double* l2

    # One element for each active term, in the order of the factor.
    cdef Span negative_gradient
    cdef Span direction

    cdef double relative_roundoff  # of the Gram matrix
    cdef double correlation_roundoff  # times norms[j], the roundoff in residual_correlation[j]
    cdef bint is_solution_unique
    cdef double operation_count

    def __cinit__(
        self, gram, norms, Py_ssize_t target_index, initial_coefficients, bint positive, double tol
    ):
        cdef str kernel = "CoordinateDescentSolver"
        cdef const double[:, :, ::1] initial = initial_coefficients
        cdef Py_ssize_t j
        self.gram_array = gram
        self.gram = as_matrix(self.gram_array)
        self.norms = norms
        self.positive = positive
        self.tol = tol
        self.term_count = self.gram_array.shape[1] - 1
        self.target_column = self.term_count + target_index
        cdef Py_ssize_t width = self.gram_array.shape[2]
        check_in_range(kernel, "target_index", target_index, 0, width - self.term_count - 1)
        check_equal(kernel, "norms.shape[0]", self.norms.shape[0], width)
        check_equal(kernel, "initial_coefficients.shape[2]", initial.shape[2], self.term_count)
        self.relative_roundoff = DOUBLE_DOUBLE_ROUNDOFF if self.gram.low_offset else 2 * DBL_EPSILON
        self.allocate_workspace()
        for j in range(self.term_count):
            span_set(self.target_correlation, j, matrix_get(self.gram, j, self.target_column))
            if self.get_curvature(j) > 0 and not (positive and initial[0, 0, j] < 0):
                span_set(self.coefficients, j, matrix_get(as_matrix(initial), 0, j))

    cdef int allocate_workspace(self) except -1:
        """Allocate the vectors, filled with zeros, and the factor, in the precision of `gram`."""
        cdef Py_ssize_t count = self.term_count
        cdef Py_ssize_t low_offset = count if self.gram.low_offset else 0
        cdef Py_ssize_t span_length = count + low_offset
        cdef Py_ssize_t buffer_length = 5 * span_length + 2 * count  # five spans, two arrays
        self.vector_buffer = allocate_scratch(buffer_length)
        cdef double* cursor = self.vector_buffer.data
        memset(cursor, 0, sizeof(double) * buffer_length)
        self.target_correlation = make_span(take_scratch(&cursor, span_length), low_offset)
        self.residual_correlation = make_span(take_scratch(&cursor, span_length), low_offset)
        self.coefficients = make_span(take_scratch(&cursor, span_length), low_offset)
        self.negative_gradient = make_span(take_scratch(&cursor, span_length), low_offset)
        self.direction = make_span(take_scratch(&cursor, span_length), low_offset)
        self.l1 = take_scratch(&cursor, count)
        self.l2 = take_scratch(&cursor, count)
        self.active = ActiveSet.create(
            self.gram, count, &self.norms[0], self.l2, self.relative_roundoff
        )
        return 0

    cdef inline double get_curvature(self, Py_ssize_t j) noexcept nogil:
        return get_row(self.gram, j).high[j]

    cdef void recompute_residual_correlation(self) noexcept nogil:
        """Compute b - Hc without the drift of the updates, and the bound on its roundoff."""
        cdef Py_ssize_t j
        cdef double cancellation_bound = self.norms[self.target_column]
        span_copy(self.residual_correlation, self.target_correlation, self.term_count)
        for j in range(self.term_count):
            if self.coefficients.high[j] != 0:
                span_axpy(
                    self.residual_correlation, dd_negate(span_get(self.coefficients, j)),
                    get_row(self.gram, j), self.term_count,
                )
                cancellation_bound += fabs(self.coefficients.high[j]) * self.norms[j]
        self.correlation_roundoff = self.relative_roundoff * cancellation_bound

    cdef inline DoubleDouble compute_negative_gradient(self, Py_ssize_t j) noexcept nogil:
        """Return minus the derivative of the whole objective by a non-zero coefficient."""
        cdef double signed_l1 = self.l1[j] if self.coefficients.high[j] > 0 else -self.l1[j]
        cdef DoubleDouble penalty_gradient = dd_multiply_add(
            dd_from_double(self.l2[j]), span_get(self.coefficients, j), dd_from_double(signed_l1)
        )
        return dd_subtract(span_get(self.residual_correlation, j), penalty_gradient)

    cdef inline bint violates_kkt(self, Py_ssize_t j) noexcept nogil:
        """Return whether term j violates its optimality condition by more than tol and roundoff."""
        cdef double correlation = self.residual_correlation.high[j]
        cdef double violation
        if self.coefficients.high[j] != 0:
            violation = fabs(dd_to_double(self.compute_negative_gradient(j)))
        else:
            violation = (correlation if self.positive else fabs(correlation)) - self.l1[j]
        return violation > self.tol * self.l1[j] + self.correlation_roundoff * self.norms[j]

    cdef inline bint is_optimal(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.term_count):
            if self.get_curvature(j) > 0 and self.violates_kkt(j):
                return False
        return True

    cdef inline double get_entering_violation(self, Py_ssize_t j) noexcept nogil:
        """Return the violation of a zero coefficient's condition, relative to its penalty."""
        if self.coefficients.high[j] != 0 or self.get_curvature(j) <= 0 or not self.violates_kkt(j):
            return 0
        return (fabs(self.residual_correlation.high[j]) - self.l1[j]) / self.l1[j]

    cdef double compute_max_entering_violation(self) noexcept nogil:
        cdef double violation = 0
        cdef Py_ssize_t j
        for j in range(self.term_count):
            violation = max(violation, self.get_entering_violation(j))
        return violation

    cdef Py_ssize_t run_sweep(self, bint is_rounded, double min_violation) noexcept nogil:
        """Soft-threshold each coordinate in turn. Return the number of signs that changed.

        A zero coefficient is skipped unless its relative violation is above `min_violation`.
        """
        cdef Span correlations = self.residual_correlation
        cdef Py_ssize_t sign_change_count = 0
        cdef Py_ssize_t j
        cdef double old, new, curvature, partial_correlation, negative_part
        cdef DoubleDouble decrease
        if is_rounded:
            correlations.low_offset = 0
        for j in range(self.term_count):
            old = self.coefficients.high[j]
            curvature = self.get_curvature(j)
            if curvature <= 0 or (old == 0 and self.get_entering_violation(j) <= min_violation):
                continue
            partial_correlation = self.residual_correlation.high[j] + curvature * old
            negative_part = 0.0 if self.positive else min(partial_correlation + self.l1[j], 0.0)
            new = max(partial_correlation - self.l1[j], 0.0) + negative_part
            new /= curvature + self.l2[j]
            sign_change_count += (new > 0) != (old > 0) or (new < 0) != (old < 0)
            decrease = dd_add(span_get(self.coefficients, j), dd_from_double(-new))
            span_axpy(correlations, decrease, get_row(self.gram, j), self.term_count)
            span_set(self.coefficients, j, dd_from_double(new))
        return sign_change_count

    cdef void remove_zero_columns(self) noexcept nogil:
        cdef Py_ssize_t position
        cdef Span gradient
        for position in range(self.active.count - 1, -1, -1):
            if self.coefficients.high[self.active.terms[position]] == 0:
                self.active.remove(position)
                gradient = span_slice(self.negative_gradient, position)
                span_copy(gradient, span_slice(gradient, 1), self.active.count - position)

    cdef double take_step(self, Py_ssize_t count, double max_step_size) noexcept nogil:
        """Move the first `count` active terms along `direction`, and return the step size.

        The step ends where a penalized coefficient reaches 0 (the ratio test). If the step size is
        infinite, nothing moves.
        """
        cdef Py_ssize_t blocking_term = NO_TERM
        cdef Py_ssize_t position, j
        cdef DoubleDouble step_size = dd_from_double(max_step_size)
        cdef DoubleDouble moved
        cdef double coefficient, rate
        for position in range(count):
            j = self.active.terms[position]
            coefficient = self.coefficients.high[j]
            rate = self.direction.high[position]
            if (self.l1[j] > 0 or self.positive) and coefficient * rate < 0:
                if -coefficient / rate <= dd_to_double(step_size):
                    step_size = dd_negate(
                        dd_divide(
                            span_get(self.coefficients, j), span_get(self.direction, position)
                        )
                    )
                    blocking_term = j
        if isfinite(dd_to_double(step_size)):
            for position in range(count):
                j = self.active.terms[position]
                moved = dd_multiply_add(
                    step_size, span_get(self.direction, position), span_get(self.coefficients, j)
                )
                span_set(self.coefficients, j, moved)
        if blocking_term != NO_TERM:
            span_set(self.coefficients, blocking_term, dd_zero())
        return dd_to_double(step_size)

    cdef void move_along_null_vector(self, Py_ssize_t j) noexcept nogil:
        """After appending term j fails, bring an active coefficient or that of j to zero.

        Along the null vector (H⁻¹ H[active, j], -1) the fitted values are constant and only the
        penalty changes. Term j grows if that lowers the penalty, and shrinks otherwise.
        """
        cdef Py_ssize_t count = self.active.count + 1
        cdef Py_ssize_t position, term
        cdef double descent_rate = 0
        cdef double cancellation_bound = 0
        cdef double sign, magnitude, component, tolerance
        substitute_backward(self.active.factor, self.direction, count - 1)
        span_set(self.direction, count - 1, dd_from_double(-1))
        for position in range(count):
            term = self.active.terms[position]
            component = self.direction.high[position]
            descent_rate += component * dd_to_double(self.compute_negative_gradient(term))
            cancellation_bound += fabs(component) * self.norms[term]
        if self.l1[j] == 0:
            self.is_solution_unique = False
        sign = 1 if self.coefficients.high[j] > 0 else -1
        span_scale(self.direction, dd_from_double(sign), count)  # now shrinks term j
        tolerance = self.tol * self.l1[j] + self.correlation_roundoff * cancellation_bound
        if sign * descent_rate < -tolerance:
            span_scale(self.direction, dd_from_double(-1), count)
            if isfinite(self.take_step(count, INFINITY)):
                return
            span_scale(self.direction, dd_from_double(-1), count)
            self.is_solution_unique = False
        magnitude = fabs(self.coefficients.high[j])
        if self.take_step(count, magnitude) == magnitude:
            span_set(self.coefficients, j, dd_zero())

    cdef void add_active_column(self, Py_ssize_t j) noexcept nogil:
        """Add term j to the factor. If it is dependent, exchange it for a term, or set it to 0."""
        while self.coefficients.high[j] != 0 and not self.active.try_append(j, self.direction):
            self.move_along_null_vector(j)
            self.remove_zero_columns()

    cdef void compute_newton_direction(self, bint is_rounded) noexcept nogil:
        """Set `direction` to the solution of UᵀU d = `negative_gradient`."""
        cdef Matrix factor = self.active.factor
        cdef Span direction = self.direction
        if is_rounded:
            span_fill(direction, dd_zero(), self.active.count)
            factor.low_offset = 0
            direction.low_offset = 0
        span_copy(direction, self.negative_gradient, self.active.count)
        substitute_forward(factor, direction, self.active.count)
        substitute_backward(factor, direction, self.active.count)

    cdef int solve_active_set(self, bint is_rounded) except -1 nogil:
        """Minimize over the non-zero terms, dropping those whose sign would change."""
        cdef Py_ssize_t position, j
        cdef double step_size = 0
        cdef DoubleDouble remaining_fraction
        self.remove_zero_columns()
        self.active.fill(self.coefficients.high)
        for j in range(self.term_count):
            if self.coefficients.high[j] != 0 and not self.active.is_active[j]:
                self.add_active_column(j)
                check_signals_periodically(
                    &self.operation_count, self.active.count * self.active.count
                )
        for position in range(self.active.count):
            j = self.active.terms[position]
            span_set(self.negative_gradient, position, self.compute_negative_gradient(j))
        while self.active.count and step_size < 1:
            self.compute_newton_direction(is_rounded)
            step_size = self.take_step(self.active.count, 1)
            remaining_fraction = dd_two_sum(simd_broadcast(1), simd_broadcast(-step_size))
            span_scale(self.negative_gradient, remaining_fraction, self.active.count)
            self.remove_zero_columns()
            check_signals_periodically(
                &self.operation_count, 2 * self.active.count * self.active.count
            )
        self.recompute_residual_correlation()
        return 0

    cdef int run_sweeps(self, bint is_rounded) except -1 nogil:
        """Sweep for as long as that is cheaper than updating the factor term by term."""
        cdef Py_ssize_t _, change_count
        cdef double min_violation = 0
        if is_rounded and self.active.count:
            min_violation = MIN_ENTERING_VIOLATION_FRACTION * self.compute_max_entering_violation()
            min_violation = min_violation if isfinite(min_violation) else 0
        for _ in range(MAX_SWEEPS_PER_ITERATION):
            check_signals_periodically(&self.operation_count, self.term_count * self.term_count)
            change_count = self.run_sweep(is_rounded, min_violation)
            if 3 * change_count * max(self.active.count, change_count) < self.term_count:
                break
        return 0

    cdef Py_ssize_t minimize(self, Py_ssize_t max_iter) except -1 nogil:
        """Solve for the current penalties. Return the iteration count, or max_iter + 1."""
        cdef Py_ssize_t iteration
        cdef bint is_rounded
        for iteration in range(1, max_iter + 1):
            is_rounded = (
                self.gram.low_offset != 0
                and iteration <= min(<Py_ssize_t>MAX_ROUNDED_ITERATIONS, max_iter // 2)
                and self.active.compute_min_squared_sine() > MIN_SQUARED_SINE_FOR_ROUNDED_STEPS
            )
            # After a warm start, the active set is often right already.
            if iteration > 1 or self.active.count == 0:
                self.run_sweeps(is_rounded)
            if is_rounded:
                self.solve_active_set(True)
                if self.compute_max_entering_violation() > 0:
                    continue
            self.solve_active_set(False)
            if self.is_optimal():
                return iteration
            if iteration >= TYPICAL_MAX_ITERATIONS and self.exceeds_error_limits():
                break
        return max_iter + 1

    cdef double compute_duality_gap(self) noexcept nogil:
        """Return the duality gap at the residual, scaled to be dual feasible."""
        cdef Py_ssize_t j
        cdef double dual_scale = 1
        cdef double l1_penalty = 0
        cdef double inner_product = 0
        cdef double correlation, coefficient
        cdef DoubleDouble explained = dd_add(
            span_dot(self.coefficients, self.target_correlation, self.term_count),
            span_dot(self.coefficients, self.residual_correlation, self.term_count),
        )
        cdef double squared_residual = dd_to_double(
            dd_subtract(matrix_get(self.gram, self.term_count, self.target_column), explained)
        )
        for j in range(self.term_count):
            coefficient = self.coefficients.high[j]
            if self.l1[j] > 0:
                correlation = self.residual_correlation.high[j] - self.l2[j] * coefficient
                l1_penalty += self.l1[j] * fabs(coefficient)
                inner_product += correlation * coefficient
                if not self.positive:
                    correlation = fabs(correlation)
                if correlation * dual_scale > self.l1[j]:
                    dual_scale = self.l1[j] / correlation
            squared_residual += self.l2[j] * coefficient * coefficient
        cdef double quadratic_gap = 0.5 * (1 - dual_scale) * (1 - dual_scale) * squared_residual
        return max(quadratic_gap + l1_penalty - dual_scale * inner_product, 0.0)

    cdef void set_penalties(
        self, double alpha, const double[::1] l1_weights, const double[::1] l2_weights
    ) noexcept nogil:
        """Set l1 and l2 for one alpha. The factor depends on l2, and is emptied if that changes."""
        cdef bint is_factor_stale = False
        cdef Py_ssize_t j
        for j in range(self.term_count):
            is_factor_stale = is_factor_stale or self.l2[j] != alpha * l2_weights[j]
            self.l1[j] = alpha * l1_weights[j]
            self.l2[j] = alpha * l2_weights[j]
        if is_factor_stale:
            self.active.clear()
        self.is_solution_unique = True

    cdef double estimate_gradient_error(self) noexcept nogil:
        """Return the largest roundoff in an optimality condition, relative to its L1 penalty."""
        cdef double error = 0
        cdef Py_ssize_t j
        for j in range(self.term_count):
            if self.l1[j] > 0:
                error = max(error, self.correlation_roundoff * self.norms[j] / self.l1[j])
        return error

    cdef double estimate_coefficient_error(self) noexcept nogil:
        """Return the relative roundoff in the coefficients."""
        if not self.is_solution_unique:
            return INFINITY
        return self.relative_roundoff / self.active.compute_min_squared_sine()

    cdef bint exceeds_error_limits(self) noexcept nogil:
        return (
            self.estimate_gradient_error() > self.max_gradient_error
            or self.estimate_coefficient_error() > self.max_coefficient_error
        )

    def solve_path(
        self, const double[::1] l1_weights, const double[::1] l2_weights,
        const double[::1] alphas, Py_ssize_t max_iter, double max_gradient_error=INFINITY,
        double max_coefficient_error=INFINITY,
    ):
        """Solve with the penalties alpha * l1_weights and alpha * l2_weights, for each alpha.

        Return the coefficients (two planes, a row for each alpha), and the diagnostics, whose
        rows are the LASSO_* constants. The path ends at the first solution with an error estimate
        above its limit, and the later rows are 0.
        """
        cdef str kernel = "CoordinateDescentSolver.solve_path"
        check_equal(kernel, "l1_weights.shape[0]", l1_weights.shape[0], self.term_count)
        check_equal(kernel, "l2_weights.shape[0]", l2_weights.shape[0], self.term_count)
        path_array = zeros((2, alphas.shape[0], self.term_count))
        diagnostic_array = zeros((LASSO_DIAGNOSTIC_COUNT, alphas.shape[0]))
        cdef Matrix path = as_matrix(path_array)
        cdef double[:, ::1] diagnostics = diagnostic_array
        cdef Py_ssize_t i
        cdef double max_warm_start_error = MAX_WARM_START_ERROR_RATIO * max_gradient_error
        self.max_gradient_error = max_gradient_error
        self.max_coefficient_error = max_coefficient_error
        with nogil:
            self.recompute_residual_correlation()
            for i in range(alphas.shape[0]):
                self.set_penalties(alphas[i], l1_weights, l2_weights)
                if self.estimate_gradient_error() <= max_warm_start_error:
                    diagnostics[LASSO_ITERATION_COUNT, i] = self.minimize(max_iter)
                diagnostics[LASSO_DUALITY_GAP, i] = self.compute_duality_gap()
                diagnostics[LASSO_GRADIENT_ERROR, i] = self.estimate_gradient_error()
                diagnostics[LASSO_COEFFICIENT_ERROR, i] = self.estimate_coefficient_error()
                span_copy(get_row(path, i), self.coefficients, self.term_count)
                if self.exceeds_error_limits():
                    break
        return path_array, diagnostic_array
