"""The sampling uncertainty of a least-squares fit: standard errors, tests and intervals.

Weights are precisions: a row has variance σ² / w. σ is estimated from the residuals, and tests use
the t and F distributions. With `absolute_sigma`, σ is 1, and they use the normal and χ² limits.
"""

from functools import cached_property
from typing import Any

import numpy as np

from .._data.conversion import read_weights
from .._data.dataset import Dataset
from .._solvers.normal_equations import NormalEquations
from .._solvers.problem import LeastSquaresInfo
from .._utils.arrays import Array
from .._utils.optional_imports import import_optional
from .._utils.validation import check_option, check_real
from .covariance import ConstrainedCovarianceFactor, CovarianceFactor, compute_column_norms
from .inference_record import Aliases, CodedEffects, InferenceRecord
from .state import ModelState
from .term_dependence import compute_null_space, find_constant_degree


class InferenceUnavailableError(ValueError, AttributeError):
    """As an AttributeError, it lets tools that list a model's attributes skip the property."""


def check_level(level: Any) -> float:
    """Check the parameter `level`, a confidence level."""
    return check_real("level", level, maximum=1, exclusive=True)


def make_inference_record(state: ModelState) -> InferenceRecord | None:
    """Return what `summary` needs without the Gram matrix, or None if the fit has no summary."""
    try:
        inference = state.get_derived(Inference)
        return InferenceRecord(
            stderr=inference.stderr,
            aliases=inference.aliases,
            coded_effects=inference.coded_effects,
            spans_constant=inference.spans_constant,
        )
    except InferenceUnavailableError:
        return None


