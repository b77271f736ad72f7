"""Cubes in files of named arrays: NumPy, MATLAB and HDF5."""

import math
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import StoredArray, open_arrays, reading, save_arrays
from snapcube.formats.arrays import check_size as check_bytes
from snapcube.formats.maps import map_path, with_maps
from snapcube.formats.stored import (
    MAX_BANDS,
    MAX_HEADER_BYTES,
    StoredCube,
    bands_first,
    check_size,
    described,
    in_nanometres,
    read_header,
)

_CUBE_NAMES = ("data", "cube", "hsi", "img", "rad", "radiance", "ref", "reflectance", "truth", "gt")
_GRID_NAMES = (
    *("wavelengths_nm", "wavelength_nm", "wavelengths", "wavelength", "wave", "waves"),
    *("wl", "wvl", "lambda", "lam", "nm", "bands"),
)


def description_path(npy: Path) -> Path:
    return npy.with_name(f"{npy.name}.json")


def write_npz(path: Path, cube: StoredCube, description: str) -> None:
    arrays = {"data": cube.data, "wavelengths_nm": cube.wavelengths_nm, **cube.maps}
    save_arrays(path, arrays | {"snapcube": np.array(description)})


def write_npy(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:  # Given a name, NumPy would add .npy to one that ends in .NPY.
        np.save(file, array)


def read_array_cube(path: Path, bands: int | None) -> StoredCube:
    """`bands` tells the axes apart in a file that has no wavelengths. Only the cube is read."""
    with open_arrays(path) as stored:
        arrays = {name.lower(): array for name, array in stored.items()}
        if "snapcube" in arrays and "data" in arrays:
            return _read_our_npz(path, arrays)
        if path.suffix.lower() == ".npy" and description_path(path).exists():
            return _read_our_npy(path, _load(path, *arrays.values()))

        numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu"}
        grid = _find_wavelengths(numeric)
        bands = bands if grid is None else grid.size
        data = _load(path, _find_cube(numeric, bands, path))
    data = bands_first(data.squeeze() if data.ndim > 3 else data, bands, path)
    return StoredCube(data, None if grid is None else in_nanometres(grid))


def _load(path: Path, array: StoredArray) -> np.ndarray:
    check_size(sorted(array.shape) if len(array.shape) > 2 else (1, *array.shape), path)
    check_bytes(path, array.nbytes)
    return array.load()


def _read_our_npz(path: Path, arrays: dict[str, StoredArray]) -> StoredCube:
    check_bytes(path, arrays["snapcube"].nbytes, 4 * MAX_HEADER_BYTES)  # NumPy's text is UTF-32
    cube = StoredCube(_load(path, arrays["data"]))
    return with_maps(*described(cube, str(arrays["snapcube"].load()), path), arrays.get, path)


def _read_our_npy(path: Path, data: np.ndarray) -> StoredCube:
    def find(name: str) -> StoredArray | None:
        if not (file := map_path(path, name)).exists():
            return None
        with reading(file):
            (array,) = opened.enter_context(open_arrays(file)).values()
        return array

    cube, names = described(StoredCube(data), read_header(description_path(path)), path)
    with ExitStack() as opened:
        return with_maps(cube, names, find, path)


def _find_wavelengths(arrays: dict[str, StoredArray]) -> np.ndarray | None:
    lists = {
        name: array
        for name, array in arrays.items()
        if 1 < math.prod(array.shape) == max(array.shape) <= MAX_BANDS
    }
    sides = {side for array in arrays.values() if len(array.shape) > 2 for side in array.shape}
    alike = [a for name, a in lists.items() if "wavelength" in name and max(a.shape) in sides]
    grid = _named(lists, _GRID_NAMES) or (alike[0] if len(alike) == 1 else None)
    return None if grid is None else grid.load()


def _find_cube(arrays: dict[str, StoredArray], bands: int | None, path: Path) -> StoredArray:
    cubes = {
        name: array
        for name, array in arrays.items()
        if 3 in (len(array.shape), sum(side != 1 for side in array.shape))
    }
    if not cubes:
        raise SnapcubeError(
            f"{path} holds no three-dimensional array; save the cube as a variable of its own, "
            "outside any struct"
        )
    cubes = {name: array for name, array in cubes.items() if bands in array.shape} or cubes
    cube = next(iter(cubes.values())) if len(cubes) == 1 else _named(cubes, _CUBE_NAMES)
    if cube is None:
        names = ", ".join(map(repr, cubes))[:200]
        raise SnapcubeError(f"{path} holds several cubes ({names}); name one 'cube'")
    return cube


def _named(arrays: dict[str, StoredArray], names: tuple[str, ...]) -> StoredArray | None:
    """The one array with the earliest of these names, in whatever HDF5 group."""
    for wanted in names:
        found = [array for name, array in arrays.items() if name.rpartition("/")[2] == wanted]
        if len(found) == 1:
            return found[0]
    return None
