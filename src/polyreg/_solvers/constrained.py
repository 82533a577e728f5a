"""Least squares and ridge with fixed points and shapes.

Only the factor of the normal equations is needed, so streams and Dask are solved like arrays.
`fixed_points` eliminates the equalities, and `shape_constraints` imposes the inequalities.
"""

import numpy as np

from .._basis.polynomial import Polynomial, SolverExpansion, compute_cancellation_bound
from .._gram.factorization import Factorization
from .._gram.source import GramSource
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from .._utils.double_double import add_double_double, to_double_double
from .._utils.tolerances import MAX_FACTOR_ERROR, MAX_FLOAT64_CANCELLATION
from .fixed_points import FeasibleSet, evaluate_rows
from .normal_equations import NormalEquations
from .problem import LeastSquaresInfo, Problem, Solution, SolverMethod, make_precision_error
from .shape_constraints import ShapeSolver

# A constrained solution is not refined from the rows, so a higher precision is tried unless the
# factor itself gives twelve digits.
MAX_UNREFINED_FACTOR_ERROR = 1e-12


def solve_constrained(source: GramSource, problem: Problem) -> Solution:
    """Minimize the objective of `problem` subject to its constraints."""
    constraints = problem.constraints
    assert constraints is not None
    equations, factorization = _factorize_accurately(source, problem)
    feasible_set = FeasibleSet(factorization, constraints)
    coefficients = feasible_set.coefficients.copy()
    is_shape_active = False
    term_magnitudes = feasible_set.max_term_magnitudes
    if constraints.shapes:
        solver = ShapeSolver(feasible_set)
        is_shape_active = _impose_shapes(solver, coefficients)
        term_magnitudes = np.maximum(term_magnitudes, solver.max_term_magnitudes)
    _warn_if_underdetermined(feasible_set)

    statistics = equations.statistics
    polynomial = Polynomial(
        problem.terms,
        statistics.normalization,
        coefficients,
        use_double_double=_needs_double_double(feasible_set, coefficients, term_magnitudes),
        solver_expansion=_expand_about_fixed_origin(feasible_set, coefficients),
    )
    info = LeastSquaresInfo(
        feasible_set.rank,
        _compute_residual_norms(feasible_set, coefficients),
        constraint_count=feasible_set.constraint_count,
        is_shape_active=is_shape_active,
    )
    return Solution(
        polynomial,
        statistics.column_statistics,
        SolverMethod.CONSTRAINED,
        gram_statistics=statistics,
        penalty_scaling=equations.penalty_scaling if problem.scale_terms else None,
        info=info,
    )


def _factorize_accurately(
    source: GramSource, problem: Problem
) -> tuple[NormalEquations, Factorization]:
    """Factorize in the lowest precision that gives twelve digits, or else in the highest."""
    usable = None
    for statistics in source.iter_gram_statistics(problem.terms):
        equations = NormalEquations(problem, statistics)
        if problem.scale_terms and equations.penalty_scaling is None:
            continue
        factorization = equations.factorize(problem.alpha)
        if not factorization.error_estimate <= MAX_FACTOR_ERROR:
            continue
        usable = (equations, factorization)
        if factorization.error_estimate <= MAX_UNREFINED_FACTOR_ERROR and (
            statistics.is_double_double or statistics.is_accurate_in_float64()
        ):
            break
    if usable is None:
        raise make_precision_error(problem, is_resumed_fit=not statistics.is_double_double)
    return usable


def _impose_shapes(solver: ShapeSolver, coefficients: Array) -> bool:
    """Update `coefficients` in place. Returns whether a shape changed any of them."""
    feasible_set = solver.feasible_set
    constraints = feasible_set.constraints
    can_raise_constant = feasible_set.terms.has_intercept and not len(constraints.fixed_inputs)
    is_active = False
    for target_index in range(coefficients.shape[1]):
        solution = solver.solve(target_index)
        if solution is None:
            continue
        is_active = True
        if "nonnegative" in constraints.shapes and can_raise_constant:
            # Keep the computed predictions at or above 0 too, as a square root of them needs.
            margin = solver.compute_evaluation_error(solution, target_index)
            deficit = margin - solver.compute_minimum(solution, target_index)
            increment = np.zeros_like(solution)
            increment[0, 0, feasible_set.terms.constant_index] = max(deficit, 0)
            add_double_double(solution, increment)
        coefficients[:, target_index] = solution[:, 0]
    return is_active


def _warn_if_underdetermined(feasible_set: FeasibleSet) -> None:
    row_count = feasible_set.factorization.column_statistics.row_count
    equation_count = row_count + feasible_set.constraint_count
    coefficient_count = feasible_set.terms.coefficient_count
    if feasible_set.null_vectors and equation_count < coefficient_count:
        warn_at_caller(
            f"there are fewer rows and fixed points ({equation_count}) than coefficients "
            f"({coefficient_count}), so this is one solution of many, with the lowest degrees "
            "preferred; PolynomialRidge usually predicts better"
        )


def _needs_double_double(
    feasible_set: FeasibleSet, coefficients: Array, term_magnitudes: Array
) -> bool:
    """Return whether terms of these magnitudes cancel too much for float64."""
    magnitudes = compute_cancellation_bound(coefficients[0], term_magnitudes)
    limits = MAX_FLOAT64_CANCELLATION * feasible_set.compute_target_magnitudes()
    return bool(np.any(magnitudes > limits))


def _expand_about_fixed_origin(
    feasible_set: FeasibleSet, coefficients: Array
) -> SolverExpansion | None:
    """If a fixed point is at x = 0, return the expansion whose intercept is exactly its y."""
    fixed_inputs = feasible_set.constraints.fixed_inputs
    indices = np.flatnonzero(~fixed_inputs.any(axis=1))
    if not len(indices):
        return None
    shifted = feasible_set.shift_to_zero_origin(coefficients)
    shifted[:, :, feasible_set.terms.constant_index] = feasible_set.fixed_values[:, indices[0]]
    return SolverExpansion(np.zeros(feasible_set.terms.input_count), shifted)


def _compute_residual_norms(feasible_set: FeasibleSet, coefficients: Array) -> Array:
    """Return the norms of the residuals, which exceed the unconstrained ones by U (c - c₀)."""
    factorization = feasible_set.factorization
    column_count = feasible_set.terms.column_count
    changes = add_double_double(coefficients.copy(), -feasible_set.unconstrained_coefficients)
    factor = np.triu(to_double_double(factorization.matrix)[:, :column_count, :column_count])
    excess_norms = np.hypot.reduce(evaluate_rows(changes, np.ascontiguousarray(factor)), axis=1)
    return np.asarray(np.hypot(factorization.residual_norms, excess_norms))
