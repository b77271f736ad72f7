"""Cubes in files of named arrays: NumPy, MATLAB and HDF5."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import read_arrays
from snapcube.formats.stored import (
    StoredCube,
    bands_first,
    described,
    in_nanometres,
    read_header,
    uncertainty_path,
)

_CUBE_NAMES = ("data", "cube", "hsi", "img", "rad", "radiance", "ref", "reflectance", "truth", "gt")
_GRID_NAMES = (
    *("wavelengths_nm", "wavelength_nm", "wavelengths", "wavelength", "wave", "waves"),
    *("wl", "wvl", "lambda", "lam", "nm", "bands"),
)


def description_path(npy: Path) -> Path:
    return npy.with_name(f"{npy.name}.json")


def write_npz(path: Path, cube: StoredCube, description: str) -> None:
    arrays = {
        "data": cube.data,
        "wavelengths_nm": cube.wavelengths_nm,
        "uncertainty": cube.uncertainty,
        "snapcube": np.array(description),
    }
    with path.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})  # type: ignore[arg-type]


def write_npy(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:  # Given a name, NumPy would add .npy to one that ends in .NPY.
        np.save(file, array)


def read_array_cube(path: Path, bands: int | None) -> StoredCube:
    """`bands` tells the axes apart in a file that has no wavelengths."""
    arrays = {name.lower(): array for name, array in read_arrays(path).items()}
    if "snapcube" in arrays and "data" in arrays:
        cube = StoredCube(arrays["data"], uncertainty=arrays.get("uncertainty"))
        return described(cube, str(arrays["snapcube"]), path)[0]
    if path.suffix.lower() == ".npy" and description_path(path).exists():
        return _read_our_npy(path, *arrays.values())

    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu"}
    grids = {name: a for name, a in numeric.items() if a.size > 1 and a.size in a.shape}
    grid = _named(grids, _GRID_NAMES)
    data = _find_cube(numeric, bands if grid is None else grid.size, path)
    return StoredCube(data, None if grid is None else in_nanometres(grid))


def _read_our_npy(path: Path, data: np.ndarray) -> StoredCube:
    cube, has_uncertainty = described(StoredCube(data), read_header(description_path(path)), path)
    if has_uncertainty and (companion := uncertainty_path(path)).exists():
        (uncertainty,) = read_arrays(companion).values()
        return replace(cube, uncertainty=uncertainty)
    return cube


def _find_cube(arrays: dict[str, np.ndarray], bands: int | None, path: Path) -> np.ndarray:
    squeezed = {name: a.squeeze() if a.ndim > 3 else a for name, a in arrays.items()}
    cubes = {name: array for name, array in squeezed.items() if array.ndim == 3}
    if not cubes:
        raise SnapcubeError(f"{path} holds no three-dimensional array; give a file with a cube")
    cubes = {name: array for name, array in cubes.items() if bands in array.shape} or cubes
    cube = next(iter(cubes.values())) if len(cubes) == 1 else _named(cubes, _CUBE_NAMES)
    if cube is None:
        raise SnapcubeError(f"{path} holds several cubes ({', '.join(cubes)}); name one 'cube'")
    return bands_first(cube, bands, path)


def _named(arrays: dict[str, np.ndarray], names: tuple[str, ...]) -> np.ndarray | None:
    """The one array with the earliest of these names, in whatever HDF5 group."""
    for wanted in names:
        found = [array for name, array in arrays.items() if name.rpartition("/")[2] == wanted]
        if len(found) == 1:
            return found[0]
    return None
