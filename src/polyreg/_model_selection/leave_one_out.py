"""Closed-form leave-one-out errors of ridge, for all alphas in one pass over the rows.

The residual of a row in the fit without it is r / (1 - h), with leverage h = w φᵀ(G + αP)⁻¹φ. The
penalty matrix P, and so the scaler, is that of all rows.

G and P are diagonalized together. With RᵀR = G + α₀P and R⁻ᵀPR⁻¹ = V diag(λ) Vᵀ,

    (G + αP)⁻¹ = Tᵀ diag(1 / (1 + (α - α₀) λ)) T,    T = VᵀR⁻ᵀ,

so the leverages at all alphas cost one product with T for each row. The roundoff grows with the
distance from α₀, and distant alphas get another α₀. Where 1 - h cancels, as it does for an outlier,
that row is evaluated again in double-double.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from math import sqrt
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.polynomial import compute_cancellation_bound
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._gram.factorization import Factorization
from .._gram.row_passes import compute_gram_statistics
from .._gram.source import DatasetSource, GramSource
from .._gram.statistics import GramStatistics
from .._solvers.dispatch import MIN_DUAL_COEFFICIENT_COUNT, is_wide_problem, solve_ridge_path
from .._solvers.normal_equations import NormalEquations
from .._solvers.problem import Problem
from .._solvers.ridge_candidates import MAX_CANDIDATE_ERROR, solve_ridge_candidates
from .._utils.arrays import Array
from .._utils.double_double import get_plane_count
from .._utils.progress import ProgressBar
from .._utils.tolerances import EPSILON
from .alpha_grids import ValidationCurve
from .grid_search import score_solvable_alphas
from .leave_one_out_dual import sum_dual_errors
from .scoring import compute_test_errors
from .split_validation import restrict_source

# The bound on the relative error of each leave-one-out residual. The bounds below are first-order
# worst cases, and the error of a score is typically a thousand times smaller.
MAX_RESIDUAL_ERROR = 1e-6
# With this relative error in h, the rows with h < 0.9 meet the bound. That leaves at most
# 1.1 rows for each term, as the leverages sum to at most the number of terms.
MAX_FLOAT64_LEVERAGE_ERROR = MAX_RESIDUAL_ERROR / 10
# Where the dual is inaccurate, each alpha takes about columns³ nanoseconds in the primal.
MAX_WIDE_PRIMAL_COLUMN_COUNT = 2000
# With so few rows, many leverages are near 1, and the primal would often need double-double.
MAX_DUAL_ROWS_PER_TERM = 1.5
# Estimates in nanoseconds for each multiply-add.
FLOAT64_PRODUCT_COST = 0.05
DOUBLE_DOUBLE_PRODUCT_COST = 1.0


class _CachedSource:
    """A source that computes the statistics of `terms` at most once in each precision."""

    def __init__(self, dataset: Dataset, gram_statistics: GramStatistics, terms: TermSet) -> None:
        self.dataset = dataset
        self.gram_statistics = gram_statistics
        self._iterator = DatasetSource(dataset, gram_statistics).iter_gram_statistics(terms)
        self._cache: list[GramStatistics] = []

    def compute_column_statistics(self) -> ColumnStatistics:
        return self.gram_statistics.column_statistics

    def iter_gram_statistics(self, terms: TermSet) -> Iterator[GramStatistics]:
        for index in count():
            if index == len(self._cache):
                self._cache.extend(islice(self._iterator, 1))
            if index == len(self._cache):
                return
            yield self._cache[index]


class _Diagonalization(NamedTuple):
    """T, and for each alpha the diagonal factor and the relative error of a leverage."""

    transform: Array
    gains: Array
    errors: Array


def _invert_factor(factorization: Factorization) -> Array:
    """Return R⁻ᵀ in the factor's precision. The rows and columns of dropped terms are 0."""
    order = factorization.terms.coefficient_count
    inverse = np.zeros((len(factorization.matrix), order, order))
    np.fill_diagonal(inverse[0], 1)
    _kernels.solve_triangular(factorization.matrix, inverse, order, normal_equations=False)
    return inverse


