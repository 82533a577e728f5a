"""Least squares and ridge from the normal equations, and the minimum-norm solution."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import build_design_matrix, solve_with_mpmath

from polyreg import PolynomialRegression, PolynomialRidge

pytestmark = pytest.mark.cpu_levels


def test_intercept_is_not_penalized():
    x = np.linspace(-1, 1, 21)
    model = PolynomialRidge(1, alpha=5, scaler=None).fit(x, 100 + 2 * x)
    assert (model.intercept_, *model.coef_) == pytest.approx((100, 1.21259843), rel=1e-8)


def test_weights_are_not_squared():
    model = PolynomialRegression(1).fit(np.arange(4.0), [0, 1, 1, 5], [1, 1, 1, 4])
    assert model.coef_[0] == pytest.approx(1.79032258, rel=1e-8)


def test_penalty_factors_with_multiple_targets(rng):
    X, y = make_regression_data(rng, 80, 2)
    Y = np.c_[y, 1e6 + 1e-3 * y[::-1], np.full(80, 7.0)]
    model = PolynomialRidge(3, alpha=9, penalty_factor=np.arange(9) % 3).fit(X, Y)
    assert model.coef_.shape == (3, 9)
    for target_index in range(2):
        _, expected = solve_with_mpmath(model, X, Y[:, target_index])
        assert_close_in_max_norm(model.scaled_coef_[target_index], expected, 1e-12)
    assert np.all(model.predict(X)[:, 2] == 7)


@pytest.mark.parametrize("row_count", [21, 5000])
@pytest.mark.parametrize("noise", [0, 1e-15, 1e-12, 1e-8])
def test_residual_std_of_nearly_exact_fit(rng, row_count, noise):
    """Integer inputs make the signal exact in float64, so the residuals are those of the noise."""
    x = np.resize(np.arange(21.0), row_count)
    signal = 1 + x + x**2 + x**3 + x**4 + x**5
    y = signal + noise * signal.max() * rng.normal(size=row_count)
    orthonormal_basis = np.linalg.qr(np.vander(x / 10 - 1, 6))[0]
    residuals = (y - signal) - orthonormal_basis @ (orthonormal_basis.T @ (y - signal))
    expected = np.sqrt(residuals @ residuals / (row_count - 6))
    actual = PolynomialRegression(5).fit(x, y).residual_std_
    assert actual == pytest.approx(expected, rel=1e-9, abs=1e-17)


@pytest.mark.parametrize(("row_count", "input_count"), [(1, 2), (6, 3), (40, 15)])
@pytest.mark.parametrize("has_duplicate_row", [False, True])
def test_underdetermined_fit_has_minimum_norm(rng, row_count, input_count, has_duplicate_row):
    X, y = make_regression_data(rng, row_count, input_count)
    if has_duplicate_row:
        X[0] = X[-1]
    with pytest.warns(UserWarning, match="PolynomialRidge"):
        model = PolynomialRegression().fit(X, y)
    design = build_design_matrix(model, X)
    expected = np.linalg.pinv(design - design.mean(axis=0), 1e-10) @ (y - y.mean())
    assert_close_in_max_norm(model.scaled_coef_, expected, 1e-10)
