"""Training one refiner for every set of filters, or fine-tuning it for one camera."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.array.filters import WIDEST_NM, random_camera
from snapcube.optics.fourier import convolve, mixed_images, shift, transfer
from snapcube.optics.lens.proximal import wiener_gain
from snapcube.optics.lens.wiener import WienerFilter, half_size_factor, lower_half
from snapcube.optics.posterior import MISMATCH
from snapcube_export.training.cameras import add_noise, with_dim_light_noise
from snapcube_export.training.data.landscapes import Landscapes
from snapcube_export.training.data.scenes import Mix, SceneSampler, turned
from snapcube_export.training.data.workers import supply
from snapcube_export.training.solving import RefinedSolver, refine
from snapcube_export.training.tasks.base import Source, Task
from snapcube_export.training.tasks.losses import error_loss, known_or, spectral_loss
from snapcube_export.training.tensors import mixed

_SIDE, _CROP_SIDE = 128, 64
_SHAPE = _SIDE, _SIDE
_OWN_SHARE = 0.05  # of the steps are on the camera itself, and its scenes as they are
_GENERATED_SHARE, _MISREGISTERED_SHARE = 0.3, 0.3
_CAMERAS_KEPT, _DIM_SHARE = 48, 0.3
_EVEN_CAMERAS, _FRESH_CAMERAS, _EVEN_SIDE = 48, 3, 5
_DIMMEST = 0.1  # of a scene's peak; the exposure follows no dimmer views
_LEAST_ERROR = 1e-3


class _Planned(NamedTuple):
    """What the host works out for one random camera."""

    optics: Optics
    taps: np.ndarray  # of its Wiener filter
    displacements: np.ndarray  # (C, 2) pixels, which that filter does not know of
    features: np.ndarray
    basis: np.ndarray  # zero outside the bands that its cube would have


class AnyFiltersTask(Task):
    usual_batch, needs_all_truth = 4, False
    mix = Mix(zoom=(0.35, 2.0), generated=0.15, warped=0)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._unmixing = self.tensor(_likeliest_coefficients(self.prior))
        self._own = self.replay(self._own_examples(), reuse=5, capacity=96)
        self._any = self.replay(self._any_examples(), reuse=4, capacity=256)
        self._even: deque[list[np.ndarray]] = deque(maxlen=2000)

    def _own_examples(self) -> Iterator[list[Tensor]]:
        def prepare(optics: Optics) -> tuple[Source, RefinedSolver]:
            renderer = self.renderer(with_dim_light_noise(optics, self.rng), _SIDE)
            return renderer, RefinedSolver(self.network, renderer.optics, _SHAPE, self.basis)

        for renderer, solver in self.cameras(prepare, uses=6):
            views, scenes = self.pairs(renderer, 2 * self.scale)
            yield self._examples(solver.inputs(views), self.coefficients(scenes), self.prior.basis)

    def _wide_scenes(self) -> Iterator[list[Tensor]]:
        generated = SceneSampler([], WIDEST_NM, Mix(charts=0.2)).to(self.device, reuse=3)
        while True:
            if self.rng.random() < _GENERATED_SHARE:
                yield [torch.as_tensor(generated(_SIDE, self.rng))[None]]
            else:
                yield [self._landscapes(self.draw(1, _SIDE)[0], self.rng)[None]]

    def _plans(self, rng: np.random.Generator) -> Iterator[_Planned]:
        prior, options = self.network.prior, self.network.options
        while True:
            optics = with_dim_light_noise(random_camera(rng), rng, _DIM_SHARE)
            wiener = optics.wiener(prior, options.noise_scale, options.full_res)
            assert isinstance(wiener, WienerFilter)
            spread = rng.uniform(0, 0.25) * (rng.random() < _MISREGISTERED_SHARE)
            basis = _own_part(prior.basis, optics, rng)
            features = optics.posterior(prior).noise_features(basis)
            moves = rng.normal(0, spread, (optics.channels, 2))
            yield _Planned(optics, wiener.taps, moves, features, basis)

    def _any_examples(self) -> Iterator[list[Tensor]]:
        scenes = self.replay(self._wide_scenes(), reuse=5, capacity=96)
        plans = supply(self._plans, int(self.rng.integers(2**63)), self.device)
        recent: deque[_Planned] = deque(maxlen=_CAMERAS_KEPT)
        for plan in plans:
            recent.append(plan)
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
        return self._examples(inputs, truth, camera.basis)

    def _examples(self, inputs: list[Tensor], truth: Tensor, basis: np.ndarray) -> list[Tensor]:
        """The truth is in orthonormal axes of the camera's own bands. Squared in the network's,
        the large errors beyond those bands would drown the rest in rounding."""
        axes, to_axes = (
            self.tensor(part).expand(len(truth), -1, -1) for part in np.linalg.qr(basis)
        )
        return [*inputs, mixed(to_axes, truth), axes, to_axes]

    @cached_property
    def _landscapes(self) -> Landscapes:
        return Landscapes(WIDEST_NM, self.rng)

    def _spectral_loss(self) -> Tensor:
        """On even areas. They cost so little that a step sees many cameras and materials."""
        prior, rng = self.network.prior, self.rng
        for _ in range(_FRESH_CAMERAS if self._even else _EVEN_CAMERAS):
            self._even.append(_on_even_areas(prior, rng))
        cameras = [self._even[pick] for pick in rng.integers(len(self._even), size=_EVEN_CAMERAS)]
        projection, noise, basis = (
            self.tensor(np.array(part)) for part in zip(*cameras, strict=True)
        )
        spectra = self._landscapes.spectra((_EVEN_CAMERAS, _EVEN_SIDE**2), rng) @ prior.basis
        truth = self.tensor(spectra).mT.unflatten(2, (_EVEN_SIDE, _EVEN_SIDE))
        linear = truth - mixed(projection, truth) + mixed(noise, torch.randn_like(truth))
        error = linear + self.network.unseen(linear, projection)[0] - truth
        errors = (mixed(basis, error).square().mean((2, 3)) + _LEAST_ERROR**2).sqrt()
        return (1 + errors / _LEAST_ERROR).log().mean()

    def loss(self) -> Tensor:
        examples = self._own if self.exact_optics or self.rng.random() < _OWN_SHARE else self._any
        *inputs, truth, basis, to_axes = examples.batch(self.batch, _CROP_SIDE)
        estimate, error = refine(self.network, *inputs)
        estimate = mixed(to_axes, estimate)
        truth = known_or(truth, estimate)
        fit = 10 * spectral_loss(estimate, truth, basis, 0.02, in_decibels=True)
        fit = fit + error_loss(estimate, error + _LEAST_ERROR, truth, basis)
        return fit if self.exact_optics else fit + self._spectral_loss()


def _own_part(basis: np.ndarray, optics: Optics, rng: np.random.Generator) -> np.ndarray:
    """Zero outside the bands that this camera's cube would have."""
    lit = WIDEST_NM[(optics.response > 0.1 * optics.response.max(1)[:, None]).any(0)]
    first, last = lit[[0, -1]] + rng.uniform(0, 60, 2) * (-1, 1)
    return basis * (WIDEST_NM.clip(first, last) == WIDEST_NM)[:, None]


def _on_even_areas(prior: Prior, rng: np.random.Generator) -> list[np.ndarray]:
    """A random camera's projection, the root of its estimate's noise, and its part of the basis."""
    optics, covariance = random_camera(rng), prior.ring_covariances[rng.integers(7)].astype(float)
    readings, sigmas = optics.response @ prior.basis, optics.noise_sigma * rng.uniform(0.2, 0.8)
    gain, _ = wiener_gain(readings.astype(float), covariance, sigmas**2, MISMATCH)
    noise = np.linalg.cholesky((gain * sigmas**2) @ gain.T + 1e-12 * np.eye(prior.rank))
    parts = np.eye(prior.rank) - gain @ readings, noise, _own_part(prior.basis, optics, rng)
    return [part.astype(np.float32) for part in parts]


def _likeliest_coefficients(prior: Prior) -> np.ndarray:
    """(K, B). On part of its range a basis is nearly singular, so it has no plain inverse."""
    basis, covariance = prior.basis.astype(float), prior.ring_covariances[0].astype(float)
    bands = basis @ covariance @ basis.T
    bands += 1e-9 * np.trace(bands) * np.eye(len(bands))
    return np.linalg.solve(bands, basis @ covariance).T.astype(np.float32)
