"""The denoiser that serves every camera: patches of a deviation from its encoder's mean."""

from typing import Any

import numpy as np

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.devices import Device
from snapcube.engines import Engine
from snapcube.models.folder import Model
from snapcube.models.manifest import Conditional
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement
from snapcube.optics.posterior import SCALES
from snapcube.optics.tiling import Shape
from snapcube.solvers.admm import ERROR, LEVEL_OVER_PEAK
from snapcube.solvers.base import Solver, run_unbatched
from snapcube.solvers.guided.conditional import ShapedNoise, encode
from snapcube.solvers.guided.denoiser import Decoded, Denoiser, Encoding, Observation
from snapcube.solvers.guided.noise import Noise
from snapcube.solvers.guided.residual import condition
from snapcube.solvers.guided.windows import Windows, checked_stride, stitch

_HALO = 48
_APART = 2**24  # rows of the endless image of noise, from one scale's part of it to the next
# The mean and the variance of a few smooth samples are mostly chance, so they are shrunk toward
# what the encoder expects of them. That counts for as much as this many samples.
_EXPECTED_SAMPLES = 60


class SharedDenoiser(Denoiser):
    limit, longest_tile, multiple = 6.0, 640, max(SCALES)

    def __init__(
        self,
        optics: Optics,
        network: Solver,
        model: Model,
        steps: int,
        stride: int | None,
        device: Device,
    ) -> None:
        spec = model.manifest.denoiser
        assert isinstance(spec, Conditional)
        prior, prototype = model.prior.on_grid(optics.wavelengths_nm), device.prototype
        self.spec, self.stride = spec, checked_stride(stride, spec.patch)
        self.basis, self.passes = prior.basis, min(steps, spec.most_passes)
        self.overlap, self.scene_multiple = spec.patch / self.stride, spec.multiple
        self.halo, self._network = 2 * optics.reach + _HALO, network
        self._to_basis = like(np.linalg.pinv(self.basis) @ network.basis, prototype)
        posterior = optics.posterior(prior)
        self.noise = ShapedNoise(posterior, self.basis, prototype)
        self._features = like(posterior.features(), prototype)
        self._encoder = device.open_engine(model.folder / spec.encoder)
        self.correction = LastPlan(lambda operator, _: operator.direct_correction(ERROR**2))

    def with_fixed_inputs(self, engine: Engine) -> Engine:
        def run(noisy: Array, condition: Array, timesteps: Array, *cotangent: Array) -> list[Array]:
            features = namespace(noisy).stack([self._features] * noisy.shape[0])
            return engine(noisy, condition, timesteps, features, *cotangent)

        return run

    def stage(self, *inputs: Array) -> list[Array]:
        return run_unbatched(self._encoder, *inputs, self._features)

    def features(self, measurement: Measurement) -> list[Array]:
        solution: Any = self._network.solve(measurement)
        estimate = kernels(self._to_basis).mix_planes(self._to_basis, solution.coefficients)
        return [estimate, solution.uncertainty[None, ...] ** 0.5]

    def encoding(self, observation: Observation) -> "Deviation":
        return Deviation(self, observation)


class Deviation(Encoding):
    """Only the middle `stride` pixels of a patch go into the scene."""

    def __init__(self, denoiser: SharedDenoiser, seen: Observation) -> None:
        spec, stride, operator = denoiser.spec, denoiser.stride, seen.operator
        self._denoiser, self._seen = denoiser, seen
        self._correct = denoiser.correction(operator, seen.views)
        measured = operator.proximal_state(seen.views / LEVEL_OVER_PEAK, seen.valid)
        mean, error = encode(
            *(denoiser.stage, spec.memory, denoiser.passes, operator, self._correct, measured),
            *(part / LEVEL_OVER_PEAK for part in seen.features),
        )
        rows, columns = (-(-side // stride) for side in operator.scene_shape)
        rim = (spec.patch - stride) // 2
        self._core = (..., slice(rim, rim + stride), slice(rim, rim + stride))
        self._span = (rows - 1) * stride + spec.patch, (columns - 1) * stride + spec.patch
        self._patches, self._of_noise = (
            Windows((rows, columns), spec.patch, stride, (start, start), seen.views)
            for start in (-rim, 0)
        )
        self.condition = self._patches.cut(condition(mean, error))
        self._mean, self._error = LEVEL_OVER_PEAK * mean, LEVEL_OVER_PEAK * error
        self._scale = self._error * denoiser.noise.unit

    def draw(self, noise: Noise) -> Array:
        (top, left), rank = self._seen.corner, self._mean.shape[0]

        def white(scale: int, size: Shape) -> Array:
            corner = top // scale + _APART * SCALES.index(scale), left // scale
            return noise.image(corner, (rank, *size), paired=True)

        return self._of_noise.cut(self._denoiser.noise(white, self._span))

    def decode(self, clean: Array) -> Decoded:
        height, width = shape = self._seen.operator.scene_shape
        scene = self._mean + self._scale * stitch(clean[self._core])[..., :height, :width]

        def adjoint(gradient: Array) -> Array:
            return self._patches.cut(gradient * self._scale) * self._patches.used(shape, self._core)

        def inverse(moved: Array) -> Array:
            return clean + self._patches.cut((moved - scene) / self._scale)

        return Decoded(scene, adjoint, inverse)

    def consistent(self, scene: Array) -> Array:
        """The mean agrees with the views, so a deviation loses what the camera would have seen."""
        views = self._seen.views
        unchanged = self._seen.operator.proximal_state(0 * views, self._seen.valid)
        return scene + self._correct(scene - self._mean, unchanged)

    def result(self, mean: Array, variance: Array, samples: int) -> tuple[Array, Array | None]:
        crop, share = self._seen.operator.crop, samples / (samples + _EXPECTED_SAMPLES)
        expected = crop(self._error)[0, ...] ** 2
        if samples == 1:  # it stays a sample, whose own deviation adds to its error
            return mean, 2 * expected
        centre = crop(self._mean)
        return centre + share * (mean - centre), expected + share * (variance - expected)
