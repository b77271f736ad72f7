"""The calibration in force, with its references and the reflectance switch.

A dark or a white is a change to the calibration. That way a cube's calibration fingerprint covers
it, and so does a recording's calibration.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.references.dark import with_dark
from snapcube.references.white import WhiteReference
from snapcube.service.config import Config, WhitePatch
from snapcube.service.loop.configured import (
    check_analysis,
    configured_camera,
    configured_shape,
    open_pipeline,
    own_calibrations,
)
from snapcube.service.loop.kept_references import NO_WHITE, KeptReferences, Taken
from snapcube.service.loop.memory import require_memory
from snapcube.service.loop.reconstructor import Reconstructor
from snapcube.service.loop.refining import build_engines_to_refine
from snapcube.service.loop.threads import ThrottledWarning
from snapcube.solvers.base import Progress
from snapcube.sources import Frame, Source

logger = logging.getLogger(__name__)

_RETRY_S, _RETRY_SHARE = 1.0, 0.2  # a white that is refused takes at most this share of the time


def _taken(frame: Frame, **how: Any) -> Taken:
    return Taken(timestamp=time.time(), exposure_us=frame.exposure_us, gain_db=frame.gain_db, **how)


class ActiveCalibration:
    """Any thread may change it, and that may take seconds. A change that fails changes nothing.

    `state` is the config file's `state_folder`. Construction writes nothing.
    """

    def __init__(
        self, config: Config, state: Path | None, source: Source | None, progress: Progress
    ) -> None:
        self._state, self._source, self._progress = state, source, progress
        self._changing = threading.RLock()
        self._refused_white, self._retry_at = ThrottledWarning(), 0.0
        self._recordings = own_calibrations(config, source)
        self._recording = next(iter(self._recordings.values()), None)  # whose calibration it is
        self.reconstructor = self._open(config, self._recording, None)  # None with no calibration

    @property
    def white_problem(self) -> str:
        """Why the white that was asked for is not there."""
        if (current := self.reconstructor) is None:
            return ""
        if (references := current.references).white_is_due:
            return self._refused_white.text
        return references.missing_white if references.reflectance else ""

    def require(self) -> Reconstructor:
        if self.reconstructor is None:
            raise SnapcubeError("there is no calibration; run snapcube calibrate, and set camera")
        return self.reconstructor

    def keep(self) -> None:
        """Copy what is in force to folders that lack it. It stays where it was found, too."""
        with suppress(SnapcubeError):
            self.require().references.keep()

    def reconstructor_for(self, frame: Frame) -> Reconstructor | None:
        """For the reconstruction thread. Raises if the quantity that is wanted cannot be given."""
        if (recording := self._recordings.get(frame.name)) and recording != self._recording:
            self._change_to(recording)
        self._take_configured_white(frame)
        if current := self.reconstructor:
            self._require_white(references := current.references)
            current.pipeline.reflectance = references.reflectance
        return current

    @contextmanager
    def reloading(self, config: Config) -> Iterator[None]:
        """The config is opened before the block, and comes into force if that succeeds."""
        with self._changing:
            require_memory(config)
            recordings = own_calibrations(config, self._source)
            previous = self.reconstructor.references if self.reconstructor else None
            new = self._open(config, self._recording, previous)
            if new and new.references.reflectance and new.references.has_no_white:
                raise SnapcubeError(f"{NO_WHITE}; switch to radiance, reload, and take one")
            yield
            self._recordings = recordings
            self._use(new)
            self.keep()

    def show_reflectance(self, on: bool) -> None:
        with self._changing:
            current = self.require()
            self._require_white(references := current.references.switched(on))
            references.keep()
            current.references = references

    def take_dark(self, frames: Sequence[Frame]) -> None:
        with self._changing:
            calibration = self.require().calibration_for(frames[0])
            self._adopt(with_dark(calibration, frames), "dark", _taken(frames[0]))
        logger.info("took a dark reference")

    def take_white(self, frames: Sequence[Frame], patch: WhitePatch, level: float) -> None:
        region = None if isinstance(patch, str) else patch
        with self._changing:
            current = self.require()
            config, calibration = current.config, current.calibration_for(frames[0])
            # The loop's own pipeline is in use.
            spare = open_pipeline(config, calibration, config.device, self._progress)
            white = spare.take_white(frames, region, level)
            del spare  # so that there is room for the next
            taken = _taken(frames[0], patch=str(patch), level=level)
            self._adopt(white.put_in(calibration), "white", taken)
        logger.info("took a white reference from %s", region or "the whole field")

    def clear_references(self) -> None:
        with self._changing:
            current = self.require()
            references = current.references.cleared()
            new = Reconstructor(current.configured_camera, references, self._progress)
            references.keep()
            references.delete_calibration()
            self._use(new)

    def _adopt(self, calibration: Calibration, name: str, taken: Taken) -> None:
        current = self.require()
        references = current.references.adopting(calibration, name, taken)
        new = Reconstructor(current.configured_camera, references, self._progress)
        references.write()
        self._use(new)

    def _use(self, new: Reconstructor | None) -> None:
        self.reconstructor, self._retry_at = new, 0.0
        self._refused_white.clear()

    def _require_white(self, references: KeptReferences) -> None:
        if references.reflectance and (why := references.missing_white):
            raise SnapcubeError(self.white_problem or why)

    def _open(
        self, config: Config, recording: Path | None, previous: KeptReferences | None
    ) -> Reconstructor | None:
        if (camera := configured_camera(config, recording)) is None:
            check_analysis(config, None)
            return None
        original = camera.calibration(configured_shape(config))
        check_analysis(config, original)
        references = KeptReferences.find(config, self._state, original, previous)
        # Once users have taken a white, they need the service running to take the next.
        is_mistake = config.reflectance and not references.choices.replaced_whites
        if is_mistake and references.reflectance and references.has_no_white:
            raise SnapcubeError(f"{NO_WHITE}; take one in the viewer, or set white_patch")
        reconstructor = Reconstructor(camera, references, self._progress)
        build_engines_to_refine(reconstructor)
        return reconstructor

    def _change_to(self, recording: Path) -> None:
        with self._changing:
            before = self.require().references
            self.reconstructor = new = self._open(before.config, recording, before)
            if new and before.choices.white_patch and new.references.white_is_stale:
                white = WhiteReference.held_by(before.changed)  # the camera is the same
                self._adopt(
                    white.put_in(new.calibration), "white", before.taken.get("white", Taken())
                )
            self._recording = recording

    def _take_configured_white(self, frame: Frame) -> None:
        """A source that waits has each frame tried, so that its cubes do not depend on timing."""
        if (current := self.reconstructor) is None or not current.references.white_is_due:
            return
        is_live, began = current.config.source.is_live, time.monotonic()
        if (is_live and began < self._retry_at) or not self._changing.acquire(not is_live):
            return
        try:
            references = self.require().references  # a change may have come between
            if (patch := references.config.white_patch) and references.white_is_due:
                references.require_room()
                self.take_white([frame], patch, references.config.white_level)
        except SnapcubeError as error:
            self._refused_white.report(f"white_patch is not taken yet: {error}")
            self._retry_at = began + max(_RETRY_S, (time.monotonic() - began) / _RETRY_SHARE)
        finally:
            self._changing.release()
