"""The lasso and elastic-net estimators."""

from operator import length_hint
from typing import Any

import numpy as np

from .._data.columns import InputSchema, TargetSchema
from .._results.state import DeferredSolution, ModelState
from .._solvers.problem import (
    CoordinateDescentInfo,
    CoordinateDescentOptions,
    ElasticNetPenalty,
    Problem,
)
from .._utils.arrays import Array
from .._utils.validation import (
    check_bool,
    check_integer,
    check_nonnegative_array,
    check_real,
)
from .exact_model import BaseExactRegressor, make_ridge_penalty

DEFAULT_TOL = CoordinateDescentOptions().tol
DEFAULT_MAX_ITER = CoordinateDescentOptions().max_iter
MAX_ITERATION_COUNT = 10**9
MAX_ALPHA_COUNT = 10**5


def check_alphas(alphas: Any) -> Array:
    """Check the parameter `alphas`. Its length is checked first, as it may be a long range."""
    if length_hint(alphas) > MAX_ALPHA_COUNT:
        raise ValueError(f"alphas has {len(alphas):,} values, and the limit is {MAX_ALPHA_COUNT:,}")
    return check_nonnegative_array("alphas", alphas)


def add_elastic_net_penalty(
    problem: Problem,
    *,
    alpha: Any,
    l1_ratio: Any,
    penalty_factor: Any,
    tol: Any,
    max_iter: Any,
    positive: Any,
) -> Problem:
    """Check the parameters of the penalty and the solver, and return `problem` with them."""
    ridge_penalty = make_ridge_penalty(alpha, penalty_factor, problem)
    penalty = ElasticNetPenalty(
        alpha=ridge_penalty.alpha,
        l1_ratio=check_real("l1_ratio", l1_ratio, maximum=1),
        factors=ridge_penalty.factors,
    )
    options = CoordinateDescentOptions(
        tol=check_real("tol", tol),
        max_iter=check_integer("max_iter", max_iter, minimum=1, maximum=MAX_ITERATION_COUNT),
        positive=check_bool("positive", positive),
    )
    return problem._replace(penalty=penalty, options=options)


class CoordinateDescentMixin:
    """The convergence diagnostics of a model that is fitted by coordinate descent."""

    @property
    def _fitted_state(self) -> ModelState:
        """Provided by the estimator, which precedes this mixin among the base classes."""
        raise NotImplementedError

    def _get_solver_info(self) -> CoordinateDescentInfo:
        """Return the diagnostics. At alpha = 0 the direct solver counts as 1 iteration."""
        state = self._fitted_state
        info = state.solution.info
        if isinstance(info, CoordinateDescentInfo):
            return info
        target_count = state.target_schema.column_count
        return CoordinateDescentInfo(np.ones(target_count, int), np.zeros(target_count))

    @property
    def n_iter_(self) -> Any:
        """The number of iterations: coordinate descent followed by an exact solve."""
        state = self._fitted_state
        max_iter = state.problem.options.max_iter
        counts = np.minimum(self._get_solver_info().iteration_counts, max_iter)
        return state.target_schema.squeeze_target_axis(counts)

    @property
    def dual_gap_(self) -> Any:
        """An upper bound on the distance of the objective from its minimum."""
        gaps = self._get_solver_info().duality_gaps.copy()
        return self._fitted_state.target_schema.squeeze_target_axis(gaps)


class BaseElasticNet(BaseExactRegressor, CoordinateDescentMixin):
    """The objective and warm start of the elastic net. The lasso has `l1_ratio` fixed at 1."""

    alpha: float
    l1_ratio: float = 1.0
    penalty_factor: Any
    tol: float
    max_iter: int
    positive: bool
    warm_start: bool

    def _make_problem(self, schema: InputSchema) -> Problem:
        return add_elastic_net_penalty(
            super()._make_problem(schema),
            alpha=self.alpha,
            l1_ratio=self.l1_ratio,
            penalty_factor=self.penalty_factor,
            tol=self.tol,
            max_iter=self.max_iter,
            positive=self.positive,
        )

    def _get_initial_coefficients(
        self, problem: Problem, target_schema: TargetSchema
    ) -> Array | None:
        previous = self._state
        if not check_bool("warm_start", self.warm_start) or previous is None:
            return None
        has_same_targets = previous.target_schema.column_count == target_schema.column_count
        if not has_same_targets or not problem.terms.has_same_terms(previous.problem.terms):
            return None
        if isinstance(previous.stored_solution, DeferredSolution):
            return previous.stored_solution.initial_coefficients
        coefficients = previous.compute_scaled_coefficients()
        coefficients[:, problem.terms.constant_index] = 0
        return coefficients


