"""The origin and scale in which the kernels work on each column."""

import numpy as np

from .._kernels import (
    CENTER,
    FLOAT64_ROUNDING_ERROR,
    NORMALIZATION_ROW_COUNT,
    ORIGIN,
    ROUNDING_ERROR,
    SCALE,
    SPREAD,
)
from .._utils.arrays import Array, are_equal


class Normalization:
    """Maps each value x of the inputs and targets to (x - origin) * scale.

    The scale is a power of two, so only the subtraction rounds. `array` is what the kernels take:
    it has a column for each input and then each target, and the rows of `core/layout.pxi`.
    """

    __slots__ = ("array", "input_count")

    def __init__(self, array: Array, input_count: int) -> None:
        self.array = array
        self.input_count = input_count

    @staticmethod
    def from_rows(
        *, origin: Array, scale: Array, center: Array, spread: Array, input_count: int
    ) -> "Normalization":
        """Assemble a normalization from one value of each kind for each column."""
        normalization = Normalization(np.zeros((NORMALIZATION_ROW_COUNT, len(origin))), input_count)
        normalization.rounding_error[:] = FLOAT64_ROUNDING_ERROR
        return normalization.replace(origin=origin, scale=scale, center=center, spread=spread)

    def replace(
        self,
        *,
        origin: Array | None = None,
        scale: Array | None = None,
        center: Array | None = None,
        spread: Array | None = None,
        rounding_error: Array | None = None,
    ) -> "Normalization":
        """Return a copy with the given rows replaced."""
        array = self.array.copy()
        rows = {
            ORIGIN: origin,
            SCALE: scale,
            CENTER: center,
            SPREAD: spread,
            ROUNDING_ERROR: rounding_error,
        }
        for index, row in rows.items():
            if row is not None:
                array[index] = row
        return Normalization(array, self.input_count)

    @property
    def origin(self) -> Array:
        """The center of each column if the terms allow it to be shifted, and otherwise 0."""
        row: Array = self.array[ORIGIN]
        return row

    @property
    def scale(self) -> Array:
        """A power of two for each column."""
        row: Array = self.array[SCALE]
        return row

    @property
    def center(self) -> Array:
        """A typical value of each column, about which its sums are accumulated."""
        row: Array = self.array[CENTER]
        return row

    @property
    def spread(self) -> Array:
        """A typical distance of each column from its center, insensitive to outliers."""
        row: Array = self.array[SPREAD]
        return row

    @property
    def rounding_error(self) -> Array:
        """The relative error of each column's values; 0 for exact dates and large integers."""
        row: Array = self.array[ROUNDING_ERROR]
        return row

    @property
    def input_origin(self) -> Array:
        return self.array[ORIGIN, : self.input_count]

    @property
    def input_scale(self) -> Array:
        return self.array[SCALE, : self.input_count]

    @property
    def target_origin(self) -> Array:
        return self.array[ORIGIN, self.input_count :]

    @property
    def target_scale(self) -> Array:
        return self.array[SCALE, self.input_count :]

    @property
    def column_count(self) -> int:
        return int(self.array.shape[1])

    @property
    def target_count(self) -> int:
        return self.column_count - self.input_count

    def has_same_transform(self, other: "Normalization") -> bool:
        """Return whether the origins and scales are equal."""
        return are_equal(self.origin, other.origin) and are_equal(self.scale, other.scale)

    def make_shift_mask(self, *, shift_inputs: bool, shift_targets: bool) -> Array:
        """Return, for each column, whether its origin may differ from 0."""
        is_input = np.arange(self.column_count) < self.input_count
        return np.where(is_input, shift_inputs, shift_targets)
