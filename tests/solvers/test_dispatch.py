"""Each kind of problem is solved by the cheapest method that is accurate for it."""

import numpy as np
import pytest
from support.datasets import make_regression_data

from polyreg import PolynomialLasso, PolynomialRegression, PolynomialRidge, PolynomialSGD
from polyreg._solvers.problem import SolverMethod


def get_solver_method(model):
    return model._fitted_state.solution.method


@pytest.mark.filterwarnings("ignore:there are fewer rows")
@pytest.mark.parametrize(
    ("model", "row_count", "input_count", "expected"),
    [
        (PolynomialRegression(3), 100_000, 3, SolverMethod.CHOLESKY),
        (PolynomialRidge(3), 100_000, 3, SolverMethod.CHOLESKY),
        (PolynomialRegression(3), 100, 3, SolverMethod.DOUBLE_DOUBLE_CHOLESKY),
        (PolynomialRegression(3), 20_000, 3, SolverMethod.REFINED_CHOLESKY),
        (PolynomialRegression(2), 6, 3, SolverMethod.MINIMUM_NORM),
        (PolynomialRidge(2), 40, 15, SolverMethod.DUAL_CHOLESKY),
        (PolynomialLasso(3, alpha=0.1), 1000, 3, SolverMethod.COORDINATE_DESCENT),
        (PolynomialLasso(2, alpha=0.1), 80, 30, SolverMethod.WORKING_SET),
        (PolynomialLasso(3, alpha=0), 100_000, 3, SolverMethod.CHOLESKY),
        (PolynomialSGD(), 1000, 3, SolverMethod.SGD),
    ],
)
def test_method_follows_problem_and_shape(rng, model, row_count, input_count, expected):
    model.fit(*make_regression_data(rng, row_count, input_count))
    assert get_solver_method(model) is expected


@pytest.mark.parametrize(
    ("degree", "expected"),
    [
        (5, SolverMethod.REFINED_CHOLESKY),
        (20, SolverMethod.DOUBLE_DOUBLE_CHOLESKY),
        (45, SolverMethod.DOUBLE_DOUBLE_QR),
    ],
)
def test_precision_increases_with_condition_number(rng, degree, expected):
    x = np.linspace(-1, 1, 20_000)
    model = PolynomialRegression(degree).fit(x, rng.normal(size=len(x)))
    assert get_solver_method(model) is expected


def test_penalty_on_raw_timestamp_powers_uses_decimal_arithmetic(rng):
    x = 1.7e9 + np.arange(40.0)
    model = PolynomialRidge(10, scaler=None).fit(x, rng.normal(size=40))
    assert get_solver_method(model) is SolverMethod.DECIMAL_ELIMINATION
