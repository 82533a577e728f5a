"""Small least-squares fits, whose steps `solvers/small_least_squares.pxi` chains in one call."""

from functools import lru_cache

from .. import _kernels
from .._basis.monomial import CONSTANT_TERM_TREE
from .._basis.polynomial import Polynomial
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._gram.moment_plan import get_moment_plan
from .._gram.statistics import GramStatistics
from .._utils.tolerances import DOUBLE_DOUBLE_EPSILON, MAX_FLOAT64_CANCELLATION
from .problem import LeastSquaresInfo, Solution, SolverMethod
from .refinement import compute_min_residual_fraction

MAX_COLUMN_COUNT = 32  # terms and targets
# Up to this many rows times moments, double-double sums cost less than the general solver's
# float64 sums, refinement and Python overhead.
MAX_PRODUCT_COUNT = 500_000
METHOD = SolverMethod.DOUBLE_DOUBLE_CHOLESKY


@lru_cache(maxsize=32)
def _get_solver(terms: TermSet, target_count: int) -> tuple[_kernels.SmallLeastSquaresSolver, int]:
    """Return the solver, and the greatest number of rows for which it is the fastest."""
    plan = get_moment_plan(terms, target_count)
    solver = _kernels.SmallLeastSquaresSolver(
        plan,
        CONSTANT_TERM_TREE,
        terms.basis.shift_steps if terms.is_translation_invariant else None,
        terms.basis.factor_table,
        has_intercept=terms.has_intercept,
        min_residual_fraction=compute_min_residual_fraction(DOUBLE_DOUBLE_EPSILON),
    )
    return solver, MAX_PRODUCT_COUNT // plan.moment_count


def solve_small_least_squares(dataset: Dataset, terms: TermSet) -> Solution | None:
    """Return the solution, or None unless the problem is small, valid and well-conditioned."""
    table = dataset.table
    target_count = table.target_count
    if terms.column_count + target_count > MAX_COLUMN_COUNT or dataset.executor.verbose:
        return None
    solver, max_row_count = _get_solver(terms, target_count)
    if not terms.column_count <= dataset.row_count <= max_row_count:
        return None
    results = solver.solve(table)
    if results is None:
        return None
    array, column_sums, gram, coefficients, raw_coefficients, residual_norms, cancellation = results
    normalization = Normalization(array, terms.input_count)
    statistics = ColumnStatistics(normalization, column_sums)
    polynomial = Polynomial(
        terms,
        normalization,
        coefficients,
        use_double_double=cancellation > MAX_FLOAT64_CANCELLATION,
    )
    polynomial.raw_coefficients = raw_coefficients
    gram_statistics = GramStatistics(terms, statistics, gram)
    info = LeastSquaresInfo(terms.coefficient_count, residual_norms)
    return Solution(polynomial, statistics, METHOD, gram_statistics, info=info)
