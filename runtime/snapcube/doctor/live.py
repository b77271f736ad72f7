"""A config's own source and pipeline, run for a few seconds as the service would run them."""

import getpass
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.core.resources import memory_limit, usable_cores
from snapcube.cube import FLAGS
from snapcube.doctor import Finding
from snapcube.service.config import Analysis, Config
from snapcube.service.loop.configured import configured_camera, configured_shape
from snapcube.service.loop.disk import require_room
from snapcube.service.loop.kept_references import KeptReferences, state_folder
from snapcube.service.running import Service

_FIRST_FRAME_S, _FIRST_CUBE_S = 20.0, 300.0
_WARM_CUBES = 2  # a GPU plans and records before it replays


def surroundings(config: Config | None) -> Iterator[Finding]:
    """A check that passes in a login shell can still fail under the unit's restrictions."""
    fact = f"{getpass.getuser()}, with {usable_cores()} cores and {memory_limit() / 1e9:.1f} GB"
    if "STATE_DIRECTORY" in os.environ or not Path("/etc/systemd/system/snapcube.service").exists():
        yield Finding("User", fact)
    else:
        yield Finding("User", fact, "to check as the service, see docs/jetson.md")
    if config:
        try:
            require_room(config.output, 0)
            tempfile.TemporaryFile(dir=config.output.folder).close()
        except SnapcubeError as error:
            yield Finding.of("Output", error)
        except OSError as error:
            fact = f"cannot write to {config.output.folder} ({error.strerror})"
            yield Finding("Output", fact, "check output.folder, and who owns it", True)
        else:
            free = shutil.disk_usage(config.output.folder).free
            yield Finding("Output", f"{config.output.folder} has {free / 1e9:.1f} GB free")


def rate_and_latency(
    config: Config, calibration: Calibration | None, seconds: float
) -> Iterator[Finding]:
    """It listens on no port, takes no reference and keeps nothing."""
    with tempfile.TemporaryDirectory() as folder:
        unsaved = {"folder": Path(folder), "save_every": 0, "record": False, "min_free_mb": 0}
        parts: dict[str, Any] = {
            "output": config.output.model_copy(update=unsaved),
            "server": config.server.model_copy(update={"enabled": False}),
        }
        plain = {"reflectance": False, "white_patch": None, "frames": None, "analysis": Analysis()}
        if calibration:
            calibration.save(file := Path(folder, "camera.calib"))
            parts["camera"] = str(file)
        with Service(config.model_copy(update=parts | plain)) as service:
            yield from _measured(service, seconds)


def calibration_in_force(config: Config, path: Path) -> Calibration | None:
    """With the references that the service of this config file has kept."""
    if not (camera := configured_camera(config)):
        return None
    original = camera.calibration(configured_shape(config))
    return KeptReferences.find(config, state_folder(path), original).changed or original


def _measured(service: Service, seconds: float) -> Iterator[Finding]:
    loop, frames, cubes = service.loop, list[tuple[float, int]](), list[tuple[float, float]]()
    loop.on_capture.append(lambda capture: frames.append((capture.arrived, capture.frame.index)))
    loop.on_result.append(lambda new: cubes.append((time.monotonic(), new.cube.info["latency_s"])))
    service.start()
    loop.wait(lambda: frames, _FIRST_FRAME_S)
    if frames:
        if loop.reconstructor:
            loop.wait(lambda: max(len(cubes), loop.drops["refused"]) > _WARM_CUBES, _FIRST_CUBE_S)
        loop.ended.wait(seconds)
    for problem in service.monitor.problems():
        yield Finding.of("Service", problem)
    if not frames:
        yield Finding("Frames", "none came", "check the camera, and its trigger", True)
        return
    (first, first_index), (last, last_index) = frames[0], frames[-1]
    exposed = max(last_index - first_index + 1, len(frames))
    fact = f"{_per_second(len(frames), last - first)}; {exposed - len(frames)} of {exposed} lost"
    remedy = "lower frame_rate, or see the camera's link above" if exposed > len(frames) else ""
    yield Finding("Frames", fact, remedy, len(frames) < 0.9 * exposed)
    if loop.reconstructor is None:
        yield Finding("Cubes", "there is no calibration", "run snapcube calibrate, and set camera")
    elif not cubes:
        yield Finding("Cubes", "none came", "mend the faults above, or try method linear", True)
    else:
        times, latencies = np.transpose(cubes[_WARM_CUBES:] or cubes)
        usual, worst = 1000 * np.percentile(latencies, [50, 95])
        yield Finding("Cubes", _per_second(len(times), np.ptp(times)))
        yield Finding("Latency", f"{usual:.0f} ms from frame to cube; 95% within {worst:.0f} ms")
    for flag, count in loop.flagged.items():
        if count:
            yield Finding("Flag", f"{flag}, on {count} of {len(cubes)} cubes", FLAGS[flag][1])


def _per_second(count: int, seconds: float) -> str:
    return f"{(count - 1) / seconds:.1f} a second" if count > 1 and seconds else "only one came"
