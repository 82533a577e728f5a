"""`to_code` and `to_onnx`, tested by running what they generate."""

import ctypes
import math
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_close_in_max_norm

import polyreg
from polyreg import PolynomialRegression, PolynomialRidge
from polyreg.exceptions import NotFittedError, PrecisionError

HOSTILE_NAMES = [
    'a"); DROP TABLE data; --',
    "*/ int x; /* \\",
    "line\nbreak ??/",
    "coding: rot13 =A1 'é'",
]


def run_python(model, X, output_count, directory):
    namespace = {}
    exec(compile(model.to_code("python").encode(), "model", "exec"), namespace)
    return [namespace["predict"](row) for row in X]


def run_c(model, X, output_count, directory, dtype="float64"):
    if sys.platform == "win32" or not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source_path = directory / "model.c"
    library_path = directory / "model.so"
    source_path.write_text(model.to_code("c", name="evaluate", dtype=dtype), encoding="ascii")
    flags = [
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Wdouble-promotion",
        "-pedantic",
        "-Werror",
        "-O1",
        "-shared",
        "-fPIC",
    ]
    subprocess.run(["cc", *flags, source_path, "-o", library_path, "-lm"], check=True)
    function = ctypes.CDLL(str(library_path)).evaluate
    function.restype = np.ctypeslib.as_ctypes_type(dtype) if output_count == 1 else None
    outputs = np.empty((len(X), output_count), dtype)
    for row, output in zip(np.ascontiguousarray(X, dtype), outputs, strict=True):
        if output_count == 1:
            output[0] = function(row.ctypes)
        else:
            function(row.ctypes, output.ctypes)
    return outputs


def run_sql(model, X, output_count, directory):
    names = getattr(model, "feature_names_in_", [f"x{index}" for index in range(X.shape[1])])
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.create_function("EXP", 1, math.exp)
        pd.DataFrame(X, columns=names).to_sql("data", connection, index=False)
        return connection.execute(f"SELECT {model.to_code('sql')} FROM data").fetchall()


def run_excel(model, X, output_count, directory):
    """Evaluate the formulas as Python, after checking that each literal has at most 15 digits."""
    formulas = model.to_code("excel").split("\t")
    for mantissa in re.findall(r"\d[\d.]*", "".join(formulas)):
        assert len(mantissa.replace(".", "").lstrip("0")) <= 15
    programs = [compile(text[1:].replace("^", "**"), "formula", "eval") for text in formulas]
    functions = {"EXP": math.exp, "MEDIAN": lambda *values: statistics.median(values)}
    functions["N"] = lambda text: 0
    outputs = []
    for row in X.tolist():
        cells = {f"{letter}2": value for letter, value in zip("ABCDEFGHIJ", row, strict=False)}
        outputs.append([eval(program, functions | cells) for program in programs])
    return outputs


def run_onnx(model, X, output_count, directory, dtype="float64"):
    onnx = pytest.importorskip("onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    graph = model.to_onnx(dtype)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    (outputs,) = session.run(["y"], {"X": X.astype(dtype)})
    for method in ("predict_proba", "decision_function", "predict"):
        if hasattr(model, method):
            assert outputs.shape == getattr(model, method)(X).shape
            break
    return outputs.reshape(len(X), -1)[:, -output_count:]


RUNNERS = [run_python, run_c, run_sql, run_excel, run_onnx]


@pytest.fixture(params=RUNNERS, ids=lambda runner: runner.__name__)
def assert_reproduces(request, tmp_path):
    """A function that checks the output of a model's code in one language."""

    def check(model, X, expected, tolerance=1e-12):
        X = np.asarray(X).reshape(len(X), -1)
        expected = expected.reshape(len(X), -1)
        actual = request.param(model, X, expected.shape[1], tmp_path)
        assert_close_in_max_norm(np.reshape(actual, expected.shape), expected, tolerance)

    return check


def make_data(rng):
    X = rng.normal(size=(120, 3)) * [1, 100, 1e-3] + [0, 2000, 0]
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.1, 120)


def read_error_bound(text):
    return float(re.search(r"at most (\S+?)\.(?!\d)", text)[1])


@pytest.mark.parametrize(
    "model",
    [
        PolynomialRegression(3),
        PolynomialRegression(0),
        PolynomialRegression(terms=[[0, 0, 3], [2, 1, 0]], fit_intercept=False),
        polyreg.PolynomialLasso(3, alpha=0.05),
        polyreg.PolynomialRidgeCV(),
        polyreg.PolynomialSGD(2),
    ],
    ids=repr,
)
def test_code_reproduces_predict(rng, assert_reproduces, model):
    X, y = make_data(rng)
    assert_reproduces(model.fit(X, y), X, model.predict(X))


