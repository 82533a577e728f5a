"""The choice of the origin, the terms and the digits in which a polynomial is written out.

The expanded form, in the inputs themselves, is the most readable. Far from zero its terms cancel:
if m is the largest magnitude of a term on the fitted range, errors δc in the coefficients change
the value by up to Σ |δc| m. That bound decides whether the inputs are shifted, and how many digits
each rounded coefficient keeps.
"""

from collections import Counter
from itertools import chain, product
from math import inf, prod
from typing import NamedTuple

import numpy as np

from .._basis.polynomial import Polynomial
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._results.state import ModelState
from .._solvers.problem import LeastSquaresInfo
from .._utils.arrays import Array
from .._utils.tolerances import EPSILON

FLOAT64_DIGITS = 17  # significant digits that identify every float64
# The expanded form may lose three digits more than the shifted form, which leaves about twelve.
MAX_EXPANSION_CANCELLATION = 1e3
# Shifting a term set with gaps adds terms, so that is done only where under ten digits would be
# left, and only up to a number of terms that is quick to print.
MAX_INCOMPLETE_TERMS_CANCELLATION = 1e6
MAX_COMPLETED_TERM_COUNT = 100_000
# Unrounded text that may keep fewer digits than this, half those of float64, says so.
MIN_UNROUNDED_DIGITS = 8
# A term is omitted if it is within the roundoff of y, taken as this multiple of its magnitude...
TARGET_ROUNDOFF = 64 * EPSILON
# ...and below this fraction of both the range of y and the largest term.
NEGLIGIBLE_TERM_FRACTION = 1e-12
# Smaller coefficients are close to subnormal, and their products would lose digits.
MIN_COEFFICIENT = 1e-300


class Expression(NamedTuple):
    """A polynomial in x - origin, in the user's units.

    Attributes
    ----------
    terms : TermSet
        The model's terms, and their divisors if a shift needed them.
    origin : ndarray of shape (inputs,)
    coefficients : ndarray of shape (targets, columns)
        Exactly 0 for each term that is omitted.
    term_bounds : ndarray of shape (targets, columns)
        The largest magnitude, on the fitted range, of each term times its coefficient.
    """

    terms: TermSet
    origin: Array
    coefficients: Array
    term_bounds: Array

    @property
    def is_representable(self) -> bool:
        """Whether every term that is not omitted has a coefficient within the range of float64."""
        magnitudes = np.abs(self.coefficients[self.term_bounds != 0])
        return bool(np.all(np.isfinite(magnitudes) & (magnitudes > MIN_COEFFICIENT)))


def build_expression(state: ModelState) -> Expression:
    """Return a form of the polynomial that is accurate in float64, and keeps a lasso's zeros."""
    expression = _choose_expression(state)
    if not expression.is_representable:
        raise ValueError(
            "in these units the coefficients are beyond floating point range: rescale X"
        )
    return expression


def build_rounded_expression(state: ModelState, digits: int) -> Expression:
    """Round the coefficients to `digits` significant digits, or to more where accuracy needs them.

    On the fitted range, the result is within 10**(1 - digits) of the range of the predictions.
    Shifted inputs are chosen if they need fewer digits in all.
    """
    expression = build_expression(state)
    tolerances = 10.0 ** (1 - digits) * _estimate_prediction_range(state)
    rounded, digit_count = _round_coefficients(expression, digits, tolerances)
    if expression.origin.any() or not state.problem.terms.is_translation_invariant:
        return rounded
    statistics = state.solution.column_statistics
    shifted = _expand_about(state.solution.polynomial, statistics, _round_center(statistics))
    if not shifted.is_representable:
        return rounded
    shifted, shifted_digit_count = _round_coefficients(shifted, digits, tolerances)
    return shifted if shifted_digit_count < digit_count else rounded


