"""The fit pipeline of the models that are solved exactly from Gram statistics.

Arrays, chunks and Dask partitions differ only in the `GramSource` that they produce.
"""

from typing import Any, Self

from .._data.columns import InputSchema, TargetSchema
from .._data.dataset import Dataset
from .._gram.accumulator import GramAccumulator
from .._gram.source import DatasetSource, GramSource
from .._results.state import DeferredSolution, ModelState
from .._solvers.dispatch import solve_problem
from .._solvers.problem import Problem, RidgePenalty
from .._utils.arrays import Array
from .._utils.locking import synchronized
from .._utils.validation import check_nonnegative_array, check_real
from .polynomial_model import BasePolynomialModel, BaseRegressor


def make_ridge_penalty(alpha: Any, penalty_factor: Any, problem: Problem) -> RidgePenalty:
    """Check the parameters `alpha` and `penalty_factor`. If every factor is 0, so is alpha."""
    if penalty_factor is None:
        return RidgePenalty(check_real("alpha", alpha))
    factors = check_nonnegative_array("penalty_factor", penalty_factor)
    term_count = problem.terms.column_count - 1
    if len(factors) != term_count:
        raise ValueError(
            f"penalty_factor needs one value for each of the {term_count} terms, "
            f"but has {len(factors)}"
        )
    alpha = check_real("alpha", alpha)
    return RidgePenalty(alpha if factors.any() else 0.0, factors)


class BaseExactModel(BasePolynomialModel):
    """A subclass defines its objective by overriding `_make_problem`."""

    def _make_problem(self, schema: InputSchema) -> Problem:
        """Check the parameters, and return the problem that they specify."""
        return self._make_unpenalized_problem(schema, self.degree)

    def _get_initial_coefficients(
        self, problem: Problem, target_schema: TargetSchema
    ) -> Array | None:
        """Return the scaled coefficients of a warm start, if there is one."""
        return None

    def _fit_from_source(
        self,
        source: GramSource,
        schema: InputSchema,
        target_schema: TargetSchema,
        *,
        classes: Array | None = None,
    ) -> Self:
        """Solve, and replace the state. Statistics without rows are kept for `partial_fit`."""
        problem = self._make_problem(schema)
        initial_coefficients = self._get_initial_coefficients(problem, target_schema)
        solution = solve_problem(source, problem, initial_coefficients)
        accumulator = None
        if source.dataset is None:
            accumulator = GramAccumulator(problem.terms, source.gram_statistics)
        self._state = ModelState(
            schema=schema,
            target_schema=target_schema,
            problem=problem,
            solution=solution,
            accumulator=accumulator,
            classes=classes,
        )
        return self

    def _fit_dataset(self, dataset: Dataset, *, classes: Array | None = None) -> Self:
        """Fit rows that are in memory."""
        assert dataset.targets is not None
        return self._fit_from_source(
            DatasetSource(dataset),
            dataset.inputs.get_input_schema(),
            dataset.targets.get_target_schema(),
            classes=classes,
        )

    def _partial_fit_dataset(self, dataset: Dataset, *, classes: Array | None = None) -> Self:
        """Add a chunk of rows, and defer the solve until a result is requested."""
        assert dataset.targets is not None
        problem = self._make_problem(dataset.inputs.get_input_schema())
        previous = self._state
        if previous is None:
            schema = dataset.inputs.get_input_schema()
            target_schema = dataset.targets.get_target_schema()
            accumulator = GramAccumulator(problem.terms)
        else:
            self._check_next_chunk(previous, problem, dataset)
            schema = previous.schema
            target_schema = previous.target_schema
            accumulator = previous.to_accumulator()
        accumulator = accumulator.add_chunk(dataset)
        initial_coefficients = self._get_initial_coefficients(problem, target_schema)
        state = ModelState(
            schema=schema,
            target_schema=target_schema,
            problem=problem,
            solution=DeferredSolution(self._get_executor(), initial_coefficients),
            accumulator=accumulator,
            is_streamed=True,
            classes=classes,
        )
        statistics = accumulator.gram_statistics
        if statistics is not None and not statistics.is_double_double:
            # Float64 statistics can raise PrecisionError. Solve before assigning self._state, so
            # that a failure leaves the estimator unchanged.
            _ = state.solution
        self._state = state
        return self


class BaseExactRegressor(BaseExactModel, BaseRegressor):
    """An exact model with numeric targets."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the polynomial, discarding any earlier rows.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
            An integer weight equals that many copies of the row.

        Returns
        -------
        self
        """
        return self._fit_dataset(self._read_dataset(X, y, sample_weight, verbose=self.verbose))

    @synchronized
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals a `fit` on all the rows so far.

        It is solved when a result is next requested. An invalid chunk changes nothing.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        self
        """
        dataset = self._read_dataset(X, y, sample_weight, verbose=self.verbose)
        return self._partial_fit_dataset(dataset)
