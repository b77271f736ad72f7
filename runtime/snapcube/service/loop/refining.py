"""The guided sampler on one frame, beside the live loop."""

import logging
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from snapcube.core.errors import SnapcubeError
from snapcube.models.folder import SHARED_DENOISER, Model
from snapcube.pipeline import Pipeline
from snapcube.service.loop.captures import Result
from snapcube.service.loop.configured import open_pipeline
from snapcube.service.loop.memory import require_memory_to_refine
from snapcube.service.loop.reconstructor import Reconstructor
from snapcube.service.loop.threads import Stopped, start_thread
from snapcube.solvers.base import Progress

logger = logging.getLogger(__name__)

_CANCEL_S = 5.0
_OF_THE_FRAME = ("saturated_fraction", "drift_px")


def _denoising_model(live: Reconstructor) -> Path | None:
    """The model to refine with; None is the bundled one. Raises if there is no denoiser."""
    config, optics = live.config, live.camera.optics
    if config.refine_model or (config.model and Model.open(config.model).manifest.denoiser):
        return config.refine_model or config.model
    network = Model.open(config.model) if config.model else Model.bundled(optics.default_model)
    models = network, Model.bundled(SHARED_DENOISER)
    if all(model and not model.incompatibility(optics) for model in models):
        return config.model
    raise SnapcubeError("Refine has no denoiser for this camera; train one, and set refine_model")


def _obstacle(live: Reconstructor | None) -> str:
    if live is None:
        return "Refine needs a calibration"
    try:
        _denoising_model(live)
    except SnapcubeError as error:
        return str(error)
    return ""


def build_engines_to_refine(live: Reconstructor) -> None:
    """They are cached, so the first click waits for none. What fails here shows at that click."""
    if live.pipeline.device.name != "cpu" and live.pipeline.method != "guided":
        with suppress(SnapcubeError):
            require_memory_to_refine(live.config, live.camera, live.calibration.sensor_shape)
            _guided(live, _denoising_model(live), None).warm_up(live.calibration.sensor_shape)


def _guided(live: Reconstructor, model: Path | None, progress: Progress | None) -> Pipeline:
    config = live.config.model_copy(update={"method": "guided", "model": model})
    return open_pipeline(config, live.camera, config.device, progress)


class Refiner:
    """One job at a time. `result` is the last that finished."""

    def __init__(self) -> None:
        self.result: Result | None = None
        self._state, self._done, self._problem = "idle", 0.0, ""
        self._cancelled = threading.Event()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._obstacle = lru_cache(1)(_obstacle)  # it opens models

    def status(self, live: Reconstructor | None) -> dict[str, Any]:
        return {
            "state": self._state,
            "progress": self._done,
            "problem": self._problem,
            "unavailable": self._obstacle(live),
            "frame": self.result.capture.frame.index if self.result else None,
        }

    def start(self, live: Result) -> None:
        reconstructor, shape = live.capture.reconstructor, live.capture.frame.raw.shape
        assert reconstructor is not None
        model = _denoising_model(reconstructor)
        require_memory_to_refine(reconstructor.config, reconstructor.camera, shape)
        with self._starting:
            if self._state == "running":
                raise SnapcubeError("a frame is being refined; wait for it, or cancel it")
            self._state, self._done, self._problem = "running", 0.0, ""
            self._cancelled.clear()
            self._thread = start_thread("refine", lambda: self._run(live, model))

    def cancel(self) -> None:
        self._cancelled.set()
        if self._thread:
            self._thread.join(_CANCEL_S)

    def _run(self, live: Result, model: Path | None) -> None:
        try:
            self.result, self._state = self._refine(live, model), "done"
        except Stopped:
            self._state = "idle"
        except Exception as error:  # out of memory, say; the live view must go on
            logger.error("cannot refine: %s", error, exc_info=not isinstance(error, SnapcubeError))
            self._problem, self._state = str(error) or type(error).__name__, "failed"

    def _refine(self, live: Result, model: Path | None) -> Result:
        assert live.capture.reconstructor is not None
        pipeline = _guided(live.capture.reconstructor, model, self._progress)
        pipeline.reflectance = live.cube.quantity == "reflectance"
        cube = pipeline.process(live.capture.frame)
        # Of the frame, whatever the method. Only a stream looks for drift.
        facts = {key: live.cube.info[key] for key in _OF_THE_FRAME if key in live.cube.info}
        cube.mark(*live.cube.flags & {"drifted"}, **facts)
        return Result(live.capture, cube)

    def _progress(self, done: float) -> None:
        if self._cancelled.is_set():
            raise Stopped
        self._done = float(done)
