# The data of the lane group that is being solved, and the selection of each fit's valid rows.


@cython.final
cdef class LaneGroup:
    """The columns of a lane group, and the designs that its fits can use."""

    cdef BatchPlan plan
    cdef LaneArena arena
    cdef LaneColumn* columns  # set by the caller for each lane group, in the order of BatchPlan
    cdef LaneColumn unit_weights
    cdef LaneStatistics* target_statistics
    cdef LaneDesign design
    cdef LaneDesign shared_design  # None, or the design of every group with a complete target

    def __cinit__(self, BatchPlan plan, Py_ssize_t max_row_count):
        cdef LaneArena arena = LaneArena()
        cdef vec* ones = arena.allocate(1)
        ones[0] = simd_broadcast(1)
        self.plan = plan
        self.arena = arena
        self.columns = <LaneColumn*>arena.allocate_bytes(plan.column_count * sizeof(LaneColumn))
        self.unit_weights = LaneColumn(<const double*>ones, 0)
        self.target_statistics = <LaneStatistics*>arena.allocate_bytes(sizeof(LaneStatistics))
        self.design = LaneDesign(plan, max_row_count)

    cdef inline LaneColumn get_weights(self) noexcept nogil:
        return self.columns[self.plan.weight_column] if self.plan.is_weighted else self.unit_weights

    cdef void* select_rows(self, Py_ssize_t row_count) noexcept nogil:
        """Find the valid rows in the cheapest way that applies, and set the range of each column.

        Return the LaneDesign for those rows, or NULL if a value is invalid.
        """
        cdef LaneColumn target = self.columns[self.plan.input_count]
        cdef LaneStatistics* statistics = self.target_statistics
        cdef bint can_skip_weights = self.plan.shape.is_univariate and not self.plan.is_weighted
        cdef bint is_complete = False
        if can_skip_weights or self.shared_design is not None:
            is_complete = find_unweighted_range(target, NULL, row_count, statistics)
        if is_complete and self.shared_design is not None:
            if simd_get_first(self.shared_design.summary.row_count) < row_count:
                find_lane_range(target, self.shared_design.weights, row_count, statistics)
            return <void*>self.shared_design
        if can_skip_weights and self.find_input_range(row_count, is_complete):
            self.design.weighting = UNIT_WEIGHTS if is_complete else TARGET_MASK
            return <void*>self.design
        self.design.weighting = STORED_WEIGHTS
        return <void*>self.design if self.select_weighted_rows(row_count) else NULL

    cdef inline bint find_input_range(self, Py_ssize_t row_count, bint is_complete) noexcept nogil:
        """Set the range of one input over the rows with a target, whose own range is set.

        Return False if an input is not finite, or a target is infinite.
        """
        cdef LaneColumn inputs = self.columns[0]
        cdef LaneColumn targets = self.columns[1]
        cdef LaneStatistics* statistics = self.design.statistics
        if is_complete:
            return find_unweighted_range(inputs, NULL, row_count, statistics)
        if lanes_have_infinity(
            simd_max(self.target_statistics.maximum, -self.target_statistics.minimum)
        ):
            return False
        cdef bint is_sorted = self.shared_design is not None and self.shared_design.is_sorted
        if is_sorted and find_sorted_range(inputs, targets, row_count, statistics):
            return True
        return find_unweighted_range(inputs, &targets, row_count, statistics)

    cdef bint select_weighted_rows(self, Py_ssize_t row_count) noexcept nogil:
        """Set the weights of self.design, and the range of each column. Return False if invalid."""
        cdef LaneColumn weights = self.get_weights()
        cdef Py_ssize_t input_count = self.plan.input_count
        cdef bint are_inputs_checked = self.shared_design is not None
        if are_inputs_checked:
            weights = self.shared_design.get_weight_column()
        elif self.design.has_invalid_weights(weights, row_count):
            return False
        if not self.plan.shape.is_univariate:
            if not self.design.select_rows(self.columns, input_count + 1, weights, row_count):
                return False
            find_lane_range(
                self.columns[input_count], self.design.weights, row_count, self.target_statistics
            )
            return True
        if are_inputs_checked:  # a constant in each call
            return scan_univariate_rows(
                self.columns, weights, row_count, False, self.design.statistics,
                self.target_statistics, self.design.weights,
            )
        return scan_univariate_rows(
            self.columns, weights, row_count, True, self.design.statistics,
            self.target_statistics, self.design.weights,
        )
