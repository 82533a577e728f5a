"""Polynomial regression by stochastic gradient descent."""

from typing import Any, Self

import numpy as np

from .._data.columns import InputSchema
from .._data.dataset import Dataset
from .._data.labels import COLUMN_VECTOR_MESSAGE
from .._results.state import ModelState
from .._solvers.problem import ElasticNetPenalty, Problem
from .._solvers.sgd import resume_sgd, solve_sgd
from .._solvers.sgd_setup import SGDOptions
from .._solvers.sgd_state import SGDState
from .._solvers.sgd_types import SGDResult
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from .._utils.locking import synchronized
from .._utils.validation import (
    check_bool,
    check_integer,
    check_option,
    check_random_state,
    check_real,
)
from ..exceptions import DataConversionWarning
from ..losses import Loss
from .polynomial_model import BaseRegressor

LOSS_NAMES = ("squared_error", "absolute_error", "huber", "quantile")
PENALTY_NAMES = (None, "l2", "l1", "elasticnet")
LEARNING_RATES = ("auto", "constant", "invscaling")
MAX_DRAWN_SEED = 2**31 - 1


class PolynomialSGD(BaseRegressor):
    """Polynomial regression by stochastic gradient descent (SGD), for one target.

    Minimizes the weighted mean loss plus a penalty on `scaled_coef_`.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    loss : {"squared_error", "absolute_error", "huber", "quantile"} or loss, default "squared_error"
        A name, or the corresponding object of `polyreg.losses`. The parameter of an object takes
        the place of `epsilon` or `quantile`.
    penalty : {None, "l2", "l1", "elasticnet"}, default None
        α‖c‖² / 2, α‖c‖₁ or their mix, where c is `scaled_coef_`.
    alpha : float, default 1e-4
        The strength α of the penalty.
    l1_ratio : float, default 0.15
        The fraction of L1 in "elasticnet".
    epsilon : float, optional
        The threshold of "huber", in the units of `y`. By default 1.345 robust standard deviations
        of the residuals or, at an explicit learning rate, a tenth of the median absolute deviation
        of `y`.
    quantile : float, default 0.5
        The quantile that "quantile" fits.
    learning_rate : {"auto", "constant", "invscaling"}, default "auto"
        "auto" takes implicit steps on decorrelated terms, scaled by the residuals: it needs no
        tuning and does not depend on units. The others are the textbook update at the rate `eta0`,
        or ``eta0 / t**power_t``.
    eta0 : float, default 0.01
        The initial rate of "constant" and "invscaling".
    power_t : float, default 0.25
        The decay exponent of "invscaling".
    batch_size : int or None, default 1
        The number of rows that one step averages over; None for all of them.
    max_iter : int, optional
        The maximum number of epochs. By default 1,000, or on small data enough to visit ten
        million rows, up to 100,000 epochs.
    tol : float or None, default 2e-3
        Stop when doubling the epochs changes the objective by less than `tol` times its value. An
        explicit learning rate uses another scale: for squared error the geometric mean of the
        first and the current value, and otherwise a third of the current one. None runs `max_iter`
        epochs.
    shuffle : bool, default True
        Whether each epoch visits the rows in a new random order.
    average : bool or int, default False
        At an explicit learning rate, return the mean of the coefficients over all steps, or from
        this step on. "auto" does its own averaging.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        Seeds the shuffling.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        The scaling of the inputs that defines `scaled_coef_`. An explicit learning rate takes its
        steps in those coefficients.
    scale_terms : bool, default False
        Whether `scaled_coef_` refers to terms that are standardized in turn.
    fit_intercept : bool, default True
        Whether to fit a constant term, which is not penalized.
    n_jobs : int, optional
        The number of threads for statistics and predictions; the steps are sequential. By default
        one for each available core.
    verbose : bool, default False
        Whether to show a progress bar, which requires tqdm.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficients, in the units of `X` and `y`.
    intercept_ : float
        The constant term.
    scaled_coef_ : ndarray of shape (terms,)
        The coefficients that the penalty applies to.
    scaled_intercept_ : float
        The constant that goes with `scaled_coef_`.
    powers_ : ndarray of shape (terms, inputs)
        The exponents of each term.
    term_names_ : ndarray of shape (terms,)
        The name of each term.
    loss_curve_ : ndarray of shape (n_iter_,)
        The mean loss of each epoch.
    n_iter_ : int
        The number of epochs.
    epsilon_ : float
        The threshold of the Huber loss.
    n_features_in_ : int
        The number of inputs.
    feature_names_in_ : ndarray of shape (inputs,)
        The names of the inputs, if `X` was a table with string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from polyreg import PolynomialSGD
    >>> x = np.linspace(-1, 1, 200)
    >>> y = 1 + 2 * x + 3 * x**2
    >>> y[::20] = 100
    >>> PolynomialSGD(2, loss="absolute_error").fit(x, y).coef_.round(1)
    array([2., 3.])
    """

    loss: str | Loss
    penalty: str | None
    alpha: float
    l1_ratio: float
    epsilon: float | None
    quantile: float
    learning_rate: str
    eta0: float
    power_t: float
    batch_size: int | None
    max_iter: int | None
    tol: float | None
    shuffle: bool
    average: bool | int
    random_state: Any

    def __init__(
        self,
        degree: int = 2,
        *,
        loss: str | Loss = "squared_error",
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        epsilon: float | None = None,
        quantile: float = 0.5,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.25,
        batch_size: int | None = 1,
        max_iter: int | None = None,
        tol: float | None = 2e-3,
        shuffle: bool = True,
        average: bool | int = False,
        random_state: Any = 0,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _make_problem(self, schema: InputSchema) -> Problem:
        """Check the parameters of the terms and of the penalty."""
        penalty_name = check_option("penalty", self.penalty, PENALTY_NAMES)
        alpha = check_real("alpha", self.alpha)
        l1_ratio = check_real("l1_ratio", self.l1_ratio, maximum=1)
        problem = self._make_unpenalized_problem(schema, self.degree)
        if penalty_name is None:
            return problem
        l1_ratio = {"l2": 0.0, "l1": 1.0, "elasticnet": l1_ratio}[penalty_name]
        return problem._replace(penalty=ElasticNetPenalty(alpha=alpha, l1_ratio=l1_ratio))

    def _make_options(self) -> SGDOptions:
        """Check the parameters of the loss and of the steps."""
        loss = self.loss
        loss_parameters = loss.get_parameters() if isinstance(loss, Loss) else {}
        loss_name = check_option("loss", loss.name if isinstance(loss, Loss) else loss, LOSS_NAMES)
        epsilon = loss_parameters.get("epsilon", self.epsilon)
        quantile = loss_parameters.get("quantile", self.quantile)
        if isinstance(self.average, bool | np.bool_):
            average_start = int(self.average)
        else:
            average_start = check_integer("average", self.average, minimum=0)
        batch_size = self.batch_size
        if batch_size is not None:
            batch_size = check_integer("batch_size", batch_size, minimum=1)
        return SGDOptions(
            loss_name=loss_name,
            epsilon=None if epsilon is None else check_real("epsilon", epsilon, exclusive=True),
            quantile=check_real("quantile", quantile, maximum=1, exclusive=True),
            learning_rate=check_option("learning_rate", self.learning_rate, LEARNING_RATES),
            eta0=check_real("eta0", self.eta0, exclusive=True),
            power_t=check_real("power_t", self.power_t),
            batch_size=batch_size,
            average_start=average_start or None,
            shuffle=check_bool("shuffle", self.shuffle),
        )

    def _draw_seed(self) -> int:
        """Return the seed of a new fit. An integer `random_state` avoids importing numpy.random."""
        if type(self.random_state) is int:
            return check_integer("random_state", self.random_state, minimum=0)
        return int(check_random_state(self.random_state).randint(MAX_DRAWN_SEED))

    def _read_single_target_dataset(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        """Read the rows, and check that `y` has one column. The progress bar counts epochs only."""
        dataset = self._read_dataset(X, y, sample_weight, verbose=False)
        targets = dataset.targets
        assert targets is not None
        if targets.column_count != 1:
            raise ValueError(
                f"y has {targets.column_count} columns, but PolynomialSGD fits only one"
            )
        if not targets.is_1d:
            warn_at_caller(COLUMN_VECTOR_MESSAGE, DataConversionWarning)
        return dataset

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run SGD from zero until `tol` or `max_iter` is reached.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If an explicit learning rate makes the iterates diverge.

        Warns
        -----
        ConvergenceWarning
            If `max_iter` is reached before `tol`.
        """
        dataset = self._read_single_target_dataset(X, y, sample_weight)
        tol = None if self.tol is None else check_real("tol", self.tol)
        max_iter = self.max_iter
        if max_iter is not None:
            max_iter = check_integer("max_iter", max_iter, minimum=1)
        problem = self._make_problem(dataset.inputs.get_input_schema())
        result = solve_sgd(
            dataset,
            problem,
            self._make_options(),
            seed=self._draw_seed(),
            tol=tol,
            max_iter=max_iter,
            verbose=check_bool("verbose", self.verbose),
        )
        return self._store_result(result, dataset, problem, previous=None)

    @synchronized
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows, from where the last call stopped.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If an explicit learning rate makes the iterates diverge.
        """
        dataset = self._read_single_target_dataset(X, y, sample_weight)
        if dataset.has_zero_total_weight():
            return self
        previous = self._state
        problem = self._make_problem(dataset.inputs.get_input_schema())
        if previous is not None:
            self._check_next_chunk(previous, problem, dataset)
        result = resume_sgd(
            dataset,
            problem,
            self._make_options(),
            previous=previous.sgd_state if previous else None,
            seed=0 if previous else self._draw_seed(),
        )
        return self._store_result(result, dataset, problem, previous=previous)

    def _store_result(
        self, result: SGDResult, dataset: Dataset, problem: Problem, *, previous: ModelState | None
    ) -> Self:
        """Replace the fitted state. The schemas are those of the first chunk."""
        assert dataset.targets is not None
        target_schema = dataset.targets.get_target_schema()._replace(is_1d=True)
        self._state = ModelState(
            schema=previous.schema if previous else dataset.inputs.get_input_schema(),
            target_schema=previous.target_schema if previous else target_schema,
            problem=problem,
            solution=result.solution,
            sgd_state=result.state,
        )
        return self

    @property
    def _sgd_state(self) -> SGDState:
        state = self._fitted_state.sgd_state
        assert state is not None
        return state

    def _compute_mean_prediction(self) -> Array:
        if self._sgd_state.mean_prediction is not None:
            return np.array([self._sgd_state.mean_prediction])
        polynomial = self._fitted_state.solution.polynomial
        coefficients = polynomial.shift_coefficients(polynomial.normalization.input_origin)[0]
        return np.asarray(coefficients @ self._sgd_state.term_mean)

    @property
    def loss_curve_(self) -> Array:
        """For each epoch, the mean loss of the rows, each evaluated just before its step."""
        return np.array(self._sgd_state.loss_curve)

    @property
    def n_iter_(self) -> int:
        """The number of epochs."""
        return len(self._sgd_state.loss_curve)

    @property
    def epsilon_(self) -> float:
        """The threshold of the Huber loss, in the units of `y`."""
        return self._sgd_state.epsilon
