"""The automatic learning rate of `fit`, against exact optima."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from support.assertions import assert_close_in_max_norm
from support.datasets import TALL_DATASETS, make_regression_data
from support.reference_solutions import build_design_matrix

from polyreg import PolynomialElasticNet, PolynomialRegression, PolynomialSGD, losses
from polyreg._solvers import sgd_automatic, sgd_solver
from polyreg.exceptions import ConvergenceWarning

pytestmark = pytest.mark.cpu_levels

MAX_OBJECTIVE_RATIO = 1.02
LOSS_NAMES = ["squared_error", "absolute_error", "huber", "quantile"]


def get_loss(model):
    parameters = {"huber": [model.epsilon_], "quantile": [model.quantile]}.get(model.loss, [])
    return losses.LOSS_CLASSES[model.loss](*parameters)


def solve_pinball_dual(design, targets, weights, quantile):
    """Return the least Σ w pinball(targets - design @ c), as the value of the dual program."""
    scale = np.average(np.abs(targets), weights=weights)
    bounds = np.outer(weights, [quantile - 1, quantile])
    result = linprog(-targets / scale, A_eq=design.T, b_eq=0 * design[0], bounds=bounds)
    assert result.success
    return -result.fun * scale


def compute_objective_ratio(model, X, y, weights=None):
    """Return the unpenalized model's mean loss over the least possible one."""
    weights = np.ones(len(y)) if weights is None else weights
    design = np.c_[np.ones(len(y)), build_design_matrix(model, X)]
    basis, singular_values, _ = np.linalg.svd(design / np.linalg.norm(design, axis=0), False)
    basis = basis[:, singular_values > 1e-12]
    loss = get_loss(model)
    residuals = y - model.predict(X)
    actual = loss(residuals, 0 * residuals, weights)
    if model.loss in ("absolute_error", "quantile"):
        quantile, factor = (model.quantile, 1) if model.loss == "quantile" else (0.5, 2)
        optimum = factor * solve_pinball_dual(basis, residuals, weights, quantile)
        return actual / (optimum / weights.sum())
    threshold = model.epsilon_ if model.loss == "huber" else np.inf
    for _ in range(100 if model.loss == "huber" else 1):  # iteratively reweighted least squares
        weighted = basis.T * (weights / np.maximum(np.abs(residuals) / threshold, 1))
        residuals = residuals - basis @ np.linalg.solve(weighted @ basis, weighted @ residuals)
    return actual / loss(residuals, 0 * residuals, weights)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**31),
    loss=st.sampled_from(LOSS_NAMES),
    quantile=st.sampled_from([0.1, 0.3, 0.95]),
    log_noise=st.integers(-6, 0),
    log_scale=st.integers(-9, 9),
    input_count=st.integers(1, 3),
    distribution=st.sampled_from(["uniform", "normal", "lognormal"]),
    order=st.sampled_from(["random", "sorted", "sorted and unshuffled"]),
    is_weighted=st.booleans(),
)
def test_objective_is_near_the_optimum(
    seed, loss, quantile, log_noise, log_scale, input_count, distribution, order, is_weighted
):
    rng = np.random.default_rng(seed)
    values = getattr(rng, distribution)(size=(300, input_count + 1))
    X = values[:, :1] + 0.1 * values[:, 1:]
    signal = X[:, 0] - X[:, 0] * X[:, -1] + 0.2 * X[:, -1] ** 3
    y = signal / signal.std() + 10.0**log_noise * rng.standard_t(4, 300)
    rows = np.arange(300) if order == "random" else np.argsort(y)
    X = (X[rows] + 100) * 10.0**-log_scale
    y = y[rows] * 10.0**log_scale
    weights = rng.lognormal(size=300) if is_weighted else None
    model = PolynomialSGD(3, loss=loss, quantile=quantile, shuffle="unshuffled" not in order)
    model.fit(X, y, weights)
    assert compute_objective_ratio(model, X, y, weights) < MAX_OBJECTIVE_RATIO


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_quantiles_of_precise_data(rng, quantile):
    x = np.linspace(0, 100, 1000)
    y = 5 + 10 * x + 0.2 * x**2 + rng.normal(0, 0.1, 1000)
    model = PolynomialSGD(loss="quantile", quantile=quantile).fit(x, y)
    assert np.mean(y < model.predict(x)) == pytest.approx(quantile, abs=0.01)
    assert compute_objective_ratio(model, x, y) < 1.01


def test_huber_threshold_follows_the_residuals(rng):
    x = np.linspace(0, 100, 200)
    signal = 5 + 10 * x + 0.2 * x**2
    y = signal + rng.normal(0, 0.1, 200)
    y[5::10] += 50
    model = PolynomialSGD(loss="huber").fit(x, y)
    assert np.abs(model.predict(x) - signal).max() < 0.1
    expected = 1.345 * np.median(np.abs(y - model.predict(x))) / 0.6745
    assert model.epsilon_ == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("loss", LOSS_NAMES)
