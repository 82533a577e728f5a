"""The Gram statistics of the training and test sets of each split.

If the test sets partition the rows, each is summed once, and a training set's statistics are merged
from the other folds by prefix and suffix sums. Nothing is subtracted, so nothing cancels.
"""

import threading
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import NamedTuple, Protocol, TypeVar

from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics, accumulate_with_renormalization
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._gram.moment_plan import get_moment_plan
from .._gram.row_passes import MomentSums, add_moment_sums, compute_gram_statistics, sum_moments
from .._gram.source import DatasetSource, GramSource, PrecomputedSource
from .._gram.statistics import GramStatistics, check_gram_size
from .._utils.arrays import Array
from .._utils.parallel import SERIAL_EXECUTOR
from .splits import Split, is_partition, select_weighted_splits

StatisticsT = TypeVar("StatisticsT")

# Statistics that take a pass over the rows are kept for the extensions of a grid, up to 64 MB.
MAX_CACHED_ELEMENT_COUNT = 2**23


class SplitSources(NamedTuple):
    """The training and test sets of one split, and the total weight of the test set."""

    train: GramSource
    test: GramSource
    test_weight: float


class Folds(Protocol):
    """What a grid search needs of the rows, whether they are in memory or distributed."""

    @property
    def split_count(self) -> int:
        """The number of splits."""

    @property
    def full_source(self) -> GramSource:
        """All the rows, for the final fit."""

    def get_split_sources(self, split_index: int) -> SplitSources:
        """Return the sources of one split. Several threads may call this at once."""


def merge_complements(
    folds: list[StatisticsT], merge: Callable[[StatisticsT, StatisticsT], StatisticsT]
) -> tuple[list[StatisticsT], StatisticsT]:
    """Return, for each of two or more folds, the merge of all the others; and the merge of all."""
    prefixes = list(accumulate(folds, merge))
    suffixes = list(accumulate(folds[:0:-1], merge))[::-1]  # suffixes[i] merges folds[i + 1 :]
    inner = [merge(prefix, suffix) for prefix, suffix in zip(prefixes, suffixes[1:], strict=False)]
    return [suffixes[0], *inner, prefixes[-2]], prefixes[-1]


def _merge_moment_sums(first: MomentSums, second: MomentSums) -> MomentSums:
    """Add without overwriting either argument."""
    return add_moment_sums((first.moments.copy(), first.column_sums.copy()), second)


class _PartitionSums(NamedTuple):
    """The sums of each training set, of each test set, and of all rows."""

    terms: TermSet
    normalization: Normalization
    train: list[MomentSums]
    test: list[MomentSums]
    total: MomentSums
    is_double_double: bool

    def assemble_statistics(self, sums: MomentSums) -> GramStatistics:
        """Return the statistics for one of these sums."""
        plan = get_moment_plan(self.terms, self.normalization.target_count)
        matrix = plan.assemble_gram(sums.moments, self.is_double_double)
        column_statistics = ColumnStatistics(self.normalization, sums.column_sums)
        return GramStatistics(self.terms, column_statistics, matrix)


class _TrainingSource(DatasetSource):
    """A training set whose double-double statistics are merged from those of the folds."""

    def __init__(
        self,
        dataset: Dataset,
        gram_statistics: GramStatistics,
        merge_folds: Callable[[TermSet], GramStatistics],
    ) -> None:
        super().__init__(dataset, gram_statistics)
        self._merge_folds = merge_folds

    def _compute_double_double_statistics(
        self, terms: TermSet, normalization: Normalization | None
    ) -> GramStatistics:
        return self._merge_folds(terms)


