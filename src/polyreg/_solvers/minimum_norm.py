"""The minimum-norm solution of least squares with fewer rows than coefficients.

The non-zero rows of the triangular factor give equations A c = b in the scaled coefficients c. The
solution of least norm is c = Aᵀ (A Aᵀ)⁻¹ b, computed by a Cholesky factorization in double-double.
"""

import numpy as np

from .. import _kernels
from .._data.dataset import Dataset
from .._gram.dependence import confirm_triangular_factor
from .._utils.arrays import Array
from .._utils.double_double import scale_columns, transpose_planes
from .._utils.parallel import SERIAL_EXECUTOR, Executor
from .._utils.tolerances import MAX_FACTOR_ERROR
from .intercept import make_polynomial_with_intercept
from .normal_equations import NormalEquations
from .problem import LeastSquaresInfo, Solution, SolverMethod

MAX_CONDITION_NUMBER = 1e18  # of A Aᵀ; double-double then leaves thirteen digits


def solve_underdetermined(
    rows: Array, right_sides: Array, inverse_scales: Array, executor: Executor
) -> Array | None:
    """For each row b of `right_sides`, solve rows @ c = b with the least ‖c / inverse_scales‖.

    Returns None if double-double is insufficient. `right_sides` is overwritten.
    """
    row_count = rows.shape[1]
    transposed = transpose_planes(scale_columns(rows, inverse_scales))
    row_factor = _kernels.compute_augmented_gram(transposed, row_count, executor)
    _, condition_number = _kernels.factorize(
        row_factor, row_count, is_triangular=False, norms=np.empty(row_count), executor=executor
    )
    if not condition_number < MAX_CONDITION_NUMBER:
        return None
    _kernels.solve_triangular(row_factor, right_sides, row_count, normal_equations=True)
    return scale_columns(_kernels.multiply_by_transpose(right_sides, transposed), inverse_scales)


def solve_minimum_norm(
    equations: NormalEquations, dataset: Dataset | None, *, max_decimal_column_count: int
) -> Solution | None:
    """Return the solution, or None if the equations' precision is insufficient."""
    statistics = equations.statistics
    if not statistics.is_double_double:
        return None
    executor = SERIAL_EXECUTOR if dataset is None else dataset.executor
    if dataset is None or statistics.is_triangular:
        factor = statistics.to_triangular_factor()
    else:
        factor = confirm_triangular_factor(dataset, statistics, MAX_FACTOR_ERROR)
    scaling = equations.penalty_scaling
    if factor is None or scaling is None:
        return None
    terms = equations.terms
    column_count = terms.column_count
    independent_indices = np.flatnonzero(factor.matrix[0].diagonal()[: terms.coefficient_count])
    info = LeastSquaresInfo(
        rank=min(len(independent_indices), statistics.column_statistics.row_count)
    )

    # The intercept's row determines only the intercept.
    rows = factor.matrix[:, independent_indices[int(terms.has_intercept) :]]
    inverse_scales = np.zeros(column_count)
    with np.errstate(all="ignore"):
        inverse_scales[terms.column_indices] = 1 / scaling.term_scale[terms.column_indices]
    shifted_rows = terms.basis.shift_sums(rows[:, :, :column_count], *equations.shift_to_offset)
    right_sides = transpose_planes(rows[:, :, column_count:])
    coefficients = solve_underdetermined(shifted_rows, right_sides, inverse_scales, executor)
    if coefficients is None:
        if column_count > max_decimal_column_count:
            return None
        from .ridge_decimal import solve_ridge_decimal

        solution = solve_ridge_decimal(equations, factor, 0.0)
        return solution and solution._replace(info=info)

    polynomial = make_polynomial_with_intercept(
        statistics, coefficients, scaling.input_offset, use_double_double=True
    )
    return Solution(
        polynomial,
        statistics.column_statistics,
        SolverMethod.MINIMUM_NORM,
        gram_statistics=statistics,
        penalty_scaling=scaling,
        info=info,
    )
