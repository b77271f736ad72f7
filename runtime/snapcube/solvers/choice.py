"""Which solver serves a camera, and with which model."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from snapcube.backends import like, to_host
from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.devices import Device
from snapcube.evaluation import generated_scenes, trials
from snapcube.metrics import psnr
from snapcube.models.folder import BUNDLED_FOLDER, SHARED_DENOISER, Model
from snapcube.models.manifest import Spread
from snapcube.models.prior import INFRARED_FILE, Prior
from snapcube.optics import Optics
from snapcube.optics.lens.optics import ANY_FILTERS_MODEL
from snapcube.optics.measurement import Measurement
from snapcube.solvers.base import Solver
from snapcube.solvers.linear import LinearSolver
from snapcube.solvers.network import network_solver
from snapcube.solvers.sampling import Sampling
from snapcube.solvers.tv import TvSolver
from snapcube.solvers.uncertainty import WithUncertainty, baseline_spread

logger = logging.getLogger(__name__)

METHODS = ("linear", "tv", "network", "guided")
_TRIAL_SCENES, _TRIAL_SIDE = 4, 128
_TRIAL_MARGIN_DB = 0.5  # a smaller difference on so few scenes may be luck
# Many filters in a narrow range measure more than the basis of the model for any filters holds.
_GENERAL_MARGIN_DB = 3.0


@dataclass(frozen=True)
class Choice:
    method: str
    model: Model | None = None
    sampling: Sampling = field(default_factory=Sampling)
    seed: int = 0
    partner: Model | None = None  # bundled: the denoiser or the network that `model` lacks
    spread: Spread = field(default_factory=Spread)

    def unknown_bands(self, optics: Optics) -> np.ndarray:
        """(B,) bool: the bands of which the prior knows only that spectra are smooth."""
        prior = self.model.prior if self.model else Prior.load(INFRARED_FILE)
        return ~prior.knows(optics.wavelengths_nm)

    @property
    def denoiser(self) -> Model | None:
        return self.model if self.model and self.model.manifest.denoiser else self.partner

    @property
    def network(self) -> Model | None:
        return self.partner if self.model and self.model.shares_denoiser else self.model

    def solver(self, optics: Optics, device: Device) -> WithUncertainty:
        solver: Solver
        if (model := self.network) is None:
            solver = (TvSolver if self.method == "tv" else LinearSolver)(optics, Prior.load())
            return WithUncertainty(solver, optics, Prior.load(), self.spread)
        if self.method != "guided":
            solver = network_solver(optics, model, device)
            return WithUncertainty(solver, optics, _prior(model), self.spread)
        from snapcube.solvers.guided import GuidedSolver

        assert self.denoiser is not None
        first = uncorrected_network(optics, model, device) if self.partner else None
        guided = GuidedSolver(optics, self.denoiser, device, self.sampling, self.seed, first)
        return WithUncertainty(guided, optics, _prior(self.denoiser), self.spread)


def uncorrected_network(optics: Optics, model: Model, device: Device) -> Solver:
    """With the uncertainty that it predicts, which is what the shared denoiser is trained on."""
    return WithUncertainty(network_solver(optics, model, device), optics, _prior(model), Spread())


def _prior(model: Model) -> Prior:
    """A model that works on bands may have no statistics of them."""
    network = model.manifest.network
    works_on_coefficients = model.shares_denoiser or (network and network.takes != "views")
    return model.prior if works_on_coefficients else Prior.load()


def choose(
    optics: Optics,
    method: str | None,
    model: str | os.PathLike | None,
    device: Device,
    seed: int,
    options: Mapping[str, Any],
) -> Choice:
    """A method or model that is named runs, or is refused. With neither, `_default` chooses."""
    choice = _choose(optics, method, model, device, seed, options)
    last = choice.denoiser if choice.method == "guided" else choice.model
    spread = last.spread(optics) if last else baseline_spread(choice.method, optics)
    return replace(choice, spread=spread)


def _choose(
    optics: Optics,
    method: str | None,
    model: str | os.PathLike | None,
    device: Device,
    seed: int,
    options: Mapping[str, Any],
) -> Choice:
    if method is not None and method not in METHODS:
        raise SnapcubeError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise SnapcubeError(f"the seed must be a whole number from 0 up, not {seed!r}")
    named = None if model is None else Model.open(model)
    if method is None and named:
        method = "network" if named.manifest.network else "guided"
    sampling = validated(Sampling, options, "options of the guided method")
    if method != "guided" and (given := sampling.model_dump(exclude_none=True)):
        raise SnapcubeError(f"only the guided method takes {', '.join(given)}; choose that method")
    if method is None:
        return _default(optics, device)
    if method in ("linear", "tv"):
        if named:
            raise SnapcubeError(f"the {method} method takes no model; leave one of them out")
        return Choice(method)
    if named and method == "network" and not named.manifest.network:
        raise SnapcubeError(f"cannot use the model {model} here: it has no network; choose guided")
    if named and (incompatibility := named.incompatibility(optics)):
        raise SnapcubeError(f"cannot use the model {model} here: {incompatibility}")
    chosen, partner = named or _bundled_for(method, optics, device), None
    if method == "guided" and chosen.shares_denoiser:
        partner = _bundled_for(method, optics, device)
    elif method == "guided" and not chosen.manifest.denoiser:
        partner = _shared_denoiser(optics)
    return Choice(method, chosen, sampling, seed, partner)


def _shared_denoiser(optics: Optics) -> Model:
    model = Model.open(BUNDLED_FOLDER / SHARED_DENOISER)
    if incompatibility := model.incompatibility(optics):
        raise SnapcubeError(
            f"the guided method cannot use the bundled denoiser: {incompatibility}; use the "
            "network method, or make a denoiser with snapcube train --architecture denoiser"
        )
    return model


def _baseline(optics: Optics) -> Choice:
    """The method that needs no model."""
    # Where filters carry the colour, one linear pass is live and as good as iterating.
    return Choice("linear" if optics.filters_carry_colour else "tv")


def _default(optics: Optics, device: Device) -> Choice:
    (bundled, gain_db, objection), baseline = _best_bundled(optics, device), _baseline(optics)
    if not gain_db >= _TRIAL_MARGIN_DB:
        logger.info("using the %s method, not the bundled model: %s", baseline.method, objection)
        return baseline
    return Choice("network", bundled)


def _bundled_for(method: str, optics: Optics, device: Device) -> Model:
    bundled, gain_db, objection = _best_bundled(optics, device)
    is_general = bundled is not None and bundled.manifest.kind == ANY_FILTERS_MODEL
    if not gain_db >= -(_GENERAL_MARGIN_DB if is_general else _TRIAL_MARGIN_DB):
        raise SnapcubeError(
            f"the {method} method cannot use the bundled model: {objection}; use the "
            f"{_baseline(optics).method} method, or make a model for this camera with "
            "snapcube train"
        )
    assert bundled is not None
    return bundled


def _best_bundled(optics: Optics, device: Device) -> tuple[Model | None, float, str]:
    """The first that clearly leads the baseline method, or else the best; its gain; and why."""
    tried: list[tuple[Model | None, float, str]] = []
    for model in filter(None, map(Model.bundled, optics.bundled_models)):
        tried.append((model, *_gain_db(model, optics, device)))
        if tried[-1][1] >= _TRIAL_MARGIN_DB:
            break
    none = None, -np.inf, f"there is none for a {optics.kind} camera"
    return max(tried, key=lambda each: each[1], default=none)


def _gain_db(bundled: Model, optics: Optics, device: Device) -> tuple[float, str]:
    """On optics that a model was not trained for, it is tried against the baseline method."""
    if incompatibility := bundled.incompatibility(optics):
        return -np.inf, incompatibility
    if bundled.manifest.optics == optics.fingerprint:
        return np.inf, ""
    optics, baseline = optics.for_any_size(), _baseline(optics)
    learned, without = (
        _trial_psnr(choice.solver(optics, device), optics, device)
        for choice in (Choice("network", bundled), baseline)
    )
    scores = f"on these optics it scores {learned:.1f} dB, and {baseline.method} {without:.1f} dB"
    return learned - without, scores


def _trial_psnr(solver: Solver, optics: Optics, device: Device) -> float:
    def reconstruct(views: np.ndarray) -> np.ndarray:
        solution = solver.solve(Measurement(like(views, device.prototype)))
        return np.tensordot(solver.basis, to_host(solution.coefficients), 1).clip(0)

    scenes = generated_scenes(optics, _TRIAL_SCENES, _TRIAL_SIDE)
    return fmean(psnr(*pair) for pair in trials(reconstruct, optics, scenes))
