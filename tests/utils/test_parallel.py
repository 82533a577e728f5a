"""The ordered map-reduce: order, look-ahead, errors and the number of threads."""

import os
import threading
from operator import add

import pytest
from support.datasets import make_regression_data

from polyreg import PolynomialRidge
from polyreg._utils.parallel import LOOKAHEAD_PER_THREAD, Executor, get_thread_count

LARGE_COST = 1e12  # enough to start every requested thread
TIMEOUT_SECONDS = 30


def test_results_are_reduced_in_task_order():
    last_task_finished = threading.Event()

    def run_task(task_index):
        if task_index == 0:
            assert last_task_finished.wait(TIMEOUT_SECONDS)
        if task_index == 3:
            last_task_finished.set()
        return [task_index]

    result = Executor(2).map_reduce(run_task, task_count=4, total_cost=LARGE_COST, combine=add)
    assert result == [0, 1, 2, 3]


def test_lookahead_is_bounded_while_the_first_task_runs():
    lookahead = 2 * LOOKAHEAD_PER_THREAD
    task_started = [threading.Event() for _ in range(20)]

    def run_task(task_index):
        task_started[task_index].set()
        if task_index == 0:
            assert task_started[lookahead - 1].wait(TIMEOUT_SECONDS)
            assert not task_started[lookahead].wait(0.1)
        return 1

    assert Executor(2).map_reduce(run_task, task_count=20, total_cost=LARGE_COST, combine=add) == 20


def test_exception_in_worker_thread_reaches_the_caller():
    calling_thread = threading.current_thread()
    worker_started = threading.Event()

    def run_task(task_index):
        if threading.current_thread() is calling_thread:
            assert worker_started.wait(TIMEOUT_SECONDS)
            return task_index
        worker_started.set()
        raise LookupError("raised in a worker")

    with pytest.raises(LookupError, match="raised in a worker"):
        Executor(2).map_reduce(run_task, task_count=50, total_cost=LARGE_COST, combine=add)


@pytest.mark.parametrize("row_count", [1, 64, 65_537, 1_000_003])
@pytest.mark.parametrize("cost_per_row", [0.1, 1e3])
def test_chunks_partition_the_rows_identically_for_any_n_jobs(row_count, cost_per_row):
    def list_chunks(n_jobs):
        return Executor(n_jobs).map_reduce_rows(
            lambda start, stop: [(start, stop)],
            row_count=row_count,
            cost_per_row=cost_per_row,
            combine=add,
        )

    starts, stops = zip(*list_chunks(1), strict=True)
    assert starts == (0, *stops[:-1])
    assert stops[-1] == row_count
    assert list_chunks(3) == list_chunks(1)


def test_only_large_jobs_start_threads(rng, monkeypatch):
    started_threads = []
    start_thread = threading.Thread.start

    def record_and_start(thread):
        started_threads.append(thread)
        start_thread(thread)

    monkeypatch.setattr(threading.Thread, "start", record_and_start)
    X, y = make_regression_data(rng, 1000, 3)
    PolynomialRidge(3, n_jobs=4).fit(X, y).score(X, y)
    assert not started_threads
    PolynomialRidge(3, n_jobs=4).fit(*make_regression_data(rng, 500_000, 3))
    assert len(started_threads) == 3


def test_thread_count_follows_affinity_and_omp_num_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3, 4}, raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [get_thread_count(n_jobs) for n_jobs in (None, -1, -2, 9)] == [5, 5, 4, 9]
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert get_thread_count(None) == 2
