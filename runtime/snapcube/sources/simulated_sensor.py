"""From views to the raw frame that a calibrated sensor makes of them."""

import numpy as np

from snapcube.calibration import Calibration
from snapcube.calibration_fields import checked
from snapcube.frontend.kernels_host import Warp
from snapcube.optics.mosaic import mosaicked


def expose(calibration: Calibration, views: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The raw frame that the frontend turns back into (C, H, W) `views`, with no white balance.

    Its noise follows `calibration.noise`: Poisson photons, then Gaussian readout.
    """
    shape = (calibration.optics.channels, *calibration.view_shape)
    sensor, noise = Sensor(calibration), calibration.noise
    signal = sensor.signal(checked("the views", views, shape))
    if noise.shot:
        signal = rng.poisson(signal / noise.shot) * noise.shot
    return sensor.read_out(signal + rng.normal(0, noise.read, signal.shape))


class Sensor:
    """The frontend's steps, backwards."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._gain = calibration.flat / np.float32(calibration.scale)
        shapes = [(h, w) for w, h in calibration.layout.boxes[:, 2:].tolist()]
        self._warps = [
            Warp(homography, calibration.view_shape, shape, self._gain)
            for homography, shape in zip(calibration.homographies, shapes, strict=True)
        ]

    def signal(self, views: np.ndarray) -> np.ndarray:
        """The mean counts above dark."""
        light = np.zeros(self._calibration.sensor_shape, np.float32)
        windows = self._calibration.layout.windows
        images = [mosaicked(cell, views)] if (cell := self._calibration.layout.cell) else views
        light[windows[0]] = images[0]
        for view, warp, window in zip(images[1:], self._warps[1:], windows[1:], strict=True):
            warp(view, out=light[window])
        light *= self._gain
        return light.clip(0, 2 * self._calibration.full_scale, out=light)

    def read_out(self, signal: np.ndarray) -> np.ndarray:
        """Add the dark level and digitise. Overwrites `signal`."""
        signal += self._calibration.dark
        signal.clip(0, self._calibration.saturation, out=signal)
        return np.rint(signal, out=signal).astype(
            np.uint16 if self._calibration.bit_depth > 8 else np.uint8
        )
