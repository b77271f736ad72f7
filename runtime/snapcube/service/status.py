"""What the service says about itself: to the viewer, to systemd and to monitoring."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from snapcube.analysis import INDICES
from snapcube.engines.builds import active_build
from snapcube.service.loop.captures import Result
from snapcube.service.loop.controls import SIMULATED_EXPOSURE_US, Controls
from snapcube.service.readings import log_status, reading_metrics
from snapcube.sources.simulated import SimulatedSource

STUCK_S = 60.0
_LATENCY_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_RATE_EVENTS = 30


class Rate:
    """Recent events per second. It falls when they stop."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=_RATE_EVENTS)

    def tick(self, _event: object = None) -> None:
        self._times.append(time.monotonic())

    @property
    def per_second(self) -> float:
        if len(times := self._times.copy()) < 2:
            return 0.0
        period = (times[-1] - times[0]) / (len(times) - 1)
        return 1 / max(period, (time.monotonic() - times[-1]) / 2, 1e-9)


class Monitor(Collector):
    def __init__(self, controls: Controls) -> None:
        self._controls, self._loop = controls, controls.loop
        self.client_cubes = {"sent": 0, "skipped": 0}
        self.count_clients: Callable[[], int] = lambda: 0
        self.reload_problem = ""
        self._started = time.time()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._latency = Histogram(
            "snapcube_latency_seconds",
            "From a frame's arrival to its cube",
            buckets=_LATENCY_BUCKETS_S,
            registry=self.registry,
        )
        self._frame_rate, self._cube_rate = Rate(), Rate()
        self._loop.on_capture.append(self._frame_rate.tick)
        self._loop.on_result.append(self._observe)

    def _observe(self, result: Result) -> None:
        self._cube_rate.tick()
        self._latency.observe(result.cube.info["latency_s"])

    def problems(self) -> list[str]:
        """Whatever keeps the service from doing what it was asked. None means healthy."""
        loop, now = self._loop, time.monotonic()
        found = [
            f"{stage} has made no progress for {now - at:.0f} s"
            for stage, at in loop.heartbeats().items()
            if now - at > STUCK_S
        ]
        found.append(loop.camera_problem)
        refused = loop.genicam.status.refused if loop.genicam else {}
        for why in dict.fromkeys(refused.values()):
            keys = ", ".join(key for key in refused if refused[key] == why)
            found.append(f"the camera keeps its earlier {keys}: {why}")
        found.append(loop.refusal.text)
        if (white := loop.active.white_problem) not in loop.refusal.text:
            found.append(white)
        found += [loop.recorder.problem, loop.saver.problem.text, *loop.region_logger.problems]
        return [problem for problem in found if problem]

    def summary(self) -> str:
        """One line, for `systemctl status`."""
        if build := active_build():
            return str(build)
        if problems := [*self.problems(), *filter(None, [self.reload_problem])]:
            return problems[0]
        rate = f"{self._cube_rate.per_second:.1f} cubes a second"
        doing = rate if self._loop.reconstructor else "raw frames only, with no calibration"
        return f"{self._loop.source_name}: {doing}"

    def drops(self) -> dict[str, int]:
        """Frames that were exposed and gave no cube, by cause."""
        camera = self._loop.genicam
        return self._loop.drops | (camera.dropped_by_cause if camera else {})

    def status(self) -> dict[str, Any]:
        loop, result, recording = self._loop, self._loop.result, self._loop.recorder.recording
        classes = loop.classes
        return {
            "started": self._started,
            "problems": self.problems(),
            "reload_problem": self.reload_problem,
            "source": self._source(),
            "calibration": self._calibration(),
            "makes_cubes": loop.makes_cubes,
            "frames_per_s": self._frame_rate.per_second,
            "cubes_per_s": self._cube_rate.per_second,
            **loop.counts,
            "dropped": self.drops(),
            "flagged": dict(loop.flagged),
            "last_cube": result.cube.info if result else None,
            "drift_px": result.cube.info.get("drift_px") if result else None,
            "recording": {
                "on": recording.is_on,
                "folder": str(recording.folder) if recording.folder else None,
                "frames": recording.frames,
                "parts": recording.parts,
                "split_because": recording.split_because,
                "stopped_because": "the disk was full"
                if recording.problem and recording.shortage
                else recording.problem,
                **loop.recorder.counts,
            },
            "saving": dict(loop.saver.counts),
            "indices": list(INDICES),
            "classes": classes
            and {
                "names": classes.names,
                "quantity": classes.quantity,
                "max_angle_deg": classes.max_angle_deg,
            },
            "log": log_status(loop.region_logger),
            "refine": self._controls.refiner.status(loop.reconstructor),
            "clients": {"connected": self.count_clients(), **self.client_cubes},
        }

    def _source(self) -> dict[str, Any]:
        source = self._loop.source
        facts: dict[str, Any] = {"name": self._loop.source_name, "settings": {}, "limits": {}}
        if self._loop.genicam:
            camera = self._loop.genicam.status
            facts |= {"limits": camera.limits, "reconnects": camera.reconnects}
            facts["settings"] = camera.settings.model_dump() if camera.settings else {}
        elif isinstance(source, SimulatedSource):
            facts["settings"] = {"exposure_us": source.exposure_us}
            facts["limits"] = {"exposure_us": SIMULATED_EXPOSURE_US}
        return facts

    def _calibration(self) -> dict[str, Any] | None:
        if (live := self._loop.reconstructor) is None:
            return None
        calibration, references = live.calibration, live.references
        return {
            "camera": live.camera.name,
            "identity": f"{calibration.optics.fingerprint} {calibration.cube_shape}",
            "date": calibration.date,
            "method": live.pipeline.method,
            "device": live.pipeline.device.name,
            "wavelengths_nm": calibration.optics.wavelengths_nm.tolist(),
            "exposure_us": calibration.exposure_us,
            "has_white": calibration.white_reference is not None,
            "has_references": references.changed is not None or references.white_is_stale,
            "white_is_stale": references.white_is_stale,
            "references": {name: dict(taken) for name, taken in references.taken.items()},
            "reflectance": references.reflectance,
        }

    def collect(self) -> Iterator[Metric]:
        loop, status = self._loop, self.status()
        for name, about, value in [
            ("frames_captured", "Frames that reached the loop", status["captured"]),
            ("cubes", "Cubes reconstructed", status["cubes"]),
            ("reconnects", "Times the camera came back", status["source"].get("reconnects", 0)),
        ]:
            yield CounterMetricFamily(f"snapcube_{name}", about, value)
        for name, about, label, counts in [
            ("frames_dropped", "Frames that gave no cube", "cause", status["dropped"]),
            ("cubes_flagged", "Cubes with a flag", "flag", status["flagged"]),
            ("recording_frames", "Frames to record", "outcome", loop.recorder.counts),
            ("saving_cubes", "Cubes to save", "outcome", status["saving"]),
            ("logging_cubes", "Cubes to log regions of", "outcome", loop.region_logger.counts),
            ("client_cubes", "Cubes due to clients", "outcome", self.client_cubes),
        ]:
            family = CounterMetricFamily(f"snapcube_{name}", about, labels=[label])
            for key, count in counts.items():
                family.add_metric([key], count)
            yield family
        for name, about, level in [
            ("healthy", "1 when /healthz finds no problem", not status["problems"]),
            ("recording", "1 while recording", status["recording"]["on"]),
            ("reload_failed", "1 if the last reload was refused", bool(self.reload_problem)),
            ("clients", "Stream and viewer connections", self.count_clients()),
            ("drift_pixels", "Misregistration when last measured", status["drift_px"]),
        ]:
            if level is not None:
                yield GaugeMetricFamily(f"snapcube_{name}", about, float(level))
        yield from reading_metrics(loop)
