"""ENVI: a text header beside a file of raw values."""

import logging
import math
import re
import textwrap
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import StoredArray, reading
from snapcube.formats.maps import map_path, with_maps
from snapcube.formats.stored import StoredCube, check_size, described, in_nanometres, read_header

logger = logging.getLogger(__name__)

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".hyspex", ".envi")
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}  # of (B, H, W), as stored
# Some programs state wavelengths only in the bands' names, as in "450.0 Nanometers".
_BAND_NAME = re.compile(r"(\d+(?:\.\d+)?) ?(?:[nuµ]m|nanomet|micromet)", re.IGNORECASE)
_LINE = 96  # GDAL stops reading a header at a very long line


def write_envi(
    header: Path,
    values: Path,
    data: np.ndarray,
    wavelengths_nm: np.ndarray | None = None,
    description: str | None = None,
) -> None:
    bands, lines, samples = data.shape
    code = 1 if data.dtype == np.uint8 else 4
    fields: dict[str, object] = {"samples": samples, "lines": lines, "bands": bands}
    fields |= {"file type": "ENVI Standard", "header offset": 0}
    fields |= {"data type": code, "interleave": "bsq", "byte order": 0}
    if wavelengths_nm is not None:
        fields["wavelength units"] = "Nanometers"
        fields["wavelength"] = _braced(", ".join(map(str, wavelengths_nm)))
    if description is not None:
        # ENVI has no escapes: a brace or a line break in someone's text would start a new field.
        fields["snapcube"] = _braced(quote(description, safe='":,[]'))
    header.write_text("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items()))
    with values.open("wb") as file:
        file.write(np.ascontiguousarray(data, "<" + _TYPES[code]).data)


def _braced(text: str) -> str:
    return "{\n " + "\n ".join(textwrap.wrap(text, _LINE, break_on_hyphens=False)) + "}"


def read_envi(path: Path) -> StoredCube:
    """Read a cube by the name of its header, or of its data."""
    named_header = path.suffix.lower() == ".hdr"
    header = path if named_header else _sibling(path, [f"{path.name}.hdr", f"{path.stem}.hdr"])
    fields = _parse(header)
    cube = _read_image(header, fields, None if named_header else path)
    if "snapcube" not in fields:
        return cube
    ours, names = described(cube, unquote("".join(fields["snapcube"].split())), header)
    # Other programs copy unknown fields when they cut bands out, so ENVI's own field wins.
    cube = replace(ours, wavelengths_nm=cube.wavelengths_nm)
    return with_maps(cube, names, lambda name: _find_map(map_path(header, name)), header)


def _find_map(header: Path) -> StoredArray | None:
    if not header.exists():
        return None
    with reading(header):
        fields = _parse(header)
        bands, *sides = (int(fields[key]) for key in ("bands", "lines", "samples"))
    shape = tuple(sides) if bands == 1 else (bands, *sides)
    return StoredArray(shape, np.dtype("f4"), lambda: _read_image(header, fields).data[0])


def _sibling(path: Path, names: list[str]) -> Path:
    """The first of these files beside `path`, in any letter case."""
    for name in names:
        if (exact := path.with_name(name)).is_file():
            return exact
    present = {file.name.lower(): file for file in path.parent.iterdir() if file.is_file()}
    for name in names:
        if name.lower() in present:
            return present[name.lower()]
    raise SnapcubeError(f"{path} has no {names[0]} beside it; ENVI needs both header and data")


def _parse(header: Path) -> dict[str, str]:
    # Spectral Python's reader refuses byte-order marks, other encodings and missing byte orders.
    lines = (line.strip() for line in read_header(header).splitlines())
    remaining = (line for line in lines if line and not line.startswith(";"))
    if not next(remaining, "").upper().startswith("ENVI"):
        raise SnapcubeError(f"{header} is not an ENVI header: its first line must be ENVI")
    fields, key = {}, ""
    for line in remaining:
        # A list may open on the line after its key.
        key, value = (key, line) if line.startswith("{") else line.partition("=")[::2]
        parts = [value.strip()]
        while parts[0].startswith("{") and "}" not in parts[-1]:
            parts.append(next(remaining, "}"))
        fields[" ".join(key.lower().split())] = " ".join(parts).strip("{} ")
    return fields


def _read_image(header: Path, fields: dict[str, str], values: Path | None = None) -> StoredCube:
    names = [header.stem + suffix for suffix in (*DATA_SUFFIXES, "")]
    try:
        data = _read_values(header, fields, values or _sibling(header, names))
        return _interpret(data, fields)
    except KeyError as error:
        raise SnapcubeError(f"{header} lacks the field {error}; add it") from error
    except ValueError as error:
        raise SnapcubeError(f"{header} has a bad field ({error}); correct it") from error


def _read_values(header: Path, fields: dict[str, str], values: Path) -> np.ndarray:
    shape = [int(fields[key]) for key in ("bands", "lines", "samples")]
    check_size(shape, header)
    code, interleave = int(fields["data type"]), fields["interleave"].lower()
    if code not in _TYPES:
        raise ValueError(f"data type {code} is not a real number type")
    if interleave not in _AXES:
        raise ValueError(f"interleave {interleave!r} is not bsq, bil or bip")
    dtype, offset = np.dtype("<" + _TYPES[code]), int(fields.get("header offset", 0))
    needed, size = offset + math.prod(shape) * dtype.itemsize, values.stat().st_size
    if size < needed:
        raise SnapcubeError(
            f"{values} has {size} bytes of {needed}; it is cut short, copy it again"
        )
    if size - needed >= (needed - offset) / 2:
        logger.warning(
            "%s describes only %d of the %d bytes of %s; if the cube looks scrambled, correct "
            "its sizes and data type",
            header,
            needed,
            size,
            values.name,
        )
    flat = np.fromfile(values, dtype, math.prod(shape), offset=offset)
    if int(fields["byte order"]) if "byte order" in fields else _looks_big_endian(flat):
        flat.byteswap(inplace=True)
    axes = _AXES[interleave]
    return flat.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))


