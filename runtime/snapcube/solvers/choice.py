"""Which solver serves a camera, and with which model."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from snapcube.backends import like, to_host
from snapcube.devices import Device
from snapcube.errors import SnapcubeError
from snapcube.evaluation import generated_scenes, trials
from snapcube.measurement import Measurement
from snapcube.metrics import psnr
from snapcube.models import Model
from snapcube.optics import Optics
from snapcube.prior import Prior
from snapcube.sampling import Sampling
from snapcube.solvers.base import Solver
from snapcube.solvers.linear import LinearSolver
from snapcube.solvers.network import network_solver
from snapcube.solvers.tv import TvSolver
from snapcube.validation import validated

logger = logging.getLogger(__name__)

METHODS = ("linear", "tv", "network", "guided")
_TRIAL_SCENES, _TRIAL_SIDE = 4, 128
_TRIAL_MARGIN_DB = 0.5  # a smaller lead on so few scenes may be luck


@dataclass(frozen=True)
class Choice:
    method: str
    model: Model | None = None
    sampling: Sampling = field(default_factory=Sampling)
    seed: int = 0

    def solver(self, optics: Optics, device: Device) -> Solver:
        if self.model is None:
            return (TvSolver if self.method == "tv" else LinearSolver)(optics, Prior.load())
        if self.method == "guided":
            from snapcube.solvers.guided import GuidedSolver

            return GuidedSolver(optics, self.model, device, self.sampling, self.seed)
        return network_solver(optics, self.model, device)


def choose(
    optics: Optics,
    method: str | None,
    model: str | os.PathLike | None,
    device: Device,
    seed: int,
    options: Mapping[str, Any],
) -> Choice:
    """A model that the user names must fit. The bundled one steps aside where it does not help."""
    if method is not None and method not in METHODS:
        raise SnapcubeError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise SnapcubeError(f"the seed must be a whole number from 0 up, not {seed!r}")
    named = None if model is None else Model.open(model)
    method = method or ("guided" if named and not named.manifest.network else "network")
    sampling = validated(Sampling, options, "options of the guided method")
    if method != "guided" and (given := sampling.model_dump(exclude_none=True)):
        raise SnapcubeError(f"only the guided method takes {', '.join(given)}; choose that method")
    if method in ("linear", "tv"):
        if named:
            raise SnapcubeError(f"the {method} method takes no model; leave one of them out")
        return Choice(method)
    if named is None:
        return _bundled_or_plain(Choice(method, None, sampling, seed), optics, device)
    if misfit := _lacks(named, method) or named.misfit(optics):
        raise SnapcubeError(f"cannot use the model {model} here: {misfit}")
    return Choice(method, named, sampling, seed)


def _lacks(model: Model, method: str) -> str:
    part = "denoiser" if method == "guided" else "network"
    return "" if getattr(model.manifest, part) else f"it has no {part}, which {method} needs"


def _bundled_or_plain(wanted: Choice, optics: Optics, device: Device) -> Choice:
    # Where filters carry the colour, one linear pass is live and as good as iterating.
    plain = Choice("linear" if optics.kind in ("array", "rgb") else "tv")
    if (bundled := Model.bundled(optics.kind)) is None:
        objection = f"none is bundled for a {optics.kind} camera"
    elif lack := _lacks(bundled, wanted.method):
        raise SnapcubeError(
            f"cannot use the bundled model: {lack}; use the network method, or make a denoiser "
            "with snapcube train --architecture patch-denoiser"
        )
    else:
        live = Choice("network", bundled)
        objection = bundled.misfit(optics) or _loses_trial(live, plain, optics, device)
        if not objection:
            return replace(wanted, model=bundled)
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
    optics = optics.for_any_size()
    with_model, without = (
        _trial(c.solver(optics, device), optics, device) for c in (learned, plain)
    )
    if with_model >= without + _TRIAL_MARGIN_DB:
        return ""
    return f"on these optics it gains too little: {with_model:.1f} dB against {without:.1f} dB"


def _trial(solver: Solver, optics: Optics, device: Device) -> float:
    def reconstruct(views: np.ndarray) -> np.ndarray:
        solution = solver.solve(Measurement(like(views, device.on)))
        return np.tensordot(solver.basis, to_host(solution.coefficients), 1).clip(0)

    scenes = generated_scenes(optics, _TRIAL_SCENES, _TRIAL_SIDE)
    return fmean(psnr(*pair) for pair in trials(reconstruct, optics, scenes))
