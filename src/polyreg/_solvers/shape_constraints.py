"""Shape-constrained least squares in one input, by an exchange method.

A shape requires ±p⁽ᵏ⁾(t) ≥ 0 for every t in an interval: infinitely many linear constraints on
c = c₀ + Vᵀz, whose cost is ‖z‖² (see `fixed_points`). Each round finds every local extremum of
p⁽ᵏ⁾ exactly, at an end of the interval or at a root of p⁽ᵏ⁺¹⁾, and adds the constraint there to a
finite set of cuts if it is violated. A dual active-set method then finds the optimum for all cuts
so far. When no extremum is violated, c is feasible on the whole interval and optimal for a subset
of the constraints, so it is the constrained optimum.

Cuts are relaxed by half the tolerance. The feasible set then has an interior even if the
constraints force the curve to be flat, so roundoff cannot make it appear empty.
"""

from math import perm, sqrt
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.polynomial import chebyshev

from .. import _kernels
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, scale_columns, transpose_planes
from .._utils.tolerances import EPSILON
from ..exceptions import PrecisionError
from .constraints import SHAPES
from .dual_active_set import DualActiveSet
from .fixed_points import FeasibleSet, combine_rows, evaluate_rows

# A violation is negligible below this fraction of the derivative's typical size. That is about
# the roundoff of evaluating it in float64, with a cancellation of a few hundred.
SHAPE_TOLERANCE = 1e-13
# Each round quarters the violations, so about 22 reach SHAPE_TOLERANCE; the rest is a margin.
MAX_ROUND_COUNT = 200
# A round replaces each active constraint a few times. Many more steps mean that it is cycling.
MAX_STEPS_PER_COEFFICIENT = 50
# Dependent terms cost nothing, which would make the optimum ambiguous. They get a penalty whose
# square root is this fraction of that of a change of the fitted values.
NULL_VECTOR_PENALTY = 1e-6


class _Cuts(NamedTuple):
    """Constraints `rows @ c >= bounds`, each of which may be violated by its tolerance.

    `rows` are double-double. `scales` are powers of two that give each constraint a normal, in z,
    of norm below 1.
    """

    shape_names: list[str]
    rows: Array
    bounds: Array
    tolerances: Array
    scales: Array

    def extend(self, other: "_Cuts") -> "_Cuts":
        """Return the cuts of both sets."""
        return _Cuts(
            shape_names=self.shape_names + other.shape_names,
            rows=np.concatenate([self.rows, other.rows], axis=1),
            bounds=np.concatenate([self.bounds, other.bounds]),
            tolerances=np.concatenate([self.tolerances, other.tolerances]),
            scales=np.concatenate([self.scales, other.scales]),
        )


