"""Refusing a frame whose black lies elsewhere than the calibration's dark."""

import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.frontend.checks.patches import Patches

_DRIFT_OF_DARK, _DRIFT_OF_FULL_SCALE = 1 / 8, 1 / 512  # heat and gain may move it by either
_SIGMAS = 5
_MOST_BELOW = 0.005  # of the patches
_FEWEST_BELOW, _FEWEST_PIXELS = 3, 4
_FEWEST_UNLIT, _MOST_UNLIT = 200, 4096
_STRAY_LIGHT = 0.1  # of the mean light, at most, in a pixel that no lens lights


class DarkLevel:
    """`level` is the calibration's typical dark."""

    def __init__(self, calibration: Calibration, in_use: np.ndarray, level: float) -> None:
        self.drift = max(_DRIFT_OF_DARK * level, _DRIFT_OF_FULL_SCALE * calibration.saturation)
        is_unlit = ~(in_use | calibration.bad_pixels)
        if calibration.layout.pattern:  # around a filter array, pixels without filters see light
            inside, (window,) = np.zeros_like(is_unlit), calibration.layout.windows
            inside[window] = True
            is_unlit &= inside
        unlit = np.flatnonzero(is_unlit)
        self._unlit = unlit[:: len(unlit) // _MOST_UNLIT + 1].copy()
        self._dark = calibration.dark[np.unravel_index(self._unlit, in_use.shape)]

    def check(self, frame: np.ndarray, patches: Patches) -> None:
        allowed = self.drift + float(patches.step) / 2
        if below := _below(patches, allowed):
            raise SnapcubeError(
                f"parts of the frame lie {below:.0f} counts below the calibration's dark level; "
                f"give {patches.calibration.bit_depth}-bit counts with no dark subtracted, and "
                "restore the camera's black level or take a new dark reference"
            )
        if above := _above(patches, frame.take(self._unlit) - self._dark, allowed):
            raise SnapcubeError(
                f"the frame's unlit pixels lie {above:.0f} counts above the calibration's dark "
                "level; restore the camera's black level, or take a new dark reference"
            )


def _below(patches: Patches, allowed: float) -> float:
    """Each patch is judged by its own noise, which holds at any gain. Zeros are no reading."""
    read = patches.in_use & (patches.counts > 0)
    signal, pixels = patches.signal * read, read.sum(0).clip(1)
    mean = signal.sum(0) / pixels
    variance = (np.square(signal).sum(0) / pixels - mean**2).clip(0)
    error, judged = np.sqrt(variance / pixels), pixels >= _FEWEST_PIXELS
    low = mean[judged & (mean + _SIGMAS * error < -allowed)]
    is_low = len(low) >= max(_FEWEST_BELOW, _MOST_BELOW * judged.sum())
    return -float(low.min()) if is_low else 0.0


def _above(patches: Patches, unlit: np.ndarray, allowed: float) -> float:
    """Stray light lifts the signal of `unlit` pixels too, but unevenly, and with its shot noise."""
    in_use, glare = patches.in_use, patches.calibration.glare
    if len(unlit) < _FEWEST_UNLIT or not in_use.any():
        return 0.0
    if patches.counts[in_use].max() >= patches.calibration.saturation:  # so the light is unknown
        return 0.0
    rise = float(np.median(unlit))
    light = patches.signal[in_use].mean() - rise
    stray = _STRAY_LIGHT + (glare.shares.sum() if glare else 0)
    if light < -allowed or rise < allowed + stray * light:
        return 0.0
    read, lower = patches.expected_variance(0), unlit[unlit <= rise] - rise
    shot = patches.expected_variance(rise) - read
    is_dark = read / 2 < np.mean(lower**2) < 1.1 * read + min(shot, read) / 2
    return rise if is_dark else 0.0
