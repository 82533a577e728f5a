"""Features, scalers, metrics and losses."""

import numpy as np
import pytest
import sklearn.metrics
from sklearn import preprocessing
from workloads import Shape, make_regression_data, scale_row_count

import polyreg

NUMPY_METRICS = {
    "mean_squared_error": lambda y, y_pred: np.mean((y - y_pred) ** 2),
    "mean_absolute_error": lambda y, y_pred: np.mean(np.abs(y - y_pred)),
    "r2_score": lambda y, y_pred: 1 - np.mean((y - y_pred) ** 2) / np.var(y),
}


def make_targets_and_predictions():
    """Return two independent normal vectors of ten million values."""
    return np.random.default_rng(0).normal(size=(2, scale_row_count(10_000_000)))


def standardize_with_numpy(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def rescale_with_numpy(X):
    minimum = X.min(axis=0)
    return (X - minimum) / (X.max(axis=0) - minimum)


@pytest.mark.parametrize(("order", "target"), [("C", 8), ("F", None)])
def test_features(compare_with_baselines, order, target):
    """F order has no target, because page faults bound both libraries."""
    shape = Shape(200_000, 10, 3)
    X, _ = shape.make_data()
    transformer = polyreg.PolynomialFeatures(shape.degree, order=order)
    baseline = preprocessing.PolynomialFeatures(shape.degree, order=order)
    compare_with_baselines(
        f"Features, {shape}, {order} order",
        lambda: transformer.fit_transform(X),
        baselines={"scikit-learn": lambda: baseline.fit_transform(X)},
        target=target,
    )


def test_vander(compare_with_baselines):
    _, x = make_regression_data(2_000_000, 1)
    compare_with_baselines(
        "vander, 2M, 10",
        lambda: polyreg.vander(x, 10),
        baselines={"polyvander": lambda: np.polynomial.polynomial.polyvander(x, 10)},
        target=2,
    )


@pytest.mark.parametrize(
    ("class_name", "scale_with_numpy"),
    [("StandardScaler", standardize_with_numpy), ("MinMaxScaler", rescale_with_numpy)],
)
def test_scaler(compare_with_baselines, class_name, scale_with_numpy):
    X, _ = make_regression_data(1_000_000, 10)
    scaler = getattr(polyreg, class_name)()
    baseline = getattr(preprocessing, class_name)()
    compare_with_baselines(
        f"{class_name}, 1M × 10",
        lambda: scaler.fit_transform(X),
        baselines={
            "scikit-learn": lambda: baseline.fit_transform(X),
            "NumPy": lambda: scale_with_numpy(X),
        },
        target=2,
    )


@pytest.mark.parametrize("metric_name", NUMPY_METRICS)
def test_metric(compare_with_baselines, metric_name):
    y, y_pred = make_targets_and_predictions()
    metric = getattr(polyreg.metrics, metric_name)
    baseline = getattr(sklearn.metrics, metric_name)
    compare_with_baselines(
        f"{metric_name}, 10M",
        lambda: metric(y, y_pred),
        baselines={
            "NumPy": lambda: NUMPY_METRICS[metric_name](y, y_pred),
            "scikit-learn": lambda: baseline(y, y_pred),
        },
        target=2,
    )


def test_loss_gradient(compare_with_baselines):
    y, y_pred = make_targets_and_predictions()
    compare_with_baselines(
        "Huber gradient, 10M",
        lambda: polyreg.losses.Huber().gradient(y, y_pred),
        baselines={"NumPy": lambda: np.clip(y_pred - y, -1, 1) / len(y)},
        target=2,
    )
