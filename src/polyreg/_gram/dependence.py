"""Confirmation of dependent terms on the rows, which is cheaper than more precise statistics.

A factorization cannot tell a dependent column from a nearly dependent one below the square root of
its precision. It can drop such columns tentatively, and their null polynomials can then be checked
on the rows. A 0/1 column b, for example, needs only the relation b² = b to be confirmed: all its
other dependent terms are multiples of that one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.monomial import CONSTANT_TERM_TREE
from .._basis.terms import TermSet
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._utils.arrays import Array
from .._utils.double_double import to_double_double
from .._utils.tolerances import MAX_FACTOR_ERROR, MAX_TRIANGULAR_FACTOR_ERROR
from .factorization import Factorization, RankOptions
from .moment_plan import get_moment_plan
from .row_passes import DOUBLE_DOUBLE_COST_RATIO, estimate_moment_cost, sum_moments
from .statistics import GramStatistics

# The float64 null vectors have errors up to MAX_FACTOR_ERROR; a term that contributes a hundred
# times that fraction is part of the relation.
MIN_RELATION_CONTRIBUTION = 100 * MAX_FACTOR_ERROR
# Confirming on more than this fraction of the moments would save little over double-double sums.
MAX_CONFIRMED_MOMENT_FRACTION = 0.5
# An input with one or two printed decimals can be this far from the input that it repeats.
MAX_REPEATED_INPUT_SINE = 0.1
# Estimates in nanoseconds.
EVALUATION_COST_PER_COEFFICIENT = 0.4  # for each row, in double-double
CONFIRMATION_OVERHEAD = 800_000
CONFIRMATION_COST_PER_CUBED_COLUMN = 0.04


class Relation(NamedTuple):
    """A dependent term as a combination of earlier terms, with double-double coefficients."""

    term_indices: Array
    coefficients: Array


def insert_confirmed_statistics(
    candidates: Iterator[GramStatistics],
    dataset: Dataset,
    *,
    max_factor_error: float = MAX_TRIANGULAR_FACTOR_ERROR,
    prefer_float64: bool = False,
) -> Iterator[GramStatistics]:
    """Yield each candidate and then, if it has dependent terms, a form that can decide them.

    On few rows, a float64 candidate is confirmed only with `prefer_float64`.
    """
    for statistics in candidates:
        yield statistics
        confirmed = None
        if not statistics.is_double_double:
            if prefer_float64 or _is_confirmation_cheaper(dataset, statistics.terms):
                confirmed = impose_exact_relations(dataset, statistics)
        elif not statistics.is_triangular:
            confirmed = confirm_triangular_factor(dataset, statistics, max_factor_error)
        if confirmed is not None:
            yield confirmed


def _is_confirmation_cheaper(dataset: Dataset, terms: TermSet) -> bool:
    """Return whether `impose_exact_relations` is worth trying before double-double sums."""
    cost_per_row = estimate_moment_cost(terms, get_moment_plan(terms, dataset.table.target_count))
    cost = CONFIRMATION_OVERHEAD + CONFIRMATION_COST_PER_CUBED_COLUMN * terms.column_count**3
    return cost < dataset.row_count * cost_per_row * DOUBLE_DOUBLE_COST_RATIO


def _factorize_tentatively(
    statistics: GramStatistics, dataset: Dataset
) -> tuple[Factorization, Array, Array]:
    """Return the factorization, the columns that need confirmation, and their tolerances."""
    factorization = statistics.factorize(RankOptions(is_tentative=True), dataset.executor)
    tolerances = factorization.tentative_tolerances
    assert tolerances is not None
    column_indices = np.flatnonzero(~np.isnan(tolerances))
    return factorization, column_indices, tolerances[column_indices]


def impose_exact_relations(dataset: Dataset, statistics: GramStatistics) -> GramStatistics | None:
    """Return a float64 Gram matrix widened so that its dependent columns are exactly dependent.

    Returns None if there is no dependent column, or if the others are ill-conditioned too.
    """
    factorization, suspect_indices, _ = _factorize_tentatively(statistics, dataset)
    if not len(suspect_indices) or not factorization.error_estimate <= MAX_FACTOR_ERROR:
        return None
    terms = statistics.terms
    support_indices = _find_support(factorization, suspect_indices)
    relations = _confirm_relations(dataset, statistics, suspect_indices, support_indices)
    if relations is None:
        return None
    matrix = to_double_double(statistics.matrix)
    is_nonzero = factorization.norms[: terms.column_count] > 0
    for column_index in np.flatnonzero(~factorization.independent_mask & is_nonzero).tolist():
        relation = relations.get(column_index) or _multiply_relation(terms, column_index, relations)
        if relation is None:
            return None
        relations[column_index] = relation
        _kernels.impose_linear_relation(matrix, column_index, *relation)
    return statistics._replace(matrix=matrix, is_rounded=True)


def _find_support(factorization: Factorization, suspect_indices: Array) -> Array:
    """Return the columns that the suspects' null vectors involve, with all their divisors."""
    terms = factorization.terms
    null_vectors = factorization.compute_null_vectors(suspect_indices)[0]
    contributions = np.abs(null_vectors) * factorization.norms[: terms.column_count]
    thresholds = MIN_RELATION_CONTRIBUTION * contributions.max(axis=1, keepdims=True)
    support_mask = (contributions > thresholds).any(axis=0)
    support_mask[suspect_indices] = True
    support_mask[terms.constant_index] = True
    for _ in range(terms.degree - 1):
        parent_indices = terms.basis.parent_table[support_mask]
        support_mask[parent_indices[parent_indices >= 0]] = True
    return np.flatnonzero(support_mask)


