"""Classification by ridge regression on class indicators."""

from typing import Any, Self

import numpy as np

from .._data.columns import InputSchema
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._data.labels import find_classes, make_class_indicators, read_labels
from .._solvers.problem import Problem
from .._utils.arrays import Array
from .._utils.locking import synchronized
from .exact_model import BaseExactModel, make_ridge_penalty
from .polynomial_model import BasePolynomialModel


class BaseClassifier(BasePolynomialModel):
    """A model with one polynomial for each class, or a single one for two classes."""

    _estimator_kind = "classifier"

    def _get_classes(self) -> Array:
        """Return the stored array of classes, which must not be modified."""
        classes = self._fitted_state.classes
        assert classes is not None
        return classes

    @property
    def classes_(self) -> Array:
        """The class labels, sorted."""
        return self._get_classes().copy()

    def decision_function(self, X: Any) -> Array:
        """Evaluate the polynomials.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows,) for two classes, and otherwise (rows, classes)
            With two classes, a positive value stands for ``classes_[1]``.
        """
        values = self._evaluate_polynomial(X)
        return values[:, 0] if values.shape[1] == 1 else values

    def predict(self, X: Any) -> Array:
        """Return the class whose polynomial is largest.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._select_classes(self._evaluate_polynomial(X))

    def _select_classes(self, values: Array) -> Array:
        """Return the class for each row of the polynomials' values."""
        values = values[:, 0] if values.shape[1] == 1 else values
        class_indices = (values > 0).astype(np.intp) if values.ndim == 1 else values.argmax(axis=1)
        return np.asarray(self._get_classes()[class_indices])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy: the weighted fraction of rows that are labeled correctly.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        float
        """
        from ..metrics import accuracy_score

        labels = self._select_classes(self._evaluate_weighted_rows(X, sample_weight))
        return accuracy_score(y, labels, sample_weight=sample_weight)


class PolynomialClassifier(BaseClassifier, BaseExactModel):
    """Polynomial ridge regression on class indicators of ±1. The largest value wins.

    With two classes there is one polynomial, which is positive for ``classes_[1]``.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    alpha : float, default 1.0
        The strength of the penalty on `scaled_coef_`. 0 gives least squares.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        How the inputs are scaled before expansion, which defines the penalized coefficients.
        Accuracy does not depend on it.
    scale_terms : bool, default False
        Also standardize each expanded term, so that the penalty treats all terms alike.
    fit_intercept : bool, default True
        Whether the polynomials have a constant term.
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
        The coefficients, in the units of `X`.
    intercept_ : ndarray of shape (1,) or (classes,)
        The constant terms.
    scaled_coef_, scaled_intercept_
        The same polynomials in the scaled inputs.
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
    >>> x = [-3, -2, -0.5, 0, 0.5, 2, 3]
    >>> y = ["far", "far", "near", "near", "near", "far", "far"]
    >>> polyreg.PolynomialClassifier(2).fit(x, y).predict([0.2, -4]).tolist()
    ['near', 'far']
    """

    alpha: float

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 1.0,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_problem(self, schema: InputSchema) -> Problem:
        problem = super()._make_problem(schema)
        return problem._replace(penalty=make_ridge_penalty(self.alpha, None, problem))

    def _read_indicator_dataset(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None
    ) -> tuple[Dataset, Array]:
        """Return the rows with indicators as targets, and the classes; by default those in `y`."""
        self._check_target_given(y)
        inputs = read_columns(X, "X")
        labels = read_labels(y, "y")
        if classes is None:
            Dataset(inputs).check_not_empty()
            classes = find_classes(labels, "y")
        indicators = make_class_indicators(labels, classes)
        return self._read_dataset(inputs, indicators, sample_weight, verbose=self.verbose), classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the polynomials, discarding any earlier rows.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
            Labels of any one type that can be sorted.
        sample_weight : array of shape (rows,), optional
            An integer weight equals that many copies of the row.

        Returns
        -------
        self
        """
        dataset, classes = self._read_indicator_dataset(X, y, sample_weight, None)
        return self._fit_dataset(dataset, classes=classes)

    @synchronized
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals a `fit` on all the rows so far.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
        classes : array of shape (classes,), optional
            All the labels. The first call needs it, unless its `y` has each class.
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        self
        """
        if classes is not None:
            classes = find_classes(read_labels(classes, "classes"), "classes")
        if self._state is not None:
            previous_classes = self._get_classes()
            if classes is not None and classes.tolist() != previous_classes.tolist():
                raise ValueError(f"classes is not the same as before: {previous_classes.tolist()}")
            classes = previous_classes
        dataset, classes = self._read_indicator_dataset(X, y, sample_weight, classes)
        return self._partial_fit_dataset(dataset, classes=classes)
