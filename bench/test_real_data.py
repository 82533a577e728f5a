"""Least squares and ridge on the public data sets."""

import pytest
from sklearn.linear_model import LinearRegression
from workloads import (
    build_pipeline,
    fit_eagerly,
    make_prediction_check,
    make_ridge_baselines,
    make_score_check,
)

from polyreg import PolynomialRegression, PolynomialRidge

RIDGE_TARGETS = {
    "diamonds": 8,
    "california_housing": 8,
    "ccpp": 5,
    "concrete": 5,
    "airfoil": 5,
    "auto_mpg": 5,
}
LEAST_SQUARES_TARGET_FRACTION = 0.75
# On heavy-tailed inputs the baseline's float64 normal equations lose this much.
BASELINE_TOLERANCE = 1e-5


@pytest.mark.parametrize("degree", [3, 4])
@pytest.mark.parametrize("dataset", RIDGE_TARGETS)
def test_ridge(compare_with_baselines, load_dataset, dataset, degree):
    X, y = load_dataset(dataset)
    compare_with_baselines(
        f"Ridge, {dataset}, {degree}",
        lambda: fit_eagerly(PolynomialRidge(degree), X, y),
        baselines=make_ridge_baselines(X, y, degree),
        check=make_prediction_check(X, BASELINE_TOLERANCE),
        target=RIDGE_TARGETS[dataset],
    )


@pytest.mark.parametrize("degree", [3, 4])
@pytest.mark.parametrize("dataset", RIDGE_TARGETS)
def test_least_squares(compare_with_baselines, load_dataset, dataset, degree):
    """The baseline is the ridge pipeline, which is faster than `LinearRegression`."""
    X, y = load_dataset(dataset)
    compare_with_baselines(
        f"Least squares, {dataset}, {degree}",
        lambda: fit_eagerly(PolynomialRegression(degree), X, y),
        baselines=make_ridge_baselines(X, y, degree),
        check=make_score_check(X, y),
        target=LEAST_SQUARES_TARGET_FRACTION * RIDGE_TARGETS[dataset],
    )


@pytest.mark.parametrize(("dataset", "degree"), [("concrete", 5), ("airfoil", 7)])
def test_rank_deficient_least_squares(compare_with_baselines, load_dataset, dataset, degree):
    X, y = load_dataset(dataset)
    pipeline = build_pipeline(degree, LinearRegression(copy_X=False))
    compare_with_baselines(
        f"Least squares, {dataset}, {degree}",
        lambda: fit_eagerly(PolynomialRegression(degree), X, y),
        baselines={"LinearRegression": lambda: pipeline.fit(X, y)},
        check=make_score_check(X, y, tolerance=1e-9),
        target=1,
    )
