"""Linear dependence among the terms on the fitted rows: aliases, and an implicit intercept."""

from typing import NamedTuple

import numpy as np

from .._gram.factorization import Factorization
from .._utils.arrays import Array
from .covariance import CovarianceFactor
from .inference_record import Aliases

# A term takes part in a dependence if it contributes more than this fraction, which is above the
# roundoff of float32 inputs.
MIN_ALIAS_FRACTION = 1e-6
# The terms span the constant if they reproduce it to this relative error. A float64 factor resolves
# the error's square only to about 1e-14.
CONSTANT_SPAN_TOLERANCE = 1e-6
# The shares of a mixture sum to 1 only up to their printed digits. Linear terms may therefore miss
# the constant by this fraction of the smallest coefficient of variation of an input.
MIXTURE_SPAN_TOLERANCE = 0.02


class NullSpace(NamedTuple):
    """The polynomials that vanish on the fitted rows, about one origin.

    Attributes
    ----------
    dependent_columns : ndarray of shape (dependent,)
    vectors : ndarray of shape (dependent, columns)
        In reduced echelon form: `vectors[:, dependent_columns]` is the identity.
    aliases : Aliases
    """

    dependent_columns: Array
    vectors: Array
    aliases: Aliases

    def eliminate_dependent_terms(self, coefficients: Array) -> Array:
        """Return rows of coefficients with the same fitted values, and 0 for dependent terms."""
        return np.asarray(coefficients - coefficients[:, self.dependent_columns] @ self.vectors)


def compute_null_space(covariance: CovarianceFactor, origin: Array) -> NullSpace:
    """Express each dependent term of (x - origin) * scale by the independent ones."""
    factorization = covariance.factorization
    terms = covariance.terms
    independent_mask = covariance.independent_mask
    dependent_columns = np.array(list(covariance.null_vectors), np.intp)
    if not len(dependent_columns):
        return NullSpace(dependent_columns, np.zeros((0, terms.column_count)), {})
    vectors = np.concatenate(list(covariance.null_vectors.values()), axis=1)
    contributions = np.abs(vectors[0]) * factorization.norms[: terms.column_count]
    roundoff_mask = contributions < MIN_ALIAS_FRACTION * contributions.max(axis=1, keepdims=True)
    significant_vectors = np.where(roundoff_mask & independent_mask, 0.0, vectors)

    normalization = covariance.normalization
    shift = terms.basis.shift_coefficients
    scale = normalization.input_scale
    distance = np.abs(origin - normalization.input_origin)
    # The same shift in absolute values gives the size of what has cancelled in each entry.
    bounds = shift(np.abs(significant_vectors), np.zeros_like(origin), distance, scale)[0]
    significant = shift(significant_vectors, normalization.input_origin, origin, scale)[0]
    shifted = shift(vectors, normalization.input_origin, origin, scale)[0]
    # Shifting a term brings in its divisors, which may be dependent too. They are earlier columns.
    for row, column in enumerate(dependent_columns.tolist()):
        later_rows = row + 1 + np.flatnonzero(shifted[row + 1 :, column])
        shifted[later_rows] -= np.outer(shifted[later_rows, column], shifted[row])
        significant[later_rows] -= np.outer(significant[later_rows, column], significant[row])
        bounds[later_rows] += np.outer(bounds[later_rows, column], bounds[row])
    alias_mask = (np.abs(significant) > MIN_ALIAS_FRACTION * bounds) & independent_mask
    aliases = {
        column: np.flatnonzero(mask).tolist()
        for column, mask in zip(dependent_columns.tolist(), alias_mask, strict=True)
    }
    return NullSpace(dependent_columns, shifted, aliases)


def find_constant_degree(factorization: Factorization) -> int | None:
    """Return the lowest degree up to which the terms span a constant, or None if they do not.

    Without an intercept, the constant is the last column of the factor. That column holds its
    coordinates in the orthonormal basis of the terms, and its squared norm is the total weight.
    """
    terms = factorization.terms
    if terms.has_intercept:
        return 0
    statistics = factorization.column_statistics
    coordinates = factorization.matrix[0, : terms.coefficient_count, terms.constant_index]
    squared_errors = 1 - np.cumsum(coordinates**2) / statistics.total_weight
    degrees = np.array([len(monomial) for monomial in terms.monomials[: terms.coefficient_count]])
    std = statistics.std[: terms.input_count]
    magnitude = np.hypot(std, statistics.mean[: terms.input_count])
    min_variation = min(std[std > 0] / magnitude[std > 0], default=0)
    linear_tolerance = max(MIXTURE_SPAN_TOLERANCE * min_variation, CONSTANT_SPAN_TOLERANCE)
    tolerances = np.where(degrees == 1, linear_tolerance, CONSTANT_SPAN_TOLERANCE)
    spanning_degrees = degrees[squared_errors <= tolerances**2]
    return int(spanning_degrees[0]) if len(spanning_degrees) else None
