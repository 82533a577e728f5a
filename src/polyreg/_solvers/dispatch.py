"""The choice of solver, from the problem's penalty and shape.

Solvers other than the primal one are imported on first use, which keeps `import polyreg` short.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._data.dataset import Dataset
from .._gram.source import GramSource
from .._gram.statistics import MAX_MATRIX_ORDER
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from ..exceptions import ConvergenceWarning
from .problem import (
    CoordinateDescentInfo,
    ElasticNetPenalty,
    Problem,
    RidgePenalty,
    Solution,
    make_precision_error,
)
from .ridge_primal import check_weighted_rank, solve_ridge_primal
from .small_least_squares import solve_small_least_squares

if TYPE_CHECKING:
    from .lasso_gram import LassoPath, RequestedAlphas

# Below these sizes, the full Gram matrix is faster than the dual or a working set.
MIN_DUAL_COEFFICIENT_COUNT = 100
MIN_WIDE_WORKING_SET_COLUMN_COUNT = 300
MIN_TALL_WORKING_SET_COLUMN_COUNT = 1500
# From this many targets, if they outnumber the rows, it is faster to vectorize across the targets.
MIN_BATCHED_TARGET_COUNT = 256


def is_wide_problem(problem: Problem, row_count: int) -> bool:
    """Return whether to solve from the rows, without a Gram matrix of all the terms."""
    terms = problem.terms
    if not isinstance(problem.penalty, ElasticNetPenalty):
        has_more_terms = terms.coefficient_count > max(row_count, MIN_DUAL_COEFFICIENT_COUNT)
        return has_more_terms and row_count <= MAX_MATRIX_ORDER
    if row_count < terms.column_count:
        return terms.column_count > MIN_WIDE_WORKING_SET_COLUMN_COUNT
    return terms.column_count > MIN_TALL_WORKING_SET_COLUMN_COUNT


def _get_wide_dataset(source: GramSource, problem: Problem) -> Dataset | None:
    """Return the source's rows if the problem should be solved from them directly."""
    dataset = source.dataset
    if dataset is None or source.gram_statistics is not None:
        return None
    return dataset if is_wide_problem(problem, dataset.row_count) else None


def solve_lasso_path(
    source: GramSource,
    problem: Problem,
    requested_alphas: "RequestedAlphas",
    initial_coefficients: Array | None = None,
) -> "LassoPath":
    """Solve an elastic-net problem for each alpha in turn."""
    from .lasso_gram import AlphaGrid, solve_lasso_on_gram
    from .lasso_working_set import solve_lasso_on_working_sets

    if isinstance(requested_alphas, AlphaGrid) and not problem.l1_ratio:
        raise ValueError("with l1_ratio=0 no alpha zeroes the terms, so alphas must be given")
    dataset = _get_wide_dataset(source, problem)
    if dataset is not None:
        return solve_lasso_on_working_sets(dataset, problem, requested_alphas, initial_coefficients)
    return solve_lasso_on_gram(source, problem, requested_alphas, initial_coefficients)


def solve_ridge_path(
    source: GramSource, problem: Problem, alphas: Sequence[float], *, is_final: bool
) -> list[Solution]:
    """Solve a ridge problem for each alpha. `is_final` is False if they will only be scored."""
    dataset = _get_wide_dataset(source, problem)
    if dataset is None:
        return solve_ridge_primal(source, problem, alphas, is_final=is_final)
    from .ridge_dual import solve_ridge_dual

    solutions = solve_ridge_dual(dataset, problem, alphas)
    unsolved_indices = [index for index, solution in enumerate(solutions) if solution is None]
    if unsolved_indices:
        if problem.terms.column_count > MAX_MATRIX_ORDER:
            raise make_precision_error(problem)
        unsolved_alphas = [alphas[index] for index in unsolved_indices]
        primal_solutions = solve_ridge_primal(source, problem, unsolved_alphas, is_final=is_final)
        for index, solution in zip(unsolved_indices, primal_solutions, strict=True):
            solutions[index] = solution
    return list(filter(None, solutions))


def solve_problem(
    source: GramSource, problem: Problem, initial_coefficients: Array | None = None
) -> Solution:
    """Solve at `problem.alpha`. A lasso starts from the scaled `initial_coefficients`."""
    if problem.constraints is not None:
        from .constrained import solve_constrained

        return solve_constrained(source, problem)
    alpha = problem.alpha
    if isinstance(problem.penalty, ElasticNetPenalty):
        if alpha or problem.options.positive:
            path = solve_lasso_path(source, problem, [alpha], initial_coefficients)
            solution = path.get_solution(problem, 0)
            assert isinstance(solution.info, CoordinateDescentInfo)
            check_convergence(solution.info.iteration_counts, problem)
            return solution
        problem = problem._replace(penalty=RidgePenalty(0.0, problem.penalty_factors))
    dataset = source.dataset
    if dataset and dataset.table.target_count >= max(MIN_BATCHED_TARGET_COUNT, dataset.row_count):
        from .wide_targets import solve_wide_targets

        if batched_solution := solve_wide_targets(dataset, problem):
            return batched_solution
    if not alpha and dataset is not None and not problem.scale_terms:
        small_solution = solve_small_least_squares(dataset, problem.terms)
        if small_solution is not None:
            return small_solution
    (solution,) = solve_ridge_path(source, problem, [alpha], is_final=True)
    if not alpha and dataset is not None:
        check_weighted_rank(dataset, problem, solution)
    row_count = solution.column_statistics.row_count
    if not alpha and row_count < problem.terms.coefficient_count:
        warn_at_caller(
            f"there are fewer rows ({row_count}) than coefficients "
            f"({problem.terms.coefficient_count}), so this is the minimum-norm solution; "
            "PolynomialRidge usually predicts better"
        )
    return solution


def check_convergence(iteration_counts: Array, problem: Problem) -> None:
    """Issue a ConvergenceWarning if coordinate descent stopped at `max_iter`."""
    options = problem.options
    if iteration_counts.max(initial=0) > options.max_iter:
        warn_at_caller(
            f"coordinate descent did not reach tol={options.tol} in max_iter={options.max_iter} "
            "iterations. Increase max_iter or tol.",
            ConvergenceWarning,
        )
