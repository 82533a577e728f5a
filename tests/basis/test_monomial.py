"""The Taylor shift and differentiation, against direct evaluation of the monomials."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm

from polyreg._basis.terms import TERM_FAMILIES, make_terms
from polyreg._utils.double_double import to_double_double

SCALE = np.array([0.5, 1.0, 0.25])


def evaluate_basis(basis, X, origin):
    """Return the terms of (X - origin) * SCALE, with a column for each monomial."""
    normalized = (X - origin) * SCALE
    return np.column_stack([normalized[:, list(term)].prod(axis=1) for term in basis.monomials])


def make_coefficients(rng, basis):
    return to_double_double(rng.normal(size=(1, 1, len(basis.monomials))))


@pytest.mark.parametrize("family", TERM_FAMILIES)
def test_shift_preserves_values_and_round_trips(rng, family):
    basis = make_terms(3, 4, family, True).basis
    coefficients = make_coefficients(rng, basis)
    old_origin, new_origin = rng.normal(size=(2, 3))
    X = rng.normal(size=(50, 3))
    shifted = basis.shift_coefficients(coefficients, old_origin, new_origin, SCALE)
    expected = evaluate_basis(basis, X, old_origin) @ coefficients[0, 0]
    assert_close_in_max_norm(evaluate_basis(basis, X, new_origin) @ shifted[0, 0], expected, 1e-13)
    restored = basis.shift_coefficients(shifted, new_origin, old_origin, SCALE)
    assert_close_in_max_norm(restored, coefficients, 1e-28)


@pytest.mark.parametrize("family", TERM_FAMILIES)
def test_shifted_sums_match_sums_about_the_new_origin(rng, family):
    basis = make_terms(3, 4, family, True).basis
    old_origin, new_origin = rng.normal(size=(2, 3))
    X = rng.normal(size=(50, 3))
    sums = to_double_double(evaluate_basis(basis, X, old_origin).sum(axis=0)[None, None])
    shifted = basis.shift_sums(sums, old_origin, new_origin, SCALE)
    assert_close_in_max_norm(shifted[0, 0], evaluate_basis(basis, X, new_origin).sum(axis=0), 1e-13)
