"""Sequential analysis of variance."""

import numpy as np
import pytest
import statsmodels.api as sm
from support.datasets import make_regression_data
from support.reference_solutions import evaluate_monomials

from polyreg import PolynomialRegression


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_anova_matches_nested_statsmodels_fits(rng, fit_intercept, is_weighted, method):
    X, y = make_regression_data(rng, 60, 2)
    weights = rng.uniform(0.1, 9, 60) if is_weighted else np.ones(60)
    model = getattr(PolynomialRegression(3, fit_intercept=fit_intercept), method)(X, y, weights)
    residual_squares = [weights @ (y - fit_intercept * np.average(y, weights=weights)) ** 2]
    for degree in (1, 2, 3):
        design = evaluate_monomials(X, model.powers_[model.powers_.sum(axis=1) <= degree])
        full_fit = sm.WLS(y, sm.add_constant(design) if fit_intercept else design, weights).fit()
        residual_squares.append(full_fit.ssr)
    anova = model.compute_anova()
    assert anova.sources == ["degree 1", "degree 2", "degree 3", "residual"]
    assert anova.dof.tolist() == [2, 3, 4, full_fit.df_resid]
    assert anova.sum_of_squares == pytest.approx([*-np.diff(residual_squares), full_fit.ssr], 1e-10)
    cubic_test = full_fit.f_test(np.eye(len(full_fit.params))[-4:])
    assert anova.f[2] == pytest.approx(cubic_test.fvalue, 1e-9)
    assert anova.p[2] == pytest.approx(cubic_test.pvalue, 1e-8)
    assert ("uncentered" in str(anova)) != fit_intercept


def test_anova_of_precise_data_on_timestamps(rng):
    seconds = np.arange(3000.0)
    noise = rng.normal(0, 2.0**-10, 3000)
    y = 100 * seconds**2 + noise
    actual = PolynomialRegression(4).fit(1.7e9 + seconds, y).compute_anova()
    expected = PolynomialRegression(4).fit(seconds, y - 100 * seconds**2).compute_anova()
    assert actual.f[2:4] == pytest.approx(expected.f[2:4], 1e-6)


def test_degree_without_independent_terms(rng):
    x = np.tile([0, 1], 10)
    anova = PolynomialRegression(2).fit(x, rng.normal(size=(20, 2))).compute_anova()
    frame = anova.to_frame()
    assert frame.dof.tolist() == [1, 0, 18] * 2
    assert frame.p.isna().tolist() == [False, True, True] * 2
    assert frame.loc[(1, "degree 1"), "f"] == anova.f[1, 0]


def test_anova_is_refused_under_fixed_points(rng):
    model = PolynomialRegression(2, fixed_points=[(0, 0)]).fit(*make_regression_data(rng, 20, 1))
    with pytest.raises(ValueError, match="without fixed_points"):
        model.compute_anova()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_f_does_not_depend_on_the_unit_of_y(rng, scale):
    X, y = make_regression_data(rng, 30, 2)
    expected = PolynomialRegression().fit(X, y).compute_anova().f[:-1]
    actual = PolynomialRegression().fit(X, scale * y).compute_anova().f[:-1]
    assert actual == pytest.approx(expected, 1e-12)
