"""Damped Newton's method, or iteratively reweighted least squares, on the moment kernel.

It minimizes Σ w loss(y, φᵀc) + α cᵀPc / 2, where P is the ridge penalty's matrix. One pass over
the rows gives the objective, the gradient and the Hessian. An `Objective` chooses the loss of each
iteration and decides when to stop; robust and logistic regression each define one.
"""

from collections.abc import Mapping
from functools import partial
from math import inf, sqrt
from typing import NamedTuple, Protocol

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._gram.moment_plan import get_moment_plan
from .._utils.arrays import Array
from .._utils.double_double import (
    add_double_double,
    get_plane_count,
    to_double_double,
    transpose_planes,
)
from .._utils.progress import ProgressBar
from .._utils.tolerances import EPSILON
from .least_squares_start import LeastSquaresStart, RowPasses
from .problem import make_precision_error

LossStruct = Mapping[str, float]

BACKTRACKING_FACTOR = 0.25
MAX_BACKTRACK_COUNT = 60
# A Hessian is reused if it costs this many products for each term of the gradient, if the step is
# below MAX_REUSE_STEP in the loss's natural unit, and if the steps shrink by MAX_REUSE_CONTRACTION.
MIN_REUSE_COST_RATIO = 6
MAX_REUSE_STEP = 0.02
MAX_REUSE_CONTRACTION = 0.1

# Estimates in nanoseconds for each row, in float64.
LOSS_COST = 2.0
GRADIENT_COST_PER_COEFFICIENT = 0.25
HESSIAN_COST_PER_MOMENT = 0.05
DOUBLE_DOUBLE_COST_RATIO = 8


class Derivatives(NamedTuple):
    """The sums of one pass, as `sum_loss_derivatives` returns them."""

    sums: Array
    negative_gradient: Array
    moments: Array


class Iterate(NamedTuple):
    """Coefficients, with the derivatives of a loss there. `value` includes the penalty."""

    coefficients: Array
    loss: LossStruct
    damping: float
    derivatives: Derivatives
    value: float
    penalty_gradient: Array | None

    def compute_negative_gradient(self) -> Array:
        """Return minus the gradient of the whole objective."""
        if self.penalty_gradient is None:
            return self.derivatives.negative_gradient
        return add_double_double(-self.penalty_gradient, self.derivatives.negative_gradient)


class Step(NamedTuple):
    """A Newton step Δ, with the root mean square of ΦΔ, and the decrement √(ΔᵀHΔ / Σ w)."""

    coefficients: Array
    rms: float
    decrement: float


class Objective(Protocol):
    """The part of the iteration that depends on the loss."""

    @property
    def unit(self) -> float:
        """The change of a prediction over which the curvature of the loss changes."""

    def is_converged(self, iterate: Iterate, step: Step) -> bool:
        """Return whether `step` may be the last. It is called once in each iteration."""

    def advance(
        self, iterate: Iterate, step: Step, step_length: float, *, include_hessian: bool
    ) -> Iterate | float:
        """Return the next iterate or, if this step increases the objective, a shorter length."""


def add_derivatives(total: tuple[Array, ...], addend: tuple[Array, ...]) -> tuple[Array, ...]:
    """Add the fields of `Derivatives` in double-double, without changing the arguments."""
    pairs = zip(total, addend, strict=True)
    return tuple(add_double_double(left.copy(), right) for left, right in pairs)


def _sum_derivatives(
    terms: TermSet,
    normalization: Array,
    coefficients: Array,
    loss: LossStruct,
    damping: float,
    include_hessian: bool,
    dataset: Dataset,
) -> tuple[Array, ...]:
    """Run the fused pass over one partition."""
    plane_count, block_count, column_count = coefficients.shape
    plan = get_moment_plan(terms, 0) if include_hessian else None
    cost_per_row = block_count * (LOSS_COST + GRADIENT_COST_PER_COEFFICIENT * column_count)
    if plan is not None:
        pair_count = block_count * (block_count + 1) // 2
        cost_per_row += HESSIAN_COST_PER_MOMENT * pair_count * plan.moment_count
    return dataset.reduce_chunks(
        _kernels.sum_loss_derivatives,
        (normalization, terms.basis.tree, plan, coefficients, loss, damping),
        cost_per_row=cost_per_row * (DOUBLE_DOUBLE_COST_RATIO if plane_count == 2 else 1),
        combine=add_derivatives,
    )


def compute_inner_product(left: Array, right: Array) -> float:
    """Return the sum of products of two arrays of coefficients, in the higher precision."""
    left = left.reshape(len(left), 1, -1)
    right = right.reshape(len(right), 1, -1)
    return float(_kernels.multiply_by_transpose(left, right).item(0))


def add_step(coefficients: Array, step: Step, step_length: float = 1.0) -> Array:
    """Return new double-double coefficients, moved by a multiple of `step`."""
    result = coefficients.copy()
    _kernels.add_in_place(result, step.coefficients, np.full(result.shape[2], step_length))
    return result


