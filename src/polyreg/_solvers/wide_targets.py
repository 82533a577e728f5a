"""Least squares and ridge for very many targets on the same rows, through the batch kernels.

The moment kernel vectorizes across rows, and so spends most of its time on overhead when there are
few rows and many targets. The batch kernels vectorize across targets and share one factorization.
"""

from functools import partial

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._gram.statistics import GramStatistics
from .._utils.allocation import allocate_zeros
from .._utils.arrays import Array
from .batch_results import BatchResults
from .batched import BatchJob, BatchProblem, InvalidBatchValueError, get_moment_layout
from .problem import LeastSquaresInfo, Problem, Solution, SolverMethod


def solve_wide_targets(dataset: Dataset, problem: Problem) -> Solution | None:
    """Solve a least-squares or ridge problem. Return None if it needs the general solver."""
    terms = problem.terms
    inputs = dataset.inputs
    targets = dataset.targets
    assert targets is not None
    has_standard_penalty = (
        problem.scaler == "standard" and problem.penalty_factors is None
    ) or not problem.alpha
    is_plain_array = len(targets.blocks) == 1 and not (inputs.low_blocks or targets.low_blocks)
    is_supported = has_standard_penalty and is_plain_array and not problem.scale_terms
    if not is_supported or dataset.row_indices is not None or not terms.coefficient_count:
        return None
    batch_problem = BatchProblem(
        terms=terms,
        alpha=problem.alpha,
        input_epsilons=inputs.get_epsilons(),
        is_weighted=dataset.weights is not None,
        has_low_parts=False,
        stores_target_statistics=True,
    )
    if dataset.row_count > batch_problem.max_row_count:
        return None
    series = targets.blocks[0].T
    columns = [column for block in inputs.blocks for column in np.atleast_2d(block.T)]
    columns.append(series)
    if dataset.weights is not None:
        columns.append(dataset.weights.blocks[0].reshape(-1))
    arrays = [np.broadcast_to(column, series.shape) for column in columns]
    kernel = partial(_kernels.fit_series, arrays, None)
    job = BatchJob(batch_problem, kernel, len(series), dataset.row_count)
    builder = SolutionBuilder(terms, target_count=len(series))
    try:
        chunks = job.write_results(builder.outputs, dataset.executor)
    except InvalidBatchValueError:
        return None
    shared_results = job.get_shared_results(chunks)
    # A target with a NaN has a design of its own. The general solver reports it.
    if shared_results is None or any(chunk.unsolved_count for chunk in chunks):
        return None
    first_fit = BatchResults.from_rows(
        {name: shared_results[rows] for name, rows in job.plan.result_rows.items()}
    )
    if first_fit.ranks[0] < terms.coefficient_count:
        return None
    if first_fit.sample_counts[0] < dataset.row_count:
        dataset.check_values()  # the kernels omit a NaN, as they do a row of weight 0
    return builder.to_solution(first_fit, has_gram=True, is_penalized=bool(problem.alpha))


class SolutionBuilder:
    """Makes one `Solution` of batch fits that have the same inputs and weights.

    Attributes
    ----------
    outputs : dict
        Views of the solution's arrays, which the caller fills. The keys and shapes are those of
        `BatchPlan.result_rows`, with a column for each target.
    """

    def __init__(self, terms: TermSet, *, target_count: int) -> None:
        column_count = terms.input_count + target_count
        order = terms.column_count
        self.terms = terms
        shapes = [
            (_kernels.COLUMN_SUMS_ROW_COUNT, column_count + _kernels.WEIGHT_COLUMN_COUNT),
            (_kernels.NORMALIZATION_ROW_COUNT, column_count),
            (1, order + 1, order + target_count),
            (order, target_count),
            (target_count,),
            (2, target_count, order),
        ]
        arrays = allocate_zeros(shapes)
        self.column_sums, self.normalization, self.gram = arrays[:3]
        raw_coefficient_rows, self.residual_norms, self.coefficients = arrays[3:]
        self.raw_coefficients = raw_coefficient_rows.T
        targets = slice(terms.input_count, column_count)
        self.outputs = {
            "target_sums": self.column_sums[:, targets],
            "target_normalization": self.normalization[:, targets],
            "coefficients": self.coefficients[0].T,
            "raw_coefficients": self.raw_coefficients.T,
            "residual_norms": self.residual_norms[None],
            "target_squares": self.gram[:, order, order:],
            "target_products": self.gram[0, :order, order:],
        }

    def to_solution(
        self, first_fit: BatchResults, *, has_gram: bool, is_penalized: bool
    ) -> Solution:
        """Return the solution. `first_fit` has what the targets share.

        Unless `has_gram`, it has no Gram statistics, and "target_products" need not be filled.
        """
        terms = self.terms
        rank = int(first_fit.ranks[0])
        self._store_inputs(first_fit)
        normalization = Normalization(self.normalization, terms.input_count)
        statistics = ColumnStatistics(normalization, self.column_sums)
        polynomial = Polynomial(terms, normalization, self.coefficients, use_double_double=False)
        polynomial.raw_coefficients = self.raw_coefficients
        gram_statistics = None
        if has_gram:
            self._complete_gram(first_fit)
            gram_statistics = GramStatistics(terms, statistics, self.gram)
        return Solution(
            polynomial=polynomial,
            column_statistics=statistics,
            method=SolverMethod.BATCHED_CHOLESKY,
            gram_statistics=gram_statistics,
            info=LeastSquaresInfo(rank, None if is_penalized else self.residual_norms),
        )

    def _store_inputs(self, first_fit: BatchResults) -> None:
        """Store the statistics of the inputs and the weights."""
        inputs = slice(self.terms.input_count)
        sums = self.column_sums
        sums[:, inputs] = first_fit.input_sums[..., 0]
        self.normalization[:, inputs] = _kernels.compute_batch_normalization(
            sums[:, inputs], shift=self.terms.is_translation_invariant
        )
        weight_sums = sums[:, _kernels.TOTAL_WEIGHT_COLUMN]
        weight_sums[_kernels.WEIGHTED_SUM] = first_fit.total_weights[0]
        weight_sums[_kernels.WEIGHTED_SQUARES] = first_fit.sample_counts[0]
        sums[_kernels.WEIGHTED_SUM, _kernels.LOG_WEIGHT_COLUMN] = first_fit.log_weight_sums[0]

    def _complete_gram(self, first_fit: BatchResults) -> None:
        """Store ΦᵀWΦ, and give ΦᵀWy and yᵀWy the origin that the terms have."""
        terms = self.terms
        order = terms.column_count
        sums = self.outputs["target_sums"]
        if not terms.has_intercept:  # move the sums from the center to the origin 0
            normalization = self.outputs["target_normalization"]
            offset = normalization[_kernels.CENTER] * normalization[_kernels.SCALE]
            total = sums[_kernels.WEIGHTED_SUM] + first_fit.total_weights[0] * offset
            self.outputs["target_squares"] += offset * (sums[_kernels.WEIGHTED_SUM] + total)
            self.outputs["target_products"][terms.constant_index] = total
        self.gram[0, :order, :order] = get_gram_matrix(first_fit, terms)


def get_gram_matrix(results: BatchResults, terms: TermSet) -> Array:
    """Return ΦᵀWΦ of the first fit."""
    assert results.moments is not None
    return np.asarray(results.moments[get_moment_layout(terms).indices, 0])
