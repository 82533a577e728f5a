"""The options and coordinates of stochastic gradient descent (SGD).

SGD updates the coefficients of the standardized terms (φ - term_offset) * term_scale, where φ are
the terms of the normalized inputs. With an explicit learning rate, those are the columns that the
scaler pipeline would produce. With the automatic rate, they have mean 0 and variance 1,
unless they are whitened instead.
"""

from math import frexp, ldexp
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics, compute_column_statistics
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._data.row_sampling import sample_rows
from .._utils.arrays import Array, are_equal
from .._utils.double_double import to_double_double
from .penalty_scaling import (
    compute_scaler_scaling,
    compute_term_moments,
    renormalize_to_scaler_offset,
)
from .problem import PenaltyScaling, Problem
from .sgd_sampling import (
    MAX_SAMPLE_SIZE,
    MIN_SURROGATE_ROW_COUNT,
    compute_robust_location,
    make_surrogate_rows,
    select_weighted_rows,
)
from .sgd_state import SGDState
from .sgd_whitening import restore_gram_matrix

# A stream keeps its normalization while each origin is within this many standard deviations of
# the ideal one, and no term's scale is off by more than this power of two.
MAX_ORIGIN_DRIFT = 0.25
MAX_LOG2_SCALE_DRIFT = 100
# Normalized targets stay below this power of two, which leaves 2**123 of range for their sums.
MAX_LOG2_TARGET = 900
# An input whose mean is more standard deviations than this from the origin loses four digits of
# variance to cancellation, so its terms are summed in double-double.
MAX_FLOAT64_MEAN_OFFSET = 100
# A term is constant if variance / mean² is below about 1e4 times the roundoff of its sums.
MIN_RELATIVE_VARIANCE = 1e-12
MIN_RELATIVE_VARIANCE_DOUBLE_DOUBLE = 1e-26
# In a stream, each variance is increased as if by this many rows with typical values.
PRIOR_ROW_COUNT = 4


class SGDOptions(NamedTuple):
    """The checked parameters of SGD. The penalty is in the `Problem`."""

    loss_name: str
    epsilon: float | None
    quantile: float
    learning_rate: str
    eta0: float
    power_t: float
    batch_size: int | None
    average_start: int | None  # the first step of a plain average
    shuffle: bool

    @property
    def is_automatic(self) -> bool:
        return self.learning_rate == "auto"

    @property
    def is_squared_error(self) -> bool:
        return self.loss_name == "squared_error"

    @property
    def location_quantile(self) -> float:
        """The quantile of the target that is, or is near, the best constant for a robust loss."""
        return self.quantile if self.loss_name == "quantile" else 0.5


class SGDCoordinates(NamedTuple):
    """The standardization of the terms and the statistics behind it, as in `SGDState`."""

    column_statistics: ColumnStatistics
    normalization: Normalization
    penalty_scaling: PenaltyScaling
    term_weight: float
    term_mean: Array
    term_scatter: Array
    term_offset: Array
    term_scale: Array


