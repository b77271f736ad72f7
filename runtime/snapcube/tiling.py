"""Working on a large frame piece by piece, so that memory stays bounded."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from array_api_compat import device

from snapcube.backends import Array, LastPlan, empty, kernels, namespace, run_jobs

Shape = tuple[int, int]
_SMALL_TILE = 1024  # the operations on a larger one keep the cores busy by themselves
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
    """`work(number, *tiles)` for (..., H, W) images of any size, with sides in multiples.

    Several tiles may be at work at once.
    """
    height, width = inputs[0].shape[-2:]
    shape = round_up(height, multiple), round_up(width, multiple)
    inputs = [pad_to(images, shape) for images in inputs]
    pieces, result = tiles(shape, longest, halo, multiple), LastPlan(empty)
    if len(pieces) == 1:
        return work(0, *inputs)[..., :height, :width]
    whole = None

    def job(number: int) -> None:
        nonlocal whole
        read, keep, write = pieces[number]
        piece = work(number, *(images[(..., *read)] for images in inputs))[(..., *keep)]
        whole = result((*piece.shape[:-2], height, width), piece)
        top, left = write[0].start, write[1].start
        piece = piece[
            ..., : min(piece.shape[-2], height - top), : min(piece.shape[-1], width - left)
        ]
        whole[..., top : top + piece.shape[-2], left : left + piece.shape[-1]] = piece

    run_jobs(job, len(pieces), inputs[0], longest <= _SMALL_TILE)
    return whole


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
