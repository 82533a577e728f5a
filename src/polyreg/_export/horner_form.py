"""The expression tree from which all generated code is written: a multivariate Horner scheme.

A polynomial in the variables t = (x - origin) * scale is factored recursively as

    p = c + Σ t_i p_i,

where p_i has the terms whose first factor is t_i, divided by t_i. These are the coefficients and
variables that `predict` evaluates, so the code is as well-conditioned as `predict` is.
"""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from .._basis.monomial import Monomial
from .._results.state import ModelState
from .._utils.arrays import Array

# Larger programs take compilers and ONNX runtimes minutes to load.
MAX_EXPORTED_COEFFICIENT_COUNT = 100_000


class Link(Enum):
    """The function that maps the values of the polynomials to the outputs."""

    IDENTITY = "identity"
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"


class Constant(NamedTuple):
    """A double-double number. Code that works in plain floating point uses only `high`."""

    high: float
    low: float = 0.0


class Variable(NamedTuple):
    """(x[input_index] - origin) * scale, where `scale` is a power of two."""

    input_index: int
    origin: float
    scale: float

    def normalize(self, x: Array) -> Array:
        """Return the variable's value for rows of inputs."""
        return np.asarray((x[:, self.input_index] - self.origin) * self.scale)


class HornerNode(NamedTuple):
    """`constant` plus the sum, over the keys k of `children`, of variable k times that child."""

    constant: Constant
    children: dict[int, "HornerNode"]


class HornerForm(NamedTuple):
    """A fitted model as expression trees.

    Attributes
    ----------
    variables : dict of int to Variable
        The variables that occur in the trees, by the keys that `HornerNode.children` uses.
    roots : list of HornerNode
        One tree for each polynomial.
    needs_double_double : bool
        Whether the terms cancel so much that `predict` evaluates them in double-double.
    """

    variables: dict[int, Variable]
    roots: list[HornerNode]
    link: Link
    needs_double_double: bool


class MultiplyAdd(NamedTuple):
    """The statement `target = addend + factor * multiplicand`. Strings name local variables."""

    target: str
    addend: str | Constant
    factor: str
    multiplicand: str | Constant


ZERO = Constant(0.0)


def build_horner_form(state: ModelState, *, has_probabilities: bool) -> HornerForm:
    """Build the trees of a fitted model, without its zero terms."""
    polynomial = state.solution.polynomial
    origin = polynomial.normalization.input_origin
    scale = polynomial.normalization.input_scale
    coefficients = polynomial.shift_coefficients(origin)
    coefficient_count = np.count_nonzero(coefficients[0])
    if coefficient_count > MAX_EXPORTED_COEFFICIENT_COUNT:
        raise ValueError(
            f"the model has {coefficient_count:,} non-zero coefficients, and at most "
            f"{MAX_EXPORTED_COEFFICIENT_COUNT:,} can be exported: fit fewer terms, or a lasso"
        )
    if not np.isfinite(coefficients).all():
        raise ValueError("a coefficient overflows float64 in the units of y: rescale y")

    monomials = polynomial.terms.monomials
    roots = []
    used_inputs: set[int] = set()
    for high, low in zip(coefficients[0], coefficients[1], strict=True):
        terms = {
            monomials[index]: Constant(float(high[index]), float(low[index]))
            for index in np.flatnonzero(high).tolist()
        }
        used_inputs.update(*terms)
        roots.append(_factor_terms(terms))
    variables = {
        index: Variable(index, float(origin[index]), float(scale[index]))
        for index in sorted(used_inputs)
    }
    link = Link.IDENTITY
    if has_probabilities:
        link = Link.LOGISTIC if len(roots) == 1 else Link.SOFTMAX
    return HornerForm(variables, roots, link, polynomial.use_double_double)


def _factor_terms(terms: dict[Monomial, Constant]) -> HornerNode:
    """Group the terms by their first factor, recursively."""
    quotients: dict[int, dict[Monomial, Constant]] = {}
    for monomial, coefficient in terms.items():
        if monomial:
            quotients.setdefault(monomial[0], {})[monomial[1:]] = coefficient
    children = {key: _factor_terms(quotient) for key, quotient in quotients.items()}
    return HornerNode(terms.get((), ZERO), children)


def get_variable_name(key: int) -> str:
    """Return the name that statements use for the variable with this key."""
    return f"t{key}"


def get_value_operand(node: HornerNode, target: str) -> str | Constant:
    """Return what holds the value of `node` once `iter_statements(node, target)` have run."""
    return target if node.children else node.constant


def iter_statements(node: HornerNode, target: str, depth: int = 0) -> Iterator[MultiplyAdd]:
    """Yield straight-line code that evaluates `node`, with one temporary for each depth."""
    addend: str | Constant = node.constant
    temporary = f"h{depth + 1}"
    for key, child in node.children.items():
        yield from iter_statements(child, temporary, depth + 1)
        multiplicand = get_value_operand(child, temporary)
        yield MultiplyAdd(target, addend, get_variable_name(key), multiplicand)
        addend = target
