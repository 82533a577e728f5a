"""The automatic learning rate of `fit`: restarted, averaged, implicit stochastic gradient descent.

A stage is a whole number of epochs at a constant rate. Its result is the Polyak-Ruppert average of
its iterates. The rate is θ h / terms, where h is the inverse curvature of the mean loss, estimated
from the residuals, and θ ≤ 1. The stages fall into three phases.

1. Annealing, for a loss with a bounded derivative. h is that of residuals as large as the range
   of y, and falls geometrically to that of the typical residual. Without this, directions that
   few rows determine would be left far from their optimum with steps too small to reach it.
2. While a stage removes much of the objective, θ stays as it is. The error then falls
   geometrically, whatever the noise level.
3. Each stage has half the θ and twice the length of the last. The excess objective then at least
   halves in a stage, so its decrease bounds what remains, and serves as the stopping rule.

The terms are whitened unless they are well-conditioned or too many.
"""

from math import inf, log, sqrt

import numpy as np

from .._gram.statistics import MAX_MATRIX_ORDER
from .sgd_admm import ROBUST_STAGE_LENGTH_FACTOR, ADMMIteration
from .sgd_scales import (
    INVERSE_DENSITY_FACTOR,
    compute_inverse_curvature,
    compute_loss_level,
    compute_typical_residual,
    update_huber_threshold,
)
from .sgd_solver import SGDSolver
from .sgd_stream import MAX_STREAM_WHITENED_TERM_COUNT
from .sgd_types import Estimate, LossComparison, SGDResult
from .sgd_whitening import compute_whitening

# The sum of the rates θ / terms over a stage, for unit eigenvalues. An implicit step at θ = 1 has
# half the effect of an explicit one, so a stage reduces the error by at least e**-8.
STAGE_RATE_SUM = 16
# Standardized terms suffice if that takes at most this many epochs in their slowest direction.
MAX_UNWHITENED_STAGE_EPOCHS = 2
# That direction gets this many times less in a stage. It still loses most of its excess objective,
# as the stopping rule requires, and the smaller rate reduces the noise in all other directions.
SLOWEST_DIRECTION_DISCOUNT = 8
# With more terms than this, only a subset of them is tested. Standardized terms need fewer epochs
# as eigenvalue * rows grows, and whitening a row costs terms². The two take about equally long
# where the product of those is the second constant, as measured from 2,000 to 5,000 terms.
MAX_TESTED_TERM_COUNT = 2048
WHITENING_BREAK_EVEN = 3e10
# In a fixed order, the iterate follows the rows unless the rates of an epoch sum to at most this.
MAX_UNSHUFFLED_EPOCH_RATE = 2.0
# The ratio of consecutive annealing scales is this fraction of the distance that a stage can move
# a residual, so that the iterate keeps up with the scale.
ANNEALING_DISTANCE_FRACTION = 1 / 8
MIN_ANNEALING_RATIO = 2
MAX_ANNEALING_RANGE = 1e9  # times the spread of y; values beyond it are outliers
FAST_DECREASE_FRACTION = 0.25  # of the objective
# In phase 3, the decrease should halve. If it keeps this fraction twice, θ is too small.
SUSTAINED_DECREASE_RATIO = 0.75
RATE_INCREASE = 4
# With few terms, two stages can agree by chance. An average of this / tol steps has an excess
# objective of about tol / 10 for each term.
MIN_FINAL_STEPS_TIMES_TOL = 10
# Against the same chance, the stage before the last must be within this many times tol.
MAX_PREVIOUS_CHANGE_RATIO = 5


def _estimate_sufficient_eigenvalue(solver: SGDSolver) -> float:
    """Return the smallest eigenvalue of the standardized terms, or 0 if they need whitening."""
    terms = solver.problem.terms
    term_count = terms.coefficient_count
    if terms.column_count > MAX_MATRIX_ORDER:
        return 1.0
    if term_count <= MAX_TESTED_TERM_COUNT:
        eigenvalue = solver.estimate_min_eigenvalue()
        available_steps = MAX_UNWHITENED_STAGE_EPOCHS * solver.steps_per_epoch
        return eigenvalue if eigenvalue * available_steps > STAGE_RATE_SUM * term_count else 0.0
    # By the Marchenko-Pastur law, a nearly square design is ill-conditioned whatever its terms.
    shorter_side, longer_side = sorted([term_count, solver.dataset.row_count])
    shape_factor = (1 - sqrt(shorter_side / longer_side)) ** 2
    eigenvalue = shape_factor * solver.estimate_subset_min_eigenvalue()
    return eigenvalue if eigenvalue * longer_side * term_count**2 > WHITENING_BREAK_EVEN else 0.0


