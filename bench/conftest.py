"""Fixtures that time polyreg beside its baselines and record the results.

A benchmark is a test function:

    def test_ridge(compare_with_baselines):
        X, y = make_regression_data(200_000, 10)
        compare_with_baselines(
            "Ridge, 200k × 10, 3",
            lambda: polyreg.PolynomialRidge(3).fit(X, y).predict(X),
            baselines={"scikit-learn": lambda: build_pipeline(3, Ridge()).fit(X, y).predict(X)},
            target=12,
        )

A wrong result fails the test. A missed target is only marked in the report, which is written to
`build/benchmarks/results.json` and `results.md` after each row.

`POLYREG_BENCH_SCALE=0.01` multiplies the row counts, to check quickly that the benchmarks run.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from report import Report
from threadpoolctl import threadpool_info
from timing import measure_min_seconds, measure_peak_memory, time_call
from workloads import ROW_COUNT_SCALE, assert_close

from polyreg import _kernels

PROJECT_DIRECTORY = Path(__file__).parents[1]
OUTPUT_DIRECTORY = PROJECT_DIRECTORY / "build" / "benchmarks"
REPORT_KEY = pytest.StashKey[Report]()

# A baseline is timed only once if it takes this long, when warm-up costs are negligible.
SINGLE_RUN_SECONDS = 3.0
# It is also timed only once if it is this many times slower than another baseline.
SINGLE_RUN_SLOWDOWN = 5.0


def describe_environment():
    """Return one line that names the CPU level of polyreg and the BLAS kernels."""
    blas_kernels = {
        f"{library['internal_api']} {library['architecture']}"
        for library in threadpool_info()
        if "architecture" in library
    }
    return f"polyreg kernels: {_kernels.CPU_LEVEL}; BLAS: {', '.join(sorted(blas_kernels))}"


def pytest_configure(config):
    file_name = "results.json" if ROW_COUNT_SCALE == 1 else "scaled_results.json"
    config.stash[REPORT_KEY] = Report(OUTPUT_DIRECTORY / file_name, describe_environment())


def pytest_terminal_summary(terminalreporter, config):
    report = config.stash[REPORT_KEY]
    terminalreporter.write_line("\n" + report.format_rows(report.new_rows))


@pytest.fixture
def compare_with_baselines(pytestconfig):
    """Return a function that times polyreg and its baselines, and records their ratio."""

    def compare(
        name,
        function,
        *,
        baselines,
        check=assert_close,
        target=None,
        external_seconds=None,
        trace_baseline_memory=False,
    ):
        """Record the row `name`, and return the result of `function`.

        Parameters
        ----------
        name : str
            The workload, unique among all benchmarks.
        function : callable
            Runs polyreg from the raw input to the result that a user reads.
        baselines : dict of str to callable
            The same work in other libraries. List the fastest first.
        check : callable
            `check(result, baseline_result)` asserts that the two agree.
        target : float, optional
            The goal for the fastest baseline's time divided by that of `function`.
        external_seconds : dict of str to float, optional
            Times of baselines that ran in another process.
        trace_baseline_memory : bool
            Run the fastest of `baselines` once more, to record its peak memory.
        """
        result, megabytes = measure_peak_memory(function)
        baseline_seconds = dict(external_seconds or {})
        for baseline_name, baseline in baselines.items():
            baseline_result, seconds = time_call(baseline)
            check(result, baseline_result)
            del baseline_result
            min_seconds = min(baseline_seconds.values(), default=seconds)
            skip_repeats = seconds > min(SINGLE_RUN_SECONDS, SINGLE_RUN_SLOWDOWN * min_seconds)
            if not skip_repeats:
                seconds = min(seconds, measure_min_seconds(baseline, min_round_count=1))
            baseline_seconds[baseline_name] = seconds

        fastest_name = min(baseline_seconds, key=baseline_seconds.get)
        baseline_megabytes = None
        if trace_baseline_memory:
            _, baseline_megabytes = measure_peak_memory(baselines[fastest_name])
        seconds = measure_min_seconds(function)
        ratio = baseline_seconds[fastest_name] / seconds
        pytestconfig.stash[REPORT_KEY].add_row(
            name,
            seconds=seconds,
            baseline=fastest_name,
            baseline_seconds=baseline_seconds,
            ratio=ratio,
            target=target,
            is_target_met=target is None or ratio >= target,
            megabytes=megabytes,
            baseline_megabytes=baseline_megabytes,
        )
        return result

    return compare


@pytest.fixture
def record_measurement(pytestconfig):
    """Return a function that records a figure without a baseline, such as peak memory."""

    def record(name, value, *, unit, min_target=None, max_target=None):
        is_too_low = min_target is not None and value < min_target
        is_too_high = max_target is not None and value > max_target
        pytestconfig.stash[REPORT_KEY].add_row(
            name,
            value=float(value),
            unit=unit,
            target=max_target if min_target is None else min_target,
            is_target_met=not (is_too_low or is_too_high),
        )

    return record


@pytest.fixture
def load_dataset():
    """Return a function that reads `X` and `y` of a public data set, or skip without the data."""
    default_directory = PROJECT_DIRECTORY.parent / "shared" / "data"
    data_directory = Path(os.environ.get("POLYREG_DATA") or default_directory)
    if not data_directory.is_dir():
        pytest.skip("needs the public data sets: set POLYREG_DATA")

    def load(name):
        table = np.loadtxt(data_directory / f"{name}.csv", delimiter=",", skiprows=1)
        return table[:, :-1].copy(), table[:, -1].copy()

    return load
