# The Cholesky factor U of H + diag(l2) over a changing subset of the terms of a Gram matrix H.

cdef enum:
    # From this many terms, one blocked factorization is faster than appending them one by one.
    MIN_BLOCKED_TERM_COUNT = 32

# A squared pivot below this multiple of its roundoff has fewer than three correct digits, and the
# term is treated as dependent on the active terms.
cdef double MIN_PIVOT_TO_ROUNDOFF_RATIO = 1e3


@cython.final
cdef class ActiveSet:
    """The first `count` elements of `terms` are the active terms, in the order of `factor`.

    The caller keeps `gram`, `norms` and `l2` alive, and calls `clear` when it changes `l2`.
    """

    cdef ScratchBuffer vector_buffer, factor_buffer
    cdef SymmetricUpdate update
    cdef Matrix gram, factor
    cdef const double* norms  # the roundoff of `gram` is relative to these
    cdef const double* l2
    cdef double min_squared_sine  # of a term that may be appended
    cdef Py_ssize_t term_count, count
    cdef Py_ssize_t* terms
    cdef Py_ssize_t* is_active  # for each term of `gram`
    cdef double* pivot_norms

    @staticmethod
    cdef ActiveSet create(
        Matrix gram, Py_ssize_t term_count, const double* norms, const double* l2,
        double relative_roundoff,
    ):
        cdef ActiveSet active = ActiveSet.__new__(ActiveSet)
        cdef Py_ssize_t stride = term_count + CACHE_LINE_DOUBLES
        cdef Py_ssize_t low_offset = term_count * stride if gram.low_offset else 0
        active.gram = gram
        active.term_count = term_count
        active.norms = norms
        active.l2 = l2
        active.min_squared_sine = MIN_PIVOT_TO_ROUNDOFF_RATIO * relative_roundoff
        active.vector_buffer = allocate_scratch(3 * term_count)
        cdef double* cursor = active.vector_buffer.data
        memset(cursor, 0, sizeof(double) * 3 * term_count)
        active.terms = <Py_ssize_t*>take_scratch(&cursor, term_count)
        active.is_active = <Py_ssize_t*>take_scratch(&cursor, term_count)
        active.pivot_norms = take_scratch(&cursor, term_count)
        active.factor_buffer = allocate_scratch(term_count * stride + low_offset)
        active.factor = make_matrix(active.factor_buffer.data, low_offset, stride)
        active.update = SymmetricUpdate.create(active.factor, term_count, term_count)
        return active

    cdef void clear(self) noexcept nogil:
        while self.count:
            self.count -= 1
            self.is_active[self.terms[self.count]] = False

    cdef inline DoubleDouble get_diagonal(self, Py_ssize_t j) noexcept nogil:
        return dd_add(matrix_get(self.gram, j, j), dd_from_double(self.l2[j]))

    cdef int fill(self, const double* coefficients) except -1 nogil:
        """If the set is empty and many coefficients are non-zero, add their terms at once.

        It ends before the first term that depends on the earlier ones.
        """
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t j, position, other
        cdef Span gram_row, row
        if self.count:
            return 0
        for j in range(self.term_count):
            if coefficients[j] != 0:
                self.terms[count] = j
                count += 1
        if count < MIN_BLOCKED_TERM_COUNT:
            return 0
        for position in range(count):
            j = self.terms[position]
            gram_row = get_row(self.gram, j)
            row = get_row(self.factor, position)
            for other in range(count):
                span_set(row, other, span_get(gram_row, self.terms[other]))
            span_set(row, position, self.get_diagonal(j))
            # Scaled so that the factorization's own limit on a pivot is min_squared_sine.
            self.pivot_norms[position] = (
                self.norms[j] * sqrt(self.min_squared_sine) / MIN_RESOLVED_SINE
            )
        self.update.order = count
        self.update.width = count
        self.count = factorize_columns(self.update, self.pivot_norms, None)
        for position in range(self.count):
            self.is_active[self.terms[position]] = True
        return 0

    cdef bint try_append(self, Py_ssize_t j, Span column) noexcept nogil:
        """Append term j, unless it depends on the active terms.

        Either way, terms[count] was set to j, and `column` is left as U⁻ᵀ H[active, j].
        """
        cdef Py_ssize_t count = self.count
        cdef Py_ssize_t position
        self.terms[count] = j
        for position in range(count):
            span_set(column, position, matrix_get(self.gram, j, self.terms[position]))
        substitute_forward(self.factor, column, count)
        cdef DoubleDouble squared_pivot = dd_subtract(
            self.get_diagonal(j), span_dot(column, column, count)
        )
        if not dd_to_double(squared_pivot) > self.min_squared_sine * self.norms[j] * self.norms[j]:
            return False
        for position in range(count):
            matrix_set(self.factor, position, count, span_get(column, position))
        matrix_set(self.factor, count, count, dd_sqrt(squared_pivot))
        self.is_active[j] = True
        self.count = count + 1
        return True

    cdef void remove(self, Py_ssize_t position) noexcept nogil:
        """Delete one column of the factor, and restore its triangular form."""
        cdef Py_ssize_t last = self.count - 1
        cdef Py_ssize_t i
        cdef Span row
        self.is_active[self.terms[position]] = False
        apply_givens_update(
            self.factor, get_row(self.factor, position), position + 1, self.count, self.count
        )
        for i in range(position):
            row = get_row(self.factor, i)
            span_copy(span_slice(row, position), span_slice(row, position + 1), last - position)
        for i in range(position, last):
            row = get_row(self.factor, i)
            span_copy(span_slice(row, i), span_slice(get_row(self.factor, i + 1), i + 1), last - i)
        memmove(
            self.terms + position, self.terms + position + 1, (last - position) * sizeof(Py_ssize_t)
        )
        self.count = last

    cdef double compute_min_squared_sine(self) noexcept nogil:
        """Return the smallest squared pivot of the factor, relative to its column's norm."""
        cdef double min_squared_sine = 1
        cdef Py_ssize_t position
        cdef double sine
        for position in range(self.count):
            sine = get_row(self.factor, position).high[position] / self.norms[self.terms[position]]
            min_squared_sine = min(min_squared_sine, sine * sine)
        return min_squared_sine
