"""What a user can ask of a running loop. Any thread may call these, and they may take a while.

The HTTP API checks its requests against these methods' annotations.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import Field

from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame
from snapcube.cube import Cube
from snapcube.service.config import WHOLE_FIELD, Config, WhiteLevel, WhitePatch
from snapcube.service.loop.captures import Capture, Result
from snapcube.service.loop.configured import configured_classes
from snapcube.service.loop.disk import require_room
from snapcube.service.loop.fresh_frames import FreshFrames
from snapcube.service.loop.refining import Refiner
from snapcube.service.loop.stages import Loop
from snapcube.service.loop.stills import Still, Stills
from snapcube.service.loop.storage import save_snapshot
from snapcube.sources.camera_settings import CameraSettings
from snapcube.sources.simulated import SimulatedSource

REFERENCE_FRAMES = 8
SIMULATED_EXPOSURE_US = (100.0, 100_000.0)
_BUSY_TIMEOUT_S = 5.0
_Exposure = Annotated[float | None, Field(gt=0)]


class Controls:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.refiner, self.stills = loop, Refiner(), Stills(loop)
        self._fresh = FreshFrames(loop)
        self._changing = threading.Lock()
        self._saving = threading.Lock()

    def close(self) -> None:
        """End whatever is still waiting or working."""
        self._fresh.close()
        self.refiner.cancel()

    def still(self, key: str) -> Still:
        refined = self.refiner.result
        return refined if refined and refined.key == key else self.stills.find(key)

    def cube(self, still: str | None = None) -> Cube:
        """A still's, or else the current one."""
        return self._result(still, "there is no cube").cube

    def expose(self, exposure_us: _Exposure = None, gain_db: float | None = None) -> None:
        asked = {"exposure_us": exposure_us, "gain_db": gain_db}
        changes = {key: value for key, value in asked.items() if value is not None}
        source, (shortest, longest) = self.loop.source, SIMULATED_EXPOSURE_US
        with self._change():
            if self.loop.genicam:
                self.loop.genicam.set(**changes)
            elif not isinstance(source, SimulatedSource) or gain_db is not None:
                raise SnapcubeError(f"this source has no {' or '.join(changes) or 'settings'}")
            elif exposure_us is None or not shortest <= exposure_us <= longest:
                raise SnapcubeError(f"exposure_us must be {shortest:g} to {longest:g}")
            else:
                source.set(exposure_us=exposure_us)

    def trigger(self) -> None:
        self._fresh.trigger()

    def show_reflectance(self, on: bool) -> None:
        with self._change():
            self.loop.active.show_reflectance(on)

    def take_dark(self) -> None:
        with self._change():
            self.loop.active.take_dark(self._reference_frames())

    def take_white(self, patch: WhitePatch = WHOLE_FIELD, level: WhiteLevel = 1.0) -> None:
        with self._change():
            self.loop.active.take_white(self._reference_frames(), patch, level)

    def clear_references(self) -> None:
        with self._change():
            self.loop.active.clear_references()

    def snapshot(self, refined: bool = False, still: str | None = None) -> dict[str, Any]:
        loop, asked = self.loop, time.monotonic()
        if (shown := self.refiner.result if refined else self._shown(still)) is None:
            raise SnapcubeError("no frame has been refined")
        capture, cube = (shown.capture, shown.cube) if isinstance(shown, Result) else (shown, None)
        answer: dict[str, Any] = {"age_s": max(asked - capture.arrived, 0.0)}
        if cube is None:
            answer["no_cube"] = self._why_no_cube(capture)
        with self._saving:
            camera = capture.recorded_from or loop.source_name
            folder = save_snapshot(loop.config.output, capture, cube, camera)
        return {"folder": str(folder), **answer}

    def record(self, on: bool) -> None:
        if on:
            require_room(self.loop.config.output, 0)
        self.loop.recorder.switch(on)

    def refine(self, on: bool, still: str | None = None) -> dict[str, Any]:
        if on:
            return {"job": self.refiner.start(self._result(still, "there is no cube to refine"))}
        self.refiner.cancel()
        return {}

    def reload(self, config: Config) -> None:
        """Change to another config, and read its calibration again. A failure changes nothing."""
        loop, old = self.loop, self.loop.config
        if fixed := _fixed_keys_that_differ(old, config):
            raise SnapcubeError(f"{', '.join(fixed)} cannot change while running; restart instead")
        classes = configured_classes(config)
        with self._changing, loop.active.reloading(config):
            if camera := loop.genicam:
                assert old.source.genicam and config.source.genicam
                wanted = config.source.genicam.settings
                # What the camera refused is in the old config, but never came into force.
                again = {key: getattr(wanted, key) for key in camera.status.refused}
                camera.request(**again | wanted.differences(old.source.genicam.settings))
            loop.config = config
        self._fresh.invalidate()
        if config.output.record != old.output.record:
            loop.recorder.switch(config.output.record)
        if config.analysis.classes or old.analysis.classes:
            loop.classes = classes
        if any(
            dict(config.analysis)[key] != dict(old.analysis)[key] for key in ("regions", "indices")
        ):
            loop.region_logger.switch(config.analysis.logged)

    @contextmanager
    def _change(self) -> Iterator[None]:
        if not self._changing.acquire(timeout=_BUSY_TIMEOUT_S):
            raise SnapcubeError("a reference or a reload is under way; try again in a moment")
        try:
            yield
            self._fresh.invalidate()
        finally:
            self._changing.release()

    def _shown(self, still: str | None) -> Still:
        return self.stills.solved(self.still(still)) if still else self._fresh.result()

    def _result(self, still: str | None, refusal: str) -> Result:
        if not isinstance(shown := self._shown(still), Result):
            raise SnapcubeError(f"{refusal}: {self._why_no_cube(shown)}")
        return shown

    def _reference_frames(self) -> list[Frame]:
        self.loop.active.require().references.require_room()
        return self._fresh.next_frames(REFERENCE_FRAMES)

    def _why_no_cube(self, capture: Capture) -> str:
        if capture.reconstructor is None:
            return "there is no calibration"
        return self.loop.refusal.text or "the frame is refused"


def _fixed_keys_that_differ(old: Config, new: Config) -> list[str]:
    def fixed(config: Config) -> dict[str, object]:
        source = config.source.model_dump(exclude={"genicam": set(CameraSettings.model_fields)})
        server = config.server.model_dump(include={"enabled", "host", "port"})
        server["certificate_file"] = config.server.tls is not None  # another one is welcome
        keys = {f"source.{key}": value for key, value in source.items()}
        keys |= {f"server.{key}": value for key, value in server.items()}
        # A simulated camera keeps rendering with the optics that it started with.
        return keys | {"frames": config.frames, "camera": config.source.simulated and config.camera}

    before = fixed(old)
    return [key for key, value in fixed(new).items() if value != before[key]]
