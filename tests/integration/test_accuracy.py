"""Least squares and ridge against known answers, mpmath and the SVD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import build_design_matrix, solve_with_mpmath

from polyreg import PolynomialRegression, PolynomialRidge

pytestmark = pytest.mark.cpu_levels

MAX_DEGREE_BY_INPUT_COUNT = {1: 12, 2: 5, 3: 3}


def compute_rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_exact_cubic_is_recovered():
    x = np.arange(0.0, 1001, 10)
    model = PolynomialRegression(3).fit(x, (x - 100) * (x - 500) * (x - 900) / 1e6)
    expected = [-45, 0.59, -1.5e-3, 1e-6]
    assert np.r_[model.intercept_, model.coef_] == pytest.approx(expected, rel=1e-13)


def test_cubic_in_calendar_years():
    years = np.arange(1990.0, 2025)
    t = years - 2007
    y = 5 + 0.5 * t - 0.02 * t**2 + 0.003 * t**3
    model = PolynomialRegression(3).fit(years, y)
    assert compute_rmse(model, years, y) < 1e-12
    assert model.coef_ == pytest.approx([36333.221, -18.083, 0.003], rel=1e-12)


def test_quadratic_in_unix_timestamps():
    t = np.arange(60.0)
    timestamps = 1.7e9 + t
    y = 3 + 0.5 * t + 0.25 * t**2
    assert compute_rmse(PolynomialRegression(2).fit(timestamps, y), timestamps, y) < 1e-12


def test_degree_30_reaches_the_known_rmse():
    x = np.linspace(-1, 1, 200)
    y = np.sin(20 * x)
    model = PolynomialRegression(30).fit(x, y)
    assert compute_rmse(model, x, y) == pytest.approx(6.1157e-5, rel=1e-4)


@pytest.mark.parametrize("degree", [15, 25, 40, 50])
@pytest.mark.parametrize("row_count", [400, 20_000])
def test_high_degrees_match_chebyshev_fit(rng, degree, row_count):
    x = np.linspace(3, 9, row_count)
    y = np.sin(8 * x) + 0.1 * rng.normal(size=row_count)
    model = PolynomialRegression(degree).fit(x, y)
    assert model.rank_ == degree
    assert_close_in_max_norm(model.predict(x), np.polynomial.Chebyshev.fit(x, y, degree)(x), 1e-9)


def test_degree_90_raises_precision_error(rng):
    x = np.linspace(0, 1, 500)
    with pytest.raises(ValueError, match="too ill-conditioned"):
        PolynomialRegression(90).fit(x, rng.normal(size=500))


def test_float32_inputs_with_large_offset(rng):
    X = (rng.normal(size=(500_000, 2)) + 2000).astype("f4")
    model = PolynomialRegression(1).fit(X, (X.astype(float) - 2000) @ [1, 2])
    assert model.coef_ == pytest.approx([1, 2], rel=1e-15)


def test_terms_with_gaps_are_not_shifted():
    x = np.arange(11.0)
    model = PolynomialRegression(terms=[[2]]).fit(x, 1 + x**2)
    assert (model.intercept_, *model.coef_) == pytest.approx((1, 1), rel=1e-15)


@pytest.mark.parametrize("outlier_rows", [slice(0, 1), slice(0, 150), slice(None, None, 2)])
@pytest.mark.parametrize("magnitude", [1e2, 1e5])
def test_outliers_in_the_normalization_sample(rng, outlier_rows, magnitude):
    x, y = rng.normal(size=(2, 400))
    x[outlier_rows] = magnitude * (1 + rng.random(len(x[outlier_rows])))
    model = PolynomialRegression(4).fit(x, y)
    assert model.rank_ == 4
    assert_close_in_max_norm(model.predict(x), solve_with_mpmath(model, x, y)[0], 1e-10)


@pytest.mark.parametrize("unit", [1e-150, 1e-30, 1e30, 1e150])
def test_extreme_units(rng, unit):
    X, y = make_regression_data(rng, 200, 2)
    X_scaled = X * [unit, 1 / unit]
    for model in (PolynomialRegression(4), PolynomialRidge(4)):
        expected = model.fit(X, y).predict(X)
        actual = model.fit(X_scaled, y * unit).predict(X_scaled) / unit
        assert_close_in_max_norm(actual, expected, 1e-12)
    model = PolynomialRidge(2, scaler=None).fit(X_scaled, y)
    expected, _ = solve_with_mpmath(model, X_scaled, y, precision=900)
    assert_close_in_max_norm(model.predict(X_scaled), expected, 1e-12)


@st.composite
def draw_problem(draw):
    """Draw an unfitted model, X, y and weights, with 60 rows at arbitrary offsets and scales."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    input_count = draw(st.integers(1, 3))
    degree = draw(st.integers(1, MAX_DEGREE_BY_INPUT_COUNT[input_count]))
    distribution = draw(st.sampled_from(["normal", "lognormal", "uniform", "standard_cauchy"]))
    if distribution == "standard_cauchy":
        degree = min(degree, 5)
    standardized = getattr(rng, distribution)(size=(60, input_count))
    terms = draw(st.sampled_from(["all", "interactions", "powers", "explicit"]))
    if terms == "explicit":
        exponents = rng.integers(0, 3, (4, input_count)) + np.eye(1, input_count, dtype=int)
        terms = np.unique(exponents, axis=0)
    parameters = {
        "degree": degree,
        "terms": terms,
        "scaler": draw(st.sampled_from(["standard", "minmax", None])),
        "fit_intercept": draw(st.integers(0, 3)) > 0,
    }

    is_translation_invariant = parameters["fit_intercept"] and isinstance(terms, str)
    max_log10_offset = 7 if is_translation_invariant else 0.5
    offset = 10 ** rng.uniform(-1, max_log10_offset, input_count)
    X = (standardized + offset) * 10 ** rng.uniform(-6, 6, input_count)
    noise = draw(st.sampled_from([0, 0.1]))
    y = np.tanh(standardized.sum(axis=1)) + noise * rng.normal(size=60)
    weight_choices = [np.ones(60), rng.integers(0, 4, 60), 10 ** rng.uniform(-3, 3, 60)]
    weights = draw(st.sampled_from(weight_choices))
    if draw(st.booleans()):
        return PolynomialRegression(**parameters), X, y, weights
    alpha = 10 ** rng.uniform(-8, 3)
    scale_terms = draw(st.booleans())
    return PolynomialRidge(alpha=alpha, scale_terms=scale_terms, **parameters), X, y, weights


