"""A small matrix times every pixel, on the host, a chunk at a time."""

import math
from collections.abc import Callable

import numpy as np

from snapcube.backends.threads import in_parts
from snapcube.core.resources import usable_cores

_CHUNK_PIXELS = 16_384  # a chunk stays in cache from one operation to the next
_THREADED_PIXELS = 131_072  # below this, starting a thread costs more than it saves
_BLAS_BLOCK = 262_144  # OpenBLAS threads larger products itself, which is slow for thin ones
_ZEROS = np.zeros(_CHUNK_PIXELS, np.float32)


def clip_at_zero(chunk: np.ndarray, out: np.ndarray) -> np.ndarray:
    """NumPy vectorises against a row, but not a scalar."""
    return np.maximum(chunk, _ZEROS[: chunk.shape[1]], out=out)


def multiply_in_blocks(matrix: np.ndarray, chunk: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`matrix @ chunk`, on this thread alone."""
    block = 1 << min(10, max(6, int(math.log2(_BLAS_BLOCK / matrix.size))))
    whole = chunk.shape[1] // block * block

    def blocks(rows: np.ndarray) -> np.ndarray:
        return rows[:, :whole].reshape(len(rows), -1, block).swapaxes(0, 1)

    np.matmul(matrix, blocks(chunk), out=blocks(out))
    np.matmul(matrix, chunk[:, whole:], out=out[:, whole:])
    return out


def multiply_in_chunks(
    matrix: np.ndarray, pixels: np.ndarray, consume: Callable[[slice, np.ndarray], object]
) -> None:
    """Hand each chunk of `matrix @ pixels` to `consume` while it is in cache, on several cores."""
    count = pixels.shape[1]

    def work(firsts: range) -> None:
        # The spare columns keep rows from sharing cache sets.
        scratch = np.empty((len(matrix), min(count, _CHUNK_PIXELS) + 16), np.float32)
        for first in firsts:
            chunk = slice(first, min(first + _CHUNK_PIXELS, count))
            product = scratch[:, : chunk.stop - first]
            consume(chunk, multiply_in_blocks(matrix, pixels[:, chunk], product))

    in_parts(work, range(0, count, _CHUNK_PIXELS), min(usable_cores(), count // _THREADED_PIXELS))
