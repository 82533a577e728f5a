"""Validation errors from a fit to the training set of each split, scored on its test set."""

from functools import partial
from operator import iadd

import numpy as np

from .._basis.polynomial import Polynomial
from .._gram.source import DatasetSource, GramSource
from .._solvers.dispatch import solve_lasso_path
from .._solvers.problem import ElasticNetPenalty, Problem, RidgePenalty
from .._solvers.ridge_candidates import solve_ridge_candidates
from .._utils.arrays import Array
from .._utils.parallel import Executor
from ..exceptions import PrecisionError
from .alpha_grids import ValidationCurve
from .fold_statistics import Folds, SplitSources
from .grid_search import score_solvable_alphas
from .scoring import compute_test_errors

SOLVE_COST_PER_CUBED_COLUMN = 0.01  # nanoseconds


def restrict_source(source: GramSource, problem: Problem) -> GramSource:
    """Return `source` without its Gram statistics if they lack some of the problem's terms."""
    statistics = source.gram_statistics
    if statistics is None or statistics.terms.column_count >= problem.terms.column_count:
        return source
    assert source.dataset is not None
    return DatasetSource(source.dataset)


class SplitValidator:
    """Scores alphas on each split of `folds`, with the splits in parallel."""

    def __init__(self, folds: Folds, executor: Executor) -> None:
        self._folds = folds
        self._executor = executor
        # The last lasso solution of each split and degree, from which a grid's extension starts.
        self._warm_starts: dict[tuple[int, int], Array] = {}

    def compute_errors(self, curves: list[ValidationCurve], error_scale: float) -> list[Array]:
        """Return the errors of each curve's pending alphas, with shape (alphas, splits)."""
        split_count = self._folds.split_count
        orders = [np.argsort(-curve.pending_alphas, kind="stable") for curve in curves]
        sorted_alphas = [
            curve.pending_alphas[order] for curve, order in zip(curves, orders, strict=True)
        ]

        def score_split(split_index: int) -> list[list[Array]]:
            sources = self._folds.get_split_sources(split_index)
            score = partial(self._score_alphas, split_index, sources, error_scale)
            return [
                [
                    score_solvable_alphas(partial(score, curve), alphas) / sources.test_weight
                    for curve, alphas in zip(curves, sorted_alphas, strict=True)
                ]
            ]

        split_size = sum(
            len(curve.pending_alphas) * curve.problem.terms.column_count**3 for curve in curves
        )
        errors_by_split = self._executor.map_reduce(
            score_split,
            task_count=split_count,
            total_cost=split_count * split_size * SOLVE_COST_PER_CUBED_COLUMN,
            combine=iadd,
        )
        errors_by_curve = zip(*errors_by_split, strict=True)
        return [
            np.array(errors).T[order.argsort()]
            for errors, order in zip(errors_by_curve, orders, strict=True)
        ]

    def _score_alphas(
        self,
        split_index: int,
        sources: SplitSources,
        error_scale: float,
        curve: ValidationCurve,
        alphas: Array,
    ) -> Array:
        """Fit the training set at each descending alpha, and return Σ w r² of the test set."""
        problem = curve.problem
        train = restrict_source(sources.train, problem)
        test = restrict_source(sources.test, problem)
        errors = np.empty(len(alphas))
        lasso_count = 0
        if isinstance(problem.penalty, ElasticNetPenalty):
            lasso_count = int(np.count_nonzero(alphas))
            if lasso_count:
                polynomials = self._solve_lasso(split_index, train, curve, alphas[:lasso_count])
                errors[:lasso_count] = compute_test_errors(test, polynomials, error_scale)
            problem = problem._replace(penalty=RidgePenalty(0.0))  # alpha = 0 is least squares
        if lasso_count < len(alphas):
            for indices, polynomials in solve_ridge_candidates(
                train, problem, alphas[lasso_count:]
            ):
                errors[lasso_count + indices] = compute_test_errors(test, polynomials, error_scale)
        return errors

    def _solve_lasso(
        self, split_index: int, train: GramSource, curve: ValidationCurve, alphas: Array
    ) -> Polynomial:
        """Return a polynomial for each alpha and target."""
        problem = curve.problem
        terms = problem.terms
        key = (split_index, terms.degree)
        path = solve_lasso_path(train, problem, alphas, self._warm_starts.get(key))
        if path.iteration_counts.max() > problem.options.max_iter:
            raise PrecisionError("coordinate descent did not converge")
        if curve.is_extensible:
            self._warm_starts[key] = path.compute_warm_start(-1)
        coefficients = path.coefficients.reshape(2, -1, terms.column_count)
        normalization = path.column_statistics.normalization
        return Polynomial(terms, normalization, coefficients, use_double_double=True)
