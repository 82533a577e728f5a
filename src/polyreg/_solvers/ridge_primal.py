"""Least squares and ridge by the normal equations, in the precision their condition needs."""

from collections.abc import Iterator, Sequence

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial, SolverExpansion
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._gram.decorrelation import insert_decorrelated_statistics
from .._gram.dependence import drop_repeated_inputs, insert_confirmed_statistics
from .._gram.factorization import Factorization
from .._gram.source import DatasetSource, GramSource
from .._gram.statistics import GramStatistics
from .._utils.parallel import SERIAL_EXECUTOR
from .._utils.tolerances import (
    MAX_FACTOR_ERROR,
    MAX_FLOAT64_CANCELLATION,
    MAX_REFINABLE_ERROR,
)
from ..exceptions import PrecisionError
from .normal_equations import NormalEquations
from .problem import LeastSquaresInfo, Problem, Solution, SolverMethod, make_precision_error
from .refinement import needs_double_double_residuals, needs_refinement, refine_coefficients

# Above this condition number, a penalty about a distant offset is so strongly graded that its
# small scaled coefficients lose digits, even when the fitted values are accurate.
MAX_GRADED_PENALTY_CONDITION = 1e13
# Decimal elimination takes about 1 µs times columns³. It is the last resort up to the larger
# count, and is preferred to a QR pass up to the smaller.
MAX_DECIMAL_COLUMN_COUNT = 500
MAX_PREFERRED_DECIMAL_COLUMN_COUNT = 64
# Beyond this ratio of weights, the roundoff of the heaviest rows can hide a term that only the
# lightest determine: the ratio's square root times the rank tolerance approaches a real pivot.
MAX_UNCHECKED_WEIGHT_RATIO = 1e12


def solve_ridge_primal(
    source: GramSource, problem: Problem, alphas: Sequence[float], *, is_final: bool
) -> list[Solution]:
    """Solve the ridge problem for each value in `alphas`, increasing the precision as needed.

    Tries the float64 Gram matrix, the double-double Gram matrix and the double-double QR factor,
    as far as `source` provides them. Raises PrecisionError if an alpha is still unsolved.
    `is_final` is False for candidates that will only be scored.
    """
    solutions: list[Solution | None] = [None] * len(alphas)
    for statistics in iter_solver_statistics(source, problem, is_least_squares=not all(alphas)):
        equations = NormalEquations(problem, statistics)
        if problem.scale_terms and equations.penalty_scaling is None:
            continue
        for index, alpha in enumerate(alphas):
            if solutions[index] is None:
                solutions[index] = _solve_equations(equations, source, alpha, is_final=is_final)
        if all(solutions):
            return list(filter(None, solutions))
    raise make_precision_error(problem, is_resumed_fit=not statistics.is_double_double)


def iter_solver_statistics(
    source: GramSource, problem: Problem, *, is_least_squares: bool
) -> Iterator[GramStatistics]:
    """Yield the source's statistics, and between them the forms that only a final solve can use."""
    terms = problem.terms
    candidates = source.iter_gram_statistics(terms)
    dataset = source.dataset
    if dataset is not None and source.gram_statistics is None:  # folds share double-double sums
        candidates = insert_decorrelated_statistics(candidates, dataset)
    if is_least_squares and dataset is not None and dataset.row_count >= terms.coefficient_count:
        candidates = insert_confirmed_statistics(candidates, dataset)
    for statistics in candidates:
        yield statistics
    if source.gram_statistics is not None and source.gram_statistics.is_rounded:
        yield source.gram_statistics.select_terms(terms)
    elif is_least_squares and (reduced := drop_repeated_inputs(statistics)) is not None:
        yield reduced


def check_weighted_rank(dataset: Dataset, problem: Problem, solution: Solution) -> None:
    """Raise PrecisionError if extreme weights, and not the inputs, made terms look dependent."""
    min_weight, max_weight = solution.column_statistics.weight_range
    if dataset.weights is None or max_weight <= MAX_UNCHECKED_WEIGHT_RATIO * min_weight:
        return
    info = solution.info
    if not isinstance(info, LeastSquaresInfo) or info.rank == problem.terms.coefficient_count:
        return
    unit_weights = read_columns(dataset.weights.blocks[0] > 0, "sample_weight")
    rows = Dataset(
        dataset.inputs, dataset.targets, unit_weights, dataset.executor, dataset.row_indices
    )
    (unweighted,) = solve_ridge_primal(DatasetSource(rows), problem, [0.0], is_final=False)
    if isinstance(unweighted.info, LeastSquaresInfo) and unweighted.info.rank > info.rank:
        raise PrecisionError(
            f"sample_weight ranges from {min_weight:g} to {max_weight:g}, which is too wide for "
            "an accurate fit: use fixed_points to force the curve through a point"
        )


