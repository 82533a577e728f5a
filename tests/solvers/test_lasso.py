"""Lasso and elastic-net solutions, verified by their Karush-Kuhn-Tucker (KKT) conditions."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.assertions import assert_close_in_max_norm
from support.datasets import TALL_DATASETS, make_regression_data
from support.reference_solutions import compute_kkt_violation

from polyreg import PolynomialElasticNet, PolynomialLasso, PolynomialRidge, lasso_path
from polyreg.exceptions import ConvergenceWarning

pytestmark = pytest.mark.cpu_levels

OPTIONS = ["positive", "scale_terms", "no_intercept", "penalty_factor", "dependent", "weights"]


def compute_alpha_max(X, y, degree, **parameters):
    """Return the smallest alpha at which every penalized coefficient is 0."""
    alphas, _, _ = lasso_path(X, y, degree, n_alphas=1, **parameters)
    return alphas[0]


def test_collinear_powers():
    x = np.linspace(0, 10, 100)
    model = PolynomialLasso(6, alpha=1e-3, scaler=None, scale_terms=True).fit(x, np.sin(x))
    expected = [1.55777198, -11.58098589, 13.31162498, 1.52334011, 0, -5.01361158]
    assert model.scaled_coef_ == pytest.approx(expected, abs=1e-8)
    assert model.scaled_coef_[4] == model.coef_[4] == 0
    assert model.dual_gap_ < 1e-12
    assert 1 <= model.n_iter_ < 50


@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([(12, 3, 3), (80, 1, 9), (3000, 4, 3), (40, 25, 2), (400, 12, 3)]),
    scaler=st.sampled_from(["standard", "minmax", None]),
    alpha_ratio=st.sampled_from([1.1, 0.3, 1e-2, 1e-4]),
    l1_ratio=st.sampled_from([1.0, 1.0, 0.5]),
    options=st.sets(st.sampled_from(OPTIONS)),
)
def test_kkt_conditions(seed, shape, scaler, alpha_ratio, l1_ratio, options):
    rng = np.random.default_rng(seed)
    row_count, input_count, degree = shape
    X, y = make_regression_data(rng, row_count, input_count)
    X = X / input_count
    if "dependent" in options and input_count > 1:
        X[:, 1] = X[:, 0]
        X[:, 2] = np.arange(row_count) % 2
    weights = None
    if "weights" in options:
        weights = rng.integers(0, 4, row_count) + np.eye(1, row_count)[0]
    parameters = {
        "positive": "positive" in options,
        "scale_terms": "scale_terms" in options,
        "scaler": scaler,
        "fit_intercept": "no_intercept" not in options,
        "l1_ratio": l1_ratio,
    }
    unpenalized_count = 0
    if "penalty_factor" in options:
        term_count = len(PolynomialRidge(degree).fit(X, y).powers_)
        parameters["penalty_factor"] = np.r_[0, rng.uniform(0.5, 2, term_count - 1)]
        unpenalized_count = 1
    alpha = alpha_ratio * compute_alpha_max(X, y, degree, sample_weight=weights, **parameters)
    assume(alpha > 1e-12)  # Otherwise no term can become non-zero, and alpha_max is roundoff.
    model = PolynomialElasticNet(degree, alpha=alpha, **parameters).fit(X, y, weights)
    assert compute_kkt_violation(model, X, y, weights) < 1e-6
    assert not model.positive or model.scaled_coef_.min() >= 0
    assert alpha_ratio < 1 or not model.scaled_coef_[unpenalized_count:].any()


@pytest.mark.parametrize("name", TALL_DATASETS)
@pytest.mark.parametrize("parameters", [{}, {"scaler": None, "scale_terms": True}])
def test_kkt_conditions_on_real_datasets(load_dataset, name, parameters):
    X, y = load_dataset(name)
    alpha = compute_alpha_max(X, y, 3, **parameters) / 1e4
    model = PolynomialLasso(3, alpha=alpha, **parameters).fit(X, y)
    assert compute_kkt_violation(model, X, y) < 1e-6


@pytest.mark.parametrize(("row_count", "input_count"), [(300, 3), (60, 30)])
def test_path_matches_single_fits(rng, row_count, input_count):
    X, y = make_regression_data(rng, row_count, input_count)
    Y = np.c_[y, 30 * X[:, 1] ** 2 - y]
    alphas, coefficients, duality_gaps = lasso_path(X, Y, n_alphas=30)
    assert not coefficients[:, :, 0].any()
    assert coefficients[:, :, 1].any()
    assert alphas[-1] == pytest.approx(alphas[0] / 1000)
    assert duality_gaps.shape == (2, 30)
    assert duality_gaps.max() < 1e-7 * Y.var()
    for index in (5, 17, 29):
        model = PolynomialLasso(alpha=alphas[index]).fit(X, Y[:, 1])
        assert compute_kkt_violation(model, X, Y[:, 1]) < 1e-6
        assert_close_in_max_norm(coefficients[1, :, index], model.scaled_coef_, 1e-8)


@pytest.mark.parametrize(("row_count", "input_count"), [(300, 4), (60, 30)])
def test_warm_start(rng, row_count, input_count):
    X, y = make_regression_data(rng, row_count, input_count)
    model = PolynomialLasso(alpha=0.01, warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ == 1
    assert compute_kkt_violation(model.set_params(alpha=0.2).fit(X, y), X, y) < 1e-6
    assert compute_kkt_violation(model.set_params(degree=1).fit(X, y), X, y) < 1e-6


def test_zero_l1_ratio_matches_ridge(rng):
    X, y = make_regression_data(rng, 200, 3)
    actual = PolynomialElasticNet(alpha=0.1, l1_ratio=0).fit(X, y)
    expected = PolynomialRidge(alpha=20).fit(X, y)
    assert_close_in_max_norm(actual.coef_, expected.coef_, 1e-12)


def test_zero_alpha_matches_least_squares(rng):
    X, y = make_regression_data(rng, 200, 3)
    actual = PolynomialLasso(alpha=0).fit(X, y)
    expected = PolynomialRidge(alpha=0).fit(X, y)
    assert_close_in_max_norm(actual.coef_, expected.coef_, 1e-12)


def test_reaching_max_iter_warns():
    x = np.linspace(0, 10, 100)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        PolynomialLasso(12, alpha=1e-6, max_iter=1, scaler="minmax").fit(x, np.sin(x))


@pytest.mark.parametrize(
    ("model", "train_score", "test_score"),
    [
        (PolynomialRidge(1, alpha=20, scaler=None), 0.670935, 0.494049),
        (PolynomialRidge(1, alpha=20, scaler="minmax"), 0.614618, 0.598607),
        (PolynomialLasso(1, alpha=2, scaler="minmax"), 0.630704, 0.623783),
        (PolynomialRidge(2, alpha=20, scaler="minmax"), 0.699193, 0.628505),
    ],
)
def test_reference_scores_on_crime(crime_dataset, model, train_score, test_score):
    X_train, y_train, X_test, y_test = crime_dataset
    model.fit(X_train, y_train)
    assert model.score(X_train, y_train) == pytest.approx(train_score, abs=1e-6)
    assert model.score(X_test, y_test) == pytest.approx(test_score, abs=1e-6)
    assert isinstance(model, PolynomialRidge) or np.count_nonzero(model.coef_) == 20


def test_working_set_solver_on_crime(crime_dataset):
    X, y, _, _ = crime_dataset
    model = PolynomialLasso(alpha=compute_alpha_max(X, y, 2) / 1000).fit(X, y)
    assert compute_kkt_violation(model, X, y) < 1e-6


def test_path_accepts_term_names(rng):
    X, y = make_regression_data(rng, 50, 2)
    _, actual, _ = lasso_path(X, y, terms=["x0^2", "x0 x1"], n_alphas=5)
    _, expected, _ = lasso_path(X, y, terms=[[2, 0], [1, 1]], n_alphas=5)
    assert np.array_equal(actual, expected)


def test_double_double_path_satisfies_kkt_conditions(rng):
    """At high degree and tiny alpha, the active set is nearly singular and changes often."""
    X = rng.uniform(-np.pi, np.pi, (100, 2))
    y = np.sin(X[:, 0]) * X[:, 1] ** 2 + np.sin(2 * X[:, 1])
    for alpha in (1e-4, 1e-6):
        model = PolynomialLasso(12, alpha=alpha).fit(X, y)
        assert model.dual_gap_ < 1e-7 * alpha * np.abs(model.scaled_coef_).sum()
        assert compute_kkt_violation(model, X, y) < 1e-10 / alpha
