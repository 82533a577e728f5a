"""Recognition of other libraries' tables and arrays, through their classes and documented methods.

No library is imported here: an object can be an instance of a class only if its module is loaded.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array
from .columns import ColumnLabels


class UnwrappedArray(NamedTuple):
    """The content of an array-like object, with what `np.asarray` alone would discard.

    Attributes
    ----------
    values : ndarray
        Of any dtype. Where `missing_mask` is true, the values are arbitrary.
    missing_mask : ndarray or None
        Which values are masked or null; None if none is.
    unit : str or None
        The physical unit.
    is_nominal : bool
        Whether the values are the labels of an unordered categorical.
    """

    values: Array
    missing_mask: Array | None = None
    unit: str | None = None
    is_nominal: bool = False


def is_instance(value: Any, module_name: str, *class_names: str) -> bool:
    """Return whether `value` is an instance of one of the named classes of a module."""
    module = sys.modules.get(module_name)
    if module is None:
        return False
    # Another thread may be importing the module, in which case it has no instances yet.
    return any(isinstance(value, getattr(module, name, ())) for name in class_names)


def _normalize_labels(labels: Any) -> tuple[Any, ...]:
    """Convert labels to strings, unless they are plain numbers."""
    return tuple(label if type(label) in (str, int, float) else str(label) for label in labels)


def get_labels(values: Any) -> ColumnLabels:
    """Return the column labels of a table, or the name of a series; None if it has neither."""
    if is_instance(values, "pandas", "DataFrame"):
        return _normalize_labels(values.columns.tolist())
    if is_instance(values, "pyarrow", "Table", "RecordBatch"):
        return tuple(values.schema.names)
    if is_instance(values, "astropy.table", "Table"):
        return _normalize_labels(values.colnames)
    if isinstance(values, np.ndarray):
        return tuple(values.dtype.names) if values.dtype.names else None
    if is_instance(values, "xarray", "Dataset"):
        return _normalize_labels(values.data_vars)
    is_data_array = is_instance(values, "xarray", "DataArray")
    if is_data_array and values.ndim == 2:
        index = values.indexes.get(values.dims[1])
        return None if index is None else _normalize_labels(index.tolist())
    if is_data_array or any(is_instance(values, name, "Series") for name in ("pandas", "polars")):
        is_named = isinstance(values.name, str) and values.name and len(values.shape) == 1
        return (str(values.name),) if is_named else None
    # polars, and other libraries that follow pandas' interface
    columns = getattr(values, "columns", None) if hasattr(values, "__array__") else None
    return None if columns is None else _normalize_labels(columns)


def split_table(values: Any) -> list[Any] | None:
    """Return the columns of a table, or None if `values` is not one."""
    if is_instance(values, "pandas", "DataFrame"):
        return [column for _, column in values.items()]
    if is_instance(values, "polars", "DataFrame"):
        return list(values.get_columns())
    if is_instance(values, "pyarrow", "Table", "RecordBatch"):
        return list(values.columns)
    if is_instance(values, "astropy.table", "Table"):
        return list(values.itercols())
    if isinstance(values, np.ndarray) and values.dtype.names:
        return [values[field] for field in values.dtype.names]
    if is_instance(values, "xarray", "Dataset"):
        columns = list(values.data_vars.values())
        if len({column.dims for column in columns}) > 1:
            raise ValueError("the variables of an xarray Dataset must share one dimension")
        return columns
    return None


def check_in_memory(values: Any, name: str) -> None:
    """Raise an error for a container that cannot be converted to a dense array as it is."""
    if values is None:
        raise ValueError(f"{name} is None, where an array is needed")
    if hasattr(type(values), "nnz"):  # the attribute that all sparse array libraries share
        raise TypeError(f"{name} is a sparse matrix, which is not supported: use {name}.toarray()")
    # An array with unknown chunk sizes comes from a frame. Computed apart, the columns of a frame
    # need not have their rows in the same order.
    if is_instance(values, "dask.dataframe", "DataFrame", "Series") or (
        is_instance(values, "dask.array", "Array") and np.isnan(values.size)
    ):
        raise TypeError(
            f"{name} is a Dask {type(values).__name__}: use polyreg.dask.fit and "
            "polyreg.dask.predict, or compute it first"
        )
    if is_instance(values, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a polars LazyFrame: use {name}.collect()")


def unwrap_array(values: Any) -> UnwrappedArray:
    """Convert an array, a series or a scalar to NumPy, in place if its library allows."""
    if type(values) is np.ndarray:
        return UnwrappedArray(values)
    if is_instance(values, "pandas", "Series", "Index", "Categorical") or is_instance(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        return _unwrap_pandas(values)
    if is_instance(values, "polars", "Series"):
        missing_mask = values.is_null().to_numpy() if values.null_count() else None
        return UnwrappedArray(values.to_numpy(), missing_mask)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return _unwrap_arrow(values)
    if is_instance(values, "xarray", "DataArray", "Variable"):
        return unwrap_array(values.data)
    if is_instance(values, "pint", "Quantity"):
        unit = _normalize_unit(f"{values.units:D}")
        return unwrap_array(values.magnitude)._replace(unit=unit)
    unit = None
    if is_instance(values, "astropy.units", "Quantity") or is_instance(
        values, "astropy.table", "Column", "MaskedColumn"
    ):
        unit = None if values.unit is None else _normalize_unit(values.unit.to_string())
    elif is_instance(values, "unyt", "unyt_array"):
        unit = _normalize_unit(str(values.units))
    if isinstance(values, np.ma.MaskedArray):
        return UnwrappedArray(np.asarray(values), _drop_empty_mask(np.ma.getmask(values)), unit)
    if is_instance(values, "astropy.utils.masked", "Masked"):
        return UnwrappedArray(np.asarray(values.unmasked), _drop_empty_mask(values.mask), unit)
    return UnwrappedArray(np.asarray(values), None, unit)


def _normalize_unit(unit: str) -> str | None:
    """Return None for the unit of a plain number. A percentage keeps its unit."""
    return None if unit in ("", "dimensionless") else unit


def _drop_empty_mask(mask: Any) -> Array | None:
    return np.asarray(mask) if mask.any() else None


def _unwrap_pandas(values: Any) -> UnwrappedArray:
    pd = sys.modules["pandas"]
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return UnwrappedArray(np.asarray(values.to_numpy()))
    array = values.array if isinstance(values, pd.Series | pd.Index) else values
    if isinstance(dtype, pd.ArrowDtype):
        return _unwrap_arrow(sys.modules["pyarrow"].array(array))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return UnwrappedArray(np.asarray(array.tz_convert(None)))
    if isinstance(dtype, pd.PeriodDtype):
        return UnwrappedArray(np.asarray(array.to_timestamp()))
    missing_mask = _drop_empty_mask(np.asarray(array.isna()))
    if isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories):
        # The code of a missing value, -1, selects an arbitrary category.
        categories = _unwrap_pandas(dtype.categories).values
        return UnwrappedArray(categories[array.codes], missing_mask, is_nominal=not dtype.ordered)
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return UnwrappedArray(array.to_numpy(dtype.numpy_dtype, na_value=False), missing_mask)
    return UnwrappedArray(np.asarray(array), missing_mask)


def _unwrap_arrow(values: Any) -> UnwrappedArray:
    is_nominal = False
    if sys.modules["pyarrow"].types.is_dictionary(values.type):
        is_nominal = not values.type.ordered
        values = values.cast(values.type.value_type)  # to_numpy would ignore a null index
    missing_mask = None
    if values.null_count:
        missing_mask = values.is_null().to_numpy(zero_copy_only=False)
    array = values.to_numpy(zero_copy_only=False)
    return UnwrappedArray(array, missing_mask, is_nominal=is_nominal)
