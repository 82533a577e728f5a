"""Binary and multinomial logistic regression by Newton's method.

With K > 2 classes the penalty is on K polynomials c_k, whose sum is 0 at the optimum. The unknowns
are the differences d_k = c_k − c_0, for which Σ ‖c_k‖² = Σ (δ_kl − 1 / K) d_kᵀ d_l.

Without a penalty, there is no optimum if a polynomial separates the classes, on all rows or on
some. Newton's method then adds about 1 to the logits of those rows in every iteration, while the
decrease of the objective falls geometrically.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._data.row_sampling import get_stratified_fractions
from .._gram.statistics import MAX_MATRIX_ORDER
from .._utils.arrays import Array
from .._utils.double_double import transpose_planes
from .._utils.tolerances import EPSILON
from ..losses import LogLoss
from .iteration_record import IterationRecord
from .least_squares_start import (
    InMemoryRows,
    IterativeResult,
    LeastSquaresStart,
    Rows,
    make_source,
)
from .newton import (
    BACKTRACKING_FACTOR,
    Iterate,
    NewtonSystem,
    Step,
    add_step,
    compute_inner_product,
    minimize,
)
from .problem import Problem, SolverMethod

LOG_LOSS = LogLoss().to_struct()

# Each pair of classes has its own moments, so time grows with the square of this.
MAX_CLASS_COUNT = 1000
# The relative error of the objective, a float64 sum over up to 65,536 rows.
OBJECTIVE_ROUNDOFF = 1e-13
ROUNDOFF_SAFETY_FACTOR = 4
# The quadratic model of the loss is accurate for a change of the logits up to this norm.
MAX_FINAL_LOGIT_STEP = 0.1
# A larger step separates the classes if it gains less than this, in rows of mean weight, in several
# successive iterations: the rows that it moves have probabilities this close to 0 or 1.
MAX_SEPARATED_DECREASE = 1e-10
SEPARATED_ITERATION_COUNT = 4

# A sample with this many rows for each coefficient gives the start, if it is a small fraction.
SAMPLE_ROWS_PER_COEFFICIENT = 100
MIN_SAMPLE_ROW_COUNT = 4096
MAX_SAMPLE_FRACTION = 0.1
# Each iteration adds about 1 to logits that the sample separates, so there are only a few.
SAMPLE_ITERATION_COUNT = 4
# The sample's fit is rejected if the mean loss of all rows exceeds its own by more than this.
MAX_SAMPLE_GENERALIZATION_GAP = 0.04


class LogisticOptions(NamedTuple):
    """The parameters of the logistic solver."""

    tol: float
    max_iter: int
    verbose: bool


class LogisticObjective:
    """The stopping rule and the line search, in units of the logit."""

    unit = 1.0

    def __init__(self, system: NewtonSystem, tol: float) -> None:
        self.system = system
        self.tol = tol
        self.separated_count = 0

    def is_converged(self, iterate: Iterate, step: Step) -> bool:
        """The Newton decrement must be below `tol`. Raises ValueError for separable classes."""
        system = self.system
        row_count = system.start.column_statistics.row_count
        if step.rms * sqrt(row_count) <= MAX_FINAL_LOGIT_STEP:
            roundoff = system.estimate_roundoff(iterate.coefficients)
            if not system.use_double_double:
                roundoff += EPSILON * sqrt(system.condition_number)
            return step.decrement <= self.tol + ROUNDOFF_SAFETY_FACTOR * roundoff
        is_separating = row_count * step.decrement**2 < MAX_SEPARATED_DECREASE
        self.separated_count = self.separated_count + 1 if is_separating else 0
        if self.separated_count >= SEPARATED_ITERATION_COUNT and system.penalty_matrix is None:
            raise ValueError(
                f"the classes are separable: a polynomial of degree {system.start.terms.degree} "
                "classifies all or some of the rows without error, so with alpha=0 the "
                "coefficients grow without limit. Use alpha > 0, or a lower degree"
            )
        return False

    def evaluate(self, coefficients: Array, *, include_hessian: bool = True) -> Iterate:
        return self.system.evaluate(
            coefficients, LOG_LOSS, damping=0.0, include_hessian=include_hessian
        )

    def advance(
        self, iterate: Iterate, step: Step, step_length: float, *, include_hessian: bool
    ) -> Iterate | float:
        """A step fails where it carries a row of high leverage far to the wrong side.

        The objective then exceeds its quadratic model by a function that is 0 up to some length and
        nearly linear beyond it. Newton's method for that length stops the row at the boundary,
        where its curvature enters the next Hessian.
        """
        system = self.system
        total_weight = system.start.total_weight
        coefficients = add_step(iterate.coefficients, step, step_length)
        candidate = self.evaluate(coefficients, include_hessian=include_hessian)
        if candidate.value <= iterate.value:
            return candidate
        # A logit's rounding error changes the loss by its derivative, which is below the loss.
        roundoff = OBJECTIVE_ROUNDOFF + system.estimate_roundoff(iterate.coefficients)
        if candidate.value <= (1 + roundoff) * iterate.value + EPSILON * total_weight:
            return candidate
        curvature = total_weight * step.decrement**2
        excess = candidate.value - iterate.value + curvature * step_length * (1 - step_length / 2)
        slope = -compute_inner_product(candidate.compute_negative_gradient(), step.coefficients)
        excess_slope = slope + curvature * (1 - step_length)
        if 0 < excess < step_length * excess_slope:
            return step_length - excess / excess_slope
        return BACKTRACKING_FACTOR * step_length


def _check_size(terms: TermSet, class_count: int) -> None:
    if class_count > MAX_CLASS_COUNT:
        raise ValueError(
            f"y has {class_count:,} classes, and the limit of PolynomialLogistic is "
            f"{MAX_CLASS_COUNT:,}: use PolynomialClassifier"
        )
    order = (class_count - 1) * terms.column_count
    if order > MAX_MATRIX_ORDER:
        raise ValueError(
            f"{class_count} classes with {terms.column_count:,} terms give {order:,} coefficients, "
            f"and the limit is {MAX_MATRIX_ORDER:,}: lower the degree, or use PolynomialClassifier"
        )


def _check_classes_have_weight(statistics: ColumnStatistics, classes: Array) -> None:
    """The intercept of a class without weight would tend to minus infinity."""
    input_count = statistics.normalization.input_count
    has_weight = (statistics.maximum[input_count:] > 0).tolist()
    if len(classes) == 2:
        has_weight.insert(0, statistics.minimum[input_count] < 0)
    if not all(has_weight):
        label = classes.tolist()[has_weight.index(False)]
        raise ValueError(f"every row of class {label!r} has weight 0: remove those rows")


def _combine_polynomials(matrix: Array, coefficients: Array) -> Array:
    """Return the linear combinations of the polynomials that the rows of `matrix` give."""
    return _kernels.multiply_by_transpose(matrix[None], transpose_planes(coefficients))


def _start_from_sample(
    dataset: Dataset, objective: LogisticObjective, coefficients: Array, class_coupling: Array
) -> Iterate | None:
    """Return the iterate at a fit to a sample of the rows, unless the sample is unsuitable."""
    start = objective.system.start
    sample_size = max(SAMPLE_ROWS_PER_COEFFICIENT * coefficients[0].size, MIN_SAMPLE_ROW_COUNT)
    if sample_size > MAX_SAMPLE_FRACTION * dataset.row_count or dataset.row_indices is not None:
        return None
    row_indices = (get_stratified_fractions(sample_size) * dataset.row_count).astype(np.intp)
    sample_weight = float(sample_size)
    if dataset.weights is not None:
        sample_weight = float(dataset.weights.blocks[0][row_indices].sum(dtype=float))
    if not sample_weight > 0:
        return None
    system = NewtonSystem(
        InMemoryRows(dataset.select_rows(row_indices)),
        start,
        objective.system.normalization,
        alpha=start.problem.alpha * sample_weight / start.total_weight,
        class_coupling=class_coupling,
    )
    sample_objective = LogisticObjective(system, tol=0.0)
    sample_fit = minimize(
        system,
        sample_objective,
        sample_objective.evaluate(coefficients),
        max_iter=SAMPLE_ITERATION_COUNT,
        verbose=False,
    )
    iterate = objective.evaluate(sample_fit.coefficients)
    gap = iterate.value / start.total_weight - sample_fit.last_iterate.value / sample_weight
    return iterate if gap <= MAX_SAMPLE_GENERALIZATION_GAP else None


def solve_logistic(
    rows: Rows, problem: Problem, options: LogisticOptions, classes: Array
) -> IterativeResult:
    """Fit the logits to targets that are the ±1 indicators of `make_class_indicators`."""
    class_count = len(classes)
    _check_size(problem.terms, class_count)
    source = make_source(rows, problem.terms)
    # The Hessian is at most ΦᵀWΦ / 4 for two classes, and ΦᵀWΦ / 2 for more (Böhning, 1992).
    # With that bound in its place, the first step from 0 is a ridge fit to the indicators.
    is_binary = class_count == 2
    start = LeastSquaresStart(source, problem, alpha=(4 if is_binary else 2) * problem.alpha)
    _check_classes_have_weight(start.column_statistics, classes)
    normalization = start.normalize_targets(origin=0.0, scale=1.0)
    coefficients = start.compute_coefficients(normalization)
    if is_binary:
        class_coupling = np.ones((1, 1))
        coefficients *= 2
    else:
        class_coupling = np.eye(class_count - 1) - 1 / class_count
        differences = np.eye(class_count)[1:] - np.eye(1, class_count)
        coefficients = _combine_polynomials(differences, coefficients)

    system = NewtonSystem(
        rows, start, normalization, alpha=problem.alpha, class_coupling=class_coupling
    )
    objective = LogisticObjective(system, options.tol)
    iterate = None
    if source.dataset is not None:
        iterate = _start_from_sample(source.dataset, objective, coefficients, class_coupling)
    result = minimize(
        system,
        objective,
        iterate or objective.evaluate(coefficients),
        max_iter=options.max_iter,
        verbose=options.verbose,
    )

    coefficients = result.coefficients
    if not is_binary:
        centering = np.eye(class_count, class_count - 1, k=-1) - 1 / class_count
        coefficients = _combine_polynomials(centering, coefficients)
    return start.make_result(
        normalization,
        coefficients,
        method=SolverMethod.NEWTON,
        record=IterationRecord(result.iteration_count),
        is_converged=result.is_converged,
    )
