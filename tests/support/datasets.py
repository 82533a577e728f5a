"""Synthetic data, and the names and readers of the public data sets."""

import re

import numpy as np

# The data sets with many more rows than inputs, for the `load_dataset` fixture.
TALL_DATASETS = ["concrete", "ccpp", "airfoil", "california_housing", "diamonds", "auto_mpg", "co2"]

# The polynomial degree of each NIST Statistical Reference Dataset for linear regression.
NIST_DEGREES = {"Filip": 10, "Longley": 1, "NoInt1": 1, "NoInt2": 1, "Norris": 1, "Pontius": 2}
NIST_DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}
NIST_HEADER_LINE_COUNT = 60

# Row counts on both sides of the SIMD vector lengths and tile lengths.
BOUNDARY_ROW_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 31, 33, 127, 128, 129, 255, 256, 257, 513, 1030]

# Values of `terms` for three inputs: each named set, and an explicit set with gaps.
TERM_SPECIFICATIONS = ["all", "interactions", "powers", [[0, 3, 1], [2, 0, 0], [0, 0, 1]]]


def load_nist_dataset(data_directory, name):
    """Return X, y, the certified coefficients and the certified standard errors."""
    path = data_directory / "nist" / f"{name}.dat"
    table = np.loadtxt(path, skiprows=NIST_HEADER_LINE_COUNT)
    certified = re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", path.read_text(), re.MULTILINE)
    coefficients, standard_errors = np.array(certified, float).T
    return table[:, 1:], table[:, 0], coefficients, standard_errors


def make_regression_data(rng, row_count, input_count, noise=0.3):
    """Return normal inputs with means 0, 1, 2, ..., and a smooth non-polynomial noisy target."""
    X = rng.normal(size=(row_count, input_count)) + np.arange(input_count)
    signal = 2 + X[:, 0] * X[:, -1] - X[:, -1] + np.sin(2 * X[:, 0])
    return X, signal + noise * rng.normal(size=row_count)


def insert_invalid_value(X, value, dtype=float):
    """Return a copy of X, of type `dtype`, with `value` in row 77, column 1."""
    X = X.astype(dtype)
    X[77, 1] = value
    return X
