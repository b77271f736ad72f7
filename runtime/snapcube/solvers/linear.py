"""`linear`: the best estimate that is linear in the views. It needs no weights."""

from typing import Any

from snapcube.measurement import Measurement
from snapcube.optics import Optics
from snapcube.optics.wiener import WienerFilter
from snapcube.prior import Prior
from snapcube.solvers.base import Solution, Solver
from snapcube.solvers.gaps import GapFiller
from snapcube.solvers.tiling import in_tiles

LONGEST_TILE = 1280


class LinearSolver(Solver):
    def __init__(self, optics: Optics, prior: Prior, longest_tile: int = LONGEST_TILE) -> None:
        prior = prior.on_grid(optics.wavelengths_nm)
        self.basis, self._longest_tile = prior.basis, longest_tile
        self._fill, self._wiener = GapFiller(optics, prior), WienerFilter(optics, prior)

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        views, wiener = self._fill(measurement), self._wiener
        return Solution(
            in_tiles(lambda tile: wiener(tile)[0], [views], self._longest_tile, wiener.reach, 2)
        )
