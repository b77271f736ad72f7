"""Light in a coded aperture's view that did not pass its mask.

Toward each side ever fewer bands land on a pixel, so the view should fade to nothing. A dark level,
a veil, or the scene beyond a mask that was cropped keep it lit, and a solver could explain that
only by a bright line. The pixels that no band reaches show how much there is.
"""

from typing import NamedTuple

import numpy as np

from snapcube.backends import Array, LastPlan, gather, like, may_have_any, namespace
from snapcube.exposure import peak_level
from snapcube.frontend.correction.blocks import band_shifts
from snapcube.frontend.pyramid import downsampled
from snapcube.optics import Optics

_BLIND = 0.005  # of white: the most that such a pixel reads from it
_NEAREST, _PARTS = 6, 8  # blind pixels that give a row's level; parts of each side
_SIGNIFICANT = 5.0  # standard errors
_FAINT = 2e-3  # of the frame's level
_DEEPEST_PEDESTAL = 0.05  # of that; what is brighter all along the sides is the scene
_DROWNING = 0.02  # of it too
_CELL = 8  # pixels


class _Sides(NamedTuple):
    blind: Array  # (2, n) places in the view, from the top down, on the left and on the right
    nearest: Array  # (2, H, _NEAREST) places, for each row
    missing: Array  # (2, 1, W): the share of the bands that would come from beyond each side
    leak: float  # what blind pixels read from white, on average


class StrayLight:
    def __init__(self, optics: Optics) -> None:
        self._optics, self._sides = optics, LastPlan(self._plan)

    def __call__(self, views: Array) -> tuple[Array, Array | None]:
        """The (1, H, W) view without it, and where it drowns the rest, if it has any."""
        if (sides := self._sides(tuple(views.shape[1:]), views)) is None:
            return views, None
        xp, readings, level = namespace(views), gather(views, sides.blind), peak_level(views)
        mean = xp.mean(readings)
        error = xp.sqrt(xp.mean((readings - mean) ** 2) / (2 * readings.shape[1]))
        is_stray = xp.abs(mean) > _SIGNIFICANT * error + (_FAINT + 2 * sides.leak) * level
        if not may_have_any(is_stray):
            return views, None
        darkest = xp.min(xp.mean(xp.reshape(readings, (2 * _PARTS, -1)), axis=1))
        pedestal = xp.minimum(darkest, xp.min(downsampled(views, _CELL)) + 2 * _CELL * error)
        pedestal = xp.where(pedestal < _DEEPEST_PEDESTAL * level, pedestal, xp.zeros_like(level))
        beyond = xp.mean(gather(views, sides.nearest), axis=2, keepdims=True) - pedestal
        spill = xp.sum(beyond * sides.missing, axis=0, keepdims=True)
        # The spill has a pattern of its own, which is unknown.
        is_mostly = xp.max(sides.missing, axis=0, keepdims=True) > 0.5
        drowned = is_stray & is_mostly & (spill > _DROWNING * level)
        return xp.where(is_stray, views - pedestal - spill, views), drowned

    def _plan(self, shape: tuple[int, int], prototype: Array) -> _Sides | None:
        """None if the mask leaves too few pixels blind."""
        optics, (height, width) = self._optics, shape
        cube = optics.cube_shape(shape)
        shear, bands = width - cube[1], len(optics.wavelengths_nm)
        even = np.broadcast_to(np.float32(1), (bands, *cube))
        white = optics.renderer(cube)(even)[0] / optics.white_levels[0]
        shifts = band_shifts(optics, width)[:, None]
        columns, shares = np.arange(width), optics.response[0] / optics.response.sum()
        missing = np.stack([shares @ (columns < shifts), shares @ (columns >= shifts + cube[1])])
        blind = [np.flatnonzero((white < _BLIND) & (side > 0.5)) for side in missing]
        if (count := min(map(len, blind)) // _PARTS * _PARTS) < 2 * _PARTS or cube[1] < shear:
            return None
        nearest = [
            side[_around(np.searchsorted(side, (np.arange(height) + 0.5) * width), len(side))]
            for side in blind
        ]
        spread = np.stack([side[np.arange(count) * len(side) // count] for side in blind])
        arrays = spread, np.stack(nearest), missing[:, None].astype(np.float32)
        return _Sides(*(like(a, prototype) for a in arrays), float(white.take(spread).mean()))


def _around(middles: np.ndarray, count: int) -> np.ndarray:
    """(H, _NEAREST) indices below `count`."""
    return (middles - _NEAREST // 2).clip(0, count - _NEAREST)[:, None] + np.arange(_NEAREST)
