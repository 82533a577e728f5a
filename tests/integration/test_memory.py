"""A fit neither copies its input nor builds the design matrix."""

import pytest
from support.processes import requires_linux, run_script, skip_under_sanitizer

pytestmark = [requires_linux, skip_under_sanitizer]

MIXED_DTYPE_FRAME = (
    "__import__('pandas').DataFrame("
    "{index: rng.random(2_000_000, dtype) for index, dtype in enumerate('dffff')}, copy=False)"
)


@pytest.mark.parametrize(
    ("input_expression", "fit_expression", "max_megabytes"),
    [
        ("rng.random((5_000_000, 10), 'f4')", "PolynomialRidge(3).fit(X, X[:, 0])", 64),
        ("rng.random((2_000_000, 1))", "PolynomialRegression(24).fit(X, X[:, 0])", 8),
        ("rng.random((2000, 100))", "PolynomialRidge(3).fit(X, X[:, 0])", 1000),
        ("rng.random((2000, 100))", "PolynomialLasso(3, alpha=0.02).fit(X, X[:, 0])", 1000),
        (MIXED_DTYPE_FRAME, "PolynomialRidge().fit(X, X[0])", 8),
    ],
)
def test_peak_memory_of_fit(input_expression, fit_expression, max_megabytes):
    code = f"""
        def get_peak_megabytes():
            status = open("/proc/self/status").read()
            return int(status.split("VmHWM:")[1].split()[0]) / 1024

        X = {input_expression}
        peak_before_fit = get_peak_megabytes()
        polyreg.{fit_expression}
        print(get_peak_megabytes() - peak_before_fit)
    """
    assert float(run_script(code)) < max_megabytes
