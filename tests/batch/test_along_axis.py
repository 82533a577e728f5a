"""`fit_along_axis`: layouts, missing values, conditioning and invalid input."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from support.batch_assertions import assert_matches_single_fit

import polyreg
from polyreg.exceptions import InvalidValueError

pytestmark = pytest.mark.cpu_levels


def make_stack(rng, shape=(12, 5, 7), missing_fraction=0.0):
    x = np.sort(rng.uniform(-3, 3, shape[0]))
    Y = rng.normal(size=shape) + np.expand_dims(x**2, tuple(range(1, len(shape))))
    Y[rng.random(shape) < missing_fraction] = np.nan
    return x, Y


def assert_same_bits(batch, expected):
    for name in ("coef_", "intercept_", "coef_stderr_", "r2_", "n_samples_", "rank_"):
        np.testing.assert_array_equal(getattr(batch, name), getattr(expected, name))


@pytest.mark.parametrize("degree", range(11))
def test_coefficients_and_errors_match_polyfit(rng, degree):
    x, Y = make_stack(rng, (60, 9))
    batch = polyreg.fit_along_axis(x, Y, degree)
    coefficients, covariance = np.polyfit(x, Y, degree, cov=True)
    stderr = np.sqrt(np.einsum("iik->ki", covariance))[:, ::-1]
    residuals = Y - np.vander(x, degree + 1) @ coefficients
    np.testing.assert_allclose(batch.coef_, coefficients[-2::-1].T[:, :degree], atol=1e-9)
    np.testing.assert_allclose(batch.intercept_, coefficients[-1], atol=1e-9)
    np.testing.assert_allclose(batch.coef_stderr_, stderr[:, 1:], rtol=1e-6)
    np.testing.assert_allclose(batch.intercept_stderr_, stderr[:, 0], rtol=1e-6)
    np.testing.assert_allclose(batch.residual_std_, residuals.std(axis=0, ddof=degree + 1))
    np.testing.assert_allclose(batch.r2_, 1 - residuals.var(axis=0) / Y.var(axis=0), atol=1e-12)
    assert not batch._state.general_fits


@pytest.mark.parametrize("origin", [10**15, np.datetime64("2026-01-01", "ns")])
def test_ridge_far_from_zero_matches_single_fits(rng, origin):
    """The penalty depends on how the mean of x is rounded."""
    offsets = rng.integers(0, 30_000, 30)
    x = origin + offsets.astype("m8[ns]" if isinstance(origin, np.datetime64) else float)
    y = rng.normal(size=30)
    predictions = polyreg.fit_along_axis(x, y, 3, alpha=1.0).predict(x)
    expected = polyreg.PolynomialRidge(3).fit(x, y).predict(x)
    np.testing.assert_allclose(predictions, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("alpha", [0.0, 0.7])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("has_own_inputs", [False, True])
def test_gaps_and_weights_match_single_fits(rng, alpha, fit_intercept, has_own_inputs):
    x, Y = make_stack(rng, (9, 13), missing_fraction=0.3)
    Y[:, 4] = np.nan
    weights = rng.uniform(size=9)
    weights[2] = 0
    if has_own_inputs:
        x = x[:, None] + rng.normal(size=Y.shape) + 20 * np.arange(13)
        x[0, 0] = np.nan
        weights = rng.uniform(size=Y.shape)
        weights[1, 1] = np.nan
    parameters = {"degree": 2, "alpha": alpha, "fit_intercept": fit_intercept}
    batch = polyreg.fit_along_axis(x, Y, sample_weight=weights, **parameters)
    predictions = batch.predict(x)
    for index in range(13):
        series = (slice(None), index)[: x.ndim]
        assert_matches_single_fit(
            batch,
            index,
            x[series],
            Y[:, index],
            weights[series],
            predictions=predictions[:, index],
            **parameters,
        )


def test_result_does_not_depend_on_other_series_or_threads(rng):
    x, Y = make_stack(rng, (20, 30_011), missing_fraction=0.01)
    Y[:, ::7] = (x**2)[:, None]  # exact data, which is refined
    batch = polyreg.fit_along_axis(x, Y, 3, n_jobs=3)
    assert_same_bits(polyreg.fit_along_axis(x, Y, 3, n_jobs=1), batch)
    for index in [*range(10), 30_010]:
        single = polyreg.fit_along_axis(x, Y[:, index], 3)
        assert single.shape == ()
        np.testing.assert_array_equal(single.coef_, batch.coef_[index])
        np.testing.assert_array_equal(single.residual_std_, batch.residual_std_[index])


@pytest.mark.parametrize("gap_index", [0, 200, 17_000, 39_999])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_complete_series_before_and_after_the_only_gap(rng, gap_index, is_weighted):
    """Their shared design is not written by the kernel until it meets the gap."""
    x, Y = make_stack(rng, (10, 40_000))
    weights = rng.uniform(1, 2, 10) if is_weighted else None
    complete = polyreg.fit_along_axis(x, Y, 2, sample_weight=weights)
    Y[0, gap_index] = np.nan
    batch = polyreg.fit_along_axis(x, Y, 2, sample_weight=weights, n_jobs=3)
    is_complete = np.arange(40_000) != gap_index
    np.testing.assert_array_equal(batch.n_samples_, 9 + is_complete)
    np.testing.assert_array_equal(
        batch.predict(x)[:, is_complete], complete.predict(x)[:, is_complete]
    )
    for index in (1, 20_000, 39_998):
        single = polyreg.PolynomialRegression(2).fit(x, Y[:, index], sample_weight=weights)
        for extracted in (batch[index], complete[index]):
            np.testing.assert_allclose(extracted.covariance_, single.covariance_, rtol=1e-9)
            assert extracted.summary().aic == pytest.approx(single.summary().aic, rel=1e-9)


def test_shared_design_is_stored_once(rng):
    x, Y = make_stack(rng, (10, 20_000))
    polyreg.fit_along_axis(x, Y, 2)  # imports modules on first use
    tracemalloc.start()
    batch = polyreg.fit_along_axis(x, Y, 2)
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < 135 * len(batch)


@pytest.mark.parametrize("memory_order", list(itertools.permutations(range(4))), ids=str)
def test_positions_do_not_depend_on_the_memory_order(rng, memory_order):
    x, Y = make_stack(rng, (12, 2, 3, 4), missing_fraction=0.05)
    x[-1] = 1e6  # sends the series that have this sample to the general solver
    Y[-1] = np.nan
    Y[-1, 1, 0, 2] = 1
    Y[:, 0, 2, 1] = np.nan
    expected = polyreg.fit_along_axis(x, Y, 3)
    stored = Y.transpose(memory_order).copy().transpose(np.argsort(memory_order))
    batch = polyreg.fit_along_axis(x, stored, 3)
    assert len(batch._state.general_fits) == 1
    for actual in (batch, pickle.loads(pickle.dumps(batch))):
        assert_same_bits(actual, expected)
        np.testing.assert_array_equal(actual.predict(x), expected.predict(x))
        np.testing.assert_array_equal(actual.gradient(stored), expected.gradient(Y))
        np.testing.assert_array_equal(actual.inverse_predict(stored), expected.inverse_predict(Y))
        for position in [(1, 0, 2), (0, 1, -1)]:
            np.testing.assert_array_equal(actual[position].coef_, expected.coef_[position])
        with pytest.raises(ValueError, match=r"the fit at index \(0, 2, 1\) is NaN"):
            actual[0, 2, 1]


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("order", ["C", "F", "strided"])
def test_any_axis_and_memory_order(rng, axis, order):
    x, Y = make_stack(rng, missing_fraction=0.05)
    expected = polyreg.fit_along_axis(x, Y, 2)
    moved = np.moveaxis(Y, 0, axis)
    if order == "strided":
        moved = np.repeat(moved[::-1], 2, axis=2)[::-1, :, ::2]
    else:
        moved = np.asarray(moved, order=order)
    batch = polyreg.fit_along_axis(x, moved, 2, axis)
    assert_same_bits(batch, expected)
    np.testing.assert_array_equal(batch.predict(x), np.moveaxis(expected.predict(x), 0, axis))


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", ">f4", ">f8", "u1", "u2", ">i2", "i4", "i8", "?", "O"]
)
def test_any_dtype(rng, dtype):
    Y = rng.integers(0, 2 if dtype == "?" else 200, (8, 3, 11))
    x = np.arange(8)
    expected = polyreg.fit_along_axis(x, Y.astype(float), 2)
    assert_same_bits(polyreg.fit_along_axis(x, Y.astype(dtype), 2), expected)


def test_masked_values_and_none_are_omitted(rng):
    x, Y = make_stack(rng, missing_fraction=0.2)
    expected = polyreg.fit_along_axis(x, Y, 2)
    masked = np.ma.masked_array(np.nan_to_num(Y, nan=np.inf), np.isnan(Y))
    assert_same_bits(polyreg.fit_along_axis(x, masked, 2), expected)
    assert_same_bits(polyreg.fit_along_axis(x, masked.tolist(), 2), expected)
    series = polyreg.fit_along_axis(x, masked[:, 0, 0], 2)
    np.testing.assert_array_equal(series.coef_, expected.coef_[0, 0])


def test_memory_mapped_stack_is_read_in_place(rng, tmp_path):
    np.save(tmp_path / "stack.npy", rng.integers(0, 60_000, (2000, 64, 32), np.uint16))
    stack = np.load(tmp_path / "stack.npy", mmap_mode="r")
    polyreg.fit_along_axis(np.arange(2000), stack[:, 0], 1)  # imports modules on first use
    tracemalloc.start()
    batch = polyreg.fit_along_axis(np.arange(2000), stack, 1, n_jobs=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < stack.nbytes / 4
    slope = np.polyfit(np.arange(2000), stack[:, 63, 31].astype(float), 1)[0]
    np.testing.assert_allclose(batch.coef_[63, 31], slope, rtol=1e-10)


def test_nanosecond_timestamps_keep_their_digits(rng):
    offsets = np.sort(rng.integers(0, 10**6, 30))
    times = np.datetime64("2026-03-01T12:00:00", "ns") + offsets.astype("m8[ns]")
    Y = np.outer((offsets / 1e6) ** 2, [1.0, -2.0, 3.0])
    batch = polyreg.fit_along_axis(times, Y, 2)
    np.testing.assert_allclose(batch.predict(times), Y, rtol=0, atol=1e-13)
    np.testing.assert_allclose(batch.coef_[:, 1], [1e6, -2e6, 3e6], rtol=1e-12)
    with pytest.raises(ValueError, match="holds numbers, but held dates"):
        batch.predict([1.0])


def test_ill_conditioned_series_go_to_the_general_solver(rng):
    x = np.concatenate([2000 + rng.uniform(0, 0.01, 20), np.linspace(2001, 2030, 20)])
    Y = rng.normal(size=(40, 3))
    Y[20:, 1] = np.nan  # bunched, and well conditioned about its own center
    Y[20:-1, 2] = np.nan  # bunched with one distant point
    batch = polyreg.fit_along_axis(x, Y, 4)
    assert list(batch._state.general_fits) == [2]
    predictions = batch.predict(x)
    for index in range(3):
        model = assert_matches_single_fit(
            batch, index, x, Y[:, index], predictions=predictions[:, index], degree=4
        )
        is_valid = ~np.isnan(Y[:, index])
        np.testing.assert_allclose(batch.r2_[index], model.score(x[is_valid], Y[is_valid, index]))
        np.testing.assert_allclose(
            batch.gradient(x)[is_valid, index], model.gradient(x[is_valid])[:, 0], rtol=1e-8
        )


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-120, 1), (1e120, 1), (1, 1e-200), (1, 1e200)])
def test_extreme_units(rng, x_unit, y_unit):
    x, Y = make_stack(rng, (10, 2))
    expected = polyreg.fit_along_axis(x, Y, 2)
    batch = polyreg.fit_along_axis(x * x_unit, Y * y_unit, 2)
    np.testing.assert_allclose(batch.predict(x * x_unit) / y_unit, expected.predict(x), rtol=1e-12)
    np.testing.assert_allclose(batch.r2_, expected.r2_, rtol=1e-12)


def test_exact_data_has_no_residual():
    years = np.arange(1990.0, 2030.0)
    Y = np.column_stack([(years - 2000) ** 3, np.full(40, 0.1)])
    batch = polyreg.fit_along_axis(years, Y, 3)
    assert batch.residual_std_[0] < 1e-11
    np.testing.assert_allclose(batch.coef_[0], [12e6, -6000, 1], rtol=1e-14)
    assert batch.coef_[1].tolist() == [0, 0, 0]
    assert batch.intercept_[1] == 0.1


def test_long_series_match_single_fits(rng):
    x, Y = make_stack(rng, (70_000, 2), missing_fraction=0.01)
    batch = polyreg.fit_along_axis(x, Y, 2)
    assert_matches_single_fit(batch, 1, x, Y[:, 1], predictions=batch.predict(x)[:, 1], degree=2)


def test_empty_arrays():
    assert polyreg.fit_along_axis([1, 2, 3], np.empty((3, 0, 2)), 1).coef_.shape == (0, 2, 1)
    batch = polyreg.fit_along_axis([], np.empty((0, 2)), 1)
    assert batch.n_samples_.tolist() == [0, 0]
    assert np.isnan(batch.predict([1.0])).all()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("Y", np.inf, r"Y contains infinity at index \(3, 4, 5\)"),
        ("x", -np.inf, r"x contains infinity at index \(3, 4, 5\)"),
        ("sample_weight", np.inf, r"sample_weight contains infinity at index \(3, 4, 5\)"),
        ("sample_weight", -1, r"sample_weight contains a negative weight at index \(3, 4, 5\)"),
    ],
)
def test_invalid_value_is_located_even_in_an_omitted_row(rng, name, value, message):
    arguments = {key: rng.uniform(size=(12, 5, 7)) for key in ("x", "Y", "sample_weight")}
    arguments["Y"][3, 4, 5] = np.nan
    arguments[name][3, 4, 5] = value
    with pytest.raises(InvalidValueError, match=message):
        polyreg.fit_along_axis(degree=1, **arguments)


def test_invalid_arguments(rng):
    x, Y = make_stack(rng)
    with pytest.raises(ValueError, match=r"x has shape \(12,\), but must have shape \(5,\)"):
        polyreg.fit_along_axis(x, Y, 1, axis=1)
    with pytest.raises(ValueError, match=r"sample_weight has shape \(5, 7\)"):
        polyreg.fit_along_axis(x, Y, 1, sample_weight=Y[0])
    with pytest.raises(ValueError, match="axis"):
        polyreg.fit_along_axis(x, Y, 1, axis=3)
    with pytest.raises(ValueError, match="alpha"):
        polyreg.fit_along_axis(x, Y, 1, alpha=-1)
    with pytest.raises(InvalidValueError, match="x contains infinity in row 11"):
        polyreg.fit_along_axis(np.append(x[:-1], np.inf), Y, 1)
    with pytest.raises(InvalidValueError, match=r"text \('a'\) at index \(1, 0\)"):
        polyreg.fit_along_axis([0, 1], [[0, 1], ["a", 2]], 1)
    Y[2, 1, 0] = np.nan
    with pytest.raises(InvalidValueError, match=r"Y contains a missing value.* \(2, 1, 0\)"):
        polyreg.fit_along_axis(x, Y, 1, nan_policy="raise")
