"""The posterior's mean and variance, from several samples of each tile."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from snapcube.backends import Array, LastPlan, like, namespace
from snapcube.core.errors import SnapcubeError
from snapcube.devices import Device
from snapcube.exposure import peak_level
from snapcube.models.folder import Model
from snapcube.optics import Operator, Optics
from snapcube.optics.measurement import Measurement
from snapcube.optics.tiling import Shape, Tile, joined, pad_to, pad_with_zeros, round_up, tiles
from snapcube.solvers.base import Solution, Solver, is_lit
from snapcube.solvers.guided.ddim import high_noise_timesteps, midpoint_timesteps, uniform_timesteps
from snapcube.solvers.guided.denoiser import Denoiser, Encoding, Observation
from snapcube.solvers.guided.noise import Noise
from snapcube.solvers.guided.patches import PatchDenoiser
from snapcube.solvers.guided.predictor import Predictor
from snapcube.solvers.guided.residual import ResidualDenoiser
from snapcube.solvers.guided.samplers import DdimSampler, FlowSampler, ProximalSampler
from snapcube.solvers.guided.shared import SharedDenoiser
from snapcube.solvers.sampling import Sampling

PAPER_STEPS, PAPER_LOOPS = 50, 10

Sampler = DdimSampler | FlowSampler | ProximalSampler


def open_denoiser(
    optics: Optics, model: Model, device: Device, sampling: Sampling, network: Solver | None = None
) -> Denoiser:
    """The implementation that the model's manifest asks for."""
    spec = model.manifest.denoiser
    assert spec is not None
    if spec.takes == "estimate":
        assert network is not None
        steps = sampling.steps or spec.steps
        return SharedDenoiser(optics, network, model, steps, sampling.stride, device)
    if spec.takes == "residual":
        return ResidualDenoiser(optics, model, spec, sampling.stride, device)
    return PatchDenoiser(optics, model.prior, spec, sampling.stride, device.prototype)


