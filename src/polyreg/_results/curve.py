"""A fitted polynomial in one input, and its inverse on an interval.

The roots of p' split an interval into branches on which p is monotonic. On each, a table of the
inverse gives a starting point for Newton's method. Values that have not converged after three
steps, such as those next to a turning point, go to a bracketing method.
"""

from itertools import pairwise

import numpy as np
from numpy.polynomial import Chebyshev

from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._utils.arrays import Array
from .._utils.parallel import SERIAL_EXECUTOR
from .._utils.root_finding import find_bracketed_roots
from .._utils.tolerances import EPSILON
from .state import ModelState

# Linear interpolation in this many cells leaves about six digits, which two Newton steps take past
# sixteen. The third step confirms convergence.
TABLE_CELL_COUNT = 1024
NEWTON_STEP_COUNT = 3
BRACKET_GRID_SIZE = 65
# Leading Chebyshev coefficients below this fraction of the largest are interpolation roundoff.
CHEBYSHEV_TRIM_TOLERANCE = 1e-14
# The roundoff of Horner's rule, relative to the size of the curve's values.
EVALUATION_ROUNDOFF = 16 * EPSILON
# A search beyond the fitted range ends at this multiple of its width, or sooner where the leading
# term has grown by the second factor, whose square is still far from overflow.
MAX_EXTRAPOLATION_RATIO = 1e6
MAX_EXTRAPOLATION_GROWTH = 1e50


def get_univariate_range(state: ModelState, method_name: str) -> tuple[float, float]:
    """Return the fitted range of x. Raises ValueError unless there is one input and one target."""
    input_count = state.schema.column_count
    polynomial_count = state.solution.polynomial.target_count
    if input_count != 1 or polynomial_count != 1:
        raise ValueError(
            f"{method_name} needs one input and one target, but the model has {input_count} "
            f"and {polynomial_count}"
        )
    statistics = state.solution.column_statistics
    return float(statistics.minimum[0]), float(statistics.maximum[0])


def make_serial_dataset(x: Array) -> Dataset:
    """Wrap float64 inputs, in the units in which the kernels work, for evaluation on one thread."""
    return Dataset(read_columns(x, "x"), executor=SERIAL_EXECUTOR)


class Curve:
    """A univariate polynomial, with the range `minimum` to `maximum` that it was fitted on.

    Attributes
    ----------
    width : float
        The scale of x: the width of the fitted range, unless that is 0.
    search_distance : float
        How far beyond the fitted range a search may go.
    stationary_points : ndarray
        The real parts of the roots of the derivative, which include every turning point.
    magnitude : float
        The largest absolute value on the fitted range.
    """

    def __init__(self, state: ModelState) -> None:
        self.minimum, self.maximum = get_univariate_range(state, "inverse prediction")
        self.polynomial = state.solution.polynomial
        degree = max(self.polynomial.terms.degree, 1)
        self.width = self.maximum - self.minimum or abs(self.maximum) or 1.0
        self.center = (self.minimum + self.maximum) / 2
        max_ratio = min(MAX_EXTRAPOLATION_RATIO, MAX_EXTRAPOLATION_GROWTH ** (1 / degree))
        self.search_distance = self.width * max_ratio

        half_width = self.width / 2
        derivative = Chebyshev.interpolate(
            lambda coded: self.evaluate_derivative(self.center + half_width * coded), degree - 1
        )
        derivative = derivative.trim(CHEBYSHEV_TRIM_TOLERANCE * np.abs(derivative.coef).max())
        self.stationary_points = self.center + half_width * derivative.roots().real
        fitted_knots = self.find_knots(self.minimum, self.maximum)
        self.magnitude = float(np.abs(self.evaluate(fitted_knots)).max())

    def evaluate(self, x: Array) -> Array:
        return self.polynomial.predict(make_serial_dataset(x), is_1d=True)

    def evaluate_derivative(self, x: Array) -> Array:
        return self.polynomial.compute_gradient(make_serial_dataset(x))[:, 0, 0]

    def compute_tolerance(self, x: Array) -> Array:
        """Return the resolution of a root at `x`: its own roundoff, and that of centering it."""
        return np.asarray(EPSILON * (np.abs(x) + 4 * self.width))

    def find_knots(self, lower: float, upper: float) -> Array:
        """Return `lower`, the turning points between, and `upper`."""
        candidates = np.unique(np.clip([lower, upper, *self.stationary_points], lower, upper))
        directions = np.sign(np.diff(self.evaluate(candidates)))
        nonconstant = np.flatnonzero(directions)
        turning_indices = nonconstant[1:][np.diff(directions[nonconstant]) != 0]
        return np.array([lower, *candidates[turning_indices], upper])


