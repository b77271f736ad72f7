"""Frames in, cubes out."""

import os
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from snapcube.backends import to_host
from snapcube.calibration import Calibration
from snapcube.cameras import CameraLike, open_camera
from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame, as_frame
from snapcube.cube import Cube
from snapcube.devices import Device, open_device
from snapcube.exposure import gain_ratio
from snapcube.frontend import Frontend, Region
from snapcube.frontend.drift import DriftMonitor
from snapcube.optics.measurement import Measurement
from snapcube.optics.mosaic import colour_map
from snapcube.references.dark import dark_may_differ, with_dark
from snapcube.references.frames import Exposure, Frames, each_of
from snapcube.references.illuminants import sees_colour
from snapcube.references.reflectance import Reflectance, measure_white
from snapcube.references.white import WhiteReference
from snapcube.solvers.base import Progress
from snapcube.solvers.choice import choose
from snapcube.solvers.reconstruction import Reconstruction, StreamState
from snapcube.solvers.residual import relative_residual


class Pipeline:
    """One camera's way from raw frames to cubes. Call it from one thread at a time.

    `camera` is a bundled name, an optics file or a calibration file. A `method` of None is
    `network` where the model suits the camera, and a `model` of None is the bundled one. With
    `reflectance`, cubes are divided by the white reference: the calibration's, or the one that
    `take_white` measures. `sampling` holds the options of the guided method, such as `steps`;
    `progress` hears how far it has come.
    """

    _radiance: Reconstruction
    _reflectance: Reflectance | None
    _frontend: Frontend | None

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
        self.choice = choose(self.camera.optics, method, model, self.device, seed, sampling)
        self._balance(self.camera.white_balance)

    @property
    def method(self) -> str:
        """The method in use: the one that was named, or else the default."""
        return self.choice.method

    def process(self, raw: np.ndarray | Frame) -> Cube:
        """Correct, register and reconstruct (H, W) sensor counts. Only this frame counts."""
        return self._process(raw, *self._check(raw))[0]

    def reconstruct(self, views: np.ndarray | Frame) -> Cube:
        """Reconstruct (C, H, W) views that are corrected and registered, on the optics' scale.

        A `Frame` of views gives their exposure and gain.
        """
        given = self._radiance.check_views(views)
        reconstruction, reflectance = self._mode(given.shape[1:])
        cube = reconstruction.of_views(given)
        if reflectance and not reflectance.white.suits_views(Exposure.of(views)):
            cube.mark("unknown_exposure")
        return _finish(cube, self.camera.name, views, reflectance)

    def stream(self, source: Iterable[Frame | np.ndarray]) -> Iterator[Cube]:
        """A cube for each frame. Each starts from the last, and is averaged where it is alike."""
        state: StreamState | None = None
        last, drift = None, DriftMonitor()
        for frame in source:
            frontend, counts = self._check(frame)
            mode = self._mode(frontend.calibration.view_shape)
            if (settings := (frontend, mode, Exposure.of(frame))) != last:
                state, last = StreamState(), settings
            cube, state = self._process(frame, frontend, counts, state)
            if state and state.averaged and state.geometry:
                drift.check(cube, state.averaged.views, state.geometry.baselines)
            yield cube

    def measure(self, frame: np.ndarray | Frame) -> Measurement:
        """Correct and register a raw frame, and stop there."""
        return self._frontend_for(frame).process(frame)

    def views(self, frame: np.ndarray | Frame) -> np.ndarray:
        """What a raw frame gives the solver, without white balance: views for `reconstruct`."""
        return self._as_views(as_frame(frame), {"method": self.method})[0]

    def residual(self, cube: Cube, measured: np.ndarray | Frame) -> float:
        """The RMS of measured less re-rendered views, over the RMS of the measured ones.

        `measured` is the raw frame or the views that gave `cube`. Left out are the border that
        light from outside the frame reaches, and pixels that are saturated or unseen. A frame
        with no other light gives NaN.
        """
        views, valid = self._as_views(measured, cube.info)
        reconstruction = self._radiance
        if cube.quantity == "reflectance":
            reflectance = self._reflectance_for(cube.shape[1:])
            cube, reconstruction = reflectance.multiply(cube), reflectance.reconstruction
        if reconstruction.colouring is not None:
            views = views / reconstruction.colouring
        optics = reconstruction.optics.with_gains(1 / reconstruction.gains)
        return relative_residual(optics, cube, views, valid)

    def warm_up(self, frame_shape: tuple[int, int] | None = None) -> None:
        """Make the plans and engines that frames of this size, and a white reference, will need.

        Optics without a sensor take the views' size.
        """
        quick, optics = self, self.camera.optics
        if self.method == "guided":  # a whole frame may take minutes, and a CPU builds nothing
            if self.device.name == "cpu":
                return
            quick, sampling = copy(self), self.choice.sampling
            fewest = {"steps": 2, "loops": 1 if sampling.guidance == "gradient" else None}
            quick.choice = replace(self.choice, sampling=sampling.model_copy(update=fewest))
            quick.reflectance = False
            quick._balance(self._radiance.gains)
        if self.camera.has_sensor:
            quick.process(np.zeros(self.camera.calibration(frame_shape).sensor_shape, np.uint16))
        elif frame_shape:
            quick.reconstruct(np.zeros((optics.channels, *frame_shape), np.float32))
        if self.device.name != "cpu" and sees_colour(optics):
            quick._radiance.even_field(optics.white_levels)

    def take_dark(self, frames: Frames) -> Calibration:
        """Take the dark from one or more frames with the lens covered. Returns the calibration."""
        first, frames = each_of(frames)
        calibration = with_dark(self.camera.calibration(_frame_shape(first)), frames)
        self.camera = replace(open_camera(calibration), name=self.camera.name)
        self._frontend, self._radiance.camera = None, self.camera
        return calibration

    def take_white(
        self, raw: Frames, patch: Region | str | None = None, level: float = 1.0
    ) -> WhiteReference:
        """Take the white balance and the white reference from a raw frame, or the mean of several.

        `patch` is "x,y,width,height" in the cube's pixels, and `level` is its reflectance. Without
        a patch the target fills the field, and each pixel gets its own white. Optics without a
        sensor take views in place of frames. A white that is refused changes nothing.
        """
        if not 0 < level <= 1:
            raise SnapcubeError(f"a white patch's reflectance is above 0 and up to 1, not {level}")
        region = patch if isinstance(patch, Region | None) else Region.parse(patch)
        first, frames = each_of(raw, 2 if self.camera.has_sensor else 3)
        frontend = self._frontend_for(first) if self.camera.has_sensor else None
        found, self._frontend = measure_white(self._radiance, frontend, frames, region, level)
        self._radiance, self._reflectance = found.radiance, found
        return found.white

    def use_white(self, white: WhiteReference) -> None:
        """Adopt what `take_white` returned, from another pipeline of the same camera."""
        self._balance(white.gains)
        self._reflectance = Reflectance(white, self._radiance)

    def _balance(self, gains: np.ndarray) -> None:
        self._frontend = self._reflectance = None
        self._radiance = Reconstruction(
            self.choice, self.camera, gains, self.device, self._progress
        )

    def _reflectance_for(self, cube_shape: tuple[int, ...]) -> Reflectance:
        if self._reflectance is None:
            calibration = self.camera.calibration() if self.camera.has_sensor else None
            self._reflectance = Reflectance(WhiteReference.held_by(calibration), self._radiance)
        self._reflectance.check_size(cube_shape)
        return self._reflectance

    def _mode(self, view_shape: Any) -> tuple[Reconstruction, Reflectance | None]:
        if not self.reflectance:
            return self._radiance, None
        reflectance = self._reflectance_for(self.camera.optics.cube_shape(view_shape))
        return reflectance.reconstruction, reflectance

    def _frontend_for(self, frame: np.ndarray | Frame) -> Frontend:
        self.device.check_process()
        shape = _frame_shape(frame)
        if self._frontend is None or self._frontend.calibration.sensor_shape != shape:
            calibration = self.camera.calibration(shape)
            self._frontend = Frontend(calibration, self._radiance.gains, self.device.prototype)
        return self._frontend

    def _check(self, frame: np.ndarray | Frame) -> tuple[Frontend, np.ndarray]:
        frontend = self._frontend_for(frame)
        return frontend, frontend.check(frame)

    def _as_views(self, given: Any, info: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The views behind a cube, without white balance; and which of them were measured."""
        # One picture of floats can be a single view or averaged counts.
        given = given if self.camera.has_sensor else as_frame(given).raw
        is_floats = isinstance(given, np.ndarray) and given.dtype.kind == "f"
        if is_floats and not (given.ndim == 2 and "calibration" in info):
            measurement = self._radiance.measure_views(self._radiance.check_views(given))
            noise, cell = self._radiance.view_noise.ratio(to_host(measurement.views)), None
        else:
            frontend, counts = self._check(given)
            amplification = gain_ratio(Exposure.of(given).gain_db, frontend.calibration.gain_db)
            measurement = frontend.measure(counts)
            noise = frontend.noise.ratio(counts, amplification)
            cell = frontend.calibration.layout.cell
        views, known = measurement.views, measurement.valid
        if "method" in info:  # a pipeline made it, from views without parallax and glints
            found = self._radiance.compensated(measurement, noise)
            views, known = found.views, found.valid if found.known is None else found.known
        views = to_host(views) / self._radiance.gains[:, None, None]
        valid = np.broadcast_to(True if known is None else to_host(known), views.shape)
        if cell:  # the other two colours are inferred
            own = colour_map(cell, views.shape[1:]) == np.arange(len(views))[:, None, None]
            return views, valid & own
        return views, valid

    def _process(
        self,
        frame: np.ndarray | Frame,
        frontend: Frontend,
        counts: np.ndarray,
        last: StreamState | None = None,
    ) -> tuple[Cube, StreamState | None]:
        reconstruction, reflectance = self._mode(frontend.calibration.view_shape)
        exposure = Exposure.of(frame)
        cube, state = reconstruction.of_counts(frontend, counts, exposure.gain_db, last)
        if dark_may_differ(frontend.calibration, exposure):
            cube.mark("exposure_mismatch")
        if reflectance and not reflectance.white.knows_exposure(exposure, counts):
            cube.mark("unknown_exposure")
        return _finish(cube, self.camera.name, frame, reflectance), state


def _finish(
    cube: Cube, camera: str, frame: np.ndarray | Frame, reflectance: Reflectance | None
) -> Cube:
    """Say where the cube came from, and divide it by any white."""
    cube.mark(camera=camera)
    if isinstance(frame, Frame):
        names = ("timestamp", "camera_timestamp_ns", "exposure_us", "gain_db")
        known = {name: getattr(frame, name) for name in names if getattr(frame, name) is not None}
        cube.mark(frame=frame.index, **known)
    return reflectance.divide(cube, Exposure.of(frame)) if reflectance else cube


def _frame_shape(frame: np.ndarray | Frame) -> Any:
    raw = as_frame(frame).raw
    if len(shape := getattr(raw, "shape", ())) != 2:
        raise SnapcubeError(
            f"a raw frame is a 2-D array of counts, not a {type(raw).__name__} of shape "
            f"{shape}; for views that are already split and corrected, use reconstruct"
        )
    return shape
