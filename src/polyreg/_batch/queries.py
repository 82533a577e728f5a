"""The arguments of a batch's methods, with each value paired with the fit that it belongs to."""

from typing import Any

import numpy as np

from .._results.batch_state import AxisLayout, BatchState, GroupLayout, RollingLayout, number_fits
from .._utils.arrays import Array
from ..exceptions import InvalidValueError
from .arguments import Argument, read_array, read_column, read_table
from .evaluation import Query
from .labels import encode_labels, find_group_indices


def read_input_query(state: BatchState, X: Any, groups: Any, batch: object) -> Query:
    """Read the arguments of `predict` or `gradient`."""
    layout = state.layout
    if X is None and groups is None and isinstance(layout, RollingLayout):
        high, *low_parts = layout.inputs
        return Query(Argument("x", [high], low_parts or None), np.arange(len(high)))
    values = read_array(X, "x") if isinstance(layout, AxisLayout) else read_table(X, "X")
    state.schema.check_columns(_get_first_row(values).to_blocks(), batch)
    if isinstance(layout, AxisLayout) and len(values.shape) == 1:
        shape = [1] * len(layout.shape)
        shape.insert(layout.axis, values.shape[0])
        values = values.map_arrays(lambda array: array.reshape(shape))
    return _pair_with_fits(state, values, groups)


def read_target_query(state: BatchState, Y: Any, groups: Any) -> Query:
    """Read the arguments of `inverse_predict`."""
    values = read_array(Y, "Y") if isinstance(state.layout, AxisLayout) else read_column(Y, "y")
    state.target_schema.check_columns(_get_first_row(values).to_blocks(), allow_renaming=True)
    return _pair_with_fits(state, values, groups)


def _get_first_row(values: Argument) -> Argument:
    return values.map_arrays(lambda array: array.flat[:1])


def _pair_with_fits(state: BatchState, values: Argument, groups: Any) -> Query:
    layout = state.layout
    if isinstance(layout, GroupLayout) == (groups is None):
        raise ValueError("groups must be given for a batch from fit_groups, and for no other")
    values.check_values(allow_missing=True)
    if isinstance(layout, GroupLayout):
        return _pair_with_groups(layout.labels, values, groups)
    fit_indices = number_fits(layout)
    expected = f"the batch's shape {layout.shape}"
    sample_axis = None
    if isinstance(layout, AxisLayout):
        expected += f", with or without an axis of any length at position {layout.axis}"
        if len(values.shape) > len(layout.shape):
            sample_axis = layout.axis
            fit_indices = np.expand_dims(fit_indices, sample_axis)
    is_matching = len(values.shape) == fit_indices.ndim and all(
        length in (1, fit_count) or axis == sample_axis
        for axis, (length, fit_count) in enumerate(
            zip(values.shape, fit_indices.shape, strict=True)
        )
    )
    if values.shape and not is_matching:
        raise ValueError(f"{values.name} has shape {values.shape}, but must have {expected}")
    return Query(values.fill_masked(), fit_indices)


def _pair_with_groups(labels: Array, values: Argument, groups: Any) -> Query:
    """Look up each row's label. A row with a missing label gets a missing value."""
    encoded = encode_labels(groups, values.shape[0])
    fit_index_by_code = find_group_indices(labels, encoded)
    if np.array_equal(fit_index_by_code, np.arange(len(fit_index_by_code))):
        return Query(values, encoded.codes)
    fit_indices = fit_index_by_code[encoded.codes]
    is_unmatched = fit_indices < 0
    if is_unmatched.any():
        is_unknown = is_unmatched & (~encoded.missing_mask[encoded.codes] | (len(labels) == 0))
        if is_unknown.any():
            row_index = int(np.argmax(is_unknown))
            label = encoded.values[encoded.codes[row_index : row_index + 1]].tolist()[0]
            message = f"groups has the label {label!r} in row {row_index}, which was not fitted"
            raise InvalidValueError(message, row_index)
        values = values._replace(missing_mask=is_unmatched).fill_masked()
        fit_indices[is_unmatched] = 0
    return Query(values, fit_indices)
