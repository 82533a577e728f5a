"""The steps that all batch functions share: check, run the kernel, and finish the unsolved fits."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._basis.term_names import resolve_term_names
from .._basis.terms import TermSet, make_terms
from .._data.dataset import Dataset
from .._results.batch_state import BatchLayout, BatchState, GroupLayout, find_fit_position
from .._results.inference import Inference
from .._results.state import ModelState
from .._solvers.batch_results import BatchResults
from .._solvers.batched import BatchProblem, InvalidBatchValueError, solve_segments
from .._solvers.problem import LeastSquaresInfo
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from .._utils.parallel import Executor
from .._utils.progress import ProgressBar
from .._utils.validation import check_bool, check_option, check_real
from ..exceptions import PrecisionError
from .arguments import Argument
from .single_fit import make_estimator


class BatchData(NamedTuple):
    """The arguments that a batch is fitted to."""

    inputs: Argument
    target: Argument
    weights: Argument | None

    def map_arrays(self, function: Callable[[Array], Array]) -> "BatchData":
        """Apply `function`, such as a view or a selection of rows, to every array."""
        return BatchData(
            self.inputs.map_arrays(function),
            self.target.map_arrays(function),
            self.weights and self.weights.map_arrays(function),
        )

    @property
    def has_low_parts(self) -> bool:
        return bool(self.inputs.low_parts or self.target.low_parts)

    def get_kernel_columns(self) -> list[Array]:
        """Return the columns in the order of `_kernels.BatchPlan`."""
        columns = self.inputs.columns + self.target.columns
        if self.weights is not None:
            columns += self.weights.columns
        if self.has_low_parts:
            columns += self.inputs.get_low_parts() + self.target.get_low_parts()
        return columns

    def check_values(self, *, allow_missing: bool) -> None:
        """Raise an InvalidValueError for an infinity, a negative weight, or a missing value."""
        self.inputs.check_values(allow_missing=allow_missing)
        self.target.check_values(allow_missing=allow_missing)
        if self.weights is not None:
            self.weights.check_values(allow_missing=allow_missing, allow_negative=False)

    def to_valid_rows(self, executor: Executor) -> Dataset:
        """Copy the rows of one fit that have no missing value and a positive weight."""
        data = self._replace(target=self.target.fill_masked())
        is_valid = np.ones(data.target.shape, bool)
        for column in data.inputs.columns + data.target.columns:
            is_valid &= ~np.isnan(column)
        if data.weights is not None:
            is_valid &= data.weights.columns[0] > 0
        data = data.map_arrays(lambda column: column[is_valid])
        weights = None if data.weights is None else data.weights.to_blocks()
        return Dataset(data.inputs.to_blocks(), data.target.to_blocks(), weights, executor)


class BatchFitter:
    """One call of a batch function, with its parameters checked."""

    def __init__(
        self,
        data: BatchData,
        *,
        degree: Any,
        terms: Any = "all",
        alpha: Any,
        fit_intercept: Any,
        nan_policy: Any,
        min_row_count: int = 0,
        executor: Executor,
    ) -> None:
        has_intercept = check_bool("fit_intercept", fit_intercept)
        self.schema = data.inputs.to_empty_blocks().get_input_schema()
        terms = resolve_term_names(terms, self.schema)
        term_set = make_terms(self.schema.column_count, degree, terms, has_intercept)
        if not term_set.coefficient_count:
            raise ValueError("there is nothing to fit: degree is 0 and fit_intercept is False")
        self.data = data
        self.executor = executor
        self.problem = BatchProblem(
            terms=term_set,
            alpha=check_real("alpha", alpha),
            input_epsilons=data.inputs.get_epsilons(),
            is_weighted=data.weights is not None,
            has_low_parts=data.has_low_parts,
            min_row_count=max(min_row_count, term_set.coefficient_count),
        )
        if check_option("nan_policy", nan_policy, ("omit", "raise")) == "raise":
            data.check_values(allow_missing=False)

    def fit(
        self,
        layout: BatchLayout,
        solve: Callable[[], BatchResults],
        select_rows: Callable[[int], BatchData],
    ) -> BatchState:
        """Call `solve`, then the general solver on `select_rows(index)` of each unsolved fit."""
        try:
            results = solve()
        except InvalidBatchValueError:
            self.data.check_values(allow_missing=True)
            raise
        unsolved_indices = np.flatnonzero(results.ranks == _kernels.BATCH_UNSOLVED).tolist()
        general_fits = {}
        if unsolved_indices:
            self.data.check_values(allow_missing=True)  # the kernels do not read long fits
            results = results._replace(sample_counts=results.sample_counts.copy())  # writable
            general_fits = self._fit_unsolved(layout, unsolved_indices, select_rows, results)
        return BatchState(
            layout=layout,
            schema=self.schema,
            target_schema=self.data.target.to_empty_blocks().get_target_schema(),
            terms=self.problem.terms,
            alpha=self.problem.alpha,
            results=results,
            general_fits=general_fits,
        )

    def fit_segments(
        self,
        layout: BatchLayout,
        row_starts: Array,
        row_stops: Array,
        row_order: Array | None = None,
    ) -> BatchState:
        """Fit each range of the rows, which are taken in `row_order` if that is given."""
        table = _kernels.Table(self.data.get_kernel_columns(), [], None, row_order)

        def select_rows(fit_index: int) -> BatchData:
            segment = slice(row_starts[fit_index], row_stops[fit_index])
            rows = segment if row_order is None else row_order[segment]
            return self.data.map_arrays(lambda column: column[rows])

        return self.fit(
            layout,
            lambda: solve_segments(self.problem, table, row_starts, row_stops, self.executor),
            select_rows,
        )

    def _fit_unsolved(
        self,
        layout: BatchLayout,
        fit_indices: list[int],
        select_rows: Callable[[int], BatchData],
        results: BatchResults,
    ) -> dict[int, ModelState]:
        """Fit these with the general solver, record them in `results`, and return their states."""
        executor = Executor(self.executor.n_jobs)
        states = {}
        failures: list[tuple[int, PrecisionError]] = []
        with ProgressBar(is_enabled=self.executor.verbose, total=len(fit_indices)) as progress_bar:
            for fit_index in fit_indices:
                progress_bar.advance()
                dataset = select_rows(fit_index).to_valid_rows(executor)
                results.sample_counts[fit_index] = dataset.row_count
                results.ranks[fit_index] = 0
                if dataset.row_count < self.problem.min_row_count:
                    continue
                estimator = make_estimator(self.problem.terms, self.problem.alpha, executor.n_jobs)
                try:
                    state = estimator._fit_dataset(dataset)._fitted_state
                except PrecisionError as error:
                    failures.append((fit_index, error))
                    continue
                except ValueError as error:
                    raise ValueError(f"in {describe_fit(layout, fit_index)}: {error}") from error
                _record_general_fit(state, dataset, results, fit_index)
                states[fit_index] = state
        if failures:
            fit_index, first_error = failures[0]
            warn_at_caller(
                f"{len(failures)} of the fits are NaN, because they cannot be solved accurately. "
                f"The first is {describe_fit(layout, fit_index)}: {first_error}"
            )
        return states


def describe_fit(layout: BatchLayout, fit_index: int) -> str:
    """Name a fit for a message."""
    if isinstance(layout, GroupLayout):
        return f"the fit of group {layout.labels[fit_index : fit_index + 1].tolist()[0]!r}"
    position = find_fit_position(layout, fit_index)
    return f"the fit at index {position[0] if len(position) == 1 else position}"


def _record_general_fit(
    state: ModelState, dataset: Dataset, results: BatchResults, fit_index: int
) -> None:
    """Store what the attributes of a batch report about one fit."""
    solution = state.solution
    terms: TermSet = state.problem.terms
    polynomial = solution.polynomial
    results.raw_coefficients[:, fit_index] = polynomial.raw_coefficients[0]
    results.ranks[fit_index] = terms.coefficient_count
    info = solution.info
    if not state.problem.alpha and isinstance(info, LeastSquaresInfo):
        assert info.residual_norms is not None
        residual_norm = info.residual_norms[0]
        results.ranks[fit_index] = info.rank
        if dataset.row_count > info.rank:
            inference = Inference(state)
            results.stderr[:, fit_index] = inference.stderr[0]
            results.residual_std[fit_index] = inference.residual_std[0]
    else:
        squares = polynomial.compute_residual_squares(dataset, use_double_double=True)
        residual_norm = np.sqrt(squares[0])
    statistics = solution.column_statistics
    spread = np.hypot(statistics.std[-1], 0 if terms.has_intercept else statistics.mean[-1])
    total_norm = spread * polynomial.normalization.target_scale[0] * statistics.total_weight**0.5
    if total_norm:
        results.r2[fit_index] = 1 - (residual_norm / total_norm) ** 2
