"""An ordinary fit to very many targets, which is vectorized across them."""

import pickle

import numpy as np
import pytest

import polyreg
from polyreg._solvers.problem import SolverMethod
from polyreg.exceptions import InvalidValueError


def make_wide_data(rng, input_count=2):
    X = rng.uniform(2000, 2030, (40, input_count))
    return X, rng.normal(size=(40, 301)) + np.arange(301)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "parameters", [{}, {"fit_intercept": False, "degree": 1}, {"terms": "powers"}], ids=str
)
@pytest.mark.parametrize("model_class", [polyreg.PolynomialRegression, polyreg.PolynomialRidge])
def test_wide_fit_equals_a_fit_to_few_targets(rng, model_class, parameters, is_weighted):
    X, Y = make_wide_data(rng)
    weights = rng.integers(0, 4, 40) if is_weighted else None
    wide = model_class(**parameters).fit(X, Y, weights)
    narrow = model_class(**parameters).fit(X, Y[:, -3:], weights)
    assert wide._state.solution.method is SolverMethod.BATCHED_CHOLESKY
    np.testing.assert_allclose(wide.predict(X)[:, -3:], narrow.predict(X), rtol=1e-12)
    names = ["coef_", "intercept_", "scaled_coef_"]
    if model_class is polyreg.PolynomialRegression:
        names += ["coef_stderr_", "residual_std_", "covariance_"]
    for name in names:
        np.testing.assert_allclose(getattr(wide, name)[-3:], getattr(narrow, name), rtol=1e-8)
    restored = pickle.loads(pickle.dumps(wide))
    np.testing.assert_array_equal(restored.predict(X), wide.predict(X))
    np.testing.assert_allclose(restored.coef_, wide.coef_, rtol=1e-12)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_partial_fit_continues_a_wide_fit(rng, fit_intercept):
    X, Y = make_wide_data(rng)
    X -= 2015
    model = polyreg.PolynomialRidge(fit_intercept=fit_intercept).fit(X[:30], Y[:30])
    model.partial_fit(X[30:], Y[30:])
    expected = polyreg.PolynomialRidge(fit_intercept=fit_intercept).fit(X, Y[:, :3])
    np.testing.assert_allclose(model.coef_[:3], expected.coef_, rtol=1e-9)


def test_dependent_terms_go_to_the_general_solver(rng):
    X, Y = make_wide_data(rng)
    X[:, 1] = 2 * X[:, 0]
    model = polyreg.PolynomialRegression(2).fit(X, Y)
    assert model.rank_ == 2
    assert model._state.solution.method is not SolverMethod.BATCHED_CHOLESKY


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("weight", [0, 1])
def test_invalid_target_is_an_error(rng, value, weight):
    X, Y = make_wide_data(rng)
    Y[7, 200] = value
    weights = np.ones(40)
    weights[7] = weight
    with pytest.raises(InvalidValueError, match="row 7, column 200"):
        polyreg.PolynomialRegression(2).fit(X, Y, weights)


def test_many_chunks_of_targets_match_polyfit(rng):
    x = np.linspace(-1, 1, 20)
    Y = rng.normal(size=(20, 50_001))
    model = polyreg.PolynomialRegression(2, n_jobs=3).fit(x, Y)
    coefficients, squares, *_ = np.polyfit(x, Y, 2, full=True)
    np.testing.assert_allclose(model.coef_, coefficients[1::-1].T, atol=1e-13)
    np.testing.assert_allclose(model.predict([0])[0], coefficients[2], atol=1e-13)
    np.testing.assert_allclose(model.residual_std_, np.sqrt(squares / 17), rtol=1e-12)
