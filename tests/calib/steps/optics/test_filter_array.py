"""A filter array, from what its owner has to reflectance."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile

from filter_sensor import BLACK, FINE_NM, FilterSensor, listed
from snapcube import Pipeline, SnapcubeError
from snapcube.calibration import Calibration
from snapcube.sources.camera_settings import CameraSettings
from snapcube.sources.genicam import GenICamSource
from snapcube_calib.build import calibrate_folder
from snapcube_calib.report import render_report
from truth import decibels

XML = "sensor: sensor.xml\n"


def near_infrared(**changes):
    return FilterSensor(
        **{"pattern": (5, 5), "span": (680, 960), "area": (1, 3, 100, 80)} | changes
    )


def calibrated(folder, base=None):
    return calibrate_folder(folder, base, method="linear")[0]


def score(sensor, calibration, cut=np.s_[:, :], kept=None):
    """`kept` is the part of the sensor that the cube should show."""
    scene, nm = sensor.scene()
    raw = sensor.expose(sensor.light(scene, nm))[cut]
    cube = Pipeline(calibration, "linear", reflectance=True).process(raw)
    np.testing.assert_array_equal(cube.wavelengths_nm, nm)
    truth = scene[(..., *(kept or sensor.window))]
    assert cube.shape == truth.shape and cube.valid.all()
    np.testing.assert_allclose(cube.spectrum(), truth.mean((1, 2)), atol=0.015)
    return decibels(cube.data, truth)


@pytest.fixture(scope="module")
def owned(tmp_path_factory):
    sensor = near_infrared()
    return sensor, *calibrate_folder(sensor.record(tmp_path_factory.mktemp("a")), method="linear")


def test_the_makers_file_darks_and_a_white_give_reflectance_in_the_active_area(owned, tmp_path):
    sensor, calibration, findings = owned
    calibration.save(tmp_path / "camera.calib")
    loaded = Calibration.load(tmp_path / "camera.calib")
    assert loaded.fingerprint == calibration.fingerprint and not findings.advice
    assert score(sensor, loaded) > 28.5
    assert "5×5 pattern of filters" in render_report(calibration, findings, "camera")


@pytest.mark.parametrize(
    ("keys", "readout"), [(XML + "offset: 14, 7\n", None), (XML, "OffsetX=14 OffsetY=7")]
)
def test_a_region_keeps_every_pixel_that_has_a_filter(tmp_path, keys, readout):
    sensor, cut = near_infrared(), np.s_[7:80, 14:]
    calibration = calibrated(sensor.record(tmp_path, keys, cut, readout, layout=0))
    assert score(sensor, calibration, cut, np.s_[7:80, 14:101]) > 28.5


def test_a_table_serves_another_makers_pattern(tmp_path):
    sensor, cut = FilterSensor((2, 3), (480, 820)), np.s_[1:, 2:]
    sensor.record(tmp_path, "pattern: 2x3\nbit_depth: 10\noffset: [2, 1]\n", cut)
    rows = np.c_[FINE_NM, (sensor.bare * sensor.blocking).T]
    (tmp_path / "response.csv").write_text("\n".join(map(listed, rows)))
    assert score(sensor, calibrated(tmp_path), cut, cut) > 31


def test_a_sweep_gives_the_curves(tmp_path):
    sensor = FilterSensor((3, 3), shape=(48, 60))
    sensor.record(tmp_path, "pattern: [3, 3]\nbit_depth: 10\n")
    (tmp_path / "psf").mkdir()
    swept, curves = np.arange(446, 615, 4), sensor.bare * sensor.blocking
    power = np.linspace(0.5, 1, len(swept))
    (tmp_path / "lamp.csv").write_text("\n".join(map(listed, zip(swept, power, strict=True))))
    for nm, light in zip(swept, power, strict=True):
        for ms in (1, 4):  # the longer one clips at the peaks
            frame = sensor.expose(500 * ms * light * curves[sensor.place, (nm - 400) // 2])
            tifffile.imwrite(tmp_path / "psf" / f"{nm}nm_{ms}ms.tif", frame)
    assert score(sensor, calibrated(tmp_path)) > 35
    (tmp_path / "psf" / "530nm_1ms.tif").unlink()
    with pytest.raises(SnapcubeError, match="saturated at 530 nm"):
        calibrated(tmp_path)


def test_an_update_with_a_new_white_keeps_the_curves(owned, tmp_path):
    sensor, calibration, _ = owned
    lamp = (FINE_NM / 600) ** -2
    frames = [sensor.expose(sensor.light(np.ones(2), [400, 1000], lamp)) for _ in range(8)]
    tifffile.imwrite(tmp_path / "white.tif", np.array(frames))
    updated = calibrated(tmp_path, calibration)
    np.testing.assert_array_equal(updated.optics.response, calibration.optics.response)
    raw = sensor.expose(sensor.light(np.full(2, 0.5), [400, 1000], lamp))
    spectrum = Pipeline(updated, "linear", reflectance=True).process(raw).spectrum()
    np.testing.assert_allclose(spectrum, 0.5, atol=0.01)


@pytest.mark.parametrize(
    ("keys", "cut", "readout", "cause"),
    [
        (XML, np.s_[7:, 14:], None, "90×77 pixels, but the sensor .* give OffsetX"),
        (XML + "offset: 15, 7", np.s_[7:, 14:], None, "do not fit the 104×84 sensor"),
        (XML + "offset: 12, 7", np.s_[7:80, 14:98], None, "offset by 2 columns and 0 rows"),
        (XML + "offset: 2, 2", np.s_[:, :], "OffsetX=0 OffsetY=0", "correct or remove offset"),
        (XML, np.s_[:, :], "OffsetX=0 OffsetY=0 BinningVertical=2", "BinningVertical"),
        (XML, np.s_[82:2:-1, 1:101], None, "flipped top to bottom"),
        (XML + "pattern: 4x4", np.s_[:, :], None, "has a 5×5 pattern"),
        (XML + "mosaic: RGGB", np.s_[:, :], None, "remove layout, mosaic and mask"),
        ("sensor: lost.xml", np.s_[:, :], None, "lost.xml"),
        ("pattern: 5x5\nbit_depth: 10", np.s_[:, :], None, "response.csv or sensor"),
    ],
)
def test_frames_that_do_not_fit_are_refused(tmp_path, keys, cut, readout, cause):
    with pytest.raises(SnapcubeError, match=cause):
        calibrated(near_infrared().record(tmp_path, keys, cut, readout))


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"pattern": (4, 4)}, "repeat every 5×5 pixels, not every 4×4"), ({"seed": 1}, "another")],
)
def test_another_sensors_file_is_refused(tmp_path, other, cause):
    near_infrared().record(tmp_path)
    (tmp_path / "sensor.xml").write_text(near_infrared(**other).xml())
    with pytest.raises(SnapcubeError, match=cause):
        calibrated(tmp_path)


def test_a_later_frame_that_does_not_fit_the_pattern_is_refused(owned):
    sensor, calibration, _ = owned
    raw, pipeline = sensor.expose(sensor.light(*sensor.scene())), Pipeline(calibration, "linear")
    with pytest.raises(SnapcubeError, match="offset by 0 columns and 1 rows"):
        pipeline.process(np.roll(raw, -1, 0))
    with pytest.raises(SnapcubeError, match="no pattern of filters"):
        pipeline.process(sensor.expose(400 * sensor.scene()[0][0]))
    with pytest.raises(SnapcubeError, match="the layout's pattern"):
        replace(calibration, layout=replace(calibration.layout, pattern=(4, 4)))


def test_bad_pixels_are_repaired_and_clipped_ones_marked(owned):
    sensor, calibration, _ = owned
    raw, bad = sensor.expose(sensor.white() / 2), np.zeros(sensor.shape, bool)
    bad[60, 70], raw[60, 70], raw[23, 31] = True, BLACK, 1023
    cube = Pipeline(replace(calibration, bad_pixels=bad), "linear", reflectance=True).process(raw)
    assert "saturated" in cube.flags and not cube.valid[16:25, 26:35].any()
    assert cube.valid[35:].all()
    np.testing.assert_allclose(cube.data[:, 57, 69], 0.5, atol=0.05)


def test_a_white_of_the_whole_field_evens_out_each_filter(owned):
    sensor, calibration, _ = owned
    tilt = 1 - 0.25 * np.linspace(0, 1, sensor.shape[1]) * (sensor.place < 10)
    pipeline = Pipeline(calibration, "linear", reflectance=True)
    pipeline.take_white([sensor.expose(sensor.white() * tilt) for _ in range(8)])
    cube = pipeline.process(sensor.expose(sensor.white() * tilt / 2))
    for side in (np.s_[:, :20], np.s_[:, -20:]):
        np.testing.assert_allclose(cube.spectrum(side), 0.5, atol=0.025)


def test_a_region_streams_through_a_gentl_producer(fake_camera, tmp_path):
    sensor, cut = FilterSensor(), np.s_[2:80, 6:100]
    scene, nm = sensor.scene()
    fake_camera.show(sensor.expose(sensor.light(scene, nm)), "Mono10")
    settings = CameraSettings(region={"x": 6, "y": 2, "width": 94, "height": 78})
    with GenICamSource(fake_camera.producer, settings=settings, timeout_s=10) as source:
        folder = sensor.record(tmp_path, XML, cut, next(iter(source)).readout, layout=3)
        pipeline = Pipeline(calibrated(folder), reflectance=True)
        cubes = [cube for _, cube in zip(range(3), pipeline.stream(source), strict=False)]
    assert pipeline.method == "network" and len(cubes) == 3
    for cube in cubes:
        assert decibels(cube.data, scene[(..., *cut)]) > 35
        assert cube.uncertainty.shape == (78, 94)
