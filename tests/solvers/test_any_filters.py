"""One bundled network serves any set of filters from 400 to 1000 nm."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from snapcube import Pipeline
from snapcube.models.folder import Model
from snapcube.optics import lens_optics
from snapcube.synthetic.scenes import generate_scene
from truth import decibels


def camera(nm, centres, width):
    response = np.exp(-(((nm - np.array(centres)[:, None]) / (0.6 * width)) ** 2))
    response /= response.sum(1, keepdims=True)
    return lens_optics(nm, response, np.ones((*response.shape, 1, 1)), 0.004)


def photographed(optics, scene, rng):
    views = np.tensordot(optics.response, scene, 1)
    return (views + rng.normal(0, 0.004, views.shape)).astype(np.float32)


@pytest.mark.parametrize(
    ("first", "last", "step", "count"),
    [(520, 830, 10, 3), (420, 900, 5, 6), (660, 980, 10, 25)],
)
def test_it_beats_linear_and_knows_its_error_on_any_grid(first, last, step, count):
    nm, rng = np.arange(first, last + 1.0, step), np.random.default_rng(count)
    optics = camera(nm, np.linspace(first + 25, last - 25, count), 30)
    # Named, so that the trial does not vouch for it.
    network = Pipeline(optics, model=Model.bundled("filters").folder)
    linear, gains, ratios = Pipeline(optics, "linear"), [], []
    for _ in range(4):
        scene = generate_scene((64, 64), nm, rng)
        views = photographed(optics, scene, rng)
        cube = network.reconstruct(views)
        gains.append(decibels(cube.data, scene) - decibels(linear.reconstruct(views).data, scene))
        ratios.append(cube.uncertainty.mean() / np.square(cube.data - scene).sum(0).mean())
    assert np.mean(gains) > 0.5
    assert 0.2 < np.median(ratios) < 5


def test_a_field_camera_gets_it_by_default_and_finds_a_leafs_red_edge():
    nm = np.arange(420.0, 901, 10)
    optics = camera(nm, (450, 550, 660, 735, 850), 30)
    leaf = 0.04 + 0.07 * np.exp(-(((nm - 552) / 35) ** 2)) + 0.42 / (1 + np.exp((722 - nm) / 11))
    views = photographed(optics, leaf[:, None, None] * np.ones((24, 24)), np.random.default_rng(0))
    cube = Pipeline(optics).reconstruct(views)
    assert cube.info["model"] == Model.bundled("filters").fingerprint and not cube.flags
    assert np.abs(cube.spectrum() - leaf).max() < 0.04
    assert 710 <= nm[np.diff(cube.spectrum()).argmax()] + 5 <= 735


def test_edges_that_differ_between_red_and_infrared_give_a_flat_scene_no_relief():
    nm, rng = np.arange(420.0, 901, 10), np.random.default_rng(1)
    optics = camera(nm, (475, 560, 668, 717, 840), 40)
    # Leaves, soil and shade vary apart from each other, so the views' edges do too.
    cover = gaussian_filter(rng.standard_normal((2, 128, 128)), (0, 3, 3))
    leaves, light = expit(cover / cover.std() * np.array([2, 1])[:, None, None])
    leaf, soil = 0.04 + 0.42 * expit((nm - 722) / 11), np.linspace(0.08, 0.3, len(nm))
    scene = light * (leaves * leaf[:, None, None] + (1 - leaves) * soil[:, None, None])
    cube = Pipeline(optics, "linear").reconstruct(photographed(optics, scene, rng))
    assert np.percentile(np.abs(cube.parallax), 90) < 0.04
