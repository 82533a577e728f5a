"""`fit_groups`: labels of every type, several inputs, and dependent terms."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.batch_assertions import assert_matches_single_fit

import polyreg
from polyreg.exceptions import InvalidValueError

NAMES = np.array(["alpha", "b", "gamma-ray sensor", "ö"])
DATES = np.datetime64("2026-01-01") + np.arange(4).astype("m8[D]")


def make_polars_series(values, *, is_categorical=False):
    polars = pytest.importorskip("polars", reason="polars has no wheels for free-threaded Python")
    return polars.Series(values, dtype=polars.Categorical if is_categorical else None)


LABEL_FACTORIES = {
    "small integers": lambda codes: codes * 3,
    "negative int8": lambda codes: (codes - 2).astype(np.int8),
    "large integers": lambda codes: 2**62 + codes,
    "big-endian": lambda codes: (codes * 1000).astype(">i4"),
    "floats": lambda codes: codes * 0.5 * np.where(codes, 1, (-1) ** np.arange(len(codes))),
    "text": lambda codes: NAMES[codes],
    "bytes": lambda codes: np.array([b"a", b"ab", b"abc", b"b"])[codes],
    "objects": lambda codes: NAMES[codes].astype(object),
    "list": lambda codes: NAMES[codes].tolist(),
    "dates": lambda codes: DATES[codes],
    "Python dates": lambda codes: DATES[codes].tolist(),
    "pandas text": lambda codes: pd.Series(NAMES[codes]),
    "pandas categories": lambda codes: pd.Categorical(NAMES[codes], ["unused", *NAMES[::-1]]),
    "pandas nullable": lambda codes: pd.Series(codes, dtype="Int64"),
    "pandas zoned dates": lambda codes: pd.Series(DATES[codes]).dt.tz_localize("Asia/Tokyo"),
    "polars text": lambda codes: make_polars_series(NAMES[codes]),
    "polars categories": lambda codes: make_polars_series(NAMES[codes], is_categorical=True),
    "polars dates": lambda codes: make_polars_series(DATES[codes]),
    "Arrow dictionary": lambda codes: pa.array(NAMES[codes]).dictionary_encode(),
}
ROW_ORDERS = {
    "sorted": np.repeat([0, 1, 2, 3], 10),
    "adjacent": np.repeat([2, 0, 3, 1], 10),
    "repeated runs": np.repeat([2, 0, 3, 1, 0, 2, 1, 3], 5),
    "interleaved": np.tile([3, 1, 0, 2], 10),
}


@pytest.mark.parametrize("label_kind", LABEL_FACTORIES)
@pytest.mark.parametrize("row_order", ROW_ORDERS)
def test_labels_of_any_type_in_any_order(rng, label_kind, row_order):
    codes = ROW_ORDERS[row_order]
    groups = LABEL_FACTORIES[label_kind](codes)
    x = rng.normal(size=40)
    batch = polyreg.fit_groups(x, (codes + 1) * x + codes, groups, 1)
    np.testing.assert_allclose(batch.coef_[:, 0], [1, 2, 3, 4])
    np.testing.assert_allclose(batch.predict(2 * x, groups), (codes + 1) * 2 * x + codes)
    np.testing.assert_allclose(batch.get_group(batch.groups_[2]).coef_, [3])


@pytest.mark.parametrize(
    "groups",
    [
        [1.0, 1.0, np.nan, 2.0, 2.0, np.nan],
        ["a", "a", None, "b", "b", np.nan],
        np.ma.masked_array([1, 1, 1, 2, 2, 2], [0, 0, 1, 0, 0, 1]),
        np.array([1, 1, "NaT", 2, 2, "NaT"], "datetime64[D]"),
        pd.Series(["a", "a", None, "b", "b", None], dtype="category"),
    ],
    ids=lambda groups: type(groups).__name__,
)
def test_rows_without_a_label_are_in_no_group(groups):
    assert_unlabeled_rows_are_omitted(groups)


@pytest.mark.parametrize(("first", "second"), [("a", "b"), (2**60, 2**60 + 1)])
def test_rows_with_a_polars_null_label_are_in_no_group(first, second):
    groups = make_polars_series([first, first, None, second, second, None])
    assert_unlabeled_rows_are_omitted(groups)


def assert_unlabeled_rows_are_omitted(groups):
    x = [0, 1, 2, 0, 1, 2]
    y = [0, 1, 99, 0, 2, 99]
    batch = polyreg.fit_groups(x, y, groups, 1)
    np.testing.assert_allclose(batch.coef_, [[1], [2]])
    np.testing.assert_allclose(batch.predict(x, groups), [0, 1, np.nan, 0, 2, np.nan], atol=1e-15)
    with pytest.raises(InvalidValueError, match="missing label in row 2"):
        polyreg.fit_groups(x, y, groups, 1, nan_policy="raise")


def test_many_sparse_labels(rng):
    labels = np.unique(rng.integers(-(2**62), 2**62, 5000))
    codes = rng.integers(len(labels), size=60_000)
    y = rng.normal(size=len(codes))
    batch = polyreg.fit_groups(y, y, labels[codes], 0)
    is_present = np.bincount(codes, minlength=len(labels)) > 0
    np.testing.assert_array_equal(batch.groups_, labels[is_present])
    np.testing.assert_allclose(batch.intercept_, pd.Series(y).groupby(codes).mean(), atol=1e-14)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
@pytest.mark.parametrize(
    "parameters",
    [
        {"degree": 3},
        {"degree": 3, "terms": "interactions"},
        {"degree": 2, "terms": "powers", "fit_intercept": False},
        {"terms": [[0, 2, 1], [1, 0, 0], [0, 0, 3]]},
    ],
    ids=str,
)
def test_three_inputs_match_single_fits(rng, alpha, parameters):
    groups = rng.permutation(np.repeat(np.arange(7), [2, 25, 40, 64, 65, 130, 300]))
    X = rng.normal(size=(len(groups), 3)) + groups[:, None]
    y = np.sin(X).sum(axis=1) + rng.normal(size=len(X))
    X[5, 1] = np.nan
    y[9] = np.nan
    weights = rng.uniform(size=len(y))
    batch = polyreg.fit_groups(X, y, groups, sample_weight=weights, alpha=alpha, **parameters)
    predictions = batch.predict(X, groups)
    gradients = batch.gradient(X, groups)
    assert not batch._state.general_fits
    for index in range(7):
        rows = groups == index
        model = assert_matches_single_fit(
            batch,
            index,
            X[rows],
            y[rows],
            weights[rows],
            predictions=predictions[rows],
            alpha=alpha,
            **parameters,
        )
        if model is not None:
            rows[5] = False
            np.testing.assert_allclose(gradients[rows], model.gradient(X[rows]), atol=1e-9)


def test_few_valued_inputs_are_solved_in_the_kernel(rng):
    groups = np.repeat(np.arange(4), 50)
    X = np.column_stack([rng.normal(size=200), rng.integers(groups + 1) * 0.3 + 7])
    y = rng.normal(size=200)
    batch = polyreg.fit_groups(X, y, groups, 3)
    assert batch.rank_.tolist() == [3, 6, 8, 9]
    assert not batch._state.general_fits
    for index in range(4):
        rows = groups == index
        model = assert_matches_single_fit(batch, index, X[rows], y[rows], degree=3)
        assert str(batch[index].summary()) == str(model.summary())


def test_collinear_and_very_large_groups_go_to_the_general_solver(rng):
    groups = rng.permutation(np.repeat([0, 1, 2], [30, 70_000, 30]))
    X = rng.normal(size=(len(groups), 2))
    X[groups == 2, 1] = 2 * X[groups == 2, 0] + 1
    y = rng.normal(size=len(X))
    batch = polyreg.fit_groups(X, y, groups, 2)
    assert list(batch._state.general_fits) == [1, 2]
    predictions = batch.predict(X, groups)
    for index in range(3):
        rows = groups == index
        assert_matches_single_fit(
            batch, index, X[rows], y[rows], predictions=predictions[rows], degree=2
        )
    row_index = np.flatnonzero(groups == 1)[-1]
    y[row_index] = np.inf
    with pytest.raises(InvalidValueError, match=f"y contains infinity in row {row_index}"):
        polyreg.fit_groups(X, y, groups, 2)


def test_very_many_terms(rng):
    groups = np.repeat([0, 1], [200, 20])
    X = rng.normal(size=(220, 15))
    y = rng.normal(size=220)
    batch = polyreg.fit_groups(X, y, groups, 2)
    predictions = batch.predict(X, groups)
    for index in range(2):
        rows = groups == index
        assert_matches_single_fit(
            batch, index, X[rows], y[rows], predictions=predictions[rows], degree=2
        )


@pytest.mark.parametrize("library_name", ["pandas", "polars"])
def test_data_frame_with_dates_and_nulls(library_name):
    library = pytest.importorskip(library_name)
    start = datetime.datetime(2026, 1, 1)
    frame = library.DataFrame(
        {
            "time": [start + datetime.timedelta(seconds=second) for second in range(8)],
            "level": [0, 1, None, 3, 10, 8, 6, 4],
            "tank": list("aaaabbbb"),
        }
    )
    batch = polyreg.fit_groups(frame[["time"]], frame["level"], frame["tank"], 1)
    table = batch.to_frame()
    assert table.index.tolist() == ["a", "b"]
    assert table["n_samples"].tolist() == [3, 4]
    np.testing.assert_allclose(table["coef[time]"], [1, -2])
    with pytest.raises(ValueError, match="other columns"):
        batch.predict(frame[["level"]], frame["tank"])


def test_invalid_arguments():
    x = np.arange(4.0)
    with pytest.raises(ValueError, match="groups has 3 rows, but 4"):
        polyreg.fit_groups(x, x, [0, 0, 1], 1)
    with pytest.raises(ValueError, match="y has 3 rows, but 4"):
        polyreg.fit_groups(x, x[:3], x, 1)
    with pytest.raises(ValueError, match="no order"):
        polyreg.fit_groups(x, x, [1, 1, "1", "1"], 1)
    with pytest.raises(InvalidValueError, match="negative weight in row 2"):
        polyreg.fit_groups(x, x, [1, 0, 1, 0], 1, sample_weight=[1, 1, -1, 1])
    batch = polyreg.fit_groups(x, x, [0, 0, 1, 1], 1)
    with pytest.raises(InvalidValueError, match="label 5 in row 1, which was not fitted"):
        batch.predict([1, 2], [0, 5])
    with pytest.raises(ValueError, match="groups must be given"):
        batch.predict(x)
    with pytest.raises(KeyError):
        batch.get_group("0")
    assert polyreg.fit_groups([], [], [], 1).coef_.shape == (0, 1)


def test_terms_by_name(rng):
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    batch = polyreg.fit_groups(X, 3 * X.a * X.b - X.a, np.arange(20) % 2, terms=["a b", "a"])
    assert batch.term_names_.tolist() == ["a b", "a"]
    np.testing.assert_allclose(batch.coef_, [[3, -1], [3, -1]])


@pytest.mark.parametrize("decimal_count", [2, 4, 7])
def test_input_that_repeats_another_up_to_rounding(rng, decimal_count):
    celsius = rng.uniform(0, 40, 120)
    X = np.column_stack([celsius, 1.8 * celsius + 32]).round(decimal_count)
    y = celsius + rng.normal(size=120)
    batch = polyreg.fit_groups(X, y, np.repeat([0, 1], 60), 1)
    assert_matches_single_fit(batch, 0, X[:60], y[:60], degree=1)


@pytest.mark.parametrize("labels", [DATES, DATES.tolist()], ids=["datetime64", "objects"])
def test_date_label_is_found_in_any_representation(labels):
    batch = polyreg.fit_groups(np.zeros(4), np.arange(4), labels, 0)
    assert batch.predict([0], DATES[2:3].astype("datetime64[ns]")).tolist() == [2]
    assert batch.get_group(datetime.date(2026, 1, 3)).intercept_ == 2
    if isinstance(labels, np.ndarray):
        assert batch.get_group(pd.Timestamp("2026-01-03 09:00", tz="Asia/Tokyo")).intercept_ == 2
    with pytest.raises(KeyError):
        batch.get_group(2)
