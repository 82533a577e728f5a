"""What the robust, quantile and logistic solvers report besides their solution."""

from typing import NamedTuple

from .._utils.arrays import Array

ROBUST_LOSS_NAMES = ("huber", "bisquare")


class RobustScale(NamedTuple):
    """The loss of a robust fit, its threshold as a multiple of the scale, and the scale of y."""

    loss_name: str
    threshold: float
    scale: float


class IterationRecord(NamedTuple):
    """The results of an iterative exact fit that the polynomial does not determine.

    Attributes
    ----------
    mean_predictions : ndarray of shape (targets,), or None
        Each polynomial's weighted mean over the fitted rows, if `scale_terms` needs it.
    robust_scale : RobustScale or None
        Set only by the robust solver.
    """

    iteration_count: int
    mean_predictions: Array | None = None
    robust_scale: RobustScale | None = None
