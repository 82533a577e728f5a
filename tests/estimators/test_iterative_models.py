"""What the robust, quantile and logistic estimators have in common with least squares."""

import pickle
import tracemalloc
from functools import partial

import dask.array as da
import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.estimators import compute_output
from support.processes import (
    assert_interrupt_is_prompt,
    requires_linux,
    skip_under_sanitizer,
)

import polyreg
import polyreg.dask
from polyreg import PolynomialLogistic, PolynomialQuantile, PolynomialRobust
from polyreg.exceptions import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("error::polyreg.exceptions.ConvergenceWarning")

REGRESSORS = {
    "huber": PolynomialRobust,
    "bisquare": partial(PolynomialRobust, loss="bisquare"),
    "quantile": partial(PolynomialQuantile, quantile=0.7),
    "quantiles": partial(PolynomialQuantile, quantile=[0.3, 0.7]),
}
MODELS = REGRESSORS | {
    "binary": partial(PolynomialLogistic, alpha=0),
    "multinomial": partial(PolynomialLogistic, alpha=0),
}

each_model = pytest.mark.parametrize("name", MODELS)
each_regressor = pytest.mark.parametrize("name", REGRESSORS)


def make_data(rng, name, row_count=301, input_count=2):
    X, y = make_regression_data(rng, row_count, input_count, noise=2)
    if name in REGRESSORS:
        return X, y
    return X, np.digitize(y, [1] if name == "binary" else [0, 2])


@each_model
def test_integer_weights_equal_repeated_rows(rng, name):
    X, y = make_data(rng, name)
    counts = rng.integers(0, 4, len(y))
    repeated = MODELS[name]().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    for weight_unit in (1, 1e-30):
        weighted = MODELS[name]().fit(np.where(counts[:, None], X, 1e200), y, weight_unit * counts)
        assert_close_in_max_norm(compute_output(weighted, X), compute_output(repeated, X), 1e-9)


@each_model
@pytest.mark.parametrize(("offset", "unit"), [(2000, 1), (1.7e9, 1), (0, 1e-100), (0, 1e100)])
@pytest.mark.parametrize("row_count", [301, 20_001])
def test_fit_does_not_depend_on_input_origin_or_unit(rng, name, offset, unit, row_count):
    X, y = make_data(rng, name, row_count)
    X = (X + offset) - offset
    expected = compute_output(MODELS[name](3).fit(X, y), X)
    X = X * unit + offset
    assert_close_in_max_norm(compute_output(MODELS[name](3).fit(X, y), X), expected, 1e-8)


@each_model
def test_nanosecond_timestamps_keep_their_digits(rng, name):
    X, y = make_data(rng, name, 20_001, input_count=1)
    nanoseconds = (300 * X[:, 0]).astype(np.int64)
    expected = compute_output(MODELS[name]().fit(nanoseconds, y), nanoseconds)
    timestamps = np.datetime64("2025-06-01", "ns") + nanoseconds.astype("m8[ns]")
    actual = compute_output(MODELS[name]().fit(timestamps, y), timestamps)
    assert_close_in_max_norm(actual, expected, 1e-8)


@each_regressor
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-200), (0, 1e200)])
def test_fit_follows_target_origin_and_unit(rng, name, offset, unit):
    X, y = make_data(rng, name)
    y = (y + offset) - offset
    expected = MODELS[name]().fit(X, y).coef_
    actual = MODELS[name]().fit(X, y * unit + offset).coef_ / unit
    assert_close_in_max_norm(actual, expected, 1e-8)


@each_model
@pytest.mark.parametrize("terms", ["all", "interactions"])
def test_dependent_terms_get_coefficient_zero(rng, name, terms):
    X, y = make_data(rng, name, 2001)
    X = np.c_[X, X[:, 0] - 2 * X[:, 1], np.full(len(y), 7), rng.integers(0, 2, len(y))]
    model = MODELS[name](terms=terms).fit(X, y)
    is_dependent = polyreg.PolynomialRegression(terms=terms).fit(X, y).coef_ == 0
    assert is_dependent.any()
    assert np.array_equal(np.atleast_2d(model.coef_)[0] == 0, is_dependent)
    if terms == "all":
        independent = X[:, [0, 1, 4]]
        expected = compute_output(MODELS[name]().fit(independent, y), independent)
        assert_close_in_max_norm(compute_output(model, X), expected, 1e-8)


