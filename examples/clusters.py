"""A higher degree always fits the training rows better. That alone does not make a better model.

Three clusters of points follow no polynomial at all, yet R^2 keeps rising with the degree.
"""

import numpy as np

import polyreg
from polyreg.metrics import mean_absolute_error, mean_squared_error

rng = np.random.RandomState(0)
clusters = [([2, 2], [0.5, 0.5]), ([6, 6], [0.7, 0.7]), ([4, 8], [0.4, 0.6])]
x, y = np.vstack([rng.normal(center, std, (500, 2)) for center, std in clusters]).T

line = polyreg.PolynomialRegression(degree=1).fit(x, y)
print(line.equation(digits=4))
print(f"MSE {mean_squared_error(y, line.predict(x)):.9f}")
print(f"MAE {mean_absolute_error(y, line.predict(x)):.9f}")

# The high degrees extrapolate badly, even just outside the range of the data.
for degree in (1, 2, 5, 10, 15):
    model = polyreg.PolynomialRegression(degree).fit(x, y)
    extrapolated = model.predict([10])[0]
    print(
        f"degree {degree:2}: R^2 {model.score(x, y):.9f}, prediction at x = 10: {extrapolated:.3g}"
    )
