"""The algebra of the monomial basis: the tree of terms, their parents, and the Taylor shift."""

from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._utils.arrays import Array, are_equal
from .._utils.double_double import transpose_planes

Monomial = tuple[int, ...]  # the sorted indices of the factors: x0 * x2**2 is (0, 2, 2)

TREE_NODE_FIELD_COUNT = 5


class ParentTerm(NamedTuple):
    """A term divided by one of its inputs. `column_index` is None if the basis lacks the result."""

    input_index: int
    exponent: int
    column_index: int | None


class MonomialBasis:
    """A list of monomials, one for each column of a coefficient array."""

    def __init__(self, input_count: int, monomials: list[Monomial]) -> None:
        self.input_count = input_count
        self.monomials = monomials

    @cached_property
    def column_by_monomial(self) -> dict[Monomial, int]:
        return {monomial: index for index, monomial in enumerate(self.monomials)}

    @cached_property
    def tree(self) -> _kernels.TermTree:
        """The terms in the form in which the kernels expand and evaluate them."""
        return make_term_tree(self.monomials)

    @cached_property
    def factor_table(self) -> Array:
        """A row of input indices for each column, padded in front with -1."""
        width = max(*map(len, self.monomials), 1)
        indices = chain.from_iterable(
            (-1,) * (width - len(monomial)) + monomial for monomial in self.monomials
        )
        return np.fromiter(indices, np.int32, width * len(self.monomials)).reshape(-1, width)

    @cached_property
    def parent_table(self) -> Array:
        """For each element of `factor_table`, the column of the term without that factor, or -1."""
        width = self.factor_table.shape[1]
        indices = (
            self.column_by_monomial.get(monomial[:position] + monomial[position + 1 :], -1)
            if position >= 0
            else -1
            for monomial in self.monomials
            for position in range(len(monomial) - width, len(monomial))
        )
        return np.fromiter(indices, np.int32, self.factor_table.size).reshape(-1, width)

    def find_parents(self, column_index: int) -> list[ParentTerm]:
        """Divide the term in a column by each of its distinct inputs."""
        monomial = self.monomials[column_index]
        return [
            ParentTerm(
                input_index,
                monomial.count(input_index),
                self.column_by_monomial.get(monomial[:position] + monomial[position + 1 :]),
            )
            for position, input_index in enumerate(monomial)
            if position == 0 or input_index != monomial[position - 1]
        ]

    def is_downward_closed(self) -> bool:
        """Return whether every divisor of a term is also a term."""
        return all(
            parent.column_index is not None
            for column_index in range(len(self.monomials))
            for parent in self.find_parents(column_index)
        )

    def evaluate_terms(self, point: Array) -> Array:
        """Return the value of each term at one point."""
        with np.errstate(over="ignore", invalid="ignore"):
            values: Array = np.append(point, 1)[self.factor_table].prod(axis=1)
        return values

    def find_terms_with_inputs(self, input_mask: Array) -> Array:
        """Return whether each term has one of the marked inputs as a factor."""
        return np.asarray(np.append(input_mask, False)[self.factor_table].any(axis=1))

    def compute_log2_scales(self, input_scale: Array) -> Array:
        """Return log2(evaluate_terms(input_scale)) for powers of two, without overflow."""
        input_exponents = np.frexp(np.append(input_scale, 1.0))[1] - 1
        log2_scales: Array = input_exponents[self.factor_table].sum(axis=1)
        return log2_scales.astype(np.intc)

    @cached_property
    def shift_steps(self) -> Array:
        """The Taylor shift by repeated synthetic division, one input after another.

        Each row is (parent column, term column, input): the parent's coefficient gains the term's
        coefficient times the shift of that input. The basis must be downward closed.
        """
        edges = [
            (parent.column_index, column_index, parent.input_index, parent.exponent)
            for column_index in range(len(self.monomials))
            for parent in self.find_parents(column_index)
        ]
        edge_table = np.array(edges, np.int32).reshape(-1, 4)
        # An edge of exponent e takes part in the first e divisions by its input.
        exponents = edge_table[:, 3]
        first_steps = np.cumsum(exponents) - exponents
        division_indices = np.arange(exponents.sum()) - np.repeat(first_steps, exponents)
        steps = np.repeat(edge_table, exponents, axis=0)
        order = np.lexsort((-steps[:, 3], division_indices, steps[:, 2]))
        return np.ascontiguousarray(steps[order, :3])

    def shift_rows_in_place(
        self, matrix: Array, old_origin: Array, new_origin: Array, scale: Array, *, is_sums: bool
    ) -> None:
        """Change the origin of `matrix`, whose leading rows are one for each term.

        The terms are those of (x - origin) * scale. Coefficients are transformed by the Taylor
        shift, and sums over the terms (`is_sums`) by its inverse transpose.
        """
        if not are_equal(old_origin, new_origin):
            steps = self.shift_steps
            _kernels.apply_taylor_shift(matrix, steps, old_origin, new_origin, scale, is_sums)

    def shift_coefficients(
        self, coefficients: Array, old_origin: Array, new_origin: Array, scale: Array
    ) -> Array:
        """Return the coefficients, which are in the last axis, about `new_origin`."""
        return self._shift_columns(coefficients, old_origin, new_origin, scale, is_sums=False)

    def shift_sums(self, sums: Array, old_origin: Array, new_origin: Array, scale: Array) -> Array:
        """Return the sums Σ v φ, whose terms φ are in the last axis, about `new_origin`."""
        return self._shift_columns(sums, old_origin, new_origin, scale, is_sums=True)

    def _shift_columns(
        self, array: Array, old_origin: Array, new_origin: Array, scale: Array, *, is_sums: bool
    ) -> Array:
        if are_equal(old_origin, new_origin):
            return array.copy()
        transposed = transpose_planes(array)
        self.shift_rows_in_place(transposed, old_origin, new_origin, scale, is_sums=is_sums)
        return transpose_planes(transposed)


def make_term_tree(monomials: list[Monomial]) -> _kernels.TermTree:
    """Arrange the terms in a tree in which each is its parent times its last input.

    Lexicographic order is depth-first order. Missing parents get slots after the columns.
    """
    slots = {monomial: index for index, monomial in enumerate(monomials)}
    for monomial in monomials:
        ancestor = monomial[:-1]
        while ancestor not in slots:
            slots[ancestor] = len(slots)
            ancestor = ancestor[:-1]
    nodes = sorted(slots)
    last_child_by_parent = {node[:-1]: node for node in nodes}
    fields = chain.from_iterable(
        (
            slots[node],
            slots[node[:-1]],
            node[-1] if node else 0,
            len(node),
            last_child_by_parent[node[:-1]] is node,
        )
        for node in nodes
    )
    node_table = np.fromiter(fields, np.int32, TREE_NODE_FIELD_COUNT * len(nodes))
    return _kernels.TermTree(node_table.reshape(-1, TREE_NODE_FIELD_COUNT), len(monomials))


CONSTANT_TERM_TREE = make_term_tree([()])