@each_model
@pytest.mark.parametrize("row_count", [301, 5000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_column_that_repeats_another_up_to_rounding_is_dependent(rng, name, row_count, dtype):
    X, y = make_data(rng, name, row_count, input_count=1)
    celsius = 10 * X[:, 0]
    X = np.c_[celsius, 1.8 * celsius + 32].round(4 if dtype == "f8" else 15).astype(dtype)
    is_dependent = polyreg.PolynomialRegression().fit(X, y).coef_ == 0
    model = MODELS[name]().fit(X, y)
    assert np.array_equal(np.atleast_2d(model.coef_)[0] == 0, is_dependent)


@each_regressor
@pytest.mark.parametrize("value", [0, 7.3])
def test_constant_target_is_reproduced(rng, name, value):
    X = rng.normal(size=(50, 2))
    predictions = MODELS[name]().fit(X, np.full(50, value)).predict(X)
    np.testing.assert_allclose(predictions, value, rtol=1e-15, atol=1e-17)


@each_regressor
def test_fewer_rows_than_terms_gives_the_minimum_norm_fit(rng, name):
    X, y = make_data(rng, name, 6, input_count=3)
    with pytest.warns(UserWarning, match="fewer rows"):
        expected = polyreg.PolynomialRegression().fit(X, y).coef_
    with pytest.warns(UserWarning, match="fewer rows"):
        model = MODELS[name]().fit(X, y)
    assert_close_in_max_norm(np.atleast_2d(model.coef_)[-1], expected, 1e-14)


@each_regressor
def test_two_target_columns_raise(rng, name):
    X, _ = make_data(rng, name)
    with pytest.raises(ValueError, match="y has 2 columns"):
        MODELS[name]().fit(X, X)


@each_model
def test_too_few_iterations_warn(rng, name):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert MODELS[name](max_iter=2).fit(*make_data(rng, name)).n_iter_ == 2


@each_model
def test_gradient_and_equation_describe_the_polynomial(rng, name):
    X, y = make_data(rng, name, input_count=1)
    model = MODELS[name]().fit(X, y)
    expected = compute_output(model, X).reshape(len(X), -1)
    for line, column in zip(model.equation().splitlines(), expected.T, strict=True):
        assert_close_in_max_norm(eval(line.partition("=")[2], {"x0": X[:, 0]}), column, 1e-11)
    differences = compute_output(model, X + 0.5) - compute_output(model, X - 0.5)
    assert_close_in_max_norm(model.gradient(X).ravel(), differences.ravel(), 1e-11)


@each_model
@pytest.mark.parametrize("include_statistics", [None, True])
def test_saved_and_pickled_models_are_identical(rng, tmp_path, name, include_statistics):
    X, y = make_data(rng, name)
    model = MODELS[name]()
    if "scale_terms" in model.get_params():
        model.set_params(scale_terms=True)
    polyreg.save(model.fit(X, y), tmp_path / "model.json", include_statistics=include_statistics)
    attributes = [key for key in dir(model) if key[0] != "_" and key[-1] == "_"]
    for copy in (polyreg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(compute_output(copy, X), compute_output(model, X))
        for attribute in filter(partial(hasattr, model), attributes):
            assert np.array_equal(getattr(copy, attribute), getattr(model, attribute)), attribute
        if isinstance(model, PolynomialRobust):
            expected = model.compute_robust_weights(X, y)
            assert np.array_equal(copy.compute_robust_weights(X, y), expected)


@pytest.mark.parametrize("name", ["huber", "bisquare", "binary", "multinomial"])
@pytest.mark.parametrize("alpha", [0, 3])
def test_dask_fit_matches_fit(rng, name, alpha):
    X, y = make_data(rng, name, 3000)
    order = np.argsort(y + X[:, 0])
    X = X[order]
    y = y[order]
    weights = rng.integers(0, 3, 3000) * (np.arange(3000) >= 700)
    model = polyreg.dask.fit(MODELS[name](alpha=alpha), da.from_array(X, (700, 2)), y, weights)
    expected = MODELS[name](alpha=alpha).fit(X, y, weights)
    assert_close_in_max_norm(model.coef_, expected.coef_, 1e-8)
    predictions = polyreg.dask.predict(model, da.from_array(X, (700, 2))).compute()
    assert np.array_equal(predictions, model.predict(X))
    if isinstance(model, PolynomialRobust) and not alpha:
        assert model.scale_ == pytest.approx(expected.scale_, rel=1e-8)
        assert model.coef_stderr_ == pytest.approx(expected.coef_stderr_, rel=1e-7)


def test_dask_quantile_fit_raises():
    x = da.linspace(0, 1, 100, chunks=50)
    with pytest.raises(TypeError, match="PolynomialQuantile cannot be fitted on Dask"):
        polyreg.dask.fit(PolynomialQuantile(), x, x)


@pytest.mark.parametrize(
    ("name", "max_bytes_per_row"), [("huber", 2), ("binary", 8), ("quantile", 32)]
)
def test_memory_is_a_few_numbers_a_row(rng, name, max_bytes_per_row):
    X, y = make_data(rng, name, 400_000)
    model = MODELS[name](3, n_jobs=1)
    tracemalloc.start()
    try:
        model.fit(X, y)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < max_bytes_per_row * len(y)


@requires_linux
@skip_under_sanitizer
def test_keyboard_interrupt_stops_the_interior_point_method():
    """It is the longest single kernel call."""
    assert_interrupt_is_prompt(
        "X = rng.random((6000, 10))",
        "polyreg.PolynomialQuantile(4).fit(X, rng.random(len(X)))",
        delay_seconds=0.6,
    )
