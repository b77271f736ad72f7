"""Reading cubes: our own, and training data as other people save it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.formats import array_cubes, envi
from snapcube.formats.arrays import ARRAY_SUFFIXES, reading
from snapcube.formats.band_images import band_sets, read_band_images
from snapcube.formats.maps import is_map_file
from snapcube.formats.saving import output_files
from snapcube.formats.stored import StoredCube, check_size, missing_wavelengths
from snapcube.formats.tiff import holds_one_plane, read_tiff
from snapcube.resampling import resampling_matrix

__all__ = ["output_files", "read_cube", "read_cube_folder"]

_TIFF_SUFFIXES = (".tif", ".tiff")
_CUBE_SUFFIXES = (".hdr", *_TIFF_SUFFIXES, *ARRAY_SUFFIXES)
_KINDS = "ENVI, TIFF, NumPy, MATLAB, HDF5 or a folder of band images"
_GRID_SLACK_NM = 5.0  # how far a cube's end bands may be held
_LARGEST_UNSCALED = 2.0  # glints take reflectance a little past 1


def read_cube(path: str | Path, wavelengths_nm: np.ndarray | None = None) -> Cube:
    """Read a cube at its own scale. `wavelengths_nm` serves only a file that states none."""
    return _read(Path(path), wavelengths_nm)[0]


def read_cube_folder(folder: str | Path, wavelengths_nm: np.ndarray) -> dict[str, np.ndarray]:
    """Every cube in and below `folder`, by name, as (B, H, W) float32 on this grid.

    A cube of integers, or of values far past 1, is scaled to peak 1.
    """
    folder, grid = Path(folder), np.asarray(wavelengths_nm, np.float32)
    if not folder.is_dir():
        raise SnapcubeError(f"{folder} is not a folder; name the folder that holds the cubes")
    with reading(folder):
        paths = list(_find_cubes(folder, set()))
    if not paths:
        raise SnapcubeError(f"{folder} holds no cubes; they may be {_KINDS}")
    return {name: _on_grid(path, grid) for name, path in _by_name(paths, folder).items()}


def _find_cubes(folder: Path, above: set[Path]) -> Iterator[Path]:
    if folder.resolve() in above:  # a link that leads back up
        return
    above = above | {folder.resolve()}
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")]
    files = [
        entry
        for entry in entries
        if entry.suffix.lower() in _CUBE_SUFFIXES
        and entry.is_file()
        and not is_map_file(entry)
        and not (entry.suffix.lower() in _TIFF_SUFFIXES and holds_one_plane(entry))
    ]
    folders = [entry for entry in entries if entry.is_dir()]
    cubes = files + [cube for entry in folders for cube in _find_cubes(entry, above)]
    # Numbered pictures beside cubes are their previews.
    yield from cubes or ([folder] if band_sets(folder) else [])


def _by_name(paths: list[Path], folder: Path) -> dict[str, Path]:
    full = {
        path: path.relative_to(folder) if path != folder else folder.resolve() for path in paths
    }
    short = {path: name if path.is_dir() else name.with_suffix("") for path, name in full.items()}
    if folder in short:
        return {short[folder].name: folder}
    uses = Counter(short.values())
    return {(name if uses[name] == 1 else full[p]).as_posix(): p for p, name in short.items()}


def _on_grid(path: Path, grid: np.ndarray) -> np.ndarray:
    cube, integers = _read(path, grid)
    known = cube.wavelengths_nm
    if known[0] > grid[0] + _GRID_SLACK_NM or known[-1] < grid[-1] - _GRID_SLACK_NM:
        raise SnapcubeError(
            f"{path} covers {known[0]:g}-{known[-1]:g} nm, but {grid[0]:g}-{grid[-1]:g} nm is "
            "needed; take it out of the folder"
        )
    data = Cube(cube.coefficients, _band_weights(known, grid), grid).data
    if (peak := data.max()) > (0 if integers else _LARGEST_UNSCALED):
        data /= peak
    return data


def _band_weights(known: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Interpolate; where the cube's bands are the narrower, average all that fall in a band."""
    if min(len(known), len(grid)) < 2:
        return resampling_matrix(known, grid)
    widening = (np.gradient(grid) - np.interp(grid, known, np.gradient(known))).clip(0)
    if not widening.any():
        return resampling_matrix(known, grid)
    points = grid[:, None] + widening[:, None] * np.linspace(-0.5, 0.5, 33)
    return resampling_matrix(known, points.ravel()).reshape(*points.shape, -1).mean(1)


def _read(path: Path, fallback_nm: np.ndarray | None) -> tuple[Cube, bool]:
    """The cube, and whether it was stored as integers."""
    with reading(path):
        stored = _read_stored(path, None if fallback_nm is None else len(fallback_nm))
    if stored.data.ndim != 3:
        raise SnapcubeError(f"{path} is {stored.data.shape}; a cube has three dimensions")
    check_size(stored.data.shape, path)
    if stored.wavelengths_nm is None:
        if fallback_nm is None:
            raise missing_wavelengths(path)
        stored = replace(stored, wavelengths_nm=np.asarray(fallback_nm))
    data, grid = stored.data, np.asarray(stored.wavelengths_nm, np.float32)
    if len(data) != len(grid):
        raise SnapcubeError(
            f"{path} has {len(data)} bands for {len(grid)} wavelengths; "
            "store its wavelengths with it, one for each band"
        )
    if (np.diff(grid) <= 0).any():  # stored red first, or two detectors that overlap
        grid, order = np.unique(grid, return_index=True)
        data = data[order]
    try:
        cube = Cube.from_bands(data, grid, stored.quantity, info=stored.info, **stored.maps)
    except SnapcubeError as error:
        raise SnapcubeError(f"{path}: {error}") from error
    return cube, data.dtype.kind in "iu"


def _read_stored(path: Path, bands: int | None) -> StoredCube:
    suffix = path.suffix.lower()
    if not path.exists():
        raise SnapcubeError(f"{path} does not exist; check the path")
    if path.is_dir():
        return read_band_images(path)
    if suffix in (".hdr", "", *envi.DATA_SUFFIXES):
        return envi.read_envi(path)
    if suffix in _TIFF_SUFFIXES:
        return read_tiff(path, bands)
    if suffix in ARRAY_SUFFIXES:
        return array_cubes.read_array_cube(path, bands)
    raise SnapcubeError(f"cannot read a cube from {path}; give {_KINDS}")
