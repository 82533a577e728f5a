"""StandardScaler and MinMaxScaler."""

import numpy as np
import pytest
from sklearn import preprocessing
from support.assertions import assert_close_in_max_norm
from support.estimators import SCALERS, fit_in_chunks

import polyreg


@pytest.mark.parametrize(
    ("class_name", "parameters", "attributes"),
    [
        ("StandardScaler", {}, ["mean_", "var_", "scale_", "n_samples_seen_"]),
        ("StandardScaler", {"with_mean": False}, ["scale_"]),
        ("StandardScaler", {"with_std": False}, ["mean_"]),
        ("MinMaxScaler", {}, ["data_min_", "data_max_", "data_range_", "scale_", "min_"]),
        ("MinMaxScaler", {"feature_range": (-2, 5), "clip": True}, ["scale_", "min_"]),
    ],
)
def test_scalers_match_sklearn(rng, class_name, parameters, attributes):
    X = np.c_[rng.normal(5, 3, (100, 2)), np.full(100, 4)]
    scaler = getattr(polyreg, class_name)(**parameters).fit(X)
    reference = getattr(preprocessing, class_name)(**parameters).fit(X)
    assert_close_in_max_norm(scaler.transform(2 * X), reference.transform(2 * X), 1e-14)
    assert_close_in_max_norm(scaler.inverse_transform(scaler.transform(X)), X, 1e-15)
    for attribute in attributes:
        assert_close_in_max_norm(getattr(scaler, attribute), getattr(reference, attribute), 1e-14)


def test_minmax_scaler_on_tiny_range():
    output = polyreg.MinMaxScaler().fit_transform(np.arange(100.0) * 1e-19)
    assert output.min() == 0
    assert output.max() == 1


def test_standard_scaler_maps_constant_column_to_zero():
    assert not polyreg.StandardScaler().fit_transform(np.full(1000, 0.1)).any()


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e15)])
def test_standard_scaler_on_extreme_units_and_offsets(unit, offset):
    scaler = polyreg.StandardScaler().fit(np.arange(101.0) * unit + offset)
    assert scaler.scale_[0] / unit == pytest.approx(np.sqrt(850), rel=1e-14)


@pytest.mark.parametrize("scaler_class", SCALERS)
def test_partial_fit_matches_fit(rng, scaler_class):
    X = np.c_[1.7e9 + np.arange(500), np.r_[np.zeros(300), 1e-200 * rng.normal(size=200)]]
    weights = np.arange(500) % 3
    streamed = fit_in_chunks(scaler_class(), X, X, range(1, 500, 7), weights)
    expected = scaler_class().fit(X, None, weights).transform(X)
    assert_close_in_max_norm(streamed.transform(X), expected, 1e-8)
