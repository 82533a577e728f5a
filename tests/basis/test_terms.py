"""Term sets: their members, their order and the limits on their size."""

import itertools
import pickle

import numpy as np
import pytest
from support.datasets import TERM_SPECIFICATIONS

from polyreg import PolynomialRidge
from polyreg._basis.terms import make_terms


@pytest.mark.parametrize(
    ("family", "is_member"),
    [
        ("all", lambda exponents: True),
        ("interactions", lambda exponents: max(exponents) == 1),
        ("powers", lambda exponents: np.count_nonzero(exponents) == 1),
    ],
)
def test_families_match_enumeration(family, is_member):
    candidates = itertools.product(range(4), repeat=4)
    expected = [list(row) for row in candidates if 1 <= sum(row) <= 3 and is_member(row)]
    assert sorted(make_terms(4, 3, family, True).compute_powers().tolist()) == expected


@pytest.mark.parametrize(
    ("specification", "has_intercept", "expected"),
    [
        ("all", True, True),
        ("all", False, False),
        ([[1, 1], [1, 0], [0, 1]], True, True),
        ([[1, 1], [1, 0]], True, False),
    ],
)
def test_translation_invariance(specification, has_intercept, expected):
    assert make_terms(2, 2, specification, has_intercept).is_translation_invariant == expected


@pytest.mark.parametrize("specification", TERM_SPECIFICATIONS)
@pytest.mark.parametrize("has_intercept", [True, False])
def test_pickle_preserves_terms_and_order(specification, has_intercept):
    terms = make_terms(3, 3, specification, has_intercept)
    assert pickle.loads(pickle.dumps(terms)).has_same_terms(terms)


@pytest.mark.parametrize(
    ("parameters", "shape", "message"),
    [
        ({"degree": 50}, (5, 100), "too many terms: about 1e40 terms"),
        ({"degree": 3}, (20_000, 50), "square matrix over its 23,425 terms"),
        ({"degree": 10**9}, (5, 1), "degree must be an integer from 0 to 100"),
        ({"degree": -1}, (5, 1), "degree must be"),
        ({"degree": 2.5}, (5, 1), "degree must be"),
        ({"terms": [[1, 0], [1, 0]]}, (5, 2), r"\[1, 0\] more than once"),
        ({"terms": [[0, 0]]}, (5, 2), "row of zeros"),
        ({"terms": [[1, -1]]}, (5, 2), "at least 0"),
        ({"terms": [[1, 1, 1]]}, (5, 2), "each of the 2 inputs"),
        ({"penalty_factor": [1, 2]}, (5, 2), "each of the 5 terms"),
    ],
)
def test_invalid_or_too_many_terms_raise(parameters, shape, message):
    with pytest.raises(ValueError, match=message):
        PolynomialRidge(**parameters).fit(np.ones(shape), np.ones(shape[0]))
