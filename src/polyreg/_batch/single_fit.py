"""One fit of a batch as an ordinary estimator."""

from typing import Any

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._estimators.least_squares import PolynomialRegression
from .._estimators.ridge import PolynomialRidge
from .._gram.statistics import GramStatistics
from .._results.batch_state import BatchState
from .._results.state import ModelState
from .._solvers.batch_results import BatchResults
from .._solvers.problem import Problem
from .._solvers.wide_targets import SolutionBuilder, get_gram_matrix
from .._utils.arrays import Array
from .._utils.double_double import to_double_double


def make_estimator(
    terms: TermSet, alpha: float, n_jobs: int | None
) -> PolynomialRegression | PolynomialRidge:
    """Return the unfitted estimator that each fit of a batch equals."""
    parameters: dict[str, Any] = {
        "degree": terms.degree,
        "terms": terms.family or terms.compute_powers(),
        "fit_intercept": terms.has_intercept,
        "n_jobs": n_jobs,
    }
    if alpha:
        return PolynomialRidge(alpha=alpha, **parameters)
    return PolynomialRegression(**parameters)


def extract_estimator(
    batch: BatchState, fit_index: int, n_jobs: int | None
) -> PolynomialRegression | PolynomialRidge:
    """Return the fitted estimator of one fit, which must not be NaN."""
    estimator = make_estimator(batch.terms, batch.alpha, n_jobs)
    state = batch.general_fits.get(fit_index)
    if state is None:
        problem = estimator._make_problem(batch.schema)
        fit = batch.results.map_arrays(lambda array: array[..., fit_index : fit_index + 1])
        state = _make_state(batch, fit, problem)
    estimator._state = state
    return estimator


def _make_state(batch: BatchState, fit: BatchResults, problem: Problem) -> ModelState:
    """Convert the results of a single fit to the state of an estimator."""
    terms = problem.terms
    builder = SolutionBuilder(terms, target_count=1)
    outputs = builder.outputs
    outputs["target_sums"][:] = fit.target_sums
    outputs["target_normalization"][:] = _kernels.compute_batch_normalization(
        fit.target_sums, shift=terms.has_intercept
    )
    outputs["coefficients"][:] = fit.coefficients
    outputs["raw_coefficients"][:] = fit.raw_coefficients
    outputs["target_squares"][:] = fit.target_sums[_kernels.WEIGHTED_SQUARES]
    residual_dof = fit.sample_counts[0] - fit.ranks[0]
    if residual_dof > 0:
        target_scale = outputs["target_normalization"][_kernels.SCALE]
        outputs["residual_norms"][:] = fit.residual_std * target_scale * np.sqrt(residual_dof)
    has_gram = fit.moments is not None and not batch.alpha
    if has_gram:  # the normal equations give ΦᵀWy
        outputs["target_products"][:] = get_gram_matrix(fit, terms) @ fit.coefficients
    solution = builder.to_solution(fit, has_gram=has_gram, is_penalized=bool(batch.alpha))
    if solution.gram_statistics is not None and fit.ranks[0] < terms.coefficient_count:
        factor = _factorize_kept_terms(
            solution.gram_statistics,
            kept_indices=np.flatnonzero(~np.isnan(fit.stderr[:, 0])),
            residual_norm=builder.residual_norms[0],
        )
        solution = solution._replace(gram_statistics=factor)
    return ModelState(
        schema=batch.schema, target_schema=batch.target_schema, problem=problem, solution=solution
    )


def _factorize_kept_terms(
    statistics: GramStatistics, *, kept_indices: Array, residual_norm: float
) -> GramStatistics:
    """Return the factor, whose zero rows show the dependent terms as no rounded Gram matrix can."""
    gram = statistics.matrix[0]
    lower_factor = np.linalg.cholesky(gram[np.ix_(kept_indices, kept_indices)])
    factor = np.zeros_like(gram)
    factor[kept_indices] = np.linalg.solve(lower_factor, gram[kept_indices])
    factor[-1, -1] = residual_norm
    return statistics._replace(matrix=to_double_double(np.triu(factor)[None]), is_triangular=True)
