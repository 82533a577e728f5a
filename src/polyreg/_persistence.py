"""`save` and `load`. The format is in docs/format.md, and its code in `_serialization`.

That package is imported on first use, which keeps it out of the time of ``import polyreg``.
"""

import os
import stat
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Format-1 pickles name the private module that held each class or function at the time.
FORMAT_1_MODULE_NAMES = (
    "_checks",
    "_classifier",
    "_cv",
    "_features",
    "_inference",
    "_linear",
    "_problem",
    "_report",
    "_scalers",
    "_sgd",
    "_sparse",
    "_storage",
)


def _get_format_1_global(name: str) -> Any:
    """Return the current class or function for a `name` in a format-1 pickle."""
    if name.startswith("_"):  # tools that scan `sys.modules` ask for `__file__` and the like
        raise AttributeError(name)
    return import_module("polyreg._serialization.format_1").get_pickled_global(name)


def register_format_1_modules() -> None:
    """Make the modules that format-1 pickles name importable."""
    for name in FORMAT_1_MODULE_NAMES:
        module = ModuleType(f"polyreg.{name}")
        vars(module)["__getattr__"] = _get_format_1_global
        sys.modules[module.__name__] = module


def _get_public_class(name: str) -> Any:
    """Return the class `polyreg.<name>`, or None if there is none."""
    package = sys.modules["polyreg"]
    value = getattr(package, name) if name in package.__all__ else None
    return value if isinstance(value, type) else None


def _write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a regular file atomically, and keep its permissions. Write into any other file."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # a pipe or a device must stay in place
        with open(path, "wb") as file:
            file.write(content)
        return

    def open_with_permissions(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if mode is None else stat.S_IMODE(mode))

    target_path = os.fsdecode(os.path.realpath(path))
    temporary_name = f".polyreg-{os.urandom(8).hex()}.tmp"
    temporary_path = os.path.join(os.path.dirname(target_path), temporary_name)
    try:
        with open(temporary_path, "xb", opener=open_with_permissions) as file:
            if mode is not None:
                os.chmod(temporary_path, stat.S_IMODE(mode))  # restores what the umask removed
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target_path)
    except BaseException:
        if os.path.exists(temporary_path):
            os.remove(temporary_path)
        raise


def save(
    model: Any, path: str | os.PathLike[str], *, include_statistics: bool | None = None
) -> None:
    """Write a model to a JSON file.

    An existing file is replaced in one step, so a failure leaves it intact.

    Parameters
    ----------
    model : estimator or transformer
        An instance of one of polyreg's classes, fitted or not.
    path : str or path-like
    include_statistics : bool, optional
        Whether to store the Gram matrix of the training rows, which `partial_fit`, `covariance_`
        and intervals need. Its size is quadratic in the number of terms, and it can disclose
        individual rows. By default it is left out; but for an exact model that was built by
        `partial_fit`, the argument must be given.

    Raises
    ------
    ValueError
        If `include_statistics` must be given and is not.
    TypeError
        If `model` is not an instance of one of polyreg's classes, or has labels with no JSON form.

    Examples
    --------
    >>> import os, tempfile
    >>> import polyreg
    >>> model = polyreg.PolynomialRegression(2).fit([0, 1, 2, 3], [1, 2, 5, 10])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = os.path.join(directory, "model.json")
    ...     polyreg.save(model, path)
    ...     polyreg.load(path).predict([4]).round(9)
    array([17.])
    """
    from ._serialization.files import serialize_model

    if _get_public_class(type(model).__name__) is not type(model):
        raise TypeError(f"save(model, path) takes a polyreg model, not a {type(model).__name__}")
    content = serialize_model(model, include_statistics)
    try:
        _write_file(path, content)
    except OSError as error:  # name `path`, not the temporary file
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` wrote, in this or any earlier release. No code in the file is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    model
        At the same CPU level, it predicts bit for bit as the saved model did.

    Raises
    ------
    ValueError
        If the file is damaged, or has a newer format.
    """
    from ._serialization.files import deserialize_model

    with open(path, "rb") as file:
        content = file.read()
    try:
        return deserialize_model(content, _get_public_class)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error
