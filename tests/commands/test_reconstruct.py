import re
from pathlib import Path

import numpy as np
import pytest
import tifffile

from commands.harness import array_calibration, contents, greys, mark_cubes, marks, snapcube
from snapcube import Pipeline, read_cube
from snapcube.cameras import open_camera
from snapcube.storage.cubes.layout import is_map_file
from truth import capture, decibels, direct_views


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    raws = np.random.default_rng(0).integers(200, 3000, (3, 64, 80), np.uint16)
    tifffile.imwrite("stack.tif", raws[:2], photometric="minisblack")
    np.save("single.npy", raws[2])
    return raws


def test_each_frame_gives_the_cube_that_python_does(frames, tmp_path):
    assert snapcube("reconstruct", "stack.tif", "single.npy", "-c", "array") is None
    pipeline = Pipeline("array")
    for name, raw in zip(["stack_1", "stack_2", "single"], frames, strict=True):
        cube = read_cube(tmp_path / "cubes" / f"{name}.hdr")
        np.testing.assert_array_equal(cube.data, pipeline.process(raw).data)
        assert cube.info["source"] == name


def test_files_are_replaced_only_when_asked(frames, tmp_path):
    command = "reconstruct", "stack.tif", "-c", "array", "-m", "linear", "--format", "NPZ"
    first, second = (tmp_path / "cubes" / f"stack_{n}.npz" for n in (1, 2))
    first.parent.mkdir()
    first.write_text("mine")
    assert "already exists" in snapcube(*command)
    assert "does not say how it was made" in snapcube(*command, "--resume")
    assert first.read_text() == "mine" and not second.exists()
    assert snapcube(*command, "--overwrite") is None
    assert read_cube(first).shape == (31, 32, 40)


def test_cubes_keep_their_marks_and_the_summary_names_them(frames, monkeypatch, capsys):
    mark_cubes(monkeypatch, lambda frame: ["misaligned", "saturated"][:frame])
    options = "-c", "array", "-m", "linear"
    assert snapcube("reconstruct", "stack.tif", "single.npy", *options) is None
    *_, invalid, misaligned, saturated = capsys.readouterr().out.splitlines()
    assert invalid.startswith("not valid: 12.5% of the pixels, and at most 12.5%, in ")
    assert misaligned.startswith("flagged misaligned in 2 of 3 cubes, first stack_2. ")
    assert saturated.startswith("flagged saturated in 1 of 3 cubes, first single. Some pixels")
    maps = read_cube("cubes/single.hdr").maps
    assert maps.pop("uncertainty").min() > 0
    np.testing.assert_equal(maps, marks((32, 40)))

    assert snapcube("reconstruct", "single.npy", *options, "-o", "one.tif") is None
    assert capsys.readouterr().out.endswith("one.tif\nnot valid: 12.5% of the pixels\n")


def test_the_summary_covers_kept_cubes_and_says_only_what_is_so(frames, capsys):
    (calibration := array_calibration()).save("camera.calib")
    np.save("sound.npy", greys(calibration, 0.5)[0].raw)
    np.save("bright.npy", greys(calibration, np.linspace(0.5, 3, 32))[0].raw)
    command = "reconstruct", "-c", "camera.calib", "-m", "linear", "--format", "png", "--resume"
    assert snapcube(*command, "sound.npy") is None
    assert not re.search("saturat|clipp|flagged", capsys.readouterr().out)
    summaries = []
    for outcome in "wrote 1 cube to cubes, and kept 1", "wrote 0 cubes to cubes, and kept 2":
        assert snapcube(*command, "sound.npy", "bright.npy") is None
        summaries.append(capsys.readouterr().out.split(outcome)[1])
    assert summaries[0] == summaries[1]
    assert "not valid" in summaries[0]
    assert "flagged saturated in 1 of 2 cubes, first bright" in summaries[0]


@pytest.mark.parametrize("suffix", ["hdr", "npy"])
def test_every_frame_gets_a_cube_of_its_own_whatever_its_name(frames, suffix):
    names = "stack.uncertainty", "stack_1.valid", "stack_1_valid", "STACK_2"
    for name, raw in zip(
        names, np.random.default_rng(1).integers(200, 3000, (4, 64, 80), "u2"), strict=True
    ):
        tifffile.imwrite(f"{name}.tif", raw)
    inputs = "stack.tif", *(f"{name}.tif" for name in names)
    assert (
        snapcube("reconstruct", *inputs, "-c", "array", "-m", "linear", "--format", suffix) is None
    )
    cubes = [read_cube(path) for path in Path("cubes").glob(f"*.{suffix}") if not is_map_file(path)]
    assert len({cube.info["made_with"]["input"] for cube in cubes}) == len(cubes) == 6
    assert read_cube(f"cubes/stack_1_valid.{suffix}").info["source"] == "stack_1_valid"


