"""Lasso and elastic-net paths by a working-set method, for problems with many terms.

Each iteration solves the problem restricted to a small set of terms, on their Gram matrix. One pass
over the rows then gives Φᵀr for all terms, and so each term's critical alpha, below which a zero
coefficient violates the Karush-Kuhn-Tucker conditions. A solution is accepted if no term outside
the set violates them. Otherwise the next set has the non-zero terms and those with the largest
critical alphas. Each iteration lowers the objective.
"""

import numpy as np

from .. import _kernels
from .._basis.polynomial import drop_zero_terms
from .._data.dataset import Dataset
from .._gram.source import DatasetSource, GramSource, PrecomputedSource
from .._gram.statistics import MAX_MATRIX_ORDER
from .._utils.arrays import Array
from .._utils.double_double import get_plane_count
from .._utils.tolerances import EPSILON
from .lasso_gram import (
    EXCLUDING_PENALTY,
    MAX_RELATIVE_GRADIENT_ERROR,
    AlphaGrid,
    LassoPath,
    RequestedAlphas,
    compute_critical_alphas,
    compute_penalty_weights,
    solve_lasso_on_gram,
)
from .penalty_scaling import compute_scaling_from_rows
from .problem import Problem, SolverMethod

# A term is a candidate for the set if its critical alpha exceeds this fraction of alpha. Along
# a path, a larger set also serves the next alphas; for one alpha, it only enlarges the Gram matrix.
PATH_CANDIDATE_ALPHA_RATIO = 0.5
SINGLE_CANDIDATE_ALPHA_RATIO = 0.9
# An iteration adds as many terms as are non-zero, within these limits. The count grows by the
# factor after each iteration that solves no alpha, which bounds the number of iterations.
MIN_PATH_NEW_TERM_COUNT = 100
MIN_SINGLE_NEW_TERM_COUNT = 50
MAX_NEW_TERM_COUNT = 300
NEW_TERM_GROWTH_FACTOR = 1.2
# Once the set has this fraction of the terms, a few more Gram matrices of it cost as much as one of
# all terms, whose moments repeat. All are then selected, up to a count that bounds the memory.
FULL_SET_MIN_FRACTION = 0.25
FULL_SET_MAX_COLUMN_COUNT = 1500
# The number of alphas that are solved on one set before their solutions are checked.
MAX_BATCH_SIZE = 8
# Float64 correlations are used while their roundoff is below the default tol, relative to alpha.
MAX_FLOAT64_CORRELATION_ERROR = 1e-8
# A violation within this multiple of the estimated roundoff is not significant.
ROUNDOFF_SAFETY_FACTOR = 10
# Estimates in nanoseconds for each row, polynomial and term.
FLOAT64_CORRELATION_COST = 0.08
DOUBLE_DOUBLE_CORRELATION_COST = 0.5


