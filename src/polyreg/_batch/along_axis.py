"""One fit for each series of an N-D array."""

from typing import Any

import numpy as np

from .._results.batch_state import AxisLayout
from .._solvers.batch_results import BatchResults
from .._solvers.batched import solve_series
from .._utils.arrays import Array
from .._utils.parallel import Executor
from .._utils.validation import check_integer
from .arguments import Argument, read_array
from .batch import PolynomialBatch
from .fitting import BatchData, BatchFitter


def fit_along_axis(
    x: Any,
    Y: Any,
    degree: int,
    axis: int = 0,
    *,
    sample_weight: Any = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    nan_policy: str = "omit",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PolynomialBatch:
    """Fit a polynomial to each series of `Y` along an axis, such as each pixel of an image stack.

    Parameters
    ----------
    x : array of shape (samples,), or shaped as `Y`
        The input: numbers, dates or durations.
    Y : array
        Of any real dtype and memory order. It is read in place, and may be masked or memory-mapped.
    degree : int
        The degree of the polynomials.
    axis : int, default 0
        The axis of `Y` that runs over the samples.
    sample_weight : array of shape (samples,), or shaped as `Y`, optional
        A sample of weight 0 is left out of its fit.
    alpha : float, default 0.0
        If positive, each fit is `PolynomialRidge` with this penalty.
    fit_intercept : bool, default True
        Whether the polynomials have a constant term.
    nan_policy : {"omit", "raise"}, default "omit"
        Whether a NaN, masked or null value is left out of its own fit, or is an error.
    n_jobs : int, optional
        The number of threads. It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Returns
    -------
    PolynomialBatch
        Its shape is that of `Y` without the axis.

    Examples
    --------
    >>> import numpy as np, polyreg
    >>> Y = np.array([[1, 5], [3, np.nan], [5, 3], [7, 2]])
    >>> batch = polyreg.fit_along_axis([2020, 2021, 2022, 2023], Y, degree=1)
    >>> batch.coef_[:, 0].round(9)
    array([ 2., -1.])
    >>> batch.n_samples_
    array([4, 3])
    """
    executor = Executor(n_jobs, verbose)
    target = read_array(Y, "Y")
    shape = target.shape
    if not shape:
        raise ValueError("Y must have at least 1 dimension, but is a scalar")
    axis = check_integer("axis", axis, minimum=-len(shape), maximum=len(shape) - 1) % len(shape)
    weights = None
    if sample_weight is not None:
        weights = read_array(sample_weight, "sample_weight")
        if not weights.shape:
            weights = weights.map_arrays(lambda scalar: np.broadcast_to(scalar, shape[axis]))
        weights = _check_shape(weights, shape, axis)
    data = BatchData(_check_shape(read_array(x, "x"), shape, axis), target, weights)
    fitter = BatchFitter(
        data,
        degree=degree,
        alpha=alpha,
        fit_intercept=fit_intercept,
        nan_policy=nan_policy,
        executor=executor,
    )
    batch_axes = [*range(axis), *range(axis + 1, len(shape))]
    axis_order = _find_axis_order(target.columns[0], batch_axes)
    layout = AxisLayout(shape[:axis] + shape[axis + 1 :], axis, axis_order)

    def view_as_series(array: Array) -> Array:
        """Return a view with the series in the order of the fits, and the samples last."""
        if array.ndim > 1:
            array = array.transpose([*batch_axes, axis])
        series = np.broadcast_to(array, (*layout.shape, shape[axis])).transpose([*axis_order, -1])
        return np.atleast_2d(series)

    series = data.map_arrays(view_as_series)

    def solve() -> BatchResults:
        columns = series.get_kernel_columns()
        return solve_series(fitter.problem, columns, series.target.missing_mask, executor)

    def select_series(fit_index: int) -> BatchData:
        position = np.unravel_index(fit_index, series.target.shape[:-1])
        return series.map_arrays(lambda array: array[position])

    state = fitter.fit(layout, solve, select_series)
    return PolynomialBatch._from_state(state, n_jobs=executor.n_jobs)


def _check_shape(argument: Argument, target_shape: tuple[int, ...], axis: int) -> Argument:
    """Check that `argument` is one series or has one for each fit, and return it without a mask."""
    sample_count = target_shape[axis]
    is_broadcastable = len(argument.shape) == len(target_shape) and all(
        length in (1, expected)
        for length, expected in zip(argument.shape, target_shape, strict=True)
    )
    if argument.shape != (sample_count,) and not (
        is_broadcastable and argument.shape[axis] == sample_count
    ):
        raise ValueError(
            f"{argument.name} has shape {argument.shape}, but must have shape ({sample_count},) "
            f"to match axis {axis} of Y, or Y's own shape {target_shape}"
        )
    return argument.fill_masked()


def _find_axis_order(target: Array, batch_axes: list[int]) -> tuple[int, ...]:
    """Return the indices that sort `batch_axes` by decreasing stride, to read memory in order."""
    indices = range(len(batch_axes))
    axis_order = sorted(indices, key=lambda index: -abs(target.strides[batch_axes[index]]))
    long_axes = [index for index in axis_order if target.shape[batch_axes[index]] > 1]
    return tuple(indices if long_axes == sorted(long_axes) else axis_order)
