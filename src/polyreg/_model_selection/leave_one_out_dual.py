"""Closed-form leave-one-out errors of ridge in the dual, for few rows beside the terms.

With the weighted kernel matrix K and the projection Q away from the unpenalized terms, the dual
variables are a = M y, where M = Q (QKQ + α)⁻¹ Q. The residual of row i in the fit without it is
a[i] / M[i, i]. One eigendecomposition of QKQ gives M for every alpha. Unlike r / (1 - h), this form
does not cancel when the fit nearly interpolates.

The eigenvalues have an error relative to the largest, which outlying rows inflate. The alphas that
are small beside it each take a Cholesky factorization, which is insensitive to the scales of rows,
in double-double if necessary.
"""

from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._data.dataset import Dataset
from .._solvers.penalty_scaling import compute_scaling_from_rows
from .._solvers.problem import Problem
from .._solvers.ridge_dual import DualSystem
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, is_double_double, to_double_double
from .._utils.parallel import Executor
from .._utils.tolerances import EPSILON

MIN_EIGENDECOMPOSITION_ALPHA_COUNT = 6  # it costs about as much as this many factorizations


class _WeightedSystem(NamedTuple):
    """The dual equations, with each row multiplied by the square root of its weight."""

    kernel: Array  # in one or two planes
    unpenalized_terms: Array  # a column for each term
    targets: Array  # a row for each target


def sum_dual_errors(
    dataset: Dataset, problem: Problem, alphas: Array, *, error_scale: float, max_error: float
) -> Array:
    """Return Σ w (`error_scale` e)² for each alpha, averaged over the targets.

    The result is infinite for an alpha at which its relative error may exceed `max_error`.
    """
    statistics, scaling = compute_scaling_from_rows(problem, dataset)
    rows = dataset.to_array()
    row_origin = statistics.normalization.origin
    rows[:, :-1] -= row_origin
    if dataset.has_low_parts:
        rows[:, :-1] += dataset.copy_low_parts()
    rows = rows[rows[:, -1] > 0]
    sums = np.full(len(alphas), np.inf)
    with np.errstate(all="ignore"):
        system = DualSystem(rows, row_origin, problem, statistics, scaling, dataset.executor)
        sqrt_weights = np.sqrt(system.weights)
        kernel = np.triu(system.kernel)
        kernel += np.triu(kernel, 1).T
        kernel *= sqrt_weights
        kernel *= sqrt_weights[:, None]
        kernel_norm = float(np.linalg.norm(kernel))
    if not np.isfinite(kernel_norm):
        return sums
    relative_scale = error_scale / statistics.normalization.target_scale
    weighted = _WeightedSystem(
        kernel=kernel[None],
        unpenalized_terms=(system.unpenalized_terms * sqrt_weights).T,
        targets=system.targets * sqrt_weights * relative_scale[:, None],
    )
    is_large = max_error * alphas > EPSILON * kernel_norm
    if np.count_nonzero(is_large) >= MIN_EIGENDECOMPOSITION_ALPHA_COUNT:
        sums = _sum_errors_by_eigendecomposition(weighted, alphas, kernel_norm, max_error)
    for index in np.argsort(-alphas).tolist():
        score = partial(_sum_errors_by_cholesky, alphas[index], max_error, dataset.executor)
        if np.isinf(sums[index]):
            sums[index] = score(weighted)
        if np.isinf(sums[index]) and alphas[index] and not is_double_double(weighted.kernel):
            weighted = weighted._replace(kernel=_compute_double_double_kernel(system))
            sums[index] = score(weighted)
        if np.isinf(sums[index]):  # smaller alphas are even more ill-conditioned
            break
    return sums


def _compute_double_double_kernel(system: DualSystem) -> Array:
    """Return the weighted kernel matrix of the float64 terms, without further rounding."""
    row_count = system.dataset.row_count
    kernel = np.zeros((2, row_count + 1, row_count))
    for block in system.iter_term_blocks():
        terms = to_double_double((block.T * np.sqrt(system.weights))[None])
        add_double_double(
            kernel, _kernels.compute_augmented_gram(terms, row_count, system.dataset.executor)
        )
    return kernel[:, :row_count]


def _project_columns(matrix: Array, basis: Array) -> Array:
    """Return `matrix` without its components along the orthonormal columns of `basis`."""
    return np.asarray(matrix - basis @ (basis.T @ matrix))


def _sum_errors_by_eigendecomposition(
    system: _WeightedSystem, alphas: Array, kernel_norm: float, max_error: float
) -> Array:
    basis = np.linalg.qr(system.unpenalized_terms)[0]
    kernel = _project_columns(_project_columns(system.kernel[0], basis).T, basis)
    # Q annihilates these directions afterward, so any eigenvalue that is not small serves for them.
    kernel += kernel_norm * basis @ basis.T
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    eigenvectors = _project_columns(eigenvectors, basis)
    projected_targets = system.targets @ eigenvectors
    squared_eigenvectors = eigenvectors**2
    sums = np.full(len(alphas), np.inf)
    for index, alpha in enumerate(alphas):
        if EPSILON * kernel_norm < max_error * (eigenvalues[0] + alpha):
            gains = 1 / (eigenvalues + alpha)
            dual_variables = (projected_targets * gains) @ eigenvectors.T
            sums[index] = _sum_squared_residuals(dual_variables, squared_eigenvectors @ gains)
    return sums


def _sum_errors_by_cholesky(
    alpha: float, max_error: float, executor: Executor, system: _WeightedSystem
) -> float:
    """With K + α = RᵀR, M = WᵀW, where W is R⁻ᵀ projected away from R⁻ᵀ times the free terms."""
    plane_count, row_count, _ = system.kernel.shape
    diagonal = np.arange(row_count)
    # The factorization applies R⁻ᵀ to the columns of the targets, which here are the identity.
    matrix = np.zeros((plane_count, row_count + 1, 2 * row_count))
    matrix[:, :row_count, :row_count] = system.kernel
    shifted = np.ascontiguousarray(system.kernel[:, None, diagonal, diagonal])
    shifted = add_double_double(shifted, np.full((1, 1, row_count), alpha))
    matrix[:, diagonal, diagonal] = shifted[:plane_count, 0]
    matrix[0, diagonal, row_count + diagonal] = 1
    rank, condition_number = _kernels.factorize(
        matrix, row_count, is_triangular=False, norms=np.empty(2 * row_count), executor=executor
    )
    # In double-double, only the terms and R⁻ᵀ are rounded to float64.
    error = EPSILON * (sqrt(condition_number) if is_double_double(matrix) else condition_number)
    if rank < row_count or not error < max_error:
        return np.inf
    inverse = matrix[0, :row_count, row_count:]
    projected = _project_columns(inverse, np.linalg.qr(inverse @ system.unpenalized_terms)[0])
    squared_norms = np.einsum("ij,ij->j", projected, projected)
    if not np.all(error * np.einsum("ij,ij->j", inverse, inverse) < max_error * squared_norms):
        return np.inf
    return _sum_squared_residuals(system.targets @ projected.T @ projected, squared_norms)


def _sum_squared_residuals(dual_variables: Array, inverse_diagonal: Array) -> float:
    """Return Σ (a[i] / M[i, i])², averaged over the targets."""
    return float(((dual_variables / inverse_diagonal) ** 2).sum(axis=1).mean())
