"""Dark and white references, as changes to the calibration.

That way a cube's calibration fingerprint covers them, and so does a recording's calibration.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.errors import SnapcubeError
from snapcube.frontend import Region
from snapcube.frontend.averaging import average_frames
from snapcube.frontend.white import exposure_ratio
from snapcube.service.reconstructor import Reconstructor
from snapcube.sources import Frame

# Of full scale. Heat and gain lift the dark level evenly, and a scene does not.
_MOST_DARK_RISE, _MOST_DARK_SPREAD = 0.1, 0.02
_DARK_BLOCKS = 8


def with_dark(current: Reconstructor, frames: Sequence[Frame]) -> Calibration:
    """The calibration with these frames' mean as its dark, at their exposure."""
    frame, sensor = frames[0], current.sensor_for(frames[0])
    calibration = sensor.calibration
    dark = average_frames(sensor.counts(each.raw) for each in frames)
    rise = np.where(calibration.usable, dark - calibration.dark, 0) / calibration.full_scale
    blocks = cv2.resize(rise, (_DARK_BLOCKS,) * 2, interpolation=cv2.INTER_AREA)
    if blocks.mean() > _MOST_DARK_RISE or np.ptp(blocks) > _MOST_DARK_SPREAD:
        raise SnapcubeError(
            f"the sensor sees light, up to {blocks.max():.0%} of full scale; "
            "cover the lens, and take the dark reference again"
        )
    white = calibration.white_reference
    return replace(
        _exposed_like(calibration, frame),
        dark=dark,
        bad_pixels=calibration.bad_pixels | (calibration.dark >= calibration.saturation),
        white_reference=None if white is None else white * exposure_ratio(frame, calibration),
    )


def with_white(
    current: Reconstructor, frames: Sequence[Frame], patch: Region, level: float
) -> Calibration:
    """The calibration with the white balance and spectrum of a patch of reflectance `level`."""
    frame, sensor = frames[0], current.sensor_for(frames[0])
    mean = average_frames(sensor.counts(each.raw) for each in frames)
    for each in frames:  # averaging would hide the peaks of a flickering lamp
        mean[sensor.clipped(each.raw)] = sensor.calibration.saturation
    calibration = sensor.calibration
    if calibration.exposure_us is None:
        calibration = _exposed_like(calibration, frame)
    spare = current.recalibrated(calibration).pipeline  # the loop's own is in use
    return spare.take_white(replace(frame, raw=mean), patch, level).put_in(calibration)


def _exposed_like(calibration: Calibration, frame: Frame) -> Calibration:
    return replace(
        calibration,
        exposure_us=frame.exposure_us or calibration.exposure_us,
        gain_db=calibration.gain_db if frame.gain_db is None else frame.gain_db,
    )


def kept_references(folder: Path, original: Calibration) -> Path:
    """Where references outlive a restart. They belong to the calibration that they changed."""
    return folder / "references" / f"{original.fingerprint}.calib"