def select_method(
    equations: NormalEquations, factorization: Factorization, alpha: float
) -> SolverMethod | None:
    """Return how to solve the factorized equations, or None if they need more precision."""
    statistics = equations.statistics
    is_refinable = alpha and not statistics.is_triangular
    max_error = MAX_REFINABLE_ERROR if is_refinable else MAX_FACTOR_ERROR
    is_usable = factorization.error_estimate <= max_error
    if alpha and statistics.is_double_double:
        column_count = equations.terms.column_count
        if not is_usable:
            is_last_resort = statistics.is_triangular
            limit = (
                MAX_DECIMAL_COLUMN_COUNT if is_last_resort else MAX_PREFERRED_DECIMAL_COLUMN_COUNT
            )
            return SolverMethod.DECIMAL_ELIMINATION if column_count <= limit else None
        if factorization.condition_number > MAX_GRADED_PENALTY_CONDITION:
            origin, offset, scale = equations.shift_to_offset
            is_graded = np.any(np.abs(origin - offset) * scale > 1)
            if is_graded and column_count <= MAX_PREFERRED_DECIMAL_COLUMN_COUNT:
                return SolverMethod.DECIMAL_ELIMINATION
    if not is_usable:
        return None
    if statistics.is_triangular:
        return SolverMethod.DOUBLE_DOUBLE_QR
    return (
        SolverMethod.DOUBLE_DOUBLE_CHOLESKY
        if statistics.is_double_double
        else SolverMethod.CHOLESKY
    )


def _solve_equations(
    equations: NormalEquations, source: GramSource, alpha: float, *, is_final: bool
) -> Solution | None:
    """Return the solution at `alpha`, or None if the equations' precision is insufficient."""
    terms = equations.terms
    statistics = equations.statistics
    dataset = source.dataset
    executor = SERIAL_EXECUTOR if dataset is None else dataset.executor
    if not alpha and statistics.column_statistics.row_count < terms.coefficient_count:
        from .minimum_norm import solve_minimum_norm

        return solve_minimum_norm(
            equations, dataset, max_decimal_column_count=MAX_DECIMAL_COLUMN_COUNT
        )
    factorization = equations.factorize(alpha, executor)
    method = select_method(equations, factorization, alpha)
    if method is None:
        return None
    if method is SolverMethod.DECIMAL_ELIMINATION:
        if statistics.is_decorrelated:  # elimination has no refinement
            return None
        from .ridge_decimal import solve_ridge_decimal

        return solve_ridge_decimal(equations, statistics.to_triangular_factor(), alpha)

    coefficients, cancellation = _kernels.solve_from_factor(
        factorization.matrix, terms.coefficient_count, factorization.norms
    )
    residual_norms = factorization.residual_norms.copy()
    if (is_final and statistics.is_decorrelated) or needs_refinement(
        factorization, cancellation=cancellation, alpha=alpha, is_final=is_final
    ):
        if dataset is not None:
            use_double_double = needs_double_double_residuals(
                factorization, cancellation=cancellation, alpha=alpha
            )
            residual_norms = refine_coefficients(
                coefficients,
                dataset,
                equations,
                factorization,
                alpha=alpha,
                use_double_double=use_double_double,
            )
            if method is SolverMethod.CHOLESKY:
                method = SolverMethod.REFINED_CHOLESKY
        else:
            # Without rows, accept only the most precise statistics that the source has.
            assert source.gram_statistics is not None
            if len(statistics.matrix) < len(source.gram_statistics.matrix):
                return None
            # Rounded statistics are centered on a refined solution, which is worth one refinement.
            max_error = MAX_REFINABLE_ERROR if statistics.is_rounded else MAX_FACTOR_ERROR
            if factorization.error_estimate > max_error:
                return None

    solver_expansion = None
    if factorization.rank < terms.coefficient_count and terms.family != "all":
        shifted = factorization.shift_to_zero_origin(coefficients)
        solver_expansion = SolverExpansion(np.zeros(terms.input_count), shifted)
    polynomial = Polynomial(
        terms,
        statistics.normalization,
        coefficients,
        use_double_double=cancellation > MAX_FLOAT64_CANCELLATION,
        solver_expansion=solver_expansion,
    )
    return Solution(
        polynomial,
        statistics.column_statistics,
        method,
        gram_statistics=statistics,
        penalty_scaling=equations.penalty_scaling if equations.problem.scale_terms else None,
        info=LeastSquaresInfo(factorization.rank, residual_norms),
    )
