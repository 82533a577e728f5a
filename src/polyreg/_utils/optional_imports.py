"""Imports of the libraries that only some features need."""

from importlib import import_module
from typing import Any


def import_optional(module_name: str, *, extra: str) -> Any:
    """Import `module_name`, or raise an ImportError that names the `extra` that installs it."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise ImportError(
            f"this needs {module_name.partition('.')[0]}, which could not be imported: install it, "
            f"or polyreg's extra [{extra}]"
        ) from error
