# Quantile regression by the Frisch-Newton primal-dual interior-point method (Portnoy and Koenker,
# 1997), with Mehrotra's predictor-corrector steps.
#
# For residuals r at the given coefficients, the correction d minimizes
#
#     Σ w (τ u + (1 - τ) v) - bᵀd   subject to   u - v = r - Φd,  u >= 0,  v >= 0.
#
# u and v are the positive and negative parts of the new residuals, and the linear term b stands for
# rows that preprocessing removed. The dual variables are the rank scores a, with slacks s = 1 - a:
#
#     Φᵀ w (a - (1 - τ)) + b = 0,   u s = 0,   v a = 0.
#
# The method follows the path u s = τ μ, v a = (1 - τ) μ. With these barrier weights the dual
# feasible point a = 1 - τ is central, which keeps extreme quantiles to few iterations. A Newton
# step that changes u s by e and v a by f, with D = 1 / (u / s + v / a) and q = f / a - e / s, is
#
#     Φᵀ w D Φ Δd = Φᵀ w (a - (1 - τ) + D q) + b,
#     Δa = D (q - Φ Δd),   Δu = (e + u Δa) / s,   Δv = (f - v Δa) / a.
#
# The matrix on the left comes from the moment kernel, in double-double once float64 fails.

cpdef enum:
    INTERIOR_POINT_CONVERGED = 0
    INTERIOR_POINT_NOT_CONVERGED = 1  # max_iter was reached, or the problem is unbounded
    INTERIOR_POINT_BOUND_ACTIVE = 2  # clipping the residuals may have changed the solution

cdef enum:
    INTERIOR_POINT_ROW_ARRAY_COUNT = 10

# A step covers at most this fraction of the distance to the boundary.
cdef double BOUNDARY_STEP_FRACTION = 0.9995
# The duality gap of a bounded problem hardly ever grows; that of an unbounded one explodes.
cdef double MAX_GAP_GROWTH = 1e3
# Barrier weights stay this far from 0 and 1 when a linear term shifts them.
cdef double MIN_BARRIER_WEIGHT = 1e-3


