"""The fitted state of a batch of polynomials."""

import math
from typing import NamedTuple

import numpy as np

from .._basis.terms import TermSet
from .._data.columns import InputSchema, TargetSchema
from .._solvers.batch_results import BatchResults
from .._utils.arrays import Array
from .state import ModelState


class AxisLayout(NamedTuple):
    """One fit for each series along `axis`. `shape` is that of `Y` without the axis.

    The fits are numbered as `Y` stored them: in C order after a transposition by `axis_order`.
    """

    shape: tuple[int, ...]
    axis: int
    axis_order: tuple[int, ...]


class GroupLayout(NamedTuple):
    """One fit for each of the sorted `labels`."""

    labels: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.labels),)


class RollingLayout(NamedTuple):
    """One fit for each row. `inputs` has x of each row: one plane, or a high and a low part."""

    inputs: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.inputs[0]),)


BatchLayout = AxisLayout | GroupLayout | RollingLayout


def _get_axis_order(layout: BatchLayout) -> tuple[int, ...]:
    return layout.axis_order if isinstance(layout, AxisLayout) else (0,)


def arrange_fits(layout: BatchLayout, values: Array) -> Array:
    """View `values`, whose first axis runs over the fits, with the batch's shape in its place."""
    axis_order = _get_axis_order(layout)
    view = values.reshape((*(layout.shape[axis] for axis in axis_order), *values.shape[1:]))
    inverse_order = map(axis_order.index, range(len(axis_order)))
    return view.transpose([*inverse_order, *range(len(axis_order), view.ndim)])


def number_fits(layout: BatchLayout) -> Array:
    """Return the index of each fit, in the batch's shape."""
    return arrange_fits(layout, np.arange(math.prod(layout.shape)))


def find_fit_index(layout: BatchLayout, position: tuple[int, ...]) -> int:
    """Return the index of the fit at `position`, whose elements may count from the end."""
    fit_index = 0
    for axis in _get_axis_order(layout):
        fit_index = fit_index * layout.shape[axis] + position[axis] % layout.shape[axis]
    return fit_index


def find_fit_position(layout: BatchLayout, fit_index: int) -> tuple[int, ...]:
    """The inverse of `find_fit_index`."""
    position = [0] * len(layout.shape)
    for axis in reversed(_get_axis_order(layout)):
        fit_index, position[axis] = divmod(fit_index, layout.shape[axis])
    return tuple(position)


class BatchState(NamedTuple):
    """Everything that a batch fit produces.

    Attributes
    ----------
    general_fits : dict
        The state of each fit that the general solver made, by its index. For those fits,
        `results` has only what the attributes of a batch report.
    """

    layout: BatchLayout
    schema: InputSchema
    target_schema: TargetSchema
    terms: TermSet
    alpha: float
    results: BatchResults
    general_fits: dict[int, ModelState]

    def to_c_order(self) -> "BatchState":
        """Return the same batch with its fits numbered in C order."""
        layout = self.layout
        c_order = tuple(range(len(layout.shape)))
        if not isinstance(layout, AxisLayout) or layout.axis_order == c_order:
            return self
        new_layout = layout._replace(axis_order=c_order)
        old_indices = number_fits(layout).ravel()
        return self._replace(
            layout=new_layout,
            results=self.results.map_arrays(lambda array: array.take(old_indices, axis=-1)),
            general_fits={
                find_fit_index(new_layout, find_fit_position(layout, index)): state
                for index, state in self.general_fits.items()
            },
        )
