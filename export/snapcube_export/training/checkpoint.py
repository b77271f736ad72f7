"""A training run on disk: enough to resume it, or to export it as it stands."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from snapcube.core.errors import SnapcubeError
from snapcube.models.folder import Model
from snapcube.models.manifest import Architecture
from snapcube.models.prior import Prior
from snapcube.storage.atomic import atomic_path
from snapcube_export.networks.aliases import with_current_names, with_stored_names
from snapcube_export.networks.base import Network
from snapcube_export.networks.exporting import export_network
from snapcube_export.networks.weights import host_copies
from snapcube_export.training.architectures import rebuild

FORMAT_VERSION = 1
_PRIOR_PARTS = "wavelengths_nm", "basis", "ring_covariances"


class Record(BaseModel):
    """What a network has been trained on."""

    kind: str
    optics: str
    trained_on: dict[str, Any] = {}
    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # of all its processes and threads


class _Header(BaseModel):
    format_version: int = FORMAT_VERSION
    architecture: Architecture
    channels: int
    record: Record


@dataclass
class Checkpoint:
    network: Network
    record: Record
    optimiser: dict[str, Tensor] = field(default_factory=dict)
    average: dict[str, Tensor] = field(default_factory=dict)  # of the weights, if one is kept

    def save(self, path: Path) -> None:
        network = self.network
        header = _Header(
            architecture=network.architecture, channels=network.channels, record=self.record
        )
        groups = {
            "weights": with_stored_names(network.state_dict()),
            "prior": {name: torch.tensor(getattr(network.prior, name)) for name in _PRIOR_PARTS},
            "optimiser": self.optimiser,
            "average": with_stored_names(self.average),
        }
        tensors = {f"{group}/{n}": t for group, part in groups.items() for n, t in part.items()}
        with atomic_path(path, overwrite=True) as temporary:
            save_file(host_copies(tensors), temporary, {"snapcube": header.model_dump_json()})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {"optimiser": {}, "average": {}}
        try:
            with safe_open(path, "pt") as file:
                header = _Header.model_validate_json((file.metadata() or {})["snapcube"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = file.get_tensor(key)
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise SnapcubeError(
                f"{path} is not a whole checkpoint from snapcube train ({error})"
            ) from error
        if header.format_version != FORMAT_VERSION:
            raise SnapcubeError(f"{path} is from a newer snapcube; upgrade to read it")
        prior = Prior(**{name: values.numpy() for name, values in groups["prior"].items()})
        network = rebuild(header.architecture, header.channels, prior, groups["weights"], path)
        average = with_current_names(groups["average"])
        return cls(network, header.record, groups["optimiser"], average)


def export_checkpoint(run: Checkpoint, folder: Path, overwrite: bool = False) -> Model:
    if run.average:
        run.network.load_state_dict(run.average)
    record = run.record
    trained_on = record.trained_on | {"steps": record.steps, "minutes": round(record.seconds / 60)}
    trained_on["cpu_hours"] = round(record.cpu_seconds / 3600, 2)
    fields = {"kind": record.kind, "optics": record.optics, "trained_on": trained_on}
    return export_network(run.network, folder, fields, overwrite)
