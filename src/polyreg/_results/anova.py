"""Sequential (type I) analysis of variance, degree by degree.

The columns of the factor U are ordered by degree, so the effects e = U c are the coordinates of the
fitted values in an orthonormal basis that grows degree by degree. The sum of squares that a degree
adds to the lower ones is Σ e² over its columns.
"""

from typing import Any

import numpy as np

from .. import _kernels
from .._utils.arrays import Array
from .inference import Inference, InferenceUnavailableError
from .report import Report, ReportTable
from .term_dependence import find_constant_degree

COLUMN_FORMATS = {"sum_of_squares": ".8g", "mean_square": ".6g", "f": ".6g", "p": ".3g"}


class AnovaTable(Report):
    """F tests of what each degree adds to the lower degrees. Print it, or show it in a notebook.

    If `y` was 2-D, the attributes other than `sources`, `dof` and `targets` have a leading axis of
    targets.

    Attributes
    ----------
    sources : list of str
        "degree 1", "degree 2", ... and last "residual".
    dof : ndarray, with one value for each source
        The number of independent terms of that degree; then the residual degrees of freedom.
    sum_of_squares, mean_square, f, p : ndarray, with one value for each source
        `f` and `p` are NaN for the residual, and for a degree without an independent term.
    targets : list
        The column labels of `y` or, if it had none, the column indices.
    """

    def __init__(self, inference: Inference) -> None:
        super().__init__(inference.target_schema)
        if inference.constraint_count:
            raise InferenceUnavailableError(
                "compute_anova needs a fit without fixed_points, since the lower degrees that it "
                "compares may be unable to pass through them"
            )
        degrees, dof, sums = _compute_sequential_sums(inference)
        self._is_centered = inference.spans_constant
        self.sources = [*(f"degree {degree}" for degree in degrees), "residual"]
        self.dof = np.append(dof, inference.residual_dof)
        # The tests use the normalized targets, whose squares cannot overflow or underflow.
        scale = inference.polynomial.normalization.target_scale[:, None]
        sums = np.column_stack([sums, (inference.residual_norms[:, None] * scale) ** 2])
        with np.errstate(all="ignore"):
            mean_squares = np.where(self.dof > 0, sums / self.dof, np.nan)
            f = mean_squares / (inference.error_std[:, None] * scale) ** 2
            self.sum_of_squares = self._squeeze(sums / scale / scale)
            self.mean_square = self._squeeze(mean_squares / scale / scale)
        f[:, -1] = np.nan
        self.f = self._squeeze(f)
        self.p = self._squeeze(inference.compute_f_test_p(f, self.dof))

    def to_frame(self) -> Any:
        """Convert the table to pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by source, or by target and source if `y` was 2-D. The columns are `dof`,
            `sum_of_squares`, `mean_square`, `f` and `p`.
        """
        columns = {name: getattr(self, name) for name in ("dof", *COLUMN_FORMATS)}
        return self._make_frame("source", self.sources, columns)

    def _make_table(self, index: tuple[int, ...]) -> ReportTable:
        rows = []
        for source_index, source in enumerate(self.sources):
            cells = [source, f"{self.dof[source_index]:,}"]
            for name, number_format in COLUMN_FORMATS.items():
                value = getattr(self, name)[index][source_index]
                cells.append("" if np.isnan(value) else format(value, number_format))
            rows.append(cells)
        footer = [] if self._is_centered else ["uncentered: the sums of squares are about 0"]
        return ReportTable(
            ["source", "dof", "sum of squares", "mean square", "F", "p"], rows, footer
        )


def _compute_sequential_sums(inference: Inference) -> tuple[list[int], Array, Array]:
    """Return the degrees that have terms, their numbers of terms, and the normalized sums."""
    factorization = inference.covariance.factorization
    terms = inference.terms
    count = terms.coefficient_count
    # Computed from the refined coefficients, the effects are more accurate than the factor's QᵀY.
    effects = _kernels.multiply_by_transpose(
        inference.polynomial.coefficients[:, :, :count].copy(),
        np.triu(factorization.matrix[:, :count, :count]),
    )[0]
    column_degrees = np.array([len(monomial) for monomial in terms.monomials[:count]], np.intp)
    independent_mask = factorization.independent_mask[:count]
    constant_degree = find_constant_degree(factorization)
    constant = factorization.matrix[0, :count, terms.constant_index]

    degrees = sorted(set(column_degrees.tolist()) - {0})
    dof = np.zeros(len(degrees), np.int64)
    sums = np.zeros((len(effects), len(degrees)))
    for index, degree in enumerate(degrees):
        degree_mask = column_degrees == degree
        dof[index] = np.count_nonzero(degree_mask & independent_mask) - (degree == constant_degree)
        added = np.where(degree_mask, effects, 0.0)
        if constant_degree is not None and degree <= constant_degree:
            # The implicit intercept enters first, so each model is taken together with it.
            added = _remove_component(effects, constant, column_degrees >= degree)
            if degree < constant_degree:
                added -= _remove_component(effects, constant, column_degrees > degree)
            else:
                added[:, column_degrees > degree] = 0
        sums[:, index] = (added**2).sum(axis=1) if dof[index] else 0
    return degrees, dof, sums


def _remove_component(effects: Array, direction: Array, mask: Array) -> Array:
    """Return the masked rows of `effects`, made orthogonal to the masked `direction`."""
    effects = effects * mask
    direction = direction * mask
    return np.asarray(effects - np.outer(effects @ direction, direction) / (direction @ direction))
