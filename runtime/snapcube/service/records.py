"""What moves through the loop."""

from dataclasses import dataclass

from snapcube.calibration import Calibration
from snapcube.cube import Cube
from snapcube.service.reconstructor import Reconstructor, Sensor
from snapcube.sources import Frame


@dataclass(frozen=True, eq=False)
class Capture:
    """A frame, with whatever was in force when it arrived."""

    frame: Frame
    arrived: float  # on the clock of time.monotonic
    reconstructor: Reconstructor | None = None  # None with no calibration, or for a refused frame
    sensor: Sensor | None = None  # likewise

    @property
    def calibration(self) -> Calibration | None:
        return self.sensor.calibration if self.sensor else None


@dataclass(frozen=True, eq=False)
class Result:
    capture: Capture
    cube: Cube
