"""The ridge estimator."""

from typing import Any

from .._data.columns import InputSchema
from .._solvers.problem import Problem
from .constrained_model import BaseConstrainedRegressor
from .exact_model import make_ridge_penalty


class PolynomialRidge(BaseConstrainedRegressor):
    """Polynomial ridge regression: minimizes Σ w r² + α‖c‖², where c is `scaled_coef_`.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    alpha : float, default 1.0
        The strength of the penalty. The intercept is not penalized.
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
        The coefficients, in the units of `X` and `y`.
    intercept_ : float or ndarray of shape (targets,)
        The constant term.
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
    >>> model = polyreg.PolynomialRidge(degree=2, alpha=0.1).fit([0, 1, 2, 3], [1, 2, 5, 10])
    >>> model.predict([4]).round(1)
    array([16.6])
    """

    alpha: float
    penalty_factor: Any

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 1.0,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        fixed_points: Any = None,
        shape: Any = None,
        shape_range: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_problem(self, schema: InputSchema) -> Problem:
        problem = super()._make_problem(schema)
        return problem._replace(
            penalty=make_ridge_penalty(self.alpha, self.penalty_factor, problem)
        )
