"""The set of terms of a polynomial, as multi-indices, and the limits on its size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, combinations, combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from .._utils.arrays import Array, are_equal
from .._utils.validation import check_integer, check_option
from .monomial import Monomial, MonomialBasis

TERM_FAMILIES = ("all", "interactions", "powers")
MAX_DEGREE = 100
MAX_TERM_COUNT = 2_000_000
MAX_FACTOR_COUNT = 20_000_000  # terms times degree
MAX_CACHED_TERM_COUNT = 50_000
MAX_PRINTED_COUNT = 10**15


class TermSet:
    """An immutable set of monomials, sorted by degree and then by input: the kernels' columns.

    The constant is always a column: the first with an intercept, and otherwise the last.

    Attributes
    ----------
    monomials : list of Monomial
        The term of each column.
    column_indices : ndarray
        The column of each of the user's terms, in the user's order.
    coefficient_count : int
        The number of leading columns that get a coefficient.
    family : str or None
        One of `TERM_FAMILIES`, or None for explicit terms.
    """

    def __init__(
        self,
        input_count: int,
        monomials: Iterable[Monomial],
        *,
        has_intercept: bool,
        family: str | None = None,
    ) -> None:
        user_terms = list(monomials)
        order = sorted(
            range(len(user_terms)), key=lambda index: (len(user_terms[index]), user_terms[index])
        )
        self.input_count = input_count
        self.has_intercept = has_intercept
        self.family = family
        self.column_indices = np.argsort(np.array(order, dtype=np.intp)) + has_intercept
        self.monomials = [user_terms[index] for index in order]
        self.degree = len(self.monomials[-1]) if user_terms else 0
        self.constant_index = 0 if has_intercept else len(user_terms)
        self.monomials.insert(self.constant_index, ())
        self.column_count = len(user_terms) + 1
        self.coefficient_count = len(user_terms) + has_intercept

    def __reduce__(self) -> tuple[Any, ...]:
        terms = self.family or self.compute_powers()
        return make_terms, (self.input_count, self.degree, terms, self.has_intercept)

    def has_same_terms(self, other: "TermSet") -> bool:
        """Return whether both sets have the same terms in the same order."""
        return self is other or (
            self.monomials == other.monomials
            and are_equal(self.column_indices, other.column_indices)
        )

    def select_columns(self, column_indices: Iterable[int]) -> "TermSet":
        """Return the set of the terms in these columns, and the constant."""
        monomials = (
            self.monomials[index] for index in column_indices if index != self.constant_index
        )
        return TermSet(self.input_count, monomials, has_intercept=self.has_intercept)

    @cached_property
    def basis(self) -> MonomialBasis:
        """The algebra of these terms: evaluation and change of origin."""
        return MonomialBasis(self.input_count, self.monomials)

    @cached_property
    def is_translation_invariant(self) -> bool:
        """Whether a change of origin leaves the span of the fitted terms unchanged."""
        return self.has_intercept and (self.family is not None or self.basis.is_downward_closed())

    def compute_powers(self) -> Array:
        """Return a row of exponents for each of the user's terms."""
        term_count = self.column_count - 1
        # The padding index -1 counts into an extra last column.
        powers = np.zeros((term_count, self.input_count + 1), np.int64)
        for input_indices in self.basis.factor_table[self.column_indices].T:
            powers[np.arange(term_count), input_indices] += 1
        return powers[:, :-1]

    def format_names(self, input_names: Sequence[str]) -> list[str]:
        """Return the names of the user's terms, in scikit-learn's format."""
        return [
            " ".join(
                input_names[input_index] + (f"^{exponent}" if exponent > 1 else "")
                for input_index, exponent in Counter(self.monomials[column_index]).items()
            )
            for column_index in self.column_indices.tolist()
        ]


