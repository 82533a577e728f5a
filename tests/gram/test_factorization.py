"""Rank decisions: dependent terms get coefficient 0, and ill-conditioned terms are kept."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import evaluate_monomials, solve_with_mpmath

from polyreg import PolynomialRegression, PolynomialRidge

pytestmark = pytest.mark.cpu_levels


def test_difference_of_two_columns_is_dependent(rng):
    a, b = (100 + rng.normal(size=(2, 40))).round(2)
    X = np.c_[a, b, a - b]
    y = a + rng.normal(size=40)
    model = PolynomialRegression(1).fit(X, y)
    assert model.score(X, y) == pytest.approx(0.500447, abs=1e-6)
    assert model.rank_ == 2
    assert model.coef_[2] == 0


@pytest.mark.parametrize("row_count", [50, 20_000])
def test_powers_of_binary_column_are_dependent(rng, row_count):
    X = np.c_[rng.normal(size=row_count), rng.integers(0, 2, row_count)]
    model = PolynomialRegression(3).fit(X, X @ [1, 6])
    coefficients = dict(zip(model.term_names_, model.coef_, strict=True))
    assert coefficients["x1"] == pytest.approx(6, rel=1e-14)
    assert coefficients["x1^2"] == 0
    assert coefficients["x1^3"] == 0
    assert model.rank_ == 6


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
@pytest.mark.parametrize("terms", ["all", "interactions", "powers"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_dependent_terms_are_zero_in_any_units(rng, unit, terms, fit_intercept):
    a, b = 10 + rng.normal(size=(2, 300))
    X = np.c_[a, b * unit, (0.3 * a - b) / unit]
    y = rng.normal(size=300)
    model = PolynomialRegression(terms=terms, fit_intercept=fit_intercept).fit(X, y)
    design = evaluate_monomials(np.c_[a, b, 0.3 * a - b], model.powers_)
    design -= fit_intercept * design.mean(axis=0)
    assert model.rank_ == np.linalg.matrix_rank(design, 1e-8) == np.count_nonzero(model.coef_)
    assert model.coef_[2] == 0

    target_offset = fit_intercept * y.mean()
    expected = design @ np.linalg.lstsq(design, y - target_offset, rcond=1e-11)[0] + target_offset
    assert_close_in_max_norm(model.predict(X), expected, 1e-9)
    from_coefficients = evaluate_monomials(X, model.powers_) @ model.coef_ + model.intercept_
    assert_close_in_max_norm(from_coefficients, model.predict(X), 1e-9)


@pytest.mark.parametrize("level_count", [2, 5, 12, 20])
def test_rank_is_limited_by_distinct_values(rng, level_count):
    x = 2000 + 0.1 * (np.arange(400) % level_count)
    y = rng.normal(size=400)
    model = PolynomialRegression(level_count + 2).fit(x, y)
    assert model.rank_ == level_count - 1
    level_means = np.array([y[level::level_count].mean() for level in range(level_count)])
    assert_close_in_max_norm(model.predict(x[:level_count]), level_means, 1e-9)


@pytest.mark.parametrize("values", [[0.0], [0.1], [0.3, 0.1 + 0.2]])
@pytest.mark.parametrize(
    "model", [PolynomialRegression(), PolynomialRidge(), PolynomialRidge(scale_terms=True)]
)
def test_constant_column_does_not_change_the_fit(rng, values, model):
    X, y = make_regression_data(rng, 100, 1)
    expected = model.fit(X, y).predict(X)
    X = np.c_[np.resize(values, 100), X]
    assert_close_in_max_norm(model.fit(X, y).predict(X), expected, 1e-13)
    assert np.abs(model.coef_[model.powers_[:, 0] > 0]).max() < 1e-13


@pytest.mark.parametrize("perturbation", [1e-6, 1e-11])
def test_nearly_dependent_columns_are_kept(rng, perturbation):
    a, b, y = rng.normal(size=(3, 100))
    X = np.c_[a, a + perturbation * b]
    model = PolynomialRegression(1).fit(X, y)
    assert model.rank_ == 2
    assert_close_in_max_norm(model.predict(X), solve_with_mpmath(model, X, y)[0], 1e-10)


def test_crime_dataset_rank_and_scores(crime_dataset):
    X_train, y_train, X_test, y_test = crime_dataset
    model = PolynomialRegression(1).fit(X_train, y_train)
    assert model.rank_ == 86
    assert model.score(X_train, y_train) == pytest.approx(0.673120844, abs=1e-9)
    assert model.score(X_test, y_test) == pytest.approx(0.495544523, abs=1e-9)
