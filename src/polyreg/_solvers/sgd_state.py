"""The state from which stochastic gradient descent (SGD) resumes in `partial_fit`."""

from typing import NamedTuple

import numpy as np

from .._data.column_statistics import ColumnStatistics
from .._data.normalization import Normalization
from .._utils.arrays import Array
from .problem import PenaltyScaling


class SGDState(NamedTuple):
    """The iterate, its coordinates and the counters of SGD, after a whole number of epochs.

    Each 1-D array is float64, and has one value for each column of the term set, the constant
    included. SGD works on the standardized terms (φ - term_offset) * term_scale, where φ are the
    terms of the normalized inputs.

    Attributes
    ----------
    column_statistics
        Of all rows so far.
    normalization
        Of the inputs and the target, as used by the steps.
    penalty_scaling
        Defines the coefficients that the penalty applies to.
    term_weight, term_mean, term_scatter
        The total row weight Σ w (a number), and the mean and Σ w (φ - mean)² of each term, since
        `normalization` last changed. All are zero if the terms are not standardized.
    term_offset, term_scale
        The standardization of the terms. A term with a scale of 0 is not fitted.
    coefficients
        The current iterate: the coefficients of the standardized terms.
    average_coefficients
        The running average of the iterates.
    applied_l1
        The signed total by which the cumulative L1 penalty has changed each coefficient.
    step_count, averaged_step_count
        The numbers of steps taken, and of iterates in the average, as floats.
    cumulative_step_size
        The sum of the step sizes, for the cumulative L1 penalty.
    seed
        The state of the shuffling generator: a non-negative integer, below 2**64 after a shuffle.
    loss_curve
        The mean loss of each epoch, in the units of `y`.
    epsilon
        The threshold of the Huber loss, in the units of `y`.
    residual_scale
        The running typical size of the normalized residuals; 0 if unknown.
    gram_matrix
        Σ w φ φᵀ over all rows so far, if it preconditioned the last steps.
    mean_prediction
        The mean prediction on all rows so far, in a state that has no `term_mean` to give it.
    """

    column_statistics: ColumnStatistics
    normalization: Normalization
    penalty_scaling: PenaltyScaling
    term_weight: float
    term_mean: Array
    term_scatter: Array
    term_offset: Array
    term_scale: Array
    coefficients: Array
    average_coefficients: Array
    applied_l1: Array
    step_count: float
    averaged_step_count: float
    cumulative_step_size: float
    seed: int
    loss_curve: tuple[float, ...]
    epsilon: float
    residual_scale: float = 0.0
    gram_matrix: Array | None = None
    mean_prediction: float | None = None

    def get_reported_iterate(self) -> Array:
        """Return the average if there is one, and otherwise the current iterate."""
        return self.average_coefficients if self.averaged_step_count else self.coefficients

    def without_statistics(self) -> "SGDState":
        """Return a state without term statistics, which can disclose a row. SGD resumes from it."""
        if not self.term_weight:
            return self
        iterates = np.array([self.coefficients, self.average_coefficients]) * self.term_scale
        reported = self.get_reported_iterate() * self.term_scale
        normalized_mean = reported @ (self.term_mean - self.term_offset)
        normalization = self.normalization
        mean = normalization.target_origin + normalized_mean / normalization.target_scale
        # Terms have offsets only with an intercept, whose column is the first.
        iterates[:, 0] -= iterates @ self.term_offset
        zeros = np.zeros(len(self.term_mean))
        return self._replace(
            term_weight=0.0,
            term_mean=zeros,
            term_scatter=zeros,
            term_offset=zeros,
            term_scale=np.ones(len(zeros)),
            coefficients=iterates[0],
            average_coefficients=iterates[1],
            gram_matrix=None,
            mean_prediction=float(mean[0]),
        )
