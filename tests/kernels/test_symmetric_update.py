"""Double-double Gram matrices against exact rational sums, and the threaded Cholesky update."""

from fractions import Fraction

import numpy as np
import pytest

from polyreg import _kernels
from polyreg._basis.terms import make_terms
from polyreg._data.conversion import read_columns
from polyreg._data.dataset import Dataset
from polyreg._gram.row_passes import compute_gram_statistics
from polyreg._utils.parallel import Executor

pytestmark = pytest.mark.cpu_levels

to_fractions = np.frompyfunc(Fraction, 1, 1)


def assert_gram_has_thirty_digits(gram, columns):
    expected = columns.T @ columns
    norms = np.sqrt(expected.diagonal().astype(float))
    errors = (to_fractions(gram).sum(axis=0)[:-1] - expected[:-1]).astype(float)
    assert np.abs(errors / norms[:-1, None] / norms).max() < 1e-30


@pytest.mark.parametrize("row_count", [3, 64, 150])
def test_augmented_gram_has_thirty_digits(rng, row_count):
    matrix = rng.standard_cauchy((2, row_count, 11)) * 10.0 ** rng.integers(-20, 20, 11)
    matrix[1] = matrix[0] * rng.uniform(-1e-16, 1e-16, matrix.shape[1:])
    gram = _kernels.compute_augmented_gram(matrix, 10)
    assert_gram_has_thirty_digits(gram, to_fractions(matrix).sum(axis=0))


@pytest.mark.parametrize("row_count", [5, 700])
def test_moments_have_thirty_digits(rng, row_count):
    values = rng.lognormal(size=(row_count, 3))
    dataset = Dataset(read_columns(values[:, :2], "X"), read_columns(values[:, 2], "y"))
    terms = make_terms(2, 2, "all", True)
    statistics = compute_gram_statistics(dataset, terms, use_double_double=True)
    normalization = statistics.normalization
    centered = to_fractions(values) - to_fractions(normalization.origin)
    normalized = centered * to_fractions(normalization.scale)
    columns = [normalized[:, list(monomial)].prod(axis=1) for monomial in terms.monomials]
    assert_gram_has_thirty_digits(statistics.matrix, np.column_stack([*columns, normalized[:, 2]]))


@pytest.mark.parametrize(("plane_count", "order"), [(1, 900), (2, 500)])
def test_threads_do_not_change_the_factor(rng, plane_count, order):
    design = rng.normal(size=(order + 50, order + 1))
    factors = []
    for executor in (None, Executor(n_jobs=3)):
        matrix = np.zeros((plane_count, order + 1, order + 1))
        matrix[0] = design.T @ design
        matrix[0, -1, :-1] = 0
        rank, _ = _kernels.factorize(matrix, order, False, np.empty(order + 1), None, executor)
        assert rank == order
        factors.append(matrix)
    assert np.array_equal(*factors)
    np.testing.assert_allclose(factors[1][0], np.linalg.cholesky(design.T @ design).T, atol=1e-10)
