"""Group labels of any type as integer codes, and the rows of each group, in linear time."""

import datetime
import sys
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._data.containers import check_in_memory, is_instance, unwrap_array
from .._data.numeric_blocks import is_missing_marker
from .._utils.arrays import Array
from .._utils.parallel import Executor
from ..exceptions import InvalidValueError
from .arguments import check_row_count

HASH_WORD_BYTES = 8
TIME_CLASSES = {"M": (datetime.date, np.datetime64), "m": (datetime.timedelta, np.timedelta64)}
# Rows are searched for runs of equal labels if, in a prefix, the mean run has at least this length.
MIN_MEAN_RUN_LENGTH = 2
RUN_SAMPLE_ROW_COUNT = 4096
RUN_SEARCH_COST_PER_ROW = 0.7  # nanoseconds


class LabelCodes(NamedTuple):
    """`values[codes]` are the labels. Values are distinct unless missing, and may be unused."""

    codes: Array
    values: Array
    missing_mask: Array  # of `values`

    def check_not_missing(self) -> None:
        """Raise an InvalidValueError for the first row whose label is missing."""
        if self.missing_mask.any() and (is_missing := self.missing_mask[self.codes]).any():
            row_index = int(np.argmax(is_missing))
            raise InvalidValueError(
                f"groups contains a missing label in row {row_index}", row_index
            )


class Grouping(NamedTuple):
    """Group k has the label labels[k], and the rows row_order[row_starts[k]:row_stops[k]].

    `row_order` is None if the rows of each group are adjacent already.
    """

    labels: Array
    row_starts: Array
    row_stops: Array
    row_order: Array | None


def group_rows(groups: Any, row_count: int, *, allow_missing: bool, executor: Executor) -> Grouping:
    """Find the sorted labels of `groups` and the rows of each. Rows without a label are in none."""
    if not allow_missing:
        encode_labels(groups, row_count).check_not_missing()
    labels = _read_labels(groups, row_count)
    keys = labels.codes if isinstance(labels, LabelCodes) else labels
    run_boundaries = _find_run_boundaries(keys, executor)
    if run_boundaries is not None:
        heads = keys[run_boundaries[:-1]]
        if keys is labels and _are_sorted_labels(heads):
            return Grouping(heads, run_boundaries[:-1], run_boundaries[1:], None)
        runs = labels._replace(codes=heads) if isinstance(labels, LabelCodes) else _factorize(heads)
        if np.bincount(runs.codes)[~runs.missing_mask[: runs.codes.max() + 1]].max(initial=0) <= 1:
            return _sort_groups(
                runs.values[runs.codes], ~runs.missing_mask[runs.codes], run_boundaries, None
            )
    encoded = labels if isinstance(labels, LabelCodes) else _factorize(labels)
    row_order, boundaries = _kernels.sort_rows_by_code(encoded.codes, len(encoded.values))
    is_group = ~encoded.missing_mask & (np.diff(boundaries) > 0)
    return _sort_groups(encoded.values, is_group, boundaries, row_order)


def encode_labels(groups: Any, row_count: int) -> LabelCodes:
    """Convert `groups`, which must have `row_count` labels, to codes."""
    labels = _read_labels(groups, row_count)
    return labels if isinstance(labels, LabelCodes) else _factorize(labels)


def find_group_indices(labels: Array, encoded: LabelCodes) -> Array:
    """Return the index in the sorted `labels` of each of `encoded.values`, or -1 if it has none."""
    values = encoded.values
    if labels.dtype.kind in "mM" and values.dtype.kind == "O":
        values = _convert_time_objects(values, labels.dtype.kind)
    elif values.dtype.kind in "mM" and labels.dtype.kind == "O":
        labels = _convert_time_objects(labels, values.dtype.kind)
    if labels.dtype.kind == values.dtype.kind != "O" and len(labels):
        indices = np.minimum(np.searchsorted(labels, values), len(labels) - 1)
        return np.where((labels[indices] == values) & ~encoded.missing_mask, indices, -1)
    if (labels.dtype.kind in "mM") != (values.dtype.kind in "mM"):
        return np.full(len(values), -1)
    index_by_label = {label: index for index, label in enumerate(labels.tolist())}
    indices = np.array([index_by_label.get(value, -1) for value in values.tolist()], np.intp)
    return np.where(encoded.missing_mask, -1, indices)


def _convert_time_objects(objects: Array, kind: str) -> Array:
    """Convert dates to UTC for the dtype kind "M", or durations for "m". Other objects are NaT."""

    def convert(value: Any) -> Any:
        if is_instance(value, "pandas", "Timestamp", "Timedelta"):
            value = value.to_numpy()
        if isinstance(value, datetime.datetime) and value.tzinfo is not None:
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        is_time = isinstance(value, TIME_CLASSES[kind]) and not is_missing_marker(value)
        return value if is_time else None

    return np.array([convert(value) for value in objects], f"{kind}8")


def _sort_groups(
    values: Array, is_group: Array, boundaries: Array, row_order: Array | None
) -> Grouping:
    """Keep the marked segments between `boundaries`, in the order of their label `values`."""
    indices = np.flatnonzero(is_group)
    try:
        indices = indices[np.argsort(values[indices], kind="stable")]
    except TypeError as error:
        raise ValueError(f"groups mixes labels of types that have no order: {error}") from error
    return Grouping(values[indices], boundaries[indices], boundaries[indices + 1], row_order)


def _are_sorted_labels(labels: Array) -> bool:
    """Return whether `labels` are distinct, sorted, and in the form that `_factorize` gives."""
    is_increasing = (labels[:-1] < labels[1:]).all()
    return bool(is_increasing) and labels.dtype.kind != "f" and not _find_missing(labels).any()


