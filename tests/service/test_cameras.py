"""Every bundled camera, through the commands and the service."""

import json
import re

import numpy as np
import pytest

from commands.harness import snapcube
from service.harness import act, genicam, wait_until
from snapcube import Pipeline, SnapcubeError, read_cube
from snapcube.cameras import bundled_names, open_camera
from snapcube.commands import options
from snapcube.formats.recordings import recorded_calibration
from snapcube.service.loop import controls
from snapcube.service.web.messages import unpack
from snapcube.service.web.pictures import Subject, render
from snapcube.service.web.view import View
from snapcube.sources.simulated import SimulatedSource
from truth import decibels

CUBES = {"array": (80, 100), "array_nir": (160, 40), "cassi": (160, 140)}  # of a 200×160 frame
# Within a dB of what `linear` gives. A cube that is a fifth too dark, or two pixels off, is below.
LEAST_DB = {"array": 22, "cassi": 24, "lens": 15.9, "lens_rgb": 25, "rgb": 30}
LEAST_DB_ON_SMOOTH_SCENE = {"array": 26, "cassi": 26.5, "lens": 21, "lens_rgb": 19.3, "rgb": 49}
LEAST_DB |= {"vis_4x4": 27, "nir_5x5": 27}
LEAST_DB_ON_SMOOTH_SCENE |= {"vis_4x4": 37.3, "nir_5x5": 33}
LEAST_DB["array_nir"], LEAST_DB_ON_SMOOTH_SCENE["array_nir"] = 26.5, 42
each_camera = pytest.mark.parametrize("camera", bundled_names())


def test_the_help_names_them_all():
    assert sorted(re.split(", | or ", options.BUNDLED)) == bundled_names()


@each_camera
def test_the_commands_run(camera, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    chosen = "-c", camera, "-m", "linear", "--device", "cpu"
    assert snapcube("demo", *chosen, "--size", "200x160", "--seconds", 0, "--port", 0) is None
    printed = float(re.search(r"([\d.]+) dB PSNR", capsys.readouterr().out)[1])
    cube = read_cube("snapcube-demo/cube.hdr")
    assert cube.shape[1:] == CUBES.get(camera, (160, 200))
    *_, frame = SimulatedSource(camera, (160, 200), cube.info["frame"] + 1, glint=True)
    assert printed == pytest.approx(decibels(cube.data, frame.truth), abs=0.06)
    assert printed > LEAST_DB[camera]

    np.savez("optics.npz", **open_camera(camera).optics.to_arrays())
    (tmp_path / "scenes").mkdir()
    # Not the demo's cube, as which frame that shows depends on the machine's speed.
    cube = Pipeline(camera, "linear").process(next(iter(SimulatedSource(camera, (160, 200)))))
    np.savez("scenes/smooth.npz", cube=cube.data[:, :80, :90], nm=cube.wavelengths_nm)
    assert snapcube("evaluate", "scenes", "-c", "optics.npz", "-m", "linear", "--json") is None
    assert json.loads(capsys.readouterr().out)["mean"]["psnr"] > LEAST_DB_ON_SMOOTH_SCENE[camera]


@each_camera
def test_a_snapshot_gives_the_live_reflectance_again(camera, serve, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(controls, "REFERENCE_FRAMES", 2)
    service = serve(camera=camera, source={"simulated": {"size": "200x160", "fps": 3}})
    loop, url = service.loop, service.server.url
    result = wait_until(lambda: loop.result)
    assert result.cube.info["flags"] == []
    assert decibels(result.cube.data, result.capture.frame.truth) > LEAST_DB[camera]
    for view in View(mode="raw"), View(mode="raw", zoom=(0.3, 0.3)):
        assert unpack(render(view, Subject(result.capture, None)))[0]["apertures"]

    card = loop.source.white_patch
    act(url, "white", patch=str(card), level=0.9)
    act(url, "reflectance", on=True)
    wait_until(lambda: loop.result.cube.quantity == "reflectance")
    folder = act(url, "snapshot")["folder"]
    live = read_cube(f"{folder}/cube.hdr")
    assert live.spectrum(card.window).mean() == pytest.approx(0.9, rel=0.1)
    assert live.info["calibration"] == recorded_calibration(folder).fingerprint

    again = tmp_path / "again.npz"
    chosen = "-m", "linear", "--reflectance", "--residual"
    assert snapcube("reconstruct", folder, *chosen, "-o", again) is None
    np.testing.assert_allclose(read_cube(again).data, live.data, atol=1e-4)
    printed = float(re.search(r"\d: residual (.+)", capsys.readouterr().out)[1])
    assert printed == pytest.approx(read_cube(again).info["residual"], abs=1e-4)
    assert 0 < printed < 0.15


def test_a_bayer_camera_never_drifts_and_must_keep_its_order(serve, fake_camera):
    (frame,) = SimulatedSource("lens_rgb", (192, 192), frames=1)
    fake_camera.show(frame.raw, "BayerRG12")
    loop = serve(camera="lens_rgb", source=genicam(fake_camera, frame_rate=2)).loop
    result = wait_until(lambda: loop.result)
    fake_camera.show(frame.raw, "BayerGR12")
    assert "GRBG" in wait_until(lambda: loop.refusal.text)
    loop.stop()
    assert (loop.failure, result.cube.info.get("drift_px")) == (None, None)
    with pytest.raises(SnapcubeError, match="GRBG"):
        Pipeline("lens_rgb", "linear").process(loop.capture.frame)
    assert decibels(result.cube.data, frame.truth) > 23  # 23.6 on this frame
