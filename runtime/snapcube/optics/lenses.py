"""Lenses with shift-invariant PSFs: one aperture or many."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from snapcube.backends import Array, kernels, like, namespace
from snapcube.optics.description import Optics
from snapcube.optics.fourier import Shape, convolve, fast_shape, frequencies, shift, transfer

# From cycles per pixel (down, across) to the scene's (..., K, K) covariance at those frequencies.
Covariance = Callable[[np.ndarray, np.ndarray], np.ndarray]

_CHUNK_FREQUENCIES = 16_384
_NOISE_FLOOR = 1e-4  # of white; keeps noise-free optics invertible
_HOST = np.empty(0)


class LensOperator:
    """`views = A scene` for one frame size, where a scene is (..., K, *scene_shape) coefficients.

    The scene is larger than the frame, because its light spills in. `crop` cuts the frame out.
    Arrays live where `on` does, and the scene's sides are multiples of `multiple`.
    """

    def __init__(
        self, optics: Optics, basis: np.ndarray, frame: Shape, multiple: int = 1, on: Array = _HOST
    ) -> None:
        self.frame, self.margin = frame, optics.reach
        self.scene_shape = fast_shape(frame, self.margin, multiple)
        self._noise = np.maximum(optics.noise_sigma, _NOISE_FLOOR * optics.white_levels)
        weighted = optics.psf * optics.response[..., None, None]
        taps = basis.T.astype(np.float32) @ weighted.reshape(*optics.response.shape, -1)
        taps = like(taps.reshape(*taps.shape[:2], *optics.psf.shape[2:]), on)
        # The frame's corner goes to the origin, where zero-padding puts a residual for free.
        self.to_frame = like(shift(self.scene_shape, -self.margin, -self.margin), on)
        self.transfer = transfer(taps, self.scene_shape) * self.to_frame

    @cached_property
    def _adjoint_transfer(self) -> Array:
        xp = namespace(self.transfer)
        return xp.conj(xp.permute_dims(self.transfer, (1, 0, 2, 3)))

    def forward(self, scene: Array) -> Array:
        return convolve(self.transfer, scene, self.scene_shape)[
            ..., : self.frame[0], : self.frame[1]
        ]

    def adjoint(self, views: Array) -> Array:
        return convolve(self._adjoint_transfer, views, self.scene_shape)

    def crop(self, scene: Array) -> Array:
        (height, width), margin = self.frame, self.margin
        return scene[..., margin : margin + height, margin : margin + width]

    def extend(self, framed: Array) -> Array:
        """Grow frame-sized images to the scene's size by repeating their edges."""
        rows, columns = (
            (self.margin, total - self.margin - side)
            for total, side in zip(self.scene_shape, self.frame, strict=True)
        )
        return kernels(framed).pad_edges(framed, rows, columns)

    def gain(self, covariance: Covariance, noise_scale: float = 1.0) -> Array:
        """`S Aᴴ (A S Aᴴ + N)⁻¹` at each frequency, for `step`. S is `covariance`, N the noise's."""
        xp = namespace(self.transfer)
        down, across = frequencies(self.scene_shape)
        noise = like(np.diag((noise_scale * self._noise) ** 2).astype(complex), self.transfer)
        strips, rows = [], max(1, _CHUNK_FREQUENCIES // across.size)
        for top in range(0, down.size, rows):
            strip = slice(top, min(top + rows, down.size))
            # Double precision: near zero frequency the signal is 10¹² times the noise.
            optics = xp.permute_dims(self.transfer[:, :, strip, :], (2, 3, 0, 1))
            optics = xp.astype(optics, xp.complex128)
            seen = optics @ like(covariance(down[strip], across).astype(complex), optics)
            solved = xp.linalg.solve(seen @ xp.conj(optics.mT) + noise, seen)
            strips.append(xp.astype(xp.conj(solved), xp.complex64))
        gain = xp.permute_dims(xp.concat(strips), (3, 2, 0, 1))
        return xp.reshape(xp.reshape(gain, (-1,)), gain.shape)  # contiguous in its new order

    def step(self, scene: Array, views: Array, gain: Array, weights: Array | None = None) -> Array:
        """The closed-form step: the most likely scene, given `views` and a prior mean `scene`.

        It minimises `|A x - views|²/N + |x - scene|²/S` after filling what is missing (outside the
        frame, or a weight below 1) from the scene's own prediction. Repeat it to close the gaps.
        """
        residual = views - self.forward(scene)
        if weights is not None:
            residual = residual * weights
        return scene + convolve(gain, residual, self.scene_shape)


def render(optics: Optics, cube: Array) -> Array:
    """The noise-free views of a (B, H, W) cube, less `optics.reach` pixels on every side."""
    frame = cube.shape[-2] - 2 * optics.reach, cube.shape[-1] - 2 * optics.reach
    return LensOperator(optics, np.eye(len(optics.wavelengths_nm)), frame, on=cube).forward(cube)
