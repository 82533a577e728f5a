"""The double-double QR update against LAPACK."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm

from polyreg import _kernels
from polyreg._utils.double_double import to_double_double

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("column_count", [1, 2, 3, 4, 5, 8, 9, 33])
@pytest.mark.parametrize("block_row_count", [1, 7, 130])
def test_updates_by_row_blocks_match_lapack(rng, column_count, block_row_count):
    augmented = rng.normal(size=(200, column_count + 1))
    factor = np.zeros((2, column_count + 1, column_count + 1))
    for start in range(0, len(augmented), block_row_count):
        block = augmented[None, start : start + block_row_count]
        _kernels.update_qr_factor(factor, to_double_double(block))
    expected = np.linalg.qr(augmented, mode="r")
    # The factor is unique up to the sign of each row.
    row_signs = np.sign(expected.diagonal() * factor[0].diagonal())
    assert_close_in_max_norm(factor[0], row_signs[:, None] * expected, 1e-13)
