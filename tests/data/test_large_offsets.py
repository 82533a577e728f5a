"""Nanosecond dates and large integers lose no digits before they are centered."""

import numpy as np
import pytest

import polyreg

STEPS = np.arange(200.0)
DATES = np.datetime64("2025-06-01", "ns") + np.arange(200) * np.timedelta64(8, "ns")
INPUTS_AND_SLOPES = pytest.mark.parametrize(
    ("x", "slope"), [(DATES, 1.25e8), (DATES.view("i8"), 0.125)], ids=["dates", "integers"]
)


@INPUTS_AND_SLOPES
@pytest.mark.parametrize("row_count", [5, 30, 200])
def test_slope_is_exact(x, slope, row_count):
    model = polyreg.PolynomialRegression(1).fit(x[:row_count], STEPS[:row_count])
    assert model.coef_[0] == pytest.approx(slope, rel=1e-9)
    assert model.predict(x) == pytest.approx(STEPS, abs=1e-6)
    assert model.predict(x[7:8]) == model.predict(x)[7]


@INPUTS_AND_SLOPES
@pytest.mark.parametrize("chunk_size", [1, 70])
def test_stream_is_exact(x, slope, chunk_size):
    model = polyreg.PolynomialRegression(1)
    for start in range(0, 200, chunk_size):
        model.partial_fit(x[start : start + chunk_size], STEPS[start : start + chunk_size])
    assert model.coef_[0] == pytest.approx(slope, rel=1e-9)


@INPUTS_AND_SLOPES
@pytest.mark.parametrize(
    "model",
    [
        polyreg.PolynomialRidge(1),
        polyreg.PolynomialLasso(1),
        polyreg.PolynomialRidgeCV([1], alphas=[1e-3, 1]),
        polyreg.PolynomialSGD(1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_equal_a_fit_without_the_offset(x, slope, model):
    expected = model.fit(STEPS / slope, STEPS).predict(STEPS / slope)
    assert model.fit(x, STEPS).predict(x) == pytest.approx(expected, abs=1e-3)


@INPUTS_AND_SLOPES
def test_scaler_keeps_the_spacing(x, slope):
    scaled = polyreg.StandardScaler().fit_transform(x)[:, 0]
    assert np.diff(scaled) == pytest.approx(1 / STEPS.std(), rel=1e-6)


def test_constant_date_column_is_dependent():
    model = polyreg.PolynomialRegression(2).fit(np.rec.fromarrays([DATES[[3] * 200], STEPS]), STEPS)
    assert model.rank_ == 2
    assert model.coef_ == pytest.approx([0, 1, 0, 0, 0], abs=1e-12)


def test_more_terms_than_rows(rng):
    X = rng.integers(0, 10**5, (30, 15)) + 1_700_000_000_000_000_000
    y = rng.normal(size=30)
    assert polyreg.PolynomialRidge(2, alpha=1e-6).fit(X, y).predict(X) == pytest.approx(y, abs=1e-6)
