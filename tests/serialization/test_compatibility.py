"""The files and pickles in fixtures/ must open, with the same results, in every later release."""

import json
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from support.stored_models import (
    FIXTURE_DIRECTORY,
    STORED_BATCHES,
    STORED_MODELS,
    X,
    Y,
    assert_results_match,
    compute_batch_results,
    compute_results,
)

import polyreg
from polyreg import exceptions, losses
from polyreg._serialization.versions import FORMAT_VERSION


@cache
def read_expected_results(version_name, suffix):
    """In format 1, the files and the pickles were written at different CPU levels."""
    if version_name == "v1":
        version_name += "_file" if suffix == ".json" else "_pickle"
    return json.loads((FIXTURE_DIRECTORY / f"{version_name}_results.json").read_text())


def unpickle_format_1_object(name):
    return pickle.loads((FIXTURE_DIRECTORY / "v1" / "objects" / f"{name}.pickle").read_bytes())


def load_fixture(path):
    return polyreg.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())


def format_fixture_id(path):
    return path.relative_to(FIXTURE_DIRECTORY).as_posix()


@pytest.mark.parametrize("path", sorted(FIXTURE_DIRECTORY.glob("v*/*.*")), ids=format_fixture_id)
def test_load_reproduces_recorded_results(path):
    model = load_fixture(path)
    expected = read_expected_results(path.parent.name, path.suffix)[path.stem]
    actual = compute_results(model, STORED_MODELS[path.stem][1])
    assert_results_match(actual, expected, is_exact=False)


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("v*/without_statistics/*.json")), ids=format_fixture_id
)
def test_load_without_statistics_reproduces_recorded_results(path):
    expected = dict(read_expected_results(path.parents[1].name, path.suffix)[path.stem])
    expected.pop("resumed", None)
    expected.pop("covariance_", None)
    actual = compute_results(polyreg.load(path), STORED_MODELS[path.stem][1])
    assert_results_match(actual, expected, is_exact=False)


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("v*/batches/*.*")), ids=format_fixture_id
)
def test_load_reproduces_recorded_batch_results(path):
    expected = read_expected_results(f"{path.parents[1].name}_batch", path.suffix)[path.stem]
    actual = compute_batch_results(load_fixture(path), STORED_BATCHES[path.stem][1])
    assert_results_match(actual, expected, is_exact=False)


def test_current_format_has_fixtures():
    assert list(FIXTURE_DIRECTORY.glob(f"v{FORMAT_VERSION}/*.json"))


def test_format_1_settings():
    model = pickle.loads((FIXTURE_DIRECTORY / "v1" / "ridge_routing.pickle").read_bytes())
    assert model.n_jobs == 2
    assert model.get_metadata_routing().score.requests == {"sample_weight": "score_weight"}
    features = pickle.loads((FIXTURE_DIRECTORY / "v1" / "features.pickle").read_bytes())
    assert features.transform(X).columns[1] == "year^2"


def test_format_1_unfitted_models():
    models = unpickle_format_1_object("unfitted")
    assert len(models) == 11
    for model in models:
        assert type(model) is getattr(polyreg, type(model).__name__)
        assert model.get_params().keys() == type(model)().get_params().keys()
        assert model.fit(X, Y > 2).n_features_in_ == 2


def test_format_1_losses():
    expected = [
        losses.SquaredError(),
        losses.AbsoluteError(),
        losses.Huber(2.5),
        losses.Quantile(0.9),
    ]
    for loss, expected_loss in zip(unpickle_format_1_object("losses"), expected, strict=True):
        assert repr(loss) == repr(expected_loss)
        assert loss(Y, -Y) == expected_loss(Y, -Y)


def test_format_1_functions():
    assert unpickle_format_1_object("functions") == [
        polyreg.vander,
        polyreg.lasso_path,
        polyreg.save,
        polyreg.load,
        polyreg.show_config,
        polyreg.metrics.r2_score,
    ]


def test_format_1_exceptions():
    *errors, uncertainty_error = unpickle_format_1_object("exceptions")
    assert [type(error) for error in errors] == [
        exceptions.NotFittedError,
        exceptions.DataConversionWarning,
        exceptions.ConvergenceWarning,
        exceptions.PrecisionError,
    ]
    assert isinstance(uncertainty_error, ValueError)


def test_format_1_summary():
    summary, two_target_summary = unpickle_format_1_object("summary")
    expected = STORED_MODELS["regression"][0]().summary()
    assert type(summary) is type(expected)
    np.testing.assert_allclose(summary.stderr, expected.stderr, rtol=1e-9)
    assert repr(summary).splitlines()[:2] == repr(expected).splitlines()[:2]
    assert two_target_summary.r2.shape == (2,)
    assert "95%" in two_target_summary._repr_html_()


def test_format_1_bound_method_and_text_protocol():
    expected = read_expected_results("v1", ".pickle")["regression"]["output"]
    np.testing.assert_allclose(unpickle_format_1_object("bound_method")(X), expected, rtol=1e-9)
    model = unpickle_format_1_object("protocol_0")
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-9)


@pytest.mark.parametrize(("name", "start"), [("unsolved_stream", 3), ("empty_stream", 0)])
def test_format_1_stream_without_solution(name, start):
    model = unpickle_format_1_object(name).partial_fit(X[start:], Y[start:])
    expected = polyreg.PolynomialRegression(3).fit(X, Y).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-9)


def test_format_1_pickle_opens_before_polyreg_is_imported():
    path = FIXTURE_DIRECTORY / "v1" / "lasso.pickle"
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')))"
    output = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert output.strip() == "PolynomialLasso(alpha=0.1, scale_terms=True)"
