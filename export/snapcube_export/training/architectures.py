"""Every network that snapcube trains, by name, and how a stored one is built again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from snapcube.core.errors import SnapcubeError
from snapcube.models.folder import WEIGHTS_FILE, Model
from snapcube.models.manifest import Architecture
from snapcube.models.prior import Prior
from snapcube_export.baselines.multiresolution import Multiresolution
from snapcube_export.baselines.patch_denoiser import PatchDenoiser
from snapcube_export.networks.aliases import current_name, with_current_names
from snapcube_export.networks.base import Network
from snapcube_export.networks.colour_prior import ColourPrior
from snapcube_export.networks.conditional_denoiser import ConditionalDenoiser
from snapcube_export.networks.demosaicker import Demosaicker
from snapcube_export.networks.filter_refiner import FilterRefiner
from snapcube_export.networks.recurrent import Recurrent
from snapcube_export.networks.refiner import Refiner
from snapcube_export.networks.unrolled import Unrolled
from snapcube_export.networks.weights import load_weights

NETWORKS: tuple[type[Network], ...] = (
    *(Refiner, FilterRefiner, Recurrent, Demosaicker, ConditionalDenoiser),
    *(Multiresolution, PatchDenoiser),  # the papers'
    *(ColourPrior, Unrolled),
)


def network_type(name: str) -> type[Network]:
    known = {network.name: network for network in NETWORKS}
    if name not in known:
        raise SnapcubeError(f"there is no architecture {name!r}; choose from {', '.join(known)}")
    return known[name]


def build(name: str, channels: int, prior: Prior, options: Mapping[str, Any]) -> Network:
    return network_type(name).build(channels, prior, options)


def rebuild(
    stored: Architecture, channels: int, prior: Prior, weights: Mapping[str, Tensor], source: Path
) -> Network:
    """From what the file `source` holds."""
    network = build(current_name(stored.name), channels, prior, with_current_names(stored.options))
    load_weights(network, with_current_names(weights), source)
    return network


def load_network(model: Model) -> Network:
    architecture, path = model.manifest.architecture, model.folder / WEIGHTS_FILE
    if architecture is None:
        raise SnapcubeError(f"{model.folder} wraps an ONNX file, so it cannot be trained further")
    return rebuild(architecture, model.manifest.channels, model.prior, load_file(path), path)
