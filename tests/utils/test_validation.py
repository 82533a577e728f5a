"""Parameter checks return canonical types, and name the parameter and value when they fail."""

import numpy as np
import pytest

from polyreg._utils.validation import (
    check_bool,
    check_integer,
    check_nonnegative_array,
    check_option,
    check_random_state,
    check_real,
)


def test_numpy_scalars_become_python_scalars():
    assert type(check_integer("degree", np.uint8(3), minimum=0)) is int
    assert type(check_real("alpha", np.float32(0.5))) is float
    assert check_bool("shuffle", np.True_) is True


@pytest.mark.parametrize("value", [-1, 6, 2.0, True, "2", None])
def test_check_integer_rejects(value):
    with pytest.raises(ValueError, match=f"degree must be an integer from 0 to 5, not {value!r}"):
        check_integer("degree", value, minimum=0, maximum=5)


@pytest.mark.parametrize("value", [-0.5, np.inf, np.nan, True, "1", None])
def test_check_real_rejects(value):
    with pytest.raises(ValueError, match=f"alpha must be a finite number.* not {value!r}"):
        check_real("alpha", value)


@pytest.mark.parametrize("bound", [0, 1])
def test_check_real_includes_bounds_unless_exclusive(bound):
    assert check_real("quantile", bound, maximum=1) == bound
    with pytest.raises(ValueError, match="above 0 and below 1"):
        check_real("quantile", bound, maximum=1, exclusive=True)


@pytest.mark.parametrize("value", [0, 1, "yes", None])
def test_check_bool_rejects(value):
    with pytest.raises(ValueError, match="shuffle must be True or False"):
        check_bool("shuffle", value)


@pytest.mark.parametrize("value", ["robust", 0, np.array(["minmax", "minmax"])])
def test_check_option_lists_the_options(value):
    with pytest.raises(ValueError, match="scaler must be one of 'minmax', None"):
        check_option("scaler", value, ("minmax", None))


@pytest.mark.parametrize("values", [[], [-1], [np.nan], [np.inf], [[1]], ["1"]])
def test_check_nonnegative_array_rejects(values):
    with pytest.raises(ValueError, match="alphas must be"):
        check_nonnegative_array("alphas", values)


def test_check_nonnegative_array_copies():
    values = np.array([0.0, 1.0])
    assert not np.shares_memory(check_nonnegative_array("alphas", values), values)


def test_integer_seed_gives_the_legacy_numpy_stream():
    assert check_random_state(7).random() == np.random.RandomState(7).random()
