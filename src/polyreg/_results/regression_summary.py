"""The table of estimates and tests that `PolynomialRegression.summary` returns."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.validation import check_option
from .inference import Inference, check_level
from .inference_record import Aliases
from .report import Report, ReportTable

COLUMN_FORMATS = {
    "estimate": ".8g",
    "stderr": ".4g",
    "t": ".4g",
    "p": ".3g",
    "lower": ".6g",
    "upper": ".6g",
}
MAX_PRINTED_ALIAS_COUNT = 6


def format_reported_terms(inference: Inference) -> list[str]:
    """Return the names of the intercept, if there is one, and of the user's terms."""
    terms = inference.terms
    names = terms.format_names(inference.schema.get_display_names())
    return ["intercept", *names] if terms.has_intercept else names


class RegressionSummary(Report):
    """Estimates and tests of a least-squares fit. Print it, or show it in a notebook.

    If `y` was 2-D, the numeric attributes other than `rows` and `dof` have a leading axis of
    targets.

    Attributes
    ----------
    terms : list of str
        The intercept, if there is one, and then the terms.
    estimate, stderr, t, p, lower, upper : ndarray, with one value for each term
        All but `estimate` are NaN for a dependent term. `t` and `p` are NaN for a coefficient that
        the fixed points determine.
    aliases : dict of str to list of str
        For each dependent term, the terms of which it is a linear combination on the fitted rows.
        The list is empty for a term that is zero in every row.
    r2, adjusted_r2 : float
    is_centered : bool
        Whether R² and F compare the fit with the mean of `y`. They compare it with 0 if there is
        no intercept, and the terms do not span a constant.
    f, f_p : float
        The test of all terms. NaN under fixed points, which exclude the constant model.
    aic, bic, residual_std : float
    rows, dof : int
        The rows with a positive weight, and the residual degrees of freedom.
    targets : list
        The column labels of `y` or, if it had none, the column indices.
    """

    # The defaults are those of a summary that was pickled in format 1.
    units = "original"
    _is_sigma_known = False
    _has_fixed_points = False

    def __init__(self, inference: Inference, *, level: Any, units: str) -> None:
        super().__init__(inference.target_schema)
        self.level = check_level(level)
        self.units = check_option("units", units, ("original", "coded"))
        self.terms = format_reported_terms(inference)
        self.rows = inference.column_statistics.row_count
        self.dof = inference.residual_dof
        self.is_centered = inference.spans_constant
        self._is_sigma_known = inference.is_sigma_known

        columns = inference.reported_columns
        estimate, stderr, aliases = _get_effects(inference, units)
        estimate = estimate[:, columns]
        stderr = stderr[:, columns]
        names = dict(zip(columns, self.terms, strict=True))
        self._term_aliases = [
            [names[alias] for alias in aliases[column]] if column in aliases else None
            for column in columns
        ]
        self.aliases = {
            name: term_aliases
            for name, term_aliases in zip(self.terms, self._term_aliases, strict=True)
            if term_aliases is not None
        }
        self._has_fixed_points = inference.constraint_count > 0
        with np.errstate(all="ignore"):
            t = estimate / stderr
        if self._has_fixed_points:
            t[stderr == 0] = np.nan
        half_width = inference.compute_critical_value(self.level) * stderr
        self.estimate = self._squeeze(estimate)
        self.stderr = self._squeeze(stderr)
        self.t = self._squeeze(t)
        self.p = self._squeeze(inference.compute_t_test_p(t))
        self.lower = self._squeeze(estimate - half_width)
        self.upper = self._squeeze(estimate + half_width)
        self._set_goodness_of_fit(inference)

    def _set_goodness_of_fit(self, inference: Inference) -> None:
        row_count = self.rows
        residual_norms = inference.residual_norms
        total_norms = inference.compute_total_norms()
        model_dof = inference.parameter_count - self.is_centered
        with np.errstate(all="ignore"):
            unexplained = (residual_norms / total_norms) ** 2
            dof_ratio = (row_count - self.is_centered) / (self.dof or np.nan)
            f = np.full(len(unexplained), np.nan)
            if model_dof > 0 and not self._has_fixed_points:
                f = np.maximum(1 - unexplained, 0) * (total_norms / inference.error_std) ** 2
                f /= model_dof
            # Minus twice the Gaussian log-likelihood, at its maximum.
            if self._is_sigma_known:
                deviance = row_count * np.log(2 * np.pi) + residual_norms**2
            else:
                log_variance = 2 * np.log(residual_norms) - np.log(row_count)
                deviance = row_count * (np.log(2 * np.pi) + log_variance + 1)
            deviance -= inference.column_statistics.log_weight_sum
            self.adjusted_r2 = self._squeeze(1 - unexplained * dof_ratio)
        self.r2 = self._squeeze(1 - unexplained)
        self.f = self._squeeze(f)
        self.f_p = self._squeeze(inference.compute_f_test_p(f, model_dof))
        self.aic = self._squeeze(deviance + 2 * inference.parameter_count)
        self.bic = self._squeeze(deviance + np.log(row_count) * inference.parameter_count)
        self.residual_std = self._squeeze(inference.residual_std)

    def to_frame(self) -> Any:
        """Convert the table of terms to pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by term, or by target and term if `y` was 2-D. The columns are `estimate`,
            `stderr`, `t`, `p`, `lower`, `upper` and `aliases`.
        """
        columns = {name: getattr(self, name) for name in COLUMN_FORMATS}
        aliases = [", ".join(names or ()) for names in self._term_aliases]
        return self._make_frame(
            "term", self.terms, columns | {"aliases": np.array(aliases, object)}
        )

    def _make_table(self, index: tuple[int, ...]) -> ReportTable:
        header = ["coded term" if self.units == "coded" else "term", "estimate", "std error"]
        header += ["z" if self._is_sigma_known else "t", "p"]
        header += [f"{50 + sign * 50 * self.level:.6g}%" for sign in (-1, 1)]
        rows = []
        for term_index, (name, aliases) in enumerate(
            zip(self.terms, self._term_aliases, strict=True)
        ):
            cells = [
                format(getattr(self, column)[index][term_index], number_format)
                for column, number_format in COLUMN_FORMATS.items()
            ]
            if aliases is not None:
                cells = ["0", _describe_dependence(aliases)]
            elif self._has_fixed_points and self.stderr[index][term_index] == 0:
                cells = [cells[0], "fixed"]
            rows.append([name, *cells])
        r2_name = "R²" if self.is_centered else "uncentered R²"
        goodness_of_fit = (
            f"{r2_name} {self.r2[index]:.6f}, adjusted {r2_name} {self.adjusted_r2[index]:.6f}"
        )
        if not np.isnan(self.f[index]):
            goodness_of_fit += f", F {self.f[index]:.6g} (p {self.f_p[index]:.3g})"
        footer = [
            f"{self.rows:,} rows, residual std {self.residual_std[index]:.6g} "
            f"on {self.dof:,} degrees of freedom",
            goodness_of_fit,
            f"AIC {self.aic[index]:.6g}, BIC {self.bic[index]:.6g}",
        ]
        return ReportTable(header, rows, footer)


def _get_effects(inference: Inference, units: str) -> tuple[Array, Array, Aliases]:
    """Return the estimates, standard errors and aliases of all columns, in `units`."""
    if units == "original":
        return inference.polynomial.raw_coefficients, inference.stderr, inference.aliases
    if inference.coded_effects is None:
        raise ValueError(
            'units="coded" shifts the inputs, which would add terms that this model lacks: it '
            "needs an intercept, and every divisor of each term (a and b for the term a b)"
        )
    return inference.coded_effects


def _describe_dependence(aliases: list[str]) -> str:
    if not aliases:
        return "dependent"
    text = f"dependent: aliased with {', '.join(aliases[:MAX_PRINTED_ALIAS_COUNT])}"
    omitted_count = len(aliases) - MAX_PRINTED_ALIAS_COUNT
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
