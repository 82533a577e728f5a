"""Influence measures, HC3 errors and the lack-of-fit test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_close_in_max_norm
from support.datasets import load_nist_dataset, make_regression_data
from support.reference_solutions import evaluate_monomials

from polyreg import PolynomialRegression


def assert_matches_statsmodels(diagnostics, design, y, weights):
    """Compare with ordinary least squares on the rows times the roots of their weights."""
    roots = np.sqrt(weights)
    expected = sm.OLS(roots * y, roots[:, None] * design).fit()
    influence = expected.get_influence()
    internal = influence.resid_studentized_internal
    external = internal * np.sqrt((expected.df_resid - 1) / (expected.df_resid - internal**2))
    assert_close_in_max_norm(diagnostics.residuals, expected.resid / roots, 1e-10)
    assert_close_in_max_norm(diagnostics.leverage, influence.hat_matrix_diag, 1e-10)
    assert_close_in_max_norm(diagnostics.studentized_residuals, external, 1e-9)
    assert_close_in_max_norm(diagnostics.cooks_distance, influence.cooks_distance[0], 1e-9)
    assert diagnostics.press == pytest.approx(influence.ess_press, 1e-9)
    estimated_mask = diagnostics.hc3_stderr > 0
    assert diagnostics.hc3_stderr[estimated_mask] == pytest.approx(expected.HC3_se, 1e-9)


@pytest.mark.parametrize("row_count", [41, 50_003])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_diagnostics_match_statsmodels(rng, row_count, fit_intercept, is_weighted):
    X, y = make_regression_data(rng, row_count, 3)
    weights = rng.uniform(0.1, 9, row_count) if is_weighted else np.ones(row_count)
    arguments = (X, y, weights if is_weighted else None)
    model = PolynomialRegression(fit_intercept=fit_intercept).fit(*arguments)
    design = np.c_[np.ones((row_count, int(fit_intercept))), evaluate_monomials(X, model.powers_)]
    diagnostics = model.compute_diagnostics(*arguments)
    assert_matches_statsmodels(diagnostics, design, y, weights)
    assert np.isnan(diagnostics.lack_of_fit_p)
    serial = model.set_params(n_jobs=1).compute_diagnostics(*arguments)
    assert np.array_equal(serial.hc3_stderr, diagnostics.hc3_stderr)


def test_diagnostics_with_a_dependent_term(rng):
    X = np.c_[rng.normal(size=40), rng.integers(0, 2, 40)]
    y = rng.normal(size=40)
    model = PolynomialRegression().fit(X, y)
    design = sm.add_constant(evaluate_monomials(X, model.powers_[:-1]))
    assert_matches_statsmodels(model.compute_diagnostics(X, y), design, y, np.ones(40))


def test_diagnostics_under_a_fixed_point(rng):
    x = rng.uniform(1, 4, 30)
    y = rng.normal(x)
    diagnostics = PolynomialRegression(2, fixed_points=[(0, 0)]).fit(x, y).compute_diagnostics(x, y)
    assert_matches_statsmodels(diagnostics, np.c_[x, x**2], y, np.ones(30))


@given(seed=st.integers(0, 1000), degree=st.integers(0, 4), offset=st.sampled_from([0, 1.7e9]))
def test_closed_forms_equal_refits(seed, degree, offset):
    rng = np.random.default_rng(seed)
    x = offset + np.arange(12.0)
    y = rng.normal(size=12)
    weights = rng.uniform(0.5, 2, 12)
    model = PolynomialRegression(degree).fit(x, y, weights)
    diagnostics = model.compute_diagnostics(x, y, weights)
    refits = [PolynomialRegression(degree).fit(x, y, weights * keep) for keep in 1 - np.eye(12)]
    errors = np.array([y[row] - refit.predict(x)[row] for row, refit in enumerate(refits)])
    assert diagnostics.press == pytest.approx(weights @ errors**2, 1e-9)
    stds = np.array([refit.residual_std_ for refit in refits])
    expected = errors * np.sqrt(weights * (1 - diagnostics.leverage)) / stds
    assert_close_in_max_norm(diagnostics.studentized_residuals, expected, 1e-9)
    if degree:
        changes = [refit.coef_ - model.coef_ for refit in refits]
        assert diagnostics.hc3_stderr[1:] == pytest.approx(np.linalg.norm(changes, axis=0), 1e-7)


def test_pontius_diagnostics(data_directory):
    X, y, _, _ = load_nist_dataset(data_directory, "Pontius")
    diagnostics = PolynomialRegression(2).fit(X, y).compute_diagnostics(X, y)
    assert diagnostics.press == pytest.approx(1.84723808e-6, 1e-8)
    assert diagnostics.cooks_distance.argmax() == 1
    assert diagnostics.cooks_distance[1] == pytest.approx(0.25188883, abs=5e-9)
    assert diagnostics.studentized_residuals[1] == pytest.approx(-2.48188996, abs=5e-9)
    assert diagnostics.lack_of_fit_f == pytest.approx(0.81072390, abs=5e-9)
    assert diagnostics.lack_of_fit_p == pytest.approx(0.66617294, abs=5e-9)
    linear = PolynomialRegression(1).fit(X, y).compute_diagnostics(X, y)
    assert linear.lack_of_fit_f == pytest.approx(214.746924, abs=5e-7)
    assert linear.lack_of_fit_p / 5.5037e-19 == pytest.approx(1, 1e-4)


def test_central_composite_predicted_r2(central_composite):
    model = PolynomialRegression(2).fit(*central_composite)
    diagnostics = model.compute_diagnostics(*central_composite)
    assert diagnostics.predicted_r2 == pytest.approx(0.97098412, abs=5e-9)
    assert (diagnostics.lack_of_fit_dof, diagnostics.pure_error_dof) == (3, 4)


def test_weighted_lack_of_fit_matches_a_model_of_group_means(rng):
    X = rng.choice([-1.0, -0.0, 0.0, 1.0, 2.0], (300, 2))
    y = X[:, 0] + 0.1 * X[:, 1] ** 3 + rng.normal(size=300)
    weights = rng.uniform(0.5, 2, 300)
    model = PolynomialRegression(2).fit(X, y, weights)
    groups = np.unique(X + 0.0, axis=0, return_inverse=True)[1].ravel()
    restricted = sm.WLS(y, sm.add_constant(evaluate_monomials(X, model.powers_)), weights).fit()
    f, p, dof = sm.WLS(y, np.eye(16)[groups], weights).fit().compare_f_test(restricted)
    diagnostics = model.compute_diagnostics(X, y, weights)
    assert diagnostics.lack_of_fit_dof == dof
    assert (diagnostics.lack_of_fit_f, diagnostics.lack_of_fit_p) == pytest.approx((f, p), 1e-9)


def test_rows_of_weight_zero_have_no_effect(rng):
    x = np.r_[np.repeat(np.arange(6.0), 3), 2, 1e200]
    y = rng.normal(size=20)
    weights = np.r_[np.ones(18), 0, 0]
    actual = PolynomialRegression(3).fit(x, y, weights).compute_diagnostics(x, y, weights)
    expected = PolynomialRegression(3).fit(x[:18], y[:18]).compute_diagnostics(x[:18], y[:18])
    for name in ("leverage", "studentized_residuals", "cooks_distance"):
        assert getattr(actual, name) == pytest.approx([*getattr(expected, name), 0, 0], 1e-10)
    for name in ("press", "hc3_stderr", "lack_of_fit_p"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), 1e-10)


def test_row_of_leverage_one_cannot_be_left_out(rng):
    X = np.c_[rng.normal(size=20), np.arange(20) == 7]
    y = rng.normal(size=20)
    diagnostics = PolynomialRegression(1).fit(X, y).compute_diagnostics(X, y)
    assert np.flatnonzero(np.isnan(diagnostics.cooks_distance)).tolist() == [7]
    assert np.isnan([diagnostics.press, *diagnostics.hc3_stderr]).all()
    assert "leverage 1" in str(diagnostics)


def test_absolute_sigma_standardizes_by_the_known_variance(rng):
    X, y = make_regression_data(rng, 20, 1)
    weights = rng.uniform(1, 9, 20)
    model = PolynomialRegression(absolute_sigma=True).fit(X, y, weights)
    diagnostics = model.compute_diagnostics(X, y, weights)
    expected = (y - model.predict(X)) * np.sqrt(weights / (1 - diagnostics.leverage))
    assert diagnostics.studentized_residuals == pytest.approx(expected, 1e-10)


def test_several_targets_and_row_labels(rng):
    X = pd.DataFrame({"x": np.repeat(np.arange(5), 2)}, index=list("abcdefghij"))
    Y = pd.DataFrame(rng.normal(size=(10, 2)) * [1, 1e9], columns=["yield", "cost"])
    both = PolynomialRegression().fit(X, Y).compute_diagnostics(X, Y)
    single = PolynomialRegression().fit(X, Y.cost).compute_diagnostics(X, Y.cost)
    pd.testing.assert_frame_equal(both.to_frame().loc["cost"], single.to_frame())
    assert single.to_frame().index.tolist() == X.index.tolist()
    assert both.hc3_stderr[1] == pytest.approx(single.hc3_stderr, 1e-12)
    assert str(both).endswith(str(single))


def test_other_rows_than_those_of_the_fit_are_rejected(rng):
    X, y = make_regression_data(rng, 30, 2)
    weights = rng.uniform(1, 2, 30)
    model = PolynomialRegression().partial_fit(X, y, weights)
    reversed_rows = model.compute_diagnostics(X[::-1], y[::-1], weights[::-1])
    assert reversed_rows.leverage.sum() == pytest.approx(6)
    for arguments in [(X, y), (X, y[::-1], weights), (X[1:], y[1:], weights[1:])]:
        with pytest.raises(ValueError, match="that the model was fitted on"):
            model.compute_diagnostics(*arguments)
    with pytest.raises(ValueError, match=r"y contains NaN .* row 3"):
        model.compute_diagnostics(X, np.where(np.arange(30) == 3, np.nan, y), weights)
    with pytest.raises(ValueError, match="negative weight"):
        model.compute_diagnostics(X, y, -weights)
