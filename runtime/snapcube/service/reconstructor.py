"""A pipeline with its calibration. A new reference or config makes another one."""

import threading
from dataclasses import replace

import numpy as np

from snapcube.calibration import Calibration
from snapcube.calibration_fields import Shape
from snapcube.cameras import Camera, open_camera
from snapcube.config import Config
from snapcube.errors import SnapcubeError
from snapcube.frontend import Frontend
from snapcube.frontend.compensation import Compensation
from snapcube.frontend.drift import registration_drift
from snapcube.measurement import Measurement
from snapcube.models import Model
from snapcube.pipeline import Pipeline
from snapcube.solvers.base import Progress
from snapcube.sources import Frame


class Sensor:
    """A calibration's frontend on the host, for work beside the pipeline. Any thread may call."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration = calibration
        self._frontend = Frontend(calibration)
        self._compensation = Compensation(
            calibration.optics.with_gains(calibration.white_balance),
            open_camera(calibration).apertures,
        )
        self._measuring = threading.Lock()

    def counts(self, raw: np.ndarray, pixel_format: str | None = None) -> np.ndarray:
        """The frame at the calibration's bit depth. Raises if it does not fit."""
        return self._frontend.check(raw, pixel_format)

    def clipped(self, raw: np.ndarray) -> np.ndarray:
        """(H, W) bool: the working pixels that are saturated."""
        return (self.counts(raw) >= self.calibration.saturation) & self.calibration.usable

    def measure(self, raw: np.ndarray) -> Measurement:
        with self._measuring:
            return self._frontend.process(raw)

    def drift(self, raw: np.ndarray) -> float | None:
        """Pixels by which a view lies off the others, parallax aside."""
        found = self.measure(raw)
        with self._measuring:
            geometry = self._compensation(found.views, found.valid, found.saturated).geometry
        return registration_drift(found.views, geometry.baselines if geometry else None)


class Reconstructor:
    """Once it is in use, only the loop's reconstruction thread may run `pipeline`."""

    def __init__(
        self, config: Config, camera: Camera, shape: Shape | None, progress: Progress
    ) -> None:
        self.config, self.camera, self._progress = config, camera, progress
        self.sensor = Sensor(camera.calibration(shape))
        sampling = config.sampling.model_dump() if _is_guided(config) else {}
        self.pipeline = Pipeline(
            camera,
            config.method,
            config.model,
            config.device,
            config.seed,
            progress=progress,
            **sampling,
        )

    @property
    def calibration(self) -> Calibration:
        return self.sensor.calibration

    def warm_up(self) -> None:
        """Build engines and plans now, and find out whether they work, before frames wait."""
        if self.pipeline.method != "guided":  # there, one frame may take minutes
            self.pipeline.process(np.zeros(self.calibration.sensor_shape, np.uint16))

    def recalibrated(self, calibration: Calibration) -> "Reconstructor":
        camera = replace(open_camera(calibration), name=self.camera.name)
        return Reconstructor(self.config, camera, None, self._progress)

    def sensor_for(self, frame: Frame) -> Sensor:
        """Raises, with the reason, if the frame does not fit the calibration."""
        sensor, raw = self.sensor, frame.raw
        if raw.shape != sensor.calibration.sensor_shape:  # a bundled camera has any size
            self.sensor = sensor = Sensor(self.camera.calibration(raw.shape))
        sensor.counts(raw, frame.pixel_format)
        return sensor

    def show_reflectance(self, wanted: bool) -> None:
        if wanted and self.calibration.white_reference is None:
            raise SnapcubeError(
                "reflectance needs a white reference, and the calibration has none; "
                "take one in the viewer, or set white_patch"
            )
        self.pipeline.reflectance = wanted


def _is_guided(config: Config) -> bool:
    """Otherwise the config's sampling options are for Refine alone."""
    if config.method is None and config.model:
        return Model.open(config.model).manifest.network is None
    return config.method == "guided"
