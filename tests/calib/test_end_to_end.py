"""Calibrated cameras against their true optics."""

from dataclasses import replace

import numpy as np
import pytest
from coloraide.illuminants import D65

from calib.optical_bench import (
    NM,
    READ,
    SHOT,
    WHITE_COUNTS,
    Bench,
    black_body,
    colour_checker,
    describe,
    small_array,
)
from snapcube import Pipeline
from snapcube.cameras import open_camera
from snapcube.frontend import Frontend
from snapcube.frontend.drift import registration_drift
from snapcube.metrics import psnr
from snapcube.synthetic.scenes import generate_scene
from snapcube_calib.build import calibrate_folder

LIGHTS = {"tungsten": black_body(2856), "daylight": np.array([D65[int(nm)] for nm in NM])}
LIGHTS["LED"] = np.exp(-(((NM - 580) / 78) ** 2)) + 0.9 * np.exp(-(((NM - 450) / 16) ** 2)) + 0.02


def loss_db(bench, calibration, method, shift=(0, 0)):
    """Against the true optics, on perfectly corrected and registered views with the same noise."""
    calibrated = Pipeline(calibration, method)
    ideal = Pipeline(replace(bench.optics, noise_sigma=0.0045), method)
    inner, counts, losses = np.s_[:, 16:-16, 16:-16], 0.8 * WHITE_COUNTS, []
    for seed in range(3):
        scene = generate_scene((bench.field,) * 2, NM, np.random.default_rng(seed))
        views = bench.views(scene)
        raw = bench.expose(bench.mosaic(views) * WHITE_COUNTS)
        views += bench.rng.normal(0, np.sqrt(READ**2 + SHOT * views.clip(0) * counts) / counts)
        best = bench.on_grid(ideal.reconstruct(views).data, calibration, shift)[inner]
        got = calibrated.process(raw).data[inner]
        truth = bench.on_grid(scene, calibration, shift)[inner]
        scores = [psnr(c * (c * truth).sum() / (c**2).sum(), truth) for c in (best, got)]
        losses.append(scores[0] - scores[1])
    return np.mean(losses)


@pytest.mark.parametrize(
    ("optics", "grid", "side", "gap", "degrees"),
    [
        (small_array(9), (3, 3), 128, 12, 1.5),
        (small_array(6), (2, 3), 112, 0, 0),
        (open_camera("array").optics, (2, 2), 192, 10, -2),
    ],
    ids=["3x3 rotated", "2x3 abutting", "2x2 diffractive"],
)
def test_arrays_come_within_half_a_decibel(optics, grid, side, gap, degrees, tmp_path):
    bench = Bench(optics, grid, side, gap, degrees, seed=1)
    calibration, _ = calibrate_folder(bench.record(tmp_path), method="linear")
    assert bench.registration_error(calibration) < 0.1
    assert calibration.optics.response == pytest.approx(bench.true_response(), abs=0.002)
    assert loss_db(bench, calibration, "linear") < 0.5
    chart = Frontend(calibration).process(bench.expose(bench.grey(bench.chart())))
    assert registration_drift(chart.views) < 0.2


def test_a_single_lens_comes_within_half_a_decibel(tmp_path):
    bench = Bench(open_camera("lens").optics, (1, 1), 128)
    calibration, _ = calibrate_folder(bench.record(tmp_path), method="linear")
    white, offsets = bench.kernels.sum((0, 1)), np.arange(33) - 16
    centroid = np.array([white.sum(0) @ offsets, white.sum(1) @ offsets]) / white.sum()
    assert loss_db(bench, calibration, "tv", -centroid) < 0.5


@pytest.fixture(scope="module")
def array_camera(tmp_path_factory):
    bench = Bench(open_camera("array").optics, (2, 2), 208, seed=2)
    folder = bench.record(tmp_path_factory.mktemp("array"))
    return bench, calibrate_folder(folder, method="linear")[0]


@pytest.mark.parametrize(("light", "degrees"), [("tungsten", 7), ("daylight", 186), ("LED", 92)])
def test_colour_checker_reflectance(array_camera, light, degrees, tmp_path):
    bench, base = array_camera
    cube, centres, spectra = colour_checker(bench.field, degrees)
    lit = bench.lit(LIGHTS[light])[:, None, None]
    bench.save(tmp_path / "white" / "2ms.tif", bench.scene(0.95 * lit + 0 * cube) / 2)
    bench.save(tmp_path / "checker.tif", bench.scene(cube * lit))
    describe(tmp_path, "white_level: 0.95")
    calibration, findings = calibrate_folder(tmp_path, base)

    pipeline = Pipeline(calibration, reflectance=True)
    result = pipeline.process(bench.expose(bench.scene(cube * lit)))
    corners = np.round(centres - 24 - 4).astype(int)
    measured = [result.spectrum(np.s_[y : y + 9, x : x + 9]) for x, y in corners]
    error = np.sqrt(np.mean((measured - spectra) ** 2))
    assert error < 0.04
    (comparison,) = findings.comparisons
    assert comparison.points == pytest.approx(centres - 24, abs=2)
    assert comparison.rms == pytest.approx(error, abs=0.003)
