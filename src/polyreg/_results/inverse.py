"""Inverse prediction: the input at which a univariate fit equals a given value."""

from typing import Any, NoReturn

import numpy as np

from .._data.columns import ColumnBlocks
from .._data.conversion import read_columns, read_values
from .._utils.arrays import Array
from .._utils.parallel import Executor
from .._utils.validation import check_option
from .curve import EVALUATION_ROUNDOFF, Curve, MonotonicBranch, split_into_branches
from .state import ModelState

COST_PER_VALUE = 30  # nanoseconds
MIN_CHUNK_SIZE = 16_384  # amortizes the overhead of the NumPy calls


def predict_inverse(
    state: ModelState, y: Any, *, bounds: Any, out_of_range: str, executor: Executor
) -> Any:
    """Return the root for each value of `y`, in the type of the model's input."""
    solver = get_inverse_solver(state, bounds)
    roots = solver.find_roots(read_readings(state, y), out_of_range=out_of_range, executor=executor)
    return restore_inputs(state, roots, is_scalar=np.ndim(y) == 0)


def read_readings(state: ModelState, y: Any) -> ColumnBlocks:
    """Convert and check the values to invert. Plain numbers are in the units of `predict`."""
    readings = read_columns(y, "y")
    if readings.column_count != 1:
        raise ValueError(f"y must have one column, not {readings.column_count}")
    if readings.column_types[0].kind != "number":
        state.target_schema.check_columns(readings, allow_renaming=True)
    readings.check_finite()
    return readings


def restore_inputs(state: ModelState, x: Array, *, is_scalar: bool) -> Any:
    """Convert float64 inputs to dates or durations, if the model was fitted on those."""
    values = state.schema.get_column_type(0).restore_values(x)
    if not is_scalar:
        return values
    return float(values[0]) if values.dtype.kind == "f" else values[0]


def read_bounds(state: ModelState, bounds: Any) -> tuple[float | None, float | None]:
    """Check the parameter `bounds`, and convert each end that is not None to float64."""
    if bounds is None:
        return None, None
    error = ValueError(
        f"bounds must be a pair (lower, upper), each a finite value or None, not {bounds!r}"
    )
    if not isinstance(bounds, tuple | list | np.ndarray) or np.ndim(bounds) != 1:
        raise error
    ends: list[float | None] = []
    for end in bounds:
        if end is not None:
            end = float(read_values(end, "bounds", state.schema.get_column_type(0)))
            if not np.isfinite(end):
                raise error
        ends.append(end)
    if len(ends) != 2:
        raise error
    return ends[0], ends[1]


def get_inverse_solver(state: ModelState, bounds: Any) -> "InverseSolver":
    """Return a solver within `bounds`. The one for the default range is built only once."""
    lower, upper = read_bounds(state, bounds)
    if lower is None and upper is None:
        return state.get_derived(InverseSolver)
    return InverseSolver(state, lower, upper)


def _find_default_range(state: ModelState, curve: Curve) -> tuple[float, float]:
    """Return the fitted range, extended as far as is needed to reach the fitted values of y.

    An end is followed only if the curve has its extreme value there, and only to the next turning
    point. So the extension never adds a root for a value that the fitted range already reaches.
    """
    statistics = state.solution.column_statistics
    values = curve.evaluate(curve.find_knots(curve.minimum, curve.maximum))
    limits = [curve.minimum, curve.maximum]
    if values.min() == values.max():
        return limits[0], limits[1]
    margin = EVALUATION_ROUNDOFF * curve.magnitude
    for end_index, outward in ((0, -1), (-1, 1)):
        value = values[end_index]
        if value == values.max() and statistics.maximum[1] > value + margin:
            goal = statistics.maximum[1:]
        elif value == values.min() and statistics.minimum[1] < value - margin:
            goal = statistics.minimum[1:]
        else:
            continue
        end = limits[end_index]
        outside = sorted([end, end + outward * curve.search_distance])
        branch = split_into_branches(curve, *outside)[-1 - end_index]
        if outward * (branch.last_value - branch.first_value) * np.sign(goal[0] - value) > 0:
            root = branch.solve_by_bracketing(goal)
            # Pass the root by its tolerance, so that the goal itself is within reach.
            root += outward * 4 * curve.compute_tolerance(root)
            limits[end_index] = float(np.clip(root[0], branch.lower, branch.upper))
    return limits[0], limits[1]