def find_evaluation_error(state: ModelState, expression: Expression, digits: int | None) -> float:
    """Return a bound on the error of evaluating in float64 if it matters at `digits`, and else 0.

    No shift removes the cancellation among nearly collinear inputs, or at a very high degree.
    """
    statistics = state.solution.column_statistics
    magnitudes = np.maximum(statistics.maximum, -statistics.minimum)[state.schema.column_count :]
    tolerances = np.maximum(
        10.0 ** (1 - (digits or MIN_UNROUNDED_DIGITS)) * _estimate_prediction_range(state),
        MAX_EXPANSION_CANCELLATION * EPSILON * magnitudes,
    )
    errors = EPSILON * expression.term_bounds.sum(axis=1)
    return float(errors[errors > tolerances].max(initial=0))


def _choose_expression(state: ModelState) -> Expression:
    polynomial = state.solution.polynomial
    statistics = state.solution.column_statistics
    terms = polynomial.terms
    expanded = _expand_about(polynomial, statistics, np.zeros(terms.input_count))
    max_cancellation = MAX_EXPANSION_CANCELLATION
    if not terms.is_translation_invariant:
        if not polynomial.use_double_double or _count_divisors(terms) > MAX_COMPLETED_TERM_COUNT:
            return expanded
        polynomial = add_divisor_terms(polynomial)
        max_cancellation = MAX_INCOMPLETE_TERMS_CANCELLATION
    elif state.problem.l1_ratio:
        offset = state.penalty_scaling.input_offset
        columns = terms.column_indices
        shifted_count = np.count_nonzero(polynomial.shift_coefficients(offset)[0][:, columns])
        if shifted_count < np.count_nonzero(polynomial.raw_coefficients[:, columns]):
            return _expand_about(polynomial, statistics, offset)
    shifted = _expand_about(polynomial, statistics, _round_center(statistics))
    max_bounds = max_cancellation * shifted.term_bounds.sum(axis=1)
    is_accurate = np.all(expanded.term_bounds.sum(axis=1) <= max_bounds)
    return expanded if is_accurate and expanded.is_representable else shifted


def _expand_about(
    polynomial: Polynomial, statistics: ColumnStatistics, origin: Array
) -> Expression:
    """Return the expression in x - origin, without the terms that are only rounding errors."""
    input_count = polynomial.terms.input_count
    minimum = statistics.minimum
    maximum = statistics.maximum
    with np.errstate(all="ignore"):
        distance = np.maximum(maximum[:input_count] - origin, origin - minimum[:input_count])
        distance = distance * polynomial.normalization.input_scale
        term_maxima = polynomial.terms.basis.evaluate_terms(np.where(distance > 0, distance, 1))
        bounds = np.abs(polynomial.shift_coefficients(origin)[0]) * term_maxima
        threshold = np.minimum(
            TARGET_ROUNDOFF * np.maximum(maximum, -minimum)[input_count:],
            NEGLIGIBLE_TERM_FRACTION
            * np.minimum((maximum - minimum)[input_count:], bounds.max(axis=1)),
        )
    negligible_mask = bounds <= threshold[:, None]
    coefficients = polynomial.compute_unscaled_coefficients(origin)
    coefficients[negligible_mask] = 0
    bounds[negligible_mask] = 0
    return Expression(polynomial.terms, origin, coefficients, bounds)


def _round_center(statistics: ColumnStatistics) -> Array:
    """Return for each input a short decimal within half a standard deviation of its mean."""
    center = np.zeros(statistics.normalization.input_count)
    means = statistics.mean[: len(center)].tolist()
    stds = statistics.std[: len(center)].tolist()
    for index, (mean, std) in enumerate(zip(means, stds, strict=True)):
        if abs(mean) > std / 2:
            center[index] = round(mean, -int(np.floor(np.log10(std / 2)))) if std else mean
    return center


def _count_divisors(terms: TermSet) -> int:
    """Return the number of divisors of each term, summed over the terms."""
    return sum(
        prod(exponent + 1 for exponent in Counter(monomial).values())
        for monomial in terms.monomials
    )


