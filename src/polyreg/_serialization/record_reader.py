"""Validated access to the fields of a stored record.

Kernels index arrays without bounds checks, so a decoder takes every field through a
`RecordReader`, which checks its type, shape and range. An error names the field by its path.
"""

import math
import reprlib
from collections.abc import Callable, Collection
from typing import Any, Literal, NoReturn, TypeVar

import numpy as np

from .._utils.arrays import Array

DecodedT = TypeVar("DecodedT")
OptionT = TypeVar("OptionT", bound=str | None)

Record = dict[str, Any]

MAX_COUNT = 2**31 - 1  # kernels hold counts and indices as 32-bit integers


class InvalidRecordError(ValueError):
    """A stored record has a missing or invalid field."""


class RecordReader:
    """A stored record, and its path from the top of the document, such as "state.solution".

    To add a field to an existing record, read it only `if reader.has(key)`, and otherwise use a
    default: earlier files then open without a new format version.
    """

    def __init__(self, record: Any, path: str) -> None:
        if type(record) is not dict:
            raise InvalidRecordError(f"{path} must be a record, not {reprlib.repr(record)}")
        self._record: Record = record
        self._path = path

    def reject(self, key: str, requirement: str) -> NoReturn:
        """Raise the error that field `key` "must" meet `requirement`."""
        raise InvalidRecordError(f"{self._path}.{key} must {requirement}")

    def _reject_value(self, key: str, expected: str) -> NoReturn:
        self.reject(key, f"be {expected}, not {reprlib.repr(self._record[key])}")

    def has(self, key: str) -> bool:
        """Return whether field `key` is present and not null."""
        return self._record.get(key) is not None

    def get_unchecked(self, key: str) -> Any:
        """Return field `key`, for the caller to validate."""
        if key not in self._record:
            self.reject(key, "be present")
        return self._record[key]

    def read_record(self, key: str) -> "RecordReader":
        """Return a reader of the record in field `key`."""
        return RecordReader(self.get_unchecked(key), f"{self._path}.{key}")

    def read_records(self, key: str) -> list["RecordReader"]:
        """Return a reader of each record in the list in field `key`."""
        records = enumerate(self.read_list(key))
        return [RecordReader(record, f"{self._path}.{key}[{index}]") for index, record in records]

    def read_optional(
        self, key: str, decode: Callable[..., DecodedT], *arguments: Any
    ) -> DecodedT | None:
        """Return `decode(reader, *arguments)` of the record in field `key`, or None if absent."""
        return decode(self.read_record(key), *arguments) if self.has(key) else None

    def read_list(self, key: str, length: int | None = None) -> list[Any]:
        """Return a list, whose items the caller validates."""
        value = self.get_unchecked(key)
        if type(value) is not list or length not in (None, len(value)):
            self._reject_value(key, "a list" if length is None else f"a list of {length} items")
        return value

    def read_bool(self, key: str) -> bool:
        """Return True or False."""
        value = self.get_unchecked(key)
        if type(value) is not bool:
            self._reject_value(key, "true or false")
        return value

    def read_string(self, key: str) -> str:
        """Return any string."""
        value = self.get_unchecked(key)
        if type(value) is not str:
            self._reject_value(key, "a string")
        return value

    def read_option(self, key: str, options: Collection[OptionT]) -> OptionT:
        """Return one of `options`."""
        value = self.get_unchecked(key)
        for option in options:
            if type(value) is type(option) and value == option:
                return option
        self._reject_value(key, f"one of {list(options)}")

    def read_integer(self, key: str, minimum: int = 0, maximum: float = MAX_COUNT) -> int:
        """Return an integer from `minimum` to `maximum`."""
        value = self.get_unchecked(key)
        if type(value) is not int or not minimum <= value <= maximum:
            self._reject_value(key, f"an integer from {minimum} to {maximum}")
        return value

    def read_float(
        self,
        key: str,
        minimum: float = -math.inf,
        maximum: float = math.inf,
        *,
        allow_infinity: bool = False,
    ) -> float:
        """Return a number from `minimum` to `maximum`."""
        value = self.get_unchecked(key)
        is_in_range = type(value) in (int, float) and minimum <= value <= maximum
        if not is_in_range or not (allow_infinity or math.isfinite(value)):
            self._reject_value(key, f"a finite number from {minimum} to {maximum}")
        return float(value)

    def read_array(
        self,
        key: str,
        shape: tuple[int | None, ...],
        *,
        dtype: type = np.float64,
        allow: Literal["finite", "infinity", "nan"] = "finite",
        minimum: float | None = None,
        maximum: float | None = None,
    ) -> Array:
        """Return a writable, aligned, C-contiguous array in native byte order.

        Parameters
        ----------
        key : str
        shape : tuple
            The required shape. None allows any length.
        dtype : type
            The required dtype, up to byte order.
        allow : {"finite", "infinity", "nan"}
            Which values are valid: finite ones, also infinities, or also NaN.
        minimum, maximum : float, optional
            Inclusive bounds on the values.
        """
        value = self.get_unchecked(key)
        if not isinstance(value, np.ndarray) or value.dtype.newbyteorder("=") != dtype:
            self._reject_value(key, f"an array of {np.dtype(dtype).name}")
        has_shape = value.ndim == len(shape) and all(
            expected in (None, actual) for expected, actual in zip(shape, value.shape, strict=True)
        )
        if not has_shape:
            self.reject(key, f"have shape {shape}, not {value.shape}".replace("None", "any"))
        array: Array = np.array(value, dtype, order="C")
        if allow == "finite" and not np.isfinite(array).all():
            self.reject(key, "hold only finite values")
        if allow == "infinity" and np.isnan(array).any():
            self.reject(key, "hold no NaN")
        if minimum is not None and (array < minimum).any():
            self.reject(key, f"hold no value below {minimum}")
        if maximum is not None and (array > maximum).any():
            self.reject(key, f"hold no value above {maximum}")
        return array
