"""The automatic learning rate of `partial_fit`: one epoch of implicit steps on each chunk.

The steps are whitened by the Gram matrix S of all rows so far, at the rate c h / t after t rows,
where h is the inverse curvature of the loss. For c = 1 and squared error, that is recursive least
squares. For c ≥ 1/2, a step decreases eᵀ S e, where e is the error of the coefficients, by at least
as much as its row increases it. So the error stays bounded in any order of the rows.

Terms that are too many, or well-conditioned on a large chunk, are only standardized. Their rate
decays as 1 / √t, and the result is a polynomial-decay average of the iterates.
"""

from math import expm1, log1p

import numpy as np

from .. import _kernels
from .._kernels import SGD_APPLIED_L1, SGD_AVERAGE, SGD_WEIGHTS
from .._utils.arrays import Array
from .._utils.double_double import to_double_double
from .sgd_scales import compute_inverse_curvature, compute_typical_residual, update_huber_threshold
from .sgd_setup import convert_coefficients, convert_iterates
from .sgd_solver import HORNER_COST_PER_COEFFICIENT, SGDSolver
from .sgd_state import SGDState
from .sgd_types import SGDResult
from .sgd_whitening import compute_gram_matrix, compute_stream_whitening, restore_gram_matrix

MAX_STREAM_WHITENED_TERM_COUNT = 1024  # each chunk costs a factorization: 0.4e9 operations
# c: the initial error decays as t**-c, and the variance is c² / (2c - 1) times the optimal one.
RATE_CONSTANT = 3.0
# Standardized steps suffice for a chunk whose own terms have an eigenvalue of at least this, if
# whitening would more than double the cost of a step. A chunk from a narrow range fails the test.
MIN_UNWHITENED_EIGENVALUE = 0.005
MIN_UNWHITENED_TERM_COUNT = 32
DECAY_DELAY_PER_TERM = 300  # the steps for each term after which a standardized rate decays
# The running residual scale averages over about this many rows, and each row can raise it by at
# most this factor, so that one outlier does not inflate the steps.
SCALE_WINDOW_ROW_COUNT = 16
MAX_SCALE_GROWTH_PER_ROW = 3.0
MAX_SCALE_GROWTH_ROW_COUNT = 30
# A Newton step that divides a chunk's loss by this shows that the model was extrapolating.
EXTRAPOLATION_LOSS_RATIO = 3


def _update_residual_scale(
    solver: SGDSolver, coefficients: Array, previous: SGDState | None
) -> float:
    """Return the running typical residual, and set the default Huber threshold from it."""
    scale = compute_typical_residual(solver, coefficients, is_fitted=False)
    # The residuals of a target that has been constant say nothing about the scale of later ones.
    if previous and previous.residual_scale and previous.column_statistics.std[-1]:
        row_count = solver.dataset.row_count
        max_growth = MAX_SCALE_GROWTH_PER_ROW ** min(row_count, MAX_SCALE_GROWTH_ROW_COUNT)
        change = min(scale, max_growth * previous.residual_scale) - previous.residual_scale
        window = float(previous.column_statistics.row_count)
        if change > 0:
            # On ordered rows, an error can grow as t**degree, which the scale must outgrow.
            window /= 2 * max(solver.problem.terms.degree, 1)
        window = min(window, SCALE_WINDOW_ROW_COUNT)
        scale = previous.residual_scale + change * row_count / (row_count + window)
    update_huber_threshold(solver, scale)
    return scale


def _correct_extrapolation(solver: SGDSolver, coefficients: Array) -> Array:
    """Return `coefficients`, after a step of block recursive least squares if they extrapolate.

    One epoch removes only a fixed fraction of a chunk's error, and far outside the earlier rows a
    polynomial's error can exceed the range of y by any factor.
    """
    assert solver.whitening is not None
    dataset = solver.dataset
    tree = solver.problem.terms.basis.tree
    products = dataset.sum_chunks(
        _kernels.compute_residual_products,
        (solver.normalization.array, tree, coefficients[:1], tree),
        cost_per_row=2 * HORNER_COST_PER_COEFFICIENT * coefficients.shape[2],
    )[0, 0]
    gradient = products[:-1]
    step = gradient[None, None] / solver.coordinates.column_statistics.total_weight
    _kernels.solve_triangular(solver.whitening.factor, step, len(gradient), normal_equations=True)
    # The step lowers Σ w r² by at most twice this product.
    if not 2 * (step[0, 0] @ gradient) > (1 - 1 / EXTRAPOLATION_LOSS_RATIO) * products[-1]:
        return coefficients
    corrected = to_double_double(coefficients[:1] + step)
    losses = solver.compute_mean_losses(coefficients, corrected)
    is_extrapolating = losses.loss_decrease > (EXTRAPOLATION_LOSS_RATIO - 1) * losses.loss
    return corrected if is_extrapolating else coefficients


