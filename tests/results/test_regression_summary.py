"""The report that `PolynomialRegression.summary` returns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support.datasets import make_regression_data
from support.reference_solutions import evaluate_monomials

from polyreg import PolynomialRegression


def test_feature_names_are_escaped(rng):
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["<script>", "_'\"]\n"])
    summary = PolynomialRegression(1).fit(X, rng.normal(size=(30, 2))).summary()
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "<script>" not in summary._repr_html_()
    assert "]\\n" in str(summary)


def test_mixture_is_compared_with_the_mean():
    X = [[1, 0], [0, 1], [0.5, 0.5]] * 2
    y = [10, 10.2, 9.9, 10.1, 9.8, 10.2]
    summary = PolynomialRegression(1, fit_intercept=False).fit(X, y).summary()
    assert summary.r2 == pytest.approx(0.019, abs=5e-4)
    assert summary.f_p == pytest.approx(0.80, abs=5e-3)
    assert "uncentered" not in str(summary)


@pytest.mark.parametrize("design", ["mixture", "one-hot", "constant", "two-level"])
@pytest.mark.parametrize("row_count", [40, 20_000])
def test_implicit_intercept_equals_an_explicit_one(rng, design, row_count):
    x = rng.normal(size=row_count)
    X = {
        "mixture": rng.dirichlet([2, 2, 2], row_count),
        "one-hot": np.c_[x, np.eye(3)[rng.integers(0, 3, row_count)]],
        "constant": np.c_[x, np.full(row_count, 7.0)],
        "two-level": np.c_[x, rng.choice([-1, 1], row_count)],  # only its square is constant
    }[design]
    y = 100 + rng.normal(size=row_count)
    weights = rng.uniform(1, 2, row_count)
    actual = PolynomialRegression(2, fit_intercept=False).fit(X, y, weights)
    expected = PolynomialRegression(2).fit(X, y, weights)
    for name in ("r2", "adjusted_r2", "f_p", "aic", "dof"):
        expected_value = getattr(expected.summary(), name)
        assert getattr(actual.summary(), name) == pytest.approx(expected_value, 1e-6)
    assert actual.compute_anova().dof.tolist() == expected.compute_anova().dof.tolist()
    assert actual.compute_anova().f[:-1] == pytest.approx(expected.compute_anova().f[:-1], 1e-6)


@pytest.mark.parametrize("decimals", [3, 6])
def test_rounded_mixture_of_noise_is_not_significant(rng, decimals):
    X = rng.dirichlet([2, 2, 2], 50).round(decimals)
    summary = PolynomialRegression(1, fit_intercept=False).fit(X, rng.normal(10, 1, 50)).summary()
    assert summary.is_centered
    assert summary.f_p > 0.01


def test_uncentered_r2_is_labeled(rng):
    x = np.arange(1990.0, 2025)
    y = rng.normal(x)
    summary = PolynomialRegression(1, fit_intercept=False).fit(x, y).summary()
    assert summary.f == pytest.approx(sm.OLS(y, x).fit().fvalue, 1e-9)
    assert not summary.is_centered
    assert "uncentered R²" in str(summary)


def test_central_composite_coded_t_values(central_composite):
    summary = PolynomialRegression(2).fit(*central_composite).summary(units="coded")
    assert summary.t[1:3] == pytest.approx([15.021188, 7.514828], abs=5e-7)


@pytest.mark.parametrize("terms", ["all", "interactions", "powers"])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_coded_summary_equals_a_fit_on_coded_inputs(rng, terms, offset):
    X, y = make_regression_data(rng, 60, 2)
    X = np.c_[X, rng.choice([3, 8], 60, p=[0.3, 0.7])] + offset
    coded = 2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1
    model = PolynomialRegression(3, terms=terms).fit(X, y)
    summary = model.summary(units="coded")
    independent_mask = np.r_[True, model.powers_[:, 2] < 2]
    design = np.c_[np.ones(60), evaluate_monomials(coded, model.powers_)][:, independent_mask]
    expected = sm.OLS(y, design).fit()
    tolerance = 1e-10 + 1e-15 * offset  # the center of the range is rounded to float64
    assert summary.estimate[independent_mask] == pytest.approx(expected.params, abs=tolerance)
    assert summary.stderr[independent_mask] == pytest.approx(expected.bse, abs=tolerance)
    assert not summary.estimate[~independent_mask].any()


def test_coded_units_need_terms_without_gaps(central_composite):
    model = PolynomialRegression(terms=[[1, 0], [1, 1]]).fit(*central_composite)
    with pytest.raises(ValueError, match="every divisor of each term"):
        model.summary(units="coded")


def test_aliases_of_a_fractional_factorial(rng):
    a, b = np.tile([[-1, 1, -1, 1], [-1, -1, 1, 1]], 3)
    X = pd.DataFrame({"a": 85 + 5 * a, "b": 175 + 10 * b, "c": 2 + a * b})
    model = PolynomialRegression(2, terms="interactions").fit(X, rng.normal(size=12))
    summary = model.summary(units="coded")
    assert summary.aliases == {"a b": ["c"], "a c": ["b"], "b c": ["a"]}
    assert "dependent: aliased with c" in str(summary)
    assert model.summary().aliases["a b"] == ["intercept", "a", "b", "c"]


def test_aliases_in_original_units(rng):
    x = rng.normal(5, 1, 30)
    X = pd.DataFrame({"x": x, "flag": np.arange(30) % 3 == 0, "zero": 0.0, "twice": 2 * x})
    aliases = PolynomialRegression(3, terms="powers").fit(X, rng.normal(size=30)).summary().aliases
    assert aliases["flag^2"] == aliases["flag^3"] == ["flag"]
    assert aliases["twice^3"] == ["x^3"]
    assert aliases["zero"] == []


def test_targets_appear_under_their_own_names(rng):
    X = rng.normal(size=20)
    Y = pd.DataFrame(rng.normal(size=(20, 2)), columns=["yield", "<b>cost"])
    summary = PolynomialRegression(1).fit(X, Y).summary()
    assert "target yield" in str(summary)
    assert "target &lt;b&gt;cost" in summary._repr_html_()
    frame = summary.to_frame()
    assert frame.loc[("<b>cost", "x0"), "stderr"] == summary.stderr[1, 1]
    single_frame = PolynomialRegression(1).fit(X, Y["yield"]).summary().to_frame()
    pd.testing.assert_frame_equal(single_frame, frame.loc["yield"])
