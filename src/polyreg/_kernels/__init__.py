"""The compiled kernels, in the fastest build that this CPU can run.

The sources are in polyreg_c/. The environment variable POLYREG_CPU selects another CPU level.
"""

import os
from importlib import import_module

SUPPORTED_CPU_LEVELS = import_module(f"{__name__}.cpu").get_supported_levels()
CPU_LEVEL = os.environ.get("POLYREG_CPU") or SUPPORTED_CPU_LEVELS[-1]
if CPU_LEVEL not in SUPPORTED_CPU_LEVELS:
    raise ImportError(
        f"POLYREG_CPU is {CPU_LEVEL!r}, but this CPU runs only {', '.join(SUPPORTED_CPU_LEVELS)}"
    )

_namespace = vars(import_module(f"{__name__}.{CPU_LEVEL}"))
globals().update({name: value for name, value in _namespace.items() if not name.startswith("_")})
