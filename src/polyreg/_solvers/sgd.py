"""Stochastic gradient descent (SGD) on the weighted mean loss plus an elastic-net penalty.

For a row with terms φ, weight w and residual r, the explicit step is c += η w ψ(r) φ, where ψ is
the derivative of the loss. The automatic rate takes the implicit (proximal) step, which evaluates
ψ at the new c. This module chooses among the schedules of η.
"""

from .._data.dataset import Dataset
from .._utils.caller_warnings import warn_at_caller
from .._utils.progress import ProgressBar
from ..exceptions import ConvergenceWarning
from .problem import Problem
from .sgd_automatic import run_automatic_epochs
from .sgd_sampling import select_weighted_rows
from .sgd_setup import SGDOptions
from .sgd_solver import SGDSolver
from .sgd_state import SGDState
from .sgd_stream import resume_automatic_epoch
from .sgd_textbook import resume_textbook_epoch, run_textbook_epochs
from .sgd_types import SGDResult

# The default max_iter visits this many rows, within these limits.
DEFAULT_ROW_VISIT_COUNT = 10**7
MIN_DEFAULT_MAX_ITER = 1000
MAX_DEFAULT_MAX_ITER = 100_000


def _make_solver(
    dataset: Dataset, problem: Problem, options: SGDOptions, previous: SGDState | None, seed: int
) -> SGDSolver:
    """Rows of weight 0 are left out, except that an explicit rate counts them as steps."""
    dataset.check_not_empty()
    rows = select_weighted_rows(dataset) if options.is_automatic else dataset
    return SGDSolver(rows, problem, options, previous=previous, seed=seed)


def solve_sgd(
    dataset: Dataset,
    problem: Problem,
    options: SGDOptions,
    *,
    seed: int,
    tol: float | None,
    max_iter: int | None,
    verbose: bool,
) -> SGDResult:
    """Run SGD from zero until `tol` is reached. Warns if `max_iter` is reached first."""
    solver = _make_solver(dataset, problem, options, None, seed)
    if max_iter is None:
        max_iter = DEFAULT_ROW_VISIT_COUNT // solver.dataset.row_count
        max_iter = min(max(max_iter, MIN_DEFAULT_MAX_ITER), MAX_DEFAULT_MAX_ITER)
    run_epochs = run_automatic_epochs if options.is_automatic else run_textbook_epochs
    solver.progress_bar = ProgressBar(is_enabled=verbose, total=max_iter, unit="epoch")
    with solver.progress_bar:
        result, is_converged = run_epochs(solver, tol=tol, max_iter=max_iter)
    if tol is not None and not is_converged:
        warn_at_caller(
            f"PolynomialSGD did not converge to tol={tol} in max_iter={max_iter} epochs. "
            "Increase max_iter or tol.",
            ConvergenceWarning,
        )
    return result


def resume_sgd(
    dataset: Dataset, problem: Problem, options: SGDOptions, *, previous: SGDState | None, seed: int
) -> SGDResult:
    """Run one epoch on `dataset`, from `previous` or else from zero with `seed`."""
    solver = _make_solver(dataset, problem, options, previous, seed)
    resume_epoch = resume_automatic_epoch if options.is_automatic else resume_textbook_epoch
    return resume_epoch(solver, previous)
