"""A value for each of (K, N) pixels, whose bands are `basis @ pixels`, clipped at 0.

Clipping is not linear, so the bands cannot be folded into what follows. They pass through a host's
cache a chunk at a time, and for `nearest_direction` through a GPU's registers.
"""

from collections.abc import Callable
from importlib import import_module

import numpy as np
from array_api_compat import is_cupy_array, is_numpy_array

from snapcube.backends import Array, like, namespace
from snapcube.backends.chunks import clip_at_zero, multiply_in_blocks, multiply_in_chunks


def map_bands(
    basis: np.ndarray, pixels: Array, function: Callable[[Array], Array], dtype: type = np.float32
) -> Array:
    """(N,): `function` of the (B, N) bands, which gives this type."""
    if not is_numpy_array(pixels):
        return function(namespace(pixels).clip(product(basis, pixels), 0.0, None))
    values: np.ndarray = np.empty(pixels.shape[1], dtype)

    def consume(chunk: slice, bands: np.ndarray) -> None:
        with np.errstate(all="ignore"):  # each thread has its own state
            values[chunk] = function(clip_at_zero(bands, bands))

    multiply_in_chunks(basis, pixels, consume)
    return values


def nearest_direction(
    basis: np.ndarray, pixels: Array, directions: np.ndarray, least_cosine: float
) -> Array:
    """(N,) int16: the first of up to 255 unit `directions` at the least angle, or else -1."""
    if is_cupy_array(pixels):
        fused = import_module("snapcube.backends.cuda.spectra")
        if basis.shape[1] <= fused.WIDTH:
            return fused.nearest_direction(basis, pixels, directions, least_cosine)
    xp, count = namespace(pixels), len(directions)
    ranks = like(np.arange(count, 0, -1, dtype=np.uint8)[:, None], pixels)

    def nearest(bands: Array) -> Array:
        products = product(directions, bands)
        best = xp.max(products, axis=0)
        # This is `argmax`, which NumPy does not vectorise along a first axis.
        rank = xp.max(xp.astype(products == best, xp.uint8) * ranks, axis=0)
        is_near = xp.astype(best > least_cosine * lengths(bands), xp.int16)
        return (count + 1 - xp.astype(rank, xp.int16)) * is_near - 1

    return map_bands(basis, pixels, nearest, np.int16)


def product(matrix: np.ndarray, columns: Array) -> Array:
    if not is_numpy_array(columns):
        return like(matrix, columns) @ columns
    return multiply_in_blocks(
        matrix, columns, np.empty((len(matrix), columns.shape[1]), np.float32)
    )


def lengths(columns: Array) -> Array:
    if is_numpy_array(columns):
        return np.sqrt(np.einsum("bn,bn->n", columns, columns))  # with no array of squares
    xp = namespace(columns)
    return xp.sqrt(xp.sum(columns * columns, axis=0))
