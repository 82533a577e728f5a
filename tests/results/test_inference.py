"""Standard errors, covariance and intervals of least squares."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.linalg import null_space
from scipy.optimize import curve_fit
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import evaluate_monomials

import polyreg
from polyreg import PolynomialRegression

# The attribute of statsmodels' results that corresponds to each attribute of a summary.
STATSMODELS_ATTRIBUTES = {
    "estimate": "params",
    "stderr": "bse",
    "t": "tvalues",
    "p": "pvalues",
    "r2": "rsquared",
    "adjusted_r2": "rsquared_adj",
    "f": "fvalue",
    "f_p": "f_pvalue",
    "aic": "aic",
    "bic": "bic",
}


@pytest.mark.parametrize(("degree", "expected"), [(3, 1.679184e-4), (4, 1.944922e-5)])
def test_standard_errors_on_years(rng, degree, expected):
    x = np.arange(1990.0, 2025)
    model = PolynomialRegression(degree).fit(x, 0.003 * (x - 2007) ** 3 + rng.normal(size=35))
    assert model.coef_stderr_[-1] == pytest.approx(expected, 1e-6)


@pytest.mark.parametrize("row_count", [40, 100_000])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_inference_matches_statsmodels(rng, row_count, fit_intercept, is_weighted, method):
    X, y = make_regression_data(rng, row_count, 3)
    weights = rng.uniform(0.1, 9, row_count) if is_weighted else np.ones(row_count)
    model = PolynomialRegression(fit_intercept=fit_intercept)
    getattr(model, method)(X, y, weights if is_weighted else None)
    design = np.c_[np.ones((row_count, int(fit_intercept))), evaluate_monomials(X, model.powers_)]
    expected = sm.WLS(y, design, weights).fit()

    summary = model.summary(0.9)
    for name, expected_name in STATSMODELS_ATTRIBUTES.items():
        np.testing.assert_allclose(
            getattr(summary, name), getattr(expected, expected_name), rtol=1e-8, atol=1e-100
        )
    assert_close_in_max_norm(np.c_[summary.lower, summary.upper], expected.conf_int(0.1), 1e-10)
    assert_close_in_max_norm(model.covariance_, expected.cov_params(), 1e-10)
    assert model.residual_std_ == pytest.approx(np.sqrt(expected.scale), 1e-11)

    prediction = expected.get_prediction(design[:7], weights=weights[:7])
    for kind in ("confidence", "prediction"):
        interval = model.predict_interval(X[:7], 0.9, kind, weights[:7] if is_weighted else None)
        expected_interval = prediction.conf_int(kind == "prediction", 0.1)
        assert_close_in_max_norm(np.transpose(interval), expected_interval, 1e-10)
    if is_weighted:
        with pytest.raises(ValueError, match="needs the new rows' sample_weight"):
            model.predict_interval(X)


def test_inference_with_dependent_terms_and_several_targets(rng):
    X = np.c_[rng.normal(size=60), rng.integers(0, 2, 60)]
    Y = rng.normal(size=(60, 2))
    model = PolynomialRegression().fit(X, Y)
    expected = sm.OLS(Y[:, 1], sm.add_constant(evaluate_monomials(X, model.powers_[:-1]))).fit()
    assert_close_in_max_norm(model.coef_stderr_[1, :-1], expected.bse[1:], 1e-11)
    assert np.isnan(model.coef_stderr_[:, -1]).all()
    assert str(model.summary()).count("dependent") == 2
    assert model.predict_interval(X)[0].shape == (60, 2)


def test_inference_needs_residual_degrees_of_freedom():
    with pytest.raises(ValueError, match="more rows than coefficients"):
        PolynomialRegression().fit([1, 2, 3], [1, 0, 1]).summary()


@pytest.mark.parametrize("row_count", [3, 30])
def test_absolute_sigma_matches_curve_fit(rng, row_count):
    x = np.linspace(1, 5, row_count)
    sigma = 0.1 * x
    y = x**2 + rng.normal(0, 3 * sigma)
    design = np.vander(x, 3, increasing=True)
    _, expected = curve_fit(
        lambda _, *coefficients: design @ coefficients,
        x,
        y,
        p0=np.ones(3),
        sigma=sigma,
        absolute_sigma=True,
        jac=lambda *_: design,
    )
    model = PolynomialRegression(2, absolute_sigma=True).fit(x, y, sigma**-2)
    assert_close_in_max_norm(model.covariance_, expected, 1e-10)
    lower, upper = model.predict_interval(x, sample_weight=sigma**-2)
    variances = np.diag(design @ expected @ design.T) + sigma**2
    assert (upper - lower) / 2 == pytest.approx(1.959963984540054 * np.sqrt(variances), 1e-9)
    model.set_params(absolute_sigma=False)  # takes effect only at the next fit
    assert model.summary().stderr == pytest.approx(np.sqrt(np.diag(expected)), 1e-10)


def test_absolute_sigma_uses_normal_tests(rng):
    X, y = make_regression_data(rng, 20, 1)
    model = PolynomialRegression(2, absolute_sigma=True).fit(X, y, np.full(20, 4.0))
    design = sm.add_constant(evaluate_monomials(X, model.powers_))
    expected = sm.WLS(y, design, np.full(20, 4.0)).fit(cov_type="fixed scale")
    summary = model.summary()
    assert summary.p == pytest.approx(expected.pvalues, 1e-9)
    assert summary.f_p == pytest.approx(expected.wald_test(np.eye(3)[1:], scalar=True).pvalue, 1e-9)


@pytest.mark.parametrize("points", [[(0, 1)], [(0, 1), (4, 9)], [(2, 5), (2, 5)]])
def test_standard_errors_under_fixed_points(rng, points):
    x = rng.uniform(0, 4, 25)
    weights = rng.uniform(1, 4, 25)
    y = 1 + 2 * x + rng.normal(size=25)
    model = PolynomialRegression(3, fixed_points=points).fit(x, y, weights)
    # The same fit without constraints: 1 + 2x plus a combination of the null space.
    basis = null_space(np.vander(np.array(points, float)[:, 0], 4, increasing=True))
    design = np.vander(x, 4, increasing=True) @ basis
    expected = sm.WLS(y - 1 - 2 * x, design, weights).fit()
    assert_close_in_max_norm(model.covariance_, basis @ expected.cov_params() @ basis.T, 1e-10)
    summary = model.summary()
    assert summary.dof == expected.df_resid
    assert np.isnan(summary.f)
    lower, upper = model.predict_interval(x, kind="confidence")
    expected_widths = np.diff(expected.get_prediction().conf_int())[:, 0]
    assert_close_in_max_norm(upper - lower, expected_widths, 1e-10)


def test_fixed_coefficient_has_no_test(rng):
    x = np.arange(1.0, 20)
    summary = PolynomialRegression(2, fixed_points=[(0, 0)]).fit(x, rng.normal(x)).summary()
    assert summary.stderr[0] == 0
    assert np.isnan(summary.p).tolist() == [True, False, False]
    assert "fixed" in str(summary)


def test_standard_errors_are_refused_only_while_a_shape_is_active(rng):
    x = np.linspace(0, 1, 41)
    model = PolynomialRegression(7, shape="increasing").fit(x, np.tanh(12 * (x - 0.5)))
    with pytest.raises(ValueError, match="shape constraint is active"):
        model.summary()
    assert not hasattr(model, "coef_stderr_")
    y = rng.normal(x, 0.01)
    expected = PolynomialRegression(2).fit(x, y).coef_stderr_
    assert model.set_params(degree=2).fit(x, y).coef_stderr_ == pytest.approx(expected, 1e-10)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"fit_intercept": False}, {"absolute_sigma": True}, {"fixed_points": [((0, 0), 1)]}],
    ids=str,
)
def test_model_loaded_without_statistics_keeps_its_summary(rng, tmp_path, parameters):
    X = np.c_[rng.normal(size=30), rng.integers(0, 2, 30)]
    y = rng.normal(size=30)
    model = PolynomialRegression(**parameters).fit(X, y)
    polyreg.save(model, tmp_path / "model.json")
    loaded = polyreg.load(tmp_path / "model.json")
    for units in ["original", "coded"] if model.fit_intercept else ["original"]:
        assert str(loaded.summary(units=units)) == str(model.summary(units=units))
    assert loaded.equation(3) == model.equation(3)
    for request in (
        lambda: loaded.covariance_,
        lambda: loaded.predict_interval(X),
        lambda: loaded.compute_diagnostics(X, y),
    ):
        with pytest.raises(ValueError, match="include_statistics=True"):
            request()
