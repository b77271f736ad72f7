"""A model's own compact denoiser: it samples what the network's estimate may have missed.

It works on that estimate's error, in units of the network's own figure for it. Nearly all of the
error is smooth colour, so the variable has a quarter of the resolution.
"""

import logging
from collections.abc import Callable

import numpy as np

from snapcube.backends import Array, kernels, namespace
from snapcube.core.errors import SnapcubeError
from snapcube.devices import Device
from snapcube.models.folder import Model
from snapcube.models.manifest import Residual
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement
from snapcube.solvers.admm import LEVEL_OVER_PEAK
from snapcube.solvers.guided.denoiser import Decoded, Denoiser, Encoding, Observation
from snapcube.solvers.guided.noise import Noise
from snapcube.solvers.network import network_solver

logger = logging.getLogger(__name__)

BIN = 4  # pixels
UNIT = 0.2  # of the predicted error; this gives each coefficient a spread near 1
_DIM = 0.01  # of the working level
_HALO = 32
# Of a whole scene's. The network has left little misfit, and a firmer step brings back the noise.
_PROXIMAL_VARIANCE = 1e-4


def condition(estimate: Array, error: Array) -> Array:
    """(..., K + 1, h, w) features, from a binned estimate and its error at the working level."""
    xp = namespace(estimate)
    brightness = xp.abs(estimate[..., :1, :, :]) + _DIM
    ratios = estimate[..., 1:, :, :] / brightness, error / brightness / 2
    return xp.concat([xp.log(brightness) / 2 + 1, *ratios], axis=-3)


class ResidualDenoiser(Denoiser):
    limit, longest_tile = 6.0, 512

    def __init__(
        self, optics: Optics, model: Model, spec: Residual, stride: int | None, device: Device
    ) -> None:
        def covariance(down: np.ndarray, across: np.ndarray) -> np.ndarray:
            return _PROXIMAL_VARIANCE * model.prior.covariance(down, across)

        if model.manifest.network is None:
            raise SnapcubeError(f"{model.folder} lacks its denoiser's network; export it again")
        if stride:
            logger.warning("stride has no effect: this denoiser sees the whole frame, not patches")
        self._network = network_solver(optics, model, device)
        self.basis, self.covariance = self._network.basis, covariance
        self.multiple = self.scene_multiple = spec.multiple
        self.halo, self._paired = 2 * optics.reach + _HALO, spec.paired

    def features(self, measurement: Measurement) -> list[Array]:
        solution = self._network.solve(measurement)
        if solution.uncertainty is None:
            raise SnapcubeError("this model's network predicts no error for its denoiser to draw")
        return [solution.coefficients, solution.uncertainty[None, ...] ** 0.5 + 1e-9]

    def encoding(self, observation: Observation) -> Encoding:
        return _Residual(observation, self._paired)


class _Residual(Encoding):
    def __init__(self, seen: Observation, paired: bool) -> None:
        self._paired, self._error = paired, seen.features[1][0, ...]
        self._estimate, error = map(seen.operator.extend, seen.features)
        self._scale, self._corner = UNIT * error, (seen.corner[0] // BIN, seen.corner[1] // BIN)
        binned = [_shrink(part) / LEVEL_OVER_PEAK for part in (self._estimate, error)]
        self.condition, self._shape = condition(*binned), tuple(binned[0].shape)

    def draw(self, noise: Noise) -> Array:
        return noise.image(self._corner, self._shape, self._paired)

    def result(self, mean: Array, variance: Array, samples: int) -> tuple[Array, Array | None]:
        """A few coarse steps span little of the error, so the network's own figure is added."""
        return mean, variance + kernels(variance).box_mean(self._error * self._error)

    def decode(self, clean: Array) -> Decoded:
        scene = self._estimate + self._scale * _each(kernels(clean).enlarge, clean)

        # Sums over bins stand in for interpolation's true adjoint, which only blurs a little more.
        def adjoint(gradient: Array) -> Array:
            return _shrink(gradient * self._scale) * BIN**2

        def inverse(moved: Array) -> Array:
            return clean + _shrink((moved - scene) / self._scale)

        return Decoded(scene, adjoint, inverse)


def _shrink(images: Array) -> Array:
    return _each(kernels(images).shrink, images)


def _each(resize: Callable[[Array, int], Array], images: Array) -> Array:
    xp = namespace(images)
    planes = resize(xp.reshape(images, (-1, *images.shape[-2:])), BIN)
    return xp.reshape(planes, (*images.shape[:-2], *planes.shape[-2:]))