class InverseSolver:
    """The inverse of a fitted curve from `lower` to `upper`, each by default that of the data."""

    def __init__(
        self, state: ModelState, lower: float | None = None, upper: float | None = None
    ) -> None:
        self.curve = state.get_derived(Curve)
        self.input_type = state.schema.get_column_type(0)
        self.bounds = (lower, upper)
        if lower is None or upper is None:
            default_lower, default_upper = _find_default_range(state, self.curve)
            lower = default_lower if lower is None else lower
            upper = default_upper if upper is None else upper
        self.range_text = f"the range {self._format_input(lower)} to {self._format_input(upper)}"
        if self.bounds != (None, None) and lower >= upper:
            raise ValueError(f"bounds must be in increasing order, but give {self.range_text}")
        self.branches: list[MonotonicBranch] = split_into_branches(self.curve, lower, upper)
        if self.branches[0].first_value == self.branches[0].last_value:
            raise ValueError(
                f"the curve is constant (flat) on {self.range_text}, so it cannot be inverted"
            )

    def find_roots(self, readings: ColumnBlocks, *, out_of_range: str, executor: Executor) -> Array:
        """Return the root for each reading, or raise ValueError for the first without just one."""
        allows_nan = check_option("out_of_range", out_of_range, ("raise", "nan")) == "nan"
        values = readings.blocks[0].reshape(-1)
        roots = np.full(readings.row_count, np.nan)

        def invert_chunk(start: int, stop: int) -> int:
            """Return the first row that fails, or else the total number of rows."""
            y = values[start:stop].astype(float)
            masks = self._find_containing_branches(y)
            root_counts = np.sum(masks, axis=0, dtype=np.int8)
            failed_rows = np.flatnonzero(root_counts > 1 if allows_nan else root_counts != 1)
            if len(failed_rows):
                return start + int(failed_rows[0])
            for branch, mask in zip(self.branches, masks, strict=True):
                if mask.any():
                    roots[start:stop][mask] = branch.solve(y[mask])
            return len(roots)

        failed_row = executor.map_reduce_rows(
            invert_chunk,
            row_count=len(roots),
            cost_per_row=COST_PER_VALUE,
            combine=min,
            min_chunk_size=MIN_CHUNK_SIZE,
        )
        if failed_row < len(roots):
            self._raise_root_error(float(values[failed_row]), failed_row)
        return roots

    def _find_containing_branches(self, y: Array) -> list[Array]:
        """Return a mask of `y` for each branch. A turning point belongs to the earlier one."""
        return [
            branch.contains(y, include_first_value=index == 0)
            for index, branch in enumerate(self.branches)
        ]

    def _format_input(self, x: float) -> str:
        if self.input_type.kind == "date":
            return str(
                np.datetime_as_string(self.input_type.restore_values(np.array([x])), "auto")[0]
            )
        return f"{x:.10g}"

    def _raise_root_error(self, value: float, row_index: int) -> NoReturn:
        """Raise the error for a value that has no root, or several."""
        y = np.array([value])
        subject = f"y = {value:.10g} (row {row_index}) within {self.range_text}"
        roots = [
            self._format_input(branch.solve_by_bracketing(y)[0])
            for branch, mask in zip(self.branches, self._find_containing_branches(y), strict=True)
            if mask[0]
        ]
        if roots:
            raise ValueError(
                f"there is more than one root for {subject}: x = {', '.join(roots)}. Choose one "
                "with bounds=(lower, upper)"
            )
        knot_values = [self.branches[0].first_value]
        knot_values += [branch.last_value for branch in self.branches]
        raise ValueError(
            f"there is no root for {subject}, where the curve spans {min(knot_values):.10g} to "
            f'{max(knot_values):.10g}. Widen bounds, or pass out_of_range="nan"'
        )
