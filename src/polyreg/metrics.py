"""Scores of predictions, computed in float64 whatever the dtype of the input."""

from typing import Any

import numpy as np

from ._data.column_statistics import compute_column_statistics
from ._data.conversion import read_columns, read_weights
from ._data.dataset import Dataset
from ._data.labels import read_labels
from ._utils.arrays import Array
from ._utils.caller_warnings import warn_at_caller
from ._utils.tolerances import MIN_SCALE_EXPONENT
from ._utils.validation import check_option
from .losses import AbsoluteError, Loss, SquaredError, read_predictions, sum_losses

__all__ = [
    "accuracy_score",
    "mean_absolute_error",
    "mean_squared_error",
    "r2_score",
    "root_mean_squared_error",
]

UNIFORM_AVERAGE = "uniform_average"
# A mean square in this range is 28 orders of magnitude from the limits of float64, so no square
# that contributes to its digits has underflowed.
MIN_MEAN_SQUARE = 1e-280
MAX_MEAN_SQUARE = 1e280


def _compute_mean_losses(
    loss: Loss, dataset: Dataset, residual_scales: Array | None = None
) -> Array:
    """Return the weighted mean loss of each target."""
    sums, total_weight = sum_losses(loss, dataset, residual_scales)
    return sums / total_weight


def _compute_root_mean_squares(dataset: Dataset) -> Array:
    """Return each target's RMS residual, rescaled if the squares overflow or underflow."""
    half_squares = _compute_mean_losses(SquaredError(), dataset)
    if MIN_MEAN_SQUARE < half_squares.min() <= half_squares.max() < MAX_MEAN_SQUARE:
        return np.asarray(np.sqrt(2 * half_squares))
    exponents = np.frexp(_compute_mean_losses(AbsoluteError(), dataset))[1]
    scales = np.ldexp(1.0, -np.maximum(exponents, MIN_SCALE_EXPONENT))
    return np.asarray(np.sqrt(2 * _compute_mean_losses(SquaredError(), dataset, scales)) / scales)


def _aggregate_targets(scores: Array, multioutput: str) -> Any:
    """Return the mean of the targets' scores or all of them, as `multioutput` specifies."""
    if check_option("multioutput", multioutput, (UNIFORM_AVERAGE, "raw_values")) == UNIFORM_AVERAGE:
        return float(scores.sum()) / len(scores)
    return scores


def mean_squared_error(
    y_true: Any, y_pred: Any, sample_weight: Any = None, *, multioutput: str = UNIFORM_AVERAGE
) -> Any:
    """Compute the weighted mean of the squared residuals.

    Parameters
    ----------
    y_true, y_pred : array or table of shape (rows,) or (rows, targets)
    sample_weight : array of shape (rows,), optional
    multioutput : {"uniform_average", "raw_values"}, default "uniform_average"
        Return the mean over the targets, or a value for each.

    Returns
    -------
    float, or ndarray of shape (targets,)

    Examples
    --------
    >>> from polyreg.metrics import mean_squared_error
    >>> mean_squared_error([0, 0, 4, 4], [0, 0, 4, 6])
    1.0
    """
    dataset = read_predictions(y_true, y_pred, sample_weight)
    return _aggregate_targets(2 * _compute_mean_losses(SquaredError(), dataset), multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, sample_weight: Any = None, *, multioutput: str = UNIFORM_AVERAGE
) -> Any:
    """Compute the square root of each target's mean squared error.

    Parameters
    ----------
    y_true, y_pred : array or table of shape (rows,) or (rows, targets)
    sample_weight : array of shape (rows,), optional
    multioutput : {"uniform_average", "raw_values"}, default "uniform_average"
        Return the mean over the targets, or a value for each.

    Returns
    -------
    float, or ndarray of shape (targets,)

    Examples
    --------
    >>> from polyreg.metrics import root_mean_squared_error
    >>> root_mean_squared_error([0, 0, 4, 4], [0, 0, 4, 6])
    1.0
    """
    dataset = read_predictions(y_true, y_pred, sample_weight)
    return _aggregate_targets(_compute_root_mean_squares(dataset), multioutput)


def mean_absolute_error(
    y_true: Any, y_pred: Any, sample_weight: Any = None, *, multioutput: str = UNIFORM_AVERAGE
) -> Any:
    """Compute the weighted mean of the absolute residuals.

    Parameters
    ----------
    y_true, y_pred : array or table of shape (rows,) or (rows, targets)
    sample_weight : array of shape (rows,), optional
    multioutput : {"uniform_average", "raw_values"}, default "uniform_average"
        Return the mean over the targets, or a value for each.

    Returns
    -------
    float, or ndarray of shape (targets,)

    Examples
    --------
    >>> from polyreg.metrics import mean_absolute_error
    >>> mean_absolute_error([0, 0, 4, 4], [0, 0, 4, 6])
    0.5
    """
    dataset = read_predictions(y_true, y_pred, sample_weight)
    return _aggregate_targets(_compute_mean_losses(AbsoluteError(), dataset), multioutput)


def r2_score(
    y_true: Any, y_pred: Any, sample_weight: Any = None, *, multioutput: str = UNIFORM_AVERAGE
) -> Any:
    """Compute R² = 1 − mean squared error / variance of `y_true`.

    A constant target scores 1 if it is predicted exactly, and otherwise 0. With fewer than two
    rows of positive weight, R² is undefined: the result is NaN, with a warning.

    Parameters
    ----------
    y_true, y_pred : array or table of shape (rows,) or (rows, targets)
    sample_weight : array of shape (rows,), optional
    multioutput : {"uniform_average", "raw_values"}, default "uniform_average"
        Return the mean over the targets, or a value for each.

    Returns
    -------
    float, or ndarray of shape (targets,)

    Examples
    --------
    >>> from polyreg.metrics import r2_score
    >>> r2_score([0, 0, 4, 4], [0, 0, 4, 6])
    0.75
    """
    dataset = read_predictions(y_true, y_pred, sample_weight)
    assert dataset.targets is not None
    rms_error = _compute_root_mean_squares(dataset)
    statistics = compute_column_statistics(Dataset(dataset.targets, weights=dataset.weights))
    if statistics.row_count < 2:
        warn_at_caller("R² is undefined for fewer than two rows of positive weight, so it is NaN")
        return _aggregate_targets(np.full(len(rms_error), np.nan), multioutput)
    std = statistics.std
    relative_error = np.divide(rms_error, std, out=np.sign(rms_error), where=std > 0)
    return _aggregate_targets(1 - relative_error**2, multioutput)


def accuracy_score(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    """Compute the weighted fraction of labels that are equal.

    Parameters
    ----------
    y_true, y_pred : array of shape (rows,)
    sample_weight : array of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from polyreg.metrics import accuracy_score
    >>> accuracy_score(["a", "b"], ["a", "a"])
    0.5
    """
    true_labels = read_labels(y_true, "y_true")
    predicted_labels = read_labels(y_pred, "y_pred")
    row_count = len(true_labels)
    if row_count != len(predicted_labels) or not row_count:
        raise ValueError(f"y_true has {row_count} rows, and y_pred has {len(predicted_labels)}")
    if isinstance(true_labels[0], str) != isinstance(predicted_labels[0], str):
        raise ValueError("y_true and y_pred mix text and other labels")
    is_correct = true_labels == predicted_labels
    if sample_weight is None:
        return int(np.count_nonzero(is_correct)) / row_count
    weights = read_weights(sample_weight, row_count)
    dataset = Dataset(read_columns(is_correct, "y_true"), weights=weights)
    return float(compute_column_statistics(dataset).mean[0])
