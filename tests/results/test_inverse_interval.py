"""Calibration intervals."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from support.datasets import load_nist_dataset

from polyreg import PolynomialRegression


def test_pontius_interval(data_directory):
    X, y, _, _ = load_nist_dataset(data_directory, "Pontius")
    interval = PolynomialRegression(2).fit(X, y).inverse_predict_interval(1)
    assert interval == pytest.approx((1372641.752, 1373822.075), abs=5e-4)


@pytest.mark.parametrize("replicate_count", [1, 5])
@pytest.mark.parametrize("slope", [2, -0.3])
def test_straight_line_gives_fiellers_interval(rng, replicate_count, slope):
    x = np.linspace(0, 10, 15)
    y = 1 + slope * x + rng.normal(0, 0.3, 15)
    line = sm.OLS(y, sm.add_constant(x)).fit()
    model = PolynomialRegression(1).fit(x, y)
    lower, upper = model.inverse_predict_interval(y, 0.9, replicate_count)
    t_squared = stats.t.ppf(0.95, 13) ** 2
    for row, reading in enumerate(y):
        # The limits solve the quadratic equation [1, x] A [1, x]ᵀ = 0.
        residual = line.params - [reading, 0]
        form = np.outer(residual, residual) - t_squared * line.cov_params()
        form[0, 0] -= t_squared * line.scale / replicate_count
        expected = np.sort(np.roots([form[1, 1], 2 * form[0, 1], form[0, 0]]))
        assert [lower[row], upper[row]] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    "parameters", [{}, {"absolute_sigma": True}, {"fixed_points": [(0, 0)]}], ids=str
)
def test_limits_lie_on_the_prediction_band(rng, parameters):
    x = np.linspace(1, 10, 30)
    weights = 1 / (0.02 * x) ** 2
    y = x + 0.1 * x**2 + rng.normal(0, weights**-0.5)
    model = PolynomialRegression(3, **parameters).fit(x, y, weights)
    lower, upper = model.inverse_predict_interval(y, sample_weight=weights)
    assert model.predict_interval(lower, sample_weight=weights)[1] == pytest.approx(y, 1e-12)
    assert model.predict_interval(upper, sample_weight=weights)[0] == pytest.approx(y, 1e-12)
    with pytest.raises(ValueError, match="needs the new rows' sample_weight"):
        model.inverse_predict_interval(y)


def test_insignificant_slope_gives_an_unbounded_interval():
    model = PolynomialRegression(1).fit(np.arange(6), [0, 1, 0, 1, 0, 1])
    assert model.inverse_predict_interval(0.5) == (-np.inf, np.inf)
    assert model.inverse_predict_interval(0.5, bounds=(0, 5)) == (0, 5)


def test_exact_fit_gives_a_single_point():
    model = PolynomialRegression(1).fit(np.arange(5), 2 * np.arange(5))
    assert model.inverse_predict_interval(3) == pytest.approx((1.5, 1.5), 1e-13)


def test_out_of_range_readings_become_nan(rng):
    x = np.arange(10.0)
    model = PolynomialRegression(1).fit(x, x + rng.normal(0, 0.1, 10))
    limits = model.inverse_predict_interval([50, 5], out_of_range="nan")
    assert np.isnan(limits).tolist() == [[True, False], [True, False]]
    assert np.isnan(model.inverse_predict_interval(50, out_of_range="nan")).all()
    assert np.shape(model.inverse_predict_interval([])) == (2, 0)


def test_interval_of_dates(rng):
    start = np.datetime64("2025-01-01")
    days = np.arange(20)
    y = days + rng.normal(0, 0.3, 20)
    limits = (
        PolynomialRegression(2).fit(start + days.astype("m8[D]"), y).inverse_predict_interval(10)
    )
    expected = PolynomialRegression(2).fit(days, y).inverse_predict_interval(10)
    assert (np.array(limits) - start) / np.timedelta64(1, "D") == pytest.approx(expected, 1e-9)