def _precondition(solver: SGDSolver) -> float:
    """Whiten the terms if that is needed. Return the eigenvalue that sets a stage's length."""
    if eigenvalue := _estimate_sufficient_eigenvalue(solver):
        return min(SLOWEST_DIRECTION_DISCOUNT * eigenvalue, 1.0)
    whitening = compute_whitening(solver.dataset, solver.problem, solver.normalization)
    solver.set_whitening(whitening, cache_rows=True)
    return 1.0


class AutomaticFit:
    """The stages of one fit. `best` is the estimate with the lowest objective so far."""

    def __init__(self, solver: SGDSolver, max_iter: int) -> None:
        self.solver = solver
        terms = solver.problem.terms
        self.term_count = max(terms.coefficient_count, 1)
        eigenvalue = _precondition(solver)
        self.admm = ADMMIteration(solver) if solver.whitening and solver.problem.alpha else None

        # The rate at θ h = 1, and the length of a stage at θ = 1.
        self.unit_rate = solver.max_batch_trace / self.term_count
        if not solver.options.shuffle:
            self.unit_rate = min(self.unit_rate, MAX_UNSHUFFLED_EPOCH_RATE / solver.steps_per_epoch)
        self.unit_step_count = STAGE_RATE_SUM / (self.unit_rate * eigenvalue)
        # If an epoch is longer than a stage needs to be, a smaller θ reduces its noise.
        max_relative_rate = sqrt(self.unit_step_count / solver.steps_per_epoch)
        if self.admm and self.admm.iteration_count > 1:
            self.unit_step_count *= ROBUST_STAGE_LENGTH_FACTOR
            min_step_count = self.admm.iteration_count * solver.steps_per_epoch
            max_relative_rate = self.unit_step_count / min_step_count
        self.max_relative_rate = min(max_relative_rate, 1.0)
        self.relative_rate = self.max_relative_rate  # θ

        self.best = Estimate(np.zeros(terms.column_count), np.zeros((2, 1, terms.column_count)))
        self.best_loss = inf
        self.latest = self.best
        self.typical_residual = 0.0
        self.is_decreasing_fast = True
        self.relative_decreases = [inf]
        self.annealing_scale = 0.0
        self.annealing_ratio = 1.0
        if not solver.options.is_squared_error:
            self._plan_annealing(max_iter)

    def _plan_annealing(self, max_iter: int) -> None:
        """Set the first residual scale and its ratio, so as to take at most half of `max_iter`."""
        solver = self.solver
        limits = (-solver.loss["min_derivative"], solver.loss["max_derivative"])
        # How far a stage moves a residual on the flatter side of the loss, relative to the scale.
        rate_sum = STAGE_RATE_SUM / self.max_relative_rate
        distance = INVERSE_DENSITY_FACTOR * (self.admm.iteration_count if self.admm else rate_sum)
        distance *= sqrt(min(limits) / max(limits))
        self.annealing_ratio = max(distance * ANNEALING_DISTANCE_FRACTION, MIN_ANNEALING_RATIO)
        stage_count = max_iter / self.count_stage_epochs() / 2 - 1
        exponent = min(stage_count, log(MAX_ANNEALING_RANGE, self.annealing_ratio))
        statistics = solver.coordinates.column_statistics
        extremes = np.array([statistics.minimum[-1], statistics.maximum[-1]])
        max_residual = np.abs(extremes - solver.normalization.target_origin).max()
        self.annealing_scale = min(
            float(max_residual) * solver.target_scale,
            solver.target_spread * self.annealing_ratio**exponent,
        )

    @property
    def is_annealing(self) -> bool:
        return self.annealing_scale > self.typical_residual

    def count_stage_epochs(self) -> int:
        """Return the length of the next stage, which keeps the sum of its rates constant."""
        step_count = self.unit_step_count / self.relative_rate
        return max(round(step_count / self.solver.steps_per_epoch), 1)

    def update_residual_scale(self) -> None:
        """Derive the typical residual, and the default Huber threshold, from `best`."""
        solver = self.solver
        self.typical_residual = compute_typical_residual(
            solver, self.best.coefficients, is_fitted=True
        )
        update_huber_threshold(solver, self.typical_residual)

    def run_stage(self, epoch_count: int) -> None:
        """Run a stage, and set `latest` to its result."""
        solver = self.solver
        if not solver.options.is_squared_error:
            self.update_residual_scale()
        scale = max(self.typical_residual, self.annealing_scale)
        inverse_curvature = compute_inverse_curvature(solver, scale)
        schedule = solver.make_implicit_schedule(
            self.relative_rate * inverse_curvature * self.unit_rate, is_averaged=True
        )
        if not self.is_decreasing_fast:
            # A plain average over whole epochs cancels most of the noise of their order.
            schedule = schedule._replace(average_power=0.0)
        if self.admm:
            self.latest = self.admm.run_stage(
                self.latest, schedule, epoch_count=epoch_count, step_size=inverse_curvature
            )
        else:
            start = self.latest if self.is_annealing else self.best
            average = solver.run_averaged_epochs(start.iterate, schedule, epoch_count)
            self.latest = Estimate(average, solver.convert_to_coefficients(average))

    def evaluate_stage(self) -> None:
        """Update `best`, and set the rate of the next stage."""
        solver = self.solver
        if solver.options.is_squared_error:
            # Every row counts in the stopping rule, so a difference of two sums is accurate enough.
            loss = solver.compute_mean_losses(self.latest.coefficients).loss
            losses = LossComparison(loss=loss, loss_decrease=self.best_loss - loss)
        else:
            losses = solver.compute_mean_losses(self.best.coefficients, self.latest.coefficients)
        penalty = solver.compute_penalty(self.latest.coefficients)
        decrease = losses.loss_decrease + solver.compute_penalty(self.best.coefficients) - penalty
        if decrease >= 0:
            self.best = self.latest
            self.best_loss = losses.loss
        level = compute_loss_level(solver, losses.loss, self.typical_residual or inf) + penalty
        if self.is_annealing:
            self.relative_decreases = [inf]
        else:
            self.relative_decreases.append(decrease / level)
            self.is_decreasing_fast = decrease > FAST_DECREASE_FRACTION * level
            if self._is_decrease_sustained():
                self.relative_rate = min(self.relative_rate * RATE_INCREASE, self.max_relative_rate)
            elif not self.is_decreasing_fast:
                self.relative_rate /= 2
            is_untested = not solver.whitening and self.term_count > MAX_TESTED_TERM_COUNT
            if not self.is_decreasing_fast and is_untested:
                # The smallest eigenvalue is unknown, so the sum of the rates must grow as well.
                self.unit_step_count *= 2
        self.annealing_scale /= self.annealing_ratio

    def _is_decrease_sustained(self) -> bool:
        """Return whether the decrease has failed to shrink in each of the last two stages."""
        first, second, third = [inf, *self.relative_decreases][-3:]
        ratio = SUSTAINED_DECREASE_RATIO
        return first > 0 and second > ratio * first and third > ratio * second

    def has_converged(self, tol: float, step_count: int) -> bool:
        """Return whether the last stage, of `step_count` steps, met the stopping rule."""
        previous, last = map(abs, [inf, *self.relative_decreases][-2:])
        # For squared error, an average of t steps has a relative excess of about terms / t.
        is_long = self.solver.options.is_squared_error and step_count * tol >= self.term_count
        return (
            last <= tol
            and step_count * self.solver.batch_size * tol >= MIN_FINAL_STEPS_TIMES_TOL
            and (is_long or previous <= MAX_PREVIOUS_CHANGE_RATIO * tol)
        )


