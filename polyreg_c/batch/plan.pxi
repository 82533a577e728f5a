# What all fits of a batch share: the terms, the columns of the data, and the layout of the results.
#
# The batch kernels hold one fit in each SIMD lane. A "lane group" is LANE_COUNT fits that are
# solved together, and a `vec` is one quantity for each of them.

cpdef enum:
    BATCH_UNSOLVED = -1  # the rank of a fit that is left to the general solver

# One column of the data of a lane group: row i is the vector at data + i * stride.
cdef struct LaneColumn:
    const double* data
    Py_ssize_t stride

cdef enum:
    MAX_UNIVARIATE_DEGREE = 8  # up to this degree, the sums of powers are mostly in registers

# The dimensions of a problem. Kernels pass constant shapes for the most common problems, so that
# the compiler unrolls the loops over terms.
cdef struct BatchShape:
    Py_ssize_t input_count
    Py_ssize_t term_count  # including the constant, whether or not it is fitted
    Py_ssize_t coefficient_count
    Py_ssize_t moment_count
    # The terms are 1, x, ..., x**degree for a degree from 1 to MAX_UNIVARIATE_DEGREE, and there
    # are no low parts. Term k and moment k are then x**k.
    bint is_univariate
    bint is_penalized


cdef inline BatchShape make_univariate_shape(Py_ssize_t degree) noexcept nogil:
    """Return the shape of univariate least squares."""
    return BatchShape(
        input_count=1, term_count=degree + 1, coefficient_count=degree + 1,
        moment_count=2 * degree + 1, is_univariate=True, is_penalized=False,
    )


