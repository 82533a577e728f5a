"""The sufficient statistics of least squares: a Gram matrix, or its triangular factor."""

from math import inf
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.polynomial import compute_cancellation_bound
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.normalization import Normalization
from .._utils.arrays import Array, are_equal
from .._utils.double_double import (
    add_double_double,
    is_double_double,
    to_double_double,
)
from .._utils.parallel import SERIAL_EXECUTOR, Executor
from .._utils.tolerances import (
    EPSILON,
    MAX_FLOAT64_RESIDUAL_SQUARES_ERROR,
    MAX_FLOAT64_STATISTICS_ERROR,
    MAX_REFINABLE_ERROR,
    MAX_TRIANGULAR_FACTOR_ERROR,
)
from .factorization import DEFAULT_RANK_OPTIONS, Factorization, RankOptions

MAX_MATRIX_ORDER = 12_000  # of any square matrix that is held in memory: 1.2 GB a plane


def check_gram_size(terms: TermSet) -> None:
    """Raise ValueError if the Gram matrix of `terms` would exceed MAX_MATRIX_ORDER."""
    if terms.column_count > MAX_MATRIX_ORDER:
        raise ValueError(
            f"this fit needs a square matrix over its {terms.column_count - 1:,} terms, and the "
            f"limit is {MAX_MATRIX_ORDER:,}: lower the degree, or choose fewer `terms`"
        )


