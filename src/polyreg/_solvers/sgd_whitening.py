"""The preconditioner of stochastic gradient descent (SGD): whitening by a Cholesky factor.

With the mean Gram matrix G = UᵀU, the whitened terms U⁻ᵀφ are uncorrelated, and their coefficients
are U c. SGD on them converges at the same rate in every direction. On terms that are merely
standardized, the slowest direction has a rate proportional to the smallest eigenvalue of their
correlation matrix.
"""

from functools import cached_property
from math import sqrt

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._data.row_sampling import sample_rows
from .._gram.decorrelation import insert_decorrelated_statistics
from .._gram.dependence import insert_confirmed_statistics
from .._gram.moment_plan import get_moment_plan
from .._gram.row_passes import sum_moments
from .._gram.source import DatasetSource
from .._gram.statistics import GramStatistics
from .._utils.arrays import Array, are_equal
from .._utils.double_double import add_double_double, to_double_double, transpose_planes
from .._utils.parallel import SERIAL_EXECUTOR, Executor
from .minimum_norm import solve_underdetermined
from .problem import Problem, make_precision_error
from .sgd_sampling import MIN_SURROGATE_ROW_COUNT, make_surrogate_rows
from .sgd_state import SGDState

# A factor with this relative error changes the rate in any direction by at most as much.
MAX_FACTOR_ERROR = 1e-2
# The fraction of its diagonal that is added to a float64 Gram matrix that may be singular. It
# exceeds the roundoff of a Cholesky pivot, about 1e-16 times the root of the number of terms.
RELATIVE_RIDGE = 1e-12
# The eigenvalues of a Gram matrix of this many normal rows for each term are at least
# (1 - 1/√16)² = 0.56 times the true ones, by the Marchenko-Pastur law.
SAMPLE_ROWS_PER_TERM = 16
MIN_CONDITIONING_SAMPLE_SIZE = 1024
MAX_SUBSET_TERM_COUNT = 1024
INVERSE_ITERATION_COUNT = 6  # estimates the smallest eigenvalue within a small factor
PROXIMAL_TOLERANCE = 1e-8  # of the optimality conditions, as for the lasso
PROXIMAL_MAX_ITER = 1000


class Whitening:
    """The change of coordinates by `factor`, which is U, of shape (planes, columns, columns).

    A column with a zero row in U depends on earlier ones, and has no whitened term.
    """

    def __init__(self, factor: Array, executor: Executor) -> None:
        self.factor = factor
        self.executor = executor
        self.column_count = factor.shape[1]

    @cached_property
    def kernel_array(self) -> Array:
        """Uᵀ in float64, with reciprocal pivots on the diagonal."""
        lower = self.factor[0].T.copy()
        pivots = self.factor[0].diagonal()
        np.fill_diagonal(lower, np.divide(1, pivots, out=np.zeros(len(pivots)), where=pivots != 0))
        return np.asarray(lower)

    def whiten_coefficients(self, coefficients: Array) -> Array:
        """Return U c in float64, for double-double coefficients of shape (2, 1, columns)."""
        return np.asarray(_kernels.multiply_by_transpose(coefficients, self.factor)[0, 0])

    def unwhiten_coefficients(self, whitened: Array) -> Array:
        """The inverse of `whiten_coefficients`. A dependent column gets 0."""
        coefficients = to_double_double(whitened[None, None])
        _kernels.solve_triangular(
            self.factor, coefficients, self.column_count, normal_equations=False
        )
        return coefficients

    def compute_minimum_norm_coefficients(
        self, whitened: Array, term_scale: Array, terms: TermSet
    ) -> Array:
        """Return the c with U c = `whitened` that has the least ‖c / term_scale‖.

        The intercept does not count. If that is too ill-conditioned, a dependent column gets 0.
        """
        row_indices = np.flatnonzero(self.factor[0].diagonal())[int(terms.has_intercept) :]
        coefficients = solve_underdetermined(
            to_double_double(self.factor.take(row_indices, axis=1)),
            to_double_double(whitened[None, None, row_indices]),
            term_scale,
            self.executor,
        )
        if coefficients is None:
            return self.unwhiten_coefficients(whitened)
        if terms.has_intercept:  # only the first row of U has it
            remainder = np.zeros(self.column_count)
            remainder[0] = whitened[0] - self.whiten_coefficients(coefficients)[0]
            add_double_double(coefficients, self.unwhiten_coefficients(remainder))
        return coefficients

    @cached_property
    def _transposed_factor(self) -> Array:
        return transpose_planes(self.factor)

    @cached_property
    def _augmented_gram(self) -> Array:
        """UᵀU, with a row and a column for the target of `apply_penalty`."""
        size = self.column_count
        padded = np.zeros((len(self.factor), size, size + 1))
        padded[:, :, :size] = self.factor
        return _kernels.compute_augmented_gram(padded, size, self.executor)

    def compute_float64_gram(self) -> Array:
        """Return UᵀU."""
        return _kernels.compute_augmented_gram(self.factor[:1], self.column_count)[0, :-1]

    def apply_penalty(self, whitened: Array, l1: Array, l2: Array, initial: Array) -> Array:
        """Return the c that minimizes ‖U c - whitened‖² / 2 + Σ (l1 |c| + l2 c² / 2).

        This is the penalty's proximal operator in whitened coordinates. `initial` is a nearby c.
        """
        gram = self._augmented_gram
        products = _kernels.multiply_by_transpose(whitened[None, None], self._transposed_factor)
        gram[:, :-1, -1] = products[:, 0]
        gram[0, -1, -1] = whitened @ whitened
        solver = _kernels.CoordinateDescentSolver(
            gram, np.sqrt(gram[0].diagonal()), 0, initial[: len(gram)], False, PROXIMAL_TOLERANCE
        )
        return solver.solve_path(l1, l2, np.ones(1), PROXIMAL_MAX_ITER)[0]


