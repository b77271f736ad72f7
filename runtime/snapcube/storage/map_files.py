"""An index's or a class set's map, as a TIFF that says what it is."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffWriter

from snapcube.core.errors import SnapcubeError
from snapcube.storage.arrays import reading
from snapcube.storage.cubes.tiff import GDAL_NODATA
from snapcube.storage.images.tiff import open_tiff

VERSION, VERSION_ENTRY = 1, "snapcube_map"


def write_map(path: Path, values: np.ndarray, valid: np.ndarray, facts: dict[str, Any]) -> None:
    """Floats mark invalid pixels with NaN. Integers have a second page, if there are any."""
    description, is_real = json.dumps({VERSION_ENTRY: VERSION, **facts}), values.dtype.kind == "f"
    tags: Any = [(GDAL_NODATA, "s", 0, "nan", True)] if is_real else []
    with TiffWriter(path) as tiff:
        tiff.write(values, description=description, metadata=None, extratags=tags)
        if not is_real and not valid.all():
            tiff.write(valid.astype(np.uint8), description="valid", metadata=None)


def read_map(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    with reading(path), open_tiff(path) as tiff:
        if not _is_map(tiff):
            raise SnapcubeError(f"{path} is no map that snapcube saved; check the path")
        if (facts := json.loads(tiff.pages.first.description))[VERSION_ENTRY] > VERSION:
            raise SnapcubeError(f"{path} was saved by a newer snapcube; upgrade to read it")
        return tiff.pages.first.asarray(), facts


def is_map(path: Path) -> bool:
    with suppress(SnapcubeError), reading(path), TiffFile(path) as tiff:
        return _is_map(tiff)
    return False


def _is_map(tiff: TiffFile) -> bool:
    return tiff.pages.first.description.startswith(f'{{"{VERSION_ENTRY}"')
