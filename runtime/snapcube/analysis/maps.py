"""A value for each pixel, from those of its bands that the value needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from snapcube.backends import Array, like, namespace, to_host
from snapcube.backends.chunks import clip_at_zero, multiply_in_chunks
from snapcube.core.region import Region

if TYPE_CHECKING:
    from snapcube.cube import Cube


def as_region(region: Region | str) -> Region:
    return region if isinstance(region, Region) else Region.parse(region)


def pixel_map(
    cube: Cube,
    bands: np.ndarray,
    function: Callable[[Array], Array],
    invalid: np.generic,
    region: Region | str | None = None,
) -> np.ndarray:
    """(H, W): `function` of the (n, pixels) values of these bands. It has the type of `invalid`.

    Clipping is not linear, so the bands cannot be folded into the function. A host keeps only a
    chunk of them at a time, in its cache.
    """
    planes, valid = cube.coefficients, cube.valid
    if region is not None:
        planes, valid = (as_region(region).cut(each) for each in (planes, valid))
    xp, rows = namespace(planes), cube.basis[bands]
    if not (used := np.flatnonzero(rows.any(0))).size:
        used = np.zeros(1, int)
    span = slice(int(used[0]), int(used[-1]) + 1)  # a cube from a file has a plane for each band
    rows = np.ascontiguousarray(rows[:, span])
    pixels = xp.reshape(planes[span, ...], (rows.shape[1], -1))
    values = np.empty(pixels.shape[1], invalid.dtype)

    def consume(chunk: slice, product: Array) -> None:
        with np.errstate(all="ignore"):  # each thread has its own state
            values[chunk] = to_host(function(product))

    if isinstance(pixels, np.ndarray):
        multiply_in_chunks(
            rows, pixels, lambda chunk, part: consume(chunk, clip_at_zero(part, part))
        )
    else:
        consume(slice(None), xp.clip(like(rows, pixels) @ pixels, 0.0, None))
    image = values.reshape(valid.shape)
    np.copyto(image, invalid, where=~valid)
    return image
