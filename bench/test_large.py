"""Streams, Dask, and peak memory."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from dask_ml.preprocessing import PolynomialFeatures
from timing import measure_peak_memory, time_call
from workloads import Shape, encode_one_hot, fit_eagerly, scale_row_count

import polyreg.dask
from polyreg import PolynomialLasso, PolynomialRegression, PolynomialRidge

# Fits 1,000 chunks of argv[1] rows. Prints the seconds and the peak resident kilobytes.
STREAM_SCRIPT = """
import sys
import time
from pathlib import Path

import numpy as np
import polyreg

chunk_size = int(sys.argv[1])
rng = np.random.default_rng(0)
model = polyreg.PolynomialRidge(3)
start_time = time.perf_counter()
for _ in range(1000):
    X = rng.random((chunk_size, 10))
    model.partial_fit(X, X[:, 0] * X[:, 1] + rng.random(chunk_size) / 10)
assert abs(model.coef_[11] - 1) < 0.01
print(time.perf_counter() - start_time)
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_stream(record_measurement):
    command = [sys.executable, "-c", STREAM_SCRIPT, str(scale_row_count(100_000))]
    seconds, kilobytes = map(float, subprocess.check_output(command).split())
    name = "Stream, 100M × 10, 3"
    record_measurement(f"{name}: time, data generation included", seconds, unit="s")
    record_measurement(f"{name}: process memory", kilobytes / 1e3, unit="MB", max_target=300)


def test_memory_of_tall_fit(record_measurement):
    shape = Shape(5_000_000, 10, 3)
    X, y = shape.make_data()
    _, megabytes = measure_peak_memory(lambda: fit_eagerly(PolynomialRidge(shape.degree), X, y))
    record_measurement(f"Ridge, {shape}: added memory", megabytes, unit="MB", max_target=64)


@pytest.mark.parametrize("estimator_class", [PolynomialRidge, PolynomialLasso])
def test_wide_fit(record_measurement, estimator_class):
    shape = Shape(2000, 100, 3)
    X, y = shape.make_data(correlated=True)
    model = estimator_class(shape.degree, alpha=0.03)
    _, megabytes = measure_peak_memory(lambda: fit_eagerly(model, X, y))
    _, seconds = time_call(lambda: fit_eagerly(model, X, y))
    name = f"{estimator_class.__name__}, {shape}"
    record_measurement(f"{name}: time", seconds, unit="s")
    record_measurement(f"{name}: added memory", megabytes, unit="MB", max_target=1000)


@pytest.mark.parametrize(
    ("chunk_size", "is_one_hot", "target"),
    [(100_000, False, 0.8), (100_000, True, 0.8), (100, False, None)],
)
def test_partial_fit(compare_with_baselines, chunk_size, is_one_hot, target):
    shape = Shape(2_000_000, 10, 3)
    X, y = shape.make_data()
    name = f"partial_fit, {shape}, chunks of {chunk_size:,}"
    if is_one_hot:
        encode_one_hot(X, 4)
        name += ", four one-hot columns"

    def fit_chunks():
        model = PolynomialRidge(shape.degree)
        for start in range(0, len(X), chunk_size):
            rows = slice(start, start + chunk_size)
            model.partial_fit(X[rows], y[rows])
        return model.coef_

    compare_with_baselines(
        name,
        fit_chunks,
        baselines={"polyreg fit": lambda: PolynomialRidge(shape.degree).fit(X, y).coef_},
        target=target,
    )


def test_dask(compare_with_baselines):
    shape = Shape(1_000_000, 10, 3)
    X, y = shape.make_data()
    chunk_size = len(X) // 10
    X = da.from_array(X, chunks=(chunk_size, shape.input_count)).persist()
    y = da.from_array(y, chunks=chunk_size).persist()

    def solve_normal_equations():
        design = PolynomialFeatures(shape.degree).fit_transform(X)
        gram, right_hand_side = da.compute(design.T @ design, design.T @ y)
        return np.linalg.solve(gram, right_hand_side)[1:]

    def solve_with_lstsq():
        design = PolynomialFeatures(shape.degree).fit_transform(X)
        coefficients, *_ = da.linalg.lstsq(design, y)
        return coefficients.compute()[1:]

    compare_with_baselines(
        f"Dask, {shape}",
        lambda: polyreg.dask.fit(PolynomialRegression(shape.degree), X, y).coef_,
        baselines={
            "dask-ml, normal equations": solve_normal_equations,
            "dask-ml, lstsq": solve_with_lstsq,
        },
        target=10,
    )
