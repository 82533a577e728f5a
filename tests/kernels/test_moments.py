"""The moment and QR kernels against the Gram matrix of an explicit design matrix."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import BOUNDARY_ROW_COUNTS, TERM_SPECIFICATIONS

from polyreg._basis.terms import make_terms
from polyreg._data.conversion import read_columns, read_weights
from polyreg._data.dataset import Dataset
from polyreg._gram.source import DatasetSource

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("row_count", BOUNDARY_ROW_COUNTS)
@pytest.mark.parametrize("specification", TERM_SPECIFICATIONS)
def test_statistics_of_every_precision_hold_the_gram_matrix(rng, row_count, specification):
    X = rng.normal(size=(row_count, 3))
    Y = rng.normal(size=(row_count, 2))
    random_weights = rng.uniform(0.1, 2, row_count)
    for weights, has_intercept in ((None, True), (random_weights, True), (random_weights, False)):
        dataset = Dataset(
            read_columns(X, "X"), read_columns(Y, "y"), read_weights(weights, row_count)
        )
        terms = make_terms(3, 3, specification, has_intercept)
        all_statistics = list(DatasetSource(dataset).iter_gram_statistics(terms))
        assert all_statistics
        for statistics in all_statistics:
            normalization = statistics.column_statistics.normalization
            normalized = (np.hstack([X, Y]) - normalization.origin) * normalization.scale
            columns = [normalized[:, list(monomial)].prod(axis=1) for monomial in terms.monomials]
            augmented = np.column_stack([*columns, normalized[:, 3:]])
            expected = (augmented.T * (1 if weights is None else weights)) @ augmented
            # The last row holds only the targets' sums of squares.
            gram = statistics.to_gram().matrix[0]
            assert_close_in_max_norm(gram[:-1], expected[:-2], 1e-13)
            assert_close_in_max_norm(gram[-1, -2:], expected.diagonal()[-2:], 1e-13)
