"""`partial_fit` pairs each chunk with the earlier ones, and loses none."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support.estimators import ESTIMATORS

import polyreg
from polyreg._utils.locking import synchronized

X = np.arange(10.0)
TARGETS = pd.DataFrame({"a": X, "b": 100 + X})


def test_target_columns_must_match():
    model = polyreg.PolynomialRegression(1).partial_fit(X, TARGETS)
    for method in (model.partial_fit, model.score):
        with pytest.raises(ValueError, match=r"y has .* another order.*'a', 'b'.*'b', 'a'"):
            method(X, TARGETS[["b", "a"]])
        with pytest.raises(ValueError, match=r"missing \['b'\], unseen \['c'\]"):
            method(X, TARGETS.rename(columns={"b": "c"}))
    assert model.partial_fit(X, TARGETS.to_numpy()).intercept_ == pytest.approx([0, 100], abs=1e-12)


@pytest.mark.parametrize("model_class", [polyreg.PolynomialRidge, polyreg.PolynomialSGD])
def test_single_target_must_match(model_class):
    model = model_class(1).partial_fit(X, TARGETS["a"])
    with pytest.raises(ValueError, match="y has other columns"):
        model.partial_fit(X, TARGETS["b"])
    for method in (model.partial_fit, model.score):
        with pytest.raises(ValueError, match="y holds durations, but held numbers"):
            method(X, X.astype("m8[s]"))
    assert model.score(X, TARGETS["a"].rename("held out")) == model.score(X, X)


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_thread_switches")
@pytest.mark.parametrize("estimator_class", [e for e in ESTIMATORS if hasattr(e, "partial_fit")])
def test_concurrent_calls_lose_no_rows(estimator_class, rng):
    chunks = rng.normal(size=(24, 500, 2))
    estimator = estimator_class()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda chunk: estimator.partial_fit(chunk, chunk[:, 0] > 0), chunks))
    state = estimator._state
    assert getattr(state, "solution", state).column_statistics.row_count == 24 * 500


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_lock_held_by_another_thread_is_released_in_a_forked_child():
    import signal

    scaler = polyreg.StandardScaler()
    barrier = threading.Barrier(2)

    @synchronized
    def hold_lock(estimator):
        barrier.wait()
        barrier.wait()

    thread = threading.Thread(target=hold_lock, args=(scaler,))
    thread.start()
    barrier.wait()
    process_id = os.fork()
    if process_id == 0:
        exit_code = 1
        try:
            signal.alarm(10)
            exit_code = int(scaler.partial_fit(X).n_samples_seen_ != len(X))
        finally:
            os._exit(exit_code)
    barrier.wait()
    thread.join()
    assert os.waitpid(process_id, 0)[1] == 0
