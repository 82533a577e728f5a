"""Errors and warnings that scikit-learn's handlers also catch, without importing scikit-learn."""

import sys
from functools import cache
from typing import Any, TypeVar

ExceptionT = TypeVar("ExceptionT")


@cache
def _make_common_subclass(polyreg_class: type, sklearn_class: type) -> Any:
    """Derive a class from both. Its instances are pickled as `polyreg_class`."""
    members = {
        "__module__": polyreg_class.__module__,
        "__reduce__": lambda self: (polyreg_class, self.args),
    }
    return type(polyreg_class.__name__, (polyreg_class, sklearn_class), members)


def make_sklearn_compatible_class(exception_class: type[ExceptionT]) -> type[ExceptionT]:
    """Derive `exception_class` also from scikit-learn's class of that name, if that is loaded."""
    sklearn_class = getattr(sys.modules.get("sklearn.exceptions"), exception_class.__name__, None)
    if sklearn_class is None:
        return exception_class
    polyreg_class: type = exception_class
    subclass: type[ExceptionT] = _make_common_subclass(polyreg_class, sklearn_class)
    return subclass