def make_terms(input_count: int, degree: Any, terms: Any, has_intercept: bool) -> TermSet:
    """Check the parameters `degree` and `terms`, and return the set that they specify."""
    if isinstance(terms, str):
        degree = check_integer("degree", degree, minimum=0, maximum=MAX_DEGREE)
        family = check_option("terms", terms, TERM_FAMILIES)
        if _count_terms(input_count, degree, family) <= MAX_CACHED_TERM_COUNT:
            return _get_cached_family(input_count, degree, family, has_intercept)
        return _make_family(input_count, degree, family, has_intercept)
    powers = np.asarray(terms)
    if powers.ndim == 1 and input_count == 1:
        powers = powers[:, None]
    if powers.ndim != 2 or powers.shape[1] != input_count or powers.dtype.kind not in "iu":
        raise ValueError(
            f"terms must be one of {', '.join(map(repr, TERM_FAMILIES))}, or an array of integer "
            f"exponents with a column for each of the {input_count} inputs; not {terms!r}"
        )
    degree = int(powers.sum(axis=1, dtype=float).max(initial=0))
    if powers.min(initial=0) < 0 or degree > MAX_DEGREE:
        raise ValueError(f"terms needs exponents of at least 0, and degrees up to {MAX_DEGREE}")
    _check_term_count(len(powers), degree, message_prefix="terms lists")
    return _make_explicit_terms(input_count, powers.astype(np.uint8).tobytes(), has_intercept)


def _check_term_count(term_count: int, degree: int, *, message_prefix: str) -> None:
    limit = min(MAX_TERM_COUNT, MAX_FACTOR_COUNT // max(degree, 1))
    if term_count <= limit:
        return
    count_text = f"{term_count:,}"
    if term_count >= MAX_PRINTED_COUNT:
        count_text = f"about 1e{len(str(term_count)) - 1}"
    raise ValueError(
        f"{message_prefix} {count_text} terms, and the limit is {limit:,}: lower the degree, or "
        "choose fewer `terms`"
    )


@lru_cache(maxsize=256)
def _count_terms(input_count: int, degree: int, family: str) -> int:
    """Count the non-constant terms of a family, and check the count against the limits."""
    if family == "interactions":
        term_count = sum(comb(input_count, size) for size in range(1, degree + 1))
    elif family == "powers":
        term_count = input_count * degree
    else:
        term_count = comb(input_count + degree, degree) - 1
    message_prefix = f"{input_count} inputs at degree {degree} give too many terms:"
    _check_term_count(term_count, degree, message_prefix=message_prefix)
    return term_count


def _make_family(input_count: int, degree: int, family: str, has_intercept: bool) -> TermSet:
    degrees = range(1, degree + 1)
    input_indices = range(input_count)
    monomials: Iterable[Monomial]
    if family == "powers":
        monomials = ((index,) * exponent for exponent in degrees for index in input_indices)
    else:
        combine = combinations if family == "interactions" else combinations_with_replacement
        monomials = chain.from_iterable(combine(input_indices, size) for size in degrees)
    return TermSet(input_count, monomials, has_intercept=has_intercept, family=family)


_get_cached_family = lru_cache(maxsize=32)(_make_family)


@lru_cache(maxsize=32)
def _make_explicit_terms(input_count: int, exponent_bytes: bytes, has_intercept: bool) -> TermSet:
    """Build a set from a matrix of exponents, which is passed as bytes to be hashable."""
    powers = np.frombuffer(exponent_bytes, np.uint8).reshape(-1, input_count)
    monomials = [tuple(np.repeat(np.arange(input_count), row).tolist()) for row in powers]
    if () in monomials:
        raise ValueError("terms has a row of zeros; the constant has a parameter of its own")
    if len(set(monomials)) < len(monomials):
        duplicate_index = monomials.index(Counter(monomials).most_common(1)[0][0])
        raise ValueError(f"terms lists {powers[duplicate_index].tolist()} more than once")
    return TermSet(input_count, monomials, has_intercept=has_intercept)
