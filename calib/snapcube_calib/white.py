"""White balance and the white reference, from a white target under the user's light."""

from dataclasses import replace

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.errors import SnapcubeError
from snapcube.frontend import Frontend, Region, white_balance_from_patch
from snapcube.frontend.white import exposure_ratio, fit_light
from snapcube.pipeline import Pipeline
from snapcube_calib.captures import Captures, Shot, settings_of
from snapcube_calib.naming import about
from snapcube_calib.sensor import mean_frame

_MOST_UNEVEN = 0.15
_FAINTEST = 1e-6  # of the reference's peak


class WhiteTarget:
    def __init__(self, captures: Captures, shots: list[Shot], calibration: Calibration) -> None:
        self._path = shots[0].path if len(shots) == 1 else shots[0].path.parent
        self._frame = mean_frame(captures, shots, calibration)
        description, (height, width) = captures.description, calibration.cube_shape
        middle = Region(3 * width // 8, 3 * height // 8, width // 4, height // 4)
        self._patch = description.white_patch or middle
        settings = settings_of(shots[0], description)
        self._reading = description.white_level * exposure_ratio(settings, calibration)
        # A coded aperture's view is speckled and sheared, so only its cube shows the patch.
        self._in_views = calibration.view_shape == calibration.cube_shape

    def balance(self, calibration: Calibration) -> Calibration:
        with about(self._path):
            measurement = Frontend(calibration).process(self._frame)
            gains = white_balance_from_patch(measurement, self._patch, calibration.optics)
        if self._in_views:
            self._check_even(measurement.views)
        return replace(calibration, white_balance=gains)

    def _check_even(self, images: np.ndarray) -> None:
        for image in self._patch.cut(images):
            if cv2.blur(image, (5, 5)).std() > _MOST_UNEVEN * image.mean():
                raise SnapcubeError(
                    f"{self._path}: the region {self._patch} is not evenly white; move the target "
                    "over it, or give its place as white_patch"
                )

    def refer(self, calibration: Calibration, pipeline: Pipeline) -> Calibration:
        """The reference is what a perfect white reads at the calibration's exposure and gain."""
        cube = pipeline.process(self._frame)
        white = cube.spectrum(self._patch.window)
        white = white.clip(_FAINTEST * white.max())
        if self._in_views:
            # A learned solver does not quite reproduce the views, which reflectances would show.
            levels = self._patch.cut(pipeline.measure(self._frame).views).mean((1, 2))
            white = fit_light(calibration.optics, levels / calibration.white_balance, white)
        else:
            self._check_even(cube.data.mean(0, keepdims=True))
        return replace(calibration, white_reference=white / self._reading, white_tint=None)
