"""Points and intervals that parameters give in the units of a model's inputs."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .column_types import FLOAT64, ColumnType
from .columns import InputSchema
from .conversion import read_columns, read_values


def has_length(value: Any, length: int) -> bool:
    """Return whether `value` is a collection of `length` elements, and not a string or a scalar."""
    is_collection = isinstance(value, Sized) and np.iterable(value) and not isinstance(value, str)
    return is_collection and len(value) == length


def read_numbers(values: Any, name: str, column_type: ColumnType = FLOAT64) -> Array:
    """Convert a scalar or a sequence to a finite 1-D array."""
    array = read_values(values, name, column_type)
    if array.ndim > 1 or not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} must be one or more finite values, not {values!r}")
    return array.reshape(-1)


def read_input_value(value: Any, name: str, schema: InputSchema, input_index: int) -> float:
    """Convert one value of an input, which must be of that input's kind."""
    array = read_numbers(value, name, schema.get_column_type(input_index))
    if len(array) != 1:
        raise ValueError(f"{name} must be a single value, not {value!r}")
    return float(array[0])


def read_input_point(point: Any, name: str, schema: InputSchema) -> Array:
    """Convert a value for each input: a row, a mapping by name, or a scalar for one input.

    The result has shape (2, inputs): the float64 values, and the remainders of their rounding.
    """
    if hasattr(point, "keys"):
        values_by_index = index_by_input(dict(point), name, schema)
        values = [values_by_index[index] for index in sorted(values_by_index)]
    else:
        values = list(point) if np.iterable(point) and not isinstance(point, str) else [point]
    if len(values) != schema.column_count:
        raise ValueError(
            f"{name} must have a value for each of the {schema.column_count} inputs, "
            f"but has {len(values)}"
        )
    parts = np.empty((2, schema.column_count))
    for index, value in enumerate(values):
        parts[0, index] = read_input_value(value, name, schema, index)
        parts[1, index] = read_columns(value, name).get_low_blocks()[0].item()
    return parts


def read_interval(
    interval: Any, name: str, schema: InputSchema, *, input_index: int
) -> tuple[float, float]:
    """Convert a pair (low, high) of one input's values."""
    if not has_length(interval, 2):
        raise ValueError(f"{name} must be a pair (low, high), not {interval!r}")
    low, high = (read_input_value(value, name, schema, input_index) for value in interval)
    if low > high:
        raise ValueError(f"{name} must have low <= high, but is {interval!r}")
    return low, high


def index_by_input(mapping: Mapping[Any, Any], name: str, schema: InputSchema) -> dict[int, Any]:
    """Replace the keys of `mapping`, which are column labels or names, by input indices."""
    display_names = schema.get_display_names()
    labels = schema.labels or range(schema.column_count)
    indices: dict[Any, int] = {label: index for index, label in enumerate(display_names)}
    indices |= {label: index for index, label in enumerate(labels)}
    for key in mapping:
        if key not in indices:
            raise ValueError(f"{name} has the key {key!r}, but the inputs are {display_names}")
    return {indices[key]: value for key, value in mapping.items()}
