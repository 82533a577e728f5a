"""Time every public call beside its baseline, on many input layouts and untuned shapes.

Usage: python bench/benchmark_public_api.py [ROW_COUNT ...]

Prints the worst ratio of each call for each row count.
"""

import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import polars as pl
import sklearn.metrics
import statsmodels.api as sm
from report import format_number, format_table
from scipy.optimize import newton
from sklearn import linear_model, preprocessing
from workloads import build_pipeline, fit_eagerly, make_regression_data

import polyreg

INPUT_COUNT = 5
DEGREE = 3
DEFAULT_ROW_COUNTS = (100, 10_000, 1_000_000)
MIN_ROUND_SECONDS = 5e-3
SINGLE_ROUND_SECONDS = 0.1
# Below this ratio, the table also gives the input variant and polyreg's time.
DETAIL_RATIO = 2
INPUT_LAYOUTS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "F order": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": partial(pd.DataFrame, columns=list("abcde")),
    "polars": partial(pl.DataFrame, schema=list("abcde")),
}
TERM_SETS = {
    "interactions": "interactions",
    "powers": "powers",
    "explicit": np.r_[np.eye(INPUT_COUNT, dtype=int), [[2, 0, 1, 0, 0], [0, 3, 0, 0, 1]]],
}


class Case(NamedTuple):
    """A call of polyreg, and the equivalent call of another library."""

    name: str
    function: Callable
    baseline: Callable


class Timing(NamedTuple):
    """The result of one case. Timings are ordered by `ratio`."""

    ratio: float
    variant: str
    seconds: float


def measure_seconds(function):
    """Return the minimum time of one call, over a few short rounds."""
    first_seconds = timeit.timeit(function, number=1)
    calls_per_round = max(int(MIN_ROUND_SECONDS / first_seconds), 1)
    round_count = 3 if first_seconds < SINGLE_ROUND_SECONDS else 1
    durations = timeit.repeat(function, number=calls_per_round, repeat=round_count)
    return min(first_seconds, min(durations) / calls_per_round)


def build_pipeline_for_terms(terms, solver):
    """Return a scikit-learn pipeline with the columns that polyreg's `terms` selects."""

    def expand_explicit_terms(X):
        columns = [np.prod(X[:, powers > 0] ** powers[powers > 0], axis=1) for powers in terms]
        return np.column_stack(columns)

    pipeline = build_pipeline(DEGREE, solver)
    if not isinstance(terms, str):
        expansion = preprocessing.FunctionTransformer(expand_explicit_terms)
    elif terms == "powers":
        expansion = preprocessing.FunctionTransformer(lambda X: np.hstack([X, X * X, X * X * X]))
    else:
        expansion = pipeline[1].set_params(interaction_only=terms == "interactions")
    pipeline.steps[1] = ("expansion", expansion)
    return pipeline


def iter_estimator_pairs(y):
    """Yield a polyreg estimator, the equivalent scikit-learn solver, and the target to fit."""
    alphas = np.logspace(-3, 0, 10)
    three_epochs = {"max_iter": 3, "tol": None, "eta0": 1e-4}
    tuning = {"copy_X": False, "precompute": True}
    yield polyreg.PolynomialRegression(DEGREE), linear_model.LinearRegression(copy_X=False), y
    yield polyreg.PolynomialRidge(DEGREE), linear_model.Ridge(copy_X=False), y
    yield polyreg.PolynomialLasso(DEGREE, alpha=0.01), linear_model.Lasso(0.01, **tuning), y
    elastic_net = linear_model.ElasticNet(0.01, **tuning)
    yield polyreg.PolynomialElasticNet(DEGREE, alpha=0.01), elastic_net, y
    yield polyreg.PolynomialRidgeCV([DEGREE], alphas=alphas), linear_model.RidgeCV(alphas), y
    if y.ndim == 1:
        lasso_cv = linear_model.LassoCV(alphas=alphas, **tuning)
        yield polyreg.PolynomialLassoCV([DEGREE], alphas=alphas), lasso_cv, y
        sgd = linear_model.SGDRegressor(**three_epochs)
        yield polyreg.PolynomialSGD(DEGREE, **three_epochs), sgd, y
        labels = np.digitize(y, [0, 2])
        yield polyreg.PolynomialClassifier(DEGREE), linear_model.RidgeClassifier(), labels


def iter_estimator_cases(X, y, *, sample_weight=None, terms="all"):
    """Yield `fit` of every estimator, and `predict` and `score` of the ridge models."""
    for model, solver, target in iter_estimator_pairs(y):
        model.set_params(terms=terms)
        pipeline = build_pipeline_for_terms(terms, solver)
        class_name = type(model).__name__
        fit_parameters = {}
        if sample_weight is not None:
            solver_name, _ = pipeline.steps[-1]
            fit_parameters[f"{solver_name}__sample_weight"] = sample_weight
        yield Case(
            f"{class_name}.fit",
            partial(fit_eagerly, model, X, target, sample_weight),
            partial(pipeline.fit, X, target, **fit_parameters),
        )
        if type(solver) in (linear_model.Ridge, linear_model.RidgeClassifier):
            yield Case(
                f"{class_name}.predict", partial(model.predict, X), partial(pipeline.predict, X)
            )
            yield Case(
                f"{class_name}.score",
                partial(model.score, X, target, sample_weight),
                partial(pipeline.score, X, target, sample_weight=sample_weight),
            )


def iter_transformer_cases(X):
    """Yield every method of the transformers."""
    for class_name in ("PolynomialFeatures", "StandardScaler", "MinMaxScaler"):
        transformer = getattr(polyreg, class_name)()
        baseline = getattr(preprocessing, class_name)()
        for method in ("fit", "transform", "inverse_transform", "partial_fit"):
            if hasattr(transformer, method):
                yield Case(
                    f"{class_name}.{method}",
                    partial(getattr(transformer, method), X),
                    partial(getattr(baseline, method), X),
                )


