"""The contour plot of a response surface."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.columns import InputSchema
from .._data.input_points import index_by_input, read_input_value
from .._utils.drawing import LITERAL_TEXT, prepare_axes
from .._utils.text import escape_control_characters
from ._model_values import (
    evaluate_response,
    format_axis_label,
    is_binary_classifier,
    to_axis_coordinates,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID_SIZE = 101
LEVEL_COUNT = 12
MAX_TITLE_INPUT_COUNT = 4


def contour(
    model: Any,
    first: Any,
    second: Any,
    fixed: Mapping[Any, Any] | None = None,
    *,
    target: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the response over the fitted range of two inputs, as filled contours.

    Parameters
    ----------
    model : fitted estimator with two or more inputs
        For a binary classifier, the response is the probability or indicator of `classes_[1]`.
    first, second : column label or index
        The inputs on the horizontal and the vertical axis.
    fixed : dict, optional
        Values of the other inputs, by label. An input that is not given is held at its mean.
    target : column label or index, optional
        The target to plot, if the model has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    state = model._fitted_state
    schema = state.schema
    statistics = state.solution.column_statistics
    names = schema.get_display_names()
    axis_inputs = [
        _find_column(first, "first", schema.labels, names),
        _find_column(second, "second", schema.labels, names),
    ]
    if axis_inputs[0] == axis_inputs[1]:
        raise ValueError(f"first and second must be different inputs, but both are {first!r}")
    point = statistics.mean[: schema.column_count].copy()
    for index, value in index_by_input(dict(fixed or {}), "fixed", schema).items():
        if index in axis_inputs:
            raise ValueError(f"fixed has the input {names[index]!r}, which is on an axis")
        point[index] = read_input_value(value, "fixed", schema, index)

    points = np.tile(point, (GRID_SIZE, GRID_SIZE, 1))
    grids = []
    for index in axis_inputs:
        if statistics.constant_mask[index]:
            raise ValueError(f"the input {names[index]!r} was constant, so it has no range to plot")
        grids.append(np.linspace(statistics.minimum[index], statistics.maximum[index], GRID_SIZE))
    points[:, :, axis_inputs] = np.stack(np.meshgrid(*grids), axis=-1)
    responses = evaluate_response(model, points.reshape(-1, schema.column_count))
    target_index, target_name = _select_target(model, target, responses.shape[1])

    types = [schema.get_column_type(index) for index in axis_inputs]
    ax = prepare_axes(
        ax,
        format_axis_label(names[axis_inputs[0]], types[0]),
        format_axis_label(names[axis_inputs[1]], types[1]),
    )
    filled = ax.contourf(
        to_axis_coordinates(ax.xaxis, grids[0], types[0]),
        to_axis_coordinates(ax.yaxis, grids[1], types[1]),
        responses[:, target_index].reshape(GRID_SIZE, GRID_SIZE),
        levels=LEVEL_COUNT,
    )
    colorbar = ax.figure.colorbar(filled, ax=ax)
    colorbar.set_label(escape_control_characters(target_name), **LITERAL_TEXT)
    other_inputs = [index for index in range(len(point)) if index not in axis_inputs]
    settings = [_format_setting(schema, index, point[index]) for index in other_inputs]
    if len(settings) > MAX_TITLE_INPUT_COUNT:
        settings[MAX_TITLE_INPUT_COUNT:] = ["..."]
    title = escape_control_characters(", ".join(settings))
    ax.set_title(title, fontsize="medium", **LITERAL_TEXT)
    return ax


def _find_column(key: Any, parameter: str, labels: tuple[Any, ...] | None, names: list[str]) -> int:
    """Return the index of the column that `key` gives by label, by display name or by index."""
    for candidates in (labels or (), names, range(len(names))):
        if key in candidates:
            return list(candidates).index(key)
    raise ValueError(f"{parameter} must be one of {names}, or an index of one; not {key!r}")


def _select_target(model: Any, target: Any, response_count: int) -> tuple[int, str]:
    """Return the column of the response that the parameter `target` selects, and its name."""
    if is_binary_classifier(model):
        return 0, f"class {model.classes_[1]}"
    schema = model._fitted_state.target_schema
    labels = schema.labels if schema.column_count == response_count else None
    names = ["y"] if response_count == 1 else [f"y{index}" for index in range(response_count)]
    names = list(map(str, labels or names))
    if target is None and response_count == 1:
        return 0, names[0]
    index = _find_column(target, "target", labels, names)
    return index, names[index]


def _format_setting(schema: InputSchema, index: int, value: float) -> str:
    """Return "name = value" for an input that is held fixed."""
    column_type = schema.get_column_type(index)
    name = format_axis_label(schema.get_display_names()[index], column_type)
    if column_type.kind == "date":
        return f"{name} = {np.datetime64(round(value), 's')}"
    return f"{name} = {value:.6g}"
