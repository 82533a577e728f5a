"""What all polynomial models share: reading the arguments, and using the fitted polynomial."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._basis.terms import make_terms
from .._data.columns import ColumnBlocks, InputSchema
from .._data.conversion import read_columns, read_weights
from .._data.dataset import Dataset
from .._results.state import ModelState
from .._solvers.problem import Problem, Solution
from .._utils.arrays import Array
from .._utils.parallel import DEFAULT_EXECUTOR, Executor
from .._utils.validation import check_bool, check_option
from .base import BaseEstimator
from .curve_methods import CurveMethodsMixin
from .export_methods import ExportMethodsMixin
from .surface_methods import SurfaceMethodsMixin

SCALERS = ("standard", "minmax", None)
# Only in the smallest problems do the parameter checks take a noticeable part of a fit.
MAX_CACHED_INPUTS_TIMES_DEGREE = 32


def _check_problem(
    input_count: int, degree: Any, terms: Any, fit_intercept: Any, scaler: Any, scale_terms: Any
) -> Problem:
    """Return the unpenalized problem that these parameters specify."""
    return Problem(
        make_terms(input_count, degree, terms, check_bool("fit_intercept", fit_intercept)),
        check_option("scaler", scaler, SCALERS),
        check_bool("scale_terms", scale_terms),
    )


_get_cached_problem = lru_cache(maxsize=32, typed=True)(_check_problem)


class BasePolynomialModel(BaseEstimator[ModelState], SurfaceMethodsMixin, ExportMethodsMixin):
    """A model whose fitted state is one polynomial for each target."""

    degree: int
    terms: Any
    scaler: str | None
    scale_terms: bool = False
    fit_intercept: bool
    n_jobs: int | None
    verbose: bool

    def _make_unpenalized_problem(self, schema: InputSchema, degree: Any) -> Problem:
        """Check the parameters that all models have."""
        input_count = schema.column_count
        terms = self.terms
        options = (self.fit_intercept, self.scaler, self.scale_terms)
        if not isinstance(terms, str):
            from .._basis.term_names import resolve_term_names

            terms = resolve_term_names(terms, schema)
        elif type(degree) is int and input_count * degree <= MAX_CACHED_INPUTS_TIMES_DEGREE:
            try:
                return _get_cached_problem(input_count, degree, terms, *options)
            except TypeError:
                pass  # an unhashable option, which the uncached call reports
        return _check_problem(input_count, degree, terms, *options)

    def _get_executor(self, *, verbose: bool = False) -> Executor:
        if self.n_jobs is None and not verbose:
            return DEFAULT_EXECUTOR
        return Executor(self.n_jobs, verbose)

    def _check_target_given(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )

    def _read_dataset(self, X: Any, y: Any, sample_weight: Any, *, verbose: bool) -> Dataset:
        """Convert the arguments of `fit`. `X` and `y` may be ColumnBlocks already."""
        inputs = X if type(X) is ColumnBlocks else read_columns(X, "X")
        self._check_target_given(y)
        targets = y if type(y) is ColumnBlocks else read_columns(y, "y")
        weights = read_weights(sample_weight, inputs.row_count)
        return Dataset(inputs, targets, weights, self._get_executor(verbose=verbose))

    def _read_new_rows(self, X: Any) -> Dataset:
        """Convert rows to evaluate, which must have the columns of the fit."""
        return Dataset(self._read_inputs(X), executor=self._get_executor())

    def _check_next_chunk(self, state: ModelState, problem: Problem, dataset: Dataset) -> None:
        """Raise ValueError unless `partial_fit` can add `dataset` to `state`."""
        state.schema.check_columns(dataset.inputs, self)
        assert dataset.targets is not None
        state.target_schema.check_columns(dataset.targets)
        if not problem.terms.has_same_terms(state.problem.terms):
            raise ValueError(
                "degree, terms or fit_intercept changed since the last chunk: call fit"
            )

    def _evaluate_polynomial(self, X: Any) -> Array:
        state = self._state
        if state is not None and type(X) is np.ndarray and state.accepts_plain_arrays:
            solution = state.stored_solution
            if type(solution) is Solution:
                values = solution.polynomial.predict_small_array(X, state.target_schema.is_1d)
                if values is not None:
                    return values
        dataset = self._read_new_rows(X)
        state = self._fitted_state
        return state.solution.polynomial.predict(dataset, is_1d=state.target_schema.is_1d)

    def _evaluate_weighted_rows(self, X: Any, sample_weight: Any) -> Array:
        """Evaluate for a score. Rows of weight 0 get 0, as the polynomial may overflow there."""
        dataset = self._read_new_rows(X)
        weights = read_weights(sample_weight, dataset.row_count)
        state = self._fitted_state
        polynomial = state.solution.polynomial
        is_1d = state.target_schema.is_1d
        if weights is None or weights.blocks[0].all():
            return polynomial.predict(dataset, is_1d=is_1d)
        Dataset(dataset.inputs, weights=weights).check_values()
        row_indices = np.flatnonzero(weights.blocks[0])
        values = polynomial.predict(dataset.select_rows(row_indices), is_1d=is_1d)
        output = np.zeros((dataset.row_count, *values.shape[1:]))
        output[row_indices] = values
        return output

    @property
    def coef_(self) -> Array:
        """One coefficient for each row of `powers_`, in the units of `X` and `y`."""
        state = self._fitted_state
        coefficients = state.solution.polynomial.raw_coefficients
        column_indices = state.problem.terms.column_indices
        if state.target_schema.is_1d:
            coefficients = coefficients[0][column_indices]
        else:
            coefficients = coefficients[:, column_indices]
        return coefficients

    @property
    def intercept_(self) -> Any:
        """The constant term, in the units of `y`."""
        state = self._fitted_state
        coefficients = state.solution.polynomial.raw_coefficients
        intercepts = coefficients[:, state.problem.terms.constant_index].copy()
        return state.target_schema.squeeze_target_axis(intercepts)

    @property
    def scaled_coef_(self) -> Array:
        """The coefficients that the penalty acts on: those of the scaled inputs' terms."""
        state = self._fitted_state
        coefficients = state.compute_scaled_coefficients()[:, state.problem.terms.column_indices]
        return np.asarray(state.target_schema.squeeze_target_axis(coefficients))

    @property
    def scaled_intercept_(self) -> Any:
        """The constant term that belongs to `scaled_coef_`."""
        state = self._fitted_state
        terms = state.problem.terms
        if state.problem.scale_terms and terms.has_intercept:
            intercepts = self._compute_mean_prediction()
        else:
            intercepts = state.compute_scaled_coefficients()[:, terms.constant_index]
        return state.target_schema.squeeze_target_axis(intercepts)

    def _compute_mean_prediction(self) -> Array:
        """Return each polynomial's mean over the fitted rows. For squared loss, that of `y`."""
        state = self._fitted_state
        return state.solution.column_statistics.mean[state.schema.column_count :]

    @property
    def powers_(self) -> Array:
        """The exponent of each input in each term, of shape (terms, inputs)."""
        return self._fitted_state.problem.terms.compute_powers()

    @property
    def term_names_(self) -> Array:
        """A name for each term, such as ``"age^2 dose"``."""
        state = self._fitted_state
        names = state.problem.terms.format_names(state.schema.get_display_names())
        return np.array(names, dtype=object)

    def equation(self, digits: int | None = None, style: str = "python") -> str:
        """Format the fitted polynomial as text, with a line for each target.

        Parameters
        ----------
        digits : int, optional
            Round the coefficients to this many significant digits. Inputs are shifted, and then
            digits added, until the text is within 10**(1 - digits) of the predictions' range.
        style : {"python", "latex"}
            Unrounded, "python" is code that reproduces `predict`. A column name that is not an
            identifier appears as ``X['name']``.

        Returns
        -------
        str
            In the inputs themselves or, where expanding would lose accuracy or a lasso's zeros,
            in shifted inputs such as ``(x0 - 1700000030)``.
        """
        from .._export.equation import format_equation

        return format_equation(self._fitted_state, digits, style)

    def gradient(self, X: Any) -> Array:
        """Compute the partial derivative of the prediction by each input, in the user's units.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows, inputs), or (rows, targets, inputs) if `y` was 2-D
        """
        dataset = self._read_new_rows(X)
        state = self._fitted_state
        gradient = state.solution.polynomial.compute_gradient(dataset)
        return gradient[:, 0] if state.target_schema.is_1d else gradient


class BaseRegressor(BasePolynomialModel, CurveMethodsMixin):
    """A model whose polynomial is the prediction."""

    _estimator_kind = "regressor"

    def predict(self, X: Any) -> Array:
        """Evaluate the polynomial.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows,), or (rows, targets) if `y` was 2-D
        """
        return self._evaluate_polynomial(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R² of the predictions, averaged over the targets.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        float
        """
        from ..metrics import r2_score

        predictions = self._evaluate_weighted_rows(X, sample_weight)
        self._fitted_state.target_schema.check_columns(read_columns(y, "y"), allow_renaming=True)
        return float(r2_score(y, predictions, sample_weight=sample_weight))
