"""Stochastic gradient descent, at explicit learning rates, and the estimator's interface."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import build_design_matrix

from polyreg import PolynomialRegression, PolynomialSGD, losses
from polyreg.exceptions import ConvergenceWarning

pytestmark = pytest.mark.cpu_levels

FIXED_EPOCHS = {"shuffle": False, "max_iter": 4, "tol": None}


@pytest.mark.parametrize(
    "parameters",
    [
        {"penalty": None, "learning_rate": "constant"},
        {"penalty": "l2", "learning_rate": "invscaling", "power_t": 0.4},
        {"penalty": "l1", "learning_rate": "constant"},
        {"penalty": "elasticnet", "learning_rate": "invscaling"},
        {"penalty": None, "learning_rate": "constant", "average": True},
        {"penalty": None, "learning_rate": "constant", "average": 700},
        {"penalty": "l2", "learning_rate": "constant", "loss": "huber", "epsilon": 0.4},
    ],
)
@pytest.mark.parametrize(
    "scaling",
    [{}, {"scaler": None}, {"scaler": "minmax", "scale_terms": True}, {"fit_intercept": False}],
)
def test_explicit_rates_equal_scikit_learn(rng, parameters, scaling):
    linear_model = pytest.importorskip("sklearn.linear_model")
    X, y = make_regression_data(rng, 300, 2)
    weights = rng.uniform(0.5, 2, 300)
    parameters = parameters | FIXED_EPOCHS | {"eta0": 2e-3, "alpha": 0.05}
    model = PolynomialSGD(**parameters, **scaling).fit(X, y, weights)
    design = build_design_matrix(model, X, weights)
    reference = linear_model.SGDRegressor(**parameters, fit_intercept=model.fit_intercept).fit(
        design, y, sample_weight=weights
    )
    assert_close_in_max_norm(model.scaled_coef_, reference.coef_, 1e-11)
    assert_close_in_max_norm(model.predict(X), reference.predict(design), 1e-11)
    assert model.scaled_intercept_ == pytest.approx(reference.intercept_[0], abs=1e-11)


@pytest.mark.parametrize("batch_size", [7, None])
def test_batches_step_along_the_mean(rng, batch_size):
    X, y = make_regression_data(rng, 45, 2)
    model = PolynomialSGD(learning_rate="constant", batch_size=batch_size, **FIXED_EPOCHS).fit(X, y)
    design = np.c_[np.ones(45), build_design_matrix(model, X)]
    expected = np.zeros(6)
    for start in list(range(0, 45, batch_size or 45)) * 4:
        rows = slice(start, start + (batch_size or 45))
        expected += 0.01 * (y[rows] - design[rows] @ expected) @ design[rows] / len(design[rows])
    assert_close_in_max_norm(np.r_[model.scaled_intercept_, model.scaled_coef_], expected, 1e-13)


@pytest.mark.parametrize("rate", [0.2, 10])
def test_divergence_is_an_error_and_keeps_the_model(rng, rate):
    X, y = make_regression_data(rng, 200, 2)
    model = PolynomialSGD(4).fit(X, y)
    before = model.predict(X)
    for method in (model.fit, model.partial_fit):
        model.set_params(learning_rate="constant", eta0=rate, max_iter=1)
        with pytest.raises(
            ValueError, match=rf'eta0={rate}: lower it, or use learning_rate="auto"'
        ):
            method(X, y)
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize("scale_terms", [False, True])
def test_explicit_rate_ignores_the_values_in_rows_of_weight_zero(rng, scale_terms):
    X, y = make_regression_data(rng, 100, 2)
    weights = np.arange(100) % 3
    model = PolynomialSGD(learning_rate="constant", scale_terms=scale_terms)
    expected = model.fit(X, y, weights).coef_
    X[weights == 0] = 1e160
    assert_close_in_max_norm(model.fit(X, y, weights).coef_, expected, 1e-10)


def test_explicit_rate_warns_at_the_default_max_iter(rng):
    X, y = make_regression_data(rng, 10_000, 1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1000"):
        PolynomialSGD(1, learning_rate="constant", eta0=1e-7, shuffle=False).fit(X, y)


def test_seeds_and_the_loss_curve(rng):
    X, y = make_regression_data(rng, 300, 2)
    a, b, c = (PolynomialSGD(random_state=seed).fit(X, y) for seed in (1, 1, 2))
    assert np.array_equal(a.coef_, b.coef_)
    assert not np.array_equal(a.coef_, c.coef_)
    assert len(a.loss_curve_) == a.n_iter_ < 1000
    assert a.loss_curve_[-1] == pytest.approx(losses.SquaredError()(y, a.predict(X)), 0.2)


def test_partial_fit_continues_the_textbook_update(rng):
    X, y = make_regression_data(rng, 200, 2)
    parameters = {"scaler": None, "learning_rate": "invscaling", "penalty": "l1", **FIXED_EPOCHS}
    model = PolynomialSGD(**parameters)
    for rows in np.split(np.arange(200), [1, 50]) * 4:
        model.partial_fit(X[rows], y[rows])
    assert_close_in_max_norm(model.coef_, PolynomialSGD(**parameters).fit(X, y).coef_, 1e-12)


@pytest.mark.parametrize("chunk_size", [1, 100])
@pytest.mark.parametrize(
    "parameters", [{}, {"loss": "huber"}, {"penalty": "l2"}, {"learning_rate": "invscaling"}]
)
def test_partial_fit_from_a_first_chunk_of_one_row(rng, chunk_size, parameters):
    X, y = make_regression_data(rng, 3000, 2)
    X = 2000 + 50 * X
    y = y if "learning_rate" in parameters else 1e4 * y
    model = PolynomialSGD(**parameters)
    for rows in np.split(np.arange(3000), range(1, 120, chunk_size)):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > PolynomialRegression().fit(X, y).score(X, y) - 0.05


@pytest.mark.parametrize(
    "loss",
    [losses.SquaredError(), losses.AbsoluteError(), losses.Huber(0.3), losses.Quantile(0.8)],
)
def test_loss_object_equals_its_name_and_parameters(rng, loss):
    X, y = make_regression_data(rng, 100, 2)
    expected = PolynomialSGD(loss=loss.name, **loss.get_parameters(), **FIXED_EPOCHS).fit(X, y)
    actual = PolynomialSGD(loss=loss, **FIXED_EPOCHS).fit(X, y)
    assert np.array_equal(actual.coef_, expected.coef_)
