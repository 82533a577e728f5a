"""Huber, quantile and logistic fits, beside the fastest peers at an equal or higher objective.

Each baseline includes the scaling and expansion of the inputs, and returns a function that
predicts, which only the untimed check calls.
"""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import HuberRegressor, LogisticRegression
from sklearn.preprocessing import PolynomialFeatures
from workloads import Shape, assert_close, fit_eagerly

import polyreg

LARGE_SHAPES = [Shape(1_000_000, 1, 5), Shape(200_000, 5, 3)]
SMALL_SHAPES = [Shape(50, 1, 3), Shape(5000, 1, 5), Shape(5000, 5, 3)]
DATASETS = ["concrete", "ccpp", "airfoil", "california_housing", "diamonds", "auto_mpg"]
DATASET_DEGREE = 2
QUANTILE = 0.9
# Slower peers are left out above these sizes, where another one is faster by far.
MAX_SIMPLEX_ROW_COUNT = 5000
MIN_PREPROCESSING_ROW_COUNT = 5000

each_workload = pytest.mark.parametrize("workload", LARGE_SHAPES + SMALL_SHAPES + DATASETS, ids=str)


@pytest.fixture
def problem(workload, request):
    """The name, X, y and degree of a data set, or of a shape with Student's t noise."""
    if isinstance(workload, str):
        X, y = request.getfixturevalue("load_dataset")(workload)
        return f"{workload}, {DATASET_DEGREE}", X, y, DATASET_DEGREE
    X, signal = workload.make_data(noise_std=0)
    y = signal + np.random.default_rng(1).standard_t(3, len(X))
    return str(workload), X, y, workload.degree


def choose_target(workload, large_target):
    return large_target if workload in LARGE_SHAPES else 1


def build_design(X, degree, *, include_bias):
    """Standardize and expand, in F order, by the quickest means for the number of inputs."""
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    if X.shape[1] == 1:
        design = np.polynomial.polynomial.polyvander(scaled[:, 0], degree)
        return design if include_bias else design[:, 1:]
    return PolynomialFeatures(degree, include_bias=include_bias, order="F").fit_transform(scaled)


@each_workload
def test_huber(compare_with_baselines, workload, problem):
    name, X, y, degree = problem

    def fit_sklearn():
        design = build_design(X, degree, include_bias=False)
        regressor = HuberRegressor(epsilon=1.345, alpha=0, max_iter=1000).fit(design, y)
        return lambda: regressor.predict(design)

    def fit_statsmodels():
        result = sm.RLM(y, build_design(X, degree, include_bias=True)).fit()
        return lambda: result.fittedvalues

    def check(model, predict_baseline):
        loss = polyreg.losses.Huber(1.345 * model.scale_)
        assert loss(y, model.predict(X)) <= loss(y, predict_baseline()) * (1 + 1e-12)

    baselines = {"scikit-learn": fit_sklearn}
    if workload not in LARGE_SHAPES:  # there, statsmodels takes several times as long
        baselines["statsmodels"] = fit_statsmodels
    compare_with_baselines(
        f"Huber, {name}",
        lambda: fit_eagerly(polyreg.PolynomialRobust(degree), X, y),
        baselines=baselines,
        check=check,
        target=choose_target(workload, 40),
    )


@each_workload
def test_quantile(compare_with_baselines, workload, problem):
    pinball = pytest.importorskip("pinball", reason="needs pinball-qr")
    pyqreg = pytest.importorskip("pyqreg", reason="needs pyqreg2")
    name, X, y, degree = problem
    y = np.ascontiguousarray(y)

    def fit_pinball(method):
        design = build_design(X, degree, include_bias=False)
        regressor = pinball.QuantileRegressor(tau=QUANTILE, method=method).fit(design, y)
        return lambda: regressor.predict(design)

    def fit_pyqreg(use_preprocessing):
        design = build_design(X, degree, include_bias=True)
        solver = pyqreg.QuantReg(y, design)
        if use_preprocessing:
            coefficients = solver.fit_preproc_ipm(QUANTILE, np.random.default_rng(0))
        else:
            coefficients = solver.fit_ipm(QUANTILE)
        return lambda: design @ coefficients

    def check(model, predict_baseline):
        loss = polyreg.losses.Quantile(QUANTILE)
        assert loss(y, model.predict(X)) <= loss(y, predict_baseline()) * (1 + 1e-10)

    baselines = {}
    if workload in LARGE_SHAPES and len(X) >= MIN_PREPROCESSING_ROW_COUNT:
        baselines["pinball-qr pfn"] = lambda: fit_pinball("pfn")
        baselines["pyqreg2 preprocessing"] = lambda: fit_pyqreg(use_preprocessing=True)
    else:
        baselines["pyqreg2"] = lambda: fit_pyqreg(use_preprocessing=False)
        baselines["pinball-qr fn"] = lambda: fit_pinball("fn")
    if len(X) <= MAX_SIMPLEX_ROW_COUNT:
        baselines["pinball-qr br"] = lambda: fit_pinball("br")
    compare_with_baselines(
        f"Quantile {QUANTILE}, {name}",
        lambda: fit_eagerly(polyreg.PolynomialQuantile(degree, quantile=QUANTILE), X, y),
        baselines=baselines,
        check=check,
        target=choose_target(workload, 10),
    )


@each_workload
def test_logistic(compare_with_baselines, workload, problem):
    glum = pytest.importorskip("glum")
    name, X, y, degree = problem
    labels = (y > np.median(y)).astype(int)

    def fit_sklearn():
        design = build_design(X, degree, include_bias=False)
        classifier = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(design, labels)
        return lambda: classifier.predict_proba(design)[:, 1]

    def fit_glum():
        design = build_design(X, degree, include_bias=False)
        regressor = glum.GeneralizedLinearRegressor(
            family="binomial", alpha=1 / len(X), l1_ratio=0, gradient_tol=1e-8
        ).fit(design, labels)
        return lambda: regressor.predict(design)

    def check(model, predict_baseline):
        assert_close(model.predict_proba(X)[:, 1], predict_baseline(), 1e-3)

    compare_with_baselines(
        f"Logistic, {name}",
        lambda: fit_eagerly(polyreg.PolynomialLogistic(degree), X, labels),
        baselines={"scikit-learn": fit_sklearn, "glum": fit_glum},
        check=check,
        target=choose_target(workload, 15),
    )
