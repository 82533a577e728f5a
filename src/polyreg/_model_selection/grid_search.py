"""Exhaustive search over degrees and alphas, by their validation errors."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._data.column_statistics import ColumnStatistics
from .._solvers.problem import make_precision_error
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from ..exceptions import ConvergenceWarning, PrecisionError
from .alpha_grids import ValidationCurve, compute_exact_fit_error, get_error_scale
from .search_results import SearchResults


class Validator(Protocol):
    """A method of estimating the prediction error: over splits, or by leaving out each row."""

    def compute_errors(self, curves: list[ValidationCurve], error_scale: float) -> list[Array]:
        """Return each curve's mean squared errors at its pending alphas, for y * `error_scale`.

        Each array has the shape (alphas, splits), and is infinite where a fit cannot be solved.
        """


def score_solvable_alphas(score: Callable[[Array], Array], alphas: Array) -> Array:
    """Return `score(alphas)` for descending alphas, with infinity from the first PrecisionError on.

    A problem becomes more ill-conditioned as alpha falls, so that alpha is found by bisection.
    """
    try:
        return score(alphas)
    except PrecisionError:
        errors = np.full(len(alphas), np.inf)
    middle = len(alphas) // 2
    if middle:
        errors[:middle] = score_solvable_alphas(score, alphas[:middle])
        if np.isfinite(errors[middle - 1]):
            errors[middle:] = score_solvable_alphas(score, alphas[middle:])
    return errors


def search_grid(
    validator: Validator, curves: list[ValidationCurve], statistics: ColumnStatistics
) -> tuple[SearchResults, int]:
    """Complete the curves, which are in order of degree. Returns the results and the best index."""
    error_scale = get_error_scale(statistics)
    pending_curves = curves
    while pending_curves:
        all_errors = validator.compute_errors(pending_curves, error_scale)
        for curve, curve_errors in zip(pending_curves, all_errors, strict=True):
            curve.record_errors(curve_errors)
        pending_curves = [curve for curve in curves if len(curve.pending_alphas)]

    degrees = np.array([curve.problem.terms.degree for curve in curves])
    degrees = degrees.repeat([len(curve.alphas) for curve in curves])
    alphas = np.concatenate([curve.alphas for curve in curves])
    errors = np.concatenate([curve.errors for curve in curves])
    mean_errors = errors.mean(axis=1)
    failed_mask = ~np.isfinite(mean_errors)
    if failed_mask.all():
        raise make_precision_error(curves[0].problem.replace_alpha(alphas[0]))
    if failed_mask.any():
        errors[failed_mask] = np.inf
        mean_errors[failed_mask] = np.inf
        failed_degrees = sorted(set(degrees[failed_mask].tolist()))
        warn_at_caller(
            f"{failed_mask.sum()} candidates of degrees {failed_degrees} "
            f"with alpha <= {alphas[failed_mask].max():.3g} are too ill-conditioned to be scored"
        )
    # Among exact fits, the first is selected, which has the lowest degree.
    best_index = int(np.argmin(np.maximum(mean_errors, compute_exact_fit_error(statistics))))
    if any(
        curve.is_truncated and curve.problem.terms.degree == degrees[best_index] for curve in curves
    ):
        warn_at_caller(
            f"at degree {degrees[best_index]}, an alpha beyond the grid may have a lower "
            f"error than alpha={alphas[best_index]:.3g}, but is too ill-conditioned to be scored",
            ConvergenceWarning,
        )
    with np.errstate(over="ignore"):
        errors = errors / error_scale / error_scale
    return SearchResults(degrees, alphas, errors), best_index
