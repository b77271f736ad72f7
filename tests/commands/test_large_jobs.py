"""Long jobs show progress, resume, and hold only a few frames."""

import gc
import re
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest

from commands.harness import assert_same_cubes, record, snapcube
from snapcube import Cube, Pipeline, batch
from snapcube.commands import progress
from snapcube.sources import files

LINEAR = "reconstruct", "take", "-m", "linear"


@pytest.fixture(autouse=True)
def take(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return record("take", 6)


def interrupt(*arguments, after):
    made, cube_of = [], batch.cube_of

    def until_ctrl_c(*given, **options):
        if len(made) == after:
            raise KeyboardInterrupt
        made.append(cube_of(*given, **options))
        return made[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch, "cube_of", until_ctrl_c)
        assert snapcube(*arguments) == 130


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_resumed_job_reads_only_what_is_left_and_ends_the_same(monkeypatch, capsys):
    assert snapcube(*LINEAR, "-o", "whole") is None
    interrupt(*LINEAR, after=4)
    Path("cubes/000000001.hdr").unlink()  # as if killed between a cube's two files
    shutil.move("take", "moved")
    read, reader = [], files.read_recorded_frame
    monkeypatch.setattr(files, "read_recorded_frame", lambda p: read.append(p.stem) or reader(p))
    assert snapcube("reconstruct", "moved", "-m", "linear", "--resume") is None
    assert "wrote 3 cubes to cubes, and kept 3" in capsys.readouterr().out
    assert list(map(int, read)) == [1, 4, 5]
    assert_same_cubes("cubes", "whole")


@pytest.mark.parametrize("suffix", ["hdr", "img", "tif", "npz", "npy", "png"])
def test_every_format_tells_how_its_cube_was_made(suffix, caplog):
    command = "reconstruct", "take/frames/000000000.tif", "--format", suffix, "--resume", "-m"
    assert snapcube(*command, "linear") is snapcube(*command, "linear") is None
    assert "do not say" not in caplog.text
    assert "another method (linear, and now tv)" in snapcube(*command, "tv")


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        ("take", "other", "input"),
        ("take", "take -c lens", "camera"),
        ("take", "take --white-patch CARD", "white patch"),
        ("take --white-patch CARD", "take --white-patch CARD --white-level 0.5", "white patch"),
        ("take --white-patch CARD", "take --white-patch CARD --reflectance", "quantity"),
        ("take -c lens -m guided --steps 1", "take -c lens -m guided --steps 2", "steps"),
        ("take -c lens -m guided --steps 1", "take -c lens -m guided --steps 1 --seed 1", "seed"),
    ],
)
def test_cubes_of_other_settings_are_never_mixed_in(take, first, second, difference):
    record("other", 6, seed=1)
    first, second = (
        line.replace("CARD", str(take.white_patch)).split() for line in (first, second)
    )
    interrupt(*LINEAR[:1], *LINEAR[2:], *first, after=1)
    before = contents("cubes")
    assert f"another {difference} (" in snapcube(*LINEAR[:1], *LINEAR[2:], *second, "--resume")
    assert contents("cubes") == before


def test_an_interrupted_overwrite_does_not_resume_over_the_old_cubes():
    assert snapcube("reconstruct", "take") is None
    interrupt(*LINEAR, "--overwrite", after=2)
    assert "000000002.hdr was made with another method" in snapcube(*LINEAR, "--resume")


def test_a_cube_that_cannot_say_how_it_was_made_is_kept_with_a_warning(caplog):
    Cube.from_bands(np.ones((2, 4, 4)), [500, 600]).save("older/000000003.hdr")
    assert "000000003.hdr already exists" in snapcube(*LINEAR, "-o", "older")
    assert len(contents("older")) == 2, "it refuses before any work"
    assert snapcube(*LINEAR, "-o", "older", "--resume") is None
    assert "keeping files in older that do not say how they were made" in caplog.text


def test_a_log_gets_lines_of_progress(monkeypatch, capsys):
    interrupt(*LINEAR, after=2)
    monkeypatch.setattr(progress, "LOG_PERIOD_S", 0)
    assert snapcube(*LINEAR, "--resume") is None
    lines = re.findall(r"(\d) of 6 frames: (\d+)%", capsys.readouterr().err)
    assert lines == [("2", "0"), ("3", "25"), ("4", "50"), ("5", "75"), ("6", "100")]


def test_only_a_few_frames_and_cubes_are_alive_at_once(monkeypatch):
    np.save("stack.npy", np.random.default_rng(0).integers(200, 3000, (12, 64, 64), np.uint16))
    seen, most, process = [], [], Pipeline.process

    def watched(pipeline, frame):
        cube = process(pipeline, frame)
        seen.append((weakref.ref(frame.raw), weakref.ref(cube)))
        most.append(sum(any(part() is not None for part in pair) for pair in seen))
        return cube

    monkeypatch.setattr(Pipeline, "process", watched)
    gc.disable()  # memory must not wait for the collector
    try:
        assert snapcube("reconstruct", "stack.npy", "-c", "array", "-m", "linear") is None
    finally:
        gc.enable()
    assert len(most) == 12 and max(most) <= 3
