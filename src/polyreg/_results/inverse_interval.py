"""Calibration intervals, by inversion of the prediction band.

A reading y is compatible with the inputs x at which |p(x) - y| ≤ t σ sqrt(v(x) + 1 / (m w)), where
σ² v(x) is the variance of the fitted curve, and y is the mean of m replicates of weight w. The
interval is the connected part of that set around the root of p(x) = y. For a straight line it is
Fieller's interval. Each end is bracketed by steps of doubling length, and then refined.
"""

from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._utils.arrays import Array
from .._utils.parallel import Executor, discard_results
from .._utils.root_finding import find_bracketed_roots
from .._utils.validation import check_integer
from .curve import Curve, make_serial_dataset
from .inference import Inference, check_level
from .inverse import MIN_CHUNK_SIZE, get_inverse_solver, read_readings, restore_inputs
from .state import ModelState

COST_PER_READING = 2000  # nanoseconds
# Near a turning point the slope does not predict the interval's width. The first step is then
# this fraction of the fitted range.
MAX_FIRST_STEP_FRACTION = 1 / 16


def predict_inverse_interval(
    state: ModelState,
    y: Any,
    *,
    level: Any,
    replicate_count: Any,
    sample_weight: Any,
    bounds: Any,
    out_of_range: str,
    executor: Executor,
) -> tuple[Any, Any]:
    """Return the lower and upper limit for each value of `y`, in the type of the model's input."""
    solver = get_inverse_solver(state, bounds)
    inference = state.get_derived(Inference)
    critical_value = inference.compute_critical_value(check_level(level))
    replicate_count = check_integer("replicate_count", replicate_count, minimum=1)
    readings = read_readings(state, y)
    noise_variance = inference.compute_noise_variance(Dataset(readings), sample_weight)
    noise_variances = np.broadcast_to(noise_variance / replicate_count, readings.row_count)
    roots = solver.find_roots(readings, out_of_range=out_of_range, executor=executor)
    values = readings.blocks[0].reshape(-1)
    band = _PredictionBand(solver.curve, inference, critical_value)
    limits = np.full((2, len(roots)), np.nan)

    def invert_chunk(start: int, stop: int) -> None:
        rows = start + np.flatnonzero(~np.isnan(roots[start:stop]))
        for limit, outward, bound in zip(limits, (-1, 1), solver.bounds, strict=True):
            limit[rows] = band.find_limits(
                roots[rows], values[rows], noise_variances[rows], outward=outward, bound=bound
            )

    executor.map_reduce_rows(
        invert_chunk,
        row_count=len(roots),
        cost_per_row=COST_PER_READING,
        combine=discard_results,
        min_chunk_size=MIN_CHUNK_SIZE,
    )
    lower, upper = (restore_inputs(state, limit, is_scalar=np.ndim(y) == 0) for limit in limits)
    return lower, upper


class _PredictionBand:
    """The prediction band of a curve, at one confidence level."""

    def __init__(self, curve: Curve, inference: Inference, critical_value: float) -> None:
        self.curve = curve
        self.covariance = inference.covariance
        self.scale = critical_value * float(inference.error_std[0])

    def compute_half_width(self, x: Array, noise_variances: Array) -> Array:
        variances = self.covariance.compute_prediction_variance(make_serial_dataset(x))
        return np.asarray(self.scale * np.sqrt(variances + noise_variances))

    def find_limits(
        self, roots: Array, y: Array, noise_variances: Array, *, outward: int, bound: float | None
    ) -> Array:
        """Return where each reading first leaves the band, from its root in direction `outward`.

        A reading that stays within the band gets `bound`, or infinity if there is none.
        """
        curve = self.curve

        def compute_excess(x: Array, rows: Array) -> Array:
            distance = np.abs(curve.evaluate(x) - y[rows])
            return np.asarray(distance - self.compute_half_width(x, noise_variances[rows]))

        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = np.abs(curve.evaluate_derivative(roots))
            steps = self.compute_half_width(roots, noise_variances) / slopes
        steps = np.fmin(steps, MAX_FIRST_STEP_FRACTION * curve.width)
        steps = np.maximum(steps, curve.compute_tolerance(roots))
        max_steps = np.full(len(roots), curve.search_distance)
        if bound is not None:
            max_steps = np.abs(bound - roots)

        inner = roots.copy()
        outer = roots.copy()
        is_bracketed = np.zeros(len(roots), bool)
        rows = np.arange(len(roots))
        while len(rows):
            inner[rows] = outer[rows]
            outer[rows] = roots[rows] + outward * np.minimum(steps[rows], max_steps[rows])
            is_bracketed[rows] = compute_excess(outer[rows], rows) >= 0
            rows = rows[~is_bracketed[rows] & (steps[rows] < max_steps[rows])]
            steps *= 2

        limits = np.full(len(roots), outward * np.inf if bound is None else bound)
        bracketed_rows = np.flatnonzero(is_bracketed)
        limits[bracketed_rows] = find_bracketed_roots(
            lambda x, indices: compute_excess(x, bracketed_rows[indices]),
            negative_end=inner[bracketed_rows],
            positive_end=outer[bracketed_rows],
            compute_tolerance=curve.compute_tolerance,
        )
        return limits
