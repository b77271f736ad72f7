"""A simulated sensor that films scenes under lamps, through the tests' own forward model."""

from functools import cache

import colour
import numpy as np
from scipy.signal import fftconvolve

from snapcube.cameras import open_camera
from snapcube.sources import Frame
from snapcube.sources.simulated import expose

NM, SIDE = np.arange(400, 701, 10), 64
RED = 0.05 + 0.75 / (1 + np.exp((590 - NM) / 12))
GREEN = 0.05 + 0.5 * np.exp(-0.5 * ((NM - 535) / 30) ** 2)
BLUE = 0.05 + 0.5 * np.exp(-0.5 * ((NM - 450) / 30) ** 2)
CARD, MIDDLE = "16,16,32,32", np.s_[16:48, 16:48]


@cache
def calibration(name="array"):
    camera = open_camera(name)
    rows, columns = camera.optics.view_shape((SIDE, SIDE))
    lenses = 2 if name == "array" else 1
    return camera.calibration((lenses * rows, lenses * columns))


def lamp(name):
    measured = colour.SDS_ILLUMINANTS[name]
    fine = np.interp(NM[:, None] + np.arange(-5, 6), measured.wavelengths, measured.values)
    return fine.mean(1) / fine.mean(1).max()


def even(spectrum):
    return np.ones((len(NM), SIDE, SIDE)) * np.reshape(spectrum, (-1, 1, 1))


def views(scene, name="array"):
    optics = calibration(name).optics
    if name == "cassi":
        view = np.zeros((1, *optics.view_shape((SIDE, SIDE))))
        for band, image in enumerate(scene):
            view[0, :, 2 * band : 2 * band + SIDE] += optics.response[0, band] * optics.mask * image
        return view.astype(np.float32)
    wide = np.pad(scene, [(0, 0), *[(optics.reach,) * 2] * 2], "edge").astype(np.float32)
    kernels = optics.psf * optics.response[..., None, None]
    return np.array([fftconvolve(wide, k, "valid", axes=(1, 2)).sum(0) for k in kernels]).clip(0)


def shots(scene, name="array", count=1, **settings):
    light, rng = views(scene, name), np.random.default_rng(int(1000 * scene.mean()))
    settings = {"exposure_us": 10_000} | settings
    return [Frame(expose(calibration(name), light, rng), **settings) for _ in range(count)]


def shot(scene, name="array", **settings):
    return shots(scene, name, **settings)[0]