def compute_coordinates(
    dataset: Dataset, problem: Problem, options: SGDOptions, previous: SGDState | None
) -> tuple[SGDCoordinates, float]:
    """Return the coordinates for the rows so far, and the total weight of `dataset` alone."""
    terms = problem.terms
    statistics = compute_column_statistics(dataset, degree=terms.degree)
    chunk_weight = statistics.total_weight
    target_location = statistics.mean[-1]
    if not options.is_squared_error:
        rows = sample_rows(dataset, MAX_SAMPLE_SIZE) if options.is_automatic else dataset
        target_location, target_spread = compute_robust_location(rows, options.location_quantile)
        statistics.normalization.spread[-1] = target_spread
    if previous:
        statistics = previous.column_statistics.merge(
            statistics, degree=terms.degree, shift_inputs=True, shift_targets=True
        )
    # The penalty is diagonal only about the scaler's offset. Without one, the mean is best.
    is_origin_free = options.is_automatic and not problem.alpha
    origin_problem = problem._replace(scaler="standard") if is_origin_free else problem
    normalization = renormalize_to_scaler_offset(origin_problem, statistics).normalization
    if previous:
        normalization = _update_normalization(
            previous.normalization, normalization, statistics, terms.degree
        )
    elif not options.is_automatic:
        normalization.target_origin[:] = 0
        normalization.target_scale[:] = 1
    else:
        normalization.target_origin[:] = target_location if terms.has_intercept else 0
        if not options.is_squared_error and target_spread:
            # A scale set by outliers would let products of ordinary residuals underflow.
            normalization.target_scale[:] = _limit_target_scale(normalization, target_spread)
    scaling = compute_scaler_scaling(problem, statistics.renormalize_sums(normalization))
    if not is_origin_free:
        scaling = scaling._replace(input_offset=normalization.input_origin.copy())
    with np.errstate(divide="ignore"):
        term_scale = 1 / scaling.term_scale
    coordinates = SGDCoordinates(
        column_statistics=statistics,
        normalization=normalization,
        penalty_scaling=scaling,
        term_weight=0.0,
        term_mean=np.zeros(terms.column_count),
        term_scatter=np.zeros(terms.column_count),
        term_offset=np.zeros(terms.column_count),
        term_scale=term_scale,
    )
    if options.is_automatic or problem.scale_terms:
        coordinates = coordinates._replace(term_weight=chunk_weight)
        coordinates = _standardize_terms(coordinates, dataset, problem, options, previous)
    coordinates.term_scale[terms.constant_index] = terms.has_intercept
    return coordinates, chunk_weight


def _limit_target_scale(normalization: Normalization, spread: float) -> float:
    """Return a power of two near 1 / `spread`, but at most so large that outliers stay finite."""
    range_exponent = frexp(float(normalization.target_scale[0]))[1]
    return ldexp(1.0, min(-frexp(spread)[1], range_exponent + MAX_LOG2_TARGET, MAX_LOG2_TARGET))


def _update_normalization(
    previous: Normalization, ideal: Normalization, statistics: ColumnStatistics, degree: int
) -> Normalization:
    """Keep the target's normalization, and that of the inputs while it is close to `ideal`."""
    input_count = previous.input_count
    origin_drift = np.abs(ideal.input_origin - previous.input_origin)
    log2_scale_drift = np.abs(np.log2(ideal.input_scale / previous.input_scale)) * degree
    is_close = np.all(origin_drift <= MAX_ORIGIN_DRIFT * statistics.std[:input_count])
    if is_close and np.all(log2_scale_drift < MAX_LOG2_SCALE_DRIFT):
        return previous
    array = np.column_stack([ideal.array[:, :input_count], previous.array[:, input_count]])
    return Normalization(array, input_count)


def _has_term_moments(state: SGDState, normalization: Normalization) -> bool:
    return state.term_weight > 0 and state.normalization.has_same_transform(normalization)


def _restore_term_moments(
    state: SGDState, terms: TermSet, normalization: Normalization
) -> tuple[float, Array, Array]:
    """Return the weight, and each term's mean and scatter, of the rows that `state` has seen."""
    if _has_term_moments(state, normalization):
        return state.term_weight, state.term_mean, state.term_scatter
    weight = state.column_statistics.total_weight
    if state.gram_matrix is None:
        rows = make_surrogate_rows(state.column_statistics, MIN_SURROGATE_ROW_COUNT)
        moments = compute_term_moments(rows, terms, normalization, use_double_double=True)
        return weight, moments.mean, np.maximum(moments.scatter, 0)
    gram = restore_gram_matrix(state, terms, normalization)
    mean = gram[terms.constant_index] / weight
    return weight, mean, np.maximum(gram.diagonal() - weight * mean * mean, 0)


