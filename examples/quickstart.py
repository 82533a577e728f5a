"""Fit a noisy curve, let cross-validation choose the degree, and read the result."""

import numpy as np

import polyreg

rng = np.random.default_rng(0)
x = rng.uniform(-3, 3, 2000)
y = 1 - 2 * x + 0.5 * x**3 + rng.normal(0, 0.5, len(x))

model = polyreg.PolynomialRidgeCV(degrees=range(1, 7)).fit(x[:1500], y[:1500])

print("degree:", model.degree_)
print(model.equation(digits=3))
print(f"R^2 on new rows: {model.score(x[1500:], y[1500:]):.3f}")
