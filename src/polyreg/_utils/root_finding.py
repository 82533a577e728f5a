"""Many bracketed roots at once, by the Illinois variant of regula falsi.

Each step replaces one end of a bracket by the root of the secant. When the same end is retained
twice, its function value is halved, which gives superlinear convergence. Every fourth step bisects,
which bounds the number of steps at a multiple root.
"""

from collections.abc import Callable

import numpy as np

from .arrays import Array

BISECTION_PERIOD = 4
# Sixty-four bisections resolve a bracket that is a few thousand times wider than its root.
MAX_STEP_COUNT = 64 * BISECTION_PERIOD


def find_bracketed_roots(
    function: Callable[[Array, Array], Array],
    *,
    negative_end: Array,
    positive_end: Array,
    compute_tolerance: Callable[[Array], Array],
) -> Array:
    """Return a root in each bracket: of all points tried, the one with the smallest residual.

    `function(x, indices)` evaluates the problems `indices` at `x`. If it is not negative at
    `negative_end`, or not positive at `positive_end`, the better of those ends is returned.
    `compute_tolerance(x)` is the width at which a bracket around `x` has converged.
    """
    indices = np.arange(len(negative_end))
    ends = np.array([negative_end, positive_end])
    values = np.array([function(negative_end, indices), function(positive_end, indices)])
    roots = ends[np.abs(values).argmin(axis=0), indices]
    residuals = np.abs(values).min(axis=0)
    previous_side = np.full(len(indices), -1)
    for step_index in range(1, MAX_STEP_COUNT + 1):
        is_active = (values[0] < 0) & (values[1] > 0)
        is_active &= np.abs(ends[1] - ends[0]) > compute_tolerance(ends[0])
        if not is_active.any():
            break
        indices = indices[is_active]
        ends = ends[:, is_active]
        values = values[:, is_active]
        previous_side = previous_side[is_active]

        fraction = values[0] / (values[0] - values[1]) if step_index % BISECTION_PERIOD else 0.5
        # A step of at least half the tolerance closes the bracket once one end has converged.
        min_fraction = compute_tolerance(ends[0]) / np.abs(ends[1] - ends[0]) / 2
        x = ends[0] + np.clip(fraction, min_fraction, 1 - min_fraction) * (ends[1] - ends[0])
        value = function(x, indices)
        is_better = np.abs(value) < residuals[indices]
        roots[indices[is_better]] = x[is_better]
        residuals[indices[is_better]] = np.abs(value[is_better])

        side = (value > 0).astype(np.intp)
        values *= np.where(side == previous_side, 0.5, 1.0)
        positions = np.arange(len(indices))
        ends[side, positions] = x
        values[side, positions] = value
        previous_side = side
    return np.asarray(roots)
