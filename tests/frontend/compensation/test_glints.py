"""Highlights of many times white, and surfaces that are merely overexposed."""

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from deep_scenes import ARRAY, INNER, SIDE, SQUARE, calibration_of, disc, photograph, raw_frame
from snapcube import Pipeline
from snapcube.cameras import open_camera
from truth import decibels


def cubes_with_and_without(optics, method, extra, parallax=0):
    calibration, rng = calibration_of(optics), np.random.default_rng(0)
    pipeline, baselines = Pipeline(calibration, method), SQUARE[: optics.channels]
    for added in (extra, 0):
        views, truth, _ = photograph(optics, baselines, parallax, extra=added)
        yield pipeline.process(raw_frame(calibration, 0.7 * views, rng))
    yield 0.7 * truth


def around(radius):
    return ~disc(SIDE, radius) & disc(SIDE, 60)


@pytest.mark.parametrize("method", ["linear", "network"])
@pytest.mark.parametrize(
    ("level", "radius", "parallax", "loss"), [(14, 3, 0, 2.5), (30, 4, 6, 2.5), (40, 5, 0, 4.5)]
)
def test_a_glint_does_not_tint_its_surroundings(method, level, radius, parallax, loss):
    glint = level * disc(SIDE + 2 * ARRAY.reach, radius).astype(np.float32)
    cube, clean, truth = cubes_with_and_without(ARRAY, method, glint, parallax)
    assert cube.flags == {"saturated"} and not clean.flags
    assert not cube.valid[disc(SIDE, radius)].any() and cube.valid[around(24)].all()
    ring = np.s_[:, None, around(12) & cube.valid]
    assert decibels(cube.data[ring], truth[ring]) > decibels(clean.data[ring], truth[ring]) - loss


def test_a_lens_with_lobes_leaves_out_what_a_glint_lights():
    optics = open_camera("lens").optics
    glint = 40 * disc(SIDE + 2 * optics.reach, 3).astype(np.float32)
    cube, clean, truth = cubes_with_and_without(optics, "network", glint)
    assert cube.flags == {"saturated"} and cube.parallax is None
    assert not cube.valid[disc(SIDE, 3)].any() and cube.valid[around(34)].all()
    ring = np.s_[:, None, around(34)]
    assert decibels(cube.data[ring], truth[ring]) > decibels(clean.data[ring], truth[ring]) - 2.5


@pytest.mark.parametrize("camera", ["array", "lens"])
def test_an_overexposed_surface_stays_bright_and_spares_the_rest(camera):
    optics = open_camera(camera).optics
    card = 2.5 * disc(SIDE + 2 * optics.reach, 36).astype(np.float32)
    cube, clean, truth = cubes_with_and_without(optics, "network", card)
    least = 1.1 if camera == "array" else 2 * truth.mean()  # the sensor clips at 1.17
    assert cube.spectrum(disc(SIDE, 20)).mean() > least and not cube.valid[disc(SIDE, 28)].any()
    rest = np.s_[:, None, ~binary_dilation(disc(SIDE, 36), iterations=28)[INNER]]
    found, best = (decibels(each.data[INNER][rest], truth[INNER][rest]) for each in (cube, clean))
    assert found > best - (1.5 if camera == "array" else 5)


@pytest.mark.parametrize("camera", ["rgb", "cassi"])
def test_a_clipped_pixel_marks_the_spectra_that_rest_on_it(camera):
    pipeline = Pipeline(camera, "linear")
    raw = np.full(pipeline.camera.optics.view_shape((64, 96)), 900, np.uint16)
    before = pipeline.process(raw)
    assert not before.flags
    assert before.valid[:, 32:64].all()  # an even frame has stray light at a coded view's sides
    raw[30, 70] = 4095
    cube = pipeline.process(raw)
    assert cube.flags == {"saturated"} and not cube.valid[30, 70]
    kept = cube.valid == before.valid
    assert kept[:24].all() and kept[37:].all()