@given(draw_problem(), st.sampled_from([1, 1, 200]))
def test_random_problems_match_mpmath(problem, copy_count):
    model, X, y, weights = problem
    model.fit(np.tile(X, (copy_count, 1)), np.tile(y, copy_count), np.tile(weights, copy_count))
    fitted_values, coefficients = solve_with_mpmath(model, X, y, weights * copy_count, 400)
    assert_close_in_max_norm(model.predict(X)[weights > 0], fitted_values[weights > 0], 1e-9)
    assert_close_in_max_norm(model.scaled_coef_, coefficients, 1e-7)


@given(draw_problem())
def test_fit_is_invariant_to_row_order_and_units(problem):
    model, X, y, weights = problem
    X_weighted = X[weights > 0]
    expected = model.fit(X, y, weights).predict(X_weighted)
    order = np.argsort(X[:, 0])
    model.fit(X[order], y[order], weights[order])
    assert_close_in_max_norm(model.predict(X_weighted), expected, 1e-10)
    if model.scaler is not None:
        units = 2.0 ** np.array([40, -70, 3])[: X.shape[1]]
        model.fit(X * units, 3 * y, weights)
        assert_close_in_max_norm(model.predict(X_weighted * units), 3 * expected, 1e-10)


@pytest.mark.parametrize("name", ["concrete", "ccpp", "airfoil", "california_housing", "diamonds"])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_real_datasets_match_svd(load_dataset, name, degree):
    X, y = load_dataset(name)
    for model in (PolynomialRegression(degree), PolynomialRidge(degree)):
        design = build_design_matrix(model.fit(X, y), X)
        design -= design.mean(axis=0)
        norms = np.linalg.norm(design, axis=0)
        penalty_rows = np.sqrt(getattr(model, "alpha", 0)) * np.eye(len(norms))
        stacked_design = np.vstack([design, penalty_rows]) / norms
        stacked_target = np.r_[y - y.mean(), np.zeros(len(norms))]
        coefficients = np.linalg.lstsq(stacked_design, stacked_target, rcond=1e-14)[0] / norms
        assert_close_in_max_norm(model.predict(X), design @ coefficients + y.mean(), 1e-8)
