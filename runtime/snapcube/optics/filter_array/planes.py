"""A mosaic as its planes: for each place in the pattern, row by row, the pixels that lie there."""

import numpy as np
from array_api_compat import device

from snapcube.backends import Array, empty, namespace
from snapcube.optics.tiling import Shape


def cells_in(shape: Shape, pattern: Shape) -> Shape:
    """The last row and column of cells may be cut short."""
    return -(-shape[0] // pattern[0]), -(-shape[1] // pattern[1])


def split(mosaic: Array, pattern: Shape) -> Array:
    """(..., H, W) to (..., C, h, w). A cell that is cut short is completed from the one before."""
    (rows, columns), (height, width) = pattern, cells_in(mosaic.shape[-2:], pattern)
    planes = empty((*mosaic.shape[:-2], rows * columns, height, width), mosaic)
    for place, (y, x) in enumerate(np.ndindex(pattern)):
        pixels = mosaic[..., y::rows, x::columns]
        down, across = pixels.shape[-2:]
        planes[..., place, :down, :across] = pixels
        if across < width:
            planes[..., place, :down, across] = pixels[..., -1]
        if down < height:
            planes[..., place, down, :] = planes[..., place, down - 1, :]
    return planes


def interleaved(planes: Array, pattern: Shape) -> Array:
    """(..., C, h, w) to the (..., H, W) mosaic of whole cells."""
    (rows, columns), (*batch, _, height, width) = pattern, planes.shape
    shape = *batch, height * rows, width * columns
    mosaic = namespace(planes).empty(shape, dtype=planes.dtype, device=device(planes))
    for place, (y, x) in enumerate(np.ndindex(pattern)):
        mosaic[..., y::rows, x::columns] = planes[..., place, :, :]
    return mosaic


def repeated(cells: Array, pattern: Shape) -> Array:
    """(..., h, w) to (..., H, W): each cell's value at all of its pixels."""
    xp, (*batch, height, width) = namespace(cells), cells.shape
    wide = xp.reshape(xp.stack([cells] * pattern[1], axis=-1), (*batch, height, -1))
    return xp.reshape(xp.stack([wide] * pattern[0], axis=-2), (*batch, -1, width * pattern[1]))
