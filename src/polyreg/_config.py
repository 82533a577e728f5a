"""The version, and a report of what this installation runs on."""

import sys

import numpy as np

from ._kernels import CPU_LEVEL, SUPPORTED_CPU_LEVELS
from ._utils.parallel import get_thread_count

VERSION = "0.2.0"


def show_config() -> None:
    """Print the versions, the CPU level of the kernels and the default number of threads."""
    print(f"polyreg  {VERSION}")
    print(f"python   {sys.version.split()[0]} ({sys.platform})")
    print(f"numpy    {np.__version__}")
    print(f"kernels  {CPU_LEVEL} (this CPU runs {', '.join(SUPPORTED_CPU_LEVELS)})")
    print(f"threads  {get_thread_count(None)}")
