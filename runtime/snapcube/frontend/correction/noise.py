"""How noisy a frame is, from its counts and the sensor's read noise and gain."""

import math

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.exposure import NOMINAL_LEVEL, peak_level
from snapcube.frontend.correction.view_noise import ViewNoise

_SAMPLES = 4096  # of each view
_LONE = 1.5  # times the brighter of its neighbours: a sample counts for no more, as it may be hot
_NOISIEST = 5  # doublings; a frame that is noisier still holds next to nothing
_HYSTERESIS = 0.75  # doublings


def noise_step(ratio: float, last: int | None = None) -> int:
    """The power of two nearest `ratio`, from 1 up, so that a few plans serve every frame.

    A stream keeps its `last` step until that is clearly wrong.
    """
    doublings = min(math.log2(max(ratio, 1)), _NOISIEST)
    if last and abs(doublings - math.log2(last)) < _HYSTERESIS:
        return last
    return 2 ** round(doublings)


class SensorNoise:
    """On the scale of the views that a `Frontend` with these `gains` makes."""

    def __init__(self, calibration: Calibration, gains: np.ndarray) -> None:
        self._calibration, self._gains = calibration, gains
        layout, places = calibration.layout, []
        index = np.arange(calibration.dark.size, dtype=np.int32).reshape(calibration.sensor_shape)
        usable = [layout.of_view(view, calibration.usable) for view in range(layout.views)]
        for view, good in enumerate(usable):
            # At random, as a regular sample could fall in step with a pattern in the scene.
            chosen = np.random.default_rng(view).choice(np.count_nonzero(good), _SAMPLES)
            places.append(layout.of_view(view, index)[good][np.sort(chosen)])
        sampled = np.unravel_index(np.array(places), calibration.sensor_shape)
        (rows, columns), last = sampled, calibration.sensor_shape[1] - 1
        # Two pixels away, so that they have the sample's colour.
        left, right = abs(columns - 2), last - abs(last - columns - 2)
        self._with_neighbours = rows, np.stack([columns, left, right]).clip(0, last)
        self._dark = calibration.dark[self._with_neighbours]
        self._scales = calibration.scale * gains[:, None] / calibration.flat[sampled]
        self._usual = calibration.optics.floored_noise * gains
        self._of_view = ViewNoise(calibration.optics)
        # Behind a mosaic, only this share of a view's pixels is measured.
        whole = math.prod(calibration.view_shape)
        self.density = np.array([len(good) / whole if layout.mosaic else 1 for good in usable])

    def ratio(self, counts: np.ndarray, amplification: float = 1.0) -> float:
        """The frame's noise over its brightness, as a multiple of what its optics state."""
        own, *beside = (counts[self._with_neighbours] - self._dark).clip(0)
        signal, model = np.minimum(own, _LONE * np.maximum(*beside)), self._calibration.noise
        if signal.max() < 1:
            return 1.0
        values = signal * self._scales
        level = float(peak_level(values[:, None], ceiling=values.max()).item())
        variance = (model.read * amplification) ** 2 + model.shot * amplification * signal
        relative = (variance * self._scales**2).mean(1) / self._usual**2
        return math.sqrt(relative.mean()) * NOMINAL_LEVEL / level

    def unmeasured(self, counts: np.ndarray) -> float:
        """That ratio for a mask with no stated noise, whose errors outweigh the sensor's; or 0."""
        if not self._of_view.has_mask_errors:
            return 0.0
        window = self._calibration.layout.windows[0]
        signal = counts[window] - self._calibration.dark[window]
        return self._of_view.ratio(signal[None].astype(np.float32, copy=False))

    def variance_maps(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Two (C, *shape) maps, a and b: a pixel's variance is `a + b * value`."""
        calibration, flats = self._calibration, []
        for view in range(len(self._gains)):
            window = next(plane for its, plane in calibration.layout.planes if its == view)
            flat = np.where(calibration.usable[window], calibration.flat[window], np.float32(1))
            flats.append(cv2.resize(flat, shape[::-1], interpolation=cv2.INTER_AREA))
        scales = (calibration.scale * self._gains[:, None, None] / flats).astype(np.float32)
        return (calibration.noise.read * scales) ** 2, calibration.noise.shot * scales
