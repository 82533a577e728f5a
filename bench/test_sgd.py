"""Stochastic gradient descent. The baseline gets C order, on which it is fastest."""

import pytest
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler
from workloads import Shape, build_pipeline, fit_eagerly, make_score_check

from polyreg import PolynomialRegression, PolynomialSGD

FIVE_EPOCHS = {"penalty": None, "eta0": 1e-4, "max_iter": 5, "tol": None, "random_state": 0}


@pytest.mark.parametrize(("degree", "target"), [(1, 3), (2, 3), (3, 5)])
@pytest.mark.parametrize("learning_rate", ["invscaling", "auto"])
def test_five_epochs(compare_with_baselines, degree, target, learning_rate):
    shape = Shape(200_000, 10, degree)
    X, y = shape.make_data(correlated=True)
    model = PolynomialSGD(degree, learning_rate=learning_rate, **FIVE_EPOCHS)
    pipeline = build_pipeline(degree, SGDRegressor(**FIVE_EPOCHS), order="C")
    compare_with_baselines(
        f"SGD, {learning_rate}, 5 epochs, {shape}",
        lambda: fit_eagerly(model, X, y),
        baselines={"SGDRegressor": lambda: pipeline.fit(X, y)},
        check=make_score_check(X, y, tolerance=1e-3),
        target=target,
    )


@pytest.mark.parametrize("degree", [2, 3])
def test_time_to_score(compare_with_baselines, degree):
    """Both must come within 0.01 of the exact R². The baseline needs standardized terms."""
    shape = Shape(200_000, 10, degree)
    X, y = shape.make_data(correlated=True)
    min_score = PolynomialRegression(degree).fit(X, y).score(X, y) - 0.01
    solver = SGDRegressor(eta0=1e-3, random_state=0)
    pipeline = build_pipeline(degree, StandardScaler(), solver, order="C")

    def check(model, baseline):
        assert model.score(X, y) > min_score
        assert baseline.score(X, y) > min_score

    compare_with_baselines(
        f"SGD to exact R² − 0.01, {shape}",
        lambda: fit_eagerly(PolynomialSGD(degree), X, y),
        baselines={"SGDRegressor": lambda: pipeline.fit(X, y)},
        check=check,
    )
