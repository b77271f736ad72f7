"""Networks that take turns with ADMM, as its learned prior."""

from functools import partial

from array_api_compat import device

from snapcube.backends import Array, kernels, namespace
from snapcube.engines import Engine
from snapcube.models.manifest import ColourPrior, Unrolled
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.tiling import pad_to, round_up
from snapcube.solvers.admm import Admm, State
from snapcube.solvers.base import run_unbatched
from snapcube.solvers.iterative import LONGEST_TILE, IterativeSolver, Round, admm_round
from snapcube.solvers.network.recurrent import recurrent_round

COLOUR_BIN = 4  # pixels
_STAGES_PER_FRAME = 2  # a still scene's frames share the others


def colour_round(
    engine: Engine, spec: ColourPrior, iterations: int, admm: Admm, state: State
) -> tuple[State, list[Array]]:
    """ADMM under the last round's colour map, and then the network, which draws the next.

    One lens shows colour only in where edges land. Total variation finds the edges but fades their
    colours; the network restores those, and fills them in between edges.
    """
    xp, (height, width), ratios = namespace(state.scene), admm.operator.frame, None
    padded = round_up(height, spec.multiple), round_up(width, spec.multiple)
    if state.hidden:
        (colour_map,) = state.hidden
        ratios = kernels(colour_map).enlarge(colour_map[1:, ...], COLOUR_BIN)[:, :height, :width]
    else:
        shape = state.scene.shape[0], padded[0] // COLOUR_BIN, padded[1] // COLOUR_BIN
        colour_map = xp.zeros(shape, dtype=xp.float32, device=device(state.scene))
    state = admm.iterate(state, iterations, ratios)
    scene = pad_to(admm.operator.crop(state.scene), padded)
    colour_map, *outputs = run_unbatched(engine, scene, colour_map)
    return state._replace(hidden=(colour_map,)), [part[:, :height, :width] for part in outputs]


def unrolled_round(
    engine: Engine, spec: Unrolled, iterations: int, admm: Admm, state: State
) -> tuple[State, list[Array]]:
    """ADMM, and then stages: the network improves the scene, and the optics say what is wrong.

    Behind a coded aperture, what is hard to recover is fine detail, so the network's whole estimate
    goes back to the optics, and it is trained through them.
    """
    state = admm.iterate(state, iterations)
    xp, operator, scene = namespace(state.scene), admm.operator, state.scene
    mask = xp.ones_like(scene[:1, ...]) if operator.mask is None else operator.mask
    shape = spec.memory, scene.shape[1] // 2, scene.shape[2] // 2
    hidden = xp.zeros(shape, dtype=xp.float32, device=device(scene))
    for _ in range(spec.stages):
        correction = admm.data_correction(scene, state.proximal_state)
        scene, hidden, error = run_unbatched(engine, scene, correction, mask, hidden)
    return state, [operator.crop(scene), operator.crop(kernels(error).enlarge(error, 2))]


class UnrolledSolver(IterativeSolver):
    def __init__(
        self,
        optics: Optics,
        prior: Prior,
        spec: ColourPrior | Unrolled,
        engine: Engine,
        longest_tile: int = LONGEST_TILE,
    ) -> None:
        rounds: list[Round]
        if spec.takes == "scene":
            rounds = [partial(colour_round, engine, spec, count) for count in spec.rounds]
            multiple = 1  # it pads the cube for itself
        elif spec.takes == "gradient":
            run = partial(recurrent_round, partial(run_unbatched, engine), spec.memory)
            last = min(_STAGES_PER_FRAME, spec.stages - 1)
            rounds = [partial(run, spec.iterations, spec.stages - last)]
            rounds += [partial(run, 0, last)] * (last > 0)
            multiple = spec.multiple
        else:
            first, last = (spec.iterations + 1) // 2, spec.iterations // 2
            rounds = [partial(admm_round, first), partial(unrolled_round, engine, spec, last)]
            multiple = spec.multiple
        basis = prior.on_grid(optics.wavelengths_nm).basis
        super().__init__(optics, basis, rounds, spec.halo, longest_tile, multiple)
