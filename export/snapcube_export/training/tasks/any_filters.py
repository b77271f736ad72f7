"""Training one refiner for every set of filters, or fine-tuning it for one camera."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.array.filters import WIDEST_NM, random_camera
from snapcube.optics.fourier import convolve, mixed_images, shift, transfer
from snapcube.optics.lens.wiener import WienerFilter, half_size_factor, lower_half
from snapcube_export.training.cameras import add_noise, with_dim_light_noise
from snapcube_export.training.data.landscapes import Landscapes
from snapcube_export.training.data.scenes import Mix, SceneSampler, turned
from snapcube_export.training.data.workers import supply
from snapcube_export.training.solving import RefinedSolver, refine
from snapcube_export.training.tasks.base import Source, Task
from snapcube_export.training.tasks.losses import error_loss, known_or, spectral_loss
from snapcube_export.training.tensors import mixed

_SIDE, _CROP_SIDE = 128, 96
_SHAPE = _SIDE, _SIDE
_OWN_SHARE = 0.05  # of the steps are on the camera itself, and its scenes as they are
_GENERATED_SHARE, _MISREGISTERED_SHARE = 0.3, 0.3
_CAMERAS_KEPT, _CAMERA_USES = 48, 4
_DIMMEST = 0.1  # of a scene's peak; the exposure follows no dimmer views
_LEAST_ERROR = 1e-3


class _Planned(NamedTuple):
    """What the host works out for one random camera."""

    optics: Optics
    taps: np.ndarray  # of its Wiener filter
    displacements: np.ndarray  # (C, 2) pixels, which that filter does not know of
    features: np.ndarray
    basis: np.ndarray  # zero outside the bands that its cube would have
    error_unit: float


class AnyFiltersTask(Task):
    usual_batch, needs_all_truth = 8, False
    mix = Mix(zoom=(0.35, 2.0), generated=0.15, warped=0)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._unmixing = self.tensor(_likeliest_coefficients(self.prior))
        self._own = self.replay(self._own_examples(), reuse=5, capacity=96)
        self._any = self.replay(self._any_examples(), reuse=4, capacity=256)

    def _own_examples(self) -> Iterator[list[Tensor]]:
        def prepare(optics: Optics) -> tuple[Source, RefinedSolver, float]:
            renderer = self.renderer(with_dim_light_noise(optics, self.rng), _SIDE)
            solver = RefinedSolver(self.network, renderer.optics, _SHAPE, self.basis)
            return renderer, solver, renderer.optics.posterior(self.prior).rms(self.prior.basis)

        for renderer, solver, unit in self.cameras(prepare, uses=6):
            views, scenes = self.pairs(renderer, 2 * self.scale)
            truth = self.coefficients(scenes)
            yield self._examples(solver.inputs(views), truth, self.prior.basis, unit)

    def _wide_scenes(self) -> Iterator[list[Tensor]]:
        landscapes = Landscapes(WIDEST_NM, self.rng)
        generated = SceneSampler([], WIDEST_NM, Mix(charts=0.2)).to(self.device, reuse=3)
        while True:
            if self.rng.random() < _GENERATED_SHARE:
                yield [torch.as_tensor(generated(_SIDE, self.rng))[None]]
            else:
                yield [landscapes(self.draw(1, _SIDE)[0], self.rng)[None]]

    def _plans(self, rng: np.random.Generator) -> Iterator[_Planned]:
        prior, options = self.network.prior, self.network.options
        while True:
            optics = with_dim_light_noise(random_camera(rng), rng)
            wiener = optics.wiener(prior, options.noise_scale, options.full_res)
            assert isinstance(wiener, WienerFilter)
            spread = rng.uniform(0, 0.25) * (rng.random() < _MISREGISTERED_SHARE)
            lit = WIDEST_NM[(optics.response > 0.1 * optics.response.max(1)[:, None]).any(0)]
            before, after = rng.uniform(0, 60, 2)
            inside = (lit[0] - before <= WIDEST_NM) & (lit[-1] + after >= WIDEST_NM)
            basis, posterior = prior.basis * inside[:, None], optics.posterior(prior)
            moves = rng.normal(0, spread, (optics.channels, 2))
            yield _Planned(
                optics, wiener.taps, moves, posterior.features(), basis, posterior.rms(basis)
            )

    def _any_examples(self) -> Iterator[list[Tensor]]:
        scenes = self.replay(self._wide_scenes(), reuse=5, capacity=96)
        plans = supply(self._plans, int(self.rng.integers(2**63)), self.device)
        recent: deque[_Planned] = deque(maxlen=_CAMERAS_KEPT)
        for turn in itertools.count():
            if turn % _CAMERA_USES == 0:
                recent.append(next(plans))
            drawn = turned(scenes.batch(2 + self.scale, _SIDE)[0], self.rng)
            yield self._photographed(drawn, recent[self.rng.integers(len(recent))])

    def _photographed(self, scenes: Tensor, camera: _Planned) -> list[Tensor]:
        """Scenes wrap around, and a view has one PSF for all bands. Both save most of the work."""
        optics, full = camera.optics, self.network.options.full_res
        sharp = mixed(self.tensor(optics.response), scenes)
        exposures = self.tensor(self.rng.uniform(0.4, 1, (len(scenes), 1, 1, 1)).astype(np.float32))
        peaks = (part.amax((1, 2, 3), keepdim=True) for part in (sharp, _DIMMEST * scenes))
        exposures = exposures / (torch.maximum(*peaks) + 1e-4)
        moves = np.array([shift(_SHAPE, *move) for move in camera.displacements])
        blur = transfer(self.tensor(optics.psf[:, 0]), _SHAPE) * self.tensor(moves)
        views = torch.fft.irfft2(torch.fft.rfft2(sharp * exposures) * blur)
        views, gains = (
            add_noise(views, optics, self.rng),
            transfer(self.tensor(camera.taps), _SHAPE),
        )
        halved = lower_half(gains[full:]) * self.tensor(half_size_factor(_SHAPE))
        half_res = mixed_images(halved, lower_half(torch.fft.rfft2(views)), (_SIDE // 2,) * 2)
        truth = mixed(self.tensor(self.network.prior.basis.T), scenes) * exposures
        features = self.tensor(camera.features).expand(len(scenes), -1, -1)
        inputs = [convolve(gains[:full], views, _SHAPE), half_res, features]
        return self._examples(inputs, truth, camera.basis, camera.error_unit)

    def _examples(
        self, inputs: list[Tensor], truth: Tensor, basis: np.ndarray, unit: float
    ) -> list[Tensor]:
        """The truth is in orthonormal axes of the camera's own bands. Squared in the network's,
        the large errors beyond those bands would drown the rest in rounding."""
        axes, to_axes = (
            self.tensor(part).expand(len(truth), -1, -1) for part in np.linalg.qr(basis)
        )
        return [*inputs, mixed(to_axes, truth), axes, to_axes, truth.new_full((len(truth),), unit)]

    def loss(self) -> Tensor:
        examples = self._own if self.exact_optics or self.rng.random() < _OWN_SHARE else self._any
        *inputs, truth, basis, to_axes, unit = examples.batch(self.batch, _CROP_SIDE)
        estimate, error = refine(self.network, *inputs)
        estimate, error = mixed(to_axes, estimate), error * unit.view(-1, 1, 1, 1) + _LEAST_ERROR
        truth = known_or(truth, estimate)
        fit = 10 * spectral_loss(estimate, truth, basis, 0.02, in_decibels=True)
        return fit + error_loss(estimate, error, truth, basis)


def _likeliest_coefficients(prior: Prior) -> np.ndarray:
    """(K, B). On part of its range a basis is nearly singular, so it has no plain inverse."""
    basis, covariance = prior.basis.astype(float), prior.ring_covariances[0].astype(float)
    bands = basis @ covariance @ basis.T
    bands += 1e-9 * np.trace(bands) * np.eye(len(bands))
    return np.linalg.solve(bands, basis @ covariance).T.astype(np.float32)
