"""Closed-form leave-one-out scores, compared with refits and with high-precision arithmetic.

scikit-learn is imported where it is used, because the `cpu_levels` tests also run without it.
"""

import mpmath
import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.reference_solutions import build_design_matrix, compute_input_scaling

from polyreg import PolynomialLassoCV, PolynomialRidge, PolynomialRidgeCV
from polyreg._model_selection import leave_one_out


def get_errors(model):
    return -model.cv_results_["mean_test_score"]


def compute_error_by_refitting(model, X, Y, weights):
    """Refit without each row, by SVD on the design matrix whose scaling is that of all rows."""
    design = build_design_matrix(model.fit(X, Y, weights), X, weights)
    penalty_rows = np.sqrt(model.alpha) * np.eye(design.shape[1])
    if model.fit_intercept:
        design = np.c_[np.ones(len(X)), design]
        penalty_rows = np.c_[np.zeros(len(penalty_rows)), penalty_rows]
    total = 0
    for row in np.flatnonzero(weights):
        factors = np.sqrt(weights * (np.arange(len(X)) != row))[:, None]
        targets = np.r_[factors * Y, np.zeros((len(penalty_rows), Y.shape[1]))]
        coefficients = np.linalg.lstsq(np.r_[factors * design, penalty_rows], targets, rcond=None)[
            0
        ]
        total += weights[row] * np.mean((Y[row] - design[row] @ coefficients) ** 2)
    return total / weights.sum()


def compute_error_with_mpmath(model, X, y):
    """Return the mean of (r / (1 - h))², computed with 120 digits."""
    X = np.reshape(X, (len(y), -1))
    offset, divisor = compute_input_scaling(model.fit(X, y), X, np.ones(len(y)))
    to_mpmath = np.frompyfunc(mpmath.mpf, 1, 1)
    powers = np.r_[0 * model.powers_[:1], model.powers_].astype(object)
    with mpmath.workdps(120):
        scaled = (to_mpmath(X) - to_mpmath(offset)) / to_mpmath(divisor)
        design = np.prod(scaled[:, None, :] ** powers, axis=2)
        gram = design.T @ design + np.diag([0] + [model.alpha] * (len(powers) - 1))
        projection = design @ np.array((mpmath.matrix(gram.tolist()) ** -1).tolist())
        residuals = y - projection @ (design.T @ to_mpmath(y))
        return float(np.mean((residuals / (1 - (projection * design).sum(axis=1))) ** 2))


def test_scores_match_ridge_cv(rng):
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    X, y = make_regression_data(rng, 500, 3)
    alphas = np.logspace(3, -3, 7)
    model = PolynomialRidgeCV([3], alphas=alphas, cv="loo").fit(X, y)
    features = PolynomialFeatures(3, include_bias=False)
    solver = RidgeCV(alphas, store_cv_results=True)
    reference = make_pipeline(StandardScaler(), features, solver).fit(X, y)
    np.testing.assert_allclose(get_errors(model), solver.cv_results_.mean(axis=0), rtol=1e-9)
    assert model.alpha_ == solver.alpha_
    assert_close_in_max_norm(model.predict(X), reference.predict(X), 1e-9)


@pytest.mark.cpu_levels
@pytest.mark.parametrize(
    ("row_count", "input_count", "parameters"),
    [
        (61, 2, {}),
        (50, 3, {"scaler": "minmax", "scale_terms": True}),
        (45, 3, {"fit_intercept": False, "terms": "interactions"}),
        (40, 3, {"scaler": None, "terms": "powers"}),
        (12, 3, {}),
        (14, 7, {}),
        (14, 7, {"fit_intercept": False, "scale_terms": True}),
    ],
)
def test_scores_with_weights_targets_and_wide_degrees(rng, row_count, input_count, parameters):
    X, y = make_regression_data(rng, row_count, input_count)
    Y = np.c_[y, 50 * X[:, 0] - y]
    weights = rng.integers(0, 4, row_count) / 2
    model = PolynomialRidgeCV([1, 3], alphas=[2, 1e-4, 300], cv="loo", **parameters)
    model.fit(X, Y, weights)
    expected = [
        compute_error_by_refitting(PolynomialRidge(**candidate, **parameters), X, Y, weights)
        for candidate in model.cv_results_["params"]
    ]
    np.testing.assert_allclose(get_errors(model), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "kind", ["high_degree", "outlier", "precise", "collinear", "raw_years", "timestamps"]
)
def test_scores_on_ill_conditioned_data(rng, kind):
    x = np.sort(rng.uniform(0, 1, 40))
    y = np.sin(5 * x) + 0.01 * rng.normal(size=40)
    degree = 4
    parameters = {}
    if kind == "high_degree":
        degree = 18
    elif kind == "outlier":
        x[-1] = 30  # 1 - h is below 1e-14
    elif kind == "precise":
        y = 1 + x - x**3 + 1e-10 * rng.normal(size=40)
    elif kind == "collinear":
        x = np.c_[x, x + 1e-5 * rng.normal(size=40)]
        degree = 3
    elif kind == "raw_years":
        x = 1990 + 30 * x
        parameters = {"scaler": None}
    else:
        x = 1.7e9 + x
    alphas = [0, 1e-14, 1e-9, 1e-4, 1, 1e5]
    model = PolynomialRidgeCV([degree], alphas=alphas, cv="loo", **parameters).fit(x, y)
    expected = [
        compute_error_with_mpmath(PolynomialRidge(degree, alpha=alpha, **parameters), x, y)
        for alpha in alphas
    ]
    np.testing.assert_allclose(get_errors(model), expected, rtol=1e-7)


