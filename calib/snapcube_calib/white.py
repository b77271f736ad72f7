"""White balance and the white reference, from a white target under the user's light."""

from dataclasses import replace

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.errors import SnapcubeError
from snapcube.frontend import Frontend, Region, white_balance_from_patch
from snapcube.frontend.white import fit_light
from snapcube.pipeline import Pipeline
from snapcube_calib.captures import Captures, Shot, settings_of
from snapcube_calib.naming import about
from snapcube_calib.sensor import brightening, mean_frame

_MOST_UNEVEN = 0.15
_FAINTEST = 1e-6  # of the reference's peak


class WhiteTarget:
    def __init__(self, captures: Captures, shots: list[Shot], calibration: Calibration) -> None:
        self._path = shots[0].path if len(shots) == 1 else shots[0].path.parent
        self._frame = mean_frame(captures, shots, calibration)
        description, (height, width) = captures.description, calibration.view_shape
        middle = Region(3 * width // 8, 3 * height // 8, width // 4, height // 4)
        self._patch = description.white_patch or middle
        settings = settings_of(shots[0], description)
        self._reading = description.white_level * brightening(calibration, *settings)

    def balance(self, calibration: Calibration) -> Calibration:
        with about(self._path):
            measurement = Frontend(calibration).process(self._frame)
            gains = white_balance_from_patch(measurement, self._patch)
            for view in self._patch.cut(measurement.views):
                if cv2.blur(view, (5, 5)).std() > _MOST_UNEVEN * view.mean():
                    raise SnapcubeError(
                        f"the region {self._patch} is not evenly white; move the target over it, "
                        "or give its place as white_patch"
                    )
        return replace(calibration, white_balance=gains)

    def refer(self, calibration: Calibration, pipeline: Pipeline) -> Calibration:
        """The reference is what a perfect white reads at the calibration's exposure and gain."""
        cube, measurement = pipeline.process(self._frame), pipeline.measure(self._frame)
        inside = np.zeros(cube.shape[1:], bool)
        self._patch.cut(inside)[...] = True
        white, levels = cube.spectrum(inside), measurement.views[:, inside].mean(1)
        # A learned solver does not quite reproduce the views, and every reflectance would show it.
        white = white.clip(_FAINTEST * white.max())
        white = fit_light(calibration.optics, levels / calibration.white_balance, white)
        return replace(calibration, white_reference=white / self._reading)
