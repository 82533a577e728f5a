# The decision whether a column of a factorization depends on the earlier columns.
#
# The pivot U[j, j] is the norm on the rows of the null polynomial q: term j minus its projection on
# the earlier terms. The column is dependent if rounding the user's inputs can explain that norm. A
# relative error δᵢ in input i changes q by δᵢ xᵢ ∂q/∂xᵢ, whose norm follows from U as well.
# The ratio of a pivot to its column's norm is the sine of the angle to the earlier columns.

cdef enum RankDecision:
    KEEP_COLUMN
    DROP_COLUMN
    UNDECIDED_COLUMN  # the working precision cannot tell

# Above this sine a column is independent: its square, 1e-8, is far above the roundoff of a Gram
# matrix in either precision.
cdef const double MIN_INDEPENDENT_SINE = 1e-4
# Without a rank test, a column is kept down to this sine. Its square, 1e-14, is 45 times the
# float64 epsilon: a smaller pivot may be nothing but roundoff.
cdef double MIN_RESOLVED_SINE = 1e-7
# The roundoff of a double-double pivot, relative to Σ |q| ‖φ‖. Cholesky computes the pivot's
# square, and so resolves half as many digits as QR.
cdef double QR_PIVOT_ROUNDOFF = 1e-30
cdef double CHOLESKY_PIVOT_ROUNDOFF = 1e-15
# A pivot is kept only if it is known to about 3%.
cdef double MIN_RESOLVED_PIVOT_RATIO = 30
# In an ill-conditioned basis, the sine falls by less than this factor from a term's parents to the
# term. At a dependent term it falls by more.
cdef double MAX_SINE_DECAY = 1e3
# If an input's coarse rounding would make a pivot this many times larger than it is, that input is
# exact (such as a set point), and the pivot is a real difference from it.
cdef double MAX_ROUNDING_TO_PIVOT_RATIO = 100


cdef void fill_null_vector(Matrix factor, Py_ssize_t column, Span vector) noexcept nogil:
    """Set vector[0..column] to the coefficients of that column's null polynomial."""
    cdef Py_ssize_t i
    for i in range(column):
        span_set(vector, i, dd_negate(matrix_get(factor, i, column)))
    substitute_backward(factor, vector, column)
    span_set(vector, column, dd_from_double(1))


def compute_null_vectors(const double[:, :, ::1] factor, const Py_ssize_t[::1] columns):
    """Return the null polynomial of each of `columns`, as rows in the precision of `factor`."""
    cdef Py_ssize_t term_count = factor.shape[1] - 1
    cdef Py_ssize_t i
    cdef double operation_count = 0
    check_at_least("compute_null_vectors", "factor.shape[2]", factor.shape[2], term_count)
    for i in range(columns.shape[0]):
        check_in_range("compute_null_vectors", "a column", columns[i], 0, term_count - 1)
    result = zeros((factor.shape[0], columns.shape[0], term_count))
    cdef Matrix vectors = as_matrix(result)
    with nogil:
        for i in range(columns.shape[0]):
            fill_null_vector(as_matrix(factor), columns[i], get_row(vectors, i))
            check_signals_periodically(&operation_count, 4.0 * columns[i] * columns[i])
    return result


