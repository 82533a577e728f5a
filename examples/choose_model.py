"""Choose degree and alpha by cross-validation, and see why the folds matter.

Usage: python choose_model.py concrete.csv

The data is I-Cheng Yeh's "Concrete Compressive Strength", from the UCI Machine Learning
Repository, saved as a CSV with a header: seven ingredients, age, and strength. Needs scikit-learn.
"""

import sys

import numpy as np
from sklearn.model_selection import GroupKFold

import polyreg

if len(sys.argv) != 2:
    sys.exit(__doc__)
table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, encoding="utf-8-sig")
X = table[:, :-1]
y = table[:, -1]


def print_selection(label, model):
    """Print the selected degree and alpha, and their validation error."""
    mse = -model.cv_results_["mean_test_score"].max()
    print(f"{label}: degree {model.degree_}, alpha {model.alpha_:g}, mean fold MSE {mse:.6f}")


model = polyreg.PolynomialRidgeCV(range(1, 5), alphas=np.logspace(-3, 3, 7), scale_terms=True)
print_selection("shuffled rows", model.fit(X, y))

# Each mix was tested at several ages. Shuffling puts one mix on both sides of a split, which
# rewards memorizing it. To predict new mixes, keep all rows of a mix in one fold.
mix_indices = np.unique(X[:, :7], axis=0, return_inverse=True)[1].ravel()
print_selection("whole mixes", model.set_params(cv=GroupKFold(5)).fit(X, y, groups=mix_indices))