def _looks_big_endian(flat: np.ndarray) -> bool:
    """Neighbouring values are alike, but only when their bytes are read in the right order."""
    sample = flat[len(flat) // 2 :][:65_536]
    little, big = (
        np.abs(np.diff(sample.view(f"{order}i{flat.itemsize}").astype(float))).sum()
        for order in "<>"
    )
    return bool(2 * big < little)


def _interpret(data: np.ndarray, fields: dict[str, str]) -> StoredCube:
    def per_band(key: str) -> np.ndarray:
        values = np.array(re.findall(r"[^,;\s]+", fields[key]), float)
        if len(values) != len(data):
            raise ValueError(f"{key} has {len(values)} values for {len(data)} bands")
        return values

    ignored = None
    if fields.get("data ignore value"):
        marker = float(fields["data ignore value"])
        ignored = np.isnan(data) if math.isnan(marker) else data == marker
    if fields.get("data gain values"):
        data = data * per_band("data gain values").astype(np.float32)[:, None, None]
    if fields.get("data offset values"):
        data = data + per_band("data offset values").astype(np.float32)[:, None, None]
    if (scale := float(fields.get("reflectance scale factor") or 0)) > 0:
        data = np.divide(data, scale, dtype=np.float32)
    if ignored is not None:
        data[ignored] = 0

    wavelengths_nm = in_nanometres(per_band("wavelength")) if fields.get("wavelength") else None
    named = _BAND_NAME.findall(fields.get("band names", ""))
    if wavelengths_nm is None and len(named) == len(data):
        wavelengths_nm = in_nanometres(np.array(named, float))
    unit = fields.get("wavelength units", "").lower()
    if unit in ("wavenumber", "ghz", "mhz", "angstroms"):
        raise ValueError(f"wavelength units are {unit}, not nanometers or micrometers")
    if wavelengths_nm is not None and fields.get("bbl") and (good := per_band("bbl") != 0).any():
        data, wavelengths_nm = data[good], wavelengths_nm[good]
    return StoredCube(data, wavelengths_nm, "reflectance" if scale > 0 else "radiance")
