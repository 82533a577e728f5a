"""One fit for each rolling window of rows."""

import datetime
import math
from fractions import Fraction
from typing import Any

import numpy as np

from .._data.containers import is_instance, unwrap_array
from .._data.numeric_blocks import TICKS_PER_SECOND
from .._results.batch_state import RollingLayout
from .._utils.arrays import Array
from .._utils.parallel import Executor
from .._utils.validation import check_bool, check_integer
from ..exceptions import InvalidValueError
from .arguments import Argument, read_column, read_row_weights
from .batch import PolynomialBatch
from .fitting import BatchData, BatchFitter

TICK_LIMITS = np.iinfo(np.int64)


def fit_rolling(
    x: Any,
    y: Any,
    degree: int,
    window: Any,
    *,
    center: bool = False,
    min_periods: int | None = None,
    sample_weight: Any = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    nan_policy: str = "omit",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PolynomialBatch:
    """Fit a polynomial to the window of rows around each row, as a local regression does.

    Each window is centered and solved by itself, so accuracy does not decay along the series. The
    time is proportional to the number of rows times the length of the window.

    Parameters
    ----------
    x : array of shape (rows,)
        The input: numbers, dates or durations. It need not be evenly spaced.
    y : array of shape (rows,)
    degree : int
        The degree of the polynomials.
    window : int or timedelta
        A number of rows; or a duration, if `x` holds sorted dates or durations. The windows are
        those of pandas' `rolling`.
    center : bool, default False
        Whether a row is in the middle of its window, and not at its end.
    min_periods : int, optional
        A window with fewer valid rows than this, or than coefficients, gives a NaN fit.
    sample_weight : array of shape (rows,), optional
        A row of weight 0 is left out of every fit.
    alpha : float, default 0.0
        If positive, each fit is `PolynomialRidge` with this penalty.
    fit_intercept : bool, default True
        Whether the polynomials have a constant term.
    nan_policy : {"omit", "raise"}, default "omit"
        Whether a row with a NaN, masked or null value is left out, or is an error.
    n_jobs : int, optional
        The number of threads. It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Returns
    -------
    PolynomialBatch
        With one fit for each row. `predict()` is the smoothed signal, and `gradient()` its slope.

    Examples
    --------
    >>> import polyreg
    >>> x = [0, 1, 3, 4, 7]
    >>> batch = polyreg.fit_rolling(x, [0, 1, 9, 16, 49], degree=2, window=3)
    >>> batch.gradient().round(9)
    array([nan, nan,  6.,  8., 14.])
    """
    executor = Executor(n_jobs, verbose)
    center = check_bool("center", center)
    inputs = read_column(x, "x")
    (row_count,) = inputs.shape
    data = BatchData(
        inputs, read_column(y, "y", row_count), read_row_weights(sample_weight, row_count)
    )
    min_row_count = 0
    if min_periods is not None:
        min_row_count = check_integer("min_periods", min_periods, minimum=0)
    fitter = BatchFitter(
        data,
        degree=degree,
        alpha=alpha,
        fit_intercept=fit_intercept,
        nan_policy=nan_policy,
        min_row_count=min_row_count,
        executor=executor,
    )
    if isinstance(window, datetime.timedelta | np.timedelta64):
        row_starts, row_stops = _find_duration_windows(x, inputs, window, center=center)
    else:
        window = check_integer("window", window, minimum=1)
        if window < fitter.problem.min_row_count:
            raise ValueError(
                f"window={window} is too short: each fit needs {fitter.problem.min_row_count} rows"
            )
        row_starts, row_stops = _find_row_windows(row_count, window, center=center)
    layout = RollingLayout(np.array(inputs.columns + (inputs.low_parts or []), np.float64))
    state = fitter.fit_segments(layout, row_starts, row_stops)
    return PolynomialBatch._from_state(state, n_jobs=executor.n_jobs)


def _find_row_windows(row_count: int, window: int, *, center: bool) -> tuple[Array, Array]:
    """Return the first row of each window, and the row after its last."""
    following_count = (window - 1) // 2 if center else 0
    preceding_count = min(window - 1 - following_count, row_count)
    row_starts = np.arange(-preceding_count, row_count - preceding_count)
    row_starts[:preceding_count] = 0
    first_stop = min(following_count, row_count) + 1
    row_stops = np.arange(first_stop, first_stop + row_count)
    row_stops[row_count + 1 - first_stop :] = row_count
    return row_starts, row_stops


def _find_duration_windows(
    x: Any, inputs: Argument, window: Any, *, center: bool
) -> tuple[Array, Array]:
    """Return the rows in (t - window, t] up to each row, or in (t - window / 2, t + window / 2]."""
    kind = inputs.column_types[0].kind
    if kind not in ("date", "duration"):
        raise ValueError(
            f"window is a duration, so x must hold dates or durations, not "
            f"{inputs.column_types[0].describe()}"
        )
    if is_instance(window, "pandas", "Timedelta"):
        window = window.to_numpy()  # keeps the nanoseconds
    duration = np.timedelta64(window)
    is_positive = duration.astype(np.int64) > 0  # NaT is the most negative integer
    if np.datetime_data(duration.dtype)[0] in ("Y", "M", "generic") or not is_positive:
        raise ValueError(f"window must be a positive duration of a fixed length, not {window!r}")
    times = unwrap_array(x).values.reshape(-1)
    if times.dtype.kind not in "mM":
        times = inputs.column_types[0].restore_values(inputs.columns[0])
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype("datetime64[D]")
    is_missing = np.isnan(inputs.columns[0])
    ticks = np.where(is_missing, TICK_LIMITS.min, times.astype(np.int64))
    sorted_ticks = np.maximum.accumulate(ticks)  # a missing time repeats the one before it
    is_unsorted = (ticks < sorted_ticks) & ~is_missing
    if is_unsorted.any():
        row_index = int(np.argmax(is_unsorted))
        message = f"window is a duration, so x must be sorted, but it decreases in row {row_index}"
        raise InvalidValueError(message, row_index)

    # Ticks are integers, so t' > t - length means t' > t - ceil(length), and likewise with floor.
    length = _count_ticks(duration, times.dtype) / (2 if center else 1)
    preceding_ticks = min(math.ceil(length), TICK_LIMITS.max)
    following_ticks = min(math.floor(length), TICK_LIMITS.max)
    lower_limits = np.maximum(sorted_ticks, TICK_LIMITS.min + preceding_ticks) - preceding_ticks
    row_starts = np.searchsorted(sorted_ticks, lower_limits, side="right")
    row_stops = np.arange(1, len(ticks) + 1)
    if center:
        upper_limits = np.minimum(sorted_ticks, TICK_LIMITS.max - following_ticks)
        upper_limits += following_ticks
        row_stops = np.searchsorted(sorted_ticks, upper_limits, side="right")
    return np.where(is_missing, row_stops, row_starts), row_stops


def _count_ticks(duration: Any, dtype: Any) -> Fraction:
    """Return a timedelta64 in ticks of a time dtype, without rounding or overflow."""

    def get_seconds_per_tick(time_dtype: Any) -> Fraction:
        unit: Any
        unit, multiple = np.datetime_data(time_dtype)
        if unit in TICKS_PER_SECOND:
            return Fraction(multiple, TICKS_PER_SECOND[unit])
        return Fraction(int(np.timedelta64(multiple, unit) // np.timedelta64(1, "s")))

    seconds = int(duration.astype(np.int64)) * get_seconds_per_tick(duration.dtype)
    return seconds / get_seconds_per_tick(dtype)