def iter_metric_cases(y, y_pred):
    """Yield every metric, and a loss with its gradient."""
    for name in polyreg.metrics.__all__:
        arguments = (y > 1, y_pred > 0) if name == "accuracy_score" else (y, y_pred)
        yield Case(
            name,
            partial(getattr(polyreg.metrics, name), *arguments),
            partial(getattr(sklearn.metrics, name), *arguments),
        )
    loss = polyreg.losses.Quantile(0.3)
    yield Case(
        "Quantile",
        lambda: loss(y, y_pred),
        lambda: sklearn.metrics.mean_pinball_loss(y, y_pred, alpha=0.3),
    )
    yield Case(
        "Quantile.gradient",
        lambda: loss.gradient(y, y_pred),
        lambda: np.where(y > y_pred, -0.3, 0.7) / len(y),
    )


def iter_univariate_cases(x):
    """Yield the calls on one input, beside NumPy and SciPy."""
    y = np.tanh(x / 4)
    model = polyreg.PolynomialRegression(5)
    coefficients = np.polyfit(x, y, 5)
    polynomial = np.polynomial.Polynomial.fit(x, y, 5)
    derivative = polynomial.deriv()
    readings = 0.9 * y
    yield Case(
        "vander", lambda: polyreg.vander(x, 6), lambda: np.polynomial.polynomial.polyvander(x, 6)
    )
    yield Case("fit, one input", lambda: fit_eagerly(model, x, y), lambda: np.polyfit(x, y, 5))
    yield Case("predict, one input", lambda: model.predict(x), lambda: np.polyval(coefficients, x))
    yield Case("gradient", lambda: model.gradient(x), lambda: derivative(x))
    yield Case(
        "inverse_predict",
        lambda: model.inverse_predict(readings),
        lambda: newton(lambda root: polynomial(root) - readings, np.zeros_like(x), derivative),
    )
    yield Case("equation", model.equation, lambda: str(polynomial.convert()))


def iter_multivariate_cases(X, y):
    """Yield the lasso path, inference, incremental fits and persistence."""
    expand = preprocessing.PolynomialFeatures(DEGREE).fit(X).transform
    model = polyreg.PolynomialRegression(DEGREE)
    ols_result = sm.OLS(y, expand(X)).fit()
    yield Case(
        "lasso_path",
        lambda: polyreg.lasso_path(X, y, DEGREE),
        lambda: linear_model.lasso_path(build_pipeline(DEGREE).fit_transform(X), y),
    )
    yield Case(
        "fit and summary",
        lambda: str(model.fit(X, y).summary()),
        lambda: str(sm.OLS(y, expand(X)).fit().summary()),
    )
    yield Case(
        "predict_interval",
        lambda: model.predict_interval(X),
        lambda: ols_result.get_prediction(expand(X)).conf_int(obs=True),
    )
    sgd = linear_model.SGDRegressor(eta0=1e-4)
    for incremental_model in (polyreg.PolynomialSGD(DEGREE), polyreg.PolynomialRidge(DEGREE)):
        yield Case(
            f"{type(incremental_model).__name__}.partial_fit",
            partial(incremental_model.partial_fit, X, y),
            lambda: sgd.partial_fit(expand(X), y),
        )
    pipeline = build_pipeline(DEGREE, linear_model.Ridge()).fit(X, y)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model"

        def round_trip_with_polyreg():
            polyreg.save(model, path)
            return polyreg.load(path)

        def round_trip_with_joblib():
            joblib.dump(pipeline, path)
            return joblib.load(path)

        yield Case("save and load", round_trip_with_polyreg, round_trip_with_joblib)


def iter_variants(row_count):
    """Yield the name of each input variant with its cases, which must be run in order."""
    X, y = make_regression_data(row_count, INPUT_COUNT, correlated=True)
    for layout, convert in INPUT_LAYOUTS.items():
        yield layout, iter_transformer_cases(convert(X))
        yield layout, iter_estimator_cases(convert(X), y)
    yield "weighted", iter_estimator_cases(X, y, sample_weight=1 + np.arange(len(X)) % 3)
    yield "3 targets", iter_estimator_cases(X, np.c_[y, y * y, X[:, 0] + y])
    for name, terms in TERM_SETS.items():
        yield name, iter_estimator_cases(X, y, terms=terms)
    yield "float64", iter_metric_cases(y, X[:, 0].copy())
    yield "float64", iter_univariate_cases(X[:, 1].copy())
    yield "float64", iter_multivariate_cases(X, y)


def measure_worst_timings(row_count):
    """Return the timing with the lowest ratio for each case name."""
    worst_timings = {}
    for variant, cases in iter_variants(row_count):
        for case in cases:
            seconds = measure_seconds(case.function)
            timing = Timing(measure_seconds(case.baseline) / seconds, variant, seconds)
            worst_timings[case.name] = min(timing, worst_timings.get(case.name, timing))
    return worst_timings


def format_timing(timing):
    """Return the table cell of a timing."""
    text = format_number(timing.ratio)
    if timing.ratio < DETAIL_RATIO:
        text += f" ({timing.variant}, {format_number(1e3 * timing.seconds)} ms)"
    return text


def main(row_counts):
    warnings.simplefilter("ignore")
    columns = [measure_worst_timings(row_count) for row_count in row_counts]
    column_names = ["Call", *(f"{row_count:,} rows" for row_count in row_counts)]
    rows = [[name, *(format_timing(column[name]) for column in columns)] for name in columns[0]]
    print(format_table(column_names, rows))


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or DEFAULT_ROW_COUNTS)
