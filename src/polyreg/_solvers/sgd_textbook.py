"""Stochastic gradient descent at an explicit learning rate, step for step as scikit-learn's.

The rate is eta0, or eta0 / t**power_t at step t.
"""

from math import inf, isfinite, sqrt

from .._kernels import SGD_APPLIED_L1, SGD_AVERAGE, SGD_WEIGHTS
from .._utils.arrays import Array
from .sgd_setup import convert_iterates
from .sgd_solver import SGDSolver
from .sgd_state import SGDState
from .sgd_types import Schedule, SGDResult

HUBER_SPREAD_FRACTION = 0.1  # the default threshold, relative to the median deviation of y
# The objective is first compared after this many steps, or this fraction of max_iter.
FIRST_CHECK_STEP_COUNT = 20_000
FIRST_CHECK_DIVISOR = 8
# A bounded loss has converged at `tol` times this fraction of its value.
BOUNDED_LOSS_TOLERANCE_DIVISOR = 3
# A mean squared error above this many times that of the zero model indicates divergence.
DIVERGENCE_FACTOR = 10


def _prepare_schedule(solver: SGDSolver) -> Schedule:
    """Set the solver's default Huber threshold, and return the schedule of its options."""
    options = solver.options
    default_epsilon = HUBER_SPREAD_FRACTION * solver.target_spread / solver.target_scale
    solver.set_epsilon(options.epsilon or default_epsilon)
    return Schedule(
        initial_rate=options.eta0,
        batch_size=solver.batch_size,
        is_implicit=False,
        decay_power=options.power_t if options.learning_rate == "invscaling" else 0.0,
        average_start=options.average_start or inf,
    )


def _get_coefficients(solver: SGDSolver) -> Array:
    return solver.convert_to_coefficients(solver.get_iterate(keep_zeros=False))


def _compute_objective(solver: SGDSolver) -> float:
    coefficients = _get_coefficients(solver)
    return solver.compute_mean_losses(coefficients).loss + solver.compute_penalty(coefficients)


def _build_checked_result(solver: SGDSolver) -> SGDResult:
    """Return the result, or raise ValueError if the iterates diverged."""
    result = solver.build_result(_get_coefficients(solver))
    statistics = solver.coordinates.column_statistics
    mean_square = (statistics.mean[-1] ** 2 + statistics.std[-1] ** 2) * solver.target_scale**2
    squares = result.solution.polynomial.compute_residual_squares(
        solver.dataset, use_double_double=False
    )
    error = squares[0] / solver.chunk_weight
    is_bounded = not solver.options.is_squared_error and isfinite(error)
    if isfinite(solver.loss_curve[-1]) and (is_bounded or error <= DIVERGENCE_FACTOR * mean_square):
        return result
    raise ValueError(
        f"SGD diverged at the learning rate eta0={solver.options.eta0:g}: lower it, "
        'or use learning_rate="auto", which cannot diverge'
    )


def run_textbook_epochs(
    solver: SGDSolver, *, tol: float | None, max_iter: int
) -> tuple[SGDResult, bool]:
    """Run epochs until doubling their number changes the objective by `tol` times its scale.

    Returns the result, and whether that happened within `max_iter` epochs.
    """
    schedule = _prepare_schedule(solver)
    next_check = min(
        -(-FIRST_CHECK_STEP_COUNT // solver.steps_per_epoch), -(-max_iter // FIRST_CHECK_DIVISOR)
    )
    initial_objective = 0.0 if tol is None else _compute_objective(solver)
    previous_objective = inf
    for epoch in range(1, max_iter + 1):
        mean_loss = solver.run_epoch(schedule)
        if not isfinite(mean_loss):
            break
        if tol is None or epoch not in (next_check, max_iter):
            continue
        objective = _compute_objective(solver)
        scale = max(objective, tol * initial_objective)
        if solver.options.is_squared_error:
            scale = sqrt(initial_objective * scale)
        else:
            typical_loss = solver.loss["max_derivative"] * solver.target_spread
            scale = min(scale, typical_loss) / BOUNDED_LOSS_TOLERANCE_DIVISOR
        if abs(previous_objective - objective) <= tol * scale:
            return _build_checked_result(solver), True
        next_check = 2 * epoch
        previous_objective = objective
    return _build_checked_result(solver), False


def resume_textbook_epoch(solver: SGDSolver, previous: SGDState | None) -> SGDResult:
    """Run one epoch from `previous`, or from zero."""
    schedule = _prepare_schedule(solver)
    if previous:
        iterates = convert_iterates(previous, solver.coordinates, solver.problem.terms)
        solver.state[[SGD_WEIGHTS, SGD_AVERAGE]] = iterates
        solver.state[SGD_APPLIED_L1] = previous.applied_l1
    if solver.options.average_start is None:
        solver.progress["averaged_step_count"] = 0.0
    solver.run_epoch(schedule)
    return _build_checked_result(solver)
