"""The base class of the regressors that take `fixed_points`, `shape` and `shape_range`."""

from typing import Any

from .._data.columns import InputSchema
from .._solvers.problem import Problem
from .exact_model import BaseExactRegressor


class BaseConstrainedRegressor(BaseExactRegressor):
    """An exact regressor with a quadratic objective, which may be constrained."""

    # These defaults also serve models that were stored without the parameters.
    fixed_points: Any = None
    shape: Any = None
    shape_range: Any = None

    def _make_problem(self, schema: InputSchema) -> Problem:
        problem = super()._make_problem(schema)
        if self.fixed_points is None and self.shape is None and self.shape_range is None:
            return problem
        from .._solvers.constraints import make_constraints

        constraints = make_constraints(self.fixed_points, self.shape, self.shape_range, schema)
        return problem._replace(constraints=constraints)
