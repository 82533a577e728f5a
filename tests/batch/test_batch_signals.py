"""A keyboard interrupt stops a batch promptly."""

import pytest
from support.processes import (
    assert_interrupt_is_prompt,
    requires_linux,
    skip_under_sanitizer,
)

pytestmark = [requires_linux, skip_under_sanitizer]


@pytest.mark.parametrize(
    "call",
    [
        "fit_rolling(x, x, 8, window=60_000)",
        "fit_along_axis(x[:5000], np.broadcast_to(x[:5000], (10**6, 5000)), 2, axis=1)",
    ],
)
def test_keyboard_interrupt_stops_batch(call):
    assert_interrupt_is_prompt("x = rng.random(1_000_000)", f"polyreg.{call}", delay_seconds=0.5)
