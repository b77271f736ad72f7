"""What moves through the loop."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame
from snapcube.cube import Cube
from snapcube.service.loop.reconstructor import Reconstructor


def _new_key() -> str:
    """Random, so that a viewer's key from before a restart finds nothing."""
    return secrets.token_hex(8)


@dataclass(frozen=True, eq=False)
class Capture:
    """A frame, with whatever was in force when it arrived or, in a `Result`, when it was solved.

    Its methods may take a while, so the capture thread calls none.
    """

    frame: Frame
    arrived: float  # on the clock of time.monotonic
    reconstructor: Reconstructor | None = None  # None with no calibration
    recorded_from: str = ""  # a replayed frame's camera, in words
    key: str = field(default_factory=_new_key, init=False)

    def calibration(self) -> Calibration | None:
        """None for a frame of another size. One that is refused for what it holds still has it."""
        if self.reconstructor:
            with suppress(SnapcubeError):
                return self.reconstructor.calibration_for(self.frame)
        return None

    def checked(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The counts, and which are saturated. None for a frame that is refused."""
        if self.reconstructor:
            with suppress(SnapcubeError):
                return self.reconstructor.check(self.frame)
        return None

    def saturated_fraction(self) -> float:
        assert self.reconstructor is not None
        _, saturated = self.reconstructor.check(self.frame)
        return int(np.count_nonzero(saturated)) / saturated.size


@dataclass(frozen=True, eq=False)
class Result:
    capture: Capture
    cube: Cube
    key: str = field(default_factory=_new_key, init=False)
