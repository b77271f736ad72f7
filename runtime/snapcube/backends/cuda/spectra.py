"""`nearest_direction` in one pass over the coefficients."""

from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from snapcube.backends import Array, like

WIDTH = 16  # as in spectra.cu: the most coefficients, and the directions in a group

_BLOCK = 256


def nearest_direction(
    basis: np.ndarray, pixels: Array, directions: np.ndarray, least_cosine: float
) -> Array:
    (bands, rank), count = basis.shape, pixels.shape[1]
    rows = np.pad(basis, ((0, 0), (0, WIDTH - rank)))
    groups = np.pad(directions, ((0, -len(directions) % WIDTH), (0, 0))).reshape(-1, WIDTH, bands)
    tables = (like(each, pixels) for each in (rows, groups.swapaxes(1, 2)))
    nearest = cupy.empty((count,), np.int32)
    arrays = cupy.ascontiguousarray(pixels), *tables, nearest
    numbers = np.float32(least_cosine**2), *map(np.int32, (rank, bands, len(groups), count))
    _kernel()((-(-count // _BLOCK), 1, 1), (_BLOCK, 1), (*arrays, *numbers))
    return nearest.astype(np.int16)


@cache
def _kernel() -> Any:
    code = Path(__file__).with_suffix(".cu").read_text("utf-8")
    return cupy.RawModule(code=code).get_function("nearest_direction")
