"""Python and NumPy values as JSON values that survive any JSON tool.

Many tools hold every number as a float64, and write 2.0 as 2. So a JSON number here is either an
integer that float64 holds exactly, or a float that is not an integer. Any other value that JSON
lacks is an object whose key ``$type`` names its type.
"""

import base64
import datetime
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .. import losses
from .._data.containers import unwrap_array
from .._utils.arrays import Array

TYPE_KEY = "$type"
MAX_EXACT_INTEGER = 2**53

# Booleans, numbers, dates, durations and fixed-width strings; never object pointers.
_DTYPE_PATTERN = re.compile(r"[<|][biufcmMSU][0-9]{1,9}(\[[0-9a-zA-Z]+\])?")


class UnsavedParameter:
    """Stands for a parameter that was an object with code, such as a splitter."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return f"UnsavedParameter({self.text!r})"

    def __iter__(self) -> NoReturn:
        raise ValueError(f"the parameter {self.text} was not saved: set it again before fitting")


def reject_value(value: Any) -> NoReturn:
    """Raise the error for a value that has no JSON form."""
    raise TypeError(
        f"a {type(value).__name__} cannot be saved as JSON: use strings, numbers or dates as "
        "labels, or pickle the model"
    )


def encode_as_repr(value: Any) -> Any:
    """Encode a value that has no JSON form as its `repr`."""
    text = value.text if isinstance(value, UnsavedParameter) else repr(value)
    return {TYPE_KEY: "unsaved", "text": text}


def encode_value(value: Any, encode_other: Callable[[Any], Any] = reject_value) -> Any:
    """Return the JSON form of `value`, calling `encode_other` on parts of an unknown type."""
    value_type = type(value)
    if value is None or value_type is str or value_type is bool:
        return value
    if value_type is int:
        return value if abs(value) <= MAX_EXACT_INTEGER else {TYPE_KEY: "int", "text": str(value)}
    if value_type is float:
        if math.isfinite(value) and not value.is_integer():
            return value
        return {TYPE_KEY: "float", "text": repr(value)}
    if value_type is list:
        return [encode_value(item, encode_other) for item in value]
    if value_type is dict and TYPE_KEY not in value and all(type(key) is str for key in value):
        return {key: encode_value(item, encode_other) for key, item in value.items()}
    if value_type is np.ndarray:
        return _encode_array(value, encode_other)
    if value_type is tuple:
        return {TYPE_KEY: "tuple", "items": encode_value(list(value), encode_other)}
    return _encode_uncommon_value(value, encode_other)


def _encode_uncommon_value(value: Any, encode_other: Callable[[Any], Any]) -> Any:
    """Encode a value that occurs only as a parameter or a label."""
    if type(value) is dict:
        pairs = [[key, item] for key, item in value.items()]
        return {TYPE_KEY: "dict", "items": encode_value(pairs, encode_other)}
    if type(value) is range:
        return {TYPE_KEY: "range", "items": encode_value([value.start, value.stop, value.step])}
    if type(value) is bytes:
        return {TYPE_KEY: "bytes", "data": base64.b64encode(value).decode()}
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {TYPE_KEY: "scalar", "array": _encode_array(np.asarray(value), encode_other)}
    if isinstance(value, np.generic):
        return encode_value(float(value) if isinstance(value, np.floating) else value.item())
    if isinstance(value, datetime.date):
        # Subclasses, such as pandas' Timestamp, may hold nanoseconds that the base class cannot.
        time_type = datetime.datetime if isinstance(value, datetime.datetime) else datetime.date
        if time_type.fromisoformat(value.isoformat()) == value:
            return {TYPE_KEY: time_type.__name__, "text": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        fields = [value.days, value.seconds, value.microseconds]
        if datetime.timedelta(*fields) == value:
            return {TYPE_KEY: "timedelta", "items": fields}
    if type(value) in losses.LOSS_CLASSES.values():
        parameters = encode_value(value.get_parameters())
        return {TYPE_KEY: "loss", "name": value.name, "parameters": parameters}
    if hasattr(value, "__array__"):
        array = unwrap_array(value)
        if array.unit is None and array.missing_mask is None:
            return _encode_array(array.values, encode_other)
    return encode_other(value)


def _encode_array(array: Array, encode_other: Callable[[Any], Any]) -> Any:
    shape = list(array.shape)
    if array.dtype.kind in "OT":
        items = encode_value(array.ravel().tolist(), encode_other)
        return {TYPE_KEY: "objects", "shape": shape, "items": items}
    if array.dtype.kind == "V":
        return encode_other(array)
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    data = base64.b64encode(array.tobytes()).decode()
    return {TYPE_KEY: "array", "dtype": array.dtype.str, "shape": shape, "data": data}


def decode_array(node: dict[str, Any]) -> Array:
    """Return a new array in native byte order, from the keys `dtype`, `shape` and `data`."""
    if not _DTYPE_PATTERN.fullmatch(node["dtype"]):
        raise ValueError(f"{node['dtype']!r} is not a supported dtype")
    array = np.frombuffer(base64.b64decode(node["data"], validate=True), node["dtype"])
    return array.astype(array.dtype.newbyteorder("=")).reshape(node["shape"])


def decode_value(node: Any) -> Any:
    """Return the value that `encode_value` turned into `node`."""
    if type(node) is list:
        return [decode_value(item) for item in node]
    if type(node) is not dict:
        return node
    match node.get(TYPE_KEY):
        case None:
            return {key: decode_value(item) for key, item in node.items()}
        case "array":
            return decode_array(node)
        case "float":
            return float(node["text"])
        case "int":
            return int(node["text"])
        case "tuple":
            return tuple(decode_value(node["items"]))
        case "objects":
            return np.fromiter(decode_value(node["items"]), object).reshape(node["shape"])
        case "scalar":
            return decode_array(node["array"])[()]
        case "dict":
            return dict(decode_value(node["items"]))
        case "range":
            return range(*decode_value(node["items"]))
        case "bytes":
            return base64.b64decode(node["data"], validate=True)
        case "date":
            return datetime.date.fromisoformat(node["text"])
        case "datetime":
            return datetime.datetime.fromisoformat(node["text"])
        case "timedelta":
            return datetime.timedelta(*node["items"])
        case "loss":
            return losses.LOSS_CLASSES[node["name"]](**decode_value(node["parameters"]))
        case "unsaved":
            return UnsavedParameter(str(node["text"]))
    raise ValueError(f"{node[TYPE_KEY]!r} is not a known {TYPE_KEY}")


def parse_json_float(text: str) -> int | float:
    """Parse a JSON number with a fraction or an exponent. "2.0" is the integer 2."""
    number = float(text)
    return int(number) if number.is_integer() else number
