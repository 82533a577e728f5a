"""The logistic-regression estimator."""

from typing import Any, Self

import numpy as np

from .. import _kernels
from .._data.columns import InputSchema, TargetSchema
from .._data.conversion import read_columns, read_weights
from .._data.dataset import Dataset
from .._data.labels import find_classes, make_class_indicators, read_labels
from .._solvers.least_squares_start import InMemoryRows, Rows
from .._solvers.logistic import LogisticOptions, solve_logistic
from .._utils.arrays import Array
from .classifier import BaseClassifier
from .iterative_model import BaseIterativeModel

SOFTMAX_COST_PER_CLASS = 2.0  # nanoseconds for each row


class PolynomialLogistic(BaseClassifier, BaseIterativeModel):
    """Polynomial logistic regression: minimizes Σ w logloss + α‖c‖² / 2, where c is `scaled_coef_`.

    With two classes, one polynomial is the log-odds of ``classes_[1]``. With more, each class has
    a polynomial and the probabilities are their softmax. This is scikit-learn's
    ``LogisticRegression`` with ``C = 1 / alpha``, on the terms of the scaled inputs.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    alpha : float, default 1.0
        The strength of the penalty. With 0, the classes must overlap.
    tol : float, default 1e-8
        Stop when a Newton step would lower the mean loss by less than ``tol**2 / 2``.
    max_iter : int, default 200
        The maximum number of Newton iterations.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        How the inputs are scaled before expansion, which defines the penalized coefficients.
        Accuracy does not depend on it.
    scale_terms : bool, default False
        Also standardize each expanded term, so that the penalty treats all terms alike.
    fit_intercept : bool, default True
        Whether the polynomial has a constant term.
    n_jobs : int, optional
        The number of threads. By default, those that CPU affinity and ``OMP_NUM_THREADS`` allow.
        It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, sorted.
    coef_ : ndarray of shape (1, terms) for two classes, and otherwise (classes, terms)
        The coefficients of the logits, in the units of `X`.
    intercept_ : ndarray of shape (1,) or (classes,)
        The constant terms.
    n_iter_ : int
        The number of Newton iterations over all rows.
    scaled_coef_, scaled_intercept_
        The same polynomial in the scaled inputs.
    powers_ : ndarray of shape (terms, inputs)
        The exponent of each input in each term.
    term_names_ : ndarray of shape (terms,)
        The name of each term.
    n_features_in_ : int
        The number of inputs.
    feature_names_in_ : ndarray of shape (inputs,)
        The column names, if `X` had them.

    Examples
    --------
    >>> import polyreg
    >>> x = [-3, -2, -1, -0.5, 0, 0.5, 1, 2, 3]
    >>> y = ["far", "far", "near", "far", "near", "near", "near", "far", "far"]
    >>> model = polyreg.PolynomialLogistic(2).fit(x, y)
    >>> model.predict_proba([0, 4]).round(2)
    array([[0.33, 0.67],
           [0.99, 0.01]])
    """

    alpha: float

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 1.0,
        tol: float = 1e-8,
        max_iter: int = 200,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _fit_rows(
        self, rows: Rows, schema: InputSchema, target_schema: TargetSchema, classes: Array
    ) -> Self:
        """Fit rows in memory or Dask partitions, whose targets are the indicators of `classes`."""
        problem = self._make_ridge_problem(schema, self.alpha)
        tol, max_iter = self._check_stopping_rule()
        options = LogisticOptions(tol, max_iter, verbose=bool(self.verbose))
        result = solve_logistic(rows, problem, options, classes)
        return self._store_result(result, problem, schema, target_schema, classes=classes)

    def _fit_from_partitions(self, partitions: Any, schema: InputSchema, classes: Array) -> Self:
        target_schema = partitions.read_empty_dataset().targets.get_target_schema()
        return self._fit_rows(partitions, schema, target_schema, classes)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the logits.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
            Labels of any one type that can be sorted.
        sample_weight : array of shape (rows,), optional
            An integer weight equals that many copies of the row. A label whose rows all have
            weight 0 is not a class.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If `alpha` is 0 and a polynomial separates the classes, so that no optimum exists.

        Warns
        -----
        ConvergenceWarning
            If `max_iter` is reached before `tol`.
        """
        self._check_target_given(y)
        inputs = read_columns(X, "X")
        labels = read_labels(y, "y")
        weights = read_weights(sample_weight, inputs.row_count)
        Dataset(inputs, weights=weights).check_not_empty()
        if weights is not None and len(labels) == inputs.row_count:
            labels = _replace_unweighted_labels(labels, weights.blocks[0].reshape(-1))
        classes = find_classes(labels, "y")
        indicators = make_class_indicators(labels, classes)
        dataset = Dataset(inputs, indicators, weights, self._get_executor())
        return self._fit_rows(
            InMemoryRows(dataset),
            inputs.get_input_schema(),
            indicators.get_target_schema(),
            classes,
        )

    def _compute_probabilities(self, X: Any, *, take_logarithm: bool) -> Array:
        logits = read_columns(self._evaluate_polynomial(X), "logits")
        class_count = len(self._get_classes())
        output = np.empty((logits.row_count, class_count))
        Dataset(logits, executor=self._get_executor()).fill_output(
            _kernels.fill_class_probabilities,
            (take_logarithm, output),
            cost_per_row=SOFTMAX_COST_PER_CLASS * class_count,
        )
        return output

    def predict_proba(self, X: Any) -> Array:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes_`.
        """
        return self._compute_probabilities(X, take_logarithm=False)

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the logarithm of each class's probability, which is finite even if that is tiny.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self._compute_probabilities(X, take_logarithm=True)


def _replace_unweighted_labels(labels: Array, weights: Array) -> Array:
    """Give the rows of weight 0 the label of another row, so that they add no class."""
    is_unweighted = weights == 0
    if not is_unweighted.any() or is_unweighted.all():
        return labels
    first_weighted_row = int(np.argmin(is_unweighted))
    return np.asarray(labels[np.where(is_unweighted, first_weighted_row, np.arange(len(labels)))])
