"""Regression diagnostics, beside the measures that statsmodels computes without refitting."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.preprocessing import PolynomialFeatures
from workloads import assert_close, make_regression_data

import polyreg


def compute_with_polyreg(X, y, degree):
    diagnostics = polyreg.PolynomialRegression(degree).fit(X, y).compute_diagnostics(X, y)
    names = ("leverage", "studentized_residuals", "cooks_distance", "press", "hc3_stderr")
    return [getattr(diagnostics, name) for name in names]


def compute_with_statsmodels(X, y, degree):
    """Derive everything from the hat diagonal: `resid_studentized_external` refits for each row."""
    results = sm.OLS(y, PolynomialFeatures(degree).fit_transform(X), hasconst=True).fit()
    influence = results.get_influence()
    leverage = influence.hat_matrix_diag
    internal = influence.resid_studentized_internal
    deleted_squares = influence.resid_press**2
    return [
        leverage,
        internal * np.sqrt((results.df_resid - 1) / (results.df_resid - internal**2)),
        internal**2 * leverage / (1 - leverage) / len(results.params),
        deleted_squares.sum(),
        np.sqrt(results.model.pinv_wexog**2 @ deleted_squares),
    ]


def check_measures(actual, expected):
    for actual_values, expected_values in zip(actual, expected, strict=True):
        assert_close(actual_values, expected_values)


@pytest.mark.parametrize(("input_count", "degree"), [(1, 3), (3, 2), (5, 3)])
def test_fit_and_diagnostics(compare_with_baselines, input_count, degree):
    X, y = make_regression_data(200_000, input_count)
    compare_with_baselines(
        f"Fit and diagnostics, 200k × {input_count}, {degree}",
        lambda: compute_with_polyreg(X, y, degree),
        baselines={"statsmodels": lambda: compute_with_statsmodels(X, y, degree)},
        check=check_measures,
        target=10,
    )
