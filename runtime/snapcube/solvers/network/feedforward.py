"""Networks that take one pass: after the Wiener filter, or straight from views to bands."""

from typing import Any

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.core.errors import SnapcubeError
from snapcube.core.resampling import resampling_matrix
from snapcube.engines import Engine
from snapcube.exposure import highlight_ceiling, peak_level
from snapcube.models import manifest
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement
from snapcube.optics.tiling import in_tiles
from snapcube.solvers.admm import working_level
from snapcube.solvers.base import Solution, Solver, is_lit, run_unbatched
from snapcube.solvers.linear import LONGEST_TILE

_LONGEST_DIRECT_TILE = 576  # such networks keep hundreds of channels at full resolution


class RefinedSolver(Solver):
    """Physics first: the Wiener estimate, corrected by a small network."""

    def __init__(
        self,
        optics: Optics,
        prior: Prior,
        spec: manifest.Refiner,
        engine: Engine,
        longest_tile: int = LONGEST_TILE,
    ) -> None:
        prior = prior.on_grid(optics.wavelengths_nm)
        prior = optics.image_prior(prior, spec.camera_axes) if spec.camera_axes else prior
        self.basis, self._engine, self._fill = prior.basis, engine, optics.gap_filler(prior)
        self._optics, self._takes_noise = optics, spec.takes_noise
        self._wiener = optics.wiener(prior, spec.noise_scale, spec.sharp, spec.multiple)
        self._tiling = longest_tile, self._wiener.reach + spec.halo, spec.multiple
        features = [optics.posterior(prior).features()] if spec.takes_posterior else []
        if spec.takes_noise:
            features = [optics.posterior(prior).noise_features(prior.basis)]
        self._features = LastPlan(lambda _, prototype: [like(f, prototype) for f in features])

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        views = self._fill(measurement)
        if self._optics.has_halo or self._optics.mask is not None or self._optics.pattern != (1, 1):
            solved = self._solve(views)
        else:
            # A sharp lens leaves a star or a hot pixel its contrast, which a network would spread
            # over all that it sees. So it sees the speck dimmed, and its result is brightened.
            xp, ceiling = namespace(views), highlight_ceiling(views) + 1e-30
            dimming = xp.clip(xp.max(xp.abs(views), axis=0, keepdims=True) / ceiling, 1.0, None)
            solved = self._solve(views / dimming) * dimming
        return Solution.split(solved, self.basis.shape[1])

    def _solve(self, views: Array) -> Array:
        if not self._takes_noise:
            return self._optics.in_tiles(self._solve_tile, [views], *self._tiling)
        level = working_level(views)  # at which the views have the noise that it is told of
        solved = self._optics.in_tiles(self._solve_tile, [views / level], *self._tiling)
        return solved * (level * is_lit(level))

    def _solve_tile(self, _: int, views: Array) -> Array:
        given = *self._wiener(views), *self._features((), views)
        full_res, half_res, *error = run_unbatched(self._engine, *given)
        half_res = namespace(views).concat([half_res, *error]) if error else half_res
        return kernels(views).stack_enlarged(full_res, half_res)


class DirectSolver(Solver):
    """No physics: the graph's output is the cube."""

    def __init__(self, optics: Optics, prior: Prior, spec: manifest.Direct, engine: Engine) -> None:
        self.basis = resampling_matrix(prior.wavelengths_nm, optics.wavelengths_nm)
        self._fill = optics.gap_filler(prior.on_grid(optics.wavelengths_nm))
        self._aligned = optics.aligned
        self._engine, self._normalised = engine, spec.normalisation == "peak"
        self._tiling = _LONGEST_DIRECT_TILE, spec.halo, spec.multiple

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        views = self._fill(measurement)
        level = peak_level(views)
        divisor = level if self._normalised else 1.0
        bands = in_tiles(self._solve_tile, [self._aligned(views / divisor)], *self._tiling)
        return Solution(bands * (divisor * is_lit(level)))

    def _solve_tile(self, _: int, views: Array) -> Array:
        bands = self._engine(views[None, ...])[0]
        if bands.shape != (expected := (1, self.basis.shape[1], *views.shape[-2:])):
            raise SnapcubeError(f"the model gives shape {bands.shape}, where {expected} is needed")
        return bands[0, ...]
