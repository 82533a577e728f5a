"""Surrogate rows and weighted quantiles, from which stochastic gradient descent sets its scales."""

import numpy as np

from .. import _kernels
from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._utils.arrays import Array
from .._utils.parallel import DEFAULT_EXECUTOR

# The median absolute deviation of this many normal values has a relative error of 1.3%.
MAX_SAMPLE_SIZE = 8192
MIN_SURROGATE_ROW_COUNT = 256
# A cumulative weight within this relative roundoff of a quantile has reached it.
CUMULATIVE_WEIGHT_TOLERANCE = 1e-12


def select_weighted_rows(dataset: Dataset) -> Dataset:
    """Return the rows with a positive weight, of which there must be one. Checks all rows."""
    if dataset.weights is None or dataset.row_indices is not None:
        return dataset
    weights = dataset.weights.blocks[0].reshape(-1)
    if weights.all():
        return dataset
    dataset.check_values()
    dataset.check_total_weight(float(weights.sum(dtype=float)))
    return dataset.select_rows(np.flatnonzero(weights))


def get_row_weights(dataset: Dataset) -> Array | None:
    """Return the weight of each row of `dataset`, or None if it has no weights."""
    if dataset.weights is None:
        return None
    weights = dataset.weights.blocks[0].reshape(-1)
    return weights if dataset.row_indices is None else weights[dataset.row_indices]


def compute_weighted_quantile(values: Array, weights: Array | None, quantile: float) -> float:
    """Return the smallest value at which the weighted empirical distribution reaches `quantile`.

    Without weights, `values` is reordered in place.
    """
    if weights is None:
        index = max(int(np.ceil(quantile * len(values))) - 1, 0)
        values.partition(index)
        return float(values[index])
    order = np.argsort(values)
    cumulative_weights = np.cumsum(weights[order], dtype=float)
    threshold = quantile * cumulative_weights[-1] * (1 - CUMULATIVE_WEIGHT_TOLERANCE)
    return float(values[order[np.searchsorted(cumulative_weights, threshold)]])


def compute_robust_location(dataset: Dataset, quantile: float) -> tuple[float, float]:
    """Return a quantile of the target, and the median of the non-zero distances from it."""
    assert dataset.targets is not None
    rows = slice(None) if dataset.row_indices is None else dataset.row_indices
    values = dataset.targets.blocks[0].reshape(-1)[rows].astype(float)
    weights = get_row_weights(dataset)
    location = compute_weighted_quantile(values, weights, quantile)
    values -= location
    distances = np.abs(values, out=values)
    if weights is not None:
        weights = np.where(distances > 0, weights, 0)
        return location, compute_weighted_quantile(distances, weights, 0.5)
    nonzero_count = int(np.count_nonzero(distances))
    # The zeros sort first. Without a non-zero distance, this selects the last zero.
    index = len(distances) - nonzero_count // 2 - 1
    distances.partition(index)
    return location, float(distances[index])


def make_surrogate_rows(statistics: ColumnStatistics, row_count: int) -> Dataset:
    """Return a Latin hypercube with the weight, means and variances in `statistics`.

    It stands in for earlier rows of which no term statistics were kept.
    """
    input_count = statistics.normalization.input_count
    grid = np.linspace(-1, 1, row_count)
    grid /= grid.std()
    order = np.arange(row_count, dtype=np.intp)
    array = np.zeros((row_count, input_count + 2))
    for column in range(input_count):
        _kernels.shuffle_indices(order, column)
        array[:, column] = grid[order]
    array[:, :-1] = statistics.mean + statistics.std * array[:, :-1]
    array[:, -1] = statistics.total_weight / row_count
    return Dataset.from_array(array, input_count=input_count, executor=DEFAULT_EXECUTOR)
