"""Many small fits in one call: along an axis, by group and rolling.

Every function returns coefficients in increasing powers, with the fits in the first axis.
"""

import math
from itertools import pairwise

import numba
import numpy as np
import polars as pl
import polars_ds
import pytest
import xarray as xr
from workloads import assert_close, format_count, scale_row_count

import polyreg

STACK_SAMPLE_COUNT = 40
STACK_SIDE = 512
# The baselines solve unscaled normal equations, which lose digits as the degree grows.
BASELINE_TOLERANCE = 1e-6


def assert_same_coefficients(result, expected):
    """Compare polyreg's intercepts and coefficients with a baseline's table of both."""
    intercepts, coefficients = result
    table = np.column_stack([intercepts.ravel(), coefficients.reshape(intercepts.size, -1)])
    assert_close(table, expected, BASELINE_TOLERANCE)


def read_coefficients(model):
    return model.intercept_, model.coef_


def make_stack(sample_count, series_count, *, missing_fraction):
    """Return `x`, and `Y` with a column for each series."""
    rng = np.random.default_rng(0)
    x = np.linspace(-1, 1, sample_count)
    Y = rng.normal(size=(sample_count, scale_row_count(series_count)))
    Y += (1 + x + x**2)[:, None]
    if missing_fraction:
        Y[rng.random(Y.shape) < missing_fraction] = np.nan
    return x, Y


@numba.njit(parallel=True, fastmath={"contract", "reassoc"})
def fit_series_with_numba(x, Y, degree):
    """Sum the moments of each series, and solve by Gaussian elimination."""
    order = degree + 1
    result = np.empty((Y.shape[1], order))
    for series in numba.prange(Y.shape[1]):
        moments = np.zeros(2 * order - 1)
        solution = np.zeros(order)
        for row in range(len(x)):
            value = Y[row, series]
            if not np.isnan(value):
                power = 1.0
                for exponent in range(len(moments)):
                    moments[exponent] += power
                    if exponent < order:
                        solution[exponent] += power * value
                    power *= x[row]
        gram = np.empty((order, order))
        for row in range(order):
            gram[row] = moments[row : row + order]
        for pivot in range(order):
            for row in range(order):
                if row != pivot:
                    factor = gram[row, pivot] / gram[pivot, pivot]
                    for column in range(pivot, order):
                        gram[row, column] -= factor * gram[pivot, column]
                    solution[row] -= factor * solution[pivot]
        for row in range(order):
            result[series, row] = solution[row] / gram[row, row]
    return result


def solve_moment_equations(moments, products):
    """Solve the normal equations of each fit from its row of Σ xᵏ and its row of Σ y xᵏ."""
    exponents = np.arange(products.shape[1])
    return np.linalg.solve(moments[:, exponents[:, None] + exponents], products[..., None])[..., 0]


def fit_series_with_masked_gram(x, Y, degree):
    is_valid = ~np.isnan(Y)
    powers = np.vander(x, 2 * degree + 1, increasing=True)
    moments = is_valid.T.astype(float) @ powers
    return solve_moment_equations(moments, np.where(is_valid, Y, 0).T @ powers[:, : degree + 1])


def fit_series_with_xarray(x, Y, degree):
    array = xr.DataArray(Y, {"x": x}, ("x", "series"))
    return array.polyfit("x", degree).polyfit_coefficients.values[::-1].T


def make_series_baselines(x, Y, degree):
    fit_series_with_numba(x, Y, degree)  # compiles it
    return {
        "numba loop": lambda: fit_series_with_numba(x, Y, degree),
        "NumPy, masked Gram matrices": lambda: fit_series_with_masked_gram(x, Y, degree),
    }


def test_stack_with_gaps(compare_with_baselines):
    x, Y = make_stack(STACK_SAMPLE_COUNT, STACK_SIDE**2, missing_fraction=0.05)
    for suffix, baselines, target in [
        ("", make_series_baselines(x, Y, 2), 10),
        (", beside xarray", {"xarray": lambda: fit_series_with_xarray(x, Y, 2)}, 600),
    ]:
        compare_with_baselines(
            f"Stack 40 × 512 × 512, 2, 5% NaN{suffix}",
            lambda: read_coefficients(polyreg.fit_along_axis(x, Y, 2)),
            baselines=baselines,
            check=assert_same_coefficients,
            target=target,
        )


