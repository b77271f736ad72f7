import gc
import json
import multiprocessing
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from snapcube import Pipeline, SnapcubeError
from snapcube.cameras import open_camera
from snapcube.models.folder import Model
from snapcube.optics import optics_from_arrays
from snapcube.sources.camera_settings import CameraSettings
from snapcube.sources.genicam import GenICamSource
from snapcube.sources.simulated import SimulatedSource, expose
from truth import capture, decibels


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline("array", device="cpu")


@pytest.fixture(scope="module")
def exposed(pipeline):
    views, truth = capture("array", (128, 160))
    calibration = pipeline.camera.calibration((256, 320))
    return expose(calibration, 0.8 * views, np.random.default_rng(0)), 0.8 * views, 0.8 * truth


def test_a_raw_frame_is_nearly_as_good_as_clean_views(pipeline, exposed):
    raw, views, truth = exposed
    cube = pipeline.process(raw)
    assert (cube.data.dtype, cube.quantity, cube.uncertainty) == (np.float32, "radiance", None)
    assert decibels(cube.data, truth) > decibels(pipeline.reconstruct(views).data, truth) - 2
    assert decibels(cube.data, truth) > 29


def test_a_scene_comes_through_a_gentl_producer(pipeline, exposed, fake_camera):
    raw, _, truth = exposed
    fake_camera.show(raw, "Mono12p")
    settings = CameraSettings(exposure_us=5000)
    with GenICamSource(fake_camera.producer, fake_camera.serial, settings, timeout_s=10) as camera:
        first, second = islice(pipeline.stream(camera), 2)
    assert decibels(second.data, truth) > 29
    assert second.info["frame"] > first.info["frame"]
    assert second.info["exposure_us"] == pytest.approx(5000, rel=0.02)


def test_process_is_pure_and_cubes_stay_valid(pipeline, exposed):
    raw = exposed[0]
    given = raw.copy()
    first = pipeline.process(given)
    kept, copy = first.data[5], first.data[5].copy()
    del first
    for other in (raw // 2 + 64, raw[:64, :64], raw // 4 + 96):
        assert pipeline.process(other).data.any()
    np.testing.assert_array_equal(kept, copy)
    np.testing.assert_array_equal(pipeline.process(given).data[5], copy)
    np.testing.assert_array_equal(given, raw)


def test_a_black_frame_gives_a_black_cube(pipeline):
    dark = pipeline.camera.calibration((128, 128)).dark
    for raw in (np.zeros((128, 128), np.uint16), np.broadcast_to(dark, (128, 128))):
        assert np.abs(pipeline.process(raw).data).max() < 2e-3


@pytest.mark.parametrize("camera", ["array", "lens"])
def test_a_saturated_frame_gives_a_bright_finite_cube(camera):
    data = Pipeline(camera).process(np.full((96, 96), 4095, np.uint16)).data
    assert np.isfinite(data).all()
    assert data.mean() > 0.5


def test_white_balance_leaves_radiance_unchanged(pipeline, exposed):
    calibration = pipeline.camera.calibration((256, 320))
    balanced = Pipeline(replace(calibration, white_balance=np.array([1.6, 1, 0.7, 1.2])))
    assert decibels(balanced.process(exposed[0]).data, pipeline.process(exposed[0]).data) > 55
    assert decibels(balanced.reconstruct(exposed[1]).data, exposed[2]) > 29


def test_reflectance_follows_a_white_patch_and_the_exposure():
    with SimulatedSource("array", (512, 512), frames=1) as source:
        frame, patch = next(iter(source)), source.white_patch
    pipeline = Pipeline("array", reflectance=True)
    pipeline.take_white(frame, patch, 0.9)
    cube = pipeline.process(frame)
    assert cube.quantity == "reflectance"
    np.testing.assert_allclose(patch.cut(cube.data).mean((1, 2)), 0.9, atol=0.01)
    longer = pipeline.process(replace(frame, exposure_us=2 * frame.exposure_us))
    np.testing.assert_allclose(longer.data, cube.data / 2, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "given", "message"),
    [
        ("process", np.zeros((4, 32, 32), np.uint16), "2-D"),
        ("process", [[1, 2], [3, 4]], "list"),
        ("process", np.full((64, 64), np.nan, np.float32), "NaN"),
        ("process", np.zeros((64, 64), complex), "complex"),
        ("reconstruct", np.zeros((3, 32, 32), np.float32), r"\(4, height, width\)"),
        ("reconstruct", np.zeros((4, 0, 32), np.float32), "shape"),
        ("reconstruct", np.zeros((4, 32, 32), np.uint16), "use process"),
        ("reconstruct", np.full((4, 32, 32), np.nan, np.float32), "NaN"),
        ("reconstruct", np.full((4, 32, 32), np.inf), "infinity"),
    ],
)
def test_bad_input_is_named(pipeline, call, given, message):
    with pytest.raises(SnapcubeError, match=message):
        getattr(pipeline, call)(given)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "magic"}, "linear, tv, network, guided"),
        ({"device": "tpu"}, "auto, cpu"),
        ({"seed": -1}, "seed"),
        ({"model": "nowhere"}, "not a model"),
        ({"model": Model.bundled("lens").folder}, "takes 1 views .* array camera gives 4"),
        ({"method": "linear", "model": Model.bundled("array").folder}, "takes no model"),
        ({"method": "network", "model": Model.bundled("denoiser").folder}, "has no network"),
        ({"method": "guided", "stride": 8}, "stride must be from 16 to 64"),
        ({"steps": 4}, "only the guided method takes steps"),
        ({"stpes": 4}, "unknown key stpes"),
    ],
)
def test_bad_choices_are_named(arguments, message):
    with pytest.raises(SnapcubeError, match=message):
        Pipeline("array", **arguments)