def compute_whitening(
    dataset: Dataset, problem: Problem, normalization: Normalization
) -> Whitening:
    """Factorize the Gram matrix of `dataset`, in the lowest precision that is sufficient."""
    terms = problem.terms
    candidates = DatasetSource(dataset, normalization=normalization).iter_gram_statistics(terms)
    candidates = insert_decorrelated_statistics(candidates, dataset)
    candidates = insert_confirmed_statistics(candidates, dataset, max_factor_error=MAX_FACTOR_ERROR)
    for statistics in candidates:
        factorization = statistics.factorize(executor=dataset.executor)
        if factorization.error_estimate <= MAX_FACTOR_ERROR:
            break
    else:
        raise make_precision_error(problem)
    factored = statistics._replace(matrix=factorization.matrix, is_triangular=True)
    matrix = factored.matrix
    old = statistics.normalization
    if not (
        are_equal(old.input_origin, normalization.input_origin)
        and are_equal(old.input_scale, normalization.input_scale)
    ):
        matrix = factored.renormalize_matrix(normalization)
    total_weight = statistics.column_statistics.total_weight
    return Whitening(_extract_mean_factor(matrix, terms, total_weight), dataset.executor)


def _extract_mean_factor(matrix: Array, terms: TermSet, total_weight: float) -> Array:
    """Take the fitted columns of an augmented factor, divided by the root of `total_weight`."""
    fitted = slice(terms.coefficient_count)
    source = np.zeros((len(matrix), terms.column_count, terms.column_count))
    source[:, fitted, fitted] = matrix[:, fitted, fitted]
    factor = np.zeros(source.shape)
    _kernels.add_in_place(factor, source, np.full(terms.column_count, 1 / sqrt(total_weight)))
    return factor


def _factorize_with_ridge(gram: Array) -> Array | None:
    """Return the augmented Cholesky factor of `gram` plus a ridge; None if it is not definite."""
    size = len(gram)
    matrix = np.zeros((1, size + 1, size))
    matrix[0, :size] = gram
    np.fill_diagonal(matrix[0, :size], gram.diagonal() * (1 + RELATIVE_RIDGE))
    _, condition_number = _kernels.factorize(
        matrix, size, is_triangular=False, norms=np.empty(size)
    )
    return matrix if np.isfinite(condition_number) else None


