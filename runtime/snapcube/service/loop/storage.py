"""Everything that the loop writes: recordings, cubes and snapshots. It names them all itself."""

import logging
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.formats.recordings import create_recording, record_frame
from snapcube.jobs.outputs import Outputs
from snapcube.service.config import Output
from snapcube.service.loop.captures import Capture, Result
from snapcube.service.loop.disk import (
    Shortage,
    WriteWarning,
    calibration_bytes,
    dated_name,
    make_dated_folder,
    require_room,
)
from snapcube.service.loop.threads import OUTCOMES, StageQueue
from snapcube.storage.atomic import atomic_path

logger = logging.getLogger(__name__)

_RECORDER_QUEUE, _SAVER_QUEUE = 16, 2


def _cube_bytes(cube: Cube) -> int:
    return 4 * math.prod(cube.shape) + sum(values.nbytes for values in cube.maps.values())


def _save_cube(cube: Cube, path: Path) -> None:
    # A copy, since saving leaves every band cached on a cube that others still hold.
    cube.compact().save(path)


def save_snapshot(output: Output, capture: Capture, cube: Cube | None, camera: str) -> Path:
    """A recording of one frame, with its cube and a picture if it has one."""
    calibration = capture.calibration()
    recording_bytes = capture.frame.raw.nbytes + calibration_bytes(calibration)
    require_room(output, recording_bytes + (_cube_bytes(cube) if cube else 0))
    folder = dated_name(output, "snapshots")
    with atomic_path(folder) as temporary:
        create_recording(temporary, calibration, camera)
        record_frame(temporary, capture.frame)
        if cube:
            for suffix in {output.format, "png"}:
                _save_cube(cube, temporary / f"cube.{suffix}")
    return folder


@dataclass
class Recording:
    """One press of the record button. A change of calibration carries it on in a new folder."""

    is_on: bool
    folder: Path | None = None
    fingerprint: str | None = None  # of the calibration in `folder`
    frames: int = 0  # in `folder`, and on the disk
    last_index: int = -1
    parts: int = 0  # folders
    split_because: str | None = None  # why `folder` is not the first
    problem: str = ""  # why it stopped by itself
    shortage: Shortage | None = None  # if that was a full disk
    resumes: bool = False  # once there is room


class Recorder:
    def __init__(self, is_on: bool) -> None:
        self.queue = StageQueue[tuple[Recording, Output, Capture, str]](_RECORDER_QUEUE)
        self.counts = dict.fromkeys(OUTCOMES, 0)
        self.recording = Recording(is_on)  # the latest, also after it has ended

    @property
    def problem(self) -> str:
        """A full disk is one only for as long as it is full."""
        recording = self.recording
        if recording.shortage and recording.shortage.is_over:
            return ""
        stopped = f"recording stopped after {recording.frames} frames"
        return recording.problem and f"{stopped}: {recording.problem}"

    def switch(self, on: bool) -> None:
        if not on:
            self.recording.is_on = self.recording.resumes = False
        elif not self.recording.is_on:
            self.recording = Recording(is_on=True)

    def offer(self, output: Output, capture: Capture, camera: str, wait: bool) -> None:
        recording = self.recording
        is_wanted = recording.is_on or recording.resumes
        if is_wanted and self.queue.put((recording, output, capture, camera), wait):
            self.counts["busy"] += 1

    def run(self) -> None:
        for recording, output, capture, camera in self.queue:
            if recording.resumes and recording.shortage and recording.shortage.is_over:
                recording.is_on, recording.resumes, recording.problem = True, False, ""
            if not recording.problem:
                try:
                    self._write(recording, output, capture, camera)
                except SnapcubeError as error:
                    recording.shortage = Shortage.behind(error, output, capture.frame.raw.nbytes)
                    # Nobody may be there to press the button for a config that records.
                    recording.resumes = bool(
                        recording.shortage and recording.is_on and output.record
                    )
                    recording.is_on, recording.problem = False, str(error)
                    logger.error("recording stopped after %d frames: %s", recording.frames, error)
            self.counts["failed" if recording.problem else "written"] += 1

    def _write(self, recording: Recording, output: Output, capture: Capture, camera: str) -> None:
        frame, calibration = capture.frame, capture.calibration()
        fingerprint = calibration.fingerprint if calibration else None
        split = _why_split(recording, output, fingerprint, frame.index)
        if recording.folder is None or split:
            require_room(output, frame.raw.nbytes + calibration_bytes(calibration))
            folder = dated_name(output, "recordings")
            before = recording.folder.name if recording.folder else None
            create_recording(folder, calibration, camera, before, split)
            recording.frames, recording.folder, recording.fingerprint = 0, folder, fingerprint
            recording.parts, recording.split_because = recording.parts + 1, split
            recording.shortage = None
            logger.info("recording to %s", folder)
        require_room(output, frame.raw.nbytes)
        record_frame(recording.folder, frame)
        recording.frames, recording.last_index = recording.frames + 1, frame.index


def _why_split(
    recording: Recording, output: Output, fingerprint: str | None, index: int
) -> str | None:
    if recording.folder is None:
        return None
    reasons = {
        "the disk was full for a while": recording.shortage is not None,
        "the output folder changed": recording.folder.parent.parent != output.folder,
        "the references or the calibration changed": recording.fingerprint != fingerprint,
        "the frames of another recording began": index <= recording.last_index,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


class CubeSaver:
    """It carries on once there is room again.

    `names` are those of all frames that have one, so that no cube takes another's.
    """

    def __init__(self, names: Collection[str]) -> None:
        self.queue = StageQueue[tuple[Output, Result]](_SAVER_QUEUE)
        self.counts = dict.fromkeys(OUTCOMES, 0)
        self.problem = WriteWarning("cubes are not being saved")
        self.folder: Path | None = None
        self._names, self._outputs = names, dict[str, Outputs]()  # in `folder`, by format

    def offer(self, output: Output, result: Result, wait: bool) -> None:
        if self.queue.put((output, result), wait):
            self.counts["busy"] += 1

    def run(self) -> None:
        for output, result in self.queue:
            frame = result.capture.frame
            try:
                require_room(output, _cube_bytes(result.cube))
                _save_cube(result.cube, self._target(output, frame.name or f"{frame.index:09}"))
            except (SnapcubeError, MemoryError) as error:
                self.problem.report(error, output, _cube_bytes(result.cube))
                self.counts["failed"] += 1
            else:
                self.problem.clear()
                self.counts["written"] += 1

    def _target(self, output: Output, name: str) -> Path:
        if self.folder is None or self.folder.parent.parent != output.folder:
            self.folder, self._outputs = make_dated_folder(output, "cubes"), {}
            logger.info("saving cubes to %s", self.folder)
        if output.format not in self._outputs:
            self._outputs[output.format] = Outputs(self.folder, output.format)
            self._outputs[output.format].assign_names(self._names)
        return self._outputs[output.format].target(name)