def _run_whitened_epoch(solver: SGDSolver, previous: SGDState | None, gram: Array) -> SGDResult:
    """Run an epoch at the rate c h / t, and then apply the penalty's proximal operator."""
    terms = solver.problem.terms
    coefficients = np.zeros((2, 1, terms.column_count))
    if previous:
        iterate = previous.get_reported_iterate()[None]
        coefficients = convert_coefficients(iterate, previous, solver.normalization, terms)
    uncorrected = coefficients
    if previous or not solver.options.shuffle:
        coefficients = _correct_extrapolation(solver, coefficients)
    # The correction can interpolate a short chunk, whose residuals then say nothing of the noise.
    is_short = solver.dataset.row_count <= terms.coefficient_count
    residual_scale = _update_residual_scale(
        solver, uncorrected if is_short else coefficients, previous
    )
    inverse_curvature = compute_inverse_curvature(solver, residual_scale)

    # Time is the weight so far, in rows of mean weight. A delay limits the rate to h / terms.
    statistics = solver.coordinates.column_statistics
    duration = statistics.row_count * (solver.chunk_weight / statistics.total_weight)
    start_time = statistics.row_count - duration + RATE_CONSTANT * terms.column_count
    if not solver.options.shuffle:
        start_time += duration  # the Gram matrix includes the whole chunk
    solver.progress["step_count"] = 0.0
    solver.restart_from(solver.convert_to_iterate(coefficients))
    rate = RATE_CONSTANT * inverse_curvature * solver.batch_size / start_time
    schedule = solver.make_implicit_schedule(rate, is_averaged=False)
    if solver.options.shuffle:
        decay_delay = start_time / duration * solver.steps_per_epoch
        schedule = schedule._replace(decay_delay=decay_delay, decay_power=1.0)
    solver.run_epoch(schedule)
    solver.progress["step_count"] += previous.step_count if previous else 0.0
    iterate = solver.get_iterate(keep_zeros=False)
    if solver.problem.alpha:
        # The penalty takes the same fraction of a Newton step as the loss did.
        fraction = -expm1(-RATE_CONSTANT * log1p(duration / start_time))
        coefficients = solver.apply_penalty(iterate, fraction * inverse_curvature, coefficients)
    else:
        coefficients = solver.convert_to_coefficients(iterate)
    return solver.build_result(coefficients, residual_scale=residual_scale, gram_matrix=gram)


def _run_standardized_epoch(solver: SGDSolver, previous: SGDState | None) -> SGDResult:
    """Run an epoch at a rate that decays as 1 / √t, and continue the average."""
    terms = solver.problem.terms
    if previous:
        iterates = convert_iterates(previous, solver.coordinates, terms)
        solver.state[[SGD_WEIGHTS, SGD_AVERAGE]] = iterates
        solver.state[SGD_APPLIED_L1] = previous.applied_l1
    coefficients = solver.convert_to_coefficients(solver.get_iterate(keep_zeros=True))
    residual_scale = _update_residual_scale(solver, coefficients, previous)
    inverse_curvature = compute_inverse_curvature(solver, residual_scale)
    schedule = solver.make_implicit_schedule(
        inverse_curvature * solver.batch_size / terms.column_count, is_averaged=True
    )
    decay_delay = DECAY_DELAY_PER_TERM * terms.column_count
    solver.run_epoch(schedule._replace(decay_delay=decay_delay, decay_power=0.5))
    coefficients = solver.convert_to_coefficients(solver.get_iterate(keep_zeros=True))
    return solver.build_result(coefficients, residual_scale=residual_scale)


def resume_automatic_epoch(solver: SGDSolver, previous: SGDState | None) -> SGDResult:
    """Run one epoch from `previous`, or from zero."""
    terms = solver.problem.terms
    if terms.coefficient_count > MAX_STREAM_WHITENED_TERM_COUNT or (
        terms.coefficient_count > MIN_UNWHITENED_TERM_COUNT
        and solver.estimate_min_eigenvalue() >= MIN_UNWHITENED_EIGENVALUE
    ):
        return _run_standardized_epoch(solver, previous)
    gram = compute_gram_matrix(solver.dataset, terms, solver.normalization)
    if previous:
        gram += restore_gram_matrix(previous, terms, solver.normalization)
    statistics = solver.coordinates.column_statistics
    whitening = compute_stream_whitening(gram, terms, statistics, solver.normalization)
    if whitening is None:
        return _run_standardized_epoch(solver, previous)
    solver.set_whitening(whitening, cache_rows=False)
    return _run_whitened_epoch(solver, previous, gram)
