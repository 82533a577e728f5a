"""Ridge in the dual (kernel ridge), for more terms than rows. The terms are never all in memory.

Let Φ hold the penalized terms, with diagonal penalty D, and U the unpenalized ones. With the kernel
matrix K = Φ D⁻¹ Φᵀ, the dual variables a and the unpenalized coefficients b solve

    (K + α / w) a + U b = y,    Uᵀa = 0,

by a Cholesky factorization and the Schur complement. The penalized coefficients are D⁻¹ Φᵀa.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from .. import _kernels
from .._basis.monomial import CONSTANT_TERM_TREE, make_term_tree
from .._basis.polynomial import Polynomial
from .._data.column_statistics import ColumnStatistics
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, get_plane_count
from .._utils.parallel import Executor, discard_results
from .._utils.tolerances import EPSILON, MAX_REFINABLE_ERROR
from .penalty_scaling import compute_scaling_from_rows
from .problem import LeastSquaresInfo, PenaltyScaling, Problem, Solution, SolverMethod

# The Schur complement inherits the error of the kernel's factor, so its own must be smaller.
MAX_SCHUR_COMPLEMENT_ERROR = 1e-6
# The relative error at which refinement stops, and above which it needs double-double sums.
DUAL_TOLERANCE = 1e-11
MAX_REFINEMENT_STEP_COUNT = 8
TERM_BLOCK_SIZE = 2048
ROW_BLOCK_SIZE = 256  # bounds the duration of one BLAS call, and so the latency of Ctrl-C
# Estimates in nanoseconds.
KERNEL_COST_PER_STEP = 0.03
FLOAT64_PRODUCT_COST = 0.1
DOUBLE_DOUBLE_PRODUCT_COST = 0.5


def solve_ridge_dual(
    dataset: Dataset, problem: Problem, alphas: Sequence[float]
) -> list[Solution | None]:
    """Return the solution for each alpha, or None where the dual is too ill-conditioned."""
    statistics, scaling = compute_scaling_from_rows(problem, dataset)
    rows = dataset.to_array()
    row_origin = np.zeros_like(statistics.normalization.origin)
    if dataset.has_low_parts:  # only centered values have room for them
        row_origin = statistics.normalization.origin
        rows[:, :-1] -= row_origin
        rows[:, :-1] += dataset.copy_low_parts()
    # Repeated rows would make K singular. Merging them leaves the solution unchanged.
    rows = _merge_duplicate_rows(rows[rows[:, -1] > 0], problem.terms.input_count)
    solutions: dict[float, Solution | None] = {}
    with np.errstate(all="ignore"):
        if any(alphas):
            system = DualSystem(rows, row_origin, problem, statistics, scaling, dataset.executor)
            solutions = {alpha: system.solve(alpha) for alpha in alphas if alpha}
        if not all(alphas):
            # The minimum-norm fit, in which no term is penalized.
            problem = problem.replace_penalty_factors(None)
            system = DualSystem(rows, row_origin, problem, statistics, scaling, dataset.executor)
            solutions[0] = system.solve(0)
    return [solutions[alpha] for alpha in alphas]


def _merge_duplicate_rows(rows: Array, input_count: int) -> Array:
    """Replace the rows that have equal inputs by one, with their mean target and total weight."""
    inputs, group_indices = np.unique(rows[:, :input_count], axis=0, return_inverse=True)
    if len(inputs) == len(rows):
        return rows
    weights = rows[:, -1]
    total_weights = np.bincount(group_indices.ravel(), weights)
    means = [
        np.bincount(group_indices.ravel(), target * weights) / total_weights
        for target in rows.T[input_count:-1]
    ]
    return np.column_stack([inputs, *means, total_weights])


def _factorize_in_place(matrix: Array, executor: Executor) -> tuple[int, float]:
    """Factorize a float64 matrix of shape (1, n + 1, n). Returns its rank and error estimate."""
    order = matrix.shape[2]
    rank, condition_number = _kernels.factorize(
        matrix, order, is_triangular=False, norms=np.empty(order), executor=executor
    )
    return rank, EPSILON * condition_number


def _solve_factorized(factor: Array, right_sides: Array) -> Array:
    """Return (UᵀU)⁻¹ times each row of `right_sides`."""
    solutions = right_sides[None].copy()
    _kernels.solve_triangular(factor, solutions, factor.shape[2], normal_equations=True)
    return np.asarray(solutions[0])


class DualSystem:
    """The dual equations of `rows`, for any alpha.

    The rows are in the form of `Dataset.to_array`, with `row_origin` subtracted from each column.
    """

    def __init__(
        self,
        rows: Array,
        row_origin: Array,
        problem: Problem,
        statistics: ColumnStatistics,
        scaling: PenaltyScaling,
        executor: Executor,
    ) -> None:
        terms = problem.terms
        input_count = terms.input_count
        normalization = statistics.normalization
        normalization = normalization.replace(origin=normalization.origin - row_origin)
        self.terms = terms
        self.statistics = statistics
        self.scaling = scaling
        self.weights = rows[:, -1]
        self.dataset = Dataset(read_columns(rows[:, :input_count], "X"), executor=executor)
        centered_targets = rows[:, input_count:-1] - normalization.target_origin
        self.targets = (centered_targets * normalization.target_scale).T
        # The targets are normalized already, so the kernels must leave them unchanged.
        self.input_normalization = normalization.replace()
        self.input_normalization.target_origin[:] = 0
        self.input_normalization.target_scale[:] = 1

        factors = problem.compute_column_penalty_factors()
        self.inverse_l2_weights = np.where(factors > 0, 1 / (factors * scaling.term_scale**2), 0)
        self.unpenalized_indices = np.flatnonzero(factors[: terms.coefficient_count] == 0)
        self.unpenalized_terms = self._expand_terms(self.unpenalized_indices).T
        has_closed_form = (
            terms.family and problem.penalty_factors is None and not problem.scale_terms
        )
        if has_closed_form and terms.column_count > 2 * input_count * terms.degree:
            input_offset = scaling.input_offset - row_origin[:input_count]
            scaled_inputs = (rows[:, :input_count] - input_offset) / scaling.input_scale
            self.kernel = self._compute_kernel_from_inputs(scaled_inputs)
        else:
            self.kernel = self._compute_kernel_from_terms()

        # Adding a multiple of UUᵀ changes nothing where Uᵀa = 0, and makes K regular along U.
        norms = np.linalg.norm(self.unpenalized_terms, axis=1, keepdims=True)
        directions = self.unpenalized_terms / np.where(norms > 0, norms, 1)
        directions = directions * np.sqrt(np.median(self.kernel.diagonal()))
        if terms.has_intercept and len(directions) == 1:
            self.kernel += directions[0, 0] ** 2
        else:
            self.kernel += directions.T @ directions

    def _expand_terms(self, column_indices: Array) -> Array:
        """Return those columns of the design matrix."""
        monomials = [self.terms.monomials[index] for index in column_indices.tolist()]
        output = np.empty((self.dataset.row_count, len(monomials)), order="F")
        if monomials:
            tree = make_term_tree(monomials if () in monomials else [*monomials, ()])
            arguments = (self.input_normalization.array, tree, output)
            self.dataset.fill_output(_kernels.expand_terms, arguments, cost_per_row=len(monomials))
        return output

    def iter_term_blocks(self) -> Iterator[Array]:
        """Yield blocks of the columns of Φ D^(-1/2), whose products sum to K."""
        column_count = self.terms.column_count
        for start in range(0, column_count, TERM_BLOCK_SIZE):
            column_indices = np.arange(start, min(start + TERM_BLOCK_SIZE, column_count))
            block = self._expand_terms(column_indices)
            block *= np.sqrt(self.inverse_l2_weights[column_indices])
            yield block

    def _compute_kernel_from_terms(self) -> Array:
        """Return the upper triangle of K, from one block of terms at a time."""
        row_count = self.dataset.row_count
        kernel = np.zeros((row_count, row_count))
        for block in self.iter_term_blocks():
            for first_row in range(0, row_count, ROW_BLOCK_SIZE):
                rows = slice(first_row, first_row + ROW_BLOCK_SIZE)
                kernel[rows, first_row:] += block[rows] @ block[first_row:].T
        return kernel

    def _compute_kernel_from_inputs(self, scaled_inputs: Array) -> Array:
        """Return the upper triangle of K, at O(inputs × degree) for each element."""
        terms = self.terms
        row_count = len(scaled_inputs)
        padding = -row_count % _kernels.KERNEL_MATRIX_PADDING
        padded_inputs = np.zeros((terms.input_count, row_count + padding))
        padded_inputs[:, :row_count] = scaled_inputs.T
        kernel = np.zeros((row_count, row_count))
        arguments = (padded_inputs, terms.degree, terms.family == "all", kernel)
        self.dataset.executor.map_reduce_rows(
            partial(_kernels.fill_polynomial_kernel, *arguments),
            row_count=row_count,
            cost_per_row=row_count * terms.input_count * terms.degree * KERNEL_COST_PER_STEP,
            combine=discard_results,
        )
        return kernel

    def solve(self, alpha: float) -> Solution | None:
        """Solve with iterative refinement. Returns None if the system is too ill-conditioned."""
        terms = self.terms
        row_count = self.dataset.row_count
        target_count = len(self.targets)
        unpenalized_indices = self.unpenalized_indices
        factor = np.empty((1, row_count + 1, row_count))
        factor[0, :row_count] = self.kernel
        factor[0, range(row_count), range(row_count)] += alpha / self.weights
        rank, error_estimate = _factorize_in_place(factor, self.dataset.executor)
        is_refinable = rank == row_count and error_estimate <= MAX_REFINABLE_ERROR
        if not is_refinable or not np.isfinite(self.inverse_l2_weights).all():
            return None
        solved_terms = _solve_factorized(factor, self.unpenalized_terms)
        schur_factor = np.zeros((1, len(solved_terms) + 1, len(solved_terms)))
        schur_factor[0, :-1] = solved_terms @ self.unpenalized_terms.T
        _, schur_error = _factorize_in_place(schur_factor, self.dataset.executor)
        if not schur_error <= MAX_SCHUR_COMPLEMENT_ERROR:
            return None

        use_double_double = error_estimate > DUAL_TOLERANCE
        coefficients = np.zeros((2, target_count, terms.column_count))
        dual_variables = np.zeros_like(self.targets)
        residuals = self.targets
        constraint_residuals = np.zeros((2, target_count, len(unpenalized_indices)))  # Uᵀa
        for _ in range(MAX_REFINEMENT_STEP_COUNT):
            schur_right_sides = residuals @ solved_terms.T + constraint_residuals[0]
            unpenalized_step = _solve_factorized(schur_factor, schur_right_sides)
            dual_step = _solve_factorized(factor, residuals) - unpenalized_step @ solved_terms
            dual_variables += dual_step
            products = self._multiply_by_design_transpose(dual_step, use_double_double)
            add_double_double(constraint_residuals, products.take(unpenalized_indices, axis=2))
            _kernels.add_in_place(coefficients, products, self.inverse_l2_weights)
            coefficients[:, :, unpenalized_indices] = add_double_double(
                coefficients.take(unpenalized_indices, axis=2), unpenalized_step[None]
            )
            next_error = np.abs(dual_step).max() * error_estimate
            if next_error <= DUAL_TOLERANCE * np.abs(dual_variables).max():
                break
            trial = Polynomial(
                terms, self.input_normalization, coefficients, use_double_double=True
            )
            fitted_values = trial.predict(self.dataset, is_1d=False).T
            residuals = self.targets - fitted_values - alpha / self.weights * dual_variables
        else:
            return None
        polynomial = Polynomial(
            terms, self.statistics.normalization, coefficients, use_double_double=use_double_double
        )
        return Solution(
            polynomial,
            self.statistics,
            SolverMethod.DUAL_CHOLESKY,
            penalty_scaling=self.scaling,
            info=LeastSquaresInfo(rank=row_count),
        )

    def _multiply_by_design_transpose(self, vectors: Array, use_double_double: bool) -> Array:
        """Return Φᵀa for each row a: the residual products of the zero polynomial with target a."""
        targets = read_columns(vectors.T, "y")
        dataset = Dataset(self.dataset.inputs, targets, executor=self.dataset.executor)
        zero_coefficients = np.zeros((get_plane_count(use_double_double), len(vectors), 1))
        cost = DOUBLE_DOUBLE_PRODUCT_COST if use_double_double else FLOAT64_PRODUCT_COST
        normalization_array = self.input_normalization.array
        sums = dataset.sum_chunks(
            _kernels.compute_residual_products,
            (normalization_array, CONSTANT_TERM_TREE, zero_coefficients, self.terms.basis.tree),
            cost_per_row=len(vectors) * self.terms.column_count * cost,
        )
        return sums[:, :, :-1].copy()
