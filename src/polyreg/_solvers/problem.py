"""The input of a solver, `Problem`, and its output, `Solution`."""

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._basis.polynomial import Polynomial
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array
from ..exceptions import PrecisionError

if TYPE_CHECKING:
    from .constraints import Constraints


class RidgePenalty(NamedTuple):
    """α Σ f c², added to Σ w r². `factors` has f for each of the user's terms; None is all 1."""

    alpha: float
    factors: Array | None = None


class ElasticNetPenalty(NamedTuple):
    """α Σ f (ρ |c| + (1 − ρ) c² / 2) with ρ = `l1_ratio`, added to the weighted mean loss."""

    alpha: float
    l1_ratio: float
    factors: Array | None = None


class CoordinateDescentOptions(NamedTuple):
    """The parameters of the lasso and elastic-net solver."""

    tol: float = 1e-8
    max_iter: int = 1000
    positive: bool = False


class Problem(NamedTuple):
    """The checked parameters of a fit. `scaler` and `scale_terms` define the penalized c.

    With `absolute_sigma`, standard errors take the weights for exactly 1 / σ².
    """

    terms: TermSet
    scaler: str | None
    scale_terms: bool = False
    penalty: RidgePenalty | ElasticNetPenalty | None = None
    options: CoordinateDescentOptions = CoordinateDescentOptions()
    constraints: "Constraints | None" = None
    absolute_sigma: bool = False

    @property
    def alpha(self) -> float:
        """The strength of the penalty; 0 if there is none."""
        return 0.0 if self.penalty is None else self.penalty.alpha

    @property
    def l1_ratio(self) -> float:
        """The fraction of the penalty that is L1."""
        return self.penalty.l1_ratio if isinstance(self.penalty, ElasticNetPenalty) else 0.0

    @property
    def penalty_factors(self) -> Array | None:
        """The factor of each of the user's terms, or None if all are 1."""
        return None if self.penalty is None else self.penalty.factors

    def replace_alpha(self, alpha: float) -> "Problem":
        """Return the problem with another strength of its penalty, which is ridge by default."""
        return self._replace(penalty=(self.penalty or RidgePenalty(0.0))._replace(alpha=alpha))

    def replace_penalty_factors(self, factors: Array | None) -> "Problem":
        """Return the problem with other penalty factors."""
        return self._replace(penalty=self.penalty and self.penalty._replace(factors=factors))

    def compute_column_penalty_factors(self) -> Array:
        """Return the penalty factor of each column of the terms; 0 for the constant."""
        factors = self.penalty_factors
        column_factors = np.zeros(self.terms.column_count)
        column_factors[self.terms.column_indices] = 1 if factors is None else factors
        return column_factors


class PenaltyScaling(NamedTuple):
    """The coordinates in which the penalty applies.

    The scaler maps x to (x - input_offset) / input_scale. A term's penalized coefficient is its
    `term_scale` times its normalized coefficient about the origin `input_offset`.
    """

    input_offset: Array
    input_scale: Array
    term_scale: Array


class SolverMethod(Enum):
    """The algorithm that produced a solution. The values are stored in saved models."""

    CHOLESKY = "cholesky"
    REFINED_CHOLESKY = "refined_cholesky"
    BATCHED_CHOLESKY = "batched_cholesky"
    DOUBLE_DOUBLE_CHOLESKY = "double_double_cholesky"
    DOUBLE_DOUBLE_QR = "double_double_qr"
    DECIMAL_ELIMINATION = "decimal_elimination"
    MINIMUM_NORM = "minimum_norm"
    DUAL_CHOLESKY = "dual_cholesky"
    COORDINATE_DESCENT = "coordinate_descent"
    WORKING_SET = "working_set"
    SGD = "sgd"
    CONSTRAINED = "constrained"
    NEWTON = "newton"
    INTERIOR_POINT = "interior_point"
    UNRECORDED = "unrecorded"  # the model was loaded from format 1


class LeastSquaresInfo(NamedTuple):
    """The number of independent columns and, if known, each normalized target's residual norm.

    `constraint_count` of those columns are determined by fixed points, and not by the rows.
    `is_shape_active` is whether a shape constraint changed the solution.
    """

    rank: int
    residual_norms: Array | None = None
    constraint_count: int = 0
    is_shape_active: bool = False


class CoordinateDescentInfo(NamedTuple):
    """One value for each target. A count above `max_iter` means that `tol` was not reached."""

    iteration_counts: Array
    duality_gaps: Array


class Solution(NamedTuple):
    """A fitted polynomial, with the statistics of the rows that it was fitted to.

    `penalty_scaling` is None if it follows from the scaler and `column_statistics` alone.
    """

    polynomial: Polynomial
    column_statistics: ColumnStatistics
    method: SolverMethod
    gram_statistics: GramStatistics | None = None
    penalty_scaling: PenaltyScaling | None = None
    info: LeastSquaresInfo | CoordinateDescentInfo | None = None


def make_precision_error(problem: Problem, *, is_resumed_fit: bool = False) -> PrecisionError:
    """Build the error for a problem that no available precision solves, with suggestions."""
    suggestions = ["lower the degree", "remove gross outliers"]
    if not problem.terms.is_translation_invariant:
        suggestions.append("center the inputs (these terms do not allow polyreg to shift them)")
    if problem.scaler is None and problem.alpha:
        suggestions.append('use scaler="standard"')
    advice = f"{', '.join(suggestions)}, or use {'a larger alpha' if problem.alpha else 'ridge'}"
    if is_resumed_fit:
        advice = (
            "fit keeps less accurate statistics than partial_fit, so give every chunk to "
            "partial_fit"
        )
    return PrecisionError(
        f"the terms of degree {problem.terms.degree} are too ill-conditioned on these rows for "
        f"an accurate fit: {advice}"
    )
