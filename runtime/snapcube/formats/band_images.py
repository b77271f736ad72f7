"""A cube kept as a folder with one numbered image a band."""

import re
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import reading
from snapcube.formats.stored import StoredCube, check_size

SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".bmp", ".jpg", ".jpeg")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def band_files(folder: Path) -> list[Path]:
    """The largest set of images whose names differ only in numbers. Previews fall outside it."""
    groups = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in SUFFIXES and not file.name.startswith("."):
            groups[_NUMBER.sub("/", file.stem.lower()), file.suffix.lower()].append(file)
    return max((files for files in groups.values() if len(files) > 1), key=len, default=[])


def read_band_images(folder: Path) -> StoredCube:
    files = band_files(folder)
    if not files:
        raise SnapcubeError(f"{folder} has no numbered band images, such as 01.png or 450nm.tif")
    numbers = np.array([_NUMBER.findall(file.stem) for file in files], float)
    varying = [column for column in numbers.T if len(set(column)) == len(files)]
    if not varying:
        raise SnapcubeError(f"{folder} repeats band numbers; give each scene a folder of its own")
    labels = next((column for column in varying if _are_wavelengths(column, files[0])), None)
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
    with reading(path), Image.open(path) as image:
        check_size((bands, image.height, image.width), path.parent)
        # Pillow reads the size without decoding, but would cut 16-bit colour down to 8 bits.
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("its pixels do not decode")
    if pixels.ndim == 2:
        return pixels
    if (pixels[..., :3] != pixels[..., :1]).any():
        raise SnapcubeError(f"{path} is a colour picture; a band must be a grey image")
    return pixels[..., 0]
