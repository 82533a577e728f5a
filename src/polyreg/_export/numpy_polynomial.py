"""A univariate fit as a `numpy.polynomial.Polynomial`."""

import numpy as np
from numpy.polynomial import Polynomial

from .._results.curve import get_univariate_range
from .._results.state import ModelState
from .expression import add_divisor_terms

CENTER_STEPS_PER_HALF_WIDTH = 64


def to_numpy_polynomial(state: ModelState) -> Polynomial:
    """Return the curve, with a domain that is centered on the fitted range.

    The domain's half-width is a power of two, and its center has few significant bits, so that
    NumPy's map from the domain to [-1, 1] adds no rounding error of its own.
    """
    minimum, maximum = get_univariate_range(state, "to_numpy")
    polynomial = state.solution.polynomial
    if polynomial.use_double_double and not polynomial.terms.is_translation_invariant:
        polynomial = add_divisor_terms(polynomial)  # its terms would cancel about 0
    terms = polynomial.terms
    half_width = float(np.ldexp(1.0, np.frexp((maximum - minimum) / 2 or abs(maximum))[1]))
    center = 0.0
    if terms.is_translation_invariant:
        step_count = round((minimum + maximum) / 2 / half_width * CENTER_STEPS_PER_HALF_WIDTH)
        center = step_count * half_width / CENTER_STEPS_PER_HALF_WIDTH
    log2_scales = terms.basis.compute_log2_scales(polynomial.normalization.input_scale * half_width)
    shifted_coefficients = polynomial.shift_coefficients(np.array([center]))[0, 0]
    degrees = [len(monomial) for monomial in terms.monomials]
    coefficients = np.zeros(terms.degree + 1)
    coefficients[degrees] = np.ldexp(shifted_coefficients, log2_scales)
    return Polynomial(coefficients, domain=[center - half_width, center + half_width])
