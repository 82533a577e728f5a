"""PolynomialFeatures and vander."""

import numpy as np
import pytest
from sklearn import preprocessing
from support.assertions import assert_close_in_max_norm
from support.reference_solutions import evaluate_monomials

import polyreg


@pytest.mark.parametrize("degree", [1, 3, (2, 3), (0, 2)])
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("include_bias", [False, True])
def test_features_match_sklearn(rng, degree, interaction_only, include_bias):
    X = rng.normal(size=(20, 4))
    parameters = {"interaction_only": interaction_only, "include_bias": include_bias}
    features = polyreg.PolynomialFeatures(degree, **parameters).fit(X)
    reference = preprocessing.PolynomialFeatures(degree, **parameters).fit(X)
    assert_close_in_max_norm(features.transform(X), reference.transform(X), 1e-15)
    assert np.array_equal(features.powers_, reference.powers_)
    input_names = list("abcd")
    expected_names = reference.get_feature_names_out(input_names)
    assert np.array_equal(features.get_feature_names_out(input_names), expected_names)
    assert features.n_output_features_ == reference.n_output_features_


def test_explicit_terms_keep_their_order(rng):
    X = rng.normal(size=(20, 2))
    terms = [[3, 1], [0, 1], [2, 0]]
    monomials = evaluate_monomials(X, terms)
    output = polyreg.PolynomialFeatures(terms=terms).fit_transform(X)
    assert_close_in_max_norm(output[:, 1:], monomials, 1e-15)
    model = polyreg.PolynomialRegression(terms=terms).fit(X, monomials @ [1, 2, 3])
    assert model.coef_ == pytest.approx([1, 2, 3])


def test_vander():
    assert polyreg.vander(np.arange(1990, 2025), 6)[-1, -1] == 6.8748471842302591e19
    assert polyreg.vander([2, 3], 2).tolist() == [[1, 2, 4], [1, 3, 9]]
    assert polyreg.vander([2, 3], 0).tolist() == [[1], [1]]
