"""Where a view does not show what the first one does, and the best guess at what it would."""

import numpy as np

from snapcube.backends import Array, kernels, like, namespace
from snapcube.frontend.pyramid import coarser, finer, inpainted, pooled
from snapcube.optics import Optics

_STRIDES = 1, 2, 4, 8  # steps; their sums reach every distance up to 15
_MARGIN, _SHARP = 1.4, 1.5  # steps by which the edge of a nearer surface is uncertain
_LEAK = 0.07
_PEDESTAL = 0.1  # of the frame's level; keeps ratios of dark values tame
_UNLIKE = 0.05  # the say that a view has in filling one whose filter is quite another


def occluded(parallax: Array, moves: Array) -> Array:
    """(C, h, w), from 0 to 1. A step of the (1, h, w) `parallax` moves a view by `moves` cells."""
    xp, fast = namespace(parallax), kernels(parallax)
    ones = xp.ones_like(parallax[0, ...])

    def seen_past(heights: Array, stride: int) -> Array:
        return fast.displace(heights, -stride * ones, moves) - stride

    horizon = xp.concat([parallax] * moves.shape[0])
    for stride in _STRIDES:
        horizon = xp.maximum(horizon, seen_past(horizon, stride))
    return xp.clip(_SHARP * (seen_past(horizon, 2) - parallax + _MARGIN), 0.0, 1.0)


def outside(parallax: Array, baselines: Array) -> Array:
    """(C, h, w) bool: where a view would have to be read beyond its edge."""
    xp, (height, width) = namespace(parallax), parallax.shape[-2:]
    across, down = (
        like(np.arange(size, dtype=np.float32) - (size - 1) / 2, parallax) for size in (width, height)
    )
    across = xp.abs(across + parallax * baselines[:, :1, None]) > width / 2
    return across | (xp.abs(down[:, None] + parallax * baselines[:, 1:, None]) > height / 2)


class Filling:
    """A missing view keeps its ratio to the others, as it is in the nearest place that has all."""

    def __init__(self, optics: Optics) -> None:
        response = optics.throughput.clip(0)
        centres = response @ optics.wavelengths_nm / response.sum(1)
        apart = (centres - centres[:, None]) / (np.ptp(centres) / len(centres) + 1)
        self._likeness = (np.exp(-(apart**2) / 4) + _UNLIKE).astype(np.float32)

    def __call__(self, views: Array, missing: Array, behind: Array, level: Array) -> Array:
        """The guess at every value. `behind` favours the farther side of a depth edge."""
        xp, pedestal = namespace(views), _PEDESTAL * level
        known, small = 1 - missing, coarser(views)
        weights = behind * (1 - xp.max(coarser(missing), axis=0, keepdims=True)) ** 2 + 1e-6
        usual = inpainted(pooled(small * weights), pooled(weights), _LEAK)
        usual = finer(xp.clip(usual, 0.0, None) + pedestal, views, 4)
        likeness = like(self._likeness, views)
        found = xp.tensordot(likeness, (views + pedestal) * known, axes=1)
        expected = xp.tensordot(likeness, usual * known, axes=1)
        # Where every view is missing, each keeps what it holds.
        own = 1e-3 * _UNLIKE
        return (usual * found + own * usual * (views + pedestal)) / (expected + own * usual) - pedestal
