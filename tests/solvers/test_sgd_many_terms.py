"""The automatic learning rate on thousands of terms. These tests are too slow for emulated CPUs."""

import numpy as np

from polyreg import PolynomialRegression, PolynomialSGD

MAX_OBJECTIVE_RATIO = 1.02


def test_thousands_of_correlated_terms_reach_the_optimum(rng):
    X = rng.normal(size=(3000, 22)) + 3 * rng.normal(size=(3000, 1))
    y = X[:, :3].prod(axis=1) + (X[:, 3] - X[:, 4]) ** 3 + rng.normal(0, 0.1, len(X))
    error = np.mean((PolynomialSGD(3).fit(X, y).predict(X) - y) ** 2)
    optimal_error = np.mean((PolynomialRegression(3).fit(X, y).predict(X) - y) ** 2)
    assert error < MAX_OBJECTIVE_RATIO * optimal_error
