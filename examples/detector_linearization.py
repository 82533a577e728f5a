"""Calibrate the response of every pixel of a detector, and linearize a new frame."""

import numpy as np

import polyreg

rng = np.random.default_rng(0)
shape = (128, 128)
gain = rng.normal(5000, 150, shape)  # counts per second
saturation = rng.uniform(0.01, 0.02, shape)


def expose(seconds):
    """Simulate a flat-field frame, whose response falls off as the pixels fill."""
    counts = 500 + gain * seconds * (1 - saturation * seconds) + rng.normal(0, 5, shape)
    return counts.astype(np.uint16)


exposure_times = np.linspace(0.5, 10, 20)
ramp = np.ma.masked_array([expose(seconds) for seconds in exposure_times])
ramp[rng.random(ramp.shape) < 0.01] = np.ma.masked  # cosmic rays
ramp[:, 17, 42] = np.ma.masked  # a dead pixel

response = polyreg.fit_along_axis(exposure_times, ramp, degree=2)
print("pixels without a fit:", np.isnan(response.intercept_).sum())
print(f"read noise: {np.nanmedian(response.residual_std_):.0f} counts")

frame = expose(7.3)
linearized = response.inverse_predict(frame)
print(f"raw frame varies by {frame.std() / frame.mean():.1%}")
print(f"linearized: {np.nanmean(linearized):.3f} s ± {np.nanstd(linearized):.3f}")
