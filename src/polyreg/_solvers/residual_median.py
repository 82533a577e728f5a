"""The weighted median of the absolute residuals, from histograms of successively narrower ranges.

Nothing is stored for a row, so the same passes serve arrays and Dask partitions.
"""

from functools import partial
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.dataset import Dataset
from .._kernels import BIN_MAXIMUM, BIN_MINIMUM, BIN_WEIGHT
from .._utils.arrays import Array
from .newton import LossStruct, NewtonSystem

MAX_BIN_COUNT = 1024  # the histogram stays in the first-level cache
BINS_PER_ROW = 8  # for few rows, so that the median usually has a bin to itself
HISTOGRAM_BASE_COST = 2.0  # nanoseconds for each row
HISTOGRAM_COST_PER_COEFFICIENT = 0.08

Histogram = tuple[Array, float]


class MedianBracket(NamedTuple):
    """An interval that contains the median of |r|, and Σ w loss(r) from the same pass."""

    lower: float
    upper: float
    loss_sum: float


def _merge_histograms(first: Histogram, second: Histogram) -> Histogram:
    bins = np.empty_like(first[0])
    for field, merge in ((BIN_WEIGHT, np.add), (BIN_MINIMUM, np.fmin), (BIN_MAXIMUM, np.fmax)):
        merge(first[0][:, field], second[0][:, field], out=bins[:, field])
    return bins, first[1] + second[1]


def _compute_histogram(
    terms: TermSet,
    normalization: Array,
    coefficients: Array,
    loss: LossStruct,
    bin_layout: tuple[float, float, int],
    dataset: Dataset,
) -> Histogram:
    """Run the pass over one partition. `bin_layout` is the range and the number of bins."""
    arithmetic_cost = HISTOGRAM_COST_PER_COEFFICIENT * coefficients.size * len(coefficients)
    return dataset.reduce_chunks(
        _kernels.compute_residual_histogram,
        (normalization, terms.basis.tree, coefficients, loss, *bin_layout),
        cost_per_row=HISTOGRAM_BASE_COST + arithmetic_cost,
        combine=_merge_histograms,
    )


def bracket_residual_median(
    system: NewtonSystem,
    coefficients: Array,
    loss: LossStruct,
    *,
    expected_range: tuple[float, float],
    max_width: float,
    max_relative_width: float,
    max_loss_sum: float = inf,
) -> MedianBracket | None:
    """Narrow an interval around the median until it satisfies both limits on its width.

    One pass is usually enough if the median is in `expected_range`. Returns None if the sum of
    `loss` exceeds `max_loss_sum` or is not finite.
    """
    bin_count = min(MAX_BIN_COUNT, BINS_PER_ROW * system.start.column_statistics.row_count)
    lower, upper = expected_range
    while True:
        compute_partition = partial(
            _compute_histogram,
            system.start.terms,
            system.normalization.array,
            system.get_kernel_coefficients(coefficients),
            loss,
            (lower, upper, bin_count),
        )
        bins, loss_sum = system.rows.map_reduce(compute_partition, _merge_histograms)
        if not (isfinite(loss_sum) and loss_sum <= max_loss_sum):
            return None
        lower, upper = _kernels.bracket_median(bins)
        if upper - lower <= min(max_width, max_relative_width * upper):
            return MedianBracket(lower, upper, loss_sum)
