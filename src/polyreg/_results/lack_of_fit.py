"""The lack-of-fit F test.

Within a group of rows with equal inputs, the deviations of the residuals from their weighted mean
are pure error: no function of the inputs could explain them. The test compares the rest of the
residual sum of squares, that of the group means, with the pure error.
"""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._utils.arrays import Array
from .._utils.optional_imports import import_optional


class LackOfFit(NamedTuple):
    """The test of each target. `f` and `p` are NaN unless both degrees of freedom are positive."""

    f: Array
    p: Array
    dof: int
    pure_error_dof: int


def compute_lack_of_fit(
    residuals: Array, fingerprints: Array, *, weights: Array | None, parameter_count: int
) -> LackOfFit:
    """Test `residuals`, of shape (targets, rows). Rows with equal fingerprints are replicates."""
    if weights is None:
        weights = np.ones(len(fingerprints))
    elif not weights.all():
        row_mask = weights > 0
        residuals = residuals[:, row_mask]
        fingerprints = fingerprints[row_mask]
        weights = weights[row_mask]
    groups, group_count = _kernels.group_equal_rows(fingerprints)
    dof = group_count - parameter_count
    pure_error_dof = len(groups) - group_count
    f = np.full(len(residuals), np.nan)
    if dof <= 0 or pure_error_dof <= 0:
        return LackOfFit(f, f, dof, pure_error_dof)
    group_weights = np.bincount(groups, weights)
    for index, target_residuals in enumerate(residuals):
        means = np.bincount(groups, weights * target_residuals) / group_weights
        pure_error = (weights * (target_residuals - means[groups]) ** 2).sum()
        with np.errstate(all="ignore"):
            f[index] = (group_weights * means**2).sum() / dof / (pure_error / pure_error_dof)
    p = import_optional("scipy.special", extra="stats").fdtrc(dof, pure_error_dof, f)
    return LackOfFit(f, p, dof, pure_error_dof)
