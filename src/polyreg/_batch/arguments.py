"""The array arguments of the batch functions: conversion, and errors that name a position."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.column_types import FLOAT64, ColumnTypes, expand_column_types
from .._data.columns import VALIDATION_CHUNK_ELEMENT_COUNT, ColumnBlocks, ColumnLabels
from .._data.columns import format_position as format_row_position
from .._data.containers import check_in_memory, unwrap_array
from .._data.conversion import read_columns
from .._data.numeric_blocks import convert_array
from .._utils.arrays import Array
from ..exceptions import InvalidValueError


class Argument(NamedTuple):
    """An array argument as one array for each column. Along an axis, there is one N-D column.

    Attributes
    ----------
    columns : list of ndarray
        Of one shape, in dtypes that the kernels read in place. A missing value is NaN or masked.
    low_parts : list of ndarray, or None
        As `ColumnBlocks.low_blocks`, for each column.
    missing_mask : ndarray or None
        The mask of an N-D masked array, whose values are not copied.
    """

    name: str
    columns: list[Array]
    low_parts: list[Array] | None = None
    missing_mask: Array | None = None
    labels: ColumnLabels = None
    column_types: ColumnTypes = (FLOAT64,)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.columns[0].shape)

    def map_arrays(self, function: Callable[[Array], Array]) -> "Argument":
        """Apply `function`, such as a view or a selection of rows, to every array."""
        return self._replace(
            columns=[function(column) for column in self.columns],
            low_parts=self.low_parts and [function(part) for part in self.low_parts],
            missing_mask=None if self.missing_mask is None else function(self.missing_mask),
        )

    def fill_masked(self) -> "Argument":
        """Return the argument with NaN in place of its mask, which copies a masked one."""
        if self.missing_mask is None:
            return self
        columns = [np.where(self.missing_mask, np.nan, column) for column in self.columns]
        return self._replace(columns=columns, missing_mask=None)

    def get_low_parts(self) -> list[Array]:
        """Return `low_parts`, or zeros that take no memory if there are none."""
        return self.low_parts or [np.broadcast_to(0.0, self.shape)] * len(self.columns)

    def to_blocks(self) -> ColumnBlocks:
        """Return 1-D columns as the estimators take them."""
        is_1d = len(self.columns) == 1
        return ColumnBlocks(
            self.name, self.columns, self.labels, is_1d, self.column_types, self.low_parts
        )

    def get_epsilons(self) -> Array:
        """Return the relative precision in which each column was stored."""
        column_types = expand_column_types(self.column_types, len(self.columns))
        return np.array([column_type.epsilon for column_type in column_types])

    def to_empty_blocks(self) -> ColumnBlocks:
        """Return blocks with these labels and types but no rows, from which to take a schema."""
        return self.map_arrays(lambda array: np.empty(0)).to_blocks()

    def check_values(self, *, allow_missing: bool, allow_negative: bool = True) -> None:
        """Raise an InvalidValueError for an infinity, or for a value that is not allowed."""
        for column_index, column in enumerate(self.columns):
            is_float = column.dtype.kind == "f"
            if not is_float and allow_negative and (allow_missing or self.missing_mask is None):
                continue
            for chunk_index in _split_into_chunks(column.shape):
                chunk = column[chunk_index]
                if self.missing_mask is not None:
                    chunk = np.where(self.missing_mask[chunk_index], np.nan, chunk)
                is_invalid = np.isinf(chunk) if allow_missing else ~np.isfinite(chunk)
                if not allow_negative:
                    is_invalid |= chunk < 0
                if is_invalid.any():
                    offsets = np.unravel_index(np.argmax(is_invalid), chunk.shape)
                    position = [
                        int(offset) + part.start
                        for offset, part in zip(offsets, chunk_index, strict=True)
                    ]
                    self._raise_invalid_value(float(chunk[offsets]), position, column_index)

    def _raise_invalid_value(self, value: float, position: list[int], column_index: int) -> None:
        description = "infinity" if np.isinf(value) else "a negative weight"
        if np.isnan(value):
            description = 'a missing value, which nan_policy="raise" forbids,'
        column = None
        if len(self.columns) > 1:
            column = column_index if self.labels is None else self.labels[column_index]
        row_index = position[0] if position else 0
        location = f"at index {tuple(position)}"
        if len(position) <= 1:
            location = f"in {format_row_position(row_index, column)}"
        raise InvalidValueError(f"{self.name} contains {description} {location}", row_index, column)


def _split_into_chunks(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Yield indices that cover an array in C order, in chunks of bounded size."""
    if not shape:
        yield ()
        return
    inner_size = max(int(np.prod(shape[1:])), 1)
    step = max(VALIDATION_CHUNK_ELEMENT_COUNT // inner_size, 1)
    for start in range(0, shape[0], step):
        for inner_index in _split_into_chunks(shape[1:]):
            yield (slice(start, start + step), *inner_index)


def _split_blocks(blocks: list[Array]) -> list[Array]:
    return [column for block in blocks for column in (block.T if block.ndim == 2 else [block])]


def read_table(values: Any, name: str) -> Argument:
    """Convert a table, or a 1-D or 2-D array, whose rows are samples."""
    blocks = read_columns(values, name, allow_missing=True)
    return Argument(
        name=name,
        columns=_split_blocks(blocks.blocks),
        low_parts=blocks.low_blocks and _split_blocks(blocks.low_blocks),
        labels=blocks.labels,
        column_types=blocks.column_types,
    )


def read_column(values: Any, name: str, row_count: int | None = None) -> Argument:
    """Convert an argument that has one value for each row, and check the number of rows."""
    argument = read_table(values, name)
    if len(argument.columns) != 1:
        raise ValueError(f"{name} must have one column, not {len(argument.columns)}")
    if row_count is not None:
        check_row_count(name, argument.shape[0], row_count)
    return argument


def check_row_count(name: str, actual: int, expected: int) -> None:
    """Raise ValueError unless the argument `name` has the `expected` number of rows."""
    if actual != expected:
        raise ValueError(
            f"inconsistent numbers of samples: {name} has {actual} rows, but {expected} are needed"
        )


def read_row_weights(sample_weight: Any, row_count: int) -> Argument | None:
    """Convert `sample_weight`, which is None, a scalar, or has one value for each row."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.broadcast_to(sample_weight, row_count)
    return read_column(sample_weight, "sample_weight", row_count)


def read_array(values: Any, name: str) -> Argument:
    """Convert an array with any number of dimensions. Numeric arrays are not copied."""
    check_in_memory(values, name)
    if isinstance(values, list | tuple):
        try:
            values = np.array(values, dtype=object) if np.ndim(values) > 1 else values
        except ValueError:
            raise ValueError(f"{name} is not an array with rows of one length") from None
    array = unwrap_array(values)
    shape = array.values.shape
    if len(shape) == 1 and array.missing_mask is None:
        return read_column(values, name)
    if array.values.dtype.kind not in "biufcmM" or array.is_nominal or not shape:
        flat_values: Any = values
        if len(shape) > 1:
            mask = False if array.missing_mask is None else array.missing_mask
            flat_values = np.ma.masked_array(array.values, mask).reshape(-1)
        try:
            flat_argument = read_column(flat_values, name)
        except InvalidValueError as error:
            if len(shape) < 2 or error.row_index is None:
                raise
            position = tuple(map(int, np.unravel_index(error.row_index, shape)))
            message = str(error).replace(f"in row {error.row_index}", f"at index {position}")
            raise InvalidValueError(message, position[0]) from None
        return flat_argument.map_arrays(lambda column: column.reshape(shape))
    block = convert_array(array.values, name)
    column_type = block.column_type
    if array.unit is not None:
        column_type = column_type._replace(kind="quantity", unit=array.unit)
    return Argument(
        name=name,
        columns=[block.values],
        low_parts=None if block.low_values is None else [block.low_values],
        missing_mask=array.missing_mask,
        column_types=(column_type,),
    )
