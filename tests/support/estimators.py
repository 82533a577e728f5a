"""The estimators that the contract tests cover, and uniform access to their output."""

import pickle

import numpy as np

import polyreg

EXACT_REGRESSORS = [
    polyreg.PolynomialRegression,
    polyreg.PolynomialRidge,
    polyreg.PolynomialLasso,
    polyreg.PolynomialElasticNet,
]
CROSS_VALIDATED_REGRESSORS = [polyreg.PolynomialRidgeCV, polyreg.PolynomialLassoCV]
ITERATIVE_REGRESSORS = [polyreg.PolynomialSGD, polyreg.PolynomialRobust, polyreg.PolynomialQuantile]
CLASSIFIERS = [polyreg.PolynomialClassifier, polyreg.PolynomialLogistic]
MODELS = [*EXACT_REGRESSORS, *CROSS_VALIDATED_REGRESSORS, *ITERATIVE_REGRESSORS, *CLASSIFIERS]
SCALERS = [polyreg.StandardScaler, polyreg.MinMaxScaler]
TRANSFORMERS = [polyreg.PolynomialFeatures, *SCALERS]
ESTIMATORS = MODELS + TRANSFORMERS


def compute_output(estimator, X):
    """Return the real-valued output of a transformer, classifier or regressor."""
    if hasattr(estimator, "transform"):
        return estimator.transform(X)
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(X)
    return estimator.predict(X)


def make_integer_data(rng):
    """Return 150 rows of 3 inputs that every dtype holds exactly, and a two-valued target."""
    X = rng.integers(0, 100, (150, 3))
    return X.astype(float), (X[:, 0] * X[:, 1] > 2000) * 50.0


def fit_in_chunks(estimator, X, y, split_indices, weights=None, merge_each_chunk=True):
    """Return a clone of `estimator`, fitted by `partial_fit` on chunks cut at `split_indices`.

    `partial_fit` buffers small chunks. Pickling flushes that buffer, so `merge_each_chunk`
    exercises the merge of statistics for every chunk.
    """
    estimator = type(estimator)(**estimator.get_params())
    for rows in np.split(np.arange(len(X)), split_indices):
        estimator.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
        if merge_each_chunk:
            estimator = pickle.loads(pickle.dumps(estimator))
    return estimator
