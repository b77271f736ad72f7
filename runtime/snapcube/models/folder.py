"""A model: a folder of ONNX graphs, their weights, a prior and a manifest."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.models.manifest import FORMAT_VERSION, Conditional, Manifest, Spread
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.storage.text import read_text

BUNDLED_FOLDER = Path(__file__).parents[1] / "bundled" / "models"
MANIFEST_FILE, PRIOR_FILE, WEIGHTS_FILE = "manifest.json", "prior.npz", "weights.safetensors"
MAX_MANIFEST_BYTES = 4 << 20
MAX_MODEL_BYTES = 4 << 30
SHARED_DENOISER = "denoiser"  # the bundled model that has no camera of its own
_FORMATS = range(1, FORMAT_VERSION + 1)


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: str | os.PathLike) -> "Model":
        folder = Path(folder).expanduser()
        try:
            fields = json.loads(read_text(folder / MANIFEST_FILE, MAX_MANIFEST_BYTES))
        except (OSError, ValueError, RecursionError) as error:
            raise SnapcubeError(
                f"{folder} is not a model ({error}); give a folder that snapcube export wrote"
            ) from error
        if isinstance(fields, dict) and fields.get("format_version") not in _FORMATS:
            raise SnapcubeError(
                f"{folder} has model format {fields.get('format_version')}, and this snapcube "
                f"reads formats up to {FORMAT_VERSION}; upgrade snapcube"
            )
        model = cls(folder, validated(Manifest, fields, folder / MANIFEST_FILE))
        files = [file for file in folder.iterdir() if file.name in model.manifest.checksums]
        if sum(file.stat().st_size for file in files if file.is_file()) > MAX_MODEL_BYTES:
            raise SnapcubeError(
                f"{folder} is over {MAX_MODEL_BYTES >> 30} GiB; use a smaller model"
            )
        for name, expected in model.manifest.checksums.items():
            if not (folder / name).is_file() or checksum(folder / name) != expected:
                raise SnapcubeError(f"{folder / name} is missing or damaged; copy the model again")
        return model

    @classmethod
    def bundled(cls, name: str) -> "Model | None":
        folder = BUNDLED_FOLDER / name
        return cls.open(folder) if folder.is_dir() else None

    @cached_property
    def prior(self) -> Prior:
        return Prior.load(self.folder / PRIOR_FILE)

    @cached_property
    def fingerprint(self) -> str:
        stored = self.manifest.model_dump_json(exclude_unset=True)  # later fields do not count
        return hashlib.sha256(stored.encode()).hexdigest()[:16]

    @property
    def shares_denoiser(self) -> bool:
        """Whether its denoiser starts from the estimate of another model's network."""
        return isinstance(self.manifest.denoiser, Conditional)

    def spread(self, optics: Optics) -> Spread:
        """As measured on this kind of camera, or else on the first."""
        spreads = self.manifest.spreads
        return spreads.get(optics.kind) or next(iter(spreads.values()), Spread())

    def incompatibility(self, optics: Optics) -> str | None:
        """Why the model cannot serve these optics, if it cannot."""
        network, own = self.manifest.network, (optics.kind, *optics.bundled_models)
        # Our networks see only an estimate, however many apertures or bands made it.
        takes_any_views = self.manifest.kind in own and network and network.takes != "views"
        takes_any_views = takes_any_views or self.shares_denoiser
        if optics.planes != self.manifest.channels and not takes_any_views:
            return (
                f"it takes {self.manifest.channels} views of a {self.manifest.kind} camera, and "
                f"this {optics.kind} camera gives {optics.planes}"
            )
        if self.shares_denoiser and optics.kind not in (self.manifest.spreads or [optics.kind]):
            return f"it was not made for a {optics.kind} camera"
        if not self.prior.covers(optics.wavelengths_nm):
            known, wanted = self.prior.wavelengths_nm, optics.wavelengths_nm
            return (
                f"it knows {known[0]:g} to {known[-1]:g} nm, and the camera has "
                f"{wanted[0]:g} to {wanted[-1]:g} nm"
            )
        return None
