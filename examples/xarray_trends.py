"""Map the trend and its standard error in an xarray cube with gaps, chunked with Dask."""

import numpy as np
import xarray as xr

import polyreg

SECONDS_PER_DECADE = 10 * 365.25 * 86_400

rng = np.random.default_rng(0)
months = np.arange("1990-01", "2025-01", dtype="datetime64[M]").astype("datetime64[ns]")
latitudes = np.linspace(-80, 80, 33)
warming = 0.2 + 0.002 * latitudes[:, None]  # degrees per decade
decades = np.arange(len(months))[:, None, None] / 120
values = 14 + warming * decades + rng.normal(0, 0.3, (len(months), len(latitudes), 72))
values[rng.random(values.shape) < 0.1] = np.nan
cube = xr.DataArray(values, {"time": months, "lat": latitudes}, ("time", "lat", "lon"))
cube = cube.chunk(time=-1, lat=11, lon=36)  # each chunk has whole series


def fit_trends(block):
    """Fit one chunk. apply_ufunc has moved time to the last axis, and Dask has the threads."""
    batch = polyreg.fit_along_axis(cube.time, block, degree=1, axis=-1, n_jobs=1)
    return batch.coef_[..., 0] * SECONDS_PER_DECADE, batch.coef_stderr_[..., 0] * SECONDS_PER_DECADE


trend, stderr = xr.apply_ufunc(
    fit_trends,
    cube,
    input_core_dims=[["time"]],
    output_core_dims=[[], []],
    dask="parallelized",
    output_dtypes=[float, float],
)
result = xr.Dataset({"trend": trend, "stderr": stderr}).compute()

for latitude in (-80, 0, 80):
    zonal_mean = result.sel(lat=latitude).mean()
    print(f"latitude {latitude}: {zonal_mean.trend:.2f} ± {zonal_mean.stderr:.2f} per decade")
