"""`fit_groups` on groups whose rows are adjacent, which are found as runs of equal labels."""

import numpy as np
import pytest

import polyreg

pytestmark = pytest.mark.cpu_levels


@pytest.mark.parametrize("input_count", [1, 2])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_adjacent_groups_of_uneven_sizes_equal_interleaved_ones(rng, input_count, is_weighted):
    """Only adjacent groups are reordered by size. One is too long for the kernel."""
    sizes = rng.integers(1, 150, 300)
    sizes[140] = 70_000
    groups = np.repeat(np.arange(300), sizes)
    X = rng.normal(size=(len(groups), input_count))
    y = np.where(rng.random(len(X)) < 0.01, np.nan, rng.normal(size=len(X)))
    weights = rng.uniform(size=len(X)) if is_weighted else None
    batch = polyreg.fit_groups(X, y, groups, 2, sample_weight=weights)
    np.testing.assert_array_equal(batch.n_samples_, np.bincount(groups, ~np.isnan(y)))
    index_in_group = np.concatenate([np.arange(size) for size in sizes])
    rows = np.argsort(index_in_group, kind="stable")
    interleaved = polyreg.fit_groups(
        X[rows], y[rows], groups[rows], 2, sample_weight=weights[rows] if is_weighted else None
    )
    np.testing.assert_array_equal(batch.coef_, interleaved.coef_)
    np.testing.assert_array_equal(batch.coef_stderr_, interleaved.coef_stderr_)
    np.testing.assert_array_equal(batch.predict(X, groups), interleaved.predict(X, groups))


@pytest.mark.parametrize("dtype", ["u1", "i2", ">i4", "i8", "f4", "f8", "S3", "U5", "U40"])
@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_every_boundary_between_runs_of_labels_is_found(rng, dtype, step):
    labels = np.arange(100, 250).astype(dtype)
    sizes = rng.choice([1, 2, 7, 8, 9, 63, 64, 65, 5000], len(labels))
    groups = np.repeat(labels, step * sizes)[::step]
    x = np.zeros(len(groups))
    batch = polyreg.fit_groups(x, x, groups, 0)
    np.testing.assert_array_equal(batch.groups_, labels)
    np.testing.assert_array_equal(batch.n_samples_, sizes)