def _confirm_relations(
    dataset: Dataset, statistics: GramStatistics, suspect_indices: Array, support_indices: Array
) -> dict[int, Relation] | None:
    """Decide the suspects from double-double sums over the support alone.

    Returns the relation of each suspect, or None unless all are dependent.
    """
    target_count = dataset.table.target_count
    moment_count = get_moment_plan(statistics.terms, target_count).moment_count
    if len(support_indices) ** 2 / 2 > MAX_CONFIRMED_MOMENT_FRACTION * moment_count:
        return None
    terms = statistics.terms.select_columns(support_indices.tolist())
    sums = sum_moments(dataset, terms, statistics.normalization, use_double_double=True)
    matrix = get_moment_plan(terms, target_count).assemble_gram(sums.moments, True)
    factorization = GramStatistics(terms, statistics.column_statistics, matrix).factorize()
    positions = np.searchsorted(support_indices, suspect_indices)
    if np.isinf(factorization.condition_number) or factorization.independent_mask[positions].any():
        return None
    null_vectors = factorization.compute_null_vectors(positions)
    relations = {}
    for row_index, position in enumerate(positions.tolist()):
        earlier_positions = np.flatnonzero(null_vectors[0, row_index, :position])
        coefficients = -null_vectors[:, row_index : row_index + 1].take(earlier_positions, axis=2)
        column_index = int(support_indices[position])
        relations[column_index] = Relation(support_indices[earlier_positions], coefficients)
    return relations


def _multiply_relation(
    terms: TermSet, column_index: int, relations: dict[int, Relation]
) -> Relation | None:
    """Return the relation of a term as an input times the relation of one of its parents."""
    basis = terms.basis
    for parent in basis.find_parents(column_index):
        if parent.column_index in relations:
            relation = relations[parent.column_index]
            product_indices = [
                basis.column_by_monomial[
                    tuple(sorted((*terms.monomials[index], parent.input_index)))
                ]
                for index in relation.term_indices.tolist()
            ]
            return relation._replace(term_indices=np.array(product_indices, np.intp))
    return None


def confirm_triangular_factor(
    dataset: Dataset, statistics: GramStatistics, max_factor_error: float
) -> GramStatistics | None:
    """Return the Cholesky factor of a double-double Gram matrix, in place of a QR factor.

    Returns None unless it is accurate, and the null polynomial of each undecided column vanishes
    on the rows to within its tolerance.
    """
    factorization, suspect_indices, tolerances = _factorize_tentatively(statistics, dataset)
    if not factorization.error_estimate <= max_factor_error:
        return None
    if len(suspect_indices):
        null_vectors = factorization.compute_null_vectors(suspect_indices)
        # With a target of zeros, a polynomial's residuals are its own values.
        zeros = read_columns(np.broadcast_to(0.0, dataset.inputs.row_count), "y")
        normalization = statistics.normalization.replace()
        normalization.target_origin[:] = 0
        rows = Dataset(
            dataset.inputs, zeros, dataset.weights, dataset.executor, dataset.row_indices
        )
        sums = rows.sum_chunks(
            _kernels.compute_residual_products,
            (normalization.array, statistics.terms.basis.tree, null_vectors, CONSTANT_TERM_TREE),
            cost_per_row=EVALUATION_COST_PER_COEFFICIENT * null_vectors[0].size,
        )
        if not np.all(np.sqrt(sums[0, :, -1]) <= tolerances):
            return None
    return statistics._replace(matrix=factorization.matrix, is_triangular=True)


def drop_repeated_inputs(statistics: GramStatistics) -> GramStatistics | None:
    """Return a factor without the inputs that repeat others up to even coarse printed rounding.

    This is the last resort before a fit is refused. Returns None if the rank stays undecided.
    """
    options = RankOptions(use_rounding_errors=True, max_sine=MAX_REPEATED_INPUT_SINE)
    factorization = statistics.factorize(options)
    if not statistics.is_double_double or not factorization.error_estimate <= MAX_FACTOR_ERROR:
        return None
    return statistics._replace(matrix=factorization.matrix, is_triangular=True)
