"""How Hazineh et al. train their denoiser: L1 on the noise, with min-SNR weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snapcube.exposure import peak_level
from snapcube.resampling import resampling_matrix
from snapcube.solvers.guided.patches import frame_scale, signed
from snapcube_export.training.course import Course
from snapcube_export.training.replay import Replay

MIN_SNR = 5.0
_SCENES_PER_PLAN = 100


def noise_loss(predicted: Tensor, noise: Tensor, alphas: Tensor) -> Tensor:
    """Nearly clean patches count for less: their noise is hard to see, and matters little."""
    weights = (MIN_SNR * (1 - alphas) / alphas).clamp(max=1)
    return (weights * (predicted - noise).abs()).mean()


class PatchDiffusionCourse(Course):
    """Seeing no physics, the denoiser must learn one camera's, with that camera's noise."""

    rate, zoom, average = 0.002, (0.4, 0.7), 0.9999

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replay = Replay(self.supply(self._examples), self.device, self.rng, reuse=4)
        self._batch = 8 if self.device.type == "cpu" else 64

    def _examples(self, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        to_bands = resampling_matrix(self.optics.wavelengths_nm, self.network.prior.wavelengths_nm)
        to_bands, side = to_bands / frame_scale(self.optics), self.network.options.patch + 96
        while True:
            for views, scene in self.pairs(self.optics, side, _SCENES_PER_PLAN, rng):
                level = peak_level(views)
                yield [self.optics.aligned(views / level), np.tensordot(to_bands, scene / level, 1)]

    def loss(self) -> Tensor:
        network, options = self.network, self.network.options
        patches = self._replay.batch(self._batch, options.patch)
        views, clean = (signed(part, options.normalisation) for part in patches)
        # One timestep from each part of the schedule steadies a small batch.
        places = (np.arange(self._batch) + self.rng.random(self._batch)) / self._batch
        timesteps = self.tensor((places * options.schedule.timesteps).astype(np.int64))
        alphas, noise = network.alphas[timesteps].view(-1, 1, 1, 1), torch.randn_like(clean)
        noisy = alphas.sqrt() * clean.clamp(max=1) + (1 - alphas).sqrt() * noise
        return noise_loss(network(noisy, views, timesteps.float()), noise, alphas)
