"""Smooth and differentiate an unevenly sampled signal with local cubic fits."""

import datetime

import numpy as np

import polyreg

rng = np.random.default_rng(0)
seconds = np.cumsum(rng.exponential(0.05, 5000))
times = np.datetime64("2026-06-01T08:00:00") + (seconds * 1e9).astype("timedelta64[ns]")
position = 100 * np.sin(seconds / 10)  # meters
velocity = 10 * np.cos(seconds / 10)
measured = position + rng.normal(0, 0.5, len(times))
measured[rng.random(len(times)) < 0.05] = np.nan  # dropouts

window = datetime.timedelta(seconds=15)
track = polyreg.fit_rolling(times, measured, degree=3, window=window, center=True)


def compute_rms(errors):
    return np.sqrt(np.nanmean(errors**2))


print(f"measured position: {compute_rms(measured - position):.1f} m rms error")
print(f"smoothed position: {compute_rms(track.predict() - position):.2f} m rms error")
print(f"velocity: {compute_rms(track.gradient() - velocity):.2f} m/s rms error")
