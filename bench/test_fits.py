"""Least squares, ridge, prediction and uncertainty on synthetic data."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures
from timing import measure_min_seconds
from workloads import (
    Shape,
    assert_close,
    build_pipeline,
    encode_one_hot,
    fit_eagerly,
    make_prediction_check,
    make_regression_data,
    make_ridge_baselines,
    make_score_check,
)

from polyreg import PolynomialRegression, PolynomialRidge

HEADLINE_SHAPE = Shape(200_000, 10, 3)
LEAST_SQUARES_TARGETS = {
    Shape(2_000_000, 1, 10): 20,
    Shape(1_000_000, 3, 5): 30,
    HEADLINE_SHAPE: 12,
    Shape(100_000, 8, 4): 12,
    Shape(100_000, 30, 2): 4,
    Shape(200_000, 100, 1): 3,
}
RIDGE_TARGETS = LEAST_SQUARES_TARGETS | {Shape(1500, 40, 3): 4, Shape(20_000, 2000, 1): 2}
PREDICT_TARGETS = {
    Shape(2_000_000, 1, 10): 8,
    Shape(1_000_000, 3, 5): 20,
    HEADLINE_SHAPE: 20,
    Shape(100_000, 8, 4): 20,
    Shape(100_000, 30, 2): 20,
    Shape(200_000, 100, 1): 3,
}


@pytest.mark.parametrize("shape", RIDGE_TARGETS, ids=str)
def test_ridge(compare_with_baselines, shape):
    X, y = shape.make_data()
    baselines = make_ridge_baselines(X, y, shape.degree)
    if shape not in LEAST_SQUARES_TARGETS:
        # With thousands of terms, only scikit-learn is timed.
        baselines.pop("intelex", None)
    compare_with_baselines(
        f"Ridge, {shape}",
        lambda: fit_eagerly(PolynomialRidge(shape.degree), X, y),
        baselines=baselines,
        check=make_prediction_check(X),
        target=RIDGE_TARGETS[shape],
        trace_baseline_memory=shape == HEADLINE_SHAPE,
    )


@pytest.mark.parametrize("shape", LEAST_SQUARES_TARGETS, ids=str)
def test_least_squares(compare_with_baselines, shape):
    """The baseline is `Ridge(0)`, which is faster than `LinearRegression`."""
    X, y = shape.make_data()
    pipeline = build_pipeline(shape.degree, Ridge(0, copy_X=False))
    compare_with_baselines(
        f"Least squares, {shape}",
        lambda: fit_eagerly(PolynomialRegression(shape.degree), X, y),
        baselines={"scikit-learn": lambda: pipeline.fit(X, y)},
        check=make_prediction_check(X),
        target=LEAST_SQUARES_TARGETS[shape],
    )


@pytest.mark.parametrize(
    ("name", "estimator_class", "alpha"),
    [("Ridge", PolynomialRidge, 1.0), ("Least squares", PolynomialRegression, 0.0)],
)
def test_noise_free_fit(compare_with_baselines, name, estimator_class, alpha):
    shape = Shape(2_000_000, 1, 10)
    X, y = shape.make_data(noise_std=0)
    compare_with_baselines(
        f"{name}, no noise, {shape}",
        lambda: fit_eagerly(estimator_class(shape.degree), X, y),
        baselines=make_ridge_baselines(X, y, shape.degree, alpha=alpha),
        check=make_prediction_check(X),
        target=12,
    )


@pytest.mark.parametrize("columns", ["one 0/1 column", "four one-hot columns"])
def test_least_squares_with_dependent_terms(compare_with_baselines, columns):
    """The baseline has a penalty, without which its normal equations are singular."""
    X, y = HEADLINE_SHAPE.make_data()
    if columns == "one 0/1 column":
        X[:, 3] = X[:, 3] > 0
    else:
        encode_one_hot(X, 4)
    compare_with_baselines(
        f"Least squares, {columns}, {HEADLINE_SHAPE}",
        lambda: fit_eagerly(PolynomialRegression(3), X, y),
        baselines=make_ridge_baselines(X, y, 3),
        check=make_score_check(X, y),
        target=10,
    )


@pytest.mark.parametrize(
    ("case", "shape"), [("exact polynomial", HEADLINE_SHAPE), ("QR", Shape(200_000, 1, 36))]
)
def test_least_squares_in_extended_precision(compare_with_baselines, case, shape):
    X, y = shape.make_data()
    if case == "exact polynomial":
        y = X[:, 0] * X[:, 1]
    pipeline = build_pipeline(shape.degree, LinearRegression(copy_X=False))
    compare_with_baselines(
        f"Least squares, {case}, {shape}",
        lambda: fit_eagerly(PolynomialRegression(shape.degree), X, y),
        baselines={"LinearRegression": lambda: pipeline.fit(X, y)},
        check=make_score_check(X, y),
        target=1,
    )


@pytest.mark.parametrize("shape", PREDICT_TARGETS, ids=str)
def test_predict(compare_with_baselines, shape):
    X, y = shape.make_data()
    model = PolynomialRidge(shape.degree).fit(X, y)
    pipeline = build_pipeline(shape.degree, Ridge(copy_X=False)).fit(X, y)
    baselines = {}
    if shape.input_count == 1:
        coefficients = np.r_[model.intercept_, model.coef_][::-1]
        baselines["np.polyval"] = lambda: np.polyval(coefficients, X[:, 0])
    baselines["scikit-learn"] = lambda: pipeline.predict(X)
    compare_with_baselines(
        f"Predict, {shape}",
        lambda: model.predict(X),
        baselines=baselines,
        target=PREDICT_TARGETS[shape],
    )


def test_gradient(compare_with_baselines):
    """The gradient has the size of `X`, so the baseline is `predict` plus writing such an array."""
    shape = Shape(5000, 1000, 1)
    X, y = shape.make_data()
    model = PolynomialRidge(shape.degree).fit(X, y)

    def predict_and_fill_gradient():
        model.predict(X)
        return np.tile(model.coef_, (len(X), 1))

    compare_with_baselines(
        f"Gradient, {shape}",
        lambda: model.gradient(X),
        baselines={"predict and np.tile": predict_and_fill_gradient},
        target=0.5,
    )


def test_uncertainty(compare_with_baselines):
    shape = Shape(200_000, 10, 2)
    X, y = shape.make_data()

    def run_polyreg():
        model = PolynomialRegression(shape.degree).fit(X, y)
        _, upper = model.predict_interval(X)
        return model.coef_stderr_, upper

    def run_statsmodels():
        design = PolynomialFeatures(shape.degree, order="F").fit_transform(X)
        result = sm.OLS(y, design).fit()
        return result.bse[1:], result.get_prediction(design).conf_int(obs=True)[:, 1]

    def check(actual_arrays, expected_arrays):
        for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
            assert_close(actual, expected)

    compare_with_baselines(
        f"Fit, standard errors and bands, {shape}",
        run_polyreg,
        baselines={"statsmodels": run_statsmodels},
        check=check,
        target=10,
    )


def test_scaling_with_rows_and_threads(record_measurement):
    X, y = make_regression_data(2_000_000, 10)

    def time_fit(*, row_count, n_jobs):
        model = PolynomialRidge(3, n_jobs=n_jobs)
        return measure_min_seconds(lambda: fit_eagerly(model, X[:row_count], y[:row_count]))

    small_seconds = time_fit(row_count=len(X) // 10, n_jobs=2)
    large_seconds = time_fit(row_count=len(X), n_jobs=2)
    serial_seconds = time_fit(row_count=len(X), n_jobs=1)
    record_measurement(
        "Ridge, 2M × 10, 3: time relative to 200k rows",
        large_seconds / small_seconds,
        unit="×",
        max_target=11,
    )
    record_measurement(
        "Ridge, 2M × 10, 3: speedup of two threads",
        serial_seconds / large_seconds,
        unit="×",
        min_target=1.8,
    )
