"""Every camera and method says how wrong it is."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from deep_scenes import ARRAY, INNER, SQUARE, noisy, photograph
from snapcube import Cube, Pipeline, SnapcubeError
from snapcube.cameras import open_camera
from snapcube.formats.cubes import read_cube
from truth import NM, capture, direct_views

CAMERAS = ["array", "lens", "lens_rgb", "rgb", "cassi"]
REAL_SCENES = sorted((Path(__file__).parents[3] / "shared/scenes/val").glob("*.png"))
pipeline = cache(Pipeline)


@cache
def real_scene(path):
    codes = cv2.imread(str(path), cv2.IMREAD_UNCHANGED).reshape(31, 256, 2, 256, 2)
    return np.square(codes / np.float32(255)).mean((2, 4))


@pytest.mark.skipif(not REAL_SCENES, reason="it needs the real scenes")
@pytest.mark.parametrize("method", ["linear", "network"])
@pytest.mark.parametrize("camera", CAMERAS)
def test_intervals_hold_nine_true_values_in_ten(camera, method):
    chosen, rng, held = pipeline(camera, method), np.random.default_rng(0), []
    for path in REAL_SCENES:
        optics = chosen.camera.optics
        scene = np.pad(real_scene(path), ((0, 0), *[(optics.reach,) * 2] * 2), "reflect")
        views, truth = direct_views(optics, scene)
        noise = optics.noise_sigma[0] * rng.standard_normal(views.shape, np.float32)
        cube = chosen.reconstruct(views + noise)
        for side in np.repeat([1, 4, 16, 48], 25):
            top, left = rng.integers(256 - side, size=2)
            region = np.s_[top : top + side, left : left + side]
            (low, high), true = cube.interval(region), truth[(..., *region)].mean((1, 2))
            held.append((low <= true) & (true <= high))
    assert 0.85 < np.mean(held) < 0.95


@pytest.mark.parametrize("method", ["linear", "tv", "network"])
@pytest.mark.parametrize("camera", ["array", "cassi"])
def test_it_rises_with_noise(camera, method):
    optics = open_camera(camera).optics
    louder = replace(optics, noise_sigma=10 * optics.noise_sigma)
    model = pipeline(camera, method).choice.model
    quiet, loud = (
        Pipeline(each, method, model and model.folder).reconstruct(capture(each, (48, 48))[0])
        for each in (optics, louder)
    )
    assert loud.uncertainty.mean() > 1.3 * quiet.uncertainty.mean()


def test_it_rises_where_a_lens_is_occluded():
    views, truth, _ = photograph(ARRAY, SQUARE, far=-2, near=5)
    cube = pipeline("array").reconstruct(noisy(ARRAY, views))
    error, valid = np.square(cube.data - truth).sum(0), cube.valid[INNER]
    true, predicted = (
        each[INNER][~valid].mean() / each[INNER][valid].mean() for each in (error, cube.uncertainty)
    )
    assert predicted > 2
    assert 0.5 < predicted / true < 2


def test_on_one_lens_it_rises_far_from_edges():
    scene = np.full((31, 224, 384), 0.01, np.float32)
    spectrum = np.linspace(0.2, 0.7, 31, dtype=np.float32)[:, None, None]
    scene[:, :, 190:] = spectrum
    for top in range(32, 200, 40):
        scene[:, top : top + 20, 60:80] = spectrum
    chosen = pipeline("lens", "network")
    cube = chosen.reconstruct(direct_views(chosen.camera.optics, scene)[0])
    assert cube.uncertainty[90:110, 290:330].mean() > cube.uncertainty[101:111, 49:59].mean()


def test_intervals_are_wide_in_bands_that_the_camera_barely_sees():
    optics = open_camera("array").optics
    blind = replace(optics, response=optics.response * np.where(NM > 640, 0.01, 1))

    def red_over_green(each):
        cube = Pipeline(each, "linear").reconstruct(capture(each, (32, 32))[0])
        above = cube.interval(np.s_[:, :])[1] - cube.spectrum()
        return above[NM == 680] / above[NM == 550]

    assert red_over_green(blind) > 1.5 * red_over_green(optics)


@pytest.mark.parametrize("suffix", [".hdr", ".tif", ".npz"])
def test_a_saved_cube_keeps_its_intervals(tmp_path, suffix):
    cube = pipeline("array").reconstruct(capture("array", (32, 32))[0])
    cube.save(path := tmp_path / f"cube{suffix}")
    mask = np.eye(32, dtype=bool)
    np.testing.assert_allclose(read_cube(path).interval(mask), cube.interval(mask), atol=1e-4)


def test_a_wider_region_is_surer_and_reflectance_scales_each_band():
    cube = pipeline("array", "linear").reconstruct(np.full((4, 48, 48), 0.4, np.float32))
    point, area = (np.diff(cube.interval(at), axis=0) for at in ((20, 20), np.s_[8:40, 8:40]))
    assert (area < point).all()
    white = np.linspace(0.3, 1, 31)
    found = cube.relative_to(white).interval((20, 20))
    np.testing.assert_allclose(found, cube.interval((20, 20)) / white, rtol=0.01)


def test_a_cube_from_elsewhere_has_even_intervals_or_none():
    data = np.full((4, 3, 3), 0.5)
    known = Cube.from_bands(data, NM[:4], uncertainty=np.full((3, 3), 4 * 0.01**2))
    np.testing.assert_allclose(known.interval((1, 1)).T, [[0.48355, 0.51645]] * 4, atol=1e-5)
    with pytest.raises(SnapcubeError, match="no uncertainty"):
        Cube.from_bands(data, NM[:4]).interval((1, 1))
    known.mark(uncertainty={"bands": "wide"})
    with pytest.raises(SnapcubeError, match="the cube's uncertainty"):
        known.interval((1, 1))
