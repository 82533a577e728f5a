"""Conversion of an array of any dtype to a block of numbers that the kernels can read.

A date in seconds needs up to 19 digits, and float64 has 16. So dates, durations and large integers
become an unevaluated sum high + low, where high is the nearest float64.
"""

import datetime
import sys
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array
from .column_types import (
    DATE,
    DURATION,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INTEGER,
    LARGE_INTEGER,
    ColumnType,
)
from .containers import is_instance, unwrap_array

MAX_EXACT_INTEGER = 2**53
LOW_BIT_MASK = 2**32 - 1
TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}
SECONDS_PER_DAY = 86_400
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MAX_QUOTED_TEXT_LENGTH = 40
_PLAIN_NUMBER_CLASSES = frozenset((float, bool, np.float64))
_PYTHON_TIME_CLASSES = frozenset((datetime.date, datetime.datetime, datetime.timedelta))


class NumericBlock(NamedTuple):
    """Values that the kernels can read, their type, and their low parts if they have any."""

    values: Array
    column_type: ColumnType
    low_values: Array | None = None


class InvalidElementError(Exception):
    """An element of an object array is invalid. The caller adds its column to the message."""

    def __init__(self, row_index: int, description: str, advice: str, *, is_type_error: bool):
        self.row_index = row_index
        self.description = description
        self.advice = advice
        self.is_type_error = is_type_error


def _add_with_remainder(large: Array, small: Array, column_type: ColumnType) -> NumericBlock:
    """Fast2Sum, which is exact if each of `large` is 0 or at least as large as its `small`."""
    high = large + small
    low = small - (high - large)
    has_low_parts = column_type == LARGE_INTEGER or low.any()
    return NumericBlock(high, column_type, low if has_low_parts else None)


def convert_array(array: Array, name: str) -> NumericBlock:
    """Convert an array of numbers, dates or durations. Most numeric dtypes are not copied."""
    kind = array.dtype.kind
    if kind in "biu":
        return _convert_integers(array)
    if kind in "mM":
        return _convert_times(array, name)
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if array.dtype.char == "e":
        return NumericBlock(array.astype(np.float32), FLOAT16)
    if array.dtype.char == "f":
        return NumericBlock(array, FLOAT32)
    return NumericBlock(array if array.dtype.char == "d" else array.astype(np.float64), FLOAT64)


def _convert_integers(array: Array) -> NumericBlock:
    if array.itemsize < 8 or array.size == 0:
        return NumericBlock(array, INTEGER)
    if int(array.min()) >= -MAX_EXACT_INTEGER and int(array.max()) <= MAX_EXACT_INTEGER:
        return NumericBlock(array, INTEGER)
    low_bits = array & array.dtype.type(LOW_BIT_MASK)
    high_bits = (array - low_bits).astype(np.float64)
    return _add_with_remainder(high_bits, low_bits.astype(np.float64), LARGE_INTEGER)