class GuidedSolver(Solver):
    def __init__(
        self,
        optics: Optics,
        model: Model,
        device: Device,
        sampling: Sampling,
        seed: int,
        network: Solver | None = None,
    ) -> None:
        """The shared denoiser starts from a `network` that gives an uncertainty."""
        self.denoiser = denoiser = open_denoiser(optics, model, device, sampling, network)
        spec, guidance = model.manifest.denoiser, sampling.guidance or "fourier"
        assert spec is not None
        loops, backward = 0, None
        if guidance == "gradient":
            if spec.vjp_graph is None:
                raise SnapcubeError(
                    "this model has no graph for its gradient; use fourier guidance"
                )
            loops = sampling.loops or PAPER_LOOPS
            backward = denoiser.with_fixed_inputs(device.open_engine(model.folder / spec.vjp_graph))
        elif sampling.loops:
            raise SnapcubeError("only gradient guidance has loops; choose it, or leave them out")
        if guidance == "fourier":
            spacing = midpoint_timesteps if model.shares_denoiser else high_noise_timesteps
            timesteps = spacing(spec.schedule, sampling.steps or spec.steps)
        else:
            timesteps = uniform_timesteps(spec.schedule, sampling.steps or PAPER_STEPS)

        def plan(frame: Shape, prototype: Array) -> tuple[Operator, Sampler]:
            operator = optics.operator(denoiser.basis, frame, denoiser.scene_multiple, prototype)
            if guidance == "fourier" and model.shares_denoiser:
                return operator, FlowSampler(timesteps)
            if guidance == "fourier":
                proximal = operator.proximal(denoiser.covariance, spec.noise_scale)
                return operator, ProximalSampler(timesteps, proximal, spec.relaxation)
            scale = spec.step_length * denoiser.overlap
            return operator, DdimSampler(timesteps, loops, scale, operator, prototype)

        forward = denoiser.with_fixed_inputs(device.open_engine(model.folder / spec.graph))
        batch = sampling.batch or spec.batch
        self._predictor = partial(
            Predictor, forward, backward, spec.predicts, batch, denoiser.limit
        )
        self.basis, self._optics, self._plan = denoiser.basis, optics, LastPlan(plan)
        self._samples, self._seed = sampling.samples or spec.samples, seed
        self._passes = self._samples * len(timesteps) * max(loops, 1)  # in each tile
        # In these coordinates, a sum of squares over coefficients is the one over bands.
        self._orthonormal = like(np.linalg.qr(self.basis)[1].astype(np.float32), device.prototype)

    def solve(self, measurement: Measurement, memory: Any = None) -> Solution:
        optics, denoiser, level = self._optics, self.denoiser, peak_level(measurement.views)
        height, width = frame = optics.cube_shape(measurement.views.shape[-2:])
        longest = optics.longest_tile(denoiser.longest_tile)
        multiple = math.lcm(denoiser.multiple, *optics.pattern)
        down, across = (n if n <= longest else round_up(n, multiple) for n in frame)
        pieces = tiles((down, across), longest, denoiser.halo, multiple)
        predictor = self._predictor(self._counter(len(pieces) * self._passes))

        xp, views, gain = namespace(level), measurement.views / level, level * is_lit(level)
        features = denoiser.features(replace(measurement, views=views))
        features = [pad_to(images, (down, across)) for images in features]
        valid = xp.ones_like(views) if measurement.valid is None else measurement.valid
        valid = pad_with_zeros(xp.astype(valid, xp.float32), optics.view_shape((down, across)))
        views = pad_to(views, valid.shape[-2:])

        def solve_tile(tile: Tile) -> Array:
            (rows, columns), window = tile.read, (..., *optics.lit_by(tile.read))
            operator, sampler = self._plan(optics.cube_shape(views[window].shape[-2:]), views)
            own = [images[..., rows, columns] for images in features]
            seen = Observation(
                operator, views[window], valid[window], own, (rows.start, columns.start)
            )
            encoding = denoiser.encoding(seen)
            statistics = self._statistics(self._draw(sampler, predictor, seen, encoding))
            mean, error = encoding.result(*statistics, self._samples)
            return mean * gain if error is None else xp.concat([mean * gain, error * gain**2])

        # One at a time, unlike `in_tiles`: a tile takes much memory, and Ctrl-C must stop it.
        whole = joined(map(solve_tile, pieces), pieces, denoiser.halo)[:, :height, :width]
        rank = self.basis.shape[1]
        return Solution(whole[:rank, ...], whole[rank, ...] if whole.shape[0] > rank else None)

    def _counter(self, total: int) -> Callable[[int], None]:
        """Turns passes of the denoiser, each for so many samples, into progress."""
        done = 0

        def count(samples: int) -> None:
            nonlocal done
            done += samples
            if self.progress:
                self.progress(done / total)

        return count

    def _draw(
        self, sampler: Sampler, predictor: Predictor, seen: Observation, encoding: Encoding
    ) -> Iterator[Array]:
        """Each sample of a tile. As many are drawn at once as fill a batch."""
        together = max(1, predictor.batch // math.prod(encoding.condition.shape[:-3]))
        for first in range(0, self._samples, together):
            group = range(self._samples)[first : first + together]
            scenes = sampler(predictor, seen, encoding, Noise(self._seed, group, seen.views))
            yield from (seen.operator.crop(scenes[n, ...]) for n in range(len(group)))

    def _statistics(self, scenes: Iterator[Array]) -> tuple[Array, Array]:
        """The mean, and the variance summed over bands, by Welford's running sums."""
        mean = next(scenes)
        xp = namespace(mean)
        squares = xp.zeros_like(mean[0, ...])
        for count, scene in enumerate(scenes, start=2):
            deviation = scene - mean
            mean = mean + deviation / count
            in_bands = xp.tensordot(self._orthonormal, deviation, axes=1)
            squares = squares + xp.sum(in_bands * in_bands, axis=0) * (1 - 1 / count)
        return mean, squares / max(self._samples - 1, 1)
