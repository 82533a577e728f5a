"""The parameter `terms` as a list of names."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polyreg
from polyreg._basis.term_names import parse_term_names


@pytest.mark.parametrize(
    "estimator_class",
    [
        polyreg.PolynomialRegression,
        polyreg.PolynomialRidge,
        polyreg.PolynomialLasso,
        polyreg.PolynomialRidgeCV,
        polyreg.PolynomialSGD,
    ],
)
def test_names_equal_exponents(rng, estimator_class):
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=["heat", "time"])
    y = rng.normal(size=50)
    by_name = estimator_class(terms=["time", "time^2", "time heat"]).fit(X, y)
    by_exponent = estimator_class(terms=[[0, 1], [0, 2], [1, 1]]).fit(X, y)
    assert by_name.term_names_.tolist() == ["time", "time^2", "heat time"]
    assert np.array_equal(by_name.coef_, by_exponent.coef_)


@pytest.mark.parametrize("columns", [None, ["flow rate", "area (m^2)", " a  b "]])
def test_term_names_round_trip(rng, columns):
    X = pd.DataFrame(rng.normal(size=(50, 3)), columns=columns)
    y = rng.normal(size=50)
    full = polyreg.PolynomialRegression(3).fit(X, y)
    by_name = polyreg.PolynomialRegression(terms=full.term_names_).fit(X, y)
    assert np.array_equal(by_name.powers_, full.powers_)


@given(
    names=st.lists(st.text("ab^2 ", min_size=1, max_size=4), min_size=2, max_size=2, unique=True),
    exponents=st.tuples(st.integers(1, 3), st.integers(0, 3)),
)
def test_name_is_read_correctly_or_reported_as_ambiguous(names, exponents):
    factors = zip(names, exponents, strict=True)
    text = " ".join(name + f"^{power}" * (power > 1) for name, power in factors if power)
    try:
        powers = parse_term_names([text], names)
    except ValueError as error:
        assert "ambiguous" in str(error)
    else:
        assert powers.tolist() == [list(exponents)]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (["c"], r"'c'.*inputs \['a', 'b', 'a b'\]"),
        (["a*b"], "separate factors by one space"),
        (["a^0"], "not a product"),
        ([""], "not a product"),
        (["a b"], "ambiguous"),
        (["a^2", "a a"], "twice"),
        (["a^101"], "degree is above 100"),
        (["a " * 10_000 + "a"], "degree is above 100"),
        (["a", [0, 1, 0]], "all names or all exponents"),
    ],
)
def test_invalid_names_are_rejected(terms, message):
    with pytest.raises(ValueError, match=message):
        parse_term_names(terms, ["a", "b", "a b"])
