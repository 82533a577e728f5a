# Least squares on few rows and terms in a single call, where Python's overhead would dominate.
#
# It chains the same steps as the general solver's double-double Cholesky path: normalize, sum the
# moments, check them, factorize, solve, and convert the coefficients to the user's units. Whatever
# needs a decision (an invalid value, a poor normalization, a small pivot) is left to that solver.

# Up to this condition number, the error of a double-double solution is below 1e-20, which is
# negligible without refinement.
cdef double MAX_SMALL_FIT_CONDITION_NUMBER = 1e11


@cython.final
cdef class SmallLeastSquaresSolver:
    """The solver for one set of terms, of at most UPDATE_BLOCK_ROWS columns. Thread-safe.

    `shift_steps` is None if the terms are not translation invariant.
    """

    cdef MomentPlan plan
    cdef TermTree constant_tree
    cdef const int32_t[:, ::1] shift_steps, factor_table
    cdef bint has_intercept
    cdef Py_ssize_t term_count, column_count, target_count
    cdef double min_residual_fraction

    def __cinit__(
        self, MomentPlan plan, TermTree constant_tree, shift_steps, factor_table, *,
        bint has_intercept, double min_residual_fraction,
    ):
        """A residual norm below `min_residual_fraction` of Σ |c| ‖φ‖ is recomputed from rows."""
        cdef str kernel = "SmallLeastSquaresSolver"
        self.plan = plan
        self.constant_tree = constant_tree
        self.shift_steps = shift_steps
        self.factor_table = factor_table
        self.has_intercept = has_intercept
        self.min_residual_fraction = min_residual_fraction
        self.term_count = plan.tree.column_count
        self.column_count = self.term_count - (not has_intercept)
        self.target_count = plan.target_count
        check_in_range(kernel, "the column count", self.term_count, 1, UPDATE_BLOCK_ROWS)
        check_equal(kernel, "factor_table.shape[0]", self.factor_table.shape[0], self.term_count)

    def solve(self, Table table):
        """Return None, or the tuple of results that _solvers/small_least_squares.py unpacks."""
        cdef Py_ssize_t term_count = self.term_count
        cdef Py_ssize_t target_count = self.target_count
        cdef Py_ssize_t width = term_count + target_count
        cdef Py_ssize_t gram_size = (term_count + 1) * width
        cdef Py_ssize_t moment_count = self.plan.moment_count
        cdef Py_ssize_t scratch_size = (
            2 * moment_count + 2 * gram_size + 3 * width + table.input_count
        )
        cdef ScratchBuffer buffer = allocate_scratch(scratch_size)
        memset(buffer.data, 0, scratch_size * sizeof(double))
        cdef Span moments = make_span(buffer.data, moment_count)
        cdef Matrix factor = make_matrix(moments.high + 2 * moment_count, gram_size, width)
        cdef double* norms = factor.high + 2 * gram_size
        cdef Span vector = make_span(norms + width, width)
        cdef const double* zero_origin = vector.high + 2 * width

        normalization_array = zeros((NORMALIZATION_ROW_COUNT, table.column_count))
        column_sum_array = allocate_column_sums(table)
        cdef double[:, ::1] normalization = normalization_array
        cdef double[:, ::1] column_sums = column_sum_array
        fill_normalization(table, self.shift_steps is not None, self.has_intercept, normalization)
        self.plan.sum_rows(table, normalization, 0, table.row_count, moments, column_sums)
        if not is_normalization_adequate(normalization, column_sums, self.plan.tree.depth):
            return None
        if has_near_constant_column(column_sums):
            return None

        gram_array = empty((2, term_count + 1, width))
        self.plan.fill_gram(moments, factor)
        memcpy(get_array_data(gram_array), factor.high, 2 * gram_size * sizeof(double))
        if not self.factorize_if_well_conditioned(factor, norms, vector):
            return None
        coefficient_array = zeros((2, target_count, term_count))
        cdef Matrix coefficients = make_matrix(
            get_array_data(coefficient_array), target_count * term_count, term_count
        )
        cdef double cancellation = solve_targets(
            factor, self.column_count, term_count, target_count, norms, coefficients
        )

        residual_norm_array = empty(target_count)
        raw_coefficient_array = empty((target_count, term_count))
        cdef double* residual_norms = get_array_data(residual_norm_array)
        cdef double* raw_coefficients = get_array_data(raw_coefficient_array)
        cdef double min_fraction = self.min_residual_fraction * (1 + cancellation)
        cdef bint are_residuals_accurate = True
        cdef Py_ssize_t target
        for target in range(target_count):
            residual_norms[target] = get_row(factor, term_count).high[term_count + target]
            if residual_norms[target] < min_fraction * norms[term_count + target]:
                are_residuals_accurate = False
            span_copy(vector, get_row(coefficients, target), term_count)
            self.convert_to_user_units(
                vector, normalization, table.input_count + target, zero_origin,
                raw_coefficients + target * term_count,
            )
        cdef const double* products
        if not are_residuals_accurate:
            product_array = compute_residual_products(
                table, normalization_array, self.plan.tree, coefficient_array, self.constant_tree,
                0, table.row_count,
            )
            products = get_array_data(product_array)  # Σ w r and Σ w r² for each target
            for target in range(target_count):
                residual_norms[target] = sqrt(products[2 * target + 1])
        return (
            normalization_array, column_sum_array, gram_array, coefficient_array,
            raw_coefficient_array, residual_norm_array, cancellation,
        )

    cdef int factorize_if_well_conditioned(
        self, Matrix factor, double* norms, Span scratch
    ) except -1:
        """Factorize in place. Return whether every column is independent beyond doubt."""
        cdef Py_ssize_t width = self.term_count + self.target_count
        cdef Py_ssize_t j
        compute_column_norms(factor, self.term_count, width, False, norms)
        cdef SymmetricUpdate update = SymmetricUpdate.create(factor, self.column_count, width)
        if factorize_columns(update, norms, None) < self.column_count:
            return False
        for j in range(self.column_count):
            if not get_row(factor, j).high[j] > MIN_INDEPENDENT_SINE * norms[j]:
                return False
        compute_residual_norms(factor, self.column_count, self.term_count, width)
        # The high plane gives the order of magnitude, at a fraction of the latency.
        factor.low_offset = 0
        scratch.low_offset = 0
        return estimate_inverse_norm(factor, norms, scratch, self.column_count) <= (
            MAX_SMALL_FIT_CONDITION_NUMBER
        )

    cdef int convert_to_user_units(
        self, Span coefficients, const double[:, ::1] normalization, Py_ssize_t target_column,
        const double* zero_origin, double* out,
    ) except -1:
        """Write one target's coefficients about the origin 0 to `out`. Overwrites the argument."""
        if self.shift_steps is not None:
            shift_term_rows(
                make_matrix(coefficients.high, coefficients.low_offset, 1), 1, self.shift_steps,
                &normalization[ORIGIN, 0], zero_origin, &normalization[SCALE, 0], False,
            )
        denormalize_target(
            coefficients, self.term_count, 0 if self.has_intercept else self.column_count,
            normalization[ORIGIN, target_column], normalization[SCALE, target_column],
        )
        unscale_terms(coefficients.high, self.factor_table, &normalization[SCALE, 0], out)
        return 0
