"""Inverse prediction for a univariate fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyreg import PolynomialRegression, PolynomialRidge

GRID = np.linspace(-1, 2, 31)


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("sign", [1, -1])
def test_inverse_predict_inverts_predict(offset, sign):
    seconds = np.linspace(0, 60, 41)
    x = offset + seconds
    model = PolynomialRegression(7).fit(x, sign * np.exp(seconds / 20))
    y = model.predict(x)
    assert np.abs(model.inverse_predict(y) - x).max() < 1e-12
    assert isinstance(model.inverse_predict(y[3]), float)


def test_unique_roots_of_a_nonmonotonic_curve():
    model = PolynomialRegression(4).fit(GRID, GRID**2)
    assert model.inverse_predict([2.25, 0]) == pytest.approx([1.5, 0], abs=1e-7)


def test_root_at_a_stationary_inflection_point():
    model = PolynomialRegression(3).fit(GRID, GRID**3)
    assert model.inverse_predict([0, 1]) == pytest.approx([0, 1], abs=1e-5)


def test_several_roots_are_listed_in_the_error():
    model = PolynomialRegression(4).fit(GRID, GRID**2)
    with pytest.raises(ValueError, match=r"more than one root .*row 1.* x = -0\.5, 0\.5"):
        model.inverse_predict([4, 0.25])


def test_value_without_a_root_is_rejected():
    model = PolynomialRegression(4).fit(GRID, GRID**2)
    with pytest.raises(ValueError, match=r"no root for y = 5 .* range -1 to 2"):
        model.inverse_predict(5)


def test_constant_curve_is_rejected():
    with pytest.raises(ValueError, match="constant"):
        PolynomialRegression().fit(GRID, 0 * GRID).inverse_predict(0)


def test_fitted_readings_beyond_the_curve_are_inverted():
    y = np.array([0.1, 0.9, 2.1, 2.9, 4.2])
    model = PolynomialRegression(1).fit(np.arange(5.0), y)
    assert model.inverse_predict(y) == pytest.approx(y / 1.02, abs=1e-14)
    with pytest.raises(ValueError, match=r"no root for y = 4\.3 .*bounds"):
        model.inverse_predict(4.3)


@given(
    seed=st.integers(0, 1000),
    degree=st.integers(1, 3),
    offset=st.sampled_from([0, -40, 1.7e9]),
    sign=st.sampled_from([1, -1]),
    alpha=st.sampled_from([0, 1]),
)
def test_every_fitted_reading_of_a_monotonic_curve_is_inverted(seed, degree, offset, sign, alpha):
    x = np.linspace(0, 10, 30)
    y = sign * (x + 0.02 * x**2 + np.random.default_rng(seed).normal(0, 0.1, 30))
    model = PolynomialRidge(degree, alpha=alpha).fit(x + offset, y)
    actual = model.predict(model.inverse_predict(y))
    assert actual == pytest.approx(y, abs=1e-13 + 1e-15 * abs(offset))


def test_extension_adds_no_second_root():
    y = GRID**2
    y[-2] = 4.3
    model = PolynomialRegression(2).fit(GRID, y)
    roots = model.inverse_predict([3, 4.3])
    assert roots.min() > 1
    assert model.predict(roots) == pytest.approx([3, 4.3], 1e-14)


def test_extension_stops_at_a_turning_point():
    x = np.r_[np.linspace(0, 0.9, 20), 0.9, 0.9]
    y = 1 - (x - 1) ** 2 + np.r_[np.zeros(20), 0.1, -0.1]
    model = PolynomialRegression(2).fit(x, y)
    assert model.inverse_predict(0.9975) == pytest.approx(0.95, 1e-10)
    with pytest.raises(ValueError, match=r"no root .* range 0 to 1,"):
        model.inverse_predict(y.max())


@pytest.mark.parametrize(
    ("bounds", "y", "expected"),
    [
        ((0, None), 0.25, 0.5),
        ((None, 0), 0.25, -0.5),
        ([0, 1000], 1e4, 100),
        (np.array([-1e30, 0]), 0.25, -0.5),
        ((0, 1e30), 1e40, 1e20),
    ],
)
def test_bounds_select_and_extend_the_range(bounds, y, expected):
    model = PolynomialRegression(2).fit(GRID, GRID**2)
    assert model.inverse_predict(y, bounds) == pytest.approx(expected, 1e-12)


def test_bounds_allow_a_single_point_calibration():
    model = PolynomialRegression(1, fit_intercept=False).fit([5, 5], [9.9, 10.1])
    assert model.inverse_predict(3, bounds=(0, 10)) == pytest.approx(1.5, 1e-14)


@pytest.mark.parametrize("bounds", [1, (1,), (0, 1, 2), (0, np.inf), (np.nan, 1), (2, 1), "ab"])
def test_invalid_bounds_are_rejected(bounds):
    with pytest.raises(ValueError, match="bounds must"):
        PolynomialRegression(1).fit(GRID, GRID).inverse_predict(0.5, bounds)


def test_out_of_range_values_become_nan():
    model = PolynomialRegression(2).fit(GRID, GRID**2)
    actual = model.inverse_predict([-1, 2.25, 9], out_of_range="nan")
    np.testing.assert_allclose(actual, [np.nan, 1.5, np.nan], 1e-14)
    with pytest.raises(ValueError, match="more than one root"):
        model.inverse_predict([9, 0.25], out_of_range="nan")
    with pytest.raises(ValueError, match="out_of_range must be one of"):
        model.inverse_predict(2, out_of_range="clip")


@pytest.mark.parametrize("start", [np.datetime64("2025-01-01"), np.timedelta64(0, "D")])
def test_times_are_returned_as_times(start):
    model = PolynomialRegression(1).fit(start + np.arange(10).astype("m8[D]"), 2.0 * np.arange(10))
    expected = start + np.timedelta64(60, "h")
    assert abs(model.inverse_predict(5) - expected) <= np.timedelta64(1, "us")
    times = model.inverse_predict([5, 30, 99], (start, start + np.timedelta64(20, "D")), "nan")
    assert np.isnat(times).tolist() == [False, False, True]
    assert model.predict(times[:2]) == pytest.approx([5, 30], 1e-10)
    with pytest.raises(ValueError, match="bounds holds numbers"):
        model.inverse_predict(5, bounds=(0, 1))


def test_errors_give_dates_as_dates():
    model = PolynomialRegression(1).fit(pd.date_range("2025-01-01", periods=10), np.arange(10))
    with pytest.raises(ValueError, match="range 2025-01-01 to 2025-01-10"):
        model.inverse_predict(20)