def test_several_targets(rng, assert_reproduces):
    X, y = make_data(rng)
    model = PolynomialRidge(2).fit(X, np.c_[y, np.zeros_like(y), -(y**2)])
    assert_reproduces(model, X, model.predict(X))


def test_timestamps(rng, assert_reproduces):
    x = 1.7e9 + rng.uniform(0, 60, 100)
    model = PolynomialRegression(5).fit(x, np.sin(x / 10))
    assert_reproduces(model, x, model.predict(x))


def test_integer_inputs_do_not_overflow(assert_reproduces):
    x = np.arange(0, 60_000, 1000, dtype=np.uint16)
    model = PolynomialRegression(5, fit_intercept=False).fit(x, np.sqrt(x))
    assert_reproduces(model, x, model.predict(x))


def test_high_degree_whose_terms_cancel(assert_reproduces):
    x = np.cos(np.linspace(0, np.pi, 200)) + 0.1
    model = PolynomialRegression(30).fit(x, np.sin(20 * x))
    assert model._state.solution.polynomial.use_double_double
    assert_reproduces(model, x, model.predict(x))


@pytest.mark.parametrize("run", [run_python, run_c, run_onnx])
def test_nearly_collinear_inputs(rng, tmp_path, run):
    start = rng.uniform(0, 1, 100)
    X = np.c_[start, start + rng.uniform(0, 1e-6, 100)]
    model = PolynomialRegression(2).fit(X, (1e6 * (X[:, 1] - X[:, 0])) ** 2)
    assert_close_in_max_norm(np.ravel(run(model, X, 1, tmp_path)), model.predict(X), 1e-14)
    with pytest.raises(PrecisionError, match="language='c'"):
        model.to_code("sql")


@pytest.mark.parametrize(("language", "run"), [("sql", run_sql), ("excel", run_excel)])
def test_formula_states_its_bound_if_terms_cancel(rng, tmp_path, language, run):
    start = rng.uniform(0, 1, 100)
    X = np.c_[start, start + rng.uniform(0, 1e-3, 100)]
    model = PolynomialRegression(2).fit(X, (1e3 * (X[:, 1] - X[:, 0])) ** 2)
    error = np.abs(np.ravel(run(model, X, 1, tmp_path)) - model.predict(X)).max()
    assert error <= read_error_bound(model.to_code(language)) < 1e-7


@pytest.mark.parametrize("class_count", [2, 3])
def test_classifier_gives_decision_function(rng, assert_reproduces, class_count):
    X, y = make_data(rng)
    model = polyreg.PolynomialClassifier(2).fit(X, np.digitize(y, [0, 1][: class_count - 1]))
    assert_reproduces(model, X, model.decision_function(X))


@pytest.mark.parametrize("run", [run_c, run_onnx])
@pytest.mark.parametrize(("origin", "degree"), [(0, 4), (2000, 4), (0, 25)])
def test_float32_error_is_within_stated_bound(tmp_path, run, origin, degree):
    t = np.cos(np.linspace(0, np.pi, 500))
    X = origin + 10 * t[:, np.newaxis]
    model = PolynomialRegression(degree).fit(X, np.sin(0.7 * degree * t))
    error = np.abs(run(model, X, 1, tmp_path, dtype="float32")[:, 0] - model.predict(X)).max()
    bound = read_error_bound(model.to_code("c", dtype="float32"))
    assert error <= bound <= 300 * error
    if run is run_onnx:
        assert read_error_bound(model.to_onnx("float32").doc_string) == bound


@pytest.mark.parametrize("run", RUNNERS)
def test_column_names_stay_text(rng, tmp_path, run):
    X = rng.normal(size=(40, len(HOSTILE_NAMES)))
    model = PolynomialRidge(2).fit(pd.DataFrame(X, columns=HOSTILE_NAMES), rng.normal(size=40))
    assert_close_in_max_norm(np.ravel(run(model, X, 1, tmp_path)), model.predict(X), 1e-12)


