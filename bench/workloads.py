"""Synthetic data, tuned scikit-learn pipelines, and checks that results agree."""

import os
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

ROW_COUNT_SCALE = float(os.environ.get("POLYREG_BENCH_SCALE", "1"))
# Scaling stops here, so that tall workloads keep more rows than terms.
MIN_SCALED_ROW_COUNT = 2500
CHECKED_ROW_COUNT = 500


class Shape(NamedTuple):
    """The size of a workload. It prints as "200k × 10, 3"."""

    row_count: int
    input_count: int
    degree: int

    def __str__(self):
        return f"{format_count(self.row_count)} × {self.input_count}, {self.degree}"

    def make_data(self, *, correlated=False, noise_std=0.1):
        """Return `X` and `y` of this shape, from `make_regression_data`."""
        return make_regression_data(
            self.row_count, self.input_count, correlated=correlated, noise_std=noise_std
        )


def format_count(count):
    """Abbreviate a round count: "2M", "200k", "2000"."""
    if count >= 10**6:
        return f"{count // 10**6}M"
    if count >= 10**4:
        return f"{count // 1000}k"
    return str(count)


def scale_row_count(row_count):
    """Apply `POLYREG_BENCH_SCALE` to a row count."""
    return max(round(row_count * ROW_COUNT_SCALE), min(row_count, MIN_SCALED_ROW_COUNT))


def make_regression_data(row_count, input_count, *, correlated=False, noise_std=0.1):
    """Return `X` and `y`, with `scale_row_count(row_count)` rows.

    The inputs are uniform on [-1, 1], or normal with correlation 0.5 if `correlated`.
    `y` is the sum of a few monomials, a sine and normal noise.
    """
    row_count = scale_row_count(row_count)
    rng = np.random.default_rng(0)
    if correlated:
        X = rng.normal(size=(row_count, input_count))
        X = (X + rng.normal(size=(row_count, 1))) / np.sqrt(2)
    else:
        X = rng.uniform(-1, 1, (row_count, input_count))
    first = X[:, 0]
    middle = X[:, input_count // 2]
    last = X[:, -1]
    signal = 1 + 2 * first - middle * last + 0.5 * last**2 + np.sin(3 * middle)
    return X, signal + noise_std * rng.normal(size=row_count)


def encode_one_hot(X, column_count):
    """Overwrite the last `column_count` columns of `X` with the indicators of a random category."""
    categories = np.random.default_rng(1).integers(column_count, size=len(X))
    X[:, -column_count:] = np.eye(column_count)[categories]


def fit_eagerly(model, X, y, sample_weight=None):
    """Fit a polyreg model and read `coef_`, so that deferred work is timed. Return the model."""
    _ = model.fit(X, y, sample_weight).coef_
    return model


def build_pipeline(degree, *steps, order="F"):
    """Return scikit-learn's scaler and expansion followed by `steps`. F order is its fastest."""
    features = PolynomialFeatures(degree, include_bias=False, order=order)
    return make_pipeline(StandardScaler(), features, *steps)


def make_ridge_baselines(X, y, degree, *, alpha=1.0):
    """Return ridge fits by scikit-learn, and by scikit-learn-intelex if it is installed."""
    solver = Ridge(alpha, copy_X=False)
    baselines = {"scikit-learn": lambda: build_pipeline(degree, solver).fit(X, y)}
    try:
        from sklearnex.linear_model import Ridge as IntelRidge
    except ImportError:
        return baselines
    intel_solver = IntelRidge(alpha, copy_X=False)
    return baselines | {"intelex": lambda: build_pipeline(degree, intel_solver).fit(X, y)}


def assert_close(actual, expected, tolerance=1e-8):
    """Assert equality to within `tolerance` times the largest expected magnitude."""
    assert np.abs(np.asarray(actual) - expected).max() <= tolerance * np.abs(expected).max()


def make_prediction_check(X, tolerance=1e-8):
    """Return a check that two models predict the same on the first rows of `X`."""
    rows = X[:CHECKED_ROW_COUNT]

    def check(model, baseline):
        assert_close(model.predict(rows), baseline.predict(rows), tolerance)

    return check


def make_score_check(X, y, tolerance=1e-14):
    """Return a check that a model's R² is at most `tolerance` below the baseline's."""

    def check(model, baseline):
        assert model.score(X, y) >= baseline.score(X, y) - tolerance

    return check
