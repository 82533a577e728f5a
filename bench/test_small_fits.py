"""Calls on little data, where the overhead of a call dominates, and the import."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from workloads import assert_close, build_pipeline, make_regression_data

from polyreg import PolynomialRegression, PolynomialRidge

IMPORT_RUN_COUNT = 10
IMPORT_SCRIPT = """
from time import perf_counter
start_time = perf_counter()
import numpy
numpy_end_time = perf_counter()
import polyreg
print(numpy_end_time - start_time, perf_counter() - numpy_end_time)
"""


@pytest.mark.parametrize("row_count", [20, 100, 1000])
def test_small_fit(compare_with_baselines, row_count):
    X, y = make_regression_data(row_count, 1)
    x = X[:, 0]
    compare_with_baselines(
        f"Construct, fit and read coef_, {row_count} × 1, 3",
        lambda: PolynomialRegression(3).fit(x, y).coef_,
        baselines={"np.polyfit": lambda: np.polyfit(x, y, 3)},
        check=lambda actual, descending: assert_close(actual, descending[-2::-1]),
        target=2,
    )


def test_predict_one_row(compare_with_baselines):
    X, y = make_regression_data(2000, 10)
    model = PolynomialRidge(3).fit(X, y)
    pipeline = build_pipeline(3, Ridge()).fit(X, y)
    row = X[:1]
    compare_with_baselines(
        "Predict, 1 × 10, 3",
        lambda: model.predict(row),
        baselines={"scikit-learn": lambda: pipeline.predict(row)},
        target=100,
    )


def test_import(record_measurement):
    command = [sys.executable, "-c", IMPORT_SCRIPT]
    durations = [subprocess.check_output(command).split() for _ in range(IMPORT_RUN_COUNT)]
    numpy_seconds, polyreg_seconds = np.array(durations, dtype=float).min(axis=0)
    record_measurement(
        "Import time, relative to that of NumPy",
        100 * polyreg_seconds / numpy_seconds,
        unit="%",
        max_target=25,
    )
