"""Training a network to predict the size of its error, and its compact denoiser to sample it."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snapcube.solvers.guided import residual
from snapcube_export.training.tasks.base import Task
from snapcube_export.training.tasks.losses import squared_errors


class UncertaintyTask(Task):
    @cached_property
    def _alphas(self) -> np.ndarray:
        return self.network.denoiser.schedule.alphas().astype(np.float32)

    def uncertainty_loss(self, estimate: Tensor, error: Tensor, truth: Tensor) -> Tensor:
        squared = squared_errors(estimate.detach(), truth, self.basis)
        # A Gaussian's likelihood would let one bad miss drown the batch.
        laplace_nll = (squared.sqrt() / error + error.log()).mean()
        return laplace_nll / 20 + self._denoising_loss(estimate.detach(), error.detach(), truth) / 2

    def _denoising_loss(self, estimate: Tensor, error: Tensor, truth: Tensor) -> Tensor:
        deviation = (truth - estimate) / (residual.UNIT * error)
        clean, estimate, error = (
            functional.avg_pool2d(part, residual.BIN) for part in (deviation, estimate, error)
        )
        clean, noise, count = clean.clamp(-6, 6), torch.randn_like(clean), len(clean)
        # One timestep from each part of the schedule steadies a small batch.
        places = self.rng.permutation(count) + self.rng.random(count)
        timesteps = (places / count * len(self._alphas)).astype(int)
        alphas = self.tensor(self._alphas[timesteps]).view(-1, 1, 1, 1)
        signal, sigma = alphas.sqrt(), (1 - alphas).sqrt()
        given = signal * clean + sigma * noise, residual.condition(estimate, error)
        with self.network.reduced_precision(clean):
            velocity = self.network.denoiser(*given, self.tensor(timesteps).float())
        return functional.mse_loss(velocity.float(), signal * noise - sigma * clean)
