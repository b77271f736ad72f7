"""The loop: capture, reconstruction and output, each in a thread, joined by bounded queues."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby

from snapcube.backends import wait_for
from snapcube.config import Config
from snapcube.errors import SnapcubeError
from snapcube.service.flags import FLAGS, DriftWatch, doubts
from snapcube.service.opening import open_reconstructor, open_source
from snapcube.service.reconstructor import Reconstructor
from snapcube.service.records import Capture, Result
from snapcube.service.references import with_white
from snapcube.service.stages import Channel, Problem, Pulse, Stopped, Tally, start_thread
from snapcube.service.storage import CubeSaver, Recorder
from snapcube.sources import Frame
from snapcube.sources.genicam import GenICamSource

logger = logging.getLogger(__name__)

_STOP_S = 20.0  # enough for a slow card to take the recorder's queue


class Loop:
    """Every captured frame ends as a cube or as one of `drops`.

    A live source never waits: the newest frame replaces one that has not been started. Any other
    source waits for the pipeline and the disk, and loses nothing. Listeners must return at once.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.counts = Tally("captured", "cubes")
        self.drops = Tally("pipeline_busy", "refused", "uncalibrated", "stopped")
        self.flagged = Tally(*FLAGS)
        self.refusal = Problem()
        self.capture: Capture | None = None  # the newest, like `result`
        self.result: Result | None = None
        self.on_capture: list[Callable[[Capture], object]] = []
        self.on_result: list[Callable[[Result], object]] = []
        self.ended = threading.Event()
        self.failure: BaseException | None = None
        self.recorder, self.saver, self.drift = Recorder(), CubeSaver(), DriftWatch()
        self._frames: Channel[Capture] = Channel(1)
        self._results: Channel[Result] = Channel(1)
        self._reading, self._admitting = Pulse(), Pulse()
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

        self.source = open_source(config)
        try:
            self.reconstructor, self.kept_references = open_reconstructor(config, self.progress)
            self.needs_white = config.white_patch is not None
        except BaseException:
            self.source.close()
            raise
        if config.output.record:
            self.recorder.start(config.output)

    def start(self) -> None:
        stages: list[tuple[Callable[[], None], Channel | None, list[Channel]]] = [
            (self._capture, None, [self._frames, self.recorder.queue, self.drift.queue]),
            (self._reconstruct, self._frames, [self._results]),
            (self._publish, self._results, [self.saver.queue]),
            (self.recorder.run, self.recorder.queue, []),
            (self.saver.run, self.saver.queue, []),
            (self.drift.run, self.drift.queue, []),
        ]
        self._threads = [start_thread("stage", partial(self._run, *stage)) for stage in stages]
        start_thread("end", self._await_end)

    def stop(self) -> None:
        """Release the camera, and finish what is queued for the disk."""
        self._stopping.set()
        self.source.close()
        if self._threads and not self.ended.wait(_STOP_S):
            logger.error("the loop did not stop within %g s", _STOP_S)

    def use(self, reconstructor: Reconstructor | None, needs_white: bool = False) -> None:
        """Change over from the next frame on."""
        self.reconstructor, self.needs_white = reconstructor, needs_white

    def progress(self, _done: float) -> None:
        """For solvers that take long over a frame."""
        if self._stopping.is_set():
            raise Stopped
        self._frames.pulse.beat()
        self._admitting.beat()

    def pulses(self) -> dict[str, float]:
        """When each stage was last known to make progress, by `time.monotonic`."""
        return {
            "capture": min(max(self._reading.at, self.source.heard_at), self._admitting.at),
            "reconstruction": self._frames.pulse.at,
            "output": self._results.pulse.at,
            "recording": self.recorder.queue.pulse.at,
            "saving": self.saver.queue.pulse.at,
        }

    @property
    def source_name(self) -> str:
        if isinstance(self.source, GenICamSource):
            return str(self.source.status.camera or "")
        source = self.config.source
        return "simulated camera" if source.simulated else "files" if source.files else "recording"

    def _run(
        self, stage: Callable[[], None], upstream: Channel | None, downstream: list[Channel]
    ) -> None:
        try:
            stage()
        except Stopped:
            self.drops.add("stopped")
        except BaseException as error:
            self.failure = self.failure or error
            if upstream:  # without one, the frames before the failure are still finished
                self._stopping.set()
                upstream.close()
                self.source.close()
        for channel in downstream:
            channel.close()

    def _await_end(self) -> None:
        for thread in self._threads:
            thread.join()
        self.ended.set()

    def _capture(self) -> None:
        frames, wait = iter(self.source), not self.config.source.is_live
        while not self._stopping.is_set() and self.counts["captured"] != self.config.frames:
            with self._reading.working():
                frame = next(frames, None)
            if frame is None:
                return
            with self._admitting.working():
                self.counts.add("captured")
                self.capture = capture = self._admit(frame)
                for listener in self.on_capture:
                    listener(capture)
            self.recorder.offer(capture, self.source_name, wait)
            if capture.reconstructor:
                self.drift.offer(capture)
                if self._frames.put(capture, wait):
                    self.drops.add("stopped" if self._stopping.is_set() else "pipeline_busy")

    def _admit(self, frame: Frame) -> Capture:
        arrived, reconstructor = time.monotonic(), self.reconstructor
        if reconstructor is None:
            self.drops.add("uncalibrated")
            return Capture(frame, arrived)
        try:
            if self.needs_white:
                reconstructor = self._take_configured_white(reconstructor, frame)
            sensor = reconstructor.sensor_for(frame)
        except SnapcubeError as error:
            self.drops.add("refused")
            if self.config.source.files:
                logger.warning("%s is refused: %s", frame.name, error)
            else:
                self.refusal.report(f"frames are refused: {error}")
            return Capture(frame, arrived)
        self.refusal.clear()
        return Capture(frame, arrived, reconstructor, sensor)

    def _take_configured_white(self, current: Reconstructor, frame: Frame) -> Reconstructor:
        config = current.config
        if config.white_patch is None:
            return current
        calibration = with_white(current, [frame], config.white_patch, config.white_level)
        new = current.recalibrated(calibration)
        new.show_reflectance(config.reflectance)
        if self.reconstructor is current:  # unless a reload came between
            self.use(new)
        return new

    def _reconstruct(self) -> None:
        begun: deque[Capture] = deque()

        def frames(captures: Iterable[Capture]) -> Iterator[Frame]:
            for capture in captures:
                begun.append(capture)
                yield capture.frame

        try:
            for reconstructor, captures in groupby(self._frames, lambda c: c.reconstructor):
                assert reconstructor is not None
                for cube in reconstructor.pipeline.stream(frames(captures)):
                    self._results.put(Result(begun.popleft(), cube), wait=True)
        except Stopped:
            self._frames.close()
            self.drops.add("stopped", len(begun) + len(list(self._frames)))

    def _publish(self) -> None:
        for result in self._results:
            capture, cube, config = result.capture, result.cube, self.config
            cube.info |= doubts(cube, capture, self.drift.has_drifted)
            wait_for(cube.coefficients)  # a GPU may still be working on it
            cube.info["latency_s"] = time.monotonic() - capture.arrived
            cube.info["sequence"] = sequence = self.counts["cubes"]
            self.result = result
            self.counts.add("cubes")
            for flag in cube.info["flags"]:
                self.flagged.add(flag)
            for listener in self.on_result:
                listener(result)
            if config.save_every and sequence % config.save_every == 0:
                self.saver.offer(config.output, result, wait=not config.source.is_live)
