"""The example scripts, the Python blocks of the README and the manual, and the docstrings."""

import doctest
import importlib
import inspect
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

PROJECT_ROOT = Path(__file__).parents[2]
SCRIPTS = sorted((PROJECT_ROOT / "examples").glob("*.py"))
PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]
PUBLIC_MODULES = ["polyreg", "polyreg.dask", "polyreg.losses", "polyreg.metrics", "polyreg.plot"]

# <script name>.txt is optional. Each line is text that the script must print, except for a line
# that starts with DATA_FILE_PREFIX: that names the data file that is the script's argument.
EXPECTED_OUTPUT_DIRECTORY = Path(__file__).parent / "expected_output"
DATA_FILE_PREFIX = "data file: "

# A Python block, and the text block that follows it, if there is one.
CODE_BLOCK_PATTERN = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!https?:)([^)#]+)")


def collect_public_objects():
    """Return the classes and functions in `__all__` of the public modules, by qualified name."""
    objects = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) or inspect.isfunction(value):
                objects[f"{module.__name__}.{name}"] = value
    return objects


PUBLIC_OBJECTS = collect_public_objects()


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_example_script(script, request, monkeypatch, capsys):
    expectation_path = EXPECTED_OUTPUT_DIRECTORY / f"{script.stem}.txt"
    lines = expectation_path.read_text("utf-8").splitlines() if expectation_path.exists() else []
    arguments = [str(script)]
    expected_texts = []
    for line in lines:
        if line.startswith(DATA_FILE_PREFIX):
            data_directory = request.getfixturevalue("data_directory")
            arguments.append(str(data_directory / line.removeprefix(DATA_FILE_PREFIX)))
        else:
            expected_texts.append(line)
    monkeypatch.setattr(sys, "argv", arguments)
    runpy.run_path(str(script), run_name="__main__")
    output = capsys.readouterr().out
    assert [text for text in expected_texts if text not in output] == [], output


def test_every_expected_output_has_a_script():
    names = {path.stem for path in EXPECTED_OUTPUT_DIRECTORY.glob("*.txt")}
    assert names <= {script.stem for script in SCRIPTS}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page_code_blocks(page, capsys):
    """A page's blocks share one namespace. A text block after a Python block is its output."""
    namespace = {}
    for code, expected_output in CODE_BLOCK_PATTERN.findall(page.read_text("utf-8")):
        exec(compile(code, page.name, "exec"), namespace)
        output = capsys.readouterr().out
        assert not expected_output or output.split() == expected_output.split(), output


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page_links_resolve(page):
    links = RELATIVE_LINK_PATTERN.findall(page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_examples(name):
    """Run the examples of a function, or of a class and its public members, inherited or not."""
    public_object = PUBLIC_OBJECTS[name]
    assert public_object.__doc__
    docstrings = {name: public_object.__doc__}
    if inspect.isclass(public_object):
        assert ">>>" in public_object.__doc__, f"{name} has no Examples section"
        for member_name, member in inspect.getmembers(public_object):
            if not member_name.startswith("_") and member.__doc__:
                docstrings[f"{name}.{member_name}"] = member.__doc__

    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    for label, docstring in docstrings.items():
        examples = doctest.DocTestParser().get_doctest(docstring, {}, label, None, None)
        runner.run(examples, out=report.append)
    assert runner.failures == 0, "".join(report)