def _diagonalize(
    equations: NormalEquations, alphas: Array, center_index: int
) -> _Diagonalization | None:
    """Diagonalize in float64 about α₀ = `alphas[center_index]`; None if that is inaccurate."""
    center = float(alphas[center_index])
    factorization = equations.factorize(center)
    order = equations.terms.coefficient_count
    # The second term is the roundoff of the product Tφ.
    center_error = factorization.error_estimate + EPSILON * sqrt(
        order * factorization.condition_number
    )
    if not center_error <= MAX_FLOAT64_LEVERAGE_ERROR:
        return None
    inverse = _invert_factor(factorization)[0]
    penalty = equations.penalty_matrix[0, :order, :order]
    with np.errstate(all="ignore"):
        reduced_penalty = inverse @ penalty @ inverse.T
        if not np.isfinite(reduced_penalty).all():
            return None
        eigenvalues, eigenvectors = np.linalg.eigh(reduced_penalty)
        eigenvalue_error = EPSILON * np.sum((np.abs(inverse) @ np.sqrt(penalty.diagonal())) ** 2)
        distances = alphas - center
        gains = 1 / (1 + distances[:, None] * eigenvalues)
        errors = (center_error + np.abs(distances) * eigenvalue_error) * np.abs(gains).max(
            axis=1, initial=1
        )
    # Alpha = 0 drops dependent terms, and a positive alpha does not.
    if center or factorization.rank < order:
        errors[(alphas == 0) != (center == 0)] = np.inf
    return _Diagonalization((eigenvectors.T @ inverse)[None], gains, errors)


