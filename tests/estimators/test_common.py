"""Contracts that every model and transformer keeps: weights, state, parameters and threads."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data
from support.estimators import (
    CLASSIFIERS,
    CROSS_VALIDATED_REGRESSORS,
    ESTIMATORS,
    EXACT_REGRESSORS,
    MODELS,
    SCALERS,
    compute_output,
    make_integer_data,
)

import polyreg


@pytest.mark.parametrize("estimator_class", [*EXACT_REGRESSORS, *CLASSIFIERS, *SCALERS])
def test_integer_weights_equal_repeated_rows(rng, estimator_class):
    X, y = make_integer_data(rng)
    weights = np.arange(150) % 4
    repeated = estimator_class().fit(np.repeat(X, weights, 0), np.repeat(y, weights))
    # The values in rows of weight 0 must not matter.
    weighted = estimator_class().fit(np.where(weights[:, None], X, 1e200), y, weights)
    assert_close_in_max_norm(compute_output(weighted, X), compute_output(repeated, X), 1e-11)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_unfitted_estimator_raises_picklable_error(estimator_class):
    with pytest.raises(ValueError, match="not fitted") as error_info:
        compute_output(estimator_class(), [[1.0]])
    assert isinstance(pickle.loads(pickle.dumps(error_info.value)), AttributeError)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_every_parameter_is_validated(rng, estimator_class):
    X, y = make_integer_data(rng)
    for name in estimator_class().get_params().keys() - {"verbose"}:
        for invalid_value in ("nonsense", -1.5, np.nan):
            with pytest.raises(ValueError, match=name.rstrip("s")):
                estimator_class(**{name: invalid_value}).fit(X, y)


@pytest.mark.parametrize("model_class", EXACT_REGRESSORS)
def test_degree_zero_predicts_the_mean(rng, model_class):
    X, y = make_integer_data(rng)
    expected = np.full(150, y.mean())
    assert model_class(0).fit(X, y).predict(X) == pytest.approx(expected, rel=1e-15)
    assert not model_class(0, fit_intercept=False).fit(X, y).predict(X).any()


@pytest.mark.parametrize(
    "model_class",
    [
        polyreg.PolynomialRegression,
        polyreg.PolynomialRidge,
        *CROSS_VALIDATED_REGRESSORS,
        polyreg.PolynomialSGD,
    ],
)
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_predictions_scale_with_the_target(rng, model_class, unit):
    X, y = make_integer_data(rng)
    actual = model_class().fit(X, y * unit).predict(X) / unit
    assert_close_in_max_norm(actual, model_class().fit(X, y).predict(X), 1e-9)


def test_prediction_overflow_raises(rng):
    model = polyreg.PolynomialRidge(3).fit(*make_integer_data(rng))
    with pytest.raises(ValueError, match="overflows"):
        model.predict([[1e200, 0, 0]])


@pytest.mark.parametrize("model_class", MODELS)
@pytest.mark.parametrize(("row_count", "input_count"), [(70_000, 5), (300, 40)])
def test_results_do_not_depend_on_threads_or_batch(rng, model_class, row_count, input_count):
    X, y = make_regression_data(rng, row_count, input_count)
    parameters = {}
    if model_class in CLASSIFIERS:
        y = y > np.median(y)
    elif model_class in CROSS_VALIDATED_REGRESSORS:
        parameters = {"degrees": (1, 2)}
    elif model_class is polyreg.PolynomialSGD:
        parameters = {"max_iter": 2, "tol": None}
    with warnings.catch_warnings(action="ignore"):
        serial = model_class(n_jobs=1, **parameters).fit(X, y)
        threaded = [model_class(n_jobs=n_jobs, **parameters).fit(X, y) for n_jobs in (2, 5)]
    expected = compute_output(serial, X)
    for model in threaded:
        assert np.array_equal(compute_output(model, X), expected)
    for row_index in (0, 131, -1):
        assert compute_output(serial, X[[row_index]])[0] == expected[row_index]


def test_concurrent_predictions_are_identical(rng):
    X, y = make_regression_data(rng, 50_000, 4)
    model = polyreg.PolynomialRidge(3).partial_fit(X, y)
    with ThreadPoolExecutor(6) as executor:
        results = list(executor.map(model.predict, [X] * 24))
    assert all(np.array_equal(predictions, model.predict(X)) for predictions in results)


@pytest.mark.parametrize("model_class", MODELS)
def test_fitted_attributes_are_copies(rng, model_class):
    model = model_class().fit(*make_integer_data(rng))
    expected = model.equation()
    for name in ("coef_", "scaled_coef_", "powers_"):
        getattr(model, name)[...] = 7
    assert model.equation() == expected


@pytest.mark.parametrize("model_class", MODELS)
def test_verbose_shows_progress(rng, model_class, capsys):
    X, y = make_integer_data(rng)
    expected = compute_output(model_class().fit(X, y), X)
    assert capsys.readouterr().err == ""
    assert np.array_equal(compute_output(model_class(verbose=True).fit(X, y), X), expected)
    assert "polyreg" in capsys.readouterr().err
