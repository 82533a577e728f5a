"""The models that are stored as fixtures, and the script that writes the fixtures.

Run ``python tests/support/stored_models.py`` before the release of a new format version. The
fixtures of a released version are never rewritten: they stand for the files that users hold.
"""

import datetime
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import polyreg
from polyreg._serialization.versions import FORMAT_VERSION

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "serialization" / "fixtures"
PICKLE_PROTOCOL = 4

ROW_INDICES = np.arange(40.0)
X = pd.DataFrame({"year": 1990 + ROW_INDICES, "dose µg": ROW_INDICES * 7 % 11})
Y = ROW_INDICES * (ROW_INDICES - 25) / 90 + X["dose µg"].to_numpy() / 3 + ROW_INDICES * 5 % 7 / 10
WEIGHTS = 1 + ROW_INDICES % 2
CLASS_INDICES = np.digitize(Y, [1, 4])
LABELS = np.array(["low", "mid", "high"], object)[CLASS_INDICES]
DATE_LABELS = np.array([datetime.date(2020, month, 1) for month in (1, 2, 3)])[CLASS_INDICES]
X_WITH_INDICATOR = np.column_stack([ROW_INDICES, ROW_INDICES % 2])
X_DATES = np.datetime64("2020-01-01") + ROW_INDICES.astype(int).astype("m8[D]")
X_WIDE = np.cos(np.outer(ROW_INDICES + 1, np.arange(1, 15) ** 0.5))


def fit_stream(model, X, y, chunk_size=20):
    for start in range(0, len(X), chunk_size):
        model.partial_fit(X[start : start + chunk_size], y[start : start + chunk_size])
    return model


def fit_underdetermined():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return polyreg.PolynomialRegression(3).fit(X[:6], Y[:6])


# name: (function that returns the model, the X on which its outputs are recorded)
STORED_MODELS = {
    "regression": (lambda: polyreg.PolynomialRegression(3).fit(X, Y, WEIGHTS), X),
    "ridge": (
        lambda: polyreg.PolynomialRidge(terms=np.array([[0, 2], [1, 1]])).fit(X, np.c_[Y, -Y]),
        X,
    ),
    "constrained": (
        lambda: polyreg.PolynomialRidge(3, fixed_points=[(0, 1)], shape="convex").fit(
            ROW_INDICES, Y
        ),
        ROW_INDICES,
    ),
    "lasso": (lambda: polyreg.PolynomialLasso(alpha=0.1, scale_terms=True).fit(X, Y), X),
    "elastic_net": (
        lambda: polyreg.PolynomialElasticNet(penalty_factor=[0, 1, 1, 2, 2]).fit(X, Y),
        X,
    ),
    "ridge_cv": (
        lambda: polyreg.PolynomialRidgeCV(range(1, 3), alphas=(0, 1), cv=KFold(4)).fit(X, Y),
        X,
    ),
    "lasso_cv": (lambda: polyreg.PolynomialLassoCV(alphas=3).fit(X, Y), X),
    "sgd": (lambda: polyreg.PolynomialSGD(loss="huber", max_iter=5, tol=None).fit(X, Y), X),
    "classifier": (lambda: polyreg.PolynomialClassifier().fit(X, LABELS), X),
    "robust": (lambda: polyreg.PolynomialRobust(loss="bisquare").fit(X, Y, WEIGHTS), X),
    "quantile": (lambda: polyreg.PolynomialQuantile(quantile=(0.2, 0.7)).fit(X, Y), X),
    "logistic": (lambda: polyreg.PolynomialLogistic(scale_terms=True).fit(X, LABELS), X),
    "stream": (lambda: polyreg.PolynomialRidge().partial_fit(X[:3], Y[:3]), X),
    "features": (
        lambda: polyreg.PolynomialFeatures((2, 3)).set_output(transform="pandas").fit(X),
        X,
    ),
    "standard_scaler": (lambda: polyreg.StandardScaler().fit(X), X),
    "minmax_scaler": (lambda: polyreg.MinMaxScaler((-1, 1)).fit(X), X),
    "regression_dependent_terms": (
        lambda: polyreg.PolynomialRegression(3).fit(X_WITH_INDICATOR, Y),
        X_WITH_INDICATOR,
    ),
    "regression_no_intercept": (
        lambda: polyreg.PolynomialRegression(2, fit_intercept=False).fit(X, np.c_[Y, Y**2]),
        X,
    ),
    "regression_dates": (lambda: polyreg.PolynomialRegression(2).fit(X_DATES, Y), X_DATES),
    "regression_high_degree": (
        lambda: polyreg.PolynomialRegression(14).fit(ROW_INDICES, Y),
        ROW_INDICES,
    ),
    "regression_underdetermined": (fit_underdetermined, X),
    "regression_stream": (lambda: fit_stream(polyreg.PolynomialRegression(2), X, Y), X),
    "ridge_dual": (lambda: polyreg.PolynomialRidge(2).fit(X_WIDE, Y), X_WIDE),
    "ridge_unscaled": (lambda: polyreg.PolynomialRidge(3, scaler=None).fit(X, Y), X),
    "ridge_routing": (
        lambda: (
            polyreg.PolynomialRidge(n_jobs=2)
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight="score_weight")
            .fit(X, Y)
        ),
        X,
    ),
    "lasso_stream": (lambda: fit_stream(polyreg.PolynomialLasso(alpha=0.1), X, Y), X),
    "lasso_working_set": (lambda: polyreg.PolynomialLasso(3, alpha=0.5).fit(X_WIDE, Y), X_WIDE),
    "sgd_constant_rate": (
        lambda: fit_stream(
            polyreg.PolynomialSGD(learning_rate="constant", penalty="elasticnet", average=True),
            X,
            Y,
        ),
        X,
    ),
    "classifier_binary": (lambda: polyreg.PolynomialClassifier().fit(X, Y > 2), X),
    "classifier_dates": (lambda: polyreg.PolynomialClassifier().fit(X, DATE_LABELS), X),
    "classifier_stream": (
        lambda: polyreg.PolynomialClassifier().partial_fit(X, CLASS_INDICES, classes=[0, 1, 2, 3]),
        X,
    ),
    "features_explicit_terms": (
        lambda: polyreg.PolynomialFeatures(terms=[[2, 0], [1, 1]], include_bias=False).fit(X),
        X,
    ),
    "weighted_scaler": (lambda: polyreg.StandardScaler().fit(X, sample_weight=WEIGHTS / 3), X),
}

