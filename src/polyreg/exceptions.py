"""The errors and warnings that polyreg defines.

If scikit-learn is loaded, a `NotFittedError`, `ConvergenceWarning` or `DataConversionWarning`
from polyreg is also an instance of scikit-learn's class of the same name.
"""

__all__ = [
    "ConvergenceWarning",
    "DataConversionWarning",
    "InvalidValueError",
    "NotFittedError",
    "PrecisionError",
]


class PrecisionError(ValueError):
    """The problem is too ill-conditioned for an accurate fit in any available precision."""


class NotFittedError(ValueError, AttributeError):
    """A result was requested from an estimator that has not been fitted."""


class InvalidValueError(ValueError):
    """An element of an argument is missing, infinite, not numeric or out of range.

    Attributes
    ----------
    row_index : int or None
        The position of the element's row.
    column : column label, int or None
        The element's column; None if the argument is 1-D.
    """

    def __init__(self, message: str, row_index: int | None = None, column: object = None) -> None:
        super().__init__(message)
        self.row_index = row_index
        self.column = column


class ConvergenceWarning(UserWarning):
    """An iterative solver or a search stopped before it met its tolerance."""


class DataConversionWarning(UserWarning):
    """An argument was converted to another shape."""
