"""The fitted states of the transformers."""

from typing import NamedTuple

import numpy as np

from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.columns import InputSchema
from .._utils.arrays import Array


class FeatureExpansionState(NamedTuple):
    """The state of `PolynomialFeatures`. Terms of a degree below `min_degree` are not output."""

    schema: InputSchema
    terms: TermSet
    min_degree: int


class AffineMap(NamedTuple):
    """(x - input_offset) / input_scale * output_scale + output_offset, for each column."""

    input_offset: Array
    input_scale: Array
    output_scale: Array
    output_offset: Array

    def invert(self) -> "AffineMap":
        """Return the inverse map."""
        return AffineMap(
            input_offset=self.output_offset,
            input_scale=self.output_scale,
            output_scale=self.input_scale,
            output_offset=self.input_offset,
        )

    def to_array(self) -> Array:
        """Return the four rows that the kernel `apply_affine_map` takes."""
        rows = [self.input_offset, self.input_scale, self.output_scale, self.output_offset]
        return np.array(rows)


class ScalerState(NamedTuple):
    """The state of `StandardScaler` and `MinMaxScaler`."""

    schema: InputSchema
    column_statistics: ColumnStatistics
    affine_map: AffineMap
