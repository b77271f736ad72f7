import json
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
import spectral
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.cubes import NM, angles, assert_labels, known_cube
from snapcube import Cube, SnapcubeError
from snapcube.analysis import ClassSet, spectral_angle
from snapcube.core.region import Region
from snapcube.formats.classes import read_classes

CUBE, BANDS = known_cube()
LEAF = np.interp(NM, [500, 550, 670, 750], [0.04, 0.15, 0.04, 0.5])
SOIL = np.linspace(0.1, 0.4, len(NM))
FIXTURE = Path(__file__).with_name("fixtures") / "classes-1.json"


def field(nm=NM, **facts):
    """Columns of bright leaf, shaded leaf, soil, something blue, black, and clipped leaf."""
    spectra = [LEAF, LEAF / 20, SOIL, SOIL[::-1] ** 3, 0 * SOIL, LEAF]
    bands = np.array([np.interp(nm, NM, each) for each in spectra]).T[:, None].repeat(2, 1)
    facts = {"quantity": "reflectance", "valid": np.indices((2, 6))[1] < 5} | facts
    return Cube.from_bands(bands, nm, **facts)


def test_each_pixel_gets_its_class_at_any_brightness_or_none():
    classes = ClassSet({"leaf": LEAF, "soil": SOIL}, NM)
    labels = field().classify({"leaf": LEAF, "soil": SOIL.tolist()})
    assert labels.tolist() == [[0, 0, 1, -1, -1, -1]] * 2
    areas = classes.areas(labels, field().valid)
    assert areas == {"leaf": 4, "soil": 2, "none of them": 4, "not valid": 2}
    assert field().classify(classes, max_angle_deg=90)[0].tolist() == [0, 0, 1, 1, -1, -1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning:spectral")
def test_classes_and_angles_agree_with_spectral_python():
    cube, bands = known_cube((130, 131))
    members = bands[:, 5, :10].T
    degrees = np.degrees(spectral.spectral_angles(bands.transpose(1, 2, 0), members))
    labels = cube.classify(dict(enumerate(members)), 20)
    assert len(np.unique(labels)) == 11
    assert_labels(labels, degrees.transpose(2, 0, 1), 20, cube.valid)
    expected = np.where(cube.valid, degrees[..., 3], np.nan)
    np.testing.assert_allclose(spectral_angle(cube, members[3]), expected, atol=0.05)
    assert "data" not in vars(cube), "the bands were never expanded"


@given(st.integers(0, 999), st.integers(3, 12), st.sampled_from([1, 2, 17, 250]), st.booleans())
@settings(max_examples=12, derandomize=True, deadline=None)
def test_any_set_agrees_with_the_formula_in_any_array_library(seed, rank, count, is_strict):
    on = array_api_strict.asarray if is_strict else np.asarray
    cube, bands = known_cube(rank=rank, seed=seed, on=on)
    members = known_cube((20, 20), rank, seed + 1)[1].reshape(len(NM), -1).T[:count] + 1e-3
    labels = cube.classify(dict(enumerate(members)), 25)
    assert_labels(labels, angles(bands, members), 25, cube.valid)


def test_marked_regions_give_the_mean_of_their_valid_pixels():
    mask = np.eye(9, 14, dtype=bool)
    marks = {"a": "0,0,3,2", "b": np.s_[2:4, 5:], "c": mask, "d": [Region(1, 1, 1, 1), (4, 5)]}
    expected = [BANDS[:, 1, :3].mean(1), BANDS[:, 2:4, 5:].mean((1, 2))]
    expected += [BANDS[:, mask & CUBE.valid].mean(1), (BANDS[:, 1, 1] + BANDS[:, 4, 5]) / 2]
    np.testing.assert_allclose(ClassSet.from_cube(CUBE, marks).spectra, expected, atol=1e-6)


def test_a_set_serves_other_bands_and_leaves_out_those_that_are_guessed():
    fine = np.arange(350, 1100.0)
    ripple = 1 + 0.9 * np.cos(fine * 2 * np.pi / 10) * (fine < 700)  # it peaks at each band
    classes = ClassSet({"leaf": np.interp(fine, NM, LEAF) * ripple}, fine, max_angle_deg=2)
    for nm in (NM, NM[10:40] + 3):
        assert field(nm).classify(classes)[0].tolist() == [0, 0, -1, -1, -1, -1]
    wild = np.where(NM[:, None, None] > 900, 50, field().data)
    for info, label in (({}, -1), ({"unlit_bands_nm": NM[NM > 900].tolist()}, 0)):
        assert Cube.from_bands(wild, NM, "reflectance", info=info).classify(classes)[0, 1] == label


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ({}, "give 1 to 250 classes"),
        ([LEAF], "by name"),
        ({"leaf": LEAF[:31]}, "'leaf' must be 61 finite values"),
        ({"leaf": LEAF * np.nan}, "finite"),
        ({"leaf": None}, "finite"),
        ({"leaf": []}, "finite"),
        ({"leaf": LEAF * 0}, "black"),
        ({"leaf": LEAF, " Leaf": SOIL}, "twice"),
        ({"": LEAF}, "cannot name"),
        ({"None of them": LEAF}, "another name"),
        ({"leaf": "5,0,1,2"}, "none of its pixels is valid"),
        ({"leaf": "5,0,2,2"}, "'leaf': the region 5,0,2,2 reaches outside"),
        ({"leaf": (7, 0)}, "no pixels"),
        (ClassSet({"leaf": LEAF}, NM, "radiance"), "are of radiance, and this cube holds refl"),
        (ClassSet({"leaf": LEAF[:20]}, NM[:20]), "cover 400 to 590 nm, too few"),
    ],
)
def test_classes_that_cannot_serve_are_refused(classes, cause):
    with pytest.raises(SnapcubeError, match=cause):
        field().classify(classes)