@pytest.mark.parametrize(("degree", "noise"), [(12, 1e-3), (22, 1e-6)])
def test_high_degree(rng, loss, degree, noise):
    x = rng.uniform(-1, 1, 400)
    y = np.sin(9 * x) + rng.normal(0, noise, 400)
    model = PolynomialSGD(degree, loss=loss, quantile=0.9).fit(x, y)
    assert compute_objective_ratio(model, x, y) < MAX_OBJECTIVE_RATIO


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_large_effect_of_a_rare_indicator(rng, loss):
    X = np.c_[rng.normal(size=1000), np.arange(1000) % 200 == 0]
    y = X[:, 0] + 100 * X[:, 1] + rng.normal(0, 1e-5, 1000)
    model = PolynomialSGD(loss=loss, quantile=0.95).fit(X, y)
    assert compute_objective_ratio(model, X, y) < MAX_OBJECTIVE_RATIO


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_few_rows_have_most_of_the_weight(rng, loss):
    X, y = make_regression_data(rng, 60, 2)
    weights = np.where(np.arange(60) < 3, 100.0, 1.0)
    model = PolynomialSGD(loss=loss, quantile=0.25).fit(X, y, weights)
    assert compute_objective_ratio(model, X, y, weights) < MAX_OBJECTIVE_RATIO


@pytest.mark.parametrize("outlier", [1e3, 1e7, 1e100])
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("loss", LOSS_NAMES[1:])
def test_outliers_of_any_size_do_not_move_the_curve(rng, loss, noise, outlier):
    X = rng.normal(size=(1000, 2))
    signal = 1 + X[:, 0] * X[:, 1] - X[:, 0] ** 2
    y = signal + noise * rng.normal(size=1000) + outlier * (np.arange(1000) < 100)
    model = PolynomialSGD(loss=loss, quantile=0.45).fit(X, y)
    assert np.sqrt(np.mean((model.predict(X) - signal) ** 2)) < 0.4 * noise + 1e-7


@pytest.mark.parametrize("name", TALL_DATASETS)
def test_squared_error_on_real_data(load_dataset, name):
    X, y = load_dataset(name)
    degree = 3 if len(y) < 10_000 else 2
    unexplained = 1 - PolynomialSGD(degree).fit(X, y).score(X, y)
    optimum = 1 - PolynomialRegression(degree).fit(X, y).score(X, y)
    assert unexplained < MAX_OBJECTIVE_RATIO * optimum


@pytest.mark.parametrize("name", ["concrete", "airfoil", "auto_mpg", "co2"])
@pytest.mark.parametrize("loss", LOSS_NAMES[1:])
def test_robust_losses_on_real_data(load_dataset, name, loss):
    X, y = load_dataset(name)
    model = PolynomialSGD(loss=loss, quantile=0.9).fit(X, y)
    assert compute_objective_ratio(model, X, y) < 1.01


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l2", 0), ("l1", 1), ("elasticnet", 0.5)])
@pytest.mark.parametrize(
    ("row_count", "alpha", "scaling"),
    [
        (500, 0.05, {}),
        (500, 0.05, {"scaler": "minmax"}),
        (500, 0.05, {"scale_terms": True}),
        (500, 1e-6, {"scaler": None}),
        (500, 1e-3, {"fit_intercept": False}),
        (7, 1e-3, {}),
        (10_000, 0.05, {}),
    ],
)
def test_penalized_squared_error(rng, penalty, l1_ratio, row_count, alpha, scaling):
    X, y = make_regression_data(rng, row_count, 3)
    weights = rng.integers(0, 5, row_count)
    parameters = {"alpha": alpha, "l1_ratio": l1_ratio, **scaling}

    def compute_objective(model):
        coef = model.scaled_coef_
        penalty_value = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2
        return losses.SquaredError()(y, model.predict(X), weights) + alpha * penalty_value

    model = PolynomialSGD(penalty=penalty, **parameters).fit(X, y, weights)
    exact = PolynomialElasticNet(**parameters).fit(X, y, weights)
    assert compute_objective(model) < 1.01 * compute_objective(exact)
    if penalty == "l1" and alpha == 0.05:
        assert not model.scaled_coef_.all()


@pytest.mark.parametrize("alpha", [1e-5, 1e-3, 0.05])
@pytest.mark.parametrize("noise", [1e-6, 0.3])
def test_quantile_with_l1_penalty(rng, alpha, noise):
    X = rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 2))
    y = X[:, 0] * X[:, 1] - X[:, 1] ** 3 + noise * rng.normal(size=300)
    model = PolynomialSGD(3, loss="quantile", quantile=0.8, penalty="l1", alpha=alpha).fit(X, y)
    actual = losses.Quantile(0.8)(y, model.predict(X)) + alpha * np.abs(model.scaled_coef_).sum()
    # |c| is the pinball loss of c plus that of -c, so the penalty is two more rows for each term.
    penalty_rows = np.eye(10)[1:]
    design = np.r_[np.c_[np.ones(300), build_design_matrix(model, X)], penalty_rows, -penalty_rows]
    residuals = np.r_[y - model.predict(X), -model.scaled_coef_, model.scaled_coef_]
    weights = np.r_[np.ones(300), np.full(18, 300 * alpha)]
    assert actual < MAX_OBJECTIVE_RATIO * solve_pinball_dual(design, residuals, weights, 0.8) / 300


