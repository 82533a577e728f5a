"""Regression diagnostics in closed form: no fit is repeated with a row left out.

With weight w, residual r and leverage h = w ‖U⁻ᵀφ‖², leaving out a row changes its residual to
d = r / (1 - h), and lowers the residual sum of squares by w r d. From these follow

- PRESS, Σ w d²;
- the externally studentized residual, r sqrt(w / (1 - h)) / s, with s estimated without the row;
- Cook's distance, w d² h / (p σ²), for p parameters;
- MacKinnon and White's HC3 covariance, G⁻¹ (Σ (w d)² φφᵀ) G⁻¹, where G is the Gram matrix.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._gram.moment_plan import get_moment_plan
from .._gram.row_passes import sum_moments
from .._utils.arrays import Array
from .._utils.double_double import get_plane_count, is_double_double
from .._utils.tolerances import EPSILON
from .covariance import compute_column_norms
from .inference import Inference
from .lack_of_fit import LackOfFit, compute_lack_of_fit
from .regression_summary import format_reported_terms
from .report import Report, ReportTable

# Nanoseconds for each row.
INFLUENCE_COST_PER_TARGET = 5
INFLUENCE_COST_PER_COEFFICIENT = 0.08
# Float64 evaluates the polynomial to 1e-12 of the targets or better. Residuals below this fraction
# of the targets would keep under eight digits, and are computed in double-double.
MIN_FLOAT64_RESIDUAL_FRACTION = 1e-4
# A leverage within this multiple of its error estimate of 1 is taken as 1.
LEVERAGE_ERROR_MARGIN = 64
# The rows given must reproduce the fit's sums to this relative error, a hundred times the largest
# error of an accepted factor. Residual norms may also differ by the roundoff of the targets.
ROW_MATCH_TOLERANCE = 1e-6
RESIDUAL_ROUNDOFF_FRACTION = 1e-10
# HC3 squares the condition number even where the fit used QR. It must keep six digits.
MAX_SANDWICH_ERROR = 1e-6
PRINTED_ROW_COUNT = 5
FINGERPRINT_WORD_COUNT = 2
TARGET_MEASURE_COUNT = 4  # the fields of RowInfluence that have a row for each target


class RowInfluence(NamedTuple):
    """The outputs of the kernel. The 2-D arrays have shape (targets, rows)."""

    leverage: Array
    residuals: Array
    studentized_residuals: Array
    cooks_distance: Array
    sandwich_weights: Array  # (w d)², for the normalized targets
    fingerprints: Array  # equal for rows with equal inputs


class Diagnostics(Report):
    """Influence measures and checks of a least-squares fit. Print it, or show it in a notebook.

    If `y` was 2-D, the numeric attributes other than `leverage` and the degrees of freedom have a
    leading axis of targets. A row of leverage 1 cannot be left out: it has NaN for its studentized
    residual and Cook's distance, and makes `press`, `predicted_r2` and `hc3_stderr` NaN.

    Attributes
    ----------
    residuals : ndarray of shape (rows,)
        The observed minus the fitted values.
    leverage : ndarray of shape (rows,)
        The diagonal of the hat matrix.
    studentized_residuals : ndarray of shape (rows,)
        Each residual divided by its standard error, with σ estimated from the other rows.
    cooks_distance : ndarray of shape (rows,)
    row_labels : sequence
        The index of `X` if it came from pandas, and otherwise the row numbers.
    press : float
        The weighted sum of the squared leave-one-out residuals.
    predicted_r2 : float
        R² with `press` in place of the residual sum of squares.
    terms : list of str
        The intercept, if there is one, and then the terms.
    hc3_stderr : ndarray, with one value for each of `terms`
        Standard errors that do not assume equal variances.
    lack_of_fit_f, lack_of_fit_p : float
        The F test of the model against the means of rows with equal inputs. NaN unless some rows
        repeat, and there are more distinct rows than parameters.
    lack_of_fit_dof, pure_error_dof : int
        The degrees of freedom of that test.
    targets : list
        The column labels of `y` or, if it had none, the column indices.
    """

    def __init__(self, inference: Inference, dataset: Dataset, row_labels: Any = None) -> None:
        super().__init__(inference.target_schema)
        assert dataset.targets is not None
        inference.target_schema.check_columns(dataset.targets, allow_renaming=True)
        influence, press_norms = _compute_influence(inference, dataset)
        self.row_labels = range(dataset.row_count) if row_labels is None else row_labels
        self._is_centered = inference.spans_constant
        self.terms = format_reported_terms(inference)
        squeeze = inference.target_schema.squeeze_target_axis
        self.leverage = influence.leverage
        self.residuals = squeeze(influence.residuals)
        self.studentized_residuals = squeeze(influence.studentized_residuals)
        self.cooks_distance = squeeze(influence.cooks_distance)
        with np.errstate(all="ignore"):
            self.press = squeeze(press_norms**2)
            self.predicted_r2 = squeeze(1 - (press_norms / inference.compute_total_norms()) ** 2)
        hc3_stderr = np.full((len(press_norms), inference.terms.column_count), np.nan)
        for index in np.flatnonzero(~np.isnan(press_norms)):
            stderr = _compute_sandwich_stderr(inference, dataset, influence.sandwich_weights[index])
            hc3_stderr[index] = stderr / inference.polynomial.normalization.target_scale[index]
        self.hc3_stderr = squeeze(hc3_stderr[:, inference.reported_columns])

        # The lack-of-fit test is deferred, so it keeps its own copy of the weights.
        self._influence = influence
        self._parameter_count = inference.parameter_count
        self._target_scale = inference.polynomial.normalization.target_scale
        self._weights = None
        if dataset.weights is not None:
            self._weights = dataset.weights.blocks[0].reshape(-1).astype(float)

    @cached_property
    def _lack_of_fit(self) -> LackOfFit:
        return compute_lack_of_fit(
            self._influence.residuals * self._target_scale[:, None],
            self._influence.fingerprints,
            weights=self._weights,
            parameter_count=self._parameter_count,
        )

    @property
    def lack_of_fit_f(self) -> Any:
        return self._squeeze(self._lack_of_fit.f)

    @property
    def lack_of_fit_p(self) -> Any:
        return self._squeeze(self._lack_of_fit.p)

    @property
    def lack_of_fit_dof(self) -> int:
        return self._lack_of_fit.dof

    @property
    def pure_error_dof(self) -> int:
        return self._lack_of_fit.pure_error_dof

    def to_frame(self) -> Any:
        """Convert the measures of each row to pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by row (as `X` was, if it came from pandas), or by target and row if `y` was
            2-D. The columns are `residual`, `leverage`, `studentized_residual` and
            `cooks_distance`.
        """
        columns = {
            "residual": self.residuals,
            "leverage": self.leverage,
            "studentized_residual": self.studentized_residuals,
            "cooks_distance": self.cooks_distance,
        }
        return self._make_frame("row", self.row_labels, columns)

    def _make_table(self, index: tuple[int, ...]) -> ReportTable:
        distances = self.cooks_distance[index]
        columns = (
            self.residuals[index],
            self.leverage,
            self.studentized_residuals[index],
            distances,
        )
        rows = [
            [str(self.row_labels[row]), *(f"{values[row]:.4g}" for values in columns)]
            for row in find_largest_indices(distances, PRINTED_ROW_COUNT)
        ]
        r2_name = "predicted R²" if self._is_centered else "uncentered predicted R²"
        footer = [
            f"the {len(rows)} most influential of {len(distances):,} rows",
            f"PRESS {self.press[index]:.6g}, {r2_name} {self.predicted_r2[index]:.6f}",
        ]
        if np.isnan(self.press[index]):
            footer[-1] = "PRESS is undefined, since a row has leverage 1"
        if self.pure_error_dof <= 0:
            footer.append("lack of fit is not tested, since no rows have equal inputs")
        elif self.lack_of_fit_dof <= 0:
            footer.append("lack of fit is not tested, since the model fits every distinct row")
        else:
            footer.append(
                f"lack of fit F {self.lack_of_fit_f[index]:.6g} on {self.lack_of_fit_dof:,} and "
                f"{self.pure_error_dof:,} degrees of freedom (p {self.lack_of_fit_p[index]:.3g})"
            )
        header = ["row", "residual", "leverage", "studentized", "Cook's distance"]
        return ReportTable(header, rows, footer)


def find_largest_indices(values: Array, count: int) -> list[int]:
    """Return the indices of the `count` largest values in descending order, with NaN first."""
    keys = np.where(np.isnan(values), -np.inf, -values)
    indices = np.argpartition(keys, min(count, len(keys)) - 1)[:count]
    return sorted(indices.tolist(), key=lambda index: (keys[index], index))


def _allocate_influence(target_count: int, row_count: int) -> RowInfluence:
    """Allocate the outputs together: NumPy gives a large array huge pages, which fault less."""
    block = np.empty((1 + FINGERPRINT_WORD_COUNT + TARGET_MEASURE_COUNT * target_count, row_count))
    leverage, fingerprints, measures = np.split(block, [1, 1 + FINGERPRINT_WORD_COUNT])
    residuals, studentized, cooks_distance, sandwich = np.split(measures, TARGET_MEASURE_COUNT)
    return RowInfluence(
        leverage=leverage[0],
        residuals=residuals,
        studentized_residuals=studentized,
        cooks_distance=cooks_distance,
        sandwich_weights=sandwich,
        fingerprints=fingerprints.view(np.uint64).reshape(row_count, FINGERPRINT_WORD_COUNT),
    )


def _compute_influence(inference: Inference, dataset: Dataset) -> tuple[RowInfluence, Array]:
    """Run the kernels. Also returns the square root of each target's PRESS."""
    polynomial = inference.polynomial
    target_scale = polynomial.normalization.target_scale
    factorization = inference.covariance.factorization
    influence = _allocate_influence(polynomial.target_count, dataset.row_count)
    inference.covariance.fill_prediction_variance(dataset, influence.leverage)
    residual_norms = inference.residual_norms * target_scale
    target_norms = factorization.norms[inference.terms.column_count :]
    is_nearly_exact = bool(np.any(residual_norms < MIN_FLOAT64_RESIDUAL_FRACTION * target_norms))
    plane_count = get_plane_count(polynomial.use_double_double or is_nearly_exact)
    coefficients = polynomial.coefficients[:plane_count]
    leverage_error = max(factorization.error_estimate, EPSILON * inference.terms.column_count)
    dataset.check_not_empty()
    sums = dataset.sum_chunks(
        _kernels.compute_influence,
        (
            polynomial.normalization.array,
            inference.terms.basis.tree,
            coefficients,
            (inference.error_std * target_scale) ** 2,
            np.inf if inference.is_sigma_known else inference.residual_dof,
            inference.parameter_count,
            LEVERAGE_ERROR_MARGIN * leverage_error,
            *influence,
        ),
        cost_per_row=INFLUENCE_COST_PER_TARGET * polynomial.target_count
        + INFLUENCE_COST_PER_COEFFICIENT * coefficients.size * plane_count,
    )[0]
    residual_squares, press, row_counts = sums

    with np.errstate(invalid="ignore"):
        norm_errors = np.abs(np.sqrt(residual_squares) - residual_norms)
    max_errors = ROW_MATCH_TOLERANCE * residual_norms + RESIDUAL_ROUNDOFF_FRACTION * target_norms
    trace_error = abs(influence.leverage.sum() - inference.parameter_count)
    if not (
        row_counts[0] == inference.column_statistics.row_count
        and np.all(norm_errors <= max_errors)
        and trace_error <= ROW_MATCH_TOLERANCE * factorization.rank
    ):
        dataset.check_values()
        raise ValueError(
            "diagnostics need the X, y and sample_weight that the model was fitted on, but these "
            "give another number of rows, residual sum of squares or total leverage"
        )
    return influence, np.sqrt(press) / target_scale


