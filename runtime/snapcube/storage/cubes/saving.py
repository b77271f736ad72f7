"""Saving a cube in the format that its suffix names."""

import base64
import io
import json
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, PngImagePlugin

from snapcube.core.errors import SnapcubeError
from snapcube.storage.arrays import save_arrays
from snapcube.storage.atomic import atomic_paths, refuse_existing
from snapcube.storage.cubes import envi, layout, netcdf, tiff

if TYPE_CHECKING:
    from snapcube.cube import Cube

Maps = dict[str, np.ndarray]


def refuse_taken(path: Path, overwrite: bool) -> None:
    """Raise if saving would replace anything unasked. `overwrite` asks only for this cube."""
    for file in (files := layout.output_files(path)):
        refuse_existing(file, overwrite)
        if layout.map_named_by(file) and file.is_file() and not layout.is_map_file(file):
            raise SnapcubeError(f"{file} is no map of {path}, but has the name of one; rename it")
    # x.HDR would share x.img with x.hdr, and x.hdr could be read with either x.img or x.IMG.
    for file in files[:2] if path.suffix.lower() in layout.ENVI_SUFFIXES else ():
        for letters in product(*({letter.lower(), letter.upper()} for letter in file.suffix)):
            twin = file.with_suffix("".join(letters))
            if twin.exists() and not (file.exists() and twin.samefile(file)):
                raise SnapcubeError(f"{twin} would pass for {file.name}; choose another name")


def save_cube(cube: "Cube", path: Path, overwrite: bool = False) -> None:
    refuse_taken(path, overwrite)
    is_picture = path.suffix.lower() == ".png"
    maps = {name: each for name, each in cube.maps.items() if name == "valid" or not is_picture}
    description, written = _describe(cube, maps), layout.output_files(path, maps)
    stale = [file for file in layout.output_files(path) if file not in written]
    with atomic_paths(written, overwrite, stale) as files:
        _write(cube, maps, description, files)


def to_xarray(cube: "Cube") -> Any:
    """What a netCDF file of it holds, in arrays of its own."""
    return netcdf.data_array(cube.data, cube.maps, _describe(cube, cube.maps)).copy()


def _describe(cube: "Cube", maps: Maps) -> str:
    """The one-line ASCII JSON that goes with a cube in every format."""
    description = {
        "snapcube_format": layout.FORMAT_VERSION,
        "wavelengths_nm": [float(str(nm)) for nm in cube.wavelengths_nm],  # without float32's noise
        "quantity": cube.quantity,
        **{f"has_{name}": name in maps for name in layout.MAP_TYPES},
        "info": cube.info,
    }
    try:
        return json.dumps(description, default=_plain)
    except (TypeError, ValueError) as error:
        raise SnapcubeError(f"cannot save the cube's info: {error}; use JSON's types") from error


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _write(cube: "Cube", maps: Maps, description: str, files: list[Path]) -> None:
    first, nm = files[0], cube.wavelengths_nm
    suffix = first.suffix.lower()
    # ENVI has no booleans, and few programs read TIFF's.
    numbers = {name: m.astype(np.uint8) if m.dtype == bool else m for name, m in maps.items()}
    if suffix == ".png":
        _write_png(first, cube, maps.get("valid"), description)
    elif suffix == ".hdr":
        envi.write_envi(first, files[1], cube.data, envi.cube_fields(nm, cube.info, description))
        for header, data, values in zip(files[2::2], files[3::2], numbers.values(), strict=True):
            envi.write_envi(header, data, values[None], {})
    elif suffix == ".npy":
        files[1].write_text(description + "\n")
        for path, values in zip([first, *files[2:]], [cube.data, *maps.values()], strict=True):
            with path.open("wb") as file:  # given a name, NumPy would add .npy to one in .NPY
                np.save(file, values)
    elif suffix == ".nc":
        netcdf.write_netcdf(first, cube.data, maps, description)
    elif suffix == ".npz":
        arrays = {"data": cube.data, "wavelengths_nm": nm, **maps}
        save_arrays(first, arrays | {"snapcube": np.array(description)})
    else:
        tiff.write_tiff(first, cube.data, nm, numbers, description)


def _write_png(path: Path, cube: "Cube", valid: np.ndarray | None, description: str) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("snapcube", description)
    if valid is not None:  # as text: transparency would give readers a fourth channel
        Image.fromarray(valid).save(mask := io.BytesIO(), "PNG")
        text.add_text("snapcube_valid", base64.b64encode(mask.getvalue()))
    text.add(b"sRGB", b"\0")  # so that it never passes for linear views
    Image.fromarray(cube.rgb()).save(path, pnginfo=text, compress_level=1)
