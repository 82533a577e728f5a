"""What the numbers of a column stand for, and how precisely they were stored."""

from typing import Literal, NamedTuple

import numpy as np

from .._utils.arrays import Array

ColumnKind = Literal["number", "date", "duration", "quantity"]
COLUMN_KINDS: tuple[ColumnKind, ...] = ("number", "date", "duration", "quantity")

FLOAT64_EPSILON = 2.0**-52
MAX_TICK_COUNT = 2.0**62  # within the range of int64, with room for rounding
# The units that times are restored in, finest first. A date in float64 seconds resolves 0.2 µs.
RESTORED_TICK_UNITS = {
    "date": (("datetime64[us]", 10**6), ("datetime64[s]", 1)),
    "duration": (("timedelta64[ns]", 10**9), ("timedelta64[us]", 10**6), ("timedelta64[s]", 1)),
}


class ColumnType(NamedTuple):
    """The type of one column as the user gave it, before its conversion for the kernels.

    Attributes
    ----------
    kind : {"number", "date", "duration", "quantity"}
        Dates are converted to seconds since 1970 in UTC, and durations to seconds.
    unit : str or None
        The physical unit of a quantity.
    epsilon : float
        The relative spacing of the values in the user's dtype. It is 0 for dates and for integers
        past 2**53, which are converted without rounding to a high and a low part.
    is_integer : bool
        Whether the dtype was an integer or boolean one.
    """

    kind: ColumnKind = "number"
    unit: str | None = None
    epsilon: float = FLOAT64_EPSILON
    is_integer: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether the values are numbers that float64 holds in full."""
        return self.kind == "number" and self.epsilon > 0

    def has_same_meaning(self, other: "ColumnType") -> bool:
        """Return whether equal numbers stand for the same value in both types."""
        return self.kind == other.kind and self.unit == other.unit

    def describe(self) -> str:
        """Name the kind for an error message, such as "dates" or "quantities in km"."""
        return f"quantities in {self.unit}" if self.kind == "quantity" else f"{self.kind}s"

    def restore_values(self, values: Array) -> Array:
        """Convert seconds back to datetime64 or timedelta64, with NaT for NaN.

        Numbers are returned unchanged, and so are quantities, which are in `unit`.
        """
        if self.kind not in RESTORED_TICK_UNITS:
            return values
        is_finite = np.isfinite(values)
        seconds = np.where(is_finite, values, 0.0)
        largest = float(np.abs(seconds).max(initial=0))
        for dtype, ticks_per_second in RESTORED_TICK_UNITS[self.kind]:
            if largest * ticks_per_second < MAX_TICK_COUNT:
                fraction, whole_seconds = np.modf(seconds)
                ticks = whole_seconds.astype(np.int64) * ticks_per_second
                ticks += np.rint(fraction * ticks_per_second).astype(np.int64)
                return np.where(is_finite, ticks, np.iinfo(np.int64).min).view(dtype)
        raise ValueError(f"{largest:g} seconds is beyond the range of NumPy's {self.describe()}")


# One type for each column, or a single one that all columns share.
ColumnTypes = tuple[ColumnType, ...]

FLOAT64 = ColumnType()
FLOAT32 = ColumnType(epsilon=2.0**-23)
FLOAT16 = ColumnType(epsilon=2.0**-10)
INTEGER = ColumnType(is_integer=True)
LARGE_INTEGER = ColumnType(epsilon=0.0, is_integer=True)
DATE = ColumnType("date", epsilon=0.0)
DURATION = ColumnType("duration")


def expand_column_types(column_types: ColumnTypes, column_count: int) -> ColumnTypes:
    """Return one type for each of `column_count` columns."""
    return column_types * column_count if len(column_types) == 1 else column_types
