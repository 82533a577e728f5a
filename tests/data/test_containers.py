"""Masks, nulls, categories and labels are read from each library's containers, not dropped."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import polyreg
from polyreg._data.conversion import read_columns
from polyreg.exceptions import InvalidValueError

VALUES = [10.0, 40.0, 30.0, 20.0]
MASK = [False, True, False, False]
WITH_NULL = [10, None, 30, 20]
Y = [1.0, 4.0, 3.0, 2.0]


class MaskedSubclass(np.ma.MaskedArray):
    """A masked array that is defined outside `numpy.ma`."""


def import_astropy(module_name):
    return pytest.importorskip(f"astropy.{module_name}")


def make_masked_quantity():
    return import_astropy("utils.masked").Masked(VALUES * import_astropy("units").km, MASK)


# Each has one column, whose row 1 is missing.
MISSING_VALUE_CONTAINERS = {
    "subclass": lambda: np.ma.array(VALUES, mask=MASK).view(MaskedSubclass),
    "masked dates": lambda: np.ma.array(np.array([1, 2, 3, 4], "M8[D]"), mask=MASK),
    "masked objects": lambda: np.ma.array(np.array(VALUES, object)[:, None], mask=MASK),
    "masked records": lambda: np.ma.array(np.rec.fromarrays([VALUES]), mask=MASK),
    "masked rows": lambda: list(np.ma.array(VALUES, mask=MASK)[:, None]),
    "masked elements": lambda: list(np.ma.array(VALUES, mask=MASK)),
    "astropy column": lambda: import_astropy("table").MaskedColumn(VALUES, mask=MASK),
    "astropy Masked": lambda: import_astropy("utils.masked").Masked(np.array(VALUES), MASK),
    "astropy Masked rows": lambda: list(make_masked_quantity()[:, None]),
    "astropy quantity": make_masked_quantity,
    "astropy table": lambda: import_astropy("table").Table([np.ma.array(VALUES, mask=MASK)]),
    "arrow integers": lambda: pa.array(WITH_NULL),
    "arrow dictionary": lambda: pa.array(WITH_NULL).dictionary_encode(),
    "arrow table": lambda: pa.Table.from_pandas(pd.DataFrame({"a": pd.Categorical(WITH_NULL)})),
    "arrow batch": lambda: pa.record_batch([pa.array(WITH_NULL)], names=["a"]),
    "pandas categorical": lambda: pd.Series(pd.Categorical(WITH_NULL, ordered=True)),
    "pandas nullable": lambda: pd.DataFrame({"a": pd.array(WITH_NULL, "Int64")}),
    "pandas arrow dictionary": lambda: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(WITH_NULL).dictionary_encode())
    ),
    "pandas objects": lambda: pd.Series([10, pd.NA, 30, 20], dtype=object),
    "polars": lambda: pytest.importorskip("polars").Series(WITH_NULL),
    "xarray": lambda: pytest.importorskip("xarray").DataArray(np.ma.array(VALUES, mask=MASK)),
}


@pytest.mark.parametrize("name", MISSING_VALUE_CONTAINERS)
@pytest.mark.parametrize("argument", ["X", "y", "sample_weight"])
def test_missing_value_is_reported_with_its_row(name, argument):
    arguments = {"X": VALUES, "y": Y, argument: MISSING_VALUE_CONTAINERS[name]()}
    with pytest.raises(InvalidValueError, match=f"{argument} contains .*missing.* row 1") as error:
        polyreg.PolynomialRegression(1).fit(**arguments)
    assert error.value.row_index == 1


@pytest.mark.filterwarnings("ignore::polyreg.exceptions.DataConversionWarning")
@pytest.mark.parametrize("name", MISSING_VALUE_CONTAINERS)
def test_missing_label_is_reported_with_its_row(name):
    with pytest.raises(InvalidValueError, match=r"missing label.* row 1"):
        polyreg.PolynomialClassifier(1).fit(VALUES, MISSING_VALUE_CONTAINERS[name]())


@pytest.mark.parametrize("name", ["subclass", "masked objects", "masked rows", "pandas nullable"])
def test_allow_missing_gives_nan(name):
    columns = read_columns(MISSING_VALUE_CONTAINERS[name](), "X", allow_missing=True)
    assert np.isnan(columns.take_rows(slice(None))[:, 0]).tolist() == MASK


@pytest.mark.parametrize(
    "convert",
    [
        lambda categorical: categorical,
        pd.Series,
        pd.Index,
        pa.array,
        lambda categorical: pd.DataFrame({"grade": categorical}),
        lambda categorical: pa.table({"grade": pa.array(categorical)}),
    ],
)
def test_only_an_ordered_categorical_is_numeric(convert):
    with pytest.raises(ValueError, match=r"unordered categorical.*encode it.*cast it"):
        polyreg.PolynomialRegression(1).fit(convert(pd.Categorical(VALUES)), Y)
    model = polyreg.PolynomialRegression(1).fit(convert(pd.Categorical(VALUES, ordered=True)), Y)
    assert model.coef_ == pytest.approx([0.1])


def test_unordered_categorical_is_a_valid_class_label():
    labels = pd.Categorical(["b", "a", "a", "b"])
    model = polyreg.PolynomialClassifier(1).fit(VALUES, labels)
    assert model.predict(VALUES).tolist() == list(labels)


def make_data_array(X, **options):
    return pytest.importorskip("xarray").DataArray(X, dims=["row", "input"], **options)


@pytest.mark.parametrize(
    ("convert", "expected_names"),
    [
        (lambda X: make_data_array(X, name="readings"), None),
        (lambda X: make_data_array(X, name="readings", coords={"input": ["a", "b"]}), ["a", "b"]),
        (
            lambda X: make_data_array(X, coords={"input": ["a", "b"]}).to_dataset("input"),
            ["a", "b"],
        ),
        (lambda X: import_astropy("table").Table(X, names=["a", "b"]), ["a", "b"]),
        (lambda X: import_astropy("table").QTable(X, names="ab", units=["m", "s"]), ["a", "b"]),
        (lambda X: pa.record_batch(list(X.T.copy()), names=["a", "b"]), ["a", "b"]),
        (lambda X: [pd.Series(row) for row in X], None),
        (lambda X: pytest.importorskip("dask.array").from_array(X), None),
    ],
)
def test_other_tables(convert, expected_names, rng):
    X = rng.normal(size=(20, 2))
    y = rng.normal(size=20)
    model = polyreg.PolynomialRegression().fit(convert(X), y)
    expected = polyreg.PolynomialRegression().fit(X, y)
    assert np.array_equal(model.predict(convert(X)), expected.predict(X))
    assert list(getattr(model, "feature_names_in_", [])) == (expected_names or [])
    assert model.equation().count("*") == expected.equation().count("*")


def test_lazy_frames_are_rejected_with_advice():
    frame = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame({"a": VALUES}), 2)
    for X in (frame, frame["a"], frame.to_dask_array()):
        with pytest.raises(TypeError, match=r"X is a Dask .*polyreg\.dask\.fit"):
            polyreg.PolynomialRegression(1).fit(X, Y)
    with pytest.raises(TypeError, match=r"y is a Dask .*polyreg\.dask\.fit"):
        polyreg.PolynomialClassifier(1).fit(VALUES, frame["a"])
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        polyreg.PolynomialRegression(1).fit(pytest.importorskip("polars").LazyFrame({"a": Y}), Y)


def test_epsilon_follows_each_columns_dtype():
    dtypes = ["f2", "f4", "f8", "i4"]
    columns = {dtype: np.arange(3).astype(dtype) for dtype in dtypes}
    for table in (pd.DataFrame(columns), pa.table(columns)):
        blocks = read_columns(table, "X")
        assert [column_type.epsilon for column_type in blocks.column_types] == [
            np.finfo(dtype).eps for dtype in ("f2", "f4", "f8", "f8")
        ]
        assert [column_type.is_integer for column_type in blocks.column_types] == [0, 0, 0, 1]