class PolynomialLasso(BaseElasticNet):
    """Polynomial lasso: minimizes Σ w r² / (2 Σ w) + α‖c‖₁, where c is `scaled_coef_`.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    alpha : float, default 1.0
        The strength of the penalty. The intercept is not penalized.
    tol : float, default 1e-8
        Every term's optimality condition holds to this fraction of its L1 penalty.
    max_iter : int, default 1000
        The maximum number of iterations. Each is coordinate descent followed by an exact solve
        on the non-zero terms.
    positive : bool, default False
        Constrain `scaled_coef_` to be non-negative.
    warm_start : bool, default False
        Start from the previous solution.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        How the inputs are scaled before expansion, which defines the penalized coefficients.
        Accuracy does not depend on it.
    scale_terms : bool, default False
        Also standardize each expanded term, so that the penalty treats all terms alike.
    penalty_factor : array of shape (terms,), optional
        A multiplier for each term's penalty; 0 leaves the term unpenalized.
    fit_intercept : bool, default True
        Whether the polynomial has a constant term.
    n_jobs : int, optional
        The number of threads. By default, those that CPU affinity and ``OMP_NUM_THREADS`` allow.
        It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,) or (targets, terms)
        The coefficients, in the units of `X` and `y`.
    intercept_ : float or ndarray of shape (targets,)
        The constant term.
    scaled_coef_, scaled_intercept_
        The same polynomial in the scaled inputs.
    n_iter_ : int or ndarray of shape (targets,)
        The number of iterations.
    dual_gap_ : float or ndarray of shape (targets,)
        An upper bound on the distance of the objective from its minimum.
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
    >>> x = np.linspace(-1, 1, 21)
    >>> model = polyreg.PolynomialLasso(degree=3, alpha=0.01).fit(x, 3 * x**2)
    >>> model.term_names_[model.scaled_coef_ != 0].tolist()
    ['x0^2']
    """

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 1.0,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        positive: bool = False,
        warm_start: bool = False,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


class PolynomialElasticNet(BaseElasticNet):
    """Polynomial elastic net: minimizes Σ w r² / (2 Σ w) + α ρ‖c‖₁ + α (1 − ρ)‖c‖² / 2.

    Here c is `scaled_coef_`, and ρ is `l1_ratio`.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    alpha : float, default 1.0
        The strength of the penalty. The intercept is not penalized.
    l1_ratio : float, default 0.5
        From 0, which is ridge, to 1, which is the lasso.
    tol : float, default 1e-8
        Every term's optimality condition holds to this fraction of its L1 penalty.
    max_iter : int, default 1000
        The maximum number of iterations. Each is coordinate descent followed by an exact solve
        on the non-zero terms.
    positive : bool, default False
        Constrain `scaled_coef_` to be non-negative.
    warm_start : bool, default False
        Start from the previous solution.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        How the inputs are scaled before expansion, which defines the penalized coefficients.
        Accuracy does not depend on it.
    scale_terms : bool, default False
        Also standardize each expanded term, so that the penalty treats all terms alike.
    penalty_factor : array of shape (terms,), optional
        A multiplier for each term's penalty; 0 leaves the term unpenalized.
    fit_intercept : bool, default True
        Whether the polynomial has a constant term.
    n_jobs : int, optional
        The number of threads. By default, those that CPU affinity and ``OMP_NUM_THREADS`` allow.
        It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,) or (targets, terms)
        The coefficients, in the units of `X` and `y`.
    intercept_ : float or ndarray of shape (targets,)
        The constant term.
    scaled_coef_, scaled_intercept_
        The same polynomial in the scaled inputs.
    n_iter_ : int or ndarray of shape (targets,)
        The number of iterations.
    dual_gap_ : float or ndarray of shape (targets,)
        An upper bound on the distance of the objective from its minimum.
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
    >>> x = np.linspace(-1, 1, 21)
    >>> model = polyreg.PolynomialElasticNet(degree=3, alpha=0.01).fit(x, 3 * x**2)
    >>> model.predict([0.5]).round(2)
    array([0.75])
    """

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.5,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        positive: bool = False,
        warm_start: bool = False,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())
