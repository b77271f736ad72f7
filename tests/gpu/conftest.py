"""These tests use the GPU if there is one, and the doubles if not. `--gpu` insists on the GPU."""

import shutil
from contextlib import nullcontext
from functools import cache
from importlib.util import find_spec

import pytest

from gpu import doubles
from snapcube import SnapcubeError
from snapcube.devices import GPU_ENGINES, gpu_engine, open_cuda


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="Fail unless a real GPU works.")


@cache
def _obstacle():
    try:
        return open_cuda() and ""
    except SnapcubeError as error:
        return str(error)


@pytest.fixture
def cupy(request, monkeypatch, tmp_path_factory):
    if _obstacle() and request.config.getoption("--gpu", False):
        pytest.exit(_obstacle(), returncode=1)
    if _obstacle() and not shutil.which("g++"):
        pytest.skip("the double of the GPU needs g++")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    with doubles.installed() if _obstacle() else nullcontext():
        import cupy

        yield cupy


@pytest.fixture
def counts(cupy):
    """What the double has been asked to do. Tests that look inside it skip on a real GPU."""
    if not _obstacle():
        pytest.skip("it needs the doubles")
    from gpu.doubles.machine import counts

    counts.clear()
    return counts


@pytest.fixture
def no_gpu():
    if not _obstacle():
        pytest.skip("there is a GPU")


@pytest.fixture(params=[*GPU_ENGINES, "PyTorch"])
def engine(request, cupy, monkeypatch):
    """Each engine that can run here."""
    name = request.param
    if name == "PyTorch" and not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    if _obstacle():
        from gpu.doubles import frameworks

        frameworks.pretend_cuda(name, monkeypatch)
    if name == "PyTorch":
        from snapcube_export.torch_engine import TorchCudaEngine

        return TorchCudaEngine
    try:
        return gpu_engine(name)
    except SnapcubeError as error:
        if _obstacle():
            raise
        pytest.skip(f"{name}: {error}")


@pytest.fixture
def tensorrt(counts, monkeypatch, tmp_path):
    """The double, with no faults and an empty cache."""
    import tensorrt

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tensorrt, "_faults", set())
    tensorrt._counts.clear()
    return tensorrt
