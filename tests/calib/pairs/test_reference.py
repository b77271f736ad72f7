import numpy as np
import pytest

from calib.optical_bench import write_table
from calib.pairs.studio import (
    FINE_NM,
    LAMP,
    SIDE,
    error_of,
    halved,
    painting,
    photograph,
    pipeline_for,
    save_pair,
    scan,
)
from snapcube import Cube, SnapcubeError
from snapcube_calib.pairs import read_pairs
from truth import NM

RADIANCE = painting() * LAMP[:, None, None]
TRUTH = halved(RADIANCE)


def read(folder, camera="rgb"):
    (pair,) = read_pairs(folder, pipeline_for(camera)).values()
    return pair


@pytest.mark.parametrize(
    ("camera", "view"),
    [
        ("array", {}),
        ("cassi", {"degrees": -90, "mirrored": False}),
        ("rgb", {"shape": (130, 260), "degrees": 200, "stretch": 2}),
    ],
)
def test_a_reference_of_any_size_turn_and_handedness_is_laid_on_the_frame(tmp_path, camera, view):
    views = photograph(camera, TRUTH)
    pair = read(save_pair(tmp_path, views, radiance=scan(RADIANCE, **view)), camera)
    assert pair.truth.dtype == pair.views.dtype == np.float32
    assert error_of(pair, TRUTH) < 0.035  # half a pixel's shift gives 0.07
    assert 0.5 < pair.scored.mean() < 0.85 and not pair.is_light_fitted
    assert np.abs(pair.views - views).mean() < 0.01 * views.mean()
    assert np.abs(photograph(camera, pair.truth) - views).mean() < 0.03 * views.mean()


def test_reflectance_takes_the_light_from_a_table_or_else_from_the_frame(tmp_path):
    shaded = TRUTH * np.linspace(0.8, 1.2, SIDE, dtype=np.float32)
    save_pair(tmp_path, photograph("rgb", shaded), REFLECTANCE_042=scan(painting()))
    fitted = read(tmp_path)
    write_table(tmp_path / "Light.csv", NM, 5000 * LAMP)
    told = read(tmp_path)
    assert fitted.is_light_fitted and error_of(fitted, shaded) < 0.08
    assert not told.is_light_fitted and error_of(told, shaded) < 0.035


def test_only_what_has_a_truth_and_was_measured_is_scored(tmp_path):
    other = RADIANCE.copy()
    other[:, 60:110, 120:170] = RADIANCE[:, 60:110, 126:176]  # nearer, so displaced by 3 pixels
    other[:, 130:160, 60:90] = 0.9  # put there afterwards
    other[:, 130:150, 130:150] = np.nan  # the scanner's own gap
    views = photograph("rgb", TRUTH).clip(max=0.99)
    views[:, 35:45, 35:45] = 1
    scanned = scan(other)
    cube = Cube.from_bands(np.nan_to_num(scanned), FINE_NM, valid=np.isfinite(scanned).all(0))
    cube.save(save_pair(tmp_path, views) / "radiance.hdr")
    pair = read(tmp_path)
    assert pair.scored[35:50, 65:80].mean() < 0.1
    for window in np.s_[67:78, 32:43], np.s_[65:75, 65:75], np.s_[35:45, 35:45], np.s_[:4, :4]:
        assert not pair.scored[window].any()
    assert pair.scored.mean() > 0.35 and error_of(pair, TRUTH) < 0.04


def test_matches_place_a_reference_whose_features_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr("snapcube_calib.pairs.reference.match_features", lambda *_: None)
    save_pair(tmp_path, photograph("rgb", TRUTH))
    np.save(tmp_path / "radiance.npy", RADIANCE[:, ::-1])
    (tmp_path / "pair.yaml").write_text(
        "matches: [[10, 11, 21, 203], [99, 10, 200, 203], [100, 99, 201, 22], [11, 100, 20, 23]]"
    )
    (pair,) = read_pairs(tmp_path, pipeline_for("rgb"), NM).values()
    assert error_of(pair, TRUTH) < 0.02 and pair.scored.mean() > 0.9


@pytest.mark.parametrize(
    ("cubes", "message"),
    [
        (lambda: {"radiance": scan(painting(1))}, "share too few features.*matches in pair.yaml"),
        (lambda: {"radiance": scan(painting())}, "differ by .* radiance or reflectance"),
        (lambda: {"radiance": np.zeros((len(FINE_NM), 50, 50))}, "is black"),
    ],
)
def test_a_reference_that_is_not_the_frames_truth_is_refused(tmp_path, cubes, message):
    with pytest.raises(SnapcubeError, match=message):
        read(save_pair(tmp_path, photograph("rgb", TRUTH), **cubes()))


def test_a_reference_must_cover_the_cameras_wavelengths(tmp_path):
    save_pair(tmp_path, photograph("rgb", TRUTH))
    np.savez(tmp_path / "radiance.npz", cube=RADIANCE[5:], nm=NM[5:])
    with pytest.raises(SnapcubeError, match="covers 450-700 nm"):
        read(tmp_path)
