"""Fixed points and shapes, against exact Lagrange systems and the optimality conditions."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from support.assertions import assert_close_in_max_norm

import polyreg
from polyreg import PolynomialRegression, PolynomialRidge
from polyreg._solvers.problem import SolverMethod

# For each shape: the order of the derivative, and its sign.
DERIVATIVE_SIGNS = {
    "nonnegative": (0, 1),
    "increasing": (1, 1),
    "decreasing": (1, -1),
    "convex": (2, 1),
    "concave": (2, -1),
}
DIGITS_OF_PI = np.array([0, 3, 1, 4, 1, 5, 9, 2, 6, 5.0])


def evaluate_terms_exactly(X, powers):
    """Return the constant and the terms at each row, as an mpmath matrix."""
    rows = np.asarray(X, float).reshape(len(X), -1).tolist()
    return mp.matrix(
        [
            [1] + [mp.fprod(map(mp.power, row, exponents)) for exponents in powers.tolist()]
            for row in rows
        ]
    )


def solve_lagrange_system(X, y, powers, fixed_points, *, weights=None, alpha=0):
    """Return the intercept and coefficients of the constrained optimum, from 150 digits."""
    with mp.workdps(150):
        design = evaluate_terms_exactly(X, powers)
        constraints = evaluate_terms_exactly([x for x, _ in fixed_points], powers)
        weighted = design.T * mp.diag([1] * len(y) if weights is None else weights.tolist())
        count = design.cols
        matrix = mp.zeros(count + constraints.rows)
        matrix[:count, :count] = weighted * design + mp.diag([0] + [alpha] * (count - 1))
        matrix[:count, count:] = constraints.T
        matrix[count:, :count] = constraints
        right_side = list(weighted * mp.matrix(y.tolist())) + [value for _, value in fixed_points]
        return np.array(list(mp.lu_solve(matrix, right_side))[:count], dtype=float)


def get_all_coefficients(model):
    return np.r_[model.intercept_, model.coef_]


def assert_shape_is_optimal(model, x, y):
    """Assert feasibility on a fine grid, and the KKT conditions at the points of contact."""
    low, high = model.shape_range or (x.min(), x.max())
    degree = model.degree

    def normalize(values):
        return (2 * np.asarray(values, float) - x.min() - x.max()) / np.ptp(x)

    nodes = x.min() + np.ptp(x) * (chebyshev.chebpts1(4 * degree + 1) + 1) / 2
    series = chebyshev.chebfit(normalize(nodes), model.predict(nodes), degree)
    shapes = [model.shape] if isinstance(model.shape, str) else model.shape
    magnitude = np.abs(y).max()
    grid = normalize(np.linspace(low, high, 4001))
    normals = [np.zeros(degree + 1)]
    for order, sign in (DERIVATIVE_SIGNS[name] for name in shapes):
        basis = sign * chebyshev.chebder(np.eye(degree + 1), order)
        extrema = chebyshev.chebroots(chebyshev.chebder(series, order + 1)).real
        points = np.r_[grid, np.clip(extrema, grid[0], grid[-1])]
        rows = chebyshev.chebval(points, basis).T
        slacks = rows @ series / (magnitude * np.maximum(np.linalg.norm(rows, axis=1), 1))
        assert slacks.min() > -1e-11
        normals.extend(rows[slacks < 1e-9])
    for point, value in model.fixed_points or ():
        assert model.predict([point])[0] == pytest.approx(value, abs=1e-12 * magnitude)
        row = chebyshev.chebvander(normalize(point), degree)[0]
        normals.extend([row, -row])
    gradient = chebyshev.chebvander(normalize(x), degree).T @ (model.predict(x) - y)
    _, residual_norm = nnls(np.array(normals).T, gradient, maxiter=10_000)
    assert residual_norm <= 1e-5 * (np.linalg.norm(gradient) + magnitude)


def test_fixed_ends_match_reference_values():
    model = PolynomialRegression(3, fixed_points=[(0, 0), (9, 5)]).fit(np.arange(10), DIGITS_OF_PI)
    assert model.intercept_ == 0
    assert_allclose(model.coef_, [1.05746346, 0.00342907, -0.0065774], atol=5e-9)
    assert model._state.solution.method is SolverMethod.CONSTRAINED


@pytest.mark.parametrize("origin", [0, 2000, 1.7e9])
@pytest.mark.parametrize("input_count", [1, 2])
def test_fixed_points_match_lagrange_system(rng, origin, input_count):
    X = origin + rng.uniform(0, 10, (40, input_count))
    y = np.sin(X[:, 0]) + rng.normal(size=40)
    weights = rng.uniform(0.5, 2, 40)
    points = [(origin + rng.uniform(-5, 15, input_count), value) for value in (0.1, -2.0)]
    model = PolynomialRegression(3, fixed_points=points).fit(X, y, weights)
    expected = solve_lagrange_system(X, y, model.powers_, points, weights=weights)
    assert_allclose(get_all_coefficients(model), expected, rtol=1e-11)
    assert_allclose(model.predict([x for x, _ in points]), [0.1, -2], atol=1e-12)


@pytest.mark.parametrize("row_count", [3, 50])
def test_ridge_with_fixed_points_matches_lagrange_system(rng, row_count):
    X = rng.normal(2, 1, (row_count, 2))
    y = rng.normal(size=row_count)
    points = [([0, 1], 3.0)]
    model = PolynomialRidge(3, alpha=0.7, scaler=None, fixed_points=points).fit(X, y)
    expected = solve_lagrange_system(X, y, model.powers_, points, alpha=0.7)
    assert_close_in_max_norm(get_all_coefficients(model), expected, 1e-13)


def test_fixed_point_at_origin_equals_fit_without_intercept(rng):
    x = rng.uniform(1, 5, 20_000)
    y = x + rng.normal(size=len(x))
    model = PolynomialRegression(2, fixed_points=[(0, 0)]).fit(x, y)
    expected = PolynomialRegression(2, fit_intercept=False).fit(x, y)
    assert_close_in_max_norm(model.coef_, expected.coef_, 1e-12)


def test_fixed_point_determines_dependent_term():
    """Two distinct x leave a parabola undetermined, so the fixed point costs nothing."""
    model = PolynomialRegression(2, fixed_points=[(0, 7)]).fit([1, 1, 2, 2], [1, 3, 4, 6])
    assert_allclose(model.predict([0, 1, 2]), [7, 2, 5], rtol=1e-14)
    assert model.rank_ == 2


def test_dependent_term_stays_zero_if_fixed_point_shares_the_dependence(rng):
    X = np.c_[rng.integers(2, size=30), rng.normal(size=30)]
    y = rng.normal(size=30)
    points = [([1, 0.5], 2.0)]
    model = PolynomialRegression(2, fixed_points=points).fit(X, y)
    assert model.coef_[2] == 0
    expected = solve_lagrange_system(X, y, np.delete(model.powers_, 2, axis=0), points)
    assert_close_in_max_norm(np.delete(get_all_coefficients(model), 3), expected, 1e-13)


def test_redundant_fixed_points_are_accepted(rng):
    points = [(x, x**2) for x in (0.1, 0.1, 0.2, 0.7, 1.3)]
    model = PolynomialRegression(2, fixed_points=points).fit(np.arange(10), DIGITS_OF_PI)
    assert_allclose(get_all_coefficients(model), [0, 0, 1], atol=1e-13)


def test_each_target_has_its_own_constraints(rng):
    x = np.linspace(0, 1, 30)
    Y = np.c_[np.tanh(12 * x - 6), 100 + 50 * x] + rng.normal(0, 0.01, (30, 2))
    model = PolynomialRegression(5, fixed_points=[(0, [-1, 100])], shape="increasing").fit(x, Y)
    for index, value in enumerate([-1, 100]):
        single = PolynomialRegression(5, fixed_points=[(0, value)], shape="increasing")
        assert_close_in_max_norm(model.coef_[index], single.fit(x, Y[:, index]).coef_, 1e-6)


def test_fixed_points_accept_dates_and_named_inputs(rng):
    days = pd.date_range("2025-01-01", periods=20)
    X = pd.DataFrame({"day": days, "dose": rng.normal(size=20)})
    point = {"dose": 1.0, "day": days[3]}
    model = PolynomialRegression(2, fixed_points=[(point, 5)]).fit(X, rng.normal(size=20))
    assert model.predict(pd.DataFrame([point])[["day", "dose"]]) == pytest.approx([5], rel=1e-13)
    with pytest.raises(ValueError, match=r"numbers.*dates"):
        model.set_params(fixed_points=[([2025, 1.0], 5)]).fit(X, rng.normal(size=20))


@pytest.mark.parametrize("offset", [100, 200])
def test_fixed_date_keeps_its_nanoseconds(offset):
    """The first date rounds down, or up, in float64. The line through it has every shape."""
    times = np.datetime64("2025-06-01", "ns") + (offset + np.arange(50) * 10**6).astype("m8[ns]")
    model = PolynomialRegression(2, fixed_points=[(times[0], 0)], shape="nonnegative")
    assert_allclose(model.fit(times, np.arange(50)).predict(times), np.arange(50), atol=1e-12)


@pytest.mark.parametrize(("origin", "scale"), [(0, 1), (1.7e9, 40), (0, 1e-40)])
def test_increasing_fit_matches_reference_value(origin, scale):
    t = np.linspace(0, 1, 41)
    x = origin + scale * t
    y = np.tanh(12 * (t - 0.5))
    model = PolynomialRegression(7, shape="increasing").fit(x, y)
    assert np.sum((model.predict(x) - y) ** 2) == pytest.approx(0.63374, abs=5e-6)
    slopes = model.gradient(np.linspace(x[0], x[-1], 100_001)) * scale
    assert slopes.min() > -1e-12


@given(
    seed=st.integers(0, 10**6),
    degree=st.integers(1, 9),
    shapes=st.sets(st.sampled_from(sorted(DERIVATIVE_SIGNS)), min_size=1, max_size=3),
    has_fixed_point=st.booleans(),
    shape_range=st.sampled_from([None, (0.2, 0.6), (-0.5, 2)]),
)
def test_shape_satisfies_optimality_conditions(seed, degree, shapes, has_fixed_point, shape_range):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, 40)
    y = np.sin(rng.uniform(1, 12) * x + rng.uniform(0, 6)) + rng.normal(0, 0.1, 40)
    model = PolynomialRegression(
        degree,
        shape=tuple(sorted(shapes)),
        shape_range=shape_range,
        fixed_points=[(0.4, 0.3)] if has_fixed_point else None,
    )
    assert_shape_is_optimal(model.fit(x, y), x, y)


def test_shape_that_already_holds_changes_nothing():
    x = np.linspace(-1, 1, 21)
    model = PolynomialRegression(3, shape="increasing").fit(x, x**3)
    assert_allclose(model.coef_, [0, 0, 1], atol=1e-15)
    assert not model._state.solution.info.is_shape_active


def test_nonnegative_predictions_are_never_negative():
    x = np.linspace(-3, 3, 61)
    model = PolynomialRegression(8, shape="nonnegative").fit(x, np.exp(-4 * x**2))
    assert model.predict(np.linspace(-3, 3, 100_001)).min() >= 0
    assert 0 <= model.find_optimum().value < 1e-11


def test_shape_holds_far_beyond_the_rows(rng):
    x = rng.uniform(0, 1, 50)
    y = np.sqrt(x)
    model = PolynomialRegression(4, shape="increasing", shape_range=(0, 100)).fit(x, y)
    assert model.gradient(np.linspace(0, 100, 100_001)).min() > -1e-9
    assert model.score(x, y) > PolynomialRegression(1).fit(x, y).score(x, y)


def test_shape_of_high_degree_on_skewed_inputs(rng):
    x = rng.lognormal(0, 1, 300) / 10
    model = PolynomialRegression(14, shape=("convex", "decreasing"), shape_range=(-1, 3))
    model.fit(x, np.sin(5 * x + 2))
    grid = np.linspace(-1, 3, 10_001)
    assert model.gradient(grid).max() < 1e-11
    assert model.hessian(grid).min() > -1e-11


def test_shape_uses_dependent_terms():
    """The parabola through these three levels is not monotone, but a cubic through them is."""
    x = np.array([0, 0, 1, 1, 2, 2.0])
    y = np.array([0, 0, 0.2, 0.2, 1, 1])
    model = PolynomialRegression(3, shape="increasing").fit(x, y)
    assert_allclose(model.predict(x), y, atol=1e-10)
    assert model.gradient(np.linspace(0, 2, 1001)).min() > -1e-12


@pytest.mark.parametrize("degree", [2, 5, 12])
def test_equal_fixed_values_force_a_monotone_curve_to_be_flat(rng, degree):
    x = np.linspace(0, 1, 30)
    model = PolynomialRegression(degree, shape="increasing", fixed_points=[(0, 2), (1, 2)])
    assert_allclose(model.fit(x, rng.normal(size=30)).predict(x), 2, atol=1e-11)


@pytest.mark.parametrize("estimator_class", [PolynomialRegression, PolynomialRidge])
def test_streams_and_dask_match_fit(estimator_class):
    import dask.array as da

    import polyreg.dask

    x = np.linspace(0, 1, 400)
    y = np.tanh(12 * (x - 0.5))
    parameters = {"degree": 7, "shape": "increasing", "fixed_points": [(0, -1)]}
    expected = estimator_class(**parameters).fit(x, y).predict(x)
    streamed = estimator_class(**parameters)
    for rows in np.split(np.arange(400), 4):
        streamed.partial_fit(x[rows], y[rows])
    distributed = estimator_class(**parameters)
    polyreg.dask.fit(distributed, da.from_array(x, chunks=100), da.from_array(y, chunks=100))
    assert_close_in_max_norm(streamed.predict(x), expected, 1e-6)
    assert_close_in_max_norm(distributed.predict(x), expected, 1e-6)


def test_constraints_survive_save_and_pickle(tmp_path):
    x = np.linspace(0, 1, 40)
    y = np.tanh(12 * (x - 0.5))
    model = PolynomialRidge(5, shape=("increasing",), shape_range=(0, 2), fixed_points=[(0, -1)])
    model.partial_fit(x, y)
    unsolved_copy = pickle.loads(pickle.dumps(model))
    polyreg.save(model, tmp_path / "model.json", include_statistics=True)
    for copy in (unsolved_copy, polyreg.load(tmp_path / "model.json")):
        assert copy.get_params() == model.get_params()
        assert np.array_equal(copy.predict(x), model.predict(x))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"fixed_points": [(1, 2), (1, 3)]}, r"infeasible: fixed_points\[1\] = \(1.0, 3.0\)"),
        ({"degree": 1, "fixed_points": [(0, 0), (1, 1), (2, 0)]}, r"infeasible.*points\[2\]"),
        ({"fixed_points": [(0, 1)], "fit_intercept": False}, "infeasible.*fit_intercept=False"),
        ({"fixed_points": [(2, 1), (5, 0)], "shape": "increasing"}, "infeasible.*'increasing'"),
        ({"fixed_points": [(4, -1)], "shape": "nonnegative"}, "infeasible.*'nonnegative'"),
        (
            {"degree": 6, "fixed_points": [(0, 0), (4, 1), (9, 0)], "shape": "convex"},
            r"infeasible.*'convex'.*fixed_points\[1\]",
        ),
        (
            {"degree": 2, "fixed_points": [(0, 0), (4, 1), (9, 0)], "shape": "convex"},
            "infeasible.*'convex'",
        ),
        ({"fixed_points": (0, 0)}, "list of .x, y. pairs"),
        ({"fixed_points": 3}, "list of .x, y. pairs"),
        ({"fixed_points": [([0, 1], 0)]}, "each of the 1 inputs"),
        ({"fixed_points": [(0, [1, 2])]}, "2 values, but y has 1"),
        ({"fixed_points": [(np.nan, 0)]}, "finite"),
        ({"fixed_points": [(1e300, 0)]}, "too far"),
        ({"shape": "monotone"}, "shape must be one of"),
        ({"shape_range": (0, 1)}, "needs a shape"),
        ({"shape": "convex", "shape_range": (1, 0)}, "low <= high"),
        ({"shape": "convex", "shape_range": (0, np.inf)}, "finite"),
        ({"shape": "convex", "shape_range": (0, 1e300)}, "too far"),
    ],
)
def test_invalid_constraints_are_named(parameters, message):
    model = PolynomialRegression(**{"degree": 3} | parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(10), DIGITS_OF_PI)
    assert not model.__sklearn_is_fitted__()


def test_stream_with_infeasible_constraints_keeps_its_rows():
    x = np.arange(10)
    model = PolynomialRegression(3, shape="increasing", fixed_points=[(0, 5), (9, 0)])
    model.set_params(shape_range=(0, 9))
    model.partial_fit(x[:6], DIGITS_OF_PI[:6])
    with pytest.raises(ValueError, match="infeasible"):
        model.partial_fit(x[6:8], DIGITS_OF_PI[6:8]).predict(x)
    model.set_params(shape=None, shape_range=None).partial_fit(x[8:], DIGITS_OF_PI[8:])
    expected = PolynomialRegression(3, fixed_points=model.fixed_points).fit(x, DIGITS_OF_PI)
    assert_close_in_max_norm(model.coef_, expected.coef_, 1e-13)


def test_shape_needs_one_input(rng):
    with pytest.raises(ValueError, match="shape needs one input"):
        PolynomialRegression(shape="convex").fit(rng.normal(size=(20, 2)), rng.normal(size=20))
