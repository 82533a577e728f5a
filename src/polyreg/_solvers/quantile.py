"""Quantile regression for one or several quantiles, as one solution with a target for each."""

from operator import add

import numpy as np

from .._basis.polynomial import Polynomial, SolverExpansion
from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._gram.source import DatasetSource
from .._kernels import (
    WEIGHT_COLUMN_COUNT,
)
from .._utils.parallel import Executor
from .iteration_record import IterationRecord
from .least_squares_start import (
    InMemoryRows,
    IterativeResult,
    LeastSquaresStart,
    solve_interpolation,
)
from .problem import Problem, Solution, SolverMethod
from .quantile_solver import QuantileOptions, QuantileSolver

SOLVE_COST_PER_TERM = 20.0  # nanoseconds for each row


def _repeat_target(statistics: ColumnStatistics, count: int) -> ColumnStatistics:
    """Return the statistics with a copy of the target's column for each quantile."""
    input_count = statistics.normalization.input_count
    columns = [*range(input_count), *[input_count] * count]
    return ColumnStatistics(
        _repeat_normalization(statistics.normalization, count),
        statistics.column_sums.take([*columns, *range(-WEIGHT_COLUMN_COUNT, 0)], axis=1),
    )


def _repeat_normalization(normalization: Normalization, count: int) -> Normalization:
    if count == 1:
        return normalization
    input_count = normalization.input_count
    array = normalization.array.repeat([1] * input_count + [count], axis=1)
    return Normalization(array, input_count)


def _repeat_solution(solution: Solution, count: int) -> Solution:
    """Return an interpolating solution as that of `count` quantiles."""
    polynomial = solution.polynomial
    expansion = polynomial.solver_expansion
    if expansion is not None:
        expansion = SolverExpansion(expansion.origin, expansion.coefficients.repeat(count, axis=1))
    repeated = Polynomial(
        polynomial.terms,
        _repeat_normalization(polynomial.normalization, count),
        polynomial.coefficients.repeat(count, axis=1),
        use_double_double=polynomial.use_double_double,
        solver_expansion=expansion,
    )
    return solution._replace(
        polynomial=repeated, column_statistics=_repeat_target(solution.column_statistics, count)
    )


def solve_quantiles(
    dataset: Dataset, problem: Problem, options: QuantileOptions
) -> IterativeResult:
    """Fit one polynomial to the single target for each quantile, on threads if there are many."""
    count = len(options.quantiles)
    source = DatasetSource(dataset)
    interpolation = solve_interpolation(source, InMemoryRows(dataset), problem)
    if interpolation is not None:
        return IterativeResult(_repeat_solution(interpolation, count), IterationRecord(0))

    start = LeastSquaresStart(source, problem, alpha=0.0)
    solver = QuantileSolver(dataset, start, options)
    if count == 1 and not options.verbose:
        fits = [solver.solve(options.quantiles[0])]
    else:
        fits = Executor(dataset.executor.n_jobs, options.verbose).map_reduce(
            lambda index: [solver.solve(options.quantiles[index])],
            task_count=count,
            total_cost=SOLVE_COST_PER_TERM * count * dataset.row_count * problem.terms.column_count,
            combine=add,
        )
    result = start.make_result(
        _repeat_normalization(solver.normalization, count),
        np.concatenate([fit.coefficients for fit in fits], axis=1),
        method=SolverMethod.INTERIOR_POINT,
        record=IterationRecord(max(fit.iteration_count for fit in fits)),
        is_converged=all(fit.is_converged for fit in fits),
    )
    if count == 1:
        return result
    statistics = _repeat_target(start.column_statistics, count)
    return result._replace(solution=result.solution._replace(column_statistics=statistics))
