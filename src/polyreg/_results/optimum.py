"""The minimum or maximum of a fitted polynomial within a box of inputs.

The search works in the normalized inputs and target, so it does not depend on units.

- A quadratic is minimized exactly by enumerating faces. A minimizer lies in the interior of a face
  of the box on whose free inputs the Hessian is positive definite, and is its stationary point.
- Along one input, the minimum is at a bound or at a root of the derivative. That is exact for one
  input, and for any sum of polynomials in separate inputs.
- Otherwise the problem is NP-hard. Projected gradient descent runs from many points at once. The
  best results are refined by projected Newton steps, and by exact searches along each input.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev

from .._basis.derived_polynomials import Hessian, to_normalized_coordinates
from .._basis.polynomial import Polynomial
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._data.input_points import has_length, index_by_input, read_interval
from .._utils.arrays import Array
from .._utils.tolerances import EPSILON
from .._utils.validation import check_bool
from .state import ModelState

# A box has 3**n faces. This many inputs take up to about a second.
MAX_ENUMERATED_INPUT_COUNT = 13
START_COUNT = 1024
DESCENT_STEP_COUNT = 60
REFINED_START_COUNT = 8
MAX_REFINEMENT_COUNT = 200
# Newton steps are halved this many times, down to the resolution of float64.
STEP_HALVING_COUNT = 53
# Eigenvalues below this fraction of the largest are roundoff of the eigensolver.
MIN_RELATIVE_CURVATURE = 64 * EPSILON


class Optimum(NamedTuple):
    """The best point of a model within bounds.

    Attributes
    ----------
    x : ndarray of shape (inputs,)
        The inputs at the optimum.
    value : float
        The model's value there.
    is_on_boundary : bool
        Whether an input is at a bound, not counting inputs whose two bounds are equal.
    """

    x: Array
    value: float
    is_on_boundary: bool


def build_hessian(state: ModelState) -> Hessian:
    """Return the second derivatives of a fitted model, for `ModelState.get_derived`."""
    return Hessian(state.solution.polynomial)


def find_optimum(state: ModelState, bounds: Any, maximize: Any) -> Optimum:
    """Check the arguments of the public method, and search the box."""
    polynomial = state.solution.polynomial
    if polynomial.target_count != 1:
        raise ValueError(
            f"find_optimum needs one target, but the model has {polynomial.target_count}"
        )
    sign = -1 if check_bool("maximize", maximize) else 1
    low, high = _read_bounds(bounds, state)
    origin = polynomial.normalization.input_origin
    scale = polynomial.normalization.input_scale
    search = _BoxSearch(polynomial, sign, (low - origin) * scale, (high - origin) * scale)
    point = search.minimize()
    x = np.clip(origin + point / scale, low, high)
    x = np.where(point == search.low, low, np.where(point == search.high, high, x))
    value = polynomial.predict(_to_dataset(x[np.newaxis]), is_1d=True)[0]
    is_on_boundary = np.any(((x == low) | (x == high)) & (low < high))
    return Optimum(_restore_inputs(x, state), float(value), bool(is_on_boundary))


def _read_bounds(bounds: Any, state: ModelState) -> tuple[Array, Array]:
    """Return the lower and upper bound of each input. The default is the fitted range."""
    schema = state.schema
    input_count = schema.column_count
    statistics = state.solution.column_statistics
    low = statistics.minimum[:input_count].copy()
    high = statistics.maximum[:input_count].copy()
    if bounds is None:
        return low, high
    if hasattr(bounds, "keys"):
        intervals = index_by_input(dict(bounds), "bounds", schema)
    elif has_length(bounds, input_count):
        intervals = dict(enumerate(bounds))
    elif input_count == 1:
        intervals = {0: bounds}
    else:
        raise ValueError(
            f"bounds must have a pair (low, high) or None for each of the {input_count} inputs, "
            f"or be a dict of pairs by input name; not {bounds!r}"
        )
    names = schema.get_display_names()
    for index, interval in intervals.items():
        if interval is not None:
            name = f"bounds of {names[index]!r}"
            low[index], high[index] = read_interval(interval, name, schema, input_index=index)
    return low, high


def _restore_inputs(x: Array, state: ModelState) -> Array:
    """Convert the coordinates of dates and durations from seconds back to their types."""
    values = []
    for index in range(len(x)):
        column_type = state.schema.get_column_type(index)
        value = x[index : index + 1]
        values.append(column_type.restore_values(value)[0])
    has_one_dtype = len({value.dtype for value in values}) == 1
    return np.array(values, dtype=None if has_one_dtype else object)


def _to_dataset(points: Array) -> Dataset:
    return Dataset(read_columns(points, "bounds"))


class _BoxSearch:
    """Minimizes `sign` times a polynomial over the normalized inputs from `low` to `high`."""

    def __init__(self, polynomial: Polynomial, sign: int, low: Array, high: Array) -> None:
        self.polynomial = to_normalized_coordinates(polynomial)
        self.sign = sign
        self.low = low
        self.high = high
        self.center = (low + high) / 2
        self.radius = (high - low) / 2
        self.free_inputs = np.flatnonzero(low < high)
        columns = np.flatnonzero(polynomial.coefficients[0, 0]).tolist()
        monomials = [polynomial.terms.monomials[index] for index in columns]
        self.degree = max(map(len, monomials), default=0)
        self.is_separable = all(len(set(monomial)) <= 1 for monomial in monomials)

    def minimize(self) -> Array:
        """Return the best point."""
        if self.is_separable or len(self.free_inputs) <= 1:
            return self._search_coordinates(self.center)
        if self.degree == 2 and len(self.free_inputs) <= MAX_ENUMERATED_INPUT_COUNT:
            return self._minimize_quadratic()
        points = self._descend_from_random_points()
        best_indices = np.argsort(self._evaluate(points))[:REFINED_START_COUNT]
        return self._select_best(np.array([self._refine(points[index]) for index in best_indices]))

    def _evaluate(self, points: Array) -> Array:
        return self.sign * self.polynomial.predict(_to_dataset(points), is_1d=True)

    def _compute_gradients(self, points: Array) -> Array:
        return self.sign * self.polynomial.compute_gradient(_to_dataset(points))[:, 0]

    @cached_property
    def _hessian(self) -> Hessian:
        return Hessian(self.polynomial)

    def _compute_hessian(self, point: Array) -> Array:
        return np.asarray(self.sign * self._hessian.evaluate(_to_dataset(point[np.newaxis]))[0, 0])

    def _select_best(self, points: Array) -> Array:
        """Return the row with the lowest value; of equal ones, the first."""
        return np.asarray(points[np.argmin(self._evaluate(points))])

    def _search_coordinates(self, point: Array) -> Array:
        """Minimize exactly along each free input in turn."""
        for index in self.free_inputs.tolist():
            point = self._search_coordinate(point, index)
        return point

    def _search_coordinate(self, point: Array, index: int) -> Array:
        def move_to(coordinates: Array) -> Array:
            points = np.tile(point, (len(coordinates), 1))
            points[:, index] = coordinates
            return points

        interval = [self.low[index], self.high[index]]
        roots: Array = np.empty(0)
        if self.degree > 1:
            series = Chebyshev.interpolate(
                lambda nodes: self._evaluate(move_to(nodes)), self.degree, domain=interval
            )
            slope = series.deriv()
            roots = slope.trim(EPSILON * np.abs(slope.coef).max()).roots().real
        candidates = np.clip([*roots, point[index], *interval], *interval)
        return self._select_best(move_to(candidates))

    def _minimize_quadratic(self) -> Array:
        """Return the best stationary point of all faces that are strictly convex."""
        hessian = self._compute_hessian(self.center)
        gradient = self._compute_gradients(self.center[np.newaxis])[0]
        candidates = []
        for interior_inputs in self._iter_convex_subsets(hessian, [], self.free_inputs.tolist()):
            bound_inputs = np.setdiff1d(self.free_inputs, interior_inputs)
            bits = np.arange(2 ** len(bound_inputs))[:, np.newaxis] >> np.arange(len(bound_inputs))
            points = np.tile(self.center, (len(bits), 1))
            points[:, bound_inputs] = np.where(
                bits & 1, self.high[bound_inputs], self.low[bound_inputs]
            )
            gradients = gradient + (points - self.center) @ hessian
            block = hessian[np.ix_(interior_inputs, interior_inputs)]
            points[:, interior_inputs] -= np.linalg.solve(block, gradients[:, interior_inputs].T).T
            candidates.append(self._select_best(np.clip(points, self.low, self.high)))
        return self._select_best(np.array(candidates))

    def _iter_convex_subsets(
        self, hessian: Array, subset: list[int], remaining: list[int]
    ) -> Iterator[list[int]]:
        """Yield `subset`, and its extensions by `remaining` on which `hessian` is definite."""
        yield subset
        for position, index in enumerate(remaining):
            extended = [*subset, index]
            eigenvalues = np.linalg.eigvalsh(hessian[np.ix_(extended, extended)])
            if eigenvalues[0] > MIN_RELATIVE_CURVATURE * abs(eigenvalues[-1]):
                yield from self._iter_convex_subsets(hessian, extended, remaining[position + 1 :])

    def _descend_from_random_points(self) -> Array:
        """Run projected gradient descent, with a step size that adapts for each point."""
        rng = np.random.default_rng(0)
        offsets = rng.uniform(-1, 1, (START_COUNT, len(self.center)))
        # Polynomials are often extreme at vertices, which uniform points rarely approach.
        offsets[::2] = np.sign(offsets[::2])
        points = np.clip(self.center + self.radius * offsets, self.low, self.high)
        values = self._evaluate(points)
        step_sizes = np.full((START_COUNT, 1), 0.25)
        for _ in range(DESCENT_STEP_COUNT):
            gradients = self._compute_gradients(points)
            gradients = np.where(self._find_blocked(points, gradients), 0, gradients * self.radius)
            norms = np.abs(gradients).max(axis=1, keepdims=True)
            steps = step_sizes * self.radius * (gradients / np.where(norms > 0, norms, 1))
            trial_points = np.clip(points - steps, self.low, self.high)
            trial_values = self._evaluate(trial_points)
            is_better = trial_values < values
            points[is_better] = trial_points[is_better]
            values[is_better] = trial_values[is_better]
            step_sizes *= np.where(is_better, 1.5, 0.5)[:, np.newaxis]
        return np.asarray(points)

    def _find_blocked(self, points: Array, gradients: Array) -> Array:
        """Return whether a bound prevents descent along each input."""
        is_blocked_below = (points <= self.low) & (gradients >= 0)
        is_blocked_above = (points >= self.high) & (gradients <= 0)
        return np.asarray(is_blocked_below | is_blocked_above)

    def _refine(self, point: Array) -> Array:
        """Alternate exact coordinate searches and Newton steps until neither lowers the value."""
        value = np.inf
        for _ in range(MAX_REFINEMENT_COUNT):
            point = self._take_newton_step(self._search_coordinates(point))
            new_value = self._evaluate(point[np.newaxis])[0]
            if new_value >= value:
                break
            value = new_value
        return point

    def _take_newton_step(self, point: Array) -> Array:
        """Search along the Newton direction of the unblocked inputs, with |H| in place of H."""
        gradient = self._compute_gradients(point[np.newaxis])[0]
        inputs = np.flatnonzero(~self._find_blocked(point, gradient))
        hessian = self._compute_hessian(point)[np.ix_(inputs, inputs)]
        if not hessian.any():
            return point
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        curvatures = np.abs(eigenvalues)
        curvatures = np.maximum(curvatures, MIN_RELATIVE_CURVATURE * curvatures.max())
        step = np.zeros_like(point)
        step[inputs] = eigenvectors @ (gradient[inputs] @ eigenvectors / curvatures)
        fractions = np.append(0.5 ** np.arange(STEP_HALVING_COUNT), 0)
        return self._select_best(np.clip(point - np.outer(fractions, step), self.low, self.high))
