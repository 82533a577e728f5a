"""What the robust, quantile and logistic estimators share."""

from typing import Any, Self

from .._data.columns import InputSchema, TargetSchema
from .._data.labels import COLUMN_VECTOR_MESSAGE
from .._results.state import ModelState
from .._solvers.iteration_record import IterationRecord
from .._solvers.least_squares_start import IterativeResult
from .._solvers.problem import Problem, RidgePenalty
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from .._utils.validation import check_integer, check_real
from ..exceptions import ConvergenceWarning, DataConversionWarning
from .polynomial_model import BasePolynomialModel, BaseRegressor


class BaseIterativeModel(BasePolynomialModel):
    """A model whose exact solution takes several passes over the rows."""

    tol: float
    max_iter: int

    def _make_ridge_problem(self, schema: InputSchema, alpha: Any) -> Problem:
        """Check the shared parameters and `alpha`."""
        problem = self._make_unpenalized_problem(schema, self.degree)
        alpha = check_real("alpha", alpha)
        return problem._replace(penalty=RidgePenalty(alpha)) if alpha else problem

    def _check_stopping_rule(self) -> tuple[float, int]:
        """Return the checked `tol` and `max_iter`."""
        tol = check_real("tol", self.tol, maximum=1)
        return tol, check_integer("max_iter", self.max_iter, minimum=1)

    def _store_result(
        self,
        result: IterativeResult,
        problem: Problem,
        schema: InputSchema,
        target_schema: TargetSchema,
        *,
        classes: Array | None = None,
    ) -> Self:
        """Warn if the solver stopped early, and replace the fitted state."""
        if not result.is_converged:
            warn_at_caller(
                f"{type(self).__name__} did not converge to tol={self.tol} in "
                f"{result.record.iteration_count} iterations, with max_iter={self.max_iter}. "
                "Increase max_iter or tol, or lower the degree.",
                ConvergenceWarning,
            )
        self._state = ModelState(
            schema=schema,
            target_schema=target_schema,
            problem=problem,
            solution=result.solution,
            classes=classes,
            iteration_record=result.record,
        )
        return self

    @property
    def _iteration_record(self) -> IterationRecord:
        record = self._fitted_state.iteration_record
        assert record is not None
        return record

    def _compute_mean_prediction(self) -> Array:
        mean_predictions = self._iteration_record.mean_predictions
        assert mean_predictions is not None
        return mean_predictions.copy()

    @property
    def n_iter_(self) -> int:
        """The number of Newton or interior-point iterations."""
        return self._iteration_record.iteration_count


class BaseIterativeRegressor(BaseIterativeModel, BaseRegressor):
    """An iterative model of a single numeric target."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _check_single_target(self, target_schema: TargetSchema) -> TargetSchema:
        """Check that `y` has one column, and return its schema as that of a 1-D array."""
        if target_schema.column_count != 1:
            raise ValueError(
                f"y has {target_schema.column_count} columns, but {type(self).__name__} fits "
                "only one"
            )
        if not target_schema.is_1d:
            warn_at_caller(COLUMN_VECTOR_MESSAGE, DataConversionWarning)
        return target_schema._replace(is_1d=True)
