"""Warnings that are attributed to the user's code."""

import sys
import warnings

from .sklearn_exceptions import make_sklearn_compatible_class


def warn_at_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning at the innermost stack frame outside polyreg."""
    stack_frame = sys._getframe()
    stack_level = 1
    while stack_frame.f_back:
        if stack_frame.f_globals.get("__name__", "").partition(".")[0] != "polyreg":
            break
        stack_frame = stack_frame.f_back
        stack_level += 1
    warnings.warn(message, make_sklearn_compatible_class(category), stacklevel=stack_level)
