"""Wall-clock timing and peak memory of a function without arguments."""

import time
import timeit
import tracemalloc

# BLAS threads busy-wait after a call, which slows whatever is timed next.
BLAS_IDLE_SECONDS = 0.2
# Short calls are repeated within a round, so that the timer's overhead is negligible.
MIN_ROUND_SECONDS = 2e-3
TIME_BUDGET_SECONDS = 0.5
MAX_ROUND_COUNT = 100
BYTES_PER_MEGABYTE = 1e6


def time_call(function):
    """Call `function` once. Return its result and the elapsed seconds."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def measure_min_seconds(function, *, min_round_count=3):
    """Return the minimum time of one call, over rounds that fill `TIME_BUDGET_SECONDS`."""
    time.sleep(BLAS_IDLE_SECONDS)
    timer = timeit.Timer(function)
    durations = []
    calls_per_round = 1
    deadline = time.perf_counter() + TIME_BUDGET_SECONDS
    while len(durations) < MAX_ROUND_COUNT:
        durations.append(timer.timeit(calls_per_round) / calls_per_round)
        calls_per_round = max(int(MIN_ROUND_SECONDS / min(durations)), 1)
        if len(durations) >= min_round_count and time.perf_counter() > deadline:
            break
    return min(durations)


def measure_peak_memory(function):
    """Call `function` once. Return its result and its peak allocation in megabytes."""
    tracemalloc.start()
    try:
        result = function()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return result, peak_bytes / BYTES_PER_MEGABYTE
