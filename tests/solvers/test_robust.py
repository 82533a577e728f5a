"""Huber and bisquare fits against published values, statsmodels and their estimating equations."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_close_in_max_norm
from support.datasets import TALL_DATASETS, make_regression_data
from support.reference_solutions import build_design_matrix, evaluate_monomials

from polyreg import PolynomialRegression, PolynomialRidge, PolynomialRobust

pytestmark = pytest.mark.filterwarnings("error::polyreg.exceptions.ConvergenceWarning")

NORMS = {"huber": sm.robust.norms.HuberT(), "bisquare": sm.robust.norms.TukeyBiweight()}
NORMAL_MEDIAN_MAGNITUDE = 0.6744897501960817

each_loss = pytest.mark.parametrize("loss", NORMS)


def make_contaminated_data(rng, row_count, input_count):
    X, y = make_regression_data(rng, row_count, input_count)
    return X, y + 20 * (rng.random(row_count) < 0.1)


def assert_solves_estimating_equations(model, X, y, counts=None):
    """Assert that the scale is the median's, and that Σ w s ψ(r / s) φ = α c."""
    counts = np.ones(len(y), int) if counts is None else counts
    residuals = y - model.predict(X)
    scale = np.median(np.abs(np.repeat(residuals, counts))) / NORMAL_MEDIAN_MAGNITUDE
    assert model.scale_ == pytest.approx(scale, rel=1e-7)
    scores = counts * scale * NORMS[model.loss].psi(residuals / scale)
    design = build_design_matrix(model, X, counts)
    gradient = scores @ design - model.alpha * model.scaled_coef_
    assert np.all(np.abs(gradient) <= 1e-7 * scale * (counts @ np.abs(design)))
    assert not model.fit_intercept or abs(scores.sum()) <= 1e-7 * scale * counts.sum()


@pytest.mark.parametrize(
    ("loss", "coefficients", "scale"),
    [
        ("huber", [-41.02649835, 0.82938433, 0.92606597, -0.12784672], 2.44053609),
        ("bisquare", [-42.28535078, 0.92755732, 0.65071769, -0.11233315], 2.28188133),
    ],
)
def test_stack_loss_reference_values(loss, coefficients, scale):
    dataset = sm.datasets.stackloss.load()
    model = PolynomialRobust(1, loss=loss).fit(dataset.exog, dataset.endog)
    assert [model.intercept_, *model.coef_] == pytest.approx(coefficients, abs=1e-8)
    assert model.scale_ == pytest.approx(scale, abs=1e-8)


@each_loss
@pytest.mark.parametrize(("row_count", "input_count", "degree"), [(50, 1, 3), (3001, 3, 3)])
def test_matches_statsmodels(rng, loss, row_count, input_count, degree):
    X, y = make_contaminated_data(rng, row_count, input_count)
    model = PolynomialRobust(degree, loss=loss).fit(X, y)
    design = sm.add_constant(evaluate_monomials(X, model.powers_))
    reference = sm.RLM(y, design, NORMS[loss]).fit(tol=1e-12, conv="coefs", maxiter=200)
    assert_close_in_max_norm(np.r_[model.intercept_, model.coef_], reference.params, 1e-8)
    assert model.scale_ == pytest.approx(reference.scale, rel=1e-8)
    standard_errors = np.r_[model.intercept_stderr_, model.coef_stderr_]
    assert standard_errors == pytest.approx(reference.bse, rel=1e-7)
    assert_close_in_max_norm(model.compute_robust_weights(X, y), reference.weights, 1e-7)


