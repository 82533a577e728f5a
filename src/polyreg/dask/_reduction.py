"""Map-reduce over the aligned partitions of a fit's arguments."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np

from .._basis.terms import TermSet
from .._data.conversion import read_columns, read_weights
from .._data.dataset import Dataset
from .._data.labels import find_classes, find_unique_labels, make_class_indicators, read_labels
from .._gram.source import compute_mergeable_statistics
from .._gram.statistics import GramStatistics, check_gram_size
from .._utils.arrays import Array
from .._utils.parallel import SERIAL_EXECUTOR
from ..exceptions import InvalidValueError
from ._lineage import check_row_order
from ._partitions import (
    compute_block_sizes,
    make_block_sequences,
    repartition_blocks,
    unpack_blocks,
)

ResultT = TypeVar("ResultT")

MERGE_FAN_IN = 4
UNSTABLE_PARTITIONS_MESSAGE = (
    "the partitions of X changed between two passes over them, so the computation that produces "
    "them is not deterministic: call persist() on it before the fit"
)


class SizeMismatch:
    """The result of a task whose blocks differ in size. An exception would be logged as a fault."""


class Partition(NamedTuple):
    """The computed blocks of one partition, by the name of their argument."""

    blocks: dict[str, Any]
    scalar_weight: Any
    classes: Array | None

    def read_dataset(self) -> Dataset:
        """Convert the blocks. With `classes`, the targets are their indicators."""
        inputs = read_columns(self.blocks["X"], "X")
        if self.classes is None:
            targets = read_columns(self.blocks["y"], "y")
        else:
            targets = make_class_indicators(read_labels(self.blocks["y"], "y"), self.classes)
        sample_weight = self.blocks.get("sample_weight", self.scalar_weight)
        weights = read_weights(sample_weight, inputs.row_count)
        return Dataset(inputs, targets, weights, SERIAL_EXECUTOR)


class _PartitionTask:
    """Applies `function` to one partition. As an instance, it is opaque to Dask."""

    def __init__(self, function: Callable[..., Any], names: list[str], template: Partition) -> None:
        self.function = function
        self.names = names
        self.template = template

    def run(self, index: int, expected_size: int | None, extra: list[Any], *blocks: Any) -> Any:
        """Return ``function(partition, *extra)``, or a SizeMismatch."""
        members = [member for block in blocks for member in unpack_blocks(block)]
        sizes = set(map(len, members))
        if len(sizes) > 1 or expected_size not in (None, *sizes):
            return SizeMismatch()
        named_blocks = dict(zip(self.names, members, strict=True))
        _check_same_index_order(named_blocks)
        try:
            return self.function(self.template._replace(blocks=named_blocks), *extra)
        except InvalidValueError as error:
            message = f"{error} of partition {index}"
            raise InvalidValueError(message, error.row_index, error.column) from None


def _check_same_index_order(blocks: dict[str, Any]) -> None:
    """Raise ValueError if two blocks are shuffled copies of one pandas index.

    That detects columns that were shuffled and then persisted separately, and so have no lineage.
    """
    indexes = {name: block.index for name, block in blocks.items() if hasattr(block, "iloc")}
    if "X" not in indexes:
        return
    import pandas as pd

    input_index = indexes.pop("X")
    for name, index in indexes.items():
        has_default_index = any(isinstance(other, pd.RangeIndex) for other in (index, input_index))
        if has_default_index or index.equals(input_index):
            continue
        if index.symmetric_difference(input_index, sort=False).empty:
            raise ValueError(
                f"X and {name} have the same index labels in different orders, but rows are "
                "matched by position. Pass them as columns of one Dask data frame"
            )


def merge_optional(
    merge: Callable[[ResultT, ResultT], ResultT], first: ResultT | None, second: ResultT | None
) -> ResultT | None:
    """Merge two results, either of which is None if it had no rows."""
    if first is None:
        return second
    return first if second is None else merge(first, second)


def _merge_results(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    if any(isinstance(result, SizeMismatch) for result in results):
        return SizeMismatch()
    return reduce(partial(merge_optional, merge), results)


def _apply_to_dataset(function: Callable[[Dataset], Any], partition: Partition) -> Any:
    dataset = partition.read_dataset()
    return None if dataset.has_zero_total_weight() else function(dataset)


def _find_partition_labels(partition: Partition) -> Array | None:
    labels = find_unique_labels(read_labels(partition.blocks["y"], "y"), "y")
    return labels if len(labels) else None


class PartitionedDataset:
    """The arguments of a fit, divided into the partitions of `X`.

    Rows are matched by position. The order of rows within a partition may differ between passes.

    Attributes
    ----------
    classes : ndarray or None
        Set by `encode_classes`.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> None:
        is_scalar_weight = np.isscalar(sample_weight)
        self._scalar_weight = sample_weight if is_scalar_weight else None
        arguments = {
            "X": X,
            "y": y,
            "sample_weight": None if is_scalar_weight else sample_weight,
            "groups": groups,
        }
        self._arguments = {
            name: _to_sliceable(values) for name, values in arguments.items() if values is not None
        }
        self.classes: Array | None = None
        check_row_order(self._arguments)
        self._sequences = make_block_sequences(self._arguments, allow_packing=True)
        self._is_aligned = False
        # Blocks of unknown size are counted only if pairing them one to one is not possible.
        has_known_sizes = all(sequence.sizes for sequence in self._sequences)
        can_pair_blocks = all(
            not sequence.is_local and len(sequence.blocks) == self.partition_count
            for sequence in self._sequences
        )
        if has_known_sizes or not can_pair_blocks:
            self.align_partitions()

    @property
    def partition_count(self) -> int:
        return len(self._sequences[0].blocks)

    @property
    def argument_names(self) -> list[str]:
        """The arguments that have a value for each row."""
        return list(self._arguments)

    def align_partitions(self) -> list[int]:
        """Divide all arguments as `X` is divided, and return the size of each partition."""
        sequences = self._sequences
        if not all(sequence.sizes for sequence in sequences):
            counted = compute_block_sizes(sequences) or compute_block_sizes(
                make_block_sequences(self._arguments, allow_packing=False)
            )
            assert counted is not None
            sequences = counted
        sizes = sequences[0].sizes
        assert sizes is not None
        self._sequences = [repartition_blocks(sequence, sizes) for sequence in sequences]
        self._is_aligned = True
        return sizes

    def map_partitions(
        self,
        function: Callable[..., Any],
        *,
        names: tuple[str, ...] | None = None,
        extra_arguments: list[Any] | None = None,
    ) -> list[Any]:
        """Return a delayed ``function(partition)`` for each partition.

        With `names`, other arguments are computed only if they are packed with those. With
        `extra_arguments`, `function` also receives the element for its partition.
        """
        sequences = [
            sequence
            for sequence in self._sequences
            if names is None or not set(names).isdisjoint(sequence.names)
        ]
        task = _PartitionTask(
            function,
            [name for sequence in sequences for name in sequence.names],
            Partition({}, self._scalar_weight, self.classes),
        )
        run_task = dask.delayed(task.run)
        sizes = sequences[0].sizes if self._is_aligned else None
        return [
            run_task(
                index,
                sizes and sizes[index],
                extra_arguments[index : index + 1] if extra_arguments else [],
                *(sequence.blocks[index] for sequence in sequences),
            )
            for index in range(self.partition_count)
        ]

    def reduce_partitions(
        self, make_tasks: Callable[[], list[Any]], merge: Callable[[Any, Any], Any]
    ) -> Any:
        """Compute the tasks of `map_partitions`, and merge their results in a tree, in order."""
        results = make_tasks()
        merge_results = dask.delayed(_merge_results)
        while len(results) > 1:
            results = [
                merge_results(merge, *results[start : start + MERGE_FAN_IN])
                for start in range(0, len(results), MERGE_FAN_IN)
            ]
        result = results[0].compute()
        if isinstance(result, SizeMismatch):
            if self._is_aligned:
                raise ValueError(UNSTABLE_PARTITIONS_MESSAGE)
            self.align_partitions()
            return self.reduce_partitions(make_tasks, merge)
        if result is None:
            raise ValueError("X has no rows with a positive weight")
        return result

    def map_reduce(
        self,
        function: Callable[[Dataset], ResultT],
        merge: Callable[[ResultT, ResultT], ResultT],
    ) -> ResultT:
        """Apply `function` to each partition that has weight, on one thread, and merge the results.

        Both functions must be picklable, and `merge` must not modify its arguments.
        """
        make_tasks = partial(self.map_partitions, partial(_apply_to_dataset, function))
        result: ResultT = self.reduce_partitions(make_tasks, merge)
        return result

    def compute_gram_statistics(self, terms: TermSet) -> GramStatistics:
        """Compute mergeable statistics of all rows, in one pass."""
        check_gram_size(terms)
        return self.map_reduce(
            partial(compute_mergeable_statistics, terms=terms), GramStatistics.merge
        )

    def encode_classes(self) -> None:
        """Find the classes of `y` in one pass. Later passes see their indicators as the targets."""
        make_tasks = partial(self.map_partitions, _find_partition_labels, names=("y",))
        self.classes = find_classes(self.reduce_partitions(make_tasks, np.append), "y")

    def read_empty_dataset(self) -> Dataset:
        """Return a dataset with the columns of the arguments and no rows, without computing any."""
        blocks = {name: make_empty_block(self._arguments[name], name) for name in ("X", "y")}
        if self.classes is not None:
            blocks["y"] = self.classes[:0]
        return Partition(blocks, None, self.classes).read_dataset()

    @property
    def target_count(self) -> int:
        return self.read_empty_dataset().table.target_count

    @property
    def is_target_1d(self) -> bool:
        targets = self.read_empty_dataset().targets
        assert targets is not None
        return targets.is_1d


def _to_sliceable(values: Any) -> Any:
    """Return Dask and pandas objects unchanged, and anything else as an array."""
    if dask.is_dask_collection(values) or hasattr(values, "iloc"):
        return values
    return np.asanyarray(values)


def make_empty_block(values: Any, name: str) -> Any:
    """Return a block with the columns of the argument `name`, and no rows."""
    if not dask.is_dask_collection(values):
        return getattr(values, "iloc", values)[:0]
    if hasattr(values, "map_partitions"):
        return values._meta
    if values.ndim not in (1, 2) or np.isnan(values.shape[1:]).any():
        raise ValueError(
            f"{name} must have 1 or 2 dimensions and a known width, not shape {values.shape}"
        )
    return np.empty((0, *values.shape[1:]), values.dtype)
