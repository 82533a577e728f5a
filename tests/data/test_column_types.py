"""Dates, durations and quantities: their conversion, and the checks against the fitted kinds."""

import datetime
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.estimators import ESTIMATORS, compute_output

import polyreg
from polyreg._data.column_types import DATE, DURATION
from polyreg._data.conversion import read_columns, read_values

DAYS = np.arange("2021-01-01", "2021-02-10", dtype="M8[D]")
Y = np.arange(40.0) // 20
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def read_exact_values(values):
    """Return the sum of the high and low part of each value of the first column."""
    columns = read_columns(values, "X")
    highs = np.column_stack(columns.blocks[:1])[:, 0].tolist()
    lows = np.column_stack(columns.get_low_blocks())[:, 0].tolist()
    parts = zip(highs, lows, strict=True)
    return [Fraction(high) + Fraction(low) for high, low in parts]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([np.timedelta64(90, "m"), 2.5], [5400, 2.5]),
        ([np.timedelta64(1500, "ms"), 2], [1.5, 2]),
        ([np.timedelta64(1, "h"), np.timedelta64(-1, "us")], [3600, -1e-6]),
        ([np.datetime64("1970-01-02"), np.timedelta64(1, "h")], [86400, 3600]),
        ([np.datetime64(5, "ns"), True], [5e-9, 1]),
        ([datetime.timedelta(microseconds=-1), pd.Timedelta(1, "ns")], [-1e-6, 1e-9]),
        ([pd.Timestamp("1970-01-01 09:00:01+09:00"), datetime.date(1969, 12, 31)], [1, -86400]),
        ([pd.Period("1970-02"), np.float32(0.5)], [31 * 86400, 0.5]),
        (np.array([1, 2], "M8[ns]"), [1e-9, 2e-9]),
    ],
)
def test_each_column_of_a_list_keeps_its_kind(row, expected):
    assert read_columns([row, row], "X").take_rows(slice(None)).tolist() == [expected, expected]


def test_dates_of_different_units_do_not_overflow():
    dates = [np.datetime64("1500-01-01"), np.datetime64(0, "ns")]
    assert read_exact_values(dates) == [int(dates[0].astype("M8[s]").astype(np.int64)), 0]


def test_integer_beyond_float64_is_reported():
    with pytest.raises(ValueError, match="infinity in row 1"):
        polyreg.StandardScaler().fit([1, 10**400])


def test_column_of_mixed_kinds_is_rejected():
    with pytest.raises(ValueError, match="numbers after durations in row 1"):
        read_columns([np.timedelta64(90, "m"), 2], "X")
    with pytest.raises(ValueError, match="dates after numbers in row 2, column 1"):
        read_columns([[1, 2], [1, None], [1, datetime.date(2020, 1, 1)]], "X")


@quick
@given(st.lists(st.integers(-(2**63) + 1, 2**63 - 1), min_size=1, max_size=4))
def test_integers_and_ticks_lose_no_digits(integers):
    array = np.array(integers)
    for values in (integers, array, array.astype(">i8"), pd.Series(integers, dtype="Int64")):
        assert read_exact_values(values) == integers
    assert read_exact_values(array.view("u8")) == array.view("u8").tolist()
    assert read_exact_values([*integers, 0.5])[:-1] == integers
    assert read_exact_values(pd.DataFrame({"a": array, "b": 0.5})) == integers
    for values in (array.view("M8[ns]"), array.view("m8[ns]"), list(array.view("M8[ns]"))):
        for actual, tick_count in zip(read_exact_values(values), integers, strict=True):
            assert abs(actual - Fraction(tick_count, 10**9)) <= 2.0**-53


@quick
@given(st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)))
def test_dates_are_restored_to_the_microsecond(time):
    date = np.datetime64(time, "us")
    for value in (time, date, pd.Timestamp(time), pd.Timestamp(time, tz="UTC")):
        assert DATE.restore_values(read_values(value, "bounds", DATE)) == date


def test_restore_values_handles_nan_and_long_durations():
    restored = DURATION.restore_values(np.array([-1.5e-6, np.nan]))
    assert restored[0] == np.timedelta64(-1500, "ns")
    assert np.isnat(restored[1])
    assert DURATION.restore_values(np.array([1e12])) == np.timedelta64(10**12, "s")


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_other_kind_is_rejected(estimator_class):
    date_model = pickle.loads(pickle.dumps(estimator_class().fit(DAYS, Y)))
    for years in ([2021], np.array([2021.0])):
        with pytest.raises(ValueError, match="X holds numbers, but held dates"):
            compute_output(date_model, years)
    with pytest.raises(ValueError, match="X holds durations, but held dates"):
        compute_output(date_model, DAYS - DAYS[0])
    with pytest.raises(ValueError, match="X holds dates, but held numbers"):
        compute_output(estimator_class().fit(np.arange(40), Y), DAYS)
    if hasattr(date_model, "partial_fit"):
        with pytest.raises(ValueError, match="column 'when' of X holds numbers, but held dates"):
            date_model.partial_fit(pd.DataFrame({"when": Y}), Y)


@pytest.fixture(params=["astropy", "pint"])
def make_quantity(request):
    if request.param == "astropy":
        return pytest.importorskip("astropy.units").Quantity
    return pytest.importorskip("pint").Quantity


def test_other_unit_is_rejected(make_quantity, tmp_path):
    distances = np.arange(40.0)
    model = polyreg.PolynomialRegression(1).fit(make_quantity(distances, "km"), 2 * distances)
    polyreg.save(model, tmp_path / "model.json")
    model = polyreg.load(tmp_path / "model.json")
    for X in (make_quantity([3], "km"), make_quantity(3, "km"), [make_quantity(3, "km")]):
        assert model.predict(X) == pytest.approx([6])
    meters = make_quantity([3000], "m")
    for X in (meters, [meters], [meters[0]], [[meters[0]]]):
        with pytest.raises(ValueError, match=r"in m(eter)?, but held quantities in k"):
            model.predict(X)
    with pytest.raises(ValueError, match="holds numbers, but held quantities in k"):
        model.predict(distances)


def test_dimensionless_quantity_is_a_number(make_quantity):
    model = polyreg.PolynomialRegression(1).fit(make_quantity([0, 1, 2], ""), [0, 2, 4])
    assert model.predict([3]) == pytest.approx([6])
    with pytest.raises(ValueError, match="quantities in"):
        model.predict(make_quantity([3], "percent"))


def test_scaler_inverts_dates_to_seconds():
    scaler = polyreg.MinMaxScaler().fit(DAYS)
    assert scaler.inverse_transform([0.0]) == DAYS[0].astype("M8[s]").astype(float)


def test_partly_named_columns_must_stay_in_position():
    model = polyreg.PolynomialRidge().fit(pd.DataFrame({"a": Y, 0: -Y}), Y)
    with pytest.raises(ValueError, match="other columns"):
        model.predict(pd.DataFrame({1: Y, "a": -Y}))
