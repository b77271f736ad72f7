"""The optics of a coded-aperture camera (CASSI)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from snapcube.backends import Array, namespace
from snapcube.core.errors import SnapcubeError
from snapcube.optics.base import MAX_PSF_SIDE, Optics, varied_response
from snapcube.optics.coded.operator import CodedOperator
from snapcube.optics.tiling import Shape, Window

MAX_MASK_PIXELS = 2**24
_LEAST_MASK_SIDE = 4
_VARIED_MASK_SHAPE, _PRINTED_SHARE = (256, 256), 0.3
_NOISE_OF_FLAWS = 0.008  # of white: what a real camera's flaws come to, taken for noise


@dataclass(frozen=True, eq=False)
class CodedOptics(Optics):
    """The one view is the sum of `response[0, b] * mask * band b`, moved `step * b` to the right.

    With a negative `step`, the last band is the leftmost. The view is wider than the cube.
    """

    psf: np.ndarray = field(init=False, repr=False)  # the prism's: one pixel for each band
    mask: np.ndarray = field()
    step: int = field()
    any_size: bool = False  # the mask repeats, or is cut, to suit each frame

    kind = "cassi"
    operator_type = CodedOperator
    entries = ("wavelengths_nm", "response", "noise_sigma", "mask", "step")

    def _check_shapes(self) -> None:
        mask, step, bands = self.mask, np.asarray(self.step), self.wavelengths_nm.size
        if mask.ndim != 2 or min(mask.shape) < _LEAST_MASK_SIDE or mask.size > MAX_MASK_PIXELS:
            raise SnapcubeError(
                f"a mask is one picture, from {_LEAST_MASK_SIDE} pixels each way up to "
                f"{MAX_MASK_PIXELS} in all, but this one has shape {mask.shape}"
            )
        if mask.min() < 0 or mask.min() == mask.max():
            raise SnapcubeError("a mask cannot be negative, nor the same everywhere; check it")
        if step.size != 1 or step % 1 or not 0 < abs(step) * (bands - 1) < MAX_PSF_SIDE:
            raise SnapcubeError(
                "a coded aperture's step must be a whole number of pixels per band, not 0, "
                f"that spreads the bands over fewer than {MAX_PSF_SIDE} pixels"
            )
        if self.response.shape != (1, bands):
            raise SnapcubeError(
                f"a coded aperture's response must have shape (1, {bands}), "
                f"not {self.response.shape}"
            )
        object.__setattr__(self, "step", int(step.item()))
        psf = np.eye(self._shear + 1, dtype=np.float32)[self._shifts]
        object.__setattr__(self, "psf", psf[None, :, None])
        super()._check_shapes()

    @property
    def _shear(self) -> int:
        return abs(self.step) * (self.wavelengths_nm.size - 1)

    @property
    def _shifts(self) -> list[int]:
        return list(range(0, self._shear + 1, abs(self.step)))[:: np.sign(self.step)]

    def _band_windows(self, views: Array) -> list[Array]:
        """For each band, the part of the view on which it lands."""
        width = views.shape[-1] - self._shear
        return [views[..., left : left + width] for left in self._shifts]

    @property
    def reach(self) -> int:
        return 0

    @cached_property
    def throughput(self) -> np.ndarray:
        return self.response * self.mask.mean()

    @property
    def peak_white(self) -> float:
        return float(self.response.sum() * self.mask.max())

    @property
    def planes(self) -> int:
        return len(self.wavelengths_nm)

    def aligned(self, views: Array) -> Array:
        return namespace(views).concat(self._band_windows(views), axis=-3)

    def renderer(self, frame: Shape) -> Callable[[np.ndarray], np.ndarray]:
        """In bands the prism only shifts, which is six times as quick as the operator's FFTs."""
        mask, responses = self.sized(frame).mask, self.response[0].tolist()

        def forward(scene: np.ndarray) -> np.ndarray:
            view, coded = np.zeros((1, *self.view_shape(frame)), np.float32), None
            for part, band, response in zip(
                self._band_windows(view), scene, responses, strict=True
            ):
                coded = cv2.multiply(band, mask, coded, response, cv2.CV_32F)
                part += coded
            return view

        return forward

    def view_shape(self, cube_shape: Shape) -> Shape:
        return cube_shape[0], cube_shape[1] + self._shear

    def cube_shape(self, view_shape: Shape) -> Shape:
        shape, expected = (view_shape[0], view_shape[1] - self._shear), self.mask.shape
        if shape == expected or (self.any_size and min(shape) >= _LEAST_MASK_SIDE):
            return shape
        rows, columns = self.view_shape((_LEAST_MASK_SIDE,) * 2 if self.any_size else expected)
        raise SnapcubeError(
            f"this mask and its {self._shear} pixels of shear give {'at least ' * self.any_size}"
            f"{rows} rows of {columns}, not {view_shape[0]} of {view_shape[1]}; "
            "check the mask, its step and the number of bands"
        )

    def lit_by(self, window: Window) -> Window:
        return window[0], slice(window[1].start, window[1].stop + self._shear)

    def sized(self, cube_shape: Shape) -> "CodedOptics":
        if cube_shape == self.mask.shape and not self.any_size:
            return self
        rows, columns = (np.arange(n) % m for n, m in zip(cube_shape, self.mask.shape, strict=True))
        return replace(self, mask=self.mask[np.ix_(rows, columns)], any_size=False)

    def cut(self, cube_shape: Shape, window: Window) -> "CodedOptics":
        whole = self.sized(cube_shape)
        return replace(whole, mask=whole.mask[window])

    def for_any_size(self) -> "CodedOptics":
        return replace(self, any_size=True)

    def varied(self, rng: np.random.Generator) -> "CodedOptics":
        """A new mask. Now and then it is one as printed: coarser, soft, and in a noisier camera."""
        nm, step, noise = self.wavelengths_nm, self.step, self.noise_sigma
        response = varied_response(self.response[0], nm, rng)
        mask: Array = (rng.random(_VARIED_MASK_SHAPE) < rng.uniform(0.4, 0.6)).astype(np.float32)
        if rng.random() < _PRINTED_SHARE:
            mask = cv2.resize(mask, None, fx=(size := rng.uniform(1, 3)), fy=size)
            mask = (rng.uniform(1, 1.5) * (mask - 0.5) + 0.5).clip(rng.uniform(0, 0.05), 1)
            noise = np.maximum(noise, self.white_levels * np.exp(rng.uniform(-6.5, -4)))
            if rng.random() < 0.5:  # filters narrow the range, and the prism spreads what is left
                along, step = (nm - nm[0]) / np.ptp(nm), step + np.sign(step)
                response *= 1.5 * ((along > rng.uniform(0, 0.2)) & (along < rng.uniform(0.8, 1)))
        return replace(self, response=response[None], mask=mask, step=step, noise_sigma=noise)

    def miscalibrated(self, rng: np.random.Generator) -> "CodedOptics":
        """A grey mask was measured, at one wavelength. In use it is displaced, defocused and
        veiled, and the prism spreads each band, unevenly. A frame's noise, as it is estimated,
        holds those flaws, so they grow with the stated noise, of which the sensor has only part."""
        if np.isin(self.mask, (0, 1)).all():
            return self
        noise = float(self.floored_noise[0] / self.white_levels[0])
        flaw, size = min(noise / _NOISE_OF_FLAWS, 1) * rng.uniform(0.5, 1), self.mask.shape[::-1]
        moved = np.c_[np.eye(2), flaw * np.array([rng.normal(0, 0.3), rng.uniform(-1.3, 1.3)])]
        mask = cv2.warpAffine(self.mask, moved, size, borderMode=cv2.BORDER_REFLECT)
        mask = cv2.GaussianBlur(mask, (0, 0), 0.1 + flaw * rng.uniform(0.2, 0.9))
        mask = mask + flaw * rng.uniform(0, 0.25) * (mask.mean() - mask)
        mask = mask * np.maximum(rng.normal(1, 0.1 * flaw, mask.shape), 0)
        built = replace(self, mask=mask, noise_sigma=self.noise_sigma * (1 - 0.6 * flaw))
        bend = np.sin(np.linspace(0, rng.integers(1, 3) * np.pi, len(self._shifts)))
        places = self._shifts + rng.uniform(-0.7, 0.7) * flaw * bend
        reach = (1 + max(1, min(1, 2 * flaw) * abs(self.step))) / 2
        weights = (reach - np.abs(np.arange(self._shear + 1) - places[:, None])).clip(1e-9, 1)
        psf = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        object.__setattr__(built, "psf", psf[None, :, None])
        return built
