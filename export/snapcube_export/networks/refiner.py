"""Our network for arrays: it corrects the Wiener estimate, at half resolution."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from snapcube.models import manifest
from snapcube.models.prior import Prior
from snapcube.optics.posterior import Posterior
from snapcube_export.networks.base import Network, Options, channels_last
from snapcube_export.networks.residual_denoiser import ResidualDenoiser
from snapcube_export.networks.unet import (
    Modulator,
    UNet,
    UNetShape,
    conv,
    example_posterior,
    without_biases,
)
from snapcube_export.onnx.graph import Graph


class RefinerOptions(Options, UNetShape):
    widths: tuple[int, ...] = (32, 48, 64)
    down: tuple[int, ...] = (2, 0, 2)
    up: tuple[int, ...] = (2, 2, 0)
    full_res: int = Field(3, ge=1, le=11)  # how many coefficients are kept at full resolution
    # Below 1, the filter keeps fine detail with its noise, and the network tells them apart.
    noise_scale: PositiveFloat = 0.4
    posterior: bool = False  # be told what the camera measured, and predict the error
    uncertainty: bool = False  # without `posterior`: predict the error, and learn a denoiser of it


class Refiner(Network):
    """It has no biases, so exposure scales its output and changes nothing else."""

    name = "refiner"
    options_type: ClassVar[type[Options]] = RefinerOptions
    new_options: ClassVar = {"posterior": True}
    spread: Tensor

    def __init__(self, channels: int, prior: Prior, options: RefinerOptions) -> None:
        super().__init__(channels, prior, options)
        width, full_res = options.widths[0], options.full_res
        half_res = prior.rank - full_res
        self.read_full_res = conv(full_res, width, 4, 2)
        self.read_half_res = conv(half_res, width, 1)
        self.unet = UNet(options)
        self.write_full_res = nn.ConvTranspose2d(width, full_res, 2, 2)
        self.write_half_res = conv(width, half_res, 1, gain=0.01)
        nn.init.normal_(self.write_full_res.weight, std=0.002)
        if options.uncertainty:
            self.write_error = conv(width, 4, 1, gain=0.3)
        if options.posterior:
            self.modulate = Modulator(prior.rank, options)
            self.write_unseen = conv(width, prior.rank, 1, gain=0.01)
            self.write_sigmas, self.sum_sigmas = conv(width, 16, 1), conv(16, 1, 1)
        without_biases(self)
        if options.uncertainty:
            self.denoiser = ResidualDenoiser(prior.rank)
        # Later coefficients are smaller. Folded into the weights, this costs nothing once exported.
        self.register_buffer("spread", torch.arange(1.0, prior.rank + 1) ** -1.4, persistent=False)

    def features(self, posterior: Posterior, basis: np.ndarray) -> np.ndarray:
        """What it is told of a camera whose bands have this basis."""
        return posterior.features()

    def forward(
        self, full_res: Tensor, half_res: Tensor, posterior: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        functional, spread = nn.functional, self.spread.view(-1, 1, 1)
        full_spread, half_spread = spread[: self.options.full_res], spread[self.options.full_res :]
        read_full = self.read_full_res.weight / full_spread
        read_half = self.read_half_res.weight / half_spread
        write_half = self.write_half_res.weight * (half_spread[:, None] / 2)
        write_full = self.write_full_res.weight * 0.1
        with self.reduced_precision(full_res):
            features = functional.conv2d(channels_last(full_res), read_full, stride=2, padding=1)
            features = features + functional.conv2d(channels_last(half_res), read_half)
            gains = () if posterior is None else self.modulate(posterior)[1]
            features = self.unet(features.relu(), gains=gains)[0]
            detail = functional.conv_transpose2d(features, write_full, stride=2)
            colour = functional.conv2d(features, write_half)
        if posterior is not None:
            return self._with_unseen(full_res + detail, half_res + colour, features, posterior)
        if not self.options.uncertainty:
            return full_res + detail, half_res + colour
        sigmas = self.write_error(features.detach().float()) / 20
        return full_res + detail, half_res + colour, sigmas.abs().sum(1, keepdim=True)

    def _with_unseen(
        self, full_res: Tensor, half_res: Tensor, features: Tensor, posterior: Tensor
    ) -> tuple[Tensor, ...]:
        """Adds a change of spectrum that this camera cannot see, so any other may get its own."""
        functional, rank = nn.functional, self.prior.rank
        with self.reduced_precision(features):
            wanted = self.write_unseen(features)
            sigmas = self.write_sigmas(features).relu()
        projection = posterior[:, :rank] * (self.spread / 2)
        unseen = (projection @ wanted.float().flatten(2)).unflatten(2, wanted.shape[2:])
        coarse, rest = unseen.split([self.options.full_res, rank - self.options.full_res], 1)
        full_res = full_res + functional.interpolate(coarse, scale_factor=2)
        error = functional.conv2d(sigmas.float(), self.sum_sigmas.weight.square() / 4)
        return full_res, half_res + rest, error

    def graphs(self) -> dict[str, Graph]:
        def inputs(rows: int, columns: int) -> dict[str, Tensor]:
            height, width = rows * self.unet.stride, columns * self.unet.stride
            full_res = self.options.full_res
            posterior = {"posterior": example_posterior(1, self.prior.rank)}
            return {
                "full_res": torch.rand(1, full_res, 2 * height, 2 * width),
                "half_res": torch.randn(1, self.prior.rank - full_res, height, width) / 20,
            } | (posterior if self.options.posterior else {})

        has_error = self.options.uncertainty or self.options.posterior
        outputs = ["refined_full_res", "refined_half_res", "error"][: 2 + has_error]
        graphs = {"network.onnx": Graph(self, inputs(4, 6), outputs, (2, 3), inputs(7, 3))}
        return graphs | (self.denoiser.graphs() if self.options.uncertainty else {})

    def manifest_sections(self) -> dict[str, Any]:
        section = manifest.Refiner(
            multiple=2 * self.unet.stride,
            halo=2 * self.unet.reach + 4,
            sharp=self.options.full_res,
            noise_scale=self.options.noise_scale,
            takes_posterior=self.options.posterior,
        )
        denoiser = self.denoiser.section if self.options.uncertainty else None
        return {"network": section, "denoiser": denoiser}
