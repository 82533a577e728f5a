"""The validation errors of a cross-validated search."""

from typing import NamedTuple

from .._utils.arrays import Array


class SearchResults(NamedTuple):
    """One row for each candidate, which is a pair of a degree and an alpha.

    Attributes
    ----------
    degrees : integer array of shape (candidate_count,)
    alphas : array of shape (candidate_count,)
    errors : array of shape (candidate_count, split_count)
        The weighted mean squared error on the test rows of each split, averaged over the targets.
        It is infinite for a candidate that is too ill-conditioned to be solved.
    """

    degrees: Array
    alphas: Array
    errors: Array
