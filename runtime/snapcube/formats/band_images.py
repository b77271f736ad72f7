"""A cube kept as a folder with one numbered image a band."""

import logging
import re
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import reading
from snapcube.formats.images import open_images
from snapcube.formats.stored import StoredCube, check_size

logger = logging.getLogger(__name__)

_PNG_OR_TIFF = (".png", ".tif", ".tiff")
SUFFIXES = (*_PNG_OR_TIFF, ".pgm", ".bmp", ".jpg", ".jpeg")
_FORMATS = {".tiff": ".tif", ".jpeg": ".jpg"}
_MICROMETRES = re.compile(r"\d ?[uµμ]m", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def band_sets(folder: Path) -> list[list[Path]]:
    """Images whose names differ only in numbers, the largest set first. Previews fall outside."""
    groups = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if (suffix := file.suffix.lower()) in SUFFIXES and not file.name.startswith("."):
            groups[_NUMBER.sub("/", file.stem.lower()), _FORMATS.get(suffix, suffix)].append(file)
    return sorted((files for files in groups.values() if len(files) > 1), key=len, reverse=True)


def read_band_images(folder: Path) -> StoredCube:
    files, *others = band_sets(folder) or [[]]
    if not files:
        raise SnapcubeError(f"{folder} has no numbered band images, such as 01.png or 450nm.tif")
    if others and 2 * len(others[0]) > len(files):
        logger.warning(
            "%s: the images named like %s are read, and those like %s are not; "
            "give each scene a folder of its own",
            folder,
            files[0].name,
            others[0][0].name,
        )
    numbers = np.array([_NUMBER.findall(file.stem) for file in files], float)
    varying = [column for column in numbers.T if len(set(column)) == len(files)]
    if not varying:
        raise SnapcubeError(f"{folder} repeats band numbers; give each scene a folder of its own")
    in_nm = [column * (1000 if _MICROMETRES.search(files[0].stem) else 1) for column in varying]
    labels = next((column for column in in_nm if _are_wavelengths(column, files[0])), None)
    order = np.argsort(varying[-1] if labels is None else labels)

    first = _read_band(files[order[0]], len(files))
    data = np.empty((len(files), *first.shape), first.dtype)
    for band, index in enumerate(order):
        image = _read_band(files[index], len(files)) if band else first
        if (image.shape, image.dtype) != (first.shape, first.dtype):
            raise SnapcubeError(
                f"{files[index]} differs in size or bit depth from the other bands; "
                "keep one scene in a folder"
            )
        data[band] = image
    return StoredCube(data, None if labels is None else labels[order])


def _are_wavelengths(numbers: np.ndarray, example: Path) -> bool:
    counts_frames = np.ptp(numbers) == len(numbers) - 1 and "nm" not in example.stem.lower()
    return bool(numbers.min() >= 200 and numbers.max() <= 15_000 and not counts_frames)


def _read_band(path: Path, bands: int) -> np.ndarray:
    with reading(path):
        decode = _decode_png_or_tiff if path.suffix.lower() in _PNG_OR_TIFF else _decode_other
        pixels = np.atleast_3d(decode(path, bands))
    if pixels.shape[2] >= 3 and (pixels[..., :3] != pixels[..., :1]).any():
        raise SnapcubeError(f"{path} is a colour picture; a band must be a grey image")
    return pixels[..., 0]


def _decode_png_or_tiff(path: Path, bands: int) -> np.ndarray:
    with open_images(path) as images:
        check_size((bands, *images[0].shape[:2]), path.parent)
        return images[0].load()


def _decode_other(path: Path, bands: int) -> np.ndarray:
    # Pillow reads the size without decoding, but would stretch a 12-bit PGM.
    with Image.open(path) as image:
        check_size((bands, image.height, image.width), path.parent)
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels do not decode")
    return pixels
