# The roots of p(u) = y for the univariate polynomials of a batch, in the normalized input u.
#
# Between consecutive roots of its derivative a polynomial is monotonic, so it has at most one root
# there. Applying that to each derivative in turn, from the highest, isolates the turning points of
# p. Each root is found by Newton's method, safeguarded by bisection of its bracket.

cdef enum:
    MAX_ROOT_STEP_COUNT = 120  # bisection alone needs about 55

# Newton's method converges quadratically, so after a step of this fraction of the bracket's
# initial width the error is below the roundoff.
cdef double ROOT_STEP_TOLERANCE = 1e-11

# The roundoff of Horner's rule, relative to the largest value of the curve. A value this far past
# the end of an interval still belongs to it.
cdef double BATCH_EVALUATION_ROUNDOFF = 16 * DBL_EPSILON

cdef struct LanePolynomial:
    DoubleDouble* coefficients  # of the powers 0..degree
    Py_ssize_t degree
    bint use_double_double


cdef inline vec evaluate_with_slope(
    LanePolynomial polynomial, vec u, vec target, vec* slope
) noexcept nogil:
    """Return p(u) - target, and set `slope` to p'(u)."""
    cdef DoubleDouble value = polynomial.coefficients[polynomial.degree]
    cdef vec derivative = simd_zero()
    cdef Py_ssize_t power
    for power in range(polynomial.degree - 1, -1, -1):
        derivative = simd_fma(derivative, u, value.high)
        if polynomial.use_double_double:
            value = dd_multiply_add(value, dd_from_vector(u), polynomial.coefficients[power])
        else:
            value.high = simd_fma(value.high, u, polynomial.coefficients[power].high)
    slope[0] = derivative
    return (value.high - target) + value.low


cdef inline vec find_bracketed_root(
    LanePolynomial polynomial, vec target, vec lower, vec upper, vec lower_error, vec upper_error,
    vec is_active,
) noexcept nogil:
    """Solve p(u) = target in the active lanes, given p - target at the ends of each bracket."""
    cdef vec one = simd_broadcast(1)
    cdef vec tolerance = simd_broadcast(ROOT_STEP_TOLERANCE) * (upper - lower)
    cdef vec direction = simd_select_positive(upper_error - lower_error, one, -one)
    cdef vec u = lower + (upper - lower) * (lower_error / (lower_error - upper_error))
    cdef vec error, slope, proposal, is_outside
    cdef int _
    u = simd_min(simd_max(u, lower), upper)
    for _ in range(MAX_ROOT_STEP_COUNT):
        if not lanes_have_any(is_active):
            break
        error = evaluate_with_slope(polynomial, u, target, &slope)
        upper = simd_select_positive(direction * error, u, upper)
        lower = simd_select_positive(-direction * error, u, lower)
        proposal = u - lanes_keep(simd_abs(error), error / slope)
        is_outside = lanes_are_greater(lower, proposal) + lanes_are_greater(proposal, upper)
        proposal = simd_select_positive(is_outside, simd_broadcast(0.5) * (lower + upper), proposal)
        proposal = simd_select_positive(is_active, proposal, u)
        is_active = lanes_are_greater(simd_abs(proposal - u), tolerance)
        u = proposal
    return u


cdef inline void gather_lane_polynomial(
    const double[:, :, ::1] coefficients, const char** addresses, LanePolynomial polynomial
) noexcept nogil:
    """Load the polynomials whose constant terms are at `addresses`."""
    cdef Py_ssize_t power, offset
    for power in range(coefficients.shape[1]):
        offset = power * coefficients.strides[1]
        polynomial.coefficients[power] = dd_from_vector(simd_gather_double(addresses, offset))
        if polynomial.use_double_double:
            polynomial.coefficients[power].low = simd_gather_double(
                addresses, coefficients.strides[0] + offset
            )


cdef LanePolynomial allocate_lane_polynomial(
    LaneArena arena, const double[:, :, ::1] coefficients
) except *:
    cdef LanePolynomial polynomial
    polynomial.coefficients = <DoubleDouble*>arena.allocate(2 * coefficients.shape[1])
    polynomial.degree = coefficients.shape[1] - 1
    polynomial.use_double_double = coefficients.shape[0] == 2
    return polynomial


