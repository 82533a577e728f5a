"""The fitted state of a polynomial model."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .._data.columns import InputSchema, TargetSchema
from .._gram.accumulator import GramAccumulator
from .._solvers.dispatch import solve_problem
from .._solvers.penalty_scaling import compute_scaler_scaling
from .._solvers.problem import PenaltyScaling, Problem, Solution, SolverMethod
from .._solvers.refinement import center_statistics_on_solution
from .._utils.arrays import Array
from .._utils.parallel import DEFAULT_EXECUTOR, Executor

if TYPE_CHECKING:
    from .._model_selection.search_results import SearchResults
    from .._solvers.iteration_record import IterationRecord
    from .._solvers.sgd_state import SGDState
    from .inference_record import InferenceRecord

DerivedT = TypeVar("DerivedT")


class DeferredSolution(NamedTuple):
    """How to solve the rows of `partial_fit` when a result is first requested."""

    executor: Executor = DEFAULT_EXECUTOR
    initial_coefficients: Array | None = None


class ModelState:
    """Everything that a fit produces. A successful call replaces the state in one assignment.

    A state is immutable, except that it caches its solution and the objects derived from it.

    Attributes
    ----------
    stored_solution : Solution or DeferredSolution
        Use the property `solution` to get it solved.
    accumulator : GramAccumulator or None
        The rows so far, for a model from `partial_fit` or Dask.
    is_streamed : bool
        Whether an exact model's `partial_fit` produced this state.
    classes, search_results, sgd_state
        Set only by the classifiers, the cross-validated models and SGD respectively.
    iteration_record
        Set only by the robust, quantile and logistic models.
    inference_record : InferenceRecord or None
        The standard errors of a model that was saved without its Gram matrix.
    """

    def __init__(
        self,
        *,
        schema: InputSchema,
        target_schema: TargetSchema,
        problem: Problem,
        solution: Solution | DeferredSolution,
        accumulator: GramAccumulator | None = None,
        is_streamed: bool = False,
        classes: Array | None = None,
        search_results: "SearchResults | None" = None,
        sgd_state: "SGDState | None" = None,
        iteration_record: "IterationRecord | None" = None,
        inference_record: "InferenceRecord | None" = None,
    ) -> None:
        self.schema = schema
        self.target_schema = target_schema
        self.problem = problem
        self.stored_solution = solution
        self.accumulator = accumulator
        self.is_streamed = is_streamed
        self.classes = classes
        self.search_results = search_results
        self.sgd_state = sgd_state
        self.iteration_record = iteration_record
        self.inference_record = inference_record
        self._derived_objects: dict[Any, Any] = {}

    @property
    def solution(self) -> Solution:
        """The solution, which is computed now if it was deferred."""
        solution = self.stored_solution
        if isinstance(solution, DeferredSolution):
            assert self.accumulator is not None
            source = self.accumulator.to_source(solution.executor)
            solution = solve_problem(source, self.problem, solution.initial_coefficients)
            self.stored_solution = solution
        return solution

    @cached_property
    def accepts_plain_arrays(self) -> bool:
        """Whether a numeric array of the right width matches the schema, with no conversion."""
        return self.schema.is_plain

    @property
    def penalty_scaling(self) -> PenaltyScaling:
        """The coordinates of the scaled coefficients."""
        solution = self.solution
        if solution.penalty_scaling is not None:
            return solution.penalty_scaling
        return compute_scaler_scaling(self.problem, solution.column_statistics)

    def get_derived(self, factory: Callable[["ModelState"], DerivedT]) -> DerivedT:
        """Return `factory(self)`, which is computed once."""
        if factory not in self._derived_objects:
            self._derived_objects[factory] = factory(self)
        derived: DerivedT = self._derived_objects[factory]
        return derived

    def compute_scaled_coefficients(self) -> Array:
        """Return the penalized coefficients, of shape (targets, columns)."""
        scaling = self.penalty_scaling
        coefficients = self.solution.polynomial.shift_coefficients(scaling.input_offset)[0]
        return np.asarray(coefficients * scaling.term_scale + 0.0)  # adding 0.0 removes -0.0

    def to_accumulator(self) -> GramAccumulator:
        """Return an accumulator of the fitted rows, to which `partial_fit` can add more."""
        if self.accumulator is not None:
            return self.accumulator
        statistics = self.solution.gram_statistics
        if statistics is None:
            raise ValueError(
                "partial_fit cannot continue this model, which has no Gram matrix of its rows. If "
                "it was loaded from a file, save it with include_statistics=True. If it was fitted "
                "with too many terms to keep one, give every chunk to partial_fit instead"
            )
        mergeable = statistics.to_mergeable_form()
        if mergeable is None and self.solution.method is SolverMethod.REFINED_CHOLESKY:
            mergeable = center_statistics_on_solution(self.problem, statistics, self.solution)
        return GramAccumulator(statistics.terms, mergeable or statistics.to_float64_gram())
