"""The stream's messages: a length, a JSON header, then arrays. docs/streaming.md has the format."""

import base64
import json
import math
import struct
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import cv2
import numpy as np

from snapcube.backends import to_host
from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.storage.cubes.stored import MAX_BANDS

VERSION = 1
_LENGTH = struct.Struct("<I")
_ALIGNMENT = 16
_TYPES = {"float16": "<f2", "float32": "<f4"}


class StreamedCube(Cube):
    """With the maps that the client asked the service for."""

    indices: Mapping[str, np.ndarray] = MappingProxyType({})
    """(H, W) float32 by each index's name. NaN where a pixel is not valid, or it is not defined."""
    classes: np.ndarray | None = None
    """(H, W) int16: a pixel's place in `class_areas`, or -1 for none of them."""
    class_areas: Mapping[str, int] = MappingProxyType({})
    """The pixels of each class, then of "none of them" and of "not valid"."""


def pack(header: dict[str, Any], *payloads: np.ndarray) -> bytes:
    text = json.dumps({"snapcube_stream": VERSION, **header}).encode()
    text += b" " * (-(_LENGTH.size + len(text)) % _ALIGNMENT)
    parts = (np.ascontiguousarray(payload).data for payload in payloads)
    return b"".join([_LENGTH.pack(len(text)), text, *parts])


def unpack(message: bytes) -> tuple[dict[str, Any], memoryview]:
    end = _LENGTH.size + _LENGTH.unpack_from(message)[0]
    header = json.loads(message[_LENGTH.size : end])
    if header["snapcube_stream"] != VERSION:
        raise SnapcubeError(
            f"the server streams format {header['snapcube_stream']}, and this snapcube reads "
            f"format {VERSION}; install the same version on both"
        )
    return header, memoryview(message)[end:]


def encode_cube(cube: Cube, dtype: str = "float16") -> bytes:
    planes = to_host(cube.coefficients)
    is_bands = np.array_equal(cube.basis, np.eye(len(cube.basis)))
    header = {
        "dtype": dtype,
        "shape": planes.shape,
        "basis": None if is_bands else cube.basis.tolist(),
        "wavelengths_nm": cube.wavelengths_nm.tolist(),
        "quantity": cube.quantity,
        "has_uncertainty": cube.uncertainty is not None,
        "info": cube.info,
    }
    # Readers take all that follows the uncertainty for planes, so these ride in the header.
    if (valid := cube.maps.get("valid")) is not None:
        header["valid"] = _as_text(np.packbits(valid))
    if cube.parallax is not None:
        header["parallax"] = _as_text(_converted(cube.parallax, dtype))
    # Squared errors are too small for float16. Coming first, they are always aligned.
    uncertainty = [] if cube.uncertainty is None else [cube.uncertainty]
    asked = []  # only a client that knows of these gets them
    if isinstance(cube, StreamedCube) and cube.indices:
        header["indices"], asked = list(cube.indices), list(cube.indices.values())
    if isinstance(cube, StreamedCube) and cube.classes is not None:
        header["classes"] = list(cube.class_areas.items())
        asked.append(cube.classes)
    return pack(header, *uncertainty, _converted(planes, dtype), *asked)


def decode_cube(message: bytes) -> StreamedCube:
    try:
        header, payload = unpack(message)
        shape = header["shape"]

        def take(dtype: str, sides: list[int]) -> np.ndarray:
            nonlocal payload
            values = np.frombuffer(payload, dtype, math.prod(sides)).reshape(sides)
            payload = payload[values.nbytes :]
            return values

        uncertainty = take("<f4", shape[1:]).copy() if header["has_uncertainty"] else None
        planes = _converted(take(_TYPES[header["dtype"]], shape), "float32")
        if len(planes) > MAX_BANDS:
            raise ValueError("too many bands")
        basis = np.eye(len(planes)) if header["basis"] is None else header["basis"]
        facts = header["wavelengths_nm"], header["quantity"], uncertainty, header["info"]
        planes = np.require(planes, requirements="W")
        cube = StreamedCube(planes, basis, *facts, **_header_maps(header))
        if names := header.get("indices"):
            cube.indices = {name: take("<f4", shape[1:]).copy() for name in names}
        if areas := header.get("classes"):
            cube.classes, cube.class_areas = take("<i2", shape[1:]).copy(), dict(areas)
        if len(payload):
            raise ValueError("there is more than the header says")
        return cube
    except (KeyError, TypeError, ValueError, struct.error, cv2.error) as error:
        raise SnapcubeError("the server sent something that is no cube; check the URL") from error


def _header_maps(header: dict[str, Any]) -> dict[str, Any]:
    maps, shape = {}, header["shape"][1:]
    if "valid" in header:
        bits, count = np.frombuffer(base64.b64decode(header["valid"]), np.uint8), math.prod(shape)
        if len(bits) != math.ceil(count / 8):  # unpacking would fill in what is missing
            raise ValueError("the bits do not fit the shape")
        maps["valid"] = np.unpackbits(bits, count=count).view(bool).reshape(shape)
    if "parallax" in header:
        maps["parallax"] = _floats(base64.b64decode(header["parallax"]), header["dtype"], shape)
    return maps


def _as_text(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _floats(content: bytes | memoryview, dtype: str, shape: list[int]) -> np.ndarray:
    return _converted(np.frombuffer(content, _TYPES[dtype]).reshape(shape), "float32")


def _converted(planes: np.ndarray, dtype: str) -> np.ndarray:
    """Between float32 and float16. OpenCV does it six times as fast as NumPy."""
    if planes.dtype == dtype or planes.size <= 4:  # OpenCV would take so few for a scalar
        return planes.astype(dtype, copy=False)
    rows, to_half = planes.reshape(-1, planes.shape[-1]), dtype == "float16"
    if hasattr(cv2, "convertFp16"):  # OpenCV 4, which keeps halves in int16
        rows = cv2.convertFp16(rows if to_half else rows.view(np.int16)).view(dtype)
    else:
        rows = cv2.add(rows, 0.0, dtype=cv2.CV_16F if to_half else cv2.CV_32F)
    return rows.reshape(planes.shape)
