"""The coordinates in which a penalty applies: those of the scaler and of `scale_terms`."""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics, compute_column_statistics
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array, are_equal
from .._utils.tolerances import EPSILON
from .problem import PenaltyScaling, Problem

# A term's scatter is a difference of sums of size ‖φ‖². Above these fractions of ‖φ‖², it has nine
# correct digits in float64, and is distinguishable from 0 in double-double.
MIN_FLOAT64_RELATIVE_SCATTER = 1e9 * EPSILON
MIN_DOUBLE_DOUBLE_RELATIVE_SCATTER = 1e-27
# Estimates in nanoseconds for each row and term.
FLOAT64_TERM_SUM_COST = 0.3
DOUBLE_DOUBLE_TERM_SUM_COST = 1.5


class TermMoments(NamedTuple):
    """For each term: its weighted mean m, its scatter Σ w (φ - m)², and its norm."""

    mean: Array
    scatter: Array
    norm: Array


def compute_scaler_scaling(problem: Problem, statistics: ColumnStatistics) -> PenaltyScaling:
    """Return the scaling of `problem.scaler` alone."""
    terms = problem.terms
    input_count = terms.input_count
    offset, divisor = statistics.compute_scaler(problem.scaler)
    input_offset = offset[:input_count] if terms.is_translation_invariant else np.zeros(input_count)
    input_scale = divisor[:input_count]
    term_scale = terms.basis.evaluate_terms(input_scale * statistics.normalization.input_scale)
    return PenaltyScaling(input_offset, input_scale, term_scale)


def shift_gram_to_offset(
    statistics: GramStatistics, offset: Array, *, center: bool
) -> tuple[Array, Array]:
    """Return the Gram matrix of the terms about `offset`, and the scale of each column's roundoff.

    With `center`, the means are subtracted first. That removes the constant, which the shift
    would amplify.
    """
    basis = statistics.terms.basis
    column_count = statistics.terms.column_count
    constant_index = statistics.terms.constant_index
    origin = statistics.normalization.input_origin
    scale = statistics.normalization.input_scale
    term_columns = slice(column_count)
    gram = statistics.to_gram().matrix.copy()
    target_squares = gram[0, column_count, column_count:]
    norms = np.sqrt(np.append(gram[0].diagonal()[term_columns], target_squares))
    if center:
        _kernels.center_gram(gram, constant_index)
        norms[constant_index] = 0
    if not are_equal(origin, offset):
        basis.shift_rows_in_place(gram, origin, offset, scale, is_sums=True)
        term_block = gram[:, term_columns, term_columns]
        term_block[:] = basis.shift_sums(term_block, origin, offset, scale)
        # The same shift with every sign positive bounds the growth of the errors.
        distance = np.abs(origin - offset)
        term_norms = norms[None, None, term_columns]
        term_norms[:] = basis.shift_sums(term_norms, distance, np.zeros_like(distance), scale)
    return gram, norms


def _standardize_terms(
    scaling: PenaltyScaling,
    terms: TermSet,
    statistics: ColumnStatistics,
    *,
    scatter: Array,
    norms: Array,
    is_double_double: bool,
) -> PenaltyScaling | None:
    """Use each term's standard deviation as its scale; None if float64 cannot resolve them all."""
    threshold = (
        MIN_DOUBLE_DOUBLE_RELATIVE_SCATTER if is_double_double else MIN_FLOAT64_RELATIVE_SCATTER
    )
    varying_mask = scatter > threshold * norms**2
    varying_mask[terms.constant_index] = False
    unresolved_mask = np.delete(~varying_mask & (norms > 0), terms.constant_index)
    if not is_double_double and unresolved_mask.any():
        return None
    # Do not magnify terms that vary only by the roundoff of a constant input.
    constant_inputs = statistics.constant_mask[: terms.input_count]
    varying_mask &= ~terms.basis.find_terms_with_inputs(
        constant_inputs & (scaling.input_offset != 0)
    )
    varying_mask &= terms.basis.find_terms_with_inputs(~constant_inputs)
    std = np.sqrt(np.abs(scatter) / statistics.total_weight)
    return scaling._replace(term_scale=np.where(varying_mask, std, scaling.term_scale))


