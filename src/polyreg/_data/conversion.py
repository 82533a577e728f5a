"""Conversion of an array argument to blocks of columns that the kernels read in place."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from ..exceptions import InvalidValueError
from .column_types import FLOAT16, FLOAT32, FLOAT64, INTEGER, ColumnType
from .columns import FLOAT64_COLUMNS, ColumnBlocks, ColumnLabels, format_position
from .containers import (
    UnwrappedArray,
    check_in_memory,
    get_labels,
    is_instance,
    split_table,
    unwrap_array,
)
from .numeric_blocks import (
    MAX_EXACT_INTEGER,
    InvalidElementError,
    NumericBlock,
    attach_unit,
    convert_array,
    convert_objects,
)

KERNEL_DTYPE_CODES = frozenset("dflqihbLQIHB?")
# Up to this many rows, copying a pandas frame costs less than extracting each of its columns.
MAX_COPIED_FRAME_ROW_COUNT = 20_000

_FLOAT_ARRAY_TYPES = {"d": FLOAT64_COLUMNS, "f": (FLOAT32,)}
_FLOAT_TYPES_BY_SIZE = {2: FLOAT16, 4: FLOAT32}
# NumPy converts a list of these without discarding a mask or a unit.
_PLAIN_ITEM_CLASSES = (float, int, list, tuple, np.generic)


def read_columns(values: Any, name: str, *, allow_missing: bool = False) -> ColumnBlocks:
    """Convert the array argument `name`. NaN and infinity are detected later, by the kernels.

    A masked or null value raises InvalidValueError or, with `allow_missing`, becomes NaN.
    """
    if type(values) is np.ndarray:
        column_types = _FLOAT_ARRAY_TYPES.get(values.dtype.char)
        dimension_count = values.ndim
        if column_types and (dimension_count == 1 or (dimension_count == 2 and values.size)):
            return ColumnBlocks(name, [values], None, dimension_count == 1, column_types)
        if not values.dtype.names:
            return _read_array(UnwrappedArray(values), name, None, allow_missing)
    elif isinstance(values, list | tuple):
        return _read_array(UnwrappedArray(_convert_list(values, name)), name, None, allow_missing)
    check_in_memory(values, name)
    labels = get_labels(values)
    if is_instance(values, "pandas", "DataFrame"):
        blocks = _read_small_frame(values, name, labels)
        if blocks is not None:
            return blocks
    columns = split_table(values)
    if columns is not None:
        return _read_table(columns, name, labels, allow_missing)
    unwrapped = unwrap_array(values)
    if unwrapped.values.dtype.kind == "O" and not unwrapped.values.ndim:
        try:
            convert_objects(unwrapped.values.reshape(1), name)
        except InvalidElementError:
            raise TypeError(
                f"{name} is a {type(values).__name__}, and not an array, a list or a table"
            ) from None
    return _read_array(unwrapped, name, labels, allow_missing)


def read_values(values: Any, name: str, expected_type: ColumnType) -> Array:
    """Convert a scalar or an array of one column's values, such as bounds, to float64.

    The result has the shape of `values`. They must be of the column's kind, except that plain
    numbers are taken to be in the unit of a quantity.
    """
    columns = read_columns(values, name)
    for actual_type in columns.column_types if columns.row_count else ():
        is_magnitude = expected_type.kind == "quantity" and actual_type.kind == "number"
        if not is_magnitude and not actual_type.has_same_meaning(expected_type):
            raise ValueError(
                f"{name} holds {actual_type.describe()}, but the model was fitted on "
                f"{expected_type.describe()}"
            )
    array = columns.take_rows(slice(None)).astype(np.float64, copy=False)
    if not columns.is_1d:
        return array
    is_scalar = not isinstance(values, list | tuple) and np.ndim(values) == 0
    return array.reshape(() if is_scalar else -1)


def read_weights(sample_weight: Any, row_count: int) -> ColumnBlocks | None:
    """Convert `sample_weight`. A scalar applies to each of the `row_count` rows."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.broadcast_to(sample_weight, row_count)
    return read_columns(sample_weight, "sample_weight")


def _convert_list(items: list[Any] | tuple[Any, ...], name: str) -> Array:
    """Convert nested lists to a numeric array or, where NumPy would alter a value, to objects."""
    is_plain = all(
        item_class is np.ndarray or issubclass(item_class, _PLAIN_ITEM_CLASSES)
        for item_class in set(map(type, items))
    )
    if is_plain:
        try:
            array = np.asarray(items)
        except (TypeError, ValueError):  # ragged rows, or quantities within a row
            pass
        else:
            # With text or times NumPy converts the numbers beside them, and with floats it rounds
            # large integers.
            kind = array.dtype.kind
            if array.ndim > 2 or kind in "biuc":
                return array
            if kind == "f" and not (np.abs(array) > MAX_EXACT_INTEGER).any():
                return array
    is_row = [isinstance(item, list | tuple) or getattr(item, "shape", ()) != () for item in items]
    if not any(is_row):
        return np.fromiter(items, object, len(items))
    if not all(is_row) or len(set(map(len, items))) > 1:
        raise ValueError(f"{name} is not a table with rows of one length")
    elements = (element for row in items for element in row)
    return np.fromiter(elements, object).reshape(len(items), len(items[0]))


