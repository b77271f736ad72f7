"""Small patches from all over a frame, which show its noise, its darkest parts and its mosaic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapcube.calibration import Calibration

_MOST_EACH_WAY = 16
_PIXELS = 16  # of a patch, at each of a mosaic's four places
_DEGREES_OF_FREEDOM = 9  # of their variance

# It takes away each row's and each column's mean, and with them slopes and upright edges.
_LESS_LINES = np.kron(*[np.eye(4, dtype=np.float32) - 0.25] * 2)


@dataclass(frozen=True, eq=False)
class Patches:
    """Arrays are (16, 4 × patches): a column holds the pixels at one of a patch's four places."""

    calibration: Calibration
    in_use: np.ndarray
    dark: np.ndarray
    flat: np.ndarray
    counts: np.ndarray
    step: np.ndarray | float  # between two of the frame's codes
    amplification: float  # the frame's gain over the calibration's

    @property
    def whole(self) -> np.ndarray:
        """The columns in which every pixel works, and none clips at either end."""
        unclipped = (self.counts > 0) & (self.counts < self.calibration.saturation)
        return (self.in_use & unclipped).all(0)

    @property
    def signal(self) -> np.ndarray:
        return self.counts - self.dark

    def expected_variance(self, signal: Any) -> Any:
        """From read noise, shot noise and rounding, at so many counts above dark."""
        model, gain = self.calibration.noise, self.amplification
        return (model.read * gain) ** 2 + model.shot * gain * signal + self.step**2 / 12


def patch_sampler(calibration: Calibration, in_use: np.ndarray) -> Callable[..., Patches]:
    """Gives the `Patches` of a frame, from its counts, step and amplification."""
    boxes = calibration.layout.boxes
    corners = zip(boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0), strict=True)
    pitches = np.maximum(calibration.layout.period[::-1], 2)
    columns, rows = (
        _spaced(start + start % 2, end, pitch)
        for (start, end), pitch in zip(corners, pitches, strict=True)
    )
    # Pixel row, pixel column, the place's row and column, and the patch's row and column.
    at = rows[:, None, :, None, :, None], columns[None, :, None, :, None, :]
    index = (at[0] * calibration.sensor_shape[1] + at[1]).reshape(_PIXELS, -1)
    used, dark, flat = (
        each[at].reshape(_PIXELS, -1) for each in (in_use, calibration.dark, calibration.flat)
    )
    sensor = calibration, used, dark, np.where(used, flat, np.float32(1))
    return lambda frame, *rest: Patches(*sensor, frame.take(index).astype(np.float32), *rest)


def detail(values: np.ndarray) -> np.ndarray:
    return _LESS_LINES @ values


def local_variance(values: np.ndarray) -> np.ndarray:
    """Each column's variance from noise and fine texture."""
    return np.square(detail(values)).sum(0) / _DEGREES_OF_FREEDOM


def _spaced(start: int, end: int, pitch: int) -> np.ndarray:
    """(4, 2, patches) rows or columns. Patches start on even ones, and do not overlap."""
    side = 4 * pitch
    count = min(_MOST_EACH_WAY, (end - start) // side)
    firsts = start + 2 * np.linspace(0, (end - start - side) // 2, count).astype(int)
    return np.arange(side).reshape(4, pitch, 1)[:, :2] + firsts
