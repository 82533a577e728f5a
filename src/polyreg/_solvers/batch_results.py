"""The arrays that hold the fits of a batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._utils.arrays import Array


class BatchResults(NamedTuple):
    """What the kernels compute. The last axis of every array has one element for each fit.

    The values of a fit with too few rows are NaN, apart from its counts. The arrays from
    `sample_counts` on do not depend on the target's values, and may be read-only broadcasts.

    Attributes
    ----------
    ranks : ndarray of shape (fits,)
        Counting the intercept. 0 if there are too few rows, or BATCH_UNSOLVED.
    residual_std, r2 : ndarray of shape (fits,)
    target_sums : ndarray of shape (COLUMN_SUMS_ROW_COUNT, fits)
        Under the normalization that `compute_batch_normalization` derives from the range.
    coefficients : ndarray of shape (columns, fits)
        From the normalized inputs to the normalized target.
    raw_coefficients, stderr : ndarray of shape (columns, fits)
        In the user's units.
    sample_counts : ndarray of shape (fits,)
        The number of rows with no missing value and a positive weight.
    total_weights, log_weight_sums : ndarray of shape (fits,)
    input_sums : ndarray of shape (COLUMN_SUMS_ROW_COUNT, inputs, fits)
        As `target_sums`.
    moments : ndarray of shape (moments, fits), or None
        In the order of `get_moment_layout`.
    """

    ranks: Array
    residual_std: Array
    r2: Array
    target_sums: Array
    coefficients: Array
    raw_coefficients: Array
    stderr: Array
    sample_counts: Array
    total_weights: Array
    log_weight_sums: Array
    input_sums: Array
    moments: Array | None

    @staticmethod
    def from_rows(rows: dict[str, Array]) -> "BatchResults":
        """Wrap arrays that have the names and row counts of `BatchPlan.result_rows`."""
        fit_count = rows["ranks"].shape[1]
        log_weight_sums = rows.get("log_weight_sums", np.broadcast_to(0.0, (1, fit_count)))
        return BatchResults(
            ranks=rows["ranks"][0],
            residual_std=rows["residual_std"][0],
            r2=rows["r2"][0],
            target_sums=rows["target_sums"],
            coefficients=rows["coefficients"],
            raw_coefficients=rows["raw_coefficients"],
            stderr=rows["stderr"],
            sample_counts=rows["sample_counts"][0],
            total_weights=rows["moments"][0],
            log_weight_sums=log_weight_sums[0],
            input_sums=rows["input_sums"].reshape(_kernels.COLUMN_SUMS_ROW_COUNT, -1, fit_count),
            moments=rows["moments"],
        )

    @staticmethod
    def make_unsolved(terms: TermSet, fit_count: int) -> "BatchResults":
        """Return the results of fits that are all left to the general solver."""
        sums_row_count = _kernels.COLUMN_SUMS_ROW_COUNT
        return BatchResults(
            ranks=np.full(fit_count, float(_kernels.BATCH_UNSOLVED)),
            residual_std=np.full(fit_count, np.nan),
            r2=np.full(fit_count, np.nan),
            target_sums=np.zeros((sums_row_count, fit_count)),
            coefficients=np.full((terms.column_count, fit_count), np.nan),
            raw_coefficients=np.full((terms.column_count, fit_count), np.nan),
            stderr=np.full((terms.column_count, fit_count), np.nan),
            sample_counts=np.zeros(fit_count),
            total_weights=np.zeros(fit_count),
            log_weight_sums=np.zeros(fit_count),
            input_sums=np.zeros((sums_row_count, terms.input_count, fit_count)),
            moments=None,
        )

    def map_arrays(self, function: Callable[[Array], Array]) -> "BatchResults":
        """Apply `function`, such as a selection of fits, to every array."""
        return BatchResults._make(None if array is None else function(array) for array in self)
