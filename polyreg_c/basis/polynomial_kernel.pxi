# The kernel matrix ΦΦᵀ of all monomials, or of all interactions, without forming Φ.
#
# For rows x and x', let u = x * x' element by element. Then Σ φ(x) φ(x') over the terms of degree
# m is the complete homogeneous symmetric polynomial h[m](u); for interactions it is the elementary
# symmetric polynomial (the ANOVA kernel). Input j updates both by h[m] += u[j] * h[m - 1], with the
# new h[m - 1] for the first and the old one for the second.


cdef inline void update_symmetric_polynomials(
    vec* sums, const vec* products, int degree, bint include_powers
) noexcept nogil:
    """Add one input to h[1..degree], in `sums`. `include_powers` is a constant at each call."""
    cdef vec lower_degree[KERNEL_BLOCK_VECTORS]
    cdef vec old_sum, new_sum
    cdef int power, vector
    for vector in range(KERNEL_BLOCK_VECTORS):
        lower_degree[vector] = simd_broadcast(1)
    for power in range(degree):
        for vector in range(KERNEL_BLOCK_VECTORS):
            old_sum = sums[power * KERNEL_BLOCK_VECTORS + vector]
            new_sum = simd_fma(products[vector], lower_degree[vector], old_sum)
            sums[power * KERNEL_BLOCK_VECTORS + vector] = new_sum
            lower_degree[vector] = new_sum if include_powers else old_sum


def fill_polynomial_kernel(
    const double[:, ::1] inputs, int degree, bint include_powers, double[:, ::1] out,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Fill rows start..stop of the upper triangle of `out`, for the terms of degree 1..degree.

    `inputs` has a row for each input and a column for each sample, and is padded with zeros to a
    multiple of KERNEL_MATRIX_PADDING columns.
    """
    cdef str kernel = "fill_polynomial_kernel"
    cdef Py_ssize_t order = out.shape[0]
    check_at_least(kernel, "out.shape[1]", out.shape[1], order)
    check_at_least(kernel, "inputs.shape[1]", inputs.shape[1], order)
    check_equal(
        kernel, "inputs.shape[1] % KERNEL_MATRIX_PADDING",
        inputs.shape[1] % KERNEL_MATRIX_PADDING, 0,
    )
    check_in_range(kernel, "stop", stop, 0, order)
    cdef Py_ssize_t block_size = KERNEL_BLOCK_VECTORS * LANE_COUNT
    cdef ScratchBuffer buffer = allocate_scratch(degree * block_size)
    cdef vec* sums = <vec*>buffer.data
    cdef vec products[KERNEL_BLOCK_VECTORS]
    cdef vec total
    cdef Py_ssize_t block, first_column, row, column, input_index, vector, vector_count, power
    with nogil:
        for block in range(start // block_size, (order + block_size - 1) // block_size):
            first_column = block * block_size
            vector_count = min(
                <Py_ssize_t>KERNEL_BLOCK_VECTORS, count_vectors(order - first_column)
            )
            for row in range(start, min(stop, first_column + block_size)):
                memset(sums, 0, sizeof(double) * degree * block_size)
                for input_index in range(inputs.shape[0]):
                    for vector in range(KERNEL_BLOCK_VECTORS):
                        products[vector] = simd_broadcast(inputs[input_index, row]) * simd_load(
                            &inputs[input_index, first_column + vector * LANE_COUNT]
                        )
                    if include_powers:
                        update_symmetric_polynomials(sums, products, degree, include_powers=True)
                    else:
                        update_symmetric_polynomials(sums, products, degree, include_powers=False)
                for vector in range(vector_count):
                    total = simd_zero()
                    for power in range(degree):
                        total = total + sums[power * KERNEL_BLOCK_VECTORS + vector]
                    column = first_column + vector * LANE_COUNT
                    simd_store_partial(&out[row, column], total, order - column)
