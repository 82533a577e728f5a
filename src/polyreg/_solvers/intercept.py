"""Recovery of the intercept, for solvers that work on centered terms."""

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial, SolverExpansion
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, to_double_double, transpose_planes


def make_polynomial_with_intercept(
    statistics: GramStatistics, coefficients: Array, offset: Array, *, use_double_double: bool
) -> Polynomial:
    """Return the polynomial with `coefficients` about `offset`, and its least-squares intercept.

    Row i of `coefficients` is for target i modulo the number of targets.
    """
    terms = statistics.terms
    column_count = terms.column_count
    normalization = statistics.normalization
    shifted = terms.basis.shift_coefficients(
        coefficients, offset, normalization.input_origin, normalization.input_scale
    )
    if terms.has_intercept:
        # In a Gram matrix and in its factor alike, the first row is the equation Σ w r = 0.
        equation = to_double_double(statistics.matrix[:, :1])
        shift_contribution = -shifted[:, :, :1]
        shifted[:, :, 0] = 0
        repeat_count = coefficients.shape[1] // normalization.target_count
        intercept = transpose_planes(np.tile(equation[:, :, column_count:], repeat_count))
        fitted_sums = _kernels.multiply_by_transpose(shifted, equation[:, :, :column_count].copy())
        add_double_double(intercept, -fitted_sums)
        _kernels.solve_triangular(equation[:, :, :1].copy(), intercept, 1, normal_equations=False)
        shifted[:, :, :1] = intercept
        coefficients = coefficients.copy()
        coefficients[:, :, :1] = add_double_double(shift_contribution, intercept)
    return Polynomial(
        terms,
        normalization,
        shifted,
        use_double_double=use_double_double,
        solver_expansion=SolverExpansion(offset, coefficients),
    )
