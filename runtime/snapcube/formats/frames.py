"""Raw frames with their counts unchanged, and views, from image and array files."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from snapcube.doubts import warn_once
from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import ARRAY_SUFFIXES, reading
from snapcube.formats.images import StoredImage, open_images
from snapcube.formats.maps import is_map_file
from snapcube.measurement import MAX_VIEW_VALUES

FRAME_SUFFIXES = (".png", ".tif", ".tiff", *ARRAY_SUFFIXES)

_MOST_CLIPPED = 0.01


def read_frames(path: str | Path, pages: Iterable[int] | None = None) -> Iterator[np.ndarray]:
    """Yield the (H, W) frames of a PNG, TIFF, NumPy, MATLAB or HDF5 file: all, or these."""
    path = Path(path)
    with _opened(path) as images:
        for image in images if pages is None else (images[page] for page in pages):
            planes = _planes(path, image, 1)
            if len(planes) > 1:
                raise SnapcubeError(
                    f"{path} is a colour image ({len(planes)} channels that differ); save the "
                    "sensor's counts as one channel, without demosaicing, and a frame to a page"
                )
            yield np.require(planes[0], planes.dtype.newbyteorder("="), ["C", "W", "O"])


def count_frames(path: str | Path) -> int:
    """How many frames `read_frames` yields, from the file's headers."""
    with _opened(Path(path)) as images:
        return len(images)


def read_views(path: str | Path, channels: int) -> np.ndarray:
    """One frame's (channels, H, W) float32 views: a file's pages, planes, or red, green and blue.

    Floats are kept, and unsigned integers are divided by their full scale.
    """
    path = Path(path)
    with _opened(path, channels) as images:
        _check_views(path, images, channels)
        share = channels // len(images)
        views = np.empty((channels, *images[0].shape[:2]), np.float32)
        for image, place in zip(images, np.split(views, len(images)), strict=True):
            if len(planes := _planes(path, image, share)) != share:
                raise _wrong_number(path, len(planes) * len(images), channels)
            _scale(path, image, planes, place)
    return views


@contextmanager
def _opened(path: Path, channels: int | None = None) -> Iterator[list[StoredImage]]:
    if is_map_file(path):
        raise SnapcubeError(f"{path} is a saved cube's map, and no frame; keep cubes elsewhere")
    with reading(path), open_images(path, channels) as images:
        yield images


def _planes(path: Path, image: StoredImage, wanted: int) -> np.ndarray:
    """(channels, H, W). Opaque alpha goes, and then copies of grey, if there are too many."""
    planes = np.moveaxis(np.atleast_3d(image.load()), 2, 0)
    if planes.dtype.kind not in "uif":
        raise SnapcubeError(f"{path} holds {planes.dtype} values; save the sensor's counts")
    if len(planes) > wanted and len(planes) in (2, 4):
        opaque = 1 if planes.dtype.kind == "f" else np.iinfo(planes.dtype).max
        planes = planes[:-1] if (planes[-1] == opaque).all() else planes
    return planes[:1] if len(planes) > wanted and (planes[1:] == planes[0]).all() else planes


def _check_views(path: Path, images: list[StoredImage], channels: int) -> None:
    if len({image.shape[:2] for image in images}) > 1:
        raise SnapcubeError(f"the views in {path} differ in size; register them first")
    stored = sum(math.prod(image.shape[2:]) for image in images)
    if len(images) not in (1, channels) or stored > len(images) * max(channels, 4):
        raise _wrong_number(path, stored, channels)
    height, width = images[0].shape[:2]
    if channels * height * width > MAX_VIEW_VALUES:
        raise SnapcubeError(
            f"{path} has {channels} views of {width}×{height} pixels, and the limit is "
            f"{MAX_VIEW_VALUES:,} values; crop it"
        )


def _wrong_number(path: Path, found: int, channels: int) -> SnapcubeError:
    return SnapcubeError(
        f"{path} holds {found} {'view' if found == 1 else 'views'}, and the camera has {channels}; "
        f"save one frame's views as ({channels}, height, width), or for raw counts name a "
        "calibration as the camera"
    )


def _scale(path: Path, image: StoredImage, planes: np.ndarray, out: np.ndarray) -> None:
    is_linear = image.is_linear() if image.is_linear else None
    if is_linear is False:
        raise SnapcubeError(
            f"{path} is tagged as sRGB or gamma-coded, so its values are not proportional to "
            "light; export it linear, with no colour matrix, or remove the tag if it is wrong"
        )
    if planes.dtype.kind == "f":
        with np.errstate(over="ignore"):  # infinity is refused with the views
            out[...] = planes
        return
    if planes.dtype.kind == "i" or planes.itemsize > 2:
        raise SnapcubeError(
            f"{path} holds {planes.dtype} values, whose full scale is unknown; save views as "
            "floats with white at 1, or as unsigned integers of 8 or 16 bits"
        )
    bits = min(image.bits or 16, 8 * planes.itemsize)
    np.divide(planes, np.float32(2**bits - 1), out=out)
    if bits == 8 and is_linear is None:
        warn_once("8-bit views are taken as linear; if they are sRGB, the spectra are wrong")
    if bits == 16 and 0 < planes.max() < 2**12:
        warn_once("views that fill 12 of their 16 bits are divided by 65535, so cubes are dim")
    if (planes == 2**bits - 1).mean() > _MOST_CLIPPED:
        warn_once("some views are clipped at full scale, and their spectra are wrong there")
