"""Stack a stream's cubes in xarray, save them as netCDF, and follow a white card's green."""

import xarray

import snapcube
from snapcube.sources.simulated import SimulatedSource

source = SimulatedSource("rgb", (96, 96), frames=3)
pipeline = snapcube.Pipeline("rgb", reflectance=True)
pipeline.take_white(next(iter(source)), source.white_patch, level=0.9)

cubes = [cube.to_xarray() for cube in pipeline.stream(source)]
series = xarray.concat(cubes, "frame", coords="all", combine_attrs="drop_conflicts")
series.to_netcdf("series.nc", engine="h5netcdf")

rows, columns = source.white_patch.window
green = series.where(series.valid).isel(y=rows, x=columns).sel(wavelength=slice(520, 570))
for frame, value in enumerate(green.mean(["wavelength", "y", "x"]).values):
    print(f"frame {frame}: the card reflects {value:.2f}")
