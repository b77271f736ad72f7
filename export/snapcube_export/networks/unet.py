"""The small UNet inside our networks.

It keeps to what every engine fuses: plain convolutions in multiples of 16 channels, ReLU and sums.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from pydantic import BaseModel, model_validator
from torch import Tensor, nn
from torch.nn import functional

from snapcube.optics.posterior import SCALES

Modulation = Sequence[Tensor | None]  # for each level
_MODULATOR_WIDTH = 64


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - stride) // 2)
    nn.init.normal_(layer.weight, std=gain * layer.weight[0].numel() ** -0.5)
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return layer


def without_biases(network: nn.Module) -> None:
    """With ReLU, this makes the output scale exactly as the input does."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.register_parameter("bias", None)


def upsample(images: Tensor, factor: int = 2) -> Tensor:
    return functional.interpolate(images, scale_factor=factor, mode="bilinear")


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width, gain=1.4), conv(width, width, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu())


class UNetShape(BaseModel):
    """Each level has half the resolution of the last."""

    widths: tuple[int, ...]
    down: tuple[int, ...]  # convolutions of each level, on the way down
    up: tuple[int, ...]

    @model_validator(mode="after")
    def _one_entry_per_level(self) -> "UNetShape":
        if not 0 < len(self.widths) == len(self.down) == len(self.up) or min(self.widths) < 1:
            raise ValueError("widths, down and up need one positive number for each level")
        return self


class UNet(nn.Module):
    """On the way down, each level's features are multiplied by `gains` and added to `context`.

    The result is each level's features on the way up, finest first.
    """

    def __init__(self, shape: UNetShape) -> None:
        super().__init__()
        widths, down, up = shape.widths, shape.down, shape.up
        self.stride = 2 ** (len(widths) - 1)
        self.reach = self.stride + sum((down[n] + up[n]) << n for n in range(len(widths)))
        self.encoders = nn.ModuleList(map(_stack, widths, down))
        self.decoders = nn.ModuleList(map(_stack, widths, up))
        self.shrink = nn.ModuleList(conv(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(conv(c, f, 1, gain=0.5) for f, c in pairwise(widths))

    def forward(
        self, features: Tensor, context: Modulation = (), gains: Modulation = ()
    ) -> list[Tensor]:
        levels: list[Tensor] = []
        for level, encoder in enumerate(self.encoders):
            if level:
                features = self.shrink[level - 1](features)
            if level < len(gains) and (gain := gains[level]) is not None:
                features = features * gain.to(features.dtype)
            if level < len(context) and (extra := context[level]) is not None:
                features = features + extra.to(features.dtype)
            features = encoder(features)
            levels.append(features)
        for level in reversed(range(len(levels))):
            if level < len(self.grow):
                grown = functional.interpolate(self.grow[level](features), scale_factor=2)
                features = levels[level] + grown
            features = levels[level] = self.decoders[level](features)
        return levels


class Modulator(nn.Module):
    """Each level's context and gains, from `Posterior.features` and so many `others`.

    The finest level has neither, as a pass over it would cost the most.
    """

    def __init__(self, rank: int, shape: UNetShape, others: int = 0) -> None:
        super().__init__()
        self._widths = shape.widths[1:]
        self.read = nn.Linear((rank + len(SCALES)) * rank + others, _MODULATOR_WIDTH)
        self.write = nn.Linear(_MODULATOR_WIDTH, 2 * sum(self._widths))
        nn.init.zeros_(self.write.weight)
        nn.init.zeros_(self.write.bias)

    def forward(self, posterior: Tensor, *others: Tensor) -> tuple[Modulation, Modulation]:
        given = torch.cat([posterior.flatten(1).tanh(), *others], 1)
        context, gains = self.write(self.read(given).relu())[..., None, None].chunk(2, 1)
        gains = 2 * gains.sigmoid()
        return [None, *context.split(self._widths, 1)], [None, *gains.split(self._widths, 1)]


def example_posterior(count: int, rank: int) -> Tensor:
    return -torch.rand(count, rank + len(SCALES), rank) / 2


def _stack(width: int, convolutions: int) -> nn.Module:
    single = [conv(width, width, gain=1.4), nn.ReLU()] if convolutions % 2 else []
    return nn.Sequential(*single, *(Residual(width) for _ in range(convolutions // 2)))
