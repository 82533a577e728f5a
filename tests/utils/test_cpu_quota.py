"""The thread count follows a container's limits."""

import threading

import numpy as np
import pytest

import polyreg
from polyreg._utils import parallel
from polyreg._utils.cpu_quota import get_cpu_quota


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "800000 100000", "pod/app/cpu.max": "300000 100000"}, 3),
        (
            "5:cpuset:/other\n4:cpu,cpuacct:/docker/id\n0::/",
            {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        (None, {}, None),
    ],
)
def test_quota_is_read_from_the_control_groups(membership, files, expected, tmp_path):
    if membership is not None:
        (tmp_path / "cgroup").write_text(membership + "\n")
    for name, text in files.items():
        path = tmp_path / "root" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert get_cpu_quota(str(tmp_path / "cgroup"), str(tmp_path / "root")) == expected


def test_quota_limits_all_but_an_explicit_thread_count(monkeypatch):
    monkeypatch.setattr(parallel, "get_cpu_quota", lambda: 1)
    assert [parallel.get_thread_count(n_jobs) for n_jobs in (None, -1, 3)] == [1, 1, 3]


@pytest.mark.parametrize("max_thread_count", [0, 1])
def test_fit_runs_on_the_threads_that_could_start(max_thread_count, monkeypatch, rng):
    X = rng.normal(size=(100_000, 4))
    expected = polyreg.PolynomialRidge(3, n_jobs=1).fit(X, X[:, 0]).coef_
    start_thread = threading.Thread.start
    requested_threads = []

    def start_or_fail(thread):
        requested_threads.append(thread)
        if len(requested_threads) > max_thread_count:
            raise RuntimeError("can't start new thread")
        start_thread(thread)

    monkeypatch.setattr(threading.Thread, "start", start_or_fail)
    assert np.array_equal(polyreg.PolynomialRidge(3, n_jobs=4).fit(X, X[:, 0]).coef_, expected)
    assert len(requested_threads) > max_thread_count
