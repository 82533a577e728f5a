"""The scikit-learn estimator protocol: checks, pipelines, output containers and routing."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import linear_model, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.estimators import ESTIMATORS

import polyreg


def test_contract_tests_cover_every_public_estimator():
    public_objects = [getattr(polyreg, name) for name in polyreg.__all__]
    public_classes = [value for value in public_objects if isinstance(value, type)]
    assert {cls for cls in public_classes if hasattr(cls, "fit")} == set(ESTIMATORS)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator(estimator_class):
    expected_failures = {"check_fit1d": "a 1-D X is one input"}
    if estimator_class is polyreg.PolynomialSGD:
        reason = "weighted and repeated rows have the same optimum, but different random steps"
        expected_failures["check_sample_weight_equivalence_on_dense_data"] = reason
    results = check_estimator(
        estimator_class(), expected_failed_checks=expected_failures, on_fail=None
    )
    assert len(results) > 40
    failures = [result for result in results if result["status"] == "failed"]
    assert [(failure["check_name"], failure["exception"]) for failure in failures] == []


@pytest.mark.parametrize("name", ["concrete", "ccpp", "airfoil", "california_housing", "diamonds"])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_ridge_matches_sklearn_pipeline(load_dataset, name, degree):
    X, y = load_dataset(name)
    features = preprocessing.PolynomialFeatures(degree, include_bias=False)
    ridge = linear_model.Ridge(solver="svd")
    reference = make_pipeline(preprocessing.StandardScaler(), features, ridge).fit(X, y)
    model = polyreg.PolynomialRidge(degree).fit(X, y)
    assert_close_in_max_norm(model.predict(X), reference.predict(X), 1e-8)
    assert np.array_equal(model.powers_, features.powers_)
    assert model.term_names_.tolist() == features.get_feature_names_out().tolist()


def test_grid_search_over_pipeline(rng):
    X, y = make_regression_data(rng, 200, 2, noise=0.01)
    pipeline = make_pipeline(polyreg.MinMaxScaler(), polyreg.PolynomialRidge(alpha=1e-6))
    search = GridSearchCV(pipeline, {"polynomialridge__degree": [1, 5]}).fit(X, y)
    assert repr(search.best_estimator_[-1]) == "PolynomialRidge(degree=5, alpha=1e-06)"
    assert "PolynomialRidge" in search._repr_html_()
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(X)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output(rng, library):
    pytest.importorskip(library)
    frame = pd.DataFrame(rng.normal(size=(5, 2)), index=list("vwxyz"), columns=["a", "b"])
    features = polyreg.PolynomialFeatures(include_bias=False)
    pipeline = make_pipeline(polyreg.StandardScaler(), features).set_output(transform=library)
    output = clone(pipeline).fit_transform(frame)
    assert type(output).__module__.startswith(library)
    assert list(output.columns) == ["a", "b", "a^2", "a b", "b^2"]
    with sklearn.config_context(transform_output="pandas"):
        output = make_column_transformer((polyreg.MinMaxScaler(), ["b"])).fit_transform(frame)
    assert list(output.index) == list("vwxyz")
    assert list(output.columns) == ["minmaxscaler__b"]


def test_metadata_routing(rng):
    X, y = make_regression_data(rng, 100, 2)
    weights = rng.uniform(size=100)
    train = np.arange(70)
    test = np.arange(70, 100)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = polyreg.StandardScaler().set_fit_request(sample_weight=True)
        ridge = polyreg.PolynomialRidge(scaler=None).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(scaler, ridge)
        pipeline.fit(X[train], y[train], sample_weight=weights[train])
        ridge = polyreg.PolynomialRidge().set_fit_request(sample_weight=True)
        ridge.set_score_request(sample_weight=True)
        results = cross_validate(ridge, X, y, cv=[(train, test)], params={"sample_weight": weights})
    model = polyreg.PolynomialRidge().fit(X[train], y[train], weights[train])
    assert pipeline.predict(X) == pytest.approx(model.predict(X), abs=1e-12)
    expected_score = model.score(X[test], y[test], weights[test])
    assert results["test_score"][0] == pytest.approx(expected_score, rel=1e-12)
