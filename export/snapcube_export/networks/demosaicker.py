"""Our network for filter arrays: a refiner that works at a quarter of the resolution.

Their frames are large, and most of the Wiener estimate's error is detail that it took for colour,
or the reverse. So fixed filters take the estimate apart, and a small UNet only says how much of
each part to keep. An even surface has no detail, so it can print no pattern there.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional

from snapcube.models import manifest
from snapcube.models.prior import BUNDLED_FILE, INFRARED_FILE, Prior
from snapcube.optics.filter_array.prior import RANK
from snapcube_export.networks.base import Network, Options, channels_last
from snapcube_export.networks.unet import UNet, UNetShape, conv, upsample, without_biases
from snapcube_export.onnx.graph import Graph

_LEAST_SPREAD = 0.1
_LEVEL_SHARE = 0.05  # levels are far larger than detail


class DemosaickerOptions(Options, UNetShape):
    widths: tuple[int, ...] = (32, 32, 32)
    down: tuple[int, ...] = (0, 2, 2)
    up: tuple[int, ...] = (1, 0, 0)
    details: int = Field(32, ge=1, le=256)  # how many filters take the estimate apart
    colours: int = Field(7, ge=1, lt=RANK)  # how many coefficients follow the first
    noise_scale: PositiveFloat = 0.8

    full_res: ClassVar[int] = 1
    posterior: ClassVar[bool] = False


class Demosaicker(Network):
    """It has no biases, so exposure scales its output and changes nothing else."""

    name, options_type = "demosaicker", DemosaickerOptions
    spread: Tensor
    identity: Tensor

    def __init__(self, channels: int, prior: Prior, options: DemosaickerOptions) -> None:
        super().__init__(channels, prior, options)
        details, colours, width = options.details, options.colours, options.widths[0]
        parts = details + 1 + colours
        self.read_brightness = conv(1, details, 8, 4)
        self.read_colour = conv(colours, details, 4, 2)
        self.enter, self.unet = conv(parts, width, 1), UNet(options)
        self.gates, self.scale = conv(width, parts, 1, gain=0.3), conv(width, 1, 1)
        self.sigmas = conv(width, 8, 1, gain=0.5)
        self.write_brightness = conv(details, 16, 1, gain=0.05)
        self.write_colour = conv(details, 4 * colours, 1, gain=0.05)
        self.write_levels = conv(1 + colours, colours, 1, gain=0.02)
        without_biases(self)
        # Later coefficients are smaller. Folded into the weights, this costs nothing once exported.
        spread = (0.45 * torch.arange(1.0, colours + 1) ** -0.75).clamp(min=_LEAST_SPREAD)
        self.register_buffer("spread", spread.view(-1, 1, 1), persistent=False)
        self.register_buffer("identity", torch.eye(1 + colours)[..., None, None], persistent=False)

    @classmethod
    def working_prior(cls, fitted: Prior, options: Mapping[str, Any]) -> Prior:
        """Each camera has its own axes, so the model need not be tied to the range it learned."""
        visible = Prior.load(BUNDLED_FILE)
        return visible if visible.covers(fitted.wavelengths_nm) else Prior.load(INFRARED_FILE)

    def _reading(self) -> tuple[Tensor, Tensor]:
        """Filters without a mean, and then each coefficient's mean over the 4×4 pixels."""
        brightness, colour = (
            weights - weights.mean((2, 3), keepdim=True)
            for weights in (self.read_brightness.weight, self.read_colour.weight)
        )
        each = self.identity * _LEVEL_SHARE
        levels = (
            functional.pad(each[:, :1].expand(-1, -1, 4, 4) / 16, (2, 2, 2, 2)),
            functional.pad(each[:, 1:].expand(-1, -1, 2, 2) / 4, (1, 1, 1, 1)),
        )
        return torch.cat([brightness, levels[0]]), torch.cat([colour, levels[1]]) / self.spread

    def _writing(self) -> tuple[Tensor, Tensor]:
        """To the pixels of each part's square. A level changes all of them alike."""
        spread, count = self.spread[:, None], len(self.identity)
        # The Wiener filter shrinks the later ones the most, so those may need the most gain.
        gains = (_LEAST_SPREAD / spread) ** 3
        levels = (self.write_levels.weight / 10 + self.identity[1:] * gains) / _LEVEL_SHARE
        colour = torch.cat([self.write_colour.weight, _four_times(levels)], 1) * _four_times(spread)
        return functional.pad(self.write_brightness.weight / 3, (0, 0, 0, 0, 0, count)), colour

    def forward(self, full_res: Tensor, half_res: Tensor) -> tuple[Tensor, ...]:
        read, write = self._reading(), self._writing()
        parts = _filtered(full_res, read[0], 4) + _filtered(half_res, read[1], 2)
        features = self.unet(self.enter(parts).relu())[0]
        scale = functional.conv2d(features.relu(), self.scale.weight.square())
        scale = scale + 1e-12 + (scale == 0).to(scale.dtype)  # half precision loses the first
        kept = parts * (self.gates(features) / scale).tanh()
        detail, change = (functional.conv2d(kept, weights) for weights in write)
        error = self.sigmas(features.detach()).relu().mean(1, keepdim=True)
        return (
            full_res + functional.pixel_shuffle(detail, 4),
            half_res + functional.pixel_shuffle(change, 2),
            upsample(error),
        )

    def graphs(self) -> dict[str, Graph]:
        def inputs(rows: int, columns: int) -> dict[str, Tensor]:
            height, width = 2 * rows * self.unet.stride, 2 * columns * self.unet.stride
            return {
                "full_res": torch.rand(1, 1, 2 * height, 2 * width),
                "half_res": torch.randn(1, self.options.colours, height, width) / 20,
            }

        outputs = ["refined_full_res", "refined_half_res", "error"]
        return {"network.onnx": Graph(self, inputs(4, 6), outputs, (2, 3), inputs(7, 3))}

    def manifest_sections(self) -> dict[str, Any]:
        section = manifest.Refiner(
            multiple=4 * self.unet.stride,
            halo=4 * self.unet.reach + 4,
            sharp=1,
            camera_axes=1 + self.options.colours,
            noise_scale=self.options.noise_scale,
        )
        return {"network": section}


def _filtered(images: Tensor, weights: Tensor, stride: int) -> Tensor:
    """Zeros past the border would be the strongest edge in the picture."""
    padded = functional.pad(images, (stride // 2,) * 4, "replicate")
    return functional.conv2d(channels_last(padded), weights, stride=stride)


def _four_times(weights: Tensor) -> Tensor:
    return weights[:, None].expand(-1, 4, -1, -1, -1).flatten(0, 1)
