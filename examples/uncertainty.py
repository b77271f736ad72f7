"""Sample a coded aperture's frame, and keep the pixels that can be trusted most."""

import numpy as np

import snapcube
from snapcube.sources.simulated import SimulatedSource

frame = next(iter(SimulatedSource("cassi", frame_shape=(128, 188))))
cube = snapcube.Pipeline("cassi", method="guided", samples=4).process(frame)

errors = ((cube.data - frame.truth) ** 2).sum(0)
trusted = cube.uncertainty < np.median(cube.uncertainty)
print(f"the trusted half holds {errors[trusted].sum() / errors.sum():.0%} of the squared error")
