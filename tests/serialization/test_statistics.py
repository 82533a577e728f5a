"""What a file holds by default, and with `include_statistics`."""

import json

import numpy as np
import pytest
from support.stored_models import X, Y

import polyreg
from polyreg._serialization.json_codec import decode_value


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def iter_arrays(record):
    for value in record.values():
        if isinstance(value, dict):
            yield from iter_arrays(value)
        elif isinstance(value, np.ndarray):
            yield value


@pytest.mark.parametrize(
    "model",
    [
        polyreg.PolynomialRegression(),
        polyreg.PolynomialRidge(),
        polyreg.PolynomialLasso(alpha=0.1, scale_terms=True),
        polyreg.PolynomialSGD(max_iter=2, tol=None),
    ],
    ids=lambda model: type(model).__name__,
)
def test_default_file_has_no_sums_over_a_marked_row(model, rng, path):
    """For a column d that is 1 in a single row, Σ d (x - origin) is that row's x - origin."""
    inputs = np.column_stack([np.arange(2000) == 7, rng.normal(size=(2000, 3))])
    model.fit(inputs, inputs[:, 1] + rng.normal(size=2000))

    def count_disclosed_values(**options):
        polyreg.save(model, path, **options)
        state = decode_value(json.loads(path.read_text()))["state"]
        origin, scale = state["solution"]["polynomial"]["normalization"][:2, :4]
        term_sums = ((inputs - origin) * scale)[:, 1:].T @ ((inputs - origin) * scale)[:, 0]
        values = np.concatenate([array.ravel() for array in iter_arrays(state)])
        return sum(
            np.isclose(values, term_sum / divisor, rtol=1e-9, atol=0).any()
            for term_sum in term_sums
            for divisor in (1, 2000)
        )

    assert count_disclosed_values(include_statistics=True) >= 3
    assert count_disclosed_values() == 0


@pytest.mark.parametrize("model_class", [polyreg.PolynomialRidge, polyreg.PolynomialRegression])
def test_default_size_is_linear_in_the_terms(model_class, rng, path):
    model = model_class(2).fit(rng.normal(size=(400, 20)), rng.normal(size=400))
    polyreg.save(model, path)
    assert path.stat().st_size < 300 * len(model.coef_)


def test_calls_that_need_statistics_name_the_argument(path):
    polyreg.save(polyreg.PolynomialRegression().fit(X, Y), path)
    model = polyreg.load(path)
    for call in (
        lambda: model.partial_fit(X, Y),
        lambda: model.covariance_,
        lambda: model.predict_interval(X),
    ):
        with pytest.raises(ValueError, match="include_statistics=True"):
            call()


def test_stream_needs_an_explicit_choice(path):
    model = polyreg.PolynomialRidge().partial_fit(X, Y)
    with pytest.raises(ValueError, match=r"partial_fit.*include_statistics"):
        polyreg.save(model, path)
    assert not path.exists()
    polyreg.save(model, path, include_statistics=True)
    with pytest.raises(ValueError, match="include_statistics"):
        polyreg.save(polyreg.load(path), path)
    with pytest.raises(ValueError, match="include_statistics must be True or False"):
        polyreg.save(model, path, include_statistics="no")


def test_sgd_continues_from_a_default_file(rng, path):
    inputs = rng.normal(size=(4000, 2))
    targets = inputs[:, 0] * inputs[:, 1] + rng.normal(0, 0.1, 4000)
    polyreg.save(polyreg.PolynomialSGD().partial_fit(inputs[:3900], targets[:3900]), path)
    model = polyreg.load(path).partial_fit(inputs[3900:], targets[3900:])
    assert model.score(inputs, targets) > 0.98


def test_buffered_rows_are_not_stored(rng, path):
    sizes = []
    for row_count in (1000, 9000):
        model = polyreg.PolynomialRegression().partial_fit(*rng.normal(size=(2, row_count)))
        polyreg.save(model, path, include_statistics=True)
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] * 1.2 < 8000
