"""Open a saved cube in Spectral Python, and check a class map against its spectral angles."""

import numpy as np
import spectral

import snapcube
from snapcube.sources.simulated import SimulatedSource

cube = snapcube.Pipeline("rgb").process(next(iter(SimulatedSource("rgb", (96, 96)))))
cube.save("scene.hdr", overwrite=True)

image = np.asarray(spectral.open_image("scene.hdr").load())  # (rows, columns, bands)
members = np.array([image[20, 20], image[48, 48], image[80, 70]])
theirs = spectral.spectral_angles(image, members).argmin(2)
ours = cube.classify(dict(zip("abc", members, strict=True)), max_angle_deg=90)
print(f"the two class maps agree on {(theirs == ours)[cube.valid].mean():.1%} of the valid pixels")
