"""The steps of the conditional denoiser, which training takes too, on batches.

Its encoder finds the posterior's mean and the size of its spread, from a network's estimate. Its
variable is a sample's deviation from that mean, in units of that size.
"""

from collections.abc import Callable

import numpy as np

from snapcube.backends import Array, kernels, like, namespace
from snapcube.optics import Operator
from snapcube.optics.operator import ProximalState
from snapcube.optics.posterior import SCALES, Posterior
from snapcube.optics.tiling import Shape
from snapcube.solvers.network.recurrent import (
    Correction,
    Stage,
    blank_state,
    coverage_of,
    run_stages,
)

_MARGIN_STEPS = 3
_ENLARGED_SPREAD = 2 / 3  # of white noise, once it is interpolated


def encode(
    stage: Stage,
    planes: int,
    passes: int,
    operator: Operator,
    correct: Correction,
    measured: ProximalState,
    estimate: Array,
    error: Array,
) -> tuple[Array, Array]:
    """The mean and the root of its squared error, both at the scene's size, from the cube's."""
    xp, scene = namespace(estimate), operator.extend(estimate)
    coverage = coverage_of(operator, scene)
    if operator.margin:  # the estimate ends at the frame, but the light in the views does not
        for _ in range(_MARGIN_STEPS):
            scene = scene + (1 - coverage) * correct(scene, measured)
    maps = xp.concat([coverage, operator.extend(error)], axis=-3)
    scene, _, error = run_stages(
        stage, passes, correct, measured, scene, maps, blank_state(scene, planes)
    )
    return scene, error


class ShapedNoise:
    """Noise with the spectra and the scales of the linear estimate's error.

    Were the posterior Gaussian, this would be a sample of it already. So a few steps of the
    denoiser reach a sample of the right size, where white noise would need hundreds.
    """

    def __init__(self, posterior: Posterior, basis: np.ndarray, prototype: Array) -> None:
        total = posterior.error.sum(0)
        spreads = np.sqrt(np.diag(total).clip(1e-30))
        variances, axes = np.linalg.eigh(posterior.error / np.outer(spreads, spreads))
        roots = axes * np.sqrt(variances.clip(0))[:, None] @ axes.swapaxes(1, 2)
        roots[1:] /= _ENLARGED_SPREAD
        self._roots = like(roots.astype(np.float32), prototype)
        unit = spreads / np.sqrt(np.trace(basis @ total @ basis.T))
        # (K, 1, 1): times the error's root and the variable, it is a deviation of the coefficients.
        self.unit = like(unit.astype(np.float32)[:, None, None], prototype)

    def __call__(self, white: Callable[[int, Shape], Array], shape: Shape) -> Array:
        """(N, K, *shape), with unit variance. `white(scale, size)` gives (N, K, *size) noise."""
        total: Array = 0.0
        for number, scale in enumerate(SCALES):
            size = -(-shape[0] // scale), -(-shape[1] // scale)
            draws = white(scale, size)
            xp, (count, rank) = namespace(draws), draws.shape[:2]
            planes = self._roots[number, ...] @ xp.reshape(draws, (count, rank, -1))
            planes = xp.reshape(planes, (count * rank, *size))
            planes = kernels(planes).enlarge(planes, scale) if scale > 1 else planes
            total = total + planes[:, : shape[0], : shape[1]]
        return xp.reshape(total, (count, rank, *shape))
