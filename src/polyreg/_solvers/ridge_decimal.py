"""Ridge by Gaussian elimination in arbitrary-precision decimal arithmetic.

A penalty on the raw powers of a timestamp spans hundreds of orders of magnitude. The triangular
factor of the normalized rows is still accurate in double-double; only its sum with that penalty
needs more digits. It is solved about the scaler's offset, where the penalty is diagonal.
"""

from decimal import Context, Decimal, getcontext, localcontext
from math import prod

import numpy as np

from .._basis.polynomial import Polynomial, SolverExpansion, compute_cancellation_bound
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array
from .._utils.tolerances import MAX_FLOAT64_CANCELLATION
from .normal_equations import NormalEquations
from .problem import Solution, SolverMethod

EXTRA_DECADE_COUNT = 60  # the dynamic range of a product of two double-double numbers
# A pivot is taken for 0 if at most this many of its digits survive the cancellation.
MIN_PIVOT_DIGIT_COUNT = 20
# The factor has 31 digits. Beyond this cancellation, the fitted values would have under eleven.
MAX_CANCELLATION = 1e20


def _to_decimal(array: Array) -> Array:
    """Convert float64 numbers exactly."""
    return np.array(list(map(Decimal, array.ravel().tolist())), object).reshape(array.shape)


def _to_double_double(array: Array) -> Array:
    high = array.astype(float)
    return np.array([high, (array - _to_decimal(high)).astype(float)], order="C")


def solve_ridge_decimal(
    equations: NormalEquations, factor: GramStatistics | None, alpha: float
) -> Solution | None:
    """Solve from the triangular `factor`; at `alpha` 0, find the limit from above.

    Returns None if there is no factor, or if its own roundoff would be significant.
    """
    scaling = equations.penalty_scaling
    if factor is None or scaling is None:
        return None
    problem = equations.problem if alpha else equations.problem.replace_penalty_factors(None)
    if problem.scale_terms and not np.isfinite(scaling.term_scale).all():
        return None
    terms = factor.terms
    column_count = terms.column_count
    origin, offset, scale = equations.shift_to_offset
    input_decades = np.log10(1 + np.abs(offset - origin) * scale)
    input_decades += np.abs(np.log10(scaling.input_scale) + np.log10(scale))
    decade_count = int(2 * terms.degree * input_decades.max()) + EXTRA_DECADE_COUNT

    with localcontext(Context(prec=(2 if alpha else 4) * decade_count)):
        if problem.scale_terms:
            term_scales = _to_decimal(scaling.term_scale).tolist()
        else:
            input_scales = _to_decimal(scaling.input_scale) * _to_decimal(scale)
            term_scales = [
                prod(input_scales[list(monomial)], start=Decimal(1)) for monomial in terms.monomials
            ]
        shift = (_to_decimal(offset) - _to_decimal(origin)) * _to_decimal(scale)
        shift_steps = terms.basis.shift_steps.tolist() if shift.any() else []
        rows = _to_decimal(factor.matrix[0, :column_count])
        rows += _to_decimal(factor.matrix[1, :column_count])
        for parent_index, term_index, input_index in reversed(shift_steps):
            rows[:, term_index] -= shift[input_index] * rows[:, parent_index]
        system = rows[:, : terms.coefficient_count].T @ rows
        strength = Decimal(alpha) or Decimal(10) ** -decade_count
        penalty_factors = problem.compute_column_penalty_factors()
        for index in range(terms.coefficient_count):
            system[index, index] += (
                strength * Decimal(penalty_factors[index]) * term_scales[index] ** 2
            )
        solution = _solve_by_elimination(system, column_count)
        expansion = SolverExpansion(offset, _to_double_double(solution.T))
        for parent_index, term_index, input_index in shift_steps:
            solution[parent_index] -= shift[input_index] * solution[term_index]
        coefficients = _to_double_double(solution.T)

    norms = np.linalg.norm(factor.matrix[0], axis=0)
    target_norms = norms[column_count:]
    bound = compute_cancellation_bound(coefficients[0], norms[:column_count])
    if not np.all(bound <= MAX_CANCELLATION * target_norms):
        return None
    polynomial = Polynomial(
        terms,
        factor.normalization,
        coefficients,
        use_double_double=bool(np.any(bound > MAX_FLOAT64_CANCELLATION * target_norms)),
        solver_expansion=expansion,
    )
    return Solution(
        polynomial,
        factor.column_statistics,
        SolverMethod.DECIMAL_ELIMINATION,
        gram_statistics=equations.statistics,
        penalty_scaling=scaling,
    )


def _solve_by_elimination(system: Array, column_count: int) -> Array:
    """Solve a symmetric system in place, on its upper triangle. Dependent unknowns get 0.

    The right-hand sides follow the first `column_count` columns.
    """
    min_pivots = system.diagonal() * Decimal(10) ** (MIN_PIVOT_DIGIT_COUNT - getcontext().prec)
    independent_indices = []
    for pivot_index, pivot_row in enumerate(system):
        if pivot_row[pivot_index] > min_pivots[pivot_index]:
            independent_indices.append(pivot_index)
            for index in range(pivot_index + 1, len(system)):
                multiplier = pivot_row[index] / pivot_row[pivot_index]
                system[index, index:] -= multiplier * pivot_row[index:]
    solution = np.full((column_count, system.shape[1] - column_count), Decimal(0), object)
    for index in reversed(independent_indices):
        row = system[index]
        solution[index] = (row[column_count:] - row[:column_count] @ solution) / row[index]
    return solution