def test_fewer_rows_than_terms_gives_the_minimum_norm(rng):
    X, y = make_regression_data(rng, 20, 6)
    model = PolynomialSGD(scale_terms=True).fit(X, y)
    expected = np.linalg.lstsq(build_design_matrix(model, X), y - y.mean(), rcond=1e-10)[0]
    assert_close_in_max_norm(model.scaled_coef_, expected, 1e-6)


@pytest.mark.parametrize("row_count", [8, 500])
@pytest.mark.parametrize("batch_size", [1, 32, None])
def test_batches(rng, row_count, batch_size):
    x = rng.normal(size=row_count)
    y = 1 + x + x**2 + rng.normal(0, 1e-3, row_count)
    model = PolynomialSGD(4, batch_size=batch_size).fit(x, y)
    assert compute_objective_ratio(model, x, y) < MAX_OBJECTIVE_RATIO


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_result_does_not_depend_on_units(rng, loss):
    X, y = make_regression_data(rng, 100, 2)
    weights = rng.uniform(1, 2, 100)
    model = PolynomialSGD(loss=loss)
    expected = model.fit(X, y, weights).predict(X)
    rescaled = X * [1e-7, 3e5] + [1e-4, 0]
    actual = model.fit(rescaled, 7e9 * y + 1e11, 1e3 * weights).predict(rescaled)
    assert_close_in_max_norm((actual - 1e11) / 7e9, expected, 1e-6)
    expected = model.fit(X, y).predict(X)
    assert_close_in_max_norm(model.fit(X, y, np.full(100, 1000)).predict(X), expected, 1e-6)


@pytest.mark.parametrize("loss", LOSS_NAMES)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rows_of_weight_zero_are_ignored(rng, loss, method):
    X, y = make_regression_data(rng, 100, 2)
    weights = np.arange(100) % 9
    expected = getattr(PolynomialSGD(loss=loss), method)(
        X[weights > 0], y[weights > 0], weights[weights > 0]
    )
    X[weights == 0] = 1e160
    y[weights == 0] = -1e200
    actual = getattr(PolynomialSGD(loss=loss), method)(X, y, weights)
    assert_close_in_max_norm(actual.coef_, expected.coef_, 1e-12)


def test_row_cache_does_not_change_the_steps(rng, monkeypatch):
    X, y = make_regression_data(rng, 203, 3)
    weights = rng.integers(0, 4, 203)
    expected = PolynomialSGD(loss="huber").fit(X, y, weights)
    monkeypatch.setattr(sgd_solver, "MAX_MATRIX_ORDER", 0)
    assert np.array_equal(PolynomialSGD(loss="huber").fit(X, y, weights).coef_, expected.coef_)


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
@pytest.mark.parametrize("reason", ["well-conditioned", "well-conditioned subset", "too many"])
def test_terms_that_are_not_whitened(rng, monkeypatch, loss, reason):
    monkeypatch.delattr(sgd_automatic, "compute_whitening")
    if reason != "well-conditioned":
        monkeypatch.setattr(sgd_automatic, "MAX_TESTED_TERM_COUNT", 5)
        monkeypatch.setattr(sgd_automatic, "WHITENING_BREAK_EVEN", 0)
    if reason == "too many":
        monkeypatch.setattr(sgd_automatic, "MAX_MATRIX_ORDER", 5)
    X = rng.normal(size=(300 if reason == "too many" else 10_000, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 1e-6, len(X))
    model = PolynomialSGD(loss=loss).fit(X, y)
    assert compute_objective_ratio(model, X, y) < MAX_OBJECTIVE_RATIO


def test_too_many_correlated_terms_still_converge(rng, monkeypatch):
    monkeypatch.setattr(sgd_automatic, "MAX_TESTED_TERM_COUNT", 5)
    monkeypatch.setattr(sgd_automatic, "MAX_MATRIX_ORDER", 5)
    x = rng.uniform(-1, 1, 300)
    y = np.sin(5 * x) + rng.normal(0, 0.05, 300)
    assert compute_objective_ratio(PolynomialSGD(7).fit(x, y), x, y) < MAX_OBJECTIVE_RATIO


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_stopping_short_warns(rng, loss):
    X, y = make_regression_data(rng, 300, 2)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert PolynomialSGD(loss=loss, max_iter=2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_constant_target_and_constant_input(rng, loss):
    X = np.c_[rng.normal(size=50), np.full(50, 0.1)]
    model = PolynomialSGD(loss=loss).fit(X, np.full(50, 3.0))
    assert_close_in_max_norm(model.predict(X), np.full(50, 3.0), 1e-9)
    assert_close_in_max_norm(model.fit(X, X[:, 0] ** 2).coef_, [0, 0, 1, 0, 0], 1e-7)
