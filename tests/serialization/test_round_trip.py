"""Saving, pickling and copying give the same model."""

import copy
import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import KFold
from support.stored_models import (
    CLASS_INDICES,
    STORED_MODELS,
    X,
    Y,
    assert_results_match,
    compute_results,
)

import polyreg
from polyreg._serialization.json_codec import decode_value, encode_value, parse_json_float
from polyreg._serialization.states import STORED_CLASSES


def save_and_load(model, directory, **options):
    polyreg.save(model, directory / "model.json", **options)
    return polyreg.load(directory / "model.json")


@pytest.mark.parametrize("name", STORED_MODELS)
def test_round_trips_are_exact(name, tmp_path):
    make_model, inputs = STORED_MODELS[name]
    model = make_model()
    copies = (
        save_and_load(model, tmp_path, include_statistics=True),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    )
    expected = compute_results(model, inputs)
    for model_copy in copies:
        assert_results_match(compute_results(model_copy, inputs), expected, is_exact=True)
        assert name == "ridge_cv" or repr(model_copy) == repr(model)


@pytest.mark.parametrize("name", STORED_MODELS)
def test_file_without_statistics_keeps_all_other_results(name, tmp_path):
    make_model, inputs = STORED_MODELS[name]
    model = make_model()
    loaded = save_and_load(model, tmp_path, include_statistics=False)
    loaded = save_and_load(pickle.loads(pickle.dumps(loaded)), tmp_path)
    if hasattr(model, "equation"):
        assert loaded.equation() == model.equation()
        np.testing.assert_array_equal(loaded.gradient(inputs), model.gradient(inputs))
    if hasattr(model, "coef_stderr_") and hasattr(model, "summary"):
        assert repr(loaded.summary()) == repr(model.summary())
    expected = compute_results(model, inputs)
    expected.pop("resumed", None)
    expected.pop("covariance_", None)
    assert_results_match(compute_results(loaded, inputs), expected, is_exact=True)


def test_every_public_class_is_stored_and_has_a_fixture():
    class_names = {name for name in polyreg.__all__ if isinstance(getattr(polyreg, name), type)}
    assert STORED_CLASSES.keys() == class_names
    class_names.remove("PolynomialBatch")  # not an estimator; tests/batch stores it
    assert {type(make_model()).__name__ for make_model, _ in STORED_MODELS.values()} == class_names


def test_unfitted_model_round_trip(tmp_path):
    model = polyreg.PolynomialRidge(alpha=3)
    assert repr(save_and_load(model, tmp_path)) == "PolynomialRidge(alpha=3)"
    assert vars(pickle.loads(pickle.dumps(model))) == vars(model)


def test_settings_round_trip(tmp_path):
    scaler = polyreg.StandardScaler().set_output(transform="pandas")
    loaded = save_and_load(scaler.set_fit_request(sample_weight="mass"), tmp_path)
    assert isinstance(loaded.fit_transform(X), pd.DataFrame)
    assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "mass"}


def test_loss_parameter_round_trip(tmp_path):
    model = polyreg.PolynomialSGD(loss=polyreg.losses.Huber(2.0))
    assert repr(save_and_load(model, tmp_path).loss) == "Huber(epsilon=2.0)"


def test_splitter_is_stored_as_text(tmp_path):
    model = save_and_load(polyreg.PolynomialRidgeCV([1, 2], cv=KFold(4)).fit(X, Y), tmp_path)
    for model_copy in (clone(model), pickle.loads(pickle.dumps(model)), model):
        with pytest.raises(ValueError, match=r"parameter KFold.* was not saved"):
            save_and_load(model_copy, tmp_path).fit(X, Y)
    assert model.set_params(cv=4).fit(X, Y).degree_ == 2


@pytest.mark.parametrize(
    "classes",
    [
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
        np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "datetime64[ns]"),
        np.array([b"a", b"b", b"c"], object),
        np.array([2**70, 2**70 + 1, 2**70 + 2], object),
        np.array([1.0, 2.0, 3.0], object),
    ],
    ids=["timestamp", "datetime64", "bytes", "large_integer", "float"],
)
def test_labels_round_trip(classes, tmp_path):
    model = polyreg.PolynomialClassifier().fit(X, classes[CLASS_INDICES])
    for model_copy in (save_and_load(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert model_copy.predict(X).tolist() == model.predict(X).tolist()


def test_interval_labels_are_pickled_but_not_saved(tmp_path):
    model = polyreg.PolynomialClassifier().fit(X, pd.cut(Y, 3))
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == model.predict(X).tolist()
    with pytest.raises(TypeError, match=r"Interval cannot be saved.*pickle"):
        polyreg.save(model, tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


class TaggedRidge(polyreg.PolynomialRidge):
    """A user's subclass."""


def test_subclass_is_pickled_with_its_attributes():
    model = TaggedRidge().fit(X, Y)
    model.tag = "first"
    model_copy = pickle.loads(pickle.dumps(model))
    assert model_copy.tag == "first"
    np.testing.assert_array_equal(model_copy.predict(X), model.predict(X))


def test_pickle_names_no_private_module():
    for make_model, _ in STORED_MODELS.values():
        assert b"polyreg._" not in pickle.dumps(make_model())


@pytest.mark.parametrize("exponent", [-300, -150, 150, 300])
@pytest.mark.parametrize("scaler", ["standard", None])
def test_extreme_scales_pass_validation(exponent, scaler):
    inputs = X.to_numpy() * [10.0**exponent, 10.0**-exponent]
    targets = Y * 10.0**exponent
    models = [polyreg.PolynomialRegression(3, scaler=scaler), polyreg.StandardScaler()]
    if scaler:
        models.append(polyreg.PolynomialRidge(3, scale_terms=True))
        models.append(polyreg.PolynomialLasso(alpha=10.0**exponent / 10))
        models.append(polyreg.PolynomialSGD(max_iter=3, tol=None))
    for model in models:
        model_copy = pickle.loads(pickle.dumps(model.fit(inputs, targets)))
        method = "predict" if hasattr(model, "predict") else "transform"
        expected = getattr(model, method)(inputs)
        np.testing.assert_array_equal(getattr(model_copy, method)(inputs), expected)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=3)
    | st.binary(max_size=3)
    | st.dates()
    | st.datetimes(timezones=st.sampled_from([None, datetime.UTC])).map(lambda t: t.replace(fold=0))
    | st.timedeltas(),
    lambda items: (
        st.lists(items, max_size=3)
        | st.tuples(items, items)
        | st.dictionaries(st.sampled_from(["a", "$type", 1]), items)
    ),
    max_leaves=6,
)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_values_survive_a_tool_that_has_only_float64(value):
    rewritten = json.dumps(json.loads(json.dumps(encode_value(value)), parse_int=float))
    assert repr(decode_value(json.loads(rewritten, parse_float=parse_json_float))) == repr(value)
