"""The single-call solver for small fits gives the general solver's results."""

import numpy as np
import pytest
from support.datasets import TERM_SPECIFICATIONS, make_regression_data

from polyreg import PolynomialRegression
from polyreg._solvers import dispatch

pytestmark = pytest.mark.cpu_levels

ATTRIBUTES = ["coef_", "intercept_", "scaled_coef_", "coef_stderr_", "residual_std_", "rank_"]


@pytest.mark.parametrize("terms", TERM_SPECIFICATIONS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_results_equal_the_general_solver(rng, monkeypatch, terms, fit_intercept, is_weighted):
    X, y = make_regression_data(rng, 150, 3)
    weights = rng.integers(0, 3, 150) if is_weighted else None
    arguments = (X, np.c_[y, 1e6 - y], weights)
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "solve_ridge_path", None)
        actual = PolynomialRegression(terms=terms, fit_intercept=fit_intercept).fit(*arguments)
    monkeypatch.setattr(dispatch, "solve_small_least_squares", lambda *_: None)
    expected = PolynomialRegression(terms=terms, fit_intercept=fit_intercept).fit(*arguments)
    for name in ATTRIBUTES:
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X))