@given(
    seed=st.integers(0, 2**32),
    loss=st.sampled_from(list(NORMS)),
    alpha=st.sampled_from([0, 0.01, 30]),
    terms=st.sampled_from(["all", "interactions", "powers"]),
    scaler=st.sampled_from(["standard", "minmax", None]),
    scale_terms=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_random_problems_solve_the_estimating_equations(
    seed, loss, alpha, terms, scaler, scale_terms, fit_intercept
):
    rng = np.random.default_rng(seed)
    X, y = make_contaminated_data(rng, 200, 2)
    counts = rng.integers(0, 4, 200)
    model = PolynomialRobust(3, loss=loss, alpha=alpha, terms=terms, scaler=scaler)
    model.set_params(scale_terms=scale_terms, fit_intercept=fit_intercept).fit(X, y, counts)
    assert_solves_estimating_equations(model, X, y, counts)
    design = build_design_matrix(model, X, counts)
    from_scaled = design @ model.scaled_coef_ + model.scaled_intercept_
    assert_close_in_max_norm(from_scaled, model.predict(X), 1e-11)


@pytest.mark.parametrize("name", TALL_DATASETS)
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_defaults_converge_on_real_datasets(load_dataset, name, degree):
    X, y = load_dataset(name)
    if degree == 3:  # thin the largest data sets, to keep the test quick
        X = X[:: 1 + len(X) // 10_000]
        y = y[:: 1 + len(y) // 10_000]
    for loss in NORMS:
        assert_solves_estimating_equations(PolynomialRobust(degree, loss=loss).fit(X, y), X, y)


@each_loss
@pytest.mark.parametrize("outlier", [0, 50, 1e9, 9.97e36, 1e300])
@pytest.mark.parametrize("row_count", [30, 200, 70_000])
def test_exact_data_with_outliers_gives_the_exact_curve(loss, outlier, row_count):
    x = np.linspace(0, 100, row_count)
    curve = 5 + 10 * x + 0.2 * x**2
    y = curve.copy()
    y[5::10] += outlier
    model = PolynomialRobust(2, loss=loss).fit(x, y)
    assert_close_in_max_norm(model.predict(x), curve, 1e-14)
    assert model.scale_ == 0
    assert np.array_equal(model.compute_robust_weights(x, y) < 0.5, y != curve)


@each_loss
@pytest.mark.parametrize("outlier", [1e6, 1e20, 1e300])
def test_size_of_gross_outliers_does_not_matter(rng, loss, outlier):
    X, y = make_regression_data(rng, 300, 2)
    is_outlier = np.arange(300) % 15 == 0
    expected = PolynomialRobust(4, loss=loss).fit(X, np.where(is_outlier, 1e7, y)).predict(X)
    actual = PolynomialRobust(4, loss=loss).fit(X, np.where(is_outlier, outlier, y)).predict(X)
    assert_close_in_max_norm(actual, expected, 1e-8)


@each_loss
def test_large_threshold_gives_least_squares_and_ridge(rng, loss):
    X, y = make_regression_data(rng, 100, 2)
    weights = rng.uniform(0.1, 5, 100)
    model = PolynomialRobust(loss=loss, threshold=1e7).fit(X, y, weights)
    reference = PolynomialRegression().fit(X, y, weights)
    assert_close_in_max_norm(model.coef_, reference.coef_, 1e-11)
    assert model.coef_stderr_ == pytest.approx(reference.coef_stderr_, rel=1e-10)
    model.set_params(alpha=7).fit(X, y, weights)
    assert_close_in_max_norm(model.coef_, PolynomialRidge(alpha=7).fit(X, y, weights).coef_, 1e-11)
    with pytest.raises(ValueError, match="alpha=0"):
        _ = model.coef_stderr_


def test_ill_conditioned_terms_match_a_chebyshev_basis(rng):
    x = np.linspace(3, 9, 600)
    y = np.sin(5 * x) + 0.1 * rng.standard_t(3, 600)
    design = np.polynomial.chebyshev.chebvander(x / 3 - 2, 28)
    reference = sm.RLM(y, design).fit(tol=1e-12, conv="coefs", maxiter=200)
    assert_close_in_max_norm(
        PolynomialRobust(28).fit(x, y).predict(x), reference.fittedvalues, 1e-8
    )
