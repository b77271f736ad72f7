"""A solver at work on a device: host arrays in, cubes out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from snapcube.backends import Array, LastPlan, graph_runner, like, to_host, uploaded
from snapcube.cameras import Camera
from snapcube.core.frame import Frame, as_frame
from snapcube.cube import Cube
from snapcube.devices import Device
from snapcube.exposure import NOMINAL_LEVEL, gain_ratio, peak_level
from snapcube.frontend import Frontend
from snapcube.frontend.compensation import Compensated, Compensation
from snapcube.frontend.compensation.parallax import Apertures, Geometry
from snapcube.frontend.compensation.temporal import Averaged, TemporalAverage
from snapcube.frontend.correction.noise import noise_step
from snapcube.frontend.correction.view_noise import ViewNoise
from snapcube.intervals import INFO_KEY
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement, checked_views, clipped_in, measurement_of
from snapcube.solvers.base import Progress
from snapcube.solvers.choice import Choice
from snapcube.solvers.uncertainty import where_guessed

_PLANS_KEPT = 2  # each noise level has its own, and they are large
_EVEN_SIDE = 64  # pixels of an even white field


class StreamState(NamedTuple):
    """What a stream's next frame starts from."""

    averaged: Averaged | None = None
    geometry: Geometry | None = None
    noise_step: int | None = None
    solver: Any = ()


class _Solved(NamedTuple):
    coefficients: Array
    uncertainty: Array
    marks: Compensated  # without its views
    memory: Any  # the solver's


class _Plan:
    """Compensation and a solver, for one level of noise."""

    def __init__(
        self,
        choice: Choice,
        optics: Optics,
        apertures: Apertures | None,
        device: Device,
        progress: Progress | None,
        step: int,
    ) -> None:
        optics = optics.with_noise_scale(step)
        self.compensate, self.solver = (
            Compensation(optics, apertures),
            choice.solver(optics, device),
        )
        self.solver.progress = progress

    def solve(self, *given: Any, memory: Any = None) -> _Solved:
        """From the arguments of a `Compensation`."""
        found = self.compensate(*given)
        solution = self.solver.solve(found.measurement, memory)
        marks = found._replace(views=None, known=None, saturated=None)
        uncertainty = where_guessed(solution.uncertainty, found.valid)
        return _Solved(solution.coefficients, uncertainty, marks, solution.memory)

    def correct_and_solve(self, correct: Callable[..., tuple], *given: Any) -> _Solved:
        return self.solve(*correct(*given))


