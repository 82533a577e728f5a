"""Lasso and elastic-net paths by coordinate descent with covariance updates, on a Gram matrix.

With H and b the centered Gram matrix and target products of the terms about the scaler's offset,
each target's coefficients minimize

    cᵀHc / 2 - bᵀc + α Σ (l1 |c| + l2 c² / 2).

Each alpha is warm-started from the previous one. The kernel estimates its own rounding errors, and
the path is repeated on the double-double Gram matrix if float64 does not resolve the solution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial, SolverExpansion, compute_cancellation_bound
from .._data.column_statistics import ColumnStatistics
from .._gram.source import GramSource
from .._gram.statistics import GramStatistics
from .._kernels import (
    LASSO_COEFFICIENT_ERROR,
    LASSO_DUALITY_GAP,
    LASSO_GRADIENT_ERROR,
    LASSO_ITERATION_COUNT,
)
from .._utils.arrays import Array
from .._utils.tolerances import MAX_FLOAT64_CANCELLATION, MAX_TERM_SCALE, MIN_TERM_SCALE
from .intercept import make_polynomial_with_intercept
from .penalty_scaling import compute_scaling_from_gram, shift_gram_to_offset
from .problem import (
    CoordinateDescentInfo,
    PenaltyScaling,
    Problem,
    Solution,
    SolverMethod,
    make_precision_error,
)

# The bound on the gradient's roundoff, relative to a term's L1 weight. Roundoff is typically a
# tenth of its bound, so this keeps it below the default tol of 1e-8.
MAX_RELATIVE_GRADIENT_ERROR = 1e-7
# The error estimate of the active set's Cholesky factor: nine digits in the coefficients.
MAX_COEFFICIENT_ERROR = 1e-9
# A penalty that no gradient exceeds, but that can be squared without overflow.
EXCLUDING_PENALTY = 1e150


class LassoPath(NamedTuple):
    """The solutions for a sequence of alphas.

    Attributes
    ----------
    coefficients, offset_coefficients : ndarray of shape (2, alphas, targets, columns)
        Normalized coefficients about the normalization's origin, and about the scaler's offset.
    double_double_mask : ndarray of shape (alphas,)
        Whether each solution must be evaluated in double-double.
    iteration_counts, duality_gaps : ndarray of shape (alphas, targets)
    """

    alphas: Array
    coefficients: Array
    offset_coefficients: Array
    double_double_mask: Array
    iteration_counts: Array
    duality_gaps: Array
    penalty_scaling: PenaltyScaling
    column_statistics: ColumnStatistics
    gram_statistics: GramStatistics | None
    method: SolverMethod

    def compute_scaled_coefficients(self) -> Array:
        """Return the penalized coefficients, of shape (alphas, targets, columns).

        The constant's column is not meaningful.
        """
        target_scale = self.column_statistics.normalization.target_scale[:, None]
        scaled = self.offset_coefficients[0] * self.penalty_scaling.term_scale / target_scale
        return np.asarray(scaled + 0.0)  # adding 0.0 removes -0.0

    def compute_warm_start(self, index: int) -> Array:
        """Return the solution at `alphas[index]` as the initial coefficients of another solve."""
        target_scale = self.column_statistics.normalization.target_scale[:, None]
        scaled = self.offset_coefficients[0, index] * self.penalty_scaling.term_scale / target_scale
        return np.asarray(scaled)

    def get_solution(self, problem: Problem, index: int) -> Solution:
        """Return the solution at `alphas[index]`."""
        polynomial = Polynomial(
            problem.terms,
            self.column_statistics.normalization,
            self.coefficients[:, index].copy(),
            use_double_double=bool(self.double_double_mask[index]),
            solver_expansion=SolverExpansion(
                self.penalty_scaling.input_offset, self.offset_coefficients[:, index].copy()
            ),
        )
        return Solution(
            polynomial,
            self.column_statistics,
            self.method,
            gram_statistics=self.gram_statistics,
            penalty_scaling=self.penalty_scaling,
            info=CoordinateDescentInfo(self.iteration_counts[index], self.duality_gaps[index]),
        )


class AlphaGrid(NamedTuple):
    """A descending geometric sequence from alpha_max, the smallest alpha that zeroes all terms."""

    alpha_count: int
    alpha_min_ratio: float

    def make_alphas(self, alpha_max: float) -> Array:
        """Return the sequence. If `alpha_max` is 0, every alpha gives the same fit: start at 1."""
        if not np.isfinite(alpha_max):
            raise ValueError("the alpha that zeroes every term overflows: scale down y, or X")
        return (alpha_max or 1.0) * np.geomspace(1, self.alpha_min_ratio, self.alpha_count)


RequestedAlphas = Sequence[float] | Array | AlphaGrid


def compute_penalty_weights(
    problem: Problem, scaling: PenaltyScaling, total_weight: float
) -> tuple[Array, Array]:
    """Return the L1 and L2 weights of each coefficient about the offset, for alpha = 1."""
    term_scale = scaling.term_scale
    if not np.all((term_scale > MIN_TERM_SCALE) & (term_scale < MAX_TERM_SCALE)):
        raise make_precision_error(problem)
    factors = total_weight * problem.compute_column_penalty_factors()
    l1_weights = problem.l1_ratio * factors * term_scale
    l2_weights = (1 - problem.l1_ratio) * factors * term_scale**2
    return l1_weights, l2_weights


def compute_critical_alphas(correlations: Array, l1_weights: Array, problem: Problem) -> Array:
    """Return the alpha below which a zero coefficient violates its optimality condition.

    `correlations` holds Φᵀr, with shape (..., targets, columns). The result is the maximum over
    the targets, and is 0 for an unpenalized term.
    """
    magnitudes = correlations if problem.options.positive else np.abs(correlations)
    divisors = np.where(l1_weights > 0, l1_weights, np.inf)
    return np.asarray(magnitudes.max(axis=-2, initial=0) / divisors)


class _LassoSystem:
    """The centered Gram matrix and the penalty weights of one problem, in one precision."""

    def __init__(
        self, problem: Problem, statistics: GramStatistics, scaling: PenaltyScaling
    ) -> None:
        terms = problem.terms
        self.problem = problem
        self.statistics = statistics
        self.scaling = scaling
        self.target_scale = statistics.normalization.target_scale[:, None]
        self.gram, self.norms = shift_gram_to_offset(
            statistics, scaling.input_offset, center=terms.has_intercept
        )
        if not terms.has_intercept:
            self.gram[:, terms.constant_index] = 0
            self.gram[:, :, terms.constant_index] = 0
        self.l1_weights, self.l2_weights = compute_penalty_weights(
            problem, scaling, statistics.column_statistics.total_weight
        )

    def _make_solver(self, target_index: int, initial: Array) -> _kernels.CoordinateDescentSolver:
        """Create the kernel's solver for one target, from normalized coefficients."""
        options = self.problem.options
        return _kernels.CoordinateDescentSolver(
            self.gram, self.norms, target_index, initial[None, None], options.positive, options.tol
        )

    def compute_alpha_max(self) -> float:
        """Return the smallest alpha at which every penalized coefficient is 0."""
        problem = self.problem
        column_count = problem.terms.column_count
        correlations = self.gram[0, :column_count, column_count:].T.copy()
        if np.any(self.l1_weights[problem.terms.column_indices] == 0):
            # The residuals are those of the fit to the unpenalized terms.
            l1_weights = np.where(self.l1_weights > 0, EXCLUDING_PENALTY, 0)
            zeros = np.zeros(column_count)
            for target_index, target_correlations in enumerate(correlations):
                coefficients, _ = self._make_solver(target_index, zeros).solve_path(
                    l1_weights, zeros, np.ones(1), problem.options.max_iter
                )
                term_gram = self.gram[0, :column_count, :column_count]
                target_correlations -= coefficients[0, 0] @ term_gram
        with np.errstate(over="ignore"):
            correlations /= self.target_scale
            return float(compute_critical_alphas(correlations, self.l1_weights, problem).max())

    def solve(self, alphas: Array, initial_coefficients: Array | None) -> LassoPath | None:
        """Return the path, or None if this precision does not resolve every solution."""
        problem = self.problem
        if initial_coefficients is None:
            initial = np.zeros((len(self.target_scale), problem.terms.column_count))
        else:
            initial = initial_coefficients / self.scaling.term_scale * self.target_scale
            initial[:, problem.terms.constant_index] = 0
        # A float64 path ends at its first inaccurate solution, as it will be repeated anyway.
        error_limits: tuple[float, ...] = ()
        if not self.statistics.is_double_double:
            error_limits = (MAX_RELATIVE_GRADIENT_ERROR, MAX_COEFFICIENT_ERROR)
        max_iter = problem.options.max_iter
        with np.errstate(over="ignore"):
            l1_weights = self.l1_weights * self.target_scale
        results = [
            self._make_solver(target_index, initial[target_index]).solve_path(
                l1_weights[target_index], self.l2_weights, alphas, max_iter, *error_limits
            )
            for target_index in range(len(initial))
        ]
        coefficients = np.stack([result[0] for result in results], axis=2)
        diagnostics = np.stack([result[1] for result in results], axis=2)
        if not self._is_accurate(coefficients, diagnostics):
            return None
        return self._make_path(alphas, coefficients, diagnostics)

    def _is_accurate(self, coefficients: Array, diagnostics: Array) -> bool:
        """Return whether roundoff is negligible in the optimality conditions and coefficients."""
        term_coefficients = coefficients[0][..., self.problem.terms.column_indices]
        if not np.isfinite(term_coefficients).all():
            return False
        has_accurate_gradient = diagnostics[LASSO_GRADIENT_ERROR] <= MAX_RELATIVE_GRADIENT_ERROR
        has_accurate_factor = diagnostics[LASSO_COEFFICIENT_ERROR] <= MAX_COEFFICIENT_ERROR
        if not self.statistics.is_double_double:
            return bool(np.all(has_accurate_gradient & has_accurate_factor))
        # If no coefficient is 0, the solution is that of a linear system, whatever the gradient.
        is_dense = term_coefficients.all(axis=2)
        return bool(np.all(has_accurate_gradient | (has_accurate_factor & is_dense)))

    def _make_path(
        self, alphas: Array, offset_coefficients: Array, diagnostics: Array
    ) -> LassoPath:
        """Add the intercepts, and convert the diagnostics to the user's units."""
        statistics = self.statistics
        column_count = self.problem.terms.column_count
        shape = offset_coefficients.shape
        polynomial = make_polynomial_with_intercept(
            statistics,
            offset_coefficients.reshape(2, -1, column_count),
            self.scaling.input_offset,
            use_double_double=False,
        )
        assert polynomial.solver_expansion is not None
        coefficients = polynomial.coefficients.reshape(shape)
        term_norms = np.sqrt(statistics.matrix[0].diagonal()[:column_count])
        bounds = compute_cancellation_bound(coefficients[0], term_norms)
        max_bounds = MAX_FLOAT64_CANCELLATION * self.norms[column_count:]
        total_weight = statistics.column_statistics.total_weight
        target_scale = self.target_scale.T
        with np.errstate(over="ignore"):
            gaps = diagnostics[LASSO_DUALITY_GAP] / total_weight / target_scale / target_scale
        return LassoPath(
            alphas=alphas,
            coefficients=coefficients,
            offset_coefficients=polynomial.solver_expansion.coefficients.reshape(shape),
            double_double_mask=np.any(bounds > max_bounds, axis=1),
            iteration_counts=diagnostics[LASSO_ITERATION_COUNT].astype(int),
            duality_gaps=gaps,
            penalty_scaling=self.scaling,
            column_statistics=statistics.column_statistics,
            gram_statistics=statistics,
            method=SolverMethod.COORDINATE_DESCENT,
        )


def solve_lasso_on_gram(
    source: GramSource,
    problem: Problem,
    requested_alphas: RequestedAlphas,
    initial_coefficients: Array | None,
    *,
    penalty_scaling: PenaltyScaling | None = None,
) -> LassoPath:
    """Solve for each alpha in turn, in the lowest precision that is accurate.

    `initial_coefficients` has the scaled coefficients of a warm start, with a row for each target.
    `penalty_scaling` is computed from the Gram matrix unless it is given.
    """
    for statistics in source.iter_gram_statistics(problem.terms):
        scaling = penalty_scaling or compute_scaling_from_gram(problem, statistics)
        if scaling is None:
            continue
        system = _LassoSystem(problem, statistics, scaling)
        if isinstance(requested_alphas, AlphaGrid):
            alphas = requested_alphas.make_alphas(system.compute_alpha_max())
        else:
            alphas = np.array(requested_alphas, float)
        path = system.solve(alphas, initial_coefficients)
        if path is not None:
            return path
        if statistics.is_double_double:
            break  # a QR factor would be multiplied out to the same Gram matrix
    raise make_precision_error(problem, is_resumed_fit=not statistics.is_double_double)