class _PrimalErrors:
    """Accumulates Σ w e² for each of the ascending `alphas`, in the normalized targets."""

    def __init__(self, source: _CachedSource, problem: Problem, alphas: Array) -> None:
        self.source = source
        self.dataset = source.dataset
        self.problem = problem
        self.alphas = alphas
        self.normalization = source.gram_statistics.normalization
        self.sums = np.zeros((len(alphas), self.normalization.target_count))
        # For each alpha, the rows that are not in its sums yet; None is all rows.
        self.pending_rows: list[Array | None] = [None] * len(alphas)

    def _run_kernel(
        self,
        dataset: Dataset,
        diagonalization: _Diagonalization,
        coefficients: Array,
        alpha_indices: Array,
    ) -> Array:
        """Add the rows to the sums. Returns at how many leading alphas each was omitted.

        `coefficients` has the shape (planes, alphas, targets, columns).
        """
        terms = self.problem.terms
        transform, gains, errors = diagonalization
        by_target = coefficients.transpose(0, 2, 1, 3)
        by_target = np.ascontiguousarray(by_target).reshape(len(by_target), -1, terms.column_count)
        unresolved_counts = np.zeros(dataset.row_count, np.int32)
        cost = sum(
            array[0].size
            * (DOUBLE_DOUBLE_PRODUCT_COST if len(array) == 2 else FLOAT64_PRODUCT_COST)
            for array in (transform, by_target)
        )
        sums = dataset.sum_chunks(
            _kernels.sum_leave_one_out_errors,
            (
                self.normalization.array,
                terms.basis.tree,
                transform,
                gains[None],
                by_target,
                errors / (errors + MAX_RESIDUAL_ERROR),
                unresolved_counts,
            ),
            cost_per_row=cost,
        )
        self.sums[alpha_indices] += sums[0]
        return unresolved_counts

    def _solve_all_rows(self) -> Array:
        """Return the fits to all rows, with shape (2, alphas, targets, columns)."""
        (candidates,) = solve_ridge_candidates(self.source, self.problem, self.alphas)
        assert candidates.polynomials.normalization.has_same_transform(self.normalization)
        coefficients = candidates.polynomials.coefficients.reshape(2, *self.sums.shape, -1)
        return coefficients.take(candidates.alpha_indices.argsort(), axis=1)

    def _needs_double_double_residuals(self, coefficients: Array) -> bool:
        """Return whether float64 evaluation of these fits could lose the residuals' digits."""
        matrix = next(self.source.iter_gram_statistics(self.problem.terms)).matrix[0]
        column_count = self.problem.terms.column_count
        gram = matrix[:column_count, :column_count]
        target_squares = matrix[column_count, column_count:]
        gradients = coefficients[0] @ gram - 2 * matrix[:column_count, column_count:].T
        squares = (coefficients[0] * gradients).sum(axis=2) + target_squares
        bounds = compute_cancellation_bound(coefficients[0], np.sqrt(gram.diagonal()))
        bounds += np.sqrt(target_squares)
        # The threshold is 200 times the roundoff of `squares`, which is EPSILON * bounds².
        return not np.all(squares * MAX_CANDIDATE_ERROR**2 >= (EPSILON * bounds) ** 2)

    def add_float64_leverages(self) -> None:
        """Process all rows, for each alpha at which a float64 transform is accurate."""
        coefficients = self._solve_all_rows()
        pending_mask = np.ones(len(self.alphas), bool)
        for statistics in self.source.iter_gram_statistics(self.problem.terms):
            equations = NormalEquations(self.problem, statistics)
            (indices,) = pending_mask.nonzero()
            while len(indices) and equations.penalty_scaling is not None:
                center_index = len(indices) // 2
                result = _diagonalize(equations, self.alphas[indices], center_index)
                if result is None:  # smaller alphas are even more ill-conditioned
                    indices = indices[center_index + 1 :]
                    continue
                accurate_mask = result.errors <= MAX_FLOAT64_LEVERAGE_ERROR
                accurate_mask[center_index] = True
                errors = np.maximum(result.errors[accurate_mask], MAX_CANDIDATE_ERROR)
                result = _Diagonalization(result.transform, result.gains[accurate_mask], errors)
                self._add_all_rows(result, coefficients, indices[accurate_mask])
                pending_mask[indices[accurate_mask]] = False
                indices = indices[~accurate_mask]
            if statistics.is_double_double or not pending_mask.any():
                break

    def _add_all_rows(
        self, diagonalization: _Diagonalization, coefficients: Array, alpha_indices: Array
    ) -> None:
        coefficients = coefficients[:, alpha_indices]
        plane_count = get_plane_count(self._needs_double_double_residuals(coefficients))
        unresolved_counts = self._run_kernel(
            self.dataset, diagonalization, coefficients[:plane_count], alpha_indices
        )
        (rows,) = unresolved_counts.nonzero()
        row_counts = unresolved_counts[rows]
        for position, alpha_index in enumerate(alpha_indices.tolist()):
            self.pending_rows[alpha_index] = rows[row_counts > position]

    def add_double_double_leverages(self, alpha_index: int) -> None:
        """Process the pending rows of one alpha, with the Cholesky and then the QR factor."""
        terms = self.problem.terms
        for statistics in self.source.iter_gram_statistics(terms):
            if not statistics.is_double_double:
                continue
            equations = NormalEquations(self.problem, statistics)
            factorization = equations.factorize(float(self.alphas[alpha_index]))
            if not factorization.error_estimate <= MAX_FLOAT64_LEVERAGE_ERROR:
                continue
            coefficients, _ = _kernels.solve_from_factor(
                factorization.matrix, terms.coefficient_count, factorization.norms
            )
            diagonalization = _Diagonalization(
                transform=_invert_factor(factorization),
                gains=np.ones((1, terms.coefficient_count)),
                errors=np.array([terms.column_count * factorization.error_estimate]),
            )
            rows = self.pending_rows[alpha_index]
            dataset = self.dataset if rows is None else self.dataset.select_rows(rows)
            (omitted,) = self._run_kernel(
                dataset, diagonalization, coefficients[:, None], np.array([alpha_index])
            ).nonzero()
            self.pending_rows[alpha_index] = omitted if rows is None else rows[omitted]
            if not len(omitted):
                return

    def count_pending_rows(self, alpha_index: int) -> int:
        """Return how many rows are not in the sums of one alpha."""
        rows = self.pending_rows[alpha_index]
        return self.dataset.row_count if rows is None else len(rows)


