import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from calib.optical_bench import colour_checker
from calib.pairs import studio
from commands.harness import snapcube
from snapcube import Pipeline
from snapcube.sources.simulated import expose
from truth import capture, decibels, direct_views


def test_evaluate_agrees_with_an_independent_score(tmp_path, capsys):
    scene, pipeline = capture("array", (160, 160))[1], Pipeline("array", "linear")
    np.savez(tmp_path / "paint.npz", cube=scene, nm=pipeline.camera.optics.wavelengths_nm)
    assert snapcube("evaluate", tmp_path, "-c", "array", "-m", "linear", "--json") is None
    scores = json.loads(capsys.readouterr().out)
    views, truth = direct_views(pipeline.camera.optics, scene)
    views += np.random.default_rng(1).normal(0, pipeline.camera.optics.noise_sigma[0], views.shape)
    expected = decibels(pipeline.reconstruct(views).data, truth)
    assert scores["scenes"]["paint"]["psnr"] == pytest.approx(expected, abs=0.15)
    assert snapcube("evaluate", tmp_path, "-c", "array", "-m", "linear") is None
    heading, _, mean = capsys.readouterr().out.splitlines()
    assert heading.split() == ["linear", "PSNR,", "dB", "SSIM", "SAM", "ΔE2000"]
    assert list(map(float, mean.split()[1:])) == pytest.approx([*scores["mean"].values()], abs=0.01)


def test_evaluate_names_a_scene_that_is_too_small(tmp_path):
    np.save(tmp_path / "stamp.npy", np.full((31, 40, 40), 0.5))
    assert "stamp is too small" in snapcube(
        "evaluate", tmp_path, "-c", "array", "--wavelengths", "400:10:700"
    )


def test_evaluate_scores_raw_frames_against_real_truths(tmp_path, capsys):
    calibration = Pipeline("array", "linear").camera.calibration((2 * studio.SIDE,) * 2)
    calibration = replace(calibration, white_balance=np.array([1.5, 1, 0.8, 1.2]))
    calibration.save(camera := tmp_path / "camera.calib")
    radiance, rng = studio.painting() * studio.LAMP[:, None, None], np.random.default_rng(0)
    truth, pairs = studio.halved(radiance), tmp_path / "pairs"
    chart = colour_checker(studio.SIDE)[0] * studio.LAMP[:, None, None]
    for name, scene in (
        ("paint/frame", truth),
        ("chart/frames/1", chart),
        ("chart/frames/2", chart),
    ):
        (pairs / name).parent.mkdir(parents=True, exist_ok=True)
        raw = expose(calibration, studio.photograph("array", scene), rng)
        tifffile.imwrite(pairs / f"{name}.tif", raw)
    np.savez(pairs / "paint/radiance.npz", cube=studio.scan(radiance), nm=studio.FINE_NM)
    corners = "[[26, 38], [86, 38], [86, 74], [26, 74]]"
    (pairs / "chart/pair.yaml").write_text(f"chart: ColorChecker\ncorners: {corners}")
    assert snapcube("evaluate", pairs, "-c", camera, "-m", "linear", "--json") is None
    scores = json.loads(capsys.readouterr().out)
    cube = Pipeline(camera, "linear").process(tifffile.imread(pairs / "paint/frame.tif")).data
    expected = decibels(*(each[:, 16:-16, 16:-16] / truth.max() for each in (cube, truth)))
    paint, chart = scores["scenes"]["paint"], scores["scenes"]["chart"]
    assert paint["psnr"] == pytest.approx(expected, abs=0.7) and 0.5 < paint["scored"] < 0.85
    assert chart["psnr"] > 22 and chart["light_fitted"] and chart["ssim"] is None
    assert scores["mean"]["ssim"] == paint["ssim"]
