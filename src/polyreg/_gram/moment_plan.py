"""The layout of the distinct products that the moment kernel sums.

An entry of ΦᵀΦ is the sum of a monomial of twice the degree, so many entries are equal. The kernel
multiplies panels of "left" terms by a prefix of the "right" terms (see `reductions/moments.pxi`).
For a full polynomial, the two lists are ordered so that each distinct moment is computed about
once. For other term sets, every pair of terms is computed.
"""

from functools import lru_cache
from math import comb

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._kernels import PANEL_WIDTH

MAX_CACHED_PLAN_COLUMN_COUNT = 2000  # a plan holds columns² indices
INDEX_BLOCK_ROW_COUNT = 64  # bounds the temporary arrays


def get_moment_plan(terms: TermSet, target_count: int) -> _kernels.MomentPlan:
    """Return the plan for `terms`, from a cache if it is small."""
    if terms.column_count <= MAX_CACHED_PLAN_COLUMN_COUNT:
        return _get_cached_plan(terms, target_count)
    return _make_plan(terms, target_count)


def _make_plan(terms: TermSet, target_count: int) -> _kernels.MomentPlan:
    column_count = terms.column_count
    input_count = terms.input_count
    is_full_polynomial = terms.family == "all" and column_count > 1
    if is_full_polynomial:
        # Each term as `degree` sorted factors, where factor 0 is the constant. A left term is
        # needed only with the right terms whose factors are all at least its largest.
        factors = terms.basis.factor_table + np.int32(1)
        degree = terms.degree
        left_terms = np.lexsort(factors.T)
        right_terms = np.lexsort((input_count - factors).T[::-1])
        counts_by_factor = [
            comb(input_count - low + degree, degree) for low in range(input_count + 1)
        ]
        right_counts = np.array(counts_by_factor)[factors[left_terms, -1]]
    else:
        right_terms = np.arange(column_count)
        left_terms = right_terms[::-1]
        right_counts = left_terms + 1

    # The targets come first among the left terms, and are multiplied by every right term.
    tree = terms.basis.tree
    left_terms = np.concatenate([tree.node_count + np.arange(target_count), left_terms])
    right_counts = np.concatenate([np.full(target_count, column_count), right_counts])
    panel_sizes = PANEL_WIDTH * right_counts[::PANEL_WIDTH]
    panel_offsets = np.concatenate([[0], np.cumsum(panel_sizes)]).astype(np.intp)
    full_counts = np.append(right_counts, [0] * PANEL_WIDTH)[PANEL_WIDTH // 2 :: PANEL_WIDTH]
    full_counts = full_counts[: len(panel_sizes)]
    panel_indices, panel_positions = np.divmod(np.arange(len(left_terms)), PANEL_WIDTH)
    left_offsets = panel_offsets[panel_indices] + panel_positions

    moment_indices = np.empty((column_count, column_count + target_count), np.int32)
    right_offsets = PANEL_WIDTH * np.arange(column_count)
    moment_indices[right_terms, column_count:] = (
        left_offsets[:target_count] + right_offsets[:, None]
    )
    if is_full_polynomial:
        rank_table = [
            [comb(factor + position, position + 1) for factor in range(input_count + 1)]
            for position in range(degree)
        ]
        _kernels.fill_moment_indices(
            factors, np.array(rank_table, np.intp), left_offsets[target_count:], moment_indices
        )
    else:
        # Each pair is the product of the later term, on the left, with the earlier one.
        term_offsets = left_offsets[target_count:][::-1].astype(np.int32)
        for start in range(0, column_count, INDEX_BLOCK_ROW_COUNT):
            rows = right_terms[start : start + INDEX_BLOCK_ROW_COUNT, None]
            block = term_offsets[np.maximum(rows, right_terms)]
            block += PANEL_WIDTH * np.minimum(rows, right_terms)
            moment_indices[start : start + len(rows), :column_count] = block
    left_terms = np.pad(left_terms, (0, -len(left_terms) % PANEL_WIDTH), "edge")
    return _kernels.MomentPlan(
        tree,
        left_terms.astype(np.int32),
        right_terms.astype(np.int32),
        panel_offsets,
        full_counts.astype(np.intp),
        moment_indices,
    )


_get_cached_plan = lru_cache(maxsize=32)(_make_plan)
