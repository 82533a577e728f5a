"""The methods of `PolynomialBatch`, and its storage."""

import json
import pickle

import numpy as np
import pytest

import polyreg
from polyreg._serialization.states import decode_state, encode_state


@pytest.fixture
def detector(rng):
    """Exposure times, and a stack whose pixels saturate at different rates."""
    exposure = np.linspace(1, 10, 15)
    gain = rng.uniform(90, 110, (3, 5))
    saturation = rng.uniform(0, 2, (3, 5))
    times = exposure[:, None, None]
    return exposure, gain * times - saturation * times**2 + 0.01 * times**3


def test_predict_accepts_every_layout(detector):
    exposure, stack = detector
    batch = polyreg.fit_along_axis(exposure, stack, 3)
    np.testing.assert_allclose(batch.predict(exposure[:4]), stack[:4])
    np.testing.assert_allclose(batch.predict(exposure[2]), stack[2])
    np.testing.assert_allclose(batch.predict(np.full((3, 5), exposure[2])), stack[2])
    np.testing.assert_allclose(batch.predict(np.full((2, 3, 5), exposure[2])), stack[[2, 2]])
    np.testing.assert_allclose(batch.gradient(0), batch.coef_[..., 0])
    assert np.isnan(batch.predict([np.nan])).all()
    with pytest.raises(ValueError, match=r"x has shape \(2, 5, 3\), but must have .* \(3, 5\)"):
        batch.predict(np.ones((2, 5, 3)))
    with pytest.raises(ValueError, match="x contains infinity"):
        batch.predict([np.inf])


def test_large_predictions_are_the_same_on_threads(rng):
    x = np.arange(30.0)
    Y = rng.normal(size=(700, 30, 11)).astype(np.float32)
    batch = polyreg.fit_along_axis(x, Y, 1, axis=1, n_jobs=3)
    expected = batch.intercept_[:, None] + batch.coef_[:, None, :, 0] * x[:, None]
    np.testing.assert_allclose(batch.predict(x), expected, atol=1e-14)


def test_inverse_predict_linearizes_a_detector(detector):
    exposure, stack = detector
    batch = polyreg.fit_along_axis(exposure, stack, 3)
    expected = np.broadcast_to(exposure[:, None, None], stack.shape)
    np.testing.assert_allclose(batch.inverse_predict(stack), expected, rtol=1e-13)
    np.testing.assert_allclose(batch.inverse_predict(stack[6]), expected[6], rtol=1e-13)
    dark_frame = np.zeros((3, 5), np.uint16)
    assert np.isnan(batch.inverse_predict(dark_frame)).all()
    np.testing.assert_allclose(batch.inverse_predict(dark_frame, bounds=(-1, 10)), 0, atol=1e-12)
    with pytest.raises(ValueError, match=r"value 0 at index \(0, 0\)"):
        batch.inverse_predict(dark_frame, out_of_range="raise")


@pytest.mark.parametrize("degree", range(8))
def test_inverse_predict_finds_exactly_the_unique_roots(rng, degree):
    x = np.linspace(-1, 2, 12)
    batch = polyreg.fit_along_axis(x, np.cumsum(rng.normal(size=(12, 30)), axis=0), degree)
    values = rng.normal(size=(5, 30))
    roots = batch.inverse_predict(values)
    for (row, index), value in np.ndenumerate(values):
        candidates = np.roots([*batch.coef_[index, ::-1], batch.intercept_[index] - value])
        real_roots = candidates.real[candidates.imag == 0]
        expected = real_roots[(real_roots >= -1) & (real_roots <= 2)]
        np.testing.assert_allclose(
            roots[row, index], expected[0] if len(expected) == 1 else np.nan, atol=1e-9
        )


def test_inverse_predict_returns_dates():
    days = np.datetime64("2026-01-01") + np.arange(4).astype("m8[D]")
    batch = polyreg.fit_groups(days, [0, 1, 5, 7], ["a", "a", "b", "b"], 1)
    expected = np.array(["2026-01-01T12", "2026-01-03T06", "NaT"], "datetime64[us]")
    np.testing.assert_array_equal(batch.inverse_predict([0.5, 5.5, 9], ["a", "b", "b"]), expected)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_indexing_gives_a_complete_estimator(rng, fit_intercept):
    x = rng.uniform(5, 9, 30)
    Y = rng.normal(size=(30, 2, 3)) + 4
    weights = rng.uniform(size=30)
    batch = polyreg.fit_along_axis(x, Y, 2, sample_weight=weights, fit_intercept=fit_intercept)
    model = batch[1, -1]
    expected = polyreg.PolynomialRegression(2, fit_intercept=fit_intercept)
    expected.fit(x, Y[:, 1, 2], weights)
    assert model.get_params() == expected.get_params()
    assert model.equation(digits=6) == expected.equation(digits=6)
    assert str(model.summary()) == str(expected.summary())
    np.testing.assert_allclose(batch.r2_[1, 2], expected.summary().r2)
    np.testing.assert_allclose(model.scaled_coef_, expected.scaled_coef_)
    np.testing.assert_allclose(model.covariance_, expected.covariance_)
    np.testing.assert_allclose(
        model.predict_interval(x, kind="confidence"),
        expected.predict_interval(x, kind="confidence"),
    )
    model.partial_fit(x, Y[:, 0, 0])
    np.testing.assert_allclose(model.coef_, expected.partial_fit(x, Y[:, 0, 0]).coef_)


