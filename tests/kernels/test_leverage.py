"""The leverage kernel against the quadratic form of the covariance matrix."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import BOUNDARY_ROW_COUNTS, TERM_SPECIFICATIONS, make_regression_data
from support.reference_solutions import evaluate_monomials

from polyreg import PolynomialRegression

pytestmark = pytest.mark.cpu_levels

STUDENT_T_QUANTILE = 1.9680107  # at 0.975, with 296 degrees of freedom


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
def test_confidence_interval_matches_covariance(rng, row_count):
    model = PolynomialRegression(terms=TERM_SPECIFICATIONS[-1])
    model.fit(*make_regression_data(rng, 300, 3))
    X = rng.normal(size=(row_count, 3))
    design = np.column_stack([np.ones(row_count), evaluate_monomials(X, model.powers_)])
    standard_errors = np.sqrt(np.einsum("ij,jk,ik->i", design, model.covariance_, design))
    lower, upper = model.predict_interval(X, kind="confidence")
    assert_close_in_max_norm((upper - lower) / 2, STUDENT_T_QUANTILE * standard_errors, 1e-7)
