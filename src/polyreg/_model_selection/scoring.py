"""The squared errors of candidate polynomials on a test set.

From the test set's Gram statistics, Σ w r² = cᵀ(ΦᵀΦ)c - 2 cᵀΦᵀy + yᵀy costs nothing per row. That
difference cancels for a nearly exact fit, which is then scored on the rows instead.
"""

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial, compute_cancellation_bound
from .._gram.source import GramSource
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array
from .._utils.double_double import add_double_double
from .._utils.tolerances import EPSILON, MAX_FLOAT64_RESIDUAL_SQUARES_ERROR


def compute_test_errors(test: GramSource, candidates: Polynomial, error_scale: float) -> Array:
    """Return Σ w (`error_scale` r)² for each candidate, averaged over the targets.

    Polynomial i of `candidates` is for target i modulo the number of targets.
    """
    target_scale = candidates.normalization.target_scale
    target_count = len(target_scale)
    with np.errstate(all="ignore"):
        squared_scale = (error_scale / target_scale) ** 2
        squares = _compute_residual_squares(test, candidates).reshape(-1, target_count)
        return np.asarray((squares * (squared_scale / target_count)).sum(axis=1))


def _compute_residual_squares(test: GramSource, candidates: Polynomial) -> Array:
    """Return Σ w r² for each polynomial, in the normalization of `candidates`."""
    normalization = candidates.normalization
    statistics = test.gram_statistics
    if test.dataset is None:
        assert statistics is not None
        statistics = statistics.select_terms(candidates.terms)
        statistics = statistics._replace(matrix=statistics.renormalize_matrix(normalization))
        return _evaluate_quadratic_form(statistics, candidates.coefficients)[0]
    if statistics is None or not statistics.normalization.has_same_transform(normalization):
        return candidates.compute_residual_squares(test.dataset, use_double_double=True)
    statistics = statistics.select_terms(candidates.terms)
    squares, accurate_mask = _evaluate_quadratic_form(statistics, candidates.coefficients)
    if not accurate_mask.all():
        # The kernel takes the polynomials of all targets for each candidate.
        target_count = normalization.target_count
        rescored_mask = ~accurate_mask.reshape(-1, target_count).all(axis=1).repeat(target_count)
        coefficients = candidates.coefficients.compress(rescored_mask, axis=1)
        rescored = Polynomial(candidates.terms, normalization, coefficients, use_double_double=True)
        squares[rescored_mask] = rescored.compute_residual_squares(
            test.dataset, use_double_double=True
        )
    return squares


def _evaluate_quadratic_form(
    statistics: GramStatistics, coefficients: Array
) -> tuple[Array, Array]:
    """Return Σ w r² for each row of `coefficients`, and whether float64 gives each accurately."""
    matrix = statistics.matrix
    plane_count = len(matrix)
    column_count = statistics.terms.column_count
    target_count = matrix.shape[2] - column_count
    term_block = np.ascontiguousarray(matrix[:, :column_count, :column_count])
    target_block = matrix[:, :column_count, column_count:].transpose(0, 2, 1)
    last_row = matrix[0, column_count, column_count:]
    shape = (-1, target_count, column_count)
    # Uc - Qᵀy for a factor, and otherwise (ΦᵀΦ)c - Φᵀy.
    differences = _kernels.multiply_by_transpose(coefficients[:plane_count], term_block)
    if plane_count == 2:
        repeat_count = coefficients.shape[1] // target_count
        targets = np.ascontiguousarray(np.tile(-target_block, (1, repeat_count, 1)))
        differences = add_double_double(differences, targets)[0].reshape(shape)
    else:
        differences = differences[0].reshape(shape) - target_block[0]
    if statistics.is_triangular:
        squares = ((differences * differences).sum(axis=2) + last_row * last_row).ravel()
        return squares, np.ones(len(squares), bool)
    rounded = coefficients[0].reshape(shape)
    squares = (rounded * (differences - target_block[0])).sum(axis=2) + last_row
    term_norms = np.sqrt(term_block[0].diagonal())
    bounds = compute_cancellation_bound(rounded, term_norms) + np.sqrt(last_row)
    accurate_mask = bounds * bounds <= (MAX_FLOAT64_RESIDUAL_SQUARES_ERROR / EPSILON) * squares
    return squares.ravel(), accurate_mask.ravel()