def add_divisor_terms(polynomial: Polynomial) -> Polynomial:
    """Return the same polynomial on the downward closure of its terms, which can be shifted."""
    divisors: set[tuple[int, ...]] = set()
    for monomial in polynomial.terms.monomials:
        powers = (
            [(index,) * count for count in range(exponent + 1)]
            for index, exponent in Counter(monomial).items()
        )
        divisors.update(tuple(chain(*factors)) for factors in product(*powers))
    monomials = sorted(divisors - {()}, key=lambda monomial: (len(monomial), monomial))
    terms = TermSet(polynomial.terms.input_count, monomials, has_intercept=True)
    columns = [terms.basis.column_by_monomial[monomial] for monomial in polynomial.terms.monomials]
    coefficients = np.zeros((2, polynomial.target_count, terms.column_count))
    coefficients[:, :, columns] = polynomial.coefficients
    return Polynomial(terms, polynomial.normalization, coefficients, use_double_double=True)


def _estimate_prediction_range(state: ModelState) -> Array:
    """Estimate from below the range of each target's fitted values, without the rows.

    A range is at least two standard deviations. That of the fitted values is taken as the least of
    that of y, the part of it that the fit explains (if known), and the change of the terms over one
    standard deviation of the inputs (which is the least under a strong penalty).
    """
    solution = state.solution
    polynomial = solution.polynomial
    statistics = solution.column_statistics
    normalization = polynomial.normalization
    input_count = normalization.input_count
    evaluate_terms = polynomial.terms.basis.evaluate_terms
    offset = np.abs(statistics.mean[:input_count] - normalization.input_origin)
    offset *= normalization.input_scale
    step = statistics.std[:input_count] * normalization.input_scale
    changes = polynomial.coefficients[0] * (evaluate_terms(offset + step) - evaluate_terms(offset))
    std = np.hypot.reduce(changes, axis=1, initial=0)

    target_std = statistics.std[input_count:] * normalization.target_scale
    info = solution.info
    residual_norms = info.residual_norms if isinstance(info, LeastSquaresInfo) else None
    if residual_norms is not None:
        explained_variance = target_std**2 - residual_norms**2 / statistics.total_weight
        target_std = np.sqrt(np.where(explained_variance > 0, explained_variance, target_std**2))
    return np.asarray(2 * np.minimum(std, target_std) / normalization.target_scale)


def _round_coefficients(
    expression: Expression, digits: int, tolerances: Array
) -> tuple[Expression, float]:
    """Round to `digits`, and add digits to the worst terms until each target meets its tolerance.

    Also returns the total number of digits, which is infinite if a tolerance cannot be met.
    """
    rounded = expression.coefficients.copy()
    total_digit_count = 0.0
    for coefficients, term_bounds, tolerance in zip(
        rounded, expression.term_bounds, tolerances, strict=True
    ):
        columns = np.flatnonzero(coefficients)
        exact = coefficients[columns]
        bounds = term_bounds[columns]
        is_constant = np.all(columns == expression.terms.constant_index)
        evaluation_error = EPSILON * bounds.sum()
        max_error = inf if is_constant else max(tolerance - evaluation_error, 0)
        digit_counts = np.full(len(columns), digits)
        values = _round_to_digits(exact, digit_counts)
        errors = np.abs((values - exact) / exact) * bounds
        while errors.sum() > max_error:
            worst = errors >= errors.max() / 2
            digit_counts[worst] += 1
            values[worst] = _round_to_digits(exact[worst], digit_counts[worst])
            errors = np.abs((values - exact) / exact) * bounds
        coefficients[columns] = values
        total_digit_count += digit_counts.sum() if max_error else inf
    return expression._replace(coefficients=rounded), total_digit_count


def _round_to_digits(values: Array, digit_counts: Array) -> Array:
    """Round each value to its number of significant decimal digits."""
    pairs = zip(values.tolist(), digit_counts.tolist(), strict=True)
    return np.array([float(f"{value:.{digit_count}g}") for value, digit_count in pairs])
