"""Fits on Dask collections, compared with the same fits in memory."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, StratifiedKFold, TimeSeriesSplit
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data

import polyreg
import polyreg.dask

MODELS = [
    polyreg.PolynomialRegression(3),
    polyreg.PolynomialRidge(3, scale_terms=True),
    polyreg.PolynomialLasso(alpha=0.01),
    polyreg.PolynomialElasticNet(alpha=0.01, scaler=None),
    polyreg.PolynomialRidgeCV(),
    polyreg.PolynomialLassoCV(alphas=10, cv=TimeSeriesSplit(3)),
]


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def distributed_scheduler(client):
    with dask.config.set(scheduler=client):
        yield client


def assert_equal_fits(actual, expected, X):
    assert_close_in_max_norm(actual.predict(X), expected.predict(X), 1e-9)
    if hasattr(expected, "cv_results_"):
        assert_close_in_max_norm(
            actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], 1e-8
        )


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_arrays_with_different_chunks_on_cluster(rng, distributed_scheduler, model):
    X, y = make_regression_data(rng, 5000, 3)
    weights = rng.integers(0, 3, 5000) * (np.arange(5000) > 0)
    lazy_X = da.from_array(X, ((1, 0, 1999, 7, 2993), (2, 1)))
    actual = polyreg.dask.fit(clone(model), lazy_X, da.from_array(y, 700), weights)
    assert_equal_fits(actual, clone(model).fit(X, y, weights), X)
    assert np.array_equal(polyreg.dask.predict(actual, lazy_X).compute(), actual.predict(X))


def test_fit_recovers_from_worker_exit(rng, distributed_scheduler, tmp_path):
    X, y = make_regression_data(rng, 8000, 3)
    pid_file = tmp_path / "worker.pid"

    def exit_worker_once(block, block_id=None):
        if block_id[0] == 9 and not pid_file.exists():
            pid_file.write_text(str(os.getpid()))
            os._exit(1)
        return block

    lazy_X = da.from_array(X, (500, 3)).map_blocks(exit_worker_once, meta=X[:0])
    actual = polyreg.dask.fit(polyreg.PolynomialRidge(3), lazy_X, da.from_array(y, 500))
    assert int(pid_file.read_text()) != os.getpid()
    assert_equal_fits(actual, polyreg.PolynomialRidge(3).fit(X, y), X)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4]], ids=["least_squares", "cv"])
@pytest.mark.parametrize("y_partitioning", ["same", "fewer", "other_boundaries", "array"])
def test_frames_with_unknown_partition_sizes(rng, model, y_partitioning):
    X, y = make_regression_data(rng, 900, 2)
    frame = pd.DataFrame({"a": np.sort(X[:, 0]), "b": X[:, 1], "y": y, "z": -y})
    filtered = frame[frame.a > 0]
    lazy = dd.from_pandas(frame, 6)
    lazy = lazy[lazy.a > 0]
    lazy_targets = {
        "same": lazy[["y", "z"]],
        "fewer": dd.from_pandas(filtered[["y", "z"]], 2),
        "other_boundaries": dd.from_pandas(filtered[["y", "z"]], 6),
        "array": lazy[["y", "z"]].to_dask_array(),
    }[y_partitioning]
    inputs = filtered[["a", "b"]]
    actual = polyreg.dask.fit(clone(model), lazy[["a", "b"]], lazy_targets)
    assert_equal_fits(actual, clone(model).fit(inputs, filtered[["y", "z"]]), inputs)
    assert actual.term_names_[0] == "a"
    predictions = polyreg.dask.predict(actual, lazy[["a", "b"]]).compute()
    assert predictions.index.equals(filtered.index)
    assert np.array_equal(predictions, actual.predict(inputs))


def test_classifier_with_1d_input(rng):
    x = np.sort(rng.normal(size=600))
    labels = np.array(["a", "b", "c"])[np.digitize(x, [-1, 1])]
    lazy_x = da.from_array(x, 100)
    model = polyreg.dask.fit(polyreg.PolynomialClassifier(), lazy_x, da.from_array(labels, 100))
    expected = polyreg.PolynomialClassifier().fit(x, labels).predict(x)
    assert np.array_equal(polyreg.dask.predict(model, lazy_x).compute(), expected)


def test_cross_validation_with_groups(rng):
    x = np.sort(rng.normal(size=600))
    y = np.sin(3 * x)
    groups = np.arange(600) % 13
    actual = polyreg.dask.fit(
        polyreg.PolynomialRidgeCV(), da.from_array(x, 100), y, groups=da.from_array(groups)
    )
    assert_equal_fits(actual, polyreg.PolynomialRidgeCV().fit(x, y, groups=groups), x)


def test_invalid_input_raises_and_leaves_model_unfitted(rng):
    X, y = make_regression_data(rng, 100, 2)
    X[57, 1] = np.nan
    lazy_X = da.from_array(X, (50, 2))
    model = polyreg.PolynomialRidge()
    with pytest.raises(ValueError, match=r"NaN .* row 7, column 1 of partition 1"):
        polyreg.dask.fit(model, lazy_X, y)
    with pytest.raises(ValueError, match="X has 100 rows, but y has 99"):
        polyreg.dask.fit(model, lazy_X, y[1:])
    with pytest.raises(ValueError, match="no rows"):
        polyreg.dask.fit(model, lazy_X[:0], y[:0])
    with pytest.raises(TypeError, match="PolynomialSGD cannot"):
        polyreg.dask.fit(polyreg.PolynomialSGD(), lazy_X, y)
    assert not hasattr(model, "coef_")


REORDERINGS = {
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"k": np.arange(20), "extra": 1.0}), 3), on="k", broadcast=False
    ),
    "set_index": lambda frame: frame.set_index("k"),
    "sort_values": lambda frame: frame.sort_values("k"),
    "shuffle": lambda frame: frame.shuffle("k"),
    "random_function": lambda frame: frame.map_partitions(lambda block: block.sample(frac=1)),
}


@pytest.fixture
def noisy_frame(rng):
    """y is a quadratic in a, plus an offset for each group g; rows with w = 0 are outliers."""
    frame = pd.DataFrame({"a": rng.normal(size=600), "k": rng.integers(0, 20, 600)})
    frame["g"] = rng.integers(0, 7, 600)
    frame["w"] = rng.integers(0, 3, 600)
    frame["y"] = 1 + 2 * frame.a + 3 * frame.a**2 + frame.g / 10 + 100 * (frame.w == 0)
    return frame


@pytest.fixture(params=["threads", "task_shuffle", "distributed"])
def any_scheduler(request):
    if request.param == "distributed":
        options = {
            "scheduler": request.getfixturevalue("client"),
            "dataframe.shuffle.method": "p2p",
        }
    elif request.param == "task_shuffle":
        options = {"scheduler": "threads", "dataframe.shuffle.method": "tasks"}
    else:
        options = {"scheduler": request.param}
    with dask.config.set(options):
        yield


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_rows_stay_paired_after_reordering(noisy_frame, any_scheduler, reordering):
    frame = noisy_frame
    lazy = REORDERINGS[reordering](dd.from_pandas(frame, 3))
    model = polyreg.PolynomialRidgeCV([2], alphas=[0], cv=3)
    actual = polyreg.dask.fit(clone(model), lazy[["a"]], lazy.y, lazy.w, groups=lazy.g)
    expected = model.fit(frame[["a"]], frame.y, frame.w, groups=frame.g)
    assert_equal_fits(actual, expected, frame[["a"]])
    predicted = lazy.assign(p=polyreg.dask.predict(actual, lazy[["a"]]))[["a", "p"]].compute()
    assert np.array_equal(predicted.p, actual.predict(predicted[["a"]]))


@pytest.mark.parametrize(
    "select_arguments",
    [
        lambda lazy: (lazy[["a"]], lazy.y, lazy.w),
        lambda lazy: (lazy.a, lazy.y.repartition(npartitions=1), lazy.w),
        lambda lazy: (lazy[lazy.w > 0][["a"]], lazy[lazy.w > 0].y, lazy.w[lazy.w > 0]),
        lambda lazy: (lazy[["a"]], lazy.y + 0 * lazy.g.nunique(), lazy.w.cumsum() * 0 + lazy.w),
        lambda lazy: [lazy[["a", "y", "w"]].to_dask_array(lengths=True)[:, i] for i in range(3)],
        lambda lazy: (lambda stored: (stored.a.values, stored.y.compute(), stored.w))(
            lazy.persist()
        ),
    ],
    ids=["columns", "repartitioned", "filtered", "derived", "one_array", "persisted"],
)
def test_arguments_derived_from_one_merge(noisy_frame, select_arguments):
    lazy = REORDERINGS["merge"](dd.from_pandas(noisy_frame, 4))
    actual = polyreg.dask.fit(polyreg.PolynomialRegression(), *select_arguments(lazy))
    expected = polyreg.PolynomialRegression().fit(noisy_frame.a, noisy_frame.y, noisy_frame.w)
    assert_close_in_max_norm(actual.coef_, expected.coef_, 1e-12)


def test_rows_from_different_shuffles_are_refused(noisy_frame, any_scheduler):
    source = dd.from_pandas(noisy_frame, 3)
    for reordering in ("merge", "set_index", "sort_values", "shuffle"):
        lazy = REORDERINGS[reordering](source)
        for X, y in [
            (lazy[["a"]].values, lazy.y.values),
            (lazy[["a"]], source.y),
            (lazy[["a"]], noisy_frame.y.to_numpy()),
        ]:
            with pytest.raises(ValueError, match="rows of X and y cannot be matched"):
                polyreg.dask.fit(polyreg.PolynomialRegression(), X, y)


def test_persisted_shuffle_can_be_paired_with_an_array(noisy_frame, any_scheduler):
    stored = REORDERINGS["merge"](dd.from_pandas(noisy_frame, 3)).persist()
    rows = stored.compute()
    actual = polyreg.dask.fit(polyreg.PolynomialRegression(), stored[["a"]], rows.y.to_numpy())
    assert_equal_fits(actual, clone(actual).fit(rows[["a"]], rows.y), rows[["a"]])


def test_separately_persisted_shuffles_are_refused(noisy_frame):
    lazy = REORDERINGS["random_function"](dd.from_pandas(noisy_frame, 3))
    with pytest.raises(ValueError, match="same index labels in different orders"):
        polyreg.dask.fit(polyreg.PolynomialRegression(), lazy[["a"]].persist(), lazy.y.persist())


def test_partitions_that_change_between_passes_are_refused(noisy_frame):
    lazy = dd.from_pandas(noisy_frame, 3).map_partitions(lambda block: block.sample(frac=0.5))
    with pytest.raises(ValueError, match="changed between two passes"):
        polyreg.dask.fit(polyreg.PolynomialRidgeCV(), lazy[["a"]], lazy.y, groups=lazy.g)


def test_frame_is_read_once_and_only_in_the_used_columns(noisy_frame):
    requested_columns = []

    def read_block(start, columns=None):
        requested_columns.append(sorted(columns or noisy_frame.columns))
        return noisy_frame[start : start + 200][columns or noisy_frame.columns]

    lazy = dd.from_map(read_block, [0, 200, 400], meta=noisy_frame[:0]).shuffle("k")
    polyreg.dask.fit(polyreg.PolynomialRegression(), lazy[["a"]], lazy.y)
    assert requested_columns == [["a", "k", "y"]] * 3


@pytest.mark.parametrize("cv", [None, StratifiedKFold(3), GroupKFold(3), TimeSeriesSplit(9)])
def test_splitters_receive_labels_and_omit_splits_without_weight(rng, cv):
    x = rng.normal(size=90)
    y = np.digitize(x + rng.normal(size=90), [-1, 1])
    weights = np.arange(90) >= 20
    groups = np.arange(90) % 11 if isinstance(cv, GroupKFold) else None
    model = polyreg.PolynomialRidgeCV(cv=cv)
    actual = polyreg.dask.fit(
        clone(model), da.from_array(x, 25), da.from_array(y, 40), weights, groups
    )
    assert_equal_fits(actual, model.fit(x, y, weights, groups), x)


def test_scalar_weight(rng):
    weight = 2.5
    X, y = make_regression_data(rng, 100, 2)
    actual = polyreg.dask.fit(polyreg.PolynomialRidge(), da.from_array(X, (30, 2)), y, weight)
    assert_equal_fits(actual, polyreg.PolynomialRidge().fit(X, y, weight), X)


def test_default_lasso_grid_is_extended(rng):
    x = rng.lognormal(0, 1.5, 2000)
    y = x + 0.001 * x**3 + rng.normal(0, 0.1, 2000)
    actual = polyreg.dask.fit(polyreg.PolynomialLassoCV([3]), da.from_array(x, 500), y)
    assert_equal_fits(actual, polyreg.PolynomialLassoCV([3]).fit(x, y), x)
