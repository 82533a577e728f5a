# The ridge penalty of a lane group's fits: α ‖B c‖², where B converts the coefficients c of the
# normalized inputs to those of the standardized inputs, and drops the intercept.


@cython.final
cdef class LanePenalty:
    """B and the penalty's part of the Gram matrix."""

    cdef BatchPlan plan
    cdef LaneArena arena
    cdef vec* factor  # Bᵀ, which is lower triangular
    cdef vec* matrix  # α BᵀB, on and above the diagonal
    cdef vec* means  # of each normalized input
    cdef vec* stds
    cdef vec* term_stds  # the value of each slot's term at `stds`

    def __cinit__(self, BatchPlan plan):
        self.plan = plan
        self.arena = LaneArena()
        self.factor = self.arena.allocate(plan.term_count * plan.term_count)
        self.matrix = self.arena.allocate(plan.term_count * plan.term_count)
        self.means = self.arena.allocate(plan.input_count)
        self.stds = self.arena.allocate(plan.input_count)
        self.term_stds = self.arena.allocate(plan.tree.node_count)

    cdef void build(
        self, const LaneStatistics* input_statistics, vec inverse_total_weight
    ) noexcept nogil:
        """Set `factor` and `matrix` from the statistics of each input."""
        cdef Py_ssize_t order = self.plan.term_count
        cdef vec* means = self.means
        cdef vec* stds = self.stds
        cdef vec* term_stds = self.term_stds
        cdef const LaneStatistics* statistics
        cdef vec mean, variance, total
        cdef vec* column
        cdef Py_ssize_t i, j, k
        for j in range(self.plan.input_count):
            statistics = input_statistics + j
            # The scaler of a single fit rounds the mean to float64 in the user's units.
            mean = statistics.weighted_sum * inverse_total_weight / statistics.scale
            means[j] = (statistics.center + mean - statistics.center) * statistics.scale
            variance = compute_lane_scatter(statistics, inverse_total_weight)
            variance = variance * inverse_total_weight
            # The scaler divides a constant input by 1.
            stds[j] = simd_select_positive(variance, simd_sqrt(variance), statistics.scale)
        self.plan.evaluate_terms(self.plan.shape, stds, term_stds)
        term_stds[self.plan.constant_index] = simd_zero()  # the intercept is not penalized
        for i in range(order):
            column = self.factor + i * order
            for k in range(order):
                column[k] = simd_broadcast(k == i)
            self.plan.shift_coefficients(self.plan.shape, column, means)
            for k in range(i + 1):
                column[k] = column[k] * term_stds[k]
            for j in range(i + 1):
                total = simd_zero()
                for k in range(j + 1):
                    total = simd_fma(column[k], self.factor[j * order + k], total)
                total = total * simd_broadcast(self.plan.alpha)
                self.matrix[j * order + i] = total

    cdef void compute_gradient(self, const vec* coefficients, vec* out) noexcept nogil:
        """out = α Bᵀ(B c). Unlike the rounded BᵀB, this does not square the condition number."""
        cdef Py_ssize_t order = self.plan.coefficient_count
        cdef Py_ssize_t stride = self.plan.term_count
        cdef vec value
        cdef Py_ssize_t i, k
        for i in range(order):
            out[i] = simd_zero()
        for k in range(order):
            value = simd_zero()
            for i in range(k, order):
                value = simd_fma(self.factor[i * stride + k], coefficients[i], value)
            value = value * simd_broadcast(self.plan.alpha)
            for i in range(k, order):
                out[i] = simd_fma(self.factor[i * stride + k], value, out[i])
