"""Every method's uncertainty: a model's own where it has one, and else from the optics."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.intervals import ErrorShape
from snapcube.models.manifest import Spread
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement
from snapcube.optics.tiling import pad_to, round_up
from snapcube.solvers.base import Solution, Solver

_SPREADS_FILE = Path(__file__).parents[1] / "bundled" / "spreads.json"
_BIN = 4  # pixels; what is finer counts as detail
_BEYOND_BASIS = 2e-4  # of a spectrum's power
# Real spectra stray further at the ends of a range than a Gaussian prior allows.
_END_ERROR, _END_NM = 2.0, 12.0
_GUESSED = 3.0  # times the squared error, where a pixel is not valid


class WithUncertainty(Solver):
    """The linear estimate's error is known for an average scene. A pixel's is taken to have the
    same noise, an error of colour that grows with its brightness, and one of detail that grows
    with the detail that the cube shows there. `spread` is how a method's errors compare."""

    def __init__(self, solver: Solver, optics: Optics, prior: Prior, spread: Spread) -> None:
        self.solver, self._scale = solver, spread.scale
        self.basis, self.has_memory = solver.basis, solver.has_memory
        prior = prior.on_grid(optics.wavelengths_nm, optics.channels)
        posterior, basis = optics.posterior(prior), prior.basis
        scene, unseen, noise = (
            np.einsum("bk,skl,bl->sb", basis, part, basis) for part in posterior[:3]
        )
        unseen = unseen + _BEYOND_BASIS * scene
        nm = optics.wavelengths_nm
        at_ends = 1 + _END_ERROR * np.exp(-np.minimum(nm - nm[0], nm[-1] - nm) / _END_NM)
        self.error_shape = ErrorShape.of((unseen + noise) * at_ends, spread.width)
        # The first coefficient stands for brightness. This much of its power is in the estimate.
        shown = (posterior.prior - posterior.error)[:, 0, 0].clip(1e-30)
        self._detail, self._colour = unseen[0].sum() / shown[0], unseen[1:].sum() / shown[1:].sum()
        self._noise = noise.sum()
        weights = (np.linalg.pinv(basis)[:1] @ solver.basis).astype(np.float32)
        self._to_brightness = LastPlan(lambda _, prototype: like(weights, prototype))

    @property
    def progress(self) -> Any:
        return self.solver.progress

    @progress.setter
    def progress(self, listener: Any) -> None:
        self.solver.progress = listener

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        solution = self.solver.solve(measurement, memory)
        if solution.uncertainty is None:
            return replace(solution, uncertainty=self._from_optics(solution.coefficients))
        return replace(solution, uncertainty=self._scale * solution.uncertainty)

    def _from_optics(self, coefficients: Array) -> Array:
        fast, (height, width) = kernels(coefficients), coefficients.shape[1:]
        brightness = fast.mix_planes(self._to_brightness((), coefficients), coefficients)
        brightness = pad_to(brightness, (round_up(height, _BIN), round_up(width, _BIN)))
        coarse = fast.shrink(brightness, _BIN)
        detail = fast.shrink((brightness - fast.enlarge(coarse, _BIN)) ** 2, _BIN)
        error = float(self._colour) * coarse**2 + float(self._detail) * detail
        error = self._scale * (fast.box_mean(error) + float(self._noise))
        return fast.enlarge(error, _BIN)[0, :height, :width]


def baseline_spread(method: str, optics: Optics) -> Spread:
    """Of a method that has no model, as `benchmarks/uncertainty.py --fit` measured it."""
    by_kind = json.loads(_SPREADS_FILE.read_text("utf-8"))[method]
    return Spread(**by_kind.get(optics.kind, by_kind["array"]))


def where_guessed(uncertainty: Array, valid: Array | None) -> Array:
    """A solver is given stand-ins for what was occluded or clipped, and takes them for measured."""
    if valid is None:
        return uncertainty
    return namespace(valid).where(valid, uncertainty, _GUESSED * uncertainty)