def test_optics_take_files_of_views(tmp_path):
    views, truth = capture("array", (64, 64))
    optics, given, output = tmp_path / "optics.npz", tmp_path / "v.npy", tmp_path / "new/cube.tif"
    np.savez(optics, **open_camera("array").optics.to_arrays())
    np.save(given, views)
    assert snapcube("reconstruct", given, "-c", optics, "-o", output) is None
    assert decibels(read_cube(output).data, truth) > 26


def test_a_colour_picture_gives_reflectance_and_a_residual(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    optics, scene = open_camera("rgb").optics, np.full((31, 48, 256), 0.2)
    scene[:, :, :128] = 0.8  # wide, because the outermost bands see far past an edge
    views = direct_views(optics, scene * np.linspace(0.6, 1, 31)[:, None, None])[0]
    np.savez("optics.npz", **optics.to_arrays())
    tifffile.imwrite("card.tif", np.moveaxis(views * 65535, 0, -1).astype("u2"), photometric="rgb")
    tifffile.imwrite("flat.tif", np.zeros((40, 40, 3), "u2"), photometric="rgb")
    options = "-m", "linear", "--white-patch", "4,4,12,12", "--white-level", 0.8, "--reflectance"
    inputs = "card.tif", "flat.tif", "-c", "optics.npz"
    assert snapcube("reconstruct", *inputs, *options, "--residual") is None
    grey = read_cube("cubes/card.hdr").spectrum(np.s_[:, -12:])
    np.testing.assert_allclose(grey, 0.2, atol=0.01)
    card, flat, *_ = capsys.readouterr().out.splitlines()
    assert float(card.removeprefix("card: residual ")) < 0.02
    assert flat == "flat: residual none"


def test_sampling_options_reach_the_sampler(frames):
    options = "-m", "guided", "--steps", 2, "--samples", 3, "--seed", 5
    assert snapcube("reconstruct", "single.npy", "-c", "lens", "-o", "c.npz", *options) is None
    expected = Pipeline("lens", "guided", seed=5, steps=2, samples=3).process(frames[2])
    np.testing.assert_array_equal(read_cube("c.npz").uncertainty, expected.uncertainty)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("single.npy", "name it with --camera"),
        ("absent.png -c array", "absent.png"),
        ("cut.tif -c array", "cut.tif"),
        ("stack.tif -c array -o one.tif", "2 frames do not fit"),
        ("single.npy -c array --format jpg", ".hdr"),
        ("single.npy -c array -o single.npy --overwrite", "would replace an input"),
        ("single.npy -c array -o . --format npy --overwrite", "would replace an input"),
        ("single.npy -c array -o stack.tif/cubes", "stack.tif"),
        ("single.npy -c array --white-patch 0,0,99,99", "0,0,99,99"),
        ("single.npy -c array -o link.npy --overwrite", "would replace an input"),
        ("single.npy -c camera.npz -o camera.npz --overwrite", "would replace an input"),
        ("single.npy -c array --dark dark.npy -o dark.npy --overwrite", "would replace an input"),
        ("stack.tif -c array -o taken --overwrite", "stack_2.img is a folder"),
        ("single.npy -c array -o a.valid.hdr", "another cube's valid map"),
        ("single.npy -c array --white-level 0.5", "needs a white"),
        ("single.npy -c array --white absent", "absent"),
        ("single.npy -c array --dark stack.tif", "--dark: the sensor sees light"),
        ("single.npy -c array --white dark.npy", "--white: "),
        ("single.npy -c array --exposure-us 0", "above 0"),
        ("single.npy -c array --gain-db nan", "--gain-db"),
        ("single.npy -c optics.npz --dark dark.npy", "leave out --dark"),
        ("nan.npy -c array", "nan: "),
    ],
)
def test_a_mistake_is_one_line_and_harms_nothing(frames, tmp_path, arguments, message):
    (tmp_path / "cut.tif").write_bytes((tmp_path / "stack.tif").read_bytes()[:5000])
    np.save("nan.npy", np.full((64, 64), np.nan))
    np.save("dark.npy", greys(array_calibration(), 0)[0].raw)
    Path("link.npy").hardlink_to("single.npy")
    Path("taken/stack_2.img").mkdir(parents=True)
    if "camera.npz" in arguments:
        array_calibration().save("camera.npz")
    if "optics.npz" in arguments:
        np.savez("optics.npz", **array_calibration().optics.to_arrays())
    before = contents(tmp_path)
    said = snapcube("reconstruct", *arguments.split(), "-m", "linear")
    assert message in said
    assert "\n" not in said
    assert contents(tmp_path) == before