class MonotonicBranch:
    """The inverse of a curve between two knots."""

    def __init__(self, curve: Curve, lower: float, upper: float) -> None:
        self.curve = curve
        self.lower = lower
        self.upper = upper
        self.first_value, self.last_value = curve.evaluate(np.array([lower, upper])).tolist()
        self._table: Array | None = None

    def contains(self, y: Array, *, include_first_value: bool) -> Array:
        """Return the mask of the values that the branch reaches, up to roundoff."""
        low, high = sorted([self.first_value, self.last_value])
        mask = (low - self._compute_margin(low) <= y) & (y <= high + self._compute_margin(high))
        if not include_first_value:
            mask &= np.abs(y - self.first_value) > self._compute_margin(self.first_value)
        return np.asarray(mask)

    def _compute_margin(self, value: float) -> float:
        return EVALUATION_ROUNDOFF * max(abs(value), self.curve.magnitude)

    def solve(self, y: Array) -> Array:
        """Find the roots by Newton's method, started from the table."""
        curve = self.curve
        if self._table is None:
            table_values = np.linspace(self.first_value, self.last_value, TABLE_CELL_COUNT + 1)
            self._table = self.solve_by_bracketing(table_values)
        table = self._table
        position = (y - self.first_value) / (self.last_value - self.first_value) * TABLE_CELL_COUNT
        cell = np.minimum(np.maximum(position.astype(np.intp), 0), TABLE_CELL_COUNT - 1)
        iterate = table[cell]
        iterate += (position - cell) * (table[cell + 1] - iterate)
        with np.errstate(all="ignore"):
            for _ in range(NEWTON_STEP_COUNT):
                x = np.fmin(np.fmax(iterate, self.lower), self.upper)
                step = (curve.evaluate(x) - y) / curve.evaluate_derivative(x)
                iterate = x - step
        unconverged_mask = ~(np.abs(step) <= 4 * curve.compute_tolerance(x))
        if unconverged_mask.any():
            x[unconverged_mask] = self.solve_by_bracketing(y[unconverged_mask])
        return np.asarray(x)

    def solve_by_bracketing(self, y: Array) -> Array:
        """Find the roots within the cells of a grid. A value beyond the branch gets its end."""
        curve = self.curve
        # Geometric spacing keeps the cells short near the data, however long the branch is.
        reach = max(self.upper - curve.center, curve.center - self.lower) / curve.width
        distances = np.ldexp(curve.width, np.arange(-1, np.frexp(reach)[1]))
        grid = np.concatenate([
            np.linspace(self.lower, self.upper, BRACKET_GRID_SIZE),
            curve.center - distances,
            curve.center + distances,
        ])  # fmt: skip
        grid = np.unique(np.clip(grid, self.lower, self.upper))
        direction = 1 if self.last_value > self.first_value else -1
        ascending_values = np.maximum.accumulate(direction * curve.evaluate(grid))
        cell_ends = np.searchsorted(ascending_values, direction * y).clip(1, len(grid) - 1)
        return find_bracketed_roots(
            lambda x, indices: direction * (curve.evaluate(x) - y[indices]),
            negative_end=grid[cell_ends - 1],
            positive_end=grid[cell_ends],
            compute_tolerance=curve.compute_tolerance,
        )


def split_into_branches(curve: Curve, lower: float, upper: float) -> list[MonotonicBranch]:
    """Return the monotonic branches from `lower` to `upper`, in order."""
    knots = curve.find_knots(lower, upper).tolist()
    return [MonotonicBranch(curve, *ends) for ends in pairwise(knots)]
