"""Noise that follows the frame, and the average over a stream's frames."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deep_scenes import ARRAY, INNER, SIDE, SQUARE, calibration_of, photograph, raw_frame
from snapcube import Pipeline
from snapcube.calibration import NoiseModel
from snapcube.cameras import bundled_names
from snapcube.frontend import Frontend
from snapcube.frontend.compensation.temporal import TemporalAverage
from snapcube.frontend.correction.noise import SensorNoise, noise_step
from snapcube.sources import Frame
from snapcube.sources.simulated import SimulatedSource
from truth import decibels

CALIBRATION = calibration_of(ARRAY, noise=NoiseModel(2, 0.4))
DIM = 1 / 60


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.floats(0.01, 0.8), st.floats(1, 6), st.floats(0.1, 2), st.sampled_from([0, 6, 12]))
def test_the_noise_is_that_between_two_frames(level, read, shot, gain_db):
    calibration, gain = replace(CALIBRATION, noise=NoiseModel(read, shot)), 10 ** (gain_db / 20)
    amplified = replace(calibration, noise=NoiseModel(gain * read, gain * shot))
    rng, views = np.random.default_rng(0), np.full((4, SIDE, SIDE), level)
    raws = [raw_frame(amplified, views, rng) for _ in range(2)]
    first, second = (Frontend(calibration).process(raw).views for raw in raws)
    highlights = 2 * np.mean(first.clip(0) ** 4) ** 0.25
    expected = (first - second).std() / 2**0.5 / ARRAY.noise_sigma[0] * 0.4 / highlights
    noise = SensorNoise(calibration, calibration.white_balance)
    assert noise.ratio(raws[0], gain) == pytest.approx(expected, rel=0.1)


def test_a_stream_does_not_flicker_between_two_noise_steps():
    assert [noise_step(ratio) for ratio in (0.2, 1.3, 1.5, 5, 6, 1e9)] == [1, 1, 2, 4, 8, 32]
    assert [noise_step(ratio, 4) for ratio in (2, 2.6, 6, 7)] == [2, 4, 4, 8]


@pytest.mark.parametrize("camera", bundled_names())
def test_in_dim_light_the_network_beats_linear_and_both_beat_their_bright_settings(
    camera, monkeypatch
):
    shape = (256, 256) if camera == "array" else (96, 160)
    source, light = SimulatedSource(camera, shape, frames=1, flat=True), 0.03
    source.set(exposure_us=light * source.exposure_us)
    (frame,) = source
    scores = {}
    for method in ("linear", "network"):
        pipeline = Pipeline(camera, method)
        cubes = [pipeline.process(frame)]
        with monkeypatch.context() as patch:
            patch.setattr(SensorNoise, "ratio", lambda *_: 1.0)
            cubes.append(pipeline.process(frame))
        scores[method], as_if_bright = (decibels(cube.data, frame.truth) for cube in cubes)
        if camera != "rgb":  # behind an ideal lens, nothing amplifies the noise
            assert scores[method] > as_if_bright
        assert not cubes[0].flags
    # The rgb network learned real spectra, and has no lead on this generated scene.
    assert scores["network"] > scores["linear"] - (0.5 if camera == "rgb" else 0)


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(CALIBRATION)


@pytest.fixture(scope="module")
def scene():
    views, truth, _ = photograph(ARRAY, SQUARE, 0)
    return DIM * views, DIM * truth


def frames(scenes):
    rng = np.random.default_rng(0)
    return [raw_frame(CALIBRATION, views, rng) for views in scenes]


def test_a_still_scene_is_averaged_by_stream_and_not_by_process(pipeline, scene):
    raws = frames([scene[0]] * 10)
    alone = pipeline.process(raws[-1]).data
    *_, last = pipeline.stream(raws)
    np.testing.assert_array_equal(pipeline.process(raws[-1]).data, alone)
    assert decibels(last.data[INNER], scene[1][INNER]) > decibels(alone[INNER], scene[1][INNER]) + 2


@pytest.mark.parametrize("contrast", [0.15, 0.8])
def test_what_moves_leaves_no_trail(contrast, scene):
    def with_square(left):
        views = scene[0].copy()
        views[:, 80:110, left : left + 30] += contrast * DIM
        return views

    frontend, averaged = Frontend(CALIBRATION), None
    average = TemporalAverage(SensorNoise(CALIBRATION, CALIBRATION.white_balance))
    for raw in frames(map(with_square, [20] * 8 + [110])):
        averaged = average(frontend.process(raw).views, 1.0, averaged)
    error = (averaged.views - with_square(110)) / DIM
    for left in (20, 110):
        assert abs(error[:, 80:110, left : left + 30].mean()) < 0.05 * contrast
    assert error[:, 130:].std() < 0.4 * error[:, 80:110, 110:140].std()  # the rest went on


@pytest.mark.parametrize("change", ["cut", "light", "colour", "exposure", "gain"])
def test_a_change_starts_afresh(pipeline, scene, change):
    after = {
        "cut": DIM * photograph(ARRAY, SQUARE, 0, seed=1)[0],
        "light": 1.04 * scene[0],
        "colour": scene[0] * np.array([1.04, 1, 1, 0.96])[:, None, None],
    }.get(change, scene[0])
    *raws, raw = frames([scene[0]] * 5 + [after])
    usual = {"exposure_us": 100.0, "gain_db": 0.0}
    new = usual | {"exposure": {"exposure_us": 101.0}, "gain": {"gain_db": 0.1}}.get(change, {})
    stream = [*(Frame(each, 0, 0, **usual) for each in raws), Frame(raw, 0, 0, **new)]
    *_, last = pipeline.stream(stream)
    assert decibels(last.data / DIM, pipeline.process(stream[-1]).data / DIM) > 55
