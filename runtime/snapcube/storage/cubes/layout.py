"""The files that a saved cube takes: its own, its description's and its maps'."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.storage.arrays import open_arrays, reading
from snapcube.storage.cubes.envi_headers import read_fields

FORMAT_VERSION = 1
SUFFIXES = (".hdr", ".img", ".tif", ".tiff", ".npz", ".npy", ".nc", ".png")
ENVI_SUFFIXES = (".hdr", ".img")
MAP_TYPES = {"uncertainty": np.float32, "valid": np.bool_, "parallax": np.float32}


def output_files(path: str | Path, maps: Iterable[str] = MAP_TYPES) -> list[Path]:
    """Every file that saving to `path` may create: first the one that readers open, maps last.

    Two cubes have a name in common here only if they share theirs: compare in lower case.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise SnapcubeError(f"cannot save a cube as {path}; end it in one of {' '.join(SUFFIXES)}")
    if name := map_named_by(path):
        raise SnapcubeError(
            f"cannot save a cube as {path}, which names another cube's {name} map; "
            "choose another name, or save it as .tif or .npz"
        )
    if suffix in ENVI_SUFFIXES:
        pair = [path if suffix == part else path.with_suffix(part) for part in ENVI_SUFFIXES]
        return pair + [map_path(file, name) for name in maps for file in pair]
    if suffix == ".npy":
        return [path, description_file(path), *(map_path(path, name) for name in maps)]
    return [path]


def description_file(path: Path) -> Path:
    """The file that holds the cube's description."""
    if path.suffix.lower() == ".npy":
        return path.with_name(f"{path.name}.json")
    return path.with_suffix(".hdr") if path.suffix.lower() == ".img" else path


def map_path(path: Path, name: str) -> Path:
    """Where a format that holds one array a file keeps a map."""
    return path.with_suffix(f".{name}{path.suffix}")


def map_named_by(path: Path) -> str | None:
    """The map that `map_path` would keep at `path`."""
    name = Path(path.stem).suffix[1:].lower()
    return name if name in MAP_TYPES and path.suffix.lower() in (*ENVI_SUFFIXES, ".npy") else None


def is_map_file(path: Path) -> bool:
    """The name cannot tell alone: `leaves.valid.npy` may be someone's validation scene."""
    if (name := map_named_by(path)) is None:
        return False
    try:
        with reading(path):
            if path.suffix.lower() in ENVI_SUFFIXES:
                return int(read_fields(description_file(path))["bands"]) == 1
            with open_arrays(path) as arrays:
                return all((len(a.shape), a.dtype) == (2, MAP_TYPES[name]) for a in arrays.values())
    except SnapcubeError:  # a damaged map, which reading its cube reports
        return path.is_file()
