"""Double-double arithmetic against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from polyreg import _kernels

pytestmark = pytest.mark.cpu_levels


def make_double_double_row(rng, length):
    return np.array([rng.normal(size=(1, length)), 1e-17 * rng.normal(size=(1, length))])


def to_fractions(array):
    """Return the exact values of a double-double array, flattened."""
    return [Fraction(high) + Fraction(low) for high, low in array.reshape(2, -1).T]


def test_inner_product_keeps_thirty_digits(rng):
    left = make_double_double_row(rng, 37)
    right = make_double_double_row(rng, 37)
    (actual,) = to_fractions(_kernels.multiply_by_transpose(left, right))
    expected = sum(a * b for a, b in zip(to_fractions(left), to_fractions(right), strict=True))
    assert abs(actual - expected) < 1e-29


def test_scaled_addition_keeps_thirty_digits(rng):
    total = make_double_double_row(rng, 37)
    addend = make_double_double_row(rng, 37)
    factors = rng.normal(size=37)
    operands = zip(to_fractions(total), to_fractions(addend), factors, strict=True)
    expected = [a + b * Fraction(factor) for a, b, factor in operands]
    _kernels.add_in_place(total, addend, factors)
    assert max(abs(a - b) for a, b in zip(to_fractions(total), expected, strict=True)) < 1e-30
