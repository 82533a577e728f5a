"""The designed experiment that the tests of the reports share."""

import numpy as np
import pytest


@pytest.fixture
def central_composite(rng):
    """A rotatable design in two inputs with five center points: X and y."""
    corners = [(-1, -1), (1, -1), (-1, 1), (1, 1)]
    axial_points = np.sqrt(2) * np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
    coded = np.vstack([corners, axial_points, np.zeros((5, 2))])
    y = 80 + coded @ [1, 0.5] - coded**2 @ [1.4, 1] + 0.25 * coded.prod(axis=1)
    return coded * [5, 10] + [85, 175], y + rng.normal(0, 0.25, 13)
