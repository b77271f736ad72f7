"""`tv`: the scene with the fewest edges that explains the measurement. It needs no weights."""

from snapcube.backends import Array
from snapcube.optics import Optics
from snapcube.prior import Prior
from snapcube.solvers.admm import Admm, State
from snapcube.solvers.iterative import LONGEST_TILE, IterativeSolver

_ITERATIONS, _WARM_ITERATIONS = 25, 6
_HALO = 32


class TvSolver(IterativeSolver):
    def __init__(self, optics: Optics, prior: Prior, longest_tile: int = LONGEST_TILE) -> None:
        rank = min(prior.rank, max(6, optics.channels + 4))
        basis = prior.whitened(rank).on_grid(optics.wavelengths_nm).basis
        super().__init__(optics, basis, _HALO, longest_tile)

    def _solve_tile(
        self, admm: Admm, views: Array, valid: Array | None, last: State | None
    ) -> tuple[Array, State]:
        count = _ITERATIONS if last is None else _WARM_ITERATIONS
        state = admm.iterate(admm.start(views, valid, last), count)
        return admm.operator.crop(state.scene), state
