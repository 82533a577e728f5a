"""Optimize a process: fit a quadratic to a central composite design, check it, find its maximum.

The yields are simulated. Needs SciPy, pandas and matplotlib, and writes `response_surface.png`.
"""

import pandas as pd

import polyreg

# Four corners, four axial points and five runs at the center.
time = [80, 90, 80, 90, 77.93, 92.07, 85, 85, 85, 85, 85, 85, 85]
heat = [165, 165, 185, 185, 175, 175, 160.86, 189.14, 175, 175, 175, 175, 175]
yields = [76.38, 77.82, 77.01, 79.38, 75.65, 78.7, 77.62, 78.94, 79.82, 79.68, 79.84, 80.01, 79.42]
X = pd.DataFrame({"time": time, "heat": heat})
y = pd.Series(yields, name="yield")

model = polyreg.PolynomialRegression(degree=2).fit(X, y)
print(model.compute_anova(), end="\n\n")
print(model.summary(units="coded"), end="\n\n")  # effects of comparable size, on inputs in -1..1
print(model.compute_diagnostics(X, y), end="\n\n")

optimum = model.find_optimum(maximize=True)
lower, upper = model.predict_interval([optimum.x])
print(f"highest yield {optimum.value:.2f} at time, heat = {optimum.x.round(1)}")
print(f"on the boundary: {optimum.is_on_boundary}")
print(f"a confirmation run should give {lower[0]:.2f} to {upper[0]:.2f}")

ax = polyreg.plot.contour(model, "time", "heat")
ax.plot(*optimum.x, "k*", markersize=12)
ax.figure.savefig("response_surface.png")