class DatasetFolds:
    """The splits of rows in memory. Their sources have Gram statistics if `terms` is given.

    A split is omitted if its training or its test set has no weight.
    """

    def __init__(self, dataset: Dataset, splits: list[Split], terms: TermSet | None) -> None:
        if dataset.weights is not None:
            if dataset.has_zero_total_weight():
                dataset.check_total_weight(0)
            # NaN and negative weights are reported by the pass over all rows.
            splits = select_weighted_splits(splits, dataset.weights.blocks[0].ravel() != 0)
        self.split_count = len(splits)
        self.full_source = DatasetSource(dataset)
        self._dataset = dataset
        self._splits = splits
        self._terms = terms
        self._sums: _PartitionSums | None = None
        self._double_double_sums: dict[TermSet, _PartitionSums] = {}
        self._lock = threading.Lock()
        self._train_statistics: dict[int, GramStatistics] = {}
        if terms is None:
            return
        check_gram_size(terms)
        if is_partition(splits, dataset.row_count):

            def accumulate_folds(normalization: Normalization) -> tuple[_PartitionSums, Array]:
                sums = self._sum_folds(terms, normalization, use_double_double=False)
                return sums, sums.total.column_sums

            self._sums, _ = accumulate_with_renormalization(
                dataset,
                accumulate_folds,
                degree=terms.degree,
                shift_inputs=terms.is_translation_invariant,
                shift_targets=terms.has_intercept,
            )
            statistics = self._sums.assemble_statistics(self._sums.total)
        else:
            statistics = compute_gram_statistics(dataset, terms, use_double_double=False)
        self.full_source = DatasetSource(dataset, statistics)

    def _sum_folds(
        self, terms: TermSet, normalization: Normalization, *, use_double_double: bool
    ) -> _PartitionSums:
        folds = (self._dataset.select_rows(split.test_indices) for split in self._splits)
        test_sums = [
            sum_moments(fold, terms, normalization, use_double_double=use_double_double)
            for fold in folds
        ]
        train_sums, total = merge_complements(test_sums, _merge_moment_sums)
        return _PartitionSums(terms, normalization, train_sums, test_sums, total, use_double_double)

    def _merge_double_double_folds(self, split_index: int, terms: TermSet) -> GramStatistics:
        """Return a training set's statistics. The first request for `terms` sums every fold."""
        assert self._sums is not None
        with self._lock:
            if terms not in self._double_double_sums:
                self._double_double_sums[terms] = self._sum_folds(
                    terms, self._sums.normalization, use_double_double=True
                )
        sums = self._double_double_sums[terms]
        return sums.assemble_statistics(sums.train[split_index])

    def get_split_sources(self, split_index: int) -> SplitSources:
        """Return the sources of one split. They use one thread, as splits run in parallel."""
        dataset = self._dataset
        terms = self._terms
        split = self._splits[split_index]
        train = dataset.select_rows(split.get_train_indices(dataset.row_count), SERIAL_EXECUTOR)
        test = dataset.select_rows(split.test_indices, SERIAL_EXECUTOR)
        test_weight = float(test.row_count)
        if test.weights is not None:
            test_weight = test.weights.take_rows(split.test_indices).sum(dtype=float)
        if terms is None:
            return SplitSources(DatasetSource(train), DatasetSource(test), test_weight)
        sums = self._sums
        if sums is not None:
            train_statistics = sums.assemble_statistics(sums.train[split_index])
            if train_statistics.column_statistics.is_normalization_adequate(terms.degree):
                merge_folds = partial(self._merge_double_double_folds, split_index)
                return SplitSources(
                    _TrainingSource(train, train_statistics, merge_folds),
                    DatasetSource(test, sums.assemble_statistics(sums.test[split_index])),
                    test_weight,
                )
        train_statistics = self._train_statistics.get(split_index) or compute_gram_statistics(
            train, terms, use_double_double=False
        )
        if self.split_count * train_statistics.matrix.size <= MAX_CACHED_ELEMENT_COUNT:
            self._train_statistics[split_index] = train_statistics
        return SplitSources(
            DatasetSource(train, train_statistics), DatasetSource(test), test_weight
        )


class PrecomputedFolds(NamedTuple):
    """The splits of rows that cannot be read again, as mergeable statistics."""

    train_statistics: list[GramStatistics]
    test_statistics: list[GramStatistics]
    full_statistics: GramStatistics

    @staticmethod
    def from_partition(test_statistics: list[GramStatistics]) -> "PrecomputedFolds":
        """Derive the training sets from test sets that partition the rows."""
        train_statistics, full_statistics = merge_complements(test_statistics, GramStatistics.merge)
        return PrecomputedFolds(train_statistics, test_statistics, full_statistics)

    @property
    def split_count(self) -> int:
        return len(self.test_statistics)

    @property
    def full_source(self) -> GramSource:
        return PrecomputedSource(self.full_statistics)

    def get_split_sources(self, split_index: int) -> SplitSources:
        """Return the sources of one split."""
        test_statistics = self.test_statistics[split_index]
        return SplitSources(
            PrecomputedSource(self.train_statistics[split_index]),
            PrecomputedSource(test_statistics),
            test_statistics.column_statistics.total_weight,
        )
