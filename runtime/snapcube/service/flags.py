"""Reasons to doubt a cube."""

import logging
import math
from typing import Any

import numpy as np

from snapcube.calibration import Calibration
from snapcube.cube import FLAGS as PIPELINE_FLAGS
from snapcube.cube import Cube
from snapcube.frontend.drift import DRIFT_LIMIT_PX
from snapcube.service.records import Capture
from snapcube.service.stages import Channel
from snapcube.sources import Frame

logger = logging.getLogger(__name__)

FLAGS = PIPELINE_FLAGS | {
    "exposure_mismatch": (
        "Exposure differs from the references'",
        "The dark level may be wrong. Take a dark at this exposure, or set the exposure back.",
    ),
    "drifted": ("Views out of register", "The lenses seem to have moved. Calibrate again."),
}
DRIFT_PERIOD_S = 15.0
_EXPOSURE_TOLERANCE, _GAIN_TOLERANCE_DB = 0.02, 0.2  # what cameras round by


class DriftWatch:
    """Checks the registration now and then, in a thread of its own."""

    def __init__(self) -> None:
        self.pixels: float | None = None  # None until a scene has had enough texture
        self.queue: Channel[Capture] = Channel(1)
        self._due = -math.inf

    @property
    def has_drifted(self) -> bool:
        return (self.pixels or 0) > DRIFT_LIMIT_PX

    def offer(self, capture: Capture) -> None:
        if capture.arrived >= self._due:
            self._due = capture.arrived + DRIFT_PERIOD_S
            self.queue.put(capture, wait=False)

    def reset(self) -> None:
        self.pixels, self._due = None, -math.inf

    def run(self) -> None:
        for capture in self.queue:
            assert capture.sensor is not None
            # A mosaic's views cannot move apart, though its lens may shift their colours.
            if len(capture.sensor.calibration.layout.boxes) == 1:
                continue
            pixels = capture.sensor.drift(capture.frame.raw)
            if pixels is not None:
                if pixels > DRIFT_LIMIT_PX and not self.has_drifted:
                    logger.warning("the views are %.1f pixels apart; calibrate again", pixels)
                self.pixels = pixels


def doubts(cube: Cube, capture: Capture, has_drifted: bool) -> dict[str, Any]:
    """The entries of `cube.info` that say how far to trust it. The cube keeps its own flags."""
    assert capture.sensor is not None
    clipped = capture.sensor.clipped(capture.frame.raw)
    saturated = int(np.count_nonzero(clipped)) / clipped.size
    found = {
        "saturated": saturated > 0,
        "exposure_mismatch": _exposure_differs(capture.frame, capture.sensor.calibration),
        "drifted": has_drifted,
    }
    raised = [flag for flag, is_raised in found.items() if is_raised]
    flags = list(dict.fromkeys([*cube.info.get("flags", ()), *raised]))
    return {"flags": flags, "saturated_fraction": saturated}


def _exposure_differs(frame: Frame, calibration: Calibration) -> bool:
    if frame.gain_db is not None and abs(frame.gain_db - calibration.gain_db) > _GAIN_TOLERANCE_DB:
        return True
    if not (frame.exposure_us and calibration.exposure_us):
        return False
    return abs(frame.exposure_us / calibration.exposure_us - 1) > _EXPOSURE_TOLERANCE
