"""Stored models, checkpoints and stream messages open, with the results that they first gave.

The release that brought each one wrote it, and it is never made again. Weights are random.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from snapcube import Pipeline
from snapcube.cameras import open_camera
from snapcube.models.folder import Model
from snapcube.service.web.messages import decode_cube

FIXTURES = Path(__file__).with_name("fixtures")
PLANES = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 8


@pytest.fixture
def colour_prior(tmp_path):
    shutil.unpack_archive(FIXTURES / "colourist-1.zip", tmp_path / "model")
    return tmp_path / "model"


def assert_gives(name, folder, entry, method=None, **sampling):
    pipeline = Pipeline(FIXTURES / f"{name}-1.optics.npz", method, folder, "cpu", **sampling)
    with np.load(FIXTURES / f"{name}-1.result.npz") as first:
        cube = pipeline.reconstruct(first["views"])
        np.testing.assert_allclose(cube.data, first[entry], atol=2e-4)
        if entry == "data" and "uncertainty" in first:
            np.testing.assert_allclose(cube.uncertainty, first["uncertainty"], 0.01, 1e-6)


def test_a_refiner():
    assert Model.open(FIXTURES / "refiner-1").fingerprint == "c45521bd112b8e60"
    assert open_camera(FIXTURES / "refiner-1.optics.npz").optics.fingerprint == "ce3bd4c859061aaa"
    assert_gives("refiner", FIXTURES / "refiner-1", "data")


def test_a_refiner_of_format_2_with_its_spread():
    pipeline = Pipeline(FIXTURES / "refiner-1.optics.npz", model=FIXTURES / "refiner-2")
    with np.load(FIXTURES / "refiner-2.result.npz") as first:
        cube = pipeline.reconstruct(first["views"])
        np.testing.assert_allclose(cube.data, first["data"], atol=2e-4)
        np.testing.assert_allclose(cube.uncertainty, first["uncertainty"], 0.01, 1e-6)
    assert cube.info["uncertainty"]["width"] == 1.5


def test_a_colour_prior_and_its_denoiser(colour_prior):
    assert Model.open(colour_prior).fingerprint == "7b39a0e493963b34"
    assert_gives("colourist", colour_prior, "data")
    assert_gives("colourist", colour_prior, "guided", "guided", samples=2)


def test_their_weights_load_for_more_training(colour_prior):
    pytest.importorskip("torch")
    from safetensors.numpy import load_file

    from snapcube_export.networks.aliases import with_stored_names
    from snapcube_export.training.architectures import load_network

    for folder in (FIXTURES / "refiner-1", colour_prior):
        loaded = with_stored_names(load_network(Model.open(folder)).state_dict())
        for name, weights in load_file(folder / "weights.safetensors").items():
            np.testing.assert_array_equal(loaded[name], weights)


def test_a_checkpoint_resumes():
    torch = pytest.importorskip("torch")
    from snapcube_export.training.architectures import load_network
    from snapcube_export.training.checkpoint import Checkpoint
    from snapcube_export.training.optimiser import Optimiser

    run, model = (
        Checkpoint.load(FIXTURES / "refiner-1.checkpoint"),
        Model.open(FIXTURES / "refiner-1"),
    )
    assert (run.record.kind, run.record.optics, run.record.steps) == (
        "array",
        "ce3bd4c859061aaa",
        3,
    )
    torch.testing.assert_close(run.network.state_dict(), load_network(model).state_dict())
    np.testing.assert_array_equal(run.network.prior.basis, model.prior.basis)
    optimiser = Optimiser(run.network, 1e-3)
    optimiser.restore(run.optimiser)
    optimiser.step(sum(weights.square().sum() for weights in run.network.parameters()), 1)
    steps = [int(value) for name, value in optimiser.state().items() if name.endswith(".step")]
    assert steps == [4] * 9


def test_a_message_of_coefficients():
    cube = decode_cube((FIXTURES / "stream-1-float16.bin").read_bytes())
    np.testing.assert_array_equal(cube.data, [PLANES[0], PLANES.mean(0), PLANES[1]])
    np.testing.assert_array_equal(cube.uncertainty, PLANES[0] / 1024)
    assert (cube.wavelengths_nm.tolist(), cube.quantity) == ([450, 550, 650], "reflectance")
    assert cube.info == {"frame": 7, "sequence": 3, "flags": ["saturated"], "camera": "µ"}


def test_a_message_with_maps():
    cube = decode_cube((FIXTURES.parent / "service/fixtures/stream-1-maps.bin").read_bytes())
    np.testing.assert_array_equal(cube.data, PLANES)
    np.testing.assert_array_equal(cube.valid, PLANES[0] % 0.625 > 0)
    np.testing.assert_array_equal(cube.parallax, PLANES[1] - 2)


def test_a_message_of_bands():
    cube = decode_cube((FIXTURES / "stream-1-float32.bin").read_bytes())
    np.testing.assert_array_equal(cube.data, PLANES / 3)
    assert (cube.uncertainty, cube.quantity, cube.info) == (None, "radiance", {"sequence": 4})
