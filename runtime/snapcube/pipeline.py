"""Frames in, cubes out."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from snapcube.backends import uploaded
from snapcube.calibration import Calibration
from snapcube.cameras import CameraLike, open_camera
from snapcube.cube import Cube
from snapcube.devices import Device, open_device
from snapcube.errors import SnapcubeError
from snapcube.frontend import Frontend, Region, white_balance_from_patch
from snapcube.frontend.white import exposure_ratio, light_behind
from snapcube.measurement import Measurement, checked_views
from snapcube.optics import Optics
from snapcube.reconstruction import Reconstruction
from snapcube.solvers.base import Progress
from snapcube.solvers.choice import choose
from snapcube.sources import Frame

_WHITE_SIDE = 64  # pixels of an even white field


class _White(NamedTuple):
    reconstruction: Reconstruction  # for scenes under this light
    spectrum: np.ndarray  # what that makes of a white surface
    exposure: Frame | Calibration | None  # at which it does


class Pipeline:
    """One camera's way from raw frames to cubes. Call it from one thread at a time.

    `camera` is a bundled name, an optics file or a calibration file. A `method` of None is the
    best live one, and a `model` of None is the bundled one. With `reflectance`, cubes are divided
    by the white reference: the calibration's, or the one that `take_white` measures. `sampling`
    holds the options of the guided method, such as `steps`; `progress` hears how far it has come.
    """

    _radiance: Reconstruction
    _white: _White | None

    def __init__(
        self,
        camera: CameraLike,
        method: str | None = None,
        model: str | os.PathLike | None = None,
        device: str | Device = "auto",
        seed: int = 0,
        *,
        reflectance: bool = False,
        progress: Progress | None = None,
        **sampling: Any,
    ) -> None:
        self.camera, self.device = open_camera(camera), open_device(device)
        self.reflectance, self._progress = reflectance, progress
        self._choice = choose(self.camera.optics, method, model, self.device, seed, sampling)
        self._balance(self.camera.white_balance)

    @property
    def method(self) -> str:
        """The method in use, which differs from the one asked for if a model stepped aside."""
        return self._choice.method

    def process(self, raw: np.ndarray | Frame) -> Cube:
        """Correct, register and reconstruct (H, W) sensor counts."""
        return self._process(raw, None)[0]

    def reconstruct(self, views: np.ndarray) -> Cube:
        """Reconstruct (C, H, W) views that are corrected and registered, on the optics' scale."""
        views = checked_views(views, self.camera.optics.channels) * self._gains[:, None, None]
        reconstruction, white = self._mode()
        return self._finish(reconstruction.of_views(views), white, None)

    def stream(self, source: Iterable[Frame | np.ndarray]) -> Iterator[Cube]:
        """A cube for each frame. Methods that iterate start each frame from the last."""
        memory: Any = ()
        for frame in source:
            cube, memory = self._process(frame, memory)
            yield cube

    def measure(self, frame: np.ndarray | Frame) -> Measurement:
        """Correct and register a raw frame, and stop there."""
        frontend, counts = self._check(frame)
        with uploaded(counts, self.device.on) as there:
            return frontend.correct(there, frontend.may_clip(counts))

    def take_white(self, raw: np.ndarray | Frame, patch: Region | str, level: float = 1.0) -> None:
        """Take the white balance and the white reference from a patch of a raw frame.

        `patch` is "x,y,width,height" in the cube's pixels, and `level` is its reflectance.
        """
        if not 0 < level <= 1:
            raise SnapcubeError(f"a white patch's reflectance is above 0 and up to 1, not {level}")
        region = patch if isinstance(patch, Region) else Region.parse(patch)
        self._balance(white_balance_from_patch(self.measure(raw), region))

        def spectrum(reconstruction: Reconstruction) -> np.ndarray:
            cube, _ = reconstruction.of_counts(*self._check(raw), None)
            return cube.spectrum(region.window) / level

        lit = self._under(light_behind(self.camera.optics, spectrum(self._radiance)))
        self._white = _White(lit, spectrum(lit), raw if isinstance(raw, Frame) else None)

    def _balance(self, gains: np.ndarray) -> None:
        self._gains, self._optics = gains, self.camera.optics.with_gains(gains)
        self._frontend: Frontend | None = None
        self._white = None
        self._radiance = self._reconstruction(self._optics)

    def _reconstruction(self, optics: Optics) -> Reconstruction:
        return Reconstruction(self._choice, optics, self.device, self._progress)

    def _under(self, light: np.ndarray | None) -> Reconstruction:
        """Solvers expect light that is about white, so for reflectance the optics take its tint."""
        return self._radiance if light is None else self._reconstruction(self._optics.tinted(light))

    def _calibrated_white(self) -> _White:
        calibration = self._frontend.calibration if self._frontend else None
        if calibration is None and self.camera.has_sensor:
            calibration = self.camera.calibration()
        if calibration is None or calibration.white_reference is None:
            raise SnapcubeError(
                "reflectance needs a white reference, and the calibration has none; "
                "name a white patch in the scene"
            )
        spectrum = calibration.white_reference
        lit = self._under(light := light_behind(self.camera.optics, spectrum))
        if light is not None:
            levels = self._optics.levels(light)[:, None, None]
            spectrum = lit.of_views(np.tile(levels, (_WHITE_SIDE, _WHITE_SIDE))).spectrum()
        return _White(lit, spectrum, calibration)

    def _mode(self) -> tuple[Reconstruction, _White | None]:
        if not self.reflectance:
            return self._radiance, None
        self._white = self._white or self._calibrated_white()
        return self._white.reconstruction, self._white

    def _check(self, frame: np.ndarray | Frame) -> tuple[Frontend, np.ndarray]:
        raw = frame.raw if isinstance(frame, Frame) else frame
        shape: Any = getattr(raw, "shape", ())
        if len(shape) != 2:
            raise SnapcubeError(
                f"a raw frame is a 2-D array of counts, not a {type(raw).__name__} of shape "
                f"{shape}; for views that are already split and corrected, use reconstruct"
            )
        if self._frontend is None or self._frontend.calibration.sensor_shape != shape:
            self._frontend = Frontend(self.camera.calibration(shape), self._gains, self.device.on)
        return self._frontend, self._frontend.check(raw)

    def _process(self, frame: np.ndarray | Frame, memory: Any) -> tuple[Cube, Any]:
        frontend, counts = self._check(frame)
        reconstruction, white = self._mode()
        cube, memory = reconstruction.of_counts(frontend, counts, memory)
        return self._finish(cube, white, frame if isinstance(frame, Frame) else None), memory

    def _finish(self, cube: Cube, white: _White | None, frame: Frame | None) -> Cube:
        cube.info = {
            "camera": self.camera.name,
            **cube.info,
            **(_frame_info(frame) if frame else {}),
        }
        if white is None:
            return cube
        return cube.relative_to(white.spectrum * exposure_ratio(frame, white.exposure))


def _frame_info(frame: Frame) -> dict[str, Any]:
    names = ("timestamp", "camera_timestamp_ns", "exposure_us", "gain_db")
    known = {name: getattr(frame, name) for name in names if getattr(frame, name) is not None}
    return {"frame": frame.index, **known}
