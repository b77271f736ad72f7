"""How noisy views are, from their values alone.

Small blocks are split into the detail that the optics pass and the quiet frequencies that they
hardly do. At each brightness, the blocks with the least detail show the noise.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from snapcube.exposure import NOMINAL_LEVEL, peak_level
from snapcube.frontend.correction.blocks import Blocks, EvenScenes, cosines
from snapcube.frontend.correction.mask_errors import MaskErrors
from snapcube.optics import Optics

_BLOCK, _CODED_BLOCK = (8, 8), (8, 16)
_MOST_BLOCKS, _FEWEST_BLOCKS = 512, 48
_BRIGHTNESSES, _PLAINEST = 4, 0.25  # groups of blocks, and the share of each that is used
_DETAIL, _QUIET = 4, 9  # the least sum of a cosine's two indices
_MOST_SPECTRA = 32  # smooth ones, which a coded block may hold in any mixture
_AS_STATED = 0.5, 1.5  # times the optics' noise
_GRAIN = 0.02  # of the level: a scene may have so much texture that is as fine as noise
_VERY_DIM = 8.0  # times the usual noise: there even the stated one needs a plan of its own


class _Sample(NamedTuple):
    places: np.ndarray  # (blocks, pixels), in a flattened view
    cosines: np.ndarray  # (pixels, pixels)
    groups: np.ndarray  # (pixels, 2): which cosines are detail, and which are quiet
    scenes: np.ndarray | None  # (blocks, pixels, n) orthonormal, in cosines: what a mask explains
    freedom: np.ndarray  # (blocks, 2): how much of white noise each group then keeps
    grain: np.ndarray  # (C,) of the level: how much of a scene's finest texture the views show


class ViewNoise:
    """For views on the scale of `optics`, whose `noise_sigma` is 0 if nobody measured it."""

    def __init__(self, optics: Optics) -> None:
        self._optics, self._sample = optics, lru_cache(1)(partial(_sample, optics))
        self._mask_errors = lru_cache(1)(partial(MaskErrors, optics))
        self._is_stated = bool(optics.noise_sigma.any())
        self.has_mask_errors = optics.mask is not None and not self._is_stated

    def ratio(self, views: np.ndarray) -> float:
        """The noise over the brightness, as a multiple of the optics'. 1 if it is just theirs."""
        if (sample := self._sample(views.shape[1:])) is None:
            return 1.0
        blocks = views.reshape(len(views), -1)[:, sample.places]
        # By the third brightest of each block, as specks must not set the level.
        if (ceiling := 2 * np.partition(blocks, -3)[..., -3].max()) <= 0:
            return 1.0
        level = peak_level(blocks, ceiling).item()
        variances = np.array([_variance(each / level, sample) for each in blocks])
        if self.has_mask_errors:
            variances += self._mask_errors(views.shape[1:]).variance(views[0]) / level**2
        stated = self._optics.floored_noise.astype(float) / level
        found, grain = (np.mean(v / stated**2) ** 0.5 for v in (variances, sample.grain**2))
        ratio = float(found * NOMINAL_LEVEL / level)
        is_as_stated = self._is_stated and _AS_STATED[0] < found < _AS_STATED[1]
        return 1.0 if found < grain or (is_as_stated and ratio < _VERY_DIM) else ratio


def _variance(blocks: np.ndarray, sample: _Sample) -> float:
    """The mean over the view, since shot noise grows with the light."""
    noisy = np.flatnonzero(np.ptp(blocks, axis=1))  # the others are clipped, or filled in
    if len(noisy) < _FEWEST_BLOCKS:
        return 0.0
    left = blocks @ sample.cosines
    if (scenes := sample.scenes) is not None:
        left -= (scenes @ (left[:, None] @ scenes).swapaxes(1, 2))[..., 0]
    energies, variances = np.square(left) @ sample.groups / sample.freedom, [0.0]
    for group in np.array_split(noisy[np.argsort(blocks[noisy].mean(1))], _BRIGHTNESSES):
        plainest = group[np.argsort(energies[group, 0])[: round(_PLAINEST * len(group))]]
        detail, quiet = np.median(energies[plainest], 0)
        # Texture has more detail than noise has, and leaks into the quiet frequencies. Where it
        # hides the noise, that is at least what darker blocks have.
        variances.append(max(quiet - max(detail - quiet, 0), variances[-1]))
    return float(np.mean(variances[1:]))


def _sample(optics: Optics, shape: tuple[int, int]) -> _Sample | None:
    """None if the views are too small to tell."""
    height, width = _BLOCK if optics.mask is None else _CODED_BLOCK
    blocks = Blocks.sample(shape, (height, width), _MOST_BLOCKS)
    if len(places := blocks.places) < _FEWEST_BLOCKS:
        return None
    y, x = np.indices((height, width)).reshape(2, -1)
    basis = np.kron(cosines(height), cosines(width))
    if optics.mask is None:
        groups = np.c_[(x + y >= _DETAIL) & (x + y < _QUIET), x + y >= _QUIET]
        scenes, kept = None, np.ones(places.shape)
        # Blur takes it away, and views that skip the cube's pixels alias coarser texture into it.
        pitch = optics.cube_shape(shape)[0] / shape[0]
        grain = _GRAIN * pitch * np.linalg.norm(optics.white_psf, axis=(1, 2))
    else:
        # A prism is a comb with teeth `step` apart, which passes the multiples of that frequency.
        is_passed = np.cos(np.pi * x / width * optics.step) > 0.01
        groups = np.c_[is_passed, ~is_passed]
        row_levels = blocks.rows[..., None] % height == np.arange(height)
        even = EvenScenes(optics, shape, _MOST_SPECTRA)
        explained = np.dstack([row_levels, list(map(even, blocks.rows, blocks.columns))])
        scenes = basis.T @ np.linalg.qr(explained)[0]
        kept, grain = 1 - np.square(scenes).sum(2), np.zeros(1)
    return _Sample(places, basis, groups.astype(np.float32), scenes, (kept @ groups).clip(1), grain)
