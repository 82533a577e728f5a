# Weighted least squares or ridge for a lane group, by the normal equations.
#
# The coefficients are c = G⁻¹ ΦᵀWy, and the residual sum of squares is yᵀWy - cᵀΦᵀWy. Where either
# would lose digits, a pass over the rows computes the residuals r for one step of iterative
# refinement, c += G⁻¹ (ΦᵀWr - penalty c). A fit's result depends only on its own rows.

# Up to this κ, the unrefined coefficients have a relative error of κ ε √n, about 1e-12.
cdef const double MAX_UNREFINED_CONDITION = 1e3

# The difference that gives the residual sum of squares has a roundoff of ε √n times
# yᵀWy + Σ c² G[j, j]. Above this fraction of that, it has ten correct digits.
cdef const double MIN_UNREFINED_RESIDUAL_FRACTION = 1e-5


@cython.final
cdef class LaneSolver:
    """Solves one lane group after another, and stores their results."""

    cdef BatchPlan plan
    cdef LaneArena arena
    cdef LaneGroup group
    cdef ResultWriter writer
    cdef Prefetcher prefetcher  # filled by the caller
    cdef double operation_count

    cdef vec* targets  # normalized, and then the residuals r; not used for a univariate shape
    cdef vec* weighted_values  # w y, and then w r; likewise
    cdef vec* right_side
    cdef vec* coefficients
    cdef vec* correction

    def __cinit__(self, ResultWriter writer, Py_ssize_t max_row_count):
        cdef BatchPlan plan = writer.plan
        cdef LaneArena arena = LaneArena()
        cdef Py_ssize_t stored_row_count = 0 if plan.shape.is_univariate else max_row_count
        cdef Py_ssize_t slot
        self.plan = plan
        self.arena = arena
        self.group = LaneGroup(plan, max_row_count)
        self.writer = writer
        self.prefetcher = Prefetcher()
        self.targets = arena.allocate(stored_row_count + ACCUMULATOR_COUNT)
        self.weighted_values = arena.allocate(stored_row_count + ACCUMULATOR_COUNT)
        self.right_side = arena.allocate(plan.tree.node_count)
        self.coefficients = arena.allocate(plan.tree.node_count)
        self.correction = arena.allocate(plan.term_count)
        for slot in range(plan.tree.node_count):
            self.coefficients[slot] = simd_zero()

    cdef int fit_lane_group(self, Py_ssize_t row_count, Py_ssize_t tile_column) except -1 nogil:
        """Fit self.group into the writer's tile from `tile_column`. Return False if invalid."""
        cdef BatchShape shape = self.plan.shape
        cdef double* out = self.writer.tile + tile_column
        check_signals_periodically(
            &self.operation_count,
            LANE_COUNT * (row_count + 4 * shape.term_count) * self.plan.result_row_count,
        )
        self.prefetcher.prefetch_next_blocks()
        cdef void* design = self.group.select_rows(row_count)  # a borrowed reference needs no GIL
        if design == NULL:
            return False
        self.writer.has_own_design |= design == <void*>self.group.design
        self.prefetcher.prefetch_next_blocks()
        cdef Py_ssize_t degree = 0
        if shape.is_univariate and not shape.is_penalized:
            degree = shape.term_count - 1
        if degree == 1:
            self.solve(make_univariate_shape(1), <LaneDesign>design, row_count, out)
        elif degree == 2:
            self.solve(make_univariate_shape(2), <LaneDesign>design, row_count, out)
        elif degree == 3:
            self.solve(make_univariate_shape(3), <LaneDesign>design, row_count, out)
        elif degree == 4:
            self.solve(make_univariate_shape(4), <LaneDesign>design, row_count, out)
        elif degree == 5:
            self.solve(make_univariate_shape(5), <LaneDesign>design, row_count, out)
        else:
            self.solve(shape, <LaneDesign>design, row_count, out)
        self.prefetcher.prefetch_next_blocks()
        return True

    cdef inline void solve(
        self, BatchShape shape, LaneDesign design, Py_ssize_t row_count, double* out
    ) noexcept nogil:
        """Build the design unless it is the shared one, solve, and store the results."""
        cdef Py_ssize_t column = shape.input_count
        cdef const LaneColumn* columns = self.group.columns
        cdef LaneStatistics* target_statistics = self.group.target_statistics
        cdef vec one = simd_broadcast(1)
        cdef vec magnitude, is_accurate
        cdef Py_ssize_t j
        cdef bint is_own_design = design is self.group.design
        if shape.is_univariate:
            if is_own_design:
                set_lane_normalization(design.statistics, shift=True)
            set_lane_normalization(target_statistics, shift=True)
            self.sum_powers(
                design, row_count, target_statistics,
                DESIGN_AND_TARGET_SUMS if is_own_design else TARGET_SUMS,
            )
        else:
            if is_own_design:
                design.sum_moments(columns, row_count)
            normalize_lane_column(
                columns[column],
                columns + self.plan.first_low_column + column
                if self.plan.has_low_parts else NULL,
                design.weights, row_count, self.plan.has_intercept, target_statistics,
                self.targets, self.weighted_values,
            )
            self.multiply_by_design_transpose(design, row_count)
        self.prefetcher.prefetch_next_blocks()
        if is_own_design:
            design.build(shape, columns, row_count)
        cdef vec needs_refinement = design.summary.is_solvable
        for j in range(shape.term_count if self.plan.stores_target_statistics else 0):
            store_result(out, self.plan.target_product_row + j, self.right_side[j])
        cdef vec explained_squares = design.solve(shape, self.right_side, self.coefficients)
        cdef vec residual_squares = target_statistics.weighted_squares - explained_squares
        if self.plan.has_intercept and not shape.is_penalized:  # else that difference is not Σ w r²
            magnitude = target_statistics.weighted_squares
            for j in range(shape.coefficient_count):
                magnitude = simd_fma(
                    self.coefficients[j] * self.coefficients[j], design.diagonal[j], magnitude
                )
            is_accurate = lanes_keep(
                simd_broadcast(MAX_UNREFINED_CONDITION) - design.summary.condition,
                one - lanes_are_greater(
                    simd_broadcast(MIN_UNREFINED_RESIDUAL_FRACTION) * magnitude, residual_squares
                ),
            )
            needs_refinement = needs_refinement * (one - is_accurate)
        if lanes_have_any(needs_refinement):
            residual_squares = simd_select_positive(
                needs_refinement,
                self.refine(shape, design, row_count, needs_refinement),
                residual_squares,
            )
        self.store_results(shape, design, simd_max(simd_zero(), residual_squares), out)

    cdef inline void sum_powers(
        self, LaneDesign design, Py_ssize_t row_count, LaneStatistics* statistics, PowerSumKind kind
    ) noexcept nogil:
        """Make one pass for a univariate shape. It sets right_side to ΦᵀWy, or to ΦᵀWr."""
        cdef PowerSumArguments arguments = design.get_power_sum_arguments(
            self.group.columns[0], row_count
        )
        arguments.targets = PowerSumColumn(self.group.columns[1], statistics, self.right_side)
        arguments.coefficients = self.coefficients
        sum_lane_powers(&arguments, kind, design.weighting, self.plan.term_count - 1)

    cdef inline void multiply_by_design_transpose(
        self, LaneDesign design, Py_ssize_t row_count
    ) noexcept nogil:
        """right_side = Φᵀ weighted_values"""
        sum_lane_terms(
            self.plan.tree, design.inputs, design.input_stride, self.weighted_values, row_count,
            design.stack, self.right_side,
        )

    cdef vec sum_residuals(self, LaneDesign design, Py_ssize_t row_count) noexcept nogil:
        """Set right_side = ΦᵀWr for the residuals r, and return Σ w r². Overwrites the targets."""
        cdef vec* residuals = self.targets
        cdef LaneStatistics statistics
        cdef Py_ssize_t row
        if self.plan.shape.is_univariate:
            statistics = self.group.target_statistics[0]
            self.sum_powers(design, row_count, &statistics, RESIDUAL_SUMS)
            return statistics.weighted_squares
        subtract_lane_polynomial(
            self.plan.tree, self.coefficients, design.inputs, design.input_stride, row_count,
            design.stack, residuals,
        )
        for row in range(row_count):
            self.weighted_values[row] = design.weights[row] * residuals[row]
        pad_lane_rows(residuals, row_count)
        self.multiply_by_design_transpose(design, row_count)
        return sum_lane_products(self.weighted_values, residuals, row_count, NULL)

    cdef inline vec refine(
        self, BatchShape shape, LaneDesign design, Py_ssize_t row_count, vec is_selected
    ) noexcept nogil:
        """Refine the coefficients of the selected lanes. Return the new Σ w r²."""
        cdef Py_ssize_t penalized_count = shape.coefficient_count if shape.is_penalized else 0
        cdef vec* penalty_gradient = design.workspace
        cdef vec residual_squares = self.sum_residuals(design, row_count)
        cdef Py_ssize_t j
        if shape.is_penalized:
            design.penalty.compute_gradient(self.coefficients, penalty_gradient)
        for j in range(penalized_count):
            self.right_side[j] = self.right_side[j] - penalty_gradient[j]
        # A correction δ for the right side g lowers Σ w r² by δᵀg + 2 δᵀ(penalty c).
        residual_squares = residual_squares - design.solve(shape, self.right_side, self.correction)
        for j in range(penalized_count):
            residual_squares = simd_fma(
                simd_broadcast(-2) * self.correction[j], penalty_gradient[j], residual_squares
            )
        for j in range(shape.coefficient_count):
            self.coefficients[j] = self.coefficients[j] + lanes_keep(
                is_selected, self.correction[j]
            )
        return residual_squares

    cdef inline void store_results(
        self, BatchShape shape, LaneDesign design, vec residual_squares, double* out
    ) noexcept nogil:
        """Convert the solution to the user's units, and store it in the writer's tile at `out`."""
        cdef const DesignSummary* summary = design.summary
        cdef const LaneStatistics* target = self.group.target_statistics
        cdef vec* raw_coefficients = self.correction
        cdef vec nan = simd_broadcast(NAN)
        cdef vec offset, raw_coefficient
        cdef Py_ssize_t j

        cdef vec total_squares = compute_lane_scatter(target, summary.inverse_total_weight)
        cdef vec is_solved = (
            summary.is_solvable
            * lanes_are_moderate(target.scale)
            * lanes_have_accurate_scatter(target, total_squares)
        )
        if not self.plan.has_intercept:  # R² is then relative to 0, and not to the mean
            offset = target.center * target.scale + (
                target.weighted_sum * summary.inverse_total_weight
            )
            total_squares = total_squares + design.moments[0] * offset * offset
        cdef vec is_unsolved = summary.has_enough_rows - is_solved

        # Multiplying by these makes the results of the other lanes NaN.
        cdef vec one_if_solved = simd_select_positive(is_solved, is_solved, nan)
        cdef vec target_unit = one_if_solved / target.scale
        cdef vec degrees_of_freedom = summary.row_count - summary.rank
        cdef vec residual_std = nan
        if not shape.is_penalized:
            residual_std = target_unit * simd_select_positive(
                degrees_of_freedom, simd_sqrt(residual_squares / degrees_of_freedom), nan
            )
        store_result(
            out, self.plan.rank_row,
            is_solved * summary.rank + is_unsolved * simd_broadcast(BATCH_UNSOLVED),
        )
        store_result(out, self.plan.residual_std_row, residual_std)
        store_result(out, self.plan.r2_row, one_if_solved - residual_squares / total_squares)
        store_column_sums(out, self.plan.target_sums_row, 1, target)
        if self.plan.stores_target_statistics:
            store_lane_normalization(
                out + self.plan.target_normalization_row * RESULT_TILE_STRIDE, RESULT_TILE_STRIDE,
                target, LANE_COUNT,
            )
            store_result(
                out, self.plan.residual_norm_row,
                lanes_keep(degrees_of_freedom, simd_sqrt(residual_squares)),
            )
            store_result(out, self.plan.target_squares_row, target.weighted_squares)

        for j in range(shape.term_count):
            raw_coefficients[j] = self.coefficients[j]
        design.shift_to_zero_origin(shape, raw_coefficients)
        for j in range(shape.term_count):
            raw_coefficient = raw_coefficients[j] * design.term_scales[j] * target_unit
            raw_coefficient = raw_coefficient + (
                target.origin if j == self.plan.constant_index else simd_zero()  # removes -0.0
            )
            store_result(out, self.plan.coefficient_row + j, self.coefficients[j] * one_if_solved)
            store_result(out, self.plan.raw_coefficient_row + j, raw_coefficient)
            store_result(out, self.plan.stderr_row + j, design.unit_stderrs[j] * residual_std)

        store_result(out, self.plan.sample_count_row, summary.row_count)
        if self.plan.is_weighted:
            store_result(out, self.plan.log_weight_sum_row, summary.log_weight_sum)
        for j in range(shape.input_count):
            store_column_sums(
                out, self.plan.input_sums_row + j, shape.input_count, design.statistics + j
            )
        for j in range(shape.moment_count):
            store_result(out, self.plan.moment_row + j, design.moments[j])
