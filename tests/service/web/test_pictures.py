"""What the viewer is sent."""

import json
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import cv2
import numpy as np
import pytest

from snapcube import Cube, SnapcubeError
from snapcube.analysis import ClassSet
from snapcube.service.loop.captures import Capture
from snapcube.service.web.messages import unpack
from snapcube.service.web.pictures import Subject, render
from snapcube.service.web.raw_view import focus_score, raw_picture
from snapcube.service.web.view import View
from snapcube.sources import Frame

RNG = np.random.default_rng(0)
NM = np.arange(400, 701, 50)
CUBE = Cube(RNG.uniform(0.2, 1, (3, 20, 30)), RNG.random((7, 3)), NM)
TEXTURE = cv2.resize(RNG.uniform(500, 3000, (25, 25)), (200, 200), interpolation=cv2.INTER_NEAREST)


def captured(raw):
    return Capture(Frame(raw.astype(np.uint16), 0, 0.0, bit_depth=12), 0.0)


def drawn(view, cube, classes=None, capture=None):
    header, content = unpack(render(view, Subject(capture, cube, classes)))
    json.dumps(header, allow_nan=False)  # a browser could not read it
    return header, cv2.imdecode(np.frombuffer(content, np.uint8), 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "mode", sorted(set(get_args(View.model_fields["mode"].annotation)) - {"raw"})
)
@pytest.mark.parametrize(("shape", "level"), [((20, 30), 1), ((20, 30), 0), ((4, 2100), 1)])
def test_every_mode_draws_any_cube(mode, shape, level):
    coefficients = level * np.resize(CUBE.coefficients, (3, *shape))
    cube = Cube(coefficients, CUBE.basis, NM, uncertainty=coefficients[0], parallax=coefficients[1])
    probes = [(2, 1, 3, 2), (5000, 0, 1, 1)]
    view = View(mode=mode, index="R700 / R400", probes=probes, pointer=(29, 3))
    header, picture = drawn(view, cube, ClassSet({"flat": np.ones(7)}, NM, "radiance"))
    assert picture.shape[1] == min(shape[1], 700)
    assert header["spectra"] == {"2,1,3,2": pytest.approx(cube.data[:, 1:3, 2:5].mean((1, 2)))}
    assert header["pointer"]["spectrum"] == pytest.approx(cube.data[:, 3, 29])
    assert "prompt" not in header or (mode, level) == ("angle", 0)


def test_zooming_in_brings_the_full_picture():
    cube = Cube(np.resize(CUBE.coefficients, (3, 4, 2100)), CUBE.basis, NM)
    assert drawn(View(longest_side=4096), cube)[1].shape == (4, 2100, 3)


def test_a_white_card_is_white_under_the_lamp_of_the_white_reference(small_calibration):
    lamp = np.linspace(0.1, 1, 31)
    cube = Cube(np.ones((1, 8, 8)), lamp[:, None], small_calibration.optics.wavelengths_nm)
    capture = SimpleNamespace(calibration=lambda: replace(small_calibration, white_reference=lamp))
    assert drawn(View(), cube, capture=capture)[1].min() >= 254
    blue, _, red = drawn(View(), cube)[1][0, 0]
    assert red > 1.3 * blue


def test_a_flat_scene_has_one_colour_in_the_parallax_view():
    parallax = 3 + CUBE.coefficients[0] / 50
    parallax[0, 0] = np.nan
    cube = Cube(CUBE.coefficients, CUBE.basis, NM, parallax=parallax)
    header, _ = drawn(View(mode="parallax", pointer=(0, 0)), cube)
    assert (header["scale"]["low"], header["scale"]["high"]) == pytest.approx(
        (2.51, 3.51), abs=0.01
    )
    assert header["pointer"]["value"] is None


def test_a_map_that_cannot_be_drawn_says_why_over_the_colour_picture():
    for view, words in [
        (View(mode="uncertainty"), "no uncertainty"),
        (View(mode="parallax"), "no parallax"),
        (View(mode="angle"), "click or drag"),
        (View(mode="band", band_nm=5), "no band"),
        (View(mode="index"), "NDVI needs 800 nm"),
        (View(mode="classes"), "example of each class"),
    ]:
        header, picture = drawn(view, CUBE)
        assert words in header["prompt"]
        np.testing.assert_array_equal(picture, drawn(View(), CUBE)[1])
    for text in ["{", "[]", '{"mode": "x"}', '{"grid": [0, 1]}', '{"zoom": [2, 0]}']:
        with pytest.raises(SnapcubeError):
            View.parse(text)


@pytest.mark.parametrize("has_dark", [True, False])
def test_focus_holds_through_noise_a_black_level_and_a_glint_that_clips(has_dark):
    scene, rng = cv2.GaussianBlur(TEXTURE, (0, 0), 1.5), np.random.default_rng(1)
    scene[100:104, 100:104] = 40_000

    def score(exposure):
        raw = (200 + rng.poisson(exposure * scene) + rng.normal(0, 3, scene.shape)).clip(0, 4095)
        if has_dark:
            return focus_score(raw - 200, raw == 4095)
        return raw_picture(View(grid=(1, 1)), captured(raw))[1]["apertures"][0]["focus"]

    assert [score(0.05), score(0.2)] == pytest.approx([score(1)] * 2, rel=0.04)


def test_focus_peaks_when_sharp_whatever_the_exposure_or_mosaic():
    blurred = [TEXTURE] + [cv2.GaussianBlur(TEXTURE, (0, 0), sigma) for sigma in (1, 2, 4)]
    scores = [focus_score(image + RNG.normal(0, 30, image.shape)) for image in blurred]
    assert scores == sorted(scores, reverse=True)
    assert focus_score(TEXTURE / 4) == pytest.approx(focus_score(TEXTURE))
    assert focus_score(np.tile([[900, 2000], [2000, 500]], (50, 50))) < 1e-3


def test_the_raw_view_needs_no_calibration():
    raw = np.hstack([TEXTURE, cv2.GaussianBlur(TEXTURE, (0, 0), 3), np.full((200, 200), 1000)])
    raw[10:30, 410:430] = 4095
    picture, facts = raw_picture(View(mode="raw", grid=(1, 3)), captured(raw))
    sharp, soft, flat = facts["apertures"]
    assert sharp["focus"] > 1.5 * soft["focus"]
    assert (sharp["saturated"], flat["saturated"]) == (0, 0.01)
    assert flat["histogram"][1000 * 64 // 4096] == 0.99
    np.testing.assert_array_equal(picture[..., 2] > picture[..., 1], raw == 4095)

    view = View(mode="raw", grid=(1, 3), zoom=(1, 0), zoom_size=(192, 64))
    zoomed, _ = raw_picture(view, captured(raw))
    corners = [picture[:64, right - 64 : right] for right in (200, 400, 600)]
    np.testing.assert_array_equal(zoomed, np.hstack(corners))


def test_one_saturated_pixel_shows_in_a_reduced_picture():
    raw = np.zeros((16, 3001))
    raw[15, 3000] = 4095
    picture, _ = raw_picture(View(mode="raw"), captured(raw))
    assert picture.shape[1] == 1000
    assert np.argwhere(picture[..., 2] > picture[..., 1]).tolist() == [[4, 999]]
