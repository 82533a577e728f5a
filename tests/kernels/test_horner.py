"""Horner evaluation against an explicit design matrix."""

import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import BOUNDARY_ROW_COUNTS, TERM_SPECIFICATIONS, make_regression_data
from support.reference_solutions import evaluate_monomials

from polyreg import PolynomialRegression

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
@pytest.mark.parametrize("terms", TERM_SPECIFICATIONS)
def test_predictions_match_explicit_monomials(rng, row_count, terms):
    model = PolynomialRegression(3, terms=terms).fit(*make_regression_data(rng, 300, 3))
    X = rng.normal(size=(row_count, 3))
    expected = evaluate_monomials(X, model.powers_) @ model.coef_ + model.intercept_
    assert_close_in_max_norm(model.predict(X), expected, 1e-12)
    assert model.predict(X[-1:])[0] == model.predict(X)[-1]