class Inference:
    """The uncertainty of one fit. Each part is computed when it is first requested.

    Attributes
    ----------
    parameter_count : int
        The number of independent coefficients that the fixed points leave free.
    residual_norms, residual_std, error_std : ndarray of shape (targets,)
        In the units of `y`. `error_std` is the σ of standard errors: `residual_std`, or 1.
    reported_columns : list of int
        The column of the intercept, if there is one, and then those of the user's terms.
    """

    def __init__(self, state: ModelState) -> None:
        solution = state.solution
        info = solution.info
        self.schema = state.schema
        self.target_schema = state.target_schema
        self.problem = state.problem
        self.terms = state.problem.terms
        self.polynomial = solution.polynomial
        self.column_statistics = solution.column_statistics
        self.gram_statistics = solution.gram_statistics
        self.record = state.inference_record
        self.is_sigma_known = state.problem.absolute_sigma
        row_count = self.column_statistics.row_count
        row_count_error = InferenceUnavailableError(
            f"uncertainty needs more rows than coefficients, but there are {row_count} "
            f"rows for {self.terms.coefficient_count}"
        )
        if not isinstance(info, LeastSquaresInfo) or info.residual_norms is None:
            raise row_count_error
        if info.is_shape_active:
            raise InferenceUnavailableError(
                "standard errors and intervals are not defined while a shape constraint is active: "
                "the fit lies on the constraint's boundary, so its coefficients are not normally "
                "distributed. Fit without shape, or bootstrap the fit"
            )
        self.constraint_count = info.constraint_count
        self.parameter_count = info.rank - self.constraint_count
        self.residual_dof = row_count - self.parameter_count
        if self.residual_dof <= 0 and not self.is_sigma_known:
            raise row_count_error
        self.residual_norms = info.residual_norms / self.polynomial.normalization.target_scale
        self.residual_std: Array = self.residual_norms / np.sqrt(self.residual_dof or np.nan)
        self.error_std = self.residual_std
        if self.is_sigma_known:
            self.error_std = np.ones_like(self.residual_std)
        self.reported_columns = [self.terms.constant_index] * self.terms.has_intercept
        self.reported_columns += self.terms.column_indices.tolist()

    @cached_property
    def covariance(self) -> CovarianceFactor:
        """The factored covariance, which needs the Gram matrix."""
        if self.gram_statistics is None:
            raise InferenceUnavailableError(
                "this result needs the Gram matrix, which the model's file did not include: save "
                "the fitted model with include_statistics=True"
            )
        factorization = NormalEquations(self.problem, self.gram_statistics).factorize(0)
        if not self.constraint_count:
            return CovarianceFactor(factorization)
        assert self.problem.constraints is not None
        return ConstrainedCovarianceFactor(factorization, self.problem.constraints)

    @cached_property
    def spans_constant(self) -> bool:
        """Whether the model has an intercept, or its terms can represent one."""
        if self.record is not None:
            return self.record.spans_constant
        return find_constant_degree(self.covariance.factorization) is not None

    @cached_property
    def aliases(self) -> Aliases:
        """The aliases of each dependent term, in the units of the data."""
        if self.record is not None:
            return self.record.aliases
        zero_origin = np.zeros(self.terms.input_count)
        return compute_null_space(self.covariance, zero_origin).aliases

    @cached_property
    def log2_scales(self) -> Array:
        """The power of two that converts each coefficient from scaled inputs to the user's."""
        return self.terms.basis.compute_log2_scales(self.polynomial.normalization.input_scale)

    @cached_property
    def stderr(self) -> Array:
        """The standard errors, of shape (targets, columns); NaN where there is no estimate."""
        if self.record is not None:
            return self.record.stderr
        stderr = self._compute_stderr(self.covariance.zero_origin_factor)
        with np.errstate(over="ignore"):  # as the coefficients themselves may
            return np.asarray(np.ldexp(stderr, self.log2_scales))

    def _compute_stderr(self, factor: Array) -> Array:
        independent_mask = self.covariance.independent_mask
        norms = np.where(independent_mask, compute_column_norms(factor), np.nan)
        return np.asarray(self.error_std[:, None] * norms)

    @cached_property
    def coded_effects(self) -> CodedEffects | None:
        """The fit in inputs that span -1 to 1, or None if a shift would add terms."""
        if self.record is not None:
            return self.record.coded_effects
        terms = self.terms
        if not terms.is_translation_invariant:
            return None
        covariance = self.covariance
        normalization = self.polynomial.normalization
        minimum = self.column_statistics.minimum[: terms.input_count]
        maximum = self.column_statistics.maximum[: terms.input_count]
        center = minimum / 2 + maximum / 2
        half_width = (maximum / 2 - minimum / 2) * normalization.input_scale
        term_scales = terms.basis.evaluate_terms(half_width)
        null_space = compute_null_space(covariance, center)
        estimates = self.polynomial.shift_coefficients(center)[0]
        factor = null_space.eliminate_dependent_terms(covariance.compute_centered_factor(center))
        return CodedEffects(
            estimates=null_space.eliminate_dependent_terms(estimates) * term_scales,
            stderr=self._compute_stderr(factor) * term_scales,
            aliases=null_space.aliases,
        )

    def compute_covariance(self) -> Array:
        """Return the covariance matrix of `reported_columns` for each target."""
        factor = np.ldexp(self.covariance.zero_origin_factor, self.log2_scales)
        factor = factor[:, self.reported_columns]
        return np.asarray(self.error_std[:, None, None] ** 2 * (factor.T @ factor))

    def compute_critical_value(self, level: float) -> float:
        """Return the multiple of a standard error that gives a two-sided interval."""
        special = import_optional("scipy.special", extra="stats")
        if self.is_sigma_known:
            return float(-special.ndtri((1 - level) / 2))
        return float(-special.stdtrit(self.residual_dof, (1 - level) / 2))

    def compute_t_test_p(self, t: Array) -> Array:
        """Return the two-sided p values of estimates divided by their standard errors."""
        special = import_optional("scipy.special", extra="stats")
        if self.is_sigma_known:
            return np.asarray(2 * special.ndtr(-np.abs(t)))
        return np.asarray(2 * special.stdtr(self.residual_dof, -np.abs(t)))

    def compute_f_test_p(self, f: Array, dof: Array | int) -> Array:
        """Return the p values of mean squares on `dof` degrees of freedom, divided by σ²."""
        special = import_optional("scipy.special", extra="stats")
        if self.is_sigma_known:
            return np.asarray(special.chdtrc(dof, f * dof))
        return np.asarray(special.fdtrc(dof, self.residual_dof, f))

    def compute_total_norms(self) -> Array:
        """Return the weighted norm of each target: about its mean, if the terms span a constant."""
        statistics = self.column_statistics
        std = statistics.std if self.spans_constant else np.hypot(statistics.std, statistics.mean)
        return np.asarray(std[self.terms.input_count :] * np.sqrt(statistics.total_weight))

    def compute_noise_variance(self, dataset: Dataset, sample_weight: Any) -> Array | float:
        """Return the variance of a new observation at each row, divided by σ²."""
        weights = read_weights(sample_weight, dataset.row_count)
        if weights is None:
            if self.column_statistics.is_weighted:
                raise ValueError(
                    "the fit was weighted, so a prediction band needs the new rows' sample_weight"
                )
            return 1.0
        Dataset(dataset.inputs, weights=weights).check_values()
        values = weights.blocks[0].reshape(-1)
        if not values.all():
            weights.raise_invalid_value("a weight of zero", int(np.argmin(values)), 0)
        return np.asarray(1 / values.astype(float))

    def compute_interval(
        self, dataset: Dataset, *, level: Any, kind: str, sample_weight: Any
    ) -> tuple[Array, Array]:
        """Return the lower and upper limits of a pointwise band, shaped as the predictions."""
        critical_value = self.compute_critical_value(check_level(level))
        noise_variance: Array | float = 0.0
        if check_option("kind", kind, ("prediction", "confidence")) == "prediction":
            noise_variance = self.compute_noise_variance(dataset, sample_weight)
        predictions = self.polynomial.predict(dataset, is_1d=False)
        variance = self.covariance.compute_prediction_variance(dataset)
        variance += noise_variance
        half_width = np.sqrt(variance, out=variance)[:, None] * (critical_value * self.error_std)
        lower = predictions - half_width
        upper = np.add(predictions, half_width, out=predictions)
        return (lower[:, 0], upper[:, 0]) if self.target_schema.is_1d else (lower, upper)
