import shutil

import pytest

from calib.optical_bench import Bench, small_array
from snapcube_calib.build import calibrate_folder


@pytest.fixture(scope="session")
def _recorded(tmp_path_factory):
    bench = Bench(small_array(4), (2, 2), 96, gap=8)
    return bench.record(tmp_path_factory.mktemp("captures"), frames=8)


@pytest.fixture(scope="session")
def calibrated(_recorded):
    """The calibration of `bench`."""
    return calibrate_folder(_recorded, method="linear")[0]


@pytest.fixture
def bench():
    return Bench(small_array(4), (2, 2), 96, gap=8)


@pytest.fixture
def folder(_recorded, tmp_path):
    """A full set of captures from `bench`, to change at will."""
    return shutil.copytree(_recorded, tmp_path / "captures")
