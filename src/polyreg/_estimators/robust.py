"""The robust estimator: M-estimation with the Huber or bisquare loss."""

from typing import Any, Self

import numpy as np

from .._data.columns import InputSchema, TargetSchema
from .._results.inference import Inference, InferenceUnavailableError
from .._solvers.iteration_record import ROBUST_LOSS_NAMES, RobustScale
from .._solvers.least_squares_start import InMemoryRows, Rows
from .._solvers.robust import RobustOptions, compute_robust_weights, solve_robust
from .._utils.arrays import Array
from .._utils.validation import check_option, check_real
from .iterative_model import BaseIterativeRegressor

# The thresholds at which the estimates have 95% of least squares' efficiency for normal errors.
DEFAULT_THRESHOLDS = {"huber": 1.345, "bisquare": 4.685}


class PolynomialRobust(BaseIterativeRegressor):
    """Polynomial regression that resists outliers in `y`.

    Minimizes Σ w s² ρ(r / s) + α‖c‖² / 2, where c is `scaled_coef_` and the scale s is
    median(|r|) / 0.6745 at the solution. For small residuals ρ(u) is u² / 2. With ``alpha=0`` this
    is the estimate of statsmodels' ``RLM``.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    loss : {"huber", "bisquare"}, default "huber"
        "huber" bounds the influence of a large residual. "bisquare" gives it no influence at all;
        that loss is not convex, and the fit is the minimum that is reached from least squares.
    threshold : float, optional
        The residual, in units of s, beyond which Huber's loss is linear and the bisquare loss is
        constant. By default 1.345 and 4.685.
    alpha : float, default 0.0
        The strength of the penalty, on the scale of `PolynomialRidge`'s.
    tol : float, default 1e-9
        Stop when a step changes the fitted values by less than this fraction of s.
    max_iter : int, default 1000
        The maximum number of iterations.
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
    coef_ : ndarray of shape (terms,)
        The coefficients, in the units of `X` and `y`. 0 for a dependent term.
    intercept_ : float
        The constant term.
    scale_ : float
        The scale s, in the units of `y`. 0 if the polynomial passes through most rows.
    coef_stderr_, intercept_stderr_ : ndarray of shape (terms,), float
        Huber's standard errors, for ``alpha=0``. NaN for a dependent term.
    n_iter_ : int
        The number of iterations.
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
    >>> import numpy as np, polyreg
    >>> x = np.arange(20.0)
    >>> y = 1 + 2 * x + 3 * x**2
    >>> y[7] = 1000
    >>> model = polyreg.PolynomialRobust(2).fit(x, y)
    >>> model.coef_.round(9)
    array([2., 3.])
    >>> np.flatnonzero(model.compute_robust_weights(x, y) < 0.5)
    array([7])
    """

    loss: str
    threshold: float | None
    alpha: float

    def __init__(
        self,
        degree: int = 2,
        *,
        loss: str = "huber",
        threshold: float | None = None,
        alpha: float = 0.0,
        tol: float = 1e-9,
        max_iter: int = 1000,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_options(self) -> RobustOptions:
        loss_name = check_option("loss", self.loss, ROBUST_LOSS_NAMES)
        threshold = DEFAULT_THRESHOLDS[loss_name]
        if self.threshold is not None:
            threshold = check_real("threshold", self.threshold, exclusive=True)
        tol, max_iter = self._check_stopping_rule()
        return RobustOptions(loss_name, threshold, tol, max_iter, verbose=bool(self.verbose))

    def _fit_rows(self, rows: Rows, schema: InputSchema, target_schema: TargetSchema) -> Self:
        """Fit rows in memory or Dask partitions."""
        target_schema = self._check_single_target(target_schema)
        problem = self._make_ridge_problem(schema, self.alpha)
        result = solve_robust(rows, problem, self._make_options())
        return self._store_result(result, problem, schema, target_schema)

    def _fit_from_partitions(self, partitions: Any, schema: InputSchema, classes: None) -> Self:
        target_schema = partitions.read_empty_dataset().targets.get_target_schema()
        return self._fit_rows(partitions, schema, target_schema)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the polynomial and the scale.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            An integer weight equals that many copies of the row, also in the median.

        Returns
        -------
        self

        Warns
        -----
        ConvergenceWarning
            If `max_iter` is reached before `tol`.
        """
        dataset = self._read_dataset(X, y, sample_weight, verbose=False)
        assert dataset.targets is not None
        return self._fit_rows(
            InMemoryRows(dataset),
            dataset.inputs.get_input_schema(),
            dataset.targets.get_target_schema(),
        )

    @property
    def _robust_scale(self) -> RobustScale:
        robust_scale = self._iteration_record.robust_scale
        assert robust_scale is not None
        return robust_scale

    @property
    def scale_(self) -> float:
        """The scale of the residuals: their median magnitude, divided by 0.6745."""
        return self._robust_scale.scale

    def _get_stderr(self) -> Array:
        """Return the standard error of each column's coefficient."""
        state = self._fitted_state
        if state.problem.alpha:
            raise InferenceUnavailableError("standard errors need a fit with alpha=0")
        return np.asarray(state.get_derived(Inference).stderr[0])

    @property
    def coef_stderr_(self) -> Array:
        """The standard error of each element of `coef_`; NaN for a dependent term."""
        return np.asarray(self._get_stderr()[self._fitted_state.problem.terms.column_indices])

    @property
    def intercept_stderr_(self) -> float:
        """The standard error of `intercept_`; NaN if there is no intercept."""
        return float(self._get_stderr()[self._fitted_state.problem.terms.constant_index])

    def compute_robust_weights(self, X: Any, y: Any) -> Array:
        """Compute the weight ψ(u) / u that the loss gives to each row, for u = r / `scale_`.

        It is 1 for a row on the polynomial and tends to 0 for an outlier.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)

        Returns
        -------
        ndarray of shape (rows,)
        """
        state = self._fitted_state
        dataset = self._read_dataset(self._read_inputs(X), y, None, verbose=False)
        assert dataset.targets is not None
        state.target_schema.check_columns(dataset.targets, allow_renaming=True)
        return compute_robust_weights(dataset, state.solution, self._robust_scale)
