"""The Cholesky factorization and triangular solves against LAPACK."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm

from polyreg import _kernels

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("column_count", [1, 2, 3, 4, 5, 8, 9, 47, 48, 49, 63, 64, 65, 130, 835])
@pytest.mark.parametrize("plane_count", [1, 2])
def test_factor_and_solution_match_lapack(rng, column_count, plane_count):
    augmented = rng.normal(size=(3 * column_count + 5, column_count + 1))
    gram = augmented.T @ augmented
    matrix = np.zeros((plane_count, *gram.shape))
    matrix[0] = gram
    matrix[0, -1, :-1] = 0
    norms = np.empty(column_count + 1)
    rank, _ = _kernels.factorize(matrix, column_count, is_triangular=False, norms=norms)
    assert rank == column_count
    assert_close_in_max_norm(matrix[0], np.linalg.cholesky(gram).T, 1e-12)
    coefficients, _ = _kernels.solve_from_factor(matrix, column_count, norms)
    expected = np.linalg.lstsq(augmented[:, :-1], augmented[:, -1], rcond=None)[0]
    assert_close_in_max_norm(coefficients[0, 0], expected, 1e-11)