def _compute_sandwich_stderr(inference: Inference, dataset: Dataset, weights: Array) -> Array:
    """Return the square root of the diagonal of G⁻¹ (Σ weights φφᵀ) G⁻¹, in the user's inputs."""
    covariance = inference.covariance
    factorization = covariance.factorization
    terms = inference.terms
    if not factorization.roundoff * factorization.condition_number <= MAX_SANDWICH_ERROR:
        return np.full(terms.column_count, np.nan)
    use_double_double = is_double_double(factorization.matrix)
    rows = Dataset(dataset.inputs, None, read_columns(weights, "weights"), dataset.executor)
    sums = sum_moments(rows, terms, covariance.normalization, use_double_double=use_double_double)
    gram = get_moment_plan(terms, 0).assemble_gram(sums.moments, use_double_double)
    gram = gram[:, : terms.column_count]
    # In the orthonormal basis the matrix is well conditioned, so the rest can be in float64.
    directions = covariance.directions
    if use_double_double:
        product = _kernels.multiply_by_transpose(directions, np.ascontiguousarray(gram))
        middle = _kernels.multiply_by_transpose(product, directions)[0]
    else:
        middle = directions[0] @ gram[0] @ directions[0].T
    norms = compute_column_norms(covariance.zero_origin_factor)
    unit_factor = covariance.zero_origin_factor / np.where(norms > 0, norms, 1)
    variances = np.maximum(((middle @ unit_factor) * unit_factor).sum(axis=0), 0)
    stderr = np.ldexp(np.sqrt(variances) * norms, inference.log2_scales)
    return np.where(covariance.independent_mask, stderr, np.nan)
