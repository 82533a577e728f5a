"""One fit for each group of rows."""

from typing import Any

from .._results.batch_state import GroupLayout
from .._utils.parallel import Executor
from .arguments import read_column, read_row_weights, read_table
from .batch import PolynomialBatch
from .fitting import BatchData, BatchFitter
from .labels import group_rows


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    degree: int = 2,
    *,
    terms: Any = "all",
    sample_weight: Any = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    nan_policy: str = "omit",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PolynomialBatch:
    """Fit a polynomial to the rows of each group, such as each sensor in a table.

    Parameters
    ----------
    X : array or table of shape (rows, inputs); 1-D for one input
    y : array of shape (rows,)
    groups : array or series of shape (rows,)
        The label of each row: integers, text, dates or categories, in any order.
    degree : int, default 2
        The highest total degree of a term.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names
        such as "a^2", or an array of exponents with a row for each term, override `degree`.
    sample_weight : array of shape (rows,), optional
        A row of weight 0 is left out of its fit.
    alpha : float, default 0.0
        If positive, each fit is `PolynomialRidge` with this penalty.
    fit_intercept : bool, default True
        Whether the polynomials have a constant term.
    nan_policy : {"omit", "raise"}, default "omit"
        Whether a row with a NaN, masked or null value or label is left out, or is an error.
    n_jobs : int, optional
        The number of threads. It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Returns
    -------
    PolynomialBatch
        With one fit for each of the sorted labels, `groups_`.

    Examples
    --------
    >>> import polyreg
    >>> sensors = ["b", "a", "b", "a", "b", "a"]
    >>> batch = polyreg.fit_groups([0, 0, 1, 1, 2, 2], [1, 0, 4, 2, 7, 4], sensors, degree=1)
    >>> batch.groups_.tolist()
    ['a', 'b']
    >>> batch.predict([10, 10], ["a", "b"]).round(9)
    array([20., 31.])
    """
    executor = Executor(n_jobs, verbose)
    inputs = read_table(X, "X")
    (row_count,) = inputs.shape
    data = BatchData(
        inputs, read_column(y, "y", row_count), read_row_weights(sample_weight, row_count)
    )
    fitter = BatchFitter(
        data,
        degree=degree,
        terms=terms,
        alpha=alpha,
        fit_intercept=fit_intercept,
        nan_policy=nan_policy,
        executor=executor,
    )
    grouping = group_rows(
        groups, row_count, allow_missing=nan_policy == "omit", executor=Executor(n_jobs)
    )
    state = fitter.fit_segments(
        GroupLayout(grouping.labels), grouping.row_starts, grouping.row_stops, grouping.row_order
    )
    return PolynomialBatch._from_state(state, n_jobs=executor.n_jobs)
