"""Reweighted total variation across the coefficients, by ADMM.

Each iteration shrinks the scene's gradients, and then takes the proximal step to the scene that
comes closest to those gradients while it agrees with the measurement.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapcube.backends import Array, kernels, namespace
from snapcube.exposure import peak_level
from snapcube.optics import Optics
from snapcube.optics.operator import ProximalState
from snapcube.optics.tiling import Shape

# Bundled models are trained on what these give. All are for views divided by `working_level`.
_GRADIENT_SIGMA = 0.04  # of a gradient about its target; the ADMM penalty is its inverse square
_THRESHOLD = 0.04  # the regularisation weight, over the ADMM penalty
_EDGE = 0.02  # gradients much larger than this are hardly shrunk
_RIDGE = 1e-4  # holds the frequencies that gradients say nothing about
_NOISE_SCALE = 2.0
ERROR = 0.02  # of a coefficient, once a few iterations are done
LEVEL_OVER_PEAK = 2.5


class State(NamedTuple):
    scene: Array  # (K, *scene_shape)
    proximal_state: ProximalState
    duals: list[Array]  # down and across
    hidden: tuple[Array, ...] = ()  # what a network carries from one round to the next


def working_level(views: Array) -> Array:
    return LEVEL_OVER_PEAK * peak_level(views)


def _variance(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    laplacian = 4 * np.sin(np.pi * down) ** 2 + 4 * np.sin(np.pi * across) ** 2
    return _GRADIENT_SIGMA**2 / (laplacian + _RIDGE)


class Admm:
    """For one size of cube. `basis` is whitened, and its first vector is brightness."""

    def __init__(
        self, optics: Optics, basis: np.ndarray, frame: Shape, prototype: Array, multiple: int = 1
    ) -> None:
        self.operator = optics.operator(basis, frame, multiple, prototype)
        self._rank = basis.shape[1]
        self._proximal = self.operator.inexact_proximal(_variance, _NOISE_SCALE)

    @cached_property
    def data_correction(self) -> Callable[[Array, ProximalState], Array]:
        return self.operator.data_correction(ERROR**2)

    @cached_property
    def direct_correction(self) -> Callable[[Array, ProximalState], Array]:
        return self.operator.direct_correction(ERROR**2)

    def start(self, views: Array, valid: Array | None) -> State:
        """Begin at a linear estimate."""
        grey = self.operator.grey_scene(views, self._rank)
        proximal_state = self.operator.proximal_state(views, valid)
        scene, proximal_state = self._update_scene(_gradients(grey), grey, proximal_state)
        return State(scene, proximal_state, [namespace(scene).zeros_like(scene)] * 2)

    def _update_scene(
        self, gradients: list[Array], scene: Array, proximal_state: ProximalState
    ) -> tuple[Array, ProximalState]:
        xp, (down, across) = namespace(scene), gradients
        adjoint = xp.roll(down, 1, axis=-2) - down + xp.roll(across, 1, axis=-1) - across
        return self._proximal((adjoint + _RIDGE * scene) / _GRADIENT_SIGMA**2, proximal_state)

    def iterate(self, state: State, count: int, colour: Array | None = None) -> State:
        """`colour` is the (K - 1, H, W) expected ratio of each later coefficient to brightness.

        Only departures from that colour are then shrunk, so that shading costs no saturation.
        """
        scene, proximal_state, duals, hidden = state
        xp = namespace(scene)
        if colour is not None:
            colour = self.operator.extend(xp.concat([xp.zeros_like(colour[:1, ...]), colour]))
        for _ in range(count):
            edges = departures = _gradients(scene)
            if colour is not None:
                departures = _gradients(scene - colour * scene[:1, ...])
            moved = [gradient + dual for gradient, dual in zip(departures, duals, strict=True)]
            shrinkage = _shrinkage(moved, self.operator.tv_weight)
            last, duals = duals, [shrinkage * gradient for gradient in moved]
            targets = [edges[n] + last[n] - 2 * duals[n] for n in (0, 1)]
            scene, proximal_state = self._update_scene(targets, scene, proximal_state)
        return State(scene, proximal_state, duals, hidden)


def _gradients(scene: Array) -> list[Array]:
    """Down and across. They wrap around, as the proximal step's FFTs do."""
    return [namespace(scene).roll(scene, -1, axis=axis) - scene for axis in (-2, -1)]


def _shrinkage(gradients: list[Array], tv_weight: float) -> Array:
    """The share that each pixel's gradients lose, all together, so that edges coincide."""
    xp, (down, across) = namespace(gradients[0]), gradients
    size = xp.sqrt(xp.sum(down * down + across * across, axis=-3, keepdims=True))
    threshold = tv_weight * _THRESHOLD / (1 + kernels(size).box_mean(size) / (tv_weight * _EDGE))
    return threshold / xp.maximum(size, threshold)
