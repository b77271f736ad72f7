"""Refusing a frame that was shifted or flipped, by the unevenness of the sensor's own pixels.

The flat field holds that pattern, and every well-lit frame repeats it. Not finding it proves
nothing, but finding it in another place does.
"""

import math

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError

_SIDE, _REACH = 128, 32  # pixels
_FAINTEST = 1e-3  # of the flat; less is rounding, or the lens's smooth shading
_CONVINCING = 10  # over the root of the pixels' number: about 7 sigmas, as neighbours correlate
_FLIPS = {"left to right": (1,), "top to bottom": (0,), "both ways": (0, 1)}


class FixedPattern:
    def __init__(self, calibration: Calibration) -> None:
        shape = calibration.sensor_shape
        # Second differences skip pixels, so as to stay on one colour of a mosaic.
        self._pitches = np.maximum(calibration.layout.period, 2).tolist()
        # Windows about the very middle of the sensor, which a flip turns into themselves.
        margins = [max((side - _SIDE) // 2, side // 8) for side in shape]
        self._reach = [min(_REACH, margin) for margin in margins]
        self._window = tuple(np.s_[m : side - m] for m, side in zip(margins, shape, strict=True))
        around = tuple(
            np.s_[part.start - reach : part.stop + reach]
            for part, reach in zip(self._window, self._reach, strict=True)
        )
        self._around, self._own = (
            self._signs(calibration.flat[part], _FAINTEST) for part in (around, self._window)
        )
        self._least = _CONVINCING * math.sqrt(self._own.size)

    def check(self, counts: np.ndarray) -> None:
        if np.count_nonzero(self._own) < self._least:
            return
        signs = self._signs(counts[self._window], 0)
        if (signs * self._own).sum() > self._least / 2:
            return
        if change := self._flip(signs) or self._shift(signs):
            raise SnapcubeError(
                f"the pattern of the sensor's pixels shows that the frame is {change}; restore "
                "the camera's offsets, ReverseX and ReverseY, or calibrate again"
            )

    def _flip(self, signs: np.ndarray) -> str | None:
        for name, axes in _FLIPS.items():
            if (np.flip(signs, axes) * self._own).sum() > self._least and self._is_random():
                return f"flipped {name}"
        return None

    def _shift(self, signs: np.ndarray) -> str | None:
        scores = cv2.matchTemplate(self._around, signs, cv2.TM_CCORR)
        _, best, _, (x, y) = cv2.minMaxLoc(scores)
        if best < self._least or not self._is_random():
            return None
        return f"offset by {x - self._reach[1]} columns and {y - self._reach[0]} rows"

    def _is_random(self) -> bool:
        """A flat that repeats, as behind a filter array, could match a scene that does."""
        scores = np.abs(cv2.matchTemplate(self._around, self._own, cv2.TM_CCORR))
        lobes = 2 * max(self._pitches)  # pixels over which those differences spread a match
        scores[tuple(np.s_[max(at - lobes, 0) : at + lobes + 1] for at in self._reach)] = 0
        return bool(scores.max() < self._least)

    def _signs(self, image: np.ndarray, faintest: float) -> np.ndarray:
        """Of the finest detail. Unlike its size, they give edges and hot pixels no great weight."""
        down, across = (np.kron([1.0, -2, 1], np.eye(n)[0])[: 2 * n + 1] for n in self._pitches)
        detail = cv2.sepFilter2D(image.astype(np.float32), -1, across, down)
        return np.sign(detail) * (np.abs(detail) > faintest)