@cython.final
cdef class InteriorPointSolver:
    """One solve. The table's target is normalized so that its typical magnitude is about 1."""

    cdef Table table
    cdef const double[:, ::1] normalization
    cdef TermTree tree
    cdef MomentPlan plan
    cdef const uint8_t[::1] independent_mask
    cdef Tile tile
    cdef bint is_tile_resident, is_in_pass
    cdef ScratchBuffer row_buffer, term_buffer
    cdef Py_ssize_t vector_count
    cdef double quantile, barrier_quantile, total_weight
    cdef double score_step_length, residual_step_length
    # One value for each row.
    cdef double* weights
    cdef double* clipped_signs  # the sign of a residual that was clipped, and otherwise 0
    cdef double* scores  # a
    cdef double* slacks  # s
    cdef double* positive_parts  # u
    cdef double* negative_parts  # v
    cdef double* score_steps  # D q, and then Δa
    cdef double* positive_steps  # e, and then Δu
    cdef double* negative_steps  # f, and then Δv
    cdef double* scalings  # D
    # In the precision of the tile.
    cdef Matrix hessian
    cdef SymmetricUpdate hessian_update
    cdef Span moments, direction
    cdef double* factorization_scratch

    def __cinit__(
        self, Table table, normalization, TermTree tree, MomentPlan plan, independent_mask
    ):
        cdef str kernel = "InteriorPointSolver"
        self.table = table
        self.normalization = normalization
        self.tree = tree
        self.plan = plan
        self.independent_mask = independent_mask
        check_tree(kernel, table, self.normalization, tree)
        check_tree(kernel, table, self.normalization, plan.tree)
        check_equal(kernel, "table.target_count", table.target_count, 1)
        check_equal(kernel, "plan.target_count", plan.target_count, 0)
        check_equal(kernel, "plan.tree.column_count", plan.tree.column_count, tree.column_count)
        check_equal(kernel, "len(independent_mask)", len(independent_mask), tree.column_count)
        self.vector_count = count_vectors(table.row_count)
        cdef Py_ssize_t stride = pad_stride(self.vector_count * LANE_COUNT)
        self.row_buffer = allocate_scratch(INTERIOR_POINT_ROW_ARRAY_COUNT * stride)
        self.weights = self.row_buffer.data
        self.clipped_signs = self.weights + stride
        self.scores = self.clipped_signs + stride
        self.slacks = self.scores + stride
        self.positive_parts = self.slacks + stride
        self.negative_parts = self.positive_parts + stride
        self.score_steps = self.negative_parts + stride
        self.positive_steps = self.score_steps + stride
        self.negative_steps = self.positive_steps + stride
        self.scalings = self.negative_steps + stride

    cdef int set_precision(self, bint use_double_double) except -1:
        """Allocate the tile and the arrays over the terms."""
        cdef Py_ssize_t order = self.tree.column_count
        cdef Py_ssize_t plane_length = order * order + self.plan.moment_count + order
        cdef Py_ssize_t low_offset = plane_length if use_double_double else 0
        self.tile = open_tile(
            "InteriorPointSolver", self.table, 0, self.table.row_count,
            workspace_rows=max(self.plan.tree.node_count, self.tree.depth + 2),
            use_double_double=use_double_double, min_rows=MIN_TILE_ROWS_FOR_REDUCTION,
            cache_bytes=L2_TILE_BYTES,
        )
        self.is_tile_resident = False
        self.term_buffer = allocate_scratch(plane_length + low_offset + 4 * order)
        self.hessian.high = self.term_buffer.data
        self.hessian.stride = order
        self.hessian.low_offset = low_offset
        self.hessian_update = SymmetricUpdate.create(self.hessian, order, order)
        self.moments = get_row(self.hessian, order)
        self.direction = span_slice(self.moments, self.plan.moment_count)
        self.factorization_scratch = self.term_buffer.data + plane_length + low_offset
        return 0

    cdef inline int load_next_tile(self) except -1 nogil:
        """Load and normalize the next rows. After the last, return False and rewind.

        A table that fits in one tile is loaded only once.
        """
        if self.is_tile_resident:
            self.is_in_pass = not self.is_in_pass
            return self.is_in_pass
        if self.tile.load_next_rows():
            self.tile.normalize(self.normalization)
            self.is_tile_resident = self.tile.row_count == self.table.row_count
            self.is_in_pass = True
            check_signals_periodically(
                &self.tile.operation_count, self.tile.row_count * (self.tree.node_count + 50.0)
            )
            return True
        self.tile.start = 0
        self.tile.row_count = 0
        span_fill(self.tile.weights, dd_from_double(1), self.tile.capacity)  # over the padding
        return False

    cdef int initialize(self, Span coefficients, double residual_bound) except -1 nogil:
        """Set u - v to the clipped residuals, with both parts at least their mean magnitude."""
        cdef double magnitude_sum = 0
        cdef double residual, clipped
        cdef const double* residuals
        cdef Py_ssize_t i, row
        self.total_weight = 0
        while self.load_next_tile():
            residuals = evaluate_tile_residuals(self.tree, self.tile, coefficients).high
            for i in range(self.tile.padded_row_count):
                row = self.tile.start + i
                residual = residuals[i]
                clipped = max(min(residual, residual_bound), -residual_bound)
                self.weights[row] = self.tile.weights.high[i]
                self.clipped_signs[row] = (residual > clipped) - (residual < clipped)
                self.positive_parts[row] = max(clipped, 0.0)
                self.negative_parts[row] = max(-clipped, 0.0)
                self.total_weight += self.weights[row]
                magnitude_sum += self.weights[row] * fabs(clipped)
        cdef double offset = max(magnitude_sum / self.total_weight, DBL_EPSILON * DBL_EPSILON)
        for row in range(self.vector_count * LANE_COUNT):
            self.positive_parts[row] += offset
            self.negative_parts[row] += offset
        return 0

    cdef int project_right_hand_side(
        self, Span linear_term, double barrier, bint is_predictor
    ) except -1 nogil:
        """Compute e, f, D q and the right-hand side; for the predictor also D and the moments.

        The corrector adds the barrier parameter and the predictor's second-order terms to e and f.
        """
        cdef Span products = get_row(self.tile.workspace, 0)
        cdef double hessian_weights[MAX_TILE_ROWS]
        cdef vec a, s, u, v, e, f, weight, score_step, denominator
        cdef Py_ssize_t vector, i, row
        span_copy(self.direction, linear_term, self.tree.column_count)
        if is_predictor:
            span_fill(self.moments, dd_zero(), self.plan.moment_count)
        while self.load_next_tile():
            for vector in range(count_vectors(self.tile.padded_row_count)):
                i = vector * LANE_COUNT
                row = self.tile.start + i
                a = simd_load(self.scores + row)
                s = simd_load(self.slacks + row)
                u = simd_load(self.positive_parts + row)
                v = simd_load(self.negative_parts + row)
                weight = simd_load(self.weights + row)
                e = -u * s
                f = -v * a
                denominator = simd_broadcast(1) / (u * a + v * s)
                if is_predictor:
                    simd_store(self.scalings + row, a * s * denominator)
                    simd_store(hessian_weights + i, weight * (a * s * denominator))
                else:
                    score_step = simd_load(self.score_steps + row)
                    e += simd_broadcast(barrier * self.barrier_quantile)
                    e += simd_load(self.positive_steps + row) * score_step
                    f += simd_broadcast(barrier * (1 - self.barrier_quantile))
                    f -= simd_load(self.negative_steps + row) * score_step
                score_step = (f * s - e * a) * denominator
                simd_store(self.score_steps + row, score_step)
                simd_store(self.positive_steps + row, e)
                simd_store(self.negative_steps + row, f)
                a = simd_broadcast(self.quantile) * a - simd_broadcast(1 - self.quantile) * s
                span_store_full(products, i, dd_from_vector(weight * (a + score_step)))
            accumulate_term_products(self.tree, self.tile, self.direction)
            if is_predictor:
                accumulate_weighted_moments(self.plan, self.tile, hessian_weights, self.moments)
        return 0

    cdef int factorize(self) except -1 nogil:
        """Factorize Φᵀ w D Φ. Return False if this precision cannot, or if no step is finite."""
        cdef Py_ssize_t order = self.tree.column_count
        cdef Py_ssize_t j
        span_fill(get_row(self.hessian, 0), dd_zero(), order * order)
        add_moments_to_block(self.plan, self.moments, self.hessian, 0, 0)
        for j in range(order):
            # Only the linear term depends on this coefficient, so the problem is unbounded.
            if self.independent_mask[j] and self.direction.high[j] != 0:
                if get_row(self.hessian, j).high[j] == 0:
                    return False
        return isfinite(
            factorize_hessian_in_place(
                self.hessian_update, self.independent_mask, self.factorization_scratch
            )
        )

    cdef int compute_steps(self, double boundary_fraction) except -1 nogil:
        """Solve for Δd, and compute Δa, Δu, Δv and the longest step lengths up to 1."""
        cdef vec zero = simd_zero()
        cdef vec max_score_ratio = simd_broadcast(boundary_fraction)
        cdef vec max_residual_ratio = simd_broadcast(boundary_fraction)
        cdef vec u, v, weight, inverse_a, inverse_s, score_step, positive_step, negative_step
        cdef Py_ssize_t vector, i, row
        cdef int stage
        substitute_forward(self.hessian, self.direction, self.tree.column_count)
        substitute_backward(self.hessian, self.direction, self.tree.column_count)
        while self.load_next_tile():
            evaluate_horner(self.tree, self.tile, self.direction)
            for vector in range(count_vectors(self.tile.padded_row_count)):
                i = vector * LANE_COUNT
                row = self.tile.start + i
                u = simd_load(self.positive_parts + row)
                v = simd_load(self.negative_parts + row)
                weight = simd_load(self.weights + row)
                inverse_a = simd_broadcast(1) / simd_load(self.scores + row)
                inverse_s = simd_broadcast(1) / simd_load(self.slacks + row)
                score_step = simd_load(self.score_steps + row)
                score_step -= simd_load(self.scalings + row) * load_predictions(self.tile, i)
                positive_step = (simd_load(self.positive_steps + row) + u * score_step) * inverse_s
                negative_step = (simd_load(self.negative_steps + row) - v * score_step) * inverse_a
                # Rows of weight 0 stay where they are, and so never limit the step.
                score_step = simd_select_positive(weight, score_step, zero)
                positive_step = simd_select_positive(weight, positive_step, zero)
                negative_step = simd_select_positive(weight, negative_step, zero)
                simd_store(self.score_steps + row, score_step)
                simd_store(self.positive_steps + row, positive_step)
                simd_store(self.negative_steps + row, negative_step)
                max_score_ratio = simd_max(
                    max_score_ratio, simd_max(-score_step * inverse_a, score_step * inverse_s)
                )
                max_residual_ratio = simd_max(
                    max_residual_ratio, simd_max(-positive_step / u, -negative_step / v)
                )
        for stage in range(count_shuffle_stages()):
            max_score_ratio = simd_max(
                simd_shuffle_even(max_score_ratio, max_score_ratio, stage),
                simd_shuffle_odd(max_score_ratio, max_score_ratio, stage),
            )
            max_residual_ratio = simd_max(
                simd_shuffle_even(max_residual_ratio, max_residual_ratio, stage),
                simd_shuffle_odd(max_residual_ratio, max_residual_ratio, stage),
            )
        self.score_step_length = boundary_fraction / simd_get_first(max_score_ratio)
        self.residual_step_length = boundary_fraction / simd_get_first(max_residual_ratio)
        return 0

    cdef double compute_gap_after_step(self, bint take_step) noexcept nogil:
        """Return the duality gap Σ w (u s + v a) at the end of the step, and optionally take it."""
        cdef vec score_length = simd_broadcast(self.score_step_length)
        cdef vec residual_length = simd_broadcast(self.residual_step_length)
        cdef vec gap = simd_zero()
        cdef vec a, s, u, v, score_step
        cdef Py_ssize_t vector, row
        for vector in range(self.vector_count):
            row = vector * LANE_COUNT
            score_step = score_length * simd_load(self.score_steps + row)
            a = simd_load(self.scores + row) + score_step
            s = simd_load(self.slacks + row) - score_step
            u = simd_load(self.positive_parts + row)
            v = simd_load(self.negative_parts + row)
            u = simd_fma(residual_length, simd_load(self.positive_steps + row), u)
            v = simd_fma(residual_length, simd_load(self.negative_steps + row), v)
            gap = simd_fma(simd_load(self.weights + row), u * s + v * a, gap)
            if take_step:
                simd_store(self.scores + row, a)
                simd_store(self.slacks + row, s)
                simd_store(self.positive_parts + row, u)
                simd_store(self.negative_parts + row, v)
        return simd_sum_lanes(gap)

    cdef double sum_pinball_loss(self, double quantile) noexcept nogil:
        """Return Σ w (τ u + (1 - τ) v) for τ = `quantile`."""
        cdef Py_ssize_t length = self.table.row_count
        cdef vec positive_sum = simd_dot(self.weights, self.positive_parts, length)
        cdef vec negative_sum = simd_dot(self.weights, self.negative_parts, length)
        return quantile * simd_get_first(positive_sum) + (1 - quantile) * simd_get_first(
            negative_sum
        )

    cdef bint is_bound_active(self, double residual_bound) noexcept nogil:
        """Return whether the fit came within half the bound of a clipped target."""
        cdef double residual
        cdef Py_ssize_t row
        for row in range(self.table.row_count):
            residual = self.positive_parts[row] - self.negative_parts[row]
            if self.clipped_signs[row] and self.clipped_signs[row] * residual < residual_bound / 2:
                return True
        return False

    cdef double center_scores(self, double constant_linear_term) noexcept nogil:
        """Start at the constant scores that satisfy the intercept's equation. Return the gap."""
        cdef double limit = min(MIN_BARRIER_WEIGHT, self.quantile, 1 - self.quantile)
        cdef Py_ssize_t row
        self.barrier_quantile = self.quantile + constant_linear_term / self.total_weight
        self.barrier_quantile = min(max(self.barrier_quantile, limit), 1 - limit)
        for row in range(self.vector_count * LANE_COUNT):
            self.scores[row] = 1 - self.barrier_quantile
            self.slacks[row] = self.barrier_quantile
        return self.sum_pinball_loss(self.barrier_quantile)

    def solve(
        self, double[:, :, ::1] coefficients, const double[:, :, ::1] linear_term, double quantile,
        double residual_bound, double tol, Py_ssize_t max_iter, bint use_double_double,
    ):
        """Correct `coefficients` in place. Return the status and the number of iterations.

        Residuals are clipped to ±`residual_bound`, so that gross outliers cost no digits. The
        iteration stops at a duality gap of `tol` times the loss, or times Σ w if that is less.
        """
        cdef str kernel = "InteriorPointSolver.solve"
        cdef Py_ssize_t order = self.tree.column_count
        check_equal(kernel, "coefficients.shape[1]", coefficients.shape[1], 1)
        check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], order)
        check_equal(kernel, "linear_term.shape[1]", linear_term.shape[1], 1)
        check_equal(kernel, "linear_term.shape[2]", linear_term.shape[2], order)
        check_argument(0 < quantile < 1, kernel, "quantile must be between 0 and 1")
        self.quantile = quantile
        self.set_precision(use_double_double)
        cdef Span solution = get_row(as_matrix(coefficients), 0)
        cdef Span linear = get_row(as_matrix(linear_term), 0)
        cdef Py_ssize_t constant = self.tree.nodes[0].slot
        cdef Py_ssize_t iteration_count = 0
        cdef int status = INTERIOR_POINT_NOT_CONVERGED
        cdef double infeasibility, gap, max_gap, gap_ratio, loss_scale
        with nogil:
            # The fraction of the initial error in the dual equations that remains.
            infeasibility = simd_get_first(simd_dot(linear.high, linear.high, order)) > 0
            self.initialize(solution, residual_bound)
            gap = self.center_scores(linear.high[constant] * self.independent_mask[constant])
            max_gap = MAX_GAP_GROWTH * gap
            while iteration_count < max_iter and gap <= max_gap:
                self.project_right_hand_side(linear, 0, True)
                if not self.factorize():
                    if self.hessian.low_offset:
                        break
                    block_if_finalized()
                    with gil:
                        self.set_precision(True)
                    continue
                self.compute_steps(1)
                gap_ratio = self.compute_gap_after_step(False) / gap
                self.project_right_hand_side(
                    linear, min(gap_ratio, 1.0) ** 3 * gap / self.total_weight, False
                )
                self.compute_steps(BOUNDARY_STEP_FRACTION)
                gap = self.compute_gap_after_step(True)
                if not isfinite(gap):
                    break
                span_axpy(
                    solution, dd_from_double(self.residual_step_length), self.direction, order
                )
                iteration_count += 1
                infeasibility *= 1 - self.score_step_length
                loss_scale = min(self.sum_pinball_loss(quantile), self.total_weight)
                # The second term is a loss that rounding the targets would cause.
                if gap <= tol * loss_scale + 0.01 * DBL_EPSILON * self.total_weight:
                    if infeasibility <= tol + DBL_EPSILON:
                        status = INTERIOR_POINT_CONVERGED
                        break
            if status == INTERIOR_POINT_CONVERGED and self.is_bound_active(residual_bound):
                status = INTERIOR_POINT_BOUND_ACTIVE
        return status, iteration_count
