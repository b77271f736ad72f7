"""One simulated frame from end to end: against the CPU's result, and timed stage by stage."""

import time
from collections.abc import Callable, Iterator
from statistics import median

import numpy as np

from snapcube.backends import wait_for
from snapcube.cube import Cube
from snapcube.doctor import Finding
from snapcube.frontend import Frontend
from snapcube.metrics import psnr
from snapcube.pipeline import Pipeline
from snapcube.sources import Frame

MOST_LOSS_DB = 0.1
_WARM_CALLS = 3  # a GPU plans, records, and only then replays
_REPEATS, _ENOUGH_S = 20, 0.3


def against_cpu(pipeline: Pipeline, on_cpu: Pipeline, frame: Frame) -> Iterator[Finding]:
    assert frame.truth is not None
    device, expected = pipeline.device, psnr(on_cpu.process(frame).data, frame.truth)
    height, width = frame.raw.shape
    what = f"{pipeline.method} on a simulated {width}×{height} frame"
    if device.name == "cpu":
        is_fault = not np.isfinite(expected)
        remedy = "install snapcube and its model again" if is_fault else ""
        yield Finding("Frame", f"{what}: {expected:.2f} dB on the CPU", remedy, is_fault)
        return
    scores = [psnr(pipeline.process(frame).data, frame.truth) for _ in range(_WARM_CALLS)]
    worst = scores[int(np.argmax(np.abs(np.subtract(scores, expected))))]  # NaN wins
    fact = f"{what}: {worst:.2f} dB on the GPU, {expected:.2f} dB on the CPU"
    if abs(worst - expected) <= MOST_LOSS_DB:
        yield Finding("Frame", fact)
    else:
        yield Finding("Frame", fact, "use device cpu, and report this with the lines above", True)


def stage_times(pipeline: Pipeline, frame: Frame) -> dict[str, float]:
    """Median seconds. Each stage waits for the GPU, so their sum exceeds a frame in a stream."""
    checker = Frontend(pipeline.camera.calibration(frame.raw.shape))
    cube = pipeline.process(frame)

    def fresh() -> Cube:
        return Cube(cube.coefficients, cube.basis, cube.wavelengths_nm)

    check = seconds(lambda: checker.check(frame.raw))
    measure = seconds(lambda: wait_for(pipeline.measure(frame).views))
    whole = seconds(lambda: wait_for(pipeline.process(frame).coefficients))
    return {
        "check counts": check,
        "upload, correct and register": max(measure - check, 0),
        "solve": max(whole - measure, 0),
        "frame to cube": whole,
        "preview": seconds(lambda: fresh().rgb()),
        "all bands to the host": seconds(lambda: fresh().data),
    }


def seconds(work: Callable[[], object]) -> float:
    """The median time of a call, once warm. A slow one is timed only a few times."""
    times: list[float] = []
    while len(times) <= _WARM_CALLS or (len(times) < _REPEATS and sum(times) < _ENOUGH_S):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if len(times) > 1 and times[-1] > 10 * _ENOUGH_S:
            return times[-1]
    return median(times[_WARM_CALLS:])
