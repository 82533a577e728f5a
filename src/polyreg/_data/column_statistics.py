"""Weighted mean, variance, minimum and maximum of each column, in one pass.

With u = (x - center) * scale, the kernels accumulate Σ w u and Σ w u². The center is estimated
from a sample of rows, so that the variance does not suffer from cancellation. The layout of the
`column_sums` array is defined in `core/layout.pxi`.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from .. import _kernels
from .._kernels import (
    LOG_WEIGHT_COLUMN,
    MAXIMUM,
    MINIMUM,
    TOTAL_WEIGHT_COLUMN,
    WEIGHT_COLUMN_COUNT,
    WEIGHTED_SQUARES,
    WEIGHTED_SUM,
)
from .._utils.arrays import Array
from .._utils.tolerances import CONSTANT_COLUMN_TOLERANCE, MIN_SCALE_EXPONENT
from .dataset import Dataset
from .normalization import Normalization

ResultT = TypeVar("ResultT")

DATA_COLUMNS = slice(-WEIGHT_COLUMN_COUNT)
MAX_NORMALIZATION_ATTEMPT_COUNT = 4
# A merge keeps its center while that is within this many standard deviations of the new mean.
MAX_CENTER_DRIFT = 0.5
# Below this fraction of the mean square, a variance may be only the roundoff of its two sums.
MIN_RELATIVE_VARIANCE = 1e-13
COLUMN_SUM_COST_PER_VALUE = 0.2  # nanoseconds


def add_column_sums(total: Array, addend: Array) -> Array:
    """Add `addend` to `total` in place. Both must have the same normalization."""
    with np.errstate(over="ignore", invalid="ignore"):
        total[WEIGHTED_SUM] += addend[WEIGHTED_SUM]
        total[WEIGHTED_SQUARES] += addend[WEIGHTED_SQUARES]
    np.minimum(total[MINIMUM], addend[MINIMUM], out=total[MINIMUM])
    np.maximum(total[MAXIMUM], addend[MAXIMUM], out=total[MAXIMUM])
    return total


class ColumnStatistics(NamedTuple):
    """Weighted statistics of the inputs, followed by the targets."""

    normalization: Normalization
    column_sums: Array

    @property
    def total_weight(self) -> float:
        return float(self.column_sums[WEIGHTED_SUM, TOTAL_WEIGHT_COLUMN])

    @property
    def row_count(self) -> int:
        """The number of rows with a positive weight."""
        return int(self.column_sums[WEIGHTED_SQUARES, TOTAL_WEIGHT_COLUMN])

    @property
    def log_weight_sum(self) -> float:
        """The sum of the logarithms of the positive weights."""
        return float(self.column_sums[WEIGHTED_SUM, LOG_WEIGHT_COLUMN])

    @property
    def weight_range(self) -> tuple[float, float]:
        """The least and greatest positive weight; zeros if a saved model did not record them."""
        weight_column = self.column_sums[:, TOTAL_WEIGHT_COLUMN]
        return float(weight_column[MINIMUM]), float(weight_column[MAXIMUM])

    @property
    def is_weighted(self) -> bool:
        """Whether any weight was other than 0 or 1."""
        return self.total_weight != self.row_count or self.log_weight_sum != 0

    @property
    def minimum(self) -> Array:
        return self.column_sums[MINIMUM, DATA_COLUMNS]

    @property
    def maximum(self) -> Array:
        return self.column_sums[MAXIMUM, DATA_COLUMNS]

    @property
    def mean(self) -> Array:
        normalized_mean = self.column_sums[WEIGHTED_SUM, DATA_COLUMNS] / self.total_weight
        mean = self.normalization.center + normalized_mean / self.normalization.scale
        return np.asarray(np.minimum(np.maximum(mean, self.minimum), self.maximum))

    @property
    def std(self) -> Array:
        """The population standard deviation; exactly 0 for a constant column."""
        means = self.column_sums[:, DATA_COLUMNS] / self.total_weight
        variance = means[WEIGHTED_SQUARES] - means[WEIGHTED_SUM] * means[WEIGHTED_SUM]
        std = np.sqrt(np.maximum(variance, 0)) / self.normalization.scale
        is_constant = self.minimum == self.maximum
        if np.count_nonzero(is_constant):
            # Exact values can vary below the spacing of float64, where the range does not show it.
            is_resolved = variance > MIN_RELATIVE_VARIANCE * means[WEIGHTED_SQUARES]
            std[is_constant & ~(self._exact_mask & is_resolved)] = 0
        return np.asarray(std)

    @property
    def _exact_mask(self) -> Array:
        return np.asarray(self.normalization.rounding_error == 0)

    @property
    def constant_mask(self) -> Array:
        """Whether each column is constant up to roundoff."""
        value_range = self.maximum - self.minimum
        constant_mask = value_range <= CONSTANT_COLUMN_TOLERANCE * np.abs(self.maximum)
        if self.normalization.rounding_error.all():
            return np.asarray(constant_mask)
        return np.where(self._exact_mask, self.std == 0, constant_mask)

    def is_normalization_adequate(self, degree: int) -> bool:
        """Return whether the center is near the mean, and terms of `degree` cannot overflow."""
        array = self.normalization.array
        return _kernels.is_normalization_adequate(array, self.column_sums, degree)

    def compute_scaler(self, scaler: str | None) -> tuple[Array, Array]:
        """Return the offset and divisor of `scaler`, which maps x to (x - offset) / divisor."""
        if scaler is None:
            return np.zeros_like(self.minimum), np.ones_like(self.minimum)
        if scaler == "minmax":
            offset = self.minimum.copy()
            divisor = self.maximum - self.minimum
        else:
            offset = self.mean
            divisor = self.std
        return offset, np.where(self.constant_mask | (divisor == 0), 1.0, divisor)

    def compute_normalization(
        self, center: Array, *, shift_inputs: bool, shift_targets: bool
    ) -> Normalization:
        """Return a normalization about `center` that maps every value into [-1, 1]."""
        shift_mask = self.normalization.make_shift_mask(
            shift_inputs=shift_inputs, shift_targets=shift_targets
        )
        origin = np.where(shift_mask, center, 0.0)
        # Halving first keeps the differences from overflowing.
        half_distance = np.maximum(self.maximum / 2 - origin / 2, origin / 2 - self.minimum / 2)
        scale = np.ldexp(0.5, -np.maximum(np.frexp(half_distance)[1], MIN_SCALE_EXPONENT))
        return self.normalization.replace(origin=origin, scale=scale, center=center)

    def renormalize_sums(self, normalization: Normalization) -> "ColumnStatistics":
        """Return the same statistics, accumulated under another normalization."""
        old_center = self.normalization.center
        scale_ratio = normalization.scale / self.normalization.scale
        # The sums of a column that equals its center are 0, whatever its scale was.
        is_centered_constant = (self.minimum == self.maximum) & (self.minimum == old_center)
        scale_ratio[is_centered_constant & ~self._exact_mask] = 0
        shift = (old_center - normalization.center) * normalization.scale
        column_sums = self.column_sums.copy()
        scaled_sums = column_sums[WEIGHTED_SUM, DATA_COLUMNS] * scale_ratio
        shifted_sums = scaled_sums + self.total_weight * shift
        column_sums[WEIGHTED_SUM, DATA_COLUMNS] = shifted_sums
        column_sums[WEIGHTED_SQUARES, DATA_COLUMNS] *= scale_ratio * scale_ratio
        column_sums[WEIGHTED_SQUARES, DATA_COLUMNS] += shift * (scaled_sums + shifted_sums)
        return ColumnStatistics(normalization, column_sums)

    def merge(
        self, other: "ColumnStatistics", *, degree: int, shift_inputs: bool, shift_targets: bool
    ) -> "ColumnStatistics":
        """Return the statistics of both sets of rows.

        The normalization of the set with more weight is kept for as long as it is adequate.
        """
        major, minor = (self, other) if self.total_weight >= other.total_weight else (other, self)
        minor_fraction = minor.total_weight / (major.total_weight + minor.total_weight)
        center = major.normalization.center
        spread = major.normalization.spread
        with np.errstate(all="ignore"):
            minor_spread = np.abs(minor.normalization.center - center) + minor.normalization.spread
            spread = spread + minor_fraction * (minor_spread - spread)
            normalization = major.normalization.replace(
                spread=spread, rounding_error=self._merge_rounding_errors(other)
            )
            minor_sums = minor.renormalize_sums(normalization).column_sums
            merged = ColumnStatistics(normalization, add_column_sums(minor_sums, major.column_sums))
            is_centered = np.all(np.abs(merged.mean - center) <= MAX_CENTER_DRIFT * merged.std)
            if is_centered and merged.is_normalization_adequate(degree):
                return merged
        normalization = merged.compute_normalization(
            major.mean + minor_fraction * (minor.mean - major.mean),
            shift_inputs=shift_inputs,
            shift_targets=shift_targets,
        )
        column_sums = add_column_sums(
            minor.renormalize_sums(normalization).column_sums,
            major.renormalize_sums(normalization).column_sums,
        )
        return ColumnStatistics(normalization, column_sums)

    def _merge_rounding_errors(self, other: "ColumnStatistics") -> Array:
        """Return the finer precision of each column. A constant column shows none."""
        own_errors = self.normalization.rounding_error
        other_errors = other.normalization.rounding_error
        errors = np.where(
            other.minimum == other.maximum, own_errors, np.minimum(own_errors, other_errors)
        )
        errors = np.where(self.minimum == self.maximum, other_errors, errors)
        return np.where(self._exact_mask | other._exact_mask, 0.0, errors)


def estimate_normalization(
    dataset: Dataset, *, shift_inputs: bool, shift_targets: bool
) -> Normalization:
    """Estimate a normalization from the medians of a sample of rows."""
    dataset.check_not_empty()
    array = _kernels.estimate_normalization(dataset.table, shift_inputs, shift_targets)
    return Normalization(array, dataset.table.input_count)


def accumulate_with_renormalization(
    dataset: Dataset,
    accumulate: Callable[[Normalization], tuple[ResultT, Array]],
    *,
    degree: int,
    shift_inputs: bool,
    shift_targets: bool,
    normalization: Normalization | None = None,
) -> tuple[ResultT, ColumnStatistics]:
    """Run `accumulate`, a pass that returns a result and column sums, in a good normalization.

    The first normalization is estimated from a sample unless one is given, and is nearly always
    adequate. If not, the column sums reveal either an invalid value or a better normalization.
    """
    if normalization is None:
        normalization = estimate_normalization(
            dataset, shift_inputs=shift_inputs, shift_targets=shift_targets
        )
    for attempt in range(MAX_NORMALIZATION_ATTEMPT_COUNT):
        result, column_sums = accumulate(normalization)
        statistics = ColumnStatistics(normalization, column_sums)
        if statistics.is_normalization_adequate(degree):
            return result, statistics
        dataset.check_total_weight(statistics.total_weight)
        if attempt == 0 and not np.isfinite(column_sums[WEIGHTED_SQUARES]).all():
            dataset.check_values()
        with np.errstate(all="ignore"):
            squares = column_sums[WEIGHTED_SQUARES, DATA_COLUMNS]
            clipped_center = np.clip(normalization.center, statistics.minimum, statistics.maximum)
            center = np.where(np.isfinite(squares) & (squares > 0), statistics.mean, clipped_center)
        normalization = statistics.compute_normalization(
            center, shift_inputs=shift_inputs, shift_targets=shift_targets
        )
    raise ValueError("the values span too wide a range to be summed in double precision")


def compute_column_statistics(dataset: Dataset, *, degree: int = 1) -> ColumnStatistics:
    """Compute the statistics alone, in a normalization that is adequate for terms of `degree`."""

    def accumulate(normalization: Normalization) -> tuple[None, Array]:
        column_sums = dataset.reduce_chunks(
            _kernels.compute_column_sums,
            (normalization.array,),
            cost_per_row=COLUMN_SUM_COST_PER_VALUE * normalization.column_count,
            combine=add_column_sums,
        )
        return None, column_sums

    _, statistics = accumulate_with_renormalization(
        dataset, accumulate, degree=degree, shift_inputs=True, shift_targets=True
    )
    return statistics
