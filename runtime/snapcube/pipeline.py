"""Frames in, cubes out."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from snapcube.backends import Array, LastPlan, repeater, uploaded
from snapcube.cameras import CameraLike, open_camera
from snapcube.cube import Cube
from snapcube.devices import Device, open_device
from snapcube.errors import SnapcubeError
from snapcube.frontend import Frontend, Region, white_balance_from_patch
from snapcube.measurement import Measurement, checked_views
from snapcube.solvers.base import Progress, Solution
from snapcube.solvers.choice import choose
from snapcube.sources import Frame


class Pipeline:
    """One camera's way from raw frames to cubes. Call it from one thread at a time.

    `camera` is a bundled name, an optics file or a calibration file. A `method` of None is the
    best live one, and a `model` of None is the bundled one. With `reflectance`, cubes are divided
    by the white reference: the calibration's, or the one that `take_white` measures. `sampling`
    holds the options of the guided method, such as `steps`; `progress` hears how far it has come.
    """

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
        self._white: np.ndarray | None = None
        self._white_frame: Frame | None = None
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
        with uploaded(views, self.device.on) as there:
            solved = self._repeater(views.shape[1:])(self._solve_views, there)
        return self._finish(self._cube(*solved), None)

    def stream(self, source: Iterable[Frame | np.ndarray]) -> Iterator[Cube]:
        """A cube for each frame. Methods that iterate start each frame from the last."""
        memory: Any = ()
        for frame in source:
            cube, memory = self._process(frame, memory)
            yield cube

    def take_white(self, raw: np.ndarray | Frame, patch: Region | str, level: float = 1.0) -> None:
        """Take the white balance and the white reference from a patch of a raw frame.

        `patch` is "x,y,width,height" in the cube's pixels, and `level` is its reflectance.
        """
        if not 0 < level <= 1:
            raise SnapcubeError(f"a white patch's reflectance is above 0 and up to 1, not {level}")
        region = patch if isinstance(patch, Region) else Region.parse(patch)
        self._balance(white_balance_from_patch(self.measure(raw), region))
        cube = self._radiance(raw, None)[0]
        rows, columns = (region.y, region.y + region.height), (region.x, region.x + region.width)
        self._white = cube.spectrum((slice(*rows), slice(*columns))) / level
        self._white_frame = raw if isinstance(raw, Frame) else None

    def _balance(self, gains: np.ndarray) -> None:
        self._gains = gains
        self._frontend: Frontend | None = None
        self._solver = self._choice.solver(self.camera.optics.with_gains(gains), self.device)
        self._solver.progress = self._progress
        self._repeaters = LastPlan(lambda _shape, on: repeater(on))

    def _repeater(self, view_shape: tuple[int, ...]) -> Callable[..., Any]:
        """A solver keeps plans for one size, so the graphs that use them go when that changes."""
        return self._repeaters(view_shape, self.device.on)

    def measure(self, frame: np.ndarray | Frame) -> Measurement:
        """Correct and register a raw frame, and stop there."""
        frontend, counts = self._check(frame)
        with uploaded(counts, self.device.on) as there:
            return frontend.correct(there, frontend.may_clip(counts))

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
        cube, memory = self._radiance(frame, memory)
        if isinstance(frame, Frame):
            cube.info |= _frame_info(frame)
        return self._finish(cube, frame if isinstance(frame, Frame) else None), memory

    def _radiance(self, frame: np.ndarray | Frame, memory: Any) -> tuple[Cube, Any]:
        frontend, counts = self._check(frame)
        repeat = self._repeater(frontend.calibration.view_shape)
        with uploaded(counts, self.device.on) as there:
            given = frontend, there, frontend.may_clip(counts)
            if memory is None:
                solution = Solution(*repeat(self._solve_counts, *given))
            else:  # the solver looks for a cut, and repeats its own tiles
                solution = self._solver.solve(frontend.correct(*given[1:]), memory)
        cube = self._cube(solution.coefficients, solution.uncertainty)
        cube.info["calibration"] = frontend.calibration.fingerprint
        return cube, solution.memory

    def _solve_counts(self, frontend: Frontend, counts: Array, may_clip: bool) -> tuple[Array, ...]:
        return self._solve(frontend.correct(counts, may_clip))

    def _solve_views(self, views: Array) -> tuple[Array, ...]:
        return self._solve(Measurement(views))

    def _solve(self, measurement: Measurement) -> tuple[Array, ...]:
        solution = self._solver.solve(measurement, None)
        return solution.coefficients, solution.uncertainty

    def _cube(self, coefficients: Array, uncertainty: Array | None) -> Cube:
        info = {"camera": self.camera.name, "method": self.method}
        if model := self._choice.model:
            info["model"] = model.fingerprint
        basis, nm = self._solver.basis, self.camera.optics.wavelengths_nm
        return Cube(coefficients, basis, nm, "radiance", uncertainty, info)

    def _finish(self, cube: Cube, frame: Frame | None) -> Cube:
        if not self.reflectance:
            return cube
        white: Any = self._white
        reference: Any = self._white_frame
        if white is None and self.camera.has_sensor:
            reference = self._frontend.calibration if self._frontend else self.camera.calibration()
            white = reference.white_reference
        if white is None:
            raise SnapcubeError(
                "reflectance needs a white reference, and the calibration has none; "
                "name a white patch in the scene"
            )
        return cube.relative_to(white * _exposure_ratio(frame, reference))


def _frame_info(frame: Frame) -> dict[str, Any]:
    names = ("timestamp", "camera_timestamp_ns", "exposure_us", "gain_db")
    known = {name: getattr(frame, name) for name in names if getattr(frame, name) is not None}
    return {"frame": frame.index, **known}


def _exposure_ratio(frame: Frame | None, reference: Any) -> float:
    """How much brighter a frame's settings make it than the reference's, where both are known."""
    if frame is None or reference is None:
        return 1.0
    ratio = 1.0
    if frame.exposure_us and reference.exposure_us:
        ratio = frame.exposure_us / reference.exposure_us
    if frame.gain_db is not None and reference.gain_db is not None:
        ratio *= 10 ** ((frame.gain_db - reference.gain_db) / 20)
    return ratio
