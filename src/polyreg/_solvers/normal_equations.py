"""The regularized normal equations (ΦᵀΦ + α TᵀDT) c = Φᵀy, in normalized coordinates.

The penalty is diagonal, D, about the scaler's offset. T is the Taylor shift from the
normalization's origin to that offset.
"""

from functools import cached_property
from math import sqrt

import numpy as np

from .. import _kernels
from .._gram.factorization import Factorization, RankOptions
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array, are_equal
from .._utils.double_double import is_double_double, scale_columns
from .._utils.parallel import SERIAL_EXECUTOR, Executor
from .._utils.tolerances import MAX_TERM_SCALE, MIN_TERM_SCALE
from .penalty_scaling import compute_scaling_from_gram
from .problem import PenaltyScaling, Problem

MAX_PENALTY_ELEMENT = 1e300  # leaves room below overflow for the sums in the factorization


class NormalEquations:
    """The equations of one problem on one set of statistics, for any alpha."""

    def __init__(self, problem: Problem, statistics: GramStatistics) -> None:
        self.problem = problem
        self.statistics = statistics
        self.terms = statistics.terms

    @cached_property
    def penalty_scaling(self) -> PenaltyScaling | None:
        """None if the statistics are not accurate enough for `scale_terms`."""
        return compute_scaling_from_gram(self.problem, self.statistics)

    @cached_property
    def shift_to_offset(self) -> tuple[Array, Array, Array]:
        """The old origin, new origin and scale of the Taylor shift T."""
        assert self.penalty_scaling is not None
        normalization = self.statistics.normalization
        offset = self.penalty_scaling.input_offset
        return normalization.input_origin, offset, normalization.input_scale

    @cached_property
    def l2_weights(self) -> Array:
        """The diagonal of D. NaN for a term whose scale is out of range."""
        assert self.penalty_scaling is not None
        term_scale = self.penalty_scaling.term_scale
        is_in_range = (term_scale > MIN_TERM_SCALE) & (term_scale < MAX_TERM_SCALE)
        term_scale = np.where(is_in_range, term_scale, np.nan)
        return np.asarray(self.problem.compute_column_penalty_factors() * term_scale**2)

    @cached_property
    def penalized_mask(self) -> Array:
        """The columns with a penalty, which are never dropped as dependent."""
        return self.problem.compute_column_penalty_factors() > 0

    @cached_property
    def penalty_matrix(self) -> Array:
        """TᵀDT or, for triangular statistics, its factor √D T; padded to the statistics' shape."""
        origin, offset, scale = self.shift_to_offset
        column_count = self.terms.column_count
        is_triangular = self.statistics.is_triangular
        matrix = np.zeros(self.statistics.matrix.shape)
        diagonal = np.sqrt(self.l2_weights) if is_triangular else self.l2_weights
        np.fill_diagonal(matrix[0, :column_count], diagonal)
        if not are_equal(origin, offset):
            self.terms.basis.shift_rows_in_place(matrix, offset, origin, scale, is_sums=True)
            _kernels.transpose_in_place(matrix, column_count)
            if not is_triangular:
                self.terms.basis.shift_rows_in_place(matrix, offset, origin, scale, is_sums=True)
        return matrix

    @cached_property
    def max_alpha(self) -> float:
        """The largest alpha at which the float64 penalty matrix cannot overflow."""
        return MAX_PENALTY_ELEMENT / max(float(self.penalty_matrix[0].diagonal().max()), 1.0)

    def compute_penalty_gradient(self, coefficients: Array) -> Array:
        """Return TᵀDT c, the gradient of half the penalty, for each row of `coefficients`."""
        origin, offset, scale = self.shift_to_offset
        basis = self.terms.basis
        shifted = basis.shift_coefficients(coefficients, origin, offset, scale)
        return basis.shift_sums(scale_columns(shifted, self.l2_weights), offset, origin, scale)

    def factorize(self, alpha: float, executor: Executor = SERIAL_EXECUTOR) -> Factorization:
        """Factorize the matrix of the equations at `alpha`."""
        terms = self.terms
        statistics = self.statistics
        column_statistics = statistics.column_statistics
        matrix = self._add_penalty(alpha) if alpha else statistics.matrix.copy()
        penalized_mask = self.penalized_mask if alpha else None
        has_near_constant_column = _kernels.has_near_constant_column(column_statistics.column_sums)
        if has_near_constant_column and terms.is_translation_invariant:
            # An input that varies only by roundoff is a constant, so its terms are zero.
            constant_inputs = column_statistics.constant_mask[: terms.input_count]
            zero_mask = terms.basis.find_terms_with_inputs(constant_inputs)
            if penalized_mask is not None:
                zero_mask &= ~penalized_mask
            zero_indices = np.flatnonzero(zero_mask)
            matrix[:, :, zero_indices] = 0
            if not statistics.is_triangular:
                matrix[:, zero_indices] = 0
        return Factorization(
            matrix,
            terms,
            column_statistics,
            is_triangular=statistics.is_triangular,
            column_count=terms.coefficient_count,
            is_rounded=statistics.is_rounded,
            options=RankOptions(penalized_mask, use_rounding_errors=True),
            executor=executor,
        )

    def _add_penalty(self, alpha: float) -> Array:
        """Return a copy of the statistics' matrix with the penalty added."""
        statistics = self.statistics
        if not is_double_double(statistics.matrix):
            matrix = self.penalty_matrix * (alpha if alpha < self.max_alpha else np.nan)
            matrix += statistics.matrix
            return matrix
        matrix = statistics.matrix.copy()
        if statistics.is_triangular:
            penalty_rows = scale_columns(self.penalty_matrix, np.full(matrix.shape[2], sqrt(alpha)))
            _kernels.update_qr_factor(matrix, penalty_rows)
        else:
            _kernels.add_in_place(matrix, self.penalty_matrix, np.full(matrix.shape[2], alpha))
        return matrix
