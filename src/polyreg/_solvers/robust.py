"""M-estimation with the Huber or bisquare loss, and the median absolute residual as its scale.

The solution is a fixed point: c minimizes Σ w s² ρ(r / s) + α cᵀPc / 2, and s is
median(|r|) / 0.6745 for the residuals of c. Each iteration takes one damped Newton step at the
current s, and then updates s. That converges linearly, at the rate at which s responds to itself:
about 1 / √rows for symmetric noise. Where the rate is slow, Aitken's extrapolation skips to
the limit.

The bisquare loss is not convex. Classical reweighting from least squares selects the local
minimum, and Newton steps only finish it.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._data.dataset import Dataset
from .._kernels import CURVATURE_SUM, SQUARED_CURVATURE_SUM, SQUARED_DERIVATIVE_SUM
from .._utils.arrays import Array
from .._utils.double_double import get_plane_count
from .._utils.tolerances import EPSILON
from ..losses import Bisquare, Huber
from .iteration_record import IterationRecord, RobustScale
from .least_squares_start import (
    IterativeResult,
    LeastSquaresStart,
    Rows,
    make_source,
    solve_interpolation,
)
from .newton import BACKTRACKING_FACTOR, Iterate, LossStruct, NewtonSystem, Step, add_step, minimize
from .problem import LeastSquaresInfo, Problem, Solution, SolverMethod, make_precision_error
from .residual_median import MedianBracket, bracket_residual_median

# The median of |z| for a standard normal z.
NORMAL_MEDIAN_MAGNITUDE = 0.6744897501960817
# Rounding errors are assumed to be at most this multiple of their estimate.
ROUNDOFF_SAFETY_FACTOR = 4
# The relative error of the objective, a float64 sum over up to 65,536 rows.
OBJECTIVE_ROUNDOFF = 1e-13

# The damping falls by its factor after each full step, and rises by it after each shortened one.
INITIAL_HUBER_DAMPING = 0.1
MIN_DAMPING = 1e-6
DAMPING_FACTOR = 10
# Bisquare steps are classical until they are below this fraction of the scale.
MAX_BISQUARE_NEWTON_STEP = 0.01
# A step above this fraction of the scale can overshoot, unless the objective confirms it.
MAX_UNVERIFIED_STEP = 1e-3

# The median is sought within this multiple of the last step, and to this fraction of that step.
MEDIAN_SEARCH_RADIUS = 2
MEDIAN_PRECISION = 0.01
# As a fraction of itself. Which local minimum is reached can depend on small errors of the scale.
NONCONVEX_MEDIAN_PRECISION = 1e-5
# The first range of the median, as fractions of the least-squares residuals' root mean square.
INITIAL_MEDIAN_RANGE = (0.01, 2.0)
MIN_MEDIAN_RANGE_RATIO = 1 / 16

# Extrapolate if two successive rates differ by at most this fraction of their distance from 1.
MAX_RATE_DISAGREEMENT = 0.1
MIN_EXTRAPOLATED_RATE = 0.1
INITIAL_MAX_EXTRAPOLATION = 32.0

# At scale 0, a row is on the polynomial if its residual is below this fraction of a typical target.
EXACT_FIT_RESIDUAL = 1e-10
WEIGHT_COST_PER_COEFFICIENT = 0.1  # nanoseconds for each row


class RobustOptions(NamedTuple):
    """The parameters of the robust solver."""

    loss_name: str
    threshold: float
    tol: float
    max_iter: int
    verbose: bool


def make_robust_loss(loss_name: str, threshold: float) -> LossStruct:
    """Return the kernels' loss, with `threshold` in the units of the normalized target."""
    return (Huber if loss_name == "huber" else Bisquare)(threshold).to_struct()


