"""The cross-validated ridge and lasso estimators."""

from numbers import Integral
from typing import Any

from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._gram.row_passes import compute_gram_statistics
from .._gram.source import DatasetSource, GramSource
from .._model_selection.alpha_grids import (
    LASSO_ALPHA_COUNT,
    LassoCurve,
    RidgeCurve,
    ValidationCurve,
)
from .._model_selection.grid_search import Validator
from .._solvers.dispatch import solve_lasso_path
from .._solvers.lasso_gram import AlphaGrid
from .._solvers.problem import ElasticNetPenalty, Problem, RidgePenalty
from .._utils.validation import check_integer, check_real
from .cross_validated_model import BaseCrossValidatedModel, find_largest_tall_terms
from .elastic_net import MAX_ALPHA_COUNT, CoordinateDescentMixin, check_alphas


class PolynomialRidgeCV(BaseCrossValidatedModel):
    """`PolynomialRidge` at the degree and alpha with the least cross-validated squared error.

    Parameters
    ----------
    degrees : int or sequence of int, default (1, 2, 3)
        The degrees to score.
    alphas : array, optional
        The alphas to score; 0 is least squares. By default, a grid that follows the sizes of the
        terms and the weights, and is extended while the error still improves at an end.
    cv : int, "loo", splitter or iterable of (train, test) indices, default 5
        An integer shuffles the rows, as ``KFold(cv, shuffle=True, random_state=random_state)``.
        "loo" is leave-one-out in closed form, with the scaler fitted to all rows.
    random_state : int, generator or None, default 0
        The seed of that shuffle.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degrees`.
    scaler : {"standard", "minmax", None}, default "standard"
        How the inputs are scaled before expansion, which defines the penalized coefficients.
        It is fitted to the training rows of each split.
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
    degree_ : int
        The selected degree.
    alpha_ : float
        The selected alpha.
    cv_results_ : dict
        The score of each candidate on each split, in the format of `GridSearchCV`.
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
    >>> import numpy as np, polyreg
    >>> x = np.linspace(-1, 1, 50)
    >>> polyreg.PolynomialRidgeCV(degrees=range(6), alphas=[0, 1]).fit(x, x - x**3).degree_
    3
    """

    def __init__(
        self,
        degrees: Any = (1, 2, 3),
        *,
        alphas: Any = None,
        cv: Any = 5,
        random_state: Any = 0,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_penalty(self) -> RidgePenalty:
        return RidgePenalty(0.0)

    def _make_curve(
        self, problem: Problem, source: GramSource, statistics: ColumnStatistics
    ) -> ValidationCurve:
        if self.alphas is None:
            return RidgeCurve(problem, statistics)
        return ValidationCurve(problem, check_alphas(self.alphas))

    def _make_validator(
        self, dataset: Dataset, problems: list[Problem], *, X: Any, y: Any, groups: Any
    ) -> tuple[Validator, GramSource]:
        if not (isinstance(self.cv, str) and self.cv == "loo"):
            return super()._make_validator(dataset, problems, X=X, y=y, groups=groups)
        if groups is not None:
            raise ValueError('cv="loo" leaves out single rows: with groups, use LeaveOneGroupOut')
        from .._model_selection.leave_one_out import LeaveOneOutValidator

        terms = find_largest_tall_terms(problems, dataset.row_count)
        source = DatasetSource(dataset)
        if terms is not None:
            statistics = compute_gram_statistics(dataset, terms, use_double_double=False)
            source = DatasetSource(dataset, statistics)
        return LeaveOneOutValidator(source, is_verbose=self.verbose), source


class PolynomialLassoCV(BaseCrossValidatedModel, CoordinateDescentMixin):
    """`PolynomialLasso` at the degree and alpha with the least cross-validated squared error.

    Parameters
    ----------
    degrees : int or sequence of int, default (1, 2, 3)
        The degrees to score.
    alphas : array or int, optional
        The alphas to score. By default, for each degree, 100 values (or this many) from the
        smallest alpha that zeroes every term down to 1e-4 of it, or to 1e-2 of it if there are
        fewer rows than terms. That grid is extended while smaller alphas may have a lower error.
    l1_ratio : float, default 1.0
        Below 1, the penalty is that of `PolynomialElasticNet`.
    cv : int, splitter or iterable of (train, test) indices, default 5
        An integer shuffles the rows, as ``KFold(cv, shuffle=True, random_state=random_state)``.
    random_state : int, generator or None, default 0
        The seed of that shuffle.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degrees`.
    scaler : {"standard", "minmax", None}, default "standard"
        How the inputs are scaled before expansion, which defines the penalized coefficients.
        It is fitted to the training rows of each split.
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
    degree_ : int
        The selected degree.
    alpha_ : float
        The selected alpha.
    cv_results_ : dict
        The score of each candidate on each split, in the format of `GridSearchCV`.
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
    >>> x = np.linspace(-1, 1, 50)
    >>> model = polyreg.PolynomialLassoCV().fit(x, x - x**3)
    >>> model.degree_
    3
    >>> model.predict([0.5]).round(2)
    array([0.37])
    """

    l1_ratio: float

    def __init__(
        self,
        degrees: Any = (1, 2, 3),
        *,
        alphas: Any = None,
        l1_ratio: float = 1.0,
        cv: Any = 5,
        random_state: Any = 0,
        terms: Any = "all",
        scaler: str | None = "standard",
        scale_terms: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_penalty(self) -> ElasticNetPenalty:
        return ElasticNetPenalty(0.0, check_real("l1_ratio", self.l1_ratio, maximum=1))

    def _make_curve(
        self, problem: Problem, source: GramSource, statistics: ColumnStatistics
    ) -> ValidationCurve:
        alpha_count = LASSO_ALPHA_COUNT
        if isinstance(self.alphas, Integral):
            alpha_count = check_integer("alphas", self.alphas, minimum=1, maximum=MAX_ALPHA_COUNT)
        elif self.alphas is not None:
            return ValidationCurve(problem, check_alphas(self.alphas))
        (alpha_max,) = solve_lasso_path(source, problem, AlphaGrid(1, 1.0)).alphas
        return LassoCurve(problem, statistics, alpha_max=alpha_max, alpha_count=alpha_count)