def _sum_least_squares_refit_errors(
    dataset: Dataset, problem: Problem, rows: Array, error_scale: float
) -> float:
    """Refit without each of `rows`. Their leverage is 1: no other row determines some term."""
    total = 0.0
    for row in rows.tolist():
        train = dataset.select_rows(np.delete(np.arange(dataset.row_count), row))
        (solution,) = solve_ridge_path(DatasetSource(train), problem, [0.0], is_final=False)
        test = DatasetSource(dataset.select_rows(np.array([row])))
        total += float(compute_test_errors(test, solution.polynomial, error_scale)[0])
    return total


def _sum_primal_errors(
    source: _CachedSource, problem: Problem, error_scale: float, descending_alphas: Array
) -> Array:
    """Return Σ w (`error_scale` e)² for each alpha, averaged over the targets."""
    alphas = descending_alphas[::-1].copy()
    accumulator = _PrimalErrors(source, problem, alphas)
    accumulator.add_float64_leverages()
    refit_sums = np.zeros(len(alphas))
    for index, alpha in enumerate(alphas):
        if accumulator.count_pending_rows(index):
            accumulator.add_double_double_leverages(index)
        if accumulator.count_pending_rows(index):
            rows = accumulator.pending_rows[index]
            if rows is None and source.dataset.row_count <= problem.terms.coefficient_count:
                rows = np.arange(source.dataset.row_count)
            refit_sums[index] = np.inf
            if not alpha and rows is not None:
                refit_sums[index] = _sum_least_squares_refit_errors(
                    source.dataset, problem, rows, error_scale
                )
    relative_scale = error_scale / accumulator.normalization.target_scale
    return np.asarray((accumulator.sums * relative_scale**2).mean(axis=1) + refit_sums)[::-1]


class LeaveOneOutValidator:
    """Scores ridge alphas by their weighted mean squared leave-one-out error.

    `full_source` has the rows, with the Gram statistics of every problem that is not wide.
    """

    def __init__(self, full_source: GramSource, *, is_verbose: bool) -> None:
        assert full_source.dataset is not None
        self._dataset = full_source.dataset
        self._full_source = full_source
        self._is_verbose = is_verbose
        statistics = full_source.compute_column_statistics()
        self._total_weight = statistics.total_weight
        row_count = statistics.row_count
        if row_count < 2:
            raise ValueError(
                f'cv="loo" needs 2 rows with a positive weight, but n_samples={row_count}'
            )

    def compute_errors(self, curves: list[ValidationCurve], error_scale: float) -> list[Array]:
        """Return the errors of each curve's pending alphas, with shape (alphas, 1)."""
        errors = []
        with ProgressBar(is_enabled=self._is_verbose, total=len(curves)) as progress_bar:
            for curve in curves:
                sums = self._sum_errors(curve.problem, curve.pending_alphas, error_scale)
                errors.append(sums[:, None] / self._total_weight)
                progress_bar.advance()
        return errors

    def _sum_errors(self, problem: Problem, alphas: Array, error_scale: float) -> Array:
        dataset = self._dataset
        terms = problem.terms
        sums = np.full(len(alphas), np.inf)
        if is_wide_problem(problem, dataset.row_count) or (
            MIN_DUAL_COEFFICIENT_COUNT < terms.coefficient_count <= MAX_WIDE_PRIMAL_COLUMN_COUNT
            and dataset.row_count <= MAX_DUAL_ROWS_PER_TERM * terms.coefficient_count
        ):
            sums = sum_dual_errors(
                dataset, problem, alphas, error_scale=error_scale, max_error=MAX_RESIDUAL_ERROR
            )
            if np.isfinite(sums).all() or terms.column_count > MAX_WIDE_PRIMAL_COLUMN_COUNT:
                return sums
        statistics = restrict_source(self._full_source, problem).gram_statistics
        statistics = statistics or compute_gram_statistics(dataset, terms, use_double_double=False)
        source = _CachedSource(dataset, statistics, terms)
        order = np.argsort(-alphas, kind="stable")
        order = order[~np.isfinite(sums[order])]
        score = partial(_sum_primal_errors, source, problem, error_scale)
        sums[order] = score_solvable_alphas(score, alphas[order])
        return sums
