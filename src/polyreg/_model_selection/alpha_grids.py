"""The alphas that are scored for one degree: those that the user lists, or an adaptive default.

A default grid starts as a geometric sequence over the usual range. It is then extended for as long
as its validation errors suggest that a better alpha lies beyond an end.
"""

from math import ceil, inf, isclose, log10, sqrt

import numpy as np

from .._data.column_statistics import ColumnStatistics
from .._solvers.lasso_gram import AlphaGrid
from .._solvers.problem import Problem
from .._utils.arrays import Array
from .._utils.tolerances import CONSTANT_COLUMN_TOLERANCE, EPSILON

# Predictions are guaranteed to twelve digits, so smaller residuals do not distinguish two fits.
EXACT_FIT_RELATIVE_RESIDUAL = 1e-12
# A smaller relative change of the validation error is below its sampling error, sqrt(2 / rows), for
# up to a million rows.
MIN_SIGNIFICANT_IMPROVEMENT = 1e-3
# Ten times the bound on the roundoff of a validation error.
MIN_RESOLVED_IMPROVEMENT = 1e-8
MAX_EXTENSION_COUNT = 16
MAX_TERM_SIZE = 1e70  # its square times a total weight cannot overflow
MIN_ALPHA = 1e-290
MAX_ALPHA = 1e290

# Ridge shrinks a term with sum of squares s by s / (s + alpha). Its grid runs from a negligible
# shrinkage of the smallest term to a strong one of the largest.
RIDGE_MIN_RELATIVE_ALPHA = 1e-9
RIDGE_MAX_RELATIVE_ALPHA = 10
RIDGE_ALPHAS_PER_DECADE = 2
MAX_INITIAL_RIDGE_ALPHA_COUNT = 81
RIDGE_EXTENSION_DECADES = 3

# The initial lasso grid is that of glmnet.
LASSO_ALPHA_COUNT = 100
TALL_LASSO_ALPHA_MIN_RATIO = 1e-4
WIDE_LASSO_ALPHA_MIN_RATIO = 1e-2
LASSO_EXTENSION_ALPHAS_PER_DECADE = 8
LASSO_TREND_DECADES = 0.5  # the distance over which the slope at the end is measured
MIN_LASSO_EXTENSION_DECADES = 0.3
MAX_LASSO_EXTENSION_DECADES = 4
# On collinear terms, the lasso's validation error can rise for a decade and then fall again. The
# grid runs past its best alpha by this fraction of the decades that led to it, up to a limit.
LASSO_LOOKAHEAD_FRACTION = 1 / 3
MAX_LASSO_LOOKAHEAD_DECADES = 2


def get_error_scale(statistics: ColumnStatistics) -> float:
    """Return the factor of y in which errors are computed, so that their squares stay in range."""
    return float(statistics.normalization.target_scale.min())


def compute_exact_fit_error(statistics: ColumnStatistics) -> float:
    """Return the scaled mean squared error at and below which all fits are equally good."""
    targets = slice(statistics.normalization.input_count, None)
    magnitudes = np.maximum(statistics.maximum[targets], -statistics.minimum[targets])
    residuals = np.maximum(
        CONSTANT_COLUMN_TOLERANCE * magnitudes,
        EXACT_FIT_RELATIVE_RESIDUAL * statistics.std[targets],
    )
    residuals *= get_error_scale(statistics)
    return float(residuals @ residuals) / len(residuals)


def _compute_scaled_std(problem: Problem, statistics: ColumnStatistics) -> Array:
    """Return the standard deviation of each input after the scaler, or 1 if it is constant."""
    _, divisor = statistics.compute_scaler(problem.scaler)
    scaled_std = np.where(statistics.constant_mask, 1, statistics.std / divisor)
    return scaled_std[: problem.terms.input_count]


def _estimate_term_sizes(problem: Problem, statistics: ColumnStatistics) -> Array:
    """Estimate the standard deviation of each scaled term, from those of its inputs."""
    if problem.scale_terms:
        return np.ones(1)
    sizes = problem.terms.basis.evaluate_terms(_compute_scaled_std(problem, statistics))
    return np.asarray(np.clip(sizes, 1 / MAX_TERM_SIZE, MAX_TERM_SIZE))


class ValidationCurve:
    """The validation errors of one problem, at a fixed list of alphas.

    Attributes
    ----------
    pending_alphas : ndarray
        The alphas to score next; empty when the curve is complete.
    alphas : ndarray of shape (alphas,)
    errors : ndarray of shape (alphas, splits)
        The scaled mean squared errors; infinite where a fit is too ill-conditioned.
    is_truncated : bool
        Whether the grid had to end although a better alpha may lie beyond it.
    """

    is_extensible = False

    def __init__(self, problem: Problem, alphas: Array) -> None:
        self.problem = problem
        self.pending_alphas = alphas
        self.alphas = np.empty(0)
        self.errors = np.empty((0, 0))
        self.is_truncated = False

    def record_errors(self, errors: Array) -> None:
        """Store the errors of `pending_alphas`."""
        self.alphas = self.pending_alphas
        self.errors = errors
        self.pending_alphas = np.empty(0)


