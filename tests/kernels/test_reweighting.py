"""The reweighting, median and softmax kernels against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special
from support.assertions import assert_close_in_max_norm
from support.datasets import BOUNDARY_ROW_COUNTS

from polyreg import _kernels
from polyreg._basis.terms import make_terms
from polyreg._gram.moment_plan import get_moment_plan
from polyreg.losses import Bisquare, Huber, LogLoss

pytestmark = pytest.mark.cpu_levels

TERMS = make_terms(2, 2, "all", True)
HUBER = Huber(1.5).to_struct()
BISQUARE = Bisquare(4.0).to_struct()
LOGISTIC = LogLoss().to_struct()


def make_identity_normalization(column_count):
    normalization = np.zeros((_kernels.NORMALIZATION_ROW_COUNT, column_count))
    normalization[_kernels.SCALE] = 1
    return normalization


def expand_terms(X):
    return np.column_stack([X[:, list(term)].prod(axis=1) for term in TERMS.monomials])


def compute_derivatives(X, Y, weights, coefficients, loss, *, plane_count, damping=0.0):
    """Return the loss, minus its gradient, and I + Hessian from the kernels' Cholesky factor."""
    plan = get_moment_plan(TERMS, 0)
    sums, gradient, moments = _kernels.sum_loss_derivatives(
        _kernels.Table([X], [Y], weights),
        make_identity_normalization(2 + Y.shape[1]),
        TERMS.basis.tree,
        plan,
        np.array([coefficients, 0 * coefficients])[:plane_count],
        loss,
        damping,
        0,
        len(X),
    )
    factor, _ = _kernels.factorize_hessian(
        plan,
        moments,
        np.eye(TERMS.column_count)[None],
        np.eye(len(coefficients)),
        np.ones(TERMS.column_count, np.uint8),
        plane_count == 2,
    )
    return sums[0, 0, _kernels.LOSS_VALUE_SUM], gradient.sum(axis=0), factor[0].T @ factor[0]


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
@pytest.mark.parametrize("plane_count", [1, 2])
def test_robust_derivatives_match_formulas(rng, row_count, plane_count):
    X = rng.normal(size=(row_count, 2))
    weights = rng.uniform(0.1, 2, row_count)
    coefficients = rng.normal(size=(1, 6))
    design = expand_terms(X)
    r = 2 * rng.normal(size=row_count)
    Y = design @ coefficients.T + r[:, None]
    huber_derivative = np.clip(r, -1.5, 1.5)
    huber_value = special.huber(1.5, r)
    t = np.maximum(1 - (r / 4) ** 2, 0)
    for loss, value, derivative, curvature in [
        (HUBER, huber_value, huber_derivative, np.abs(r) <= 1.5),
        (BISQUARE, 16 / 6 * (1 - t**3), r * t**2, np.maximum(t * (5 * t - 4), 0)),
    ]:
        loss_sum, gradient, hessian = compute_derivatives(
            X, Y, weights, coefficients, loss, plane_count=plane_count, damping=0.25
        )
        assert loss_sum == pytest.approx(weights @ value, rel=1e-12)
        np.testing.assert_allclose(gradient[0], (weights * derivative) @ design, atol=1e-11)
        row_weights = weights * (0.75 * curvature + 0.25 * derivative / r)
        assert_close_in_max_norm(hessian, np.eye(6) + (design.T * row_weights) @ design, 1e-12)


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
@pytest.mark.parametrize(("class_count", "plane_count"), [(2, 1), (2, 2), (4, 1), (3, 2)])
def test_logistic_derivatives_match_softmax(rng, row_count, class_count, plane_count):
    X = rng.normal(size=(row_count, 2))
    weights = rng.uniform(0.1, 2, row_count)
    coefficients = rng.normal(size=(class_count - 1, 6))
    indicators = np.eye(class_count)[rng.integers(class_count, size=row_count)]
    Y = 2 * indicators[:, 1 if class_count == 2 else 0 :] - 1
    design = expand_terms(X)
    log_probabilities = special.log_softmax(np.c_[np.zeros(row_count), design @ coefficients.T], 1)
    p = np.exp(log_probabilities)[:, 1:]
    loss_sum, gradient, hessian = compute_derivatives(
        X, Y, weights, coefficients, LOGISTIC, plane_count=plane_count
    )
    assert loss_sum == pytest.approx(-weights @ log_probabilities[indicators > 0], rel=1e-13)
    expected_gradient = ((indicators[:, 1:] - p).T * weights) @ design
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-12)
    covariances = p[:, :, None] * (np.eye(class_count - 1) - p[:, None, :])
    expected = np.einsum("n,nkl,ni,nj->kilj", weights, covariances, design, design)
    assert_close_in_max_norm(hessian, np.eye(len(hessian)) + expected.reshape(hessian.shape), 1e-13)


def test_logistic_loss_keeps_relative_accuracy_in_the_tails():
    for logit in np.r_[np.linspace(-40, 40, 161), 1e-9, -700, 700]:
        coefficients = logit * np.eye(1, 6)
        loss_sum, gradient, _ = compute_derivatives(
            np.zeros((1, 2)), np.ones((1, 1)), None, coefficients, LOGISTIC, plane_count=1
        )
        assert loss_sum == pytest.approx(-special.log_expit(logit), rel=1e-15, abs=0)
        assert gradient[0, 0] == pytest.approx(special.expit(-logit), rel=1e-15, abs=0)


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
@pytest.mark.parametrize("column_count", [1, 3, 9])
def test_class_probabilities_match_scipy(rng, row_count, column_count):
    logits = (30 * rng.normal(size=(row_count, column_count))).round()
    all_logits = np.c_[np.zeros(row_count), logits] if column_count == 1 else logits
    output = np.empty(all_logits.shape)
    table = _kernels.Table([logits], [])
    _kernels.fill_class_probabilities(table, False, output, 0, row_count)
    np.testing.assert_allclose(output, special.softmax(all_logits, axis=1), rtol=1e-14)
    _kernels.fill_class_probabilities(table, True, output, 0, row_count)
    expected = special.log_softmax(all_logits, axis=1)
    np.testing.assert_allclose(output, expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
@pytest.mark.parametrize("first_range", [(0.0, 0.0), (0.5, 0.7), (1e200, 1e300)])
@pytest.mark.parametrize("decimals", [0, 15])
def test_repeated_histograms_select_the_weighted_median(rng, row_count, first_range, decimals):
    y = rng.standard_cauchy(row_count).round(decimals)
    counts = rng.integers(0, 3, row_count) + np.eye(1, row_count, dtype=int)[0]
    table = _kernels.Table([np.zeros((row_count, 2))], [y], 0.1 * counts)
    arguments = (
        table,
        make_identity_normalization(3),
        TERMS.basis.tree,
        np.zeros((1, 1, 6)),
        HUBER,
    )
    lower, upper = first_range
    for _ in range(20):
        histogram, _ = _kernels.compute_residual_histogram(
            *arguments, lower, upper, 16, 0, row_count
        )
        lower, upper = _kernels.bracket_median(histogram)
    assert lower == upper == np.median(np.abs(np.repeat(y, counts)))
