"""The covariance of least-squares coefficients, in factored form and in units of σ².

With ΦᵀWΦ = UᵀU and V = U⁻ᵀ, the normalized coefficients have covariance VᵀV, and the prediction for
a row of terms φ has variance ‖Vφ‖². Fixed points remove directions from V: see `FeasibleSet`.

A Taylor shift to another origin is applied to V in double-double, and not to the covariance, whose
condition number is the square of V's.
"""

from functools import cached_property

import numpy as np

from .. import _kernels
from .._data.dataset import Dataset
from .._gram.factorization import Factorization
from .._solvers.constraints import Constraints
from .._solvers.fixed_points import MAX_PINNED_STDERR_RATIO, FeasibleSet
from .._utils.arrays import Array
from .._utils.double_double import is_double_double
from .._utils.parallel import discard_results

LEVERAGE_COST_PER_MATRIX_ELEMENT = 0.02  # nanoseconds for each row, in float64
DOUBLE_DOUBLE_COST_RATIO = 8


class CovarianceFactor:
    """The matrix V of a fit without fixed points."""

    def __init__(self, factorization: Factorization) -> None:
        self.factorization = factorization
        self.terms = factorization.terms
        self.normalization = factorization.column_statistics.normalization
        self.independent_mask = factorization.independent_mask

    @cached_property
    def directions(self) -> Array:
        """V in double-double. Its rows are polynomials that are orthonormal on the fitted rows."""
        factor = self.factorization.matrix
        coefficient_count = self.terms.coefficient_count
        rows = np.zeros((2, coefficient_count, self.terms.column_count))
        np.fill_diagonal(rows[0], 1)
        _kernels.solve_triangular(
            factor, rows[: len(factor)], coefficient_count, normal_equations=False
        )
        return rows

    @cached_property
    def null_vectors(self) -> dict[int, Array]:
        """For each dependent column, a polynomial that vanishes on the fitted rows."""
        columns = np.flatnonzero(~self.independent_mask[: self.terms.coefficient_count]).tolist()
        return {column: self.factorization.compute_null_vector(column) for column in columns}

    @cached_property
    def zero_origin_factor(self) -> Array:
        """V for the terms of the scaled, unshifted inputs."""
        return np.asarray(self.factorization.shift_to_zero_origin(self.directions.copy())[0])

    def compute_centered_factor(self, center: Array) -> Array:
        """Return V for the terms about `center`, which must be within the fitted range."""
        normalization = self.normalization
        shifted = self.terms.basis.shift_coefficients(
            self.directions, normalization.input_origin, center, normalization.input_scale
        )
        return np.asarray(shifted[0])

    def compute_prediction_variance(self, dataset: Dataset) -> Array:
        """Return the variance of the fitted polynomial at each row."""
        variance = np.empty(dataset.row_count)
        self.fill_prediction_variance(dataset, variance)
        return variance

    def fill_prediction_variance(self, dataset: Dataset, variance: Array) -> None:
        """Write that variance to an existing array."""
        factor = self.factorization.matrix
        terms = self.terms
        cost_per_row = LEVERAGE_COST_PER_MATRIX_ELEMENT * terms.column_count**2
        if is_double_double(factor):
            cost_per_row *= DOUBLE_DOUBLE_COST_RATIO
        if dataset.row_count:
            normalization = self.normalization.array
            dataset.reduce_chunks(
                _kernels.compute_leverage,
                (normalization, terms.basis.tree, factor, terms.coefficient_count, variance),
                cost_per_row=cost_per_row,
                combine=discard_results,
            )


class ConstrainedCovarianceFactor(CovarianceFactor):
    """The matrix V of a fit through fixed points."""

    def __init__(self, factorization: Factorization, constraints: Constraints) -> None:
        super().__init__(factorization)
        self.feasible_set = FeasibleSet(factorization, constraints)
        self.independent_mask = self.feasible_set.independent_mask
        self.directions = self.feasible_set.directions
        self.null_vectors = self.feasible_set.null_vectors
        self.zero_origin_factor = self.feasible_set.compute_covariance_factor()

    def compute_centered_factor(self, center: Array) -> Array:
        """Return V about `center`, with exact zeros for a coefficient that the points determine."""
        factor = super().compute_centered_factor(center)
        norms = compute_column_norms(factor)
        return np.where(norms <= MAX_PINNED_STDERR_RATIO * norms.max(), 0.0, factor)

    def fill_prediction_variance(self, dataset: Dataset, variance: Array) -> None:
        variance[:] = self.feasible_set.compute_leverage(dataset)


def compute_column_norms(matrix: Array) -> Array:
    """Return the Euclidean norm of each column, without overflow."""
    return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0))
