"""The least-squares estimator, and its statistical inference."""

from typing import TYPE_CHECKING, Any

from .._data.columns import InputSchema
from .._solvers.problem import LeastSquaresInfo, Problem
from .._utils.arrays import Array
from .._utils.validation import check_bool
from .constrained_model import BaseConstrainedRegressor

if TYPE_CHECKING:
    from .._results.anova import AnovaTable
    from .._results.diagnostics import Diagnostics
    from .._results.inference import Inference
    from .._results.regression_summary import RegressionSummary


class PolynomialRegression(BaseConstrainedRegressor):
    """Polynomial least squares: minimizes Σ w r².

    In standard errors and intervals, weights are precisions: a row has variance σ² / w.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        The scaling of the inputs that `scaled_coef_` refers to. Accuracy does not depend on it.
    fit_intercept : bool, default True
        Whether the polynomial has a constant term.
    absolute_sigma : bool, default False
        If true, the weights are exactly 1 / variance: σ is 1 and is not estimated, as in SciPy's
        `curve_fit`. Tests and intervals then use the normal distribution.
    fixed_points : list of (x, y) pairs, optional
        Points that the polynomial passes through exactly. `x` is a number or a row.
    shape : str or tuple of str, optional
        For one input: "increasing", "decreasing", "convex", "concave" or "nonnegative".
    shape_range : (low, high), optional
        The interval on all of which `shape` holds. By default, the fitted range.
    n_jobs : int, optional
        The number of threads. By default, those that CPU affinity and ``OMP_NUM_THREADS`` allow.
        It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,) or (targets, terms)
        The coefficients, in the units of `X` and `y`. A term that depends on earlier terms has 0.
    intercept_ : float or ndarray of shape (targets,)
        The constant term.
    coef_stderr_, intercept_stderr_
        Their standard errors; NaN for a dependent term.
    covariance_ : ndarray of shape (coefficients, coefficients), or with a leading axis of targets
        The covariance matrix of the intercept, if there is one, followed by `coef_`.
    residual_std_ : float or ndarray of shape (targets,)
        The estimate of σ. With `absolute_sigma`, the square root of the reduced χ².
    rank_ : int
        The number of independent terms, not counting the intercept.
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
    >>> model = polyreg.PolynomialRegression(degree=2)
    >>> model = model.fit([0, 1, 2, 3, 4], [1.1, 1.9, 5.2, 9.8, 17.1])
    >>> model.coef_.round(2), model.coef_stderr_.round(2)
    (array([-0.1 ,  1.02]), array([0.25, 0.06]))
    >>> model.predict([5]).round(1)
    array([26.1])
    """

    absolute_sigma: bool = False

    def __init__(
        self,
        degree: int = 2,
        *,
        terms: Any = "all",
        scaler: str | None = "standard",
        fit_intercept: bool = True,
        absolute_sigma: bool = False,
        fixed_points: Any = None,
        shape: Any = None,
        shape_range: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        # `_store_parameters(locals())` would add a tenth to the time of a small fit.
        self.degree = degree
        self.terms = terms
        self.scaler = scaler
        self.fit_intercept = fit_intercept
        self.absolute_sigma = absolute_sigma
        self.fixed_points = fixed_points
        self.shape = shape
        self.shape_range = shape_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_problem(self, schema: InputSchema) -> Problem:
        problem = super()._make_problem(schema)
        if self.absolute_sigma is False:
            return problem
        return problem._replace(absolute_sigma=check_bool("absolute_sigma", self.absolute_sigma))

    @property
    def rank_(self) -> int | None:
        """The number of independent terms, not counting the intercept."""
        state = self._fitted_state
        info = state.solution.info
        if not isinstance(info, LeastSquaresInfo):
            return None
        return info.rank - state.problem.terms.has_intercept

    @property
    def _inference(self) -> "Inference":
        from .._results.inference import Inference

        return self._fitted_state.get_derived(Inference)

    @property
    def residual_std_(self) -> Any:
        """The estimated standard deviation of a row of weight 1."""
        inference = self._inference
        return inference.target_schema.squeeze_target_axis(inference.residual_std.copy())

    @property
    def coef_stderr_(self) -> Any:
        """The standard errors of `coef_`; NaN for dependent terms."""
        inference = self._inference
        stderr = inference.stderr[:, inference.terms.column_indices]
        return inference.target_schema.squeeze_target_axis(stderr)

    @property
    def intercept_stderr_(self) -> Any:
        """The standard error of `intercept_`; NaN without an intercept."""
        inference = self._inference
        stderr = inference.stderr[:, inference.terms.constant_index].copy()
        return inference.target_schema.squeeze_target_axis(stderr)

    @property
    def covariance_(self) -> Any:
        """The covariance matrix of the intercept, if there is one, followed by `coef_`."""
        inference = self._inference
        return inference.target_schema.squeeze_target_axis(inference.compute_covariance())

    def summary(self, level: float = 0.95, units: str = "original") -> "RegressionSummary":
        """Compute the estimates, tests and confidence intervals of the terms. Needs SciPy.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the intervals.
        units : {"original", "coded"}, default "original"
            "coded" maps each input's fitted range to -1..1, so that effects can be compared.

        Returns
        -------
        RegressionSummary
            Print it, show it in a notebook, or read its attributes.
        """
        from .._results.regression_summary import RegressionSummary

        return RegressionSummary(self._inference, level=level, units=units)

    def compute_anova(self) -> "AnovaTable":
        """Test what each degree adds to the lower degrees, by sequential F tests. Needs SciPy.

        Returns
        -------
        AnovaTable
            With the attributes `sources`, `dof`, `sum_of_squares`, `mean_square`, `f` and `p`.
        """
        from .._results.anova import AnovaTable

        return AnovaTable(self._inference)

    def compute_diagnostics(self, X: Any, y: Any, sample_weight: Any = None) -> "Diagnostics":
        """Compute the influence of each fitted row, and test for lack of fit. Needs SciPy.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
            All three as the model was fitted on them, in any order of the rows.

        Returns
        -------
        Diagnostics
            With the attributes `residuals`, `leverage`, `studentized_residuals`, `cooks_distance`,
            `press`, `predicted_r2`, `hc3_stderr`, `lack_of_fit_f` and `lack_of_fit_p`.
        """
        from .._results.diagnostics import Diagnostics

        dataset = self._read_dataset(self._read_inputs(X), y, sample_weight, verbose=False)
        return Diagnostics(self._inference, dataset, X.index if hasattr(X, "iloc") else None)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> tuple[Array, Array]:
        """Compute pointwise bands around the predictions. Needs SciPy.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        level : float, default 0.95
            The confidence level.
        kind : {"prediction", "confidence"}
            A band for a new observation, or for the curve itself.
        sample_weight : float or array of shape (rows,), optional
            The new rows' weights. A prediction band after a weighted fit needs them.

        Returns
        -------
        lower, upper : ndarray, shaped as the result of `predict`
        """
        return self._inference.compute_interval(
            self._read_new_rows(X), level=level, kind=kind, sample_weight=sample_weight
        )

    def inverse_predict_interval(
        self,
        y: Any,
        level: float = 0.95,
        replicate_count: int = 1,
        sample_weight: Any = None,
        *,
        bounds: Any = None,
        out_of_range: str = "raise",
    ) -> tuple[Any, Any]:
        """For one input, find the range of x whose prediction band holds each y. Needs SciPy.

        Parameters
        ----------
        y : float or array of shape (rows,)
            New readings.
        level : float, default 0.95
            The confidence level.
        replicate_count : int, default 1
            The number of readings of which each `y` is the mean.
        sample_weight : float or array of shape (rows,), optional
            The weight of a single reading. It is needed after a weighted fit.
        bounds : (lower, upper), optional
            The range in which `inverse_predict` searches. An interval is also cut off there.
        out_of_range : {"raise", "nan"}, default "raise"
            What to do with a value for which `inverse_predict` finds no root.

        Returns
        -------
        lower, upper : shaped as the result of `inverse_predict`
            A limit is infinite (for dates, NaT) if the reading never leaves the band on that side.
        """
        from .._results.inverse_interval import predict_inverse_interval

        return predict_inverse_interval(
            self._fitted_state,
            y,
            level=level,
            replicate_count=replicate_count,
            sample_weight=sample_weight,
            bounds=bounds,
            out_of_range=out_of_range,
            executor=self._get_executor(),
        )
