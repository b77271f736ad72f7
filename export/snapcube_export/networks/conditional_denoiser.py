"""Our denoiser for every camera: a large encoder of the frame, and a small network for patches."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from snapcube.models import manifest
from snapcube.models.prior import Prior
from snapcube_export.networks.base import Options, WhitenedNetwork, channels_last
from snapcube_export.networks.recurrent import OUTPUTS, Stage
from snapcube_export.networks.unet import (
    Modulator,
    UNet,
    UNetShape,
    conv,
    example_posterior,
)
from snapcube_export.onnx.graph import Graph
from snapcube_export.vjp import vjp_graph

PATCH = 64
_PATCH_SHAPE = UNetShape(widths=(32, 32, 48), down=(1, 1, 2), up=(1, 1, 0))
_TIME_WAVES = 8


class ConditionalOptions(Options, UNetShape):
    """The shape is the encoder's."""

    widths: tuple[int, ...] = (64, 96, 128, 128)
    down: tuple[int, ...] = (2, 2, 2, 4)
    up: tuple[int, ...] = (2, 2, 2, 0)
    rank: int = Field(12, ge=2, le=12)
    passes: int = Field(4, ge=1, le=50)  # of the encoder, by default; it learns up to twice as many


class _Encoder(nn.Module):
    def __init__(self, rank: int, shape: UNetShape) -> None:
        super().__init__()
        self.stage, self.modulate = Stage(rank, shape, errors=1), Modulator(rank, shape)

    def forward(
        self, scene: Tensor, change: Tensor, maps: Tensor, state: Tensor, posterior: Tensor
    ) -> Any:
        return self.stage(scene, change, maps, state, *self.modulate(posterior))


class _PatchNetwork(nn.Module):
    """It predicts velocity, which is 0 wherever the error is as Gaussian as the noise."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.schedule, width = manifest.Schedule(), _PATCH_SHAPE.widths[0]
        self.read, self.unet = conv(2 * rank + 1, width, 4, 2), UNet(_PATCH_SHAPE)
        self.write = conv(width, 4 * rank, 1, gain=0.1)
        self.modulate = Modulator(rank, _PATCH_SHAPE, _TIME_WAVES)

    def forward(
        self, noisy: Tensor, condition: Tensor, timesteps: Tensor, posterior: Tensor
    ) -> Tensor:
        waves = torch.arange(_TIME_WAVES, device=noisy.device) * torch.pi / self.schedule.timesteps
        modulation = self.modulate(posterior, (timesteps[:, None] * waves).cos())
        features = self.read(channels_last(torch.cat([noisy, condition], 1)))
        return nn.functional.pixel_shuffle(self.write(self.unet(features, *modulation)[0]), 2)


class ConditionalDenoiser(WhitenedNetwork):
    name, options_type = "denoiser", ConditionalOptions

    def __init__(self, channels: int, prior: Prior, options: ConditionalOptions) -> None:
        super().__init__(channels, prior, options)
        self.encoder, self.patches = _Encoder(prior.rank, options), _PatchNetwork(prior.rank)

    def graphs(self) -> dict[str, Graph]:
        rank = self.prior.rank

        def frames(rows: int, columns: int) -> dict[str, Tensor]:
            examples = self.encoder.stage.examples(rows, columns)
            return examples | {"posterior": example_posterior(1, rank)}

        def patches(count: int) -> dict[str, Tensor]:
            return {
                "noisy": torch.randn(count, rank, PATCH, PATCH),
                "condition": torch.randn(count, rank + 1, PATCH, PATCH),
                "timesteps": torch.linspace(100, 900, count),
                "posterior": example_posterior(count, rank),
            }

        graph = Graph(self.patches, patches(2), ["velocity"], (0,), patches(3))
        return {
            "encoder.onnx": Graph(self.encoder, frames(3, 4), OUTPUTS, (2, 3), frames(5, 1)),
            "denoiser.onnx": graph,
            "denoiser_vjp.onnx": vjp_graph(graph),
        }

    @property
    def section(self) -> manifest.Conditional:
        return manifest.Conditional(
            predicts="velocity",
            samples=4,
            steps=self.options.passes,
            batch=50,
            patch=PATCH,
            multiple=self.encoder.stage.multiple,
            memory=self.options.widths[0],
            most_passes=2 * self.options.passes,
        )

    def manifest_sections(self) -> dict[str, Any]:
        return {"denoiser": self.section}
