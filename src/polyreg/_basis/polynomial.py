"""The fitted polynomial, whichever solver produced it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._data.conversion import KERNEL_DTYPE_CODES
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._utils.arrays import Array, are_equal
from .._utils.double_double import get_plane_count
from .._utils.parallel import MIN_PARALLEL_COST
from .monomial import CONSTANT_TERM_TREE, make_term_tree
from .terms import TermSet

# Estimates in nanoseconds for each row.
EVALUATION_BASE_COST = 0.5
EVALUATION_COST_PER_COEFFICIENT = 0.08
GRADIENT_COST_RATIO = 3
FLOAT64_RESIDUAL_COST_PER_COEFFICIENT = 0.04
DOUBLE_DOUBLE_RESIDUAL_COST_PER_COEFFICIENT = 0.2


class SolverExpansion(NamedTuple):
    """The coefficients about the origin in which a solver worked.

    Zeros and tiny coefficients are exact there, and a Taylor shift would not recover them.
    """

    origin: Array
    coefficients: Array


def compute_cancellation_bound(coefficients: Array, column_norms: Array) -> Array:
    """Return Σ |c| ‖φ‖ over the last axis, which times the roundoff bounds the error of Φc."""
    return np.asarray(np.abs(coefficients) @ column_norms)


class Polynomial:
    """One polynomial for each target. Immutable.

    Attributes
    ----------
    coefficients : ndarray of shape (2, targets, columns)
        Double-double coefficients that map the terms of the normalized inputs to the normalized
        targets.
    use_double_double : bool
        Whether the terms cancel so much that they are evaluated in double-double.
    """

    def __init__(
        self,
        terms: TermSet,
        normalization: Normalization,
        coefficients: Array,
        *,
        use_double_double: bool,
        solver_expansion: SolverExpansion | None = None,
    ) -> None:
        self.terms = terms
        self.normalization = normalization
        self.coefficients = coefficients
        self.use_double_double = use_double_double
        self.solver_expansion = solver_expansion

    @property
    def target_count(self) -> int:
        return int(self.coefficients.shape[1])

    def _denormalize_targets(self, coefficients: Array) -> Array:
        """Convert coefficients that give the normalized targets to ones that give y itself."""
        result = coefficients.copy()
        _kernels.denormalize_targets(result, self.normalization.array, self.terms.constant_index)
        return result

    def shift_coefficients(self, origin: Array) -> Array:
        """Return double-double coefficients that map the terms of (x - origin) * scale to y."""
        old_origin = self.normalization.input_origin
        coefficients = self.coefficients
        expansion = self.solver_expansion
        if expansion is not None and (not origin.any() or are_equal(origin, expansion.origin)):
            old_origin = expansion.origin
            coefficients = expansion.coefficients
        shifted = self.terms.basis.shift_coefficients(
            coefficients, old_origin, origin, self.normalization.input_scale
        )
        return self._denormalize_targets(shifted)

    def compute_unscaled_coefficients(self, origin: Array) -> Array:
        """Return the coefficients of the terms of x - origin, of shape (targets, columns)."""
        return _kernels.unscale_coefficients(
            self.shift_coefficients(origin)[0],
            self.terms.basis.factor_table,
            self.normalization.input_scale,
        )

    @cached_property
    def raw_coefficients(self) -> Array:
        """The coefficients in the user's units, of shape (targets, columns)."""
        return self.compute_unscaled_coefficients(np.zeros(self.terms.input_count))

    @cached_property
    def _evaluator(self) -> "_Evaluator":
        coefficients = self._denormalize_targets(self.coefficients)
        tree, coefficients = drop_zero_terms(self.terms, coefficients)
        plane_count = get_plane_count(self.use_double_double)
        return _Evaluator(tree, self.normalization, coefficients[:plane_count])

    def predict(self, dataset: Dataset, *, is_1d: bool) -> Array:
        """Evaluate at each row. The result has shape (rows, targets), or (rows,) if `is_1d`."""
        row_count = dataset.row_count
        output = np.empty(row_count if is_1d else (row_count, self.target_count))
        self._evaluator.fill_output(dataset, output)
        return output

    def predict_small_array(self, X: Array, is_1d: bool) -> Array | None:
        """Evaluate with minimal call overhead. Returns None unless `X` is small and valid."""
        evaluator = self._evaluator
        if X.dtype.char not in KERNEL_DTYPE_CODES or not 0 < X.ndim < 3:
            return None
        row_count = len(X)
        if not 0 < row_count <= evaluator.max_serial_row_count:
            return None
        table = _kernels.Table([X], [])
        if table.input_count != self.terms.input_count:
            return None
        output = np.empty(row_count if is_1d else (row_count, self.target_count))
        return output if evaluator.evaluate(table, output, 0, row_count) else None

    def compute_gradient(self, dataset: Dataset) -> Array:
        """Return the partial derivatives, of shape (rows, targets, inputs)."""
        evaluator = self._evaluator
        shape = (dataset.row_count, self.target_count, self.terms.input_count)
        output = np.empty((shape[0], shape[1] * shape[2]))
        dataset.fill_output(
            _kernels.evaluate_gradient,
            (self.normalization.array, evaluator.tree, evaluator.coefficients, output),
            cost_per_row=GRADIENT_COST_RATIO * evaluator.cost_per_row + output.shape[1],
        )
        return output.reshape(shape)

    def compute_residual_squares(self, dataset: Dataset, *, use_double_double: bool) -> Array:
        """Return Σ w r², normalized. Polynomial i is for target i modulo the number of targets."""
        tree, coefficients = drop_zero_terms(self.terms, self.coefficients)
        cost = FLOAT64_RESIDUAL_COST_PER_COEFFICIENT
        if use_double_double:
            cost = DOUBLE_DOUBLE_RESIDUAL_COST_PER_COEFFICIENT
        planes = coefficients[: get_plane_count(use_double_double)]
        sums = dataset.sum_chunks(
            _kernels.compute_residual_products,
            (self.normalization.array, tree, planes, CONSTANT_TERM_TREE),
            cost_per_row=cost * coefficients.size,
        )
        return sums[0, :, -1]


def drop_zero_terms(terms: TermSet, coefficients: Array) -> tuple[_kernels.TermTree, Array]:
    """Return the tree of the constant and the terms with a non-zero coefficient, and those."""
    nonzero_mask = coefficients[0].any(axis=0)
    nonzero_mask[terms.constant_index] = False
    column_indices = [terms.constant_index, *np.flatnonzero(nonzero_mask).tolist()]
    if terms.has_intercept and len(column_indices) == terms.column_count:
        return terms.basis.tree, coefficients
    tree = make_term_tree([terms.monomials[index] for index in column_indices])
    return tree, coefficients.take(column_indices, axis=2)


class _Evaluator:
    """The Horner kernel for one set of coefficients, with its estimated cost."""

    def __init__(
        self, tree: _kernels.TermTree, normalization: Normalization, coefficients: Array
    ) -> None:
        self.tree = tree
        self.coefficients = coefficients
        self.evaluate = _kernels.HornerEvaluator(tree, normalization.array, coefficients).evaluate
        arithmetic_cost = EVALUATION_COST_PER_COEFFICIENT * coefficients.size * len(coefficients)
        self.cost_per_row = EVALUATION_BASE_COST + arithmetic_cost
        self.max_serial_row_count = int(
            MIN_PARALLEL_COST / (self.cost_per_row + normalization.column_count)
        )

    def fill_output(self, dataset: Dataset, output: Array) -> None:
        dataset.fill_output(self.evaluate, (output,), cost_per_row=self.cost_per_row)