def _read_small_frame(frame: Any, name: str, labels: ColumnLabels) -> ColumnBlocks | None:
    """Convert a small pandas frame of ordinary numbers as one block. Return None for any other."""
    if not 0 < len(frame) <= MAX_COPIED_FRAME_ROW_COUNT or not labels:
        return None
    dtypes = frame.dtypes.tolist()
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
        return None
    array = frame.to_numpy()
    column_types = tuple(
        _FLOAT_TYPES_BY_SIZE.get(dtype.itemsize, FLOAT64) if dtype.kind == "f" else INTEGER
        for dtype in dtypes
    )
    may_be_rounded = INTEGER in column_types and not (
        array.min() > -MAX_EXACT_INTEGER and array.max() < MAX_EXACT_INTEGER
    )
    if may_be_rounded or array.dtype.char not in KERNEL_DTYPE_CODES:
        return None
    return ColumnBlocks(name, [array], labels, False, column_types)


def _read_table(
    columns: list[Any], name: str, labels: ColumnLabels, allow_missing: bool
) -> ColumnBlocks:
    """Convert each column of a table to a block of its own."""
    if not columns:
        raise ValueError(f"{name} has 0 feature(s) while a minimum of 1 is required.")
    blocks = []
    for column, label in zip(columns, labels or (), strict=True):
        unwrapped = unwrap_array(column)
        if unwrapped.values.ndim != 1:
            raise ValueError(f"column {label!r} of {name} must hold one number a row")
        blocks.append(_convert_block(unwrapped, name, [label], allow_missing))
    return _join_blocks(blocks, name, labels, is_1d=False)


def _read_array(
    array: UnwrappedArray, name: str, labels: ColumnLabels, allow_missing: bool
) -> ColumnBlocks:
    """Convert a scalar, a 1-D array or a 2-D array."""
    shape = array.values.shape
    if len(shape) > 2:
        raise ValueError(f"{name} must have 1 or 2 dimensions, but its shape is {shape}")
    if len(shape) < 2:
        array = array._replace(values=array.values.reshape(-1))
        block = _convert_block(array, name, [None], allow_missing)
        return _join_blocks([block], name, labels, is_1d=True)
    if shape[1] == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    if labels is not None and len(labels) != shape[1]:  # the name of a series of vectors
        labels = None
    column_labels = labels or range(shape[1])
    if array.values.dtype.kind in "biufcmM":
        blocks = [_convert_block(array, name, column_labels, allow_missing)]
    else:  # each column of objects has its own kind
        mask = array.missing_mask
        blocks = []
        for index, label in enumerate(column_labels):
            column = array._replace(
                values=array.values[:, index], missing_mask=None if mask is None else mask[:, index]
            )
            blocks.append(_convert_block(column, name, [label], allow_missing))
    return _join_blocks(blocks, name, labels, is_1d=False)


def _convert_block(
    array: UnwrappedArray, name: str, column_labels: Any, allow_missing: bool
) -> NumericBlock:
    """Convert one block. `column_labels` names its columns in errors; [None] for a 1-D array."""
    values = array.values
    mask = array.missing_mask
    if mask is not None and not allow_missing:
        row_index, column_index = divmod(int(np.argmax(mask)), len(column_labels))
        position = (row_index, column_labels[column_index])
        description = "a masked or null element (a missing value)"
        message = f"{name} contains {description} in {format_position(*position)}"
        raise InvalidValueError(message, *position)
    if values.dtype.kind in "biufcmM":
        block = convert_array(values, name)
    else:
        objects = values.astype(object, copy=False)
        if mask is not None:
            objects = np.where(mask, np.array(None), objects)
        block = _convert_object_column(objects, name, column_labels[0])
    if array.is_nominal:
        subject = name if column_labels[0] is None else f"column {column_labels[0]!r} of {name}"
        raise ValueError(
            f"{subject} is an unordered categorical, whose labels are not amounts: encode it as "
            "indicator columns, or cast it to a numeric dtype"
        )
    if mask is not None:
        block = block._replace(values=np.where(mask, np.nan, block.values))
    if array.unit is not None:
        block = block._replace(column_type=attach_unit(block.column_type, array.unit))
    return block


def _convert_object_column(objects: Array, name: str, label: Any) -> NumericBlock:
    try:
        return convert_objects(objects, name)
    except InvalidElementError as error:
        position = format_position(error.row_index, label)
        message = f"{name} contains {error.description} in {position}{error.advice}"
        if error.is_type_error:
            raise TypeError(message) from None
        raise InvalidValueError(message, error.row_index, label) from None


def _join_blocks(
    blocks: list[NumericBlock], name: str, labels: ColumnLabels, *, is_1d: bool
) -> ColumnBlocks:
    low_blocks = None
    if any(block.low_values is not None for block in blocks):
        low_blocks = [
            np.broadcast_to(0.0, block.values.shape)
            if block.low_values is None
            else block.low_values
            for block in blocks
        ]
    column_types = tuple(block.column_type for block in blocks)
    values = [block.values for block in blocks]
    return ColumnBlocks(name, values, labels, is_1d, column_types, low_blocks)
