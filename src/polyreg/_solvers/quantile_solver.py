"""Exact quantile regression: an interior-point method, with Portnoy and Koenker's preprocessing.

The pinball loss is linear in every row whose residual keeps its sign. So a large problem is solved
on a working set, the rows within a band around a pilot fit, with the other rows summed into one
linear term. If no other row then changes its sign, the solution is optimal for all rows; otherwise
the working set grows. The band is proportional to the standard error of a prediction, √(φᵀG⁻¹φ).

The first pilot is fitted to a sample. A rough solution in its band is the second pilot, whose band
can be much narrower. If a sample would be too large, the only pilot is a rough solution on all
rows. All quantiles share the factor of G, the band's shape and the sample.
"""

from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial
from .._data.columns import ColumnBlocks
from .._data.conversion import read_weights
from .._data.dataset import Dataset
from .._data.row_sampling import get_stratified_fractions
from .._gram.moment_plan import get_moment_plan
from .._kernels import (
    INTERIOR_POINT_BOUND_ACTIVE,
    INTERIOR_POINT_CONVERGED,
    PINBALL_LOSS_COLUMN,
    SIGN_VIOLATION_COLUMN,
    UNCLASSIFIED_ROW,
    WORKING_ROW,
)
from .._utils.arrays import Array
from .._utils.double_double import get_plane_count
from .._utils.parallel import discard_results
from .._utils.tolerances import EPSILON
from .least_squares_start import (
    InMemoryRows,
    LeastSquaresStart,
)

# Residuals are clipped to this multiple of a typical target, which leaves twelve digits. The bound
# grows by the same factor whenever the solution depends on it.
RESIDUAL_BOUND = 1e4

# The sample has √terms * rows^(2/3) rows, for which its error matches a band of as many rows.
SAMPLE_SIZE_EXPONENT = 2 / 3
# Preprocessing pays if the sample and the working set are at most these fractions of the rows.
MAX_SAMPLE_FRACTION = 0.2
MAX_BAND_FRACTION = 0.5
# Below this many rows times terms, its fixed costs exceed the time of a direct solve.
MIN_PREPROCESSING_ELEMENT_COUNT = 20_000
# A pilot needs about this many sampled rows for each term on the rarer side of the quantile.
MIN_TAIL_ROWS_PER_TERM = 2
# The duality gaps of the pilots, relative to the loss of their own rows.
PILOT_TOLERANCE = 3e-4
NARROW_BAND_RATIO = 0.125
MIN_BAND_ROWS_PER_TERM = 16
BAND_GROWTH_FACTOR = 2
BAND_QUANTILE_SAMPLE_SIZE = 8192

# Estimates in nanoseconds for each row.
LEVERAGE_COST_PER_MATRIX_ELEMENT = 0.02
CLASSIFICATION_BASE_COST = 2.0
CLASSIFICATION_COST_PER_TERM = 0.25


class QuantileOptions(NamedTuple):
    """The parameters of the quantile solver. `max_iter` limits each interior-point solve."""

    quantiles: tuple[float, ...]
    tol: float
    max_iter: int
    verbose: bool


class QuantileFit(NamedTuple):
    """Coefficients of shape (2, 1, columns), and the interior-point iterations that gave them."""

    coefficients: Array
    iteration_count: int
    is_converged: bool


def _copy_column_rows(columns: ColumnBlocks, row_indices: Array) -> ColumnBlocks:
    """Copy some rows into blocks whose columns are contiguous."""

    def copy_blocks(blocks: list[Array]) -> list[Array]:
        return [np.asfortranarray(block[row_indices]) for block in blocks]

    return ColumnBlocks(
        columns.name,
        copy_blocks(columns.blocks),
        columns.labels,
        columns.is_1d,
        columns.column_types,
        columns.low_blocks and copy_blocks(columns.low_blocks),
    )


