"""Class and group labels of any type, and class indicators."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from ..exceptions import DataConversionWarning, InvalidValueError
from .columns import ColumnBlocks
from .containers import check_in_memory, split_table, unwrap_array
from .conversion import read_columns
from .numeric_blocks import is_missing_marker

COLUMN_VECTOR_MESSAGE = (
    "A column-vector y was passed when a 1d array was expected; it is taken as 1-D"
)
MAX_CLASS_COUNT = 10_000
# Non-integer labels are taken for a regression target if they have more distinct values than
# this, and than half the rows.
MAX_FRACTIONAL_CLASS_COUNT = 20


def read_labels(values: Any, name: str) -> Array:
    """Convert the argument `name` to a 1-D array in which no label is missing."""
    check_in_memory(values, name)
    if isinstance(values, list | tuple):
        values = _replace_masked_items(values)
    columns = split_table(values)
    is_column_vector = columns is not None and len(columns) == 1
    array = unwrap_array(columns[0] if columns and is_column_vector else values)
    labels = array.values[:, None] if is_column_vector else array.values
    if labels.dtype.kind == "U" and isinstance(values, list | tuple):
        objects = np.asarray(values, dtype=object)  # NumPy has converted NaN and numbers to text
        labels = labels if set(map(type, objects.flat)) <= {str, np.str_} else objects
    if labels.ndim == 2 and labels.shape[1] == 1:
        warn_at_caller(COLUMN_VECTOR_MESSAGE, DataConversionWarning)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} should be a 1d array of labels, but its shape is {labels.shape}")
    missing_mask = np.zeros(len(labels), bool)
    if array.missing_mask is not None:
        missing_mask |= array.missing_mask.ravel()
    if labels.dtype.kind in "fmM":
        missing_mask |= ~np.isfinite(labels)
    elif labels.dtype.kind == "O" and _has_missing_label(labels.tolist()):
        missing_mask |= [_is_missing(label) for label in labels]
    if missing_mask.any():
        row_index = int(np.argmax(missing_mask))
        message = f"{name} contains a missing label, NaN or infinity in row {row_index}"
        raise InvalidValueError(message, row_index)
    return labels


def _replace_masked_items(items: list[Any] | tuple[Any, ...]) -> list[Any] | tuple[Any, ...]:
    """Replace masked scalars and rows by None, as NumPy would discard their masks."""
    if not any(issubclass(item_class, np.ndarray) for item_class in set(map(type, items))):
        return items
    arrays = map(unwrap_array, items)
    return [
        array.values[()] if array.missing_mask is None else np.full(array.values.shape, None)[()]
        for array in arrays
    ]


def _is_missing(label: Any) -> bool:
    return is_missing_marker(label) or bool(label != label)


def _has_missing_label(labels: list[Any]) -> bool:
    """Test each distinct label once. NumPy's masked constant is not hashable."""
    has_masked_constant = type(np.ma.masked) in set(map(type, labels))
    return has_masked_constant or any(map(_is_missing, set(labels)))


def find_unique_labels(labels: Array, name: str) -> Array:
    """Return the distinct labels, sorted."""
    if labels.dtype.kind in "biu" and labels.size:
        minimum = labels.min()
        label_range = int(labels.max()) - int(minimum)
        if label_range <= 1:
            return np.unique(np.array([minimum, labels.max()]))
        if label_range < len(labels):  # counting takes linear time, where sorting does not
            # Both conversions may wrap around, but the results are in range, and so exact.
            offsets = np.subtract(labels, minimum, dtype=np.intp, casting="unsafe")
            return np.asarray(np.flatnonzero(np.bincount(offsets)).astype(labels.dtype) + minimum)
    if labels.dtype.kind != "O":
        return np.unique(labels)
    try:
        unique_labels = sorted(set(labels.tolist()))
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of types that have no order: {error}") from error
    return np.fromiter(unique_labels, object, len(unique_labels))


def find_classes(labels: Array, name: str) -> Array:
    """Return the sorted classes, which must be discrete and at least two."""
    classes = find_unique_labels(labels, name)
    if len(classes) < 2:
        raise ValueError(
            f"{name} has only one class, and at least two are needed; "
            "partial_fit takes them all as `classes`"
        )
    is_fractional = classes.dtype.kind == "f" and np.any(classes != np.round(classes))
    is_mostly_distinct = len(classes) > max(len(labels) / 2, MAX_FRACTIONAL_CLASS_COUNT)
    if len(classes) > MAX_CLASS_COUNT or (is_fractional and is_mostly_distinct):
        raise ValueError(
            f"Unknown label type: {name} looks continuous, with {len(classes):,} different values"
        )
    return classes


def make_class_indicators(labels: Array, classes: Array) -> ColumnBlocks:
    """Encode `labels` as a column of ±1 for each class, or only for the second of two classes."""
    indicators = np.empty((len(classes), len(labels)), np.int8)
    for class_index in range(len(classes)):
        indicators[class_index] = labels == classes[class_index : class_index + 1]
    known_mask = indicators.any(axis=0)
    if not known_mask.all():
        row_index = int(np.argmin(known_mask))
        label = labels[row_index : row_index + 1].tolist()[0]
        raise InvalidValueError(
            f"y has the label {label!r} in row {row_index}, which is not one "
            "of the classes: give them all to the first partial_fit",
            row_index,
        )
    indicators *= 2
    indicators -= 1
    if len(classes) == 2:
        indicators = indicators[1:]
    return read_columns(indicators.T, "y")
