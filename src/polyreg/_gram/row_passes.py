"""The passes over the rows that produce Gram statistics."""

from typing import NamedTuple

from .. import _kernels
from .._basis.terms import TermSet
from .._data.column_statistics import (
    ColumnStatistics,
    accumulate_with_renormalization,
    add_column_sums,
)
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._utils.arrays import Array
from .._utils.double_double import add_double_double
from .moment_plan import get_moment_plan
from .statistics import GramStatistics, check_gram_size

# Estimates in nanoseconds for each row.
COST_PER_MOMENT = 0.02
COST_PER_TERM = 0.15
DOUBLE_DOUBLE_COST_RATIO = 8
QR_COST_PER_MATRIX_ELEMENT = 0.2
# Smaller chunks would spend more time on adding their results than on their rows.
MIN_MOMENT_CHUNK_SIZE = 1024
MIN_QR_CHUNK_ROWS_PER_COLUMN = 4


class MomentSums(NamedTuple):
    """The distinct entries of a Gram matrix, and the column sums of the same rows."""

    moments: Array
    column_sums: Array


def add_moment_sums(total: tuple[Array, Array], addend: tuple[Array, Array]) -> MomentSums:
    """Add two results of the moment kernel. This may overwrite `total`."""
    return MomentSums(add_double_double(total[0], addend[0]), add_column_sums(total[1], addend[1]))


def estimate_moment_cost(terms: TermSet, plan: _kernels.MomentPlan) -> float:
    """Return the nanoseconds that the float64 moment kernel takes for each row."""
    return plan.moment_count * COST_PER_MOMENT + terms.column_count * COST_PER_TERM


def sum_moments(
    dataset: Dataset, terms: TermSet, normalization: Normalization, *, use_double_double: bool
) -> MomentSums:
    """Run the moment kernel on all rows."""
    plan = get_moment_plan(terms, dataset.table.target_count)
    cost_per_row = estimate_moment_cost(terms, plan)
    if use_double_double:
        cost_per_row *= DOUBLE_DOUBLE_COST_RATIO
    sums = dataset.reduce_chunks(
        plan.sum_moments,
        (normalization.array, use_double_double),
        cost_per_row=cost_per_row,
        combine=add_moment_sums,
        min_chunk_size=MIN_MOMENT_CHUNK_SIZE,
    )
    return MomentSums(*sums)


def compute_gram_statistics(
    dataset: Dataset,
    terms: TermSet,
    *,
    use_double_double: bool,
    normalization: Normalization | None = None,
) -> GramStatistics:
    """Compute the Gram matrix, under `normalization` if one is given and is adequate."""
    check_gram_size(terms)
    moments, column_statistics = accumulate_with_renormalization(
        dataset,
        lambda trial: sum_moments(dataset, terms, trial, use_double_double=use_double_double),
        degree=terms.degree,
        shift_inputs=terms.is_translation_invariant,
        shift_targets=terms.has_intercept,
        normalization=normalization,
    )
    plan = get_moment_plan(terms, dataset.table.target_count)
    return GramStatistics(terms, column_statistics, plan.assemble_gram(moments, use_double_double))


def _merge_qr_factors(total: Array, addend: Array) -> Array:
    _kernels.update_qr_factor(total, addend)
    return total


def compute_qr_statistics(
    dataset: Dataset, terms: TermSet, column_statistics: ColumnStatistics
) -> GramStatistics:
    """Compute the triangular factor by Householder QR in double-double."""
    factor = dataset.reduce_chunks(
        _kernels.compute_qr_factor,
        (column_statistics.normalization.array, terms.basis.tree),
        cost_per_row=QR_COST_PER_MATRIX_ELEMENT * terms.column_count**2,
        combine=_merge_qr_factors,
        min_chunk_size=MIN_QR_CHUNK_ROWS_PER_COLUMN * terms.column_count,
    )
    return GramStatistics(terms, column_statistics, factor, is_triangular=True)
