"""Draw quantile bands around a noisy curve, and flag its outliers.

Usage: python quantile_bands.py

Writes quantile_bands.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import polyreg

# The noise grows with the load, and every 25th reading is a fault of the sensor.
rng = np.random.default_rng(1)
load = np.linspace(0, 10, 500)
strain = 2 + 3 * load - 0.2 * load**2 + (0.4 + 0.04 * load) * rng.normal(size=500)
strain[12::25] -= 12

robust = polyreg.PolynomialRobust(2, loss="bisquare").fit(load, strain)
is_outlier = robust.compute_robust_weights(load, strain) == 0
print("least squares:", polyreg.PolynomialRegression(2).fit(load, strain).equation(digits=3))
print("bisquare:     ", robust.equation(digits=3))
print(f"{is_outlier.sum()} outliers, from row {np.argmax(is_outlier)}")

quantiles = polyreg.PolynomialQuantile(2, quantile=[0.1, 0.5, 0.9]).fit(load, strain)
lower, median, upper = quantiles.predict(load).T
print(f"{np.mean((lower <= strain) & (strain <= upper)):.0%} of the rows are within the band")

figure, axes = plt.subplots(layout="constrained")
axes.fill_between(load, lower, upper, alpha=0.3, label="10% to 90%")
axes.plot(load, median, label="median")
axes.plot(load[~is_outlier], strain[~is_outlier], ".", color="gray", markersize=3)
axes.plot(load[is_outlier], strain[is_outlier], "x", color="crimson", label="outliers")
axes.set(xlabel="load", ylabel="strain")
axes.legend()
figure.savefig("quantile_bands.png")
