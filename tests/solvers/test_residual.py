"""The residual against the measurement, checked with forward models of the tests' own."""

import math
from dataclasses import replace

import numpy as np
import pytest

from snapcube import Cube, Pipeline, SnapcubeError
from snapcube.cameras import bundled_names
from snapcube.sources.simulated import SimulatedSource
from truth import NM, direct_views, random_optics


def relative(measured, rendered):
    return np.linalg.norm(measured - rendered) / np.linalg.norm(measured)


@pytest.mark.parametrize("shape", [(20, 31), (300, 530)])  # one tile, and several
def test_it_is_the_relative_rms_inside_the_border(shape):
    optics, rng = random_optics(2, 3, 9), np.random.default_rng(0)
    bands = rng.random((3, *shape), np.float32) - 0.2
    rendered = direct_views(optics, bands.clip(0))[0]
    views = np.full((2, *shape), 50, np.float32)
    views[:, 4:-4, 4:-4] = measured = rendered + rng.normal(0, 0.01, rendered.shape)
    found = Pipeline(optics, "linear").residual(
        Cube.from_bands(bands, optics.wavelengths_nm), views
    )
    assert found == pytest.approx(relative(measured, rendered), rel=1e-3)


def test_a_coded_aperture_counts_its_whole_wide_view():
    pipeline, rng = Pipeline("cassi", "linear"), np.random.default_rng(0)
    optics, bands = pipeline.camera.optics, rng.random((31, 20, 300), np.float32)
    mask, rendered = np.tile(optics.mask, 2)[:20, :300], np.zeros((20, 360))
    for band, image in enumerate(bands):
        rendered[:, 2 * band : 2 * band + 300] += optics.response[0, band] * mask * image
    measured = rendered + rng.normal(0, 0.01, rendered.shape)
    found = pipeline.residual(Cube.from_bands(bands, NM), measured)
    assert found == pytest.approx(relative(measured, rendered), rel=1e-3)


@pytest.mark.parametrize("camera", bundled_names())
def test_a_raw_frame_leaves_only_noise_to_its_true_scene(camera):
    pipeline = Pipeline(camera, "linear")
    (frame,) = SimulatedSource(camera, (192, 200), frames=1, flat=True)
    nm = pipeline.camera.optics.wavelengths_nm
    truth = Cube.from_bands(frame.truth, nm)
    noise = pipeline.residual(truth, frame)
    assert noise < 0.06
    assert pipeline.residual(Cube.from_bands(frame.truth / 2, nm), frame) == pytest.approx(
        0.5, abs=0.02
    )
    glint = frame.raw.copy()
    glint[40:52, 40:52] = 4095
    assert pipeline.residual(truth, glint) == pytest.approx(noise, rel=0.05)
    cube = pipeline.process(frame)
    assert pipeline.residual(cube, frame.raw.astype(float)) == pipeline.residual(cube, frame) < 0.1


@pytest.mark.parametrize("camera", ["array", "lens"])
def test_white_balance_and_reflectance_hardly_change_it(camera):
    source = SimulatedSource(camera, (256, 256), frames=1)
    (frame,) = source
    pipeline = Pipeline(camera, "linear")
    plain = pipeline.residual(pipeline.process(frame), frame)
    pipeline.take_white(frame, source.white_patch, 0.9)
    pipeline.reflectance, longer = True, replace(frame, exposure_us=30_000)
    assert pipeline.residual(pipeline.process(longer), longer) == pytest.approx(plain, rel=0.2)


def test_what_has_no_residual_says_so():
    pipeline, black = Pipeline("lens", "linear"), np.zeros((1, 40, 40), np.float32)
    cube = pipeline.reconstruct(black)
    assert math.isnan(pipeline.residual(cube, black))
    for given, views, message in [
        (cube, black[:, 1:], "do not give a 40×40 cube"),
        (cube, "frame.png", "2-D array"),
        (Cube.from_bands(cube.data, NM + 5), black, "wavelengths"),
        (pipeline.reconstruct(black[:, :32]), black[:, :32], "more than 32 pixels"),
    ]:
        with pytest.raises(SnapcubeError, match=message):
            pipeline.residual(given, views)
