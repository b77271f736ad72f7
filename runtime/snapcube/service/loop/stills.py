"""Frames that stay on a viewer's screen while the loop goes on: frozen, refined or replayed."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from snapcube.cameras import Camera, open_camera
from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame
from snapcube.cube import Cube
from snapcube.formats.cubes import read_cube
from snapcube.formats.recordings import (
    read_header,
    read_recorded_frame,
    recorded_calibration,
    recorded_files,
)
from snapcube.service.loop import saved
from snapcube.service.loop.captures import Capture, Result
from snapcube.service.loop.configured import is_guided
from snapcube.service.loop.kept_references import KeptReferences
from snapcube.service.loop.memory import require_memory_to_replay
from snapcube.service.loop.reconstructor import Reconstructor
from snapcube.service.loop.stages import Loop
from snapcube.service.loop.threads import Stopped

Still = Result | Capture
_WHOLE_CUBES = "cube.hdr", "cube.tif", "cube.npz"


class Replayed(NamedTuple):
    still: Still
    facts: dict[str, Any]  # where it lies in its recording, and what that offers


class Stills:
    """A still can be found by its key for as long as anyone holds it.

    Frames are solved by one spare pipeline, since the loop's own is in use.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._held = WeakValueDictionary[str, Still]()
        self._solving = threading.Lock()
        self._spare: tuple[Hashable, Reconstructor] | None = None

    def offer(self, still: Still) -> None:
        self._held[still.key] = still

    def find(self, key: str) -> Still:
        if (still := self._held.get(key)) is None:
            raise SnapcubeError("that frame is no longer held; go back to the live view")
        return still

    def release_spare(self) -> None:
        self._spare = None

    def solved(self, still: Still) -> Still:
        """With a cube if it can have one. A frame that was frozen in the raw view has none yet."""
        if isinstance(still, Result) or not (live := still.reconstructor) or not still.checked():
            return still
        if live.references.reflectance and live.references.missing_white:
            return still
        with self._solving:
            spare = self._spare_for(live, lambda: (live.configured_camera, live.references))
            return Result(still, _solve(spare, still, live.references.reflectance))

    def recorded(self, kind: str, name: str, position: int, reflectance: bool | None) -> Replayed:
        """A frame of a recording or a snapshot, with the calibration that it was taken with.

        By default it is a snapshot's saved cube, or else reflectance if there is a white.
        """
        folder = saved.find(self._loop.config.output, kind, name)
        if folder.is_dir():
            saved.require_no_links(*folder.iterdir())
        if (files := recorded_files(folder)) is None:
            raise SnapcubeError(f"{kind}/{name} is not a recording; choose another")
        position = min(position, len(files) - 1)
        saved.require_no_links(*(pair := files[position : position + 2]))
        frame, next_in_s = read_recorded_frame(pair[0]), 0.0
        with suppress(SnapcubeError):  # a damaged frame is reported when its turn comes
            next_in_s = read_recorded_frame(pair[-1]).timestamp - frame.timestamp
        facts = {"frames": len(files), "position": position, "next_in_s": next_in_s}
        still, more = self._replayed(folder, frame, reflectance)
        return Replayed(still, facts | more | {"has_cube": isinstance(still, Result)})

    def _replayed(
        self, folder: Path, frame: Frame, reflectance: bool | None
    ) -> tuple[Still, dict[str, Any]]:
        header = read_header(folder)
        capture = Capture(frame, time.monotonic(), None, header.camera)
        if header.calibration is None:
            return capture, {"no_cube": "it has no calibration"}
        with self._solving:
            key = header.calibration, self._loop.reconstructor  # a reload may bring another method
            spare = self._spare_for(key, lambda: self._recorded(folder))
            capture = replace(capture, reconstructor=spare)
            has_white = spare.calibration.white_reference is not None
            try:
                spare.check(frame)
            except SnapcubeError as error:
                return capture, {"no_cube": f"this frame is refused: {error}"}
            if (cube := _saved_cube(folder, reflectance)) is None:
                cube = _solve(spare, capture, has_white and reflectance is not False)
                cube.mark(camera=header.camera or spare.camera.name)
            return Result(capture, cube), {"has_white": has_white}

    def _recorded(self, folder: Path) -> tuple[Camera, KeptReferences]:
        calibration, config = recorded_calibration(folder), self._loop.config
        assert calibration is not None
        camera, live = open_camera(calibration), self._loop.reconstructor
        if not live or live.camera.optics.fingerprint != camera.optics.fingerprint:
            method = config.method if config.method in ("linear", "tv") else None
            config = config.model_copy(update={"method": method, "model": None})
        elif is_guided(config):  # too slow to scrub through
            config = config.model_copy(update={"method": None, "model": None})
        return camera, KeptReferences(config, None, calibration)

    def _spare_for(
        self, key: Hashable, parts: Callable[[], tuple[Camera, KeptReferences]]
    ) -> Reconstructor:
        if (spare := self._spare) is None or spare[0] != key:
            self._spare = spare = None  # so that there is room for the next
            camera, references = parts()
            require_memory_to_replay(references.config, camera, references.original.sensor_shape)
            self._spare = spare = key, Reconstructor(camera, references, self._progress)
        return spare[1]

    def _progress(self, _done: float) -> None:
        if self._loop.is_stopping:
            raise Stopped


def _solve(spare: Reconstructor, capture: Capture, reflectance: bool) -> Cube:
    spare.pipeline.reflectance = reflectance
    return spare.pipeline.process(capture.frame)


def _saved_cube(folder: Path, reflectance: bool | None) -> Cube | None:
    """A snapshot's may be refined, or averaged over frames, so it beats a new one."""
    for path in (folder / name for name in _WHOLE_CUBES if (folder / name).is_file()):
        if reflectance in (None, (cube := read_cube(path)).quantity == "reflectance"):
            return cube
    return None