@cython.final
cdef class RankTest:
    """The rank decisions of one factorization.

    Row j of `factor_table` has the inputs of term j, padded with -1, and the same element of
    `parent_table` the column of the term without that factor, or -1. Neither is checked for range.

    `input_offsets` is origin * scale, and `rounding_errors` the relative error of each input.
    `typical_norms` is the norm that each term would have without outliers. A column is
    never dropped if `penalized_mask` marks it, or if its pivot exceeds `max_sine` times either
    norm. With `drops_multiples`, each multiple of a dropped term is dropped.

    If `tentative_tolerances` is given, an undecided column is dropped, and that array gets the norm
    below which its null polynomial would confirm the decision.
    """

    cdef const int32_t[:, ::1] factor_table, parent_table
    cdef const double[::1] input_offsets, rounding_errors, typical_norms
    cdef const uint8_t[::1] penalized_mask
    cdef double[::1] tentative_tolerances
    cdef double max_sine
    cdef bint drops_multiples, is_from_qr
    cdef ScratchBuffer buffer
    cdef Span null_vector, derivative

    def __cinit__(
        self, factor_table, parent_table, *, input_offsets, rounding_errors, typical_norms,
        penalized_mask, tentative_tolerances, double max_sine, bint drops_multiples,
        bint is_from_qr,
    ):
        self.factor_table = factor_table
        self.parent_table = parent_table
        self.input_offsets = input_offsets
        self.rounding_errors = rounding_errors
        self.typical_norms = typical_norms
        self.penalized_mask = penalized_mask
        self.tentative_tolerances = tentative_tolerances
        self.max_sine = max_sine
        self.drops_multiples = drops_multiples
        self.is_from_qr = is_from_qr
        cdef Py_ssize_t term_count = self.factor_table.shape[0]
        self.buffer = allocate_scratch(4 * term_count)
        self.null_vector = make_span(self.buffer.data, term_count)
        self.derivative = make_span(self.buffer.data + 2 * term_count, term_count)

    cdef int check_shape(self, Py_ssize_t term_count) except -1:
        cdef str kernel = "RankTest"
        check_equal(kernel, "factor_table.shape[0]", self.factor_table.shape[0], term_count)
        check_equal(kernel, "parent_table.shape[0]", self.parent_table.shape[0], term_count)
        check_equal(kernel, "typical_norms.shape[0]", self.typical_norms.shape[0], term_count)
        check_equal(
            kernel, "parent_table.shape[1]", self.parent_table.shape[1], self.factor_table.shape[1]
        )
        check_equal(
            kernel, "rounding_errors.shape[0]", self.rounding_errors.shape[0],
            self.input_offsets.shape[0],
        )
        if self.penalized_mask is not None:
            check_equal(kernel, "penalized_mask.shape[0]", self.penalized_mask.shape[0], term_count)
        if self.tentative_tolerances is not None:
            check_equal(
                kernel, "tentative_tolerances.shape[0]", self.tentative_tolerances.shape[0],
                term_count,
            )
        return 0

    cdef double find_min_parent_sine(
        self, Matrix factor, const double* norms, Py_ssize_t column
    ) noexcept nogil:
        """Return the least sine among the term's parents, which is 0 if one was dropped.

        A term without an earlier parent takes all the earlier independent columns instead.
        """
        cdef double min_sine = INFINITY
        cdef double pivot
        cdef Py_ssize_t position, parent
        for position in range(self.parent_table.shape[1]):
            parent = self.parent_table[column, position]
            if 0 <= parent < column:
                pivot = fabs(get_row(factor, parent).high[parent])
                min_sine = min(min_sine, pivot / norms[parent] if pivot else 0.0)
        if min_sine < INFINITY:
            return min_sine
        for parent in range(column):
            pivot = fabs(get_row(factor, parent).high[parent])
            if pivot:
                min_sine = min(min_sine, pivot / norms[parent])
        return min(min_sine, 1.0)

    cdef void fill_derivative(self, Py_ssize_t column, Py_ssize_t input_index) noexcept nogil:
        """Set `derivative` to the coefficients of x ∂q/∂x, for the input x before centering."""
        cdef DoubleDouble offset = dd_from_double(self.input_offsets[input_index])
        cdef DoubleDouble coefficient
        cdef Py_ssize_t term, position, parent
        span_fill(self.derivative, dd_zero(), column + 1)
        for term in range(column + 1):
            for position in range(self.factor_table.shape[1]):
                if self.factor_table[term, position] == input_index:
                    coefficient = span_get(self.null_vector, term)
                    span_increment(self.derivative, term, coefficient)
                    parent = self.parent_table[term, position]
                    if 0 <= parent < term:
                        span_increment(self.derivative, parent, dd_multiply(offset, coefficient))

    cdef double propagate_input_errors(
        self, Matrix factor, const double* norms, Py_ssize_t column, double pivot,
        double roundoff, bint use_rounding_errors, bint is_upper_bound,
    ) noexcept nogil:
        """Return the norm of the change in q from the errors of all inputs, in quadrature.

        The upper bound ignores cancellation among the terms, and is `column` times cheaper.
        """
        cdef double squares = 0
        cdef double input_error, norm
        cdef bint is_coarse
        cdef Py_ssize_t input_index
        for input_index in range(self.input_offsets.shape[0]):
            self.fill_derivative(column, input_index)
            if is_upper_bound:
                norm = compute_cancellation_bound(self.derivative, norms, column)
            else:
                norm = compute_polynomial_norm(self.derivative, factor, column, pivot)
            input_error = self.rounding_errors[input_index]
            is_coarse = (
                use_rounding_errors
                and input_error > INPUT_ROUNDOFF
                and (is_upper_bound or input_error * norm <= MAX_ROUNDING_TO_PIVOT_RATIO * pivot)
            )
            if not is_coarse:
                input_error = min(input_error, roundoff)
            squares += input_error * norm * input_error * norm
        return sqrt(squares)

    cdef RankDecision classify(
        self, Matrix factor, const double* norms, Py_ssize_t column, double pivot
    ) noexcept nogil:
        """Decide on a column with a finite, non-zero norm."""
        cdef double sine = pivot / norms[column]
        if sine > self.max_sine and not self.drops_multiples:
            return KEEP_COLUMN
        cdef double parent_sine = self.find_min_parent_sine(factor, norms, column)
        if parent_sine == 0 and self.drops_multiples:
            return DROP_COLUMN
        if sine > self.max_sine:
            return KEEP_COLUMN
        if not factor.low_offset:  # float64 cannot resolve such a pivot
            return self.defer_decision(column, 0)

        cdef bint is_penalized = self.penalized_mask is not None and self.penalized_mask[column]
        if pivot == 0 and self.is_from_qr and not is_penalized:  # dropped from this factor before
            return DROP_COLUMN
        # A usable Cholesky factor is well enough conditioned for its high plane to give the bound.
        cdef Matrix estimate_factor = factor
        cdef Span estimate = self.null_vector
        if not self.is_from_qr:
            estimate_factor.low_offset = 0
            estimate.low_offset = 0
        fill_null_vector(estimate_factor, column, estimate)
        cdef double bound = compute_cancellation_bound(estimate, norms, column)
        cdef double pivot_error = bound * (
            QR_PIVOT_ROUNDOFF if self.is_from_qr else CHOLESKY_PIVOT_ROUNDOFF
        )
        cdef bint is_resolved = pivot > MIN_RESOLVED_PIVOT_RATIO * pivot_error
        if is_penalized:
            return KEEP_COLUMN if is_resolved else UNDECIDED_COLUMN

        # Small parent sines indicate ill-conditioning rather than dependence, and outliers inflate
        # every norm but the typical one. Neither applies to a multiple of a dropped term.
        cdef double roundoff = INPUT_ROUNDOFF
        cdef double max_tolerance = INFINITY
        if parent_sine > 0:
            roundoff *= min(1.0, MAX_SINE_DECAY * parent_sine)
            if self.typical_norms[column] > 0:
                max_tolerance = self.max_sine * self.typical_norms[column]
        cdef double max_pivot = max(pivot, pivot_error)
        cdef double tolerance = min(roundoff * bound, max_tolerance)
        if max_pivot <= tolerance:
            return DROP_COLUMN
        if self.tentative_tolerances is not None and pivot <= pivot_error:
            return self.defer_decision(column, tolerance)
        # Few digits explain a column only where the sine collapses: x = 0.1, 0.2, ... is exact.
        cdef bint is_collapse = (
            parent_sine == 0 or sine <= parent_sine / MAX_SINE_DECAY or self.is_linear(column)
        )
        if not self.is_from_qr:
            memset(estimate.high + self.null_vector.low_offset, 0, (column + 1) * sizeof(double))
        if max_pivot <= max_tolerance and max_pivot <= self.propagate_input_errors(
            factor, norms, column, pivot, roundoff, is_collapse, is_upper_bound=True
        ):
            fill_null_vector(factor, column, self.null_vector)
            if max_pivot <= self.propagate_input_errors(
                factor, norms, column, pivot, roundoff, is_collapse, is_upper_bound=False
            ):
                return DROP_COLUMN
        return KEEP_COLUMN if is_resolved else self.defer_decision(column, tolerance)

    cdef inline bint is_linear(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t width = self.factor_table.shape[1]
        return width == 1 or self.factor_table[column, width - 2] < 0

    cdef RankDecision defer_decision(self, Py_ssize_t column, double tolerance) noexcept nogil:
        if self.tentative_tolerances is None:
            return UNDECIDED_COLUMN
        self.tentative_tolerances[column] = tolerance
        return DROP_COLUMN


cdef inline double compute_cancellation_bound(
    Span coefficients, const double* norms, Py_ssize_t last_column
) noexcept nogil:
    """Return Σ |c| ‖φ‖ over the columns up to and including `last_column`."""
    cdef double bound = 0
    cdef Py_ssize_t j
    for j in range(last_column + 1):
        bound += fabs(coefficients.high[j]) * norms[j]
    return bound


cdef double compute_polynomial_norm(
    Span coefficients, Matrix factor, Py_ssize_t last_column, double last_pivot
) noexcept nogil:
    """Return ‖Φc‖ = ‖Uc‖, where the rows of U before `last_column` are finished."""
    cdef double component = last_pivot * coefficients.high[last_column]
    cdef double squares = component * component
    cdef Span row
    cdef Py_ssize_t i
    for i in range(last_column):
        row = span_slice(get_row(factor, i), i)
        if row.high[0] != 0:
            component = dd_to_double(
                span_dot(row, span_slice(coefficients, i), last_column + 1 - i)
            )
            squares += component * component
    return sqrt(squares)


cdef RankDecision classify_pivot(
    RankTest rank_test, Matrix factor, const double* norms, Py_ssize_t column, double pivot
) noexcept nogil:
    """Decide on a column with U[j, j] = pivot. `rank_test` may be None."""
    if norms[column] == 0:
        return DROP_COLUMN
    if rank_test is None or not isfinite(norms[column]):
        return KEEP_COLUMN if pivot > MIN_RESOLVED_SINE * norms[column] else UNDECIDED_COLUMN
    return rank_test.classify(factor, norms, column, pivot)


def impose_linear_relation(
    double[:, :, ::1] gram, Py_ssize_t column, const Py_ssize_t[::1] term_indices,
    const double[:, :, ::1] coefficients,
):
    """Overwrite a row and column of an augmented Gram matrix with a combination of others.

    Term `column` is taken to be Σ coefficients[0, k] * term term_indices[k].
    """
    cdef str kernel = "impose_linear_relation"
    cdef Py_ssize_t term_count = gram.shape[1] - 1
    cdef Py_ssize_t width = gram.shape[2]
    cdef Py_ssize_t k
    check_at_least(kernel, "gram.shape[2]", width, term_count)
    check_in_range(kernel, "column", column, 0, term_count - 1)
    check_equal(kernel, "coefficients.shape[1]", coefficients.shape[1], 1)
    check_equal(kernel, "coefficients.shape[2]", coefficients.shape[2], term_indices.shape[0])
    for k in range(term_indices.shape[0]):
        check_in_range(kernel, "a term index", term_indices[k], 0, column - 1)
    cdef Matrix matrix = as_matrix(gram)
    cdef Span row = get_row(matrix, column)
    cdef Span weights = get_row(as_matrix(coefficients), 0)
    cdef DoubleDouble diagonal = dd_zero()
    with nogil:
        span_fill(row, dd_zero(), width)
        for k in range(term_indices.shape[0]):
            span_axpy(row, span_get(weights, k), get_row(matrix, term_indices[k]), width)
        for k in range(term_indices.shape[0]):
            diagonal = dd_multiply_add(
                span_get(weights, k), span_get(row, term_indices[k]), diagonal
            )
        span_set(row, column, diagonal)
        for k in range(term_count):
            matrix_set(matrix, k, column, span_get(row, k))
