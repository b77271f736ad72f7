"""Whether a raw frame is one that the calibration describes. It reads few of the pixels."""

import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame, as_frame
from snapcube.exposure import gain_ratio
from snapcube.frontend.checks.counts import Counts, clips_at, stated_bits, to_counts
from snapcube.frontend.checks.dark_level import DarkLevel
from snapcube.frontend.checks.fixed_pattern import FixedPattern
from snapcube.frontend.checks.linearity import check_linearity
from snapcube.frontend.checks.order import check_mosaic, check_pixel_format, check_readout
from snapcube.frontend.checks.patches import patch_sampler
from snapcube.frontend.checks.pattern import PatternCheck

_FULL_SCALES = (255, 1023, 4095, 16383)
_NOISE_SIGMAS = 6  # read noise goes further below dark once in 10⁹ pixels


class FrameCheck:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration, self._dark = calibration, float(np.median(calibration.dark[::7, ::7]))
        # Neither noise nor drift explains a reading so far below dark.
        self.floor = -max(_NOISE_SIGMAS * calibration.noise.read, self._dark / 2, 1)
        self.in_use = np.zeros(calibration.sensor_shape, bool)
        for window in calibration.layout.windows:
            self.in_use[window] = calibration.usable[window]
        self._sample = patch_sampler(calibration, self.in_use)
        self._dark_level = DarkLevel(calibration, self.in_use, self._dark)
        self._fixed_pattern = FixedPattern(calibration)
        self._check_pattern = PatternCheck(calibration) if calibration.layout.pattern else None

    def __call__(
        self,
        raw: np.ndarray | Frame,
        pixel_format: str | None = None,
        *,
        any_dark_level: bool = False,
    ) -> np.ndarray:
        """The frame in the calibration's counts, ready to upload.

        `any_dark_level` is for frames that are to become the dark reference.
        """
        calibration, frame, black = self._calibration, as_frame(raw), self._dark + self.floor
        pixel_format = pixel_format or frame.pixel_format
        check_readout(frame.readout, calibration)
        check_pixel_format(pixel_format, calibration.layout.mosaic)
        stated = stated_bits(frame.bit_depth, pixel_format)
        found = to_counts(frame.raw, calibration, black, stated)
        amplification = gain_ratio(frame.gain_db, calibration.gain_db)
        patches = self._sample(found.values, found.step, amplification)
        if found.bits == calibration.bit_depth:
            self._check_peak(found, any_dark_level)
        if not any_dark_level:
            self._dark_level.check(found.values, patches)
        if self._check_pattern is None:
            check_mosaic(patches)
        elif not any_dark_level:
            self._check_pattern(found.values)
        self._fixed_pattern.check(found.values)
        if not any_dark_level:  # the noise that a level should have counts from dark
            # Programs stretch or gamma-code what they save in 8 bits, unless told not to.
            is_suspect = found.bits == 8 and stated != 8 and found.step > 1
            check_linearity(patches, black, is_suspect)
        return found.values

    def _check_peak(self, found: Counts, any_dark_level: bool) -> None:
        calibration, peak = self._calibration, found.peak
        headroom = calibration.saturation - peak
        if peak in _FULL_SCALES and headroom > 0 and clips_at(peak, found.values, calibration):
            raise SnapcubeError(
                f"the frame clips at {peak:g}, but the calibration is for {calibration.bit_depth} "
                "bits; set the camera's pixel format to match, or give the frame its bit_depth"
            )
        is_less_dark = headroom > self._dark_level.drift and abs(headroom - self._dark) < 1
        if is_less_dark and not any_dark_level and clips_at(peak, found.values, calibration):
            raise SnapcubeError(
                f"the frame clips at {peak:g}, which is full scale less the dark level; give the "
                "sensor's own counts, with no dark subtracted"
            )
