"""One raw frame to a saved cube. With your own camera, pass its calibration file for "array"."""

import snapcube
from snapcube.sources.simulated import SimulatedSource

frame = next(iter(SimulatedSource("array")))
cube = snapcube.Pipeline("array").process(frame.raw)
cube.save("first.hdr", overwrite=True)

spectrum = cube.spectrum((128, 128))
print(cube, f"peaks at {cube.wavelengths_nm[spectrum.argmax()]:g} nm in its middle")
