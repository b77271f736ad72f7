"""Reading cubes: our own, and training data as other people save it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from snapcube.analysis.bands import band_samples
from snapcube.core.errors import SnapcubeError, about
from snapcube.core.resampling import resampling_matrix
from snapcube.cube import Cube
from snapcube.formats.recordings import recording_of
from snapcube.storage.arrays import ARRAY_SUFFIXES, reading
from snapcube.storage.cubes.band_images import band_sets, grey_shape, read_band_images
from snapcube.storage.cubes.envi_headers import header_of
from snapcube.storage.cubes.layout import is_map_file, output_files
from snapcube.storage.cubes.reading import read_stored
from snapcube.storage.cubes.stored import StoredCube, check_shape, missing_wavelengths
from snapcube.storage.cubes.tiff import is_picture
from snapcube.storage.images.tiff import TIFF_SUFFIXES
from snapcube.storage.map_files import is_map
from snapcube.storage.wavelengths import named_wavelengths

__all__ = ["output_files", "read_cube", "read_cube_folder"]

_ARRAY_SUFFIXES = (*ARRAY_SUFFIXES, ".nc", ".nc4")
_CUBE_SUFFIXES = (".hdr", *TIFF_SUFFIXES, *_ARRAY_SUFFIXES)
_KINDS = "ENVI, TIFF, NumPy, MATLAB, HDF5, netCDF or a folder of band images"
_GRID_SLACK_NM = 5.0  # how far a cube's end bands may be held
_LARGEST_UNSCALED = 2.0  # glints take reflectance a little past 1


def read_cube(path: str | Path, wavelengths_nm: np.ndarray | None = None) -> Cube:
    """Read a cube at its own scale. `wavelengths_nm` serves only a file that states none."""
    return _read(Path(path), wavelengths_nm)[0]


def read_cube_folder(
    folder: str | Path, wavelengths_nm: np.ndarray, unstated_nm: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Every cube in and below `folder`, by name, as (B, H, W) float32 on this grid.

    `unstated_nm` are the wavelengths of those that state none.
    A cube of integers, or of values far past 1, is scaled to peak 1.
    """
    folder, grid = Path(folder), np.asarray(wavelengths_nm, np.float32)
    if not folder.is_dir():
        raise SnapcubeError(f"{folder} is not a folder; name the folder that holds the cubes")
    _refuse_recording(folder)
    with reading(folder):
        paths = cubes_in(folder)
    if not paths:
        raise SnapcubeError(
            f"{folder} holds no cubes, and a recording is none; they may be {_KINDS}"
        )
    return {
        name: _on_grid(path, grid, unstated_nm) for name, path in _by_name(paths, folder).items()
    }


def cubes_in(folder: Path) -> list[Path]:
    """Use it inside `reading(folder)`."""
    return list(_find_cubes(folder, set()))


def _refuse_recording(path: Path) -> None:
    if recording_of(path):
        raise SnapcubeError(
            f"{path} is a recording of raw frames, and no cube; `snapcube reconstruct` makes "
            "cubes of it"
        )


def _find_cubes(folder: Path, above: set[Path]) -> Iterator[Path]:
    if folder.resolve() in above or recording_of(folder):  # a link may lead back up
        return
    above = above | {folder.resolve()}
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")]
    files = list(filter(_is_cube_file, entries))
    folders = [entry for entry in entries if entry.is_dir()]
    cubes = files + [cube for entry in folders for cube in _find_cubes(entry, above)]
    sets = band_sets(folder)
    has_bands = sets and not (is_map(sets[0][0]) or _are_previews(sets[0], cubes))
    yield from [folder, *cubes] if has_bands else cubes


def _is_cube_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in _CUBE_SUFFIXES or not path.is_file() or is_map_file(path):
        return False
    # A TIFF that has an ENVI header is read through that.
    return suffix not in TIFF_SUFFIXES or not (is_picture(path) or header_of(path) or is_map(path))


