"""The state and the operations that all schedules of stochastic gradient descent (SGD) share."""

from math import inf

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial, compute_cancellation_bound
from .._data.dataset import Dataset
from .._gram.statistics import MAX_MATRIX_ORDER
from .._kernels import (
    MAX_LANE_COUNT,
    SGD_APPLIED_L1,
    SGD_AVERAGE,
    SGD_L1,
    SGD_L2,
    SGD_STATE_ROW_COUNT,
    SGD_TERM_OFFSET,
    SGD_TERM_SCALE,
    SGD_WEIGHTS,
)
from .._utils.arrays import Array
from .._utils.progress import ProgressBar
from .._utils.tolerances import MAX_FLOAT64_CANCELLATION
from ..losses import LOSS_CLASSES
from .problem import Problem, Solution, SolverMethod
from .sgd_setup import SGDOptions, compute_coordinates, unstandardize_coefficients
from .sgd_state import SGDState
from .sgd_types import LossComparison, Schedule, SGDResult
from .sgd_whitening import Whitening, estimate_min_eigenvalue, select_representative_columns

ROW_SPLIT_FACTOR = 2  # a row with more than this many times the mean of w ‖φ‖² is split
AVERAGE_POWER = 3.0  # step t has a weight of about t**3 in the average of implicit steps
AVERAGE_INTERVAL = 7  # consecutive iterates hardly differ; a prime avoids the data's periods
# The largest eigenvalue of a random batch of whitened rows is at most this many times the mean of
# its non-zero eigenvalues, by the Marchenko-Pastur law.
MAX_BATCH_EIGENVALUE_RATIO = 4
# Whitened rows are cached up to 32 MB, or up to this many rows for each term: fewer rows need many
# epochs. The cache never exceeds the largest Gram matrix.
BASE_CACHED_VALUE_COUNT = 4_000_000
MAX_CACHED_ROWS_PER_TERM = 128
MIN_UNWHITENED_ROW_COUNT = 8192  # for fewer rows, whitening costs less than the epochs it saves
HORNER_COST_PER_COEFFICIENT = 0.08  # nanoseconds for each row, in float64
# Knuth's MMIX linear congruential generator gives each epoch its seed.
SEED_MULTIPLIER = 6364136223846793005
SEED_INCREMENT = 1442695040888963407


