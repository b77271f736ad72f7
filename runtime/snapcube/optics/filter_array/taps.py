"""The weights of the best linear estimate, from the cells around a block of pixels.

Its inputs are the nearby cells one by one, and those further off as a mean of each plane.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft

from snapcube.optics.base import Optics
from snapcube.optics.filter_array.prior import blurred_power
from snapcube.optics.fourier import frequencies
from snapcube.optics.operator import Statistics
from snapcube.optics.tiling import Shape

MEAN_PASSES = 2  # of a 3×3 mean over the cells
_CANVAS = 128


class Lens(NamedTuple):
    """How a frame departs from the prior and the curves."""

    blur_px: float  # beyond a sharp lens's
    # Each filter's own error, as a share of the light. The curves hold for light that comes
    # straight in, and no lens focuses all of the range alike.
    mismatch: float


class Design:
    """For a `block` of cells, with so many `near` ones on each side."""

    def __init__(self, optics: Optics, prior: Statistics, block: Shape, near: Shape) -> None:
        self._seen = optics.throughput.astype(float) @ prior.basis
        self._noise = optics.floored_noise.astype(float)
        self._size = block[0] * optics.pattern[0], block[1] * optics.pattern[1]
        readings, pattern = _readings(block, near), np.reshape(optics.pattern, (2, 1, 1))
        corner = (np.subtract(readings.shape[1:], block) // 2).reshape(2, 1, 1)
        cells = np.indices(readings.shape[1:]).reshape(2, -1, 1) - corner
        given = (cells * pattern + np.indices(optics.pattern).reshape(2, 1, -1)).reshape(2, -1)
        self._readings = readings.reshape(len(readings), -1)
        self._span, count = np.ptp(given, axis=1) + 1, optics.channels
        filters = np.arange(given.shape[1]) % count

        # Covariances are looked up by how far apart two pixels lie, and by the first one's filter.
        def index(others: np.ndarray) -> np.ndarray:
            down, across = np.abs(given[:, :, None] - others[:, None])
            return (down * self._span[1] + across) * count + filters[:, None]

        self._pairs = index(given) * count + filters
        self._to_block = index(np.indices(self._size).reshape(2, -1))
        # The prior is the same in any mirror, so a quarter of the frequencies holds it.
        across = frequencies((_CANVAS, _CANVAS))[1]
        self._frequencies = across.T, across
        self._spectrum = prior.covariance(*self._frequencies).astype(float)

    def taps(self, lens: Lens, noise_scale: float) -> np.ndarray:
        """(K, rows, columns, inputs): for each pixel of the block, the weights of the inputs."""
        spectrum = self._spectrum * blurred_power(lens.blur_px, *self._frequencies)
        scene = scipy.fft.idctn(spectrum, 1, axes=(0, 1))[: self._span[0], : self._span[1]]
        crossed = self._seen @ scene
        mosaic = crossed @ self._seen.T * (1 + lens.mismatch**2 * np.eye(len(self._seen)))
        system = self._read(self._read(mosaic.take(self._pairs)).T)
        # In a small pattern the nearby cells span the mean, or nearly.
        overlaps = self._readings @ self._readings.T + 1e-3 * np.eye(len(self._readings))
        system += np.kron(overlaps, np.diag((noise_scale * self._noise) ** 2))
        targets = self._read(crossed.reshape(-1, scene.shape[-1])[self._to_block])
        weights = np.linalg.solve(system, targets.reshape(len(system), -1)).reshape(targets.shape)
        return weights.T.reshape(-1, *self._size, len(system))

    def _read(self, values: np.ndarray) -> np.ndarray:
        inputs = self._readings @ values.reshape(self._readings.shape[1], -1)
        return inputs.reshape(-1, *values.shape[1:])


def _readings(block: Shape, near: Shape) -> np.ndarray:
    """(readings, rows, columns): the cells' weights in each input, about a block in the middle."""
    mean = np.ones(1)
    for _ in range(MEAN_PASSES):
        mean = np.convolve(mean, np.full(3, 1 / 3))
    singles, means = [], []
    for side, reach in zip(block, near, strict=True):
        rim = max(reach, MEAN_PASSES)
        singles.append(np.eye(side + 2 * rim)[rim - reach : rim + side + reach])
        means.append(np.pad(mean, (rim - MEAN_PASSES, rim - MEAN_PASSES + side - 1)))
    single = np.einsum("ay,bx->abyx", *singles).reshape(-1, *map(len, means))
    return np.concatenate([single, np.outer(*means)[None]])