def _are_previews(images: list[Path], cubes: list[Path]) -> bool:
    """Numbered pictures beside cubes are, unless they are grey and named by wavelength."""
    stems = [image.stem for image in images]
    are_bands = named_wavelengths(stems, bare=False) is not None
    is_shared = any(cube.stem in stems for cube in cubes)
    return bool(cubes) and (is_shared or not are_bands or not grey_shape(images[0]))


def _by_name(paths: list[Path], folder: Path) -> dict[str, Path]:
    full = {path: path.relative_to(folder) for path in paths}
    short = {path: name if path.is_dir() else name.with_suffix("") for path, name in full.items()}
    if folder in short:
        short[folder] = Path(folder.resolve().name)
    uses = Counter(short.values())
    return {(name if uses[name] == 1 else full[p]).as_posix(): p for p, name in short.items()}


def _on_grid(path: Path, grid: np.ndarray, unstated_nm: np.ndarray | None) -> np.ndarray:
    cube, integers = _read(path, unstated_nm)
    data = bands_on_grid(cube, grid, path)
    peak = data.max()
    return data / peak if peak > (0 if integers else _LARGEST_UNSCALED) else data


def bands_on_grid(cube: Cube, grid: np.ndarray, path: Path) -> np.ndarray:
    """(B, H, W) float32, of a cube that was read from `path`."""
    known = cube.wavelengths_nm
    if known[0] > grid[0] + _GRID_SLACK_NM or known[-1] < grid[-1] - _GRID_SLACK_NM:
        raise SnapcubeError(
            f"{path} covers {known[0]:g}-{known[-1]:g} nm, but {grid[0]:g}-{grid[-1]:g} nm is "
            "needed; take it out of the folder"
        )
    return Cube(cube.coefficients, _band_weights(known, grid), grid).data


def _band_weights(known: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Interpolate; where the cube's bands are the narrower, average all that fall in a band."""
    points = band_samples(known, grid)
    return resampling_matrix(known, points.ravel()).reshape(*points.shape, -1).mean(1)


def _read(path: Path, unstated_nm: np.ndarray | None) -> tuple[Cube, bool]:
    """The cube, and whether its values are integers."""
    with reading(path):
        stored = _read_stored(path, None if unstated_nm is None else len(unstated_nm))
        if stored.data.ndim != 3:
            raise SnapcubeError(f"{path} is {stored.data.shape}; a cube has three dimensions")
        check_shape(stored.data.shape, path)
        data, missing = stored.packing.unpack(stored.data)
    if (nm := unstated_nm if stored.wavelengths_nm is None else stored.wavelengths_nm) is None:
        raise missing_wavelengths(path)
    if len(data) != len(nm):
        raise SnapcubeError(
            f"{path} has {len(data)} bands for {len(nm)} wavelengths; "
            "store its wavelengths with it, one for each band"
        )
    good = np.broadcast_to(stored.good_bands, len(data))
    good = good if missing is None else good & ~missing.all((1, 2))
    kept = np.flatnonzero(good) if good.any() else np.arange(len(data))
    # Bands may be stored red first, and two detectors may overlap.
    grid, order = np.unique(np.asarray(nm, np.float32)[kept], return_index=True)
    kept, maps, info = kept[order], dict(stored.maps), dict(stored.info)
    if not np.array_equal(kept, range(len(data))):
        data = data[kept]
    if missing is not None:
        maps["valid"] = np.logical_and(maps.get("valid", True), ~missing[kept].any(0))
    with about(path):
        cube = Cube.from_bands(data, grid, stored.quantity, info=info, copy=False, **maps)
    return cube, data.dtype.kind in "iu"


def _read_stored(path: Path, bands: int | None) -> StoredCube:
    suffix = path.suffix.lower()
    if not path.exists():
        raise SnapcubeError(f"{path} does not exist; check the path")
    _refuse_recording(path)
    if path.is_dir():
        return read_band_images(path)
    if suffix not in _ARRAY_SUFFIXES and (header := header_of(path)):
        return read_stored(header, bands, path)
    if suffix in _CUBE_SUFFIXES:
        return read_stored(path, bands)
    raise SnapcubeError(
        f"cannot read a cube from {path}; give {_KINDS}. ENVI needs {path.stem}.hdr beside its data"
    )
