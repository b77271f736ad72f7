"""Noise that is estimated from views, against what was put in."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import correlate1d, gaussian_filter, shift

from snapcube import Pipeline
from snapcube.bundled.sensor import simulated_calibration
from snapcube.cameras import open_camera
from snapcube.frontend.correction.noise import SensorNoise
from snapcube.frontend.correction.view_noise import ViewNoise
from snapcube.optics import CodedOptics
from snapcube.sources.simulated import expose
from snapcube.synthetic.scenes import generate_scene
from truth import NM, decibels, direct_views, sheared_view


@cache
def clean(camera):
    optics = open_camera(camera).optics
    scene = generate_scene((96 + 2 * optics.reach,) * 2, NM, np.random.default_rng(1))
    views, truth = direct_views(optics, scene)
    return optics, views * (gain := 0.4 / highlights(views)), truth * gain


def highlights(views):
    return 2 * np.mean(views**4) ** 0.25


def noisy(views, sigma):
    return (views + np.random.default_rng(0).normal(0, sigma, views.shape)).astype(np.float32)


@pytest.mark.parametrize("camera", ["array", "lens", "cassi"])
def test_the_noise_that_was_added_is_found_at_any_scale(camera):
    optics, views, _ = clean(camera)
    estimate, stated = ViewNoise(optics).ratio, optics.noise_sigma[0]
    assert estimate(noisy(views, stated)) == estimate(noisy(views / 3, stated)) == 1
    assert estimate(0 * views) == estimate(views[:, :8]) == 1
    assert estimate(1000 * noisy(views, 6 * stated)) == pytest.approx(6, rel=0.2)


def test_shot_noise_counts_by_its_mean_variance():
    optics, views, _ = clean("lens")
    found = ViewNoise(optics).ratio(noisy(views, np.sqrt(5e-4 * views)))
    assert found == pytest.approx(np.sqrt(5e-4 * views.mean()) / optics.noise_sigma[0], rel=0.2)


def test_fine_texture_behind_a_sharp_lens_is_not_noise():
    optics, views, _ = clean("rgb")
    grain = noisy(np.ones(views.shape[1:]), 0.02)
    assert ViewNoise(optics).ratio(noisy(views * grain, optics.noise_sigma[0])) == 1


def test_noisy_views_are_solved_as_if_their_noise_had_been_stated():
    optics, views, truth = clean("lens")
    views = noisy(views, 16 * optics.noise_sigma[0])
    found, told = (
        decibels(Pipeline(each, "linear").reconstruct(views).data, truth)
        for each in (optics, optics.with_noise_scale(16))
    )
    assert found == pytest.approx(told, abs=0.01)


def test_what_a_measured_mask_misses_counts_as_noise():
    cells = np.random.default_rng(0).random((48, 80)) < 0.5
    mask = gaussian_filter(np.kron(cells, np.ones((2, 2))), 0.5)
    optics = CodedOptics(NM, np.full((1, len(NM)), 2 / len(NM)), np.array(0), mask, 2)
    scene = generate_scene(mask.shape, NM, np.random.default_rng(1))
    exact = sheared_view(optics, scene := scene * 0.4 / highlights(sheared_view(optics, scene)))
    displaced = replace(optics, mask=shift(mask, (0.6, 0), order=1, mode="nearest"))
    real = correlate1d(sheared_view(displaced, scene), [0.25, 0.5, 0.25])
    estimate, missed = ViewNoise(optics).ratio, (real - exact).std() / 1e-3
    assert estimate(noisy(exact, 1e-3)) < 1.4
    # Within one of the solver's steps. Strong colours have more pattern than the estimate knows.
    assert missed > 8 and 0.5 < estimate(noisy(real, 1e-3)) / missed < 2
    calibration = simulated_calibration(optics, real.shape[1:])
    raw = expose(calibration, real, np.random.default_rng(0))
    assert 0.5 < SensorNoise(calibration, np.ones(1)).unmeasured(raw) / missed < 2