def compute_scaling_from_gram(
    problem: Problem, statistics: GramStatistics
) -> PenaltyScaling | None:
    """Return the problem's scaling, or None if `statistics` is not accurate enough for it."""
    scaling = compute_scaler_scaling(problem, statistics.column_statistics)
    if not problem.scale_terms:
        return scaling
    column_count = problem.terms.column_count
    gram, norms = shift_gram_to_offset(statistics, scaling.input_offset, center=True)
    return _standardize_terms(
        scaling,
        problem.terms,
        statistics.column_statistics,
        scatter=gram[0].diagonal()[:column_count],
        norms=norms[:column_count],
        is_double_double=statistics.is_double_double,
    )


def compute_term_moments(
    dataset: Dataset, terms: TermSet, normalization: Normalization, *, use_double_double: bool
) -> TermMoments:
    """Compute each term's mean, scatter and norm in one pass, without a Gram matrix."""
    cost = DOUBLE_DOUBLE_TERM_SUM_COST if use_double_double else FLOAT64_TERM_SUM_COST
    sums = dataset.sum_chunks(
        _kernels.compute_term_sums,
        (normalization.array, terms.basis.tree, use_double_double),
        cost_per_row=terms.column_count * cost,
    )
    total_weight = sums[:, 0, terms.constant_index]
    linear_sums = sums[:, :1].copy()
    scatter = sums[:, 1:].copy()
    norm = np.sqrt(scatter[0, 0])
    mean = linear_sums[0, 0] / total_weight[0]
    # Σ w (φ - m)² = (Σ w φ² - m Σ w φ) - m (Σ w φ - m Σ w), which tolerates the roundoff of m.
    _kernels.add_in_place(scatter, linear_sums, -mean)
    total_weights = np.repeat(total_weight[:, None, None], terms.column_count, axis=2)
    _kernels.add_in_place(linear_sums, total_weights, -mean)
    _kernels.add_in_place(scatter, linear_sums, -mean)
    return TermMoments(mean, scatter[0, 0], norm)


def renormalize_to_scaler_offset(
    problem: Problem, statistics: ColumnStatistics
) -> ColumnStatistics:
    """Return the statistics under a normalization whose input origin is the scaler's offset."""
    terms = problem.terms
    mean = statistics.mean
    origin = mean.copy()
    origin[: terms.input_count] = statistics.compute_scaler(problem.scaler)[0][: terms.input_count]
    normalization = statistics.compute_normalization(
        origin, shift_inputs=terms.is_translation_invariant, shift_targets=terms.has_intercept
    )
    return statistics.renormalize_sums(normalization.replace(center=mean))


def compute_scaling_from_rows(
    problem: Problem, dataset: Dataset
) -> tuple[ColumnStatistics, PenaltyScaling]:
    """Return statistics about the scaler's offset and the scaling, without a Gram matrix."""
    statistics = renormalize_to_scaler_offset(problem, compute_column_statistics(dataset))
    normalization = statistics.normalization
    scaling = compute_scaler_scaling(problem, statistics)
    scaling = scaling._replace(input_offset=normalization.input_origin)
    if not problem.scale_terms:
        return statistics, scaling
    for use_double_double in (False, True):
        moments = compute_term_moments(
            dataset, problem.terms, normalization, use_double_double=use_double_double
        )
        standardized = _standardize_terms(
            scaling,
            problem.terms,
            statistics,
            scatter=moments.scatter,
            norms=moments.norm,
            is_double_double=use_double_double,
        )
        if standardized is not None:
            break
    assert standardized is not None
    return statistics, standardized
