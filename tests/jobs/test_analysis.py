"""`reconstruct` writes maps and tables for a whole recording, and resumes them."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

from commands.harness import array_calibration, contents, greys, mark_cubes, record_frames, snapcube
from jobs.test_batch import before_each_cube, interrupt
from snapcube import read_cube
from snapcube.formats.classes import read_classes
from snapcube.formats.cubes import read_cube_folder
from snapcube.jobs.result_files import read_rows
from snapcube.optics import optics_from_arrays
from snapcube.storage.map_files import read_map

LINEAR = "reconstruct", "take", "-m", "linear"
REGIONS = "--region", "=top=0,0,12,8", "--region", "20,20,4,4"
ASKED = "--index", "R650 / R500", *REGIONS, "--mark-class", "wall=12,12,8,8", "--max-angle", 1
FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(autouse=True)
def take(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record_frames("take", array_calibration(), greys(array_calibration(), 0.2, 0.3, 0.4))


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def results(folder):
    files = contents(folder).items()
    return {
        path.relative_to(folder): data for path, data in files if path.parent != Path(folder)
    } | {name: Path(folder, name).read_bytes() for name in ("regions.csv", "classes.csv")}


def test_maps_and_tables_are_those_of_the_cubes(monkeypatch, capsys):
    mark_cubes(monkeypatch, lambda frame: ["saturated"] * (frame == 1))
    assert snapcube(*LINEAR, *ASKED) is None
    assert "tables: cubes/regions.csv, cubes/classes.csv" in capsys.readouterr().out
    regions, areas = table("cubes/regions.csv"), table("cubes/classes.csv")
    assert [row["region"] for row in regions] == ["'=top", "20,20,4,4"] * 3
    assert [row["flags"] for row in areas] == ["", "saturated", ""]
    assert areas[0]["time"].startswith("2001-09-09T01:46:40")
    classes = read_classes("cubes/classes.json")
    for frame, (top, area) in enumerate(zip(regions[::2], areas, strict=True)):
        cube = read_cube(f"cubes/{frame:09}.hdr")
        ratio = np.where(cube.valid, cube.data[25] / cube.data[10], np.nan)
        saved = tifffile.imread(f"cubes/maps/R650_R500/{frame:09}.tif")
        np.testing.assert_allclose(saved, ratio, rtol=1e-5)
        assert float(top["R650 / R500"]) == pytest.approx(ratio[:8, 4:12].mean(), rel=1e-5)
        assert float(top["550 nm"]) == pytest.approx(cube.data[15, :8, 4:12].mean(), rel=1e-5)
        bounds = [float(top[f"{end} 550 nm"]) for end in ("low", "high")]
        assert bounds == pytest.approx(cube.interval(np.s_[:8, 4:12])[:, 15], rel=1e-5)
        with tifffile.TiffFile(f"cubes/maps/classes/{frame:09}.tif") as tiff:
            labels, valid = (page.asarray() for page in tiff.pages)
            assert json.loads(tiff.pages.first.description)["classes"] == ["wall"]
        np.testing.assert_array_equal(labels, cube.classify(classes))
        np.testing.assert_array_equal(valid, cube.valid)
        assert int(area["pixels of wall"]) == (labels == 0).sum() > 0
    assert len(read_cube_folder("cubes", cube.wavelengths_nm)) == 3, "maps pass for no cube"


def test_a_stopped_job_leaves_tables_and_resumes_to_the_same(monkeypatch):
    job = *LINEAR, *ASKED, "--format", "png"  # its cubes cannot be analysed again
    assert snapcube(*LINEAR, *ASKED, "--format", "none", "-o", "whole") is None
    interrupt(*job, after=2)
    assert len(table("cubes/regions.csv")) == 4
    Path("cubes/maps/classes/000000000.tif").unlink()
    solved = []
    before_each_cube(monkeypatch, lambda frame: solved.append(frame.index))
    assert snapcube(*job, "--resume") is None
    assert solved == [0, 0, 2], "the first is solved for its marks too"
    assert results("cubes") == results("whole")
    assert [len(list(Path(each).glob("0*"))) for each in ("cubes", "whole")] == [3, 0]


def test_saved_cubes_are_analysed_without_solving_them_again(monkeypatch):
    Path("grey.csv").write_text("Radiance\nnm,grey\n400,0.5\n550,0.5\n700,0.5\n")
    assert snapcube(*LINEAR) is None
    cubes = contents("cubes")
    before_each_cube(monkeypatch, pytest.fail)
    assert snapcube(*LINEAR, "--resume", "--classes", "grey.csv", "--max-angle", 80) is None
    assert [row["pixels of none of them"] for row in table("cubes/classes.csv")] == ["0"] * 3
    assert contents("cubes").items() > cubes.items()


def test_nothing_is_lost_without_overwrite():
    job = *LINEAR, "--format", "none", "--index", "q = R650", *REGIONS
    assert snapcube(*job) is None
    before = contents("cubes")
    assert "already exists" in snapcube(*job)
    assert "another index (R650, and now R600)" in snapcube(*job[:7], "q = R600", "--resume")
    assert "regions.csv has been changed" in snapcube(*job[:-2], "--resume")
    one = "reconstruct", "take/frames/000000000.tif", *job[2:]
    assert "regions.csv has been changed" in snapcube(*one, "--resume")
    assert contents("cubes") == before
    path = Path("cubes/regions.csv")
    path.write_bytes(path.read_bytes().replace(b"linear", b"my note", 1))
    assert "regions.csv has been changed" in snapcube(*job, "--resume")
    tifffile.memmap("cubes/maps/q/000000001.tif")[3, 3] = 7
    assert "000000001.tif has been changed" in snapcube(*job, "--resume")
    assert snapcube(*job, "--resume", "--overwrite") is None
    assert contents("cubes") == before


def test_a_single_cube_has_its_results_beside_it_and_a_loose_file_no_time():
    shutil.copy("take/frames/000000000.tif", "loose.tif")
    job = "reconstruct", "loose.tif", "-c", "take/camera.calib", "-m", "linear", "-o", "out/a.tif"
    assert snapcube(*job, *ASKED) is None
    endings = "tif", "R650_R500.tif", "classes.tif", "classes.csv", "classes.json", "regions.csv"
    assert {path.name for path in Path("out").glob("a*")} == {f"a.{each}" for each in endings}
    assert table("out/a.regions.csv")[0]["time"] == ""
    assert "a.classes.json holds other classes" in snapcube(*job, *ASKED[:-1], 2, "--resume")


def test_recordings_with_other_bands_share_a_table():
    first = array_calibration()
    arrays = first.optics.to_arrays()
    shifted = optics_from_arrays(arrays | {"wavelengths_nm": arrays["wavelengths_nm"] + 5})
    record_frames("other", replace(first, optics=shifted), greys(first, 0.2))
    assert snapcube(*LINEAR, "other", "--format", "none", *REGIONS[:2]) is None
    filled = [(bool(row["400 nm"]), bool(row["405 nm"])) for row in table("cubes/regions.csv")]
    assert filled == [(True, False)] * 3 + [(False, True)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--index", "NDVI"], "NDVI needs 800 nm"),
        (["--index", "PRI"], "PRI needs reflectance"),
        (["--region", "far=30,30,9,9"], "far: the region 30,30,9,9 reaches outside"),
        (["--region", "leaf"], "NAME=x,y,width,height"),
        (["--region", "a=0,0,1,1", "--region", "a=1,1,1,1"], "twice"),
        (["--classes", "lost.json"], "cannot read lost.json"),
        (["--classes", "a.json", "--mark-class", "a=0,0,1,1"], "only one"),
        (["--max-angle", 5], "needs classes"),
        (["--format", "none"], "would save nothing"),
    ],
)
def test_a_job_that_cannot_give_its_answers_writes_nothing(options, cause):
    assert cause in snapcube(*LINEAR, *options)
    assert not Path("cubes").exists()


def test_format_1_opens():
    values, facts = read_map(FIXTURES / "map-1.tif")
    assert (values.shape, facts["index"], facts["info"]["source"]) == (
        (32, 32),
        "R650",
        "000000000",
    )
    [row] = read_rows(FIXTURES / "rows-1.json")["tables"]["regions"]
    assert row["q"] == pytest.approx(values[20:24, 20:24].mean())
