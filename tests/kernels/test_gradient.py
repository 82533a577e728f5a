"""The reverse-mode gradient kernel against complex-step differentiation."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import TERM_SPECIFICATIONS

from polyreg import _kernels
from polyreg._basis.terms import make_terms

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("specification", TERM_SPECIFICATIONS)
@pytest.mark.parametrize("plane_count", [1, 2])
@pytest.mark.parametrize("row_count", [1, 7, 300])
def test_gradient_matches_complex_step(rng, specification, plane_count, row_count):
    """For a tiny h, Im f(x + ih) / h equals f'(x) to working precision."""
    step = 1e-30
    terms = make_terms(3, 4, specification, True)
    normalization = np.array([[1.0, -2, 0], [0.5, 1, 4]])
    coefficients = np.zeros((plane_count, 2, terms.column_count))
    coefficients[0] = rng.normal(size=coefficients.shape[1:])
    X = rng.normal(size=(row_count, 3))
    actual = np.empty((row_count, 2 * 3))
    table = _kernels.Table([X], [])
    arguments = (table, normalization, terms.basis.tree, coefficients, actual, 0, row_count)
    assert _kernels.evaluate_gradient(*arguments)
    for input_index, direction in enumerate(np.eye(3)):
        inputs = (X + 1j * step * direction - normalization[0]) * normalization[1]
        design = np.column_stack([inputs[:, list(term)].prod(axis=1) for term in terms.monomials])
        expected = (design @ coefficients[0].T).imag / step
        assert_close_in_max_norm(actual[:, input_index::3], expected, 1e-13)