@pytest.mark.parametrize("degrees", [0, 91, np.nan, "5"])
def test_an_angle_out_of_range_is_refused(degrees):
    with pytest.raises(SnapcubeError, match="up to 90 degrees"):
        field().classify({"leaf": LEAF}, degrees)


def test_a_saved_set_comes_back_and_is_not_replaced_unasked(tmp_path):
    classes = ClassSet({'=é "leaf"': LEAF, "soil": SOIL}, NM + 0.1, "radiance", 7.5)
    classes.save(path := tmp_path / "field.classes")
    np.testing.assert_equal(vars(read_classes(path)), vars(classes))
    with pytest.raises(SnapcubeError, match="already exists"):
        classes.save(path)


def test_format_1_opens():
    classes = read_classes(FIXTURE)
    assert (classes.names, classes.max_angle_deg) == (("leaf", "wet soil"), 8)
    assert (classes.quantity, classes.wavelengths_nm.tolist()) == ("reflectance", [550, 670, 800])
    assert classes.spectra.tolist() == [[0.125, 0.0625, 0.5], [0.125, 0.1875, 0.25]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"snapcube_classes": 2}, "upgrade snapcube"),
        ({"snapcube_classes": None}, "no class set"),
        ({"classes": [{"name": "a"}]}, "spectrum is missing"),
        ({"classes": [{"name": "a", "spectrum": [1, 1, 1]}] * 2}, "twice"),
        ({"wavelengths_nm": [800, 670, 550]}, "increase"),
    ],
)
def test_a_newer_or_damaged_set_is_refused(tmp_path, change, cause):
    (path := tmp_path / "set.json").write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    with pytest.raises(SnapcubeError, match=f"set.json: .*{cause}"):
        read_classes(path)


def table(header, rows, separator=","):
    return "\n".join([header, *(separator.join(f"{v:g}" for v in row) for row in rows)])


@pytest.mark.parametrize(
    "text",
    [
        table("nm,leaf,soil", zip(NM, LEAF, SOIL, strict=True)),
        table(
            "My field\n\nWavelength (µm);leaf;soil",
            zip(NM / 1000, LEAF * 100, SOIL * 100, strict=True),
            ";",
        ).replace(".", ","),
        "name,{}\nleaf,{}\nsoil,{}".format(*(",".join(map(str, v)) for v in (NM, LEAF, SOIL))),
    ],
)
def test_a_table_of_spectra_gives_classes_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "spectra.csv").write_text(text)
    assert (classes := read_classes(path)).names == ("leaf", "soil")
    assert field().classify(classes, 1)[0].tolist() == [0, 0, 1, -1, -1, -1]


def test_a_table_that_says_radiance_is_of_radiance(tmp_path):
    text = table("Radiance of the field\nnm,leaf,soil", zip(NM, LEAF, SOIL, strict=True))
    (path := tmp_path / "spectra.csv").write_text(text)
    assert field(quantity="radiance").classify(read_classes(path))[0, 2] == 1
    assert "are of radiance" in read_classes(path).objection(NM, "reflectance")