class _WorkingSet:
    """The selected terms, and the problem restricted to them.

    Attributes
    ----------
    column_indices : ndarray
        The selected columns. The constant and the unpenalized terms are always among them.
    is_full : bool
        Whether every column is selected.
    alpha_roundoff : float
        The rounding error of a critical alpha that is computed in float64.
    """

    def __init__(self, dataset: Dataset, problem: Problem) -> None:
        self.dataset = dataset
        self.problem = problem
        self.statistics, self.scaling = compute_scaling_from_rows(problem, dataset)
        self.l1_weights, _ = compute_penalty_weights(
            problem, self.scaling, self.statistics.total_weight
        )
        self.alpha_roundoff = 0.0
        self._select(self.l1_weights == 0)

    def _select(self, selected_mask: Array) -> None:
        """Restrict the problem to the columns in `selected_mask`."""
        self.column_indices = np.flatnonzero(selected_mask)
        if len(self.column_indices) > MAX_MATRIX_ORDER:
            raise ValueError(
                f"more than {MAX_MATRIX_ORDER:,} terms would be in the model: increase alpha"
            )
        self.source: GramSource = DatasetSource(
            self.dataset, normalization=self.statistics.normalization
        )
        self.is_full = bool(selected_mask.all())
        if self.is_full:
            self.subproblem = self.problem
            return
        terms = self.problem.terms.select_columns(self.column_indices.tolist())
        factors = self.problem.compute_column_penalty_factors()[self.column_indices]
        subproblem = self.problem._replace(terms=terms)
        self.subproblem = subproblem.replace_penalty_factors(factors[terms.column_indices])

    def update(
        self,
        coefficients: Array,
        critical_alphas: Array,
        *,
        alpha: float,
        retry_count: int,
        is_path: bool,
    ) -> None:
        """Select the non-zero terms of `coefficients`, and those that are nearest to entering."""
        nonzero_mask = coefficients.any(axis=0)
        base_count = min(int(np.count_nonzero(nonzero_mask)), MAX_NEW_TERM_COUNT)
        base_count = max(
            base_count, MIN_PATH_NEW_TERM_COUNT if is_path else MIN_SINGLE_NEW_TERM_COUNT
        )
        max_new_term_count = int(base_count * NEW_TERM_GROWTH_FACTOR**retry_count)
        selected_mask = (self.l1_weights == 0) | nonzero_mask
        alpha_ratio = PATH_CANDIDATE_ALPHA_RATIO if is_path else SINGLE_CANDIDATE_ALPHA_RATIO
        candidate_mask = (critical_alphas > alpha_ratio * alpha) & ~selected_mask
        candidates = np.flatnonzero(candidate_mask)
        order = np.argsort(-critical_alphas[candidates], kind="stable")
        selected_mask[candidates[order[:max_new_term_count]]] = True
        is_small = len(selected_mask) <= FULL_SET_MAX_COLUMN_COUNT
        if is_small and selected_mask.mean() >= FULL_SET_MIN_FRACTION:
            selected_mask[:] = True
        self._select(selected_mask)

    def solve(self, alphas: Array, initial_coefficients: Array) -> tuple[LassoPath, Array]:
        """Return the restricted path, and the critical alpha of every term at each solution."""
        path = solve_lasso_on_gram(
            self.source,
            self.subproblem,
            alphas,
            initial_coefficients.take(self.column_indices, axis=1),
            penalty_scaling=self.scaling._replace(
                term_scale=self.scaling.term_scale[self.column_indices]
            ),
        )
        statistics = path.gram_statistics
        assert statistics is not None
        if statistics.is_double_double:
            self.source = PrecomputedSource(statistics)
        else:
            self.source = DatasetSource(self.dataset, statistics)
        if self.is_full:  # no term is left to check
            return path, np.zeros((len(alphas), len(self.column_indices)))
        correlations = self._compute_correlations(path)
        return path, compute_critical_alphas(correlations, self.l1_weights, self.problem)

    def _compute_correlations(self, path: LassoPath) -> Array:
        """Return Φᵀr for all terms, with shape (alphas, targets, columns)."""
        terms = self.problem.terms
        normalization = self.statistics.normalization
        use_double_double = bool(
            path.double_double_mask.any()
            or self.alpha_roundoff > MAX_FLOAT64_CORRELATION_ERROR * path.alphas.min()
        )
        model_tree, coefficients = drop_zero_terms(
            self.subproblem.terms, path.coefficients.reshape(2, -1, len(self.column_indices))
        )
        cost = DOUBLE_DOUBLE_CORRELATION_COST if use_double_double else FLOAT64_CORRELATION_COST
        planes = coefficients[: get_plane_count(use_double_double)]
        sums = self.dataset.sum_chunks(
            _kernels.compute_residual_products,
            (normalization.array, model_tree, planes, terms.basis.tree),
            cost_per_row=coefficients.shape[1] * terms.column_count * cost,
        )
        correlations = sums[0, :, :-1].reshape(len(path.alphas), -1, terms.column_count)
        return np.asarray(correlations / normalization.target_scale[:, None])

    def count_optimal_solutions(self, alphas: Array, critical_alphas: Array) -> int:
        """Return how many leading solutions are optimal for the terms outside the set too."""
        excluded_alphas = np.delete(critical_alphas, self.column_indices, axis=1)
        max_margin = MAX_RELATIVE_GRADIENT_ERROR * float(alphas[-1])
        margin = min(ROUNDOFF_SAFETY_FACTOR * self.alpha_roundoff, max_margin)
        thresholds = alphas * (1 + self.problem.options.tol) + (margin or self.alpha_roundoff)
        violation_mask = excluded_alphas.max(axis=1, initial=0) > thresholds
        return int(violation_mask.argmax()) if violation_mask.any() else len(alphas)


