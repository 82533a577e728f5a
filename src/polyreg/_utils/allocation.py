"""Large output arrays, allocated so that writing them for the first time takes few page faults."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from .arrays import Array

ITEM_BYTES = 8
CACHE_LINE_BYTES = 64
HUGE_PAGE_BYTES = 2**21
MIN_HUGE_PAGE_COUNT = 4  # NumPy asks Linux for huge pages from two, but padding adds two more


def allocate_rows(row_count: int, column_count: int) -> Array:
    """Return an uninitialized 2-D array whose rows start at cache lines."""
    line_length = CACHE_LINE_BYTES // ITEM_BYTES
    line_count = math.ceil(column_count / line_length) | 1  # odd, to use every set of the cache
    stride = line_count * line_length
    buffer = _allocate_aligned(np.empty, row_count * stride)
    return buffer.reshape(row_count, stride)[:, :column_count]


def allocate_zeros(shapes: list[tuple[int, ...]]) -> list[Array]:
    """Return C-ordered arrays of zeros that share one allocation."""
    boundaries = list(accumulate(map(math.prod, shapes), initial=0))
    buffer = _allocate_aligned(np.zeros, boundaries[-1])
    return [
        buffer[start:stop].reshape(shape)
        for (start, stop), shape in zip(pairwise(boundaries), shapes, strict=True)
    ]


def _allocate_aligned(allocate: Callable[[int], Array], length: int) -> Array:
    """Return a 1-D array that lies in whole huge pages if it is large, or else cache lines."""
    is_large = length * ITEM_BYTES >= MIN_HUGE_PAGE_COUNT * HUGE_PAGE_BYTES
    alignment = HUGE_PAGE_BYTES if is_large else CACHE_LINE_BYTES
    buffer = allocate(length + 2 * alignment // ITEM_BYTES)
    start = -buffer.ctypes.data % alignment // ITEM_BYTES
    return buffer[start : start + length]
