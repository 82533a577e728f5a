"""The least-squares fit from which the robust, quantile and logistic solvers start.

One factorization of the Gram matrix gives them the normalization of the inputs, the dependent
terms, the precision that the terms need, the penalty, a norm for their steps and a first iterate.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from math import frexp, ldexp, sqrt
from operator import add
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial, SolverExpansion, compute_cancellation_bound
from .._basis.terms import TermSet
from .._data.column_statistics import estimate_normalization
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._gram.source import DatasetSource, GramSource, PrecomputedSource
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from .._utils.parallel import SERIAL_EXECUTOR
from .._utils.tolerances import (
    EPSILON,
    MAX_FACTOR_ERROR,
    MAX_FLOAT64_CANCELLATION,
    MAX_REFINABLE_ERROR,
    MIN_SCALE_EXPONENT,
)
from .dispatch import solve_ridge_path
from .iteration_record import IterationRecord
from .normal_equations import NormalEquations
from .problem import LeastSquaresInfo, Problem, Solution, SolverMethod, make_precision_error
from .ridge_primal import check_weighted_rank, iter_solver_statistics
from .small_least_squares import solve_small_least_squares

ResultT = TypeVar("ResultT")

# Least-squares residuals this many times the typical target come from gross outliers, such as fill
# values. The median is then a far better start.
MAX_START_RESIDUAL = 1e4
# An underdetermined fit interpolates if its residuals are below this fraction of the target's norm.
MAX_INTERPOLATION_ERROR = 1e-11


class RowPasses(Protocol):
    """Rows that can be read repeatedly, in memory or as the partitions of a Dask collection."""

    def map_reduce(
        self,
        function: Callable[[Dataset], ResultT],
        merge: Callable[[ResultT, ResultT], ResultT],
    ) -> ResultT:
        """Apply a picklable function to each partition, and merge its results."""


class PartitionedRows(RowPasses, Protocol):
    """The partitions of a Dask collection."""

    def compute_gram_statistics(self, terms: TermSet) -> GramStatistics:
        """Return the merged statistics of all partitions."""


class InMemoryRows(NamedTuple):
    """A dataset as a single partition."""

    dataset: Dataset

    def map_reduce(
        self,
        function: Callable[[Dataset], ResultT],
        merge: Callable[[ResultT, ResultT], ResultT],
    ) -> ResultT:
        return function(self.dataset)


Rows = InMemoryRows | PartitionedRows


def make_source(rows: Rows, terms: TermSet) -> GramSource:
    """Return the source of the rows' Gram statistics."""
    if isinstance(rows, InMemoryRows):
        return DatasetSource(rows.dataset)
    return PrecomputedSource(rows.compute_gram_statistics(terms))


class IterativeResult(NamedTuple):
    """The output of the robust, quantile or logistic solver."""

    solution: Solution
    record: IterationRecord
    is_converged: bool = True


def _iter_start_statistics(source: GramSource, problem: Problem) -> Iterator[GramStatistics]:
    """Yield the statistics in increasing precision. A small problem's first come from one call."""
    if source.dataset is not None:
        solution = solve_small_least_squares(source.dataset, problem.terms)
        if solution is not None and solution.gram_statistics is not None:
            yield solution.gram_statistics.to_float64_gram()
    yield from iter_solver_statistics(source, problem, is_least_squares=not problem.alpha)


