"""Selection of the CPU level, and a rerun of the numerical tests at each lower level."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import polyreg
from polyreg._kernels import SUPPORTED_CPU_LEVELS

TESTS_DIRECTORY = Path(__file__).parents[1]


@pytest.mark.skipif("POLYREG_CPU" in os.environ, reason="POLYREG_CPU fixes the CPU level")
@pytest.mark.parametrize("level", SUPPORTED_CPU_LEVELS[:-1])
def test_marked_tests_pass_at_lower_cpu_level(level):
    options = ["-q", "-x", "-p", "no:cacheprovider", "-m", "cpu_levels"]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", *options, TESTS_DIRECTORY],
        env=os.environ | {"POLYREG_CPU": level},
        capture_output=True,
    )
    assert process.returncode == 0, process.stdout.decode()


@pytest.mark.cpu_levels
def test_show_config_reports_the_cpu_level(capsys):
    polyreg.show_config()
    expected_level = os.environ.get("POLYREG_CPU", SUPPORTED_CPU_LEVELS[-1])
    assert f"kernels  {expected_level}" in capsys.readouterr().out
