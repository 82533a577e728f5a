"""Ridge with more terms than rows, solved from the polynomial kernel matrix."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import build_design_matrix, solve_with_mpmath

from polyreg import PolynomialRidge

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("row_count", [2, 7, 9, 63, 64, 65, 101])
@pytest.mark.parametrize("terms", ["all", "interactions", "powers"])
def test_dual_solution_matches_normal_equations(rng, row_count, terms):
    X, y = make_regression_data(rng, row_count, 60 if terms == "powers" else 15)
    model = PolynomialRidge(terms=terms).fit(X, y)
    design = build_design_matrix(model, X)
    design -= design.mean(axis=0)
    expected = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ y)
    assert_close_in_max_norm(model.scaled_coef_, expected, 1e-10)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"alpha": 1e-9},
        {"scaler": "minmax", "scale_terms": True},
        {"scaler": None, "fit_intercept": False},
        {"penalty_factor": np.r_[0, 0, 0, 1 + np.arange(101) % 3]},
    ],
)
def test_weighted_dual_solution_matches_mpmath(rng, parameters):
    X, y = make_regression_data(rng, 25, 13)
    weights = rng.integers(0, 4, 25)
    model = PolynomialRidge(**parameters).fit(X, np.c_[y, -y], weights)
    _, expected = solve_with_mpmath(model, X, -y, weights, precision=40)
    assert_close_in_max_norm(model.scaled_coef_[1], expected, 1e-10)
