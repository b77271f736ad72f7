"""The lamp, as one view shows it."""

from dataclasses import replace

import numpy as np
import pytest

from references.bench import BLUE, GREEN, NM, RED, SIDE, calibration, even, lamp, shot, views
from snapcube import Pipeline, SnapcubeError
from snapcube.calibration import Calibration
from snapcube.cameras import open_camera
from snapcube.core.region import Region
from snapcube.metrics import delta_e
from snapcube.optics import render
from snapcube.optics.measurement import Measurement
from snapcube.references.lamps import posterior_light
from snapcube.references.regression import regressed_illuminant

PATCH = "24,24,12,12"
COLOURS = {(2, 4): RED, (2, 24): GREEN, (2, 44): BLUE}  # 14 pixels wide, from these corners


def chart(light, card=0.9):
    scene = even(0.05)
    scene[:, 20:42, 20:42] = np.reshape(card, (-1, 1, 1))
    for (top, left), reflectance in COLOURS.items():
        scene[:, top : top + 14, left : left + 14] = reflectance[:, None, None]
    return scene * light[:, None, None]


def angle(found, truth):
    return np.arccos(found @ truth / np.linalg.norm(found) / np.linalg.norm(truth))


def taken(name, scene, patch=PATCH):
    pipeline = Pipeline(calibration(name), "tv", reflectance=True)
    return pipeline, pipeline.take_white(shot(scene, name), patch, 0.9)


@pytest.mark.parametrize(("light", "most"), [("A", 0.06), ("FL11", 0.2)])
def test_a_lens_shows_the_lamp_at_the_edges_of_a_card(light, most):
    white = taken("lens", chart(lamp(light)))[1]
    assert angle(white.illuminant, lamp(light)) < most < angle(np.ones(31), lamp(light)) / 4


def test_a_mask_shows_even_a_strange_lamp_all_over_the_field():
    light = (0.2 + np.exp(-0.5 * ((NM - 590) / 8) ** 2) + 0.4 * (NM == 500)) / 1.2
    white = taken("cassi", even(0.9 * light) * np.linspace(1, 0.6, SIDE), None)[1]
    assert angle(white.illuminant, light) < 0.05


def test_colours_hold_under_a_tube_wherever_the_white_is_kept(tmp_path):
    scene = chart(lamp("FL11"))
    (pipeline, white), frame = taken("cassi", scene), shot(scene, "cassi")
    cube = pipeline.process(frame)
    found = [cube.spectrum(np.s_[y + 3 : y + 11, x + 3 : x + 11]) for y, x in COLOURS]
    pair = (np.transpose(spectra)[:, None] for spectra in (found, list(COLOURS.values())))
    assert delta_e(*pair, NM) < 6
    assert cube.spectrum(Region.parse(PATCH).window) == pytest.approx(0.9, rel=1e-3)
    unlit = np.isin(NM, cube.info["unlit_bands_nm"])
    assert cube.flags == {"unlit_bands"} and lamp("FL11")[unlit].max() < 0.1
    assert pipeline.residual(cube, frame) < 0.05
    white.put_in(replace(calibration("cassi"), exposure_us=4000)).save(tmp_path / "white.calib")
    stored = Pipeline(Calibration.load(tmp_path / "white.calib"), "tv", reflectance=True)
    adopted = Pipeline(calibration("cassi"), "tv", reflectance=True)
    adopted.use_white(white)
    for other in stored, adopted:
        np.testing.assert_allclose(other.process(frame).data, cube.data, atol=1e-4)


def test_a_white_stored_without_its_lamp_divides_as_it_did_and_is_flagged():
    stored = replace(calibration("lens"), white_reference=lamp("A"))
    given = views(chart(lamp("A")), "lens")
    cube = Pipeline(stored, "tv", reflectance=True).reconstruct(given)
    radiance = Pipeline(stored, "tv").reconstruct(given)
    np.testing.assert_allclose(cube.data, radiance.data / lamp("A")[:, None, None], atol=1e-5)
    assert cube.flags == {"unknown_illuminant"}


def test_a_mask_takes_a_small_card_on_black_but_not_the_black():
    scene = even(0.0)
    scene[:, 28:38, 28:38] = 0.9 * lamp("FL11")[:, None, None]
    assert angle(taken("cassi", scene, "30,30,6,6")[1].illuminant, lamp("FL11")) < 0.1
    with pytest.raises(SnapcubeError, match="too dark"):
        taken("cassi", scene, "4,4,6,6")


def test_a_lens_refuses_a_coloured_card():
    with pytest.raises(SnapcubeError, match="strongly coloured"):
        taken("lens", chart(lamp("D65"), card=BLUE))


@pytest.mark.parametrize(("name", "most"), [("lens", 0.1), ("cassi", 0.03)])
def test_the_edge_of_a_large_card_is_found_far_from_the_patch(name, most):
    optics = open_camera(name).optics.for_any_size()
    down, across = np.mgrid[: 48 + 2 * optics.reach, :420]
    image = np.where(across + down / 3 > 150, 0.9, 0.1).astype(np.float32)
    seen = render(optics, image * lamp("A")[:, None, None].astype(np.float32))
    seen += np.random.default_rng(0).normal(0, 0.001, seen.shape)
    inner = image[optics.reach : optics.reach + 48, optics.reach : 420 - optics.reach]
    found = regressed_illuminant(optics, Measurement(seen), 1, inner, Region(340, 20, 8, 8))
    assert angle(found, lamp("A")) < most


@pytest.mark.parametrize("seed", range(3))
def test_exact_measurements_overrule_the_lamps(seed):
    light = np.random.default_rng(seed).uniform(0.2, 2, 31)
    found = posterior_light(NM, 1e9 * np.eye(31), 1e9 * light, np.full(31, 1 / light.sum()))
    assert found == pytest.approx(light, rel=1e-3)
