"""Stream reflectances, relative to a white card in the scene."""

import snapcube
from snapcube.sources.simulated import SimulatedSource

source = SimulatedSource("array", frames=5)
pipeline = snapcube.Pipeline("array", reflectance=True)
pipeline.take_white(next(iter(source)), source.white_patch, level=0.9)

for cube in pipeline.stream(source):
    card = cube.spectrum(source.white_patch.window).mean()
    print(f"frame {cube.info['frame']}: the card reflects {card:.2f}")
