"""Reading a cube's file, with the description and the maps of one that snapcube saved."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from PIL import Image
from tifffile import TiffFile

from snapcube.core.errors import SnapcubeError
from snapcube.storage.arrays import check_size, open_arrays, open_npy, reading, signature
from snapcube.storage.arrays.stored import Arrays, StoredArray
from snapcube.storage.cubes import envi, netcdf, tiff
from snapcube.storage.cubes.array_cubes import load_cube, read_array_cube
from snapcube.storage.cubes.envi_headers import read_fields
from snapcube.storage.cubes.layout import FORMAT_VERSION, MAP_TYPES, description_file, map_path
from snapcube.storage.cubes.stored import MAX_HEADER_BYTES, StoredCube
from snapcube.storage.images.tiff import TIFF_SUFFIXES, open_tiff
from snapcube.storage.text import read_text


class Description(NamedTuple):
    """What snapcube saves with a cube, in every format."""

    wavelengths_nm: np.ndarray
    quantity: str
    info: dict[str, Any]
    maps: list[str]


def read_stored(path: Path, bands: int | None, values: Path | None = None) -> StoredCube:
    """Use it inside `reading(path)`. `values` is an ENVI header's data, if the user named that."""
    saved, is_tiff = read_description(path), path.suffix.lower() in TIFF_SUFFIXES
    if path.suffix.lower() == ".hdr":
        cube = envi.read_envi(path, values, read_stored)
        return _restored(path, cube, saved, _map_files(path, saved)) if saved else cube
    if not saved:
        return tiff.read_tiff(path, bands) if is_tiff else read_array_cube(path, bands)
    if path.suffix.lower() == ".nc":  # xarray may have cut or turned it since
        cube = read_array_cube(path, len(saved.wavelengths_nm))
        with open_arrays(path) as arrays:
            return _restored(path, cube, saved, netcdf.upright(arrays))
    with ExitStack() as opened:
        if is_tiff:
            arrays = tiff.saved_arrays(opened.enter_context(open_tiff(path)))
        elif signature(path).startswith(b"PK"):
            arrays = opened.enter_context(open_arrays(path))
        else:
            arrays = _map_files(path, saved) | {"data": open_npy(path)}
        return _restored(path, StoredCube(load_cube(path, arrays["data"])), saved, arrays)


def read_description(path: Path) -> Description | None:
    """None for another program's file. The cube's values are not read, and may be lost."""
    with reading(path):
        if (text := _description_text(path)) is None:
            return None
    try:
        saved = json.loads(text)
        if saved["snapcube_format"] > FORMAT_VERSION:
            raise SnapcubeError(f"{path} was saved by a newer snapcube; upgrade to read it")
        nm = np.array(saved["wavelengths_nm"], float).ravel()
        maps = [name for name in MAP_TYPES if saved.get(f"has_{name}")]
        return Description(nm, saved["quantity"], dict(saved["info"]), maps)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise SnapcubeError(f"the metadata of {path} is damaged; restore the file") from error


def _description_text(path: Path) -> str | None:
    file = description_file(path)
    suffix = file.suffix.lower()
    if suffix == ".json" and file.exists():
        return read_text(file)
    if suffix == ".hdr":
        text = read_fields(file).get("snapcube")
        return text and unquote(text.replace(" ", ""))
    if suffix in TIFF_SUFFIXES:
        with TiffFile(path) as opened:
            return tiff.saved_description(opened)
    if suffix == ".nc":
        return netcdf.saved_description(path)
    if suffix == ".png":
        with Image.open(path) as picture:
            return picture.info.get("snapcube")
    if signature(path).startswith(b"PK"):
        with open_arrays(path) as arrays:
            if "snapcube" in arrays and "data" in arrays:
                check_size(path, arrays["snapcube"].nbytes, 4 * MAX_HEADER_BYTES)  # in UTF-32
                return str(arrays["snapcube"].load())
    return None


def _map_files(path: Path, saved: Description) -> Arrays:
    """Those that are still there, in a format that holds one array a file."""
    arrays = {}
    for name in saved.maps:
        if (file := map_path(path, name)).exists():
            with reading(file):
                arrays[name] = open_npy(file) if file.suffix.lower() == ".npy" else _envi_map(file)
    return arrays


def _envi_map(header: Path) -> StoredArray:
    bands, *sides = envi.shape_of(read_fields(header))
    shape, dtype = tuple(sides) if bands == 1 else (bands, *sides), np.dtype("f4")
    return StoredArray(shape, dtype, lambda: envi.read_envi(header, None, read_stored).data[0])


def _restored(path: Path, cube: StoredCube, saved: Description, arrays: Arrays) -> StoredCube:
    shape, info = cube.data.shape[1:], saved.info
    maps = {name: _map(path, name, arrays[name], shape) for name in saved.maps if name in arrays}
    # Other programs copy a cube without its valid map. It must not pass for sound.
    if "valid" in saved.maps and "valid" not in arrays:
        maps["valid"] = np.zeros(shape, bool)
        info = info | {"flags": [*info.get("flags", ()), "valid_map_lost"]}
    cube = cube._replace(quantity=saved.quantity, info=info, maps=maps)
    # They also copy unknown fields when they cut bands out, so ENVI's own wavelengths win.
    if cube.wavelengths_nm is None:
        return cube._replace(wavelengths_nm=saved.wavelengths_nm)
    unlit = envi.unlit_bands(cube.wavelengths_nm, info)  # listed as bad only for other programs
    return cube._replace(good_bands=unlit | cube.good_bands)


def _map(path: Path, name: str, stored: StoredArray, shape: tuple[int, ...]) -> np.ndarray:
    problem = f"is {stored.shape} {stored.dtype.name}, and not {shape} numbers"
    if stored.shape == shape and stored.dtype.kind in "bfiu":
        values = stored.load()
        # Bytes, since a damaged boolean can hold any.
        numbers = values.view(np.uint8) if values.dtype == bool else values
        if name != "valid" or ((numbers == 0) | (numbers == 1)).all():
            return values
        problem = "holds values other than 0 and 1"
    raise SnapcubeError(f"the {name} map of {path} {problem}; restore it, or remove it")
