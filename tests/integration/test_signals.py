"""Keyboard interrupts and forked processes."""

import pytest
from support.processes import (
    assert_interrupt_is_prompt,
    requires_linux,
    run_script,
    skip_under_sanitizer,
)

pytestmark = requires_linux


@skip_under_sanitizer
@pytest.mark.parametrize(
    ("constructor", "shape"),
    [
        ("PolynomialRidge(4)", (3_000_000, 12)),
        ("PolynomialRidge(1)", (3000, 2500)),
        ("PolynomialRidge(3, scale_terms=True)", (3000, 50)),
        ("PolynomialRidge(3)", (4000, 100)),
        ("PolynomialLassoCV(cv=50)", (200_000, 12)),
        ("PolynomialSGD(4)", (1_000_000, 12)),
    ],
)
def test_keyboard_interrupt_stops_fit(constructor, shape):
    is_fitted = assert_interrupt_is_prompt(
        f"X = rng.random({shape}, 'f4'); y = X[:, 0] + rng.random(len(X))",
        f"model = polyreg.{constructor}; model.fit(X, y)",
        delay_seconds=0.4,
    )
    assert not is_fitted


@skip_under_sanitizer
def test_process_exits_cleanly_while_daemon_threads_fit():
    """A C exit handler keeps the process alive after the interpreter has shut down.

    The threads share one core, so that some are in a kernel for the whole of the shutdown.
    """
    code = """
        import ctypes, threading
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(500_000), None)
        x = rng.random(100_000)
        polyreg.fit_rolling(x[:100], x[:100], 1, window=10)  # imports modules on first use

        def fit_forever():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            while True:
                polyreg.fit_rolling(x, x, 8, window=5000, n_jobs=1)

        threads = [threading.Thread(target=fit_forever, daemon=True) for _ in range(32)]
        for thread in threads:
            thread.start()
        time.sleep(0.2)
        print(all(thread.is_alive() for thread in threads))
    """
    assert run_script(code) == "True"


def test_forked_child_can_fit():
    code = """
        X = rng.random((200_000, 6))

        def fit_coefficients():
            return polyreg.PolynomialRidge(3, n_jobs=2).fit(X, X[:, 0]).coef_

        expected = fit_coefficients()
        if os.fork() == 0:
            os._exit(0 if np.array_equal(fit_coefficients(), expected) else 1)
        print(os.wait()[1])
    """
    assert run_script(code) == "0"
