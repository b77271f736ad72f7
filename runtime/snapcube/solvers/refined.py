"""`network`, physics first: the Wiener estimate, corrected by a small network."""

from typing import Any

from snapcube import manifest
from snapcube.backends import Array, kernels
from snapcube.engines import Engine
from snapcube.measurement import Measurement
from snapcube.optics import Optics
from snapcube.optics.wiener import WienerFilter
from snapcube.prior import Prior
from snapcube.solvers.base import Solution, Solver
from snapcube.solvers.gaps import GapFiller
from snapcube.solvers.linear import LONGEST_TILE
from snapcube.solvers.tiling import in_tiles


class RefinedSolver(Solver):
    def __init__(
        self,
        optics: Optics,
        prior: Prior,
        spec: manifest.Refiner,
        engine: Engine,
        longest_tile: int = LONGEST_TILE,
    ) -> None:
        prior = prior.on_grid(optics.wavelengths_nm)
        self.basis, self._engine, self._fill = prior.basis, engine, GapFiller(optics, prior)
        self._wiener = WienerFilter(optics, prior, spec.noise_scale, spec.sharp)
        self._tiling = longest_tile, self._wiener.reach + spec.halo, spec.multiple

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        return Solution(in_tiles(self._solve_tile, [self._fill(measurement)], *self._tiling))

    def _solve_tile(self, views: Array) -> Array:
        sharp, soft = self._engine(*(part[None, ...] for part in self._wiener(views)))
        return kernels(views).stack_enlarged(sharp[0, ...], soft[0, ...])
