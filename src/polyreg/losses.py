"""Loss functions. The estimators minimize the same definitions.

A loss is an immutable object. Below, r = y − y_pred is the residual.
"""

from math import inf
from typing import Any, ClassVar, NoReturn

import numpy as np

from . import _kernels
from ._data.conversion import read_columns, read_weights
from ._data.dataset import Dataset
from ._utils.arrays import Array
from ._utils.validation import check_real

__all__ = ["AbsoluteError", "Bisquare", "Huber", "LogLoss", "Quantile", "SquaredError"]

LOSS_COST_PER_VALUE = 0.2  # nanoseconds
GRADIENT_COST_PER_VALUE = 0.8  # nanoseconds


def read_predictions(y: Any, y_pred: Any, sample_weight: Any) -> Dataset:
    """Return a dataset whose inputs are `y_pred` and whose targets are `y`."""
    targets = read_columns(y, "y")
    predictions = read_columns(y_pred, "y_pred")
    if targets.column_count != predictions.column_count:
        raise ValueError(
            f"y has {targets.column_count} columns, but y_pred has {predictions.column_count}"
        )
    dataset = Dataset(predictions, targets, read_weights(sample_weight, targets.row_count))
    dataset.check_not_empty()
    return dataset


def sum_losses(
    loss: "Loss", dataset: Dataset, residual_scales: Array | None = None
) -> tuple[Array, float]:
    """Return Σ w loss(r * residual_scale) for each column of predictions, and Σ w."""
    sums = dataset.sum_chunks(
        _kernels.sum_losses,
        (loss.to_struct(), residual_scales),
        cost_per_row=LOSS_COST_PER_VALUE * dataset.inputs.column_count,
    )[0, 0]
    if not np.isfinite(sums).all():
        dataset.check_values()
    loss_sums = sums[:-1]
    total_weight = float(sums[-1])
    dataset.check_total_weight(total_weight)
    # All values are finite, so NaN can only be the result of an overflow.
    return np.where(np.isnan(loss_sums), inf, loss_sums), total_weight


def _make_struct(
    *,
    kind: int = _kernels.CLIPPED_LOSS_KIND,
    inverse_curvature: float = 1.0,
    min_derivative: float = -inf,
    max_derivative: float = inf,
    threshold: float = inf,
) -> dict[str, float]:
    """Return the kernels' `Loss` struct, which `losses.pxi` documents. The default is r² / 2."""
    return {
        "kind": kind,
        "threshold": threshold,
        "inverse_curvature": inverse_curvature,
        "min_derivative": min_derivative,
        "max_derivative": max_derivative,
    }


class Loss:
    """The base class of the losses. Its instance attributes are the constructor's parameters."""

    name: ClassVar[str]

    def to_struct(self) -> dict[str, float]:
        """Return the fields of the kernels' `Loss` struct."""
        raise NotImplementedError

    def get_parameters(self) -> dict[str, float]:
        """Return the keyword arguments that construct an equal loss."""
        return dict(vars(self))

    def _read_dataset(self, y: Any, y_pred: Any, sample_weight: Any) -> Dataset:
        return read_predictions(y, y_pred, sample_weight)

    def __call__(self, y: Any, y_pred: Any, sample_weight: Any = None) -> float:
        """Compute the loss, averaged over the rows with their weights, and over the columns.

        Parameters
        ----------
        y, y_pred : array or table of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        float
        """
        sums, total_weight = sum_losses(self, self._read_dataset(y, y_pred, sample_weight))
        return float(sums.sum()) / len(sums) / total_weight

    def gradient(self, y: Any, y_pred: Any, sample_weight: Any = None) -> Array:
        """Compute the derivative of the mean loss with respect to each prediction.

        Parameters
        ----------
        y, y_pred : array or table of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        ndarray with the shape of `y_pred`
        """
        dataset = self._read_dataset(y, y_pred, sample_weight)
        row_count = dataset.row_count
        column_count = dataset.inputs.column_count
        total_weight = row_count if dataset.weights is None else sum_losses(self, dataset)[1]
        gradient = np.empty(row_count if dataset.inputs.is_1d else (row_count, column_count))
        dataset.fill_output(
            _kernels.compute_loss_gradient,
            (self.to_struct(), 1 / (total_weight * column_count), gradient),
            cost_per_row=GRADIENT_COST_PER_VALUE * column_count,
        )
        return gradient

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"cannot set {name}: {self!r} is immutable, so construct a new loss")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete {name}: {self!r} is immutable")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A format-1 pickle also has a private copy of the kernel's struct.
        parameters = {name: value for name, value in state.items() if not name.startswith("_")}
        vars(self).update(vars(type(self)(**parameters)))


