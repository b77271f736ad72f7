"""A sample of a view's blocks, and what a mask puts in them."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from snapcube.optics import Optics


class Blocks(NamedTuple):
    rows: np.ndarray  # (blocks, pixels), as are the columns
    columns: np.ndarray
    view_shape: tuple[int, int]

    @classmethod
    def sample(cls, view_shape: tuple[int, int], block: tuple[int, int], most: int) -> "Blocks":
        """Always the same ones. At random, as a regular sample could fall in step with a scene."""
        down, across = (side // each for side, each in zip(view_shape, block, strict=True))
        chosen = np.sort(np.random.default_rng(0).permutation(down * across)[:most])
        tops, lefts = np.divmod(chosen[:, None], max(across, 1))
        y, x = np.indices(block).reshape(2, -1)
        return cls(tops * block[0] + y, lefts * block[1] + x, view_shape)

    @property
    def places(self) -> np.ndarray:
        """In a flattened view."""
        return self.rows * self.view_shape[1] + self.columns


class EvenScenes:
    """What a coded view reads from even scenes of `count` smooth spectra. The first is white."""

    def __init__(self, optics: Optics, view_shape: tuple[int, int], count: int) -> None:
        mask = optics.sized(optics.cube_shape(view_shape)).mask
        shear, shifts = view_shape[1] - mask.shape[1], band_shifts(optics, view_shape[1])
        self._mask, self._offsets = np.pad(mask, ((0, 0), (shear, shear))), shear - shifts
        self._spectra = optics.response[0, :, None] * cosines(len(shifts))[:, :count]

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(..., n) at these pixels. Past its ends, the view repeats."""
        places = (rows * self._mask.shape[1] + columns)[..., None] + self._offsets
        return self._mask.take(places, mode="wrap") @ self._spectra


def band_shifts(optics: Optics, width: int) -> np.ndarray:
    """(B,) the column at which each band starts, in a coded view of this width."""
    return optics.aligned(np.arange(width)[None, None])[:, 0, 0]


def cosines(count: int) -> np.ndarray:
    """An orthonormal basis, with one in each column, from the slowest up."""
    return scipy.fft.dct(np.eye(count, dtype=np.float32), norm="ortho")