class GramStatistics(NamedTuple):
    """`matrix` is [[ΦᵀΦ, ΦᵀY], [0, ‖y‖²]] or, if `is_triangular`, [[U, QᵀY], [0, ‖residual‖]].

    Φ and Y are the normalized terms and targets, each row multiplied by the square root of its
    weight. The shape is (planes, columns + 1, columns + targets).

    A Gram matrix that `is_rounded` has two planes but only float64 accuracy. Its low plane makes it
    exact for some polynomials: the null polynomials of dependent terms, or a refined solution.

    One that `is_decorrelated` comes from `decorrelation.py`. It is as accurate as merged float64
    statistics are, so a solution from it needs one refinement step to have every digit.
    """

    terms: TermSet
    column_statistics: ColumnStatistics
    matrix: Array
    is_triangular: bool = False
    is_rounded: bool = False
    is_decorrelated: bool = False

    @property
    def is_double_double(self) -> bool:
        """Whether the matrix may be used as if it had been summed in double-double."""
        return is_double_double(self.matrix) and not self.is_rounded

    @property
    def normalization(self) -> Normalization:
        return self.column_statistics.normalization

    def factorize(
        self, options: RankOptions = DEFAULT_RANK_OPTIONS, executor: Executor = SERIAL_EXECUTOR
    ) -> Factorization:
        """Factorize a copy of the matrix, over all columns."""
        return Factorization(
            self.matrix.copy(),
            self.terms,
            self.column_statistics,
            is_triangular=self.is_triangular,
            column_count=self.terms.column_count,
            is_rounded=self.is_rounded,
            options=options,
            executor=executor,
        )

    def to_gram(self) -> "GramStatistics":
        """Return the Gram form, in the same precision."""
        if not self.is_triangular:
            return self
        gram = _kernels.compute_augmented_gram(self.matrix, self.terms.column_count)
        return self._replace(matrix=gram, is_triangular=False)

    def to_float64_gram(self) -> "GramStatistics":
        """Return the Gram form, rounded to float64."""
        return GramStatistics(self.terms, self.column_statistics, self.to_gram().matrix[:1])

    def to_triangular_factor(self) -> "GramStatistics | None":
        """Return a factor with a zero row for each dependent column; None if it is inaccurate."""
        factorization = self.factorize()
        if self.is_double_double and factorization.error_estimate <= MAX_TRIANGULAR_FACTOR_ERROR:
            return self._replace(matrix=factorization.matrix, is_triangular=True)
        return self if self.is_triangular else None

    def is_accurate_in_float64(self) -> bool:
        """Return whether a float64 Gram matrix gives ‖Φc - y‖² to nine digits, for every c."""
        return self.estimate_float64_error() < inf

    def estimate_float64_error(self, executor: Executor = SERIAL_EXECUTOR) -> float:
        """Return the relative error of ‖Φc‖² in float64; infinite unless that is accurate."""
        factorization = self.to_float64_gram().factorize(executor=executor)
        if factorization.error_estimate > MAX_REFINABLE_ERROR and is_double_double(self.matrix):
            factorization = self.factorize()  # the low plane may show exactly dependent columns
        error = EPSILON * factorization.condition_number
        if not error <= MAX_FLOAT64_STATISTICS_ERROR:
            return inf
        column_count = self.terms.column_count
        norms = factorization.norms
        coefficients, _ = _kernels.solve_from_factor(factorization.matrix, column_count, norms)
        bound = compute_cancellation_bound(coefficients[0], norms[:column_count])
        tolerance = MAX_FLOAT64_RESIDUAL_SQUARES_ERROR * factorization.residual_norms**2
        return error if np.all(EPSILON * bound**2 <= tolerance) else inf

    def to_mergeable_form(self) -> "GramStatistics | None":
        """Return a form that stays accurate when merged with any later rows, if there is one."""
        if not self.is_triangular and self.is_accurate_in_float64():
            return self._replace(matrix=to_double_double(self.matrix), is_rounded=False)
        return self.to_triangular_factor() if self.is_double_double else None

    def select_terms(self, terms: TermSet) -> "GramStatistics":
        """Return the statistics for a subset of the terms."""
        if terms.has_same_terms(self.terms):
            return self
        column_count = self.terms.column_count
        column_by_monomial = self.terms.basis.column_by_monomial
        term_indices = [column_by_monomial[monomial] for monomial in terms.monomials]
        column_indices = np.array([*term_indices, *range(column_count, self.matrix.shape[2])])
        if self.is_triangular:
            matrix = np.zeros((2, terms.column_count + 1, len(column_indices)))
            _kernels.update_qr_factor(matrix, self.matrix.take(column_indices, axis=2))
        else:
            rows = self.matrix.take([*term_indices, column_count], axis=1)
            matrix = rows.take(column_indices, axis=2)
        return self._replace(terms=terms, matrix=matrix)

    def renormalize_matrix(self, normalization: Normalization) -> Array:
        """Return the matrix under another normalization, as a new double-double array."""
        old = self.normalization
        matrix = to_double_double(self.matrix.copy())
        if old.has_same_transform(normalization):
            return matrix
        basis = self.terms.basis
        column_count = self.terms.column_count
        term_log2_ratios = basis.compute_log2_scales(normalization.input_scale)
        term_log2_ratios -= basis.compute_log2_scales(old.input_scale)
        target_log2_ratios = np.frexp(normalization.target_scale)[1] - np.frexp(old.target_scale)[1]
        log2_ratios = np.concatenate([term_log2_ratios, target_log2_ratios])
        shift = (old.input_origin, normalization.input_origin, normalization.input_scale)

        # A factor is transformed from the right, and a Gram matrix from both sides.
        np.ldexp(matrix, log2_ratios, out=matrix)
        if not self.is_triangular:
            matrix[:, :column_count] = np.ldexp(matrix[:, :column_count], term_log2_ratios[:, None])
            matrix[:, column_count] = np.ldexp(matrix[:, column_count], log2_ratios)
            basis.shift_rows_in_place(matrix, *shift, is_sums=True)
        matrix[:, :, :column_count] = basis.shift_sums(matrix[:, :, :column_count], *shift)
        self._shift_targets(matrix, normalization)
        return matrix

    def _shift_targets(self, matrix: Array, normalization: Normalization) -> None:
        """Replace each target y by y + δ in place, where δ is the change of its origin."""
        column_count = self.terms.column_count
        constant_index = self.terms.constant_index
        target_scale = normalization.target_scale

        def add_shift_times(values: Array, multiplier: Array) -> Array:
            values = values.copy()
            multiplier = multiplier.copy()
            _kernels.add_in_place(
                values, multiplier, self.normalization.target_origin * target_scale
            )
            _kernels.add_in_place(values, multiplier, -normalization.target_origin * target_scale)
            return values

        old_sums = matrix[:, [constant_index], column_count:].copy()
        constant_columns = matrix[:, :, [constant_index] * normalization.target_count]
        matrix[:, :, column_count:] = add_shift_times(matrix[:, :, column_count:], constant_columns)
        if not self.is_triangular:  # ‖y + δ‖² = ‖y‖² + δ (Σ y + Σ (y + δ))
            new_sums = matrix[:, [constant_index], column_count:].copy()
            matrix[:, column_count:, column_count:] = add_shift_times(
                matrix[:, column_count:, column_count:], add_double_double(old_sums, new_sums)
            )

    def merge(self, other: "GramStatistics") -> "GramStatistics":
        """Return the statistics of both sets of rows. If both are mergeable, so is the result."""
        terms = self.terms
        column_statistics = self.column_statistics.merge(
            other.column_statistics,
            degree=terms.degree,
            shift_inputs=terms.is_translation_invariant,
            shift_targets=terms.has_intercept,
        )
        normalization = column_statistics.normalization
        are_mergeable = self.is_double_double and other.is_double_double
        if not (are_mergeable and (self.is_triangular or other.is_triangular)):
            matrix = add_double_double(
                self.to_gram().renormalize_matrix(normalization),
                other.to_gram().renormalize_matrix(normalization),
            )
            merged = GramStatistics(terms, column_statistics, matrix)
            if not are_mergeable:
                return merged._replace(is_rounded=True)
            has_same_origin = all(
                are_equal(normalization.origin, part.normalization.origin) for part in (self, other)
            )
            if has_same_origin or merged.is_accurate_in_float64():
                return merged
        matrix = self._force_triangular().renormalize_matrix(normalization)
        _kernels.update_qr_factor(
            matrix, other._force_triangular().renormalize_matrix(normalization)
        )
        merged = GramStatistics(terms, column_statistics, matrix, is_triangular=True)
        gram = merged.to_gram()
        return gram if gram.is_accurate_in_float64() else merged

    def _force_triangular(self) -> "GramStatistics":
        """Return the triangular form of mergeable statistics, which needs no accuracy check."""
        if self.is_triangular:
            return self
        return self._replace(matrix=self.factorize().matrix, is_triangular=True)