class SquaredError(Loss):
    """Half the squared error, r² / 2.

    Examples
    --------
    >>> from polyreg.losses import SquaredError
    >>> SquaredError()([1.0, 2.0], [1.0, 4.0])
    1.0
    """

    name = "squared_error"

    def to_struct(self) -> dict[str, float]:
        return _make_struct()


class AbsoluteError(Loss):
    """The absolute error, |r|.

    Examples
    --------
    >>> from polyreg.losses import AbsoluteError
    >>> AbsoluteError()([1.0, 2.0], [1.0, 5.0])
    1.5
    """

    name = "absolute_error"

    def to_struct(self) -> dict[str, float]:
        return _make_struct(inverse_curvature=0, min_derivative=-1, max_derivative=1)


class Huber(Loss):
    """Huber's loss: r² / 2 for |r| ≤ ε, and ε (|r| − ε / 2) beyond.

    Parameters
    ----------
    epsilon : float, default 1.0
        The threshold ε, above 0, in the units of `y`.

    Attributes
    ----------
    epsilon : float

    Examples
    --------
    >>> from polyreg.losses import Huber
    >>> Huber(epsilon=1.0)([0.0, 0.0], [1.0, 3.0])
    1.5
    """

    name = "huber"
    epsilon: float

    def __init__(self, epsilon: float = 1.0) -> None:
        vars(self)["epsilon"] = check_real("epsilon", epsilon, exclusive=True)

    def to_struct(self) -> dict[str, float]:
        return _make_struct(min_derivative=-self.epsilon, max_derivative=self.epsilon)


class Quantile(Loss):
    """The pinball loss: q r for r ≥ 0, and (q − 1) r for r < 0.

    Parameters
    ----------
    quantile : float, default 0.5
        q, strictly between 0 and 1.

    Attributes
    ----------
    quantile : float

    Examples
    --------
    >>> from polyreg.losses import Quantile
    >>> Quantile(quantile=0.75)([4.0], [0.0])
    3.0
    """

    name = "quantile"
    quantile: float

    def __init__(self, quantile: float = 0.5) -> None:
        vars(self)["quantile"] = check_real("quantile", quantile, maximum=1, exclusive=True)

    def to_struct(self) -> dict[str, float]:
        return _make_struct(
            inverse_curvature=0, min_derivative=self.quantile - 1, max_derivative=self.quantile
        )


class Bisquare(Loss):
    """Tukey's bisquare loss: t² (1 − (1 − (r / t)²)³) / 6 for |r| ≤ t, and t² / 6 beyond.

    Parameters
    ----------
    threshold : float, default 4.685
        The threshold t, above 0, in the units of `y`.

    Attributes
    ----------
    threshold : float

    Examples
    --------
    >>> from polyreg.losses import Bisquare
    >>> Bisquare(threshold=3.0)([100.0], [0.0])
    1.5
    """

    name = "bisquare"
    threshold: float

    def __init__(self, threshold: float = 4.685) -> None:
        vars(self)["threshold"] = check_real("threshold", threshold, exclusive=True)

    def to_struct(self) -> dict[str, float]:
        return _make_struct(kind=_kernels.BISQUARE_LOSS_KIND, threshold=self.threshold)


class LogLoss(Loss):
    """The logistic loss −y log(p) − (1 − y) log(1 − p), where p = 1 / (1 + exp(−y_pred)).

    `y` is a probability or a 0/1 label, and `y_pred` is a logit.

    Examples
    --------
    >>> from polyreg.losses import LogLoss
    >>> round(LogLoss()([0, 1], [0.0, 0.0]), 4)
    0.6931
    """

    name = "log_loss"

    def to_struct(self) -> dict[str, float]:
        return _make_struct(kind=_kernels.LOGISTIC_LOSS_KIND)

    def _read_dataset(self, y: Any, y_pred: Any, sample_weight: Any) -> Dataset:
        dataset = read_predictions(y, y_pred, sample_weight)
        targets = dataset.targets
        assert targets is not None
        if any(block.min() < 0 or block.max() > 1 for block in targets.blocks):
            values = targets.take_rows(slice(None))
            row_index, column_index = np.argwhere((values < 0) | (values > 1))[0].tolist()
            targets.raise_invalid_value("a value outside [0, 1]", row_index, column_index)
        return dataset


LOSS_CLASSES: dict[str, type[Loss]] = {
    loss_class.name: loss_class
    for loss_class in (SquaredError, AbsoluteError, Huber, Quantile, Bisquare, LogLoss)
}
