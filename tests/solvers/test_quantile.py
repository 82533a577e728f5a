"""Quantile regression against published values and the optimum of its linear program."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from support.assertions import assert_close_in_max_norm
from support.datasets import TALL_DATASETS, make_regression_data
from support.reference_solutions import build_design_matrix

from polyreg import PolynomialQuantile
from polyreg._solvers import quantile_solver

pytestmark = pytest.mark.filterwarnings("error::polyreg.exceptions.ConvergenceWarning")

TARGET_KINDS = ["heavy_tailed", "heteroscedastic", "discrete", "exact_with_outliers"]


def make_target(rng, X, kind):
    row_count = len(X)
    signal = 3 * np.tanh(X[:, 0]) + X[:, -1]
    if kind == "heavy_tailed":
        return signal + rng.standard_cauchy(row_count)
    if kind == "heteroscedastic":
        return signal + X[:, 0] ** 2 * rng.normal(size=row_count)
    if kind == "discrete":
        return np.round(signal / 3 + 0.4 * rng.normal(size=row_count))
    return 1 + X[:, 0] + 50 * (rng.random(row_count) < 0.2)


def sum_pinball_loss(residuals, quantile, weights=1):
    return np.sum(weights * np.maximum(quantile * residuals, (quantile - 1) * residuals))


def solve_linear_program(design, y, quantile, weights):
    """Return the residuals of an optimal fit, from the multipliers of the dual program."""
    left_vectors, singular_values, _ = np.linalg.svd(design, full_matrices=False)
    basis = left_vectors[:, singular_values > 1e-12 * singular_values[0]] * np.sqrt(len(y))
    bounds = np.c_[(quantile - 1) * weights, quantile * weights]
    result = linprog(-y, A_eq=basis.T, b_eq=np.zeros(basis.shape[1]), bounds=bounds)
    return y + basis @ result.eqlin.marginals


def assert_reaches_the_optimum(model, X, y, weights):
    design = build_design_matrix(model, X, weights)
    if model.fit_intercept:
        design = np.c_[np.ones(len(y)), design]
    optimal_residuals = solve_linear_program(design, y, model.quantile, weights)
    optimum = sum_pinball_loss(optimal_residuals, model.quantile, weights)
    loss = sum_pinball_loss(y - model.predict(X), model.quantile, weights)
    assert loss <= optimum * (1 + 1e-10) + 1e-15 * weights @ np.abs(y)


def test_stack_loss_reference_values():
    dataset = sm.datasets.stackloss.load()
    model = PolynomialQuantile(1).fit(dataset.exog, dataset.endog)
    expected = [-39.68985507, 0.83188406, 0.57391304, -0.06086957]
    assert [model.intercept_, *model.coef_] == pytest.approx(expected, abs=1e-8)


def test_engel_reference_values():
    table = sm.datasets.engel.load().data
    model = PolynomialQuantile(1, quantile=[0.1, 0.5, 0.9]).fit(table.income, table.foodexp)
    assert model.intercept_ == pytest.approx([110.141574, 81.482247, 67.350872], abs=1e-6)
    assert model.coef_[:, 0] == pytest.approx([0.40176576, 0.56018055, 0.68629948], abs=1e-8)


@given(
    seed=st.integers(0, 2**32),
    row_count=st.sampled_from([25, 102, 515]),
    quantile=st.sampled_from([0.01, 0.25, 0.5, 0.99]),
    kind=st.sampled_from(TARGET_KINDS),
    has_tied_inputs=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_random_problems_reach_the_optimum(
    seed, row_count, quantile, kind, has_tied_inputs, fit_intercept
):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 2))
    X = X.round() if has_tied_inputs else X
    y = make_target(rng, X, kind)
    weights = rng.choice([0, 0.01, 1, 1, 1, 30], row_count)
    model = PolynomialQuantile(3, quantile=quantile, fit_intercept=fit_intercept)
    assert_reaches_the_optimum(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("kind", TARGET_KINDS)
@pytest.mark.parametrize("quantile", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_preprocessing_matches_a_direct_solve(rng, monkeypatch, kind, quantile, is_weighted):
    X = rng.normal(size=(20_001, 2))
    X[:, 1] = np.arange(len(X)) % 4000 == 7  # a column that a uniform sample would miss
    y = make_target(rng, X, kind)
    weights = rng.integers(0, 4, len(X)) if is_weighted else None
    model = PolynomialQuantile(2, quantile=quantile)
    residuals = y - model.fit(X, y, weights).predict(X)
    monkeypatch.setattr(quantile_solver, "MIN_PREPROCESSING_ELEMENT_COUNT", np.inf)
    expected_residuals = y - model.fit(X, y, weights).predict(X)
    weights = 1 if weights is None else weights
    expected = sum_pinball_loss(expected_residuals, quantile, weights)
    assert sum_pinball_loss(residuals, quantile, weights) == pytest.approx(expected, rel=1e-10)


def test_preprocessing_solves_only_small_subproblems(rng, monkeypatch):
    row_counts = []
    solve_rows = quantile_solver.QuantileSolver._solve_rows

    def record_and_solve(solver, dataset, *arguments, **keywords):
        row_counts.append(dataset.row_count)
        return solve_rows(solver, dataset, *arguments, **keywords)

    monkeypatch.setattr(quantile_solver.QuantileSolver, "_solve_rows", record_and_solve)
    X, y = make_regression_data(rng, 200_000, 1)
    residuals = y - PolynomialQuantile(3, quantile=0.9).fit(X, y).predict(X)
    assert sum(row_counts) < 30_000
    assert np.sum(residuals < -1e-9) <= 180_000 <= np.sum(residuals < 1e-9)


@pytest.mark.parametrize("name", TALL_DATASETS)
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_defaults_converge_on_real_datasets(load_dataset, name, degree):
    """At the optimum, the quantile lies between the fractions of rows below and not above."""
    X, y = load_dataset(name)
    if degree == 3:  # thin the largest data sets, to keep the test quick
        X = X[:: 1 + len(X) // 10_000]
        y = y[:: 1 + len(y) // 10_000]
    model = PolynomialQuantile(degree, quantile=0.9).fit(X, y)
    residuals = (y - model.predict(X)) / y.std()
    assert np.mean(residuals < -1e-7) <= 0.9 <= np.mean(residuals < 1e-7)
    if X.size * degree**2 < 35_000:
        assert_reaches_the_optimum(model, X, y, np.ones(len(y)))


@pytest.mark.parametrize("row_count", [101, 30_001])
def test_several_quantiles_match_separate_fits(rng, row_count):
    X, y = make_regression_data(rng, row_count, 2)
    model = PolynomialQuantile(quantile=(0.9, 0.2, 0.5)).fit(X, y)
    assert model.coef_.shape == (3, 5)
    scores = []
    for quantile, predictions in zip(model.quantile, model.predict(X).T, strict=True):
        single = PolynomialQuantile(quantile=quantile).fit(X, y)
        assert_close_in_max_norm(predictions, single.predict(X), 1e-9)
        scores.append(single.score(X, y))
    assert model.score(X, y) == pytest.approx(np.mean(scores))
    assert PolynomialQuantile(quantile=[0.5]).fit(X, y).predict(X).shape == (row_count, 1)


@pytest.mark.parametrize("outlier", [1e6, 9.97e36, 1e300])
@pytest.mark.parametrize("row_count", [301, 30_001])
def test_gross_outliers_cost_no_digits(rng, outlier, row_count):
    X, y = make_regression_data(rng, row_count, 2)
    is_outlier = np.arange(row_count) % 15 == 0
    expected = PolynomialQuantile(3).fit(X, np.where(is_outlier, 1e3, y)).predict(X)
    y = np.where(is_outlier, outlier, y)
    assert_close_in_max_norm(PolynomialQuantile(3).fit(X, y).predict(X), expected, 1e-9)


@pytest.mark.parametrize("outlier", [1e6, 9.97e36])
@pytest.mark.parametrize("row_count", [301, 30_001])
def test_extreme_quantile_reaches_gross_outliers(rng, outlier, row_count):
    X, y = make_regression_data(rng, row_count, 1)
    y[::15] = outlier
    predictions = PolynomialQuantile(1, quantile=0.99).fit(X, y).predict(X)
    assert_close_in_max_norm(predictions, np.full(row_count, outlier), 1e-9)


def test_ill_conditioned_terms_reach_the_optimum(rng):
    x = np.linspace(3, 9, 600)
    y = np.sin(5 * x) + 0.1 * rng.standard_t(3, 600)
    design = np.polynomial.chebyshev.chebvander(x / 3 - 2, 25)
    expected = y - solve_linear_program(design, y, 0.5, np.ones(600))
    assert_close_in_max_norm(PolynomialQuantile(25).fit(x, y).predict(x), expected, 1e-8)


@pytest.mark.parametrize("quantile", [0, 1, [], [0.5, 1.5], [[0.5]], None])
def test_invalid_quantile_raises(quantile):
    with pytest.raises(ValueError, match="quantile"):
        PolynomialQuantile(1, quantile=quantile).fit([1, 2, 3], [1, 3, 2])
