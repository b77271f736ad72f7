"""A value for each pixel, from those of its bands that the value needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from snapcube.backends import Array, namespace, to_host
from snapcube.core.region import Region

if TYPE_CHECKING:
    from snapcube.cube import Cube


def as_region(region: Region | str) -> Region:
    return region if isinstance(region, Region) else Region.parse(region)


def pixel_map(
    cube: Cube,
    bands: np.ndarray,
    function: Callable[[np.ndarray, Array], Array],
    invalid: float,
    region: Region | str | None = None,
) -> np.ndarray:
    """(H, W) on the host: `function` of these bands' (n, K) basis and the (K, N) pixels."""
    planes, valid = cube.coefficients, cube.valid
    if region is not None:
        planes, valid = (as_region(region).cut(each) for each in (planes, valid))
    # A cube from a file has a plane for each band, and most are not needed.
    used = np.flatnonzero(cube.basis[bands].any(0)).tolist() or [0]
    span = slice(used[0], used[-1] + 1)
    basis = np.ascontiguousarray(cube.basis[bands, span])
    pixels = namespace(planes).reshape(planes[span, ...], (basis.shape[1], -1))
    image = np.require(to_host(function(basis, pixels)), requirements="W").reshape(valid.shape)
    np.copyto(image, invalid, where=~valid)
    return image