# name: (function that returns the batch, the arguments of its `predict`)
STORED_BATCHES = {
    "along_axis": (
        lambda: polyreg.fit_along_axis(X_DATES, np.c_[Y, np.where(Y > 4, np.nan, -Y)], 2),
        (X_DATES,),
    ),
    "groups": (lambda: polyreg.fit_groups(X, Y, LABELS, 1, sample_weight=WEIGHTS), (X, LABELS)),
    "groups_dependent_terms": (
        lambda: polyreg.fit_groups(X_WITH_INDICATOR, Y, ROW_INDICES < 20, 2),
        (X_WITH_INDICATOR, ROW_INDICES < 20),
    ),
    "rolling_ridge": (lambda: polyreg.fit_rolling(ROW_INDICES, Y, 2, 9, alpha=0.1), ()),
}


def compute_batch_results(batch, predict_arguments):
    """Return the numeric attributes and the predictions of `batch` as JSON values."""
    names = ("coef_", "intercept_", "coef_stderr_", "residual_std_", "r2_", "n_samples_", "rank_")
    results = {name: getattr(batch, name).tolist() for name in names}
    results["output"] = batch.predict(*predict_arguments).tolist()
    return results


def compute_results(model, X):
    """Return every fitted attribute and output of `model`, and its output after more rows."""
    attribute_names = [name for name in dir(model) if name[-1] == "_" and name[0] != "_"]
    results = {name: getattr(model, name) for name in attribute_names if hasattr(model, name)}
    results |= results.pop("cv_results_", {})
    results.pop("params", None)
    if "classes_" in results and results["classes_"].dtype.kind == "O":
        results["classes_"] = results["classes_"].astype(str)
    method_names = ("transform", "decision_function", "predict")
    method = next(getattr(model, name) for name in method_names if hasattr(model, name))
    results["output"] = method(X)
    if hasattr(model, "partial_fit"):
        if hasattr(model, "classes_"):
            y = model.predict(X) if "mid" not in model.classes_.tolist() else LABELS
        else:
            y = np.resize(Y, results["output"].shape)
        try:
            model.partial_fit(X, y)
        except ValueError:  # a fit with more terms than rows has no Gram matrix to continue from
            return results
        results["resumed"] = method(X)
    return results


def compute_recorded_results(model, X):
    """Return the results as JSON values, without those that a later release is free to improve."""
    results = compute_results(model, X)
    if getattr(model, "learning_rate", None) == "auto":
        del results["resumed"]
    return {name: np.asarray(value).tolist() for name, value in results.items()}


def write_fixtures():
    """Store each model as a default file, a file with statistics and a pickle."""
    directory = FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}"
    (directory / "without_statistics").mkdir(parents=True, exist_ok=True)
    expected = {}
    for name, (make_model, X) in STORED_MODELS.items():
        model = make_model()
        polyreg.save(model, directory / f"{name}.json", include_statistics=True)
        path = directory / "without_statistics" / f"{name}.json"
        polyreg.save(model, path, include_statistics=False)
        (directory / f"{name}.pickle").write_bytes(pickle.dumps(model, PICKLE_PROTOCOL))
        expected[name] = compute_recorded_results(model, X)
    (FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}_results.json").write_text(json.dumps(expected))


def write_batch_fixtures():
    """Store each batch as a default file and a pickle."""
    directory = FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}" / "batches"
    directory.mkdir(parents=True, exist_ok=True)
    expected = {}
    for name, (make_batch, predict_arguments) in STORED_BATCHES.items():
        batch = make_batch()
        polyreg.save(batch, directory / f"{name}.json")
        (directory / f"{name}.pickle").write_bytes(pickle.dumps(batch, PICKLE_PROTOCOL))
        expected[name] = compute_batch_results(batch, predict_arguments)
    (FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}_batch_results.json").write_text(json.dumps(expected))


def assert_results_match(actual, expected, *, is_exact):
    """Compare results. A continued fit is compared to rounding, as its chunks may differ."""
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f" and (not is_exact or name == "resumed"):
            np.testing.assert_allclose(actual[name], value, rtol=1e-9, atol=1e-12, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], value, err_msg=name)


if __name__ == "__main__":
    write_fixtures()
    write_batch_fixtures()
