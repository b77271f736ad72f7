"""`snapcube doctor`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from snapcube.commands import options
from snapcube.doctor import Finding
from snapcube.errors import SnapcubeError

Size = Annotated[
    str | None,
    Option(help="The raw frame, such as 2048 or 1920x1200. Default: the calibration's."),
]


def frame_shape(size: str | None) -> tuple[int, int] | None:
    from snapcube.config import Simulated
    from snapcube.validation import validated

    sides = validated(Simulated, {"size": size}, "the frame").size
    return sides and (sides[1], sides[0])


def doctor(
    camera: options.Camera = "array",
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = "auto",
    size: Size = None,
) -> None:
    """Check the GPU, libraries and camera drivers, then run and time one frame."""
    from itertools import chain

    from snapcube.doctor import libraries, machine

    shape, packages, is_jetson = frame_shape(size), libraries.installed(), machine.is_jetson()
    has_cupy = any(name.startswith("cupy") for name in packages)
    needs_gpu = device == "cuda" or (device == "auto" and (is_jetson or has_cupy))
    faults = 0
    for finding in chain(
        libraries.versions(packages, is_jetson),
        machine.jetson(),
        libraries.gpu(needs_gpu),
        machine.cameras(),
        _one_frame(camera, method, model, device, shape),
    ):
        print(finding, flush=True)
        faults += finding.is_fault
    if faults:
        raise SnapcubeError(f"faults found: {faults}; each one's remedy is beneath it")


def _one_frame(
    camera: str, method: str | None, model: Path | None, device: str, shape: tuple[int, int] | None
) -> Iterator[Finding]:
    try:
        from snapcube.doctor import trial
        from snapcube.pipeline import Pipeline
        from snapcube.sources.simulated import SimulatedSource

        pipeline = Pipeline(camera, method, model, device)
        where = pipeline.device
        yield Finding("Device", f"{where.name}: {where.reason.rpartition('; ')[0] or where.reason}")
        (frame,) = SimulatedSource(pipeline.camera, shape, frames=1)
        on_cpu = pipeline if where.name == "cpu" else Pipeline(camera, method, model, "cpu")
        yield from trial.against_cpu(pipeline, on_cpu, frame)
        for stage, seconds in trial.stage_times(pipeline, frame).items():
            yield Finding("Time", f"{1000 * seconds:8.2f} ms  {stage}")
    except SnapcubeError as error:
        fact, _, remedy = str(error).rpartition("; ")
        yield Finding("Frame", fact or remedy, remedy if fact else "", is_fault=True)
    except (ImportError, RuntimeError) as error:
        yield Finding("Frame", str(error), "mend the faults above, or install again", is_fault=True)
