"""The loop: capture, reconstruction and output, each in a thread, joined by bounded queues."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from snapcube.analysis import ClassSet
from snapcube.backends import wait_for
from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame
from snapcube.cube import FLAGS, Cube
from snapcube.engines.builds import active_build
from snapcube.pipeline import Pipeline
from snapcube.service.config import Config
from snapcube.service.loop.active_calibration import ActiveCalibration
from snapcube.service.loop.captures import Capture, Result
from snapcube.service.loop.configured import configured_classes, frame_names, open_source
from snapcube.service.loop.memory import require_memory
from snapcube.service.loop.reconstructor import Reconstructor
from snapcube.service.loop.region_log import RegionLogger
from snapcube.service.loop.storage import CubeSaver, Recorder
from snapcube.service.loop.threads import (
    Heartbeat,
    StageQueue,
    Stopped,
    ThrottledWarning,
    start_thread,
)
from snapcube.sources.genicam import GenICamSource

logger = logging.getLogger(__name__)

_DROP_CAUSES = "pipeline_busy", "refused", "uncalibrated", "out_of_memory", "stopped"
_POLL_S = 0.02
_STOP_S = 20.0  # enough for a slow card to take the recorder's queue


class Loop:
    """Every captured frame ends as a cube or as one of `drops`.

    A live source never waits: the newest frame replaces one that has not been started. Any other
    source waits for the pipeline and the disk, and loses nothing. Listeners must return at once.
    The capture thread only hands frames on: checks, plans and references are other threads' work.
    """

    def __init__(self, config: Config, state: Path | None = None) -> None:
        self.config = config
        self.counts = {"captured": 0, "cubes": 0}
        self.drops = dict.fromkeys(_DROP_CAUSES, 0)
        self.flagged = Counter(dict.fromkeys(FLAGS, 0))
        self.refusal = ThrottledWarning()
        self.capture: Capture | None = None  # the newest, like `result`
        self.result: Result | None = None
        self.unsolved: Capture | None = None  # the newest that was refused or uncalibrated
        self.on_capture: list[Callable[[Capture], object]] = []
        self.on_result: list[Callable[[Result], object]] = []
        self.ended = threading.Event()
        self.source_ended = False  # by itself, or at `frames`
        self.failure: BaseException | None = None
        self._frames, self._results = StageQueue[Capture](1), StageQueue[Result](1)
        self._capturing = Heartbeat()
        self._stream_of = lru_cache(1)(_frame_by_frame)  # another pipeline starts another stream
        self._dropping = threading.Lock()  # every other count has only one thread that adds to it
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

        require_memory(config)
        self.classes = configured_classes(config)  # until a user chooses others
        self.source = open_source(config)
        self.genicam = self.source if isinstance(self.source, GenICamSource) else None
        try:
            self.active = ActiveCalibration(config, state, self.source, self.progress)
            self.active.keep()
        except BaseException:
            self.source.close()
            raise
        self.recorder = Recorder(config.output.record)
        self.saver = CubeSaver(frame_names(self.source))
        self.region_logger = RegionLogger()
        self.region_logger.switch(config.analysis.logged)

    @property
    def reconstructor(self) -> Reconstructor | None:
        return self.active.reconstructor

    @property
    def makes_cubes(self) -> bool:
        return self.reconstructor is not None and not self.refusal.text

    def require_classes(self) -> ClassSet:
        if (classes := self.classes) is None:
            raise SnapcubeError("there are no classes; mark some, or set analysis.classes")
        return classes

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    @property
    def source_name(self) -> str:
        if self.genicam:
            return str(self.genicam.status.camera or "")
        source = self.config.source
        return "simulated camera" if source.simulated else "files" if source.files else "recording"

    @property
    def camera_problem(self) -> str:
        status = self.genicam.status if self.genicam else None
        is_away = status and (status.state != "streaming" or status.problem)
        return f"camera {status}" if is_away else ""

    def start(self) -> None:
        stages: list[tuple[Callable[[], None], StageQueue | None, list[StageQueue]]] = [
            (self._capture, None, [self._frames]),
            (self._reconstruct, self._frames, [self._results, self.recorder.queue]),
            (self._publish, self._results, [self.saver.queue, self.region_logger.queue]),
            (self.region_logger.run, self.region_logger.queue, []),
            (self.recorder.run, self.recorder.queue, []),
            (self.saver.run, self.saver.queue, []),
        ]
        self._threads = [start_thread("stage", partial(self._run, *stage)) for stage in stages]
        start_thread("end", self._await_end)

    def stop(self) -> None:
        """Release the camera, and finish what is queued for the disk."""
        self._stopping.set()
        self.source.close()
        if self._threads and not self.ended.wait(_STOP_S):
            logger.error("the loop did not stop within %g s", _STOP_S)

    def wait(self, until: Callable[[], object], timeout_s: float = math.inf) -> None:
        """It also returns when the loop ends."""
        deadline = time.monotonic() + timeout_s
        while not until() and time.monotonic() < deadline and not self.ended.wait(_POLL_S):
            pass

    def progress(self, _done: float) -> None:
        """For solvers that take long over a frame."""
        if self._stopping.is_set():
            raise Stopped
        self._frames.heartbeat.beat()

    def heartbeats(self) -> dict[str, float]:
        """When each stage was last known to make progress, by `time.monotonic`."""
        return {
            "capture": max(self._capturing.at, self.source.heard_at),
            "reconstruction": time.monotonic() if active_build() else self._frames.heartbeat.at,
            "output": self._results.heartbeat.at,
            "recording": self.recorder.queue.heartbeat.at,
            "logging": self.region_logger.queue.heartbeat.at,
            "saving": self.saver.queue.heartbeat.at,
        }

    def _run(
        self, stage: Callable[[], None], upstream: StageQueue | None, downstream: list[StageQueue]
    ) -> None:
        try:
            stage()
        except Stopped:
            self._drop("stopped")
        except BaseException as error:
            self.failure = self.failure or error
            if upstream:  # without one, the frames before the failure are still finished
                self._stopping.set()
                upstream.close()
                self.source.close()
        for queue in downstream:
            queue.close()

    def _await_end(self) -> None:
        for thread in self._threads:
            thread.join()
        self.ended.set()

    def _capture(self) -> None:
        frames, is_live = iter(self.source), self.config.source.is_live
        while not self._stopping.is_set() and self.counts["captured"] != self.config.frames:
            with self._capturing.working():
                if (frame := next(frames, None)) is None:
                    break
                self.counts["captured"] += 1
                self.capture = capture = Capture(frame, time.monotonic(), self.reconstructor)
                for listener in self.on_capture:
                    listener(capture)
            if is_live:
                self._record(capture, wait=False)
            if is_live and capture.reconstructor is None:
                self._leave_unsolved(capture, "uncalibrated")
            elif self._frames.put(capture, wait=not is_live):
                self._drop("stopped" if self._stopping.is_set() else "pipeline_busy")
        is_complete = self.counts["captured"] == self.config.frames
        self.source_ended = is_complete or not self._stopping.is_set()

    def _record(self, capture: Capture, wait: bool) -> None:
        self.recorder.offer(self.config.output, capture, self.source_name, wait)

    def _reconstruct(self) -> None:
        try:
            for capture in self._frames:
                capture, may_solve = self._admit(capture)
                # A source that waits loses no frame by this, and only now is its white known.
                if not self.config.source.is_live:
                    self._record(capture, wait=True)
                if may_solve:
                    self._solve(capture)
        except Stopped:
            self._frames.close()
            self._drop("stopped", 1 + len(list(self._frames)))

    def _admit(self, capture: Capture) -> tuple[Capture, bool]:
        """The frame with what is in force now, and whether that may solve it."""
        try:
            reconstructor = self.active.reconstructor_for(capture.frame)
        except (SnapcubeError, MemoryError) as error:
            self._refuse(capture := replace(capture, reconstructor=self.reconstructor), error)
            return capture, False
        return replace(capture, reconstructor=reconstructor), True

    def _solve(self, capture: Capture) -> None:
        if capture.reconstructor is None:
            self._leave_unsolved(capture, "uncalibrated")
            return
        try:
            cube = self._stream_of(capture.reconstructor.pipeline)(capture.frame)
        except (SnapcubeError, MemoryError) as error:
            self._stream_of.cache_clear()
            if not isinstance(error, MemoryError) and capture.checked():
                raise  # the fault is the pipeline's, not the frame's
            self._refuse(capture, error)
        else:
            self.refusal.clear()
            self._results.put(Result(capture, cube), wait=True)

    def _refuse(self, capture: Capture, error: SnapcubeError | MemoryError) -> None:
        if lacks_memory := isinstance(error, MemoryError):
            cause = str(error) or "there is too little memory"
            self.refusal.report(f"a frame got no cube: {cause}")
        elif self.config.source.files:
            logger.warning("%s is refused: %s", capture.frame.name, error)
        else:
            self.refusal.report(f"frames are refused: {error}")
        self._leave_unsolved(capture, "out_of_memory" if lacks_memory else "refused")

    def _leave_unsolved(self, capture: Capture, cause: str) -> None:
        self.unsolved = capture
        self._drop(cause)

    def _drop(self, cause: str, count: int = 1) -> None:
        with self._dropping:
            self.drops[cause] += count

    def _publish(self) -> None:
        for result in self._results:
            capture, cube, config = result.capture, result.cube, self.config
            try:
                cube.info["saturated_fraction"] = capture.saturated_fraction()
            except MemoryError as error:
                self._refuse(capture, error)
                continue
            if capture.frame.name:
                cube.info["source"] = capture.frame.name
            wait_for(cube.coefficients)  # a GPU may still be working on it
            cube.info["latency_s"] = time.monotonic() - capture.arrived
            cube.info["sequence"] = sequence = self.counts["cubes"]
            self.result = result
            self.counts["cubes"] += 1
            self.flagged.update(cube.flags)
            for listener in self.on_result:
                listener(result)
            waits = not config.source.is_live
            self.region_logger.offer(config.output, self.classes, cube, waits)
            if config.save_every and sequence % config.save_every == 0:
                self.saver.offer(config.output, result, waits)


def _frame_by_frame(pipeline: Pipeline) -> Callable[[Frame], Cube]:
    """The pipeline's stream, as a function of the next frame. Its first error ends it."""
    waiting: list[Frame | None] = []
    cubes = pipeline.stream(iter(waiting.pop, None))

    def solve(frame: Frame) -> Cube:
        waiting.append(frame)
        return next(cubes)

    return solve
