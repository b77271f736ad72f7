"""Small frames, and every way in which a bundled model can be used."""

from dataclasses import replace
from functools import cache

import numpy as np

from snapcube.cameras import bundled_names, open_camera
from snapcube.metrics import psnr
from snapcube.models.folder import Model
from snapcube.sources.simulated import SimulatedSource

GUIDED = {"method": "guided", "steps": 2, "samples": 2}


@cache
def frames(camera, count=4):
    """Odd sizes, with a cube of about 50 × 60."""
    usual = open_camera(camera).calibration()
    shape = np.multiply(usual.optics.view_shape((49, 62)), usual.layout.grid)
    return list(SimulatedSource(camera, tuple(shape), frames=count, flat=True))


def with_glint(frame):
    raw = frame.raw.copy()
    raw[20:27, 30:39] = 4095
    return replace(frame, raw=raw)


def learned():
    """(camera, options) for each graph that a bundled manifest names."""
    for camera in bundled_names():
        manifest = Model.bundled(open_camera(camera).optics.default_model).manifest
        if manifest.network:
            yield camera, {"method": "network"}
        if manifest.denoiser:
            yield camera, GUIDED
        if manifest.denoiser and manifest.denoiser.vjp_graph:
            yield camera, GUIDED | {"guidance": "gradient", "loops": 2}


def label(value):
    return value.get("guidance", value["method"]) if isinstance(value, dict) else None


def assert_same_quality(found, expected, truth):
    """Within 0.1 dB, and closer to each other than to the truth, so not by chance."""
    assert type(found.coefficients).__name__ == "ndarray"
    assert not isinstance(found.coefficients, np.ndarray)
    score = psnr(expected.data, truth)
    assert abs(psnr(found.data, truth) - score) < 0.1
    assert psnr(found.data, expected.data) > score + 15
