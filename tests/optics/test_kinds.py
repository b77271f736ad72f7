"""Which kind a file holds, and what a new kind has to give."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from snapcube import Pipeline, SnapcubeError
from snapcube.bundled.sensor import simulated_calibration
from snapcube.calibration import Calibration
from snapcube.cameras import open_camera
from snapcube.optics import Operator, Optics, optics_from_arrays
from snapcube.optics.fourier import frequencies
from snapcube.optics.kinds import KINDS
from snapcube.optics.lens.proximal import wiener_gain
from snapcube.sources.simulated import SimulatedSource
from truth import NM, decibels

FIXTURES = Path(__file__).parents[1] / "fixtures"
FINGERPRINTS = {
    "array": "a6475a77fc8dd7f8",
    "cassi": "e9c3aa2e53a464d9",
    "lens": "e7f22be1d09a9433",
    "lens_rgb": "411be75c08350de9",
    "nir_5x5": "a5e04c2d31273321",
    "vis_4x4": "36805b433c8522c3",
    "rgb": "59a9dedd0bae722e",
}


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_an_optics_file_without_a_kind_gets_its_own_and_training_keeps_it(name):
    optics = open_camera(name).optics
    assert (optics.default_model, optics.fingerprint) == (name, FINGERPRINTS[name])
    varied = optics.varied(np.random.default_rng(0))
    assert varied.kind == optics.kind and varied.fingerprint != optics.fingerprint


@pytest.mark.parametrize(
    ("version", "kind"), [("1", "array"), ("2-mosaic", "rgb"), ("2-mask", "cassi")]
)
def test_an_old_calibration_gets_its_kind_and_then_stores_it(version, kind, tmp_path):
    Calibration.load(FIXTURES / f"version-{version}.calib").save(tmp_path / "again")
    with np.load(tmp_path / "again") as archive:
        assert archive["optics.kind"] == kind


@pytest.mark.parametrize(("mosaic", "kind"), [(None, "array"), ("RGGB", "rgb")])
def test_an_old_calibrations_layout_tells_three_apertures_from_a_mosaic(mosaic, kind, tmp_path):
    saved = simulated_calibration(open_camera("rgb").optics, (12, 36), mosaic)
    saved.save(path := tmp_path / "camera.npz")
    with np.load(path) as archive:
        entries = {name: archive[name] for name in archive if name != "optics.kind"}
    np.savez(path, **entries)
    loaded = Calibration.load(path)
    assert (loaded.optics.kind, loaded.fingerprint) == (kind, saved.fingerprint)
    assert entries["snapcube_calibration"] == (2 if mosaic else 1)


def test_a_stored_kind_outranks_what_the_psfs_suggest(tmp_path):
    optics = optics_from_arrays(open_camera("rgb").optics.to_arrays() | {"kind": "lens_rgb"})
    simulated_calibration(optics, (8, 8), "RGGB").save(tmp_path / "camera")
    assert open_camera(tmp_path / "camera").optics.default_model == "lens_rgb"


class MirrorOperator(Operator):
    def __init__(self, optics, basis, *sizes):
        super().__init__(optics, basis, *sizes)
        self.matrix, self.axis = (optics.response @ basis).astype(np.float32), int(optics.axis)

    def forward(self, scene):
        return np.flip(np.tensordot(self.matrix, self.crop(scene), 1), self.axis)

    def adjoint(self, views):
        return np.tensordot(self.matrix.T, np.flip(views, self.axis), 1)

    def brightness(self, views):
        return self.adjoint(views)[:1] / np.square(self.matrix[:, 0]).sum()

    def proximal_state(self, views, valid=None, last=None):
        return (views,)

    def proximal(self, covariance, noise_scale=1.0, iterations=None):
        prior, noise = covariance(*frequencies(self.frame)), (noise_scale * self.noise_sigma) ** 2
        gain, _ = wiener_gain(self.matrix.astype(float), prior, noise, 0)

        def step(mean, fit):
            residual = np.fft.rfft2(np.flip(fit[0] - self.forward(mean), self.axis))
            change = np.fft.irfft2(np.einsum("hwkc,chw->khw", gain, residual), self.frame)
            return mean + change.astype(np.float32), fit

        return step


@dataclass(frozen=True, eq=False)
class MirrorOptics(Optics):
    """A beam splitter and filters, behind a mirror that no lens's model could stand in for."""

    axis: int

    kind, operator_type, entries = "mirror", MirrorOperator, (*Optics.entries, "axis")

    def varied(self, rng):
        return replace(self, noise_sigma=self.noise_sigma * rng.uniform(0.5, 2))


@pytest.mark.parametrize("method", ["linear", "tv"])
def test_a_new_kind_needs_only_to_be_listed(method, monkeypatch, tmp_path):
    response = np.exp(-(((NM - np.linspace(420, 680, 6)[:, None]) / 35) ** 2)) / 6
    optics = MirrorOptics(NM, response, np.ones((6, 31, 1, 1)), 0.002, axis=-1)
    simulated_calibration(optics, (96, 192)).save(path := tmp_path / "mirror.npz")
    with np.load(path) as archive:
        assert archive["snapcube_calibration"] == 4  # older readers would take it for an array
    with pytest.raises(SnapcubeError, match="upgrade snapcube"):
        open_camera(path)

    monkeypatch.setitem(KINDS, "mirror", MirrorOptics)
    pipeline, (frame,) = Pipeline(path, method), SimulatedSource(path, frames=1)
    cube = pipeline.process(frame)
    assert decibels(cube.data, frame.truth) > 30 > 20 > decibels(cube.data[..., ::-1], frame.truth)
    assert cube.parallax is None and pipeline.residual(cube, frame) < 0.05
