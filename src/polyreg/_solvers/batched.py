"""Many small least-squares or ridge fits, solved in float64 with one fit in each SIMD lane.

The mathematics is in `polyreg_c/batch/`. A fit that those kernels cannot solve accurately gets the
rank BATCH_UNSOLVED, and the caller passes it to the general solver.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from operator import iadd
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.monomial import make_term_tree
from .._basis.terms import TermSet
from .._utils.allocation import allocate_rows
from .._utils.arrays import Array
from .._utils.parallel import (
    MAX_CHUNK_COST,
    MIN_PARALLEL_COST,
    TARGET_CHUNK_COUNT,
    Executor,
)
from .batch_results import BatchResults

# Past these sizes a fit amortizes the overhead of the general solver, which works in tiles.
MAX_BATCH_COLUMN_COUNT = 128
MAX_BATCH_ROW_COUNT = 65_536
MAX_BATCH_VALUE_COUNT = 2**19  # of one fit; the kernels hold a few copies of it for each lane

# Estimates in nanoseconds.
COST_PER_ROW = 1.0
COST_PER_ROW_AND_MOMENT = 0.1
COST_PER_GRAM_ENTRY = 3.0


class MomentLayout(NamedTuple):
    """The distinct products of two terms, and the index of each Gram entry among them."""

    tree: _kernels.TermTree
    indices: Array


@lru_cache(maxsize=32)
def get_moment_layout(terms: TermSet) -> MomentLayout:
    """Return the moments of `terms`. The first is the constant, whose sum is the total weight."""
    index_by_product: dict[tuple[int, ...], int] = {(): 0}
    indices = [
        [
            index_by_product.setdefault(tuple(sorted(left + right)), len(index_by_product))
            for right in terms.monomials
        ]
        for left in terms.monomials
    ]
    return MomentLayout(make_term_tree(list(index_by_product)), np.array(indices, np.int32))


@lru_cache(maxsize=32)
def _get_column_powers(terms: TermSet) -> Array:
    """Return the exponents of each column of the basis, the constant included."""
    powers = np.zeros((terms.column_count, terms.input_count), np.int32)
    powers[terms.column_indices] = terms.compute_powers()
    return powers


class BatchProblem(NamedTuple):
    """What all fits share. With `alpha`, each is ridge in its own standardized inputs."""

    terms: TermSet
    alpha: float
    input_epsilons: Array
    is_weighted: bool
    has_low_parts: bool
    min_row_count: int = 0
    stores_target_statistics: bool = False

    @property
    def max_row_count(self) -> int:
        """The most rows that a fit may have in the kernels; 0 if there are too many terms."""
        if self.terms.column_count > MAX_BATCH_COLUMN_COUNT:
            return 0
        return min(MAX_BATCH_ROW_COUNT, MAX_BATCH_VALUE_COUNT // (self.terms.input_count + 2))

    def estimate_cost_per_fit(self, row_count: float) -> float:
        """Return the rough time of one fit in nanoseconds."""
        moment_count = get_moment_layout(self.terms).tree.column_count
        cost_per_row = COST_PER_ROW + COST_PER_ROW_AND_MOMENT * moment_count
        return row_count * cost_per_row + COST_PER_GRAM_ENTRY * self.terms.column_count**2

    def make_plan(self) -> _kernels.BatchPlan:
        """Return the problem in the form that the kernels take."""
        terms = self.terms
        moments = get_moment_layout(terms)
        shift_inputs = terms.is_translation_invariant
        return _kernels.BatchPlan(
            tree=terms.basis.tree,
            moment_tree=moments.tree,
            moment_indices=moments.indices,
            powers=_get_column_powers(terms),
            shift_steps=terms.basis.shift_steps if shift_inputs else np.empty((0, 3), np.int32),
            input_epsilons=self.input_epsilons,
            has_intercept=terms.has_intercept,
            shift_inputs=shift_inputs,
            is_weighted=self.is_weighted,
            has_low_parts=self.has_low_parts,
            stores_target_statistics=self.stores_target_statistics,
            alpha=self.alpha,
            min_row_count=self.min_row_count,
        )


class InvalidBatchValueError(Exception):
    """A kernel found an infinity or a negative weight. The caller reports its position."""


class WrittenChunk(NamedTuple):
    """The attributes of the `_kernels.ResultWriter` that wrote some consecutive fits.

    The design's results of `shared_fits` were not written, and equal those in `first_fit_results`.
    """

    shared_fits: slice
    first_fit_results: Array
    unsolved_count: int


def solve_series(
    problem: BatchProblem, arrays: list[Array], target_mask: Array | None, executor: Executor
) -> BatchResults:
    """Fit each series along the last axis of `arrays`, the columns of `_kernels.BatchPlan`."""
    row_count = arrays[0].shape[-1]
    fit_count = math.prod(arrays[0].shape[:-1])
    if not (fit_count and 0 < row_count <= problem.max_row_count):
        return BatchResults.make_unsolved(problem.terms, fit_count)
    kernel = partial(_kernels.fit_series, arrays, target_mask)
    return BatchJob(problem, kernel, fit_count, row_count).solve(executor)


def solve_segments(
    problem: BatchProblem,
    table: _kernels.Table,
    row_starts: Array,
    row_stops: Array,
    executor: Executor,
) -> BatchResults:
    """Fit each range of the rows of `table`, whose inputs are the columns of the plan."""
    fit_count = len(row_starts)
    if not (fit_count and problem.max_row_count):
        return BatchResults.make_unsolved(problem.terms, fit_count)
    kernel = partial(_kernels.fit_segments, table, row_starts, row_stops, problem.max_row_count)
    mean_row_count = float(row_stops.sum() - row_starts.sum()) / fit_count
    return BatchJob(problem, kernel, fit_count, mean_row_count).solve(executor)


class BatchJob:
    """Runs `kernel(writer, start, stop)` over chunks of the fits."""

    def __init__(
        self,
        problem: BatchProblem,
        kernel: Callable[[_kernels.ResultWriter, int, int], bool],
        fit_count: int,
        mean_row_count: float,
    ) -> None:
        self.plan = problem.make_plan()
        self.kernel = kernel
        self.fit_count = fit_count
        self.cost_per_fit = problem.estimate_cost_per_fit(mean_row_count)

    def solve(self, executor: Executor) -> BatchResults:
        """Return all results. If all fits share one design, it is stored only once."""
        plan = self.plan
        # Memory that is never written costs nothing, so the two kinds of rows are allocated apart.
        target_rows = allocate_rows(plan.first_design_row, self.fit_count)
        design_row_count = plan.result_row_count - plan.first_design_row
        design_rows = allocate_rows(design_row_count, self.fit_count)
        chunks = self.write_results(self._name_rows(target_rows, design_rows), executor)
        if (shared_results := self.get_shared_results(chunks)) is not None:
            design_rows = np.broadcast_to(
                shared_results[plan.first_design_row :], design_rows.shape
            )
        else:
            for chunk in chunks:
                design_rows[:, chunk.shared_fits] = chunk.first_fit_results[plan.first_design_row :]
        return BatchResults.from_rows(self._name_rows(target_rows, design_rows))

    def _name_rows(self, target_rows: Array, design_rows: Array) -> dict[str, Array]:
        """Split the rows before and from `plan.first_design_row` into the named results."""
        offset = self.plan.first_design_row
        return {
            name: (
                target_rows[rows]
                if rows.start < offset
                else design_rows[rows.start - offset : rows.stop - offset]
            )
            for name, rows in self.plan.result_rows.items()
        }

    def get_shared_results(self, chunks: list[WrittenChunk]) -> Array | None:
        """Return the column of results of the first fit, if all fits have its design."""
        shared_count = sum(chunk.shared_fits.stop - chunk.shared_fits.start for chunk in chunks)
        return chunks[0].first_fit_results if shared_count == self.fit_count else None

    def write_results(self, outputs: dict[str, Array], executor: Executor) -> list[WrittenChunk]:
        """Fill `outputs`, which are those of `_kernels.ResultWriter`."""
        total_cost = self.cost_per_fit * self.fit_count
        chunk_cost = min(max(total_cost / TARGET_CHUNK_COUNT, MIN_PARALLEL_COST), MAX_CHUNK_COST)
        if executor.n_jobs == 1:  # no result depends on the chunks, and each has a setup cost
            chunk_cost = MAX_CHUNK_COST
        lane_count = _kernels.MAX_LANE_COUNT
        chunk_size = math.ceil(chunk_cost / self.cost_per_fit / lane_count) * lane_count

        def run_chunk(chunk_index: int) -> list[WrittenChunk]:
            start = chunk_index * chunk_size
            writer = _kernels.ResultWriter(
                self.plan, outputs, fit_count=self.fit_count, chunk_index=chunk_index
            )
            if not self.kernel(writer, start, min(start + chunk_size, self.fit_count)):
                raise InvalidBatchValueError
            shared_fits = slice(start, start + writer.shared_fit_count)
            return [WrittenChunk(shared_fits, writer.first_fit_results, writer.unsolved_count)]

        return executor.map_reduce(
            run_chunk,
            task_count=-(-self.fit_count // chunk_size),
            total_cost=total_cost,
            combine=iadd,
        )
