from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frontend.plain_sensor import (
    BOXES,
    SHAPE,
    homography,
    plain_calibration,
    plain_optics,
    real_lenses,
)
from snapcube.calibration import Calibration, Layout, NoiseModel, OffAxis
from snapcube.core.errors import SnapcubeError
from snapcube.frontend import Frontend

FIXTURE = Path(__file__).parents[1] / "fixtures" / "version-1.calib"
CALIBRATION = plain_calibration()
CHANGES = {
    "optics": plain_optics().with_gains(np.arange(1, 5)),
    "bit_depth": 14,
    "layout": Layout((1, 4), BOXES),
    "scale": 0.1,
    "saturation": 4000,
    "dark": 60.5,
    "flat": 0.5,
    "bad_pixels": False,
    "homographies": np.array([np.eye(3)] * 4),
    "white_balance": [1, 2, 3, 4],
    "noise": NoiseModel(1, 2),
    "exposure_us": 1234.5,
    "gain_db": 6.0,
    "white_reference": [0.25, 0.5, 0.75],
    "baselines": [[0, 0], [1, 0], [0, -1], [1, -1]],
    **real_lenses(),
}
LABELS = {"date": "2026-01-31", "made_with": "0.3.0", "serial": "007", "chart_distance_m": 1.5}


def rewritten(tmp_path, **changes):
    with np.load(FIXTURE) as archive:
        entries = {name: v for name, v in (dict(archive) | changes).items() if v is not None}
    np.savez(tmp_path / "changed.npz", **entries)
    return tmp_path / "changed.npz"


def test_the_version_1_file_opens_and_means_the_same():
    calibration = Calibration.load(FIXTURE)
    assert (calibration.bit_depth, calibration.saturation) == (10, 1000)
    assert (calibration.exposure_us, calibration.gain_db) == (4000, 6)
    assert calibration.noise == NoiseModel(2, 0.5)
    assert calibration.notes == "Two views, 5 µm pixels"
    assert calibration.optics.wavelengths_nm.tolist() == [450, 550, 650]
    assert calibration.white_reference.tolist() == [0.25, 0.5, 0.75]
    # Dark 16, flat 0.5, scale 0.001, gains 1 and 2, boxes at x = 0 and 10, a shift of one pixel.
    raw = np.tile(16 + 10 * np.arange(18, dtype=np.uint16), (6, 1))
    raw[2, 3] = 1023  # the bad pixel
    measurement = Frontend(calibration).process(raw)
    np.testing.assert_allclose(measurement.views[0, 2], 0.02 * np.arange(8), atol=1e-6)
    np.testing.assert_allclose(measurement.views[1, 2, 1:], 0.04 * np.arange(10, 17), atol=1e-6)
    assert measurement.valid[1, 2].tolist() == [False] + [True] * 7


