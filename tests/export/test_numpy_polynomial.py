"""Conversion of a univariate fit to `numpy.polynomial.Polynomial`."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm

from polyreg import PolynomialRegression


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("sign", [1, -1])
def test_to_numpy_reproduces_predict(offset, sign):
    seconds = np.linspace(0, 60, 41)
    x = offset + seconds
    model = PolynomialRegression(7).fit(x, sign * np.exp(seconds / 20))
    assert_close_in_max_norm(model.to_numpy()(x), model.predict(x), 1e-13)


def test_to_numpy_rejects_several_inputs():
    x = np.linspace(-1, 2, 31)
    with pytest.raises(ValueError, match="one input"):
        PolynomialRegression().fit(np.c_[x, x**3], x).to_numpy()


def test_to_numpy_without_an_intercept_is_accurate_on_years(rng):
    x = np.arange(1990.0, 2025)
    model = PolynomialRegression(6, fit_intercept=False).fit(x, rng.normal(size=35))
    assert_close_in_max_norm(model.to_numpy()(x), model.predict(x), 1e-13)
