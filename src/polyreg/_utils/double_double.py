"""Arrays of double-double numbers.

The kernels take arrays of shape (planes, rows, columns). One plane holds float64 numbers. Two
planes hold double-double numbers, whose value is the sum of the high and the low plane.
"""

import numpy as np

from .. import _kernels
from .arrays import Array


def is_double_double(array: Array) -> bool:
    """Return whether `array` has a low plane."""
    return len(array) == 2


def get_plane_count(use_double_double: bool) -> int:
    """Return the length of the first axis of an array of that precision."""
    return 2 if use_double_double else 1


def to_double_double(array: Array) -> Array:
    """Return `array` itself if it has two planes, and otherwise a copy with a zero low plane."""
    if len(array) == 2:
        return array
    result = np.zeros((2, *array.shape[1:]))
    result[:1] = array
    return result


def add_double_double(total: Array, addend: Array) -> Array:
    """Return the double-double sum, computed in place if `total` has two planes."""
    total = to_double_double(total)
    _kernels.add_in_place(total, addend)
    return total


def scale_columns(array: Array, factors: Array) -> Array:
    """Return a new double-double array: each column of `array` times its float64 factor."""
    result = np.zeros((2, *array.shape[1:]))
    _kernels.add_in_place(result, array, factors)
    return result


def transpose_planes(array: Array) -> Array:
    """Return a C-ordered copy in which each plane is transposed."""
    return _kernels.transpose_planes(array)