@pytest.mark.parametrize("name", ["camera.calib", "camera", "camera.npz"])
def test_saving_keeps_everything_under_the_name_given(tmp_path, name):
    saved = replace(CALIBRATION, **CHANGES, notes="bench 2\n€")
    saved.save(tmp_path / name)
    loaded = Calibration.load(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (loaded.fingerprint, loaded.notes) == (saved.fingerprint, "bench 2\n€")
    assert (loaded.layout.grid, loaded.noise) == ((1, 4), NoiseModel(1, 2))
    for field in CHANGES.keys() - {"optics", "layout", "noise", "glare", "off_axis"}:
        np.testing.assert_array_equal(getattr(loaded, field), CHANGES[field])


def test_saving_never_overwrites_unasked(tmp_path):
    path, update = tmp_path / "camera.calib", replace(CALIBRATION, gain_db=3)
    CALIBRATION.save(path)
    with pytest.raises(SnapcubeError, match="already exists"):
        update.save(path)
    assert Calibration.load(path).fingerprint == CALIBRATION.fingerprint
    update.save(path, overwrite=True)
    assert Calibration.load(path).gain_db == 3


def test_the_fingerprint_follows_every_field_but_the_notes():
    prints = {replace(CALIBRATION, **{name: v}).fingerprint for name, v in CHANGES.items()}
    assert len(prints | {CALIBRATION.fingerprint}) == len(CHANGES) + 1
    assert replace(CALIBRATION, notes="moved", **LABELS).fingerprint == CALIBRATION.fingerprint


def test_it_keeps_its_own_copy_of_arrays():
    dark = np.full(SHAPE, 60, np.float32)
    calibration = replace(CALIBRATION, dark=dark)
    dark[:] = 0
    assert calibration.dark.min() == 60
    assert not calibration.dark.flags.writeable


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"optics": "array"}, "optics"),
        ({"optics": plain_optics(3)}, "4 sub-images.*3 views"),
        ({"sensor_shape": (10**6, 10**6)}, "at most"),
        ({"sensor_shape": (88, 100), "dark": 0, "flat": 1, "bad_pixels": False}, "off the sensor"),
        ({"bit_depth": 12.5}, "whole"),
        ({"bit_depth": 32}, "bit_depth"),
        ({"saturation": 4096}, "saturation"),
        ({"dark": np.zeros(SHAPE[::-1])}, "dark.*shape"),
        ({"dark": 5000}, "dark"),
        ({"flat": np.nan}, "flat.*NaN"),
        ({"flat": -1}, "flat.*negative"),
        ({"flat": 0}, "no usable pixel"),
        ({"bad_pixels": np.full(SHAPE, 0.5)}, "bad_pixels"),
        ({"homographies": [homography(0, 1, 0)] * 4}, "identity"),
        ({"homographies": [np.eye(3)] + [np.zeros((3, 3))] * 3}, "homography 1"),
        ({"homographies": [np.eye(3)] + [homography(0, -56, 0)] * 3}, "homography 1"),
        ({"homographies": [np.eye(3), [1]]}, "homographies"),
        ({"white_balance": [1, 1, 1, 0]}, "white_balance"),
        ({"scale": 0}, "scale"),
        ({"exposure_us": -1}, "exposure_us"),
        ({"gain_db": "high"}, "gain_db"),
        ({"noise": (1, 2)}, "noise"),
        ({"white_reference": [1, 1]}, "white_reference"),
        ({"notes": {}}, "notes"),
        ({"serial": 7}, "serial"),
        ({"chart_distance_m": 0}, "chart_distance_m"),
        ({"distortion": np.ones((4, 4))}, "first view's distortion"),
        ({"distortion": np.diag([0, 1e300, 0, 0])}, "distortion 1 would fold"),
        ({"distortion": np.diag([0, 0, 0, 20])}, "distortion 3 would fold"),
        ({"distortion": np.zeros((3, 4))}, "distortion.*shape"),
        ({"baselines": np.ones((4, 2))}, "baselines"),
        ({"baselines": np.full((4, 2), np.nan)}, "baselines.*NaN"),
        ({"glare": 0.08}, "glare"),
        ({"off_axis": OffAxis([[9, 9]], [[0]], np.full((1, 1, 2, 1, 1), 0.5))}, "4 views"),
        ({"off_axis": replace(real_lenses()["off_axis"], points=[[9, 99]])}, "inside"),
    ],
)
def test_a_bad_field_is_named(changes, cause):
    with pytest.raises(SnapcubeError, match=cause):
        replace(CALIBRATION, **changes)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"snapcube_calibration": 6, "dark": None}, "format 6.*upgrade"),
        ({"snapcube_calibration": "one"}, "version"),
        ({"snapcube_calibration": None}, "not a calibration"),
        ({"flat": None}, "lacks 'flat'"),
        ({"noise.read": -1}, "read noise"),
        ({"glare.shares": [0.1]}, "lacks 'glare.sigmas_px'"),
        ({"glare.shares": [2], "glare.sigmas_px": [9]}, "add up to 1"),
        ({"glare.shares": 0.1, "glare.sigmas_px": 9}, "1 to 32 entries"),
        ({f"off_axis.{n}": np.zeros(99) for n in ("points", "focus_nm", "kernels")}, "1 to 64"),
        ({"layout.boxes": np.zeros((2, 4))}, "sub-image"),
        ({"notes": np.array([{}], object)}, "pickle"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, changes, cause):
    with pytest.raises(SnapcubeError, match=f"changed.npz.*{cause}"):
        Calibration.load(rewritten(tmp_path, **changes))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(position=st.floats(0, 0.999), cut=st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, position, cut):
    data = bytearray(FIXTURE.read_bytes())
    index = int(position * len(data))
    data[index] ^= 0xFF
    path = tmp_path_factory.getbasetemp() / "damaged.calib"
    path.write_bytes(data[:index] if cut else data)
    try:
        fingerprint = Calibration.load(path).fingerprint
    except SnapcubeError as error:
        assert "damaged.calib" in str(error)
    else:
        assert fingerprint == Calibration.load(FIXTURE).fingerprint


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        ("1", "3ae241eeb2ebe839"),
        ("2-mosaic", "8d128112a300a4f1"),
        ("2-mask", "69dcbcf574f55815"),
        ("3", "9dfbe1c85d49c22a"),
        ("4", "625eb69e0401ff33"),
        ("5", "6b98d30f3180a1a0"),
    ],
)
def test_stored_files_keep_their_fingerprint_and_version(name, fingerprint, tmp_path):
    Calibration.load(FIXTURE.with_stem(f"version-{name}")).save(path := tmp_path / "again")
    assert Calibration.load(path).fingerprint == fingerprint
    with np.load(path) as archive:
        assert archive["snapcube_calibration"] == int(name[0])


