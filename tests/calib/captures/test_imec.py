"""imec's calibration files."""

import re
from pathlib import Path

import numpy as np
import pytest

from filter_sensor import FINE_NM, FilterSensor
from snapcube import SnapcubeError
from snapcube_calib.captures.imec import read_sensor_file
from snapcube_calib.steps.optics.filter_array import lit_bands

REAL = Path(__file__).parents[3].parent / "shared" / "real" / "mosaic"
SENSOR = FilterSensor((3, 4), area=(2, 3, 100, 78))


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "sensor.xml").write_text(text, encoding)
    return read_sensor_file(path)


@pytest.mark.parametrize(
    ("layout", "encoding"), [(0, "utf-8"), (1, "utf-8-sig"), (3, "utf-16")], ids=str
)
def test_each_layout_gives_the_curves_through_the_blocking_filter(tmp_path, layout, encoding):
    found = read(tmp_path, "\r\n" + SENSOR.xml(layout), encoding)
    assert (found.shape, found.pattern, found.bit_depth) == ((84, 104), (3, 4), 10)
    assert str(found.area) == "2,3,100,78"
    np.testing.assert_allclose(found.wavelengths_nm, FINE_NM)
    np.testing.assert_allclose(found.response, SENSOR.bare * SENSOR.blocking, rtol=1e-4)


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the shared files")
@pytest.mark.parametrize(
    ("name", "area", "first_peak", "bands"),
    [
        ("vis_4x4", "0,0,2048,1088", 570.5, (460, 600)),
        ("nir_5x5", "0,0,2045,1085", 915.5, (680, 970)),
        ("nir_5x5_oldest_layout", "0,3,2045,1080", 614.9, (610, 880)),
    ],
)
def test_real_files_peak_where_they_say(name, area, first_peak, bands):
    found = read_sensor_file(REAL / f"{name}.xml")
    assert (found.shape, str(found.area), found.bit_depth) == ((1088, 2048), area, 10)
    assert found.wavelengths_nm[found.response[0].argmax()] == pytest.approx(first_peak, abs=2)
    assert tuple(lit_bands(found.wavelengths_nm, found.response)[[0, -1]]) == bands


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<sensor_calibration>", '<!DOCTYPE a [<!ENTITY b "4">]><sensor_calibration>', "entities"),
        ("</bands>.*", "", "damaged"),
        ("(?s).*", "wavelength,response", "no XML"),
        ("sensor_calibration", "svg", "<svg>"),
        ("MOSAIC", "WEDGE", "stripes"),
        ("<filter_width>1", "<filter_width>256", "tiles"),
        ("<pattern_width>4", "<pattern_width>5", "12 bands are not those numbered 0 to 14"),
        ("<pattern_width>4", "<pattern_width>40", "3×40"),
        ("<pattern_width>4", "<pattern_width>4.5", "not a whole number"),
        ('index="3"', 'index="2"', "numbered"),
        ("<offset_x>2", "<offset_x>5", "runs off"),
        ("<height>84</height>", "", "lacks"),
        (r'(index="3"><response[^>]*>)[^,]*', r"\1nan", "numbers"),
        (r'(index="3"><response[^>]*>)[^,]*,', r"\1", "numbers"),
        ("range_end_nm>1000", "range_end_nm>1", "wavelengths"),
    ],
)
def test_a_wrong_file_is_refused_by_its_cause(tmp_path, old, new, cause):
    with pytest.raises(SnapcubeError, match=f"sensor.xml: .*{cause}"):
        read(tmp_path, re.sub(old, new, SENSOR.xml()))


def test_a_file_that_is_cut_or_changed_anywhere_is_read_or_refused(tmp_path):
    text, rng = FilterSensor((1, 2)).xml(3), np.random.default_rng(0)
    places = [found.start() for found in re.finditer(r"[<>\"]", text)]
    refused = 0
    for place in rng.choice(places, 150):
        try:
            found = read(tmp_path, text[: place + 1] + rng.choice([*"-9x"]) + text[place + 2 :])
            assert np.isfinite(found.response).all()
        except SnapcubeError:
            refused += 1
    assert refused > 100
