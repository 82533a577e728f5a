"""Ordered map-reduce on short-lived threads.

The division into tasks depends only on the size of the job, and results are reduced in task
order, so a result has the same bits for any number of threads. Costs are rough estimates in
nanoseconds; they decide only the chunk size and whether threads are started.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from typing import Any, TypeVar

from .cpu_quota import get_cpu_quota
from .progress import ProgressBar

ResultT = TypeVar("ResultT")

MIN_PARALLEL_COST = 400_000  # four times the cost of starting a thread
MAX_CHUNK_COST = 1e7  # bounds the latency of KeyboardInterrupt
TARGET_CHUNK_COUNT = 16
MAX_CHUNK_ROW_COUNT = 65536  # bounds the rounding error of float64 sums within a chunk
CHUNK_ALIGNMENT = 64  # rows
LOOKAHEAD_PER_THREAD = 2  # tasks started beyond the last one reduced
INTERRUPT_POLL_SECONDS = 0.1


def get_thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: -1 is every core that CPU affinity and a container's quota allow.

    None is the same, but at most OMP_NUM_THREADS.
    """
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    if hasattr(os, "sched_getaffinity"):
        core_count = len(os.sched_getaffinity(0))
    else:
        core_count = os.cpu_count() or 1
    core_count = min(core_count, get_cpu_quota() or core_count)
    if n_jobs is not None:
        return max(core_count + 1 + n_jobs, 1)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(core_count, int(limit) or core_count) if limit.isdecimal() else core_count


def discard_results(first: None, second: None) -> None:
    """The reduction for tasks that only write to an output array."""


class Executor:
    """Runs the tasks of a job on `n_jobs` threads, with a progress bar if `verbose`."""

    __slots__ = ("n_jobs", "verbose")

    def __init__(self, n_jobs: Any = None, verbose: Any = False) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
        self.n_jobs: int | None = None if n_jobs is None else int(n_jobs)
        self.verbose = bool(verbose)

    def map_reduce_rows(
        self,
        task: Callable[[int, int], ResultT],
        *,
        row_count: int,
        cost_per_row: float,
        combine: Callable[[ResultT, ResultT], ResultT],
        min_chunk_size: int = CHUNK_ALIGNMENT,
    ) -> ResultT:
        """Reduce `task(start, stop)` over chunks of `range(row_count)`."""
        total_cost = row_count * cost_per_row
        if total_cost < MIN_PARALLEL_COST and row_count <= MAX_CHUNK_ROW_COUNT and not self.verbose:
            return task(0, row_count)
        chunk_cost = max(total_cost / TARGET_CHUNK_COUNT, MIN_PARALLEL_COST / 2)
        chunk_cost = min(chunk_cost, MAX_CHUNK_COST)
        max_chunk_size = min(max(chunk_cost / cost_per_row, min_chunk_size), MAX_CHUNK_ROW_COUNT)
        chunk_count = -(-row_count // int(max_chunk_size))
        if chunk_count > 1:
            chunk_count += chunk_count % 2  # an even count balances two threads
        chunk_size = -(-row_count // (CHUNK_ALIGNMENT * chunk_count)) * CHUNK_ALIGNMENT

        def run_chunk(chunk_index: int) -> ResultT:
            start = chunk_index * chunk_size
            return task(start, min(start + chunk_size, row_count))

        return self.map_reduce(
            run_chunk,
            task_count=-(-row_count // chunk_size),
            total_cost=total_cost,
            combine=combine,
        )

    def map_reduce(
        self,
        task: Callable[[int], ResultT],
        *,
        task_count: int,
        total_cost: float,
        combine: Callable[[ResultT, ResultT], ResultT],
    ) -> ResultT:
        """Reduce `task(0)`, ..., `task(task_count - 1)` in that order."""
        useful_thread_count = min(task_count, int(2 * total_cost / MIN_PARALLEL_COST))
        thread_count = max(min(get_thread_count(self.n_jobs), useful_thread_count), 1)
        with ProgressBar(is_enabled=self.verbose, total=task_count) as progress_bar:
            reduction = _OrderedReduction(task, task_count, combine, progress_bar)
            result: ResultT = reduction.run(thread_count)
        return result


class _OrderedReduction:
    """The shared state of one job. Limited look-ahead bounds the memory of unreduced results."""

    def __init__(
        self,
        task: Callable[[int], Any],
        task_count: int,
        combine: Callable[[Any, Any], Any],
        progress_bar: ProgressBar,
    ) -> None:
        self.task = task
        self.task_count = task_count
        self.combine = combine
        self.progress_bar = progress_bar
        self.condition = threading.Condition()
        self.pending_results: dict[int, Any] = {}
        self.started_count = 0
        self.reduced_count = 0
        self.total: Any = None
        self.error: BaseException | None = None

    def run(self, thread_count: int) -> Any:
        """Run the job on the calling thread and `thread_count - 1` others.

        An error or KeyboardInterrupt is raised at once; other threads end with their current task.
        """
        lookahead = LOOKAHEAD_PER_THREAD * thread_count
        try:
            self._start_threads(thread_count - 1, lookahead)
            self._run_tasks(lookahead)
            with self.condition:
                while not (self.error or self.reduced_count == self.task_count):
                    # On Windows, only a wait with a timeout can be interrupted.
                    self.condition.wait(INTERRUPT_POLL_SECONDS)
        except BaseException as error:
            with self.condition:
                self.error = error
                self.condition.notify_all()
        if self.error:
            raise self.error
        return self.total

    def _start_threads(self, thread_count: int, lookahead: int) -> None:
        """Start up to `thread_count` threads. The job needs none, as the caller takes part."""
        # RuntimeError: a process limit is reached, or the interpreter is shutting down.
        with suppress(RuntimeError):
            for _ in range(thread_count):
                threading.Thread(target=self._run_tasks, args=(lookahead,), daemon=True).start()

    def _run_tasks(self, lookahead: int) -> None:
        """Take tasks in order until none is left or one has failed."""
        try:
            while True:
                with self.condition:
                    self.condition.wait_for(
                        lambda: self.error or self.started_count < self.reduced_count + lookahead
                    )
                    if self.error or self.started_count == self.task_count:
                        return
                    task_index = self.started_count
                    self.started_count += 1
                result = self.task(task_index)
                with self.condition:
                    self.pending_results[task_index] = result
                    self._reduce_pending_results()
                    self.condition.notify_all()
        except BaseException as error:
            with self.condition:
                self.error = self.error or error
                self.condition.notify_all()

    def _reduce_pending_results(self) -> None:
        """Combine the results that are next in order. The caller holds the lock."""
        while self.reduced_count in self.pending_results:
            result = self.pending_results.pop(self.reduced_count)
            self.total = self.combine(self.total, result) if self.reduced_count else result
            self.reduced_count += 1
            self.progress_bar.advance()


SERIAL_EXECUTOR = Executor(n_jobs=1)
DEFAULT_EXECUTOR = Executor()
