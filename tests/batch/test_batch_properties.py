"""Property test: every fit of a batch equals the ordinary estimator on its own rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.batch_assertions import assert_matches_single_fit

import polyreg

pytestmark = pytest.mark.cpu_levels

GROUP_COUNT = 6
SERIES_COUNT = 11
INPUT_GENERATORS = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "years": lambda rng, shape: rng.integers(1990, 2030, shape).astype(float),
    "timestamps": lambda rng, shape: 1.7e9 + rng.uniform(0, 600, shape),
    "heavy-tailed": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "few-valued": lambda rng, shape: rng.integers(0, 3, shape).astype(float),
}


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    input_kind=st.sampled_from(list(INPUT_GENERATORS)),
    shape=st.sampled_from([(1, degree) for degree in range(1, 9)] + [(2, 3), (3, 2)]),
    noise=st.sampled_from([0, 1e-4, 1]),
    target_offset=st.sampled_from([0, 1e6]),
    log_weight_spread=st.sampled_from([None, 1, 5]),
    alpha=st.sampled_from([0, 0, 0, 1e-3, 10, 1e9]),
)
def test_groups_match_single_fits(
    seed, input_kind, shape, noise, target_offset, log_weight_spread, alpha
):
    rng = np.random.default_rng(seed)
    input_count, degree = shape
    groups = rng.permutation(np.repeat(np.arange(GROUP_COUNT), rng.integers(1, 80, GROUP_COUNT)))
    X = INPUT_GENERATORS[input_kind](rng, (len(groups), input_count))
    standardized = (X - X.mean()) / X.std()
    y = target_offset + np.sin(standardized).sum(axis=1) + noise * rng.normal(size=len(X))
    y[rng.random(len(y)) < 0.1] = np.nan
    X += 1000 * groups[:, None]
    weights = None
    if log_weight_spread is not None:
        weights = rng.lognormal(0, log_weight_spread, len(y))
    batch = polyreg.fit_groups(X, y, groups, degree, sample_weight=weights, alpha=alpha)
    predictions = batch.predict(X, groups)
    for index in range(GROUP_COUNT):
        rows = groups == index
        assert_matches_single_fit(
            batch,
            index,
            X[rows],
            y[rows],
            None if weights is None else weights[rows],
            predictions=predictions[rows],
            alpha=alpha,
            degree=degree,
        )


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    input_kind=st.sampled_from(list(INPUT_GENERATORS)),
    input_layout=st.sampled_from(["sorted", "unsorted", "with a NaN", "one for each series"]),
    sample_count=st.integers(1, 40),
    degree=st.integers(1, 8),
    noise=st.sampled_from([0, 1]),
    missing_fraction=st.sampled_from([0, 0.01, 0.1, 0.6]),
    alpha=st.sampled_from([0, 0, 1]),
)
def test_series_match_single_fits_whatever_their_neighbors(
    seed, input_kind, input_layout, sample_count, degree, noise, missing_fraction, alpha
):
    rng = np.random.default_rng(seed)
    shape = (sample_count, SERIES_COUNT)
    x = INPUT_GENERATORS[input_kind](rng, shape)
    if input_layout != "one for each series":
        x = x[:, 0]
    if input_layout == "sorted":
        x.sort()
    X = np.broadcast_to(x.reshape(sample_count, -1), shape)
    Y = np.cos((X - X.mean()) / (np.ptp(X) + 1)) + noise * rng.normal(size=shape)
    Y[rng.random(shape) < missing_fraction] = np.nan
    if input_layout == "with a NaN":
        x[0] = np.nan
    batch = polyreg.fit_along_axis(x, Y, degree, alpha=alpha)
    predictions = batch.predict(x)
    for index in range(SERIES_COUNT):
        inputs = X[:, index]
        assert_matches_single_fit(
            batch,
            index,
            inputs,
            Y[:, index],
            None,
            predictions=predictions[:, index],
            alpha=alpha,
            degree=degree,
        )
        alone = polyreg.fit_along_axis(inputs, Y[:, index], degree, alpha=alpha)
        np.testing.assert_array_equal(alone.coef_, batch.coef_[index])
        np.testing.assert_array_equal(alone.coef_stderr_, batch.coef_stderr_[index])
        np.testing.assert_array_equal(alone.predict(inputs), predictions[:, index])
