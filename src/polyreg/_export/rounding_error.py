"""Error bounds for code without double-double arithmetic, and the Newton form that lowers them.

The bound is a running error analysis of the Horner scheme (Higham, Accuracy and Stability of
Numerical Algorithms). Each node has a bound M on its computed magnitude and E on its error, for
all inputs in a box. With unit roundoff u, and a variable of magnitude m and error d, a product has

    M' = m M (1 + u),   E' = m E + d (M + E) + u m M,

and a sum of k + 1 parts adds k u (1 + u)^k times the sum of their magnitudes, in any order.

A polynomial in one input whose monomials cancel is rewritten as

    p = c_0 + (x - x_0) (c_1 + (x - x_1) (c_2 + ...)),

the Newton form. With the nodes x_k in Leja order on the fitted range, its terms hardly cancel.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._data.column_statistics import ColumnStatistics
from .._utils.arrays import Array
from .horner_form import Constant, HornerForm, HornerNode, Link, Variable

FLOAT64_ROUNDOFF = 2.0**-53
FLOAT32_ROUNDOFF = 2.0**-24
# The range of a single input is divided into cells, since the factors of the Newton form do not
# reach their maxima at the same point. The cell edges are also the candidates for its nodes.
CELL_COUNT = 1024
# An exponential, a sum and a division, with a margin for the accuracy of the math library.
LINK_ROUNDING_COUNT = 8


class Precision(NamedTuple):
    """The relative errors of arithmetic, of the literals, and of converting an input to them."""

    arithmetic: float
    coefficient: float
    conversion: float


FLOAT64_PRECISION = Precision(FLOAT64_ROUNDOFF, FLOAT64_ROUNDOFF, 0.0)
FLOAT32_PRECISION = Precision(FLOAT32_ROUNDOFF, FLOAT32_ROUNDOFF, FLOAT32_ROUNDOFF)


class _Bound(NamedTuple):
    """Upper bounds on a computed value's magnitude and error, one for each box of inputs."""

    magnitude: Array | float
    error: Array | float


def compute_error_bounds(
    form: HornerForm, statistics: ColumnStatistics, precision: Precision
) -> Array:
    """Return a bound on the absolute rounding error of each output, within the fitted range."""
    edges = _make_box_edges(statistics)
    with np.errstate(over="ignore", invalid="ignore"):
        variables = {
            key: _bound_variable(variable, edges, precision)
            for key, variable in form.variables.items()
        }
        errors = np.array(
            [np.max(_bound_node(root, variables, precision).error) for root in form.roots]
        )
    if form.link is Link.IDENTITY:
        return errors
    # A probability changes by at most half the largest change of a score.
    link_error = (LINK_ROUNDING_COUNT + len(errors)) * precision.arithmetic
    return np.full(len(errors), errors.max() / 2 + link_error)


def _make_box_edges(statistics: ColumnStatistics) -> Array:
    """Return rows of inputs. The boxes between consecutive rows cover the fitted range."""
    input_count = statistics.normalization.input_count
    minimum = statistics.minimum[:input_count]
    maximum = statistics.maximum[:input_count]
    return np.linspace(minimum, maximum, CELL_COUNT + 1 if input_count == 1 else 2)


def _bound_variable(variable: Variable, edges: Array, precision: Precision) -> _Bound:
    values = np.abs(variable.normalize(edges))
    magnitude = np.maximum(values[:-1], values[1:])
    # Both x and the origin are converted, and |x| is at most |origin| + |x - origin|.
    error = precision.conversion * (magnitude + 2 * abs(variable.origin) * variable.scale)
    error += precision.arithmetic * (magnitude + error)
    return _Bound(magnitude + error, error)


def _bound_node(node: HornerNode, variables: dict[int, _Bound], precision: Precision) -> _Bound:
    roundoff = precision.arithmetic
    error: Array | float = precision.coefficient * abs(node.constant.high)
    magnitude: Array | float = abs(node.constant.high) + error
    for key, child in node.children.items():
        factor = variables[key]
        inner = _bound_node(child, variables, precision)
        product = factor.magnitude * inner.magnitude
        error = error + factor.magnitude * inner.error + roundoff * product
        error = error + factor.error * (inner.magnitude + inner.error)
        magnitude = magnitude + product * (1 + roundoff)
    addition_count = len(node.children)
    summation_error = addition_count * roundoff * (1 + roundoff) ** addition_count * magnitude
    return _Bound(magnitude + summation_error, error + summation_error)


def select_best_conditioned_form(
    form: HornerForm, statistics: ColumnStatistics, precision: Precision
) -> HornerForm:
    """Return the Newton form if the model needs it and it has the smaller bound, or else `form`."""
    if not form.needs_double_double or statistics.normalization.input_count != 1:
        return form
    if not form.variables:
        return form
    candidates = (form, _convert_to_newton_form(form, statistics))
    return min(candidates, key=lambda item: compute_error_bounds(item, statistics, precision).max())


def _convert_to_newton_form(form: HornerForm, statistics: ColumnStatistics) -> HornerForm:
    """Convert trees in one variable, by synthetic division in exact rational arithmetic."""
    (variable,) = form.variables.values()
    polynomials = [_list_coefficients(root) for root in form.roots]
    degree = max(map(len, polynomials)) - 1
    nodes = _select_leja_points(_make_box_edges(statistics)[:, 0], degree)
    normalized_nodes = [
        (Fraction(node) - Fraction(variable.origin)) * Fraction(variable.scale) for node in nodes
    ]
    roots = []
    for coefficients in polynomials:
        for index, node in enumerate(normalized_nodes):
            for exponent in reversed(range(index, len(coefficients) - 1)):
                coefficients[exponent] += node * coefficients[exponent + 1]
        root = HornerNode(Constant(float(coefficients[-1])), {})
        for index in reversed(range(len(coefficients) - 1)):
            root = HornerNode(Constant(float(coefficients[index])), {index: root})
        roots.append(root)
    variables = {index: variable._replace(origin=node) for index, node in enumerate(nodes)}
    return form._replace(variables=variables, roots=roots)


def _list_coefficients(node: HornerNode) -> list[Fraction]:
    """Return the exact coefficients of a tree in one variable, lowest exponent first."""
    coefficients = [Fraction(node.constant.high) + Fraction(node.constant.low)]
    for child in node.children.values():
        coefficients += _list_coefficients(child)
    return coefficients


def _select_leja_points(candidates: Array, count: int) -> list[float]:
    """Choose each point to maximize the product of its distances to the earlier ones."""
    points = []
    products = np.ones(len(candidates))
    for _ in range(count):
        point = float(candidates[np.argmax(products)])
        points.append(point)
        products *= np.abs(candidates - point)
        products /= products.max() or 1.0
    return points
