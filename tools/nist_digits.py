"""Print the correct digits on NIST's linear regression sets, for polyreg and other libraries.

Usage: python tools/nist_digits.py DATA_DIRECTORY

DATA_DIRECTORY/nist holds the eleven .dat files.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

import polyreg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.assertions import count_correct_digits
from support.datasets import NIST_DEGREES, load_nist_dataset

COEFFICIENT_COLUMNS = ["polyreg", "scikit-learn", "`np.polyfit`", "`Polynomial.fit`", "statsmodels"]
STANDARD_ERROR_COLUMNS = ["polyreg s.e.", "statsmodels s.e."]


def fit_all_libraries(X, y, degree, *, fit_intercept):
    """Return the estimates by column name, without the libraries that offer no such fit."""
    estimated = slice(0 if fit_intercept else 1, None)
    model = polyreg.PolynomialRegression(degree, fit_intercept=fit_intercept).fit(X, y)
    design = PolynomialFeatures(degree).fit_transform(X)
    sklearn_model = LinearRegression(fit_intercept=fit_intercept).fit(design[:, 1:], y)
    ols_result = sm.OLS(y, design[:, estimated]).fit()
    estimates = {
        "polyreg": np.r_[model.intercept_, model.coef_][estimated],
        "scikit-learn": np.r_[sklearn_model.intercept_, sklearn_model.coef_][estimated],
        "statsmodels": ols_result.params,
        "polyreg s.e.": np.r_[model.intercept_stderr_, model.coef_stderr_][estimated],
        "statsmodels s.e.": ols_result.bse,
    }
    if fit_intercept and X.shape[1] == 1:
        x = X[:, 0]
        estimates["`np.polyfit`"] = np.polyfit(x, y, degree)[::-1]
        estimates["`Polynomial.fit`"] = np.polynomial.Polynomial.fit(x, y, degree).convert().coef
    return estimates


def format_digits(estimate, certified):
    """Return the table cell for an estimate, which is empty for None."""
    if estimate is None:
        return ""
    return f"{max(0.0, count_correct_digits(estimate, certified)):.1f}"


def print_row(cells):
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |")


def main(data_directory):
    warnings.simplefilter("ignore")
    header = ["Set", *COEFFICIENT_COLUMNS, *STANDARD_ERROR_COLUMNS]
    print_row(header)
    print_row(["---"] * len(header))
    for name, degree in NIST_DEGREES.items():
        X, y, coefficients, standard_errors = load_nist_dataset(data_directory, name)
        estimates = fit_all_libraries(X, y, degree, fit_intercept=not name.startswith("NoInt"))
        cells = [name]
        for column in COEFFICIENT_COLUMNS:
            cells.append(format_digits(estimates.get(column), coefficients))
        for column in STANDARD_ERROR_COLUMNS:
            cells.append(format_digits(estimates[column], standard_errors))
        print_row(cells)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
