"""Running the command line in tests."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from snapcube import Cube, pipeline, read_cube
from snapcube.cameras import open_camera
from snapcube.commands import main
from snapcube.formats.recordings import create_recording, record_frame
from snapcube.optics import optics_from_arrays
from snapcube.sources import Frame
from snapcube.sources.simulated import SimulatedSource, expose


def snapcube(*arguments):
    """The message that the command failed with, or None."""
    with pytest.raises(SystemExit) as exit_:
        main([str(argument) for argument in arguments])
    return exit_.value.code or None


def record(folder, frames, camera="array", shape=(64, 64), seed=0):
    """Returns the simulated camera."""
    source, taken = _simulated(camera, shape, frames, seed)
    record_frames(folder, source.calibration, taken)
    return source


@cache
def _simulated(camera, shape, frames, seed):
    source = SimulatedSource(camera, shape, frames=frames, seed=seed)
    return source, list(source)


def record_frames(folder, calibration, frames):
    create_recording(Path(folder), calibration)
    for frame in frames:
        record_frame(Path(folder), frame)


@cache
def array_calibration():
    """The simulated array with the cores of its PSFs, whose pipelines are quick to build."""
    calibration = open_camera("array").calibration((64, 64))
    arrays = calibration.optics.to_arrays()
    middle = arrays["psf"].shape[-1] // 2
    cores = arrays["psf"][..., middle - 2 : middle + 3, middle - 2 : middle + 3]
    optics = optics_from_arrays(arrays | {"psf": cores / cores.sum((2, 3), keepdims=True)})
    return replace(calibration, optics=optics)


def warmed(calibration, counts):
    return replace(calibration, dark=(calibration.dark + counts).clip(0, calibration.full_scale))


def greys(calibration, *lights, exposure_us=10_000):
    """A frame of each grey wall. A light is a share of the optics' white, or a map of it."""
    even = np.ones((1, *calibration.view_shape)) * calibration.optics.white_levels[:, None, None]
    rng = np.random.default_rng(0)
    raws = (expose(calibration, (even * light).astype("f4"), rng) for light in lights)
    return [Frame(raw, index, 1e9, exposure_us=exposure_us) for index, raw in enumerate(raws)]


def level(path):
    return read_cube(path).data[:, 8:-8, 8:-8].mean()


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def marks(shape):
    """The left eighth is not valid, and the scene comes nearer toward the bottom."""
    rows, columns = np.indices(shape)
    return {"valid": columns >= shape[1] // 8, "parallax": (rows / 8).astype(np.float32)}


def mark_cubes(monkeypatch, flags_of):
    """Make every pipeline give `marks`, and the flags for each frame's index."""
    finish = pipeline._finish

    def marked(*arguments):
        cube = finish(*arguments)
        info = cube.info | {"flags": flags_of(cube.info.get("frame"))}
        facts = cube.wavelengths_nm, cube.quantity, cube.uncertainty, info
        return Cube(cube.coefficients, cube.basis, *facts, **marks(cube.shape[1:]))

    monkeypatch.setattr(pipeline, "_finish", marked)


def assert_same_cubes(folder, expected):
    names = sorted(path.name for path in Path(folder).iterdir())
    assert names == sorted(path.name for path in Path(expected).iterdir())
    for name in (name for name in names if name.count(".") == 1 and not name.endswith(".img")):
        one, other = (read_cube(Path(place, name)) for place in (folder, expected))
        np.testing.assert_array_equal(one.data, other.data)
        np.testing.assert_equal(one.maps, other.maps)
        assert (one.quantity, one.info) == (other.quantity, other.info)