def test_complete_stack(compare_with_baselines):
    x, Y = make_stack(STACK_SAMPLE_COUNT, STACK_SIDE**2, missing_fraction=0)
    for suffix, fit in [
        ("", lambda: polyreg.fit_along_axis(x, Y, 2)),
        (", as a 2-D y", lambda: polyreg.PolynomialRegression(2).fit(x, Y)),
    ]:
        compare_with_baselines(
            f"Stack 40 × 512 × 512, 2{suffix}",
            lambda fit=fit: read_coefficients(fit()),
            baselines={"np.polyfit": lambda: np.polyfit(x, Y, 2)[::-1].T},
            check=assert_same_coefficients,
            target=20,
        )


def test_stack_predictions(compare_with_baselines):
    x, Y = make_stack(STACK_SAMPLE_COUNT, STACK_SIDE**2, missing_fraction=0)
    compare_with_baselines(
        "Stack 40 × 512 × 512, 2, fit and predict",
        lambda: polyreg.fit_along_axis(x, Y, 2).predict(x),
        baselines={"np.polyfit": lambda: np.vander(x, 3) @ np.polyfit(x, Y, 2)},
    )


def test_stack_in_fortran_order(compare_with_baselines):
    """The samples are on the last axis, as in a NIfTI file."""
    x, Y = make_stack(STACK_SAMPLE_COUNT, STACK_SIDE**2, missing_fraction=0.05)
    side = math.isqrt(Y.shape[1])
    Y = np.ascontiguousarray(Y[:, : side**2])
    stack = Y.reshape(len(x), side, side).T

    def fit_stack():
        batch = polyreg.fit_along_axis(x, stack, 2, axis=-1)
        return batch.intercept_.T, batch.coef_.swapaxes(0, 1)

    compare_with_baselines(
        "Stack 512 × 512 × 40 in Fortran order, 2, 5% NaN",
        fit_stack,
        baselines=make_series_baselines(x, Y, 2),
        check=assert_same_coefficients,
    )


@pytest.mark.parametrize(
    ("sample_count", "degree", "layout"),
    [
        (5, 1, "float64"),
        (40, 8, "float64"),
        (500, 4, "float64"),
        (5000, 3, "float64"),
        (40, 2, "last axis"),
        (40, 2, "float32"),
        (40, 2, "uint16"),
    ],
)
def test_other_stacks(compare_with_baselines, sample_count, degree, layout):
    series_count = 5_000_000 // sample_count
    has_gaps = sample_count > 5 and layout != "uint16"
    x, Y = make_stack(sample_count, series_count, missing_fraction=0.02 * has_gaps)
    if layout == "last axis":
        Y = np.asfortranarray(Y)
    elif layout == "uint16":
        Y = (1000 * (Y + 10)).astype(np.uint16)
    else:
        Y = Y.astype(layout)
    compare_with_baselines(
        f"{format_count(series_count)} series of {sample_count}, {degree}, {layout}",
        lambda: read_coefficients(polyreg.fit_along_axis(x, Y, degree)),
        baselines=make_series_baselines(x, Y, degree),
        check=assert_same_coefficients,
    )


