"""A filter array: each pixel reads its own spectrum through one filter.

Between the planes, `A S Aᵀ` is a convolution over the cells. So the proximal step has a closed
form, with one small matrix for each of their frequencies.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from array_api_compat import device

from snapcube.backends import Array, kernels, like, namespace
from snapcube.optics.base import Optics
from snapcube.optics.filter_array.aliasing import mosaic_covariance
from snapcube.optics.filter_array.planes import cells_in, interleaved, split
from snapcube.optics.fourier import convolve, fast_shape, frequencies
from snapcube.optics.operator import Covariance, Operator, Proximal, Variance
from snapcube.optics.tiling import Shape, pad_to, pad_with_zeros

_RIM = 2  # cells; FFTs wrap around, so twice as many lie past the frame, between its opposite edges
_ITERATIONS = 4  # for what lies in gaps, and past the frame


class MosaicState(NamedTuple):
    filled: Array  # the planes of the whole scene, with a guess in each gap
    unknown: Array  # 1 in the gaps


class MosaicOperator(Operator):
    """The scene holds whole cells. It is the image that the lens forms, so no light spills in."""

    tv_weight = 0.25

    def __init__(
        self, optics: Optics, basis: np.ndarray, frame: Shape, multiple: int, prototype: Array
    ) -> None:
        super().__init__(optics, basis, frame, multiple, prototype)
        self._pattern = pattern = optics.pattern
        height, width = (
            fast_shape(frame, _RIM * side, math.lcm(multiple, side))[axis]
            for axis, side in enumerate(pattern)
        )
        self.scene_shape, self._view_shape = (height, width), cells_in(frame, pattern)
        self._cells = cells_in(self.scene_shape, pattern)
        self._seen = optics.throughput.astype(float) @ basis
        row = np.tile(self._seen.T.reshape(-1, 1, *pattern), self._cells[1])
        self._weights = like(row.astype(np.float32), prototype)  # (K, 1, rows of a cell, W)

    def forward(self, scene: Array) -> Array:
        height, width = self._view_shape
        return self._on_canvas(pad_to(scene, self.scene_shape))[..., :height, :width]

    def _on_canvas(self, scene: Array) -> Array:
        xp, batch = namespace(scene), scene.shape[:-3]
        rows = xp.reshape(scene, (*scene.shape[:-2], -1, *self._weights.shape[2:]))
        mosaic = xp.reshape(xp.sum(rows * self._weights, axis=-4), (*batch, *self.scene_shape))
        return split(mosaic, self._pattern)

    def adjoint(self, views: Array) -> Array:
        xp, batch = namespace(views), views.shape[:-3]
        mosaic = interleaved(pad_with_zeros(views, self._cells), self._pattern)
        rows = xp.reshape(mosaic, (*batch, 1, -1, *self._weights.shape[2:]))
        return xp.reshape(rows * self._weights, (*batch, -1, *self.scene_shape))

    def brightness(self, views: Array) -> Array:
        xp, fast, (height, width) = namespace(views), kernels(views), self.frame
        means = xp.sum(views, axis=-3, keepdims=True) / float(self._seen[:, 0].sum())
        mosaic = interleaved(xp.broadcast_to(means, views.shape), self._pattern)
        return fast.box_mean(fast.box_mean(mosaic[..., None, :height, :width]))

    def proximal_state(
        self, views: Array, valid: Array | None = None, last: MosaicState | None = None
    ) -> MosaicState:
        xp, sides = namespace(views), zip(self._cells, views.shape[-2:], strict=True)
        filled = kernels(views).pad_edges(views, *((_RIM, n - has - _RIM) for n, has in sides))
        filled = xp.roll(filled, (-_RIM, -_RIM), axis=(-2, -1))
        if valid is None:
            valid = xp.ones(views.shape[-3:], dtype=xp.float32, device=device(views))
        unknown = 1 - pad_with_zeros(xp.astype(valid, xp.float32), self._cells)
        if last is not None:
            filled = filled + unknown * (last.filled - filled)
        return MosaicState(filled, unknown)

    def proximal(
        self, covariance: Covariance, noise_scale: float = 1.0, iterations: int | None = None
    ) -> Proximal:
        down, across = frequencies(self.scene_shape)
        if (sample := covariance(down[:1], across[:, :1])).ndim == 2:  # alike at all frequencies
            white = like(sample.astype(np.float32), self._weights)

            def spread(images: Array) -> Array:
                xp = namespace(images)
                return xp.moveaxis(xp.tensordot(white, xp.moveaxis(images, -3, 0), axes=1), 0, -3)
        else:
            rows = [covariance(row[None], across).astype(np.float32) for row in down]
            matrices = like(np.moveaxis(np.concatenate(rows), (2, 3), (0, 1)), self._weights)

            def spread(images: Array) -> Array:
                return convolve(matrices, images, self.scene_shape)

        return self._step(covariance, spread, noise_scale, iterations or _ITERATIONS)

    def inexact_proximal(self, variance: Variance, noise_scale: float = 1.0) -> Proximal:
        gains = like(variance(*frequencies(self.scene_shape)).astype(np.float32), self._weights)

        def covariance(down: np.ndarray, across: np.ndarray) -> np.ndarray:
            return variance(down, across)[..., None, None] * np.eye(self.basis.shape[1])

        def spread(images: Array) -> Array:
            fast, shape = kernels(images), self.scene_shape
            return fast.irfft2(fast.rfft2(images, shape) * gains, shape)

        step = self._step(covariance, spread, noise_scale, 1)
        return lambda weighted_mean, state: step(spread(weighted_mean), state)

    def data_correction(self, variance: float) -> Callable[[Array, MosaicState], Array]:
        """Against white errors, each pixel is corrected by its own reading alone."""
        gains = variance / (variance * np.square(self._seen).sum(1) + self.noise_sigma**2)
        gains = like(gains.astype(np.float32)[:, None, None], self._weights)
        return lambda scene, state: self.adjoint(
            (state.filled - self._on_canvas(scene)) * (1 - state.unknown) * gains
        )

    def _step(
        self,
        covariance: Covariance,
        spread: Callable[[Array], Array],
        noise_scale: float,
        iterations: int,
    ) -> Proximal:
        """`spread` multiplies a scene by the covariance."""
        noise = (noise_scale * self.noise_sigma.astype(float)) ** 2
        inverse = like(self._inverse(covariance, np.diag(noise)), self._weights)
        variances = like(noise.astype(np.float32)[:, None, None], self._weights)

        def step(mean: Array, state: MosaicState) -> tuple[Array, MosaicState]:
            predicted, filled = self._on_canvas(mean), state.filled
            for _ in range(iterations):
                dual = convolve(inverse, filled - predicted, self._cells)
                filled = filled - state.unknown * variances * dual  # what the scene would read
            return mean + spread(self.adjoint(dual)), state._replace(filled=filled)

        return step

    def _inverse(self, covariance: Covariance, noise: np.ndarray) -> np.ndarray:
        """(C, C, h, w // 2 + 1): of the planes' covariance, at each frequency of the cells."""
        down, across = (f / n for f, n in zip(frequencies(self._cells), self._pattern, strict=True))
        (y, x), rows = np.indices(self._pattern).reshape(2, -1), []
        for row in down:
            matrices = mosaic_covariance(self._seen, self._pattern, covariance, row[None], across)
            phases = np.exp(2j * np.pi * (row * y + across[..., None] * x))[..., None]
            inverse = phases * np.linalg.inv(matrices + noise) * phases.conj().swapaxes(2, 3)
            rows.append(inverse.astype(np.complex64))
        return np.ascontiguousarray(np.moveaxis(np.concatenate(rows), (2, 3), (0, 1)))