def test_a_mask_refuses_views_of_another_size():
    fixed = optics_from_arrays(open_camera("cassi").optics.to_arrays())
    with pytest.raises(SnapcubeError, match="give 256 rows of 316, not 256 of 256"):
        Pipeline(fixed, "linear").reconstruct(np.zeros((256, 256), np.float32))


def test_optics_alone_take_no_raw_frames():
    with pytest.raises(SnapcubeError, match="no sensor"):
        Pipeline(open_camera("array").optics).process(np.zeros((64, 64), np.uint16))


@pytest.mark.parametrize("name", ["network.onnx", "weights.safetensors", "manifest.json"])
def test_a_truncated_model_is_named(tmp_path, name):
    folder = shutil.copytree(Model.bundled("array").folder, tmp_path / "model")
    (folder / name).write_bytes((folder / name).read_bytes()[:-40])
    with pytest.raises(SnapcubeError, match=r"damaged|not a model"):
        Pipeline("array", model=folder)


def test_a_newer_model_asks_for_an_upgrade(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(SnapcubeError, match="upgrade"):
        Pipeline("array", model=tmp_path)


def test_the_runtime_never_imports_torch():
    program = """
import sys, numpy, snapcube
for camera, method in ("array", None), ("lens", "guided"):
    snapcube.Pipeline(camera, method).process(numpy.full((64, 64), 900, "u2")).rgb()
print(sorted({"torch", "snapcube_export", "snapcube_calib"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_pipeline_works_in_a_forked_child_and_can_be_freed_there():
    held = [Pipeline("array")]
    (frame,) = SimulatedSource("array", (128, 128), frames=1)
    expected = held[0].process(frame).data

    def work():
        np.testing.assert_array_equal(held.pop().process(frame).data, expected)
        gc.collect()

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_gpu_of_another_process_is_refused():
    pipeline = Pipeline("array", "linear")
    pipeline.device = replace(pipeline.device, name="cuda", _process=-1)
    with pytest.raises(SnapcubeError, match="spawn"):
        pipeline.process(np.zeros((64, 64), np.uint16))


def test_a_stream_flags_a_lens_that_has_moved_and_outlives_a_failing_check(monkeypatch):
    source = SimulatedSource("array", (384, 384), frames=2, flat=True)
    frames, homographies = list(source), source.calibration.homographies.copy()
    homographies[1, 1, 2] += 1.6
    moved = Pipeline(replace(source.calibration, homographies=homographies), "linear")
    for cube in moved.stream(frames):
        assert "drifted" in cube.flags and cube.info["drift_px"] == pytest.approx(1.6, abs=0.4)
    sound = Pipeline(source.calibration, "linear")
    assert not any(cube.flags for cube in sound.stream(frames))
    monkeypatch.setattr("snapcube.frontend.drift.registration_drift", lambda *_: 1 / 0)
    assert len(list(sound.stream(frames))) == 2
