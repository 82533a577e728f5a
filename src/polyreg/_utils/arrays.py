"""The array type of the annotations, and a comparison for small arrays."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


def are_equal(first: Array, second: Array) -> bool:
    """Compare two small arrays, for which `np.array_equal` is mostly call overhead."""
    return first is second or bool(first.tolist() == second.tolist())
