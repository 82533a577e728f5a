"""Parsing of term names such as "time^2 heat", the inverse of `TermSet.format_names`.

Column names may contain spaces and "^", so a name is matched against the actual columns, and is
not split at separators. Dynamic programming over its positions finds every reading.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.columns import InputSchema
from .._utils.arrays import Array
from .monomial import Monomial
from .terms import MAX_DEGREE

# What follows a column name: an optional exponent, then a space or the end of the term.
FACTOR_END_PATTERN = re.compile(r"(?=(?:\^([1-9][0-9]{0,2}))?( |\Z))")
# Two readings already prove that a name is ambiguous.
MAX_READING_COUNT = 2
MAX_LISTED_NAME_COUNT = 20


def resolve_term_names(terms: Any, schema: InputSchema) -> Any:
    """Convert the parameter `terms` to exponents if it lists names, and otherwise return it."""
    if isinstance(terms, str):
        return terms
    is_sequence = isinstance(terms, list | tuple) or np.ndim(terms) == 1
    if is_sequence and any(isinstance(term, str) for term in terms):
        return parse_term_names(terms, schema.get_display_names())
    return terms


def parse_term_names(term_names: Any, input_names: Sequence[str]) -> Array:
    """Return a row of exponents for each name. The factors of a term may be in any order."""
    indices_by_name: dict[str, list[int]] = {}
    for index, name in enumerate(input_names):
        indices_by_name.setdefault(name, []).append(index)
    powers = np.zeros((len(term_names), len(input_names)), np.uint8)
    names_by_monomial: dict[Monomial, str] = {}
    for row, term_name in zip(powers, term_names, strict=True):
        if not isinstance(term_name, str):
            raise ValueError(f"terms must be all names or all exponents, but has {term_name!r}")
        monomial = _parse_term_name(str(term_name), indices_by_name)
        if monomial in names_by_monomial:
            raise ValueError(
                f"terms lists one term twice: {names_by_monomial[monomial]!r} and {term_name!r}"
            )
        names_by_monomial[monomial] = term_name
        np.add.at(row, list(monomial), 1)
    return powers


def _parse_term_name(term_name: str, indices_by_name: dict[str, list[int]]) -> Monomial:
    """Return the only reading of a name, or raise ValueError."""
    max_name_length = max(map(len, indices_by_name))
    if len(term_name) > MAX_DEGREE * (max_name_length + len("^1 ")):
        raise ValueError(f"terms has a name so long that its degree is above {MAX_DEGREE}")
    factor_ends = list(FACTOR_END_PATTERN.finditer(term_name))
    # The readings of term_name[:start], for each position at which a factor can start.
    prefixes: dict[int, set[Monomial]] = {0: {()}}
    readings: set[Monomial] = set()
    for start in range(len(term_name)):
        for prefix in sorted(prefixes.pop(start, ()))[:MAX_READING_COUNT]:
            for match in factor_ends:
                if not 0 < match.start() - start <= max_name_length:
                    continue
                for input_index in indices_by_name.get(term_name[start : match.start()], ()):
                    exponent = int(match[1] or 1)
                    monomial = tuple(sorted(prefix + (input_index,) * exponent))
                    if match[2]:
                        prefixes.setdefault(match.end(2), set()).add(monomial)
                    else:
                        readings.add(monomial)
    if not readings:
        names = list(indices_by_name)
        suffix = " and others" if len(names) > MAX_LISTED_NAME_COUNT else ""
        raise ValueError(
            f"terms has {term_name!r}, which is not a product of the inputs "
            f"{names[:MAX_LISTED_NAME_COUNT]}{suffix}: separate factors by one space, and write "
            "a power as name^2"
        )
    if len(readings) > 1:
        raise ValueError(
            f"terms has {term_name!r}, which is ambiguous with these column names: rename the "
            "columns, or give rows of exponents"
        )
    (reading,) = readings
    if len(reading) > MAX_DEGREE:
        raise ValueError(f"terms has {term_name!r}, whose degree is above {MAX_DEGREE}")
    return reading
