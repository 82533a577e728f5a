"""What the plots show of a model: its response on a grid, and its columns on an axis."""

from typing import Any

import numpy as np

from .._data.column_types import ColumnType
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._utils.arrays import Array
from .._utils.drawing import use_date_axis


def is_binary_classifier(model: Any) -> bool:
    """Return whether the model's response is the probability or indicator of `classes_[1]`."""
    return len(getattr(model, "classes_", ())) == 2


def evaluate_response(model: Any, points: Array) -> Array:
    """Return the response at float64 inputs, with dates in seconds, of shape (rows, responses).

    For a binary classifier it is the probability, or else the indicator, of the second class.
    For more classes it is the predicted label.
    """
    polynomial = model._fitted_state.solution.polynomial
    dataset = Dataset(read_columns(points, "X"), executor=model._get_executor())
    values: Array = polynomial.predict(dataset, is_1d=False)
    if not hasattr(model, "classes_"):
        return values
    if not is_binary_classifier(model):
        return np.asarray(model.classes_[values.argmax(axis=1), None])
    if hasattr(model, "predict_proba"):
        return np.asarray((1 + np.tanh(values / 2)) / 2)  # the logistic function, without overflow
    return (values > 0).astype(float)


def format_axis_label(name: str, column_type: ColumnType) -> str:
    """Append the unit of a duration or a quantity to its name."""
    unit = "s" if column_type.kind == "duration" else column_type.unit
    return f"{name} [{unit}]" if unit else name


def to_axis_coordinates(axis: Any, values: Array, column_type: ColumnType) -> Array:
    """Return the coordinates of a column's values on `axis`, which gets date ticks for dates."""
    return use_date_axis(axis, values) if column_type.kind == "date" else values
