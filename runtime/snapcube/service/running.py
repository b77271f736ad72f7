"""The service as a whole: the loop, its controls and the server, started and stopped together."""

import logging
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from snapcube.core.errors import SnapcubeError
from snapcube.service.config import Config, load_config
from snapcube.service.loop.controls import Controls
from snapcube.service.loop.kept_references import state_folder
from snapcube.service.loop.stages import Loop
from snapcube.service.loop.threads import Stopped, start_thread
from snapcube.service.status import Monitor
from snapcube.service.systemd import Watchdog, extended_for_builds, notify
from snapcube.service.web.server import Server
from snapcube.sources.genicam.claims import claim

logger = logging.getLogger(__name__)

_TICK_S = 0.25


class Service:
    """It listens from construction, and frames flow after `start`. Use it in a `with` block.

    Without the config's `path`, references are kept in the output folder alone.
    """

    def __init__(self, config: Config, path: Path | None = None) -> None:
        with ExitStack() as parts:
            self._claim = parts.enter_context(ExitStack())
            if config.source.genicam:
                self._claim_camera(config.source.genicam.serial)
            self.loop = Loop(config, state_folder(path) if path else None)
            parts.callback(self.loop.source.close)
            self.controls = Controls(self.loop)
            self.monitor = Monitor(self.controls)
            self.server = Server(self.controls, self.monitor) if config.server.enabled else None
            if self.server:
                parts.callback(self.server.close)
            parts.callback(self.controls.close)
            parts.callback(self.loop.stop)  # first, so that clients get the last cube
            self._parts = parts.pop_all()
        self.loop.on_capture.append(self._narrow_claim)

    def start(self) -> None:
        self.loop.start()

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self._parts.close()
        if self.loop.failure and kind is None:
            raise self.loop.failure

    def heartbeats(self) -> dict[str, float]:
        return self.loop.heartbeats() | ({"server": self.server.heartbeat} if self.server else {})

    def reload(self, path: Path) -> None:
        try:
            self.controls.reload(load_config(path))
        except Stopped:
            return
        except Exception as error:  # whatever is wrong with the new, the old still works
            self.monitor.reload_problem = f"kept the old config: {error}"
            logger.error(
                "%s", self.monitor.reload_problem, exc_info=not isinstance(error, SnapcubeError)
            )
        else:
            self.monitor.reload_problem = ""
            logger.info("reloaded %s", path)

    def _narrow_claim(self, _capture: object) -> None:
        """With no serial in the config, the claim is on every camera until one is found."""
        camera = self.loop.genicam.status.camera if self.loop.genicam else None
        if camera and camera.serial != self._serial:
            self._claim_camera(camera.serial)

    def _claim_camera(self, serial: str | None) -> None:
        held, self._serial = claim(serial, "the snapcube service"), serial
        self._claim.close()
        self._claim.enter_context(held)


@contextmanager
def caught(*numbers: signal.Signals) -> Iterator[list[int]]:
    """A list that these signals are added to. A handler may not take locks, so no Event."""
    arrived: list[int] = []
    with ExitStack() as handlers:
        for number in numbers:
            previous = signal.signal(number, lambda number, _: arrived.append(number))
            handlers.callback(signal.signal, number, previous)
        yield arrived


def run_service(config: Config, path: Path) -> None:
    """Run until the source ends or a signal comes. SIGHUP reloads the config from `path`."""

    def starting() -> Service:
        notify("STATUS=starting")
        with extended_for_builds():
            return Service(config, path)

    with (
        caught(signal.SIGHUP) as reloads,
        starting() as service,
        caught(signal.SIGINT, signal.SIGTERM) as stops,
    ):
        service.start()
        if service.server:
            logger.info("the viewer is at %s", service.server.url)
        if service.loop.reconstructor is None:
            logger.warning("no camera calibration is set, so there are raw frames only")
        notify("READY=1")
        _supervise(service, path, reloads, stops)
        notify("STOPPING=1")
    _report(service)


def _supervise(service: Service, path: Path, reloads: list[int], stops: list[int]) -> None:
    def reload() -> None:
        with extended_for_builds():
            service.reload(path)
        notify("READY=1")

    watchdog, said = Watchdog(), ""
    reloading: threading.Thread | None = None
    while not stops and not service.loop.ended.wait(_TICK_S):
        watchdog.feed_if_progressing(service.heartbeats())
        if (summary := service.monitor.summary()) != said:
            notify(f"STATUS={(said := summary)}")
        if reloads and not (reloading and reloading.is_alive()):
            reloads.clear()
            notify("RELOADING=1")
            reloading = start_thread("reload", reload)


def _report(service: Service) -> None:
    loop = service.loop
    drops = [f"{count} {cause}" for cause, count in service.monitor.drops().items() if count]
    logger.info(
        "%d frames captured, %d cubes, %d saved, %d frames recorded; dropped: %s",
        loop.counts["captured"],
        loop.counts["cubes"],
        loop.saver.counts["written"],
        loop.recorder.counts["written"],
        ", ".join(drops) or "none",
    )
    if loop.config.is_job or loop.source_ended:
        _require_complete(loop)


def _require_complete(loop: Loop) -> None:
    if not (loop.source_ended and loop.ended.is_set()) or loop.drops["stopped"]:
        raise SnapcubeError(
            f"the job was stopped before its end, after {loop.counts['cubes']} cubes; run it again"
        )
    writes = Counter(loop.saver.counts) + Counter(loop.recorder.counts)
    writes += Counter(loop.region_logger.counts)
    if lost := loop.drops["refused"] + loop.drops["out_of_memory"] + writes["failed"]:
        raise SnapcubeError(f"{lost} frames were refused or not written; see the messages above")
    if lost := writes["busy"]:
        raise SnapcubeError(
            f"{lost} frames were not written, since the disk was too slow; lower the frame rate, "
            "or raise output.save_every"
        )
    if problem := loop.active.white_problem or "".join(loop.region_logger.problems):
        raise SnapcubeError(problem)
