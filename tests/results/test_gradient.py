"""Derivatives of the fitted polynomial."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import evaluate_monomials

from polyreg import PolynomialRidge


@pytest.mark.parametrize("terms", ["all", [[0, 3], [2, 1]]])
def test_gradient_matches_differentiated_monomials(rng, terms):
    X, y = make_regression_data(rng, 50, 2)
    X *= [1e3, 1e-3]
    model = PolynomialRidge(3, terms=terms).fit(X, np.c_[y, -2 * y])
    for index, unit_vector in enumerate(np.eye(2, dtype=int)):
        lowered_powers = np.maximum(model.powers_ - unit_vector, 0)
        derivatives = evaluate_monomials(X, lowered_powers) * model.powers_[:, index]
        assert_close_in_max_norm(model.gradient(X)[:, :, index], derivatives @ model.coef_.T, 1e-12)
    assert model.fit(X, y).gradient(X).shape == (50, 2)
