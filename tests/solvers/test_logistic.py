"""Logistic regression against published values, scikit-learn and its optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from support.assertions import assert_close_in_max_norm
from support.datasets import TALL_DATASETS, make_regression_data
from support.reference_solutions import build_design_matrix

from polyreg import PolynomialLogistic

pytestmark = pytest.mark.filterwarnings("error::polyreg.exceptions.ConvergenceWarning")


def make_classification_data(rng, row_count, input_count, class_count):
    X, y = make_regression_data(rng, row_count, input_count, noise=2)
    return X, np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count))


def assert_gradient_vanishes(model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    indicators = y[:, None] == model.classes_
    errors = (indicators - model.predict_proba(X))[:, -len(model.coef_) :] * weights[:, None]
    design = build_design_matrix(model, X, weights)
    gradient = errors.T @ design - model.alpha * model.scaled_coef_
    assert np.all(np.abs(gradient) <= 1e-9 * (weights @ np.abs(design)))
    assert not model.fit_intercept or np.abs(errors.sum(axis=0)).max() <= 1e-9 * weights.sum()


@pytest.mark.parametrize(
    ("degree", "log_loss", "correct_count"),
    [(1, 0.45327859, 566), (2, 0.41694521, 593), (3, 0.38587238, 597)],
)
def test_titanic_reference_values(data_directory, degree, log_loss, correct_count):
    table = pd.read_csv(data_directory / "titanic.csv").dropna(subset="Age")
    X = np.c_[table.Pclass, table.Sex == "female", table.Age, table.Fare]
    y = table.Survived.to_numpy()
    model = PolynomialLogistic(degree).fit(X, y)
    actual = -model.predict_log_proba(X)[np.arange(714), y].mean()
    assert actual == pytest.approx(log_loss, abs=1e-8)
    assert np.sum(model.predict(X) == y) == correct_count


@pytest.mark.parametrize("class_count", [2, 3, 7])
@pytest.mark.parametrize("alpha", [0, 0.01, 1, 100])
def test_matches_sklearn(rng, class_count, alpha):
    X, y = make_classification_data(rng, 1001, 2, class_count)
    weights = rng.uniform(0.2, 3, len(y))
    model = PolynomialLogistic(alpha=alpha).fit(X, y, weights)
    design = build_design_matrix(model, X, weights)
    reference = LogisticRegression(C=1 / alpha if alpha else np.inf, solver="newton-cg", tol=1e-12)
    reference.fit(design, y, weights)
    assert_close_in_max_norm(model.predict_proba(X), reference.predict_proba(design), 1e-8)
    assert_close_in_max_norm(model.predict_log_proba(X), reference.predict_log_proba(design), 1e-8)
    assert_close_in_max_norm(model.scaled_coef_, reference.coef_, 1e-7)
    assert_close_in_max_norm(model.decision_function(X), reference.decision_function(design), 1e-7)


@given(
    seed=st.integers(0, 2**32),
    class_count=st.integers(2, 4),
    alpha=st.sampled_from([1e-4, 1, 1e4]),
    terms=st.sampled_from(["all", "interactions", "powers"]),
    scaler=st.sampled_from(["standard", "minmax", None]),
    scale_terms=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_random_problems_reach_the_optimum(
    seed, class_count, alpha, terms, scaler, scale_terms, fit_intercept
):
    rng = np.random.default_rng(seed)
    X, y = make_classification_data(rng, 80, 2, class_count)
    weights = rng.integers(0, 4, 80)
    model = PolynomialLogistic(3, alpha=alpha, terms=terms, scaler=scaler)
    model.set_params(scale_terms=scale_terms, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_gradient_vanishes(model, X, y, weights)
    design = build_design_matrix(model, X, weights)
    from_scaled = (design @ model.scaled_coef_.T + model.scaled_intercept_).squeeze()
    assert_close_in_max_norm(from_scaled, model.decision_function(X), 1e-10)


@pytest.mark.parametrize("name", TALL_DATASETS)
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_defaults_converge_on_real_datasets(load_dataset, name, degree):
    X, y = load_dataset(name)
    if degree == 3:  # thin the largest data sets, to keep the test quick
        X = X[:: 1 + len(X) // 10_000]
        y = y[:: 1 + len(y) // 10_000]
    labels = y > np.median(y)
    assert_gradient_vanishes(PolynomialLogistic(degree).fit(X, labels), X, labels)


@pytest.mark.parametrize("class_count", [2, 3])
def test_start_from_a_sample_reaches_the_optimum(rng, class_count):
    X, y = make_classification_data(rng, 60_000, 2, class_count)
    X[:, 1] = np.arange(len(X)) % 1000 == 7  # a column that is nearly absent from a sample
    weights = rng.integers(0, 3, len(X))
    assert_gradient_vanishes(PolynomialLogistic(alpha=0.01).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("row_count", [60, 50_000])
@pytest.mark.parametrize("separation", ["complete", "one_category"])
def test_separable_classes_need_a_penalty(rng, class_count, row_count, separation):
    X, y = make_classification_data(rng, row_count, 2, class_count)
    if separation == "complete":
        y = np.digitize(X[:, 0], [-0.5, 0.5][: class_count - 1])
    else:
        X[:, 1] = 0
        X[np.flatnonzero(y == 1)[:2], 1] = 1
    with pytest.raises(ValueError, match=r"classes are separable.*alpha > 0"):
        PolynomialLogistic(1, alpha=0).fit(X, y)
    assert_gradient_vanishes(PolynomialLogistic(1, alpha=1e-6).fit(X, y), X, y)


@pytest.mark.parametrize("outlier", [1e3, 1e9])
def test_correctly_classified_outlier_is_not_separation(rng, outlier):
    x = rng.normal(size=200)
    y = x + rng.logistic(size=200) > 0
    expected = PolynomialLogistic(1, alpha=0).fit(x, y).coef_
    model = PolynomialLogistic(1, alpha=0).fit(np.r_[x, outlier], np.r_[y, True])
    assert_close_in_max_norm(model.coef_, expected, 1e-9)


def test_ill_conditioned_terms_match_a_chebyshev_basis(rng):
    x = np.linspace(3, 9, 3000)
    y = np.sin(5 * x) + rng.logistic(size=3000) > 0
    design = np.polynomial.chebyshev.chebvander(x / 3 - 2, 25)[:, 1:]
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(design, y)
    model = PolynomialLogistic(25, alpha=0).fit(x, y)
    assert_close_in_max_norm(model.predict_proba(x), reference.predict_proba(design), 1e-8)


def test_log_probabilities_are_finite_far_from_the_data(rng):
    x = rng.normal(size=100)
    model = PolynomialLogistic(1).fit(x, np.where(x + rng.normal(size=100) > 0, "yes", "no"))
    assert model.predict_proba([1e6]).tolist() == [[0, 1]]
    assert model.predict_log_proba([1e6]).tolist() == [[-model.decision_function([1e6])[0], 0]]


def test_label_with_only_zero_weights_is_not_a_class(rng):
    X, y = make_classification_data(rng, 90, 2, 3)
    model = PolynomialLogistic().fit(X, y, y != 1)
    expected = PolynomialLogistic().fit(X[y != 1], y[y != 1])
    assert model.classes_.tolist() == [0, 2]
    assert_close_in_max_norm(model.predict_proba(X), expected.predict_proba(X), 1e-10)


def test_too_many_coefficients_raise(rng):
    X = rng.normal(size=(100, 60))
    with pytest.raises(ValueError, match="10 classes with 1,891 terms give 17,019 coefficients"):
        PolynomialLogistic().fit(X, np.arange(100) % 10)
