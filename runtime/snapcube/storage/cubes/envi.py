"""ENVI: a text header beside a file of raw values."""

import gzip
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from snapcube.colour import display_bands
from snapcube.core.errors import SnapcubeError
from snapcube.storage.arrays import check_size, signature
from snapcube.storage.arrays.stored import MOST_DEFLATION
from snapcube.storage.cubes.envi_headers import data_file, read_fields
from snapcube.storage.cubes.stored import MAX_VALUES, StoredCube, check_shape
from snapcube.storage.images.tiff import TIFF_SUFFIXES
from snapcube.storage.wavelengths import listed_wavelengths, wavelengths_in

_NO_CUBE = re.compile(r"library|classification|meta|virtual|hdf|netcdf|jpeg", re.IGNORECASE)
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}  # of (B, H, W), as stored
_LINE = 96  # GDAL stops reading a header at a very long line
_BLOCK_BYTES = 4096  # some programs pad a file to a whole block


def write_envi(header: Path, values: Path, data: np.ndarray, more_fields: dict[str, str]) -> None:
    bands, lines, samples = data.shape
    code = 1 if data.dtype == np.uint8 else 4
    fields: dict[str, object] = {"samples": samples, "lines": lines, "bands": bands}
    fields |= {"file type": "ENVI Standard", "header offset": 0}
    fields |= {"data type": code, "interleave": "bsq", "byte order": 0, **more_fields}
    header.write_text("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items()))
    with values.open("wb") as file:
        file.write(np.ascontiguousarray(data, "<" + _TYPES[code]).data)


def cube_fields(nm: np.ndarray, info: dict[str, Any], description: str) -> dict[str, str]:
    """Those that a cube's header has, and a map's has not."""
    fields = {"wavelength units": "Nanometers", "wavelength": _braced(", ".join(map(str, nm)))}
    if (widths := _band_widths(nm, info)) is not None:
        fields["fwhm"] = _braced(", ".join(f"{width:g}" for width in widths))
    fields["default bands"] = _braced(", ".join(map(str, display_bands(nm) + 1)))
    if (unlit := unlit_bands(nm, info)).any():
        fields["bbl"] = _braced(", ".join(np.where(unlit, "0", "1")))
    # ENVI has no escapes: a brace or a line break in someone's text would start a new field.
    return fields | {"snapcube": _braced(quote(description, safe='":,[]'))}


def _band_widths(nm: np.ndarray, info: dict[str, Any]) -> np.ndarray | None:
    """Those of the header that the cube came from, or else the step to the nearest band."""
    stated = dict(info.get("fwhm_nm", ()))
    if all(centre in stated for centre in nm.tolist()):
        return np.array([stated[centre] for centre in nm.tolist()], float)
    steps = np.diff(nm.astype(float)).round(3)
    return np.minimum(np.r_[steps[:1], steps], np.r_[steps, steps[-1:]]) if len(steps) else None


def _braced(text: str) -> str:
    return "{\n " + "\n ".join(textwrap.wrap(text, _LINE, break_on_hyphens=False)) + "}"


def unlit_bands(wavelengths_nm: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    listed = np.asarray(info.get("unlit_bands_nm", ()), np.float32)
    return np.isin(wavelengths_nm.astype(np.float32), listed)


def shape_of(fields: dict[str, str]) -> list[int]:
    return [int(fields[key]) for key in ("bands", "lines", "samples")]


def read_envi(
    header: Path, values: Path | None, read_tiff: Callable[[Path, int], StoredCube]
) -> StoredCube:
    """`values` is the data file, where the user has named it. A header may describe a TIFF."""
    fields = read_fields(header)
    try:
        check_shape(shape := shape_of(fields), header)
        if _NO_CUBE.search(kind := fields.get("file type", "")):
            raise SnapcubeError(
                f"{header} has the file type {kind[:40]}; name a cube's own file, or save it as "
                "ENVI Standard"
            )
        values = values or data_file(header, fields)
        if values.suffix.lower() in TIFF_SUFFIXES:
            cube = read_tiff(values, shape[0])
        else:
            cube = StoredCube(_read_values(header, fields, shape, values))
        if list(cube.data.shape) != shape:
            raise ValueError(f"its sizes are not those of {values.name}, {cube.data.shape}")
        return _interpret(cube, fields, header)
    except KeyError as error:
        raise SnapcubeError(f"{header} lacks the field {error}; add it") from error
    except ValueError as error:
        raise SnapcubeError(f"{header} has a bad field ({error}); correct it") from error


def _read_values(header: Path, fields: dict[str, str], shape: list[int], path: Path) -> np.ndarray:
    def skipped(key: str, default: str = "0") -> list[int]:
        counts = [int(word) for word in _words(fields.get(key) or default)]
        if min(counts) < 0 or (len(counts) != len(_words(default)) and any(counts)):
            raise ValueError(f"{key} must be {len(_words(default))} counts of bytes")
        return counts

    code, interleave = int(fields["data type"]), fields["interleave"].lower()
    if code not in _TYPES:
        raise ValueError(f"data type {code} is not a real number type")
    if interleave not in _AXES:
        raise ValueError(f"interleave {interleave!r} is not bsq, bil or bip")
    dtype, axes = np.dtype("<" + _TYPES[code]), _AXES[interleave]
    sides = [shape[axis] for axis in axes]
    # A major frame is one step along the slowest axis, and a minor one along the next.
    major, minor = (skipped(f"{size} frame offsets", "0, 0") for size in ("major", "minor"))
    row = sides[2] * dtype.itemsize + sum(minor)
    plane, start = sides[1] * row + sum(major), skipped("header offset")[0]
    check_size(header, start + sides[0] * plane, 8 * MAX_VALUES + _BLOCK_BYTES)
    raw = _read_exactly(header, fields, path, start, sides[0] * plane, shape)
    data = np.ndarray(sides, dtype, raw, major[0] + minor[0], (plane, row, dtype.itemsize))
    if int(fields["byte order"]) if "byte order" in fields else _looks_big_endian(data.ravel()):
        data.byteswap(inplace=True)
    return data.transpose(np.argsort(axes))


def _read_exactly(
    header: Path, fields: dict[str, str], path: Path, start: int, count: int, shape: list[int]
) -> np.ndarray:
    """`count` bytes from `start`, after which the file must end."""
    size, is_declared = path.stat().st_size, fields.get("file compression", "0") != "0"
    is_gzip = signature(path)[:3] == b"\x1f\x8b\x08" and (is_declared or size != start + count)
    found = 0
    if start + count <= size * (MOST_DEFLATION if is_gzip else 1):
        with gzip.open(path) if is_gzip else path.open("rb") as file:
            file.seek(start)
            found = file.readinto((raw := np.empty(count, np.uint8)).data)
            rest = file.read(_BLOCK_BYTES)
        # Blanks are padding, unless they are as many as further bands, lines or samples take.
        is_more = any(len(rest) % (count // side) == 0 for side in shape)
        is_padding = len(rest) < _BLOCK_BYTES and not (rest.strip(b"\0\r\n\x1a ") or is_more)
        if found == count and (not rest or is_padding):
            return raw
    held = f"unpacks to {'more' if found == count else 'fewer'}" if is_gzip else f"has {size}"
    remedy = "" if found == count else "if it is cut short, copy it again, or else "
    raise SnapcubeError(
        f"{header} describes {start + count} bytes, but {path.name} {held}; {remedy}correct the "
        "header's samples, lines, bands, data type, offsets, file type or file compression"
    )


def _words(text: str) -> list[str]:
    return re.findall(r"[^,;\s]+", text)


def _looks_big_endian(flat: np.ndarray) -> bool:
    """Neighbouring values are alike, but only when their bytes are read in the right order."""
    sample = flat[len(flat) // 2 :][:65_536]
    little, big = (
        np.abs(np.diff(sample.view(f"{order}i{flat.itemsize}").astype(float))).sum()
        for order in "<>"
    )
    return bool(2 * big < little)


def _interpret(cube: StoredCube, fields: dict[str, str], header: Path) -> StoredCube:
    """What the header says wins over what a TIFF says of itself."""

    def per_band(key: str, default: Any = None) -> Any:
        if not fields.get(key):
            return default
        values = np.array(_words(fields[key]), float)
        if len(values) != len(cube.data):
            raise ValueError(f"{key} has {len(values)} values for {len(cube.data)} bands")
        return values

    factor = max(float(fields.get("reflectance scale factor") or 0), 0)
    packing = cube.packing._replace(
        scale=np.divide(per_band("data gain values", cube.packing.scale), factor or 1),
        offset=np.divide(per_band("data offset values", cube.packing.offset), factor or 1),
        no_data=(*cube.packing.no_data, *map(float, _words(fields.get("data ignore value", "")))),
    )
    unit, names = fields.get("wavelength units", ""), fields.get("band names", "").split(",")
    nm = listed_wavelengths(per_band("wavelength", ()), unit, header)
    widths = _words(fields.get("fwhm", ""))
    if nm is not None and len(widths) == len(nm):
        with suppress(ValueError):  # the values do not depend on them
            in_nm = (np.array(widths, float) * nm / per_band("wavelength")).round(3)
            if (np.isfinite(in_nm) & (in_nm > 0)).all():
                cube = cube._replace(info={"fwhm_nm": np.c_[np.float32(nm), in_nm].tolist()})
    if nm is None and len(names) == len(cube.data):
        nm = wavelengths_in(names, f"band ({unit})", header)
    good = per_band("bbl", np.ones(len(cube.data))) != 0
    quantity = "reflectance" if factor else cube.quantity
    nm = cube.wavelengths_nm if nm is None else nm
    return cube._replace(wavelengths_nm=nm, quantity=quantity, packing=packing, good_bands=good)
