"""Polynomials derived from a fitted one: its second derivatives, and its normalized form."""

from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._kernels import SCALE
from .._utils.arrays import Array
from .._utils.double_double import scale_columns
from .monomial import Monomial
from .polynomial import Polynomial
from .terms import TermSet

# Second derivatives are evaluated in groups of this many, on the terms that the group needs. This
# amortizes the cost of a kernel call, and keeps the coefficients of sparse term sets small.
DERIVATIVE_GROUP_SIZE = 64


def make_identity_targets(normalization: Normalization, target_count: int) -> Normalization:
    """Return the same normalization of the inputs, for targets that are not normalized."""
    input_count = normalization.input_count
    array = np.zeros((len(normalization.array), input_count + target_count))
    array[:, :input_count] = normalization.array[:, :input_count]
    array[SCALE, input_count:] = 1
    return Normalization(array, input_count)


def to_normalized_coordinates(polynomial: Polynomial) -> Polynomial:
    """Return the polynomial that maps the normalized inputs to the normalized targets."""
    column_count = polynomial.normalization.column_count
    identity = polynomial.normalization.replace(
        origin=np.zeros(column_count), scale=np.ones(column_count)
    )
    return Polynomial(
        polynomial.terms,
        identity,
        polynomial.coefficients,
        use_double_double=polynomial.use_double_double,
    )


# The terms of one second derivative: term -> (the column that it comes from, an integer factor).
_DerivativeTerms = dict[Monomial, tuple[int, int]]


class Hessian:
    """The non-zero second partial derivatives of a polynomial, ready to evaluate."""

    def __init__(self, polynomial: Polynomial) -> None:
        self.polynomial = polynomial
        coefficients = polynomial.shift_coefficients(polynomial.normalization.input_origin)
        terms_by_pair = _differentiate_twice(polynomial.terms, coefficients[0].any(axis=0))
        pairs = sorted(terms_by_pair)
        self.groups: list[tuple[Array, Polynomial]] = []
        for start in range(0, len(pairs), DERIVATIVE_GROUP_SIZE):
            group_pairs = pairs[start : start + DERIVATIVE_GROUP_SIZE]
            derivatives = [terms_by_pair[pair] for pair in group_pairs]
            group = self._build_group(derivatives, coefficients)
            self.groups.append((np.array(group_pairs), group))

    def _build_group(self, derivatives: list[_DerivativeTerms], coefficients: Array) -> Polynomial:
        """Return a polynomial for each target and derivative, by the normalized inputs."""
        polynomial = self.polynomial
        monomials = {monomial for derivative in derivatives for monomial in derivative} - {()}
        terms = TermSet(polynomial.terms.input_count, monomials, has_intercept=True)
        source_columns = np.zeros((len(derivatives), terms.column_count), np.intp)
        factors = np.zeros(source_columns.shape)
        for row, derivative in enumerate(derivatives):
            for monomial, (source_column, factor) in derivative.items():
                column = terms.basis.column_by_monomial[monomial]
                source_columns[row, column] = source_column
                factors[row, column] = factor
        scaled = scale_columns(coefficients.take(source_columns.ravel(), axis=2), factors.ravel())
        output_count = polynomial.target_count * len(derivatives)
        return Polynomial(
            terms,
            make_identity_targets(polynomial.normalization, output_count),
            scaled.reshape(2, output_count, terms.column_count),
            use_double_double=polynomial.use_double_double,
        )

    def evaluate(self, dataset: Dataset) -> Array:
        """Return the derivatives in the user's units, of shape (rows, targets, inputs, inputs)."""
        scale = self.polynomial.normalization.input_scale
        leading_shape = (dataset.row_count, self.polynomial.target_count)
        output = np.zeros((*leading_shape, len(scale), len(scale)))
        if not self.groups:
            dataset.check_values()
        for pairs, group in self.groups:
            first_inputs, second_inputs = pairs.T
            values = group.predict(dataset, is_1d=False).reshape(*leading_shape, len(pairs))
            values *= scale[first_inputs]
            values *= scale[second_inputs]
            output[:, :, first_inputs, second_inputs] = values
            output[:, :, second_inputs, first_inputs] = values
        return output


def _differentiate_twice(
    terms: TermSet, column_mask: Array
) -> dict[tuple[int, int], _DerivativeTerms]:
    """Return the terms of the derivative by each pair of inputs i <= j, for the marked columns."""
    terms_by_pair: dict[tuple[int, int], _DerivativeTerms] = {}
    for column_index in np.flatnonzero(column_mask).tolist():
        monomial = terms.monomials[column_index]
        exponents = Counter(monomial)
        for first, second in combinations_with_replacement(exponents, 2):
            factor = exponents[first] * (exponents[second] - (first == second))
            if factor:
                remaining = list(monomial)
                remaining.remove(first)
                remaining.remove(second)
                derivative = terms_by_pair.setdefault((first, second), {})
                derivative[tuple(remaining)] = (column_index, factor)
    return terms_by_pair
