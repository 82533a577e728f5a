"""Rows of weight 0 do not affect a score, whatever their values."""

import numpy as np
import pytest

from polyreg import PolynomialClassifier, PolynomialRegression


@pytest.mark.parametrize("value", [1e20, 1e160])
def test_score_ignores_extreme_rows_of_weight_zero(rng, value):
    x = rng.uniform(-1, 1, 100)
    y = np.sin(3 * x) + rng.normal(0, 0.1, 100)
    model = PolynomialRegression(9).fit(x, y)
    weights = np.arange(100) % 5
    used = weights > 0
    expected = model.score(x[used], y[used], weights[used])
    assert model.score(np.where(used, x, value), y, weights) == pytest.approx(expected, abs=1e-14)
    with pytest.raises(ValueError, match=r"NaN .* row 0"):
        model.score(np.where(used, x, np.nan), y, weights)


def test_accuracy_ignores_extreme_rows_of_weight_zero(rng):
    x = rng.uniform(-1, 1, 100)
    labels = x + rng.normal(0, 0.3, 100) > 0
    model = PolynomialClassifier(3).fit(x, labels)
    used = np.arange(100) % 5 > 0
    expected = model.score(x[used], labels[used])
    assert model.score(np.where(used, x, 1e160), labels, used) == pytest.approx(expected)