@dataclass(eq=False)
class Reconstruction:
    """`dataclasses.replace` gives the same method under another light, on the same engines."""

    choice: Choice
    camera: Camera
    gains: np.ndarray  # (C,) white balance
    device: Device
    progress: Progress | None
    light: np.ndarray | None = None  # (B,) the illuminant whose colour the optics take
    colouring: np.ndarray | None = None  # (C, H, W) a white reference's, which divides the views

    def __post_init__(self) -> None:
        optics, self._prototype = self.camera.optics.with_gains(self.gains), self.device.prototype
        self.optics = optics = optics if self.light is None else optics.tinted(self.light)
        self.device = replace(self.device, open_engine=cache(self.device.open_engine))
        self._at = lru_cache(_PLANS_KEPT)(
            partial(_Plan, self.choice, optics, self.camera.apertures, self.device, self.progress)
        )
        self._average, self.view_noise = lru_cache(1)(TemporalAverage), ViewNoise(optics)
        there = None if self.colouring is None else like(np.array(self.colouring), self._prototype)
        self._correct = partial(_correct, there)
        self._basis = self._at(1).solver.basis
        self._info = {"method": self.choice.method}
        if self.choice.model:
            self._info["model"] = self.choice.model.fingerprint
        if self.choice.partner:
            self._info["second_model"] = self.choice.partner.fingerprint
        self._unknown_nm = optics.wavelengths_nm[self.choice.unknown_bands(optics)].tolist()
        # A solver keeps plans for one size, so the graphs that use them go when that changes.
        self._graph_runner = LastPlan(lambda _shape, prototype: graph_runner(prototype))

    def check_views(self, given: np.ndarray | Frame) -> np.ndarray:
        self.device.check_process()
        views = checked_views(as_frame(given).raw, self.optics.channels)
        self.camera.optics.cube_shape(views.shape[1:])  # a mask fits only one size
        return views

    def measure_views(self, views: np.ndarray) -> Measurement:
        found = measurement_of(
            views * self.gains[:, None, None], clipped_in(views), self._prototype
        )
        return replace(found, gains=self.gains)

    def of_views(self, views: np.ndarray) -> Cube:
        """Views have no counts, so their noise is estimated from their values."""
        balanced = views * self.gains[:, None, None]
        noise = self.view_noise.ratio(balanced)
        if self.colouring is not None:
            balanced /= self.colouring
        # A lamp with lines gives dim views, whose noise counts for more once they are scaled up.
        if self.light is not None:
            noise = max(noise, NOMINAL_LEVEL / peak_level(balanced).item())
        return self._solve_views(balanced, clipped_in(views), noise)

    def even_field(self, levels: np.ndarray) -> np.ndarray:
        """The (B,) spectrum for balanced views that read `levels` everywhere."""
        views = np.tile(levels[:, None, None], (_EVEN_SIDE, _EVEN_SIDE))
        return self._solve_views(views, None).spectrum()

    def of_counts(
        self,
        frontend: Frontend,
        counts: np.ndarray,
        gain_db: float | None,
        last: StreamState | None = None,
    ) -> tuple[Cube, StreamState | None]:
        """The cube, and in a stream the state for the next frame."""
        calibration = frontend.calibration
        run = self._graph_runner(calibration.view_shape, self._prototype)
        amplification = gain_ratio(gain_db, calibration.gain_db)
        noise, state = frontend.noise.ratio(counts, amplification), None
        noise = max(noise, least := frontend.noise.unmeasured(counts))
        with uploaded(counts, self._prototype) as there:
            given = self._correct, frontend, there, frontend.may_clip(counts)
            if last is None:
                solved = run(self._at(step := noise_step(noise)).correct_and_solve, *given)
            else:
                average = self._average(frontend.noise)
                corrected = run(_correct_and_average, average, amplification, last.averaged, *given)
                solved, state = self._continue(run, noise, least, last, *corrected)
                step = state.noise_step or 1
        return self._cube(solved, step, calibration=calibration.fingerprint), state

    def compensated(self, measurement: Measurement, noise: float = 1.0) -> Compensated:
        """What the solver would be given."""
        masks = measurement.valid, measurement.saturated
        return self._at(noise_step(noise)).compensate(measurement.views, *masks)

    def _solve_views(
        self, views: np.ndarray, clipped: np.ndarray | None, noise: float = 1.0
    ) -> Cube:
        run = self._graph_runner(views.shape[1:], self._prototype)
        with uploaded(views, self._prototype) as there:
            masks = () if clipped is None else (like(~clipped, there), like(clipped, there))
            step = noise_step(noise)
            return self._cube(run(self._at(step).solve, there, *masks), step)

    def _continue(
        self,
        run: Callable[..., Any],
        noise: float,
        least: float,  # a mask's errors are the same in every frame, and do not average out
        last: StreamState,
        averaged: Averaged,
        *masks: Any,
    ) -> tuple[_Solved, StreamState]:
        step = 1
        if noise_step(noise, last.noise_step) > 1:  # only then is it worth waiting for a GPU
            continues, share = (float(to_host(v)) for v in (averaged.continues, averaged.noise))
            step = noise_step(max(noise * share, least), last.noise_step if continues else None)
        geometry = last.geometry._replace(weight=averaged.continues) if last.geometry else None
        plan, given = self._at(step), (averaged.views, *masks, geometry)
        if plan.solver.has_memory:  # it looks for a cut, and runs its own tiles as graphs
            solved = plan.solve(*given, memory=last.solver)
        else:
            solved = run(plan.solve, *given)
        return solved, StreamState(averaged, solved.marks.geometry, step, solved.memory)

    def _cube(self, solved: _Solved, step: int, **info: Any) -> Cube:
        info[INFO_KEY] = self._at(step).solver.error_shape.model_dump()
        cube = Cube(
            solved.coefficients,
            self._basis,
            self.optics.wavelengths_nm,
            "radiance",
            solved.uncertainty,
            self._info | info,
            valid=solved.marks.valid,
            parallax=solved.marks.parallax,
            checks=dict(solved.marks.checks),
        )
        if self._unknown_nm:
            cube.mark("unknown_bands", unknown_bands_nm=self._unknown_nm)
        return cube


def _correct(colouring: Array | None, frontend: Frontend, counts: Array, may_clip: bool) -> tuple:
    """The views and their masks. A graph can give a tuple, but no `Measurement`."""
    found = frontend.correct(counts, may_clip)
    views = found.views if colouring is None else found.views / colouring
    return views, found.valid, found.saturated


def _correct_and_average(
    average: TemporalAverage,
    amplification: float,
    last: Averaged | None,
    correct: Callable[..., tuple],
    *given: Any,
) -> tuple:
    views, *masks = correct(*given)
    return average(views, amplification, last), *masks
