import csv
import io

import numpy as np
import pytest

from analysis.cubes import NM, angles, known_cube
from full_disk import full_disk
from snapcube import SnapcubeError
from snapcube.analysis import ClassSet, CsvLog, Regions, csv_text, region_rows

INFO = {"frame": 7, "timestamp": 86_400.25, "exposure_us": 500.0, "camera": "rig.calib"}
INFO |= {"calibration": "ab12", "flags": ["saturated", "drifted"]}
CUBE, BANDS = known_cube(info=INFO)


def rows_of(regions, cube=CUBE):
    return region_rows(cube, regions.measure(cube))


def parsed(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_a_row_holds_the_means_of_valid_pixels_and_where_they_came_from():
    classes = ClassSet({"grey": np.ones(61)}, NM, max_angle_deg=25)
    regions = Regions({"plot": "2,0,5,4", "edge": "0,0,3,1"}, ["d = R800 - R670"], classes)
    plot, edge = parsed(csv_text(rows_of(regions)))
    inside = BANDS[:, 1:4, 2:7]
    spectrum = [float(plot[f"{nm} nm"]) for nm in NM]
    np.testing.assert_allclose(spectrum, inside.mean((1, 2)), atol=1e-6)
    assert float(plot["d"]) == pytest.approx((inside[40] - inside[27]).mean(), abs=1e-6)
    assert float(plot["median d"]) == pytest.approx(np.median(inside[40] - inside[27]), abs=1e-6)
    grey = (angles(inside, classes.spectra) < 25).sum()
    areas = [int(plot[f"pixels of {name}"]) for name in ("grey", "none of them", "not valid")]
    assert areas == [grey, 15 - grey, 5] and 0 < grey < 15
    facts = {
        "frame": "7",
        "time": "1970-01-02T00:00:00.250+00:00",
        "camera": "rig.calib",
        "calibration": "ab12",
        "exposure_us": "500.0",
        "units": "reflectance (fraction)",
        "flags": "drifted saturated",
        "region": "plot",
        "valid_pixels": "15",
        "low 400 nm": "",
    }
    assert {name: plot[name] for name in facts} == facts
    assert (edge["valid_pixels"], edge["d"], edge["400 nm"]) == ("0", "", "")


def test_a_row_holds_the_interval_of_the_valid_pixels():
    uncertainty = np.where(CUBE.valid, 61 * 0.01**2, 99).astype("f4")  # 0.01 in each band
    [row] = rows_of(Regions({"plot": "2,0,5,4"}), known_cube(uncertainty=uncertainty)[0])
    mean = BANDS[:, 1:4, 2:7].mean((1, 2))
    for end, sign in (("low", -1), ("high", 1)):
        bounds = [row[f"{end} {nm} nm"] for nm in NM]
        np.testing.assert_allclose(bounds, mean + sign * 1.645 * 0.01, atol=1e-4)


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "a;=A1", 'a;"=A1'])
def test_no_name_can_pass_for_a_formula_whatever_the_separator(name):
    cube, _ = known_cube(info={"source": name, "camera": f"x\r\t{name}"})
    classes = ClassSet({name: np.ones(61)}, NM)
    text = csv_text(rows_of(Regions({name: "0,1,2,2"}, [f"{name} = R500"], classes), cube))
    for separator in ",;\t":
        cells = [c for row in csv.reader(io.StringIO(text, ""), delimiter=separator) for c in row]
        assert not [cell for cell in cells if cell.strip().startswith(("=", "+", "-", "@"))]
    assert parsed(text)[0]["region"].replace("'", "") == name.strip()


def test_ordinary_names_and_negative_numbers_are_left_alone():
    name = 'Blatt "süd", 2-3'
    [row] = parsed(csv_text(rows_of(Regions({name: "0,1,2,2"}, ["q = 0 * R500 - 2"]))))
    assert (row["region"], row["q"]) == (name, "-2.0")


@pytest.mark.parametrize(
    ("regions", "indices", "cause"),
    [
        ({"far": "10,0,5,1"}, [], "far: the region 10,0,5,1 reaches outside"),
        ({"a": "0,0,1,1", "A": "1,1,1,1"}, [], "twice"),
        ({"a\0": "0,0,1,1"}, [], "cannot name a region"),
        ({"a": "0,0,1,1"}, ["q = R500", "q = R600"], "twice"),
        ({"a": "0,0,1,1"}, ["time = R500"], "rename that index"),
    ],
)
def test_what_would_make_a_wrong_table_is_refused(regions, indices, cause):
    with pytest.raises(SnapcubeError, match=cause):
        rows_of(Regions(regions, indices))


def test_a_log_holds_whole_frames_even_when_the_disk_fills(tmp_path):
    rows, path = rows_of(Regions({"a": "0,1,2,2", "b": "3,3,1,1"})), tmp_path / "new" / "log.csv"
    with CsvLog(path) as log:
        log.write(rows)
        with pytest.raises(SnapcubeError, match="free space"), full_disk(log.size + 100):
            log.write(rows)
        log.write(rows)
        with pytest.raises(SnapcubeError, match="start a new log"):
            log.write(rows_of(Regions({"a": "0,1,2,2"}, ["NDVI"])))
        assert path.read_bytes().decode() == csv_text(rows * 2)
    with pytest.raises(SnapcubeError, match="already exists"):
        CsvLog(path)
