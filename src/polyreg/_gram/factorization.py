"""Rank-revealing Cholesky or QR factorization without pivoting.

Columns are taken in order, so lower degrees are kept first. `linalg/rank_test.pxi` decides which
columns are dependent.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._utils.arrays import Array
from .._utils.double_double import is_double_double, to_double_double, transpose_planes
from .._utils.parallel import SERIAL_EXECUTOR, Executor
from .._utils.tolerances import DOUBLE_DOUBLE_EPSILON, EPSILON, MAX_DEPENDENT_SINE


class RankOptions(NamedTuple):
    """How a factorization decides which columns are dependent.

    Attributes
    ----------
    penalized_mask : ndarray or None
        The columns that are never dropped.
    use_rounding_errors : bool
        Also drop what float32 or printed digits explain. This discards information, so it is only
        for the final solve.
    is_tentative : bool
        Drop the columns that this precision cannot decide; the caller must confirm them.
    max_sine : float
        Keep every column that is at a wider angle to the earlier ones.
    """

    penalized_mask: Array | None = None
    use_rounding_errors: bool = False
    is_tentative: bool = False
    max_sine: float = MAX_DEPENDENT_SINE


DEFAULT_RANK_OPTIONS = RankOptions()


class Factorization:
    """The factor [[U, QᵀY], [0, ‖residual‖]], computed in place from a Gram matrix or a factor.

    Only the first `column_count` columns are factorized. A dependent column gets a zero row.
    `is_rounded` marks a double-double matrix that was summed in float64.

    Attributes
    ----------
    norms : ndarray
        The norm of each column of terms and targets.
    condition_number : float
        Of the Gram matrix with unit columns; infinite if this precision cannot decide the rank.
    error_estimate : float
        The relative error of a least-squares solution from this factor.
    tentative_tolerances : ndarray or None
        With `RankOptions.is_tentative`: for each column that was dropped tentatively, the norm
        that its null polynomial may have on the rows; NaN for the others.
    """

    def __init__(
        self,
        matrix: Array,
        terms: TermSet,
        column_statistics: ColumnStatistics,
        *,
        is_triangular: bool,
        column_count: int,
        is_rounded: bool = False,
        options: RankOptions = DEFAULT_RANK_OPTIONS,
        executor: Executor = SERIAL_EXECUTOR,
    ) -> None:
        self.matrix = matrix
        self.terms = terms
        self.column_statistics = column_statistics
        self.is_from_qr = is_triangular
        self.norms = np.empty(matrix.shape[2])
        self.tentative_tolerances = None
        if options.is_tentative:
            self.tentative_tolerances = np.full(terms.column_count, np.nan)
        has_low_plane = is_double_double(matrix)
        self.roundoff = DOUBLE_DOUBLE_EPSILON if has_low_plane and not is_rounded else EPSILON
        rank_test = self._make_rank_test(options) if has_low_plane or options.is_tentative else None
        self.rank, self.condition_number = _kernels.factorize(
            matrix, column_count, is_triangular, self.norms, rank_test, executor
        )
        amplification = sqrt(self.condition_number) if is_triangular else self.condition_number
        self.error_estimate = self.roundoff * amplification

    def _make_rank_test(self, options: RankOptions) -> _kernels.RankTest:
        terms = self.terms
        normalization = self.column_statistics.normalization
        rounding_errors = normalization.rounding_error[: terms.input_count]
        if not options.use_rounding_errors:
            rounding_errors = np.minimum(rounding_errors, _kernels.FLOAT64_ROUNDING_ERROR)
        penalized_mask = options.penalized_mask
        return _kernels.RankTest(
            terms.basis.factor_table,
            terms.basis.parent_table,
            input_offsets=normalization.input_origin * normalization.input_scale,
            rounding_errors=rounding_errors,
            typical_norms=_compute_typical_norms(terms, self.column_statistics),
            penalized_mask=None if penalized_mask is None else penalized_mask.view(np.uint8),
            tentative_tolerances=self.tentative_tolerances,
            max_sine=options.max_sine,
            # In a full polynomial, an input times a null polynomial is again one.
            drops_multiples=terms.family == "all" and penalized_mask is None,
            is_from_qr=self.is_from_qr,
        )

    @property
    def residual_norms(self) -> Array:
        """The least-squares residual norm of each normalized target."""
        return self.matrix[0, -1, self.terms.column_count :]

    @property
    def independent_mask(self) -> Array:
        """Whether each column was kept."""
        return np.asarray(self.matrix[0].diagonal()[: self.terms.column_count] != 0)

    def compute_null_vectors(self, column_indices: Array) -> Array:
        """Return, for each column, its term minus the projection on the earlier terms.

        The coefficients have shape (2, len(column_indices), columns).
        """
        return to_double_double(_kernels.compute_null_vectors(self.matrix, column_indices))

    def compute_null_vector(self, column_index: int) -> Array:
        """Return the null vector of one column, of shape (2, 1, columns)."""
        return self.compute_null_vectors(np.array([column_index], np.intp))

    def shift_to_zero_origin(self, coefficients: Array) -> Array:
        """Return rows of coefficients about the origin 0, with dependent terms still at 0.

        Some term sets keep a multiple of a dependent term, whose Taylor shift would give that term
        a coefficient. A multiple of its null vector, which vanishes on the rows, cancels that; it
        is also added to `coefficients`, in place.
        """
        normalization = self.column_statistics.normalization
        shift_coefficients = self.terms.basis.shift_coefficients
        zero_origin = np.zeros(self.terms.input_count)
        shift = (normalization.input_origin, zero_origin, normalization.input_scale)
        shifted = shift_coefficients(coefficients, *shift)
        for index in np.flatnonzero(~self.independent_mask)[::-1].tolist():
            if not shifted[0, :, index].any():
                continue
            null_vector = self.compute_null_vector(index)
            multipliers = -shifted[:, :, index : index + 1]
            shifted_null_vector = shift_coefficients(null_vector, *shift)
            for rows, vector in ((coefficients, null_vector), (shifted, shifted_null_vector)):
                correction = _kernels.multiply_by_transpose(multipliers, transpose_planes(vector))
                _kernels.add_in_place(rows, correction)
            shifted[:, :, index] = 0
        return shifted


def _compute_typical_norms(terms: TermSet, statistics: ColumnStatistics) -> Array:
    """Return the norm that each term would have without outlying values or dominant weights."""
    normalization = statistics.normalization
    spread = np.where(normalization.spread > 0, normalization.spread, statistics.std)
    spread = np.where(statistics.constant_mask, 0, spread)
    spread += np.abs(normalization.center - normalization.origin)
    sizes = terms.basis.evaluate_terms((spread * normalization.scale)[: terms.input_count])
    weights = np.full(terms.column_count, statistics.total_weight)
    min_weight, max_weight = statistics.weight_range
    if 0 < min_weight < max_weight:
        # If k rows have nearly all the weight, the columns after the k-th depend on the others.
        dominant_count = min(statistics.total_weight / max_weight, terms.column_count)
        weights[round(dominant_count) :] = min_weight
    with np.errstate(over="ignore"):
        return np.asarray(np.sqrt(weights) * sizes)
