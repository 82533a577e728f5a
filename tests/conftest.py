"""Fixtures and hypothesis settings shared by all tests."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

PROJECT_ROOT = Path(__file__).parents[1]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("POLYREG_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["MPLBACKEND"] = "Agg"


def pytest_ignore_collect(collection_path, config):
    """With `-m cpu_levels`, do not import the other test files, which need more libraries."""
    if config.option.markexpr != "cpu_levels" or not collection_path.match("test_*.py"):
        return None
    return None if "cpu_levels" in collection_path.read_text("utf-8") else True


@pytest.fixture
def rng():
    """A random generator with seed 0."""
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def project_root():
    """The directory that contains README.md, docs/ and examples/."""
    return PROJECT_ROOT


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public data sets. If POLYREG_DATA is set, missing data is a failure."""
    directory = Path(os.environ.get("POLYREG_DATA") or PROJECT_ROOT.parent / "shared" / "data")
    if "POLYREG_DATA" not in os.environ and not directory.is_dir():
        pytest.skip("needs the public data sets: set POLYREG_DATA (see docs/development.md)")
    return directory


@pytest.fixture(scope="session")
def load_dataset(data_directory):
    """A function that returns X and y of a numeric CSV data set, whose last column is y."""

    def load_csv(name):
        table = np.loadtxt(data_directory / f"{name}.csv", delimiter=",", skiprows=1)
        return table[:, :-1], table[:, -1]

    return load_csv


@pytest.fixture(scope="session")
def crime_dataset(data_directory):
    """X_train, y_train, X_test and y_test of the Communities and Crime data set."""
    cells = np.loadtxt(data_directory / "crime.csv", str, delimiter=",", skiprows=1)
    is_train = cells[:, 0] == "train"
    table = cells[:, 1:].astype(float)
    return table[is_train, :-1], table[is_train, -1], table[~is_train, :-1], table[~is_train, -1]
