"""The quantile-regression estimator."""

from typing import Any, NoReturn, Self

import numpy as np

from .._data.columns import TargetSchema
from .._data.conversion import read_columns
from .._solvers.quantile import solve_quantiles
from .._solvers.quantile_solver import QuantileOptions
from .._utils.validation import check_real
from .iterative_model import BaseIterativeRegressor


class PolynomialQuantile(BaseIterativeRegressor):
    """Exact polynomial quantile regression: minimizes Σ w max(τ r, (τ − 1) r) for the quantile τ.

    About a fraction τ of the weight lies below the fit. The median, τ = 0.5, has the least mean
    absolute error.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term.
    quantile : float or sequence of float, default 0.5
        Between 0 and 1, exclusive. With a sequence, the model has one polynomial for each
        quantile, as if `y` had that many columns.
    tol : float, default 1e-12
        Stop when the duality gap is below this fraction of the loss.
    max_iter : int, default 200
        The maximum number of interior-point iterations in each subproblem.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        The scaling of the inputs that `scaled_coef_` refers to. The fit does not depend on it.
    fit_intercept : bool, default True
        Whether the polynomial has a constant term.
    n_jobs : int, optional
        The number of threads. By default, those that CPU affinity and ``OMP_NUM_THREADS`` allow.
        It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,) or (quantiles, terms)
        The coefficients, in the units of `X` and `y`. 0 for a dependent term.
    intercept_ : float or ndarray of shape (quantiles,)
        The constant term.
    n_iter_ : int
        The number of interior-point iterations, for the quantile that needed most.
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
    >>> x = [0, 0, 0, 1, 1, 1]
    >>> y = [1, 2, 9, 3, 5, 40]
    >>> model = polyreg.PolynomialQuantile(1, quantile=[0.1, 0.5, 0.9]).fit(x, y)
    >>> model.predict([1]).round(6)
    array([[ 3.,  5., 40.]])
    """

    quantile: Any

    def __init__(
        self,
        degree: int = 2,
        *,
        quantile: Any = 0.5,
        tol: float = 1e-12,
        max_iter: int = 200,
        terms: Any = "all",
        scaler: str | None = "standard",
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _fit_from_partitions(self, *arguments: Any) -> NoReturn:
        """Refuse Dask partitions."""
        raise TypeError(
            "PolynomialQuantile cannot be fitted on Dask partitions, since it keeps a state for "
            "each row: pass the rows to its fit method, in memory or as a memory-mapped array"
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a polynomial for each quantile.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            An integer weight equals that many copies of the row.

        Returns
        -------
        self

        Warns
        -----
        ConvergenceWarning
            If `max_iter` is reached before `tol`.
        """
        is_single = type(self.quantile) is float or np.ndim(self.quantile) == 0
        quantiles = tuple(
            check_real("quantile", quantile, maximum=1, exclusive=True)
            for quantile in ([self.quantile] if is_single else self.quantile)
        )
        if not quantiles:
            raise ValueError("quantile is empty: give at least one number between 0 and 1")
        tol, max_iter = self._check_stopping_rule()
        dataset = self._read_dataset(X, y, sample_weight, verbose=False)
        assert dataset.targets is not None
        target_schema = self._check_single_target(dataset.targets.get_target_schema())
        if not is_single:
            target_schema = TargetSchema(
                len(quantiles),
                is_1d=False,
                column_types=(target_schema.get_column_type(0),) * len(quantiles),
            )
        schema = dataset.inputs.get_input_schema()
        problem = self._make_unpenalized_problem(schema, self.degree)
        options = QuantileOptions(quantiles, tol, max_iter, verbose=bool(self.verbose))
        result = solve_quantiles(dataset, problem, options)
        return self._store_result(result, problem, schema, target_schema)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R² of the predictions, averaged over the quantiles.

        To compare fits of one quantile, use the pinball loss, `polyreg.losses.Quantile`.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        float
        """
        from ..metrics import r2_score

        predictions = self.predict(X)
        target_schema = self._fitted_state.target_schema
        target_type = target_schema.column_types and (target_schema.get_column_type(0),)
        single_schema = TargetSchema(1, is_1d=True, column_types=target_type)
        single_schema.check_columns(read_columns(y, "y"), allow_renaming=True)
        columns = [predictions] if predictions.ndim == 1 else list(predictions.T)
        scores = [r2_score(y, column, sample_weight=sample_weight) for column in columns]
        return float(np.mean(scores))