def _convert_times(times: Array, name: str) -> NumericBlock:
    """Convert dates or durations to seconds. An instant gives the same bits in every unit."""
    unit = np.datetime_data(times.dtype)[0]
    is_duration = times.dtype.kind == "m"
    if is_duration and unit in ("Y", "M"):
        raise ValueError(f"{name} holds durations in months or years, which have no fixed length")
    ticks_per_second = TICKS_PER_SECOND.get(unit, 1)
    tick_unit = unit if unit in TICKS_PER_SECOND else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{tick_unit}]", copy=False).view(np.int64)
    # The remainder has the sign of the value, so a short negative duration does not cancel.
    remaining_ticks = np.fmod(ticks, ticks_per_second)
    whole_seconds = ((ticks - remaining_ticks) // ticks_per_second).astype(np.float64)
    fractions = remaining_ticks / ticks_per_second
    block = _add_with_remainder(whole_seconds, fractions, DURATION if is_duration else DATE)
    block.values[np.isnat(times)] = np.nan
    return block


def is_missing_marker(element: Any) -> bool:
    """Return whether `element` is None, or a library's constant for a missing value."""
    if element is None or element is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    return element is getattr(pandas, "NA", None) or element is getattr(pandas, "NaT", None)


def _split_element(element: Any, name: str) -> tuple[float, float, ColumnType | None] | None:
    """Return a large and a small addend, and the type; None if `element` is not a real number.

    A missing value is NaN, and has no type.
    """
    if type(element) in _PLAIN_NUMBER_CLASSES:
        return float(element), 0.0, FLOAT64 if element == element else None
    if type(element) in _PYTHON_TIME_CLASSES:
        return _split_python_time(element)
    if is_missing_marker(element):
        return np.nan, 0.0, None
    if is_instance(element, "pandas", "Period"):
        element = element.to_timestamp()
    if is_instance(element, "pandas", "Timestamp", "Timedelta"):
        element = element.to_numpy()  # keeps the nanoseconds; a date is converted to UTC
    if isinstance(element, datetime.date | datetime.timedelta):
        return _split_python_time(element)
    if isinstance(element, Integral) and not isinstance(element, np.timedelta64):
        if abs(int(element)) > sys.float_info.max:
            return np.inf, 0.0, INTEGER
        high = float(element)
        column_type = INTEGER if abs(int(element)) <= MAX_EXACT_INTEGER else LARGE_INTEGER
        return high, float(int(element) - int(high)), column_type
    is_real = isinstance(element, Real) or is_instance(element, "decimal", "Decimal")
    if is_real and not isinstance(element, np.generic):
        return float(element), 0.0, FLOAT64
    if isinstance(element, str | bytes | list | tuple):
        return None
    # NumPy's scalars, masked scalars and quantities
    scalar = unwrap_array(element)
    if scalar.values.ndim or scalar.values.dtype.kind not in "biufmM":
        return None
    block = convert_array(scalar.values.reshape(1), name)
    if scalar.missing_mask is not None or np.isnan(block.values[0]):
        return np.nan, 0.0, None
    low = 0.0 if block.low_values is None else float(block.low_values[0])
    return float(block.values[0]), low, attach_unit(block.column_type, scalar.unit)


def _split_python_time(time: datetime.date | datetime.timedelta) -> tuple[float, float, ColumnType]:
    """Return the whole seconds, the fraction and the type. A naive date is taken as UTC."""
    if isinstance(time, datetime.timedelta):
        duration = time
    elif isinstance(time, datetime.datetime):
        duration = (time if time.tzinfo else time.replace(tzinfo=datetime.UTC)) - EPOCH
    else:
        duration = time - EPOCH.date()
    sign = -1 if duration.days < 0 else 1
    magnitude = abs(duration)
    whole_seconds = magnitude.days * SECONDS_PER_DAY + magnitude.seconds
    fraction = magnitude.microseconds / TICKS_PER_SECOND["us"]
    column_type = DURATION if isinstance(time, datetime.timedelta) else DATE
    return float(sign * whole_seconds), sign * fraction, column_type


def attach_unit(column_type: ColumnType, unit: str | None) -> ColumnType:
    """Return the type of a quantity in `unit`, or `column_type` if there is no unit."""
    if unit is None or column_type.kind != "number":
        return column_type
    return column_type._replace(kind="quantity", unit=unit)


def convert_objects(column: Array, name: str) -> NumericBlock:
    """Convert a 1-D object array, whose elements must all be of one kind. Missing ones are NaN."""
    elements = column.tolist()
    classes = set(map(type, elements))
    if classes <= _PLAIN_NUMBER_CLASSES:
        return NumericBlock(np.array(elements, np.float64), FLOAT64)
    if classes == {int} and max(map(abs, elements)) <= MAX_EXACT_INTEGER:
        return NumericBlock(np.array(elements, np.int64), INTEGER)
    # Scalars of one dtype only: NumPy's promotion of times to the finest unit can overflow.
    is_numpy = all(
        issubclass(element_class, np.number | np.datetime64) for element_class in classes
    )
    if is_numpy and len({element.dtype for element in elements}) == 1:
        return convert_array(np.array(elements), name)
    addends = np.empty((2, len(elements)))
    column_type = None
    for row_index, element in enumerate(elements):
        split = _split_element(element, name)
        if split is None:
            raise _make_element_error(element, row_index)
        addends[0, row_index], addends[1, row_index], element_type = split
        if element_type is not None and element_type != column_type:
            column_type = _merge_types(column_type or element_type, element_type, row_index)
    with np.errstate(invalid="ignore"):
        block = _add_with_remainder(addends[0], addends[1], column_type or FLOAT64)
    if block.low_values is None or not addends[1].any():
        return block._replace(low_values=None)
    return block._replace(low_values=np.nan_to_num(block.low_values))


def _merge_types(first: ColumnType, second: ColumnType, row_index: int) -> ColumnType:
    """Return the type of a column with elements of both types."""
    if not first.has_same_meaning(second):
        description = f"{second.describe()} after {first.describe()}"
        advice = "; a column must hold one kind of value"
        raise InvalidElementError(row_index, description, advice, is_type_error=False)
    is_integer = first.is_integer and second.is_integer
    epsilon = (min if is_integer else max)(first.epsilon, second.epsilon)
    return first._replace(epsilon=epsilon, is_integer=is_integer)


def _make_element_error(element: Any, row_index: int) -> InvalidElementError:
    if isinstance(element, str | bytes):
        text = element[:MAX_QUOTED_TEXT_LENGTH]
        advice = "; encode it as numbers"
        return InvalidElementError(row_index, f"text ({text!r})", advice, is_type_error=False)
    advice = ": each argument must be neither a string nor an object, but a real number"
    return InvalidElementError(row_index, f"a {type(element).__name__}", advice, is_type_error=True)