@pytest.mark.parametrize("indicator_count", [1, 10])
def test_least_squares_with_dependent_terms_matches_refits(rng, indicator_count):
    from sklearn.model_selection import LeaveOneOut

    X, y = make_regression_data(rng, 30, 2)
    X[:, 1] = np.arange(30) < indicator_count  # a single marked row has leverage 1
    actual = PolynomialRidgeCV([1, 2], alphas=[0], cv="loo").fit(X, y)
    expected = PolynomialRidgeCV([1, 2], alphas=[0], cv=LeaveOneOut()).fit(X, y)
    np.testing.assert_allclose(get_errors(actual), get_errors(expected), rtol=1e-8)


@pytest.mark.parametrize("alphas", [[1e-8, 1e-3, 10], np.geomspace(1e-8, 1e5, 14)])
def test_wide_scores_with_small_alphas_stay_in_the_dual(rng, monkeypatch, alphas):
    monkeypatch.delattr(leave_one_out, "_sum_primal_errors")
    X, y = make_regression_data(rng, 30, 7)
    X[1] = X[0]
    X[2] *= 30
    weights = rng.integers(1, 4, 30)
    model = PolynomialRidgeCV([3], alphas=alphas, cv="loo").fit(X, y, weights)
    expected = [
        compute_error_by_refitting(PolynomialRidge(3, alpha=alpha), X, y[:, None], weights)
        for alpha in alphas
    ]
    np.testing.assert_allclose(
        get_errors(model), expected, rtol=2 * leave_one_out.MAX_RESIDUAL_ERROR
    )


def test_wide_scores_with_duplicate_rows(rng):
    X, y = make_regression_data(rng, 12, 7)
    X[1] = X[0]
    model = PolynomialRidgeCV([3], alphas=[1e-9, 1], cv="loo").fit(X, y)
    expected = [
        compute_error_by_refitting(PolynomialRidge(3, alpha=alpha), X, y[:, None], np.ones(12))
        for alpha in (1e-9, 1)
    ]
    np.testing.assert_allclose(get_errors(model), expected, rtol=1e-5)


def test_scores_do_not_depend_on_thread_count(rng):
    X, y = make_regression_data(rng, 9000, 4)
    errors = [get_errors(PolynomialRidgeCV(cv="loo", n_jobs=n).fit(X, y)) for n in (1, 3)]
    assert np.array_equal(*errors)


def test_rows_without_weight_are_ignored(rng):
    X, y = make_regression_data(rng, 50, 2)
    expected = PolynomialRidgeCV(cv="loo").fit(X[1:], y[1:])
    X[0] = 1e160
    actual = PolynomialRidgeCV(cv="loo").fit(X, y, np.arange(50) > 0)
    np.testing.assert_allclose(get_errors(actual), get_errors(expected), rtol=1e-9)


def test_unsupported_requests_raise(rng):
    X, y = make_regression_data(rng, 20, 1)
    with pytest.raises(ValueError, match="LeaveOneGroupOut"):
        PolynomialRidgeCV(cv="loo").fit(X, y, groups=np.arange(20) % 4)
    with pytest.raises(ValueError, match="n_samples=1"):
        PolynomialRidgeCV(cv="loo").fit(X[:1], y[:1])
    with pytest.raises(ValueError, match="for PolynomialRidgeCV"):
        PolynomialLassoCV(cv="loo").fit(X, y)
