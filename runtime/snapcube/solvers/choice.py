"""Which solver serves a camera, and with which model."""

import logging
import os
from dataclasses import dataclass

import numpy as np

from snapcube.backends import like, to_host
from snapcube.devices import Device
from snapcube.errors import SnapcubeError
from snapcube.measurement import Measurement
from snapcube.metrics import psnr
from snapcube.models import Model
from snapcube.optics import LensOperator, Optics
from snapcube.prior import Prior
from snapcube.solvers.base import Solver
from snapcube.solvers.direct import DirectSolver
from snapcube.solvers.linear import LinearSolver
from snapcube.solvers.refined import RefinedSolver
from snapcube.synthetic.scenes import generate_scene

logger = logging.getLogger(__name__)

METHODS = ("linear", "network")
_TRIAL_SCENES, _TRIAL_SIDE = 4, 128


@dataclass(frozen=True)
class Choice:
    method: str
    model: Model | None = None

    def solver(self, optics: Optics, device: Device) -> Solver:
        if self.model is None:
            return LinearSolver(optics, Prior.load())
        spec, prior = self.model.manifest.network, self.model.prior
        assert spec is not None
        engine = device.open_engine(self.model.folder / spec.graph)
        if spec.takes == "wiener":
            return RefinedSolver(optics, prior, spec, engine)
        return DirectSolver(optics, prior, spec, engine)


def choose(
    optics: Optics,
    method: str | None,
    model: str | os.PathLike | None,
    device: Device,
    seed: int,
    sampling: dict,
) -> Choice:
    """A model that the user names must fit. The bundled one steps aside where it does not help."""
    if method is not None and method not in METHODS:
        raise SnapcubeError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if method == "linear":
        if model is not None:
            raise SnapcubeError(f"the {method} method takes no model; leave one of them out")
        return Choice(method)
    if model is not None:
        named = Model.open(model)
        if misfit := named.misfit(optics):
            raise SnapcubeError(f"the model {model} does not fit the camera: {misfit}")
        return Choice("network", named)
    plain, bundled = Choice("linear"), Model.bundled(optics.kind)
    if bundled is None:
        objection = f"none is bundled for a camera with {optics.channels} views"
    else:
        learned = Choice("network", bundled)
        objection = bundled.misfit(optics) or _loses_trial(learned, plain, optics, device)
        if not objection:
            return learned
    logger.warning(
        "using the %s method in place of the bundled model: %s; snapcube train makes one that fits",
        plain.method,
        objection,
    )
    return plain


def _loses_trial(learned: Choice, plain: Choice, optics: Optics, device: Device) -> str:
    """On optics that a model was not trained for, let both reconstruct some generated scenes."""
    if learned.model and learned.model.manifest.optics == optics.fingerprint:
        return ""
    with_model, without = (
        _trial(c.solver(optics, device), optics, device) for c in (learned, plain)
    )
    if with_model >= without:
        return ""
    return f"on these optics it scores {with_model:.1f} dB against {without:.1f} dB"


def _trial(solver: Solver, optics: Optics, device: Device) -> float:
    rng, nm, scores = np.random.default_rng(0), optics.wavelengths_nm, []
    camera = LensOperator(optics, np.eye(len(nm)), (_TRIAL_SIDE, _TRIAL_SIDE))
    for _ in range(_TRIAL_SCENES):
        side = _TRIAL_SIDE + 2 * optics.reach
        scene = generate_scene((side, side), nm, rng)
        views = camera.forward(scene)
        views += optics.noise_sigma[:, None, None] * rng.standard_normal(views.shape, np.float32)
        solution = solver.solve(Measurement(like(views, device.on)))
        estimate = np.tensordot(solver.basis, to_host(solution.coefficients), 1).clip(0)
        scores.append(psnr(estimate, camera.crop(scene)))
    return float(np.mean(scores))