def run_automatic_epochs(
    solver: SGDSolver, *, tol: float | None, max_iter: int
) -> tuple[SGDResult, bool]:
    """Run stages until one changes the objective by at most `tol` times its value.

    Returns the result, and whether that happened within `max_iter` epochs.
    """
    fit = AutomaticFit(solver, max_iter)
    remaining_count = max_iter
    is_converged = False
    while remaining_count and not is_converged:
        epoch_count = fit.count_stage_epochs()
        if remaining_count < 2 * epoch_count:
            epoch_count = remaining_count
        remaining_count -= epoch_count
        fit.run_stage(epoch_count)
        if tol is None and not remaining_count and solver.options.is_squared_error:
            fit.best = fit.latest  # no stage follows, and this one was the longest
            break
        fit.evaluate_stage()
        step_count = epoch_count * solver.steps_per_epoch
        is_converged = tol is not None and fit.has_converged(tol, step_count)
    if solver.options.is_squared_error:  # for `epsilon_`, and a stream that changes the loss
        fit.update_residual_scale()
    solver.restart_from(fit.best.iterate)
    coefficients = fit.best.coefficients
    if solver.whitening and not fit.admm and solver.dataset.row_count < fit.term_count:
        coefficients = solver.whitening.compute_minimum_norm_coefficients(
            fit.best.iterate, solver.coordinates.term_scale, solver.problem.terms
        )
    gram_matrix = None
    if solver.whitening and fit.term_count <= MAX_STREAM_WHITENED_TERM_COUNT:
        gram_matrix = solver.whitening.compute_float64_gram() * solver.chunk_weight
    result = solver.build_result(
        coefficients, residual_scale=fit.typical_residual, gram_matrix=gram_matrix
    )
    return result, is_converged
