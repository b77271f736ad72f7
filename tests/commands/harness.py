"""Running the command line in tests."""

from pathlib import Path

import numpy as np
import pytest

from snapcube import Cube, pipeline, read_cube
from snapcube.commands import main
from snapcube.formats.recordings import create_recording, record_frame
from snapcube.sources.simulated import SimulatedSource


def snapcube(*arguments):
    """The message that the command failed with, or None."""
    with pytest.raises(SystemExit) as exit_:
        main([str(argument) for argument in arguments])
    return exit_.value.code or None


def record(folder, frames, camera="array", shape=(64, 64), seed=0):
    """Returns the simulated camera."""
    source = SimulatedSource(camera, shape, frames=frames, seed=seed)
    create_recording(Path(folder), source.calibration)
    for frame in source:
        record_frame(Path(folder), frame)
    return source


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
