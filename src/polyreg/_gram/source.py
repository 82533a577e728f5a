"""The sources from which solvers get Gram statistics, in increasing precision."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from .._basis.terms import TermSet
from .._data.column_statistics import (
    ColumnStatistics,
    compute_column_statistics,
    estimate_normalization,
)
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .dependence import insert_confirmed_statistics
from .row_passes import compute_gram_statistics, compute_qr_statistics
from .statistics import GramStatistics

# Up to this many rows times columns², double-double sums cost less than a refinement pass.
MAX_DIRECT_DOUBLE_DOUBLE_SIZE = 100_000
# A chunk reuses the previous normalization if its center is within this many standard deviations.
MAX_CHUNK_CENTER_DISTANCE = 0.75


class GramSource(Protocol):
    """What a solver needs of the rows, whether they are in memory, streamed or distributed."""

    @property
    def dataset(self) -> Dataset | None:
        """The rows, if they can be read again."""

    @property
    def gram_statistics(self) -> GramStatistics | None:
        """Statistics that have been computed already, for a superset of the terms."""

    def compute_column_statistics(self) -> ColumnStatistics:
        """Return the statistics of the inputs and targets."""

    def iter_gram_statistics(self, terms: TermSet) -> Iterator[GramStatistics]:
        """Yield float64 Gram, double-double Gram and then QR statistics, as far as available.

        Each is computed only if the solver asks for it.
        """


class DatasetSource:
    """Rows in memory, optionally with their float64 statistics or a normalization to try first."""

    __slots__ = ("dataset", "gram_statistics", "normalization")

    def __init__(
        self,
        dataset: Dataset,
        gram_statistics: GramStatistics | None = None,
        normalization: Normalization | None = None,
    ) -> None:
        self.dataset = dataset
        self.gram_statistics = gram_statistics
        self.normalization = normalization

    def compute_column_statistics(self) -> ColumnStatistics:
        if self.gram_statistics is not None:
            return self.gram_statistics.column_statistics
        return compute_column_statistics(self.dataset)

    def iter_gram_statistics(self, terms: TermSet) -> Iterator[GramStatistics]:
        dataset = self.dataset
        normalization = self.normalization
        if self.gram_statistics is not None:
            normalization = self.gram_statistics.normalization
            yield self.gram_statistics.select_terms(terms).to_float64_gram()
        elif dataset.row_count * terms.column_count**2 > MAX_DIRECT_DOUBLE_DOUBLE_SIZE:
            statistics = compute_gram_statistics(
                dataset, terms, use_double_double=False, normalization=normalization
            )
            normalization = statistics.normalization
            yield statistics
        statistics = self._compute_double_double_statistics(terms, normalization)
        yield statistics
        yield compute_qr_statistics(dataset, terms, statistics.column_statistics)

    def _compute_double_double_statistics(
        self, terms: TermSet, normalization: Normalization | None
    ) -> GramStatistics:
        return compute_gram_statistics(
            self.dataset, terms, use_double_double=True, normalization=normalization
        )


class PrecomputedSource:
    """The statistics of rows that cannot be read again: those of a stream or of Dask."""

    __slots__ = ("gram_statistics",)
    dataset = None

    def __init__(self, gram_statistics: GramStatistics) -> None:
        self.gram_statistics = gram_statistics

    def compute_column_statistics(self) -> ColumnStatistics:
        return self.gram_statistics.column_statistics

    def iter_gram_statistics(self, terms: TermSet) -> Iterator[GramStatistics]:
        statistics = self.gram_statistics.select_terms(terms)
        yield statistics.to_float64_gram()
        if statistics.is_triangular:
            yield statistics.to_gram()
            yield statistics
        elif statistics.is_double_double:
            yield statistics
            yield statistics.to_triangular_factor() or statistics


def compute_mergeable_statistics(
    dataset: Dataset, terms: TermSet, previous: GramStatistics | None = None
) -> GramStatistics:
    """Compute statistics that stay accurate when merged, for rows that will not be seen again.

    Rows that lie near those of `previous` use its normalization, so that merging is addition.
    """
    normalization = None
    if previous is not None:
        estimate = estimate_normalization(
            dataset, shift_inputs=terms.is_translation_invariant, shift_targets=terms.has_intercept
        )
        distance = np.abs(estimate.center - previous.normalization.center)
        if np.all(distance <= previous.column_statistics.std * MAX_CHUNK_CENTER_DISTANCE):
            normalization = previous.normalization.replace(
                spread=estimate.spread, rounding_error=estimate.rounding_error
            )
    candidates = DatasetSource(dataset, normalization=normalization).iter_gram_statistics(terms)
    # Float64 statistics merge by addition, and triangular ones by a QR update.
    candidates = insert_confirmed_statistics(candidates, dataset, prefer_float64=True)
    return next(filter(None, map(GramStatistics.to_mergeable_form, candidates)))
