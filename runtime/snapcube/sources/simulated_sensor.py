"""From views to the raw frame that a calibrated sensor makes of them."""

from collections.abc import Callable

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.calibration.fields import checked
from snapcube.frontend.correction.field import FieldCorrection
from snapcube.frontend.correction.glare import GlareRemoval
from snapcube.frontend.placement import Placement, pixel_grid, remapped
from snapcube.optics.filter_array.planes import interleaved
from snapcube.optics.mosaic import mosaicked

_ROUNDS = 3  # each leaves of the error as much as the frontend changes: a tenth or so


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
        self._places = [  # in the views, of the pixels of each sub-image but the first
            Placement.of(calibration, box).to_output(pixel_grid(shape)).astype(np.float32)
            for box, shape in enumerate(shapes[1:], start=1)
        ]
        glare, black = calibration.glare, np.zeros(calibration.sensor_shape, np.float32)
        self._unveil = GlareRemoval(calibration, glare, black, black) if glare else None
        self._field = FieldCorrection.of(calibration, black)

    def signal(self, views: np.ndarray) -> np.ndarray:
        """The mean counts above dark."""
        light = np.zeros(self._calibration.sensor_shape, np.float32)
        windows, views = self._calibration.layout.windows, _undone(self._field, views)
        images = [mosaicked(cell, views)] if (cell := self._calibration.layout.cell) else views
        if pattern := self._calibration.layout.pattern:
            height, width = self._calibration.cube_shape
            images = [interleaved(views, pattern)[:height, :width]]
        light[windows[0]] = images[0]
        for view, places, window in zip(images[1:], self._places, windows[1:], strict=True):
            light[window] = remapped(view, places, cv2.INTER_CUBIC)
        light *= self._gain
        light = _undone(self._unveil, light)
        return light.clip(0, 2 * self._calibration.full_scale, out=light)

    def read_out(self, signal: np.ndarray) -> np.ndarray:
        """Add the dark level and digitise. Overwrites `signal`."""
        signal += self._calibration.dark
        signal.clip(0, self._calibration.saturation, out=signal)
        return np.rint(signal, out=signal).astype(
            np.uint16 if self._calibration.bit_depth > 8 else np.uint8
        )


def _undone(step: Callable[[np.ndarray], np.ndarray] | None, result: np.ndarray) -> np.ndarray:
    """What a step that changes little must be given, to yield `result`."""
    given = result
    if step:
        for _ in range(_ROUNDS):
            given = given + (result - step(given.copy()))
    return given