class _AdaptiveCurve(ValidationCurve):
    """A curve whose alphas are sorted, and which a subclass extends."""

    is_extensible = True
    is_descending: bool

    def __init__(self, problem: Problem, alphas: Array, statistics: ColumnStatistics) -> None:
        super().__init__(problem, alphas)
        self._exact_fit_error = compute_exact_fit_error(statistics)
        self._extension_count = 0

    def _propose_alphas(self, mean_errors: Array) -> Array:
        """Return the alphas beyond the ends that are worth scoring, if any."""
        raise NotImplementedError

    def record_errors(self, errors: Array) -> None:
        """Store the errors of `pending_alphas`, and choose the next ones."""
        solved_mask = np.isfinite(errors).all(axis=1)
        if len(self.alphas):
            alphas = np.concatenate([self.alphas, self.pending_alphas[solved_mask]])
            order = np.argsort(-alphas if self.is_descending else alphas)
            self.alphas = alphas[order]
            self.errors = np.concatenate([self.errors, errors[solved_mask]])[order]
        else:
            super().record_errors(errors)
        self._plan_extension(can_extend=bool(solved_mask.all()))

    def _plan_extension(self, *, can_extend: bool) -> None:
        self.pending_alphas = np.empty(0)
        mean_errors = self.errors.mean(axis=1)
        is_complete = mean_errors.min() <= self._exact_fit_error
        if is_complete or self.problem.terms.degree == 0 or not np.isfinite(mean_errors).all():
            return
        alphas = self._propose_alphas(mean_errors)
        is_in_range = np.all((alphas == 0) | ((alphas > MIN_ALPHA) & (alphas < MAX_ALPHA)))
        if can_extend and is_in_range and self._extension_count < MAX_EXTENSION_COUNT:
            self.pending_alphas = alphas
            self._extension_count += 1
        else:
            self.is_truncated = bool(alphas.any())


class RidgeCurve(_AdaptiveCurve):
    """The default grid of ridge: ascending, and extended at either end."""

    is_descending = False

    def __init__(self, problem: Problem, statistics: ColumnStatistics) -> None:
        scaled_std = _compute_scaled_std(problem, statistics)
        if scaled_std.min() < 1 / MAX_TERM_SIZE and not problem.scale_terms:
            raise ValueError(
                f"input {scaled_std.argmin()} has the standard deviation {scaled_std.min():.3g}, "
                "which is too small for the default alphas: use a scaler, or give alphas"
            )
        term_squares = statistics.total_weight * _estimate_term_sizes(problem, statistics) ** 2
        first_alpha = RIDGE_MIN_RELATIVE_ALPHA * term_squares.min()
        last_alpha = RIDGE_MAX_RELATIVE_ALPHA * term_squares.max()
        step_count = round(RIDGE_ALPHAS_PER_DECADE * (log10(last_alpha) - log10(first_alpha)))
        alpha_count = min(step_count + 1, MAX_INITIAL_RIDGE_ALPHA_COUNT)
        super().__init__(problem, np.geomspace(first_alpha, last_alpha, alpha_count), statistics)
        target_std = statistics.std[problem.terms.input_count :] * get_error_scale(statistics)
        self._target_variance = float(target_std @ target_std) / len(target_std)
        if statistics.row_count < problem.terms.coefficient_count:
            # Only repeated rows let a wide fit validate this well. They make its dual singular, so
            # that smaller alphas would be slow, and R² is 1 to float64 precision already.
            self._exact_fit_error = max(self._exact_fit_error, EPSILON * self._target_variance)

    def _propose_alphas(self, mean_errors: Array) -> Array:
        steps = np.arange(1, RIDGE_EXTENSION_DECADES * RIDGE_ALPHAS_PER_DECADE + 1)
        factors = 10.0 ** (steps / RIDGE_ALPHAS_PER_DECADE)
        extensions = [np.empty(0)]
        if _is_improving(*mean_errors[:3].tolist()):
            extensions.append(self.alphas[0] / factors)
        # Extrapolation to an outlier can keep every fit worse than the mean of y, the limit
        # of large alphas, until alpha outweighs that outlier's terms.
        has_converged = isclose(
            mean_errors[-1], mean_errors[-2], rel_tol=MIN_SIGNIFICANT_IMPROVEMENT
        )
        is_worse_than_limit = mean_errors.min() > self._target_variance and not has_converged
        if is_worse_than_limit or _is_improving(*mean_errors[:-4:-1].tolist()):
            extensions.append(self.alphas[-1] * factors)
        return np.concatenate(extensions)


