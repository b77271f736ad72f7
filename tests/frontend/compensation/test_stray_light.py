from dataclasses import replace

import numpy as np
import pytest

from snapcube import Pipeline
from snapcube.frontend.compensation.stray_light import StrayLight
from snapcube.optics import CodedOptics
from truth import sheared_view

BANDS, HEIGHT, WIDTH, BEYOND = 12, 64, 64, 24
NM = np.linspace(450, 670, BANDS)


def camera(step):
    """The whole mask, and the crop of it that was saved."""
    mask = (np.random.default_rng(0).random((HEIGHT, WIDTH + 2 * BEYOND)) < 0.5) * 0.99 + 0.01
    whole = CodedOptics(NM, np.full((1, BANDS), 2 / BANDS), np.array(0.004), mask, step)
    return whole, replace(whole, mask=mask[:, BEYOND:-BEYOND])


def toy(background):
    scene = np.full((BANDS, HEIGHT, WIDTH + 2 * BEYOND), background, np.float32)
    scene[:, 16:48, 44:68] = 0.8
    return scene


@pytest.mark.parametrize("step", [2, -1])
def test_a_dark_level_is_taken_off_and_a_sound_view_is_left_alone(step):
    optics = camera(step)[1]
    view = sheared_view(optics, toy(0.1)[..., BEYOND:-BEYOND])
    view += np.random.default_rng(1).normal(0, 0.002, view.shape).astype(np.float32)
    assert StrayLight(optics)(view)[0] is view
    assert np.abs(StrayLight(optics)(view + 0.02)[0] - view).mean() < 0.002


def test_a_crop_of_a_larger_mask_gets_no_bright_line_and_keeps_its_background():
    whole, optics = camera(2)
    view = sheared_view(whole, toy(0.1))[..., BEYOND:-BEYOND]
    result = Pipeline(optics, "linear").reconstruct(view)
    assert not result.valid[:, 0].any() and result.valid[:, 16:-16].all()
    cube = result.data
    sides = np.concatenate([cube[:, :12, :3], cube[:, :12, -3:]], 2)
    assert sides.mean() == pytest.approx(0.1, abs=0.03) and sides.mean((1, 2)).max() < 0.2
    assert cube[:, :12, 24:40].mean() == pytest.approx(0.1, abs=0.02)
