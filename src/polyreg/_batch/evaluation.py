"""Evaluation, differentiation and inversion of all the polynomials of a batch."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._basis.monomial import make_term_tree
from .._results.batch_state import BatchState
from .._utils.arrays import Array
from .._utils.double_double import get_plane_count
from .._utils.parallel import Executor, discard_results
from .arguments import Argument

BUFFER_LENGTH = 32_768  # values; enough to amortize the calls, which hold the GIL
# Estimates in nanoseconds.
PREPARATION_COST_PER_TERM = 3.0
EVALUATION_COST_PER_TERM = 1.0
ROOT_COST_PER_TERM = 6.0

# Called with the fit indices, the inputs in shape (planes, inputs, values), and the output.
ValueKernel = Callable[[Array, Array, Array], None]


class Query(NamedTuple):
    """Values, and the flat index of the fit for each. The arrays broadcast to one shape."""

    values: Argument
    fit_indices: Array


class BatchEvaluator:
    """The polynomials of a batch in the form that the kernels take.

    Attributes
    ----------
    normalization : ndarray of shape (SCALE + 1, inputs, fits)
    coefficients : ndarray of shape (planes, columns, fits)
        From the normalized inputs to y itself. There are two planes if some fit needs them.
    """

    def __init__(self, state: BatchState, executor: Executor) -> None:
        terms = state.terms
        results = state.results
        fit_count = len(results.ranks)
        rows = slice(_kernels.SCALE + 1)
        self.state = state
        self.terms = terms
        solutions = {index: fit.solution for index, fit in state.general_fits.items()}
        plane_count = get_plane_count(
            any(solution.polynomial.use_double_double for solution in solutions.values())
        )
        self.normalization = np.empty((rows.stop, terms.input_count, fit_count))
        self.coefficients = np.empty((plane_count, *results.coefficients.shape))
        self.coefficients[1:] = 0
        prepare_fits = partial(
            _kernels.prepare_batch_evaluation,
            results.input_sums,
            results.target_sums,
            results.coefficients,
            terms.constant_index,
            terms.is_translation_invariant,
            terms.has_intercept,
            self.normalization,
            self.coefficients[0],
        )
        executor.map_reduce_rows(
            prepare_fits,
            row_count=fit_count,
            cost_per_row=PREPARATION_COST_PER_TERM * terms.column_count,
            combine=discard_results,
        )
        for index, solution in solutions.items():
            polynomial = solution.polynomial
            normalization = polynomial.normalization
            coefficients = polynomial._denormalize_targets(polynomial.coefficients)
            self.coefficients[:, :, index] = coefficients[:plane_count, 0]
            self.normalization[:, :, index] = normalization.array[rows, : terms.input_count]

    def _get_ranges(self) -> Array:
        """Return the minimum and the maximum of the first input, in shape (2, fits)."""
        ranges = self.state.results.input_sums[[_kernels.MINIMUM, _kernels.MAXIMUM], 0]
        for index, fit in self.state.general_fits.items():
            statistics = fit.solution.column_statistics
            ranges[:, index] = (statistics.minimum[0], statistics.maximum[0])
        return ranges

    def predict(self, query: Query, executor: Executor) -> Array:
        """Evaluate each value's polynomial."""
        return self._evaluate(self.terms.basis.tree, self.coefficients, query, executor)

    def differentiate(self, input_index: int, query: Query, executor: Executor) -> Array:
        """Evaluate the partial derivative of each value's polynomial by one input."""
        basis = self.terms.basis
        # The constant comes first, with the factor 0 unless the input itself is a term.
        sources: dict[tuple[int, ...], tuple[int, int]] = {(): (0, 0)}
        for column_index, monomial in enumerate(basis.monomials):
            if input_index in monomial:
                position = monomial.index(input_index)
                parent = monomial[:position] + monomial[position + 1 :]
                sources[parent] = (column_index, monomial.count(input_index))
        column_indices, exponents = np.array(list(sources.values())).T
        selected = self.coefficients.take(column_indices, axis=1)
        factors = exponents[:, None] * self.normalization[_kernels.SCALE, input_index]
        if len(selected) == 1:
            coefficients = selected * factors
        else:
            coefficients = np.zeros_like(selected)
            _kernels.add_in_place(
                coefficients.reshape(2, 1, -1), selected.reshape(2, 1, -1), factors.ravel()
            )
        return self._evaluate(make_term_tree(list(sources)), coefficients, query, executor)

    def _evaluate(
        self, tree: _kernels.TermTree, coefficients: Array, query: Query, executor: Executor
    ) -> Array:
        kernel = partial(_kernels.evaluate_batch, tree, self.normalization, coefficients)
        return _map_values(kernel, query, EVALUATION_COST_PER_TERM * tree.node_count, executor)

    @cached_property
    def _coefficients_by_power(self) -> Array:
        """For one input: a row for each power, including those that are not terms."""
        plane_count, _, fit_count = self.coefficients.shape
        coefficients = np.zeros((plane_count, max(self.terms.degree, 1) + 1, fit_count))
        coefficients[:, list(map(len, self.terms.monomials))] = self.coefficients
        return coefficients

    def find_knots(self, bounds: Array | None, executor: Executor) -> Array:
        """Split each fit's range, or else `bounds`, into monotonic intervals: see the kernel."""
        coefficients = self._coefficients_by_power
        _, power_count, fit_count = coefficients.shape
        knots = np.empty((2, power_count, fit_count))
        limits = self._get_ranges() if bounds is None else bounds[:, None]
        origin, scale = self.normalization[[_kernels.ORIGIN, _kernels.SCALE], 0]
        with np.errstate(invalid="ignore"):  # a fit with no rows has no range
            knots[0, :2] = (limits - origin) * scale
        executor.map_reduce_rows(
            partial(_kernels.find_batch_knots, coefficients, knots),
            row_count=fit_count,
            cost_per_row=ROOT_COST_PER_TERM * power_count**2,
            combine=discard_results,
        )
        return knots

    def invert(self, query: Query, knots: Array, executor: Executor) -> Array:
        """Return the input at which each value's polynomial has that value; NaN unless unique."""
        coefficients = self._coefficients_by_power

        def invert_chunk(fit_indices: Array, values: Array, out: Array) -> None:
            _kernels.invert_batch(
                self.normalization, coefficients, knots, fit_indices, values[0, 0], out
            )

        return _map_values(invert_chunk, query, ROOT_COST_PER_TERM * knots.shape[1], executor)


