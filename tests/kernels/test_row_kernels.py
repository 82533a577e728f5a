"""Expansion, scaling, loss and solver kernels at row counts around the vector and tile lengths."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import BOUNDARY_ROW_COUNTS, make_regression_data
from support.reference_solutions import (
    build_design_matrix,
    compute_kkt_violation,
    evaluate_monomials,
)

import polyreg

pytestmark = pytest.mark.cpu_levels

SOLVER_ROW_COUNTS = [9, 127, 129, 257]


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
@pytest.mark.parametrize("order", "CF")
def test_features_and_scalers_match_numpy(rng, row_count, order):
    for input_count, dtype, tolerance in ((1, "f8", 1e-14), (4, "f4", 1e-6), (9, "f8", 1e-14)):
        X = np.asarray(rng.normal(size=(row_count, input_count)), dtype, order)
        features = polyreg.PolynomialFeatures(2, order=order).fit(X)
        expected = evaluate_monomials(X, features.powers_)
        assert_close_in_max_norm(features.transform(X), expected, tolerance)

        scaler = polyreg.StandardScaler().fit(X)
        X_float64 = X.astype(float)
        assert_close_in_max_norm(scaler.mean_, X_float64.mean(axis=0), 1e-12)
        assert_close_in_max_norm(scaler.var_, X_float64.var(axis=0), 1e-13)
        expected = (X_float64 - scaler.mean_) / scaler.scale_
        assert_close_in_max_norm(scaler.transform(X), expected, tolerance)
        assert np.array_equal(polyreg.MinMaxScaler().fit(X).data_max_, X.max(axis=0))


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
def test_loss_sum_and_gradient_match_numpy(rng, row_count):
    y, y_pred = rng.normal(size=(row_count, 2)).T
    actual = polyreg.metrics.mean_absolute_error(y, y_pred)
    assert actual == pytest.approx(np.abs(y - y_pred).mean(), rel=1e-13)
    gradient = polyreg.losses.Huber(0.5).gradient(y, y_pred)
    assert_close_in_max_norm(gradient, np.clip(y_pred - y, -0.5, 0.5) / row_count, 1e-15)


@pytest.mark.parametrize("row_count", SOLVER_ROW_COUNTS)
def test_coordinate_descent_satisfies_kkt_conditions(rng, row_count):
    X, y = make_regression_data(rng, row_count, 3)
    model = polyreg.PolynomialLasso(3, alpha=0.01).fit(X, y)
    assert compute_kkt_violation(model, X, y) < 1e-6


@pytest.mark.parametrize("row_count", SOLVER_ROW_COUNTS)
def test_sgd_epoch_matches_explicit_updates(rng, row_count):
    X, y = make_regression_data(rng, row_count, 3)
    model = polyreg.PolynomialSGD(
        learning_rate="constant", eta0=1e-3, shuffle=False, max_iter=1, tol=None
    ).fit(X, y)
    design = np.c_[np.ones(row_count), build_design_matrix(model, X)]
    expected = np.zeros(10)
    for row, target in zip(design, y, strict=True):
        expected += 1e-3 * (target - row @ expected) * row
    assert_close_in_max_norm(np.r_[model.scaled_intercept_, model.scaled_coef_], expected, 1e-12)
