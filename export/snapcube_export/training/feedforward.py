"""Courses for networks that take one pass: ours for arrays, and the paper's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snapcube.colour import srgb_matrix
from snapcube.exposure import peak_level
from snapcube.optics import Optics
from snapcube.resampling import resampling_matrix
from snapcube.solvers.admm import working_level
from snapcube_export.networks.unet import double
from snapcube_export.training.cameras import in_any_light
from snapcube_export.training.course import Course
from snapcube_export.training.depth import as_in_video, compensated_pairs
from snapcube_export.training.doubt import DoubtingCourse
from snapcube_export.training.losses import spectral_loss
from snapcube_export.training.replay import Replay

_SCENE_SIDE = 256
_SCENES_PER_CAMERA, _DEEP_SCENES = 12, 1


class RefinerCourse(DoubtingCourse):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replay = Replay(self.supply(self._examples), self.device, self.rng, reuse=7)

    def _examples(self, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        options = self.network.options
        while True:
            bright = self.camera(rng)
            optics = in_any_light(bright, rng)
            wiener = optics.wiener(self.prior, options.noise_scale, options.sharp)
            for views, scene, scored in self._scenes_through(optics, optics is not bright, rng):
                level = working_level(views) if options.doubts else 1  # the denoiser has biases
                yield [*wiener(views / level), self.coefficients(scene / level), scored]

    def _scenes_through(
        self, optics: Optics, is_dim: bool, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, ...]]:
        deep = _DEEP_SCENES if optics.kind == "array" else 0
        everywhere = np.ones((1, _SCENE_SIDE, _SCENE_SIDE), bool)
        for views, scene in self.pairs(optics, _SCENE_SIDE, _SCENES_PER_CAMERA - deep, rng):
            yield (as_in_video(views, optics, rng) if deep and is_dim else views), scene, everywhere
        if deep:
            yield from compensated_pairs(optics, self.scenes, _SCENE_SIDE, deep, rng)

    def loss(self) -> Tensor:
        sharp, soft, truth, scored = self._replay.batch(8, 96)
        sharp, soft, *error = self.network(sharp, soft)
        estimate = torch.cat([sharp.contiguous(), double(soft.contiguous())], 1)
        truth = torch.where(scored, truth, estimate.detach())
        fit = 10 * spectral_loss(estimate, truth, self.basis, 0.02, self.optics.kind == "rgb")
        if not error:
            return fit
        # These cost as much as the fit, and matter less, so they get half of the batch.
        return fit + self.doubt_loss(estimate[:4], double(error[0][:4]) + 1e-3, truth[:4])


class MultiresolutionCourse(Course):
    """L1 on the bands and on linear sRGB. With no physics, the network learns one camera."""

    rate = 0.001

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replay = Replay(self.supply(self._examples), self.device, self.rng, reuse=2)
        self._to_rgb = self.tensor(srgb_matrix(self.network.prior.wavelengths_nm))

    def _examples(self, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        to_bands = resampling_matrix(self.optics.wavelengths_nm, self.network.prior.wavelengths_nm)
        while True:
            for views, scene in self.pairs(self.optics, _SCENE_SIDE, _SCENES_PER_CAMERA, rng):
                level = peak_level(views)
                yield [self.optics.aligned(views / level), np.tensordot(to_bands, scene / level, 1)]

    def loss(self) -> Tensor:
        views, truth = self._replay.batch(4, 64)
        bands, rgb = self.network(views)
        true_rgb = torch.einsum("cb,nbhw->nchw", self._to_rgb, truth)
        return 10 * (bands - truth).abs().mean() + (rgb - true_rgb).abs().mean()