def make_groups(group_count, input_count, *, is_shuffled):
    """Return `X`, `y` and the labels of groups of 20 to 200 rows."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 201, scale_row_count(group_count))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    if is_shuffled:
        rng.shuffle(groups)
    X = rng.uniform(-1, 1, (len(groups), input_count))
    return X, np.sin(3 * X).sum(axis=1) + rng.normal(0, 0.1, len(X)), groups


def fit_groups_with_reduceat(x, y, groups, degree):
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    moments = []
    products = []
    power = np.ones_like(x)
    for exponent in range(2 * degree + 1):
        moments.append(np.add.reduceat(power, starts))
        if exponent <= degree:
            products.append(np.add.reduceat(power * y, starts))
        power *= x
    return solve_moment_equations(np.transpose(moments), np.transpose(products))


def fit_groups_with_polyfit(x, y, groups, degree):
    boundaries = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
    fits = [np.polyfit(x[a:b], y[a:b], degree)[::-1] for a, b in pairwise(boundaries)]
    return np.array(fits)


def make_polars_terms(powers):
    """Return an expression for each row of exponents of the columns x0, x1, ..."""
    terms = []
    for index, exponents in enumerate(powers):
        first_factor, *other_factors = np.repeat(np.arange(len(exponents)), exponents)
        term = pl.col(f"x{first_factor}")
        for input_index in other_factors:
            term = term * pl.col(f"x{input_index}")
        terms.append(term.alias(f"term{index}"))
    return terms


def make_polars_frame(X, **columns):
    inputs = {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(X.T)}
    return pl.DataFrame(inputs | columns)


def fit_groups_with_polars_ds(frame, powers):
    fit = polars_ds.lin_reg(*make_polars_terms(powers), target="y", add_bias=True).alias("fit")
    fits = frame.group_by("group").agg(fit).sort("group")["fit"]
    return np.roll(fits.list.to_array(len(powers) + 1).to_numpy(), 1, axis=1)  # the bias is last


@pytest.mark.parametrize("is_shuffled", [False, True], ids=["sorted", "shuffled"])
def test_groups(compare_with_baselines, is_shuffled):
    X, y, groups = make_groups(50_000, 1, is_shuffled=is_shuffled)
    x = X[:, 0]
    frame = make_polars_frame(X, y=y, group=groups)
    baselines = {"polars-ds": lambda: fit_groups_with_polars_ds(frame, [[1], [2], [3]])}
    if not is_shuffled:
        baselines = {
            "np.add.reduceat": lambda: fit_groups_with_reduceat(x, y, groups, 3),
            **baselines,
            "np.polyfit loop": lambda: fit_groups_with_polyfit(x, y, groups, 3),
        }
    compare_with_baselines(
        f"50k groups of 20–200 rows, 3, {'shuffled' if is_shuffled else 'sorted'}",
        lambda: read_coefficients(polyreg.fit_groups(x, y, groups, 3)),
        baselines=baselines,
        check=assert_same_coefficients,
        target=10 if is_shuffled else 8,
    )


def test_groups_with_three_inputs(compare_with_baselines):
    X, y, groups = make_groups(20_000, 3, is_shuffled=False)
    frame = make_polars_frame(X, y=y, group=groups)
    powers = polyreg.PolynomialFeatures(2, include_bias=False).fit(X[:1]).powers_
    compare_with_baselines(
        "20k groups of 20–200 rows × 3, 2",
        lambda: read_coefficients(polyreg.fit_groups(X, y, groups, 2)),
        baselines={"polars-ds": lambda: fit_groups_with_polars_ds(frame, powers)},
        check=assert_same_coefficients,
    )


def test_rolling(compare_with_baselines):
    """The inputs are unsorted and near 0, the only kind on which polars-ds keeps its digits."""
    rng = np.random.default_rng(0)
    window = 51
    x = rng.uniform(-1, 1, scale_row_count(1_000_000))
    y = np.sin(3 * x) + rng.normal(0, 0.1, len(x))
    frame = make_polars_frame(x[:, None], y=y)
    terms = make_polars_terms([[1], [2]])
    fit = polars_ds.rolling_lin_reg(*terms, target="y", window_size=window, add_bias=True)
    complete_windows = slice(window - 1, None)
    compare_with_baselines(
        "Rolling, 1M rows, window 51, 2",
        lambda: polyreg.fit_rolling(x, y, 2, window).predict()[complete_windows],
        baselines={
            "polars-ds": lambda: (
                frame.select(fit.struct.field("pred")).to_series().to_numpy()[complete_windows]
            )
        },
        check=lambda result, expected: assert_close(result, expected, BASELINE_TOLERANCE),
        target=8,
    )
