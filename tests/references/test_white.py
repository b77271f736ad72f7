from dataclasses import replace

import numpy as np
import pytest

from references.bench import (
    BLUE,
    CARD,
    GREEN,
    MIDDLE,
    NM,
    RED,
    SIDE,
    calibration,
    even,
    lamp,
    shot,
    shots,
    views,
)
from snapcube import Pipeline, SnapcubeError
from snapcube.calibration import Calibration
from snapcube.optics import lens_optics
from snapcube.sources import Frame

Y, X = np.mgrid[:SIDE, :SIDE] / (SIDE - 1)
RAMP, SPOT = 1 - 0.4 * X, np.exp(-2 * ((X - 0.4) ** 2 + (Y - 0.6) ** 2))
PLACES = [np.s_[y : y + 10, x : x + 10] for y in (4, 27, 50) for x in (4, 27, 50)]


def pipeline_of(name="array", method="linear"):
    return Pipeline(calibration(name), method, reflectance=True)


@pytest.mark.parametrize(
    ("name", "method", "falloff"),
    [
        ("array", "network", RAMP),
        ("array", "linear", SPOT),
        ("rgb", "linear", SPOT),
        ("lens", "network", RAMP),
        ("cassi", "network", RAMP),
    ],
)
def test_a_white_of_the_whole_field_cancels_an_uneven_lamp(name, method, falloff):
    pipeline = pipeline_of(name, method)
    pipeline.take_white(shots(even(0.9) * falloff, name, 3), level=0.9)
    cube = pipeline.process(shot(even(0.45) * falloff, name))
    assert [cube.spectrum(place).mean() for place in PLACES] == pytest.approx([0.45] * 9, rel=0.03)
    assert cube.flags == ({"unknown_illuminant"} if name == "lens" else set())


def test_it_cancels_a_lamp_whose_colour_varies_wherever_it_is_kept(tmp_path):
    light = lamp("A")[:, None, None] * X + lamp("D65")[:, None, None] * (1 - X)
    # Many frames, as the noise of one alone is up to a tenth of tungsten's blue.
    pipeline, greys = pipeline_of(), shots(even(0.45) * light, count=16)
    white = pipeline.take_white(shots(even(0.9) * light, count=16), "2,2,60,60", 0.9)
    cubes = [pipeline.process(grey) for grey in greys]
    grey, cube = greys[0], cubes[0]
    for place in PLACES:
        spectrum = np.mean([each.spectrum(place) for each in cubes], axis=0)
        assert spectrum[3:-3] == pytest.approx(0.45, rel=0.08)
    assert pipeline.reconstruct(views(even(0.45) * light)).spectrum(PLACES[0])[3:-3] == (
        pytest.approx(0.45, rel=0.08)
    )
    white.put_in(calibration()).save(tmp_path / "white.calib")
    again = Pipeline(Calibration.load(tmp_path / "white.calib"), "linear", reflectance=True)
    np.testing.assert_allclose(again.process(grey).data, cube.data, atol=1e-4)
    assert again.residual(again.process(grey), grey) < 0.05


def test_places_that_the_lamp_barely_reaches_are_not_valid():
    pipeline = pipeline_of("rgb")
    light = np.exp(-8 * ((X - 0.3) ** 2 + (Y - 0.3) ** 2))
    pipeline.take_white(shot(even(0.9) * light, "rgb"))
    valid = pipeline.process(shot(even(0.5) * light, "rgb")).valid
    assert valid[light > 0.08].all() and not valid[light < 0.03].any()


def test_a_whole_field_white_serves_only_its_own_size():
    pipeline = Pipeline(calibration().optics, "linear", reflectance=True)
    pipeline.take_white(views(even(0.9)))
    with pytest.raises(SnapcubeError, match="take the white again at this size"):
        pipeline.reconstruct(views(even(0.9))[:, :40])


@pytest.mark.parametrize("name", ["array", "rgb", "cassi"])
def test_a_false_white_is_refused_and_changes_nothing(name):
    pipeline, card = pipeline_of(name), shot(even(0.9), name)
    pipeline.take_white(card, CARD, 0.9)
    before = pipeline.process(card).data
    for scene, cause in [
        (even(0.03), "too dark"),
        (even(0.08), "too dark"),
        (even(2.5), "saturated"),
        (even(RED), "strongly coloured"),
        (even(GREEN), "strongly coloured"),
        (even(BLUE), "strongly coloured"),
        (even(0.9) * np.where(X < 0.55, 1, 0.1), "not evenly white"),
    ]:
        with pytest.raises(SnapcubeError, match=cause):
            pipeline.take_white(shot(scene, name), CARD)
    np.testing.assert_array_equal(pipeline.process(card).data, before)