class ShapeSolver:
    """Imposes the shapes of a feasible set's constraints on its polynomials."""

    def __init__(self, feasible_set: FeasibleSet) -> None:
        self.feasible_set = feasible_set
        self.terms = feasible_set.terms
        self.constraints = feasible_set.constraints
        statistics = feasible_set.factorization.column_statistics
        fitted_range = (float(statistics.minimum[0]), float(statistics.maximum[0]))
        self.shape_range = self.constraints.shape_range or fitted_range
        self.interval = self._normalize_inputs(np.array(self.shape_range))
        self.fitted_interval = self._normalize_inputs(np.array(fitted_range))
        fixed_inputs = self._normalize_inputs(self.constraints.fixed_inputs[:, 0])
        remainders = self.constraints.fixed_input_remainders[:, 0]
        fixed_inputs += remainders * feasible_set.normalization.input_scale[0]
        # An end of the range is a rounded date. If a fixed point is at that date, it is the end.
        is_at_end = np.equal.outer(self.shape_range, self.constraints.fixed_inputs[:, 0])
        end_indices, point_indices = np.nonzero(is_at_end)
        self.interval[end_indices] = fixed_inputs[point_indices]
        self.special_points = np.concatenate([self.interval, fixed_inputs])
        self.exponents = np.array([len(monomial) for monomial in self.terms.monomials])
        end_terms = self._evaluate_terms(self.interval, derivative_order=0)
        self.max_term_magnitudes = np.abs(end_terms[0]).max(axis=0)

        null_scale = 1 / (NULL_VECTOR_PENALTY * sqrt(statistics.total_weight))
        null_directions = [
            combine_rows(np.array([[null_scale / np.abs(vector[0]).sum()]]), vector)
            for vector in feasible_set.null_vectors.values()
        ]
        self.directions = np.concatenate([feasible_set.directions, *null_directions], axis=1)
        self.reference_directions = np.concatenate(
            [feasible_set.unconstrained_directions, *null_directions], axis=1
        )

    def solve(self, target_index: int) -> Array | None:
        """Return one target's optimal coefficients, or None if it has the shapes already."""
        coefficients = self.feasible_set.coefficients[:, [target_index]].copy()
        active_set = DualActiveSet[str](self.directions.shape[1])
        cuts = None
        for _ in range(MAX_ROUND_COUNT):
            previous_cuts = cuts
            for shape_name in self.constraints.shapes:
                new_cuts = self._find_violated_cuts(coefficients, target_index, shape_name)
                if new_cuts is not None:
                    cuts = new_cuts if cuts is None else cuts.extend(new_cuts)
            if cuts is None:
                return None
            if cuts is previous_cuts:
                if not self.feasible_set.meets_fixed_points(coefficients, target_index):
                    break
                return coefficients
            with np.errstate(over="ignore", invalid="ignore"):
                self._satisfy_cuts(coefficients, cuts, active_set)
        raise self._make_precision_error()

    def _satisfy_cuts(
        self, coefficients: Array, cuts: _Cuts, active_set: DualActiveSet[str]
    ) -> None:
        """Move `coefficients`, in place, to the optimum for a finite set of constraints."""
        direction_columns = transpose_planes(self.directions)
        relaxed_bounds = np.array([cuts.bounds, -cuts.tolerances / 2])[:, np.newaxis]
        for _ in range(MAX_STEPS_PER_COEFFICIENT * self.terms.column_count):
            values = _kernels.multiply_by_transpose(coefficients, cuts.rows)
            violations = add_double_double(-values, relaxed_bounds)
            # A cut is found above its tolerance, and must count as violated here despite roundoff.
            is_violated = violations[0, 0] > cuts.tolerances / 4
            if not is_violated.any():
                return
            index = int(np.argmax(np.where(is_violated, violations[0, 0] * cuts.scales, -1)))
            normal = _kernels.multiply_by_transpose(cuts.rows[:, [index]].copy(), self.directions)
            step = active_set.add_constraint(
                normal * cuts.scales[index],
                violations[:, :, [index]].copy() * cuts.scales[index],
                cuts.shape_names[index],
            )
            if step is None:
                self._raise_infeasible({cuts.shape_names[index], *active_set.labels})
            add_double_double(coefficients, _kernels.multiply_by_transpose(step, direction_columns))
            if not np.isfinite(coefficients).all():
                break
        raise self._make_precision_error()

    def compute_minimum(self, coefficients: Array, target_index: int) -> float:
        """Return the minimum on the interval of one polynomial, as a multiple of its scaled y."""
        points = self._find_candidate_points(coefficients, derivative_order=0)
        values = evaluate_rows(coefficients, self._evaluate_terms(points, derivative_order=0))
        return float(values.min()) + self._get_target_offset(target_index)

    def compute_evaluation_error(self, coefficients: Array, target_index: int) -> float:
        """Bound the roundoff of Horner's rule in float64, anywhere on the interval."""
        magnitude = np.abs(coefficients[0, 0]) @ self.max_term_magnitudes
        magnitude += abs(self._get_target_offset(target_index))
        return float(2 * (self.terms.degree + 1) * EPSILON * magnitude)

    def _normalize_inputs(self, x: Array) -> Array:
        normalization = self.feasible_set.normalization
        return np.asarray((x - normalization.input_origin[0]) * normalization.input_scale[0])

    def _get_target_offset(self, target_index: int) -> float:
        """Return what must be added to a normalized target to make it proportional to y."""
        normalization = self.feasible_set.normalization
        return float((normalization.target_origin * normalization.target_scale)[target_index])

    def _evaluate_terms(self, points: Array, *, derivative_order: int) -> Array:
        """Return a derivative of the terms at the points, of shape (2, points, columns)."""
        powers = np.zeros((self.terms.degree + 1, 2, 1, len(points)))
        powers[0, 0] = 1
        for exponent in range(self.terms.degree):
            powers[exponent + 1] = scale_columns(powers[exponent], points)
        if not np.isfinite(powers).all():
            raise ValueError("shape_range is too far beyond the fitted range: the terms overflow")
        selected = powers[np.maximum(self.exponents - derivative_order, 0), :, 0]
        factors = [float(perm(exponent, derivative_order)) for exponent in self.exponents.tolist()]
        return scale_columns(selected.transpose(1, 2, 0).copy(), np.array(factors))

    def _find_candidate_points(self, coefficients: Array, *, derivative_order: int) -> Array:
        """Return points of the interval, among which are all the extrema of a derivative."""
        points = [self.special_points]
        slope_degree = self.terms.degree - derivative_order - 1
        # A Chebyshev series resolves the roots in its own interval. Far beyond the fitted range,
        # the polynomial is too large for one series to resolve those within it too.
        intervals = {tuple(self.interval), tuple(self.fitted_interval)}
        for low, high in sorted(intervals) if slope_degree > 0 else ():
            center = (low + high) / 2
            radius = (high - low) / 2
            nodes = chebyshev.chebpts1(slope_degree + 1)
            term_values = self._evaluate_terms(
                center + radius * nodes, derivative_order=derivative_order + 1
            )
            series = evaluate_rows(coefficients, term_values)[0]
            series = series @ chebyshev.chebvander(nodes, slope_degree)
            series[0] /= 2
            series = chebyshev.chebtrim(series, EPSILON * np.abs(series).max())
            points.append(center + radius * chebyshev.chebroots(series).real)
        return np.unique(np.clip(np.concatenate(points), *self.interval))

    def _find_violated_cuts(
        self, coefficients: Array, target_index: int, shape_name: str
    ) -> _Cuts | None:
        """Return the constraints of one shape at the extrema where it is violated, if any."""
        order, sign = SHAPES[shape_name]
        bound = -self._get_target_offset(target_index) if order == 0 else 0.0
        magnitude = max(self.feasible_set.compute_target_magnitudes()[target_index], bound)
        radius = np.ptp(self.fitted_interval) / 2 or 1.0
        tolerance = SHAPE_TOLERANCE * magnitude / radius**order

        points = self._find_candidate_points(coefficients, derivative_order=order)
        rows = sign * self._evaluate_terms(points, derivative_order=order)
        high, low = _kernels.multiply_by_transpose(coefficients, rows)[:, 0]
        rows = rows[:, (bound - high) - low > tolerance].copy()
        count = rows.shape[1]
        if not count:
            return None
        norms = np.hypot.reduce(evaluate_rows(rows, self.reference_directions), axis=1, initial=0)
        return _Cuts(
            shape_names=[shape_name] * count,
            rows=rows,
            bounds=np.full(count, bound),
            tolerances=np.full(count, tolerance),
            scales=np.ldexp(1.0, -np.frexp(norms)[1]),
        )

    def _raise_infeasible(self, shape_names: set[str]) -> NoReturn:
        point_count = len(self.constraints.fixed_inputs)
        if not point_count:
            # The zero polynomial has every shape, so the cause is roundoff.
            raise self._make_precision_error()
        shapes = " and ".join(repr(name) for name in self.constraints.shapes if name in shape_names)
        points = ", ".join(map(self.constraints.describe_fixed_point, range(point_count)))
        low, high = self.shape_range
        raise ValueError(
            f"the constraints are infeasible: no polynomial with these terms has the shape "
            f"{shapes} on {low:.10g} to {high:.10g} and passes through {points}"
        )

    def _make_precision_error(self) -> PrecisionError:
        return PrecisionError(
            f"shape={self.constraints.shapes} is nearly infeasible, or too ill-conditioned to "
            f"impose at degree {self.terms.degree}: lower the degree, or narrow shape_range"
        )
