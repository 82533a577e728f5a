"""Correlated and heavy-tailed inputs get the double-double result from float64 passes."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm

from polyreg import PolynomialRegression, PolynomialRidge
from polyreg._gram import decorrelation
from polyreg._solvers.problem import SolverMethod

pytestmark = pytest.mark.cpu_levels

ROW_COUNT = 5001


def make_ill_conditioned_data(rng, kind):
    X = rng.normal(size=(ROW_COUNT, 3))
    if kind != "outliers":
        X = 50 + X[:, :1] + 0.003 * X
    y = np.column_stack([np.sin(X).sum(axis=1), X[:, 0]]) + rng.normal(size=(ROW_COUNT, 2))
    if kind != "correlated":
        X[[0, 255, 256, -1]] += (300 if kind == "outliers" else 3) * rng.normal(size=(4, 3))
    return X, y


def is_decorrelated(model):
    return model._fitted_state.solution.gram_statistics.is_decorrelated


def fit_in_double_double(monkeypatch, model, *data):
    with monkeypatch.context() as patch:
        patch.setattr(decorrelation, "MAX_INPUT_COUNT", 0)
        return model.fit(*data)


@pytest.mark.parametrize("kind", ["correlated", "outliers", "both"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_fit_matches_double_double_sums(rng, monkeypatch, kind, is_weighted):
    X, y = make_ill_conditioned_data(rng, kind)
    weights = None
    if is_weighted:
        weights = rng.integers(0, 4, ROW_COUNT)
        weights[[0, 1]] = [1, 0]
        X[1] = 1e100
    model = PolynomialRegression(3).fit(X, y, weights)
    expected = fit_in_double_double(monkeypatch, PolynomialRegression(3), X, y, weights)
    assert is_decorrelated(model)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-13)
    np.testing.assert_allclose(model.residual_std_, expected.residual_std_, rtol=1e-13)
    np.testing.assert_allclose(model.coef_stderr_, expected.coef_stderr_, rtol=1e-11)


def test_weak_ridge_matches_double_double_sums(rng, monkeypatch):
    X, y = make_ill_conditioned_data(rng, "correlated")
    model = PolynomialRidge(4, alpha=1e-12).fit(X, y)
    expected = fit_in_double_double(monkeypatch, PolynomialRidge(4, alpha=1e-12), X, y)
    assert is_decorrelated(model)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-11)


def test_threads_do_not_change_the_result(rng):
    X, y = (np.tile(array, (8, 1)) for array in make_ill_conditioned_data(rng, "both"))
    first, second = (PolynomialRegression(3, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert is_decorrelated(first)
    assert np.array_equal(first.coef_stderr_, second.coef_stderr_)


def test_partial_fit_continues_the_fit(rng):
    X, y = make_ill_conditioned_data(rng, "correlated")
    model = PolynomialRegression(3).fit(X[:4500], y[:4500])
    assert is_decorrelated(model)
    model.partial_fit(X[4500:], y[4500:])
    assert_close_in_max_norm(model.predict(X), PolynomialRegression(3).fit(X, y).predict(X), 1e-11)


@pytest.mark.parametrize("dependence", ["product", "repeated", "indicator"])
def test_dependent_terms_are_still_dropped(rng, dependence):
    X, y = make_ill_conditioned_data(rng, "correlated")
    X[:, 2] = {
        "product": X[:, 0] * X[:, 1],
        "repeated": (1.8 * X[:, 0] + 32).round(6),
        "indicator": X[:, 2] > 50,
    }[dependence]
    expected_rank = {"product": 8, "repeated": 5, "indicator": 8}[dependence]
    assert PolynomialRegression(2).fit(X, y).rank_ == expected_rank


@pytest.mark.parametrize("name", ["diamonds", "california_housing"])
def test_real_data_matches_double_double_sums(load_dataset, monkeypatch, name):
    X, y = load_dataset(name)
    model = PolynomialRegression(3).fit(X, y)
    expected = fit_in_double_double(monkeypatch, PolynomialRegression(3), X, y)
    assert is_decorrelated(model)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-14)
    np.testing.assert_allclose(model.coef_stderr_, expected.coef_stderr_, rtol=1e-11)
    np.testing.assert_allclose(
        model.compute_diagnostics(X, y).leverage,
        expected.compute_diagnostics(X, y).leverage,
        rtol=1e-11,
    )


def test_decimal_elimination_does_not_use_decorrelated_sums(rng):
    """It is not refined, so it needs sums that are exact."""
    X, y = make_ill_conditioned_data(rng, "both")
    model = PolynomialRidge(3, alpha=1e-20, scaler=None).fit(X, y)
    assert model._fitted_state.solution.method is SolverMethod.DECIMAL_ELIMINATION
    assert not is_decorrelated(model)