def test_invalid_index():
    batch = polyreg.fit_along_axis([0, 1], [[0, 0], [1, np.nan]], 1)
    assert len(batch) == 2
    with pytest.raises(ValueError, match="index 1 is NaN, and has 1 valid rows for 2"):
        batch[1]
    with pytest.raises(IndexError):
        batch[2]
    with pytest.raises(TypeError, match="get_group"):
        batch["a"]
    with pytest.raises(ValueError, match="read-only"):
        batch.coef_[0] = 0


def test_to_frame_has_a_row_for_each_fit(detector):
    batch = polyreg.fit_along_axis(*detector, 2)
    row = batch.to_frame().loc[(2, 3)]
    assert row["coef[x0^2]"] == batch.coef_[2, 3, 1]
    assert row["stderr[x0]"] == batch.coef_stderr_[2, 3, 0]
    assert row["rank"] == 2


def make_stored_batch(kind, rng):
    """Return a batch with a NaN fit or a fit of the general solver, and arguments of `predict`."""
    x = np.append(rng.uniform(size=19), 1e4)
    y = rng.normal(size=20)
    if kind == "axis":
        Y = np.column_stack([np.append(y[:-1], np.nan), y, y * np.nan])
        return polyreg.fit_along_axis(x, Y, 4), (x,)
    if kind == "groups":
        groups = ["a", "b"] * 10
        return polyreg.fit_groups(x, y, groups, 4, alpha=1e-20), (x, groups)
    times = np.datetime64("2026-01-01", "ns") + np.arange(20) * np.timedelta64(1_234_567, "ns")
    return polyreg.fit_rolling(times, y, 2, 7), ()


@pytest.mark.parametrize("kind", ["axis", "groups", "rolling"])
def test_save_and_pickle_reproduce_the_batch(rng, tmp_path, kind):
    batch, arguments = make_stored_batch(kind, rng)
    expected = batch.predict(*arguments)
    polyreg.save(batch, tmp_path / "batch.json")
    pickled = pickle.dumps(batch)
    assert b"polyreg._" not in pickled
    for restored in (polyreg.load(tmp_path / "batch.json"), pickle.loads(pickled)):
        np.testing.assert_array_equal(restored.predict(*arguments), expected)
        assert restored.to_frame().equals(batch.to_frame())
        index = -1 if kind == "rolling" else 0
        np.testing.assert_array_equal(restored[index].coef_, batch.coef_[index])


def test_moments_are_saved_only_on_request(rng, tmp_path):
    batch, _ = make_stored_batch("axis", rng)
    path = tmp_path / "batch.json"
    polyreg.save(batch, path)
    assert json.loads(path.read_text())["state"]["moments"] is None
    with pytest.raises(ValueError, match="include_statistics"):
        _ = polyreg.load(path)[0].covariance_
    polyreg.save(batch, path, include_statistics=True)
    np.testing.assert_array_equal(polyreg.load(path)[0].covariance_, batch[0].covariance_)


@pytest.mark.parametrize("key", ["coefficients", "minima", "ranks", "moments"])
def test_record_with_a_wrong_shape_is_rejected(rng, key):
    record = encode_state(make_stored_batch("axis", rng)[0]._state, include_statistics=True)
    record[key] = record[key][..., :-1]
    with pytest.raises(ValueError, match=f"state.{key} must have shape"):
        decode_state(record)


def test_verbose_shows_progress(detector, capsys):
    polyreg.fit_along_axis(*detector, 1, verbose=True)
    assert "0/1" in capsys.readouterr().err


def test_predict_reads_an_unaligned_array(rng):
    x = rng.normal(size=50)
    batch = polyreg.fit_rolling(x, rng.normal(size=50), 1, window=5)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1)
    np.testing.assert_array_equal(batch.predict(unaligned), batch.predict(x))
