"""What the solvers that iterate share: exposure, tiles, and starting from the last frame."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from snapcube.backends import Array, LastPlan, kernels, namespace, repeater
from snapcube.exposure import DARK
from snapcube.measurement import Measurement
from snapcube.optics import Optics
from snapcube.solvers.admm import Admm, working_level
from snapcube.solvers.base import Solution, Solver
from snapcube.tiling import Shape, pad_to, round_up

LONGEST_TILE = 704
_CELL = 8  # pixels; averaging this many each way hides the noise
_CUT = 0.04  # of the working level: a cell that changes more holds something new


class _Memory(NamedTuple):
    cells: Array  # a small copy of the views
    tile: Any  # what `_solve_tile` returned for it


class IterativeSolver(Solver):
    has_memory = True

    def __init__(
        self, optics: Optics, basis: np.ndarray, halo: int, longest_tile: int, multiple: int = 1
    ) -> None:
        self.basis, self._optics, self._multiple = basis, optics, multiple
        self._tiling = longest_tile, 2 * optics.reach + halo, 1
        self._plan = LastPlan(self._make_plan)

    def _make_plan(self, views: Shape, on: Array) -> tuple[Admm, Callable[..., Any]]:
        frame = self._optics.cube_shape(views)
        return Admm(self._optics, self.basis, frame, on, self._multiple), repeater(on)

    @abstractmethod
    def _solve_tile(
        self, admm: Admm, views: Array, valid: Array | None, last: Any
    ) -> tuple[Array, Any]:
        """The coefficients, maybe followed by their error's root; and the next frame's `last`."""

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        views, valid, rank = measurement.views, measurement.valid, self.basis.shape[1]
        level, earlier, remembered = working_level(views), dict(memory or ()), {}

        def work(number: int, views: Array, valid: Array | None = None) -> Array:
            admm, repeat = self._plan(tuple(views.shape[-2:]), views)
            if memory is None:
                return self._solve_tile(admm, views, valid, None)[0]
            shape = round_up(views.shape[-2], _CELL), round_up(views.shape[-1], _CELL)
            cells, last = kernels(views).shrink(pad_to(views, shape), _CELL), earlier.get(number)
            start = last.tile if last and _same_scene(cells, last.cells) else None
            solved, tile = repeat(self._solve_tile, admm, views, valid, start)
            remembered[number] = _Memory(cells, tile)
            return solved

        inputs = [views / level] if valid is None else [views / level, valid]
        # Without light there is no cube, whatever a network's biases make of it.
        lit = namespace(level).astype(level > DARK, level.dtype)
        solved = self._optics.in_tiles(work, inputs, *self._tiling) * (level * lit)
        return Solution.split(solved, rank, remembered)


def _same_scene(cells: Array, last: Array) -> bool:
    """Anywhere that it is not, the last frame's colours would linger as a ghost.

    This is the one value that a frame reads back from a GPU: it chooses which work to launch.
    """
    xp = namespace(cells)
    return cells.shape == last.shape and bool(xp.max(xp.abs(cells - last)) < _CUT)
