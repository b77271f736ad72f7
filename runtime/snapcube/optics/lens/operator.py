"""The forward model of lenses with shift-invariant PSFs: one aperture or many."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from snapcube.backends import Array, like, namespace
from snapcube.optics.base import Optics
from snapcube.optics.fourier import convolve, shift, transfer
from snapcube.optics.lens.proximal import LensProximal, LensState
from snapcube.optics.operator import HOST, Covariance, Operator, Proximal
from snapcube.optics.tiling import Shape

_ITERATIONS = 6


class LensOperator(Operator):
    def __init__(
        self,
        optics: Optics,
        basis: np.ndarray,
        frame: Shape,
        multiple: int = 1,
        prototype: Array = HOST,
    ) -> None:
        super().__init__(optics, basis, frame, multiple, prototype)
        taps = optics.taps(basis)
        self._unmix = like(np.linalg.pinv(taps.sum((2, 3))[:, :1]), prototype)
        # The frame's corner goes to the origin, where zero-padding puts a residual for free.
        self.to_frame = like(shift(self.scene_shape, *self.view_offset), prototype)
        self.transfer = transfer(like(taps, prototype), self.scene_shape) * self.to_frame

    @cached_property
    def _adjoint_transfer(self) -> Array:
        xp = namespace(self.transfer)
        return xp.conj(xp.permute_dims(self.transfer, (1, 0, 2, 3)))

    def forward(self, scene: Array) -> Array:
        height, width = self.frame
        return convolve(self.transfer, scene, self.scene_shape)[..., :height, :width]

    def adjoint(self, views: Array) -> Array:
        return convolve(self._adjoint_transfer, views, self.scene_shape)

    def brightness(self, views: Array) -> Array:
        xp = namespace(views)
        return xp.sum(views * xp.reshape(self._unmix, (-1, 1, 1)), axis=-3, keepdims=True)

    def proximal_state(
        self, views: Array, valid: Array | None = None, last: LensState | None = None
    ) -> LensState:
        xp, filled, unknown = namespace(views), self._on_canvas(views), self._outside
        if valid is not None:
            unknown = xp.maximum(unknown, 1 - self._on_canvas(xp.astype(valid, xp.float32)))
        if last is not None:
            filled = filled + unknown * (last.filled - filled)
        return LensState(filled, unknown)

    def proximal(
        self,
        covariance: Covariance,
        noise_scale: float = 1.0,
        iterations: int | None = None,
        **options: float,
    ) -> LensProximal:
        noise, count = noise_scale * self.noise_sigma, iterations or _ITERATIONS
        return LensProximal(self.transfer, self.scene_shape, covariance, noise, count, **options)

    def direct_correction(self, variance: float) -> Callable[[Array, LensState], Array]:
        white = variance * np.eye(self.basis.shape[1])
        gain = self.proximal(lambda down, across: white).gain

        def correction(scene: Array, state: LensState) -> Array:
            residual = state.filled - convolve(self.transfer, scene, self.scene_shape)
            return convolve(gain, residual * (1 - state.unknown), self.scene_shape)

        return correction

    def _after_filter(self, step: Proximal, gains: np.ndarray) -> Proximal:
        return partial(step, mean_filter=like(gains, self.transfer))

    def _on_canvas(self, views: Array) -> Array:
        """Views on the scene's canvas, with their edges repeated as a guess at what lies beyond."""
        return namespace(views).roll(self.extend(views), self.view_offset, axis=(-2, -1))

    @cached_property
    def _outside(self) -> Array:
        outside = np.ones((1, *self.scene_shape), np.float32)
        outside[:, : self.frame[0], : self.frame[1]] = 0
        return like(outside, self.transfer)
