"""`fit_rolling`: the windows, and accuracy along a long series."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter
from support.batch_assertions import assert_matches_single_fit

import polyreg
from polyreg.exceptions import InvalidValueError


def test_evenly_spaced_windows_equal_the_savitzky_golay_filter(rng):
    y = rng.normal(size=300)
    batch = polyreg.fit_rolling(0.5 * np.arange(300), y, 3, window=21, center=True)
    interior = slice(10, -10)
    np.testing.assert_allclose(batch.predict()[interior], savgol_filter(y, 21, 3)[interior])
    slopes = savgol_filter(y, 21, 3, deriv=1, delta=0.5)
    np.testing.assert_allclose(batch.gradient()[interior], slopes[interior])


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("window", [3, 4, 11, 500])
def test_row_windows_are_those_of_pandas(rng, window, center):
    y = rng.normal(size=50)
    y[[4, 20, 21]] = np.nan
    batch = polyreg.fit_rolling(np.arange(50), y, 0, window, center=center, min_periods=3)
    expected = pd.Series(y).rolling(window, center=center, min_periods=3).mean()
    np.testing.assert_allclose(batch.predict(), expected, atol=1e-14)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize(
    "window",
    [datetime.timedelta(seconds=6), np.timedelta64(7, "s"), pd.Timedelta("4500ms")],
    ids=repr,
)
def test_duration_windows_are_those_of_pandas(rng, window, unit, center):
    times = np.datetime64("2026-01-01", "s") + np.cumsum(rng.integers(0, 4, 80)).astype("m8[s]")
    y = rng.normal(size=80)
    batch = polyreg.fit_rolling(times.astype(f"datetime64[{unit}]"), y, 0, window, center=center)
    series = pd.Series(y, times.astype("datetime64[ns]"))
    expected = series.rolling(pd.Timedelta(window), center=center).mean()
    np.testing.assert_allclose(batch.intercept_, expected, atol=1e-14)


def test_missing_times_have_no_window():
    times = np.array(["NaT", 0, 1, "NaT", 2, 9], "datetime64[D]")
    batch = polyreg.fit_rolling(times, np.arange(6), 0, datetime.timedelta(days=2))
    np.testing.assert_array_equal(batch.intercept_, [np.nan, 1, 1.5, np.nan, 3, 5])


def test_accuracy_does_not_decay_along_the_series(rng):
    x = 1.7e9 + np.cumsum(rng.exponential(size=50_000))
    y = np.cumsum(rng.normal(size=len(x)))
    y[100] = 1e15
    y[rng.random(len(y)) < 0.05] = np.nan
    weights = rng.uniform(size=len(x))
    batch = polyreg.fit_rolling(x, y, 2, 51, sample_weight=weights)
    predictions = batch.predict()
    for row in (0, 1, 2, 3, 49, 50, 151, 25_000, 49_998, 49_999):
        rows = slice(max(row - 50, 0), row + 1)
        model = assert_matches_single_fit(batch, row, x[rows], y[rows], weights[rows], degree=2)
        expected = np.nan if model is None else model.predict(x[row : row + 1])[0]
        np.testing.assert_allclose(predictions[row], expected, rtol=1e-10)


def test_invalid_arguments():
    x = np.arange(5.0)
    day = np.timedelta64(1, "D")
    with pytest.raises(ValueError, match="window=2 is too short: each fit needs 3 rows"):
        polyreg.fit_rolling(x, x, 2, 2)
    with pytest.raises(ValueError, match="window"):
        polyreg.fit_rolling(x, x, 1, 2.5)
    with pytest.raises(ValueError, match="x must hold dates or durations, not numbers"):
        polyreg.fit_rolling(x, x, 1, day)
    with pytest.raises(ValueError, match="positive duration"):
        polyreg.fit_rolling(np.arange(5) * day, x, 1, -day)
    with pytest.raises(InvalidValueError, match="decreases in row 3"):
        polyreg.fit_rolling(np.array([0, 1, 3, 2, 4]) * day, x, 1, day)
    with pytest.raises(InvalidValueError, match="y contains infinity in row 4"):
        polyreg.fit_rolling(x, [0, 1, 2, 3, np.inf], 1, 3)


@pytest.mark.parametrize("center", [False, True])
def test_window_longer_than_the_range_of_the_time_unit(center):
    times = np.arange(4).astype("datetime64[D]").astype("datetime64[ns]")
    batch = polyreg.fit_rolling(times, np.ones(4), 0, datetime.timedelta(10**6), center=center)
    assert batch.n_samples_.tolist() == ([4, 4, 4, 4] if center else [1, 2, 3, 4])