cdef void find_lane_knots(
    LanePolynomial polynomial, LanePolynomial derivative, vec* knots
) noexcept nogil:
    """Given the range in knots[0..1], fill knots[0..degree] with its ends and the turning points.

    A knot repeats the one before it where there are fewer turning points. `derivative` is scratch.
    """
    cdef vec zero = simd_zero()
    cdef vec range_stop = knots[1]
    cdef vec lower, upper, lower_value, upper_value, slope, has_root, root
    cdef Py_ssize_t degree, order, power, factor, interval
    cdef DoubleDouble coefficient
    for degree in range(1, polynomial.degree):
        # The derivative of this degree is monotonic between the current degree + 1 knots.
        order = polynomial.degree - degree
        derivative.degree = degree
        for power in range(degree + 1):
            coefficient = polynomial.coefficients[power + order]
            for factor in range(power + 1, power + order + 1):
                coefficient = dd_multiply(coefficient, dd_from_double(factor))
            derivative.coefficients[power] = coefficient
        lower = knots[0]
        lower_value = evaluate_with_slope(derivative, lower, zero, &slope)
        for interval in range(degree):
            upper = knots[interval + 1]
            upper_value = evaluate_with_slope(derivative, upper, zero, &slope)
            has_root = simd_abs(
                lanes_are_greater(lower_value, zero) - lanes_are_greater(upper_value, zero)
            )
            root = find_bracketed_root(
                derivative, zero, lower, upper, lower_value, upper_value, has_root
            )
            knots[interval + 1] = simd_select_positive(has_root, root, knots[interval])
            lower = upper
            lower_value = upper_value
        knots[degree + 1] = range_stop


def find_batch_knots(
    const double[:, :, ::1] coefficients, double[:, :, ::1] knots, Py_ssize_t start, Py_ssize_t stop
):
    """Split the ranges of fits start..stop into intervals on which each is monotonic.

    `coefficients` has shape (planes, degree + 1, fits), by power. `knots` has shape
    (2, degree + 1, fits), with the ranges in knots[0, 0] and knots[0, 1]. knots[0] receives the
    ends of the intervals, some of which may be empty, and knots[1] the values there.
    """
    cdef str kernel = "find_batch_knots"
    cdef Py_ssize_t knot_count = coefficients.shape[1]
    check_at_least(kernel, "coefficients.shape[1]", knot_count, 2)
    check_equal(kernel, "knots.shape[0]", knots.shape[0], 2)
    check_equal(kernel, "knots.shape[1]", knots.shape[1], knot_count)
    check_in_range(kernel, "stop", stop, 0, min(coefficients.shape[2], knots.shape[2]))
    check_in_range(kernel, "start", start, 0, stop)
    cdef LaneArena arena = LaneArena()
    cdef LanePolynomial polynomial = allocate_lane_polynomial(arena, coefficients)
    cdef LanePolynomial derivative = allocate_lane_polynomial(arena, coefficients)
    cdef vec* lane_knots = arena.allocate(knot_count)
    cdef const char* addresses[MAX_LANE_COUNT]
    cdef Py_ssize_t lane, knot
    cdef vec slope, value
    with nogil:
        while start < stop:
            for lane in range(LANE_COUNT):
                addresses[lane] = <const char*>&coefficients[0, 0, min(start + lane, stop - 1)]
            gather_lane_polynomial(coefficients, addresses, polynomial)
            for knot in range(2):
                lane_knots[knot] = simd_load_partial(&knots[0, knot, start], stop - start)
            find_lane_knots(polynomial, derivative, lane_knots)
            for knot in range(knot_count):
                value = evaluate_with_slope(polynomial, lane_knots[knot], simd_zero(), &slope)
                simd_store_partial(&knots[0, knot, start], lane_knots[knot], stop - start)
                simd_store_partial(&knots[1, knot, start], value, stop - start)
            start += LANE_COUNT


