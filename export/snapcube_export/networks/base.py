"""What training and export need from every network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, ClassVar, TypeVar

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.models.manifest import Architecture
from snapcube.models.prior import Prior
from snapcube_export.networks.aliases import stored_name, with_stored_names
from snapcube_export.networks.growing import grown_weights
from snapcube_export.networks.weights import load_weights
from snapcube_export.onnx.graph import Graph

NetworkT = TypeVar("NetworkT", bound="Network")


class Options(BaseModel):
    """An architecture's settings. They are stored in the manifest, and rebuild the network."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Network(nn.Module, ABC):
    name: ClassVar[str]
    options_type: ClassVar[type[Options]]
    rank: ClassVar[int] = 12  # of the prior that is fitted for it
    # For a new network, where a stored one that does not name the option lacks the feature.
    new_options: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, channels: int, prior: Prior, options: Any) -> None:
        super().__init__()
        self.channels, self.prior, self.options = channels, prior, options

    @classmethod
    def build(
        cls: type[NetworkT], channels: int, prior: Prior, options: Mapping[str, Any]
    ) -> NetworkT:
        """With random weights. Options that it does not have are refused."""
        chosen = validated(cls.options_type, options, f"options of {cls.name}")
        network = cls(channels, prior, chosen)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def architecture(self) -> Architecture:
        """What a file stores, to build this network again."""
        options = with_stored_names(self.options.model_dump())
        return Architecture(name=stored_name(self.name), options=options)

    @classmethod
    def working_prior(cls, fitted: Prior, options: Mapping[str, Any]) -> Prior:
        """The prior in the basis that the network works in."""
        return fitted

    @abstractmethod
    def graphs(self) -> dict[str, Graph]:
        """By file name."""

    @abstractmethod
    def manifest_sections(self) -> dict[str, Any]:
        """The manifest's `network` or `denoiser`: how the runtime uses the graphs."""

    def inherit(self, start: "Network") -> None:
        """Take over the weights of a trained network, to go on from there."""
        if start.name != self.name:
            raise SnapcubeError(f"a {self.name} network cannot start from a {start.name} one")
        load_weights(self, grown_weights(self, start.state_dict()), "the starting model")

    def reduced_precision(self, example: Tensor) -> AbstractContextManager[Any]:
        return reduced_precision(self, example)


class WhitenedNetwork(Network):
    """It works on as many whitened coefficients as its `rank` option says, brightness first."""

    @classmethod
    def working_prior(cls, fitted: Prior, options: Mapping[str, Any]) -> Prior:
        chosen: Any = validated(cls.options_type, options, f"options of {cls.name}")
        return fitted.whitened(min(chosen.rank, fitted.rank))


def reduced_precision(module: nn.Module, example: Tensor) -> AbstractContextManager[Any]:
    """bfloat16 while training, on hardware where it is faster."""
    kind = example.device.type
    return torch.autocast(kind, torch.bfloat16, module.training and has_bfloat16(kind))


@cache
def has_bfloat16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def channels_last(images: Tensor) -> Tensor:
    """The layout in which PyTorch convolves fastest. An exported graph has no use for it."""
    if torch.compiler.is_exporting():
        return images
    return images.contiguous(memory_format=torch.channels_last)
