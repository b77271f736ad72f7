"""Working on a large frame piece by piece, so that memory stays bounded."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from array_api_compat import device

from snapcube.backends import Array, kernels, namespace

Shape = tuple[int, int]
Window = tuple[slice, slice]


class Tile(NamedTuple):
    read: Window  # in the frame
    keep: Window  # in what was read
    write: Window  # in the frame


def _spans(size: int, longest: int, halo: int, multiple: int) -> Iterator[tuple[slice, ...]]:
    """Spans of one length, so that one plan serves them all."""
    if size <= longest:
        yield slice(0, size), slice(0, size), slice(0, size)
        return
    halo = round_up(halo, multiple)
    count = -(-(size - 2 * halo) // max(longest - 2 * halo, halo, multiple))
    step = round_up(-(-(size - 2 * halo) // max(count, 1)), multiple)
    length = min(size, max(step, multiple) + 2 * halo)
    written = 0
    while written < size:
        start = min(max(written - halo, 0), size - length)
        stop = size if start + length == size else start + length - halo
        yield (
            slice(start, start + length),
            slice(written - start, stop - start),
            slice(written, stop),
        )
        written = stop


def tiles(shape: Shape, longest: int, halo: int, multiple: int = 1) -> list[Tile]:
    """Tiles that cover a frame whose sides are multiples of `multiple`.

    What is kept of a tile lies `halo` or more from any edge that it shares with another.
    """
    rows, columns = (_spans(size, longest, halo, multiple) for size in shape)
    return [Tile(*zip(row, column, strict=True)) for row, column in product(rows, columns)]


def in_tiles(
    work: Callable[..., Array], inputs: Sequence[Array], longest: int, halo: int, multiple: int
) -> Array:
    """`work(*inputs)` for (..., H, W) images of any size, where `work` needs sides in multiples."""
    height, width = inputs[0].shape[-2:]
    shape = round_up(height, multiple), round_up(width, multiple)
    inputs = [pad_to(images, shape) for images in inputs]
    pieces, result = tiles(shape, longest, halo, multiple), None
    if len(pieces) == 1:
        return work(*inputs)[..., :height, :width]
    for read, keep, write in pieces:
        piece = work(*(images[(..., *read)] for images in inputs))
        if result is None:
            whole = (*piece.shape[:-2], *shape)
            result = namespace(piece).empty(whole, dtype=piece.dtype, device=device(piece))
        result[(..., *write)] = piece[(..., *keep)]
    return result[..., :height, :width]  # type: ignore[index]


def pad_to(images: Array, shape: Shape) -> Array:
    """Repeat the bottom and right edges up to `shape`."""
    rows, columns = shape[0] - images.shape[-2], shape[1] - images.shape[-1]
    return kernels(images).pad_edges(images, (0, rows), (0, columns)) if rows or columns else images


def pad_with_zeros(images: Array, shape: Shape) -> Array:
    """Zeros below and to the right, up to `shape`."""
    if tuple(images.shape[-2:]) == shape:
        return images
    whole = (*images.shape[:-2], *shape)
    padded = namespace(images).zeros(whole, dtype=images.dtype, device=device(images))
    padded[..., : images.shape[-2], : images.shape[-1]] = images
    return padded


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
