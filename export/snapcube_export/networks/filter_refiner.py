"""The refiner for any set of filters from 400 to 1000 nm.

Its two corrections suit every camera by their form. One blends a pixel with its neighbours, and
the other changes only the part of a spectrum that the camera cannot see.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from snapcube.models.prior import INFRARED_FILE, Prior
from snapcube.optics.lens.optics import ANY_FILTERS_MODEL
from snapcube.optics.posterior import Posterior
from snapcube_export.networks.base import Network
from snapcube_export.networks.refiner import Refiner, RefinerOptions
from snapcube_export.networks.unet import UNet, conv, upsample, without_biases

_RANK = 24  # it holds generated scenes to 64 dB
_BLURS_REACH = 10  # pixels


class FilterRefinerOptions(RefinerOptions):
    widths: tuple[int, ...] = (32,)
    down: tuple[int, ...] = (2,)
    up: tuple[int, ...] = (0,)
    full_res: int = Field(8, ge=1, le=16)  # behind sharp lenses, colour has fine detail too
    noise_scale: float = Field(0.5, gt=0)
    spectral_width: int = Field(96, ge=1, le=1024)
    # The share of the spectral correction that is made. Real spectra stray from generated ones.
    trust: float = Field(0.6, ge=0, le=1)
    posterior: Literal[True] = True
    uncertainty: Literal[False] = False


class FilterRefiner(Refiner):
    """It works in the bundled basis for that whole range, of which a camera uses its own part."""

    name, options_type = "filter-refiner", FilterRefinerOptions

    def __init__(self, channels: int, prior: Prior, options: FilterRefinerOptions) -> None:
        Network.__init__(self, channels, prior, options)
        rank, full_res = prior.rank, options.full_res
        width, wide = options.widths[0], options.spectral_width
        self.spectral = nn.ModuleList(conv(n, wide, 1, gain=1.2) for n in (rank, wide, wide))
        self.write_unseen, self.write_sigmas = conv(wide, rank, 1, gain=0.01), conv(wide, 8, 1)
        without_biases(self)
        self.read_detail, self.unet = conv(4 * full_res, width, 1, gain=0.5), UNet(options)
        self.write_gates = conv(width, full_res + 2 * rank, 1, gain=0.1)
        self.write_factors = conv(width, 3, 1, gain=0.1)
        self.register_buffer("spread", torch.arange(1.0, rank + 1) ** -1.65, persistent=False)
        variances = torch.tensor(prior.ring_covariances[-2].diagonal()[:full_res].copy())
        self.register_buffer("usual_detail", variances.log().view(-1, 1, 1) / 2, persistent=False)

    @classmethod
    def working_prior(cls, fitted: Prior, options: Mapping[str, Any]) -> Prior:
        wide = Prior.load(INFRARED_FILE)
        covariances = wide.ring_covariances[:, :_RANK, :_RANK].copy()
        return Prior(wide.wavelengths_nm, wide.basis[:, :_RANK].copy(), covariances)

    def features(self, posterior: Posterior, basis: np.ndarray) -> np.ndarray:
        return posterior.noise_features(basis)

    def forward(
        self, full_res: Tensor, half_res: Tensor, posterior: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        assert posterior is not None
        rank, sharp = self.prior.rank, self.options.full_res
        log_fine, log_all, log_unseen, log_noise = posterior[:, rank:, :, None, None].unbind(1)
        coarse = torch.cat([functional.avg_pool2d(full_res, 2), half_res], 1)
        blurred = _blurred(coarse)
        details = full_res - _blurred(full_res), coarse - blurred, blurred - _blurred(blurred, 2)

        # The UNet sees each scale's detail over its noise, and says how much of it to drop.
        sizes = (
            functional.avg_pool2d(details[0].abs(), 2),
            *(d[:, :sharp].abs() for d in details[1:]),
        )
        noises = (logs[:, :sharp].exp() for logs in (log_fine, log_all, log_all))
        ratios = [(size / noise + 0.1).log() for size, noise in zip(sizes, noises, strict=True)]
        dimness = (log_all[:, :sharp] - self.get_buffer("usual_detail")).tanh().expand_as(ratios[0])
        features = self.unet(self.read_detail(torch.cat([*ratios, dimness], 1)).relu())[0]
        gates = 2 * (self.write_gates(features) - 0.5).sigmoid() - 0.5
        fine, middle, wide = gates.split([sharp, rank, rank], 1)
        change = -middle * details[1] - wide * details[2]

        unseen, hidden = self.unseen(coarse + change, posterior[:, :rank])
        change = change + self.options.trust * unseen
        full_res = full_res - upsample(fine) * details[0] + upsample(change[:, :sharp])

        # The error has a part for colour, one for noise, and one for the detail that is lost.
        colour = self.write_sigmas(hidden.detach()).abs().mean(1, keepdim=True)
        edges = sizes[0].detach().mean(1, keepdim=True)
        parts = torch.cat(
            [colour * log_unseen[:, :1].exp(), log_noise[:, :1].exp().expand_as(colour), edges], 1
        )
        factors = 4 * (self.write_factors(features.detach()) - 1.5).sigmoid()
        return full_res, half_res + change[:, sharp:], (parts * factors).sum(1, keepdim=True)

    def unseen(self, spectra: Tensor, projection: Tensor) -> tuple[Tensor, Tensor]:
        """For each pixel alone: what its spectrum lacks, and the features that this came from."""
        first, second, third = self.spectral
        hidden = first(spectra / self.spread.view(-1, 1, 1)).relu()
        hidden = (hidden + third(second(hidden).relu())).relu()
        wanted = self.write_unseen(hidden).flatten(2)
        return (projection * (self.spread / 2) @ wanted).unflatten(2, spectra.shape[2:]), hidden

    def manifest_sections(self) -> dict[str, Any]:
        section = super().manifest_sections()["network"]
        changes = {"takes_noise": True, "halo": section.halo + _BLURS_REACH}
        return {"kind": ANY_FILTERS_MODEL, "network": section.model_copy(update=changes)}


def _blurred(images: Tensor, spacing: int = 1) -> Tensor:
    """By a 3×3 binomial kernel, with the edges repeated."""
    taps, planes = images.new_tensor([0.25, 0.5, 0.25]), images.shape[1]
    kernel = (taps[:, None] * taps).expand(planes, 1, 3, 3)
    padded = functional.pad(images, (spacing,) * 4, "replicate")
    return functional.conv2d(padded, kernel, dilation=spacing, groups=planes)
