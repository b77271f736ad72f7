"""Simulate two lenses, and see which one shows a scene's spectra better."""

import numpy as np

import snapcube
from snapcube.evaluation import generated_scenes, trials
from snapcube.metrics import sam
from snapcube_calib.design.reading import make_design

for preset in ("L1", "L4S"):
    optics = make_design({"preset": preset, "psf_size": 33}).simulate().optics
    pipeline, scenes = snapcube.Pipeline(optics, method="tv"), generated_scenes(optics, 3, 96)
    pairs = trials(lambda views, p=pipeline: p.reconstruct(views).data, optics, scenes)
    print(f"{preset}: spectral angle {np.mean([sam(*pair) for pair in pairs]):.3f}")
