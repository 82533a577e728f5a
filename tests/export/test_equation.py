"""The text of `equation`, and its value when it is executed."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data

import polyreg
from polyreg import PolynomialLasso, PolynomialRegression, PolynomialRidge

SPECIAL_NAMES = ["a b", "lambda", "X", "$\\frac{", "<script>", "_'\"]\n", "ﬁ", "y0"]


def execute_equation(model, variables, digits=None):
    """Execute the equation with `variables` as its locals, and return them."""
    exec(model.equation(digits), {}, variables)
    return variables


def make_variables(X):
    return {f"x{index}": column for index, column in enumerate(X.T)}


def test_python_text():
    X = pd.DataFrame({"age": np.arange(10.0)})
    model = PolynomialRegression(3).fit(X, 3.2 + 0.5 * X.age - 0.02 * X.age**2)
    assert model.equation(digits=6) == "y = 3.2 + 0.5*age - 0.02*age**2"


def test_latex_text():
    model = PolynomialRegression().fit([0, 1, 2], [0, -2e-7, -8e-7])
    assert model.equation(3, "latex") == r"y = -2 \times 10^{-7}\,x_{0}^{2}"


def test_zero_polynomial():
    assert PolynomialRegression(0).fit([1, 2], [0, 0]).equation() == "y = 0"


def test_timestamps_are_shifted():
    seconds = np.arange(60.0)
    y = 3 + 0.5 * seconds + 0.25 * seconds**2
    model = PolynomialRegression().fit(1.7e9 + seconds, y)
    assert model.equation() == (
        "y = 243.0 + 15.5*(x0 - 1700000030.0) + 0.25*(x0 - 1700000030.0)**2"
    )
    assert np.abs(execute_equation(model, {"x0": 1.7e9 + seconds})["y"] - y).max() < 1e-9


@pytest.mark.parametrize(
    "model",
    [
        PolynomialRegression(4),
        PolynomialRegression(3, terms="powers"),
        PolynomialRidge(3, scaler=None),
        PolynomialLasso(3, alpha=0.05),
        PolynomialLasso(3, alpha=0.05, scaler="minmax", scale_terms=True),
        polyreg.PolynomialSGD(),
        polyreg.PolynomialRidgeCV(),
    ],
)
@pytest.mark.parametrize("offset", [0, -2000, 1e7])
def test_equation_reproduces_predict(rng, model, offset):
    X, y = make_regression_data(rng, 200, 2)
    X = (X + offset) * [1, 1e-4]
    model.fit(X, y)
    actual = execute_equation(model, make_variables(X))["y"]
    assert_close_in_max_norm(actual, model.predict(X), 1e-10)
    if isinstance(model, PolynomialLasso):
        text = re.sub(r"\(x\d [+-] ", "", model.equation(17))
        assert text.count(" + ") + text.count(" - ") == np.count_nonzero(model.scaled_coef_)


def test_equation_with_thousands_of_terms_compiles(rng):
    X, y = make_regression_data(rng, 30, 30)
    model = PolynomialRidge(3).fit(X, y)
    actual = execute_equation(model, make_variables(X))["y"]
    assert_close_in_max_norm(actual, model.predict(X), 1e-9)


def test_feature_names_are_escaped(rng):
    X = pd.DataFrame(rng.normal(size=(30, len(SPECIAL_NAMES))), columns=SPECIAL_NAMES)
    model = PolynomialRegression(1).fit(X, rng.normal(size=(30, 2)))
    variables = execute_equation(model, {"X": X})
    assert_close_in_max_norm(np.c_[variables["y0"], variables["y1"]], model.predict(X), 1e-13)
    assert r"\text{\$\textbackslash{}frac\{}" in model.equation(style="latex")


def assert_rounding_is_within_tolerance(model, X, digits):
    predictions = model.predict(X)
    actual = execute_equation(model, make_variables(X), digits)["y"]
    assert np.abs(actual - predictions).max() <= 10.0 ** (1 - digits) * np.ptp(predictions)


@pytest.mark.parametrize(("name", "degree"), [("ccpp", 2), ("california_housing", 3), ("co2", 4)])
@pytest.mark.parametrize("digits", [2, 3, 6])
def test_rounded_equation_describes_real_fits(load_dataset, name, degree, digits):
    X, y = load_dataset(name)
    assert_rounding_is_within_tolerance(PolynomialRegression(degree).fit(X, y), X, digits)


@given(
    model=st.sampled_from([
        PolynomialRegression(3),
        PolynomialRegression(2, fit_intercept=False),
        PolynomialRegression(terms=[[1, 0], [0, 2], [2, 1]]),
        PolynomialRidge(3, alpha=1e-3),
        PolynomialRidge(3, alpha=1e6),
        PolynomialLasso(3, alpha=1e-3),
    ]),
    digits=st.integers(1, 7),
    input_offset=st.sampled_from([0, 5, 2000]),
    target_offset=st.sampled_from([0, 1234.5678]),
    input_difference=st.sampled_from([1, 1e-2]),
    noise=st.sampled_from([0, 1, 100]),
    seed=st.integers(0, 100),
)  # fmt: skip
def test_rounded_equation_is_within_tolerance(
    model, digits, input_offset, target_offset, input_difference, noise, seed
):
    X, y = make_regression_data(np.random.default_rng(seed), 200, 2, noise)
    X[:, 1] = X[:, 0] + input_difference * X[:, 1]
    X += input_offset
    assert_rounding_is_within_tolerance(model.fit(X, y + target_offset), X, digits)


def test_rounding_adds_digits_only_where_needed():
    x = np.linspace(-1, 1, 20)
    model = PolynomialRegression(1).fit(x, 123456.789 + np.pi * x)
    assert model.equation(3) == "y = 123456.8 + 3.14*x0"
    assert PolynomialRegression(0).fit(x, np.pi + x).equation(3) == "y = 3.14"


def test_rounding_shifts_the_inputs_before_it_adds_digits():
    x = np.linspace(90, 110, 21)
    y = np.pi + np.e * (x - 100) + np.sqrt(2) * (x - 100) ** 2
    model = PolynomialRegression(2).fit(x, y)
    assert model.equation(3) == "y = 3.14 + 2.72*(x0 - 100) + 1.41*(x0 - 100)**2"


def test_equation_without_an_intercept_is_shifted_if_it_cancels(rng):
    x = np.arange(1990.0, 2025)
    model = PolynomialRegression(6, fit_intercept=False).fit(x, rng.normal(size=35))
    assert_close_in_max_norm(execute_equation(model, {"x0": x})["y"], model.predict(x), 1e-11)


def test_equation_of_uint16_inputs():
    x = np.arange(0, 4096, 64, dtype="u2")
    model = PolynomialRegression(2).fit(x, np.sqrt(x + 1e3))
    assert execute_equation(model, {"x0": x})["y"][-1] == pytest.approx(70.53, abs=0.005)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4"])
@pytest.mark.parametrize("offset", [0, 90])
def test_integer_inputs_do_not_overflow(rng, dtype, offset):
    X = rng.integers(offset, 100, (50, 2)).astype(dtype)
    first, second = X.T - float(offset)
    y = 3 - first * second + 2 * first**3 + second**5  # the rounded coefficients are integers
    model = PolynomialRegression(5).fit(X, y)
    assert_close_in_max_norm(execute_equation(model, make_variables(X), 10)["y"], y, 1e-9)
    model.fit(X.astype(float), y)
    assert_close_in_max_norm(execute_equation(model, make_variables(X))["y"], y, 1e-11)


def test_equation_states_the_unit_of_dates():
    dates = np.datetime64("2025-01-01") + np.arange(30).astype("m8[D]")
    model = PolynomialRegression(1).fit(dates, np.arange(30.0))
    assert model.equation().endswith("  # x0 in seconds since 1970-01-01 UTC")
    seconds = dates.astype("datetime64[s]").astype(float)
    assert_close_in_max_norm(execute_equation(model, {"x0": seconds})["y"], np.arange(30.0), 1e-12)


def test_equation_states_a_cancellation_that_no_shift_removes(rng):
    start = 1.7e9 + rng.uniform(0, 86400, 500)
    X = np.c_[start, start + rng.exponential(0.01, 500)]
    model = PolynomialRegression(2).fit(X, (100 * (X[:, 1] - start)) ** 2)
    bound = float(re.search(r"may err by (\S+):", model.equation())[1])
    error = np.abs(execute_equation(model, make_variables(X))["y"] - model.predict(X)).max()
    assert bound / 100 < error < bound
    assert "#" not in model.fit(X[:, 0], X[:, 1]).equation()