@given(
    seed=st.integers(0, 10**6),
    input_count=st.integers(1, 3),
    degree=st.integers(0, 4),
    exponent=st.integers(-30, 30),
    fit_intercept=st.booleans(),
)
def test_python_code_reproduces_predict_in_any_units(
    seed, input_count, degree, exponent, fit_intercept
):
    rng = np.random.default_rng(seed)
    X = rng.normal(rng.uniform(-20, 20), 1, (60, input_count)) * 10.0**exponent
    model = PolynomialRegression(degree, fit_intercept=fit_intercept).fit(X, rng.normal(size=60))
    assert np.allclose(run_python(model, X, 1, None), model.predict(X), rtol=1e-12, atol=1e-12)


def test_sql_with_more_terms_than_the_expression_depth_limit(rng, tmp_path):
    X = rng.normal(size=(5, 1200))
    model = PolynomialRidge(1).fit(X, rng.normal(size=5))
    assert_close_in_max_norm(np.ravel(run_sql(model, X, 1, tmp_path)), model.predict(X), 1e-12)


def test_excel_reads_dates_as_serial_days(tmp_path):
    days = np.datetime64("2025-01-01") + np.arange(30).astype("m8[D]")
    model = PolynomialRegression(2).fit(days, np.sqrt(np.arange(30)))
    serial_days = 45_658.0 + np.arange(30)[:, np.newaxis]
    actual = np.ravel(run_excel(model, serial_days, 1, tmp_path))
    assert_close_in_max_norm(actual, model.predict(days), 1e-12)
    assert "seconds since 1970" in model.to_code("c")
    assert "seconds since 1970" in model.to_code("sql")


def test_excel_columns_continue_past_z(rng):
    model = PolynomialRidge(1).fit(rng.normal(size=(40, 28)), rng.normal(size=40))
    assert re.findall(r"\b[A-Z]+2\b", model.to_code("excel"))[-3:] == ["Z2", "AA2", "AB2"]


def test_excel_limits_are_enforced(rng):
    long_model = PolynomialRidge(3).fit(rng.normal(size=(50, 10)), rng.normal(size=50))
    with pytest.raises(ValueError, match="Excel allows 8,192"):
        long_model.to_code("excel")
    x = np.linspace(-1, 1, 50)
    deep_model = PolynomialRegression(terms=[70], fit_intercept=False).fit(x, x**70)
    with pytest.raises(ValueError, match="Excel allows 64"):
        deep_model.to_code("excel")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"language": "java"}, "language must be one of"),
        ({"language": "c", "dtype": "float16"}, "dtype must be one of"),
        ({"language": "sql", "dtype": "float32"}, "always float64"),
        ({"language": "c", "name": "f(); int g"}, "identifier"),
        ({"language": "c", "name": "double"}, "reserved"),
        ({"language": "python", "name": "lambda"}, "reserved"),
        ({"language": "c", "dtype": "float32"}, "overflows float32"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    model = PolynomialRegression(1).fit([0, 1, 2], [0, 1e50, 2e50])
    with pytest.raises(ValueError, match=message):
        model.to_code(**arguments)


def test_unfitted_model_is_rejected():
    with pytest.raises(NotFittedError):
        PolynomialRegression().to_code("c")


@pytest.mark.parametrize("class_count", [2, 3])
def test_logistic_gives_probabilities(rng, assert_reproduces, class_count):
    X, y = make_data(rng)
    model = polyreg.PolynomialLogistic(2).fit(X, np.digitize(y, [0, 1][: class_count - 1]))
    # The logits of the distant rows would overflow exp().
    rows = np.r_[X, X[:10] * [300, 1, 1]]
    probabilities = model.predict_proba(rows)
    assert_reproduces(model, rows, probabilities[:, 1] if class_count == 2 else probabilities)


@pytest.mark.parametrize("run", [run_c, run_onnx])
@pytest.mark.parametrize("class_count", [2, 3])
def test_float32_probabilities_are_within_stated_bound(rng, tmp_path, run, class_count):
    X, y = make_data(rng)
    model = polyreg.PolynomialLogistic(2).fit(X, np.digitize(y, [0, 1][: class_count - 1]))
    expected = model.predict_proba(X)[:, 1:] if class_count == 2 else model.predict_proba(X)
    error = np.abs(run(model, X, expected.shape[1], tmp_path, dtype="float32") - expected).max()
    assert error <= read_error_bound(model.to_code("c", dtype="float32")) < 1e-3


@pytest.mark.parametrize(
    "model", [polyreg.PolynomialRobust(2), polyreg.PolynomialQuantile(2, quantile=[0.1, 0.9])]
)
def test_robust_and_quantile_models(rng, assert_reproduces, model):
    X, y = make_data(rng)
    assert_reproduces(model.fit(X, y), X, model.predict(X))
