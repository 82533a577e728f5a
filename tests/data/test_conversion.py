"""Every supported container, dtype and memory layout gives the same result."""

import datetime
import decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import insert_invalid_value, make_regression_data
from support.estimators import ESTIMATORS, MODELS, compute_output, make_integer_data

import polyreg
from polyreg._data.conversion import read_columns


def to_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def to_unaligned(X):
    return np.frombuffer(b"-" + X.tobytes(), float, offset=1).reshape(X.shape)


def to_chunked_arrow_table(X):
    chunks = [pa.table(list(rows.T.copy()), names=list("abc")) for rows in (X[:9], X[9:])]
    return pa.concat_tables(chunks)


LOSSLESS_DTYPES = ["i1", "u2", ">i4", "i8", ">f8", "g", "O"]
CONVERTERS = {
    **{dtype: partial(np.array, dtype=dtype) for dtype in LOSSLESS_DTYPES},
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": to_read_only,
    "unaligned": to_unaligned,
    "empty mask": np.ma.array,
    "lists": lambda X: X.tolist(),
    "decimals": lambda X: [[decimal.Decimal(value) for value in row] for row in X.tolist()],
    "records": lambda X: np.rec.fromarrays(X.T, formats="i2,f8,u1"),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float64", 2: "int8[pyarrow]"}),
    "ordered": lambda X: pd.DataFrame(X).astype({1: pd.CategoricalDtype(ordered=True)}),
    "arrow": to_chunked_arrow_table,
}


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_input_containers_give_identical_results(rng, estimator_class):
    X, y = make_integer_data(rng)
    expected = compute_output(estimator_class().fit(X, y), X)
    for name, convert in CONVERTERS.items():
        estimator = estimator_class().fit(convert(X), y)
        assert np.array_equal(compute_output(estimator, convert(X)), expected), name
    for dtype in ("f2", "f4", ">f4"):
        estimator = estimator_class().fit(X.astype(dtype), y)
        assert_close_in_max_norm(compute_output(estimator, X.astype(dtype)), expected, 1e-7)


@pytest.mark.parametrize("model_class", MODELS)
def test_target_and_weight_containers_give_identical_results(rng, model_class):
    X, y = make_integer_data(rng)
    weights = np.arange(150) % 3
    expected = compute_output(model_class().fit(X, y, weights), X)
    for convert in (list, pd.Series, pa.array, partial(np.array, dtype=">i2")):
        model = model_class().fit(X, convert(y), convert(weights))
        assert np.array_equal(compute_output(model, X), expected)


@pytest.mark.parametrize("model_class", MODELS)
def test_1d_input_is_one_column(rng, model_class):
    X, y = make_integer_data(rng)
    actual = compute_output(model_class().fit(X[:, 0], y), X[:, 0])
    expected = compute_output(model_class().fit(X[:, :1], y), X[:, :1])
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("model_class", MODELS)
def test_empty_input_gives_empty_output(rng, model_class):
    X, y = make_integer_data(rng)
    assert len(compute_output(model_class().fit(X, y), X[:0])) == 0


def test_dates_and_durations_are_converted_to_seconds():
    days = np.arange("2024-01-01", "2024-02-10", dtype="M8[D]")
    seconds = days.astype("M8[s]").astype(float)
    y = np.sin(np.arange(40) / 9)
    model = polyreg.PolynomialRegression(4).fit(seconds, y)
    time_zone = datetime.timezone(datetime.timedelta(hours=9))
    localized = pd.Series(days).dt.tz_localize("UTC").dt.tz_convert(time_zone)
    representations = [
        days,
        days.astype("M8[ns]"),
        days.astype(">M8[ms]"),
        days.tolist(),
        days.astype("M8[s]").tolist(),
        localized,
        localized.to_frame(),
        pd.DatetimeIndex(localized),
        localized.array,
        pd.PeriodIndex(days, freq="D"),
        pa.array(days),
    ]
    date_model = polyreg.PolynomialRegression(4).fit(days, y)
    for X in representations:
        assert np.array_equal(polyreg.PolynomialRegression(4).fit(X, y).coef_, model.coef_)
        assert np.array_equal(date_model.predict(X), model.predict(seconds))
    durations = days - np.datetime64(0, "h")
    assert np.array_equal(polyreg.PolynomialRegression(4).fit(durations, y).coef_, model.coef_)
    mixed_frame = pd.DataFrame({"when": days.astype("M8[us]"), "flag": y > 0, "size": y})
    assert polyreg.StandardScaler().fit(mixed_frame).mean_[0] == seconds.mean()


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_polars_frames(rng, estimator_class):
    pl = pytest.importorskip("polars", reason="polars has no wheels for free-threaded Python")
    X, y = make_integer_data(rng)
    frame = pl.DataFrame(X, list("abc")).with_columns(
        pl.from_epoch(pl.col("a").cast(int)), pl.col("c").cast(pl.Int16)
    )
    estimator = estimator_class().fit(frame, pl.Series(y))
    expected = compute_output(estimator_class().fit(X, y), X)
    assert np.array_equal(compute_output(estimator, frame), expected)
    assert list(estimator.feature_names_in_) == list("abc")
    frame_with_null = pl.DataFrame(insert_invalid_value(X, np.nan), list("abc")).fill_nan(None)
    with pytest.raises(ValueError, match=r"null .* row 77, column 'b'"):
        estimator.fit(frame_with_null, y)


def test_memory_mapped_arrays_are_read_in_place(rng, tmp_path):
    X, y = make_regression_data(rng, 100_000, 3)
    np.save(tmp_path / "table.npy", np.c_[X, y])
    table = np.load(tmp_path / "table.npy", mmap_mode="r")
    model = polyreg.PolynomialRidge().fit(table[:, :3], table[:, 3])
    expected = polyreg.PolynomialRidge().fit(X, y).predict(X)
    assert np.array_equal(model.predict(table[:, :3]), expected)
    assert np.shares_memory(read_columns(table, "X").blocks[0], table)
