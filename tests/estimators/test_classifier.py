"""PolynomialClassifier: ridge regression on class indicators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from support.assertions import assert_close_in_max_norm
from support.reference_solutions import build_design_matrix

from polyreg import PolynomialClassifier


@pytest.mark.parametrize(
    "classes",
    [
        [False, True],
        [7, -1, 3],
        [0.5, 1.5],
        ["owl", "cat", "ant", "dog"],
        np.array(["b", "a"], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
)
def test_matches_sklearn_ridge_classifier(rng, classes):
    X = rng.normal(size=(300, 2))
    weights = rng.uniform(1, 2, 300)
    class_indices = (np.hypot(*X.T) * 1.5).astype(int) % len(classes)
    y = np.asarray(classes)[class_indices]
    model = PolynomialClassifier(3).fit(X, y, weights)
    design = build_design_matrix(model, X, weights)
    reference = RidgeClassifier().fit(design, np.searchsorted(model.classes_, y), weights)
    assert model.classes_.tolist() == sorted(np.asarray(classes).tolist())
    assert_close_in_max_norm(model.decision_function(X), reference.decision_function(design), 1e-11)
    assert np.array_equal(model.predict(X), model.classes_[reference.predict(design)])
    accuracy = np.average(model.predict(X) == y, weights=weights)
    assert model.score(X, y, weights) == pytest.approx(accuracy)


def test_partial_fit_matches_fit(rng):
    X = rng.normal(size=(90, 2))
    y = pd.Series(pd.Categorical(np.repeat(["a", "b", "c"], 30)))
    model = PolynomialClassifier()
    for rows in np.split(np.arange(90), [1, 40]):
        model.partial_fit(X[rows], y[rows], classes=["c", "b", "a"])
    with pytest.raises(ValueError, match="label 'z' in row 1"):
        model.partial_fit(X[:2], ["a", "z"])
    expected = PolynomialClassifier().fit(X, y).decision_function(X)
    assert_close_in_max_norm(model.decision_function(X), expected, 1e-12)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 1, 1], "one class"),
        (["a", None, "b"], "missing label.* row 1"),
        (["a", "b", np.nan], "missing label.* row 2"),
        (pd.array([1, pd.NA, 2]), "missing label.* row 1"),
        (np.ma.array([1, 2, 2], mask=[0, 0, 1]), "missing label.* row 2"),
        (["a", 1, 2], "mixes labels"),
    ],
)
def test_invalid_labels_raise(labels, message):
    with pytest.raises(ValueError, match=message):
        PolynomialClassifier().fit([1, 2, 3], labels)