@cython.final
cdef class BatchPlan:
    """The problem that every fit of a batch solves. Thread-safe.

    The columns of the data are the inputs, the target, the weights if `is_weighted`, and the low
    parts of the inputs and the target if `has_low_parts`.

    `moment_tree` has every product of two terms, with the constant in slot 0, and
    `moment_indices` the slot of each Gram entry. `powers` has the exponents of each term.
    `shift_steps` are those of apply_taylor_shift; inputs are centered only if `shift_inputs`.
    `input_epsilons` are the relative precisions in which the inputs were stored.
    `stores_target_statistics` adds the results that only an estimator with many targets needs.
    """

    cdef TermTree tree, moment_tree
    cdef const int32_t[:, ::1] moment_indices, powers, shift_steps
    cdef const double[::1] input_epsilons
    cdef Py_ssize_t input_count, term_count, coefficient_count, constant_index, min_row_count
    cdef bint has_intercept, shift_inputs, is_weighted, has_low_parts, stores_target_statistics
    cdef double alpha
    cdef BatchShape shape
    cdef Py_ssize_t weight_column, first_low_column, column_count

    # The results have a column for each fit. BatchResults, in Python, describes them by name.
    cdef readonly dict result_rows  # the slice of rows of each
    cdef readonly Py_ssize_t result_row_count
    cdef readonly Py_ssize_t first_design_row  # later rows do not depend on the target's values
    cdef Py_ssize_t rank_row, residual_std_row, r2_row, target_sums_row
    cdef Py_ssize_t coefficient_row, raw_coefficient_row, stderr_row
    cdef Py_ssize_t target_product_row, target_normalization_row, residual_norm_row
    cdef Py_ssize_t target_squares_row
    cdef Py_ssize_t sample_count_row, log_weight_sum_row, input_sums_row, moment_row

    def __cinit__(
        self, *, TermTree tree not None, TermTree moment_tree not None, moment_indices, powers,
        shift_steps, input_epsilons, bint has_intercept, bint shift_inputs, bint is_weighted,
        bint has_low_parts, bint stores_target_statistics, double alpha, Py_ssize_t min_row_count,
    ):
        cdef str kernel = "BatchPlan"
        self.tree = tree
        self.moment_tree = moment_tree
        self.moment_indices = moment_indices
        self.powers = powers
        self.shift_steps = shift_steps
        self.input_epsilons = input_epsilons
        self.has_intercept = has_intercept
        self.shift_inputs = shift_inputs
        self.is_weighted = is_weighted
        self.has_low_parts = has_low_parts
        self.stores_target_statistics = stores_target_statistics
        self.alpha = alpha
        self.input_count = self.input_epsilons.shape[0]
        self.term_count = tree.column_count
        self.coefficient_count = self.term_count - 1 + has_intercept
        self.constant_index = tree.nodes[0].slot
        self.min_row_count = max(min_row_count, self.coefficient_count, 1)
        check_at_least(kernel, "input_epsilons.shape[0]", self.input_count, tree.input_count)
        check_at_least(kernel, "input_epsilons.shape[0]", self.input_count, moment_tree.input_count)
        check_at_least(kernel, "moment_tree.depth", moment_tree.depth, tree.depth)
        check_equal(kernel, "powers.shape[0]", self.powers.shape[0], self.term_count)
        check_equal(kernel, "powers.shape[1]", self.powers.shape[1], self.input_count)
        check_equal(kernel, "moment_indices.shape[0]", len(moment_indices), self.term_count)
        check_equal(kernel, "moment_indices.shape[1]", self.moment_indices.shape[1], len(powers))

        self.shape = BatchShape(
            input_count=self.input_count,
            term_count=self.term_count,
            coefficient_count=self.coefficient_count,
            moment_count=moment_tree.column_count,
            is_univariate=(
                self.input_count == 1
                and shift_inputs
                and not has_low_parts
                and 1 <= tree.depth <= MAX_UNIVARIATE_DEGREE
            ),
            is_penalized=alpha > 0,
        )
        if self.shape.is_univariate:
            check_equal(kernel, "tree.column_count", self.term_count, tree.depth + 1)
            check_equal(kernel, "the moment count", self.shape.moment_count, 2 * tree.depth + 1)

        self.weight_column = self.input_count + 1
        self.first_low_column = self.weight_column + is_weighted
        self.column_count = self.first_low_column + has_low_parts * (self.input_count + 1)

        self.result_rows = {}
        self.rank_row = self.add_result("ranks", 1)
        self.residual_std_row = self.add_result("residual_std", 1)
        self.r2_row = self.add_result("r2", 1)
        self.target_sums_row = self.add_result("target_sums", COLUMN_SUMS_ROW_COUNT)
        self.coefficient_row = self.add_result("coefficients", self.term_count)
        self.raw_coefficient_row = self.add_result("raw_coefficients", self.term_count)
        self.stderr_row = self.add_result("stderr", self.term_count)
        if stores_target_statistics:
            self.target_product_row = self.add_result("target_products", self.term_count)
            self.target_normalization_row = self.add_result(
                "target_normalization", NORMALIZATION_ROW_COUNT
            )
            self.residual_norm_row = self.add_result("residual_norms", 1)
            self.target_squares_row = self.add_result("target_squares", 1)
        self.first_design_row = self.result_row_count
        self.sample_count_row = self.add_result("sample_counts", 1)
        if is_weighted:
            self.log_weight_sum_row = self.add_result("log_weight_sums", 1)
        self.input_sums_row = self.add_result(
            "input_sums", COLUMN_SUMS_ROW_COUNT * self.input_count
        )
        self.moment_row = self.add_result("moments", moment_tree.column_count)

    cdef Py_ssize_t add_result(self, str name, Py_ssize_t row_count) except -1:
        """Append `row_count` rows to the results, and return the index of the first."""
        cdef Py_ssize_t first_row = self.result_row_count
        self.result_row_count += row_count
        self.result_rows[name] = slice(first_row, self.result_row_count)
        return first_row

    cdef inline void evaluate_terms(
        self, BatchShape shape, const vec* point, vec* out
    ) noexcept nogil:
        """Fill `out` with the value of each slot's term at `point`."""
        cdef const TermNode* nodes = self.tree.nodes
        cdef Py_ssize_t i
        if shape.is_univariate:
            out[0] = simd_broadcast(1)
            for i in range(1, shape.term_count):
                out[i] = out[i - 1] * point[0]
            return
        out[self.constant_index] = simd_broadcast(1)
        for i in range(1, self.tree.node_count):
            out[nodes[i].slot] = out[nodes[i].parent_slot] * point[nodes[i].input_index]

    cdef inline void shift_coefficients(
        self, BatchShape shape, vec* coefficients, const vec* new_origin
    ) noexcept nogil:
        """Apply the Taylor shift to `new_origin`, a point in the normalized inputs, in place."""
        cdef const int32_t* step
        cdef Py_ssize_t i, power
        cdef vec distance = new_origin[0]
        if shape.is_univariate:
            for i in range(shape.term_count - 1):
                for power in range(shape.term_count - 2, i - 1, -1):
                    coefficients[power] = simd_fma(
                        distance, coefficients[power + 1], coefficients[power]
                    )
            return
        for i in range(self.shift_steps.shape[0] if self.shift_inputs else 0):
            step = &self.shift_steps[i, 0]
            coefficients[step[STEP_LOWER_TERM]] = simd_fma(
                new_origin[step[STEP_INPUT]], coefficients[step[STEP_UPPER_TERM]],
                coefficients[step[STEP_LOWER_TERM]],
            )
