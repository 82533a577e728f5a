"""Equality-constrained least squares: the polynomials that pass through given points.

With the factor U of the (penalized) normal equations and their solution c₀, every polynomial is

    c = c₀ + Vᵀz + Qᵀv,

and its objective exceeds the minimum by ‖z‖². The rows of V = U⁻ᵀ are orthonormal polynomials.
Those of Q are the null vectors of the dependent terms, which vanish on the rows of the data.

A fixed point is an equation aᵀc = b, where a holds the terms at the point. It is eliminated by
subtracting multiples of a pivot polynomial from c₀, and from all rows of V and Q, until c₀
satisfies it and the rows vanish at the point. The pivot is a null vector if one is non-zero at the
point, since that leaves the objective unchanged. Otherwise it is VᵀVa, which is an orthogonal
projection of z. Afterwards c₀ is the constrained optimum, and σ² VᵀV is its covariance.
"""

import numpy as np

from .. import _kernels
from .._basis.derived_polynomials import make_identity_targets
from .._basis.polynomial import Polynomial
from .._data.columns import ColumnBlocks
from .._data.dataset import Dataset
from .._gram.factorization import Factorization
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, to_double_double, transpose_planes
from .._utils.tolerances import EPSILON
from .constraints import Constraints

# A constraint is dependent on earlier ones if they leave at most this fraction of ‖Va‖. That is
# the roundoff of the points' coordinates, times the amplification by a few hundred terms.
DEPENDENT_CONSTRAINT_TOLERANCE = 256 * EPSILON
# A fixed point is met if twelve digits agree, as many as float64 evaluation is held to.
FIXED_POINT_TOLERANCE = 1e-12
# A null vector vanishes on the rows only to the precision of the inputs, which may be float32.
# At a fixed point it counts as non-zero above this fraction of its terms' magnitudes.
MIN_NULL_VECTOR_VALUE = 1e-5
# A coefficient is determined by the fixed points if they reduce its standard error this far.
# Double-double elimination leaves about 1e-31 times the cancellation in the Taylor shift.
MAX_PINNED_STDERR_RATIO = 1e-20
# Multipliers are float64, so each pass of an elimination gains 16 of the 32 digits.
ELIMINATION_PASS_COUNT = 2
LEVERAGE_CHUNK_ELEMENT_COUNT = 2**18


def evaluate_rows(polynomials: Array, term_values: Array) -> Array:
    """Return the value of each polynomial at each point, rounded to float64 from double-double."""
    return np.asarray(_kernels.multiply_by_transpose(polynomials, term_values).sum(axis=0))


def combine_rows(multipliers: Array, polynomials: Array) -> Array:
    """Return `multipliers @ polynomials` in double-double, for a float64 matrix of multipliers."""
    left = to_double_double(np.ascontiguousarray(multipliers)[np.newaxis])
    return _kernels.multiply_by_transpose(left, transpose_planes(polynomials))


