"""Helpers for tests that need a fresh interpreter."""

import os
import subprocess
import sys
import textwrap

import pytest

SCRIPT_PREAMBLE = "import os, sys, time, numpy as np, polyreg\nrng = np.random.default_rng(0)\n"
SCRIPT_TIMEOUT_SECONDS = 200
MAX_INTERRUPT_LATENCY_SECONDS = 0.3

requires_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="uses Linux's process facilities"
)
skip_under_sanitizer = pytest.mark.skipif(
    "ASAN_OPTIONS" in os.environ, reason="AddressSanitizer distorts time and memory"
)


def run_script(code):
    """Run SCRIPT_PREAMBLE and `code` in a new interpreter, and return its standard output."""
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT_PREAMBLE + textwrap.dedent(code)],
        capture_output=True,
        timeout=SCRIPT_TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode().strip()


def assert_interrupt_is_prompt(setup, statement, *, delay_seconds):
    """Repeat `statement` until a keyboard interrupt, which must stop it promptly.

    The latency is the main thread's CPU time, which does not depend on the system's load. Returns
    whether `model`, if the code defines one, is then fitted.
    """
    code = f"""
        import signal, threading
        model = None
        {setup}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        clock = time.pthread_getcpuclockid(threading.get_ident())

        def send_interrupt():
            global interrupt_time
            interrupt_time = time.clock_gettime(clock)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Timer({delay_seconds}, send_interrupt).start()
        try:
            while True:
                {statement}
        except KeyboardInterrupt:
            print(time.clock_gettime(clock) - interrupt_time, hasattr(model, "coef_"))
    """
    latency, is_fitted = run_script(code).split()
    assert float(latency) < MAX_INTERRUPT_LATENCY_SECONDS, latency
    return is_fitted == "True"
