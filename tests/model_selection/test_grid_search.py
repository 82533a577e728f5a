"""Cross-validation scores, compared with explicit refits and with scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, preprocessing
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data

from polyreg import PolynomialLasso, PolynomialLassoCV, PolynomialRidge, PolynomialRidgeCV

SHUFFLED_KFOLD = KFold(5, shuffle=True, random_state=0)
SPLIT_WITH_REPEATED_ROWS = [(np.arange(200) ** 2 % 90, np.arange(80, 120))]


def compute_errors_by_refitting(model, X, y, weights, splits):
    """Return the weighted test MSE of each split, from a separate fit to its training rows."""
    errors = []
    for train, test in splits:
        model.fit(X[train], y[train], weights[train])
        residuals = y[test] - model.predict(X[test])
        errors.append(np.average(residuals**2, axis=0, weights=weights[test]).mean())
    return errors


@pytest.mark.parametrize(
    "cv",
    [5, KFold(3), TimeSeriesSplit(3), ShuffleSplit(3, random_state=1), SPLIT_WITH_REPEATED_ROWS],
)
@pytest.mark.parametrize(
    ("estimator_class", "solver"),
    [
        (PolynomialRidgeCV, linear_model.Ridge()),
        (PolynomialLassoCV, linear_model.Lasso(tol=1e-14, max_iter=10**5)),
    ],
)
def test_scores_match_grid_search_cv(rng, cv, estimator_class, solver):
    X, y = make_regression_data(rng, 120, 2)
    alphas = [0.1, 1, 0.01]
    features = preprocessing.PolynomialFeatures(include_bias=False)
    alpha_key = f"{type(solver).__name__.lower()}__alpha"
    reference = GridSearchCV(
        make_pipeline(preprocessing.StandardScaler(), features, solver),
        [{"polynomialfeatures__degree": [degree], alpha_key: alphas} for degree in (1, 2, 3)],
        scoring="neg_mean_squared_error",
        cv=SHUFFLED_KFOLD if cv == 5 else cv,
    ).fit(X, y)
    model = estimator_class(alphas=alphas, cv=cv).fit(X, y)
    table = pd.DataFrame(model.cv_results_)
    for column in ("split0_test_score", "mean_test_score", "std_test_score", "rank_test_score"):
        np.testing.assert_allclose(table[column], reference.cv_results_[column], rtol=1e-8)
    assert {model.degree_, model.alpha_} == set(reference.best_params_.values())
    assert_close_in_max_norm(model.predict(X), reference.predict(X), 1e-9)


@pytest.mark.parametrize(
    ("row_count", "input_count", "parameters"),
    [
        (3000, 3, {"scaler": "minmax", "scale_terms": True}),
        (200, 3, {"fit_intercept": False, "terms": "interactions"}),
        (200, 3, {"scaler": None, "terms": "powers"}),
        (40, 12, {}),
    ],
)
@pytest.mark.parametrize(
    ("cv_class", "base_class"),
    [(PolynomialRidgeCV, PolynomialRidge), (PolynomialLassoCV, PolynomialLasso)],
)
def test_scores_with_weights_targets_and_wide_degrees(
    rng, row_count, input_count, parameters, cv_class, base_class
):
    X, y = make_regression_data(rng, row_count, input_count)
    Y = np.c_[y, 5 * X[:, 0] - y]
    weights = rng.integers(0, 4, row_count)
    results = cv_class(alphas=[0.05, 2], **parameters).fit(X, Y, weights).cv_results_
    for candidate, score in zip(results["params"], results["mean_test_score"], strict=True):
        model = base_class(**candidate, **parameters)
        expected = compute_errors_by_refitting(model, X, Y, weights, SHUFFLED_KFOLD.split(X))
        assert -score == pytest.approx(np.mean(expected), 1e-8)


@pytest.mark.parametrize("noise", [1e-4, 1e-9])
@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
def test_scores_of_nearly_exact_fits_on_sorted_timestamps(rng, noise, cv):
    seconds = np.arange(40.0)
    x = 1.7e9 + seconds
    y = 1 + seconds / 40 - (seconds / 40) ** 3 + noise * rng.normal(size=40)
    scores = PolynomialRidgeCV([3, 4], alphas=[0], cv=cv).fit(x, y).cv_results_["mean_test_score"]
    for degree, score in zip((3, 4), scores, strict=True):
        model = PolynomialRidge(degree, alpha=0)
        expected = compute_errors_by_refitting(model, x, y, np.ones(40), cv.split(x))
        assert -score == pytest.approx(np.mean(expected), 1e-5)


def test_exact_fit_selects_lowest_degree():
    x = np.linspace(0, 3, 50)
    assert PolynomialRidgeCV(range(8), alphas=[0, 1]).fit(x, 1 + x - x**3).degree_ == 3


@pytest.mark.parametrize("cv_class", [PolynomialRidgeCV, PolynomialLassoCV])
def test_default_grids_are_invariant_to_units(rng, cv_class):
    X, y = make_regression_data(rng, 300, 2, 0.01)
    model = cv_class().fit(X, y)
    assert model.score(X, y) > 0.9
    rescaled = cv_class().fit(1e6 * X, 1e-9 * y, np.full(300, 1e4))
    assert_close_in_max_norm(1e9 * rescaled.predict(1e6 * X), model.predict(X), 1e-7)


def test_selection_on_concrete(load_dataset):
    X, y = load_dataset("concrete")
    model = PolynomialRidgeCV(range(1, 5), alphas=np.logspace(-3, 3, 7), scale_terms=True).fit(X, y)
    assert model.degree_ == 3
    assert model.alpha_ == 1
    assert model.cv_results_["mean_test_score"].max() == pytest.approx(-41.165907, abs=1e-6)
    mixture_ids = np.unique(X[:, :7], axis=0, return_inverse=True)[1].ravel()
    assert model.set_params(cv=GroupKFold(5)).fit(X, y, groups=mixture_ids).degree_ == 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"degrees": []}, "at least one degree"), ({"alphas": [1, -1]}, "alphas must be")],
)
def test_invalid_grid_raises(rng, parameters, message):
    with pytest.raises(ValueError, match=message):
        PolynomialRidgeCV(**parameters).fit(*make_regression_data(rng, 20, 1))


def test_input_below_the_default_ridge_grid_raises(rng):
    X, y = make_regression_data(rng, 20, 2)
    with pytest.raises(ValueError, match="input 1 has the standard deviation"):
        PolynomialRidgeCV(scaler=None).fit(X * [1, 1e-100], y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"degrees": range(10**18)}, "from 0 to 100, not 101"),
        ({"degrees": range(1, 100)}, "at degree 99 give too many terms"),
        ({"alphas": range(10**18)}, "the limit is 100,000"),
    ],
)
@pytest.mark.parametrize("cv_class", [PolynomialRidgeCV, PolynomialLassoCV])
def test_oversized_grid_is_refused_before_it_is_built(rng, cv_class, parameters, message):
    with pytest.raises(ValueError, match=message):
        cv_class(**parameters).fit(*make_regression_data(rng, 20, 6))


@pytest.mark.parametrize(
    "model",
    [
        PolynomialRidgeCV(),
        PolynomialRidgeCV(cv="loo"),
        PolynomialLassoCV([2], alphas=[1, 0.1, 0.01]),
    ],
)
def test_memory_is_linear_in_target_count(rng, model):
    Y = rng.normal(size=(30, 2000))
    tracemalloc.start()
    try:
        model.fit(np.linspace(0, 1, 30), Y)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 15_000 * Y.shape[1]


def test_ill_conditioned_alphas_do_not_exclude_their_degree(rng):
    years = np.linspace(1990, 2020, 60)
    y = np.sin(years / 5) + 0.1 * rng.normal(size=60)
    model = PolynomialLassoCV([6], alphas=[1e-9, 1e17, 1e16], scaler=None)
    with pytest.warns(UserWarning, match=r"degrees \[6\] with alpha <= 1e-09 are too ill-cond"):
        scores = model.fit(years, y).cv_results_["mean_test_score"]
    assert np.isfinite(scores).tolist() == [False, True, True]


def test_lasso_scores_zero_alpha_as_least_squares(rng):
    X, y = make_regression_data(rng, 80, 2)
    X[:, 1] = X[:, 1] > 1
    actual = PolynomialLassoCV(alphas=[0]).fit(X, y).cv_results_["mean_test_score"]
    expected = PolynomialRidgeCV(alphas=[0]).fit(X, y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(actual, expected, rtol=1e-10)
