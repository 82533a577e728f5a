"""One array argument as blocks of columns, and the schema that a fit records of it."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._utils.arrays import Array
from ..exceptions import InvalidValueError
from .column_types import FLOAT64, ColumnType, ColumnTypes, expand_column_types

ColumnLabels = tuple[Any, ...] | None

VALIDATION_CHUNK_ELEMENT_COUNT = 2**18
FLOAT64_COLUMNS = (FLOAT64,)


def format_position(row_index: int, column: Any) -> str:
    """Describe an element's position for an error message. `column` is None for a 1-D array."""
    return f"row {row_index}" if column is None else f"row {row_index}, column {column!r}"


class ColumnBlocks:
    """The columns of the argument `name`: one 2-D block, or one 1-D block for each column.

    Attributes
    ----------
    blocks : list of ndarray
        Arrays that the kernels can read in place.
    labels : tuple or None
        The column labels, if the argument had any.
    is_1d : bool
        Whether the argument was 1-D.
    column_types : tuple of ColumnType
        One for each column, or a single one that all share.
    low_blocks : list of ndarray, or None
        For dates and integers that float64 cannot hold: what rounding to `blocks` left over, in
        float64 arrays of the same shapes. The kernels add it after centering.
    """

    __slots__ = (
        "blocks",
        "column_count",
        "column_types",
        "is_1d",
        "labels",
        "low_blocks",
        "name",
        "row_count",
    )

    def __init__(
        self,
        name: str,
        blocks: list[Array],
        labels: ColumnLabels,
        is_1d: bool,
        column_types: ColumnTypes = FLOAT64_COLUMNS,
        low_blocks: list[Array] | None = None,
    ) -> None:
        self.name = name
        self.blocks = blocks
        self.labels = labels
        self.is_1d = is_1d
        self.column_types = column_types
        self.low_blocks = low_blocks
        first_block = blocks[0]
        self.row_count = len(first_block)
        self.column_count = first_block.shape[1] if first_block.ndim == 2 else len(blocks)

    def get_epsilons(self) -> Array:
        """Return the relative rounding precision of each column, in the user's dtype."""
        column_types = expand_column_types(self.column_types, self.column_count)
        return np.array([column_type.epsilon for column_type in column_types])

    def get_low_blocks(self) -> list[Array]:
        """Return `low_blocks`, or zeros that take no memory if there are none."""
        return self.low_blocks or [np.broadcast_to(0.0, block.shape) for block in self.blocks]

    def take_rows(self, rows: slice | Array) -> Array:
        """Copy some rows into a 2-D array."""
        return np.column_stack([block[rows] for block in self.blocks])

    def raise_invalid_value(self, description: str, row_index: int, column_index: int) -> NoReturn:
        """Raise an InvalidValueError that gives the position of an element."""
        column = None
        if not self.is_1d:
            column = column_index if self.labels is None else self.labels[column_index]
        message = f"{self.name} contains {description} in {format_position(row_index, column)}"
        raise InvalidValueError(message, row_index, column)

    def check_finite(self) -> None:
        """Raise an InvalidValueError for the first NaN or infinity, if there is one."""
        chunk_size = max(VALIDATION_CHUNK_ELEMENT_COUNT // self.column_count, 1)
        float_blocks = [block for block in self.blocks if block.dtype.kind == "f"]
        for start in range(0, self.row_count, chunk_size):
            rows = slice(start, start + chunk_size)
            if all(np.isfinite(block[rows]).all() for block in float_blocks):
                continue
            chunk = self.take_rows(rows)
            row_index, column_index = np.argwhere(~np.isfinite(chunk))[0].tolist()
            is_nan = np.isnan(chunk[row_index, column_index])
            description = "NaN (a missing value)" if is_nan else "infinity"
            self.raise_invalid_value(description, start + row_index, column_index)

    def get_input_schema(self) -> "InputSchema":
        """Describe these columns as the inputs of a fit."""
        return InputSchema(self.column_count, self.labels, self.column_types)

    def get_target_schema(self) -> "TargetSchema":
        """Describe these columns as the targets of a fit."""
        return TargetSchema(self.column_count, self.is_1d, self.labels, self.column_types)


def _get_names(labels: ColumnLabels) -> ColumnLabels:
    """Return `labels` if they are all strings, and otherwise None."""
    is_named = labels is not None and all(isinstance(label, str) for label in labels)
    return labels if is_named else None


def _get_column_type(column_types: ColumnTypes | None, index: int) -> ColumnType:
    return FLOAT64 if column_types is None else column_types[index % len(column_types)]


def _check_labels(columns: ColumnBlocks, expected: ColumnLabels) -> None:
    """Raise ValueError if `columns` has the `expected` labels in another order, or other names."""
    actual = columns.labels
    if actual is None or expected is None or actual == expected:
        return
    if set(actual) == set(expected) and len(actual) == len(expected):
        raise ValueError(
            f"{columns.name} has its columns in another order than in fit: "
            f"expected {list(expected)}, got {list(actual)}"
        )
    # Labels that are not strings are often positions, but a partial match shows that they are not.
    shared_labels = set(actual) & set(expected)
    has_moved_label = any(
        label in shared_labels and label != expected_label
        for label, expected_label in zip(actual, expected, strict=False)
        if isinstance(label, str)
    )
    if has_moved_label or (_get_names(expected) and _get_names(actual)):
        raise ValueError(
            f"{columns.name} has other columns than in fit: "
            f"missing {[label for label in expected if label not in shared_labels]}, "
            f"unseen {[label for label in actual if label not in shared_labels]}"
        )


def _check_column_types(columns: ColumnBlocks, expected: ColumnTypes | None) -> None:
    """Raise ValueError if a column has another kind or unit than `expected`, if that is known."""
    if expected is None or columns.row_count == 0:
        return
    for index in range(max(len(expected), len(columns.column_types))):
        actual_type = _get_column_type(columns.column_types, index)
        expected_type = _get_column_type(expected, index)
        if not actual_type.has_same_meaning(expected_type):
            columns.check_finite()  # a missing value has no kind, and is the likelier cause
            label = index if columns.labels is None else columns.labels[index]
            subject = columns.name if columns.is_1d else f"column {label!r} of {columns.name}"
            raise ValueError(
                f"{subject} holds {actual_type.describe()}, but held {expected_type.describe()} "
                f"in fit: convert it to {expected_type.describe()}"
            )


class InputSchema(NamedTuple):
    """The columns of `X` that an estimator was fitted on.

    `column_types` is None for a model from format 1, which accepts columns of any kind.
    """

    column_count: int
    labels: ColumnLabels
    column_types: ColumnTypes | None = None

    @property
    def names(self) -> ColumnLabels:
        """The labels if they are all strings, and otherwise None."""
        return _get_names(self.labels)

    @property
    def is_plain(self) -> bool:
        """Whether every column held ordinary numbers, so that any numeric array matches."""
        return all(column_type.is_plain for column_type in self.column_types or ())

    def get_display_names(self) -> list[str]:
        """Return the names, or x0, x1, ... if there are none."""
        return list(self.names or (f"x{index}" for index in range(self.column_count)))

    def get_column_type(self, index: int) -> ColumnType:
        """Return the type of input `index`."""
        return _get_column_type(self.column_types, index)

    def check_columns(self, inputs: ColumnBlocks, estimator: object) -> None:
        """Raise ValueError unless `inputs` has these columns, in this order, of these kinds."""
        if inputs.labels is not None:
            _check_labels(inputs, self.labels)
        if inputs.column_count != self.column_count:
            hint = " Reshape your data: a 1-D X is one input, and one row is X.reshape(1, -1)."
            raise ValueError(
                f"{inputs.name} has {inputs.column_count} features, but "
                f"{type(estimator).__name__} is expecting {self.column_count} features as input."
                f"{hint if inputs.is_1d else ''}"
            )
        if inputs.column_types is not self.column_types:
            _check_column_types(inputs, self.column_types)


class TargetSchema(NamedTuple):
    """The columns of `y` that a model was fitted on. `column_types` is None from format 1."""

    column_count: int
    is_1d: bool
    labels: ColumnLabels = None
    column_types: ColumnTypes | None = None

    @property
    def names(self) -> ColumnLabels:
        """The labels if they are all strings, and otherwise None."""
        return _get_names(self.labels)

    def get_column_type(self, index: int) -> ColumnType:
        """Return the type of target `index`."""
        return _get_column_type(self.column_types, index)

    def squeeze_target_axis(self, values: Array) -> Any:
        """Remove the leading axis of targets from `values` if `y` was 1-D."""
        return values[0] if self.is_1d else values

    def check_columns(self, targets: ColumnBlocks, *, allow_renaming: bool = False) -> None:
        """Raise ValueError unless `targets` has these columns, in this order, of these kinds.

        With `allow_renaming`, a single target may have any name.
        """
        if targets.column_count != self.column_count:
            raise ValueError(
                f"{targets.name} has {targets.column_count} columns, but had "
                f"{self.column_count} in fit"
            )
        if not (allow_renaming and self.column_count == 1):
            _check_labels(targets, self.labels)
        if targets.column_types is not self.column_types:
            _check_column_types(targets, self.column_types)
