"""A solver at work on a device: host arrays in, cubes out."""

from typing import Any

import numpy as np

from snapcube.backends import Array, LastPlan, repeater, uploaded
from snapcube.cube import Cube
from snapcube.devices import Device
from snapcube.frontend import Frontend
from snapcube.measurement import Measurement
from snapcube.optics import Optics
from snapcube.solvers.base import Progress, Solution
from snapcube.solvers.choice import Choice


class Reconstruction:
    def __init__(
        self, choice: Choice, optics: Optics, device: Device, progress: Progress | None
    ) -> None:
        self.solver, self.optics, self._on = choice.solver(optics, device), optics, device.on
        self._choice, self._device = choice, device
        self.solver.progress = progress
        self._info = {"method": choice.method}
        if choice.model:
            self._info["model"] = choice.model.fingerprint
        # A solver keeps plans for one size, so the graphs that use them go when that changes.
        self._repeater = LastPlan(lambda _shape, on: repeater(on))

    def through(self, optics: Optics) -> "Reconstruction":
        """The same method, for other optics."""
        return Reconstruction(self._choice, optics, self._device, self.solver.progress)

    def of_views(self, views: np.ndarray) -> Cube:
        with uploaded(views, self._on) as there:
            return self._cube(*self._repeater(views.shape[1:], self._on)(self._solve_views, there))

    def of_counts(self, frontend: Frontend, counts: np.ndarray, memory: Any) -> tuple[Cube, Any]:
        """The cube, and the next frame's `memory`, as `Solver.solve` takes it."""
        repeat = self._repeater(frontend.calibration.view_shape, self._on)
        with uploaded(counts, self._on) as there:
            given = frontend, there, frontend.may_clip(counts)
            if memory is None:
                solution = Solution(*repeat(self._solve_counts, *given))
            else:  # the solver looks for a cut, and repeats its own tiles
                solution = self.solver.solve(frontend.correct(*given[1:]), memory)
        cube = self._cube(solution.coefficients, solution.uncertainty)
        cube.info["calibration"] = frontend.calibration.fingerprint
        return cube, solution.memory

    def _solve_counts(self, frontend: Frontend, counts: Array, may_clip: bool) -> tuple[Array, ...]:
        return self._solve(frontend.correct(counts, may_clip))

    def _solve_views(self, views: Array) -> tuple[Array, ...]:
        return self._solve(Measurement(views))

    def _solve(self, measurement: Measurement) -> tuple[Array, ...]:
        solution = self.solver.solve(measurement, None)
        return solution.coefficients, solution.uncertainty

    def _cube(self, coefficients: Array, uncertainty: Array | None) -> Cube:
        basis, nm = self.solver.basis, self.optics.wavelengths_nm
        return Cube(coefficients, basis, nm, "radiance", uncertainty, self._info)