class NewtonSystem:
    """The passes over the rows and the linear algebra of one fit.

    The penalty of several polynomials is α Σ C[k, l] c_kᵀ P c_l / 2, with C = `class_coupling`.
    Passes are in float64 until a Hessian is too ill-conditioned, and in double-double from then on.
    """

    def __init__(
        self,
        rows: RowPasses,
        start: LeastSquaresStart,
        normalization: Normalization,
        *,
        alpha: float,
        class_coupling: Array,
    ) -> None:
        self.rows = rows
        self.start = start
        self.normalization = normalization
        self.penalty_coupling = alpha * class_coupling
        self.use_double_double = start.use_double_double
        self.plan = get_moment_plan(start.terms, 0)
        self.factor = np.empty((1, 0, 0))
        self.condition_number = 1.0
        self.penalty_matrix = None
        if alpha:
            identity = to_double_double(np.eye(start.terms.column_count)[None])
            self.penalty_matrix = start.equations.compute_penalty_gradient(identity)

    def get_kernel_coefficients(self, coefficients: Array) -> Array:
        """Return the planes of `coefficients` that select the current precision in a kernel."""
        return coefficients[: get_plane_count(self.use_double_double)]

    def estimate_roundoff(self, coefficients: Array) -> float:
        """Return the typical rounding error of a normalized prediction."""
        if self.use_double_double:
            return EPSILON
        return EPSILON * (1 + self.start.compute_cancellation(coefficients))

    def compute_penalty(self, coefficients: Array) -> tuple[float, Array | None]:
        """Return the value and the gradient of the penalty."""
        if self.penalty_matrix is None:
            return 0.0, None
        coupled = _kernels.multiply_by_transpose(
            self.penalty_coupling[None], transpose_planes(coefficients)
        )
        gradient = self.start.equations.compute_penalty_gradient(coupled)
        return compute_inner_product(gradient, coefficients) / 2, gradient

    def evaluate(
        self, coefficients: Array, loss: LossStruct, *, damping: float, include_hessian: bool
    ) -> Iterate:
        """Compute the objective and its derivatives, in one pass."""
        sum_partition = partial(
            _sum_derivatives,
            self.start.terms,
            self.normalization.array,
            self.get_kernel_coefficients(coefficients),
            loss,
            damping,
            include_hessian,
        )
        derivatives = Derivatives(*self.rows.map_reduce(sum_partition, add_derivatives))
        penalty, penalty_gradient = self.compute_penalty(coefficients)
        value = derivatives.sums.item(_kernels.LOSS_VALUE_SUM) + penalty
        return Iterate(coefficients, loss, damping, derivatives, value, penalty_gradient)

    def compute_step(self, iterate: Iterate) -> Step:
        """Solve for the Newton step, with the last Hessian if `iterate` has none."""
        if iterate.derivatives.moments.size and not self._factorize(iterate.derivatives.moments):
            if self.use_double_double:
                raise make_precision_error(self.start.problem)
            self.use_double_double = True
            return self.compute_step(
                self.evaluate(
                    iterate.coefficients,
                    iterate.loss,
                    damping=iterate.damping,
                    include_hessian=True,
                )
            )
        right_hand_side = self.get_kernel_coefficients(iterate.compute_negative_gradient())
        step = right_hand_side.copy()
        step_row = step.reshape(len(step), 1, -1)
        _kernels.solve_triangular(self.factor, step_row, step_row.shape[2], normal_equations=True)
        squared_decrement = compute_inner_product(step, right_hand_side)
        return Step(
            step,
            rms=self.start.compute_rms(step),
            decrement=sqrt(abs(squared_decrement) / self.start.total_weight),
        )

    def _factorize(self, moments: Array) -> bool:
        """Factorize the Hessian. Return whether the current precision is enough."""
        self.factor, self.condition_number = _kernels.factorize_hessian(
            self.plan,
            moments,
            self.penalty_matrix,
            self.penalty_coupling,
            self.start.independent_mask,
            self.use_double_double,
        )
        return self.condition_number < inf


class NewtonResult(NamedTuple):
    """The final coefficients, and the iterate from which the last step was taken."""

    coefficients: Array
    last_iterate: Iterate
    iteration_count: int
    is_converged: bool


def minimize(
    system: NewtonSystem, objective: Objective, iterate: Iterate, *, max_iter: int, verbose: bool
) -> NewtonResult:
    """Take Newton steps with a backtracking line search from `iterate`, which has a Hessian."""
    column_count = system.start.terms.column_count
    is_hessian_costly = system.plan.moment_count * iterate.derivatives.moments.shape[1] >= (
        MIN_REUSE_COST_RATIO * column_count * iterate.coefficients.shape[1]
    )
    previous_rms = inf
    with ProgressBar(is_enabled=verbose, total=None, unit="iteration") as progress_bar:
        for iteration_count in range(1, max_iter + 1):
            step = system.compute_step(iterate)
            progress_bar.advance()
            if objective.is_converged(iterate, step):
                coefficients = add_step(iterate.coefficients, step)
                return NewtonResult(coefficients, iterate, iteration_count, is_converged=True)
            max_rms = min(MAX_REUSE_STEP * objective.unit, MAX_REUSE_CONTRACTION * previous_rms)
            include_hessian = not is_hessian_costly or step.rms > max_rms
            previous_rms = step.rms
            outcome = objective.advance(iterate, step, 1.0, include_hessian=include_hessian)
            for _ in range(MAX_BACKTRACK_COUNT):
                if isinstance(outcome, Iterate):
                    break
                outcome = objective.advance(iterate, step, outcome, include_hessian=True)
            if not isinstance(outcome, Iterate):
                break
            iterate = outcome
    return NewtonResult(iterate.coefficients, iterate, iteration_count, is_converged=False)
