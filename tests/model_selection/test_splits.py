"""The interpretation of `cv` and `groups`."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data

from polyreg import PolynomialRidge, PolynomialRidgeCV


def test_integer_cv_with_groups_matches_shuffled_group_kfold(rng):
    X, y = make_regression_data(rng, 90, 2)
    groups = np.array(list("abcdefghijk"))[rng.integers(0, 11, 90)]
    splitter = GroupKFold(3, shuffle=True, random_state=0)
    actual = PolynomialRidgeCV(cv=3).fit(X, y, groups=groups).cv_results_
    expected = PolynomialRidgeCV(cv=splitter).fit(X, y, groups=groups).cv_results_
    assert_close_in_max_norm(actual["mean_test_score"], expected["mean_test_score"], 1e-12)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "cv must be an integer of at least 2"),
        (50, "n_samples=20"),
        ("5", "a splitter"),
        ([], "no splits"),
        ([([0, 1], [20])], "rows 0 to 19"),
    ],
)
def test_invalid_cv_raises(rng, cv, message):
    with pytest.raises(ValueError, match=message):
        PolynomialRidgeCV(cv=cv).fit(*make_regression_data(rng, 20, 1))


def test_cv_none_is_five_folds(rng):
    X, y = make_regression_data(rng, 40, 1)
    actual = PolynomialRidgeCV(cv=None).fit(X, y).cv_results_["mean_test_score"]
    assert np.array_equal(actual, PolynomialRidgeCV().fit(X, y).cv_results_["mean_test_score"])


@pytest.mark.parametrize("splitter", [KFold(5, shuffle=True, random_state=0), TimeSeriesSplit(4)])
def test_splits_without_weight_are_omitted(rng, splitter):
    X, y = make_regression_data(rng, 40, 1)
    weights = np.isin(np.arange(40), [9, 10, 11, 18, 20, 22, 35]).astype(float)
    splits = [
        (train, test)
        for train, test in splitter.split(X)
        if weights[train].any() and weights[test].any()
    ]
    assert 0 < len(splits) < splitter.get_n_splits()
    errors = [
        np.average(
            (PolynomialRidge().fit(X[train], y[train], weights[train]).predict(X) - y)[test] ** 2,
            weights=weights[test],
        )
        for train, test in splits
    ]
    model = PolynomialRidgeCV([2], alphas=[1], cv=splitter).fit(X, y, weights)
    assert -model.cv_results_["mean_test_score"] == pytest.approx([np.mean(errors)], rel=1e-9)


@pytest.mark.parametrize(
    ("positive_count", "message"), [(0, "every weight is zero"), (1, "no split of cv has rows")]
)
def test_too_few_weighted_rows_raise(rng, positive_count, message):
    X, y = make_regression_data(rng, 40, 1)
    with pytest.raises(ValueError, match=message):
        PolynomialRidgeCV().fit(X, y, np.arange(40) < positive_count)


def test_metadata_routing_passes_groups_to_the_splitter(rng):
    X, y = make_regression_data(rng, 60, 2)
    groups = np.arange(60) % 7
    model = PolynomialRidgeCV(cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        actual = make_pipeline(clone(model)).fit(X, y, groups=groups)[-1].cv_results_
    expected = model.fit(X, y, groups=groups).cv_results_
    assert np.array_equal(actual["mean_test_score"], expected["mean_test_score"])
