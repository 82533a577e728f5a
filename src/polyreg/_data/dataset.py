"""Inputs, targets and weights together, and passes of a kernel over their rows."""

from collections.abc import Callable
from functools import partial
from operator import and_
from typing import Any, TypeVar

import numpy as np

from .. import _kernels
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, to_double_double
from .._utils.parallel import CHUNK_ALIGNMENT, DEFAULT_EXECUTOR, Executor
from .._utils.tolerances import MAX_TOTAL_WEIGHT, MIN_TOTAL_WEIGHT
from .columns import ColumnBlocks
from .conversion import read_columns

ResultT = TypeVar("ResultT")

LOAD_COST_PER_VALUE = 0.4  # nanoseconds


class Dataset:
    """The rows of a job: all that were given or, with `row_indices`, those rows in that order.

    A row kernel is called as ``kernel(table, *arguments, start, stop)``. Its `cost_per_row` is an
    estimate of the arithmetic in nanoseconds, to which the cost of loading the row is added.
    """

    __slots__ = (
        "executor",
        "has_low_parts",
        "inputs",
        "row_count",
        "row_indices",
        "table",
        "targets",
        "weights",
    )

    def __init__(
        self,
        inputs: ColumnBlocks,
        targets: ColumnBlocks | None = None,
        weights: ColumnBlocks | None = None,
        executor: Executor = DEFAULT_EXECUTOR,
        row_indices: Array | None = None,
    ) -> None:
        for columns in (targets, weights):
            if columns is not None and columns.row_count != inputs.row_count:
                raise ValueError(
                    f"inconsistent numbers of samples: {inputs.name} has {inputs.row_count} rows, "
                    f"but {columns.name} has {columns.row_count}"
                )
        if weights is not None and weights.column_count != 1:
            raise ValueError(
                f"{weights.name} must have one value a row, not {weights.column_count}"
            )
        self.inputs = inputs
        self.targets = targets
        self.weights = weights
        self.executor = executor
        self.row_indices = row_indices
        low_parts = None
        if inputs.low_blocks or (targets is not None and targets.low_blocks):
            target_blocks = targets.get_low_blocks() if targets else []
            low_parts = _kernels.Table(inputs.get_low_blocks(), target_blocks, None, row_indices)
        self.has_low_parts = low_parts is not None
        self.table = _kernels.Table(
            inputs.blocks,
            targets.blocks if targets else [],
            weights.blocks[0] if weights else None,
            row_indices,
            low_parts,
        )
        self.row_count = self.table.row_count

    def select_rows(self, row_indices: Array, executor: Executor | None = None) -> "Dataset":
        """Return a view of some rows, optionally with another executor. No data is copied."""
        if self.row_indices is not None:
            row_indices = self.row_indices[row_indices]
        return Dataset(
            self.inputs, self.targets, self.weights, executor or self.executor, row_indices
        )

    def reduce_chunks(
        self,
        kernel: Callable[..., ResultT],
        arguments: tuple[Any, ...],
        *,
        cost_per_row: float,
        combine: Callable[[ResultT, ResultT], ResultT],
        min_chunk_size: int = CHUNK_ALIGNMENT,
    ) -> ResultT:
        """Run a row kernel on each chunk of rows, and combine its results in order."""
        table = self.table
        load_cost = LOAD_COST_PER_VALUE * (table.input_count + table.target_count)
        return self.executor.map_reduce_rows(
            partial(kernel, table, *arguments),
            row_count=self.row_count,
            cost_per_row=cost_per_row + load_cost,
            combine=combine,
            min_chunk_size=min_chunk_size,
        )

    def sum_chunks(
        self, kernel: Callable[..., Array], arguments: tuple[Any, ...], *, cost_per_row: float
    ) -> Array:
        """Run a row kernel on each chunk of rows, and add its results in double-double."""
        total = self.reduce_chunks(
            kernel, arguments, cost_per_row=cost_per_row, combine=add_double_double
        )
        return to_double_double(total)

    def fill_output(
        self, kernel: Callable[..., bool], arguments: tuple[Any, ...], *, cost_per_row: float
    ) -> None:
        """Run a row kernel that writes to an output array and returns whether all was finite."""
        if not self.row_count:
            return
        if not self.reduce_chunks(kernel, arguments, cost_per_row=cost_per_row, combine=and_):
            self.check_values()
            raise ValueError(
                f"a result overflows: {self.inputs.name} has values too far beyond the fitted range"
            )

    def check_values(self) -> None:
        """Raise an InvalidValueError for the first non-finite value or negative weight, if any."""
        for columns in (self.inputs, self.targets, self.weights):
            if columns is not None:
                columns.check_finite()
        if self.weights is not None and self.row_count and self.weights.blocks[0].min() < 0:
            row_index = int(np.argmax(self.weights.blocks[0] < 0))
            self.weights.raise_invalid_value("a negative weight", row_index, 0)

    def has_zero_total_weight(self) -> bool:
        """Return whether no row has a non-zero weight. If so, check them, as no kernel will."""
        if self.row_count and (self.weights is None or self.weights.blocks[0].any()):
            return False
        self.check_values()
        return True

    def check_not_empty(self) -> None:
        """Raise ValueError if there are no rows."""
        if not self.row_count:
            raise ValueError(f"{self.inputs.name} has no rows: at least 1 sample is required")

    def check_total_weight(self, total_weight: float) -> None:
        """Check a sum of the weights, which the kernels set to -inf if a weight is negative."""
        if MIN_TOTAL_WEIGHT < total_weight < MAX_TOTAL_WEIGHT:
            return
        self.check_values()
        if total_weight == 0:
            raise ValueError("every weight is zero: sample_weight needs a positive value")
        raise ValueError(
            f"sample_weight sums to {total_weight:g}; rescale it to "
            f"{MIN_TOTAL_WEIGHT:g}..{MAX_TOTAL_WEIGHT:g}"
        )

    def to_array(self) -> Array:
        """Copy and check the rows: a float64 array of the inputs, the targets and the weights."""
        array = np.ones((self.row_count, self.table.input_count + self.table.target_count + 1))
        rows = slice(None) if self.row_indices is None else self.row_indices
        start = 0
        for columns in (self.inputs, self.targets, self.weights):
            for block in columns.blocks if columns else ():
                column_count = block.shape[1] if block.ndim == 2 else 1
                array[:, start : start + column_count] = block[rows].reshape(-1, column_count)
                start += column_count
        if not np.isfinite(array).all() or (self.weights and len(array) and array[:, -1].min() < 0):
            self.check_values()
        return array

    def copy_low_parts(self) -> Array:
        """Copy what `to_array` rounds off: the low parts of the inputs and the targets."""
        rows = slice(None) if self.row_indices is None else self.row_indices
        blocks = self.inputs.get_low_blocks() + (
            self.targets.get_low_blocks() if self.targets else []
        )
        return np.column_stack([block[rows] for block in blocks])

    @staticmethod
    def from_array(array: Array, *, input_count: int, executor: Executor) -> "Dataset":
        """The inverse of `to_array`."""
        inputs = read_columns(array[:, :input_count], "X")
        targets = None
        if array.shape[1] > input_count + 1:
            targets = read_columns(array[:, input_count:-1], "y")
        weights = None
        if not np.all(array[:, -1] == 1):
            weights = read_columns(array[:, -1], "sample_weight")
        return Dataset(inputs, targets, weights, executor)
