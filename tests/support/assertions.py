"""Comparisons of computed values with expected values."""

import numpy as np


def assert_close_in_max_norm(actual, expected, tolerance):
    """Assert equal shapes, and max|actual - expected| <= tolerance * max|expected|."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def count_correct_digits(actual, certified):
    """Return the minimum log relative error, at most 15. Where certified is 0 it is absolute."""
    error = np.abs(actual - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(-np.log10(max(error.max(), 1e-15)))
