"""Running the command line in tests."""

from pathlib import Path

import numpy as np
import pytest

from snapcube import read_cube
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


def assert_same_cubes(folder, expected):
    names = sorted(path.name for path in Path(folder).iterdir())
    assert names == sorted(path.name for path in Path(expected).iterdir())
    for name in (name for name in names if not name.endswith(".img")):
        one, other = (read_cube(Path(place, name)) for place in (folder, expected))
        np.testing.assert_array_equal(one.data, other.data)
        np.testing.assert_equal(one.uncertainty, other.uncertainty)
        assert (one.quantity, one.info) == (other.quantity, other.info)
