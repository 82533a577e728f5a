"""The automatic learning rate of `partial_fit`."""

import numpy as np
import pytest
from support.datasets import make_regression_data

import polyreg
from polyreg import PolynomialElasticNet, PolynomialRegression, PolynomialSGD
from polyreg._solvers import sgd_stream

pytestmark = pytest.mark.cpu_levels

MEAN_LOSS_NAMES = ["squared_error", "absolute_error", "huber"]


def fit_chunks(model, X, y, chunk_size):
    for start in range(0, len(y), chunk_size):
        model.partial_fit(X[start : start + chunk_size], y[start : start + chunk_size])
    return model


def compute_error_ratio(model, X, y):
    """Return the mean squared error over that of least squares."""
    return (1 - model.score(X, y)) / (1 - PolynomialRegression(model.degree).fit(X, y).score(X, y))


@pytest.mark.parametrize("loss", MEAN_LOSS_NAMES)
@pytest.mark.parametrize(
    "parameters",
    [{}, {"degree": 6}, {"shuffle": False}, {"batch_size": None}, {"penalty": "elasticnet"}],
)
def test_time_series_in_order(load_dataset, loss, parameters):
    X, y = load_dataset("co2")
    assert fit_chunks(PolynomialSGD(loss=loss, **parameters), X, y, 50).score(X, y) > 0.95


@pytest.mark.parametrize("loss", MEAN_LOSS_NAMES)
@pytest.mark.parametrize(("row_count", "chunk_size"), [(150, 1), (2000, 100), (2000, 2000)])
@pytest.mark.parametrize("noise", [1e-4, 0.3])
def test_sorted_timestamps(rng, loss, row_count, chunk_size, noise):
    time = np.linspace(0, 3, row_count)
    y = 1 + time - time**2 + 0.3 * time**3 + rng.normal(0, noise, row_count)
    x = 1.7e9 + 86400 * time
    model = fit_chunks(PolynomialSGD(3, loss=loss), x, y, chunk_size)
    # A first chunk starts from a constant, so one pass leaves some of its error.
    assert compute_error_ratio(model, x, y) < 2 or (
        model.n_iter_ == 1 and model.score(x, y) > 0.999
    )


def test_quantile_of_a_precise_stream(rng):
    x = rng.uniform(0, 100, 4000)
    y = 5 + 10 * x + 0.2 * x**2 + rng.normal(0, 0.1, 4000)
    model = fit_chunks(PolynomialSGD(loss="quantile", quantile=0.9), x, y, 100)
    assert np.mean(y < model.predict(x)) == pytest.approx(0.9, abs=0.03)


def test_outliers_in_a_stream(rng):
    X, y = make_regression_data(rng, 3000, 2)
    corrupted = np.where(np.arange(3000) % 12, y, 1e7)
    model = fit_chunks(PolynomialSGD(loss="huber"), X, corrupted, 100)
    assert compute_error_ratio(model, X, y) < 1.2


def test_penalized_stream_approaches_the_exact_fit(rng):
    X, y = make_regression_data(rng, 4000, 3)
    model = fit_chunks(PolynomialSGD(penalty="l1", alpha=0.1), X, y, 200)
    expected = PolynomialElasticNet(alpha=0.1, l1_ratio=1).fit(X, y).predict(X)
    assert np.std(model.predict(X) - expected) < 0.05
    assert not model.scaled_coef_.all()


@pytest.mark.parametrize("reason", ["well-conditioned", "too many"])
def test_terms_that_are_not_whitened(rng, monkeypatch, reason):
    monkeypatch.delattr(sgd_stream, "compute_stream_whitening")
    if reason == "too many":
        monkeypatch.setattr(sgd_stream, "MAX_STREAM_WHITENED_TERM_COUNT", 5)
    X, y = make_regression_data(rng, 30_000, 7)
    model = fit_chunks(PolynomialSGD(), X, y, 10_000 if reason == "well-conditioned" else 1000)
    assert compute_error_ratio(model, X, y) < 1.02


@pytest.mark.parametrize("learning_rate", ["auto", "invscaling"])
@pytest.mark.parametrize("include_statistics", [False, True])
def test_one_row_after_loading_keeps_the_fit(rng, tmp_path, learning_rate, include_statistics):
    X, y = make_regression_data(rng, 500, 2)
    model = PolynomialSGD(learning_rate=learning_rate, scale_terms=True).fit(X, y)
    polyreg.save(model, tmp_path / "model.json", include_statistics=include_statistics)
    loaded = polyreg.load(tmp_path / "model.json")
    assert loaded.scaled_intercept_ == pytest.approx(model.scaled_intercept_, rel=1e-12)
    assert compute_error_ratio(loaded.partial_fit(X[:1], y[:1]), X, y) < 1.02
    if include_statistics:
        assert np.array_equal(loaded.coef_, model.partial_fit(X[:1], y[:1]).coef_)
