"""`hessian` and `find_optimum`, against analytic values, grids and SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from polyreg import PolynomialRegression, PolynomialRidge


def make_central_composite_data(rng):
    axial = np.sqrt(2)
    corners = [(-1, -1), (1, -1), (-1, 1), (1, 1)]
    coded = np.array([*corners, (-axial, 0), (axial, 0), (0, -axial), (0, axial), *[(0, 0)] * 5])
    y = 80 + coded @ [1, 0.5] - coded**2 @ [1.4, 1] + 0.25 * coded.prod(axis=1)
    X = pd.DataFrame(coded * [5, 10] + [85, 175], columns=["time", "heat"])
    return X, y + rng.normal(0, 0.25, 13)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_hessian_matches_analytic_derivatives(rng, origin):
    X = origin + rng.uniform(-8, 8, (200, 3)) * [1, 100, 0.125]
    a, b, c = (X - origin).T
    Y = np.c_[a**3 * b + c**2, a * b * c]
    model = PolynomialRegression(4).fit(X, Y)
    zero = np.zeros(200)
    first = [[6 * a * b, 3 * a**2, zero], [3 * a**2, zero, zero], [zero, zero, zero + 2]]
    second = [[zero, c, b], [c, zero, a], [b, a, zero]]
    assert_allclose(model.hessian(X), np.moveaxis([first, second], -1, 0), atol=1e-8)


def test_hessian_of_many_inputs(rng):
    X = rng.normal(size=(300, 14))
    matrix = rng.normal(size=(14, 14))
    model = PolynomialRegression(2).fit(X, np.einsum("ij,jk,ik->i", X, matrix, X))
    assert_allclose(model.hessian(X[:2]), [matrix + matrix.T] * 2, atol=1e-12)


def test_hessian_of_a_plane_is_zero_and_checks_its_input(rng):
    model = PolynomialRidge(1).fit(rng.normal(size=(20, 2)), rng.normal(size=20))
    assert np.array_equal(model.hessian([[1, 2]]), np.zeros((1, 2, 2)))
    assert model.hessian(np.empty((0, 2))).shape == (0, 2, 2)
    with pytest.raises(ValueError, match="NaN"):
        model.hessian([[1, np.nan]])


def test_central_composite_maximum(rng):
    model = PolynomialRegression(2).fit(*make_central_composite_data(rng))
    optimum = model.find_optimum(maximize=True)
    assert_allclose(optimum.x, [87.114376, 178.996357], atol=5e-7)
    assert optimum.value == pytest.approx(80.072224, abs=5e-7)
    assert optimum.is_on_boundary is False
    assert model.find_optimum().is_on_boundary is True


def test_bounds_by_position_and_by_name(rng):
    model = PolynomialRegression(2).fit(*make_central_composite_data(rng))
    bounded = model.find_optimum([(80, 86.1), None], maximize=True)
    fixed = model.find_optimum({"time": (86.1, 86.1)}, maximize=True)
    assert bounded.x[0] == fixed.x[0] == 86.1
    assert bounded.x[1] == pytest.approx(fixed.x[1], rel=1e-14)
    assert abs(model.gradient([fixed.x])[0, 1]) < 1e-13
    assert bounded.is_on_boundary
    assert not fixed.is_on_boundary


@given(
    seed=st.integers(0, 10**6),
    input_count=st.integers(1, 3),
    degree=st.integers(0, 5),
    terms=st.sampled_from(["all", "powers", "interactions"]),
    maximize=st.booleans(),
)
def test_no_grid_point_is_better(seed, input_count, degree, terms, maximize):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (120, input_count))
    model = PolynomialRegression(degree, terms=terms).fit(X, rng.normal(size=120))
    axes = np.linspace(X.min(axis=0), X.max(axis=0), round(30_000 ** (1 / input_count))).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, input_count)
    optimum = model.find_optimum(maximize=maximize)
    sign = -1 if maximize else 1
    assert sign * optimum.value <= (sign * model.predict(grid)).min() + 1e-12
    assert optimum.value == model.predict([optimum.x])[0]
    assert np.all((X.min(axis=0) <= optimum.x) & (optimum.x <= X.max(axis=0)))


@pytest.mark.parametrize("input_count", [6, 20])
def test_convex_quadratic_matches_bounded_least_squares(rng, input_count):
    matrix = rng.normal(size=(input_count + 1, input_count))
    right_side = 3 * rng.normal(size=input_count + 1)
    X = rng.normal(size=(600, input_count))
    model = PolynomialRegression(2).fit(X, np.sum((X @ matrix.T - right_side) ** 2, axis=1))
    expected = lsq_linear(matrix, right_side, bounds=(-1, 1), method="bvls").x
    assert_allclose(model.find_optimum([(-1, 1)] * input_count).x, expected, atol=1e-7)


def test_minimum_of_rosenbrock_function(rng):
    X = rng.uniform(-2, 2, (100, 2))
    y = (1 - X[:, 0]) ** 2 + 100 * (X[:, 1] - X[:, 0] ** 2) ** 2
    assert_allclose(PolynomialRegression(4).fit(X, y).find_optimum().x, [1, 1], atol=1e-6)


def test_optimum_of_dates_is_a_date():
    days = np.datetime64("2025-06-01") + np.arange(20).astype("m8[D]")
    model = PolynomialRegression(2).fit(days, (np.arange(20) - 7.5) ** 2)
    assert model.find_optimum().x[0] == np.datetime64("2025-06-08T12:00")
    assert model.find_optimum((days[10], days[15])).x[0] == days[10]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": [(0, 1)]}, "each of the 2 inputs"),
        ({"bounds": (0, 1)}, "bounds of 'time' must be a pair"),
        ({"bounds": {"speed": (0, 1)}}, "key 'speed'"),
        ({"bounds": [(1, 0), None]}, "low <= high"),
        ({"bounds": [(0, np.inf), None]}, "finite"),
        ({"maximize": "yes"}, "maximize must be True or False"),
    ],
)
def test_invalid_arguments_are_rejected(rng, arguments, message):
    model = PolynomialRegression(2).fit(*make_central_composite_data(rng))
    with pytest.raises(ValueError, match=message):
        model.find_optimum(**arguments)


def test_several_targets_are_rejected(rng):
    model = PolynomialRegression(2).fit(rng.normal(size=20), rng.normal(size=(20, 2)))
    with pytest.raises(ValueError, match="one target"):
        model.find_optimum()