def test_the_version_3_file_opens_and_means_the_same():
    calibration = Calibration.load(FIXTURE.with_stem("version-3"))
    assert {name: getattr(calibration, name) for name in LABELS} == LABELS
    assert calibration.distortion[1].tolist() == [0.25, 0.125, 0, -0.125]
    assert calibration.baselines.tolist() == [[0, 0], [1, 0]]
    assert calibration.off_axis.focus_nm.tolist() == [[20, -10]]
    # Of an even 100 counts, a fifth is veil. Dark 16, flat 0.5, scale 0.001, gains 1 and 2.
    views = Frontend(calibration).process(np.full((6, 18), 116, np.uint16)).views
    assert np.abs(views.T - [0.16, 0.32]).max() < 1e-4


def test_the_version_4_file_opens_and_means_the_same():
    calibration = Calibration.load(FIXTURE.with_stem("version-4"))
    assert calibration.readout == "OffsetX=8 OffsetY=0 ReverseX"
    assert calibration.white_shading[0, [0, -1]].tolist() == [0.5, 1.5]
    assert calibration.white_colouring[:, 5, 0].tolist() == [0.5, 1.5]


def test_the_version_5_file_opens_and_means_the_same():
    calibration = Calibration.load(FIXTURE.with_stem("version-5"))
    assert calibration.white_illuminant.tolist() == [0.25, 1, 0.5]
    assert replace(calibration, white_reference=None).white_illuminant is None


def test_labels_alone_need_no_newer_format(tmp_path):
    replace(CALIBRATION, **LABELS).save(tmp_path / "a")
    with np.load(tmp_path / "a") as archive:
        assert (archive["snapcube_calibration"], archive["serial"]) == (1, "007")


def test_the_mosaic_of_version_2_counts_from_the_sensors_corner():
    calibration = Calibration.load(FIXTURE.with_stem("version-2-mosaic"))
    # GRBG, in a box at x = 1. Dark 16, flat 0.5, scale 0.001, gains 2, 1 and 4.
    raw = np.tile(np.uint16([[216, 116], [316, 216]]), (3, 4))
    views = Frontend(calibration).process(raw).views
    assert views.shape == (3, 6, 6)
    assert np.abs(views.T - [0.4, 0.4, 2.4]).max() < 1e-4


def test_the_mask_of_version_2_opens():
    calibration = Calibration.load(FIXTURE.with_stem("version-2-mask"))
    assert (calibration.view_shape, calibration.cube_shape) == ((4, 8), (4, 4))
    assert (calibration.optics.step, calibration.optics.response.tolist()) == (-2, [[1, 2, 3]])
    np.testing.assert_array_equal(calibration.optics.mask, np.eye(4))
    with pytest.raises(SnapcubeError, match="4 rows of 8, not 4 of 7"):
        replace(calibration, layout=Layout((1, 1), [[0, 0, 7, 4]]))


@pytest.mark.parametrize("typed", ["GRBG", "grbg", " GR/BG", "gr", "BayerGR12p", "bayer_gr8"])
def test_a_bayer_order_is_read_as_people_write_it(typed):
    assert Layout.even((1, 1), (8, 8), typed).mosaic == "GRBG"


def test_a_mosaic_that_cannot_be_is_refused():
    for order in ("RGBG", "RGB", "Mono8", ""):
        with pytest.raises(SnapcubeError, match="no Bayer order"):
            Layout.even((1, 1), (8, 8), order)
    with pytest.raises(SnapcubeError, match="one sub-image"):
        Layout.even((2, 2), (8, 8), "RGGB")
    with pytest.raises(SnapcubeError, match=r"3 colours.*4 views"):
        replace(CALIBRATION, layout=Layout.even((1, 1), SHAPE, "RGGB"))
