"""Cutting images into a grid of squares, and laying squares side by side again."""

from typing import Any

from array_api_compat import device

from snapcube.backends import Array, namespace
from snapcube.core.errors import SnapcubeError
from snapcube.optics.tiling import Shape

_MOST_OVERLAP = 4


def checked_stride(stride: int | None, side: int) -> int:
    stride, least = stride or side, -(-side // _MOST_OVERLAP)
    if not least <= stride <= side:
        raise SnapcubeError(
            f"this model's patches are {side} pixels wide, so the stride must be from "
            f"{least} to {side}, not {stride}"
        )
    return stride


class Windows:
    """`counts` squares of `side` pixels, `stride` apart. The first begins at `start`."""

    def __init__(
        self, counts: Shape, side: int, stride: int, start: Shape, prototype: Array
    ) -> None:
        xp, at = namespace(prototype), device(prototype)
        self._rows, self._columns = (
            first + stride * xp.arange(count, device=at)[:, None] + xp.arange(side, device=at)
            for count, first in zip(counts, start, strict=True)
        )

    def cut(self, images: Array) -> Array:
        """(..., K, H, W) to (..., *counts, K, side, side). Past the images, their edges repeat."""
        xp, lead = namespace(images), images.ndim - 3
        for axis, places in ((lead + 2, self._columns), (lead + 1, self._rows)):
            indices = xp.clip(xp.reshape(places, (-1,)), 0, images.shape[axis] - 1)
            images = xp.take(images, indices, axis=axis)
        grid = xp.reshape(images, (*images.shape[:-2], *self._rows.shape, *self._columns.shape))
        return xp.permute_dims(grid, (*range(lead), *(lead + n for n in (1, 3, 0, 2, 4))))

    def used(self, shape: Shape, core: Any) -> Array:
        """(*counts, 1, side, side): 1 where a window's `core` lies within images of this shape."""
        inside = self.inside(shape)
        used = namespace(inside).zeros_like(inside)
        used[core] = inside[core]
        return used

    def inside(self, shape: Shape) -> Array:
        """(*counts, 1, side, side): 1 where a window lies within images of this shape, else 0."""
        xp = namespace(self._rows)
        rows, columns = (
            xp.astype((places >= 0) & (places < size), xp.float32)
            for places, size in zip((self._rows, self._columns), shape, strict=True)
        )
        return rows[:, None, None, :, None] * columns[None, :, None, None, :]


def stitch(squares: Array) -> Array:
    """(samples, rows, columns, K, side, side) to (samples, K, rows * side, columns * side)."""
    xp, (samples, rows, columns, planes, side, _) = namespace(squares), squares.shape
    grid = xp.permute_dims(squares, (0, 3, 1, 4, 2, 5))
    return xp.reshape(grid, (samples, planes, rows * side, columns * side))
