"""The hybrid loss of Shi et al. (Eq. 6 to 9), and the steps that the design takes on it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor

from snapcube.colour import srgb_matrix
from snapcube.core.resampling import resampling_matrix
from snapcube.exposure import peak_level
from snapcube.optics import Optics
from snapcube.service.config import Section
from snapcube_calib.design.rings import RingArray
from snapcube_export.baselines.multiresolution import Multiresolution
from snapcube_export.joint.array import LearnedArray
from snapcube_export.joint.imaging import Canvas, with_noise
from snapcube_export.joint.perceptual import PerceptualLoss
from snapcube_export.networks.refiner import Refiner
from snapcube_export.training.data.replay import Replay
from snapcube_export.training.data.scenes import SceneSampler
from snapcube_export.training.solving import refine
from snapcube_export.training.tasks.base import Task
from snapcube_export.training.tasks.losses import error_loss
from snapcube_export.training.tensors import mixed

_BATCH_PIXELS, _POOL_VALUES = 4 * 128**2, 3e8
_SETTLED = 0.7  # of the budget; for the rest, the network learns the final optics
_LOSS_SCALE = 0.1  # the network's gradients are clipped for losses below 1


class JointOptions(Section):
    """The weights are the paper's, but for `smoothness`. A rate of 0 holds that part still."""

    spectral: float = Field(default=100, ge=0)
    rgb: float = Field(default=100, ge=0)
    perceptual: float = Field(default=1, ge=0)
    compactness: float = Field(default=1, ge=0)
    central_share: float = Field(default=0.9, ge=0, le=1)
    smoothness: float = Field(default=0.1, ge=0)
    height_rate: float = Field(default=0.03, ge=0, le=1)  # µm a step
    filter_rate: float = Field(default=0.01, ge=0, le=1)
    every: int = Field(default=4, ge=1)  # the design steps once for so many of the network's


def blur_penalty(central: Tensor, target: float) -> Tensor:
    """Eq. 8, averaged over the views."""
    return (target - central).relu().mean()


def roughness_penalty(filters: Tensor) -> Tensor:
    """Eq. 9, averaged over the filters. Each is scaled to peak 1, or dimming it would pay."""
    steps = filters.diff(dim=1).abs() / (filters.amax(1, keepdim=True) + 1e-6)
    return (steps.amax(1) + steps.sum(1)).mean()


@dataclass(frozen=True)
class _Camera:
    transfers: Tensor
    noise_sigma: Tensor
    gains: Tensor | None  # of the Wiener filter, for a network that follows one
    penalty: Tensor


class JointTask(Task):
    """`fit` steps the network. After each of its steps, `advance` steps the design."""

    def __init__(
        self,
        network: Refiner | Multiresolution,
        optics: Optics,
        scenes: SceneSampler,
        seed: Sequence[int],
        start: RingArray,
        options: JointOptions,
        vgg: Path | None = None,
    ) -> None:
        super().__init__(network, optics, scenes, seed)
        self.array, self._options = LearnedArray(start, self.device), options
        self._perceptual = PerceptualLoss(vgg, self.device) if vgg else None
        self._canvas, nm = Canvas(optics.reach, self.prior, self.device), optics.wavelengths_nm
        self._to_rgb = self.tensor(srgb_matrix(nm))
        self._to_bands = self.tensor(resampling_matrix(network.prior.wavelengths_nm, nm))
        self._features = self.tensor(optics.posterior(self.prior).features())  # of the start
        self._side = 128 + self._canvas.shape[0]
        capacity = max(8, int(_POOL_VALUES / (len(nm) * self._side**2)))
        self._replay = Replay(self._examples(), self.rng, 7, capacity)
        self._rates = options.height_rate, options.filter_rate
        groups = [{"params": [values]} for values in (self.array.heights, self.array.filters)]
        self._adam = torch.optim.Adam(groups, betas=(0.9, 0.99))
        self._learning = False
        self._camera: _Camera | None = None

    def _examples(self) -> Iterator[list[Tensor]]:
        while True:
            yield [self.draw(1, self._side).half()]

    def loss(self) -> Tensor:
        side, options = self._canvas.shape[0], self._options
        scenes = self._replay.batch(math.ceil(_BATCH_PIXELS / side**2), side)[0].float()
        camera = self._current_camera()
        views = with_noise(self._canvas.render(camera.transfers, scenes), camera.noise_sigma)
        bands, rgb, *errors = self._reconstruct(views, camera)
        true_rgb = mixed(self._to_rgb, scenes)
        loss = options.spectral * torch.nn.functional.l1_loss(bands, scenes)
        loss = loss + options.rgb * torch.nn.functional.l1_loss(rgb, true_rgb) + camera.penalty
        if self._perceptual:  # on one scene of the batch: VGG costs far more than the network
            loss = loss + options.perceptual * self._perceptual(rgb[:1], true_rgb[:1])
        same = torch.eye(scenes.shape[1], device=self.device)
        return _LOSS_SCALE * loss + sum(error_loss(bands, e + 1e-3, scenes, same) for e in errors)

    def _current_camera(self) -> _Camera:
        """Between the design's steps, the last camera serves, and costs nothing."""
        if self._camera is not None and not self._learning:
            return self._camera
        with torch.set_grad_enabled(self._learning):
            exposure, options, gains = self.array(), self._options, None
            transfers, sigma = self._canvas.transfers(exposure.taps), exposure.noise_sigma
            if isinstance(self.network, Refiner):
                gains = self._canvas.wiener_gains(
                    transfers, self.network.options.noise_scale * sigma
                )
            penalty = options.compactness * blur_penalty(exposure.central, options.central_share)
            penalty = penalty + options.smoothness * roughness_penalty(self.array.filters)
        held_gains = None if gains is None else gains.detach()
        self._camera = _Camera(transfers.detach(), sigma.detach(), held_gains, penalty.detach())
        return _Camera(transfers, sigma, gains, penalty)

    def _reconstruct(self, views: Tensor, camera: _Camera) -> tuple[Tensor, ...]:
        """Bands, linear sRGB, and the root of the squared error if the network predicts it."""
        if camera.gains is None:
            level = peak_level(views.detach())
            bands, rgb = self.network(views / level)
            return mixed(self._to_bands, bands * level), rgb * level
        first = self._canvas.estimate(camera.gains, views, self.network.options.full_res)
        features = self._features.expand(len(views), -1, -1)
        found, *error = refine(self.network, first[0], first[1], features)
        return mixed(self.basis, found), mixed(self._to_rgb @ self.basis, found), *error

    def advance(self, spent: float, steps: int) -> None:
        """Step the design on the gradients of the last loss, if it left any."""
        pace = min(1, 2 * (1 - spent / _SETTLED))
        if self._learning and pace > 0:
            for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
                group["lr"] = rate * pace
            if torch.nn.utils.clip_grad_norm_(self.array.parameters(), math.inf).isfinite():
                self._adam.step()
                self.array.keep_buildable()
        self._adam.zero_grad()
        self._learning = any(self._rates) and pace > 0 and steps % self._options.every == 0

    def state(self) -> dict[str, Tensor]:
        state = dict(self.array.state_dict())
        for name, values in self.array.named_parameters():
            state |= {f"{name}.{key}": moment for key, moment in self._adam.state[values].items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        for key, stored in state.items():
            name, _, moment = key.partition(".")
            values = self.array.get_parameter(name)
            if moment:
                self._adam.state[values][moment] = stored.to(self.device) if stored.ndim else stored
            else:
                values.data.copy_(stored)
