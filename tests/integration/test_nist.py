"""Least squares against the certified values of NIST's Statistical Reference Datasets."""

import numpy as np
import pytest
from support.assertions import count_correct_digits
from support.datasets import NIST_DEGREES, load_nist_dataset

from polyreg import PolynomialRegression

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("name", NIST_DEGREES)
@pytest.mark.parametrize("scaler", ["standard", None])
def test_nist_coefficients_and_standard_errors(data_directory, name, scaler):
    X, y, certified_coefficients, certified_errors = load_nist_dataset(data_directory, name)
    fit_intercept = not name.startswith("NoInt")
    model = PolynomialRegression(NIST_DEGREES[name], scaler=scaler, fit_intercept=fit_intercept)
    model.fit(X, y)
    start = 0 if fit_intercept else 1
    coefficients = np.r_[model.intercept_, model.coef_][start:]
    standard_errors = np.r_[model.intercept_stderr_, model.coef_stderr_][start:]
    assert count_correct_digits(coefficients, certified_coefficients) >= 13
    assert count_correct_digits(standard_errors, certified_errors) >= 10
    assert model.rank_ == len(model.coef_)


@pytest.mark.parametrize("name", ["Filip", "Longley", "Wampler5", "Pontius"])
@pytest.mark.parametrize("copy_count", [30, 3000])
def test_nist_accuracy_with_replicated_rows(data_directory, name, copy_count):
    X, y, certified_coefficients, _ = load_nist_dataset(data_directory, name)
    model = PolynomialRegression(NIST_DEGREES[name])
    model.fit(np.tile(X, (copy_count, 1)), np.tile(y, copy_count))
    assert count_correct_digits(np.r_[model.intercept_, model.coef_], certified_coefficients) >= 13