class QuantileSolver:
    """What the fits of all quantiles to one dataset share."""

    def __init__(
        self, dataset: Dataset, start: LeastSquaresStart, options: QuantileOptions
    ) -> None:
        self.dataset = dataset
        self.start = start
        self.options = options
        self.terms = start.terms
        self.normalization, self.initial_coefficients = start.compute_robust_start(
            InMemoryRows(dataset)
        )
        self.sample_size = int(
            sqrt(self.terms.column_count) * dataset.row_count**SAMPLE_SIZE_EXPONENT
        )
        tail_fraction = min(min(quantile, 1 - quantile) for quantile in options.quantiles)
        min_sample_size = MIN_TAIL_ROWS_PER_TERM * self.terms.column_count / tail_fraction
        self.sample_size = int(min(max(self.sample_size, min_sample_size), dataset.row_count))
        row_count = start.column_statistics.row_count
        max_sample_size = MAX_SAMPLE_FRACTION * row_count
        self.band_widths = np.empty(0)
        self.narrow_band_size = max(
            NARROW_BAND_RATIO * min(self.sample_size, max_sample_size),
            MIN_BAND_ROWS_PER_TERM * self.terms.column_count,
        )
        self.pilot_rows = None
        is_large = row_count * self.terms.column_count >= MIN_PREPROCESSING_ELEMENT_COUNT
        if is_large and self.narrow_band_size <= max_sample_size:
            self.band_widths = self._compute_band_widths()
            is_sampled = self.sample_size <= max_sample_size
            self.pilot_rows = self._draw_sample() if is_sampled else dataset

    def _compute_band_widths(self) -> Array:
        """Return √(φᵀG⁻¹φ) for each row, or 0 if its weight is 0."""
        terms = self.terms
        factor = self.start.factorization.matrix[: get_plane_count(self.start.use_double_double)]
        variances = np.empty(self.dataset.row_count)
        self.dataset.reduce_chunks(
            _kernels.compute_leverage,
            (
                self.normalization.array,
                terms.basis.tree,
                factor,
                terms.coefficient_count,
                variances,
            ),
            cost_per_row=LEVERAGE_COST_PER_MATRIX_ELEMENT * terms.column_count**2,
            combine=discard_results,
        )
        if self.dataset.weights is not None:
            variances[self.dataset.weights.blocks[0].reshape(-1) == 0] = 0
        return np.sqrt(variances, out=variances)

    def _draw_sample(self) -> Dataset:
        """Sample rows in proportion to their influence, and weight them by its reciprocal."""
        influence = self.band_widths
        if self.dataset.weights is not None:
            influence = influence * self.dataset.weights.blocks[0].reshape(-1)
        cumulative = np.cumsum(influence)
        positions = get_stratified_fractions(self.sample_size) * cumulative[-1]
        draws = np.searchsorted(cumulative, positions, side="right")
        row_indices, counts = np.unique(draws, return_counts=True)
        return self._copy_rows(row_indices, weights=counts / self.band_widths[row_indices])

    def _copy_rows(self, row_indices: Array, weights: Array | None = None) -> Dataset:
        """Gather rows that are read in every iteration into contiguous columns."""
        dataset = self.dataset
        assert dataset.targets is not None
        if weights is None and dataset.weights is not None:
            weights = dataset.weights.blocks[0][row_indices]
        return Dataset(
            _copy_column_rows(dataset.inputs, row_indices),
            _copy_column_rows(dataset.targets, row_indices),
            read_weights(weights, len(row_indices)),
        )

    def _solve_rows(
        self,
        dataset: Dataset,
        quantile: float,
        previous: QuantileFit,
        *,
        tol: float,
        linear_term: Array | None = None,
    ) -> QuantileFit:
        """Run the interior-point method on `dataset`, from the coefficients of `previous`."""
        solver = _kernels.InteriorPointSolver(
            dataset.table,
            self.normalization.array,
            self.terms.basis.tree,
            get_moment_plan(self.terms, 0),
            self.start.independent_mask,
        )
        if linear_term is None:
            linear_term = np.zeros(previous.coefficients.shape)
        iteration_count = previous.iteration_count
        residual_bound = RESIDUAL_BOUND
        while True:
            coefficients = previous.coefficients.copy()
            status, solve_iteration_count = solver.solve(
                coefficients,
                linear_term,
                quantile,
                residual_bound,
                tol,
                self.options.max_iter,
                self.start.use_double_double,
            )
            iteration_count += solve_iteration_count
            if status != INTERIOR_POINT_BOUND_ACTIVE:
                is_converged = status == INTERIOR_POINT_CONVERGED
                return QuantileFit(coefficients, iteration_count, is_converged)
            residual_bound *= RESIDUAL_BOUND

    @cached_property
    def _band_sample(self) -> tuple[Dataset, Array, Array]:
        """Evenly spread rows of positive weight, with their targets and band widths."""
        fractions = get_stratified_fractions(BAND_QUANTILE_SAMPLE_SIZE)
        row_indices = (fractions * self.dataset.row_count).astype(np.intp)
        row_indices = row_indices[self.band_widths[row_indices] > 0]
        rows = self.dataset.select_rows(row_indices)
        return rows, rows.to_array()[:, -2], self.band_widths[row_indices]

    def _choose_band_factor(self, coefficients: Array, band_size: float) -> float:
        """Return the multiple of the band widths within which about `band_size` rows lie."""
        rows, targets, band_widths = self._band_sample
        if not rows.row_count:
            return np.inf
        polynomial = Polynomial(
            self.terms,
            self.normalization,
            coefficients,
            use_double_double=self.start.use_double_double,
        )
        distances = np.abs(targets - polynomial.predict(rows, is_1d=True)) / band_widths
        fraction = band_size / self.start.column_statistics.row_count
        rank = min(int(fraction * len(distances)), len(distances) - 1)
        return float(np.partition(distances, rank)[rank] * self.normalization.scale[-1])

    def _classify_rows(
        self, quantile: float, coefficients: Array, band_size: float, states: Array
    ) -> Array:
        """Add a band to the working set in `states`, and return the sums of the other rows."""
        cost_per_row = CLASSIFICATION_COST_PER_TERM * self.terms.column_count
        return self.dataset.sum_chunks(
            _kernels.classify_quantile_rows,
            (
                self.normalization.array,
                self.terms.basis.tree,
                coefficients[: get_plane_count(self.start.use_double_double)],
                quantile,
                RESIDUAL_BOUND,
                self.band_widths,
                self._choose_band_factor(coefficients, band_size) if band_size else 0.0,
                states,
            ),
            cost_per_row=CLASSIFICATION_BASE_COST + cost_per_row,
        )

    def _solve_with_preprocessing(self, quantile: float, pilot: QuantileFit) -> QuantileFit:
        """Solve on growing working sets. If they grow too large, return an unconverged fit."""
        column_count = self.terms.column_count
        max_band_size = MAX_BAND_FRACTION * self.start.column_statistics.row_count
        narrow_band_size = self.narrow_band_size
        is_pilot = self.pilot_rows is not self.dataset
        band_size = self.sample_size if is_pilot else narrow_band_size
        states = np.full(self.dataset.row_count, UNCLASSIFIED_ROW, np.int8)
        sums = self._classify_rows(quantile, pilot.coefficients, band_size, states)
        pilot_loss = sums[0, 0, PINBALL_LOSS_COLUMN]
        while (working_rows := np.flatnonzero(states == WORKING_ROW)).size <= max_band_size:
            fit = pilot._replace(is_converged=False)
            if working_rows.size:
                fit = self._solve_rows(
                    self._copy_rows(working_rows),
                    quantile,
                    pilot,
                    tol=PILOT_TOLERANCE if is_pilot else self.options.tol,
                    linear_term=sums[:, :, :column_count].copy(),
                )
            pilot = pilot._replace(iteration_count=fit.iteration_count)
            if fit.is_converged:
                new_states = np.full_like(states, UNCLASSIFIED_ROW) if is_pilot else states.copy()
                sums = self._classify_rows(quantile, fit.coefficients, narrow_band_size, new_states)
                loss = sums[0, 0, PINBALL_LOSS_COLUMN]
                if not is_pilot and self._is_optimal(fit, sums):
                    return fit
                if loss <= pilot_loss:
                    pilot = fit
                    pilot_loss = loss
                    states = new_states
                    band_size = narrow_band_size
                    narrow_band_size *= 1 if is_pilot else BAND_GROWTH_FACTOR
                    is_pilot = False
                    continue
            if band_size > max_band_size:
                break
            band_size *= BAND_GROWTH_FACTOR
            sums = self._classify_rows(quantile, pilot.coefficients, band_size, states)
        return pilot._replace(is_converged=False)

    def _is_optimal(self, fit: QuantileFit, sums: Array) -> bool:
        """The loss exceeds its lower bound from the working set by that of the sign violations."""
        total_weight = self.start.total_weight
        roundoff = 1.0
        if not self.start.use_double_double:
            roundoff += self.start.compute_cancellation(fit.coefficients)
        tolerance = self.options.tol * min(sums[0, 0, PINBALL_LOSS_COLUMN], total_weight)
        return bool(
            sums[0, 0, SIGN_VIOLATION_COLUMN] <= tolerance + EPSILON * roundoff * total_weight
        )

    def solve(self, quantile: float) -> QuantileFit:
        """Fit one quantile."""
        fit = QuantileFit(self.initial_coefficients, iteration_count=0, is_converged=False)
        if self.pilot_rows is not None:
            pilot = self._solve_rows(self.pilot_rows, quantile, fit, tol=PILOT_TOLERANCE)
            fit = self._solve_with_preprocessing(quantile, pilot if pilot.is_converged else fit)
        if fit.is_converged:
            return fit
        return self._solve_rows(self.dataset, quantile, fit, tol=self.options.tol)
