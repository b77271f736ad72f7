"""What a user can ask of a running loop. Any thread may call these, and they may take a while."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snapcube.calibration import Calibration
from snapcube.config import Config
from snapcube.errors import SnapcubeError
from snapcube.frontend import Region
from snapcube.service.loop import Loop
from snapcube.service.opening import open_reconstructor
from snapcube.service.reconstructor import Reconstructor
from snapcube.service.records import Capture, Result
from snapcube.service.references import with_dark, with_white
from snapcube.service.refining import Refiner
from snapcube.service.stages import Channel
from snapcube.service.storage import require_room, save_snapshot
from snapcube.sources import Frame
from snapcube.sources.camera_settings import CameraSettings
from snapcube.sources.genicam import GenICamSource
from snapcube.sources.simulated import SimulatedSource

logger = logging.getLogger(__name__)

REFERENCE_FRAMES = 8
SIMULATED_EXPOSURE_US = (100.0, 100_000.0)
_FRAME_TIMEOUT_S, _BUSY_TIMEOUT_S = 20.0, 5.0


class Controls:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.refiner = loop, Refiner()
        self.has_references = bool(loop.kept_references and loop.kept_references.exists())
        self._changing = threading.Lock()
        self._saving = threading.Lock()
        self._tap: Channel[Frame] | None = None
        loop.on_capture.append(self._feed_tap)

    def close(self) -> None:
        """End whatever is still waiting or working."""
        if tap := self._tap:
            tap.close()
        self.refiner.cancel()

    def expose(self, exposure_us: float | None = None, gain_db: float | None = None) -> None:
        asked = {"exposure_us": exposure_us, "gain_db": gain_db}
        changes = {key: value for key, value in asked.items() if value is not None}
        source, (shortest, longest) = self.loop.source, SIMULATED_EXPOSURE_US
        with self._change():
            if isinstance(source, GenICamSource):
                source.set(**changes)
            elif not isinstance(source, SimulatedSource) or gain_db is not None:
                raise SnapcubeError(f"this source has no {' or '.join(changes) or 'settings'}")
            elif exposure_us is None or not shortest <= exposure_us <= longest:
                raise SnapcubeError(f"exposure_us must be {shortest:g} to {longest:g}")
            else:
                source.set(exposure_us=exposure_us)

    def trigger(self) -> None:
        if not isinstance(self.loop.source, GenICamSource):
            raise SnapcubeError("this source has no trigger")
        self.loop.source.trigger()

    def show_reflectance(self, on: bool) -> None:
        with self._change():
            self._calibrated().show_reflectance(on)

    def take_dark(self) -> None:
        with self._change():
            self._adopt(with_dark(self._calibrated(), self._next_frames()))
        logger.info("took a dark reference")

    def take_white(self, patch: Region, level: float) -> None:
        with self._change():
            self._adopt(with_white(self._calibrated(), self._next_frames(), patch, level))
        logger.info("took a white reference at %s", patch)

    def clear_references(self) -> None:
        """Go back to the calibration and the quantity that the config names."""
        with self._change():
            config = self.loop.config
            reconstructor, kept = open_reconstructor(config, self.loop.progress, use_kept=False)
            if kept:
                kept.unlink(missing_ok=True)
            self._use(config, reconstructor, kept)

    def snapshot(self, refined: bool = False) -> Path:
        loop = self.loop
        if (capture := loop.capture) is None:
            raise SnapcubeError("there is no frame yet; check the camera")
        cube = None
        if refined or capture.reconstructor:
            result = self.shown(refined)
            capture, cube = result.capture, result.cube
        with self._saving:
            return save_snapshot(loop.config.output, capture, cube, loop.source_name)

    def record(self, on: bool) -> None:
        if on:
            require_room(self.loop.config.output, 0)
            self.loop.recorder.start(self.loop.config.output)
        else:
            self.loop.recorder.stop()

    def refine(self, on: bool) -> None:
        if on:
            self.refiner.start(self.shown(refined=False))
        else:
            self.refiner.cancel()

    def shown(self, refined: bool) -> Result:
        if result := self.refiner.result if refined else self.loop.result:
            return result
        raise SnapcubeError("no frame has been refined" if refined else "there is no cube yet")

    def reload(self, config: Config) -> None:
        """Change to another config, and read its calibration again. A failure changes nothing."""
        loop, old = self.loop, self.loop.config
        if fixed := _fixed_keys_that_differ(old, config):
            raise SnapcubeError(f"{', '.join(fixed)} cannot change while running; restart instead")
        with self._changing:
            opened = open_reconstructor(config, loop.progress)
            if isinstance(loop.source, GenICamSource):
                assert old.source.genicam and config.source.genicam
                before, after = dict(old.source.genicam.settings), config.source.genicam.settings
                loop.source.request(**{key: new for key, new in after if new != before[key]})
            self._use(config, *opened)
            loop.drift.reset()
        if config.output.record and not old.output.record:
            loop.recorder.start(config.output)
        elif old.output.record and not config.output.record:
            loop.recorder.stop()

    def _use(self, config: Config, reconstructor: Reconstructor | None, kept: Path | None) -> None:
        self.loop.config, self.loop.kept_references = config, kept
        self.loop.use(reconstructor, needs_white=config.white_patch is not None)
        self.has_references = bool(kept and kept.exists())

    @contextmanager
    def _change(self) -> Iterator[None]:
        if not self._changing.acquire(timeout=_BUSY_TIMEOUT_S):
            raise SnapcubeError("a reference or a reload is under way; try again in a moment")
        try:
            yield
        finally:
            self._changing.release()

    def _calibrated(self) -> Reconstructor:
        if self.loop.reconstructor is None:
            raise SnapcubeError("there is no calibration; run snapcube calibrate, and set camera")
        return self.loop.reconstructor

    def _adopt(self, calibration: Calibration) -> None:
        current, kept = self._calibrated(), self.loop.kept_references
        new = current.recalibrated(calibration)
        new.warm_up()
        new.show_reflectance(current.pipeline.reflectance)
        if kept:
            calibration.save(kept, overwrite=True)
        self.loop.use(new, self.loop.needs_white and calibration.white_reference is None)
        self.has_references = True

    def _feed_tap(self, capture: Capture) -> None:
        if tap := self._tap:
            tap.put(capture.frame, wait=False)

    def _next_frames(self) -> list[Frame]:
        """Frames from after the request, that all have the same settings."""
        source, frames = self.loop.source, list[Frame]()
        settings = source.status.settings if isinstance(source, GenICamSource) else None
        self._tap = tap = Channel[Frame](REFERENCE_FRAMES)
        try:
            while len(frames) < REFERENCE_FRAMES:
                if settings and settings.trigger == "Software":
                    self.trigger()
                if (frame := tap.get(_FRAME_TIMEOUT_S)) is None:
                    raise SnapcubeError("frames have stopped; check the camera and its trigger")
                frames = [*(f for f in frames if _settings(f) == _settings(frame)), frame]
        finally:
            self._tap = None
        return frames


def _settings(frame: Frame) -> tuple:
    return frame.exposure_us, frame.gain_db, frame.raw.shape


def _fixed_keys_that_differ(old: Config, new: Config) -> list[str]:
    def fixed(config: Config) -> dict[str, object]:
        source = config.source.model_dump(exclude={"genicam": set(CameraSettings.model_fields)})
        server = config.server.model_dump(include={"enabled", "host", "port"})
        keys = {f"source.{key}": value for key, value in source.items()}
        keys |= {f"server.{key}": value for key, value in server.items()}
        # A simulated camera keeps rendering with the optics that it started with.
        return keys | {"frames": config.frames, "camera": config.source.simulated and config.camera}

    before = fixed(old)
    return [key for key, value in fixed(new).items() if value != before[key]]
