"""Cubes in xarray, and through it in netCDF-4."""

import io
import json
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.storage.arrays import open_arrays
from snapcube.storage.arrays.stored import Arrays, StoredArray

_DESCRIPTION = "snapcube"
_LONG_NAMES = {
    "radiance": "relative spectral radiance",
    "reflectance": "reflectance",
    "uncertainty": "predicted squared error, summed over bands",
    "valid": "false where the spectrum is a guess",
    "parallax": "pixels for each step of the array",
}


def data_array(data: np.ndarray, maps: dict[str, np.ndarray], description: str) -> Any:
    """The maps are coordinates, so that they follow each crop."""
    saved, (_, height, width) = json.loads(description), data.shape
    quantity, info = saved["quantity"], saved["info"]
    maps = {"valid": np.ones((height, width), bool)} | maps  # so that any cubes can be stacked
    wavelength = {"units": "nm", "standard_name": "radiation_wavelength"}
    coordinates = {
        "wavelength": ("wavelength", saved["wavelengths_nm"], wavelength),
        "y": ("y", np.arange(height), {"long_name": "row, from the top"}),
        "x": ("x", np.arange(width), {"long_name": "column, from the left"}),
        **{
            name: (("y", "x"), each, {"long_name": _LONG_NAMES[name]})
            for name, each in maps.items()
        },
    }
    attributes = {
        key: _attribute(value) for key, value in info.items() if _is_attribute(key, value)
    }
    attributes |= {"units": "1", "long_name": _LONG_NAMES[quantity], "quantity": quantity}
    attributes |= {"flags": " ".join(info.get("flags", ())), _DESCRIPTION: description}
    axes = "wavelength", "y", "x"
    return _extra("xarray").DataArray(data, coordinates, axes, quantity, attributes)


def write_netcdf(path: Path, data: np.ndarray, maps: dict[str, np.ndarray], text: str) -> None:
    """It is made in memory, since HDF5 crashes the process when a disk fills."""
    dataset, memory = data_array(data, maps, text).to_dataset(), io.BytesIO()
    # Given memory, the `to_netcdf` of Python 3.10's xarray would write netCDF-3.
    with _extra("h5netcdf").File(memory, "w") as file:
        dataset.dump_to_store(_extra("xarray").backends.H5NetCDFStore(file))
    path.write_bytes(memory.getbuffer())


def saved_description(path: Path) -> str | None:
    with open_arrays(path) as arrays:
        found = (
            each.attributes.get(_DESCRIPTION) for each in arrays.values() if len(each.shape) > 2
        )
        return next((str(text) for text in found if text is not None), None)


def upright(arrays: Arrays) -> Arrays:
    """With rows before columns. xarray may have swapped the axes before it saved them."""
    return {
        name: StoredArray.of(each.load().T) if each.dimensions == ("x", "y") else each
        for name, each in arrays.items()
    }


def _is_attribute(key: str, value: Any) -> bool:
    """Readers act on these names. All of `info` is in the description anyway."""
    acted_on = "_", "valid_", "scale_factor", "add_offset", "missing_value", "coordinates", "dtype"
    return (
        key.isidentifier() and key.islower() and not key.startswith(acted_on) and value is not None
    )


def _attribute(value: Any) -> str | float:
    """netCDF has only text and numbers."""
    if isinstance(value, str):
        return value if value.isprintable() else json.dumps(value)
    is_number = isinstance(value, float) or (type(value) is int and abs(value) < 2**63)
    return value if is_number else json.dumps(value)


def _extra(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise SnapcubeError(f"that needs {name}; install snapcube's xarray extra") from error
