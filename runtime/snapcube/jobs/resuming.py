"""Whether the cube that an earlier job saved may be kept."""

import filecmp
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.formats.cubes import read_cube
from snapcube.jobs.provenance import Provenance
from snapcube.storage.arrays import reading
from snapcube.storage.cubes.layout import map_named_by, output_files
from snapcube.storage.cubes.reading import read_description

UNPROVEN = "is damaged, or does not say how it was made"
CHANGED = "has been changed or damaged since it was made"


class OutputConflict(SnapcubeError):
    """A file is in the way, and nothing proves that replacing it would lose nothing."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{path} {cause}; move it away, choose another output, or add --overwrite to replace "
            "whatever cannot be kept"
        )


def add_checksums(cube: Cube, target: Path) -> None:
    """Those by which `kept_info` knows that it is whole."""
    cube.info["checksums"] = _checksums(cube.rgb() if is_png(target) else cube)


def check_orphans(cube: Cube, target: Path) -> None:
    """Files that have lost their description are this cube's only if it has the same bytes."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        cube.save(Path(folder, target.name))
        for file in filter(Path.exists, output_files(target)):
            ours = Path(folder, file.name)
            if not (ours.exists() and filecmp.cmp(file, ours, shallow=False)):
                raise OutputConflict(file, f"is no part of the cube of {cube.info['source']}")


def kept_info(target: Path, wanted: Provenance) -> dict[str, Any] | None:
    """The `info` of a whole cube that was made as `wanted`. None if it was, but is broken."""
    try:
        info = saved.info if (saved := read_description(target)) else {}
        found = dict(info["made_with"])
    except (SnapcubeError, KeyError, TypeError, ValueError) as error:
        raise OutputConflict(target, UNPROVEN) from error
    if not isinstance(checksums := info.get("checksums"), dict):
        raise OutputConflict(target, "is from an earlier snapcube that kept no proof of its input")
    check_made_with(target, found, wanted)
    if any(map_named_by(file) in checksums and not file.exists() for file in output_files(target)):
        return None
    try:
        content = _picture(target) if is_png(target) else read_cube(target)
    except SnapcubeError:
        return None
    if _checksums(content) != checksums:  # someone may have worked on it
        raise OutputConflict(target, CHANGED)
    return info


def check_made_with(path: Path, found: Provenance, wanted: Provenance) -> None:
    for key in wanted | found:
        if found.get(key) != wanted.get(key):
            then, now = ("none" if each.get(key) is None else each[key] for each in (found, wanted))
            raise OutputConflict(path, f"was made with another {key} ({then}, and now {now})")


def checksum(values: np.ndarray) -> str:
    return f"{zlib.crc32(np.ascontiguousarray(values).data):08x}"


def is_png(target: Path) -> bool:
    return target.suffix.lower() == ".png"


def _picture(path: Path) -> np.ndarray:
    with reading(path), Image.open(path) as checked, Image.open(path) as picture:
        checked.verify()  # decoding alone would forgive a missing end
        return np.asarray(picture)


def _checksums(content: Cube | np.ndarray) -> dict[str, str]:
    if isinstance(content, Cube):
        arrays = {"data": content.data, "wavelengths_nm": content.wavelengths_nm, **content.maps}
    else:
        arrays = {"rgb": content}
    return {name: checksum(values) for name, values in arrays.items()}