class SGDSolver:
    """SGD in progress on one dataset. The state that it resumes from is not modified.

    The iterate is in `state`, for standardized or, after `set_whitening`, whitened terms. Methods
    exchange `coefficients` of the normalized terms φ, double-double and of shape (2, 1, columns).
    """

    def __init__(
        self,
        dataset: Dataset,
        problem: Problem,
        options: SGDOptions,
        *,
        previous: SGDState | None,
        seed: int,
    ) -> None:
        terms = problem.terms
        self.dataset = dataset
        self.problem = problem
        self.options = options
        self.seed = previous.seed if previous else seed
        self.loss_curve = list(previous.loss_curve) if previous else []
        self.progress = {
            "step_count": previous.step_count if previous else 0.0,
            "averaged_step_count": previous.averaged_step_count if previous else 0.0,
            "cumulative_step_size": previous.cumulative_step_size if previous else 0.0,
        }
        self.coordinates, self.chunk_weight = compute_coordinates(
            dataset, problem, options, previous
        )
        self.normalization = self.coordinates.normalization
        self.target_scale = float(self.normalization.target_scale[0])
        spread = float(self.coordinates.column_statistics.normalization.spread[-1])
        self.target_spread = spread * self.target_scale or 1.0
        self.batch_size = min(options.batch_size or dataset.row_count, dataset.row_count)
        self.set_epsilon(options.epsilon or self.target_spread / self.target_scale)
        # The normalized loss is target_scale * derivative_scale times the user's.
        self.derivative_scale = self.target_scale if self.loss["inverse_curvature"] else 1.0
        self.progress_bar = ProgressBar(is_enabled=False, total=None)
        self.whitening: Whitening | None = None
        self._row_cache: _kernels.SGDRowCache | None = None
        self._order: Array | None = None
        self._table = dataset.table
        self._are_rows_split = False

        padded_count = terms.column_count + -terms.column_count % MAX_LANE_COUNT
        self._padded_state = np.zeros((SGD_STATE_ROW_COUNT, padded_count))
        self.state = self._padded_state[:, : terms.column_count]
        self.state[SGD_TERM_OFFSET] = self.coordinates.term_offset
        self.state[SGD_TERM_SCALE] = self.coordinates.term_scale
        self.state[[SGD_L1, SGD_L2]] = self.compute_penalty_weights(self.coordinates.term_scale)

    def set_epsilon(self, epsilon: float) -> None:
        """Set the Huber threshold, in the units of `y`, and the kernel's `Loss` struct."""
        self.epsilon = epsilon
        parameters = {
            "huber": {"epsilon": epsilon * self.target_scale},
            "quantile": {"quantile": self.options.quantile},
        }.get(self.options.loss_name, {})
        self.loss = LOSS_CLASSES[self.options.loss_name](**parameters).to_struct()

    def compute_penalty_weights(self, term_scale: Array | float = 1.0) -> tuple[Array, Array]:
        """Return the L1 and L2 weight of the coefficient of each term φ * `term_scale`."""
        problem = self.problem
        if not problem.alpha:
            return np.zeros(problem.terms.column_count), np.zeros(problem.terms.column_count)
        factors = problem.compute_column_penalty_factors() * term_scale
        factors *= self.coordinates.penalty_scaling.term_scale
        strength = problem.alpha * self.derivative_scale
        l1 = strength * problem.l1_ratio * factors
        l2 = strength / self.target_scale * (1 - problem.l1_ratio) * factors**2
        return l1, l2

    def estimate_min_eigenvalue(self) -> float:
        """Estimate it for the standardized terms; 0 if the rows are few or not shuffled."""
        if not self.options.shuffle or self.dataset.row_count < MIN_UNWHITENED_ROW_COUNT:
            return 0.0
        coordinates = self.coordinates
        return estimate_min_eigenvalue(
            self.dataset,
            self.problem.terms,
            self.normalization,
            offset=coordinates.term_offset,
            scale=coordinates.term_scale,
        )

    def estimate_subset_min_eigenvalue(self) -> float:
        """Estimate it for a subset of the terms. That of all terms can only be smaller."""
        terms = self.problem.terms
        indices = select_representative_columns(terms, self.dataset.row_count)
        return estimate_min_eigenvalue(
            self.dataset,
            terms.select_columns(indices),
            self.normalization,
            offset=self.coordinates.term_offset[indices],
            scale=self.coordinates.term_scale[indices],
        )

    def set_whitening(self, whitening: Whitening, *, cache_rows: bool) -> None:
        """Take the steps on whitened terms, without a penalty. Call this before the first epoch."""
        self.whitening = whitening
        self.state[[SGD_TERM_OFFSET, SGD_L1, SGD_L2]] = 0
        self.state[SGD_TERM_SCALE] = 1
        width = self._padded_state.shape[1] + MAX_LANE_COUNT
        max_value_count = max(BASE_CACHED_VALUE_COUNT, MAX_CACHED_ROWS_PER_TERM * width**2)
        max_value_count = min(max_value_count, MAX_MATRIX_ORDER**2)
        if cache_rows and self.dataset.row_count * width <= max_value_count:
            self._row_cache = _kernels.SGDRowCache(
                self.dataset.table,
                self.normalization.array,
                self.problem.terms.basis.tree,
                self._padded_state,
                whitening.kernel_array,
            )

    @property
    def steps_per_epoch(self) -> int:
        visit_count = self.dataset.row_count if self._order is None else len(self._order)
        return -(-visit_count // self.batch_size)

    @property
    def max_batch_trace(self) -> float:
        """The largest trace of a batch's step for which no eigenvalue exceeds 1."""
        if self.whitening and (self.options.shuffle or self.steps_per_epoch == 1):
            rank = min(self.batch_size, self.problem.terms.coefficient_count)
            return max(rank / MAX_BATCH_EIGENVALUE_RATIO, 1.0)
        return 1.0

    def make_implicit_schedule(self, rate: float, *, is_averaged: bool) -> Schedule:
        """Return a schedule of implicit steps at a constant rate, with weights that average 1."""
        statistics = self.coordinates.column_statistics
        return Schedule(
            initial_rate=rate,
            batch_size=self.batch_size,
            is_implicit=True,
            weight_scale=statistics.row_count / statistics.total_weight,
            max_batch_trace=self.max_batch_trace,
            average_start=0.0 if is_averaged else inf,
            average_interval=AVERAGE_INTERVAL if self.batch_size == 1 else 1,
            average_power=AVERAGE_POWER,
        )

    def _set_order(self, order: Array) -> None:
        """Set the rows of an epoch: indices into the cache, or else into the user's arrays."""
        self._order = order
        dataset = self.dataset
        self._table = Dataset(
            dataset.inputs, dataset.targets, dataset.weights, row_indices=order
        ).table

    def _advance_order(self) -> None:
        """Prepare the order of the next epoch, which is shuffled in place."""
        if self._order is None and (self.options.shuffle or self._row_cache):
            row_indices = self.dataset.row_indices
            if self._row_cache or row_indices is None:
                self._set_order(np.arange(self.dataset.row_count, dtype=np.intp))
            else:
                self._set_order(row_indices.copy())
        if self._order is not None and self.options.shuffle:
            self.seed = (self.seed * SEED_MULTIPLIER + SEED_INCREMENT) % 2**64
            _kernels.shuffle_indices(self._order, self.seed)

    def run_epoch(self, schedule: Schedule, *, split_rows: bool = False) -> float:
        """Run one epoch, and return the mean normalized loss before each row's step.

        The implicit update divides a row's step by 1 + rate * w * ‖φ‖² (squared loss), which
        underweights rows with a large norm. With `split_rows`, the first epoch computes
        k = ceil(w * ‖φ‖² / row_split_threshold) for each row; later epochs process that row k
        times with weight w / k.
        """
        self._advance_order()
        terms = self.problem.terms
        row_count = self.dataset.row_count
        visit_counts = None
        if split_rows and self.options.shuffle and self.batch_size < row_count:
            assert self._order is not None
            schedule = schedule._replace(
                row_split_threshold=ROW_SPLIT_FACTOR * terms.column_count / schedule.weight_scale,
                weight_scale=schedule.weight_scale * (len(self._order) / row_count),
            )
            if not self._are_rows_split:
                visit_counts = np.ones(row_count, np.int32)
        arguments = (self.loss, schedule._asdict(), self.progress, visit_counts)
        if self._row_cache:
            assert self._order is not None
            self.progress, loss_sum = self._row_cache.run_epoch(
                self._order, self._padded_state, *arguments
            )
        else:
            self.progress, loss_sum = _kernels.run_sgd_epoch(
                self._table,
                self.normalization.array,
                terms.basis.tree,
                self._padded_state,
                self.whitening.kernel_array if self.whitening else None,
                *arguments,
            )
        if visit_counts is not None:
            assert self._order is not None
            self._are_rows_split = True
            self._set_order(np.repeat(self._order, visit_counts))
        mean_loss = loss_sum / self.chunk_weight / schedule.weight_scale
        self.loss_curve.append(mean_loss / self.target_scale / self.derivative_scale)
        self.progress_bar.advance()
        return mean_loss

    def run_averaged_epochs(self, start: Array, schedule: Schedule, epoch_count: int) -> Array:
        """Run epochs from the iterate `start`, and return the average of their iterates."""
        self.restart_from(start)
        for _ in range(epoch_count):
            self.run_epoch(schedule, split_rows=True)
        return self.get_iterate(keep_zeros=True)

    def get_iterate(self, *, keep_zeros: bool) -> Array:
        """Return the average if there is one. With `keep_zeros`, L1's current zeros replace it."""
        state = self.state
        if not self.progress["averaged_step_count"]:
            return np.array(state[SGD_WEIGHTS])
        is_zero = (state[SGD_WEIGHTS] == 0) & (state[SGD_L1] > 0) & keep_zeros
        return np.where(is_zero, 0, state[SGD_AVERAGE])

    def restart_from(self, iterate: Array) -> None:
        """Continue from `iterate`, with a new average and a new cumulative L1 penalty."""
        self.state[SGD_WEIGHTS] = iterate
        self.state[[SGD_AVERAGE, SGD_APPLIED_L1]] = 0
        self.progress = self.progress | {"averaged_step_count": 0.0, "cumulative_step_size": 0.0}

    def convert_to_coefficients(self, iterate: Array) -> Array:
        """Return the coefficients of the terms φ that `iterate` stands for."""
        if self.whitening:
            return self.whitening.unwhiten_coefficients(iterate)
        with np.errstate(all="ignore"):
            return unstandardize_coefficients(iterate[None], self.coordinates, self.problem.terms)

    def convert_to_iterate(self, coefficients: Array) -> Array:
        """The inverse of `convert_to_coefficients`, for whitened terms."""
        assert self.whitening is not None
        return self.whitening.whiten_coefficients(coefficients)

    def apply_penalty(self, iterate: Array, step_size: float, initial: Array) -> Array:
        """Return the coefficients after a proximal step of the penalty from a whitened iterate."""
        assert self.whitening is not None
        l1, l2 = self.compute_penalty_weights()
        return self.whitening.apply_penalty(iterate, step_size * l1, step_size * l2, initial)

    def needs_double_double(self, coefficients: Array) -> bool:
        """Return whether the terms cancel too much for evaluation in float64."""
        coordinates = self.coordinates
        if not coordinates.term_weight:
            return False
        statistics = coordinates.column_statistics
        with np.errstate(all="ignore"):
            variance = coordinates.term_scatter / coordinates.term_weight
            norms = np.sqrt(variance + coordinates.term_mean**2)
            norms[self.problem.terms.constant_index] = 0
            bound = compute_cancellation_bound(coefficients[0], norms).max()
            return bool(bound > MAX_FLOAT64_CANCELLATION * statistics.std[-1] * self.target_scale)

    def compare_losses(
        self, dataset: Dataset, *coefficients: Array, residuals: Array | None = None
    ) -> Array:
        """Run the kernel `compare_losses` on one set of coefficients, or an old and a new one."""
        rows = np.concatenate(coefficients, axis=1)
        rows = rows if self.needs_double_double(rows) else rows[:1]
        sums = dataset.sum_chunks(
            _kernels.compare_losses,
            (self.normalization.array, self.problem.terms.basis.tree, rows, self.loss, residuals),
            cost_per_row=HORNER_COST_PER_COEFFICIENT * rows.size * len(rows),
        )
        return np.asarray(sums[0, 0])

    def compute_mean_losses(self, *coefficients: Array) -> LossComparison:
        """Evaluate the last of `coefficients` on all rows, and compare it with the first."""
        sums = self.compare_losses(self.dataset, *coefficients)
        return LossComparison(*(sums / self.chunk_weight).tolist())

    def compute_penalty(self, coefficients: Array) -> float:
        """Return the normalized value of the penalty."""
        if not self.problem.alpha:
            return 0.0
        l1, l2 = self.compute_penalty_weights()
        values = coefficients[0, 0]
        return float(l1 @ np.abs(values) + l2 @ values**2 / 2)

    def build_result(
        self, coefficients: Array, *, residual_scale: float = 0.0, gram_matrix: Array | None = None
    ) -> SGDResult:
        """Return the solution with these coefficients, and the current state."""
        coordinates = self.coordinates
        polynomial = Polynomial(
            self.problem.terms,
            self.normalization,
            coefficients,
            use_double_double=self.needs_double_double(coefficients),
        )
        solution = Solution(
            polynomial=polynomial,
            column_statistics=coordinates.column_statistics,
            method=SolverMethod.SGD,
            penalty_scaling=coordinates.penalty_scaling,
        )
        iterate = self.state[SGD_WEIGHTS]
        if self.whitening:
            self.restart_from(iterate)
            iterate = coefficients[0, 0]
            coordinates = coordinates._replace(
                term_offset=self.state[SGD_TERM_OFFSET], term_scale=self.state[SGD_TERM_SCALE]
            )
        state = SGDState(
            **coordinates._asdict(),
            coefficients=iterate,
            average_coefficients=self.state[SGD_AVERAGE],
            applied_l1=self.state[SGD_APPLIED_L1],
            step_count=self.progress["step_count"],
            averaged_step_count=self.progress["averaged_step_count"],
            cumulative_step_size=self.progress["cumulative_step_size"],
            seed=self.seed,
            loss_curve=tuple(self.loss_curve),
            epsilon=self.epsilon,
            residual_scale=residual_scale,
            gram_matrix=gram_matrix,
        )
        return SGDResult(solution, state)
