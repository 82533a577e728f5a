"""The checked form of the parameters `fixed_points`, `shape` and `shape_range`."""

from typing import Any, NamedTuple

import numpy as np

from .._data.columns import InputSchema
from .._data.input_points import has_length, read_input_point, read_interval, read_numbers
from .._utils.arrays import Array
from .._utils.validation import check_option


class Shape(NamedTuple):
    """The condition that `sign` times the derivative of this order is not negative."""

    derivative_order: int
    sign: int


SHAPES = {
    "nonnegative": Shape(derivative_order=0, sign=1),
    "increasing": Shape(derivative_order=1, sign=1),
    "decreasing": Shape(derivative_order=1, sign=-1),
    "convex": Shape(derivative_order=2, sign=1),
    "concave": Shape(derivative_order=2, sign=-1),
}


class Constraints(NamedTuple):
    """The constraints on a least-squares or ridge fit, in the user's units.

    Attributes
    ----------
    fixed_inputs : ndarray of shape (points, inputs)
    fixed_input_remainders : ndarray of shape (points, inputs)
        What float64 cannot hold of a date or a large integer.
    fixed_targets : ndarray of shape (points, targets), or (points, 1) for all targets alike
    shapes : tuple of str
        Keys of `SHAPES`.
    shape_range : (float, float) or None
        The interval on which the shapes hold; None for the fitted range.
    """

    fixed_inputs: Array
    fixed_input_remainders: Array
    fixed_targets: Array
    shapes: tuple[str, ...]
    shape_range: tuple[float, float] | None

    def describe_fixed_point(self, index: int) -> str:
        """Name a fixed point for an error message."""
        coordinates = (self.fixed_inputs[index], self.fixed_targets[index])
        x, y = (row.item() if row.size == 1 else row.tolist() for row in coordinates)
        return f"fixed_points[{index}] = ({x}, {y})"


def make_constraints(
    fixed_points: Any, shape: Any, shape_range: Any, schema: InputSchema
) -> Constraints | None:
    """Check the three parameters. Returns None if they constrain nothing."""
    shapes = _check_shapes(shape, schema)
    interval = None
    if shape_range is not None:
        if not shapes:
            raise ValueError("shape_range needs a shape, but shape is not set")
        interval = read_interval(shape_range, "shape_range", schema, input_index=0)
    fixed_inputs, fixed_targets = _check_fixed_points(fixed_points, schema)
    if not shapes and not len(fixed_targets):
        return None
    return Constraints(
        fixed_inputs=fixed_inputs[0],
        fixed_input_remainders=fixed_inputs[1],
        fixed_targets=fixed_targets,
        shapes=shapes,
        shape_range=interval,
    )


def _check_shapes(shape: Any, schema: InputSchema) -> tuple[str, ...]:
    if shape is None:
        return ()
    names = shape if isinstance(shape, list | tuple) else [shape]
    shapes = tuple(dict.fromkeys(check_option("shape", name, tuple(SHAPES)) for name in names))
    if shapes and schema.column_count != 1:
        raise ValueError(f"shape needs one input, but X has {schema.column_count}")
    return shapes


def _check_fixed_points(fixed_points: Any, schema: InputSchema) -> tuple[Array, Array]:
    """Return the inputs, of shape (2, points, inputs), and a row of targets for each point."""
    points = [] if fixed_points is None else fixed_points
    if not isinstance(points, list | tuple | np.ndarray) or not np.iterable(points):
        raise ValueError(f"fixed_points must be a list of (x, y) pairs, not {fixed_points!r}")
    inputs = np.empty((2, len(points), schema.column_count))
    targets = []
    for index, point in enumerate(points):
        if not has_length(point, 2):
            raise ValueError(
                f"fixed_points must be a list of (x, y) pairs, but element {index} is {point!r}"
            )
        x, y = point
        inputs[:, index] = read_input_point(x, f"x of fixed_points[{index}]", schema)
        targets.append(read_numbers(y, f"y of fixed_points[{index}]"))
    if len({len(values) for values in targets}) > 1:
        raise ValueError("every y in fixed_points must have the same number of values")
    return inputs, np.array(targets) if targets else np.empty((0, 1))