def _allocate_path(alphas: Array, working_set: _WorkingSet) -> LassoPath:
    """Return a path of zeros over all terms. The normalization's origin is the scaler's offset."""
    shape = (len(alphas), working_set.statistics.normalization.target_count)
    coefficients = np.zeros((2, *shape, working_set.problem.terms.column_count))
    return LassoPath(
        alphas=alphas,
        coefficients=coefficients,
        offset_coefficients=coefficients,
        double_double_mask=np.zeros(len(alphas), bool),
        iteration_counts=np.zeros(shape, int),
        duality_gaps=np.zeros(shape),
        penalty_scaling=working_set.scaling,
        column_statistics=working_set.statistics,
        gram_statistics=None,
        method=SolverMethod.WORKING_SET,
    )


def solve_lasso_on_working_sets(
    dataset: Dataset,
    problem: Problem,
    requested_alphas: RequestedAlphas,
    initial_coefficients: Array | None,
) -> LassoPath:
    """Solve for each alpha in turn, from the scaled `initial_coefficients` if they are given."""
    working_set = _WorkingSet(dataset, problem)
    shape = (dataset.table.target_count, problem.terms.column_count)
    _, (critical_alphas,) = working_set.solve(np.full(1, EXCLUDING_PENALTY), np.zeros(shape))
    alpha_max = float(critical_alphas.max())
    working_set.alpha_roundoff = EPSILON * alpha_max
    if isinstance(requested_alphas, AlphaGrid):
        alphas = requested_alphas.make_alphas(alpha_max)
    else:
        alphas = np.array(requested_alphas, float)

    path = _allocate_path(alphas, working_set)
    coefficients = np.zeros(shape) if initial_coefficients is None else initial_coefficients
    solved_count = 0
    batch_size = MAX_BATCH_SIZE
    needs_update = True
    retry_count = 0
    while solved_count < len(alphas):
        batch = alphas[solved_count : solved_count + batch_size]
        if needs_update:
            working_set.update(
                coefficients,
                critical_alphas,
                alpha=batch[-1],
                retry_count=retry_count,
                is_path=len(alphas) > 1,
            )
        if working_set.is_full:
            batch = alphas[solved_count:]
        batch_path, batch_critical_alphas = working_set.solve(batch, coefficients)
        optimal_count = working_set.count_optimal_solutions(batch, batch_critical_alphas)

        columns = working_set.column_indices
        accepted = slice(optimal_count)
        destination = slice(solved_count, solved_count + optimal_count)
        path.coefficients[:, destination, :, columns] = batch_path.coefficients[:, accepted]
        path.double_double_mask[destination] = batch_path.double_double_mask[accepted]
        path.iteration_counts[destination] = batch_path.iteration_counts[accepted]
        path.duality_gaps[destination] = batch_path.duality_gaps[accepted]

        # Continue from the first rejected solution or, if all were accepted, from the last one.
        resume_index = min(optimal_count, len(batch) - 1)
        critical_alphas = batch_critical_alphas[resume_index]
        coefficients = np.zeros(shape)
        coefficients[:, columns] = batch_path.compute_warm_start(resume_index)
        retry_count = retry_count + 1 if needs_update and not optimal_count else 0
        needs_update = optimal_count < len(batch)
        solved_count += optimal_count
        batch_size = min(2 * optimal_count + 1, MAX_BATCH_SIZE)
    return path
