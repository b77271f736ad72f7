"""How the papers train their own networks."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from snapcube.colour import srgb_matrix
from snapcube.solvers.guided.patches import frame_scale, signed
from snapcube_export.training.data.scenes import Mix
from snapcube_export.training.tasks.base import Task
from snapcube_export.training.tensors import mixed

MIN_SNR = 5.0
_SCENE_SIDE = 256


class MultiresolutionTask(Task):
    """Shi et al.: L1 on the bands and on linear sRGB. With no physics, it learns one camera."""

    rate = 0.001

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replay = self.replay(self.aligned_examples(_SCENE_SIDE), reuse=2, capacity=256)
        self._to_rgb = self.tensor(srgb_matrix(self.network.prior.wavelengths_nm))

    def loss(self) -> Tensor:
        views, truth = self._replay.batch(self.batch, 64)
        bands, rgb = self.network(views)
        return 10 * (bands - truth).abs().mean() + (rgb - mixed(self._to_rgb, truth)).abs().mean()


def noise_loss(predicted: Tensor, noise: Tensor, alphas: Tensor) -> Tensor:
    """Nearly clean patches count for less: their noise is hard to see, and matters little."""
    weights = (MIN_SNR * (1 - alphas) / alphas).clamp(max=1)
    return (weights * (predicted - noise).abs()).mean()


class PatchDiffusionTask(Task):
    """Hazineh et al.: L1 on the noise, with min-SNR weights.

    Seeing no physics, the denoiser must learn one camera's, with that camera's noise.
    """

    mix = Mix(zoom=(0.4, 0.7))
    rate, usual_batch, average = 0.002, 8, 0.9999

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        examples = self.aligned_examples(self.network.options.patch + 96)
        scale = frame_scale(self.optics)
        self._replay = self.replay(([views, bands / scale] for views, bands in examples), 4, 256)

    def loss(self) -> Tensor:
        network, options = self.network, self.network.options
        patches = self._replay.batch(self.batch, options.patch)
        views, clean = (signed(part, options.normalisation) for part in patches)
        # One timestep from each part of the schedule steadies a small batch.
        places = (np.arange(self.batch) + self.rng.random(self.batch)) / self.batch
        timesteps = self.tensor((places * options.schedule.timesteps).astype(np.int64))
        alphas, noise = network.alphas[timesteps].view(-1, 1, 1, 1), torch.randn_like(clean)
        noisy = alphas.sqrt() * clean.clamp(max=1) + (1 - alphas).sqrt() * noise
        return noise_loss(network(noisy, views, timesteps.float()), noise, alphas)
