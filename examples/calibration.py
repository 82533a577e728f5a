"""Calibrate a load cell: choose the degree, check the fit, convert readings, and export C code.

Usage: python calibration.py Pontius.dat

The file is "Pontius", from the linear regression sets of NIST's Statistical Reference Datasets.
Needs SciPy.
"""

import sys

import numpy as np

import polyreg

if len(sys.argv) != 2:
    sys.exit(__doc__)
deflection, load = np.loadtxt(sys.argv[1], skiprows=60).T

# The quadratic term is significant, and the cubic term is not.
print(polyreg.PolynomialRegression(degree=3).fit(load, deflection).compute_anova(), end="\n\n")
model = polyreg.PolynomialRegression(degree=2, shape="increasing").fit(load, deflection)
print(model.equation(digits=7), model.summary(), sep="\n\n", end="\n\n")

# Each load was applied twice, so the curve can be tested against the repeatability.
print(model.compute_diagnostics(load, deflection), end="\n\n")

# In use, the instrument shows a deflection. The last reading is beyond the calibrated range.
readings = [0.5, 1.0, 2.5]
loads = model.inverse_predict(readings, out_of_range="nan")
limits = model.inverse_predict_interval(readings, level=0.95, out_of_range="nan")
for reading, estimate, lower, upper in zip(readings, loads, *limits, strict=True):
    print(f"reading {reading}: load {estimate:.3f}, 95% interval {lower:.3f} to {upper:.3f}")

print("", model.to_code("c", name="predict_deflection"), sep="\n")
