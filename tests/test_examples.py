import re
import runpy
from pathlib import Path

import pytest

import snapcube
from snapcube.formats.classes import read_classes

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def numbers(tmp_path, monkeypatch, capsys):
    """Runs an example, and gives the last number of each line that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))
        lines = capsys.readouterr().out.splitlines()
        return [float(re.findall(r"\d+\.?\d*", line)[-1]) for line in lines]

    return run


def test_first_cube(numbers):
    [peak] = numbers("first_cube")
    cube = snapcube.read_cube("first.hdr")
    assert cube.shape == (31, 256, 256)
    assert peak == cube.wavelengths_nm[cube.data[:, 128, 128].argmax()]


def test_live_reflectance(numbers):
    assert numbers("live_reflectance") == pytest.approx([0.9] * 5, abs=0.02)


def test_uncertainty(numbers):
    assert numbers("uncertainty")[0] < 35


def test_compare_lenses(numbers):
    plain, sheared = numbers("compare_lenses")
    assert sheared < plain


def test_to_spectral_python(numbers):
    assert numbers("to_spectral_python")[0] >= 99.9


def test_to_xarray(numbers):
    pytest.importorskip("xarray")
    assert numbers("to_xarray") == pytest.approx([0.9] * 3, abs=0.03)


def test_to_scikit_learn(numbers):
    pytest.importorskip("sklearn")
    shares = numbers("to_scikit_learn")
    assert len(shares) == 4 and min(shares) > 0 and sum(shares) == pytest.approx(100, abs=2)
    assert len(read_classes("clusters.json").names) == 4


def test_every_example_has_a_test():
    assert all(f"test_{path.stem}" in globals() for path in EXAMPLES.glob("*.py"))
