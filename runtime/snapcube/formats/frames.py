"""Raw frames in image and array files, with their counts unchanged."""

import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import ARRAY_SUFFIXES, StoredArray, check_size, open_arrays, reading

FRAME_SUFFIXES = (".png", ".tif", ".tiff", *ARRAY_SUFFIXES)

MAX_PIXELS = 1 << 28
"""16384×16384, more than any machine-vision sensor has."""

_MAX_CHANNELS = 4
_MIN_SENSOR_SIDE = 64
_FRAME_NAMES = ("raw", "frame", "frames", "image", "meas", "meas_real", "measurement")

_Loader = Callable[[], np.ndarray]


def read_frames(path: str | Path) -> Iterator[np.ndarray]:
    """Yield the (H, W) frames of a PNG, TIFF, NumPy, MATLAB or HDF5 file, one at a time."""
    path = Path(path)
    with reading(path), _open_frames(path) as loaders:
        for load in loaders:
            frame = _without_channels(path, load())
            if frame.dtype.kind not in "uif":
                raise SnapcubeError(f"{path} holds {frame.dtype} values; save the sensor's counts")
            yield np.require(frame, frame.dtype.newbyteorder("="), ["C", "W", "O"])


def count_frames(path: str | Path) -> int:
    """How many frames `read_frames` yields, from the file's headers."""
    path = Path(path)
    with reading(path), _open_frames(path) as loaders:
        return len(loaders)


def _open_frames(path: Path) -> AbstractContextManager[Sequence[_Loader]]:
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"\x89PNG"):
        return nullcontext([_png_frame(path, start)])
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return _tiff_frames(path)
    if start.startswith((b"\xff\xd8\xff", b"BM")):
        raise SnapcubeError(f"{path} is a JPEG or BMP image; save raw frames as PNG or TIFF")
    return _array_frames(path)


def _check_shape(path: Path, height: int, width: int, channels: int = 1) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise SnapcubeError(
            f"{path} has a frame of {width}×{height} pixels, and the limit is 1 to "
            f"{MAX_PIXELS:,}; is it a raw frame?"
        )
    if channels > _MAX_CHANNELS:
        raise SnapcubeError(f"{path} has {channels} values per pixel; give a raw frame, not a cube")


def _without_channels(path: Path, image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image
    if image.shape[2] in (2, 4) and image.dtype.kind == "u":
        opaque = np.iinfo(image.dtype).max
        if (image[..., -1] == opaque).all():
            image = image[..., :-1]
    if not (image[..., 1:] == image[..., :1]).all():
        raise SnapcubeError(
            f"{path} is a colour image ({image.shape[2]} channels that differ); save the "
            "sensor's counts as one channel, without demosaicing"
        )
    return image[..., 0]


def _png_frame(path: Path, start: bytes) -> _Loader:
    import imagecodecs

    width, height, bits, colour_type = struct.unpack_from(">IIBB", start, 16)
    _check_shape(path, height, width)
    check_size(path, path.stat().st_size)
    has_palette = colour_type == 3
    if bits < 8 and not has_palette:  # decoding would stretch the counts
        raise SnapcubeError(f"{path} has {bits} bits per pixel; save it with 8 or 16")

    def load() -> np.ndarray:
        data = path.read_bytes()
        if data.rfind(b"IEND") < 0:
            raise ValueError("the image has no end")
        return imagecodecs.png_decode(data)

    return load


@contextmanager
def _tiff_frames(path: Path) -> Iterator[list[_Loader]]:
    import tifffile

    def load(page: Any) -> np.ndarray:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > tiff.filehandle.size:
            raise ValueError(f"page {page.index + 1} ends after the file does")
        image = page.asarray()
        return np.moveaxis(image, 0, -1) if page.axes.startswith("S") else image

    with tifffile.TiffFile(path) as tiff:
        pages: list[Any] = [page for page in tiff.pages if not page.aspage().is_reduced]
        # tifffile only logs a broken chain of pages, which would lose frames silently.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if not pages or tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise ValueError(f"its list of pages breaks off after {len(pages)}")
        for page in (page.aspage() for page in pages):
            channels = page.samplesperpixel * page.imagedepth
            _check_shape(path, page.imagelength, page.imagewidth, channels)
            check_size(path, math.prod(page.chunks) * page.bitspersample // 8)
        if len(pages) == 1 and tiff.series[0].size > pages[0].size:
            # ImageJ writes stacks over 4 GB as one page with the other frames right behind it.
            stack = tifffile.memmap(path, mode="r").reshape(-1, *pages[0].shape)
            yield [partial(np.array, frame) for frame in stack]
        elif len(pages) < (tiff.imagej_metadata or {}).get("images", 1):
            raise ValueError("it has fewer frames than its header says")
        else:
            yield [partial(load, page) for page in pages]


@contextmanager
def _array_frames(path: Path) -> Iterator[list[_Loader]]:
    with open_arrays(path) as stored:
        yield [load for array in _choose_arrays(path, stored) for load in _planes(path, array)]


def _choose_arrays(path: Path, stored: dict[str, StoredArray]) -> list[StoredArray]:
    # Scalars and vectors are metadata. MATLAB stores them as 1×N.
    images = {
        name: array
        for name, array in stored.items()
        if len(array.shape) in (2, 3) and sum(side > 1 for side in array.shape) >= 2
    }
    if not images:
        found = ", ".join(f"{name!r} {array.shape}" for name, array in stored.items())
        raise SnapcubeError(
            f"{path} holds no frame (found {found[:200] or 'no arrays'}); "
            "save a 2-D array, or a 3-D stack"
        )
    if len(images) == 1 or all(re.fullmatch(r"arr_\d+", name) for name in images):
        return list(images.values())  # arr_N: np.savez(path, *frames)
    named = [array for name, array in images.items() if name.lower() in _FRAME_NAMES]
    if len(named) != 1:
        raise SnapcubeError(
            f"{path} holds several images ({', '.join(map(repr, images))[:200]}); "
            "save the frame on its own, or name it 'raw'"
        )
    return named


def _planes(path: Path, array: StoredArray) -> list[_Loader]:
    """One loader per frame. A last axis of up to four is colour, in any format."""
    shape = array.shape
    if len(shape) == 2 or shape[2] <= _MAX_CHANNELS:
        _check_shape(path, *shape)
        check_size(path, array.nbytes)
        return [array.load]
    axis = 2 if array.from_matlab else 0
    count, (height, width) = shape[axis], shape[:axis] + shape[axis + 1 :]
    if shape[2 - axis] < min(count, shape[1], _MIN_SENSOR_SIDE) or not 0 < count <= 1_000_000:
        order = "height, width, frames" if array.from_matlab else "frames, height, width"
        raise SnapcubeError(
            f"{path} has shape {shape}, which would be {count} frames of {width}×{height} "
            f"pixels; save a stack as ({order})"
        )
    _check_shape(path, height, width)
    if array.load_plane:
        return [partial(array.load_plane, index) for index in range(count)]
    check_size(path, array.nbytes)
    stack = cache(lambda: np.moveaxis(array.load(), axis, 0))
    return [partial(lambda index: stack()[index], index) for index in range(count)]
