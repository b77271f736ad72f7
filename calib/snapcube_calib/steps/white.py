"""White balance and the white reference, from a white target under the user's light."""

from copy import copy
from dataclasses import replace

from snapcube.calibration import Calibration
from snapcube.core.errors import about
from snapcube.exposure import exposure_ratio
from snapcube.frontend import Frontend, Region, white_balance_from_patch
from snapcube.pipeline import Pipeline
from snapcube.references.frames import Exposure
from snapcube.references.illuminants import fit_illuminant
from snapcube.references.shading import spans_field
from snapcube.references.white import check_white
from snapcube_calib.captures.folder import Captures, Shot, path_of, settings_of
from snapcube_calib.steps.sensor.maps import mean_frame


class WhiteTarget:
    def __init__(self, captures: Captures, shots: list[Shot], calibration: Calibration) -> None:
        self._path = path_of(shots)
        self._frame = mean_frame(captures, shots, calibration)
        description, (height, width) = captures.description, calibration.cube_shape
        middle = Region(3 * width // 8, 3 * height // 8, width // 4, height // 4)
        self._patch = description.white_patch or middle
        settings = settings_of(shots[0], description)
        self._level = description.white_level
        self._exposure_ratio = exposure_ratio(settings, calibration)

    def with_balance(self, calibration: Calibration) -> Calibration:
        with about(self._path):
            measurement = Frontend(calibration).process(self._frame)
            gains = white_balance_from_patch(measurement, self._patch, calibration.optics)
        return replace(calibration, white_balance=gains)

    def with_reference(self, calibration: Calibration, pipeline: Pipeline) -> Calibration:
        """The reference is what a perfect white reads at the calibration's exposure and gain."""
        with about(self._path):
            is_whole = spans_field(self._patch, calibration.cube_shape)
            if is_whole or calibration.optics.channels == 1:
                found = copy(pipeline).take_white(self._frame, self._patch, self._level)
                white = replace(found, radiance=found.radiance / self._exposure_ratio)
                return replace(white, exposure=Exposure.of(calibration)).put_in(calibration)
            cube = pipeline.process(self._frame)
            radiance = check_white(calibration.optics, cube, self._patch, self._level)
        # A learned solver does not quite reproduce the views, which reflectances would show.
        levels = self._patch.cut(pipeline.measure(self._frame).views).mean((1, 2))
        radiance = fit_illuminant(
            calibration.optics, levels / self._level / calibration.white_balance, radiance
        )
        without = replace(calibration, white_reference=None)  # and so without its tint and maps
        return replace(without, white_reference=radiance / self._exposure_ratio)
