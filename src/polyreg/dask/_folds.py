"""The Gram statistics of the cross-validation splits of a partitioned dataset.

One task makes the splits, from the row count and from the labels that `cv` needs. A pass over the
partitions then sums the statistics of each row set.
"""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np

from .._basis.terms import TermSet
from .._data.labels import read_labels
from .._gram.source import compute_mergeable_statistics
from .._gram.statistics import GramStatistics, check_gram_size
from .._model_selection.fold_statistics import PrecomputedFolds
from .._model_selection.splits import NO_WEIGHTED_SPLIT_MESSAGE, is_partition, make_splits
from .._utils.arrays import Array
from ._reduction import (
    UNSTABLE_PARTITIONS_MESSAGE,
    Partition,
    PartitionedDataset,
    SizeMismatch,
    merge_optional,
)


class RowSets:
    """The sets of rows whose statistics are needed, and the labels that they were chosen by.

    If `is_partition`, the sets are the test sets. Otherwise they are all rows, followed by the
    training and the test set of each split.
    """

    def __init__(self, indices: list[Array], labels: dict[str, Array], is_partition: bool) -> None:
        self.indices = indices
        self.labels = labels
        self.is_partition = is_partition

    def select_range(self, start: int, stop: int) -> "RowSets":
        """Return the part of each set in the rows from `start` to `stop`, counted from `start`."""
        indices = [
            rows[np.searchsorted(rows, start) : np.searchsorted(rows, stop)] - start
            for rows in self.indices
        ]
        labels = {name: values[start:stop] for name, values in self.labels.items()}
        return RowSets(indices, labels, self.is_partition)


class RowSetStatistics(NamedTuple):
    """The statistics of each of the `RowSets`; None for a set without weight."""

    statistics: list[GramStatistics | None]
    is_partition: bool

    def merge(self, other: "RowSetStatistics") -> "RowSetStatistics":
        """Return the statistics of the rows of both."""
        pairs = zip(self.statistics, other.statistics, strict=True)
        statistics = [merge_optional(GramStatistics.merge, *pair) for pair in pairs]
        return self._replace(statistics=statistics)


def _read_label_blocks(names: tuple[str, ...], partition: Partition) -> dict[str, Array]:
    """Copy the labels, so that the rest of the partition can be released."""
    if "groups" in names:
        read_labels(partition.blocks["groups"], "groups")  # reports a missing label with its row
    return {name: np.array(partition.blocks[name]) for name in names}


def _make_row_sets(cv: Any, random_state: Any, row_count: int, *label_blocks: Any) -> RowSets:
    """Make the splits, from the results of `_read_label_blocks` if `cv` needs labels."""
    if any(isinstance(block, SizeMismatch) for block in label_blocks):
        raise ValueError(UNSTABLE_PARTITIONS_MESSAGE)
    names = label_blocks[0] if label_blocks else ()
    labels = {name: np.concatenate([block[name] for block in label_blocks]) for name in names}
    splits = make_splits(
        cv,
        row_count,
        random_state=random_state,
        X=np.empty((row_count, 0)),
        y=labels.get("y"),
        groups=labels.get("groups"),
    )
    if is_partition(splits, row_count):
        return RowSets([split.test_indices for split in splits], labels, is_partition=True)
    indices = [np.arange(row_count)]
    for split in splits:
        indices += [split.get_train_indices(row_count), split.test_indices]
    return RowSets(indices, labels, is_partition=False)


def _match_rows(old_labels: dict[str, Array], partition: Partition) -> Array | None:
    """Return the present position of each row that was split, or None if no row has moved.

    A shuffle may order a partition differently in each pass. Rows with equal labels are
    interchangeable for the splitter, so sorting both passes by their labels pairs them correctly.
    """
    new_labels = {name: np.asarray(partition.blocks[name]) for name in old_labels}
    if all(np.array_equal(old_labels[name], new_labels[name]) for name in old_labels):
        return None
    sort_keys = []
    for name, old_values in old_labels.items():
        both_passes = np.concatenate([old_values, new_labels[name]])
        for column in both_passes.reshape(len(both_passes), -1).T:
            sort_keys.append(np.unique(column, return_inverse=True)[1])
    old_keys, new_keys = np.split(np.array(sort_keys), 2, axis=1)
    old_order = np.lexsort(old_keys)
    new_order = np.lexsort(new_keys)
    if not np.array_equal(old_keys[:, old_order], new_keys[:, new_order]):
        raise ValueError(UNSTABLE_PARTITIONS_MESSAGE)
    positions = np.empty_like(old_order)
    positions[old_order] = new_order
    return positions


def _sum_row_sets(terms: TermSet, partition: Partition, row_sets: RowSets) -> RowSetStatistics:
    """Compute the statistics of the part of each row set that is in `partition`."""
    dataset = partition.read_dataset()
    weights = dataset.weights
    if weights is not None:
        dataset.check_values()  # no kernel reads a set whose weights are all 0
    positions = _match_rows(row_sets.labels, partition)
    statistics: list[GramStatistics | None] = []
    for indices in row_sets.indices:
        rows = indices if positions is None else np.sort(positions[indices])
        if len(rows) and (weights is None or weights.take_rows(rows).any()):
            statistics.append(compute_mergeable_statistics(dataset.select_rows(rows), terms))
        else:
            statistics.append(None)
    return RowSetStatistics(statistics, row_sets.is_partition)


def compute_folds(
    partitions: PartitionedDataset, terms: TermSet, *, cv: Any, random_state: Any
) -> PrecomputedFolds:
    """Compute the statistics of each split that `cv` defines on all rows."""
    check_gram_size(terms)
    sizes = partitions.align_partitions()
    label_names: tuple[str, ...] = ("groups",) if "groups" in partitions.argument_names else ()
    if hasattr(cv, "split"):
        label_names += ("y",)
    label_blocks = []
    if label_names:
        read_blocks = partial(_read_label_blocks, label_names)
        label_blocks = partitions.map_partitions(read_blocks, names=label_names)
    row_sets = dask.delayed(_make_row_sets)(
        dask.delayed(cv, traverse=False), random_state, sum(sizes), *label_blocks
    )
    if label_names:
        # In one pass with the sums, every partition would be held until the last label was read.
        row_sets = row_sets.persist()
    partition_row_sets = [
        row_sets.select_range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))
    ]
    make_tasks = partial(
        partitions.map_partitions, partial(_sum_row_sets, terms), extra_arguments=partition_row_sets
    )
    result: RowSetStatistics = partitions.reduce_partitions(make_tasks, RowSetStatistics.merge)
    return _assemble_folds(result)


def _assemble_folds(result: RowSetStatistics) -> PrecomputedFolds:
    """Return the splits whose training and test sets both have weight."""
    statistics = result.statistics
    if result.is_partition:
        test_statistics = list(filter(None, statistics))
        if len(test_statistics) > 1:
            return PrecomputedFolds.from_partition(test_statistics)
    else:
        pairs = zip(statistics[1::2], statistics[2::2], strict=True)
        weighted_pairs = [(train, test) for train, test in pairs if train and test]
        if weighted_pairs and statistics[0]:
            return PrecomputedFolds(
                train_statistics=[train for train, _ in weighted_pairs],
                test_statistics=[test for _, test in weighted_pairs],
                full_statistics=statistics[0],
            )
    raise ValueError(NO_WEIGHTED_SPLIT_MESSAGE)
