"""The result of the batch functions."""

import operator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._data.conversion import read_values
from .._estimators.least_squares import PolynomialRegression
from .._estimators.ridge import PolynomialRidge
from .._results.batch_state import BatchState, GroupLayout, arrange_fits, find_fit_index
from .._utils.arrays import Array
from .._utils.optional_imports import import_optional
from .._utils.parallel import Executor
from .._utils.validation import check_option
from ..exceptions import NotFittedError
from .evaluation import BatchEvaluator, Query
from .fitting import describe_fit
from .labels import encode_labels, find_group_indices
from .queries import read_input_query, read_target_query
from .single_fit import extract_estimator

if TYPE_CHECKING:
    import pandas as pd


class PolynomialBatch:
    """Many fitted polynomials, as `fit_along_axis`, `fit_groups` and `fit_rolling` return them.

    Each equals `PolynomialRegression`, or `PolynomialRidge`, on its own valid rows. A fit with
    fewer valid rows than coefficients is NaN. The attributes are read-only arrays.

    Parameters
    ----------
    n_jobs : int, optional
        The number of threads for the methods. The batch functions pass on their own.

    Attributes
    ----------
    shape : tuple of int
        The shape S of the batch: that of `Y` without the axis, the number of groups, or the number
        of rows.
    coef_, coef_stderr_ : ndarray of shape (*S, terms)
        The coefficients in the units of the data, and their standard errors.
    intercept_, intercept_stderr_ : ndarray of shape S
        The constant terms, and their standard errors.
    residual_std_ : ndarray of shape S
        The estimate of the noise. It and the standard errors are NaN for ridge fits, and where
        no degree of freedom is left.
    r2_ : ndarray of shape S
        R² on the fitted rows: relative to 0 without an intercept, and NaN for a constant target.
    n_samples_ : ndarray of shape S
        The number of rows with no missing value and a positive weight.
    rank_ : ndarray of shape S
        The number of independent terms, not counting the intercept; 0 for a NaN fit.
    groups_ : ndarray of shape S
        The sorted labels, for a batch from `fit_groups`.
    powers_ : ndarray of shape (terms, inputs)
        The exponent of each input in each term.
    term_names_ : ndarray of shape (terms,)
        The name of each term.

    Examples
    --------
    >>> import numpy as np, polyreg
    >>> exposure = np.arange(1.0, 6.0)
    >>> signal = np.outer(exposure, [100, 90]) - np.outer(exposure**2, [1, 2])
    >>> batch = polyreg.fit_along_axis(exposure, signal, degree=2)
    >>> batch.coef_.round(9)
    array([[100.,  -1.],
           [ 90.,  -2.]])
    >>> batch.inverse_predict([196, 252]).round(9)
    array([2., 3.])
    >>> batch[1].predict([3]).round(9)
    array([252.])
    """

    _state: BatchState | None = None
    _evaluator: BatchEvaluator | None = None

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    @classmethod
    def _from_state(cls, state: BatchState, *, n_jobs: int | None) -> Self:
        batch = cls(n_jobs=n_jobs)
        batch._state = state
        return batch

    @property
    def _fitted_state(self) -> BatchState:
        if self._state is None:
            raise NotFittedError("use fit_along_axis, fit_groups or fit_rolling to make a batch")
        return self._state

    def _get_evaluator(self) -> BatchEvaluator:
        if self._evaluator is None:
            self._evaluator = BatchEvaluator(self._fitted_state, Executor(self.n_jobs))
        return self._evaluator

    def get_params(self) -> dict[str, Any]:
        """Return the arguments of the constructor."""
        return {"n_jobs": self.n_jobs}

    def __getstate__(self) -> dict[str, Any]:
        from .._serialization.pickling import encode_pickle_state

        attributes = {name: value for name, value in vars(self).items() if name != "_evaluator"}
        return encode_pickle_state(attributes)

    def __setstate__(self, pickle_state: dict[str, Any]) -> None:
        from .._serialization.pickling import decode_pickle_state

        vars(self).update(decode_pickle_state(pickle_state))

    def __repr__(self) -> str:
        if self._state is None:
            return "PolynomialBatch()"
        return f"<PolynomialBatch of shape {self.shape} and degree {self._state.terms.degree}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._fitted_state.layout.shape

    def _arrange(self, values: Array) -> Array:
        """Give the last axis of `values`, which runs over the fits, the batch's shape, in front."""
        view = arrange_fits(self._fitted_state.layout, values.T)
        view.flags.writeable = False
        return view

    def _select_terms(self, values: Array) -> Array:
        """Return the rows of the user's terms, without a copy if they are in order."""
        terms = self._fitted_state.terms
        if terms.family is None:
            return self._arrange(values[terms.column_indices])
        return self._arrange(values[1:] if terms.has_intercept else values[:-1])

    @property
    def coef_(self) -> Array:
        return self._select_terms(self._fitted_state.results.raw_coefficients)

    @property
    def coef_stderr_(self) -> Array:
        return self._select_terms(self._fitted_state.results.stderr)

    @property
    def intercept_(self) -> Array:
        state = self._fitted_state
        return self._arrange(state.results.raw_coefficients[state.terms.constant_index])

    @property
    def intercept_stderr_(self) -> Array:
        state = self._fitted_state
        return self._arrange(state.results.stderr[state.terms.constant_index])

    @property
    def residual_std_(self) -> Array:
        return self._arrange(self._fitted_state.results.residual_std)

    @property
    def r2_(self) -> Array:
        return self._arrange(self._fitted_state.results.r2)

    @property
    def n_samples_(self) -> Array:
        return self._arrange(self._fitted_state.results.sample_counts).astype(np.int64)

    @property
    def rank_(self) -> Array:
        ranks = self._arrange(self._fitted_state.results.ranks).astype(np.int64)
        return np.asarray(np.maximum(ranks - self._fitted_state.terms.has_intercept, 0))

    @property
    def groups_(self) -> Array:
        layout = self._fitted_state.layout
        if not isinstance(layout, GroupLayout):
            raise AttributeError("only a batch from fit_groups has groups_")
        return self._arrange(layout.labels)

    @property
    def powers_(self) -> Array:
        return self._fitted_state.terms.compute_powers()

    @property
    def term_names_(self) -> Array:
        state = self._fitted_state
        return np.array(state.terms.format_names(state.schema.get_display_names()), dtype=object)

    def predict(self, X: Any = None, groups: Any = None) -> Array:
        """Evaluate the polynomials. A missing input or label, or a NaN fit, gives NaN.

        Parameters
        ----------
        X : array or table
            Along an axis: a 1-D array, at which every fit is evaluated; an array laid out as `Y`,
            with any length along the axis; or a scalar or an array of shape S, for one value a fit.
            For groups: rows of inputs. For rolling fits: one value for each fit, by default the `x`
            of its own row.
        groups : array or series of shape (rows,)
            The label of each row, for a batch from `fit_groups`.

        Returns
        -------
        ndarray
            Laid out as `Y`, or of shape S; for groups, of shape (rows,).
        """
        query = read_input_query(self._fitted_state, X, groups, self)
        return self._get_evaluator().predict(query, Executor(self.n_jobs))

    def gradient(self, X: Any = None, groups: Any = None) -> Array:
        """Compute the derivative of each prediction by the inputs; by seconds, for dates.

        Parameters
        ----------
        X : array or table
            The points, in any form that `predict` takes.
        groups : array or series of shape (rows,)
            The label of each row, for a batch from `fit_groups`.

        Returns
        -------
        ndarray
            Shaped as the predictions; for groups, of shape (rows, inputs).
        """
        state = self._fitted_state
        query = read_input_query(state, X, groups, self)
        derivatives = [
            self._get_evaluator().differentiate(input_index, query, Executor(self.n_jobs))
            for input_index in range(state.terms.input_count)
        ]
        if isinstance(state.layout, GroupLayout):
            return np.stack(derivatives, axis=1)
        return derivatives[0]

    def inverse_predict(
        self, Y: Any, groups: Any = None, *, bounds: Any = None, out_of_range: str = "nan"
    ) -> Array:
        """Find the input at which each polynomial has a value, as in linearizing a detector.

        Parameters
        ----------
        Y : array
            Along an axis: laid out as the fitted `Y`, with any length along the axis, or of shape
            S. For groups: one value a row. For rolling fits: one value a fit.
        groups : array or series of shape (rows,)
            The label of each row, for a batch from `fit_groups`.
        bounds : (lower, upper), optional
            The interval to search. By default, the range of each fit's own valid inputs.
        out_of_range : {"nan", "raise"}, default "nan"
            What to do with a value that its curve does not take exactly once in the interval. A
            missing value, or a NaN fit, gives NaN in any case.

        Returns
        -------
        ndarray
            Shaped as `Y`. It holds dates or durations if the input did.
        """
        state = self._fitted_state
        if state.terms.input_count != 1:
            raise ValueError(
                f"inverse_predict needs one input, but the batch has {state.terms.input_count}"
            )
        check_option("out_of_range", out_of_range, ("nan", "raise"))
        input_type = state.schema.get_column_type(0)
        if bounds is not None:
            bounds = read_values(bounds, "bounds", input_type)
            if bounds.shape != (2,) or not (np.isfinite(bounds).all() and bounds[0] < bounds[1]):
                raise ValueError("bounds must be (lower, upper), finite and with lower < upper")
        query = read_target_query(state, Y, groups)
        evaluator = self._get_evaluator()
        executor = Executor(self.n_jobs)
        roots = evaluator.invert(query, evaluator.find_knots(bounds, executor), executor)
        if out_of_range == "raise":
            self._check_roots(roots, query)
        return input_type.restore_values(roots)

    def _check_roots(self, roots: Array, query: Query) -> None:
        """Raise ValueError for the first value that has a fit, but no unique root."""
        values = np.broadcast_to(query.values.columns[0], roots.shape)
        has_fit = self._fitted_state.results.ranks[query.fit_indices] > 0
        positions = np.argwhere(np.isnan(roots) & ~np.isnan(values) & has_fit)
        if len(positions):
            position = tuple(positions[0].tolist())
            raise ValueError(
                f"{query.values.name} has the value {values[position]:g} at index {position}, "
                "which its curve does not take exactly once: give other bounds, or use "
                'out_of_range="nan"'
            )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a batch of shape () has no length")
        return self.shape[0]

    def __getitem__(self, index: Any) -> PolynomialRegression | PolynomialRidge:
        """Return one fit as an ordinary estimator. `index` is its position, as in `coef_`."""
        state = self._fitted_state
        try:
            position = tuple(map(operator.index, index if isinstance(index, tuple) else (index,)))
        except TypeError:
            raise TypeError(
                f"a batch's index must be integers, not {index!r}; for a label, use get_group"
            ) from None
        if len(position) != len(self.shape) or not all(
            -length <= offset < length for offset, length in zip(position, self.shape, strict=True)
        ):
            raise IndexError(f"{index!r} is not the index of a fit in shape {self.shape}")
        fit_index = find_fit_index(state.layout, position)
        results = state.results
        if not results.ranks[fit_index]:
            raise ValueError(
                f"{describe_fit(state.layout, fit_index)} is NaN, and has "
                f"{results.sample_counts[fit_index]:.0f} valid rows for "
                f"{state.terms.coefficient_count} coefficients"
            )
        return extract_estimator(state, fit_index, self.n_jobs)

    def get_group(self, label: Any) -> PolynomialRegression | PolynomialRidge:
        """Return the fit of the group with this label as an ordinary estimator."""
        encoded = encode_labels([label], 1)
        group_index = find_group_indices(self.groups_, encoded)[encoded.codes[0]]
        if group_index < 0:
            raise KeyError(label)
        return self[group_index]

    def to_frame(self) -> "pd.DataFrame":
        """Return the attributes as a pandas table, with a row for each fit.

        The index has the labels of the groups, or else the positions in the batch. The columns for
        a term x^2 are "coef[x^2]" and "stderr[x^2]".
        """
        pandas = import_optional("pandas", extra="pandas")
        columns = {"intercept": self.intercept_}
        columns |= self._name_term_columns("coef", self.coef_)
        columns["intercept_stderr"] = self.intercept_stderr_
        columns |= self._name_term_columns("stderr", self.coef_stderr_)
        for name in ("residual_std", "r2", "n_samples", "rank"):
            columns[name] = getattr(self, f"{name}_")
        index = None
        if isinstance(self._fitted_state.layout, GroupLayout):
            index = pandas.Index(self.groups_.copy(), name="group")
        elif len(self.shape) > 1:
            index = pandas.MultiIndex.from_product([range(length) for length in self.shape])
        return pandas.DataFrame({name: array.ravel() for name, array in columns.items()}, index)

    def _name_term_columns(self, prefix: str, values: Array) -> dict[str, Array]:
        names = self.term_names_.tolist()
        if len(set(names)) < len(names):  # the inputs have repeated names
            names = list(map(str, range(len(names))))
        return {f"{prefix}[{name}]": values[..., index] for index, name in enumerate(names)}
