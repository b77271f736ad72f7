"""Making a model folder, which appears only once it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snapcube.core.errors import SnapcubeError
from snapcube.models.folder import MANIFEST_FILE, PRIOR_FILE, Model, checksum
from snapcube.models.manifest import Manifest
from snapcube.models.prior import Prior
from snapcube.storage.atomic import atomic_path, refuse_existing


def check_target(folder: Path, overwrite: bool) -> None:
    """Overwriting replaces a whole folder, so it must be a model's."""
    refuse_existing(folder, overwrite)
    if folder.exists() and not (folder / MANIFEST_FILE).is_file():
        raise SnapcubeError(f"{folder} is not a model, so it is not replaced; choose another name")


@contextmanager
def new_model(folder: Path, overwrite: bool, prior: Prior, **fields: Any) -> Iterator[Path]:
    """An empty folder for the graphs. `fields` go in the manifest."""
    check_target(folder, overwrite)
    with atomic_path(folder, overwrite) as staging:
        staging.mkdir()
        yield staging
        write_manifest(staging, prior, **fields)


def amend_manifest(model: Model, **fields: Any) -> None:
    with atomic_path(model.folder / MANIFEST_FILE, overwrite=True) as temporary:
        _dump(model.manifest.model_copy(update=fields), temporary)


def _dump(manifest: Manifest, path: Path) -> None:
    path.write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")


def write_manifest(folder: Path, prior: Prior, **fields: Any) -> None:
    """Finish a folder that already holds its graphs."""
    prior.save(folder / PRIOR_FILE)
    manifest = Manifest(
        wavelengths_nm=prior.wavelengths_nm.tolist(),
        checksums={path.name: checksum(path) for path in sorted(folder.iterdir())},
        **fields,
    )
    _dump(manifest, folder / MANIFEST_FILE)
