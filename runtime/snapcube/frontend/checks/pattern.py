"""Refusing a frame whose filters lie otherwise than the calibration's, by what each one reads."""

from itertools import product

import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.tiling import Window

_FEWEST_FILTERS = 9  # some spectrum explains any order of fewer
_MOST_AXES = 8
_SUSPECT, _CLEARLY = 0.012, 3.0  # a misfit, and how many times smaller another order's must be
_SAMPLED_CELLS, _FEWEST_CELLS = 48, 256  # each way, and in all
_DIMMEST = 0.02  # of saturation; in less light, a drifting dark level hides the filters
_FLIPS: dict[str, Window] = {
    "": np.s_[:, :],
    "flipped left to right": np.s_[:, ::-1],
    "flipped top to bottom": np.s_[::-1, :],
    "flipped both ways": np.s_[::-1, ::-1],
}


class PatternFit:
    """Over a wide area, the filters' (C,) mean levels are those of some fairly smooth spectrum."""

    def __init__(self, optics: Optics) -> None:
        self._white, count = optics.white_levels, optics.channels
        basis = optics.image_prior(Prior.load().on_grid(optics.wavelengths_nm)).basis
        axes = min(_MOST_AXES, count // 2) if count >= _FEWEST_FILTERS else count
        seen = optics.throughput @ basis[:, :axes] / self._white[:, None]
        self._rest = (
            np.eye(count) - seen @ np.linalg.pinv(seen) if axes < count else np.zeros((count, 1))
        )
        places, self._changes, orders = np.arange(count).reshape(optics.pattern), [], []
        for (flip, turned), (down, across) in product(_FLIPS.items(), np.ndindex(optics.pattern)):
            self._changes.append(
                flip or f"offset by {across} columns and {down} rows of the pattern"
            )
            orders.append(np.roll(places[turned], (down, across), (0, 1)).ravel())
        self._orders = np.array(orders)

    def misfit(self, levels: np.ndarray) -> np.ndarray:
        """The RMS of what no such spectrum explains, as a share of (..., C) levels."""
        shares = levels / self._white
        return np.linalg.norm(shares @ self._rest, axis=-1) / np.linalg.norm(shares, axis=-1)

    def objection(self, levels: np.ndarray) -> str | None:
        """What is plainly wrong with a frame that has these levels."""
        misfits = self.misfit(levels[self._orders])
        if misfits[0] < _SUSPECT:
            return None
        if _CLEARLY * levels.std() < misfits[0] * levels.mean():
            return "shows no pattern of filters"
        return (
            f"is {self._changes[misfits.argmin()]}"
            if misfits[0] > _CLEARLY * misfits.min()
            else None
        )


class PatternCheck:
    def __init__(self, calibration: Calibration) -> None:
        (rows, columns), (x, y, width, height) = (
            calibration.optics.pattern,
            calibration.layout.boxes[0],
        )
        tops, lefts = (
            start + step * np.unique(np.linspace(0, side // step - 1, _SAMPLED_CELLS).astype(int))
            for start, side, step in ((y, height, rows), (x, width, columns))
        )
        down, across = np.indices((rows, columns)).reshape(2, -1, 1, 1)
        at = np.broadcast_arrays(tops[:, None] + down, lefts + across)
        whole = calibration.usable[tuple(at)].all(0)
        self._at = at[0][:, whole], at[1][:, whole]
        self._dark, self._flat = calibration.dark[self._at], calibration.flat[self._at]
        self._fit, self._saturation = PatternFit(calibration.optics), calibration.saturation

    def __call__(self, frame: np.ndarray) -> None:
        counts = frame[self._at]
        unclipped = (counts < self._saturation).all(0)
        if unclipped.sum() < _FEWEST_CELLS:
            return
        levels = ((counts - self._dark) / self._flat)[:, unclipped].mean(1)
        if levels.mean() > _DIMMEST * self._saturation and (cause := self._fit.objection(levels)):
            raise SnapcubeError(
                f"by what its filters read, the frame {cause}; give the sensor's own counts, and "
                "restore the camera's offsets, ReverseX and ReverseY, or calibrate again"
            )