def test_a_white_that_clips_in_one_of_its_frames_is_refused():
    with pytest.raises(SnapcubeError, match="saturated"):
        pipeline_of().take_white([*shots(even(0.5), count=3), shot(even(1.6))], CARD)


def test_a_grey_card_serves_as_well_as_a_white_one():
    pipeline = pipeline_of()
    pipeline.take_white(shots(even(0.08), count=4), CARD, 0.18)
    assert pipeline.process(shot(even(0.4))).spectrum(MIDDLE) == pytest.approx(0.9, rel=0.04)


@pytest.mark.parametrize("name", ["A", "D65", "FL2", "FL11", "LED-B1", "LED-B3", "LED-B5"])
def test_a_card_under_an_ordinary_lamp_is_taken_and_its_dim_bands_are_marked(name):
    pipeline, power = pipeline_of(), lamp(name)
    pipeline.take_white(shot(even(0.9 * power)), CARD, 0.9)
    cube = pipeline.process(shot(even(0.45 * power)))
    unlit = np.isin(NM, cube.info.get("unlit_bands_nm", []))
    assert unlit[power < 0.02].all() and not unlit[power > 0.15].any()
    assert cube.flags == ({"unlit_bands"} if unlit.any() else set())
    assert cube.spectrum(MIDDLE)[~unlit] == pytest.approx(0.45, rel=0.06)


def test_an_infrared_view_under_an_led_is_marked_and_not_refused():
    nm = np.arange(400, 901, 20)
    response = np.exp(-0.5 * ((nm - np.array([[460], [550], [640], [850]])) / 25) ** 2)
    optics = lens_optics(nm, response / response.sum(1)[:, None], np.ones((4, 26, 1, 1)), 0)
    power = np.interp(nm, [*NM, 780], [*lamp("LED-B3"), 0])
    card = np.tile(optics.levels(power)[:, None, None], (32, 32))
    pipeline = Pipeline(optics, "linear", reflectance=True)
    pipeline.take_white(card, "8,8,16,16")
    cube = pipeline.reconstruct(card / 2)
    assert set(range(800, 901, 20)) <= set(cube.info["unlit_bands_nm"])
    assert cube.spectrum()[3:13] == pytest.approx(0.5, rel=0.03)


def test_reflectance_at_an_unknown_exposure_is_flagged():
    pipeline, card, longer = pipeline_of(), shot(even(0.45)), shot(even(0.9), exposure_us=20_000)
    pipeline.take_white(card, CARD)
    cube = pipeline.process(longer)
    assert not cube.flags and cube.spectrum(MIDDLE) == pytest.approx(1, rel=0.03)
    assert pipeline.process(longer.raw).flags == {"unknown_exposure"}
    white = pipeline.take_white(card.raw, CARD)
    assert [each.flags for each in pipeline.stream([card.raw, longer])] == [
        set(),  # the white is in this very frame
        {"unknown_exposure"},
    ]
    kept = Pipeline(white.put_in(calibration()), "linear", reflectance=True)
    assert kept.process(longer).flags == {"unknown_exposure"}
    kept.reflectance = False
    assert not kept.process(longer.raw).flags


def test_only_an_exposure_that_may_move_the_dark_is_flagged():
    pipeline, frame = Pipeline(calibration(), "linear"), shot(even(0.4))
    flags = [pipeline.process(replace(frame, exposure_us=us)).flags for us in (500, 4e4, 1e6)]
    assert flags == [set(), set(), {"exposure_mismatch"}]


def test_views_carry_their_exposure_and_their_clipping():
    pipeline = Pipeline(calibration("rgb").optics, "linear", reflectance=True)
    card = views(even(0.9), "rgb")
    pipeline.take_white(Frame(card, exposure_us=10_000), CARD)
    cube = pipeline.reconstruct(Frame(card / 2, exposure_us=5000))
    assert not cube.flags and cube.spectrum(MIDDLE) == pytest.approx(1, rel=0.01)
    assert pipeline.reconstruct(card / 2).flags == {"unknown_exposure"}
    clipped = views(even(2) * RAMP * SPOT, "rgb").clip(max=1)
    with pytest.raises(SnapcubeError, match="saturated"):
        pipeline.take_white(clipped, CARD)
    cube = pipeline.reconstruct(Frame(clipped, exposure_us=10_000))
    assert cube.flags == {"saturated"} and (cube.valid == (clipped < 1).all(0)).all()
