"""A double-double Gram matrix for correlated or heavy-tailed inputs, at the cost of a float64 one.

A full polynomial in the inputs x is also one in the uncorrelated inputs z = L⁻¹(x - center).
Without a few outlying rows, the Gram matrix of z's terms is usually well-conditioned, so float64
sums give ‖Φc‖² with a small relative error for every c. That stays true if the matrix is converted
back to x in double-double, and if the outlying rows are added in double-double.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._data.row_sampling import sample_rows
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, is_double_double, to_double_double
from .._utils.tolerances import EPSILON, MAX_FLOAT64_STATISTICS_ERROR
from .moment_plan import get_moment_plan
from .row_passes import estimate_moment_cost
from .statistics import GramStatistics

# With fewer rows, the conversion and the extra factorization cost as much as they save.
MIN_ROWS_PER_TERM = 16
MIN_ROW_COUNT = 4096
MAX_INPUT_COUNT = 64  # the conversion has a step for each pair of inputs and each term
SAMPLE_SIZE = 1024
# A double-double row costs about six times as much, so these add a tenth to the pass.
OUTLIER_FRACTION = 0.015
TRIMMING_STEP_COUNT = 3
# z loses the digits of its sine to the earlier inputs. Below this, it may be only their rounding.
MIN_INPUT_SINE = 1e-4


class InputDecorrelation(NamedTuple):
    """The map from x to z. An outlier has Σ z² * inverse_variances ≥ 1."""

    transform: Array  # the center on the diagonal, and the unit triangular L below it
    inverse_variances: Array
    min_sine: float  # of an input to the constant and the earlier inputs


def _estimate_decorrelation(
    dataset: Dataset, normalization: Normalization, degree: int
) -> InputDecorrelation | None:
    """Estimate it from a sample, trimmed by Mahalanobis distance.

    Returns None if the sample has collinear inputs, or one with too few values for `degree`.
    """
    rows = sample_rows(dataset, SAMPLE_SIZE).to_array()
    inputs = rows[rows[:, -1] > 0, : normalization.input_count]
    inputs = (inputs - normalization.input_origin) * normalization.input_scale
    value_counts = np.count_nonzero(np.diff(np.sort(inputs.T)), axis=1) + 1
    if len(inputs) <= normalization.input_count or value_counts.min() <= degree:
        return None
    outlier_index = int((1 - OUTLIER_FRACTION) * len(inputs))
    central_inputs = inputs
    for _ in range(TRIMMING_STEP_COUNT):
        center = central_inputs.mean(axis=0)
        deviations = central_inputs - center
        try:
            factor = np.linalg.cholesky(deviations.T @ deviations)
        except np.linalg.LinAlgError:
            return None
        whitened = (inputs - center) @ np.linalg.inv(factor).T
        squared_distances = np.einsum("ij,ij->i", whitened, whitened)
        threshold = np.partition(squared_distances, outlier_index)[outlier_index]
        central_inputs = inputs[squared_distances <= threshold]
    pivots = factor.diagonal()
    min_sine = float(np.min(pivots / np.linalg.norm(central_inputs, axis=0)))
    if not (min_sine >= MIN_INPUT_SINE and threshold > 0):
        return None
    transform = factor / pivots
    np.fill_diagonal(transform, center)
    return InputDecorrelation(transform, 1 / (threshold * pivots**2), min_sine)


@lru_cache(maxsize=8)
def _get_shear_steps(terms: TermSet) -> Array:
    """Return the Taylor steps that add to input i a multiple of each input j < i, and a constant.

    Each is a step of the shift of input i, with its lower term multiplied by input j. In place of
    an input, it has the flat index of its element of `InputDecorrelation.transform`.
    """
    basis = terms.basis
    input_count = terms.input_count
    term_indices, positions = np.nonzero(basis.factor_table >= 0)
    products = np.zeros((terms.column_count, input_count), np.int32)
    products[
        basis.parent_table[term_indices, positions], basis.factor_table[term_indices, positions]
    ] = term_indices
    blocks = []
    for i in range(input_count):
        lower_terms, upper_terms, _ = basis.shift_steps[basis.shift_steps[:, 2] == i].T
        for j in range(i + 1):
            sheared_terms = products[lower_terms, j] if j < i else lower_terms
            element_indices = np.full_like(upper_terms, i * input_count + j)
            blocks.append(np.column_stack([sheared_terms, upper_terms, element_indices]))
    return np.concatenate(blocks)


def _convert_to_inputs(gram: Array, terms: TermSet, transform: Array) -> Array:
    """Return the double-double Gram matrix of x, from that of z."""
    matrix = to_double_double(gram)
    steps = _get_shear_steps(terms)
    shear = (np.zeros(transform.size), -transform.ravel(), np.ones(transform.size))
    _kernels.apply_taylor_shift(matrix, steps, *shear, True)
    targets = matrix[:, :, terms.column_count :].copy()
    _kernels.transpose_in_place(matrix, terms.column_count)
    _kernels.apply_taylor_shift(matrix, steps, *shear, True)
    matrix[:, :, terms.column_count :] = targets
    return matrix


def _sum_moments(
    dataset: Dataset, statistics: GramStatistics, decorrelation: InputDecorrelation
) -> tuple[Array, Array]:
    """Return the moments of z over the central rows, and those of x over the outliers."""
    plan = get_moment_plan(statistics.terms, dataset.table.target_count)
    normalization = statistics.normalization.array
    arguments = (normalization, decorrelation.transform, decorrelation.inverse_variances)

    def sum_chunk(table: _kernels.Table, start: int, stop: int) -> tuple[Array, Array]:
        moments, indices = _kernels.sum_decorrelated_moments(plan, table, *arguments, start, stop)
        outliers = dataset.select_rows(indices).table
        return moments, plan.sum_moments(outliers, normalization, True, 0, len(indices))[0]

    def add_chunks(total: tuple[Array, Array], addend: tuple[Array, Array]) -> tuple[Array, Array]:
        return add_double_double(total[0], addend[0]), add_double_double(total[1], addend[1])

    return dataset.reduce_chunks(
        sum_chunk,
        (),
        cost_per_row=estimate_moment_cost(statistics.terms, plan),
        combine=add_chunks,
        min_chunk_size=MIN_ROW_COUNT,
    )


def insert_decorrelated_statistics(
    candidates: Iterator[GramStatistics], dataset: Dataset
) -> Iterator[GramStatistics]:
    """Yield each candidate, and after a float64 one its decorrelated form, if there is one."""
    for statistics in candidates:
        yield statistics
        if not is_double_double(statistics.matrix):
            decorrelated = _compute_decorrelated_statistics(dataset, statistics)
            if decorrelated is not None:
                yield decorrelated


def _compute_decorrelated_statistics(
    dataset: Dataset, statistics: GramStatistics
) -> GramStatistics | None:
    """Recompute float64 `statistics` in double-double. None if this method does not apply."""
    terms = statistics.terms
    if not (
        terms.family == "all"
        and terms.has_intercept
        and 2 <= terms.input_count <= MAX_INPUT_COUNT
        and dataset.row_count >= max(MIN_ROWS_PER_TERM * terms.column_count, MIN_ROW_COUNT)
    ):
        return None
    with np.errstate(all="ignore"):
        decorrelation = _estimate_decorrelation(dataset, statistics.normalization, terms.degree)
    if decorrelation is None:
        return None
    central_moments, outlier_moments = _sum_moments(dataset, statistics, decorrelation)
    plan = get_moment_plan(terms, dataset.table.target_count)
    central = statistics._replace(matrix=plan.assemble_gram(central_moments, False))
    sum_error = central.estimate_float64_error(dataset.executor)
    # Rounding z changes each term by this fraction, which the root of the condition amplifies.
    term_error = terms.degree * EPSILON / decorrelation.min_sine
    sum_error += term_error * sqrt(sum_error / EPSILON)
    if not sum_error <= MAX_FLOAT64_STATISTICS_ERROR:
        return None
    matrix = _convert_to_inputs(central.matrix, terms, decorrelation.transform)
    add_double_double(matrix, plan.assemble_gram(outlier_moments, True))
    return statistics._replace(matrix=matrix, is_decorrelated=True)
