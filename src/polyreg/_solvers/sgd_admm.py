"""A penalty on whitened terms, by the alternating direction method of multipliers (ADMM).

The penalty is not separable in whitened coordinates, so it cannot be part of an O(terms) step.
With the step size τ and the dual variable g, an iteration is

    x = argmin loss(x) + ‖x - z + τ g‖² / (2 τ)     by stochastic gradient descent
    z = the penalty's proximal point of x + τ g     by coordinate descent on the Gram matrix
    g = g + (x - z) / τ

g converges to the penalty's gradient, and z has the exact zeros of an L1 penalty.
"""

import numpy as np

from .._kernels import SGD_L2, SGD_L2_CENTER
from .sgd_solver import SGDSolver
from .sgd_types import Estimate, Schedule

# For squared error, τ matches the curvature in every direction, and one iteration halves the error.
# Other losses need about this many. They also get twice the steps, to solve for x accurately.
ROBUST_ITERATION_COUNT = 8
ROBUST_STAGE_LENGTH_FACTOR = 2


class ADMMIteration:
    """The dual variable, and the iterations of each stage."""

    def __init__(self, solver: SGDSolver) -> None:
        self.solver = solver
        self.penalty_gradient = np.zeros(solver.problem.terms.column_count)
        self.iteration_count = 1 if solver.options.is_squared_error else ROBUST_ITERATION_COUNT

    def run_stage(
        self, start: Estimate, schedule: Schedule, *, epoch_count: int, step_size: float
    ) -> Estimate:
        """Divide the epochs among the iterations. The last z averages over their later half."""
        solver = self.solver
        solver.state[SGD_L2] = 1 / step_size
        iteration_count = min(self.iteration_count, epoch_count)
        estimate = start
        points = []
        for iteration in range(iteration_count):
            solver.state[SGD_L2_CENTER] = estimate.iterate - step_size * self.penalty_gradient
            average = solver.run_averaged_epochs(
                estimate.iterate, schedule, (epoch_count + iteration) // iteration_count
            )
            point = average + step_size * self.penalty_gradient
            points.append(point)
            if iteration == iteration_count - 1:
                point = np.mean(points[iteration_count // 2 :], axis=0)
            coefficients = solver.apply_penalty(point, step_size, estimate.coefficients)
            estimate = Estimate(solver.convert_to_iterate(coefficients), coefficients)
            self.penalty_gradient = (point - estimate.iterate) / step_size
        return estimate
