"""What the rank test and `partial_fit` know about precision survives saving and loading."""

import numpy as np
import pytest

import polyreg


def reload(model, tmp_path):
    polyreg.save(model, tmp_path / "model.json", include_statistics=True)
    return polyreg.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    "make_column", [lambda x: x > 0, lambda x: (x / 7).round(6)], ids=["indicator", "repeated"]
)
def test_dependent_terms_stay_dependent(rng, tmp_path, make_column):
    X = rng.normal(size=(6000, 5))
    X[:, -1] = make_column(X[:, 0])
    y = X[:, 0] * X[:, 1] + rng.normal(size=6000)
    model = polyreg.PolynomialRegression(3).fit(X, y)
    loaded = reload(model, tmp_path)
    np.testing.assert_array_equal(loaded.covariance_, model.covariance_)
    np.testing.assert_array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)
    assert loaded.rank_ < len(loaded.coef_)


def test_continued_ridge_resumes_after_loading(load_dataset, tmp_path):
    X, y = load_dataset("diamonds")
    model = reload(polyreg.PolynomialRidge(3).fit(X[:30_000], y[:30_000]), tmp_path)
    model = reload(model.partial_fit(X[30_000:40_000], y[30_000:40_000]), tmp_path)
    expected = polyreg.PolynomialRidge(3).fit(X, y).predict(X)
    actual = model.partial_fit(X[40_000:], y[40_000:]).predict(X)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8 * expected.max())
