"""`linear`: the best estimate that is linear in the views. It needs no weights."""

import math
from typing import Any

from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement
from snapcube.solvers.base import Solution, Solver

LONGEST_TILE = 1280


class LinearSolver(Solver):
    def __init__(self, optics: Optics, prior: Prior, longest_tile: int = LONGEST_TILE) -> None:
        at_each_pixel = optics.channels // math.prod(optics.pattern)
        prior = optics.image_prior(prior.on_grid(optics.wavelengths_nm, at_each_pixel))
        self.basis, self._optics = prior.basis, optics
        self._fill, self._wiener = optics.gap_filler(prior), optics.wiener(prior)
        self._tiling = longest_tile, self._wiener.reach, 2

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        views, wiener = self._fill(measurement), self._wiener
        return Solution(self._optics.in_tiles(lambda _, t: wiener(t)[0], [views], *self._tiling))