class RobustObjective:
    """The residual scale and the damping of the iteration, in units of the normalized target."""

    def __init__(self, system: NewtonSystem, options: RobustOptions) -> None:
        self.system = system
        self.options = options
        self.is_convex = options.loss_name == "huber"
        self.damping = INITIAL_HUBER_DAMPING if self.is_convex else 1.0
        self.median_precision = MEDIAN_PRECISION if self.is_convex else NONCONVEX_MEDIAN_PRECISION
        normalization = system.normalization
        self.target_roundoff = EPSILON * abs(normalization.origin[-1] * normalization.scale[-1])
        self.prediction_roundoff = EPSILON
        self.scale = 1.0
        self.scale_error = 0.0
        self.scale_changes: list[float] = []
        self.max_extrapolation = INITIAL_MAX_EXTRAPOLATION
        self.extrapolation = 0.0
        self.extrapolated_change = inf
        self.previous_rms = inf

    @property
    def min_scale(self) -> float:
        """The scale of residuals that are only rounding errors."""
        return ROUNDOFF_SAFETY_FACTOR * float(self.prediction_roundoff + self.target_roundoff)

    @property
    def unit(self) -> float:
        return max(self.scale, self.min_scale)

    def _make_loss(self) -> LossStruct:
        options = self.options
        return make_robust_loss(options.loss_name, options.threshold * self.unit)

    def _update_scale(self, coefficients: Array, bracket: MedianBracket) -> None:
        self.scale = (bracket.lower / 2 + bracket.upper / 2) / NORMAL_MEDIAN_MAGNITUDE
        self.scale_error = (bracket.upper - bracket.lower) / NORMAL_MEDIAN_MAGNITUDE
        self.prediction_roundoff = self.system.estimate_roundoff(coefficients)

    def evaluate_start(self, coefficients: Array, residual_rms: float) -> Iterate:
        """Estimate the first scale, and return the first iterate."""
        lower, upper = INITIAL_MEDIAN_RANGE
        bracket = bracket_residual_median(
            self.system,
            coefficients,
            self._make_loss(),
            expected_range=(lower * residual_rms, upper * residual_rms),
            max_width=inf,
            max_relative_width=self.median_precision,
        )
        if bracket is None:
            raise make_precision_error(self.system.start.problem)
        self._update_scale(coefficients, bracket)
        return self.system.evaluate(
            coefficients, self._make_loss(), damping=self.damping, include_hessian=True
        )

    def is_converged(self, iterate: Iterate, step: Step) -> bool:
        """The step must be below `tol` times the scale, or be a rounding error."""
        roundoff = self.prediction_roundoff
        if not self.system.use_double_double:
            roundoff += EPSILON * sqrt(self.system.condition_number) * self.unit
        tolerance = self.options.tol * self.unit + ROUNDOFF_SAFETY_FACTOR * roundoff
        # Rows with little curvature can have large rounding errors, which the decrement ignores.
        is_stagnant = step.decrement <= tolerance and step.rms >= self.previous_rms
        self.previous_rms = step.rms
        is_small = step.rms <= tolerance or (is_stagnant and self.scale > self.min_scale)
        return is_small and self.scale_error <= tolerance

    def _bracket_median(
        self, coefficients: Array, loss: LossStruct, distance: float, max_loss_sum: float = inf
    ) -> MedianBracket | None:
        """Locate the median after the predictions have moved by about `distance`."""
        median = self.scale * NORMAL_MEDIAN_MAGNITUDE
        radius = MEDIAN_SEARCH_RADIUS * min(distance, median) + self.scale_error
        return bracket_residual_median(
            self.system,
            coefficients,
            loss,
            expected_range=(max(median - radius, MIN_MEDIAN_RANGE_RATIO * median), median + radius),
            max_width=MEDIAN_PRECISION * distance,
            max_relative_width=self.median_precision,
            max_loss_sum=max_loss_sum,
        )

    def advance(
        self, iterate: Iterate, step: Step, step_length: float, *, include_hessian: bool
    ) -> Iterate | float:
        system = self.system
        total_weight = system.start.total_weight
        coefficients = add_step(iterate.coefficients, step, step_length)
        value_roundoff = OBJECTIVE_ROUNDOFF * iterate.value
        value_roundoff += total_weight * self.unit * self.min_scale
        max_loss_sum = iterate.value + value_roundoff - system.compute_penalty(coefficients)[0]
        bracket = self._bracket_median(
            coefficients, iterate.loss, step_length * step.rms, max_loss_sum
        )
        if bracket is None:
            self.damping = min(DAMPING_FACTOR * self.damping, 1.0)
            self.scale_changes.clear()
            return BACKTRACKING_FACTOR * step_length

        # Gross outliers can make the objective so large that its roundoff hides an overshoot.
        is_verified = total_weight * step.decrement**2 > OBJECTIVE_ROUNDOFF * iterate.value
        is_unsafe = not is_verified and step.rms > MAX_UNVERIFIED_STEP * self.unit
        is_far = not self.is_convex and step.decrement > MAX_BISQUARE_NEWTON_STEP * self.unit
        if is_unsafe or is_far:
            self.damping = 1.0
        elif step_length == 1:
            self.damping = max(self.damping / DAMPING_FACTOR, MIN_DAMPING)

        previous_scale = self.scale
        self._update_scale(coefficients, bracket)
        extrapolation = self._choose_extrapolation(self.scale - previous_scale)
        if extrapolation and step_length == 1:
            extrapolated = add_step(coefficients, step, extrapolation)
            distance = abs(extrapolation) * step.rms
            bracket = self._bracket_median(extrapolated, iterate.loss, distance)
            if bracket is not None:
                coefficients = extrapolated
                self._update_scale(coefficients, bracket)
                self.previous_rms = inf
        return system.evaluate(
            coefficients, self._make_loss(), damping=self.damping, include_hessian=include_hessian
        )

    def _choose_extrapolation(self, scale_change: float) -> float:
        """Return the multiple of the last step that sums the geometric series of steps, or 0.

        The series is piecewise geometric, so an extrapolation can miss. Each miss halves the limit.
        """
        changes = self.scale_changes
        changes.append(scale_change)
        if len(changes) <= 2 and abs(scale_change) > self.extrapolated_change:
            self.max_extrapolation = abs(self.extrapolation) / 2
        if len(changes) < 3 or not all(changes[-3:]):
            return 0.0
        rate = changes[-1] / changes[-2]
        disagreement = abs(rate - changes[-2] / changes[-3])
        if abs(rate) < MIN_EXTRAPOLATED_RATE or disagreement >= MAX_RATE_DISAGREEMENT * (1 - rate):
            return 0.0
        if not self.is_convex and self.damping == 1 and rate > 0:
            return 0.0
        self.extrapolated_change = abs(scale_change)
        changes.clear()
        self.extrapolation = min(rate / (1 - rate), self.max_extrapolation)
        return self.extrapolation


