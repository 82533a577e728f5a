"""Penalties on raw powers of large inputs, which need arbitrary-precision arithmetic."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.reference_solutions import solve_with_mpmath

from polyreg import PolynomialRegression, PolynomialRidge

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize(("start", "degree"), [(1990, 3), (1990, 8), (1.7e9, 2), (1.7e9, 10)])
@pytest.mark.parametrize("scale_terms", [False, True])
@pytest.mark.parametrize("copy_count", [1, 400])
def test_ridge_on_raw_powers_matches_mpmath(rng, start, degree, scale_terms, copy_count):
    x = start + np.arange(40.0)
    y = np.sin(np.arange(40) / 7) + 0.1 * rng.normal(size=40)
    model = PolynomialRidge(degree, scaler=None, scale_terms=scale_terms)
    model.fit(np.tile(x, copy_count), np.tile(y, copy_count))
    weights = np.full(40, copy_count)
    fitted_values, coefficients = solve_with_mpmath(model, x, y, weights, precision=400)
    assert_close_in_max_norm(model.predict(x), fitted_values, 1e-12)
    assert_close_in_max_norm(model.scaled_coef_, coefficients, 1e-10)


def test_minimum_norm_on_raw_years_is_the_limit_of_ridge():
    x = np.arange(2000.0, 2004)
    y = np.array([1.0, 3, 2, 5])
    with pytest.warns(UserWarning, match="fewer rows"):
        model = PolynomialRegression(8, scaler=None).fit(x, y)
    assert_close_in_max_norm(model.predict(x), y, 1e-12)
    ridge = PolynomialRidge(8, alpha=1e-90, scaler=None).fit(x, y)
    _, expected = solve_with_mpmath(ridge, x, y, precision=400)
    assert_close_in_max_norm(model.coef_, expected, 1e-10)
