"""The rank of inputs that are rounded, nearly collinear or extremely weighted."""

import io

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.reference_solutions import solve_with_mpmath

from polyreg import PolynomialRegression
from polyreg.exceptions import PrecisionError

pytestmark = pytest.mark.cpu_levels

PINNED_X = np.arange(10.0)
PINNED_Y = np.array([0.0, 3, 1, 4, 1, 5, 9, 2, 6, 5])
PINNED_COEFFICIENTS = [1.05746346, 0.00342907, -0.0065774]


def make_temperatures(rng, row_count=500):
    """Return a temperature in °C and in °F, and a quadratic response."""
    celsius = rng.uniform(-10, 35, row_count)
    y = celsius + 0.05 * celsius**2 + rng.normal(size=row_count)
    return np.c_[celsius, 1.8 * celsius + 32], y


@pytest.mark.parametrize("decimal_count", range(3, 13))
@pytest.mark.parametrize(("degree", "row_count"), [(1, 500), (3, 30), (3, 500), (6, 20_000)])
def test_input_repeated_up_to_printed_decimals_is_dropped(rng, decimal_count, degree, row_count):
    X, y = make_temperatures(rng, row_count)
    X = X.round(decimal_count)
    model = PolynomialRegression(degree).fit(X, y)
    assert model.rank_ == degree
    new_rows, _ = make_temperatures(rng)
    expected = PolynomialRegression(degree).fit(X[:, 0], y).predict(new_rows[:, 0].round(1))
    assert_close_in_max_norm(model.predict(new_rows.round(1)), expected, 1e-10)


@pytest.mark.parametrize("number_format", ["%.6g", "%.9g", "%.7e", "%.15g"])
def test_input_repeated_up_to_significant_digits_is_dropped(rng, number_format):
    X, y = make_temperatures(rng)
    text = io.StringIO()
    np.savetxt(text, X, fmt=number_format)
    model = PolynomialRegression(3).fit(np.loadtxt(io.StringIO(text.getvalue())), y)
    assert model.rank_ == 3


@pytest.mark.parametrize("decimal_count", [1, 2])
@pytest.mark.parametrize("degree", [3, 12])
def test_coarsely_repeated_input_is_not_refused(rng, decimal_count, degree):
    X, y = make_temperatures(rng, 3000)
    X = X.round(decimal_count)
    model = PolynomialRegression(degree).fit(X, y)
    assert model.score(X, y) > 0.998
    assert np.isfinite(model.coef_stderr_).sum() == model.rank_


@pytest.mark.parametrize("terms", ["all", "interactions", "powers"])
def test_stream_drops_repeated_input(rng, terms):
    X, y = make_temperatures(rng, 300_000)
    X = X.round(6)
    model = PolynomialRegression(3, terms=terms)
    for rows in np.split(np.arange(len(X)), 3):
        model.partial_fit(X[rows], y[rows])
    expected = PolynomialRegression(3, terms=terms).fit(X, y)
    assert model.rank_ == expected.rank_ == (2 if terms == "interactions" else 3)
    assert_close_in_max_norm(model.predict(X), expected.predict(X), 1e-9)


def test_concrete_with_age_in_weeks(load_dataset):
    X, y = load_dataset("concrete")
    extended = np.c_[X, (X[:, -1] / 7).round(6)]
    model = PolynomialRegression(3).fit(extended, y)
    expected = PolynomialRegression(3).fit(X, y)
    assert model.rank_ == expected.rank_
    assert model.score(extended, y) == pytest.approx(expected.score(X, y), abs=1e-12)
    assert round(model.score(extended, y), 3) == 0.926


@pytest.mark.parametrize("final_dtype", ["f4", "f8"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_float32_fractions_that_sum_to_one(rng, final_dtype, method):
    X = rng.dirichlet([2, 2, 2], 300).astype("f4").astype(final_dtype)
    y = X @ [1, 2, 3] + rng.normal(0, 0.05, 300)
    model = getattr(PolynomialRegression(2), method)(X, y)
    assert model.rank_ == 5
    assert model.predict([[0.333, 0.333, 0.333]])[0] == pytest.approx(1.998, abs=0.05)


def test_float32_square_of_another_input_is_dropped(rng):
    x = rng.uniform(1, 3, 400).astype("f4")
    model = PolynomialRegression(2).fit(np.c_[x, x * x], np.sin(x))
    assert model.rank_ == 4


@pytest.mark.parametrize("x", [np.arange(101) / 100, np.linspace(1990, 2010, 300).astype("f4")])
def test_few_digits_do_not_drop_high_powers(rng, x):
    assert PolynomialRegression(25).fit(x, rng.normal(size=len(x))).rank_ == 25


@pytest.mark.parametrize(("degree", "rank"), [(1, 2), (2, 5), (3, 9)])
@pytest.mark.parametrize("decimal_count", [3, 16])
def test_small_difference_of_timestamps_is_kept(rng, degree, rank, decimal_count):
    start = 1.7e9 + rng.uniform(0, 86400, 500)
    X = np.c_[start, start + rng.exponential(0.01, 500)].round(decimal_count)
    y = (100 * (X[:, 1] - X[:, 0])) ** degree
    model = PolynomialRegression(degree).fit(X, y)
    assert model.rank_ == rank
    assert_close_in_max_norm(model.predict(X), y, 1e-8)


@pytest.mark.parametrize("weight", [1e12, 1e20, 1e30, 1e40])
def test_dominant_weights_do_not_hide_terms(weight):
    weights = np.r_[weight, np.ones(8), weight]
    model = PolynomialRegression(3).fit(PINNED_X, PINNED_Y, weights)
    assert model.coef_ == pytest.approx(PINNED_COEFFICIENTS, abs=1e-8)


@pytest.mark.parametrize(("weight", "copy_count"), [(1e80, 1), (1e30, 100), (1e60, 100)])
def test_weights_beyond_precision_are_refused(weight, copy_count):
    weights = np.r_[weight, np.ones(8), weight]
    arguments = [np.tile(values, copy_count) for values in (PINNED_X, PINNED_Y, weights)]
    with pytest.raises(PrecisionError):
        PolynomialRegression(3).fit(*arguments)


def test_decaying_weights_leave_dependent_terms_dropped(rng):
    X = np.c_[rng.normal(size=2000), rng.integers(0, 2, 2000)]
    y = X[:, 0] * X[:, 1] + rng.normal(size=2000)
    weights = 0.9 ** np.arange(2000)
    model = PolynomialRegression(2).fit(X, y, weights)
    assert model.rank_ == 4
    independent = PolynomialRegression(terms=[[1, 0], [0, 1], [2, 0], [1, 1]]).fit(X, y, weights)
    fitted, _ = solve_with_mpmath(independent, X[:400], y[:400], weights[:400])
    assert_close_in_max_norm(model.predict(X[:400]), fitted, 1e-12)


def test_small_deviation_from_a_set_point_is_kept(rng):
    set_points = rng.integers(10, 90, 500) / 10
    deviations = rng.normal(0, 1e-5, 500)
    model = PolynomialRegression(1).fit(np.c_[set_points, set_points + deviations], deviations)
    assert model.coef_ == pytest.approx([-1, 1], abs=1e-9)


def test_constant_column_does_not_hide_timestamps(rng):
    seconds = rng.uniform(0, 1000, 500)
    X = np.c_[np.full(500, 0.7), 1.7e9 + seconds]
    assert PolynomialRegression(1, fit_intercept=False).fit(X, seconds).coef_[1] == pytest.approx(1)
