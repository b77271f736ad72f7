"""Where a pipeline runs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snapcube.backends import Array
from snapcube.engines import Engine, EngineOpener
from snapcube.errors import SnapcubeError

NAMES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Device:
    name: str
    reason: str  # why it was chosen
    on: Array  # an empty array that lives there
    open_engine: EngineOpener


def open_device(device: "str | Device") -> Device:
    if isinstance(device, Device):
        return device
    if device not in NAMES:
        raise SnapcubeError(f"device must be one of {', '.join(NAMES)}, not {device!r}")
    if device == "cuda":
        raise SnapcubeError("this version of snapcube has no CUDA back end; use device cpu")
    return Device("cpu", "it is the only back end", np.empty(0, np.float32), _open_on_cpu)


def _open_on_cpu(graph: Path) -> Engine:
    from snapcube.engines.onnx_cpu import OnnxCpuEngine

    return OnnxCpuEngine(graph)
