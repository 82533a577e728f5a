"""The scales of the automatic learning rate, which all derive from the residuals."""

from math import sqrt

import numpy as np

from .._data.row_sampling import sample_rows
from .._utils.arrays import Array
from .sgd_sampling import (
    MAX_SAMPLE_SIZE,
    compute_weighted_quantile,
    get_row_weights,
)
from .sgd_solver import SGDSolver

NORMAL_MEDIAN_ABSOLUTE = 0.6745  # the median of |r| for standard normal r
HUBER_THRESHOLD = 1.345  # standard deviations: 95% efficiency for normal errors
# For normal errors, the mean loss of a quantile fit has the curvature f(z) / σ at the quantile z.
# From q = 0.01 to 0.99, its inverse is within a factor of 2 of this * median(|r|) / √(q (1 - q)).
INVERSE_DENSITY_FACTOR = 2.0
# For normal errors, the mean loss is below this * median(|r|) * the typical derivative.
TYPICAL_LOSS_FACTOR = 2.0
# Residuals below this fraction of the spread of y count as 0. It is 1,000 times the roundoff of a
# float64 prediction at the largest cancellation for which float64 is used.
MIN_RELATIVE_RESIDUAL = 1e-9


def compute_typical_residual(solver: SGDSolver, coefficients: Array, *, is_fitted: bool) -> float:
    """Return the weighted median of |r| on a sample of rows, in normalized units.

    If the coefficients were fitted to these rows, as many of the residuals can be 0 as there are
    coefficients, typically those of the largest weights, so this takes the median of the others.
    """
    rows = sample_rows(solver.dataset, MAX_SAMPLE_SIZE)
    residuals = np.empty(rows.row_count)
    solver.compare_losses(rows, coefficients, residuals=residuals)
    weights = get_row_weights(rows)
    zero_count = solver.problem.terms.coefficient_count if is_fitted else 0
    zero_weight = (
        zero_count if weights is None else np.sort(weights)[::-1][:zero_count].sum(dtype=float)
    )
    quantile = (1 + min(zero_weight / solver.chunk_weight, 1)) / 2
    median = compute_weighted_quantile(np.abs(residuals), weights, quantile)
    return max(median, MIN_RELATIVE_RESIDUAL * solver.target_spread)


def update_huber_threshold(solver: SGDSolver, typical_residual: float) -> None:
    """Set the threshold to 1.345 robust standard deviations, unless the user has given one."""
    if solver.options.epsilon is None:
        std = typical_residual / NORMAL_MEDIAN_ABSOLUTE / solver.target_scale
        solver.set_epsilon(HUBER_THRESHOLD * std)


def get_typical_derivative(solver: SGDSolver) -> float:
    """Return the geometric mean of the limits of the loss's derivative; infinite if it has none."""
    return sqrt(-solver.loss["min_derivative"]) * sqrt(solver.loss["max_derivative"])


def compute_inverse_curvature(solver: SGDSolver, residual_scale: float) -> float:
    """Estimate 1 / (second derivative of the mean loss), for residuals of `residual_scale`."""
    return max(
        solver.loss["inverse_curvature"],
        INVERSE_DENSITY_FACTOR * residual_scale / get_typical_derivative(solver),
    )


def compute_loss_level(solver: SGDSolver, mean_loss: float, typical_residual: float) -> float:
    """Return the value that changes of the loss are relative to: its mean, without outliers."""
    derivative = get_typical_derivative(solver)
    level = min(mean_loss, TYPICAL_LOSS_FACTOR * derivative * typical_residual)
    min_residual = MIN_RELATIVE_RESIDUAL * solver.target_spread
    if solver.loss["inverse_curvature"]:
        derivative = min(derivative, min_residual)
    return max(level, derivative * min_residual)