def _find_run_boundaries(keys: Array, executor: Executor) -> Array | None:
    """Return the start of each run of equal keys and the last end; None if runs are short."""
    prefix = keys[:RUN_SAMPLE_ROW_COUNT]
    if MIN_MEAN_RUN_LENGTH * (np.count_nonzero(prefix[1:] != prefix[:-1]) + 1) > len(prefix):
        return None

    def find_run_starts(start: int, stop: int) -> list[Array]:
        return [_kernels.find_run_starts(_view_bytes(keys[start : stop + 1])) + start]

    run_starts = executor.map_reduce_rows(
        find_run_starts, row_count=len(keys) - 1, cost_per_row=RUN_SEARCH_COST_PER_ROW, combine=iadd
    )
    return np.concatenate([[0], *run_starts, [len(keys)]])


def _view_bytes(labels: Array) -> Array:
    """Return a contiguous row of bytes for each label of a fixed-width dtype."""
    return np.ascontiguousarray(labels).view(np.uint8).reshape(len(labels), labels.itemsize)


def _read_labels(groups: Any, row_count: int) -> Array | LabelCodes:
    """Return a 1-D array of a fixed-width dtype, or else codes."""
    check_in_memory(groups, "groups")
    labels = _read_library_codes(groups)
    if labels is None:
        if isinstance(groups, list | tuple) and len(set(map(type, groups))) > 1:
            groups = np.fromiter(groups, object, len(groups))  # NumPy would convert all to text
        array = unwrap_array(groups)
        if array.values.ndim != 1:
            raise ValueError(f"groups must be 1-D, but its shape is {array.values.shape}")
        check_row_count("groups", len(array.values), row_count)
        is_fixed_width = array.values.dtype.kind in "biufmMSU"
        if is_fixed_width and array.missing_mask is None:
            return array.values
        labels = _factorize(array.values) if is_fixed_width else _factorize_objects(array.values)
        if array.missing_mask is not None:
            labels = _add_missing_code(
                np.where(array.missing_mask, -1, labels.codes), labels.values
            )
    check_row_count("groups", len(labels.codes), row_count)
    return labels


def _read_library_codes(groups: Any) -> LabelCodes | None:
    """Use a data frame library's own encoding of text and categories, which is faster than ours."""
    if is_instance(groups, "pandas", "Series", "Index", "Categorical"):
        if isinstance(groups.dtype, np.dtype) and groups.dtype.kind != "O":
            return None
        codes, values = sys.modules["pandas"].factorize(groups)
        return _add_missing_code(codes, unwrap_array(values).values)
    if is_instance(groups, "polars", "Series"):
        pl = sys.modules["polars"]
        if groups.dtype not in (pl.String, pl.Categorical, pl.Enum):
            if not groups.null_count():
                return None
            values = groups.drop_nulls().unique().sort()  # to_numpy would round integers
            codes = groups.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
            return _add_missing_code(codes, values.to_numpy())
        text = groups.cast(pl.String)
        values = text.drop_nulls().unique()
        codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1)
        return _add_missing_code(codes.to_numpy(), values.to_numpy())
    return None


def _add_missing_code(codes: Array, values: Array) -> LabelCodes:
    """Give the code -1, for a missing label, a value of its own after the others."""
    codes = np.ascontiguousarray(codes, np.intp)
    missing_mask = _find_missing(values)
    if codes.min(initial=0) >= 0:
        return LabelCodes(codes, values, missing_mask)
    codes = np.where(codes < 0, len(values), codes)
    values = np.concatenate([values, np.zeros(1, values.dtype)])
    return LabelCodes(codes, values, np.append(missing_mask, True))


def _find_missing(values: Array) -> Array:
    if values.dtype.kind == "O":
        flags = (is_missing_marker(value) or value != value for value in values.tolist())
        return np.fromiter(flags, bool, len(values))
    return np.asarray(values != values)


def _factorize(labels: Array) -> LabelCodes:
    """Encode labels of a fixed-width dtype: small integers as themselves, and others by hashing."""
    row_count = len(labels)
    if labels.dtype.kind in "iu" and row_count and labels.min() >= 0:
        largest = int(labels.max())
        if largest <= row_count:
            values = np.arange(largest + 1).astype(labels.dtype)
            codes = np.ascontiguousarray(labels, np.intp)
            return LabelCodes(codes, values, np.zeros(len(values), bool))
    if labels.dtype.kind == "f":
        labels = labels.astype(np.float64) + 0.0  # makes -0.0 the same label as 0.0
    word_count = max(-(-labels.itemsize // HASH_WORD_BYTES), 1)
    label_bytes = _view_bytes(labels)
    padding = HASH_WORD_BYTES * word_count - labels.itemsize
    if padding or not label_bytes.flags.aligned:
        label_bytes = np.pad(label_bytes, ((0, 0), (0, padding)))
    codes = np.empty(row_count, np.intp)
    values = labels[_kernels.factorize_labels(label_bytes.view(np.uint64), codes)]
    return LabelCodes(codes, values, _find_missing(values))


def _factorize_objects(labels: Array) -> LabelCodes:
    """Encode any hashable objects."""
    items = labels.tolist()
    try:
        code_by_label = {label: code for code, label in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise TypeError(f"groups must hold hashable labels: {error}") from error
    codes = np.fromiter(map(code_by_label.__getitem__, items), np.intp, len(items))
    values = np.fromiter(code_by_label, object, len(code_by_label))
    return LabelCodes(codes, values, _find_missing(values))
