"""Lenses with shift-invariant PSFs: one aperture or many."""

from functools import cached_property

import numpy as np

from snapcube.backends import Array, kernels, like, namespace
from snapcube.optics.description import Optics
from snapcube.optics.fourier import Shape, convolve, fast_shape, shift, transfer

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
        self.noise_sigma = np.maximum(optics.noise_sigma, _NOISE_FLOOR * optics.white_levels)
        weighted = optics.psf * optics.response[..., None, None]
        taps = basis.T.astype(np.float32) @ weighted.reshape(*optics.response.shape, -1)
        self._unmix = like(np.linalg.pinv(taps.sum(-1)[:, :1]), on)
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

    def grey_scene(self, views: Array) -> Array:
        """A first guess: the views' brightness, in the colour of the first basis vector."""
        xp = namespace(views)
        weights = xp.reshape(self._unmix, (-1, 1, 1))
        brightness = self.extend(xp.sum(views * weights, axis=-3, keepdims=True))
        colours = [xp.zeros_like(brightness)] * (self.transfer.shape[1] - 1)
        return xp.concat([brightness, *colours], axis=-3)

    def surround(self, views: Array) -> Array:
        """Views on the scene's canvas, with their edges repeated as a guess at what lies beyond."""
        margin = self.margin
        return namespace(views).roll(self.extend(views), (-margin, -margin), axis=(-2, -1))

    def unknown(self, valid: Array | None = None) -> Array:
        """1 where `surround` holds no measurement: beyond the frame, and wherever not `valid`."""
        if valid is None:
            return self._beyond
        xp = namespace(valid)
        return xp.maximum(self._beyond, 1 - self.surround(xp.astype(valid, xp.float32)))

    @cached_property
    def _beyond(self) -> Array:
        beyond = np.ones((1, *self.scene_shape), np.float32)
        beyond[:, : self.frame[0], : self.frame[1]] = 0
        return like(beyond, self.transfer)


def render(optics: Optics, cube: Array) -> Array:
    """The noise-free views of a (B, H, W) cube, less `optics.reach` pixels on every side."""
    frame = cube.shape[-2] - 2 * optics.reach, cube.shape[-1] - 2 * optics.reach
    return LensOperator(optics, np.eye(len(optics.wavelengths_nm)), frame, on=cube).forward(cube)