def _compute_equivalent_residual_norm(
    iterate: Iterate, *, total_weight: float, row_count: int, rank: int
) -> float:
    """Return the residual norm for which least squares has the M-estimate's standard errors.

    Huber's covariance is K² Σ w ψ² / (rows − rank) / mean(ψ')² (ΦᵀWΦ)⁻¹, with the small-sample
    correction K = 1 + rank / rows * variance(ψ') / mean(ψ')² (Robust Statistics, section 7.6).
    """
    sums = iterate.derivatives.sums[0, 0].tolist()
    mean_curvature = sums[CURVATURE_SUM] / total_weight
    if mean_curvature <= 0:
        return inf
    variance = sums[SQUARED_CURVATURE_SUM] / total_weight - mean_curvature**2
    correction = 1 + rank / row_count * variance / mean_curvature**2
    return float(correction * sqrt(sums[SQUARED_DERIVATIVE_SUM]) / mean_curvature)


def solve_robust(rows: Rows, problem: Problem, options: RobustOptions) -> IterativeResult:
    """Compute the M-estimate of one target."""
    source = make_source(rows, problem.terms)
    robust_scale = RobustScale(options.loss_name, options.threshold, scale=0.0)
    interpolation = solve_interpolation(source, rows, problem)
    if interpolation is not None:
        mean_predictions = interpolation.column_statistics.mean[-1:]
        return IterativeResult(interpolation, IterationRecord(0, mean_predictions, robust_scale))

    start = LeastSquaresStart(source, problem, alpha=problem.alpha)
    normalization, coefficients = start.compute_robust_start(rows)
    system = NewtonSystem(
        rows, start, normalization, alpha=problem.alpha, class_coupling=np.ones((1, 1))
    )
    objective = RobustObjective(system, options)
    target_scale = float(normalization.scale[-1])
    scale_ratio = target_scale / float(start.column_statistics.normalization.scale[-1])
    residual_rms = start.factorization.residual_norms.item(0) / sqrt(start.total_weight)
    iterate = objective.evaluate_start(coefficients, min(residual_rms * scale_ratio, 1.0))
    result = minimize(
        system, objective, iterate, max_iter=options.max_iter, verbose=options.verbose
    )

    scale = objective.scale / target_scale if objective.scale > objective.min_scale else 0.0
    fit = start.make_result(
        normalization,
        result.coefficients,
        method=SolverMethod.NEWTON,
        record=IterationRecord(
            result.iteration_count, robust_scale=robust_scale._replace(scale=scale)
        ),
        is_converged=result.is_converged,
    )
    rank = start.factorization.rank
    residual_norm = _compute_equivalent_residual_norm(
        result.last_iterate,
        total_weight=start.total_weight,
        row_count=start.column_statistics.row_count,
        rank=rank,
    )
    if problem.alpha or residual_norm == inf:
        return fit
    solution = fit.solution._replace(
        gram_statistics=start.equations.statistics,
        info=LeastSquaresInfo(rank, np.array([residual_norm if scale else 0.0])),
    )
    return fit._replace(solution=solution)


def compute_robust_weights(
    dataset: Dataset, solution: Solution, robust_scale: RobustScale
) -> Array:
    """Return ψ(u) / u for each row of `dataset`, where u is its residual over the fitted scale."""
    polynomial = solution.polynomial
    target_scale = float(polynomial.normalization.scale[-1])
    offset = abs(float(polynomial.normalization.origin[-1])) * target_scale
    zero_scale = EXACT_FIT_RESIDUAL + ROUNDOFF_SAFETY_FACTOR * EPSILON * offset
    threshold = robust_scale.threshold * (robust_scale.scale * target_scale or zero_scale)
    coefficients = polynomial.coefficients[: get_plane_count(polynomial.use_double_double)]
    weights = np.empty(dataset.row_count)
    dataset.fill_output(
        _kernels.fill_robust_weights,
        (
            polynomial.normalization.array,
            polynomial.terms.basis.tree,
            coefficients,
            make_robust_loss(robust_scale.loss_name, threshold),
            weights,
        ),
        cost_per_row=WEIGHT_COST_PER_COEFFICIENT * coefficients.size,
    )
    return weights
