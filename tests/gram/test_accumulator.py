"""`partial_fit` on any sequence of chunks equals `fit` on all rows."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_close_in_max_norm
from support.datasets import TALL_DATASETS, make_regression_data
from support.estimators import EXACT_REGRESSORS, fit_in_chunks

from polyreg import PolynomialLasso, PolynomialRegression, PolynomialRidge
from polyreg._results import state

VARIATIONS = [
    "sorted_rows",
    "binary_column",
    "initially_constant_column",
    "weights",
    "no_intercept",
    "scale_terms",
    "no_noise",
    "heavy_tails",
]


@given(
    seed=st.integers(0, 2**32),
    model_class=st.sampled_from(EXACT_REGRESSORS),
    terms=st.sampled_from(["all", "interactions", "powers"]),
    scaler=st.sampled_from(["standard", "minmax", None]),
    variations=st.sets(st.sampled_from(VARIATIONS)),
)
def test_random_chunks_match_fit(seed, model_class, terms, scaler, variations):
    rng = np.random.default_rng(seed)
    X, y = make_regression_data(rng, 3000, 3)
    if "binary_column" in variations:
        X[:, 1] = X[:, 1] > 1
    if "heavy_tails" in variations:
        X[:, 2] = np.exp(X[:, 2])
    if "no_noise" in variations:
        y = X[:, 0] * X[:, 1]
    order = np.argsort(X[:, 0]) if "sorted_rows" in variations else np.arange(3000)
    X = X[order]
    Y = np.c_[y, 1e5 - y][order]
    if "initially_constant_column" in variations:
        X[:1000, 2] = 4
    weights = None
    if "weights" in variations:
        weights = rng.integers(0, 3, 3000) * 10.0 ** rng.integers(-3, 3)
    fit_intercept = "no_intercept" not in variations
    model = model_class(3, terms=terms, scaler=scaler, fit_intercept=fit_intercept)
    if model_class is not PolynomialRegression:
        model.set_params(alpha=0.01, scale_terms="scale_terms" in variations)

    split_indices = [1, 1, 3, *np.sort(rng.integers(3, 3000, 5))]
    actual = fit_in_chunks(model, X, Y, split_indices, weights).predict(X)
    expected = model.fit(X, Y, weights).predict(X)
    for target_index in range(2):
        assert_close_in_max_norm(actual[:, target_index], expected[:, target_index], 1e-8)


@pytest.mark.parametrize(
    "model", [PolynomialRegression(10), PolynomialRidge(10), PolynomialRidge(10, scaler=None)]
)
@pytest.mark.parametrize(
    ("row_count", "chunk_size", "merge_each_chunk"),
    [(2000, 7, True), (1_000_000, 1000, False), (1_000_000, 100_000, False)],
)
def test_sorted_timestamps_match_fit(rng, model, row_count, chunk_size, merge_each_chunk):
    t = np.arange(float(row_count))
    x = 1.7e9 + t
    y = np.sin(9 * t / row_count) + 0.01 * rng.normal(size=row_count)
    split_indices = range(1, row_count, chunk_size)
    streamed = fit_in_chunks(model, x, y, split_indices, merge_each_chunk=merge_each_chunk)
    assert_close_in_max_norm(streamed.predict(x), model.fit(x, y).predict(x), 1e-9)


@pytest.mark.parametrize("name", TALL_DATASETS)
@pytest.mark.parametrize(
    "model", [PolynomialRegression(3), PolynomialRidge(3, scale_terms=True), PolynomialLasso(3)]
)
def test_real_datasets_match_fit(load_dataset, name, model):
    X, y = load_dataset(name)
    streamed = fit_in_chunks(model, X, y, [1, 20, len(X) // 3, len(X) // 2])
    assert_close_in_max_norm(streamed.predict(X), model.fit(X, y).predict(X), 1e-8)
    assert getattr(streamed, "rank_", None) == getattr(model, "rank_", None)


@pytest.mark.parametrize("row_count", [100, 200_000])
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("model", [PolynomialRegression(), PolynomialRidge()])
def test_partial_fit_continues_fit(rng, row_count, noise, model):
    X = rng.normal(size=(2 * row_count, 3)) + np.repeat([[0], [2]], row_count, axis=0)
    y = X[:, 0] * X[:, 1] + noise * rng.normal(size=2 * row_count)
    model.fit(X[:row_count], y[:row_count])
    actual = model.partial_fit(X[row_count:], y[row_count:]).predict(X)
    assert_close_in_max_norm(actual, model.fit(X, y).predict(X), 1e-10)


def test_chunks_are_copied_and_solved_once(rng, monkeypatch):
    X, y = make_regression_data(rng, 100, 2)
    expected = PolynomialRidge().fit(X, y).predict(X)
    solve_spy = Mock(wraps=state.solve_problem)
    monkeypatch.setattr(state, "solve_problem", solve_spy)
    model = PolynomialRidge()
    reused_buffer = np.empty((10, 2))
    for rows in np.split(np.arange(100), 10):
        reused_buffer[:] = X[rows]
        model.partial_fit(reused_buffer, y[rows])
    assert_close_in_max_norm(model.predict(X), expected, 1e-13)
    assert model.coef_.shape == (5,)
    assert solve_spy.call_count == 1


def test_changed_target_count_or_parameters_raise(rng):
    X, y = make_regression_data(rng, 50, 2)
    model = PolynomialRidge().partial_fit(X, y)
    with pytest.raises(ValueError, match="y has 2 columns, but had 1"):
        model.partial_fit(X, X)
    with pytest.raises(ValueError, match="changed since the last chunk"):
        model.set_params(degree=3).partial_fit(X, y)