def invert_batch(
    const double[:, :, ::1] normalization, const double[:, :, ::1] coefficients,
    const double[:, :, ::1] knots, const Py_ssize_t[::1] fit_indices, const double[::1] values,
    double[::1] out,
):
    """Set out[i] to the x at which fit fit_indices[i] equals values[i]; NaN unless it is unique.

    The arrays are those of evaluate_batch and find_batch_knots.
    """
    cdef str kernel = "invert_batch"
    cdef Py_ssize_t count = out.shape[0]
    cdef Py_ssize_t knot_count = coefficients.shape[1]
    cdef Py_ssize_t fit_count = coefficients.shape[2]
    check_at_least(kernel, "normalization.shape[0]", normalization.shape[0], SCALE + 1)
    check_equal(kernel, "normalization.shape[1]", normalization.shape[1], 1)
    check_equal(kernel, "normalization.shape[2]", normalization.shape[2], fit_count)
    check_at_least(kernel, "coefficients.shape[1]", knot_count, 2)
    check_equal(kernel, "knots.shape[0]", knots.shape[0], 2)
    check_equal(kernel, "knots.shape[1]", knots.shape[1], knot_count)
    check_equal(kernel, "knots.shape[2]", knots.shape[2], fit_count)
    check_equal(kernel, "fit_indices.shape[0]", fit_indices.shape[0], count)
    check_equal(kernel, "values.shape[0]", values.shape[0], count)
    check_fit_indices(kernel, fit_indices, fit_count)
    cdef LaneArena arena = LaneArena()
    cdef LanePolynomial polynomial = allocate_lane_polynomial(arena, coefficients)
    cdef const char* addresses[MAX_LANE_COUNT]
    cdef Py_ssize_t row_bytes = 8 * fit_count
    cdef Py_ssize_t vector, i, knot
    cdef vec target, start, stop, start_value, stop_value, margin, contains, match_count
    cdef vec lower, upper, lower_value, upper_value, is_unique, root
    with nogil:
        for vector in range(count_vectors(count)):
            i = vector * LANE_COUNT
            target = simd_load_partial(&values[i], count - i)
            select_fits(fit_indices, i, &knots[0, 0, 0], addresses)
            stop = simd_gather_double(addresses, 0)
            stop_value = simd_gather_double(addresses, knot_count * row_bytes)
            match_count = simd_zero()
            lower = stop
            upper = stop
            lower_value = stop_value
            upper_value = stop_value
            for knot in range(1, knot_count):
                start = stop
                start_value = stop_value
                stop = simd_gather_double(addresses, knot * row_bytes)
                stop_value = simd_gather_double(addresses, (knot_count + knot) * row_bytes)
                margin = simd_broadcast(BATCH_EVALUATION_ROUNDOFF) * simd_max(
                    simd_abs(start_value), simd_abs(stop_value)
                )
                contains = (
                    lanes_are_greater(simd_abs(stop_value - start_value), margin)
                    * lanes_are_greater(target, simd_min(start_value, stop_value) - margin)
                    * lanes_are_greater(simd_max(start_value, stop_value) + margin, target)
                )
                match_count = match_count + contains
                lower = simd_select_positive(contains, start, lower)
                upper = simd_select_positive(contains, stop, upper)
                lower_value = simd_select_positive(contains, start_value, lower_value)
                upper_value = simd_select_positive(contains, stop_value, upper_value)
            is_unique = lanes_keep(simd_broadcast(2) - match_count, match_count)
            select_fits(fit_indices, i, &coefficients[0, 0, 0], addresses)
            gather_lane_polynomial(coefficients, addresses, polynomial)
            root = find_bracketed_root(
                polynomial, target, lower, upper, lower_value - target, upper_value - target,
                is_unique,
            )
            select_fits(fit_indices, i, &normalization[0, 0, 0], addresses)
            root = root / simd_gather_double(addresses, SCALE * row_bytes)
            root = root + simd_gather_double(addresses, ORIGIN * row_bytes)
            root = simd_select_positive(is_unique, root, simd_broadcast(NAN))
            simd_store_partial(&out[i], root, count - i)