def _is_improving(end_error: float, second_error: float, third_error: float) -> bool:
    """Return whether the error falls significantly, or ever faster, toward an end of a ridge grid.

    A direction whose sum of squares s is far below alpha lowers the error in proportion to
    s / alpha: slightly, but by more at each step. A converged curve changes by less at each step.
    """
    improvement = second_error - end_error
    if improvement > third_error - second_error:
        return improvement > MIN_RESOLVED_IMPROVEMENT * end_error
    return improvement > MIN_SIGNIFICANT_IMPROVEMENT * end_error


class LassoCurve(_AdaptiveCurve):
    """The default grid of the lasso: descending from alpha_max, and extended downward."""

    is_descending = True

    def __init__(
        self, problem: Problem, statistics: ColumnStatistics, *, alpha_max: float, alpha_count: int
    ) -> None:
        self._is_wide = statistics.row_count < problem.terms.column_count
        min_ratio = WIDE_LASSO_ALPHA_MIN_RATIO if self._is_wide else TALL_LASSO_ALPHA_MIN_RATIO
        alphas = AlphaGrid(alpha_count, min_ratio).make_alphas(alpha_max)
        super().__init__(problem, alphas, statistics)
        # A term enters the model when its covariance with the residuals exceeds the L1 penalty. The
        # standard error of that covariance is the term's size times the RMSE / sqrt(rows).
        term_sizes = _estimate_term_sizes(problem, statistics)
        divisor = sqrt(statistics.row_count) * problem.l1_ratio * get_error_scale(statistics)
        self._noise_alpha_per_rmse = float(term_sizes.min()) / divisor
        target_std = float(statistics.std[problem.terms.input_count :].max())
        if self._is_wide and target_std:
            # High powers can be k times larger than estimated, and alpha_max bounds k from below.
            # They enter first and substitute for the small terms, whose remaining covariance with
            # the residuals is then about k times smaller.
            size_ratio = alpha_max * problem.l1_ratio / target_std / float(term_sizes.max())
            self._noise_alpha_per_rmse /= max(size_ratio, 1)
        self._least_squares_error: float | None = None

    def record_errors(self, errors: Array) -> None:
        """Store the errors of `pending_alphas`. That of alpha = 0 only guides the extension."""
        if self.pending_alphas.any():
            super().record_errors(errors)
        else:
            self._least_squares_error = float(errors.mean())
            self._plan_extension(can_extend=True)

    def _propose_alphas(self, mean_errors: Array) -> Array:
        best_error = float(mean_errors.min())
        decades = self._count_missing_decades(mean_errors)
        if not decades:
            # The error can stay high until a nearly collinear term enters. Least squares, the limit
            # of the path, shows whether there is such a term.
            if self._is_wide:
                return np.empty(0)
            if self._least_squares_error is None:
                return np.zeros(1)
            if best_error > self._least_squares_error * (1 + MIN_SIGNIFICANT_IMPROVEMENT):
                decades = MAX_LASSO_EXTENSION_DECADES
        # The error falls at most as fast as alpha², so an exact fit is at least this far away.
        exact_fit_ratio = best_error / self._exact_fit_error if self._exact_fit_error else inf
        decades = min(decades, MAX_LASSO_EXTENSION_DECADES, log10(exact_fit_ratio) / 2 + 1)
        steps = np.arange(1, ceil(decades * LASSO_EXTENSION_ALPHAS_PER_DECADE) + 1)
        return np.asarray(self.alphas[-1] / 10.0 ** (steps / LASSO_EXTENSION_ALPHAS_PER_DECADE))

    def _count_missing_decades(self, mean_errors: Array) -> float:
        """Return by how many decades the grid is too short, according to its errors so far."""
        best_error = mean_errors.min()
        best_index = int(np.argmax(mean_errors <= best_error * (1 + MIN_SIGNIFICANT_IMPROVEMENT)))
        log_alphas = np.log10(self.alphas)
        distance = log_alphas[0] - log_alphas[best_index]
        lookahead = min(LASSO_LOOKAHEAD_FRACTION * distance, MAX_LASSO_LOOKAHEAD_DECADES)
        noise_alpha = max(sqrt(best_error) * self._noise_alpha_per_rmse, MIN_ALPHA)
        required_log_alpha = min(log_alphas[best_index] - lookahead, log10(noise_alpha))
        decades = float(log_alphas[-1] - required_log_alpha)
        earlier_errors = mean_errors[log_alphas >= log_alphas[-1] + LASSO_TREND_DECADES]
        significant_error = mean_errors[-1] * (1 + MIN_SIGNIFICANT_IMPROVEMENT)
        if len(earlier_errors) and significant_error < earlier_errors[-1]:
            decades = max(decades, 1)  # the error is still falling, even if it is not the lowest
        return decades if decades >= MIN_LASSO_EXTENSION_DECADES else 0.0
