"""The default grids of alphas reach the lowest validation error that any alpha has."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold
from support.assertions import assert_close_in_max_norm
from support.reference_solutions import build_design_matrix, compute_kkt_violation

from polyreg import PolynomialLasso, PolynomialLassoCV, PolynomialRidge, PolynomialRidgeCV


def get_best_error(model):
    return -model.cv_results_["mean_test_score"].max()


def make_cubic_data(seed, *, noise, scale, order, has_heavy_tails):
    """Return 200 rows of a sparse cubic, whose noise is relative to its standard deviation."""
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 1, (200, 2)) if has_heavy_tails else rng.uniform(-1, 2, (200, 2))
    y = X[:, 0] + 3 * X[:, 1] + 0.01 * X[:, 0] ** 3 - 0.3 * X[:, 0] * X[:, 1]
    y += noise * y.std() * rng.normal(size=200)
    rows = {"random": np.arange(200), "by_x": X[:, 0].argsort(), "by_y": y.argsort()}[order]
    return scale * X[rows], y[rows] / scale


def compute_best_ridge_error(X, y):
    """Return the lowest 5-fold MSE of cubic ridge over 32 decades of alpha, by SVD."""
    alphas = len(y) * np.logspace(-24, 8, 65)
    errors = np.zeros(len(alphas))
    powers = PolynomialRidge(3).fit(X, y).powers_
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        scaled = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
        design = np.prod(scaled[:, None, :] ** powers, axis=2)
        design -= design[train].mean(axis=0)
        targets = y - y[train].mean()
        left, values, right = np.linalg.svd(design[train], full_matrices=False)
        filtered = values / (values**2 + alphas[:, None]) * (targets[train] @ left)
        errors += np.mean((filtered @ right @ design[test].T - targets[test]) ** 2, axis=1) / 5
    return errors.min()


DATA_STRATEGY = st.builds(
    make_cubic_data,
    st.integers(0, 2**32),
    noise=st.sampled_from([1, 1e-2, 1e-4, 1e-6, 1e-9]),
    scale=st.sampled_from([1e-6, 1, 1e6]),
    order=st.sampled_from(["random", "by_x", "by_y"]),
    has_heavy_tails=st.booleans(),
)


@given(DATA_STRATEGY)
def test_default_ridge_grid_reaches_optimum(data):
    assert get_best_error(PolynomialRidgeCV([3]).fit(*data)) <= 1.02 * compute_best_ridge_error(
        *data
    )


@settings(max_examples=25)
@given(DATA_STRATEGY)
def test_default_lasso_grid_reaches_optimum(data):
    X, y = data
    model = PolynomialLassoCV([3]).fit(X, y)
    smaller_alphas = np.r_[model.cv_results_["param_alpha"][-1] * np.logspace(0, -8, 41), 0]
    beyond_grid = PolynomialLassoCV([3], alphas=smaller_alphas).fit(X, y)
    assert get_best_error(model) <= 1.01 * get_best_error(beyond_grid)


@given(DATA_STRATEGY, st.sampled_from([1e-1, 1e-4, 1e-8]))
def test_default_lasso_matches_exact_solution(data, relative_alpha):
    """The optimum solves a linear system on its support, and no other term violates KKT."""
    X, y = data
    model = PolynomialLasso(3, alpha=relative_alpha * y.std()).fit(X, y)
    support_mask = model.scaled_coef_ != 0
    design = build_design_matrix(model, X)[:, support_mask]
    inverse = np.linalg.pinv(design - design.mean(axis=0))
    penalty_gradient = len(y) * model.alpha * np.sign(model.scaled_coef_[support_mask])
    expected = inverse @ (y - y.mean() - inverse.T @ penalty_gradient)
    assert_close_in_max_norm(model.scaled_coef_[support_mask], expected, 1e-9)
    assert compute_kkt_violation(model, X, y) < 1e-6 + 1e-12 / relative_alpha


def test_lasso_grid_on_heavy_tailed_inputs(rng):
    X = rng.lognormal(0, 1.5, (5000, 2))
    y = X[:, 0] + 3 * X[:, 1] + 0.001 * X[:, 0] ** 3 + rng.normal(0, 0.1, 5000)
    assert get_best_error(PolynomialLassoCV().fit(X, y)) == pytest.approx(0.0104, abs=2e-4)


def test_lasso_grid_on_ishigami_function(rng):
    X = rng.uniform(-np.pi, np.pi, (2500, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    model = PolynomialLassoCV([14]).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.99


@pytest.mark.parametrize(
    "model", [PolynomialRidgeCV([1]), PolynomialRidgeCV([1], cv="loo"), PolynomialLassoCV([1])]
)
def test_grid_finds_signal_in_difference_of_collinear_inputs(rng, model):
    x, difference, noise = rng.normal(size=(3, 400))
    X = np.c_[x, x + 1e-7 * difference]
    assert get_best_error(model.fit(X, x + difference + 0.1 * noise)) < 0.012


def test_ridge_grid_extends_upward(rng):
    """y is pure noise, and a heavy-tailed cube is far larger than its input's variance suggests."""
    X = rng.lognormal(0, 2, (60, 2))
    y = rng.normal(size=60)
    intercept_error = get_best_error(PolynomialRidgeCV([0]).fit(X, y))
    initial_end_error = get_best_error(PolynomialRidgeCV([3], alphas=[600]).fit(X, y))
    assert initial_end_error > 1.01 * intercept_error
    assert get_best_error(PolynomialRidgeCV([3]).fit(X, y)) <= 1.002 * intercept_error


@pytest.mark.parametrize("seed", [8, 17, 359])
def test_lasso_grid_passes_a_local_minimum(seed):
    X, y = make_cubic_data(seed, noise=1e-4, scale=1, order="by_x", has_heavy_tails=True)
    least_squares_error = get_best_error(PolynomialRidgeCV([3], alphas=[0]).fit(X, y))
    assert get_best_error(PolynomialLassoCV([3]).fit(X, y)) <= 1.01 * least_squares_error


@pytest.mark.parametrize("cv_class", [PolynomialRidgeCV, PolynomialLassoCV])
def test_noise_free_polynomial_is_recovered_at_its_degree(rng, cv_class):
    X = rng.uniform(0, 3, (100, 2))
    y = 1 + X[:, 0] - 2 * X[:, 0] * X[:, 1]
    model = cv_class(range(5)).fit(X, y)
    assert model.degree_ == 2
    assert_close_in_max_norm(model.predict(X), y, 1e-11)


@pytest.mark.parametrize("cv_class", [PolynomialRidgeCV, PolynomialLassoCV])
def test_constant_target_selects_lowest_degree(rng, cv_class):
    model = cv_class().fit(rng.normal(size=30), np.full(30, 7.0))
    assert model.degree_ == 1
    assert model.predict([3]) == 7


def test_explicit_alphas_are_not_extended(rng):
    x = rng.normal(size=50)
    results = PolynomialLassoCV([2], alphas=[0.1, 1]).fit(x, x**2).cv_results_
    assert results["param_alpha"].tolist() == [0.1, 1]


def test_wide_ridge_grid_is_not_extended_for_rows_that_repeat_across_folds(rng):
    X = np.tile(rng.uniform(size=(15, 30)), (3, 1))
    y = np.tile(rng.normal(size=15), 3)
    model = PolynomialRidgeCV([3], cv=KFold(3)).fit(X, y)
    assert len(model.cv_results_["params"]) == 21
    assert_close_in_max_norm(model.predict(X), y, 1e-9)
