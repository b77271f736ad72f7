"""ONNX Runtime on the CPU."""

from pathlib import Path

import numpy as np
import onnxruntime

from snapcube.errors import SnapcubeError

_FATAL_ONLY = 4  # every error also arrives as an exception


class OnnxCpuEngine:
    def __init__(self, graph: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Idle workers must not spin: the FFTs that come next need the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._graph = graph
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions share no other base
            raise self._failure(error) from error
        self._names = [value.name for value in self._session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        try:
            feed = dict(zip(self._names, map(np.ascontiguousarray, inputs), strict=True))
            return self._session.run(None, feed)
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> SnapcubeError:
        cause = " ".join(str(error).split())
        return SnapcubeError(f"cannot run {self._graph} ({cause}); export the model again")
