"""Deterministic, stratified samples of the rows."""

from math import sqrt

import numpy as np

from .._utils.arrays import Array
from .dataset import Dataset

GOLDEN_RATIO = (1 + sqrt(5)) / 2


def get_stratified_fractions(count: int) -> Array:
    """Return one point in each of `count` equal parts of [0, 1).

    The offsets are a Weyl sequence, which does not alias with periodic data.
    """
    indices = np.arange(count, dtype=float)
    offsets = indices * GOLDEN_RATIO
    return np.asarray((indices + (offsets - np.floor(offsets))) / count)


def sample_rows(dataset: Dataset, size: int) -> Dataset:
    """Return at most `size` rows: one from each of `size` equal runs of consecutive rows."""
    if dataset.row_count <= size:
        return dataset
    return dataset.select_rows((get_stratified_fractions(size) * dataset.row_count).astype(np.intp))
