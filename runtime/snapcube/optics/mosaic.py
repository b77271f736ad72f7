"""Colour mosaics: each pixel of a 2×2 cell sees one of the views."""

from itertools import product

import numpy as np
import scipy.fft
from array_api_compat import device

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.optics.base import Optics
from snapcube.optics.fourier import convolve, fast_shape, frequencies, transfer
from snapcube.optics.hot_pixels import isolated_excess
from snapcube.optics.operator import Statistics
from snapcube.optics.tiling import Shape, in_tiles

Cell = tuple[tuple[int, ...], ...]  # the view at each place
BAYER_CELLS: dict[str, Cell] = {
    "RGGB": ((0, 1), (1, 2)),
    "BGGR": ((2, 1), (1, 0)),
    "GRBG": ((1, 0), (2, 1)),
    "GBRG": ((1, 2), (0, 1)),
}

_PLACES = list(product(range(2), range(2)))
_REACH = 3  # cells
_CANVAS = 256, 256
_LONGEST_TILE = 384  # cells
_ISOLATED_RATIO = 5.0


def colour_map(cell: Cell, shape: Shape) -> np.ndarray:
    """(H, W): the view that each pixel sees."""
    repeats = [-(-side // period) for side, period in zip(shape, np.shape(cell), strict=True)]
    return np.tile(np.array(cell, np.uint8), repeats)[: shape[0], : shape[1]]


def mosaicked(cell: Cell, views: np.ndarray) -> np.ndarray:
    """The (H, W) image that the sensor makes of (C, H, W) views."""
    image = np.empty(views.shape[1:], views.dtype)
    for row, column in _PLACES:
        image[row::2, column::2] = views[cell[row][column], row::2, column::2]
    return image


class Demosaic:
    """The most likely views, given the optics and the prior. Measured values stay as they are.

    An isolated pixel is hot, or a point of light that fell on it alone. Interpolated, it would ring
    over its surroundings and pass for a larger light, so it stays one pixel, taken to be white.
    """

    def __init__(self, optics: Optics, prior: Statistics, cell: Cell) -> None:
        self._channels, self._cell = optics.channels, cell
        self._missing = [
            (r, c, view)
            for view in range(optics.channels)
            for r, c in _PLACES
            if view != cell[r][c]
        ]
        self._taps = _taps(_covariances(optics, prior), cell, self._missing)
        self._plan = LastPlan(
            lambda canvas, prototype: like(transfer(self._taps, canvas), prototype)
        )
        self._white = optics.white_levels.tolist()

    def __call__(self, image: Array) -> Array:
        """From (H, W), both at least 2, to (C, H, W)."""
        xp, (height, width) = namespace(image), image.shape
        # An odd side gets the row before the last again, which has the right colours.
        image = xp.concat([image, image[-2:-1, :]]) if height % 2 else image
        image = xp.concat([image, image[:, -2:-1]], axis=1) if width % 2 else image
        spikes = isolated_excess(image[None, ...], _ISOLATED_RATIO, pitch=2)[0, ...]
        planes = xp.stack([image[r::2, c::2] - spikes[r::2, c::2] for r, c in _PLACES])
        solved = in_tiles(self._of_planes, [planes], _LONGEST_TILE, _REACH, 1, is_local=True)
        views = xp.empty((self._channels, *image.shape), dtype=xp.float32, device=device(image))
        for row, column in _PLACES:
            views[self._cell[row][column], row::2, column::2] = image[row::2, column::2]
        for index, (row, column, view) in enumerate(self._missing):
            white = self._white[view] / self._white[self._cell[row][column]]
            views[view, row::2, column::2] = solved[index, ...] + white * spikes[row::2, column::2]
        return views[:, :height, :width]

    def _of_planes(self, _: int, planes: Array) -> Array:
        (height, width), rim = planes.shape[1:], (_REACH, _REACH)
        canvas = fast_shape((height, width), _REACH)
        padded = kernels(planes).pad_edges(planes, rim, rim)
        solved = convolve(self._plan(canvas, planes), padded, canvas)
        return solved[:, _REACH : _REACH + height, _REACH : _REACH + width]


def _covariances(optics: Optics, prior: Statistics) -> np.ndarray:
    """(H, W, C, C): between the noisy views at two places, by the offset from one to the other."""
    canvas = fast_shape(_CANVAS, optics.reach)
    seen = np.moveaxis(transfer(optics.taps(prior.basis), canvas), (0, 1), (2, 3)).astype(complex)
    spectra = seen @ prior.covariance(*frequencies(canvas)) @ seen.conj().swapaxes(2, 3)
    return scipy.fft.irfft2(spectra + np.diag(optics.floored_noise**2), canvas, axes=(0, 1))


def _taps(covariances: np.ndarray, cell: Cell, wanted: list[tuple[int, int, int]]) -> np.ndarray:
    """(wanted, 4, k, k) convolutions, from each place of the cell to each (row, column, view)."""
    side, channels = 2 * _REACH + 1, covariances.shape[-1]
    steps = range(_REACH, -_REACH - 1, -1)
    given = [(2 * y + r, 2 * x + c, cell[r][c]) for r, c in _PLACES for y in steps for x in steps]

    def between(first: list, second: list) -> np.ndarray:
        (y, x, view), (other_y, other_x, other) = np.array(first).T[..., None], np.array(second).T
        return covariances[y - other_y, x - other_x, view, other]

    # Kriging: a view's weights sum to 1 and the others' to 0, so any flat colour is kept exactly.
    own, its = (np.eye(channels)[[view for *_, view in points]] for points in (given, wanted))
    system = np.block([[between(given, given), own], [own.T, np.zeros((channels, channels))]])
    weights = np.linalg.solve(system, np.vstack([between(given, wanted), its.T]))[:-channels]
    return weights.T.reshape(len(wanted), 4, side, side).astype(np.float32)
