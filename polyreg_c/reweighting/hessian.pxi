# The Hessian ΦᵀHΦ of a loss with row curvatures H, from the moment kernel, and its Cholesky factor.
#
# For multinomial logistic regression with K classes, class 0 has logit 0 and each other class has
# a block of coefficients. Since p_k (1 - p_k) is the sum of p_k p_l over l != k, the Hessian is
#
#     the sum over pairs k < l of (e_k - e_l) (e_k - e_l)ᵀ ⊗ Φᵀ diag(w p_k p_l) Φ,   with e_0 = 0,
#
# which takes one set of moments, with non-negative weights, for each pair. Any loss of a single
# polynomial is the case K = 2.

# A float64 factor is used while it leaves three digits in a step: later steps correct the rest.
cdef double MAX_FLOAT64_HESSIAN_CONDITION = 1e-3 / DBL_EPSILON
# In double-double, this fraction of the diagonal is added to it (Levenberg and Marquardt), which is
# 1e4 times the roundoff. A direction without curvature then has a non-zero pivot and a finite step.
cdef double HESSIAN_REGULARIZATION = 1e-27
# Scales the norms that pivots are compared with, so that no regularized pivot counts as unresolved.
cdef double REGULARIZED_NORM_FACTOR = 2.0 ** -40


cdef int accumulate_weighted_moments(
    MomentPlan plan, Tile tile, const double* weights, Span moments
) except -1 nogil:
    """Add the moments of a normalized tile with the given weights. The plan has no targets."""
    cdef Span constant = get_row(tile.workspace, plan.tree.nodes[0].slot)
    cdef Py_ssize_t vector, i
    for vector in range(count_vectors(tile.padded_row_count)):
        i = vector * LANE_COUNT
        span_store_full(constant, i, dd_from_vector(simd_sqrt(simd_load(weights + i))))
    plan.tree.multiply_parents(tile.workspace, tile.values, tile.padded_row_count)
    return plan.accumulate_moments(tile, moments)


cdef void add_moments_to_block(
    MomentPlan plan, Span moments, Matrix hessian, Py_ssize_t row_block, Py_ssize_t column_block
) noexcept nogil:
    """Add the Gram matrix of `moments` to a diagonal block, or subtract it from another block."""
    cdef Py_ssize_t term_count = plan.tree.column_count
    cdef bint is_diagonal = row_block == column_block
    cdef double sign = 1 if is_diagonal else -1
    cdef Py_ssize_t i, j, index
    cdef DoubleDouble moment
    cdef Span out
    for i in range(term_count):
        out = span_slice(get_row(hessian, row_block * term_count + i), column_block * term_count)
        for j in range(i if is_diagonal else 0, term_count):
            index = plan.moment_indices[i, j]
            if out.low_offset:
                moment = span_get(moments, index)
                span_increment(out, j, moment if is_diagonal else dd_negate(moment))
            else:
                out.high[j] += sign * moments.high[index]


cdef double factorize_hessian_in_place(
    SymmetricUpdate update, const uint8_t[::1] independent_mask, double* scratch
) except -1 nogil:
    """Factorize the upper triangle, and return the condition number with unit diagonal.

    The result is infinite if the factor is not accurate enough to use. Terms outside
    `independent_mask`, in every block, get a zero row. `scratch` holds 4 * order values.
    """
    cdef Matrix hessian = update.out
    cdef Py_ssize_t order = update.order
    cdef double* norms = scratch
    cdef double* pivot_norms = scratch + order
    cdef Span probe = make_span(scratch + 2 * order, order if hessian.low_offset else 0)
    cdef Span row
    cdef Py_ssize_t j
    for j in range(order):
        row = get_row(hessian, j)
        if not isfinite(row.high[j]):
            return INFINITY
        norms[j] = sqrt(row.high[j]) if independent_mask[j % independent_mask.shape[0]] else 0.0
        pivot_norms[j] = norms[j]
        if hessian.low_offset:
            span_increment(row, j, dd_from_double(HESSIAN_REGULARIZATION * row.high[j]))
            pivot_norms[j] *= REGULARIZED_NORM_FACTOR
    if factorize_columns(update, pivot_norms, None) < order:
        return INFINITY
    cdef double condition_number = estimate_inverse_norm(hessian, norms, probe, order)
    if hessian.low_offset or condition_number <= MAX_FLOAT64_HESSIAN_CONDITION:
        return condition_number
    return INFINITY


def factorize_hessian(
    MomentPlan plan, const double[:, :, ::1] pair_moments, const double[:, :, ::1] penalty,
    const double[:, ::1] class_coupling, const uint8_t[::1] independent_mask,
    bint use_double_double,
):
    """Return the Cholesky factor of Hessian + class_coupling ⊗ penalty, and its condition number.

    `pair_moments` has a row for each pair of classes, in the order (0, 1), (0, 2), (1, 2), (0, 3),
    and so on. `penalty` may be None. An infinite condition number means that the factor is invalid.
    """
    cdef str kernel = "factorize_hessian"
    cdef Py_ssize_t term_count = plan.tree.column_count
    cdef Py_ssize_t block_count = class_coupling.shape[0]
    cdef Py_ssize_t order = block_count * term_count
    cdef Py_ssize_t pair_count = block_count * (block_count + 1) // 2
    check_equal(kernel, "class_coupling.shape[1]", class_coupling.shape[1], block_count)
    check_equal(kernel, "pair_moments.shape[1]", pair_moments.shape[1], pair_count)
    check_equal(kernel, "pair_moments.shape[2]", pair_moments.shape[2], plan.moment_count)
    check_equal(kernel, "independent_mask.shape[0]", independent_mask.shape[0], term_count)
    cdef bint is_penalized = penalty is not None
    cdef Matrix penalty_matrix
    if is_penalized:
        check_equal(kernel, "penalty.shape[1]", penalty.shape[1], term_count)
        check_equal(kernel, "penalty.shape[2]", penalty.shape[2], term_count)
        penalty_matrix = as_matrix(penalty)
    factor = zeros((1 + use_double_double, order, order))
    cdef ScratchBuffer scratch = allocate_scratch(4 * order)
    cdef Matrix hessian = as_matrix(factor)
    cdef SymmetricUpdate update = SymmetricUpdate.create(hessian, order, order)
    cdef Matrix moments = as_matrix(pair_moments)
    cdef Py_ssize_t pair = 0
    cdef Py_ssize_t block, other, i
    cdef double operation_count = 0
    cdef double condition_number
    with nogil:
        for block in range(block_count):
            for other in range(-1, block):  # -1 is class 0, which has no block
                add_moments_to_block(plan, get_row(moments, pair), hessian, block, block)
                if other >= 0:
                    add_moments_to_block(plan, get_row(moments, pair), hessian, other, other)
                    add_moments_to_block(plan, get_row(moments, pair), hessian, other, block)
                pair += 1
                check_signals_periodically(&operation_count, 20.0 * term_count * term_count)
            for other in range(block + 1 if is_penalized else 0):
                for i in range(term_count):
                    span_axpy(
                        span_slice(get_row(hessian, other * term_count + i), block * term_count),
                        dd_from_double(class_coupling[other, block]),
                        get_row(penalty_matrix, i),
                        term_count,
                    )
        condition_number = factorize_hessian_in_place(update, independent_mask, scratch.data)
    return factor, condition_number