class LeastSquaresStart:
    """The factorized normal equations at `alpha`, in the cheapest adequate precision.

    Attributes
    ----------
    use_double_double : bool
        Whether the terms are too ill-conditioned for passes over the rows in float64.
    """

    def __init__(self, source: GramSource, problem: Problem, *, alpha: float) -> None:
        self.problem = problem
        self.terms = problem.terms
        self.dataset = source.dataset
        executor = SERIAL_EXECUTOR if self.dataset is None else self.dataset.executor
        for statistics in _iter_start_statistics(source, problem):
            self.equations = NormalEquations(problem, statistics)
            if problem.scale_terms and self.equations.penalty_scaling is None:
                continue
            self.factorization = self.equations.factorize(alpha, executor)
            # The iterations use Cholesky factors, also if the rank needed a QR factor.
            condition_number = self.factorization.condition_number
            is_correctable = self.factorization.roundoff * condition_number <= MAX_REFINABLE_ERROR
            # Without a penalty, the precision of least squares gives its decisions on the rank.
            if is_correctable and (alpha or self.factorization.error_estimate <= MAX_FACTOR_ERROR):
                break
        else:
            raise make_precision_error(problem)
        self.column_statistics = statistics.column_statistics
        self.total_weight = self.column_statistics.total_weight
        self.use_double_double = EPSILON * condition_number > MAX_REFINABLE_ERROR
        self.independent_mask = self.factorization.independent_mask.view(np.uint8)
        self.term_norms = self.factorization.norms[: self.terms.column_count]

    @cached_property
    def _term_factor(self) -> Array:
        column_count = self.terms.column_count
        return self.factorization.matrix[0, :column_count, :column_count]

    def compute_rms(self, coefficients: Array) -> float:
        """Return the weighted root mean square over the rows of polynomials, taken together."""
        values = (self._term_factor @ coefficients[0].T).ravel()
        return sqrt(float(values @ values) / self.total_weight)

    def compute_cancellation(self, coefficients: Array) -> float:
        """Return a typical row's Σ |c φ|, which scales the roundoff of a prediction."""
        bounds = compute_cancellation_bound(coefficients[0], self.term_norms)
        return float(max(bounds.tolist())) / sqrt(self.total_weight)

    def normalize_targets(self, origin: float, scale: float) -> Normalization:
        """Return the normalization of the inputs, with another origin and scale for the targets."""
        normalization = self.column_statistics.normalization
        array = normalization.array.copy()
        array[_kernels.ORIGIN, normalization.input_count :] = origin
        array[_kernels.SCALE, normalization.input_count :] = scale
        return Normalization(array, normalization.input_count)

    def compute_coefficients(self, normalization: Normalization) -> Array:
        """Return the least-squares coefficients for the targets of `normalization`."""
        factorization = self.factorization
        coefficients, _ = _kernels.solve_from_factor(
            factorization.matrix, self.terms.coefficient_count, factorization.norms
        )
        own = self.column_statistics.normalization
        if normalization is not own:
            scale = normalization.target_scale
            coefficients *= (scale / own.target_scale)[:, None]
            offsets = (own.target_origin - normalization.target_origin) * scale
            coefficients[0, :, self.terms.constant_index] += offsets
        return coefficients

    def compute_robust_start(self, rows: RowPasses) -> tuple[Normalization, Array]:
        """Return a normalization of the single target that ignores outliers, and coefficients.

        The origin is a sample's median, and the scale maps a typical target to about 1.
        """
        normalization = self.column_statistics.normalization
        own_scale = normalization.scale.item(-1)
        scale = own_scale
        magnitude = abs(normalization.center.item(-1) - normalization.origin.item(-1))
        magnitude += normalization.spread.item(-1)
        # Rows in memory have such a normalization already, unless outliers forced another.
        if self.dataset is None or not 0.5 <= magnitude * own_scale < 1:
            samples = rows.map_reduce(_estimate_target_location, add)
            center, _ = sorted(samples)[len(samples) // 2]
            distances = sorted(abs(location - center) + spread for location, spread in samples)
            origin = center if self.terms.has_intercept else 0.0
            magnitude = abs(center - origin) + distances[len(samples) // 2]
            magnitude = magnitude or float(self.column_statistics.std[-1]) or abs(center)
            scale = ldexp(1, -max(frexp(magnitude)[1], MIN_SCALE_EXPONENT))
            normalization = self.normalize_targets(origin, scale)

        residual_norm = float(self.factorization.residual_norms[0]) / own_scale
        if residual_norm / sqrt(self.total_weight) * scale > MAX_START_RESIDUAL:
            return normalization, np.zeros((2, 1, self.terms.column_count))
        return normalization, self.compute_coefficients(normalization)

    def make_result(
        self,
        normalization: Normalization,
        coefficients: Array,
        *,
        method: SolverMethod,
        record: IterationRecord,
        is_converged: bool,
    ) -> IterativeResult:
        """Package the final coefficients, whose normalized values are typically about 1."""
        terms = self.terms
        solver_expansion = None
        has_dependent_terms = self.factorization.rank < terms.coefficient_count
        if has_dependent_terms and terms.family != "all":
            shifted = self.factorization.shift_to_zero_origin(coefficients)
            solver_expansion = SolverExpansion(np.zeros(terms.input_count), shifted)
        polynomial = Polynomial(
            terms,
            normalization,
            coefficients,
            use_double_double=self.compute_cancellation(coefficients) > MAX_FLOAT64_CANCELLATION,
            solver_expansion=solver_expansion,
        )
        penalty_scaling = None
        if self.problem.scale_terms:
            penalty_scaling = self.equations.penalty_scaling
            record = record._replace(mean_predictions=self._compute_mean_predictions(polynomial))
        solution = Solution(
            polynomial, self.column_statistics, method, penalty_scaling=penalty_scaling
        )
        if has_dependent_terms and self.dataset is not None and not self.problem.alpha:
            rank_info = LeastSquaresInfo(self.factorization.rank)
            check_weighted_rank(self.dataset, self.problem, solution._replace(info=rank_info))
        return IterativeResult(solution, record, is_converged)

    def _compute_mean_predictions(self, polynomial: Polynomial) -> Array:
        """The constant's row of the Gram matrix has the sums of the terms."""
        gram = self.equations.statistics.to_gram().matrix
        term_sums = gram[:, self.terms.constant_index, None, : self.terms.column_count].copy()
        coefficients = polynomial.shift_coefficients(polynomial.normalization.input_origin)
        sums = _kernels.multiply_by_transpose(coefficients, term_sums)
        return np.asarray(sums[0, :, 0] / self.total_weight)


def _estimate_target_location(dataset: Dataset) -> list[tuple[float, float]]:
    """Return the median and the spread of a sample of the target, in a list for concatenation."""
    estimate = estimate_normalization(dataset, shift_inputs=False, shift_targets=False)
    return [(estimate.center.item(-1), estimate.spread.item(-1))]


def solve_interpolation(source: GramSource, rows: RowPasses, problem: Problem) -> Solution | None:
    """Return the minimum-norm fit of an underdetermined problem, if it passes through every row.

    It then minimizes every loss of the residuals.
    """
    if problem.alpha:
        return None
    dataset = source.dataset
    if dataset is None:
        row_count = source.compute_column_statistics().row_count
    elif dataset.weights is None:
        row_count = dataset.row_count
    else:
        row_count = int(np.count_nonzero(dataset.weights.blocks[0]))
    if row_count >= problem.terms.coefficient_count:
        return None
    (solution,) = solve_ridge_path(source, problem, [0.0], is_final=True)
    warn_at_caller(
        f"there are fewer rows ({row_count}) than coefficients "
        f"({problem.terms.coefficient_count}), so this fit is one of many optimal ones; a lower "
        "degree usually predicts better"
    )
    polynomial = solution.polynomial
    if not (isinstance(solution.info, LeastSquaresInfo) and solution.info.rank == row_count):
        residual_squares = rows.map_reduce(
            partial(polynomial.compute_residual_squares, use_double_double=True), add
        )
        total_weight = solution.column_statistics.total_weight
        if residual_squares[0] > MAX_INTERPOLATION_ERROR**2 * total_weight:
            return None
    return solution._replace(gram_statistics=None, info=None)