def compute_stream_whitening(
    gram: Array, terms: TermSet, statistics: ColumnStatistics, normalization: Normalization
) -> Whitening | None:
    """Factorize a float64 Gram matrix that may be singular. Returns None if that fails."""
    is_roundoff_input = statistics.constant_mask[: terms.input_count]
    is_roundoff_input &= normalization.input_origin != 0
    is_fitted = ~terms.basis.find_terms_with_inputs(is_roundoff_input)
    matrix = _factorize_with_ridge(gram * np.outer(is_fitted, is_fitted))
    if matrix is None:
        return None
    return Whitening(_extract_mean_factor(matrix, terms, statistics.total_weight), SERIAL_EXECUTOR)


def compute_gram_matrix(dataset: Dataset, terms: TermSet, normalization: Normalization) -> Array:
    """Return Σ w φ φᵀ in float64."""
    moments, _ = sum_moments(dataset, terms, normalization, use_double_double=False)
    matrix = get_moment_plan(terms, 1).assemble_gram(moments, False)
    return np.array(matrix[0, : terms.column_count, : terms.column_count])


def restore_gram_matrix(state: SGDState, terms: TermSet, normalization: Normalization) -> Array:
    """Return the Gram matrix of the rows that `state` has seen, or of a surrogate for them."""
    if state.gram_matrix is None:
        row_count = max(MIN_SURROGATE_ROW_COUNT, 2 * terms.column_count)
        rows = make_surrogate_rows(state.column_statistics, row_count)
        return compute_gram_matrix(rows, terms, normalization)
    if state.normalization.has_same_transform(normalization):
        return state.gram_matrix
    statistics = state.column_statistics._replace(normalization=state.normalization)
    augmented = GramStatistics(terms, statistics, np.pad(state.gram_matrix, (0, 1))[None])
    return np.array(augmented.renormalize_matrix(normalization)[0, :-1, :-1])


def select_representative_columns(terms: TermSet, row_count: int) -> list[int]:
    """Return few enough columns for `estimate_min_eigenvalue`, in ascending order.

    The first columns show correlated inputs, and the lexicographically first correlated powers.
    """
    count = min(MAX_SUBSET_TERM_COUNT, row_count // SAMPLE_ROWS_PER_TERM, terms.column_count) // 2
    lexicographic = sorted(range(terms.column_count), key=terms.monomials.__getitem__)
    return sorted({terms.constant_index, *range(count), *lexicographic[:count]})


def estimate_min_eigenvalue(
    dataset: Dataset, terms: TermSet, normalization: Normalization, *, offset: Array, scale: Array
) -> float:
    """Estimate the smallest eigenvalue of the mean Gram matrix of (φ - offset) * scale.

    Uses inverse iteration on a sample of rows. A direction that only rows outside the sample
    determine gets an eigenvalue near 0, so the estimate errs toward whitening. So does the
    result for few rows, which is 0.
    """
    size = max(SAMPLE_ROWS_PER_TERM * terms.column_count, MIN_CONDITIONING_SAMPLE_SIZE)
    if dataset.row_count < SAMPLE_ROWS_PER_TERM * terms.column_count:
        return 0.0
    gram = compute_gram_matrix(sample_rows(dataset, size), terms, normalization)
    gram /= gram[terms.constant_index, terms.constant_index]
    mean = gram[terms.constant_index].copy()
    gram += np.outer(mean - offset, mean - offset) - np.outer(mean, mean)
    gram *= np.outer(scale, scale)
    fitted_indices = np.flatnonzero(scale)
    gram = gram[np.ix_(fitted_indices, fitted_indices)]
    factor = _factorize_with_ridge(gram) if len(gram) and gram.diagonal().all() else None
    if factor is None:
        return 0.0
    vector = np.sin(np.arange(1.0, len(gram) + 1) ** 2)[None, None]  # an unstructured start
    for _ in range(INVERSE_ITERATION_COUNT):
        vector /= np.linalg.norm(vector)
        _kernels.solve_triangular(factor, vector, len(gram), normal_equations=True)
    return 1 / float(np.linalg.norm(vector))