def _map_values(kernel: ValueKernel, query: Query, cost: float, executor: Executor) -> Array:
    """Apply `kernel` to all the values of a query, converting a buffer of them at a time."""
    values = query.values
    arrays = values.columns + (values.low_parts or [])
    # The iterator allocates an output in the memory order of the other operands.
    operands: Any = [query.fit_indices, arrays[0], None]
    operand_dtypes: Any = [None, None, np.float64]
    output = np.nditer(operands, flags=["zerosize_ok"], op_dtypes=operand_dtypes).operands[-1]
    buffer_shape = (-1, len(values.columns))

    def run_kernel(fit_indices: Array, columns: list[Array], out: Array) -> None:
        inputs = np.ascontiguousarray(columns if len(columns) > 1 else columns[0], np.float64)
        kernel(np.ascontiguousarray(fit_indices), inputs.reshape(*buffer_shape, len(out)), out)

    def map_rows(start: int, stop: int) -> None:
        for first_row in range(start, stop, BUFFER_LENGTH):
            rows = slice(first_row, min(first_row + BUFFER_LENGTH, stop))
            run_kernel(query.fit_indices[rows], [array[rows] for array in arrays], output[rows])

    def map_elements(start: int, stop: int) -> None:
        operand_flags: Any = [["readonly"]] * (len(arrays) + 1) + [["writeonly", "contig"]]
        iterator: Any = np.nditer(
            [query.fit_indices, *arrays, output],
            flags=["external_loop", "buffered", "ranged", "delay_bufalloc"],
            op_flags=operand_flags,
            order="K",
            buffersize=BUFFER_LENGTH,
        )
        with iterator:
            iterator.iterrange = (start, stop)
            iterator.reset()
            for fit_indices, *columns, out in iterator:
                run_kernel(fit_indices, columns, out)

    if output.size:
        is_table = output.ndim == 1 and values.shape == query.fit_indices.shape
        executor.map_reduce_rows(
            map_rows if is_table else map_elements,
            row_count=output.size,
            cost_per_row=cost,
            combine=discard_results,
        )
    return output
