"""A recurrent inference machine: one network improves the scene, and the optics say what is wrong.

These functions take batches too, so that training runs the very steps that a frame takes.
"""

from collections.abc import Callable, Sequence

from array_api_compat import device

from snapcube.backends import Array, kernels, namespace
from snapcube.optics import Operator
from snapcube.optics.operator import ProximalState
from snapcube.solvers.admm import Admm, State

# From a scene, the change that the optics ask for, maps of the frame and a hidden state, to a
# better scene, a new hidden state and the root of the squared error at half resolution.
Stage = Callable[[Array, Array, Array, Array], Sequence[Array]]
Correction = Callable[[Array, ProximalState], Array]


def run_stages(
    stage: Stage,
    count: int,
    correct: Correction,
    measured: ProximalState,
    scene: Array,
    maps: Array,
    hidden: Array,
) -> tuple[Array, Array, Array]:
    """The scene, the hidden state and the error, which is enlarged to the scene's size."""
    for _ in range(count):
        scene, hidden, error = stage(scene, correct(scene, measured), maps, hidden)
    return scene, hidden, kernels(error).enlarge(error, 2)


def blank_state(scene: Array, planes: int) -> Array:
    xp, shape = namespace(scene), (planes, scene.shape[-2] // 2, scene.shape[-1] // 2)
    return xp.zeros((*scene.shape[:-3], *shape), dtype=xp.float32, device=device(scene))


def coverage_of(operator: Operator, scene: Array) -> Array:
    return namespace(scene).broadcast_to(operator.coverage(scene), scene[..., :1, :, :].shape)


def recurrent_round(
    stage: Stage, planes: int, iterations: int, stages: int, admm: Admm, state: State
) -> tuple[State, list[Array]]:
    """So many iterations of ADMM, and then stages, which go on from those of the round before."""
    state, operator = admm.iterate(state, iterations), admm.operator
    (hidden,) = state.hidden or (blank_state(state.scene, planes),)
    given = state.scene, coverage_of(operator, state.scene), hidden
    scene, hidden, error = run_stages(
        stage, stages, admm.direct_correction, state.proximal_state, *given
    )
    state = state._replace(scene=scene, duals=[], hidden=(hidden,))
    return state, [operator.crop(scene), operator.crop(error)]
