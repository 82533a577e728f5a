"""The records that the schedules of stochastic gradient descent exchange with its solver."""

from math import inf
from typing import NamedTuple

from .._utils.arrays import Array
from .problem import Solution
from .sgd_state import SGDState


class Schedule(NamedTuple):
    """The kernel's `Schedule` struct, which `sgd_step.pxi` documents."""

    initial_rate: float
    batch_size: int
    is_implicit: bool
    decay_delay: float = 1.0
    decay_power: float = 0.0
    weight_scale: float = 1.0
    row_split_threshold: float = 0.0
    max_batch_trace: float = 1.0
    average_start: float = inf
    average_interval: int = 1
    average_power: float = 0.0


class Estimate(NamedTuple):
    """A point, in the coordinates of the steps and as coefficients of the normalized terms."""

    iterate: Array
    coefficients: Array


class LossComparison(NamedTuple):
    """Weighted means over the rows, in normalized units."""

    loss: float
    loss_decrease: float


class SGDResult(NamedTuple):
    """The fitted polynomial, and the state from which more rows can be fitted."""

    solution: Solution
    state: SGDState