def _standardize_terms(
    coordinates: SGDCoordinates,
    dataset: Dataset,
    problem: Problem,
    options: SGDOptions,
    previous: SGDState | None,
) -> SGDCoordinates:
    """Add the mean and variance of each term, and the offset and scale that follow from them."""
    terms = problem.terms
    inputs = slice(terms.input_count)
    statistics = coordinates.column_statistics
    normalization = coordinates.normalization
    mean_offset = np.abs(statistics.mean - normalization.origin)[inputs]
    use_double_double = bool(np.any(mean_offset > MAX_FLOAT64_MEAN_OFFSET * statistics.std[inputs]))
    mean, scatter, _ = compute_term_moments(
        select_weighted_rows(dataset), terms, normalization, use_double_double=use_double_double
    )
    scatter = np.maximum(scatter, 0)
    weight = coordinates.term_weight
    if previous and (options.is_automatic or _has_term_moments(previous, normalization)):
        # The pairwise update of Chan, Golub and LeVeque.
        old_weight, old_mean, old_scatter = _restore_term_moments(previous, terms, normalization)
        chunk_fraction = weight / (old_weight + weight)
        difference = mean - old_mean
        weight = old_weight + weight
        mean = old_mean + chunk_fraction * difference
        scatter = old_scatter + scatter + old_weight * chunk_fraction * difference * difference

    variance = scatter / weight
    threshold = MIN_RELATIVE_VARIANCE_DOUBLE_DOUBLE if use_double_double else MIN_RELATIVE_VARIANCE
    is_varying = variance > threshold * mean * mean
    is_roundoff_input = statistics.constant_mask[inputs] & (normalization.input_origin != 0)
    is_varying &= ~terms.basis.find_terms_with_inputs(is_roundoff_input)
    scaling = coordinates.penalty_scaling
    term_scale = coordinates.term_scale
    if problem.scale_terms:
        scaling = scaling._replace(
            term_scale=np.where(is_varying, np.sqrt(variance), scaling.term_scale)
        )
        term_scale = 1 / scaling.term_scale
    if terms.has_intercept:
        coordinates.term_offset[1:] = mean[1:]
    if options.is_automatic:
        if previous:
            typical = terms.basis.evaluate_terms((statistics.std * normalization.scale)[inputs])
            prior_scatter = typical**2 * PRIOR_ROW_COUNT * statistics.total_weight
            variance = variance + prior_scatter / statistics.row_count / weight
        mean_square = variance if terms.has_intercept else variance + mean * mean
        is_fitted = is_varying if terms.has_intercept else mean_square > 0
        term_scale = is_fitted / np.sqrt(np.where(is_fitted, mean_square, 1))
    return coordinates._replace(
        penalty_scaling=scaling,
        term_weight=weight,
        term_mean=mean,
        term_scatter=scatter,
        term_scale=term_scale,
    )


def unstandardize_coefficients(
    rows: Array, coordinates: SGDCoordinates | SGDState, terms: TermSet
) -> Array:
    """Convert rows of standardized coefficients to double-double coefficients of the terms φ."""
    coefficients = to_double_double((rows * coordinates.term_scale)[None])
    offsets = _kernels.multiply_by_transpose(coefficients, -coordinates.term_offset[None, None])
    coefficients[:, :, terms.constant_index] += offsets[:, :, 0]
    return coefficients


def convert_coefficients(
    rows: Array, previous: SGDState, normalization: Normalization, terms: TermSet
) -> Array:
    """Convert iterates of `previous` to double-double coefficients under `normalization`."""
    basis = terms.basis
    old = previous.normalization
    coefficients = basis.shift_coefficients(
        unstandardize_coefficients(rows, previous, terms),
        old.input_origin,
        normalization.input_origin,
        old.input_scale,
    )
    log2_ratios = basis.compute_log2_scales(old.input_scale)
    log2_ratios -= basis.compute_log2_scales(normalization.input_scale)
    return np.asarray(np.ldexp(coefficients, log2_ratios))


def convert_iterates(previous: SGDState, coordinates: SGDCoordinates, terms: TermSet) -> Array:
    """Return the iterate and the average of `previous`, as two rows, in new coordinates."""
    rows = np.array([previous.coefficients, previous.average_coefficients])
    old = previous.normalization
    new = coordinates.normalization
    if (
        old.has_same_transform(new)
        and are_equal(previous.term_offset, coordinates.term_offset)
        and are_equal(previous.term_scale, coordinates.term_scale)
    ):
        return rows
    coefficients = convert_coefficients(rows, previous, new, terms)[0]
    coefficients[:, terms.constant_index] += coefficients @ coordinates.term_offset
    scale = coordinates.term_scale
    result: Array = np.zeros_like(coefficients)
    np.divide(coefficients, scale, out=result, where=scale > 0)
    return result
