"""Training the demosaicker, on Wiener estimates of what lenses of any sharpness show."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from snapcube.core.errors import SnapcubeError
from snapcube.optics import Optics
from snapcube.optics.base import Wiener
from snapcube_export.training.cameras import with_dim_light_noise
from snapcube_export.training.data.rendering import Renderer
from snapcube_export.training.data.scenes import Mix
from snapcube_export.training.solving import refine
from snapcube_export.training.tasks.base import Task
from snapcube_export.training.tasks.losses import band_errors, error_loss, spectral_angles

_SCENE_SIDE, _CROP_SIDE = 240, 96
_DIM_SHARE, _CHROMATIC_SHARE = 0.08, 0.25
_BLUR_PX_PER_NM, _BLUR_REACH = 0.0013, 6  # diffraction grows with the wavelength
_ANGLES, _LEAST_ERROR = 0.04, 1e-3


class DemosaickerTask(Task):
    rate, usual_batch = 0.004, 8
    mix = Mix(
        zoom=(0.6, 1.15), generated=0.12, repainted=0.15, warped=0.35, relit=0.25, glints=0.03
    )

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self._measured:
            raise SnapcubeError(
                "a filter array cannot learn from real pairs; give a folder of cubes"
            )
        self.prior = self.optics.image_prior(self.prior, 1 + self.network.options.colours)
        self.basis = self.tensor(self.prior.basis)
        self._unmixing = self.basis.T
        self._examples = self.replay(self._estimates(), reuse=6, capacity=256)

    def _prepare(self, optics: Optics) -> tuple[Renderer, Wiener]:
        optics = with_dim_light_noise(optics, self.rng, _DIM_SHARE).sized((_SCENE_SIDE,) * 2)
        wiener = optics.wiener(self.prior, self.network.options.noise_scale, full_res=1)
        return Renderer(optics, _SCENE_SIDE, self.basis, self.rng), wiener

    def _estimates(self) -> Iterator[list[Tensor]]:
        for renderer, wiener in self.cameras(self._prepare, uses=4):
            scenes = self.draw(2 * self.scale, _SCENE_SIDE + 2 * _BLUR_REACH)
            views, images = renderer(self._through_lenses(scenes))
            yield [*wiener(views), self.coefficients(images)]

    def _through_lenses(self, scenes: Tensor) -> Tensor:
        """The cube is the image on the sensor, so the blur is in the truth too."""
        nm, each, rng = self.optics.wavelengths_nm, (len(scenes), 1), self.rng
        defocus = np.linspace(0, 1, len(nm)) - rng.random(each)
        defocus *= rng.uniform(0, 2, each) * (rng.random(each) < _CHROMATIC_SHARE)
        sigmas = _BLUR_PX_PER_NM * nm.mean() * np.exp(rng.normal(0, 0.35, each))
        sigmas = sigmas * np.hypot(1, defocus)
        taps = np.exp(-0.5 * (np.arange(-_BLUR_REACH, _BLUR_REACH + 1) / sigmas[..., None]) ** 2)
        taps = self.tensor((taps / taps.sum(2, keepdims=True)).astype(np.float32)).flatten(0, 1)
        images = scenes.flatten(0, 1)
        for kernel in (taps[:, None, None], taps[:, None, :, None]):
            images = functional.conv2d(images, kernel, groups=len(taps))
        return images.unflatten(0, scenes.shape[:2])

    def loss(self) -> Tensor:
        full_res, half_res, truth = self._examples.batch(self.batch, _CROP_SIDE)
        estimate, error = refine(self.network, full_res, half_res, None)
        # Under the root, the few crops that no method can get right do not drown the others.
        angles = spectral_angles(estimate[..., ::3, ::3], truth[..., ::3, ::3], self.basis)
        fit = band_errors(estimate - truth, self.basis).sqrt().mean() + _ANGLES * angles.mean()
        return fit + error_loss(estimate[::2], error[::2] + _LEAST_ERROR, truth[::2], self.basis)
