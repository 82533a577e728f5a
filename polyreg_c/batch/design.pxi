# The part of a lane group's fits that does not depend on the target's values.
#
# Each fit is centered and scaled on its own valid rows. Symmetric Gaussian elimination on [G | I],
# where G is the Gram matrix plus the ridge penalty, gives V G Vᵀ = diag(d) with V unit lower
# triangular. The rows of V are the coefficients of orthogonal polynomials, and
#
#     G⁻¹ = Vᵀ diag(1 / d) V.
#
# The condition estimate κ = Σ G[j, j] G⁻¹[j, j] is the sum of the variance inflation factors, which
# bounds the norm of the inverse of G with its columns scaled to 1. A fit with too large a κ is
# left to the general solver.

cdef struct DesignSummary:
    vec row_count  # of valid rows
    vec log_weight_sum
    vec inverse_total_weight
    vec has_enough_rows  # a flag
    vec max_condition
    vec condition
    vec rank
    vec is_solvable  # a flag: there are enough rows, and the solution will be accurate


@cython.final
cdef class LaneDesign:
    """The normalized inputs of a lane group, and the inverse of their Gram matrices."""

    cdef BatchPlan plan
    cdef LaneArena arena
    cdef LanePenalty penalty  # None unless the shape is penalized
    cdef DesignSummary* summary
    cdef LaneStatistics* statistics  # of each input
    cdef Py_ssize_t input_stride
    cdef Weighting weighting
    cdef bint is_sorted  # set only for a shared univariate design with UNIT_WEIGHTS
    cdef vec* weights  # 0 in the omitted rows
    cdef vec* inputs
    cdef vec* moments
    cdef vec* matrix  # V below the diagonal; on and above it, what the elimination leaves of G
    cdef vec* diagonal  # of G
    cdef vec* inverse_pivots  # 1 / d, or 0 for a dropped term
    cdef vec* is_kept  # a flag for each term
    cdef vec* term_scales  # of each slot of the tree
    cdef vec* zero_points  # the normalized value of 0, for each input
    cdef vec* unit_stderrs  # of the coefficients in the user's units, for a residual std of 1
    cdef vec* stack
    cdef vec* workspace  # for a value of each slot, input or term

    def __cinit__(self, BatchPlan plan, Py_ssize_t max_row_count):
        cdef Py_ssize_t term_count = plan.term_count
        cdef Py_ssize_t j
        cdef LaneArena arena = LaneArena()
        self.plan = plan
        self.arena = arena
        self.penalty = LanePenalty(plan) if plan.shape.is_penalized else None
        self.summary = <DesignSummary*>arena.allocate_bytes(sizeof(DesignSummary))
        self.statistics = <LaneStatistics*>arena.allocate_bytes(
            plan.input_count * sizeof(LaneStatistics)
        )
        self.input_stride = max_row_count + ACCUMULATOR_COUNT
        self.weights = arena.allocate(self.input_stride)
        self.inputs = arena.allocate(plan.input_count * self.input_stride)
        self.moments = arena.allocate(plan.moment_tree.node_count)
        self.matrix = arena.allocate(term_count * term_count)
        self.diagonal = arena.allocate(term_count)
        self.inverse_pivots = arena.allocate(term_count)
        self.is_kept = arena.allocate(term_count)
        self.term_scales = arena.allocate(plan.tree.node_count)
        self.zero_points = arena.allocate(plan.input_count)
        self.unit_stderrs = arena.allocate(term_count)
        self.stack = arena.allocate((plan.moment_tree.depth + 1) * LANE_BLOCK_ROWS)
        self.workspace = arena.allocate(max(plan.tree.node_count, plan.input_count))
        for j in range(term_count):
            self.unit_stderrs[j] = simd_broadcast(NAN)

    cdef bint build_shared(
        self, const LaneColumn* columns, LaneColumn weights, Py_ssize_t row_count
    ) noexcept nogil:
        """Build the design for every target that has no missing value. Return False if invalid."""
        if self.has_invalid_weights(weights, row_count):
            return False
        if not self.select_rows(columns, self.plan.input_count, weights, row_count):
            return False
        cdef PowerSumArguments arguments
        self.weighting = STORED_WEIGHTS
        if self.plan.shape.is_univariate:
            set_lane_normalization(self.statistics, shift=True)
            arguments = self.get_power_sum_arguments(columns[0], row_count)
            arguments.targets = arguments.inputs  # not used
            sum_lane_powers(&arguments, DESIGN_SUMS, STORED_WEIGHTS, self.plan.term_count - 1)
            if not self.plan.is_weighted and simd_get_first(self.moments[0]) == row_count:
                self.weighting = UNIT_WEIGHTS
                self.is_sorted = is_first_lane_sorted(columns[0], row_count)
        else:
            self.sum_moments(columns, row_count)
        self.build(self.plan.shape, columns, row_count)
        return True

    cdef inline PowerSumArguments get_power_sum_arguments(
        self, LaneColumn inputs, Py_ssize_t row_count
    ) noexcept nogil:
        """Return the arguments of sum_lane_powers, without the targets and the coefficients."""
        cdef PowerSumArguments arguments
        arguments.inputs = PowerSumColumn(inputs, self.statistics, self.moments)
        arguments.normalized_inputs = self.inputs
        arguments.weights = self.weights
        arguments.coefficients = NULL
        arguments.row_count = row_count
        return arguments

    cdef inline bint has_invalid_weights(
        self, LaneColumn weights, Py_ssize_t row_count
    ) noexcept nogil:
        return self.plan.is_weighted and lanes_have_any(find_invalid_weights(weights, row_count))

    cdef bint select_rows(
        self, const LaneColumn* columns, Py_ssize_t column_count, LaneColumn weights,
        Py_ssize_t row_count,
    ) noexcept nogil:
        """Set the weights, with 0 where one of the first `column_count` columns is missing.

        Also set the ranges of the inputs. Return False if a value is infinite.
        """
        cdef vec largest = simd_zero()
        cdef Py_ssize_t j
        for j in range(column_count):
            largest = simd_max(
                omit_missing_rows(columns[j], weights, row_count, self.weights), largest
            )
            weights = self.get_weight_column()
        pad_lane_rows(self.weights, row_count)
        for j in range(self.plan.input_count):
            find_lane_range(columns[j], self.weights, row_count, self.statistics + j)
        return not lanes_have_infinity(largest)

    cdef inline LaneColumn get_weight_column(self) noexcept nogil:
        return LaneColumn(<const double*>self.weights, LANE_COUNT)

    cdef inline void build(
        self, BatchShape shape, const LaneColumn* columns, Py_ssize_t row_count
    ) noexcept nogil:
        """Factorize, after the moments have been summed."""
        cdef DesignSummary* summary = self.summary
        cdef Py_ssize_t j
        self.summarize_rows(row_count)
        cdef vec is_eligible = summary.has_enough_rows * self.check_scales(shape)
        for j in range(shape.coefficient_count):
            self.is_kept[j] = simd_broadcast(1)
        if shape.is_penalized:
            self.penalty.build(self.statistics, summary.inverse_total_weight)
        self.factorize(shape)
        cdef vec is_ill_conditioned = is_eligible - is_eligible * self.is_well_conditioned()
        if lanes_have_any(is_ill_conditioned) and self.can_drop_terms():
            self.drop_dependent_powers(columns, row_count)
        summary.is_solvable = is_eligible * self.is_well_conditioned()
        if not shape.is_penalized:
            summary.is_solvable = summary.is_solvable * self.compute_unit_stderrs(shape)

    cdef void sum_moments(self, const LaneColumn* columns, Py_ssize_t row_count) noexcept nogil:
        """Normalize the inputs and sum the moments, for any shape."""
        cdef Py_ssize_t j
        for j in range(self.plan.input_count):
            normalize_lane_column(
                columns[j],
                columns + self.plan.first_low_column + j if self.plan.has_low_parts else NULL,
                self.weights, row_count, self.plan.shift_inputs, self.statistics + j,
                self.inputs + j * self.input_stride, NULL,
            )
        sum_lane_terms(
            self.plan.moment_tree, self.inputs, self.input_stride, self.weights, row_count,
            self.stack, self.moments,
        )

    cdef inline void summarize_rows(self, Py_ssize_t row_count) noexcept nogil:
        """Count the valid rows, and set the condition limit that their number and weights allow."""
        cdef DesignSummary* summary = self.summary
        cdef vec one = simd_broadcast(1)
        cdef vec count = self.moments[0]
        cdef vec max_condition = simd_broadcast(INFINITY)
        cdef vec min_weight
        cdef Py_ssize_t row
        summary.inverse_total_weight = one / self.moments[0]
        summary.log_weight_sum = simd_zero()
        if self.plan.is_weighted:
            count = simd_zero()
            min_weight = simd_broadcast(INFINITY)
            for row in range(row_count):
                count = count + lanes_keep(self.weights[row], one)
                min_weight = simd_min(
                    simd_select_positive(self.weights[row], self.weights[row], simd_broadcast(NAN)),
                    min_weight,
                )
            summary.log_weight_sum = sum_log_weights(self.weights, row_count)
            max_condition = simd_max(
                simd_broadcast(MAX_BATCH_ERROR_GROWTH) * min_weight * count
                * summary.inverse_total_weight,
                simd_broadcast(sqrt(MAX_BATCH_ERROR_GROWTH)),
            )
        summary.row_count = count
        summary.has_enough_rows = lanes_are_greater(
            count, simd_broadcast(self.plan.min_row_count - 1)
        )
        summary.max_condition = simd_min(
            simd_broadcast(MAX_BATCH_FACTOR_ERROR / DBL_EPSILON) / simd_sqrt(count), max_condition
        )

    cdef inline double get_input_epsilon(self, Py_ssize_t j) noexcept nogil:
        """Return the relative rounding of input j.

        With bounds checks, Cython cannot index a memoryview in a function that returns a vector.
        """
        return max(self.plan.input_epsilons[j], DBL_EPSILON)

    cdef inline vec check_scales(self, BatchShape shape) noexcept nogil:
        """Fill term_scales and zero_points. Return the flag that float64 resolves the inputs."""
        cdef vec is_resolved = lanes_are_moderate(self.moments[0])
        cdef vec rounding, is_varying
        cdef const LaneStatistics* statistics
        cdef Py_ssize_t j
        for j in range(shape.input_count):
            statistics = self.statistics + j
            self.workspace[j] = statistics.scale
            self.zero_points[j] = -statistics.origin * statistics.scale
            is_varying = statistics.weighted_squares
            rounding = simd_max(statistics.maximum, -statistics.minimum) * simd_broadcast(
                self.get_input_epsilon(j)
            )
            is_resolved = is_resolved * simd_select_positive(
                is_varying,
                lanes_are_greater(
                    statistics.maximum - statistics.minimum,
                    simd_broadcast(MIN_BATCH_RANGE_ULPS) * rounding,
                ),
                simd_broadcast(1),
            )
            is_resolved = is_resolved * lanes_have_accurate_scatter(
                statistics, compute_lane_scatter(statistics, self.summary.inverse_total_weight)
            )
        self.plan.evaluate_terms(shape, self.workspace, self.term_scales)
        for j in range(shape.term_count):
            is_resolved = is_resolved * lanes_are_moderate(self.term_scales[j])
        return is_resolved

    cdef inline void shift_to_zero_origin(self, BatchShape shape, vec* coefficients) noexcept nogil:
        """Convert coefficients to those of the scaled inputs about the origin 0, in place."""
        self.plan.shift_coefficients(shape, coefficients, self.zero_points)

    cdef inline void factorize(self, BatchShape shape) noexcept nogil:
        """Compute V, 1 / d, the rank and κ, over the terms that are kept."""
        cdef Py_ssize_t stride = shape.term_count
        cdef Py_ssize_t order = shape.coefficient_count
        cdef const int32_t* moment_indices = &self.plan.moment_indices[0, 0]
        cdef vec* pivot_row
        cdef vec* row
        cdef vec pivot, inverse_pivot, multiplier, inflation
        cdef vec condition = simd_zero()
        cdef vec rank = simd_zero()
        cdef vec max_squared_cosecant = simd_zero()
        cdef Py_ssize_t i, j, k
        for i in range(order):
            row = self.matrix + i * stride
            for k in range(i, order):
                row[k] = self.moments[
                    i + k if shape.is_univariate else moment_indices[i * stride + k]
                ]
                if shape.is_penalized:
                    row[k] = row[k] + self.penalty.matrix[i * stride + k]
            self.diagonal[i] = row[i]
        for j in range(order):
            pivot_row = self.matrix + j * stride
            # A pivot that roundoff has made negative must count as tiny.
            pivot = simd_max(pivot_row[j], simd_broadcast(DBL_EPSILON) * self.diagonal[j])
            inverse_pivot = lanes_keep(self.is_kept[j], simd_broadcast(1) / pivot)
            self.inverse_pivots[j] = inverse_pivot
            inflation = self.diagonal[j]
            for k in range(j):
                inflation = simd_fma(pivot_row[k] * pivot_row[k], self.diagonal[k], inflation)
            condition = simd_fma(inflation, inverse_pivot, condition)
            max_squared_cosecant = simd_max(self.diagonal[j] * inverse_pivot, max_squared_cosecant)
            rank = rank + self.is_kept[j]
            for i in range(j + 1, order):
                row = self.matrix + i * stride
                multiplier = -pivot_row[i] * inverse_pivot
                for k in range(j):
                    row[k] = simd_fma(multiplier, pivot_row[k], row[k])
                row[j] = multiplier
                for k in range(i, order):
                    row[k] = simd_fma(multiplier, pivot_row[k], row[k])
        # Below this sine, only the general solver's rank test can say whether a term is dependent.
        self.summary.condition = simd_select_positive(
            simd_broadcast(1 / MIN_INDEPENDENT_SINE / MIN_INDEPENDENT_SINE) - max_squared_cosecant,
            condition,
            simd_broadcast(INFINITY),
        )
        self.summary.rank = rank

    cdef inline vec is_well_conditioned(self) noexcept nogil:
        return lanes_are_greater(self.summary.max_condition, self.summary.condition)

    cdef inline bint can_drop_terms(self) noexcept nogil:
        """Return whether drop_dependent_powers applies: its proof needs every lower term."""
        return self.plan.shift_inputs and not self.plan.alpha and not self.plan.has_low_parts

    cdef void drop_dependent_powers(
        self, const LaneColumn* columns, Py_ssize_t row_count
    ) noexcept nogil:
        """Drop each term with a power m or higher of an input that has only m distinct values.

        Then factorize again.
        """
        cdef Py_ssize_t j, term, _
        cdef vec value, distinct_count
        for j in range(self.plan.input_count):
            value = self.statistics[j].minimum
            distinct_count = simd_broadcast(1)
            for _ in range(self.plan.tree.depth):
                value = find_min_above(columns[j], self.weights, row_count, value)
                distinct_count = distinct_count + lanes_are_greater(simd_broadcast(INFINITY), value)
            for term in range(self.plan.coefficient_count):
                self.is_kept[term] = lanes_keep(
                    distinct_count - simd_broadcast(self.plan.powers[term, j]), self.is_kept[term]
                )
        self.factorize(self.plan.shape)

    cdef inline vec compute_unit_stderrs(self, BatchShape shape) noexcept nogil:
        """Fill unit_stderrs from the diagonal of T G⁻¹ Tᵀ, where T shifts to the origin 0.

        Return the flag that nothing overflowed.
        """
        cdef Py_ssize_t order = shape.coefficient_count
        cdef vec* variances = self.unit_stderrs
        cdef vec* polynomial = self.workspace
        cdef vec total = simd_zero()
        cdef Py_ssize_t i, k
        for i in range(order):
            variances[i] = simd_zero()
            for k in range(i + 1 if shape.is_univariate else order):
                if k < i:
                    polynomial[k] = self.matrix[i * shape.term_count + k]
                else:
                    polynomial[k] = simd_broadcast(k == i)
            self.shift_to_zero_origin(
                make_univariate_shape(i) if shape.is_univariate else shape, polynomial
            )
            for k in range(i + 1):
                variances[k] = simd_fma(
                    polynomial[k] * polynomial[k], self.inverse_pivots[i], variances[k]
                )
        for k in range(order):
            total = total + variances[k]
            self.unit_stderrs[k] = simd_select_positive(
                self.is_kept[k], simd_sqrt(variances[k]) * self.term_scales[k], simd_broadcast(NAN)
            )
        return lanes_are_greater(simd_broadcast(INFINITY), total)

    cdef inline vec solve(self, BatchShape shape, const vec* right_side, vec* out) noexcept nogil:
        """out = G⁻¹ b for b = right_side. Return bᵀ G⁻¹ b."""
        cdef vec quadratic_form = simd_zero()
        cdef vec projection, coefficient
        cdef const vec* polynomial
        cdef Py_ssize_t i, k
        for i in range(shape.coefficient_count):
            polynomial = self.matrix + i * shape.term_count
            projection = right_side[i]
            for k in range(i):
                projection = simd_fma(polynomial[k], right_side[k], projection)
            coefficient = projection * self.inverse_pivots[i]
            quadratic_form = simd_fma(coefficient, projection, quadratic_form)
            for k in range(i):
                out[k] = simd_fma(coefficient, polynomial[k], out[k])
            out[i] = coefficient
        return quadratic_form