class FeasibleSet:
    """The solutions of a factorized problem that pass through the fixed points.

    All polynomials are double-double rows of normalized coefficients: (2, rows, columns).

    Attributes
    ----------
    coefficients : ndarray
        The constrained optimum c₀, with a row for each target.
    directions : ndarray
        V, which vanishes at the fixed points. It has a row for each independent column.
    unconstrained_directions : ndarray
        V before the elimination.
    null_vectors : dict of int to ndarray
        By column, the null vectors of the dependent terms that no fixed point determines.
    constraint_count : int
        The number of independent fixed points.
    typical_terms, max_term_magnitudes : ndarray of shape (columns,)
        Each term's root mean square on the rows; the larger of that and its size at any point.
    """

    def __init__(self, factorization: Factorization, constraints: Constraints) -> None:
        self.factorization = factorization
        self.constraints = constraints
        self.terms = factorization.terms
        self.normalization = factorization.column_statistics.normalization
        coefficient_count = self.terms.coefficient_count
        factor = to_double_double(factorization.matrix)
        is_independent = factorization.independent_mask[:coefficient_count]

        self.unconstrained_coefficients, _ = _kernels.solve_from_factor(
            factor, coefficient_count, factorization.norms
        )
        directions = np.zeros((2, factorization.rank, self.terms.column_count))
        directions[0, np.arange(factorization.rank), np.flatnonzero(is_independent)] = 1
        _kernels.solve_triangular(factor, directions, coefficient_count, normal_equations=False)
        self.unconstrained_directions = directions
        self.coefficients = self.unconstrained_coefficients.copy()
        self.directions = directions.copy()
        self.null_vectors = {
            index: factorization.compute_null_vector(index)
            for index in np.flatnonzero(~is_independent).tolist()
        }
        self.constraint_count = 0
        total_weight = factorization.column_statistics.total_weight
        self.typical_terms = factorization.norms[: self.terms.column_count] / np.sqrt(total_weight)
        self.max_term_magnitudes = self.typical_terms
        self.fixed_values = self._normalize_fixed_targets()
        for index in range(len(constraints.fixed_inputs)):
            self._add_fixed_point(index)

    @property
    def rank(self) -> int:
        """The number of coefficients that the rows and the fixed points determine together."""
        return self.terms.coefficient_count - len(self.null_vectors)

    @property
    def independent_mask(self) -> Array:
        """Whether the rows and the fixed points determine the coefficient of each column."""
        mask = np.arange(self.terms.column_count) < self.terms.coefficient_count
        mask[list(self.null_vectors)] = False
        return mask

    def compute_target_magnitudes(self) -> Array:
        """Return the typical size of each normalized target, in the rows and the fixed points."""
        statistics = self.factorization.column_statistics
        target_norms = self.factorization.norms[self.terms.column_count :]
        root_mean_squares = target_norms / np.sqrt(statistics.total_weight)
        fixed_magnitudes = np.abs(self.fixed_values[0]).max(axis=0, initial=0)
        return np.asarray(np.maximum(root_mean_squares, fixed_magnitudes))

    def meets_fixed_points(self, coefficients: Array, target_index: int) -> bool:
        """Return whether one target's polynomial still passes through every fixed point."""
        values = [
            evaluate_rows(coefficients, self._evaluate_terms(index)).item()
            for index in range(len(self.constraints.fixed_inputs))
        ]
        errors = np.abs(values - self.fixed_values[0, :, target_index])
        return bool(np.all(errors <= self._compute_point_tolerances()[target_index]))

    def _compute_point_tolerances(self) -> Array:
        """Return, for each normalized target, the error at which a fixed point counts as met."""
        fixed_magnitudes = np.abs(self.constraints.fixed_targets).max(axis=0, initial=0)
        fixed_magnitudes = fixed_magnitudes * self.normalization.target_scale
        magnitudes = np.maximum(fixed_magnitudes, self.compute_target_magnitudes())
        return np.asarray(FIXED_POINT_TOLERANCE * magnitudes)

    def compute_covariance_factor(self) -> Array:
        """Return F, with FᵀF σ² the covariance of the normalized coefficients about the origin 0.

        The column of a coefficient that the fixed points determine is exactly zero.
        """
        factor = self.shift_to_zero_origin(self.directions)[0]
        reference = self.shift_to_zero_origin(self.unconstrained_directions)[0]
        limits = MAX_PINNED_STDERR_RATIO * np.abs(reference).max(axis=0, initial=0)
        factor[:, np.abs(factor).max(axis=0, initial=0) <= limits] = 0
        return np.asarray(factor)

    def compute_leverage(self, dataset: Dataset) -> Array:
        """Return ‖Vφ‖² for each row: the variance of its prediction divided by σ²."""
        direction_count = self.directions.shape[1]
        leverage = np.zeros(dataset.row_count)
        if not direction_count:
            return leverage
        normalization = make_identity_targets(self.normalization, direction_count)
        polynomials = Polynomial(self.terms, normalization, self.directions, use_double_double=True)
        inputs = Dataset(dataset.inputs, executor=dataset.executor, row_indices=dataset.row_indices)
        chunk_size = max(LEVERAGE_CHUNK_ELEMENT_COUNT // direction_count, 1)
        for start in range(0, dataset.row_count, chunk_size):
            rows = np.arange(start, min(start + chunk_size, dataset.row_count))
            values = polynomials.predict(inputs.select_rows(rows), is_1d=False)
            leverage[rows] = np.einsum("ij,ij->i", values, values)
        return leverage

    def shift_to_zero_origin(self, polynomials: Array) -> Array:
        """Return rows of coefficients about the origin 0."""
        origin = self.normalization.input_origin
        return self.terms.basis.shift_coefficients(
            polynomials, origin, np.zeros_like(origin), self.normalization.input_scale
        )

    def _normalize_fixed_targets(self) -> Array:
        """Return the exact normalized targets of the points, of shape (2, points, targets)."""
        fixed_targets = self.constraints.fixed_targets
        target_count = self.normalization.target_count
        if fixed_targets.shape[1] not in (1, target_count):
            raise ValueError(
                f"each y in fixed_points has {fixed_targets.shape[1]} values, but y has "
                f"{target_count} columns"
            )
        values = np.zeros((2, len(fixed_targets), target_count))
        offsets = np.zeros_like(values)
        values[0] = fixed_targets * self.normalization.target_scale
        offsets[0] = -self.normalization.target_origin * self.normalization.target_scale
        return add_double_double(values, offsets) if len(fixed_targets) else values

    def _evaluate_terms(self, index: int) -> Array:
        """Return the terms at a fixed point, of shape (2, 1, columns)."""
        point = ColumnBlocks(
            "fixed_points",
            [self.constraints.fixed_inputs[[index]]],
            labels=None,
            is_1d=False,
            low_blocks=[self.constraints.fixed_input_remainders[[index]]],
        )
        table = Dataset(point).table
        tree = self.terms.basis.tree
        values = _kernels.compute_term_sums(table, self.normalization.array, tree, True, 0, 1)
        values = values[:, :1].copy()
        if not np.isfinite(values).all():
            raise ValueError(
                f"{self.constraints.describe_fixed_point(index)} is too far beyond the fitted "
                "range: its terms overflow"
            )
        return values

    def _compute_residuals(self, term_values: Array, index: int) -> Array:
        """Return b - aᵀc for each target."""
        predictions = _kernels.multiply_by_transpose(term_values, self.coefficients)
        residuals = add_double_double(self.fixed_values[:, index : index + 1].copy(), -predictions)
        return np.asarray(residuals.sum(axis=0)[0])

    def _add_fixed_point(self, index: int) -> None:
        """Eliminate one fixed point, or check that earlier ones imply it."""
        term_values = self._evaluate_terms(index)
        self.max_term_magnitudes = np.maximum(self.max_term_magnitudes, np.abs(term_values[0, 0]))
        pivot = self._select_pivot(term_values)
        if pivot is None:
            self._check_redundant_point(term_values, index)
            return
        self.constraint_count += 1
        pivot_value = evaluate_rows(pivot, term_values)
        for _ in range(ELIMINATION_PASS_COUNT):
            residuals = self._compute_residuals(term_values, index)[:, np.newaxis]
            add_double_double(self.coefficients, combine_rows(residuals / pivot_value, pivot))
            for polynomials in (self.directions, *self.null_vectors.values()):
                values = evaluate_rows(polynomials, term_values)
                add_double_double(polynomials, combine_rows(-values / pivot_value, pivot))

    def _select_pivot(self, term_values: Array) -> Array | None:
        """Return the polynomial that meets a point at the least cost; None if all vanish there."""
        magnitudes = np.abs(term_values[0, 0])
        for column_index, vector in self.null_vectors.items():
            value = evaluate_rows(vector, term_values).item()
            term_magnitude = np.abs(vector[0, 0]) @ np.maximum(magnitudes, self.typical_terms)
            if abs(value) > MIN_NULL_VECTOR_VALUE * term_magnitude:
                return self.null_vectors.pop(column_index)
        values = evaluate_rows(self.directions, term_values)
        reference = evaluate_rows(self.unconstrained_directions, term_values)
        norm = np.hypot.reduce(values.ravel(), initial=0)
        if norm <= DEPENDENT_CONSTRAINT_TOLERANCE * np.hypot.reduce(reference.ravel(), initial=0):
            return None
        return combine_rows(values.T / norm, self.directions)

    def _check_redundant_point(self, term_values: Array, index: int) -> None:
        """Raise ValueError unless a point that the model cannot move to is already met."""
        residuals = self._compute_residuals(term_values, index)
        if np.all(np.abs(residuals) <= self._compute_point_tolerances()):
            return
        cause = "every polynomial with these terms is 0 there, as fit_intercept=False"
        if term_values[0, 0, : self.terms.coefficient_count].any():
            cause = (
                f"with these {self.terms.coefficient_count} coefficients, fixed_points[:{index}] "
                "already determine the value there. Remove a point, or raise the degree"
            )
        raise ValueError(
            f"the constraints are infeasible: {self.constraints.describe_fixed_point(index)} "
            f"cannot be met, because {cause}"
        )
