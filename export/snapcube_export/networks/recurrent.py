"""Our network for cameras with few views: one stage, which takes turns with the optics."""

from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from snapcube.models import manifest
from snapcube.models.prior import Prior
from snapcube_export.networks.base import Options, WhitenedNetwork, channels_last
from snapcube_export.networks.base import reduced_precision as in_reduced_precision
from snapcube_export.networks.unet import Modulation, UNet, UNetShape, conv, upsample
from snapcube_export.onnx.graph import Graph

OUTPUTS = ["better_scene", "new_hidden", "error"]
_BIN = 8  # pixels; three such bins each way give the local level
_DIM = 0.01  # of the working level; below this, a pixel's colour is mostly noise
_CHANGE_GAIN = 10.0
_LARGEST_INPUT, _LARGEST_RATIO = 8.0, 4.0  # so that a star or a glint cannot run away


class RecurrentOptions(Options, UNetShape):
    widths: tuple[int, ...] = (32, 64, 96, 96)
    down: tuple[int, ...] = (2, 2, 2, 4)
    up: tuple[int, ...] = (2, 2, 2, 0)
    rank: int = Field(8, ge=2, le=12)
    iterations: int = Field(6, ge=0, le=100)
    stages: PositiveInt = 5


class Stage(nn.Module):
    """It sees everything relative to the local brightness, so shade is treated as light is.

    `maps` holds the operator's coverage, and then any number of errors' roots.
    """

    def __init__(self, rank: int, shape: UNetShape, errors: int = 0) -> None:
        super().__init__()
        self._rank, self._errors, width = rank, errors, shape.widths[0]
        self.read = conv(2 * rank + 4, width, 4, 2)
        self.read_state = conv(width, width, 1, gain=0.3)
        self.unet = UNet(shape)
        self.write = nn.ConvTranspose2d(width, rank + 1, 2, 2, bias=False)
        nn.init.normal_(self.write.weight, std=0.01)
        self.write_colour = conv(width, rank, 1, gain=0.02)
        self.write_error = nn.Sequential(conv(width, 32, 1), nn.ReLU(), conv(32, 1, 1, gain=0.1))
        self.steps = nn.Parameter(torch.full((rank, 1, 1), 0.0 if errors else 0.5))
        self.multiple = max(_BIN, 2 * self.unet.stride)

    def forward(
        self, scene: Tensor, change: Tensor, maps: Tensor, hidden: Tensor, *modulation: Modulation
    ) -> tuple[Tensor, Tensor, Tensor]:
        binned = functional.avg_pool2d(scene[:, :1].detach().abs(), _BIN)
        binned = functional.avg_pool2d(binned, 3, 1, 1, count_include_pad=False) + _DIM
        level = upsample(binned, _BIN)
        gain, coverage = 1 / level, maps[:, :1]
        relative, asked = scene * gain, change * (gain * _CHANGE_GAIN)
        # Most detail is shading, which lies along the local colour. Convolutions cannot form that.
        along = (relative * asked).sum(1, keepdim=True)
        last = maps[:, 1:] * gain if self._errors else relative[:, :1] * (coverage - 0.5)
        planes = [relative, asked, along, coverage, level.log() / 2 + 1, last]
        with in_reduced_precision(self, scene):
            given = channels_last(torch.cat(planes, 1)).clamp(-_LARGEST_INPUT, _LARGEST_INPUT)
            features = (self.read(given) + self.read_state(channels_last(hidden))).relu()
            features = self.unet(features, *modulation)[0]
            written, colour = self.write(features), self.write_colour(features)
            error = self.write_error(features)
        shading, rest = (written.contiguous().float() / 10).split([1, self._rank], 1)
        better = (scene + self.steps * change) * (1 + shading) + rest * level
        # The first plane is the share of the present colour to drop, so brightness stays as it is.
        colour = upsample(_LARGEST_RATIO * (colour.contiguous().float() / _LARGEST_RATIO).tanh())
        better = better * (1 - colour[:, :1]) + colour * better[:, :1]
        error = upsample(binned, _BIN // 2) * (error.float().clamp(-6, 4) - 0.5).exp()
        return better, features, error

    def examples(self, rows: int, columns: int) -> dict[str, Tensor]:
        height, width, planes = (
            rows * self.multiple,
            columns * self.multiple,
            self.read.out_channels,
        )
        return {
            "scene": torch.rand(1, self._rank, height, width) / 4,
            "change": torch.randn(1, self._rank, height, width) / 100,
            "maps": torch.rand(1, 1 + self._errors, height, width) / (1 + 9 * self._errors),
            "state": torch.randn(1, planes, height // 2, width // 2) / 4,
        }


class Recurrent(WhitenedNetwork):
    name, options_type = "recurrent", RecurrentOptions

    def __init__(self, channels: int, prior: Prior, options: RecurrentOptions) -> None:
        super().__init__(channels, prior, options)
        self.stage = Stage(prior.rank, options)

    def forward(self, scene: Tensor, change: Tensor, maps: Tensor, state: Tensor) -> Any:
        return self.stage(scene, change, maps, state)

    def graphs(self) -> dict[str, Graph]:
        examples = self.stage.examples
        return {"network.onnx": Graph(self, examples(3, 4), OUTPUTS, (2, 3), examples(5, 1))}

    @property
    def section(self) -> manifest.Recurrent:
        return manifest.Recurrent(
            multiple=self.stage.multiple,
            halo=48,
            iterations=self.options.iterations,
            stages=self.options.stages,
            memory=self.options.widths[0],
        )

    def manifest_sections(self) -> dict[str, Any]:
        return {"network": self.section}
