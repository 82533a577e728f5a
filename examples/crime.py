"""What scaling, ridge, lasso and degree 2 each do to a test score.

Usage: python crime.py crime.csv

The data is Michael Redmond's "Communities and Crime Unnormalized", from the UCI Machine Learning
Repository. Prepare a CSV with a header: a first column that says train or test, then the complete
numeric inputs, and violent crimes per population last.
"""

import sys

import numpy as np

from polyreg import PolynomialLasso, PolynomialRegression, PolynomialRidge

if len(sys.argv) != 2:
    sys.exit(__doc__)
cells = np.loadtxt(sys.argv[1], str, delimiter=",", skiprows=1, encoding="utf-8-sig")
train_mask = cells[:, 0] == "train"
X = cells[:, 1:-1].astype(float)
y = cells[:, -1].astype(float)

models = {
    "Least squares overfits": PolynomialRegression(1),
    "Ridge on raw inputs barely acts": PolynomialRidge(1, alpha=20, scaler=None),
    "Scaled, the same ridge helps": PolynomialRidge(1, alpha=20, scaler="minmax"),
    "Lasso does better with few inputs": PolynomialLasso(1, alpha=2, scaler="minmax"),
    "Degree 2 adds a little more": PolynomialRidge(2, alpha=20, scaler="minmax"),
}
for description, model in models.items():
    model.fit(X[train_mask], y[train_mask])
    print(
        f"{description:34} R^2 train {model.score(X[train_mask], y[train_mask]):.6f}, "
        f"test {model.score(X[~train_mask], y[~train_mask]):.6f}; "
        f"{np.count_nonzero(model.scaled_coef_)} terms"
    )
