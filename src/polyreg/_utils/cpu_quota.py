"""The CPU quota of this process under Linux control groups, as set by Docker and Kubernetes."""

import math
from contextlib import suppress
from functools import cache

MEMBERSHIP_PATH = "/proc/self/cgroup"
CGROUP_ROOT = "/sys/fs/cgroup"


def _read_text(path: str) -> str:
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()


def _read_group_quota(directory: str, *, is_version_2: bool) -> float:
    """Return the quota of one control group in CPUs; infinite if it has none."""
    with suppress(OSError, ValueError):  # no such group in this mount, or the quota "max"
        if is_version_2:
            quota, period = map(int, _read_text(f"{directory}/cpu.max").split())
        else:
            quota = int(_read_text(f"{directory}/cpu.cfs_quota_us"))
            period = int(_read_text(f"{directory}/cpu.cfs_period_us"))
        if quota > 0 and period > 0:
            return quota / period
    return math.inf


@cache
def get_cpu_quota(membership_path: str = MEMBERSHIP_PATH, root: str = CGROUP_ROOT) -> int | None:
    """Return the smallest quota of this process's group and its ancestors, rounded up, or None.

    A container usually has its own group mounted as `root`, where its path does not exist.
    """
    try:
        memberships = _read_text(membership_path).splitlines()
    except OSError:
        return None
    quota = math.inf
    for membership in memberships:  # "hierarchy:controllers:path"
        controllers, _, group_path = membership.partition(":")[2].partition(":")
        is_version_2 = not controllers
        if not is_version_2 and "cpu" not in controllers.split(","):
            continue
        directory = root if is_version_2 else f"{root}/cpu"
        for component in group_path.rstrip("/").split("/"):  # the first is empty
            directory += f"/{component}"
            quota = min(quota, _read_group_quota(directory, is_version_2=is_version_2))
    return None if quota == math.inf else math.ceil(quota)
