"""Checks of parameters. Each returns the value in its canonical type, or raises ValueError."""

from math import inf
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from .arrays import Array

OptionT = TypeVar("OptionT")

MAX_SEED = 2**32 - 1


def check_integer(name: str, value: Any, *, minimum: int, maximum: float = inf) -> int:
    """Check for an integer from `minimum` to `maximum`. A bool is not accepted."""
    is_integer = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if is_integer and minimum <= int(value) <= maximum:
        return int(value)
    limits = f"of at least {minimum}" if maximum == inf else f"from {minimum} to {maximum}"
    raise ValueError(f"{name} must be an integer {limits}, not {value!r}")


def check_real(name: str, value: Any, *, maximum: float = inf, exclusive: bool = False) -> float:
    """Check for a finite number from 0 to `maximum`; if `exclusive`, strictly between them."""
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        number = float(value)
        if 0 < number < maximum:
            return number
        if not exclusive and number in (0, maximum) and number != inf:
            return number
    limits = "above 0" if exclusive else "of at least 0"
    if maximum != inf:
        limits += f" and {'below' if exclusive else 'at most'} {maximum:g}"
    raise ValueError(f"{name} must be a finite number {limits}, not {value!r}")


def check_bool(name: str, value: Any) -> bool:
    """Check for a Python or NumPy bool."""
    if value is True or value is False or isinstance(value, np.bool_):
        return bool(value)
    raise ValueError(f"{name} must be True or False, not {value!r}")


def check_option(name: str, value: OptionT, options: tuple[str | None, ...]) -> OptionT:
    """Check for one of `options`."""
    if (value is None or isinstance(value, str)) and value in options:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; not {value!r}")


def check_nonnegative_array(name: str, values: Any) -> Array:
    """Check for one or more finite, non-negative numbers, and return them as a new 1-D array."""
    array = np.array(values, ndmin=1)
    is_numeric = array.ndim == 1 and array.size > 0 and array.dtype.kind in "biuf"
    if not is_numeric or not np.all((array >= 0) & (array < inf)):
        raise ValueError(f"{name} must be a list of finite numbers of at least 0, not {values!r}")
    return array.astype(float)


def check_random_state(random_state: Any) -> "np.random.RandomState":
    """Return the generator that scikit-learn would use, so that shuffles agree with it."""
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    if random_state is None:
        return np.random.RandomState()
    seed = check_integer("random_state", random_state, minimum=0, maximum=MAX_SEED)
    return np.random.RandomState(seed)
