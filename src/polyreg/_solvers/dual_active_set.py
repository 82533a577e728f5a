"""Goldfarb and Idnani's dual active-set method, for min ‖z‖² subject to nᵢᵀz ≥ bᵢ.

It starts from the unconstrained minimum z = 0 and adds one violated constraint at a time, keeping
z = Σ λᵢ nᵢ with all λᵢ ≥ 0. After each addition, z is the optimum for the active constraints. So
the constraints need not be known in advance, and may come from an infinite family.

Normals are double-double rows, of shape (2, rows, dimension). Constraints at neighboring points, or
far from the data, are too nearly parallel for float64.
"""

from typing import Generic, TypeVar

import numpy as np

from .. import _kernels
from .._utils.arrays import Array
from .._utils.double_double import add_double_double, scale_columns, transpose_planes
from .._utils.tolerances import DOUBLE_DOUBLE_EPSILON

LabelT = TypeVar("LabelT")

# The part of a normal that is orthogonal to the active ones is zero if it is below this fraction
# of Σ |weight| ‖normal‖. The factor allows for the roundoff of a QR factorization of 100 columns.
DEPENDENCE_TOLERANCE = 1000 * DOUBLE_DOUBLE_EPSILON


class DualActiveSet(Generic[LabelT]):
    """The active constraints, with their multipliers. The caller keeps z.

    Attributes
    ----------
    labels : list
        The caller's description of each active constraint.
    normals : ndarray of shape (2, constraints, dimension)
        Each has a norm of at most about 1.
    multipliers : ndarray of shape (constraints,)
    """

    def __init__(self, dimension: int) -> None:
        self.labels: list[LabelT] = []
        self.normals = np.empty((2, 0, dimension))
        self.multipliers = np.empty(0)

    def add_constraint(self, normal: Array, violation: Array, label: LabelT) -> Array | None:
        """Return the change of z that meets a violated constraint; None if none is feasible.

        `violation` is b - nᵀz > 0, of shape (2, 1, 1). After None, `labels` has constraints that
        contradict this one.
        """
        step = np.zeros_like(normal)
        multiplier = 0.0

        def compute_remaining_violation() -> float:
            change = _kernels.multiply_by_transpose(normal, step)
            return float(add_double_double(-change, violation).sum())

        def move(direction: Array, length: float) -> None:
            add_double_double(step, scale_columns(direction, np.full(step.shape[2], length)))

        while True:
            direction, weights = self._decompose(normal)
            # Reorthogonalize, since the remainder may be many decades smaller than the normal.
            direction, _ = self._decompose(direction)
            squared_norm = float(np.sum(direction[0] ** 2))
            is_dependent = squared_norm**0.5 <= DEPENDENCE_TOLERANCE * (1 + np.abs(weights).sum())
            # Moving by `length` along `direction` lowers the multipliers by length * weights.
            full_length = np.inf
            if not is_dependent:
                full_length = max(compute_remaining_violation(), 0.0) / squared_norm
            blocking_indices = np.flatnonzero(weights > 0)
            ratios = self.multipliers[blocking_indices] / weights[blocking_indices]
            length = min(full_length, ratios.min(initial=np.inf))
            if length == np.inf:
                return None
            if not is_dependent:
                move(direction, length)
            self.multipliers = np.maximum(self.multipliers - length * weights, 0)
            multiplier += length
            if length == full_length or np.isnan(length):
                break
            self._drop_constraint(int(blocking_indices[np.argmin(ratios)]))
        # Lengths are float64. Later steps assume that active constraints hold in double-double.
        move(direction, compute_remaining_violation() / squared_norm)
        self.labels.append(label)
        self.normals = np.concatenate([self.normals, normal], axis=1)
        self.multipliers = np.append(self.multipliers, multiplier)
        return step

    def _decompose(self, normal: Array) -> tuple[Array, Array]:
        """Write `normal` as an orthogonal remainder plus `weights @ normals`, by Householder QR."""
        count = len(self.labels)
        if not count:
            return normal, np.empty(0)
        columns = transpose_planes(np.concatenate([self.normals, normal], axis=1))
        factor = np.zeros((2, count + 1, count + 1))
        _kernels.update_qr_factor(factor, columns)
        weights = transpose_planes(factor[:, :count, count:])
        _kernels.solve_triangular(factor, weights, count, normal_equations=False)
        projection = _kernels.multiply_by_transpose(weights, transpose_planes(self.normals))
        remainder = add_double_double(-projection, normal)
        return remainder, weights[0, 0]

    def _drop_constraint(self, index: int) -> None:
        del self.labels[index]
        self.normals = np.delete(self.normals, index, axis=1)
        self.multipliers = np.delete(self.multipliers, index)
