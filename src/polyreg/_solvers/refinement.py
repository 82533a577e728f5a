"""Iterative refinement of a solution of the normal equations (Björck's corrected seminormal form).

Each step computes the gradient Φᵀ(y - Φc) - α TᵀDT c from the rows, and solves for a correction
with the existing factor. The error shrinks by the factor's error estimate in each step.

Residuals in float64 give the accuracy of a QR factorization. Residuals in double-double cost about
six times as much, and give every digit.
"""

from math import sqrt

import numpy as np

from .. import _kernels
from .._basis.polynomial import compute_cancellation_bound
from .._data.dataset import Dataset
from .._gram.factorization import Factorization
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, get_plane_count, to_double_double
from .._utils.tolerances import (
    EPSILON,
    MAX_ERROR_TO_RESIDUAL_RATIO,
    MAX_FACTOR_ERROR,
    NEGLIGIBLE_FACTOR_ERROR,
    REFINEMENT_TOLERANCE,
)
from .normal_equations import NormalEquations
from .problem import LeastSquaresInfo, Problem, Solution

# Up to this many rows times columns, a refinement step takes under a millisecond.
ALWAYS_REFINE_MAX_ELEMENTS = 1_000_000
MAX_REFINEMENT_STEP_COUNT = 6
# Estimates in nanoseconds for each row and coefficient.
FLOAT64_REFINEMENT_COST = 0.2
DOUBLE_DOUBLE_REFINEMENT_COST = 1.0


def compute_min_residual_fraction(roundoff: float) -> float:
    """Return the fraction of Σ |c| ‖φ‖ below which a Cholesky factor's residual norm is inexact.

    The residual's square is a difference with an error of `roundoff` times that sum squared.
    """
    return sqrt(roundoff / MAX_ERROR_TO_RESIDUAL_RATIO)


def _has_residual_below(factorization: Factorization, fraction: float) -> bool:
    """Return whether any target's residual norm is below `fraction` of that target's norm."""
    target_norms = factorization.norms[factorization.terms.column_count :]
    return bool((fraction * target_norms > factorization.residual_norms).any())


def needs_refinement(
    factorization: Factorization, *, cancellation: float, alpha: float, is_final: bool
) -> bool:
    """Return whether roundoff may be significant beside the residuals, or is cheap to remove."""
    error_estimate = factorization.error_estimate
    if error_estimate <= NEGLIGIBLE_FACTOR_ERROR:
        # The coefficients are exact. Only a Cholesky factor's residual norm can still be inexact.
        if alpha or not is_final or factorization.is_from_qr:
            return False
    elif is_final:
        element_count = factorization.column_statistics.row_count * factorization.matrix.shape[2]
        if error_estimate > MAX_FACTOR_ERROR or element_count <= ALWAYS_REFINE_MAX_ELEMENTS:
            return True
    min_fraction = sqrt(factorization.roundoff * error_estimate) / MAX_ERROR_TO_RESIDUAL_RATIO
    if is_final and not alpha:  # standard errors need an accurate residual norm too
        min_fraction = max(min_fraction, compute_min_residual_fraction(factorization.roundoff))
    return _has_residual_below(factorization, min_fraction * (1 + cancellation))


def needs_double_double_residuals(
    factorization: Factorization, *, cancellation: float, alpha: float
) -> bool:
    """Return whether residuals in float64 would limit the accuracy of a refined solution.

    Least squares is read as coefficients in the user's units, where a Taylor shift amplifies every
    error, so it always needs them. Ridge needs them if the roundoff of evaluating the polynomial is
    significant beside the residuals, or if the factor itself is more accurate than float64.
    """
    if not alpha or factorization.roundoff < EPSILON:
        return True
    min_fraction = EPSILON * (1 + cancellation) / MAX_ERROR_TO_RESIDUAL_RATIO
    return _has_residual_below(factorization, min_fraction)


def refine_coefficients(
    coefficients: Array,
    dataset: Dataset,
    equations: NormalEquations,
    factorization: Factorization,
    *,
    alpha: float,
    use_double_double: bool,
) -> Array:
    """Correct `coefficients` in place, and return the norms of the residuals."""
    terms = equations.terms
    column_count = terms.column_count
    tree = terms.basis.tree
    norms = factorization.norms[:column_count]
    planes = coefficients[: get_plane_count(use_double_double)]
    cost = DOUBLE_DOUBLE_REFINEMENT_COST if use_double_double else FLOAT64_REFINEMENT_COST
    # With float64 residuals, the error cannot fall below that of a QR factorization.
    relative_tolerance = REFINEMENT_TOLERANCE
    if not use_double_double:
        relative_tolerance = sqrt(EPSILON * factorization.error_estimate)
    for _ in range(MAX_REFINEMENT_STEP_COUNT):
        coefficients[len(planes) :] = 0
        sums = dataset.sum_chunks(
            _kernels.compute_residual_products,
            (equations.statistics.normalization.array, tree, planes, tree),
            cost_per_row=cost * coefficients[0].size,
        )
        gradient = sums[:, :, :column_count].copy()
        if alpha:
            penalty_gradient = equations.compute_penalty_gradient(coefficients)
            _kernels.add_in_place(gradient, penalty_gradient, np.full(column_count, -alpha))
        correction = gradient[: len(factorization.matrix)].copy()
        _kernels.solve_triangular(
            factorization.matrix, correction, terms.coefficient_count, normal_equations=True
        )
        correction[:, :, terms.coefficient_count :] = 0
        add_double_double(coefficients, correction)
        next_error = compute_cancellation_bound(correction[0], norms) * factorization.error_estimate
        tolerance = relative_tolerance * compute_cancellation_bound(coefficients[0], norms)
        if np.all(next_error <= tolerance):
            break
    # The last correction reduces the residual sum of squares by correction · gradient.
    residual_squares = sums[0, :, column_count] - (correction[0] * gradient[0]).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(residual_squares, 0)))


def center_statistics_on_solution(
    problem: Problem, statistics: GramStatistics, solution: Solution
) -> GramStatistics:
    """Adjust the targets' sums so that the rounded Gram matrix G gives exactly `solution`.

    With Φᵀy = G c + α TᵀDT c, the roundoff of G affects a later solution only in proportion to its
    distance from c. That lets `partial_fit` continue a fit that needed refinement.
    """
    assert isinstance(solution.info, LeastSquaresInfo)
    column_count = statistics.terms.column_count
    fitted_count = statistics.terms.coefficient_count
    coefficients = solution.polynomial.coefficients
    matrix = to_double_double(statistics.matrix.copy())
    gram = matrix[:, :column_count, :column_count].copy()
    target_sums = _kernels.multiply_by_transpose(coefficients, gram)
    if problem.alpha:
        gradient = NormalEquations(problem, statistics).compute_penalty_gradient(coefficients)
        _kernels.add_in_place(target_sums, gradient, np.full(column_count, problem.alpha))
    elif solution.info.residual_norms is not None:  # ‖y‖² = cᵀΦᵀy + ‖r‖²
        for index, residual_norm in enumerate(solution.info.residual_norms.tolist()):
            squares = _kernels.multiply_by_transpose(
                coefficients[:, index : index + 1].copy(), target_sums[:, index : index + 1].copy()
            )
            add_double_double(squares, np.full((1, 1, 1), residual_norm**2))
            matrix[:, column_count, column_count + index] = squares[:, 0, 0]
    matrix[:, :fitted_count, column_count:] = target_sums[:, :, :fitted_count].transpose(0, 2, 1)
    return statistics._replace(matrix=matrix, is_rounded=True)
