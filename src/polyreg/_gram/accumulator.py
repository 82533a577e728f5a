"""The state of `partial_fit`: Gram statistics, and a buffer of small chunks."""

from typing import NamedTuple

import numpy as np

from .._basis.terms import TermSet
from .._data.dataset import Dataset
from .._utils.arrays import Array
from .._utils.parallel import Executor
from .source import DatasetSource, GramSource, PrecomputedSource, compute_mergeable_statistics
from .statistics import GramStatistics, check_gram_size

# A merge costs as much as many rows, so small chunks are buffered up to this many float64 values.
BUFFER_CAPACITY = 2**19
CHUNK_OVERHEAD_VALUE_COUNT = 30  # the size of a chunk's Python objects


class BufferedChunk(NamedTuple):
    """A node of an immutable linked list of chunks, each in the form of `Dataset.to_array`."""

    rows: Array
    previous: "BufferedChunk | None"


class GramAccumulator(NamedTuple):
    """All rows so far. It is immutable, so a call that fails loses nothing."""

    terms: TermSet
    gram_statistics: GramStatistics | None = None
    buffered_chunks: BufferedChunk | None = None
    buffered_value_count: int = 0

    def add_chunk(self, dataset: Dataset) -> "GramAccumulator":
        """Check the rows of `dataset`, and return an accumulator that includes them."""
        check_gram_size(self.terms)
        table = dataset.table
        value_count = dataset.row_count * (table.input_count + table.target_count + 1)
        if value_count >= BUFFER_CAPACITY / 2 or dataset.has_low_parts:  # the buffer is float64
            return self if dataset.has_zero_total_weight() else self._merge_rows(dataset)
        rows = dataset.to_array()
        if dataset.weights is not None:
            rows = rows[rows[:, -1] > 0]
        if not len(rows):
            return self
        if dataset.weights is not None:
            dataset.check_total_weight(rows[:, -1].sum())
        accumulator = GramAccumulator(
            self.terms,
            self.gram_statistics,
            BufferedChunk(rows, self.buffered_chunks),
            self.buffered_value_count + value_count + CHUNK_OVERHEAD_VALUE_COUNT,
        )
        if accumulator.buffered_value_count < BUFFER_CAPACITY:
            return accumulator
        return accumulator.flush(dataset.executor)

    def flush(self, executor: Executor) -> "GramAccumulator":
        """Return an accumulator in which the buffered rows are merged into the statistics."""
        if self.buffered_chunks is None:
            return self
        accumulator = GramAccumulator(self.terms, self.gram_statistics)
        return accumulator._merge_rows(self._concatenate_buffer(executor))

    def to_source(self, executor: Executor) -> GramSource:
        """Return the rows while all are in the buffer, and otherwise their statistics."""
        if self.gram_statistics is None:
            if self.buffered_chunks is None:
                raise ValueError("no row with a positive weight has been seen yet")
            return DatasetSource(self._concatenate_buffer(executor))
        statistics = self.flush(executor).gram_statistics
        assert statistics is not None
        return PrecomputedSource(statistics)

    def _merge_rows(self, dataset: Dataset) -> "GramAccumulator":
        previous = self.gram_statistics
        statistics = compute_mergeable_statistics(dataset, self.terms, previous)
        return self._replace(gram_statistics=previous.merge(statistics) if previous else statistics)

    def _concatenate_buffer(self, executor: Executor) -> Dataset:
        arrays = []
        chunk = self.buffered_chunks
        while chunk is not None:
            arrays.append(chunk.rows)
            chunk = chunk.previous
        rows = np.concatenate(arrays[::-1])
        return Dataset.from_array(rows, input_count=self.terms.input_count, executor=executor)
